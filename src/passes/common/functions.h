// What the passes do to whole functions.
#ifndef RELAXC_PASSES_COMMON_FUNCTIONS_H
#define RELAXC_PASSES_COMMON_FUNCTIONS_H

#include "analysis/calls.h"
#include "passes/pass.h"

// Fails, with a suggestion, unless `name` is a Relax function.
Ref named_function(Mod *m, Ref name);
// A pass's argument as a list of strings: None is the empty one, and one string a list of one.
Ref name_list(Ctx *c, Ref argument, const char *what);
// Fails if the module uses the function, whose signature `pass` is about to change.
void require_no_callers(Mod *m, Ref name, const char *pass);

// The type of a tuple of these parameters. It lacks the shapes that name one of them, so a field is
// taken out with a cast where it says less than its parameter's type.
Ref bundle_type(Ctx *c, Ref params);
Ref field_as(Builder *b, Ref bundle, int field, Ref param);  // may emit; gives a value to bind

// Ends a function that takes the place of `old`, whose attributes and purity it keeps. It promises
// `result_type` too, if that is not NULL and says more than inference does.
Ref end_like(Builder *b, Ref old, Ref params, Ref result, Ref result_type);
// Replaces parameters and symbols by atoms, and infers the types again. `from` and `to` are lists.
Ref specialize_function(Mod *m, Ref func, Ref from, Ref to);

#endif
