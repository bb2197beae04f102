// The messages of an ONNX file, read in place. Names are interned strings.
#ifndef RELAXC_IMPORT_ONNX_PROTO_H
#define RELAXC_IMPORT_ONNX_PROTO_H

#include "ir/relax/relax.h"

// ---- Protobuf's wire format (wire.c). ----

typedef enum { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 } WireType;
typedef struct {
  Bytes rest;  // of the message
  int number;
  WireType wire;
  uint64_t value;  // unless the type is WIRE_BYTES
  Bytes bytes;
} WireField;

bool next_wire_field(Ctx *c, WireField *field);
#define EACH_FIELD(c, f, message) for (WireField f = {.rest = (message)}; next_wire_field(c, &(f));)
// These fail if the field has another wire type.
Bytes wire_bytes(Ctx *c, const WireField *field);
int64_t wire_int(Ctx *c, const WireField *field);
Ref wire_string(Ctx *c, const WireField *field);
Bytes wire_find(Ctx *c, Bytes message, int number);  // the last such field; NULL data if absent
// The same for a field that is a message, which may come in parts that add up.
Bytes wire_message(Ctx *c, Bytes message, int number);
// Steps through one occurrence of a repeated number, packed or not, and uses the field up.
bool next_wire_number(Ctx *c, WireField *field, WireType wire, uint64_t *value);

// ---- Telling models from other files (recognize.c). ----

enum { MODEL_IR_VERSION = 1 };               // the field's number
const char *other_kind_of_file(Bytes file);  // what it is, and what to do; NULL if it is not known

// ---- Models (proto.c). ----

typedef struct OnnxGraph OnnxGraph;
typedef struct {
  Ref name;
  Ref reference;  // inside a function: the caller's attribute that this one stands for, or NULL
  const OnnxGraph *graph;
  Bytes message;
} OnnxAttribute;
typedef VEC(OnnxAttribute) OnnxAttributes;

typedef struct {
  Ref name, domain, type, overload;
  Refs inputs, outputs;  // an empty name stands for one that is left out
  OnnxAttributes attributes;
} OnnxNode;

typedef struct {
  Ref name;
  Bytes type;
} OnnxPort;
typedef VEC(OnnxPort) OnnxPorts;

struct OnnxGraph {
  VEC(OnnxNode) nodes;  // each after those that it needs
  OnnxPorts inputs, outputs;
  VEC(Bytes) initializers, sparse_initializers;
  Refs captures;  // the names that it takes from enclosing graphs
};

typedef struct {
  OnnxNode head;  // its name is `type`, and its attributes are the defaults
  OnnxGraph body;
  Map opsets;
} OnnxFunction;

typedef struct {
  int64_t ir_version;
  OnnxGraph graph;
  Map opsets;  // domain -> version; the standard domain is ""
  VEC(OnnxFunction) functions;
  Ref metadata;  // a dict of strings, under the names that ONNX Runtime gives them
} OnnxModel;

OnnxModel parse_onnx_model(Ctx *c, Bytes file);
OnnxModel parse_onnx_outline(Ctx *c, Bytes file);            // without nodes and functions
Map onnx_initializer_names(Ctx *c, const OnnxGraph *graph);  // as a set
const char *onnx_node_label(Ctx *c, const OnnxNode *node);

// What a TypeProto says. A sequence, an optional or a map describes its element.
typedef struct {
  bool sequence, optional;
  int64_t element;  // ONNX's code; 0 if it is not given
  int64_t key;      // likewise, for a map's keys
  Ref dims;         // a list of integers, names and NONE; NULL if there is no shape
} OnnxType;
OnnxType parse_onnx_type(Ctx *c, Bytes message);
// Any type, as in "seq(tensor(float))". Sets *dims if it is a tensor, even an optional one.
const char *spell_onnx_type(Ctx *c, Bytes message, Ref *dims);

// ---- Tensors (tensor.c, external.c). ----

typedef struct {
  const char *model_path;
  const char *folder;  // a further one that may hold the data, or NULL
  Map mapped;          // location -> Bytes
} ExternalData;

DType onnx_dtype(Ctx *c, int64_t code);
const char *onnx_element_name(int64_t code);
Ref onnx_tensor_name(Ctx *c, Bytes message, bool sparse);
Ref onnx_tensor_dims(Ctx *c, Bytes message, int64_t *count);
Ref read_onnx_tensor(Ctx *c, ExternalData *external, Bytes message);
Ref read_onnx_sparse_tensor(Ctx *c, ExternalData *external, Bytes message);
// Maps the file for as long as the context lasts.
Bytes map_external_data(Ctx *c, ExternalData *external, Ref location);

#endif
