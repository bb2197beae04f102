// Regions of a graph that another back end runs.
#ifndef RELAXC_PASSES_OFFLOAD_H
#define RELAXC_PASSES_OFFLOAD_H

#include "passes/flow.h"

// "npu" for a call of a function with "Composite": "npu.x"; NULL for any other value.
Ref backend_of_call(Mod *m, Ref value);
// Adds `func`, whose bindings call composite functions, as the public function
// fused<callees>_<backend> that holds those as local functions. Gives its global.
Ref add_codegen_function(Mod *m, const char *callees, Ref func, Ref backend);

#endif
