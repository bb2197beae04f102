// Constructors of scalar expressions and statements.
#include "ir/relax/relax.h"

#define AS_INTRINSIC_INFO(id, spelling, operands, sort, function, ...) \
  {.name = spelling, .arity = operands, .class = sort, .libm = #function, __VA_ARGS__},
const IntrinsicInfo intrinsic_info[N_INTRINSICS] = {INTRINSICS(AS_INTRINSIC_INFO)};

int find_intrinsic(const char *name) {
  for (int i = 0; i < N_INTRINSICS; i++)
    if (same(intrinsic_info[i].name, name)) return i;
  return -1;
}

static const char *const spellings[N_KINDS] = {
    [K_ADD] = "+",       [K_SUB] = "-",      [K_MUL] = "*",   [K_DIV] = "/",   [K_MOD] = "truncmod",
    [K_FLOORDIV] = "//", [K_FLOORMOD] = "%", [K_MIN] = "min", [K_MAX] = "max", [K_EQ] = "==",
    [K_NE] = "!=",       [K_LT] = "<",       [K_LE] = "<=",   [K_GT] = ">",    [K_GE] = ">=",
    [K_AND] = "and",     [K_OR] = "or"};

const char *binary_spelling(Kind kind) { return spellings[kind]; }

Kind find_binary(const char *spelling) {
  for (Kind kind = 0; kind < N_KINDS; kind++)
    if (spellings[kind] && same(spellings[kind], spelling)) return kind;
  return K_NONE;
}

// ---- Literals. ----

Ref int_of(Ctx *c, DType dtype, int64_t value) {
  const int spare = 64 - dtype_bits(dtype);
  if (is_bool(dtype))
    value = value != 0;
  else if (is_signed(dtype))
    value = (int64_t)((uint64_t)value << spare) >> spare;
  else
    value = (int64_t)rt_low_bits(value, dtype_bits(dtype));
  return node(c, K_INT, dtype, value, 0, NULL);
}

Ref float_of(Ctx *c, DType dtype, double value) {
  const int code = dtype_code(dtype);
  if (dtype == F32) value = (float)value;
  if (is_narrow_float(dtype)) value = rt_widen(code, rt_narrow(code, value));
  return node(c, K_FLOAT, dtype, (Node){.f = isnan(value) ? NAN : value}.i, 0, NULL);
}

Ref i64(Ctx *c, int64_t value) { return int_of(c, I64, value); }
Ref f64(Ctx *c, double value) { return float_of(c, F64, value); }
Ref boolean(Ctx *c, bool value) { return int_of(c, BOOL, value); }

Ref number(Ctx *c, DType dtype, double value) {
  const DType t = element_of(dtype);
  const int64_t whole = is_bool(t)     ? value != 0
                        : is_signed(t) ? rt_to_int(value, dtype_bits(t))
                                       : (int64_t)rt_to_uint(value, MAX(dtype_bits(t), 1));
  return broadcast(c, is_float(t) ? float_of(c, t, value) : int_of(c, t, whole),
                   dtype_lanes(dtype));
}

// The value of the type that is nearest to an infinity.
static Ref extreme(Ctx *c, DType dtype, double infinity) {
  if (is_bool(dtype)) return number(c, dtype, infinity > 0);
  if (!is_narrow_float(dtype)) return number(c, dtype, infinity);
  const int code = dtype_code(dtype);
  const rt_float_format f = rt_narrow_format(code);
  if (f.specials == RT_IEEE) return number(c, dtype, infinity);
  const uint32_t top = (1U << (f.exponent + f.fraction)) - 1 - (f.specials == RT_TOP_IS_NAN);
  if (!f.fraction && infinity < 0) return number(c, dtype, rt_widen(code, 0));
  return number(c, dtype, copysign(rt_widen(code, top), infinity));
}

Ref lowest(Ctx *c, DType dtype) { return extreme(c, dtype, -INFINITY); }
Ref highest(Ctx *c, DType dtype) { return extreme(c, dtype, INFINITY); }

double number_of(Ref literal) {
  if (literal->kind == K_FLOAT) return literal->f;
  return literal->dtype == U64 ? (double)(uint64_t)literal->i : (double)literal->i;
}

// ---- Exact constructors. ----

static void need_scalar(Ctx *c, Ref e) {
  if (!has_trait(e, SCALAR) || !e->dtype) fail(c, "expected a scalar value, not %s", show(c, e));
}

static void need_one_type(Ctx *c, const char *what, Ref a, Ref b) {
  need_scalar(c, a);
  need_scalar(c, b);
  if (a->dtype != b->dtype)
    fail(c, "the operands of '%s' must have one type, not %s and %s", what, dtype_name(c, a->dtype),
         dtype_name(c, b->dtype));
}

static void need_bool(Ctx *c, Ref e) {
  need_scalar(c, e);
  if (!is_bool(e->dtype)) fail(c, "a condition must be a bool, not %s", dtype_name(c, e->dtype));
}

Ref binary(Ctx *c, Kind kind, Ref a, Ref b) {
  need_one_type(c, spellings[kind], a, b);
  if (kind == K_AND || kind == K_OR) need_bool(c, a);
  const bool compares = kind_info[kind].traits & COMPARE;
  if (a->dtype == HANDLE && !compares) fail(c, "'%s' does not take handles", spellings[kind]);
  return node(c, kind, compares ? with_lanes(BOOL, dtype_lanes(a->dtype)) : a->dtype, 0,
              REFS(a, b));
}

Ref select_of(Ctx *c, bool lazy, Ref cond, Ref then, Ref otherwise) {
  need_bool(c, cond);
  need_one_type(c, "select", then, otherwise);
  if (cond->dtype != BOOL && dtype_lanes(cond->dtype) != dtype_lanes(then->dtype))
    fail(c, "a select's condition and values differ in their lanes");
  return node(c, K_SELECT, then->dtype, lazy, REFS(cond, then, otherwise));
}

static DType vector_of(Ctx *c, Ref element, int lanes) {
  enum { MAX_LANES = 64 };
  need_scalar(c, element);
  if (dtype_lanes(element->dtype) != 1 || element->dtype == HANDLE || lanes < 1 ||
      lanes > MAX_LANES)
    fail(c, "cannot make a vector of %d lanes of %s", lanes, dtype_name(c, element->dtype));
  return with_lanes(element->dtype, lanes);
}

Ref ramp(Ctx *c, Ref base, Ref stride, int lanes) {
  need_one_type(c, "Ramp", base, stride);
  return lanes == 1 ? base : node(c, K_RAMP, vector_of(c, base, lanes), 0, REFS(base, stride));
}

Ref broadcast(Ctx *c, Ref value, int lanes) {
  return lanes == 1 ? value : node(c, K_BROADCAST, vector_of(c, value, lanes), 0, REFS(value));
}

static void need_dot_operands(Ctx *c, const Ref *args) {
  const DType total = args[0]->dtype, a = args[1]->dtype, b = args[2]->dtype;
  for (int i = 0; i < 3; i++) need_scalar(c, args[i]);
  const bool small = is_integer(a) && is_integer(b) && dtype_bits(a) <= 16 && dtype_bits(b) <= 16;
  if (!small || (element_of(total) != I16 && element_of(total) != I32) ||
      dtype_lanes(a) != dtype_lanes(b) || dtype_lanes(a) % dtype_lanes(total))
    fail(c, "dot cannot add products of %s and %s to %s", dtype_name(c, a), dtype_name(c, b),
         dtype_name(c, total));
}

Ref intrinsic_as(Ctx *c, Intrinsic id, DType dtype, int n, const Ref *args) {
  const IntrinsicInfo *info = &intrinsic_info[id];
  if (info->arity >= 0 ? n != info->arity : n < 1)
    fail(c, "%s takes %d operands, not %d", info->name, MAX(info->arity, 1), n);
  if (info->class == EFFECT) return node(c, K_INTRIN, dtype, id, n, args);
  const DType t = args[0]->dtype;
  if (id == I_DOT) need_dot_operands(c, args);
  for (int i = 0; i < n && id != I_DOT; i++) need_one_type(c, info->name, args[0], args[i]);
  const bool whole = is_integer(t) || is_bool(t);
  if ((info->class == MATH && !is_float(t)) ||
      ((info->class == BITS || id == I_CHECKED) && !whole) || (id == I_DISTANCE && t != HANDLE) ||
      (id == I_THREADS && t != I64))
    fail(c, "%s does not take %s", info->name, dtype_name(c, t));
  if (id == I_REINTERPRET && (dtype_bytes(dtype) != dtype_bytes(t) || is_bool(dtype)))
    fail(c, "cannot reinterpret %s as %s", dtype_name(c, t), dtype_name(c, dtype));
  return node(c, K_INTRIN, dtype, id, n, args);
}

Ref intrinsic(Ctx *c, Intrinsic id, int n, const Ref *args) {
  DType dtype = n && intrinsic_info[id].class != EFFECT ? args[0]->dtype : VOID;
  if (id == I_ISNAN) dtype = with_lanes(BOOL, dtype_lanes(dtype));
  if (id == I_DISTANCE) dtype = I64;
  if (intrinsic_info[id].folds) dtype = element_of(dtype);
  return intrinsic_as(c, id, dtype, n, args);
}

// The type of an access; only its last index may be a vector.
static DType access_type(Ctx *c, Ref buffer, Ref indices) {
  if (buffer->kind != K_BUFFER) fail(c, "expected a buffer, not %s", show(c, buffer));
  if (indices->n != buffer->kid[BUFFER_SHAPE]->n)
    fail(c, "buffer '%s' has %d dimensions, but %d indices are given", name_of(buffer),
         buffer->kid[BUFFER_SHAPE]->n, indices->n);
  int lanes = 1;
  EACH (index, indices) {
    need_scalar(c, index);
    if (!is_integer(index->dtype))
      fail(c, "an index must be an integer, not %s", dtype_name(c, index->dtype));
    if (lanes > 1) fail(c, "only the last index may be a vector");
    lanes = dtype_lanes(index->dtype);
  }
  if (lanes > 1 && (dtype_lanes(buffer->dtype) > 1 || buffer->dtype == HANDLE))
    fail(c, "a buffer of %s takes no vector index", dtype_name(c, buffer->dtype));
  return lanes > 1 ? with_lanes(buffer->dtype, lanes) : buffer->dtype;
}

Ref load_masked(Ctx *c, Ref buffer, Ref indices, Ref mask) {
  const DType dtype = access_type(c, buffer, indices);
  if (mask != NONE && mask->dtype != with_lanes(BOOL, dtype_lanes(dtype)))
    fail(c, "a mask must have one bool for each lane");
  return node(c, K_LOAD, dtype, 0, REFS(buffer, indices, mask));
}

Ref load(Ctx *c, Ref buffer, Ref indices) { return load_masked(c, buffer, indices, NONE); }

Ref address(Ctx *c, Ref buffer, Ref indices) {
  if (indices != NONE && access_type(c, buffer, indices) != buffer->dtype)
    fail(c, "an address takes no vector index");
  return node(c, K_ADDRESS, HANDLE, 0, REFS(buffer, indices));
}

static DType derived_type(Ctx *c, Ref e) {
  const Ref *kid = e->kid;
  const int lanes = dtype_lanes(e->dtype);
  if (has_trait(e, BINARY)) return binary(c, e->kind, kid[LEFT], kid[RIGHT])->dtype;
  if (e->kind == K_NOT) return negate(c, kid[NOT_VALUE])->dtype;
  if (e->kind == K_CAST) return cast(c, e->dtype, kid[CAST_VALUE])->dtype;
  if (e->kind == K_SELECT) return select_of(c, e->i, kid[0], kid[1], kid[2])->dtype;
  if (e->kind == K_RAMP) return ramp(c, kid[RAMP_BASE], kid[RAMP_STRIDE], lanes)->dtype;
  if (e->kind == K_BROADCAST) return broadcast(c, kid[BROADCAST_VALUE], lanes)->dtype;
  if (e->kind == K_LOAD) return load_masked(c, kid[0], kid[1], kid[2])->dtype;
  if (e->kind == K_ADDRESS) return address(c, kid[0], kid[1])->dtype;
  if (e->kind != K_INTRIN) return e->dtype;
  const bool stated = intrinsic_info[e->i].class == EFFECT || e->i == I_REINTERPRET;
  return (stated ? intrinsic_as(c, e->i, e->dtype, e->n, kid) : intrinsic(c, e->i, e->n, kid))
      ->dtype;
}

void check_scalar_type(Ctx *c, Ref e) {
  const DType derived = derived_type(c, e);
  if (derived != e->dtype)
    fail(c, "%s is %s, not %s", show(c, e), dtype_name(c, derived), dtype_name(c, e->dtype));
}

// ---- Convenient constructors. ----

// Whether every value of `from` is one of `to`.
static bool holds_all(DType to, DType from) {
  if (is_bool(from)) return true;
  if (is_float(from)) return is_float(to) && dtype_bits(to) >= MAX(32, dtype_bits(from));
  return is_integer(to) && dtype_bits(to) > dtype_bits(from) && is_signed(to) >= is_signed(from);
}

Ref cast(Ctx *c, DType dtype, Ref value) {
  need_scalar(c, value);
  const DType from = value->dtype;
  if (from == dtype) return value;
  if (!dtype || from == HANDLE || dtype == HANDLE ||
      (dtype_lanes(from) > 1 && dtype_lanes(from) != dtype_lanes(dtype)))
    fail(c, "cannot cast %s to %s", dtype_name(c, from), dtype_name(c, dtype));
  if (dtype_lanes(from) < dtype_lanes(dtype))
    return broadcast(c, cast(c, element_of(dtype), value), dtype_lanes(dtype));
  if (value->kind == K_INT && !is_float(dtype)) return int_of(c, dtype, value->i);
  if (is_literal(value)) return number(c, dtype, number_of(value));
  if (value->kind == K_CAST && value->kid[0]->dtype == dtype && holds_all(from, dtype))
    return value->kid[0];
  return node(c, K_CAST, dtype, 0, REFS(value));
}

static DType wider_type(DType a, DType b) {
  if (is_bool(a) || is_bool(b)) return is_bool(a) ? b : a;
  if (is_float(a) != is_float(b)) return is_float(a) ? a : b;
  if (dtype_bits(a) != dtype_bits(b)) return dtype_bits(a) > dtype_bits(b) ? a : b;
  return is_signed(a) ? b : a;
}

void promote(Ctx *c, Ref *a, Ref *b) {
  need_scalar(c, *a);
  need_scalar(c, *b);
  const DType ta = (*a)->dtype, tb = (*b)->dtype;
  const DType dtype = with_lanes(wider_type(ta, tb), MAX(dtype_lanes(ta), dtype_lanes(tb)));
  *a = cast(c, dtype, *a);
  *b = cast(c, dtype, *b);
}

static bool compares_as(Kind kind, int order) {
  const bool less = kind == K_LT || kind == K_LE, more = kind == K_GT || kind == K_GE;
  if (order == 0) return kind == K_EQ || kind == K_LE || kind == K_GE;
  return kind == K_NE || (order < 0 ? less : more);
}

static Ref fold_integers(Ctx *c, Ref e) {
  const DType t = e->kid[LEFT]->dtype;
  const int64_t a = e->kid[LEFT]->i, b = e->kid[RIGHT]->i;
  if (t == U64 && (a < 0 || b < 0)) return e;
  if (has_trait(e, COMPARE)) return boolean(c, compares_as(e->kind, (a > b) - (a < b)));
  switch (e->kind) {
    // clang-format off
    case K_ADD: return int_of(c, t, (int64_t)((uint64_t)a + (uint64_t)b));
    case K_SUB: return int_of(c, t, (int64_t)((uint64_t)a - (uint64_t)b));
    case K_MUL: return int_of(c, t, (int64_t)((uint64_t)a * (uint64_t)b));
    case K_DIV: return int_of(c, t, rt_div(a, b));
    case K_MOD: return int_of(c, t, rt_mod(a, b));
    case K_FLOORDIV: return int_of(c, t, rt_floordiv(a, b));
    case K_FLOORMOD: return int_of(c, t, rt_floormod(a, b));
    case K_MIN: case K_AND: return int_of(c, t, MIN(a, b));
    default: return int_of(c, t, MAX(a, b));
      // clang-format on
  }
}

// Rounding the exact double result once more gives what the narrower type's own arithmetic does.
static Ref fold_floats(Ctx *c, Ref e) {
  const double a = e->kid[LEFT]->f, b = e->kid[RIGHT]->f;
  if (isnan(a) || isnan(b)) return e;
  if (has_trait(e, COMPARE)) return boolean(c, compares_as(e->kind, (a > b) - (a < b)));
  if (e->kind == K_DIV ? b == 0 : !has_trait(e, POLYNOMIAL)) return e;
  const double sum = e->kind == K_ADD ? a + b : a - b;
  return float_of(c, e->dtype, e->kind == K_MUL ? a * b : e->kind == K_DIV ? a / b : sum);
}

static bool is_one(Ref e) { return is_literal(e) && number_of(e) == 1; }

Ref arith(Ctx *c, Kind kind, Ref a, Ref b) {
  promote(c, &a, &b);
  Ref e = binary(c, kind, a, b);
  if (is_literal(a) && is_literal(b))
    return a->kind == K_INT ? fold_integers(c, e) : fold_floats(c, e);
  if (kind == K_AND || kind == K_OR) {
    if (a == b || is_int(b, kind == K_AND) || is_int(a, kind == K_OR)) return a;
    return a->kind == K_INT || b->kind == K_INT ? b : e;
  }
  if ((kind == K_ADD || kind == K_SUB) && is_int(b, 0)) return a;
  if ((kind == K_ADD && is_int(a, 0)) || (kind == K_MUL && is_one(a))) return b;
  if (((kind == K_MUL || kind == K_DIV) && is_one(b)) || (kind == K_FLOORDIV && is_int(b, 1)))
    return a;
  if (kind == K_MUL && (is_int(a, 0) || is_int(b, 0))) return int_of(c, e->dtype, 0);
  if ((kind == K_FLOORMOD || kind == K_MOD) && is_int(b, 1)) return int_of(c, e->dtype, 0);
  return (kind == K_MIN || kind == K_MAX) && a == b ? a : e;
}

Ref add(Ctx *c, Ref a, Ref b) { return arith(c, K_ADD, a, b); }
Ref sub(Ctx *c, Ref a, Ref b) { return arith(c, K_SUB, a, b); }
Ref mul(Ctx *c, Ref a, Ref b) { return arith(c, K_MUL, a, b); }
Ref floordiv(Ctx *c, Ref a, Ref b) { return arith(c, K_FLOORDIV, a, b); }
Ref floormod(Ctx *c, Ref a, Ref b) { return arith(c, K_FLOORMOD, a, b); }
Ref min_of(Ctx *c, Ref a, Ref b) { return arith(c, K_MIN, a, b); }
Ref max_of(Ctx *c, Ref a, Ref b) { return arith(c, K_MAX, a, b); }
Ref both(Ctx *c, Ref a, Ref b) { return arith(c, K_AND, a, b); }
Ref either(Ctx *c, Ref a, Ref b) { return arith(c, K_OR, a, b); }

Ref ceildiv(Ctx *c, Ref a, Ref b) {
  return floordiv(c, add(c, a, sub(c, b, number(c, b->dtype, 1))), b);
}

Ref negate(Ctx *c, Ref cond) {
  need_bool(c, cond);
  if (cond->kind == K_INT) return boolean(c, !cond->i);
  return cond->kind == K_NOT ? cond->kid[0] : node(c, K_NOT, cond->dtype, 0, REFS(cond));
}

static Ref pick(Ctx *c, bool lazy, Ref cond, Ref then, Ref otherwise) {
  promote(c, &then, &otherwise);
  if (cond->kind == K_INT) return cond->i ? then : otherwise;
  return then == otherwise ? then : select_of(c, lazy, cond, then, otherwise);
}

Ref choose(Ctx *c, Ref cond, Ref then, Ref otherwise) {
  return pick(c, false, cond, then, otherwise);
}

Ref if_then_else(Ctx *c, Ref cond, Ref then, Ref otherwise) {
  return pick(c, true, cond, then, otherwise);
}

Ref product(Ctx *c, Ref factors) {
  Ref total = i64(c, 1);
  EACH (factor, factors) total = mul(c, total, factor);
  return total;
}

Ref ravel(Ctx *c, Ref shape, Ref indices) {
  Ref position = i64(c, 0);
  EACH (index, indices) position = add(c, mul(c, position, shape->kid[index_at]), index);
  return position;
}

Ref unravel(Ctx *c, Ref shape, Ref position) {
  Ref *indices = NEW(c, Ref, shape->n);
  for (int i = shape->n - 1; i > 0; i--) {
    indices[i] = floormod(c, position, shape->kid[i]);
    position = floordiv(c, position, shape->kid[i]);
  }
  if (shape->n) indices[0] = position;
  return list(c, shape->n, indices);
}

Ref flat_index(Ctx *c, Ref buffer, Ref indices) {
  Ref strides = buffer->kid[BUFFER_STRIDES], offset = buffer->kid[BUFFER_OFFSET];
  Ref position = strides->n ? i64(c, 0) : ravel(c, buffer->kid[BUFFER_SHAPE], indices);
  EACH (stride, strides)
    position = add(c, position, mul(c, cast(c, I64, stride), indices->kid[stride_at]));
  return offset == NONE ? position : add(c, position, offset);
}

// ---- Statements. ----

Ref store(Ctx *c, Ref buffer, Ref indices, Ref value) {
  const DType dtype = access_type(c, buffer, indices);
  need_scalar(c, value);
  if (value->dtype != dtype)
    fail(c, "cannot store %s into '%s', which takes %s here", dtype_name(c, value->dtype),
         name_of(buffer), dtype_name(c, dtype));
  return NODE(c, K_STORE, 0, buffer, indices, NONE, value);
}

Ref loop(Ctx *c, LoopKind kind, Ref var, Ref extent, Ref body) {
  return NODE(c, K_FOR, kind, int_of(c, var->dtype, 0), cast(c, var->dtype, extent), NONE, var,
              NONE, empty_dict(c), body->kind == K_LIST ? body : LIST(c, body));
}

Ref when(Ctx *c, Ref cond, Ref body) {
  need_bool(c, cond);
  return NODE(c, K_IF, 0, cond, body->kind == K_LIST ? body : LIST(c, body), empty_list(c));
}

Ref let(Ctx *c, Ref var, Ref value) {
  need_one_type(c, "let", var, value);
  return NODE(c, K_LET, 0, value, var);
}

Ref allocate(Ctx *c, AllocKind kind, Ref buffer) {
  return NODE(c, K_ALLOC, kind, buffer, empty_dict(c));
}

Ref assertion(Ctx *c, Ref cond, const char *message) {
  need_bool(c, cond);
  return NODE(c, K_ASSERT, 0, cond, str(c, message));
}

Ref new_kernel(Ctx *c, Ref params, Ref attrs, Ref body) {
  return NODE(c, K_KERNEL, 0, params, attrs ? attrs : empty_dict(c), body);
}
