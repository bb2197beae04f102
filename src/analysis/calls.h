// Which functions of a module call which.
#ifndef RELAXC_ANALYSIS_CALLS_H
#define RELAXC_ANALYSIS_CALLS_H

#include "analysis/flow.h"

// The module's Relax functions, by name.
Ref relax_function_names(const Mod *m);
// The names of all functions, each after those that it mentions as far as cycles allow. Those on a
// cycle stand together, and `recursive` maps each to the last of them.
Ref callees_first(Mod *m, Map *recursive);
// The set of the names of the functions that are used other than by being called.
Map functions_used_as_values(Mod *m);
// Maps each function's name to the Refs of the calls of it.
Map calls_by_callee(Mod *m);

#endif
