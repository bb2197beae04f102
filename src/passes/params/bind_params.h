// BindParams, for one function.
#ifndef RELAXC_PASSES_PARAMS_BIND_PARAMS_H
#define RELAXC_PASSES_PARAMS_BIND_PARAMS_H

#include "ir/relax/relax.h"

// The one of `variables` that is `key`, or has that name. `what` says what they are, for errors.
Ref variable_for(Ctx *c, Ref variables, Ref key, const char *what);
// `keys` lists parameters or their names, and `values` what each becomes.
Ref bind_parameters(Mod *m, Ref func, Ref keys, Ref values);

#endif
