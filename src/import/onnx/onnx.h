// ONNX in.
#ifndef RELAXC_IMPORT_ONNX_ONNX_H
#define RELAXC_IMPORT_ONNX_ONNX_H

#include "ir/op/op.h"

typedef struct {
  const char *path;  // for messages, and to find external data
  Ref shapes;        // a dict from input names to lists of dimensions that override them, or NULL
  Ref dims;          // a dict from dimension names to their values, or NULL
  // NONE in `shapes` keeps a dimension as declared; in `dims`, it parts the uses of the name.
  const char *data_dir;  // a further folder that external data may lie in, or NULL
} OnnxOptions;

bool looks_like_onnx(Bytes file);
// Gives a verified MODULE whose function `main` has one parameter per input, named as in the file,
// and returns the output, or a tuple of them unless it is a single tensor. Its attribute
// "output_names" lists them. Constants borrow `file`, which must last as long as the context.
Ref read_onnx(Ctx *c, Bytes file, const OnnxOptions *options);
// See rx_onnx_interface.
const char *onnx_interface(Ctx *c, const char *path, Bytes file);
// Gives the constant that a serialized TensorProto holds, and its name.
Ref read_onnx_tensor_file(Ctx *c, const char *path, Bytes file, const char **name);

// Emits what an operator or a helper of defs/ makes of these arguments, in its latest version.
// Gives its result; several come as a list. Loops become functions of the builder's module.
Ref emit_onnx_definition(Builder *b, Ref name, Ref args, Ref keywords, int n_outputs);

#endif
