// Where a model runs: an instruction set, a platform, and maybe a device beside the processor.
#ifndef RELAXC_TARGET_TARGET_H
#define RELAXC_TARGET_TARGET_H

#include "base/base.h"
#include "os/object.h"

typedef struct {
  const char *name;
  const char *architecture;  // as in a target triple; "" for whatever the C compiler serves
  const char *flags;         // for the C compiler, separated by spaces
  const char *features;      // what the CPU must have, as named in /proc/cpuinfo
  int lanes;                 // float32 values in a vector
  int registers;             // vector registers
  int l2_bytes;
  const char *zig_flags;  // since zig has its own names for processors
  // If gcc 9 lacks these instructions, what "native" is for a compiler that does; else NULL.
  const char *stand_in;
  bool adds_only_dots;  // to the next lower level; see dot.h
} Isa;

typedef struct {
  const char *name;
  bool has_system;  // threads, files and shared libraries
  const OsSystem *system;
  const char *triple;  // as zig names it, after the architecture
  bool names_libc;     // whether it asks for another C library than the system compiler's
} Platform;

typedef struct {
  const char *name;
  const Isa *isa;  // of the processor, which is the host of any device
  const Platform *platform;
  const char *device;  // where kernels run unless a module says otherwise; NULL for the processor
  bool has_levels;     // whether it stands for all of its architecture; `isa` is then the lowest
} Target;

// Takes the name of an instruction set or of a kind of device, or "native". Fails with a
// suggestion.
const Target *find_target(Ctx *c, const char *name);
// The same target on a system such as "windows" or "linux-glibc2.28"; NULL leaves it as it is.
const Target *on_platform(Ctx *c, const Target *target, const char *name);
// The instruction sets that this processor can run, the best first; NULL after the last.
const Isa *runnable_isa(int rank);
const Isa *isa_above(const Isa *isa);  // the next better of its architecture, or NULL

#endif
