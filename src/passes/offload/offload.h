// Regions of a graph that another back end runs.
#ifndef RELAXC_PASSES_OFFLOAD_OFFLOAD_H
#define RELAXC_PASSES_OFFLOAD_OFFLOAD_H

#include "analysis/flow.h"
#include "relaxc/relaxc.h"

// A back end is shown its regions as text, by the printer that it was added with.
typedef const char *(*ModulePrinter)(Ctx *c, Ref module);
void add_backend(Ctx *c, const rx_backend *backend, ModulePrinter print);
const char *print_for_backend(Ctx *c, const rx_backend *added, Ref module);
const rx_backend *find_backend(Ctx *c, const char *name);  // NULL if there is none
const rx_backend *require_backend(Ctx *c, const char *name);

// The built-in ones (blas.c) have no `compile`. A hook rewrites the inlined region instead, for the
// device that their `user` names. The list ends with a NULL name.
extern const rx_backend blas_backends[];
Ref use_blas(Builder *b, Ref binding, Ref value, void *device);

// "npu" for a call of a function with "Composite": "npu.x"; NULL for any other value.
Ref backend_of_call(Mod *m, Ref value);
// Adds `func`, whose bindings call composite functions, as the public function
// fused<callees>_<backend> that holds those as local functions. Gives its global.
Ref add_codegen_function(Mod *m, const char *callees, Ref func, Ref backend);

#endif
