// Python's operators, subscripts and attributes, on plain data and on the IR.
#include <math.h>

#include "script/read/reader.h"

// Columns: Python's symbol; the Relax operator; the intrinsic, where TensorIR has no node kind.
static const struct Operator {
  const char *symbol, *relax, *intrinsic;
} operators[] = {
    {"+", "add", NULL},
    {"-", "subtract", NULL},
    {"*", "multiply", NULL},
    {"/", "divide", NULL},
    {"//", "floor_divide", NULL},
    {"%", "mod", NULL},
    {"**", "power", "pow"},
    {"@", "matmul", NULL},
    {"<", "less", NULL},
    {"<=", "less_equal", NULL},
    {">", "greater", NULL},
    {">=", "greater_equal", NULL},
    {"==", "equal", NULL},
    {"!=", "not_equal", NULL},
    {"&", "bitwise_and", "bitwise_and"},
    {"|", "bitwise_or", "bitwise_or"},
    {"^", "bitwise_xor", "bitwise_xor"},
    {"<<", "left_shift", "shift_left"},
    {">>", "right_shift", "shift_right"},
};

static _Noreturn void cannot_apply(Reader *r, const char *symbol, Val a, Val b) {
  fail(r->c, "'%s' cannot be applied to %s%s%s", symbol, describe_value(r, a), b ? " and " : "",
       b ? describe_value(r, b) : "");
}

Val apply_unary(Reader *r, const char *symbol, Val v) {
  Ctx *c = r->c;
  const bool expression = is_scalar_value(v) && v->kind != V_NUMBER;
  if (same(symbol, "not"))
    return expression ? node_value(r, negate(c, to_scalar(r, v))) : python_bool(r, !truth_of(r, v));
  if (is_relax_value(v) && word_in("- ~", symbol))
    return apply_operator(r, *symbol == '-' ? "negative" : "bitwise_not", v, NULL);
  if (!is_scalar_value(v) || !word_in("+ - ~", symbol)) cannot_apply(r, symbol, v, NULL);
  if (*symbol == '+') return v;
  if (*symbol == '~')
    return expression ? node_value(r, apply_intrinsic(r, I_BIT_NOT, 1, &v))
                      : python_int(r, ~to_int(r, v));
  if (v->node->kind == K_FLOAT) return tagged(r, v->kind, float_of(c, v->node->dtype, -v->node->f));
  if (!expression && v->node->dtype == U64 && v->node->i == INT64_MIN)
    return python_int(r, INT64_MIN);
  if (expression && !is_signed(to_scalar(r, v)->dtype) && !is_float(to_scalar(r, v)->dtype))
    return apply_binary(r, "-", python_int(r, 0), v);
  return apply_binary(r, "*", v, python_int(r, -1));
}

static Val compare_result(Reader *r, const char *symbol, bool less, bool equal, bool greater) {
  if (*symbol == '!') return python_bool(r, !equal);
  return python_bool(
      r, (equal && strchr(symbol, '=')) || (less && *symbol == '<') || (greater && *symbol == '>'));
}

static Val float_arithmetic(Reader *r, const char *symbol, double a, double b) {
  if (word_in("/ // %", symbol) && b == 0) fail(r->c, "division by zero");
  if (same(symbol, "**")) return python_float(r, pow(a, b));
  if (same(symbol, "//")) return python_float(r, floor(a / b));
  switch (*symbol) {
    case '+':
      return python_float(r, a + b);
    case '-':
      return python_float(r, a - b);
    case '*':
      return python_float(r, a * b);
    case '/':
      return python_float(r, a / b);
    case '%':
      return python_float(r, a - b * floor(a / b));
    default:
      fail(r->c, "'%s' cannot be applied to floats", symbol);
  }
}

// Python's integers do not wrap, so these are worked out with room to spare.
static Val int_arithmetic(Reader *r, const char *symbol, __int128 a, __int128 b) {
  __int128 result = 0;
  bool overflow = false;
  if (word_in("// %", symbol) && !b) fail(r->c, "division by zero");
  if (word_in("<< >>", symbol) && b < 0) fail(r->c, "a shift count cannot be negative");
  switch (same(symbol, "**") ? 'p' : *symbol) {
    case '+':
      result = a + b;
      break;
    case '-':
      result = a - b;
      break;
    case '&':
      result = a & b;
      break;
    case '|':
      result = a | b;
      break;
    case '^':
      result = a ^ b;
      break;
    case '/':
      result = a / b - (a % b && (a < 0) != (b < 0));
      break;
    case '%':
      result = (a % b + b) % b;
      break;
    case '>':
      result = a >> MIN(b, 127);
      break;
    case '<':
      b = (__int128)1 << MIN(b, 65);
      // fall through
    case '*':
      overflow = fabs((double)a * (double)b) > 1e20;
      result = overflow ? 0 : a * b;
      break;
    case 'p':
      overflow = fabs(pow((double)a, (double)b)) > 1e20;
      result = 1;
      for (int i = b > 128 ? 128 + (int)(b & 1) : (int)b; i > 0 && !overflow; i--) result *= a;
      break;
    default:
      fail(r->c, "'%s' cannot be applied to integers", symbol);
  }
  if (overflow || result < INT64_MIN || result > UINT64_MAX)
    fail(r->c, "this integer needs more than 64 bits");
  return tagged(r, V_NUMBER, int_of(r->c, result > INT64_MAX ? U64 : I64, (int64_t)result));
}

static __int128 wide_int(Ref literal) {
  return literal->dtype == U64 ? (__int128)(uint64_t)literal->i : literal->i;
}

static Val number_operator(Reader *r, const char *symbol, Ref a, Ref b) {
  const bool compares = word_in("< <= > >= == !=", symbol);
  if (a->kind == K_INT && b->kind == K_INT && !same(symbol, "/") &&
      !(same(symbol, "**") && wide_int(b) < 0)) {
    const __int128 x = wide_int(a), y = wide_int(b);
    return compares ? compare_result(r, symbol, (x < y), x == y, (x > y))
                    : int_arithmetic(r, symbol, x, y);
  }
  const double x = number_of(a), y = number_of(b);
  return compares ? compare_result(r, symbol, (x < y), x == y, (x > y))
                  : float_arithmetic(r, symbol, x, y);
}

static bool same_value(Reader *r, Val a, Val b) {
  spend(r, 1);
  if (a->kind == V_NUMBER && b->kind == V_NUMBER)
    return truth_of(r, number_operator(r, "==", a->node, b->node));
  if (a->kind != b->kind || a->n != b->n || a->node != b->node || a->tree != b->tree) return false;
  for (int i = 0; i < a->n; i++)
    if (!same_value(r, a->items[i], b->items[i])) return false;
  return a->kind != V_PATH || same(a->text, b->text);
}

static Val data_operator(Reader *r, const char *symbol, Val a, Val b) {
  Ctx *c = r->c;
  if (word_in("== !=", symbol)) return python_bool(r, same_value(r, a, b) == (*symbol == '='));
  if (same(symbol, "+") && is_node(a, K_STR) && is_node(b, K_STR)) {
    spend(r, (int64_t)(a->node->bytes->size + b->node->bytes->size));
    return python_string(r, format(c, "%s%s", str_of(a->node), str_of(b->node)));
  }
  if (same(symbol, "*") && (is_node(a, K_STR) || is_node(b, K_STR))) {
    const char *part = to_text(r, is_node(a, K_STR) ? a : b);
    Text text = {0};
    for (int64_t times = to_int(r, is_node(a, K_STR) ? b : a); times > 0 && *part; times--) {
      spend(r, (int64_t)strlen(part));
      put(c, &text, "%s", part);
    }
    return python_string(r, text_of(&text));
  }
  Vals items = {0};
  if (same(symbol, "+") && a->kind == V_SEQUENCE && b->kind == V_SEQUENCE) {
    items = items_of(r, a);
    for (int i = 0; i < b->n; i++) PUSH(c, &items, b->items[i]);
  } else if (same(symbol, "*") && (a->kind == V_SEQUENCE || b->kind == V_SEQUENCE)) {
    Val part = a->kind == V_SEQUENCE ? a : b;
    for (int64_t times = to_int(r, part == a ? b : a); times > 0 && part->n; times--) {
      spend(r, part->n);
      for (int i = 0; i < part->n; i++) PUSH(c, &items, part->items[i]);
    }
  } else {
    cannot_apply(r, symbol, a, b);
  }
  return sequence(r, items.n, items.at);
}

Val apply_binary(Reader *r, const char *symbol, Val a, Val b) {
  if (starts_with(symbol, "is")) return python_bool(r, same_value(r, a, b) == same(symbol, "is"));
  if (ends_with(symbol, "in")) {
    const Vals items = items_of(r, b);
    bool found = false;
    for (int i = 0; i < items.n; i++) found |= same_value(r, a, items.at[i]);
    return python_bool(r, found == same(symbol, "in"));
  }
  if (a->kind == V_NUMBER && b->kind == V_NUMBER)
    return number_operator(r, symbol, a->node, b->node);
  struct Operator row = {0};
  for (int i = 0; i < COUNT(operators); i++)
    if (same(symbol, operators[i].symbol)) row = operators[i];
  if (row.relax && *symbol != '@' && are_numpy_operands(a, b))
    return combine_arrays(r, symbol, a, b);
  if (row.relax && (is_relax_value(a) || is_relax_value(b)))
    return apply_operator(r, row.relax, a, b);
  if (!is_scalar_value(a) || !is_scalar_value(b) || *symbol == '@')
    return data_operator(r, symbol, a, b);
  if (row.intrinsic)
    return node_value(r, apply_intrinsic(r, find_intrinsic(row.intrinsic), 2, (Val[]){a, b}));
  Ref left = NULL, right = NULL;
  to_operands(r, a, b, &left, &right);
  return node_value(r, arith(r->c, find_binary(symbol), left, right));
}

static int position_in(Reader *r, Val index, int size) {
  const int64_t at = to_int(r, index);
  if (at < -size || at >= size)
    fail(r->c, "index %lld is out of range for %d items", (long long)at, size);
  return (int)(at < 0 ? at + size : at);
}

static int64_t slice_end(Reader *r, Val end, int size, bool backward, int fallback) {
  if (is_node(end, K_NONE)) return fallback;
  const int64_t at = to_int(r, end);
  return at < 0 ? MAX(at + size, -backward) : MIN(at, size - backward);
}

static Val slice_of(Reader *r, Vals items, Val slice) {
  int64_t step = is_node(slice->items[2], K_NONE) ? 1 : to_int(r, slice->items[2]);
  if (!step) fail(r->c, "a slice's step cannot be 0");
  step = MIN(step, INT32_MAX);
  const bool backward = step < 0;
  const int64_t stop = slice_end(r, slice->items[1], items.n, backward, backward ? -1 : items.n);
  Vals picked = {0};
  for (int64_t at = slice_end(r, slice->items[0], items.n, backward, backward ? items.n - 1 : 0);
       backward ? at > stop : at < stop; at += step)
    PUSH(r->c, &picked, items.at[at]);
  return sequence(r, picked.n, picked.at);
}

// What a tensor's fields are when its type does not tell. An "[]" stands for an index.
static const char *inspector_for(const char *field) {
  static const char *const inspectors[][2] = {
      {".ndim", "inspect.tensor_ndim"},
      {".shape[]", "inspect.tensor_shape_i"},
      {".strides[]", "inspect.tensor_stride_i"},
      {".byte_offset", "inspect.tensor_byte_offset"},
      {".elem_offset", "inspect.tensor_elem_offset"},
      {".dtype.type_code", "inspect.tensor_dtype_code"},
      {".dtype.bits", "inspect.tensor_dtype_bits"},
      {".dtype.lanes", "inspect.tensor_dtype_lanes"},
  };
  for (int i = 0; i < COUNT(inspectors); i++)
    if (same(field, inspectors[i][0])) return inspectors[i][1];
  return NULL;
}

Val apply_index(Reader *r, Val object, Val subscript) {
  if (is_node(object, K_BUFFER)) return index_buffer(r, object->node, subscript);
  if (object->kind == V_PATH) {  // T.Buffer[...], T.let[...] and R.Tuple[...]
    const Vals items = one_or_many(r, subscript);
    return call_value(r, object, &(Arguments){.n = items.n, .values = items.at});
  }
  const char *inspector = object->of ? inspector_for(format(r->c, "%s[]", object->text)) : NULL;
  if (inspector && subscript->kind != V_SLICE &&
      (object->kind != V_SEQUENCE || subscript->kind != V_NUMBER))
    return apply_operator(r, inspector, object->of, subscript);
  if (object->kind == V_DICT) {
    for (int i = object->n - 2; i >= 0; i -= 2)
      if (same_value(r, object->items[i], subscript)) return object->items[i + 1];
    fail(r->c, "the dict has no entry for %s", describe_value(r, subscript));
  }
  if (object->kind == V_SEQUENCE && subscript->kind != V_SLICE)
    return object->items[position_in(r, subscript, object->n)];
  if ((is_node(object, K_VAR) || is_node(object, K_TUPLE)) && subscript->kind != V_SLICE) {
    const Ref type = type_of(r->c, object->node);
    int64_t at = to_int(r, subscript);
    if (at < 0 || at > INT32_MAX || (r->checked && type->kind == K_TUPLE_TYPE))
      at = position_in(r, subscript, type->kind == K_TUPLE_TYPE ? type->n : 0);
    return tagged(r, V_COMPUTED, item(r->c, object->node, (int)at));
  }
  if (!is_node(object, K_SHAPE) && !is_node(object, K_VAR) && object->kind != V_SEQUENCE)
    mismatch(r, "a buffer, a tuple or a list before '['", object);
  const Vals items = items_of(r, object);
  return subscript->kind == V_SLICE ? slice_of(r, items, subscript)
                                    : items.at[position_in(r, subscript, items.n)];
}

static Val module_member(Reader *r, const char *name) {
  const Ref member = map_get(&r->members, str(r->c, name));
  if (member) return node_value(r, member);
  Spelling spelling = {.word = name};
  const Syntax *body = r->module_tree->kid[DEF_BODY];
  for (int i = 0; i < body->n; i++)
    if (body->kid[i]->kind == S_DEF) consider_spelling(&spelling, body->kid[i]->text);
  fail(r->c, "the module has no function '%s'%s", name, suggestion(r->c, &spelling));
}

// Gives NULL if the node has no such field.
static Val node_field(Reader *r, Ref e, const char *name) {
  Ctx *c = r->c;
  const bool buffer = e->kind == K_BUFFER, relax = e->kind == K_VAR || e->kind == K_CONST;
  if (buffer && same(name, "data")) return node_value(r, address(c, e, NONE));
  if (buffer && same(name, "strides")) return from_dims(r, e->kid[BUFFER_STRIDES]);
  if (buffer && same(name, "elem_offset"))
    return e->kid[BUFFER_OFFSET]->kind == K_NONE ? python_int(r, 0)
                                                 : node_value(r, e->kid[BUFFER_OFFSET]);
  if (word_in("ty struct_info", name) && (buffer || relax))
    return node_value(r, buffer ? e : type_of(c, e));
  if (e->kind == K_SHAPE && same(name, "values")) return from_dims(r, e->kid[SHAPE_DIMS]);
  if (has_trait(e, SCALAR) && same(name, "dtype")) return python_string(r, dtype_name(c, e->dtype));
  if (!buffer && !relax && !has_trait(e, TYPE)) return NULL;
  if (same(name, "dtype") && (dtype_of(e) || !relax))
    return python_string(r, dtype_name(c, dtype_of(e)));
  if (same(name, "ndim") && (rank_of(e) >= 0 || !relax)) return python_int(r, rank_of(e));
  return word_in("shape values", name) && dims_of(e) ? from_dims(r, dims_of(e)) : NULL;
}

Val apply_attribute(Reader *r, Val object, const char *name) {
  if (object->kind == V_PATH) return path_value(r, format(r->c, "%s.%s", object->text, name));
  if (object->kind == V_MODULE) return module_member(r, name);
  if (object->kind == V_MUTABLE && same(name, "source")) return node_value(r, object->node);
  Val field = object->kind == V_NODE ? node_field(r, object->node, name) : NULL;
  Val tensor = is_node(object, K_VAR) && is_tensor(object->node) ? object : object->of;
  const char *path = format(r->c, "%s.%s", object->of ? object->text : "", name);
  if (tensor && !field && inspector_for(path))
    return apply_operator(r, inspector_for(path), tensor, NULL);
  if (tensor && word_in(".shape .strides .dtype", path)) {
    Value part = field ? *field : (Value){.kind = V_FIELD};
    part.of = tensor;
    part.text = path;
    return new_value(r, part);
  }
  if (field) return field;
  const char *method = format(r->c, ".%s", name);
  if (!find_builtin(method))
    fail(r->c, "%s has no attribute '%s'", describe_value(r, object), name);
  Value bound = *sequence(r, 1, &object);
  bound.kind = V_METHOD;
  bound.text = method;
  return new_value(r, bound);
}
