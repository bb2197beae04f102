// Whole C files, put together from a program's pieces and the runtime's text.
#ifndef RELAXC_DRIVER_SOURCES_H
#define RELAXC_DRIVER_SOURCES_H

#include "emit/descriptor.h"

// cmake/embed.cmake writes these.
typedef struct {
  const char *name;  // as an #include line has it
  const char *text;
} EmbeddedFile;
extern const EmbeddedFile embedded_files[];  // ends with a NULL name
extern const char relaxc_identity[];         // a hash of all of relaxc's sources

// The runtime compiled for this machine, by cmake/runtime.cmake; empty on macOS, or if relaxc was
// cross-compiled.
Bytes prebuilt_runtime(void);

const char *embedded_text(Ctx *c, const char *name);

// A C file that needs only the system's headers. Start from {.c = c}.
typedef struct {
  Ctx *c;
  Text text;
  Map included;
} CFile;
void add_text(CFile *file, const char *text);
void add_runtime(CFile *file);
// `share` numbers the kernels that go into each file; a NULL one takes them all.
void add_kernels(CFile *file, const Program *program, const int *share, int which);
void add_device(CFile *file, const DeviceCode *device);
void add_host(CFile *file, const Program *program, const Descriptor *descriptor);

// Deals kernels by size into at most `most` shares; gives their count.
int deal_kernels(Ctx *c, const Program *program, int most, int *share);
// #define lines that put `prefix` before the symbols that a model's files share.
const char *prefix_runtime(Ctx *c, const char *prefix);
const char *prefix_kernels(Ctx *c, const Program *program, const char *prefix);

#endif
