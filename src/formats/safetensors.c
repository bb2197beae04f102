// The header is JSON of one fixed form, which is read here directly: base/ comes before syntax/.
#include "formats/safetensors.h"

#include <stdlib.h>

#include "base/file.h"
#include "runtime/numeric.h"

#define AS_ROW(name, code, bits, onnx, onnx_name, safetensors, ...) {safetensors, code, bits},
static const struct {
  const char *name;  // empty if the format cannot hold it
  uint8_t code, bits;
} dtypes[] = {RT_ELEMENT_TYPES(AS_ROW)};

typedef struct {
  Ctx *c;
  const char *path, *at;
} Reader;

static _Noreturn void damaged(const Reader *r, const char *why) {
  fail(r->c, "'%s' is not a valid safetensors file: %s", r->path, why);
}

static bool take(Reader *r, const char *token) {
  r->at += strspn(r->at, " \t\r\n");
  if (!starts_with(r->at, token)) return false;
  r->at += strlen(token);
  return true;
}

static void expect(Reader *r, const char *token) {
  if (!take(r, token)) damaged(r, format(r->c, "its header lacks a '%s'", token));
}

// Whether another item follows in the list or object that `end` closes.
static bool another(Reader *r, const char *end) {
  take(r, ",");
  return !take(r, end);
}

static uint32_t read_hex(Reader *r) {
  if (strspn(r->at, "0123456789abcdefABCDEF") < 4) damaged(r, "a name has a bad escape");
  r->at += 4;
  return (uint32_t)strtoul(format(r->c, "%.4s", r->at - 4), NULL, 16);
}

static uint32_t read_code_point(Reader *r) {
  const uint32_t first = read_hex(r);
  if (!starts_with(r->at, "\\u")) return first;
  Reader ahead = {r->c, r->path, r->at + 2};
  const uint32_t second = read_hex(&ahead);
  if (!is_surrogate_pair(first, second)) return first;
  *r = ahead;
  return join_surrogates(first, second);
}

static const char *read_string(Reader *r) {
  static const char letters[] = "bfnrt", meanings[] = "\b\f\n\r\t";
  expect(r, "\"");
  Text text = {0};
  while (*r->at != '"') {
    const bool escaped = *r->at == '\\';
    r->at += escaped;
    if (!*r->at) damaged(r, "its header ends within a string");
    const char *byte = r->at++, *letter = escaped ? strchr(letters, *byte) : NULL;
    if (escaped && *byte == 'u')
      put_utf8(r->c, &text, read_code_point(r));
    else
      put_bytes(r->c, &text, letter ? &meanings[letter - letters] : byte, 1);
  }
  r->at++;
  return text_of(&text);
}

static const int64_t *read_integers(Reader *r, int *count) {
  VEC(int64_t) values = {0};
  for (expect(r, "["); another(r, "]");) {
    char *end = NULL;
    PUSH_IN(r->c, &values, strtoll(r->at, &end, 10), true);
    if (end == r->at) damaged(r, "a list holds something other than integers");
    r->at = end;
  }
  *count = values.n;
  return values.at;
}

static rx_dtype read_dtype(Reader *r) {
  const char *name = read_string(r);
  for (int i = 0; i < COUNT(dtypes); i++)
    if (*name && same(dtypes[i].name, name)) return (rx_dtype){dtypes[i].code, dtypes[i].bits, 1};
  fail(r->c, "'%s' holds elements of type %s, which cannot be read", r->path, name);
}

static Array read_entry(Reader *r, const char *name, Mapping data) {
  Array array = {.name = copy_kept(r->c, name, strlen(name)), .ndim = -1};
  const int64_t *offsets = NULL;
  int n_offsets = 0;
  for (expect(r, "{"); another(r, "}");) {
    const char *key = read_string(r);
    expect(r, ":");
    if (same(key, "dtype"))
      array.dtype = read_dtype(r);
    else if (same(key, "shape"))
      array.shape = read_integers(r, &array.ndim);
    else if (same(key, "data_offsets"))
      offsets = read_integers(r, &n_offsets);
    else
      damaged(r, format(r->c, "'%s' has an unknown field '%s'", name, key));
  }
  if (!array.dtype.bits || array.ndim < 0 || n_offsets != 2)
    damaged(r, format(r->c, "'%s' lacks its dtype, shape or data_offsets", name));
  if (offsets[0] < 0 || offsets[1] < offsets[0] || (size_t)offsets[1] > data.size)
    damaged(r, format(r->c, "the data of '%s' lies outside it", name));
  if (array_bytes(array.dtype, array.ndim, array.shape) != offsets[1] - offsets[0])
    damaged(r, format(r->c, "the data of '%s' does not match its shape", name));
  array.data = data.data + offsets[0];
  array.size = offsets[1] - offsets[0];
  return array;
}

static void skip_metadata(Reader *r) {
  if (take(r, "null")) return;
  for (expect(r, "{"); another(r, "}");) {
    read_string(r);
    expect(r, ":");
    read_string(r);
  }
}

Arrays read_safetensors(Ctx *c, const char *path) {
  const Mapping file = map_file(c, path);
  Reader r = {c, path, ""};
  uint64_t length = 0;
  if (file.size >= sizeof length) memcpy(&length, file.data, sizeof length);
  if (!length || length > file.size - sizeof length) damaged(&r, "its header is cut short");
  Text header = {0};
  put_bytes(c, &header, file.data + sizeof length, length);
  r.at = text_of(&header);
  const Mapping data = {file.data + sizeof length + length, file.size - sizeof length - length};

  Arrays arrays = {0};
  for (expect(&r, "{"); another(&r, "}");) {
    const char *name = read_string(&r);
    expect(&r, ":");
    if (same(name, "__metadata__")) {
      skip_metadata(&r);
      continue;
    }
    const Array array = read_entry(&r, name, data);
    PUSH_IN(c, &arrays, array, true);
    // An insertion sort: headers are nearly always in order already.
    int at = arrays.n - 1;
    for (; at > 0 && (const char *)arrays.at[at - 1].data > (const char *)array.data; at--)
      arrays.at[at] = arrays.at[at - 1];
    arrays.at[at] = array;
  }
  return arrays;
}

const char *json_string(Ctx *c, const char *text) {
  Text json = {0};
  for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
    if (*at < ' ')
      put(c, &json, "\\u%04x", *at);
    else
      put(c, &json, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
  }
  return format(c, "\"%s\"", text_of(&json));
}

static const char *dtype_spelling(Ctx *c, const Array *array) {
  const rx_dtype dtype = array->dtype;
  for (int i = 0; i < COUNT(dtypes); i++)
    if (dtypes[i].code == dtype.code && dtypes[i].bits == dtype.bits && dtype.lanes == 1 &&
        *dtypes[i].name)
      return dtypes[i].name;
  fail(c, "safetensors files cannot hold the element type of '%s'", array->name);
}

void write_safetensors(Ctx *c, const char *path, int n, const Array *arrays) {
  Text header = {0};
  size_t offset = 0;
  put(c, &header, "{");
  for (int i = 0; i < n; i++) {
    const Array *array = &arrays[i];
    put(c, &header, "%s%s:{\"dtype\":\"%s\",\"shape\":[", i ? "," : "", json_string(c, array->name),
        dtype_spelling(c, array));
    for (int axis = 0; axis < array->ndim; axis++)
      put(c, &header, "%s%lld", axis ? "," : "", (long long)array->shape[axis]);
    put(c, &header, "],\"data_offsets\":[%zu,%zu]}", offset, offset + array->size);
    offset += array->size;
  }
  put(c, &header, "}%*s", (int)(7 - header.n % 8), "");
  const uint64_t length = header.n;

  Output *out = begin_output(c, path);
  write_output(c, out, &length, sizeof length);
  write_output(c, out, header.at, header.n);
  for (int i = 0; i < n; i++) write_output(c, out, arrays[i].data, arrays[i].size);
  commit_output(c, out);
}
