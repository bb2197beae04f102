// TVMScript in and out.
#ifndef RELAXC_SCRIPT_SCRIPT_H
#define RELAXC_SCRIPT_SCRIPT_H

#include "ir/op.h"

typedef struct {
  const char *module;  // which module of the file; NULL if there is just one
} ReadOptions;

// Gives a MODULE, verified unless the script opts out. `options` may be NULL.
Ref read_script(Ctx *c, const Source *source, const ReadOptions *options);
// Text that reads back as an equal module, in scratch memory.
const char *print_script(Ctx *c, Ref module);

#endif
