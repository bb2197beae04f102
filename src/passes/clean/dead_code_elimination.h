// DeadCodeElimination, for other passes.
#ifndef RELAXC_PASSES_CLEAN_DEAD_CODE_ELIMINATION_H
#define RELAXC_PASSES_CLEAN_DEAD_CODE_ELIMINATION_H

#include "ir/relax/relax.h"

// Removes the bindings that nothing needs and that neither have an effect nor check a type.
Ref remove_unused(Mod *m, const Map *written, Ref func);
Ref eliminate_dead_code(Ctx *c, Ref module, Ref entry_names);

#endif
