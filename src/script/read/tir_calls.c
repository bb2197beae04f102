// TensorIR's expressions.
#include <math.h>

#include "script/read/reader.h"

Function *current_kernel(Reader *r) {
  if (!r->fn || !r->fn->is_kernel || !r->fn->body)
    fail(r->c, "this belongs in the body of a @T.prim_func");
  return r->fn;
}

// ---- Buffers. ----

typedef struct {
  Ref first, extent, step;  // the last two are NULL for a point
} Span;

static Span to_span(Reader *r, Val v, Ref dim) {
  Ctx *c = r->c;
  if (v->kind != V_SLICE) return (Span){.first = to_scalar(r, v)};
  Span span = {0};
  Ref stop = NULL;
  to_operands(r, is_node(v->items[0], K_NONE) ? python_int(r, 0) : v->items[0],
              is_node(v->items[1], K_NONE) ? node_value(r, dim) : v->items[1], &span.first, &stop);
  span.extent = extent_between(c, span.first, stop);
  if (!is_node(v->items[2], K_NONE)) span.step = to_scalar_as(r, v->items[2], stop->dtype);
  return span;
}

static Ref span_as_index(Ctx *c, Span span) {
  if (!span.extent) return span.first;
  const Ref step = span.step ? span.step : number(c, span.first->dtype, 1);
  const Ref lanes = ceildiv(c, span.extent, step);
  if (lanes->kind != K_INT || lanes->i != (int)lanes->i)
    fail(c, "a slice that stands for a vector must have a constant length");
  return ramp(c, span.first, step, (int)lanes->i);
}

static Span *to_spans(Reader *r, Ref buffer, Val subscript) {
  const Vals items = one_or_many(r, subscript);
  const Ref shape = buffer->kid[BUFFER_SHAPE];
  if (items.n != shape->n)
    fail(r->c, "buffer '%s' has %d dimensions, but %d indices are given", name_of(buffer), shape->n,
         items.n);
  Span *spans = NEW(r->c, Span, items.n);
  for (int i = 0; i < items.n; i++) spans[i] = to_span(r, items.at[i], shape->kid[i]);
  return spans;
}

static Ref to_indices(Reader *r, Ref buffer, Val subscript) {
  const Span *spans = to_spans(r, buffer, subscript);
  Refs indices = {0};
  EACH (dim, buffer->kid[BUFFER_SHAPE]) PUSH(r->c, &indices, span_as_index(r->c, spans[dim_at]));
  return list_of(r->c, &indices);
}

Val index_buffer(Reader *r, Ref buffer, Val subscript) {
  Ctx *c = r->c;
  const Span *spans = to_spans(r, buffer, subscript);
  Refs mins = {0}, extents = {0};
  bool sliced = false, strided = false;
  EACH (dim, buffer->kid[BUFFER_SHAPE]) {
    const Span span = spans[dim_at];
    sliced |= span.extent != NULL;
    strided |= span.step && !is_int(span.step, 1);
    PUSH(c, &mins, span.first);
    PUSH(c, &extents, span.extent ? span.extent : number(c, element_of(span.first->dtype), 1));
  }
  if (!sliced || strided) return node_value(r, load(c, buffer, to_indices(r, buffer, subscript)));
  return node_value(r, NODE(c, K_REGION, 0, buffer, list_of(c, &mins), list_of(c, &extents)));
}

Ref region_as_load(Reader *r, Ref region) {
  Refs indices = {0};
  EACH (first, region->kid[REGION_MINS])
    PUSH(r->c, &indices,
         span_as_index(r->c, (Span){first, region->kid[REGION_EXTENTS]->kid[first_at], NULL}));
  return load(r->c, region->kid[REGION_BUFFER], list_of(r->c, &indices));
}

void script_store(Reader *r, Ref buffer, Val subscript, Val value, Val mask) {
  Ctx *c = r->c;
  const Ref target =
      load_masked(c, buffer, to_indices(r, buffer, subscript), mask ? to_scalar(r, mask) : NONE);
  const Ref stored = cast(c, target->dtype, to_scalar_as(r, value, target->dtype));
  add_statement(r, with_kid(c, store(c, buffer, target->kid[LOAD_INDICES], stored), STORE_MASK,
                            target->kid[LOAD_MASK]));
}

// A lone index stands for itself and lanes - 1 more.
static Val vector_subscript(Reader *r, Ref buffer, Val subscript, DType dtype) {
  Vals items = one_or_many(r, subscript);
  if (!items.n || items.at[items.n - 1]->kind == V_SLICE || dtype_lanes(buffer->dtype) > 1)
    return subscript;
  const Ref last = to_scalar(r, items.at[items.n - 1]);
  if (dtype_lanes(last->dtype) == 1)
    items.at[items.n - 1] =
        node_value(r, ramp(r->c, last, number(r->c, last->dtype, 1), dtype_lanes(dtype)));
  return sequence(r, items.n, items.at);
}

static BUILTIN(vector_load) {
  const Ref buffer = to_buffer(r, a[0]);
  Val subscript = a[2] ? vector_subscript(r, buffer, a[1], to_dtype(r, a[2])) : a[1];
  return node_value(r, load_masked(r->c, buffer, to_indices(r, buffer, subscript),
                                   a[3] ? to_scalar(r, a[3]) : NONE));
}

static Val vector_store(Reader *r, const Val *a, int value_first) {
  const Ref buffer = to_buffer(r, a[0]);
  Val value = a[value_first ? 1 : 2], subscript = a[value_first ? 2 : 1];
  script_store(r, buffer, vector_subscript(r, buffer, subscript, to_scalar(r, value)->dtype), value,
               a[3]);
  return &none_value;
}

static Val masked_access(Reader *r, const Val *a, int stores) {
  Val rest = a[2];
  if (!rest->n) fail(r->c, "the mask is missing");
  Val indices = sequence(r, rest->n - 1, rest->items), mask = rest->items[rest->n - 1];
  if (stores) return vector_store(r, (Val[]){a[0], indices, a[1], mask}, false);
  return vector_load(r, (Val[]){a[1], indices, a[0], mask}, 0);
}

static BUILTIN(buffer_load) { return vector_load(r, (Val[]){a[0], a[1], NULL, a[2]}, 0); }

static BUILTIN(address_of) {
  if (is_node(a[0], K_BUFFER)) return node_value(r, address(r->c, a[0]->node, NONE));
  const Ref element = to_scalar(r, a[0]);
  if (element->kind != K_LOAD) mismatch(r, "an element of a buffer", a[0]);
  return node_value(r, address(r->c, element->kid[LOAD_BUFFER], element->kid[LOAD_INDICES]));
}

static BUILTIN(pointer_to) {
  const Ref buffer = to_buffer(r, a[0]);
  return node_value(r, address(r->c, buffer, to_indices(r, buffer, a[1])));
}

static BUILTIN(access_pointer) {
  Ctx *c = r->c;
  const Ref buffer = to_buffer(r, a[0]);
  return node_value(
      r, address(c, buffer,
                 unravel(c, buffer->kid[BUFFER_SHAPE], a[4] ? to_scalar(r, a[4]) : i64(c, 0))));
}

// ---- Arithmetic. ----

static Val folding(Reader *r, const Val *a, int kind) {
  Ref left = NULL, right = NULL;
  to_operands(r, a[0], a[1], &left, &right);
  return node_value(r, kind == K_NONE ? EXPR(r->c, "($0 + $1 - 1) // $1", left, right)
                                      : arith(r->c, kind, left, right));
}

static Val exact(Reader *r, const Val *a, int kind) {
  Ref left = NULL, right = NULL;
  to_operands(r, a[0], a[1], &left, &right);
  return node_value(r, binary(r->c, kind, left, right));
}

static BUILTIN(exact_not) {
  const Ref cond = to_scalar(r, a[0]);
  return node_value(r, node(r->c, K_NOT, negate(r->c, cond)->dtype, 0, REFS(cond)));
}

static Val connect(Reader *r, const Val *a, int kind) {
  Ref result = boolean(r->c, kind == K_AND);
  for (int i = 0; i < a[0]->n; i++)
    result = arith(r->c, kind, result, to_scalar(r, a[0]->items[i]));
  return node_value(r, result);
}

static BUILTIN(exact_cast) {
  const DType dtype = to_dtype(r, a[0]);
  const Ref value = to_scalar(r, a[1]), folded = cast(r->c, dtype, value);
  const bool same_lanes = dtype_lanes(dtype) == dtype_lanes(value->dtype);
  return node_value(r, same_lanes ? node(r->c, K_CAST, dtype, 0, REFS(value)) : folded);
}

static Val convert(Reader *r, Val v, DType dtype) {
  Ctx *c = r->c;
  if (is_node(v, K_STR)) v = python_float(r, to_double(r, v));
  const Ref value = to_scalar_as(r, v, dtype);
  if (v->kind == V_NUMBER && value->dtype != dtype && v->node->kind == K_INT && !is_bool(dtype))
    fail(c, "%s does not fit in %s", show(c, v->node), dtype_name(c, dtype));
  return node_value(r,
                    cast(c, dtype, v->kind == V_NUMBER && value->dtype != dtype ? v->node : value));
}

static Val folding_cast(Reader *r, const Val *a, int dtype_first) {
  return convert(r, a[dtype_first], to_dtype(r, a[!dtype_first]));
}

static BUILTIN(literal) {
  return a[1] ? convert(r, a[0], to_dtype(r, a[1])) : node_value(r, to_scalar(r, a[0]));
}

static Val selection(Reader *r, const Val *a, int lazy) {
  Ref then = NULL, otherwise = NULL;
  to_operands(r, a[1], a[2], &then, &otherwise);
  return node_value(r, select_of(r->c, lazy, to_scalar(r, a[0]), then, otherwise));
}

static int to_lanes(Reader *r, Val v) {
  const int64_t lanes = to_int(r, v);
  return (int)MAX(0, MIN(lanes, INT32_MAX));
}

static BUILTIN(make_ramp) {
  Ref base = NULL, stride = NULL;
  to_operands(r, a[0], a[1], &base, &stride);
  return node_value(r, ramp(r->c, base, stride, to_lanes(r, a[2])));
}

static BUILTIN(make_broadcast) {
  return node_value(r, broadcast(r->c, to_scalar(r, a[0]), to_lanes(r, a[1])));
}

static BUILTIN(shuffle) {
  Ctx *c = r->c;
  const Vals given = items_of(r, a[0]), picks = items_of(r, a[1]);
  Refs vectors = {0}, lanes = {0};
  int64_t total = 0;
  for (int i = 0; i < given.n; i++) {
    PUSH(c, &vectors, to_scalar(r, given.at[i]));
    total += dtype_lanes(vectors.at[i]->dtype);
    if (element_of(vectors.at[i]->dtype) != element_of(vectors.at[0]->dtype))
      fail(c, "the vectors of a shuffle differ in type");
  }
  for (int i = 0; i < picks.n; i++) {
    const int64_t lane = to_int(r, picks.at[i]);
    if (lane < 0 || lane >= total) fail(c, "the vectors have no lane %lld", (long long)lane);
    PUSH(c, &lanes, int_of(c, I32, lane));
  }
  if (!lanes.n) fail(c, "a shuffle must pick a lane");
  const DType dtype = broadcast(c, number(c, element_of(vectors.at[0]->dtype), 0), lanes.n)->dtype;
  return node_value(r,
                    node(c, K_SHUFFLE, dtype, 0, REFS(list_of(c, &vectors), list_of(c, &lanes))));
}

static Val limit(Reader *r, const Val *a, int sign) {
  Ctx *c = r->c;
  const DType dtype = to_dtype(r, a[0]);
  if (!dtype || dtype == HANDLE) mismatch(r, "a numeric type", a[0]);
  const Ref end = sign < 0 ? lowest(c, dtype) : highest(c, dtype);
  if (!sign || end->kind != K_FLOAT || isfinite(end->f)) return node_value(r, end);
  // These are the finite ends, which lie one step inside the infinities.
  const Ref infinity = constant_of(c, dtype, empty_list(c), LIST(c, end));
  uint64_t bits = 0;
  memcpy(&bits, infinity->bytes->data, infinity->bytes->size);
  bits--;
  return node_value(r, constant_element(c, constant_copy(c, dtype, empty_list(c), &bits), 0));
}

enum { ABS, IS_INFINITE, IS_FINITE, FMA, LDEXP };

static Val derived(Reader *r, const Val *a, int which) {
  Ctx *c = r->c;
  const Ref x = to_scalar(r, a[0]);
  if (which == FMA) return apply_binary(r, "+", apply_binary(r, "*", node_value(r, x), a[1]), a[2]);
  if (which == LDEXP)
    return node_value(r, mul(c, x, INTRIN(c, I_EXP2, cast(c, x->dtype, to_scalar(r, a[1])))));
  const Ref zero = number(c, x->dtype, 0);
  if (!is_float(x->dtype) && which != ABS) return node_value(r, boolean(c, which == IS_FINITE));
  if (!is_float(x->dtype))
    return node_value(
        r, is_signed(x->dtype) ? choose(c, arith(c, K_GE, x, zero), x, sub(c, zero, x)) : x);
  const Ref size = INTRIN(c, I_FABS, x);
  if (which == ABS) return node_value(r, size);
  return node_value(
      r, arith(c, which == IS_FINITE ? K_LT : K_EQ, size, number(c, x->dtype, INFINITY)));
}

static BUILTIN(let_expression) {
  if (a[1]->kind != V_DICT) mismatch(r, "a dict of variables", a[1]);
  Ref result = to_scalar(r, a[0]);
  for (int i = 0; i < a[1]->n; i += 2) {
    if (!is_node(a[1]->items[i], K_SYM)) mismatch(r, "a variable", a[1]->items[i]);
    const Ref var = a[1]->items[i]->node;
    result = substitute_one(r->c, result, var, convert(r, a[1]->items[i + 1], var->dtype)->node);
  }
  return node_value(r, result);
}

// ---- Intrinsics and calls. ----

static Ref to_call_operand(Reader *r, Val v) {
  if (is_node(v, K_BUFFER)) return address(r->c, v->node, NONE);
  return is_node(v, K_STR) || is_node(v, K_GLOBAL) ? v->node : to_scalar(r, v);
}

static Ref *to_call_operands(Reader *r, int n, const Val *args) {
  Ref *operands = NEW(r->c, Ref, n + 1);
  for (int i = 0; i < n; i++) operands[i] = to_call_operand(r, args[i]);
  return operands;
}

Ref apply_intrinsic(Reader *r, Intrinsic id, int n, const Val *args) {
  Ctx *c = r->c;
  const IntrinsicClass class = intrinsic_info[id].class;
  Ref *operands = to_call_operands(r, n, args);
  if (n == 2 && class != EFFECT) to_operands(r, args[0], args[1], &operands[0], &operands[1]);
  if (n && is_integer(operands[0]->dtype)) {
    if (id == I_POW)
      id = I_IPOW;
    else if (id == I_FABS && n == 1)
      return derived(r, args, ABS)->node;
    else if ((intrinsic_info[id].flags & ROUNDS) && n == 1)
      return operands[0];
    else if (id == I_ISNAN)
      return boolean(c, false);
    else if (class == MATH)
      for (int i = 0; i < n; i++)
        operands[i] = cast(c, with_lanes(F32, dtype_lanes(operands[0]->dtype)), operands[i]);
  }
  return intrinsic(c, id, n, operands);
}

static Val typed_intrinsic(Reader *r, Intrinsic id, DType dtype, int n, const Val *args) {
  Ctx *c = r->c;
  const Ref *operands = to_call_operands(r, n, args);
  if ((intrinsic_info[id].flags & BY_NAME) && n) to_text(r, args[0]);
  if (intrinsic_info[id].class != EFFECT && id != I_REINTERPRET)
    return node_value(r, cast(c, dtype, apply_intrinsic(r, id, n, args)));
  return node_value(r, intrinsic_as(c, id, dtype, n, operands));
}

// Older scripts give the value first, and the type as a keyword.
static BUILTIN(reinterpret) {
  Val dtype = a[1] ? a[1] : a[0]->n ? a[0]->items[0] : NULL;
  Val value = a[2] ? a[2] : a[0]->n ? a[0]->items[a[0]->n - 1] : NULL;
  if (a[0]->n + !!a[1] + !!a[2] != 2) fail(r->c, "T.reinterpret takes a data type and a value");
  return typed_intrinsic(r, I_REINTERPRET, to_dtype(r, dtype), 1, &value);
}

// Release 0.1 printed the dot of unsigned and signed bytes with both in words like the total's.
static Val byte_products(Reader *r, const Val *args) {
  Ctx *c = r->c;
  Ref *operands = to_call_operands(r, 3, args);
  const int bytes = dtype_bytes(operands[0]->dtype);
  operands[1] = intrinsic_as(c, I_REINTERPRET, with_lanes(U8, bytes), 1, &operands[1]);
  operands[2] = intrinsic_as(c, I_REINTERPRET, with_lanes(I8, bytes), 1, &operands[2]);
  return node_value(r, intrinsic(c, I_DOT, 3, operands));
}

// The result's type comes first, or in older scripts as a keyword.
static Val external_call(Reader *r, const Val *a, int id) {
  const int skip = !a[1];
  if (a[0]->n <= skip) fail(r->c, "this call needs a result type and a function's name");
  const DType dtype = to_dtype(r, skip ? a[0]->items[0] : a[1]);
  const Val *args = a[0]->items + skip;
  const int n = a[0]->n - skip;
  const char *name = to_text(r, args[0]), *dot = strchr(name, '.');
  if (same(name, OWN_INTRINSIC "add_byte_products") && n == 4) return byte_products(r, args + 1);
  const int known =
      dot && (id < 0 || starts_with(name, OWN_INTRINSIC)) ? find_intrinsic(dot + 1) : -1;
  if (known >= 0) return typed_intrinsic(r, known, dtype, n - 1, args + 1);
  if (id < 0) fail(r->c, "the intrinsic '%s' is not supported", name);
  return typed_intrinsic(r, id, dtype, n, args);
}

static BUILTIN(packed_call) { return typed_intrinsic(r, I_CALL_PACKED, I32, a[0]->n, a[0]->items); }
static BUILTIN(storage_sync) { return typed_intrinsic(r, I_SYNC, VOID, 1, a); }

Val call_from_kernel(Reader *r, Ref callee, Val args) {
  Ctx *c = r->c;
  const Ref kernel = callee->kind == K_GLOBAL ? mod_get(r->mod, callee) : NULL;
  if (!kernel || kernel->kind != K_KERNEL)
    fail(c, "a kernel can call only kernels, and '%s' is none", name_of(callee));
  const Ref params = kernel->kid[KERNEL_PARAMS];
  Refs operands = {0};
  PUSH(c, &operands, callee);
  for (int i = 0; i < args->n; i++) {
    const bool adapts = args->items[i]->kind == V_NUMBER && i < params->n;
    PUSH(c, &operands,
         adapts ? to_scalar_as(r, args->items[i], params->kid[i]->dtype)
                : to_call_operand(r, args->items[i]));
  }
  return node_value(r, intrinsic_as(c, I_CALL, kernel->dtype, operands.n, operands.at));
}

static Val fresh(Reader *r, DType dtype) { return tagged(r, V_FRESH, dtype_node(r->c, dtype)); }
static BUILTIN(handle) { return fresh(r, HANDLE); }

// The old T.var takes a type, and te.var a name and then a type.
static BUILTIN(variable) {
  DType dtype = VOID;
  if (!is_node(a[0], K_STR) || parse_dtype(to_text(r, a[0]), &dtype))
    return fresh(r, to_dtype(r, a[0]));
  return call_value(r, path_value(r, "T.Var"), &(Arguments){.n = a[1] ? 2 : 1, .values = a});
}

Val call_tir_name(Reader *r, const char *name, const Arguments *args) {
  DType dtype = VOID;
  if (path_dtype(args->callee, &dtype) && dtype) {
    Val value = bind_values(r, args, "expr? is_size_var?")[0];
    return value ? convert(r, value, dtype) : fresh(r, dtype);
  }
  const int id = find_intrinsic(name);
  if (id < 0 || id == I_CALL) return NULL;
  Val operands = bind_values(r, args, "*operands dtype?")[0];
  return node_value(r, apply_intrinsic(r, id, operands->n, operands->items));
}

Ref to_index_map(Reader *r, Val closure, int rank) {
  Ctx *c = r->c;
  if (closure->kind != V_CLOSURE || closure->tree->kind == S_CLASS)
    mismatch(r, "a lambda", closure);
  const Syntax *params = closure->tree->kid[closure->tree->kind == S_LAMBDA ? 0 : DEF_PARAMS];
  Refs vars = {0}, indices = {0};
  for (int i = 0; i < params->n; i++) {
    const char *name = params->kid[i]->text;
    if (*name == '*' && rank < 0) fail(c, "this index map must name each of its indices");
    if (*name != '*') PUSH(c, &vars, new_sym(c, name, I64));
    while (*name == '*' && vars.n < rank) PUSH(c, &vars, new_sym(c, name + 1, I64));
  }
  r->symbol_uses++;
  const Arguments args = {.n = vars.n, .values = from_dims(r, list_of(c, &vars))->items};
  const Vals results = one_or_many(r, call_value(r, closure, &args));
  for (int i = 0; i < results.n; i++) PUSH(c, &indices, to_scalar_as(r, results.at[i], I64));
  return NODE(c, K_INDEX_MAP, 0, list_of(c, &vars), list_of(c, &indices));
}

static BUILTIN(index_map) { return node_value(r, to_index_map(r, a[0], -1)); }
static BUILTIN(any_value) { return convert(r, python_int(r, 0), a[0] ? to_dtype(r, a[0]) : I32); }
static BUILTIN(unchanged) { return a[0]; }

#define EXACT(name, kind) \
  { "T." name, "a b", exact, kind }
const Builtin tir_builtins[] = {
    {"T.min", "a b", folding, K_MIN},
    {"T.max", "a b", folding, K_MAX},
    {"T.floordiv T.indexdiv", "a b", folding, K_FLOORDIV},
    {"T.floormod T.indexmod", "a b", folding, K_FLOORMOD},
    {"T.truncdiv T.div", "a b", folding, K_DIV},
    {"T.truncmod", "a b", folding, K_MOD},
    {"T.ceildiv", "lhs rhs", folding, K_NONE},
    EXACT("Add", K_ADD),
    EXACT("Sub", K_SUB),
    EXACT("Mul", K_MUL),
    EXACT("Div", K_DIV),
    EXACT("Mod", K_MOD),
    EXACT("FloorDiv", K_FLOORDIV),
    EXACT("FloorMod", K_FLOORMOD),
    EXACT("Min", K_MIN),
    EXACT("Max", K_MAX),
    EXACT("EQ", K_EQ),
    EXACT("NE", K_NE),
    EXACT("LT", K_LT),
    EXACT("LE", K_LE),
    EXACT("GT", K_GT),
    EXACT("GE", K_GE),
    EXACT("And", K_AND),
    EXACT("Or", K_OR),
    {"T.Not", "a", exact_not, 0},
    {"T.all", "*conditions", connect, K_AND},
    {"T.any", "*conditions", connect, K_OR},
    {"T.Cast", "dtype value", exact_cast, 0},
    {"T.cast", "value dtype", folding_cast, false},
    {"T.IntImm T.FloatImm", "dtype value", folding_cast, true},
    {"T.undef", "dtype?", any_value, 0},
    {"T.const", "value dtype?", literal, 0},
    {"T.StringImm I.StringImm", "value", unchanged, 0},
    {"T.Select", "condition true_value false_value", selection, false},
    {"T.if_then_else", "cond t f dtype?", selection, true},
    {"T.Ramp T.ramp", "base stride lanes", make_ramp, 0},
    {"T.Broadcast T.broadcast", "value lanes", make_broadcast, 0},
    {"T.Shuffle", "vectors indices", shuffle, 0},
    {"T.min_value", "dtype", limit, -1},
    {"T.max_value", "dtype", limit, 1},
    {"T.infinity", "dtype", limit, 0},
    {"T.abs", "x dtype?", derived, ABS},
    {"T.isinf", "x dtype?", derived, IS_INFINITE},
    {"T.isfinite", "x dtype?", derived, IS_FINITE},
    {"T.fma", "x y z", derived, FMA},
    {"T.ldexp", "x1 x2", derived, LDEXP},
    {"T.Let", "expr where", let_expression, 0},
    {"T.reinterpret", "*args dtype? value?", reinterpret, 0},
    {"T.call_extern", "*args dtype?", external_call, I_CALL_EXTERN},
    {"T.call_pure_extern", "*args dtype?", external_call, I_CALL_PURE_EXTERN},
    {"T.call_intrin", "*args dtype?", external_call, -1},
    {"T.call_packed T.tvm_call_packed", "*args dtype?", packed_call, 0},
    {"T.tvm_storage_sync", "storage_scope is_load? num_blocks? dtype?", storage_sync, 0},
    {"T.handle T.Ptr", "dtype? storage_scope? is_size_var?", handle, 0},
    {"T.var", "name dtype?", variable, 0},
    {"T.index_map", "mapping inverse_index_map? index_dtype?", index_map, 0},
    {"T.address_of", "obj dtype?", address_of, 0},
    {".ptr_to", "buffer indices", pointer_to, 0},
    {".access_ptr", "buffer access_mask ptr_type? content_lanes? offset? extent?", access_pointer,
     0},
    {".vload", "buffer begin dtype? predicate?", vector_load, 0},
    {".vstore", "buffer begin value predicate?", vector_store, false},
    {"T.BufferLoad", "buffer indices predicate?", buffer_load, 0},
    {"T.buffer_store", "buffer value indices predicate?", vector_store, true},
    {"T.masked_load", "dtype buffer *indices_and_mask", masked_access, false},
    {"T.masked_store", "buffer value *indices_and_mask", masked_access, true},
    {0},
};
