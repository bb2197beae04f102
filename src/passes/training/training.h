// What the passes that derive a function for training share.
#ifndef RELAXC_PASSES_TRAINING_TRAINING_H
#define RELAXC_PASSES_TRAINING_TRAINING_H

#include "passes/common/functions.h"

void require_one_block(Ctx *c, Ref func, const char *pass);
// Each makes new variables, and notes in `copies` which old ones they replace.
Ref copy_params(Ctx *c, Ref params, Map *copies);
Ref emit_copy_of(Builder *b, Ref var, Ref value, Map *copies);
// Adds `made` to the module, with the attributes of `original`. It is public if that is.
void add_beside(Mod *m, Ref original, const char *name, Ref made);

#endif
