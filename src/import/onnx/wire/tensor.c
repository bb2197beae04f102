// Reads TensorProto and SparseTensorProto into constants.
#include <errno.h>
#include <stdlib.h>

#include "import/onnx/onnx.h"
#include "import/onnx/wire/proto.h"

// Field numbers, from onnx.proto.
enum { DIMS = 1, DATA_TYPE, SEGMENT, FLOAT_DATA, INT32_DATA, INT64_DATA = 7, NAME, RAW_DATA };
enum { DOUBLE_DATA = 10, UINT64_DATA, EXTERNAL_DATA = 13, DATA_LOCATION };
enum { SPARSE_VALUES = 1, SPARSE_INDICES, SPARSE_DIMS, ENTRY_KEY = 1, ENTRY_VALUE };

// A sparse tensor is stored in full, so a few bytes of file must not ask for all memory.
#define MAX_SPARSE_BYTES (INT64_C(1) << 31)

// By ONNX's code. Those without a dtype are not supported.
#define AS_ROW(name, code, bits, onnx, onnx_name, ...) [onnx] = {onnx_name, DTYPE(code, bits)},
static const struct {
  const char *name;
  DType dtype;
} element_types[] = {
    [0] = {"undefined", VOID},   [8] = {"string", VOID},      [14] = {"complex64", VOID},
    [15] = {"complex128", VOID}, [27] = {"float6e2m3", VOID}, [28] = {"float6e3m2", VOID},
    RT_ELEMENT_TYPES(AS_ROW)};

// Where a tensor's elements are, if not in raw_data.
static int typed_field(DType dtype) {
  if (dtype == U32 || dtype == U64) return UINT64_DATA;
  return dtype == F32   ? FLOAT_DATA
         : dtype == F64 ? DOUBLE_DATA
         : dtype == I64 ? INT64_DATA
                        : INT32_DATA;
}

DType onnx_dtype(Ctx *c, int64_t code) {
  if (code < 0 || code >= COUNT(element_types))
    fail(c, "%lld is not an element type that relaxc knows", (long long)code);
  if (!element_types[code].dtype)
    fail(c, "tensors of type %s are not supported", element_types[code].name);
  return element_types[code].dtype;
}

const char *onnx_element_name(int64_t code) {
  return element_types[code < 0 || code >= COUNT(element_types) ? 0 : code].name;
}

Ref onnx_tensor_name(Ctx *c, Bytes message, bool sparse) {
  const Bytes name = wire_find(c, sparse ? wire_message(c, message, SPARSE_VALUES) : message, NAME);
  return str_sized(c, name.data ? name.data : "", name.size);
}

static Ref read_dims(Ctx *c, Bytes message, int number, int64_t *count) {
  Refs dims = {0};
  int64_t volume = 1;  // of the dimensions that are not 0
  *count = 1;
  EACH_FIELD (c, f, message)
    for (uint64_t dim = 0; f.number == number && next_wire_number(c, &f, WIRE_VARINT, &dim);) {
      if (dim > (uint64_t)(INT64_MAX / 64 / volume) || dims.n == MAX_RANK)
        fail(c, "the tensor's shape is negative or too large");
      volume *= dim ? (int64_t)dim : 1;
      *count *= (int64_t)dim;
      PUSH(c, &dims, i64(c, (int64_t)dim));
    }
  return list_of(c, &dims);
}

Ref onnx_tensor_dims(Ctx *c, Bytes message, int64_t *count) {
  return read_dims(c, message, DIMS, count);
}

// Lays the numbers of a typed field out as raw_data would hold them.
static Bytes read_typed_data(Ctx *c, Bytes message, int field, size_t width) {
  const WireType wire = field == FLOAT_DATA    ? WIRE_FIXED32
                        : field == DOUBLE_DATA ? WIRE_FIXED64
                                               : WIRE_VARINT;
  size_t count = 0;
  uint64_t value = 0;
  EACH_FIELD (c, f, message)
    while (f.number == field && next_wire_number(c, &f, wire, &value)) count++;
  char *data = alloc_collected(c, count + 1, width), *at = data;
  EACH_FIELD (c, f, message)
    for (; f.number == field && next_wire_number(c, &f, wire, &value); at += width)
      memcpy(at, &value, width);
  return (Bytes){data, count * width};
}

static uint64_t parse_size(Ctx *c, const char *key, const char *text) {
  char *end = NULL;
  errno = 0;
  const uint64_t value = strtoull(text, &end, 10);
  if (*text < '0' || *text > '9' || *end || errno)
    fail(c, "the external data's %s is '%s', which is not a size", key, text);
  return value;
}

static Bytes read_external_data(Ctx *c, ExternalData *external, Bytes message, uint64_t size) {
  Ref location = NULL;
  uint64_t offset = 0, length = size;
  EACH_FIELD (c, entry, message) {
    if (entry.number != EXTERNAL_DATA) continue;
    const char *key = "";
    Ref value = str(c, "");
    EACH_FIELD (c, f, wire_bytes(c, &entry)) {
      if (f.number == ENTRY_KEY) key = str_of(wire_string(c, &f));
      if (f.number == ENTRY_VALUE) value = wire_string(c, &f);
    }
    if (same(key, "location"))
      location = value;
    else if (same(key, "offset"))
      offset = parse_size(c, key, str_of(value));
    else if (same(key, "length"))
      length = parse_size(c, key, str_of(value));
    else if (!same(key, "checksum") && !same(key, "basepath"))
      fail(c, "the external data has the unknown key '%s'", key);
  }
  if (!location) fail(c, "the external data has no location");
  if (!length) length = size;  // some writers leave it at 0
  const Bytes file = map_external_data(c, external, location);
  if (offset > file.size || length > file.size - offset)
    fail(c, "'%s' is cut off: it has %zu bytes, and the tensor is %llu bytes at offset %llu",
         str_of(location), file.size, (unsigned long long)length, (unsigned long long)offset);
  return (Bytes){file.data + offset, (size_t)length};
}

// relaxc gives each element of a type narrower than a byte a byte of its own.
static const char *unpack_elements(Ctx *c, DType dtype, const char *packed, int64_t count) {
  const int bits = dtype_bits(dtype), sign = is_signed(dtype) ? 1 << (bits - 1) : 0;
  char *data = alloc_collected(c, (size_t)count + 1, 1);
  for (int64_t i = 0; i < count; i++) {
    const int field = (uint8_t)packed[i * bits / 8] >> (i * bits % 8) & ((1 << bits) - 1);
    data[i] = (char)((field ^ sign) - sign);
  }
  return data;
}

// Generated code takes a bool to be 0 or 1.
static const char *normalize_bools(Ctx *c, const char *bytes, int64_t count) {
  char *data = alloc_collected(c, (size_t)count + 1, 1);
  for (int64_t i = 0; i < count; i++) data[i] = (char)(bytes[i] != 0);
  return data;
}

Ref read_onnx_tensor(Ctx *c, ExternalData *external, Bytes message) {
  int64_t code = 0, count = 0;
  bool elsewhere = false;
  EACH_FIELD (c, f, message) {
    if (f.number == DATA_TYPE) code = wire_int(c, &f);
    if (f.number == DATA_LOCATION) elsewhere = wire_int(c, &f) != 0;
    if (f.number == SEGMENT) fail(c, "tensors stored in segments are not supported");
  }
  const DType dtype = onnx_dtype(c, code);
  Ref dims = read_dims(c, message, DIMS, &count);
  const uint64_t size = ((uint64_t)count * (uint64_t)dtype_bits(dtype) + 7) / 8;
  Bytes data = wire_find(c, message, RAW_DATA);
  if (elsewhere)
    data = read_external_data(c, external, message, size);
  else if (!data.size)
    data = read_typed_data(c, message, typed_field(dtype), (size_t)dtype_bytes(dtype));
  if (data.size != size)
    fail(c, "a %s tensor of shape %s needs %llu bytes, but has %zu", dtype_name(c, dtype),
         show(c, dims), (unsigned long long)size, data.size);
  if (dtype_bits(dtype) < 8) data.data = unpack_elements(c, dtype, data.data, count);
  if (dtype == BOOL) data.data = normalize_bools(c, data.data, count);
  return constant(c, dtype, dims, data.data);
}

Ref read_onnx_tensor_file(Ctx *c, const char *path, Bytes file, const char **name) {
  c->pos = pos_at(c, new_source(c, path, NULL, 0), 0);
  *name = str_of(onnx_tensor_name(c, file, false));
  return read_onnx_tensor(c, &(ExternalData){.model_path = path}, file);
}

Ref read_onnx_sparse_tensor(Ctx *c, ExternalData *external, Bytes message) {
  int64_t count = 0;
  Ref dims = read_dims(c, message, SPARSE_DIMS, &count);
  Ref values = read_onnx_tensor(c, external, wire_message(c, message, SPARSE_VALUES));
  Ref indices = read_onnx_tensor(c, external, wire_message(c, message, SPARSE_INDICES));
  const int64_t n = element_count(c, dims_of(values)), width = dtype_bytes(dtype_of(values));
  // Each value has one position in the flattened tensor, or an index for each axis.
  Ref extents = rank_of(indices) == 1 ? INTS(c, count) : dims;
  if (!is_integer(dtype_of(indices)) || element_count(c, dims_of(indices)) != n * extents->n)
    fail(c, "the sparse tensor's indices do not match its values");
  if (count * width > MAX_SPARSE_BYTES) fail(c, "the sparse tensor is over 2 GB when made dense");
  char *data = alloc_collected(c, (size_t)count + 1, (size_t)width);
  for (int64_t i = 0; i < n; i++) {
    int64_t position = 0;
    EACH (extent, extents) {
      const int64_t index = constant_element(c, indices, i * extents->n + extent_at)->i;
      if (index < 0 || index >= extent->i) fail(c, "the sparse tensor has an index out of range");
      position = position * extent->i + index;
    }
    memcpy(data + position * width, values->bytes->data + i * width, (size_t)width);
  }
  return constant(c, dtype_of(values), dims, data);
}
