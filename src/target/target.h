// Where a model runs: an instruction set, a platform, and maybe a device beside the processor.
#ifndef RELAXC_TARGET_TARGET_H
#define RELAXC_TARGET_TARGET_H

#include "base/base.h"

typedef struct {
  const char *name;
  const char *architecture;  // as in a target triple; "" for whatever the C compiler serves
  const char *flags;         // for the C compiler, separated by spaces
  const char *features;      // what the CPU must have, as named in /proc/cpuinfo
  int lanes;                 // float32 values in a vector
  int registers;             // vector registers
  int l2_bytes;
} Isa;

typedef struct {
  const char *name;
  bool has_system;  // threads, files and shared libraries
} Platform;

typedef struct {
  const char *name;
  const Isa *isa;  // of the processor, which is the host of any device
  const Platform *platform;
  const char *device;  // where kernels run unless a module says otherwise; NULL for the processor
} Target;

// Takes the name of an instruction set or of a kind of device, or "native". Fails with a
// suggestion.
const Target *find_target(Ctx *c, const char *name);

#endif
