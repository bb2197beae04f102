// A built library, loaded into this process.
#ifndef RELAXC_DRIVER_LIBRARY_H
#define RELAXC_DRIVER_LIBRARY_H

#include "driver/driver.h"
#include "os/process.h"

struct rx_library {
  void *handle;
  const rx_model *model;
  const char *weights_file;  // "" if there is none
  OsFile lock;               // on its cache entry, or OS_NO_FILE
  char path[OS_PATH_BYTES];
  OsProcess owner;                  // the process that removes the next two, if they are not empty
  char own_folder[OS_PATH_BYTES];   // that of `path`, if it is in no cache
  char copy_folder[OS_PATH_BYTES];  // holds what is loaded, if `path` is on a noexec mount
};

// The caller closes what these four give.
rx_library *load_library(Ctx *c, const char *path);
rx_library *build_library(Ctx *c, Ref module, const Options *options);  // through the cache
// Loads a library, or builds a model. The cache can spare even the reading of the model.
rx_library *library_of_file(Ctx *c, const char *path, const Options *options);
// As build_library(), and the cache remembers the result by `name`, which then needs no module.
rx_library *library_named(Ctx *c, const char *name, Ref module, const Options *options);
void close_library(rx_library *library);
void save_library(Ctx *c, const rx_library *library, const char *path);
// The model lasts until the innermost protect() ends.
const rx_model *open_model_briefly(Ctx *c, const char *path);

#endif
