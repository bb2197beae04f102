// TensorIR to fast TensorIR.
#ifndef RELAXC_SCHEDULE_SCHEDULE_H
#define RELAXC_SCHEDULE_SCHEDULE_H

#include "analysis/nest.h"
#include "ir/tir/threads.h"
#include "target/target.h"

// The attribute of a scheduled kernel that says, in a list of dicts, what was done to each nest.
#define SCHEDULE_NOTES "relaxc.schedule"

typedef struct {
  const Target *target;
  const char *device;    // NULL for the CPU, which also takes the kernels that a GPU cannot
  DType weight_dtype;    // how packed float32 weights are stored; VOID leaves them
  Ref weights;           // the kernel's parameters that are known at build time
  int n_operands;        // the first parameters, which the caller gives; it allocates the others
  Map *tiles;            // the shared kernels made so far
  Map packed_elsewhere;  // some of the weights -> the Packing that another kernel makes of it
} ScheduleOptions;

// Lays out weights as the scheduled kernel reads them.
typedef struct {
  Ref inputs, output;  // a list of the old kernel's parameters, and a new buffer
  Ref body;
  // If set: for any indices `at` of the one input, `element` reads from the output the value of
  // `held`, which is a formula of that element of the input.
  Ref at, held, element;
} Packing;

typedef struct {
  // Takes the packings' outputs, then those of the old parameters that it still needs.
  Ref kernel, old_params;
  VEC(Packing) packings;
} Scheduled;

// Adds to `m` any kernels that the result calls.
Scheduled schedule_kernel(Mod *m, Ref kernel, const ScheduleOptions *options);

#endif
