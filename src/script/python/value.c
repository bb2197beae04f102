// The reader's values, and their conversion to what a call expects.
#include <inttypes.h>

#include "script/read/reader.h"

const Value none_value = {.kind = V_NODE, .node = NONE};

Val new_value(Reader *r, Value value) {
  Value *copy = NEW(r->c, Value, 1);
  *copy = value;
  return copy;
}

Val tagged(Reader *r, ValueKind kind, Ref node) {
  return new_value(r, (Value){.kind = kind, .node = node});
}
Val node_value(Reader *r, Ref node) { return tagged(r, V_NODE, node); }
Val python_int(Reader *r, int64_t value) { return tagged(r, V_NUMBER, i64(r->c, value)); }
Val python_bool(Reader *r, bool value) { return tagged(r, V_NUMBER, boolean(r->c, value)); }
Val python_float(Reader *r, double value) { return tagged(r, V_NUMBER, f64(r->c, value)); }
Val python_string(Reader *r, const char *text) { return node_value(r, str(r->c, text)); }

Val closure_of(Reader *r, const Syntax *tree, Names *scope) {
  return new_value(r, (Value){.kind = V_CLOSURE, .tree = tree, .scope = scope});
}

Val sequence(Reader *r, int n, const Val *items) { return container(r, V_SEQUENCE, n, items); }

Val container(Reader *r, ValueKind kind, int n, const Val *items) {
  spend(r, n);
  Val *copy = NEW(r->c, Val, n);
  int height = 1;
  for (int i = 0; i < n; i++) {
    copy[i] = items[i];
    height = MAX(height, items[i]->height + 1);
  }
  if (height > MAX_HEIGHT) fail(r->c, "this value is nested more than %d levels deep", MAX_HEIGHT);
  return new_value(r, (Value){.kind = kind, .n = n, .height = height, .items = copy});
}

Val from_attribute(Reader *r, Ref attribute) {
  const DType dtype = attribute->dtype;
  if (is_literal(attribute) && (dtype == I64 || dtype == F64 || dtype == BOOL))
    return tagged(r, V_NUMBER, attribute);
  // A call that Python has made is bound where it is used, as one that is written there would be.
  if (attribute->kind == K_CALL && !r->nests && is_atom(attribute->kid[CALL_ARGS]))
    return tagged(r, V_COMPUTED, attribute);
  if (attribute->kind != K_LIST && attribute->kind != K_DICT) return node_value(r, attribute);
  Vals items = {0};
  EACH (kid, attribute) PUSH(r->c, &items, from_attribute(r, kid));
  return container(r, attribute->kind == K_DICT ? V_DICT : V_SEQUENCE, items.n, items.at);
}

Val from_dims(Reader *r, Ref dims) {
  Vals items = {0};
  EACH (dim, dims) PUSH(r->c, &items, node_value(r, dim));
  return sequence(r, items.n, items.at);
}

bool is_scalar_value(Val v) {
  return v->kind == V_NUMBER || v->kind == V_MUTABLE || is_node(v, K_REGION) ||
         (v->kind == V_NODE && has_trait(v->node, SCALAR));
}

bool is_python_data(Reader *r, Val v) {
  if (v->kind == V_SEQUENCE) {
    spend(r, v->n);
    for (int i = 0; i < v->n; i++)
      if (!is_python_data(r, v->items[i])) return false;
    return v->n > 0;
  }
  if (v->kind != V_NODE) return v->kind <= V_MODULE || v->kind == V_ALIAS;
  const Kind kind = v->node->kind;
  return kind == K_STR || kind == K_NONE || kind == K_VDEVICE || kind == K_INDEX_MAP ||
         has_trait(v->node, TYPE);
}

const char *describe_value(Reader *r, Val v) {
  Ctx *c = r->c;
  static const char *const kinds[] = {
      [V_DICT] = "a dict",        [V_SLICE] = "a slice",
      [V_METHOD] = "a method",    [V_FIELD] = "a field that only the running model knows",
      [V_CLOSURE] = "a function", [V_MODULE] = "the module",
      [V_MUTABLE] = "a scalar",   [V_FRAME] = "a loop or a block",
      [V_UNKNOWN] = NULL};
  if (v->kind == V_NUMBER) return format(c, "the number %s", show(c, v->node));
  if (v->kind == V_SEQUENCE) return format(c, "a tuple of %d", v->n);
  if (v->kind == V_PATH) return v->text;
  if (v->kind != V_NODE) return kinds[v->kind] ? kinds[v->kind] : "a declaration";
  const Ref e = v->node;
  if (e->kind == K_NONE) return "None";
  if (e->kind == K_STR) return format(c, "the string '%.60s'", str_of(e));
  if (e->kind == K_BUFFER) return format(c, "the buffer '%s'", name_of(e));
  if (e->kind == K_VAR) return format(c, "'%s', of type %s", name_of(e), show(c, e->kid[VAR_TYPE]));
  if (has_trait(e, SCALAR))
    return format(c, "the %s scalar %s", dtype_name(c, e->dtype), show(c, e));
  return format(c, "%s%s", has_trait(e, TYPE) ? "the type " : "", show(c, e));
}

_Noreturn void mismatch(Reader *r, const char *expected, Val found) {
  WRONG_TYPE(r->c, fail(r->c, "expected %s, but found %s", expected, describe_value(r, found)));
}

static void push_range(Reader *r, Vals *items, Ref loop) {
  const Ref step = loop->kid[FOR_STEP];
  const int64_t first = to_int(r, node_value(r, loop->kid[FOR_MIN]));
  const int64_t extent = to_int(r, node_value(r, loop->kid[FOR_EXTENT]));
  const int64_t stride = step->kind == K_NONE ? 1 : to_int(r, node_value(r, step));
  if (!stride) fail(r->c, "a range's step cannot be 0");
  for (int64_t at = 0; stride > 0 ? at < extent : at > extent;) {
    spend(r, 1);
    PUSH(r->c, items, python_int(r, (int64_t)((uint64_t)first + (uint64_t)at)));
    if (__builtin_add_overflow(at, stride, &at)) break;
  }
}

Vals items_of(Reader *r, Val v) {
  Vals items = {0};
  if (v->kind == V_SEQUENCE || v->kind == V_DICT) {
    spend(r, v->n);
    for (int i = 0; i < v->n; i += 1 + (v->kind == V_DICT)) PUSH(r->c, &items, v->items[i]);
  } else if (v->kind == V_FRAME && v->node->n == 1 && v->node->kid[0]->kind == K_FOR) {
    push_range(r, &items, v->node->kid[0]);
  } else if (is_node(v, K_SHAPE) || is_node(v, K_TUPLE)) {
    EACH (kid, is_node(v, K_SHAPE) ? v->node->kid[SHAPE_DIMS] : v->node)
      PUSH(r->c, &items, node_value(r, kid));
  } else if (is_node(v, K_VAR) && v->node->kid[VAR_TYPE]->kind == K_TUPLE_TYPE) {
    EACH (field, v->node->kid[VAR_TYPE])
      PUSH(r->c, &items, tagged(r, V_COMPUTED, item(r->c, v->node, field_at)));
  } else {
    mismatch(r, "a tuple or a list", v);
  }
  return items;
}

Vals one_or_many(Reader *r, Val v) {
  return items_of(r, v->kind == V_SEQUENCE ? v : sequence(r, 1, &v));
}

bool truth_of(Reader *r, Val v) {
  if (v->node && v->kind <= V_NUMBER && is_literal(v->node)) return number_of(v->node) != 0;
  if (v->kind == V_SEQUENCE || v->kind == V_DICT) return v->n;
  if (is_node(v, K_STR)) return v->node->bytes->size;
  if (!is_node(v, K_NONE)) mismatch(r, "a condition that is known when the script is read", v);
  return false;
}

int64_t to_int(Reader *r, Val v) {
  if (v->kind > V_NUMBER || v->node->kind != K_INT) mismatch(r, "an integer", v);
  return v->node->i;
}

const char *to_text(Reader *r, Val v) {
  if (!is_node(v, K_STR)) mismatch(r, "a string", v);
  return str_of(v->node);
}

Val as_text(Reader *r, Val v) {
  if (is_node(v, K_STR)) return v;
  if (is_node(v, K_DTYPE)) return python_string(r, dtype_name(r->c, v->node->dtype));
  if (v->kind != V_NUMBER || v->node->dtype != I64) mismatch(r, "a string or an integer", v);
  return python_string(r, format(r->c, "%" PRId64, v->node->i));
}

bool path_dtype(const char *path, DType *dtype) {
  static const struct {
    const char *paths;
    DType dtype;
  } others[] = {{"T.i8", I8},
                {"T.i16", I16},
                {"T.i32", I32},
                {"T.i64 int", I64},
                {"T.u8", U8},
                {"T.u16", U16},
                {"T.u32", U32},
                {"T.u64", U64},
                {"T.f16", F16},
                {"T.bf16", BF16},
                {"T.f32", F32},
                {"T.f64 float", F64},
                {"T.boolean np.bool_ bool", BOOL}};
  for (int i = 0; i < COUNT(others); i++) {
    *dtype = others[i].dtype;
    if (word_in(others[i].paths, path)) return true;
  }
  return (starts_with(path, "T.") || starts_with(path, "np.")) &&
         parse_dtype(strchr(path, '.') + 1, dtype);
}

DType to_dtype(Reader *r, Val v) {
  if (is_node(v, K_DTYPE) || is_node(v, K_PRIM_TYPE)) return v->node->dtype;
  DType dtype = VOID;
  if (v->kind == V_PATH && path_dtype(v->text, &dtype)) return dtype;
  if (!is_node(v, K_STR)) mismatch(r, "a data type, such as \"float32\"", v);
  const char *name = str_of(v->node);
  if (parse_dtype(name, &dtype)) return dtype;
  static const DType common[] = {F32, F16, F64, BF16, I32, I64, I8, I16, U8, U16, U32, U64, BOOL};
  Spelling spelling = {.word = name};
  for (int i = 0; i < COUNT(common); i++) consider_spelling(&spelling, dtype_name(r->c, common[i]));
  fail(r->c, "'%s' is not a data type%s", name, suggestion(r->c, &spelling));
}

static bool int_fits(Ref literal, DType dtype) {
  const int bits = dtype_bits(dtype);
  const int64_t value = literal->i;
  if (literal->dtype == U64 && value < 0) return dtype == U64;
  if (is_bool(dtype)) return value == 0 || value == 1;
  if (!is_signed(dtype)) return value >= 0 && (bits >= 64 || value >> bits == 0);
  return bits >= 64 || value >> (bits - 1) == 0 || value >> (bits - 1) == -1;
}

Ref to_scalar_as(Reader *r, Val v, DType dtype) {
  Ctx *c = r->c;
  if (v->kind != V_NUMBER) return to_scalar(r, v);
  const DType element = element_of(dtype);
  if (is_float(element))
    return broadcast(c, float_of(c, element, number_of(v->node)), dtype_lanes(dtype));
  if (v->node->kind == K_INT && (is_integer(element) || is_bool(element)) &&
      int_fits(v->node, element))
    return broadcast(c, int_of(c, element, v->node->i), dtype_lanes(dtype));
  return to_scalar(r, v);
}

Ref to_scalar(Reader *r, Val v) {
  Ctx *c = r->c;
  if (!is_scalar_value(v)) mismatch(r, "a scalar expression", v);
  if (v->node->kind == K_INTRIN && !v->node->dtype) fail(c, "%s gives no value", show(c, v->node));
  if (v->kind == V_MUTABLE) return load(c, v->node, INTS(c, 0));
  if (v->node->kind == K_REGION) return region_as_load(r, v->node);
  if (v->kind == V_NODE || !r->fn || !r->fn->is_kernel) return v->node;
  if (v->node->dtype == F64) return float_of(c, F32, v->node->f);
  return v->node->dtype == I64 && int_fits(v->node, I32) ? int_of(c, I32, v->node->i) : v->node;
}

void to_operands(Reader *r, Val a, Val b, Ref *left, Ref *right) {
  *left = to_scalar(r, a);
  *right = to_scalar(r, b);
  if (a->kind == V_NUMBER && b->kind != V_NUMBER) *left = to_scalar_as(r, a, (*right)->dtype);
  if (b->kind == V_NUMBER && a->kind != V_NUMBER) *right = to_scalar_as(r, b, (*left)->dtype);
  if ((*left)->dtype != (*right)->dtype) promote(r->c, left, right);
}

Ref to_dim(Reader *r, Val v) {
  if (is_node(v, K_STR)) v = eval_text(r, str_of(v->node), true);
  if (!is_scalar_value(v) || !is_integer(to_scalar(r, v)->dtype))
    mismatch(r, "an integer dimension", v);
  const Ref dim = to_scalar(r, v);
  return r->fn && r->fn->is_kernel ? dim : cast(r->c, I64, dim);
}

Ref to_dims(Reader *r, Val v) {
  if (is_scalar_value(v))
    fail(r->c, "a shape is a tuple, but this is %s; write one dimension as (n,)",
         describe_value(r, v));
  const Vals items = items_of(r, v);
  Refs dims = {0};
  for (int i = 0; i < items.n; i++) PUSH(r->c, &dims, to_dim(r, settle(r, items.at[i])));
  return list_of(r->c, &dims);
}

Ref to_attribute(Reader *r, Val v) {
  Ctx *c = r->c;
  spend(r, 1);
  if (v->kind <= V_NUMBER) return v->node;
  if (v->kind == V_CLOSURE && v->tree->kind != S_CLASS) return to_index_map(r, v, -1);
  if (v->kind == V_PATH && starts_with(v->text, "np.")) return dtype_node(c, to_dtype(r, v));
  if (v->kind == V_PATH) return to_type(r, v);
  if (v->kind != V_SEQUENCE && v->kind != V_DICT) return to_scalar(r, v);
  Refs items = {0};
  for (int i = 0; i < v->n; i++) {
    if (v->kind == V_DICT && i % 2 == 0) to_text(r, v->items[i]);
    PUSH(c, &items, to_attribute(r, v->items[i]));
  }
  return v->kind == V_DICT ? dict_of(c, &items) : list_of(c, &items);
}

Ref merge_attributes(Reader *r, Ref dict, Val more) {
  if (!more) return dict;
  if (more->kind != V_DICT) mismatch(r, "a dict", more);
  Refs pairs = {0};
  push_all(r->c, &pairs, dict);
  EACH (part, to_attribute(r, more)) {
    const bool old_key = part_at % 2 == 0 && starts_with(str_of(part), "tir.");
    PUSH(r->c, &pairs, old_key ? str(r->c, format(r->c, "tirx%s", str_of(part) + 3)) : part);
  }
  return dict_of(r->c, &pairs);
}

Ref constant_attributes(Reader *r, Ref dict, Val more) {
  dict = merge_attributes(r, dict, more);
  EACH (var, free_vars(r->c, dict))
    fail(r->c, "these attributes cannot hold the variable '%s'; name it in a string", name_of(var));
  return dict;
}

Ref to_buffer(Reader *r, Val v) {
  if (!is_node(v, K_BUFFER)) mismatch(r, "a buffer", v);
  return v->node;
}
