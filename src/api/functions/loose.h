// Lets what is written for verified modules work on a lone value that was made by hand.
#ifndef RELAXC_API_FUNCTIONS_LOOSE_H
#define RELAXC_API_FUNCTIONS_LOOSE_H

#include "ir/relax/relax.h"

// The rule for an argument that holds the functions which a value calls.
#define CALLED (A(MODULE) | OR_NONE)

static inline Mod *open_callees(Ctx *c, Ref callees) {
  return mod_open(c, callees == NONE ? NULL : callees);
}
// Opens `callees` with the function added to them, and brings it and them to normal form.
Mod *open_with(Ctx *c, Ref callees, Ref *function);
// Fails unless this one function is well formed. Only the signatures of the others count.
void verify_alone(Mod *m, Ref function);
// The symbols that the parameters, casts and bindings within `e` define.
Ref defined_symbols(Ctx *c, Ref e);
// Fails unless `value` may stand for `var`. Gives it, as a scalar of the same type for a symbol.
Ref replacement_for(Ctx *c, Ref var, Ref value);
// Substitutes, and then simplifies and checks the shapes that have changed.
Ref replace_variables(Ctx *c, Ref e, Ref variables, Ref values);

#endif
