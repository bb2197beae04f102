// Strings and maps, which a compiled model sees as tensors. The metadata entry EDGE_KEY tells a
// session how to convert them; docs/reference/classical.md describes it.
#include "import/onnx/graph/edge.h"

#include "formats/safetensors.h"

#define EDGE_KEY "relaxc.edge"
// From onnx.proto.
enum { TENSOR_TYPE_FIELD = 2, TENSOR_STRINGS_FIELD = 6, STRING_CODE = 8, UINT64_CODE = 13 };

static const char *json_value(Ctx *c, Ref value) {
  if (value->kind == K_INT) return format(c, "%lld", (long long)value->i);
  if (value->kind != K_STR) fail(c, "expected an integer or a string, not %s", show(c, value));
  if (strlen(str_of(value)) != value->bytes->size) fail(c, "a string holds a zero byte");
  return json_string(c, str_of(value));
}

static const char *json_list(Ctx *c, Ref values) {
  Text text = {0};
  EACH (value, values) put(c, &text, "%s%s", value_at ? ", " : "", json_value(c, value));
  return format(c, "[%s]", text_of(&text));
}

static void describe(Ctx *c, Text *ports, Ref name, const char *form) {
  put(c, ports, "%s%s: %s", ports->n ? ", " : "", json_value(c, name), form);
}

Ref string_codes(Importer *im, Ref dims, Ref strings) {
  Ctx *c = im->c;
  Edge *edge = &im->edge;
  Refs codes = {0};
  edge->has_strings = true;
  EACH (text, strings) {
    if (text->kind != K_STR) fail(c, "expected a string, not %s", show(c, text));
    if (!map_get(&edge->codes, text)) {
      map_put(c, &edge->codes, text, int_of(c, STRING_DTYPE, edge->strings.n));
      PUSH(c, &edge->strings, text);
    }
    PUSH(c, &codes, map_get(&edge->codes, text));
  }
  return constant_of(c, STRING_DTYPE, dims, list_of(c, &codes));
}

bool holds_strings(const Importer *im, Ref value) {
  return im->edge.has_strings && is_tensor_value(value) && dtype_of(value) == STRING_DTYPE;
}

Ref import_tensor(Importer *im, Bytes message) {
  Ctx *c = im->c;
  int64_t code = 0, count = 0;
  Refs strings = {0};
  EACH_FIELD (c, f, message) {
    if (f.number == TENSOR_TYPE_FIELD) code = wire_int(c, &f);
    if (f.number == TENSOR_STRINGS_FIELD) PUSH(c, &strings, wire_string(c, &f));
  }
  if (code != STRING_CODE) return read_onnx_tensor(c, &im->external, message);
  Ref dims = onnx_tensor_dims(c, message, &count);
  if (count != strings.n) fail(c, "a tensor of shape %s has %d strings", show(c, dims), strings.n);
  return string_codes(im, dims, list_of(c, &strings));
}

static DType element_dtype(Importer *im, int64_t code) {
  im->edge.has_strings |= code == STRING_CODE;
  return code == STRING_CODE ? STRING_DTYPE : onnx_dtype(im->c, code);
}

DType input_dtype(Importer *im, Ref name, OnnxType type) {
  if (type.element == STRING_CODE && !type.key) {
    if (type.sequence || type.optional)
      fail(im->c, "sequences and optionals of strings are not supported");
    describe(im->c, &im->edge.inputs, name, "{\"kind\": \"strings\"}");
  }
  return element_dtype(im, type.element);
}

Ref import_map_input(Importer *im, Ref name, OnnxType type) {
  Ctx *c = im->c;
  if (type.sequence || type.optional) fail(c, "sequences and optionals of maps are not supported");
  const DType key = element_dtype(im, type.key), value = element_dtype(im, type.element);
  describe(c, &im->edge.inputs, name,
           format(c, "{\"kind\": \"map\", \"keys\": \"%s\", \"values\": \"%s\"}",
                  type.key == STRING_CODE ? "string" : "int64",
                  type.element == STRING_CODE ? "string"
                  : is_float(value)           ? "float64"
                                              : "int64"));
  Ref size = new_sym(c, format(c, "%s_size", str_of(name)), I64);
  Ref var = new_var(c, str_of(name), tensor_type(c, I64, LIST(c, i64(c, 2), size)));
  map_put(c, &im->edge.maps, var, LIST(c, dtype_node(c, key), dtype_node(c, value)));
  return var;
}

void describe_output(Importer *im, const OnnxPort *port, Ref value) {
  Ctx *c = im->c;
  const OnnxType declared = parse_onnx_type(c, port->type);
  Ref keys = map_get(&im->edge.zipped, value);
  if (keys)
    describe(c, &im->edge.outputs, port->name,
             format(c, "{\"kind\": \"maps\", \"keys\": %s}", json_list(c, keys)));
  else if (declared.key)
    fail(c, "a map can only be an output if ZipMap makes it");
  else if (holds_strings(im, value) && declared.element != UINT64_CODE)
    describe(c, &im->edge.outputs, port->name, "{\"kind\": \"strings\"}");
  else if (declared.element == STRING_CODE)
    fail(c, "it is declared to hold strings, which only an output that is a tensor of them can");
}

Ref with_edge(Importer *im, Ref metadata) {
  Ctx *c = im->c;
  Edge *edge = &im->edge;
  if (!edge->inputs.n && !edge->outputs.n) return dict_set(c, metadata, EDGE_KEY, NULL);
  return dict_set(
      c, metadata, EDGE_KEY,
      str(c, format(c, "{\"version\": 1, \"strings\": %s, \"inputs\": {%s}, \"outputs\": {%s}}",
                    json_list(c, list_of(c, &edge->strings)), text_of(&edge->inputs),
                    text_of(&edge->outputs))));
}
