// Prints strings, numbers, attributes and constants.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "formats/safetensors.h"
#include "script/print/printer.h"
#include "syntax/syntax.h"

enum { LISTED_ELEMENTS = 64, INLINE_BYTES = 1024 };

void print_each(Printer *p, Ref items, PrintOne print) {
  EACH (item, items) {
    if (item_at) print_text(p, ", ");
    print(p, item);
  }
}

void print_tuple(Printer *p, Ref items, PrintOne print) {
  print_text(p, "(");
  print_each(p, items, print);
  print_text(p, items->n == 1 ? ",)" : ")");
}

void print_list(Printer *p, Ref items, PrintOne print) {
  print_text(p, "[");
  print_each(p, items, print);
  print_text(p, "]");
}

void print_string(Printer *p, const char *text, size_t size) {
  bool is_text = true;
  for (size_t at = 0, length = 0; at < size && is_text; at += length) {
    length = utf8_length(text + at, size - at);
    is_text = length;
  }
  print_text(p, is_text ? "\"" : "b\"");
  for (size_t at = 0; at < size; at++) {
    const unsigned char byte = text[at];
    if (byte == '"' || byte == '\\' || byte == '\n')
      print_text(p, "\\%c", byte == '\n' ? 'n' : byte);
    else if (byte < ' ' || byte == 127 || (byte > 127 && !is_text))
      print_text(p, "\\x%02x", byte);
    else
      put_bytes(p->c, &p->out, &byte, 1);
  }
  print_text(p, "\"");
}

// The fewest digits that read back as the same value of the literal's type.
static void print_real(Printer *p, Ref literal) {
  const double value = literal->f;
  const DType dtype = literal->dtype;
  // TVM refuses digits that exceed a type's largest value, even if they round to it.
  const bool near_top = !isfinite(float_of(p->c, dtype, 2 * value)->f);
  char digits[48];
  const int whole_digits = fabs(value) >= 1 && fabs(value) < 1e16 ? (int)log10(fabs(value)) + 1 : 1;
  for (int precision = whole_digits; precision <= 17; precision++) {
    snprintf(digits, sizeof digits, "%.*g", precision, value);
    const double read = strtod(digits, NULL);
    const bool rounds = dtype == F32 ? (float)read == value
                                     : dtype != F64 && float_of(p->c, dtype, read) == literal;
    if (read == value || (rounds && !near_top)) break;
  }
  // The locale's decimal mark is whatever lies between the digits.
  const size_t whole = strspn(digits, "-0123456789");
  const char *rest = digits + whole + strcspn(digits + whole, "0123456789e");
  print_text(p, "%.*s%s%s", (int)whole, digits, !*rest ? ".0" : *rest == 'e' ? "" : ".", rest);
}

void print_number(Printer *p, Ref literal) {
  if (is_bool(literal->dtype))
    print_text(p, literal->i ? "True" : "False");
  else if (literal->dtype == U64)
    print_text(p, "%" PRIu64, (uint64_t)literal->i);
  else if (literal->kind == K_INT)
    print_text(p, "%" PRId64, literal->i);
  else if (isfinite(literal->f))
    print_real(p, literal);
  else
    print_text(p, "float(\"%s\")", isnan(literal->f) ? "nan" : literal->f < 0 ? "-inf" : "inf");
}

static void print_dict(Printer *p, Ref dict) {
  print_text(p, "{");
  for (int i = 0; i < dict->n; i += 2) {
    const Ref value = dict->kid[i + 1];
    const bool target =
        same(str_of(dict->kid[i]), "target") && value->kind == K_DICT && dict_get(value, "kind");
    if (i) print_text(p, ", ");
    print_attribute(p, dict->kid[i]);
    print_text(p, target ? ": T.target(" : ": ");
    print_attribute(p, value);
    if (target) print_text(p, ")");
  }
  print_text(p, "}");
}

static void print_definition(Printer *p, Ref variable) {
  print_text(p, "%s", python_name_for(p, variable));
}

static void print_index_map(Printer *p, Ref map) {
  const int mark = p->variables.stack.n;
  const DType bare_int = p->bare_int;
  if (bare_int != I64) p->bare_int = VOID;
  print_text(p, "T.index_map(lambda ");
  print_each(p, map->kid[INDEX_MAP_VARS], print_definition);
  print_text(p, ": ");
  print_tuple(p, map->kid[INDEX_MAP_INDICES], print_scalar);
  print_text(p, ")");
  p->bare_int = bare_int;
  release_names(p, mark);
}

void print_attribute(Printer *p, Ref e) {
  if (is_literal(e) && (e->dtype == I64 || e->dtype == F64 || e->dtype == BOOL))
    print_number(p, e);
  else if (e->kind == K_NONE)
    print_text(p, "None");
  else if (e->kind == K_STR)
    print_string(p, e->bytes->data, e->bytes->size);
  else if (e->kind == K_LIST)
    print_list(p, e, print_attribute);
  else if (e->kind == K_DICT)
    print_dict(p, e);
  else if (e->kind == K_INDEX_MAP)
    print_index_map(p, e);
  else if (e->kind == K_REGION)
    print_region(p, e);
  else if (e->kind == K_BUFFER)
    print_text(p, "%s", variable_name(p, e));
  else if (e->kind == K_GLOBAL)
    print_text(p, "Module.%s", function_name(p, e->kid[GLOBAL_NAME]));
  else if (e->kind == K_INT)
    print_text(p, "T.%s(", dtype_name(p->c, e->dtype)), print_number(p, e), print_text(p, ")");
  else if (has_trait(e, TYPE))
    print_type(p, e);
  else if (e->kind == K_TUPLE)
    print_text(p, "R.tuple("), print_each(p, e, print_relax), print_text(p, ")");
  else if (e->kind != K_VDEVICE)
    print_relax(p, e);
  else {
    print_text(p, "I.vdevice(");
    print_attribute(p, e->kid[VDEVICE_TARGET]);
    print_text(p, ", %" PRId64 ", ", e->i);
    print_attribute(p, e->kid[VDEVICE_SCOPE]);
    print_text(p, ")");
  }
}

// ---- Constants. ----

// Whether R.const of its elements is the same bytes: an empty tensor or a NaN's payload is not.
static bool can_list(Ctx *c, Ref constant) {
  const int64_t count = element_count(c, dims_of(constant));
  if (!count || count > LISTED_ELEMENTS) return false;
  Refs elements = {0};
  for (int i = 0; i < count; i++) PUSH(c, &elements, constant_element(c, constant, i));
  const Ref again = constant_of(c, dtype_of(constant), dims_of(constant), list_of(c, &elements));
  return memcmp(again->bytes->data, constant->bytes->data, constant->bytes->size) == 0;
}

static void print_rows(Printer *p, Ref constant, int axis, int64_t *next) {
  const Ref dims = dims_of(constant);
  if (axis == dims->n) {
    print_number(p, constant_element(p->c, constant, (*next)++));
    return;
  }
  for (int64_t i = 0; i < dims->kid[axis]->i; i++) {
    print_text(p, i ? ", " : "[");
    print_rows(p, constant, axis + 1, next);
  }
  print_text(p, "]");
}

static void print_listed(Printer *p, Ref constant) {
  print_text(p, "R.const(");
  print_rows(p, constant, 0, &(int64_t){0});
  print_text(p, ", \"%s\")", dtype_name(p->c, dtype_of(constant)));
}

void print_constant(Printer *p, Ref constant) {
  if (rank_of(constant) == 0 && can_list(p->c, constant)) {
    print_listed(p, constant);
    return;
  }
  if (!map_int(&p->constant_numbers, constant)) {
    PUSH(p->c, &p->constants, constant);
    map_put_int(p->c, &p->constant_numbers, constant, p->constants.n);
  }
  print_text(p, "metadata[\"ir.GenericConst\"][%d]",
             (int)map_int(&p->constant_numbers, constant) - 1);
}

static Array as_array(Ctx *c, Ref constant, int number) {
  const DType dtype = dtype_of(constant);
  int64_t *shape = NEW(c, int64_t, rank_of(constant) + 1);
  EACH (dim, dims_of(constant)) shape[dim_at] = dim->i;
  return (Array){format(c, "constant_%d", number),
                 {dtype_code(dtype), dtype_bits(dtype), dtype_lanes(dtype)},
                 rank_of(constant),
                 shape,
                 constant->bytes->data,
                 constant->bytes->size};
}

static void print_base64(Printer *p, const Text *blob) {
  const unsigned char *bytes = (const unsigned char *)blob->at;
  for (size_t at = 0; at < blob->n; at += 3) {
    const size_t count = MIN(blob->n - at, 3);
    uint32_t bits = 0;
    for (size_t i = 0; i < count; i++) bits |= (uint32_t)bytes[at + i] << (16 - 8 * i);
    char digits[4] = {'=', '=', '=', '='};
    for (size_t i = 0; i <= count; i++) digits[i] = BASE64_DIGITS[bits >> (18 - 6 * i) & 63];
    put_bytes(p->c, &p->out, digits, sizeof digits);
  }
}

static void print_serialised(Printer *p, const Array *array) {
  const TensorHeader header = {
      TENSOR_MAGIC, 0, 1, 0, array->ndim, array->dtype.code, array->dtype.bits, array->dtype.lanes};
  Text blob = {0};
  put_bytes(p->c, &blob, &header, sizeof header);
  put_bytes(p->c, &blob, array->shape, array->ndim * sizeof(int64_t));
  put_bytes(p->c, &blob, &(uint64_t){array->size}, sizeof(uint64_t));
  put_bytes(p->c, &blob, array->data, array->size);
  print_text(p,
             "R.const(tvm.ir.load_json('{\"root_index\": 0, \"nodes\": [{\"type\": \"ffi.Tensor\", "
             "\"data\": \"");
  print_base64(p, &blob);
  print_text(p, "\"}]}'))");
}

static bool goes_to_file(Ref constant) {
  const DType dtype = dtype_of(constant);
  return constant->bytes->size > INLINE_BYTES && dtype_bits(dtype) >= (is_float(dtype) ? 16 : 8);
}

void print_metadata(Printer *p, const char *path) {
  Ctx *c = p->c;
  if (!p->constants.n) return;
  Arrays large = {0};
  for (int i = 0; path && i < p->constants.n; i++)
    if (goes_to_file(p->constants.at[i])) PUSH(c, &large, as_array(c, p->constants.at[i], i));
  if (large.n) {
    write_safetensors(c, path, large.n, large.at);
    print_text(p, "constants = relaxc.load_constants(");
    print_string(p, base_name(path), strlen(base_name(path)));
    print_text(p, ", version=%d)\n", CONSTANTS_VERSION);
  }
  print_text(p, "metadata = {\"ir.GenericConst\": [");
  for (int i = 0; i < p->constants.n; i++) {
    const Ref constant = p->constants.at[i];
    const Array array = as_array(c, constant, i);
    print_text(p, "\n    ");
    if (path && goes_to_file(constant))
      print_text(p, "constants[\"%s\"]", array.name);
    else if (can_list(c, constant))
      print_listed(p, constant);
    else
      print_serialised(p, &array);
    print_text(p, ",");
  }
  print_text(p, "\n]}\n");
}
