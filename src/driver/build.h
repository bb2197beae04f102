// One build, from a module to files.
#ifndef RELAXC_DRIVER_BUILD_H
#define RELAXC_DRIVER_BUILD_H

#include "base/file.h"
#include "driver/cache.h"
#include "driver/sources.h"
#include "driver/toolchain.h"

// The runtime's object, prebuilt, from the cache or on its way there.
typedef struct {
  Digest key;
  Job *job;
  const char *draft, *path;
} RuntimeObject;

typedef struct Build {
  Ctx *c;
  const Options *options;
  const Target *target;
  const char *cache;  // NULL if there is none
  const char *work;   // a temporary folder
  Ref lowered;
  Program program;
  Descriptor descriptor;
  VEC(RuntimeObject *) runtimes;
  const char *kernel_flags;
  VEC(struct Build *) parts;  // models of their own that go into the same library; see levels.c
} Build;

// ---- build.c ----

// What a build is of.
typedef struct {
  Ref module;
  ModuleDigest digest;
  const char *name;  // need not be an identifier
} Subject;
Subject subject_of(Ctx *c, Ref module, const char *name, const Options *options);
// What decides a build's code and weights, apart from the C compiler.
Digest build_identity(Ctx *c, const Subject *subject, const Options *options);
// Lowers the module, emits its program and has `finish` write it. If that fails while the cache is
// full, all is done once more without the cache. Its temporary folders are then removed.
void run_build(Ctx *c, const Subject *subject, const Options *options,
               void (*finish)(Build *, void *), void *arg);
Compiler compiler_of(const Build *b);
void lower_module(Build *b, Ref module);  // for b->target, into b->lowered and b->program
bool has_system(const Build *b);          // whether the model may use threads and files
// For a program that the build itself runs. `defines` is #define lines, or "". The model and the
// instance last until the innermost protect() ends.
const rx_model *build_for_host(Build *b, const Program *program, Descriptor descriptor,
                               const char *defines);
rx_instance *instantiate(Ctx *c, const rx_model *model, const rx_options *options);
// `weights` is the file that they go into, beside the library; NULL links them in.
void write_library(Build *b, const char *path, bool is_static, const char *weights);
// C that defines `symbol` as the contents of a file.
const char *embedding(Ctx *c, const OsSystem *system, const char *symbol, const char *path);

// Writes what `relaxc build` does: a library with its header, or a folder of C.
void export_module(Ctx *c, Ref module, const char *path, const Options *options);

// ---- device_code.c ----

const char *device_source(Ctx *c, const DeviceCode *device);
const char *nvcc_command(void);
void compile_for_devices(Build *b);  // sets each device's code

// ---- weights.c ----

// A RUN_ONCE function that takes its constants as arguments.
typedef struct {
  Ref name, constants, result;
} Preparer;

typedef struct {
  Ref module;
  VEC(Preparer) preparers;
  int64_t bytes;  // read and written
} Preparation;

// A module whose only public functions are those whose results are among the weights.
Preparation plan_preparation(Build *b);
// Writes the weights image, running the RUN_ONCE functions for their part of it.
void write_weights(Build *b, Output *out);

// ---- levels.c ----

// For a target with levels: makes b->parts, and b->program, which only chooses among them.
void lower_levels(Build *b, Ref module);
const char *part_name(const Build *b, int index);  // what its symbols start with

// ---- c_folder.c ----

void write_c_folder(Build *b, const char *folder, bool weights_inside);

// ---- workspace.c ----

#define NO_HEAP_DEFINES "#define RT_NO_HEAP\n"
// The bytes that a model without a heap needs. `image` is its weights image, if it has one.
int64_t measure_workspace(Build *b, const char *image);

#endif
