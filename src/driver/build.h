// One build, from a module to files.
#ifndef RELAXC_DRIVER_BUILD_H
#define RELAXC_DRIVER_BUILD_H

#include "base/file.h"
#include "driver/cache.h"
#include "driver/sources.h"
#include "driver/toolchain.h"

// The runtime's object, from the cache or on its way there.
typedef struct {
  Digest key;
  Job *job;
  const char *draft, *path;
} RuntimeObject;

typedef struct {
  Ctx *c;
  const Options *options;
  const Target *target;
  const char *cache;  // NULL if there is none
  const char *work;   // a temporary folder
  Ref lowered;
  Program program;
  Descriptor descriptor;
  VEC(RuntimeObject *) runtimes;
} Build;

// ---- build.c ----

// What decides a build's code and weights, apart from the C compiler.
Digest build_identity(Ctx *c, Ref module, const Options *options);
// Lowers the module and emits its program. `name` need not be an identifier.
Build *begin_build(Ctx *c, Ref module, Digest identity, const char *name, const Options *options);
// `prefix` is #define lines, or "".
RuntimeObject *start_runtime(Build *b, Compiler compiler, const char *prefix);
const char *finish_runtime(Build *b, RuntimeObject *runtime);
// `weights` is the file that they go into, beside the library; NULL links them in.
void write_library(Build *b, const char *path, bool is_static, const char *weights);

// ---- weights.c ----

// Writes the weights image, running the RUN_ONCE functions for their part of it.
void write_weights(Build *b, Output *out);

// ---- c_folder.c ----

void write_c_folder(Build *b, const char *folder, bool weights_inside);

// ---- library.c ----

// The model lasts until the innermost protect() ends.
const rx_model *open_model_briefly(Ctx *c, const char *path);

#endif
