// Strings and maps, which a compiled model sees as tensors.
#ifndef RELAXC_IMPORT_ONNX_GRAPH_EDGE_H
#define RELAXC_IMPORT_ONNX_GRAPH_EDGE_H

#include "import/onnx/import.h"

// A string is its position in the list of all that the model mentions. In a model that has strings,
// this type stands for them.
#define STRING_DTYPE U64

Ref string_codes(Importer *im, Ref dims, Ref strings);  // a constant
bool holds_strings(const Importer *im, Ref value);
Ref import_tensor(Importer *im, Bytes message);  // a TensorProto, which may hold strings

DType input_dtype(Importer *im, Ref name, OnnxType type);
// An int64 tensor of two rows: the keys, and the values or the bits of their float64.
Ref import_map_input(Importer *im, Ref name, OnnxType type);
void describe_output(Importer *im, const OnnxPort *port, Ref value);
Ref with_edge(Importer *im, Ref metadata);

#endif
