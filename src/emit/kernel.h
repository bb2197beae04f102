// What kernel.c and launch.c share.
#ifndef RELAXC_EMIT_KERNEL_H
#define RELAXC_EMIT_KERNEL_H

#include "emit/writer.h"

typedef struct {
  Writer w;
  const char *symbol;
  Text *helpers;
  int *n_helpers;
  int device;             // where the buffers are; -1 for the host
  int slots, most_slots;  // scratch slots in use
  bool in_parallel, returns;
} KernelWriter;

void declare(Writer *w, Ref var, const char *value);
void write_statement(KernelWriter *k, Ref s);
void write_statements(KernelWriter *k, Ref body);

// Writes a loop over blocks or threads as a device's function, and here a launch of that.
void write_launch(KernelWriter *k, Ref s);
void write_on_device(KernelWriter *k, Ref body);  // write_statements() within such a function

#endif
