// ExposeKernels, with which a build and the interpreter both start.
#ifndef RELAXC_PASSES_FUNCTIONS_EXPOSE_KERNELS_H
#define RELAXC_PASSES_FUNCTIONS_EXPOSE_KERNELS_H

#include "ir/relax/relax.h"

Ref expose_kernels(Ctx *c, Ref module);

#endif
