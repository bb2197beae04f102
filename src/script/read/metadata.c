// The data behind `metadata[...]`: TVM's JSON object graphs, old and new, and our safetensors file.
#include <stdlib.h>

#include "base/file.h"
#include "formats/safetensors.h"
#include "script/read/reader.h"

typedef struct {
  Reader *r;
  const Syntax *root, *nodes;
  bool old;
  Val *values;
} Graph;

static _Noreturn void malformed(Ctx *c, const char *what) {
  fail(c, "the metadata is malformed: %s", what);
}

static const Syntax *find_field(const Syntax *object, const char *key) {
  for (int i = 0; object && object->kind == S_DICT && i < object->n; i += 2)
    if (same(object->kid[i]->text, key)) return object->kid[i + 1];
  return NULL;
}

static const Syntax *field(Ctx *c, const Syntax *object, const char *key) {
  const Syntax *found = find_field(object, key);
  if (!found) malformed(c, format(c, "'%s' is missing", key));
  return found;
}

// The old schema writes numbers as strings.
static int position(Ctx *c, const Syntax *index, const Syntax *within) {
  const int64_t at = index->kind == S_STRING ? strtoll(index->text, NULL, 10) : index->integer;
  if (at < 0 || at >= within->n) malformed(c, "an index is out of range");
  return (int)at;
}

static Bytes decode_base64(Ctx *c, const Syntax *text) {
  unsigned char values[256] = {0};
  for (int i = 0; i < 64; i++) values[(int)BASE64_DIGITS[i]] = i + 1;
  char *data = alloc_collected(c, text->size / 4 + 1, 3);
  size_t size = 0;
  uint32_t bits = 0;
  for (size_t i = 0, held = 0; i < text->size; i++) {
    const int value = values[(unsigned char)text->text[i]];
    if (!value && !strchr("= \t\r\n", text->text[i])) malformed(c, "a tensor is not in base64");
    if (!value) continue;
    bits = bits << 6 | (value - 1);
    held += 6;
    if (held >= 8) data[size++] = (char)(bits >> (held -= 8));
  }
  return (Bytes){data, size};
}

static Val array_value(Reader *r, rx_dtype type, int ndim, const int64_t *shape, Bytes data) {
  Ctx *c = r->c;
  // Before it had a code of its own, bool was an unsigned integer of one bit.
  const DType dtype = type.code == RX_UINT && type.bits == 1
                          ? BOOL
                          : with_lanes(DTYPE(type.code, type.bits), type.lanes);
  DType known = VOID;
  if (type.lanes != 1 || !parse_dtype(dtype_name(c, dtype), &known) || known != dtype ||
      dtype == HANDLE)
    malformed(c, "a tensor's data type is unknown");
  if (array_bytes(type, ndim, shape) != (int64_t)data.size)
    malformed(c, "a tensor's size does not match its shape");
  return exact_constant(r, constant(c, dtype, int_list(c, ndim, shape), data.data));
}

static Val read_tensor(Reader *r, const Syntax *text) {
  const Bytes blob = decode_base64(r->c, text);
  TensorHeader header = {0};
  int64_t shape[MAX_RANK + 1];
  if (blob.size >= sizeof header) memcpy(&header, blob.data, sizeof header);
  if (header.magic != TENSOR_MAGIC || header.ndim < 0 || header.ndim > MAX_RANK)
    malformed(r->c, "a tensor's header is damaged");
  const size_t start = sizeof header + (header.ndim + 1) * sizeof *shape;
  if (blob.size < start) malformed(r->c, "a tensor is cut short");
  memcpy(shape, blob.data + sizeof header, start - sizeof header);
  return array_value(r, (rx_dtype){header.code, header.bits, header.lanes}, header.ndim, shape,
                     (Bytes){blob.data + start, blob.size - start});
}

static Val read_object(Graph *g, const Syntax *index);

static Val read_container(Graph *g, const Syntax *object, ValueKind kind) {
  Reader *r = g->r;
  const Syntax *data = find_field(object, "data"), *keys = find_field(object, "keys");
  Vals items = {0};
  for (int i = 0; data && i < data->n; i++) {
    if (keys && i < keys->n) PUSH(r->c, &items, python_string(r, keys->kid[i]->text));
    PUSH(r->c, &items, read_object(g, data->kid[i]));
  }
  if (kind == V_DICT && items.n % 2) malformed(r->c, "a map has a key without a value");
  return container(r, kind, items.n, items.at);
}

// An object that is no constant reads as None, which is refused only if the script uses it.
static Val convert_object(Graph *g, const Syntax *object) {
  Reader *r = g->r;
  Ctx *c = r->c;
  const char *type = field(c, object, g->old ? "type_key" : "type")->text;
  if (ends_with(type, "Map")) return read_container(g, object, V_DICT);
  if (word_in("Array ffi.Array ffi.List", type)) return read_container(g, object, V_SEQUENCE);
  if (word_in("ffi.Tensor ffi.NDArray", type)) return read_tensor(r, field(c, object, "data"));
  if (ends_with(type, "String") || ends_with(type, "Str"))
    return python_string(r, field(c, object, g->old ? "repr_str" : "data")->text);
  if (!ends_with(type, "Constant") && !ends_with(type, "Const")) return &none_value;
  const Syntax *fields = field(c, object, g->old ? "attrs" : "data");
  const Syntax *data =
      find_field(fields, "value") ? find_field(fields, "value") : field(c, fields, "data");
  if (!g->old) return read_object(g, data);
  const Syntax *arrays = field(c, g->root, "b64ndarrays");
  return read_tensor(r, arrays->kid[position(c, data, arrays)]);
}

static Val read_object(Graph *g, const Syntax *index) {
  const int at = position(g->r->c, index, g->nodes);
  descend(g->r);
  if (!g->values[at]) g->values[at] = convert_object(g, g->nodes->kid[at]);
  g->r->depth--;
  return g->values[at];
}

BUILTIN(load_json) {
  Ctx *c = r->c;
  Graph g = {.r = r, .root = parse_string(r, to_text(r, a[0]), "JSON")};
  g.nodes = field(c, g.root, "nodes");
  g.old = !find_field(g.root, "root_index");
  g.values = NEW(c, Val, g.nodes->n);
  return read_object(&g, field(c, g.root, g.old ? "root" : "root_index"));
}

BUILTIN(load_constants) {
  Ctx *c = r->c;
  const char *name = to_text(r, a[0]);
  if (to_int(r, a[1]) != CONSTANTS_VERSION)
    fail(c, "these constants are in version %lld of the format, and this relaxc reads version %d",
         (long long)to_int(r, a[1]), CONSTANTS_VERSION);
  if (strchr(name, '/') || !ends_with(name, ".safetensors"))
    fail(c, "the constants must be in a .safetensors file beside the script, not in '%s'", name);
  const Arrays arrays =
      read_safetensors(c, format(c, "%s/%s", folder_of(c, r->source->path), name));
  Vals pairs = {0};
  for (int i = 0; i < arrays.n; i++) {
    const Array *array = &arrays.at[i];
    PUSH(c, &pairs, python_string(r, array->name));
    PUSH(
        c, &pairs,
        array_value(r, array->dtype, array->ndim, array->shape, (Bytes){array->data, array->size}));
  }
  return container(r, V_DICT, pairs.n, pairs.at);
}
