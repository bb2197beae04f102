// The reference interpreter, which defines what a module means.
#ifndef RELAXC_INTERP_INTERP_H
#define RELAXC_INTERP_INTERP_H

#include "ir/op/op.h"

// Runs a Relax function of a verified module as rx_call() would: an empty *output receives a result
// that the caller releases and that may outlive the context, and any other is written into. A
// kernel may be named too; it writes to its arguments. `draws` carries the count of random draws
// from call to call. It and `options` may be NULL. Errors fail() at the place in the module where
// they arose.
void interpret(Ctx *c, Ref module, const char *function, const rx_options *options, uint64_t *draws,
               const rx_value *inputs, int n_inputs, rx_value *output);

// Computes a value (a call of an operator, say) that mentions no variables. Gives a constant, a
// shape, a literal or a tuple of them; or NULL if computing it fails or takes more than about
// `max_steps` statements, so that the error or the work is left to run time.
Ref evaluate_constant(Mod *m, Ref value, int64_t max_steps);

#endif
