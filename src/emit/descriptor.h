// What a built model says of itself: its rx_model, and its header.
#ifndef RELAXC_EMIT_DESCRIPTOR_H
#define RELAXC_EMIT_DESCRIPTOR_H

#include "emit/emit.h"

// Every shared library has these two, whatever its name: its rx_model, and its weights' file name.
#define DESCRIPTOR_SYMBOL "rx_descriptor"
#define WEIGHTS_FILE_SYMBOL "rx_weights_file"
#define LEVEL_SYMBOL "rx_chosen_level"  // a function, in a library of several levels
#define MODEL_SYMBOL_PREFIX "rx_built_"

// The signatures of the public Relax functions and the metadata, in kept memory. The members that
// depend on a build are left zero.
rx_model describe_module(Ctx *c, Ref module);

typedef struct {
  rx_model model;  // from describe_module(), with its name (an identifier) and target
  const char *cpu_features;
  const char *weights;       // a C expression for the linked image, or NULL
  const char *weights_file;  // otherwise
  uint64_t identity[2];
  int64_t workspace_bytes;       // for a model without a heap; else 0
  const char *import_attribute;  // for the header's declaration, or NULL
  const char *more_members;      // of its rt_program, as C; or NULL
  bool is_hidden;                // whether it is only a part of its library
} Descriptor;

// C that follows program->host.
const char *emit_descriptor(Ctx *c, const Program *program, const Descriptor *descriptor);
// `api` is the text of relaxc/model.h, which the header includes so that it stands alone.
const char *emit_header(Ctx *c, const Descriptor *descriptor, const char *api);

#endif
