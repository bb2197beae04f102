#include "formats/npy.h"

#include <stdlib.h>

#include "base/file.h"
#include "runtime/numeric.h"

#define MAGIC "\x93NUMPY"
enum { MAGIC_BYTES = 6, MOST_DIMS = 64 };

// NumPy's letter for each kind of element, and the sizes in bytes that it may have.
static const struct {
  char letter;
  uint8_t code;
  const char *sizes;
} kinds[] = {
    {'b', RX_BOOL, "1"}, {'i', RX_INT, "1248"}, {'u', RX_UINT, "1248"}, {'f', RX_FLOAT, "248"}};

static _Noreturn void damaged(Ctx *c, const char *path, const char *why) {
  fail(c, "'%s' is not a valid .npy file: %s", path, why);
}

// What follows `'key':` in the header.
static const char *field(Ctx *c, const char *path, const char *header, const char *key) {
  const char *at = strstr(header, key);
  if (at) at = strchr(at, ':');
  if (!at) damaged(c, path, format(c, "its header has no '%s'", key));
  return at + 1 + strspn(at + 1, " ");
}

static rx_dtype read_dtype(Ctx *c, const char *path, const char *descr) {
  const bool simple = strlen(descr) > 4 && strchr("'\"", descr[0]) && descr[4] == descr[0];
  for (int i = 0; simple && i < COUNT(kinds); i++)
    if (descr[2] == kinds[i].letter && strchr(kinds[i].sizes, descr[3]))
      return (rx_dtype){kinds[i].code, (uint8_t)(8 * (descr[3] - '0')), 1};
  fail(c, "'%s' holds elements of type %.*s; only booleans, integers and floats can be read", path,
       (int)MIN(strcspn(descr, ","), 40), descr);
}

static void read_shape(Ctx *c, const char *path, const char *at, Array *array) {
  int64_t *shape = alloc_kept(c, MOST_DIMS, sizeof *shape);
  array->shape = shape;
  if (*at++ != '(') damaged(c, path, "its shape is not a tuple");
  for (at += strspn(at, " "); *at != ')'; at += strspn(at, "L, ")) {
    char *end = NULL;
    const int64_t dim = strtoll(at, &end, 10);
    if (end == at || array->ndim == MOST_DIMS) damaged(c, path, "its shape cannot be read");
    shape[array->ndim++] = dim;
    at = end;
  }
}

static const void *rearranged(Ctx *c, const Array *array, bool swap, bool fortran) {
  const size_t width = array->dtype.bits / 8, count = array->size / width;
  const char *from = array->data;
  char *to = alloc_collected(c, array->size, 1);
  for (size_t i = 0; i < count; i++) {
    size_t source = fortran ? 0 : i, rest = i;
    for (int axis = array->ndim - 1; fortran && axis >= 0; axis--) {
      source = source * array->shape[axis] + rest % array->shape[axis];
      rest /= array->shape[axis];
    }
    for (size_t byte = 0; byte < width; byte++)
      to[i * width + byte] = from[source * width + (swap ? width - 1 - byte : byte)];
  }
  return to;
}

Array parse_npy(Ctx *c, const char *path, Mapping file) {
  if (file.size < 12 || memcmp(file.data, MAGIC, MAGIC_BYTES) != 0)
    damaged(c, path, "it does not start as one (write it with numpy.save)");
  const int version = (unsigned char)file.data[MAGIC_BYTES];
  if (version < 1 || version > 3) damaged(c, path, format(c, "version %d is unknown", version));
  const size_t start = version == 1 ? 10 : 12;
  uint32_t length = 0;
  memcpy(&length, file.data + 8, start - 8);
  if (length > file.size - start) damaged(c, path, "its header is cut short");
  Text header = {0};
  put_bytes(c, &header, file.data + start, length);

  const char *descr = field(c, path, text_of(&header), "descr");
  Array array = {.dtype = read_dtype(c, path, descr), .data = file.data + start + length};
  read_shape(c, path, field(c, path, text_of(&header), "shape"), &array);
  const int64_t size = array_bytes(array.dtype, array.ndim, array.shape);
  if (size < 0 || (size_t)size > file.size - start - length)
    damaged(c, path, "it has less data than its shape needs");
  array.size = size;
  const bool fortran = starts_with(field(c, path, text_of(&header), "fortran_order"), "True");
  if (fortran || descr[1] == '>') array.data = rearranged(c, &array, descr[1] == '>', fortran);
  return array;
}

Array read_npy(Ctx *c, const char *path) { return parse_npy(c, path, map_file(c, path)); }

static Array widened(Ctx *c, Array array) {
  const size_t width = (array.dtype.bits + 7) / 8, count = array.size / width;
  float *values = NEW(c, float, count);
  for (size_t i = 0; i < count; i++) {
    uint32_t bits = 0;
    memcpy(&bits, (const char *)array.data + i * width, width);
    values[i] = rt_widen(array.dtype.code, bits);
  }
  return (Array){NULL, {RX_FLOAT, 32, 1}, array.ndim, array.shape, values, count * sizeof(float)};
}

void write_npy(Ctx *c, const char *path, const Array *given) {
  const bool foreign = rt_is_float(given->dtype.code) && given->dtype.code != RX_FLOAT;
  const Array array = foreign ? widened(c, *given) : *given;
  int kind = 0;
  while (kind < COUNT(kinds) && kinds[kind].code != array.dtype.code) kind++;
  if (kind == COUNT(kinds) || array.dtype.lanes != 1)
    fail(c, "cannot write '%s': NumPy has no such element type", path);

  Text header = {0};
  put(c, &header, "{'descr': '%c%c%d', 'fortran_order': False, 'shape': (",
      array.dtype.bits > 8 ? '<' : '|', kinds[kind].letter, (array.dtype.bits + 7) / 8);
  for (int i = 0; i < array.ndim; i++) put(c, &header, "%lld,", (long long)array.shape[i]);
  put(c, &header, ")}");
  put(c, &header, "%*s\n", (int)(63 - (header.n + 10) % 64), "");
  const uint16_t length = (uint16_t)header.n;

  Output *out = begin_output(c, path);
  write_output(c, out, MAGIC "\x01\x00", MAGIC_BYTES + 2);
  write_output(c, out, &length, sizeof length);
  write_output(c, out, header.at, header.n);
  write_output(c, out, array.data, array.size);
  commit_output(c, out);
}
