// What the passes do to whole functions.
#ifndef RELAXC_PASSES_COMMON_FUNCTIONS_H
#define RELAXC_PASSES_COMMON_FUNCTIONS_H

#include "analysis/flow.h"
#include "passes/pass.h"

// The module's Relax functions, by name.
Ref relax_function_names(const Mod *m);
// Fails, with a suggestion, unless `name` is a Relax function.
Ref named_function(Mod *m, Ref name);
// A pass's argument as a list of strings: None is the empty one, and one string a list of one.
Ref name_list(Ctx *c, Ref argument, const char *what);
// The names of all functions, each after those that it mentions as far as cycles allow. Those on a
// cycle are added to `recursive`.
Ref callees_first(Mod *m, Map *recursive);
// The set of the names of the functions that are used other than by being called.
Map functions_used_as_values(Mod *m);
// Maps each function's name to the Refs of the calls of it.
Map calls_by_callee(Mod *m);
// Fails if the module uses the function, whose signature `pass` is about to change.
void require_no_callers(Mod *m, Ref name, const char *pass);
// Whether a function is a unit that fusion or a back end has made, which passes leave whole.
bool is_region(Ref func);
// The number of run-time inputs, after which the parameters are weights; -1 if it is not stated.
int count_inputs(Ctx *c, Ref func);

// Ends a function that takes the place of `old`, whose attributes and purity it keeps. It promises
// `result_type` too, if that is not NULL and says more than inference does.
Ref end_like(Builder *b, Ref old, Ref params, Ref result, Ref result_type);
// Replaces parameters and symbols by atoms, and infers the types again. `from` and `to` are lists.
Ref specialize_function(Mod *m, Ref func, Ref from, Ref to);

// Removes aliases, items of known tuples and casts that check nothing (canonicalize_bindings.c).
Ref canonicalize_function(Mod *m, const Map *written, Ref func);
// Binds each repeated value to its first variable (eliminate_common_subexpr.c).
Ref merge_repeats(Mod *m, const Map *written, Ref func, bool calls_only);
// Removes the bindings that nothing needs and that have no effect (dead_code_elimination.c).
Ref remove_unused(Mod *m, const Map *written, Ref func);
// Canonicalizes, and removes what is unused, in each of the named functions.
void tidy_functions(Mod *m, Ref names);

Ref expose_kernels(Ctx *c, Ref module);
// DeadCodeElimination; and that after CanonicalizeBindings.
Ref eliminate_dead_code(Ctx *c, Ref module, Ref entry_names);
Ref clean_module(Ctx *c, Ref module);

#endif
