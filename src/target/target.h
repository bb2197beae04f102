// What schedules and the emitter know of a processor.
#ifndef RELAXC_TARGET_TARGET_H
#define RELAXC_TARGET_TARGET_H

#include "base/base.h"

// A scheduled kernel's body is one attribute statement with this key, whose value counts its
// floating-point operations.
#define FLOPS "relaxc.flops"

// A parallel loop with this annotation runs on one thread unless the condition in it holds.
#define WORTH_THREADS "relaxc.worth_threads"

typedef struct {
  const char *name;
  const char *architecture;  // as in a target triple
  const char *flags;         // for the C compiler, separated by spaces
  const char *features;      // what the CPU must have, as named in /proc/cpuinfo
  int lanes;                 // float32 values in a vector
  int registers;             // vector registers
  int l1_bytes, l2_bytes;
  const char *device;  // where kernels run unless a module says otherwise; NULL for the CPU
} Target;

extern const Target targets[];  // best first within an architecture; ends with a NULL name
// Also takes "native". Fails with a suggestion.
const Target *find_target(Ctx *c, const char *name);

#endif
