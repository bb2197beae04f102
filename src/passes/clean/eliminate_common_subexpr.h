// EliminateCommonSubexpr, for other passes.
#ifndef RELAXC_PASSES_CLEAN_ELIMINATE_COMMON_SUBEXPR_H
#define RELAXC_PASSES_CLEAN_ELIMINATE_COMMON_SUBEXPR_H

#include "ir/relax/relax.h"

// Binds each repeated value to its first variable.
Ref merge_repeats(Mod *m, const Map *written, Ref func, bool calls_only);

#endif
