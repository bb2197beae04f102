// What the parts of the emitter share.
#ifndef RELAXC_EMIT_WRITER_H
#define RELAXC_EMIT_WRITER_H

#include "emit/emit.h"
#include "ir/tir/threads.h"

typedef struct {
  Ctx *c;
  Mod *mod;
  const Target *target;
  Program program;
  Text types, prototypes, helpers;
  Map vector_types, vector_literals, kernel_numbers, symbols, weight_offsets;
  Refs pending;  // the Relax functions that are used, in order of first use
} Emitter;

// The state of a function that runs on a device.
typedef struct {
  DeviceCode *device;
  Ref sizes[GRID_AXES];
  int bound;    // the mask of the axes whose loops are open
  Map spaces;   // buffer -> the qualifier of a pointer to it, if that is not RT_GLOBAL
  Text shared;  // declarations, which go first
  bool has_barriers, synced;
  bool last;  // whether the innermost loop over threads has nothing more to do
} Launch;

// One C function being written.
typedef struct {
  Ctx *c;
  Emitter *emitter;
  Text out;
  int indent, serial;
  Map names;  // variable -> C expression; a buffer's is a pointer to its elements
  Facts facts;
  const char *on_failure;  // the statement that leaves after an error
  Launch *launch;          // NULL on the host
} Writer;

void line(Writer *w, const char *fmt, ...) PRINTF(2);  // braces at either end set the indent
const char *new_name(Writer *w, const char *hint);
const char *name_variable(Writer *w, Ref variable);

// Narrow floats are computed as floats, and vectors of bools as masks of int32.
const char *value_type(Emitter *e, DType dtype);
const char *stored_type(Emitter *e, DType dtype);
const char *c_expr(Writer *w, Ref e);
const char *c_element(Writer *w, Ref buffer, Ref indices);  // a scalar's place in memory
void write_store(Writer *w, Ref statement);

// Gives the device's number in program.devices, and adds it if it is new; -1 for the host.
int device_number(Emitter *e, Ref name);
// The number by which a device reports an error with this text, at the current place.
int message_number(Writer *w, const char *text);

// Emits the kernel if it is new, and gives its number in program.kernels.
int kernel_number(Emitter *e, Ref name);
// A kernel's C function takes its parameters, then these, then where to put any result.
Ref implicit_symbols(Ctx *c, Ref kernel);
// Queues a Relax function, and gives the name of its C function.
const char *function_symbol(Emitter *e, Ref name);
void write_function(Emitter *e, Text *out, Ref name);
// The offset from rt_weights() of a constant, or of an item of a RUN_ONCE function's call.
int64_t weight_offset(Emitter *e, Ref weight);

#endif
