// A lowered module to C.
#ifndef RELAXC_EMIT_EMIT_H
#define RELAXC_EMIT_EMIT_H

#include "ir/op/op.h"
#include "target/target.h"

typedef struct {
  int64_t offset, size;  // from rt_weights(); offsets are multiples of 64, in rising order
  Ref constant;          // a CONST, or NULL for a result of a RUN_ONCE function:
  Ref function;          // its name
  int field;
} Weight;

typedef struct {
  const char *name;    // of the Relax function or kernel
  const char *symbol;  // of the C function
  const char *source;  // a kernel's operators or place
  const char *code;    // a kernel's definition, preceded by those of its static helpers
} Emitted;

typedef VEC(const char *) Texts;

// What runs on one device.
typedef struct {
  const char *name, *kind;  // "cuda:0", "cuda"
  int id;
  Text source;  // needs dialect_defines() and runtime/dialect.h before it
  Texts entries, messages;
  Bytes code;  // for the driver to set: what the device's driver is given
} DeviceCode;
const char *dialect_defines(Ctx *c);

// The pieces of a model's C, in scratch memory. None has #include lines. `prototypes` needs
// runtime/kernel.h before it; each kernel's `code` needs runtime/integers.h and `prototypes`;
// `host` needs runtime/runtime.h and `prototypes`. Kernels can be dealt out to files in any way.
typedef struct {
  const char *prototypes;
  const char *helpers;   // inline functions, which go between `prototypes` and any kernel's code
  const char *host;      // the Relax functions, each a static rt_function
  VEC(Emitted) entries;  // the public Relax functions, sorted by name
  VEC(Emitted) kernels;  // in the numbering of rt_report
  VEC(DeviceCode *) devices;
  VEC(Weight) weights;
  int64_t weight_bytes;
  bool has_workers;  // whether it moves tensors between processes
} Program;

// The module must have been through the build pipeline.
Program emit_program(Ctx *c, Ref module, const Target *target);

// A C string literal, with its quotes, that holds exactly `text`.
const char *c_string(Ctx *c, const char *text);
const char *c_bytes(Ctx *c, Bytes bytes);
// `text` with everything that cannot be in a C identifier replaced.
const char *c_identifier(Ctx *c, const char *text);

#endif
