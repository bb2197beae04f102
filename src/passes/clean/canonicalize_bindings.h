// CanonicalizeBindings, for other passes.
#ifndef RELAXC_PASSES_CLEAN_CANONICALIZE_BINDINGS_H
#define RELAXC_PASSES_CLEAN_CANONICALIZE_BINDINGS_H

#include "ir/relax/relax.h"

// Removes aliases, items of known tuples and casts that check nothing.
Ref canonicalize_function(Mod *m, const Map *written, Ref func);

#endif
