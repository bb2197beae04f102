// Reads the attributes of ONNX nodes.
#include "import/onnx/graph/edge.h"
#include "import/onnx/graph/graph.h"

// Field numbers and type codes of AttributeProto.
enum { A_FLOAT = 2, A_INT, A_STRING, A_TENSOR, A_FLOATS = 7, A_INTS, A_STRINGS };
enum { A_TYPE_PROTO = 14, A_TYPE = 20, A_SPARSE = 22 };
enum { IS_FLOAT = 1, IS_INT, IS_STRING, IS_FLOATS = 6, IS_INTS, IS_STRINGS };

static Ref float_from_bits(Ctx *c, uint64_t bits) {
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return f64(c, value);
}

static Ref read_attribute(Importer *im, Bytes message) {
  Ctx *c = im->c;
  Refs items = {0};
  int64_t type = 0;
  uint64_t bits = 0;
  Ref single = NULL;
  EACH_FIELD (c, f, message) {
    if (f.number == A_TYPE) type = wire_int(c, &f);
    if (f.number == A_INT) single = i64(c, wire_int(c, &f));
    if (f.number == A_STRING) single = wire_string(c, &f);
    if (f.number == A_TYPE_PROTO) single = str(c, "a type");
    if (f.number == A_STRINGS) PUSH(c, &items, wire_string(c, &f));
    while (f.number == A_FLOAT && next_wire_number(c, &f, WIRE_FIXED32, &bits))
      single = float_from_bits(c, bits);
    while (f.number == A_FLOATS && next_wire_number(c, &f, WIRE_FIXED32, &bits))
      PUSH(c, &items, float_from_bits(c, bits));
    while (f.number == A_INTS && next_wire_number(c, &f, WIRE_VARINT, &bits))
      PUSH(c, &items, i64(c, (int64_t)bits));
  }
  const Bytes dense = wire_message(c, message, A_TENSOR),
              sparse = wire_message(c, message, A_SPARSE);
  if (dense.data) return import_tensor(im, dense);
  if (sparse.data) return read_onnx_sparse_tensor(c, &im->external, sparse);
  if (items.n || type == IS_FLOATS || type == IS_INTS || type == IS_STRINGS)
    return list_of(c, &items);
  if (single) return single;
  // Some writers leave out a field whose value is zero.
  if (type == IS_FLOAT) return f64(c, 0);
  if (type == IS_INT) return i64(c, 0);
  if (type == IS_STRING) return str(c, "");
  fail(c, "an attribute has no value, or one of a type that is not supported");
}

Ref read_attributes(Importer *im, const OnnxAttributes *attributes, const Names *names,
                    Ref defaults) {
  Ctx *c = im->c;
  Refs pairs = {0};
  push_all(c, &pairs, defaults);
  for (int i = 0; i < attributes->n; i++) {
    const OnnxAttribute *attribute = &attributes->at[i];
    Ref value = NULL;
    if (attribute->reference) {
      value = dict_get(names->attributes, str_of(attribute->reference));
    } else if (attribute->graph) {
      value = dict_set(c, empty_dict(c), "graph", i64(c, im->subgraphs.n));
      PUSH(c, &im->subgraphs, ((Subgraph){attribute->graph, names}));
    } else {
      value = read_attribute(im, attribute->message);
    }
    if (!value) continue;
    PUSH(c, &pairs, attribute->name);
    PUSH(c, &pairs, value);
  }
  return dict_of(c, &pairs);
}
