// Cleaning up after a rewrite.
#ifndef RELAXC_PASSES_CLEAN_TIDY_H
#define RELAXC_PASSES_CLEAN_TIDY_H

#include "ir/relax/relax.h"

// Canonicalizes, and removes what is unused, in each of the named functions.
void tidy_functions(Mod *m, Ref names);
// The same in all functions; those that no public one reaches go.
Ref clean_module(Ctx *c, Ref module);

#endif
