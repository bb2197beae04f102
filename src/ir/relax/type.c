// Relax types and the relations between them.
#include "ir/relax/relax.h"

Ref any_type(Ctx *c) { return node(c, K_ANY_TYPE, VOID, 0, 0, NULL); }
Ref prim_type(Ctx *c, DType dtype) { return node(c, K_PRIM_TYPE, dtype, 0, 0, NULL); }

static int checked_rank(Ctx *c, int rank) {
  if (rank < -1 || rank > MAX_RANK) fail(c, "a rank is at most %d, not %d", MAX_RANK, rank);
  return rank;
}

Ref shape_type(Ctx *c, Ref dims) {
  return NODE(c, K_SHAPE_TYPE, dims->n, shape_value(c, dims)->kid[SHAPE_DIMS]);
}

Ref shape_type_ranked(Ctx *c, int rank) { return NODE(c, K_SHAPE_TYPE, MAX(rank, -1), NONE); }

// Empty and symbolic dimensions count as 1, so that no stride can overflow either.
static void check_extents(Ctx *c, Ref dims) {
  int64_t volume = 1;
  EACH (dim, dims) {
    if (dim->kind != K_INT) continue;
    if (dim->i < 0)
      fail(c, "a tensor cannot have the shape %s: a dimension is negative", show(c, dims));
    if (__builtin_mul_overflow(volume, MAX(dim->i, 1), &volume) || volume >> MAX_ELEMENTS_LOG2)
      fail(c, "a tensor of shape %s is too large: it must have fewer than 2**%d elements",
           show(c, dims), MAX_ELEMENTS_LOG2);
  }
}

Ref tensor_type(Ctx *c, DType dtype, Ref dims) {
  dims = shape_value(c, dims)->kid[SHAPE_DIMS];
  check_extents(c, dims);
  return node(c, K_TENSOR_TYPE, dtype, checked_rank(c, dims->n), REFS(dims, NONE));
}

Ref tensor_type_ranked(Ctx *c, DType dtype, int rank) {
  if (rank == 0) return tensor_type(c, dtype, empty_list(c));
  return node(c, K_TENSOR_TYPE, dtype, checked_rank(c, rank), REFS(NONE, NONE));
}

Ref tuple_type(Ctx *c, int n, const Ref *fields) {
  return node(c, K_TUPLE_TYPE, VOID, 0, n, fields);
}

Ref func_type(Ctx *c, Ref params, Ref result, bool pure) {
  return NODE(c, K_FUNC_TYPE, pure, params ? params : NONE, result);
}

static Ref type_of_kid(Ctx *c, Ref e, void *unused) {
  (void)unused;
  return type_of(c, e);
}

Ref type_of(Ctx *c, Ref e) {
  if (has_trait(e, SCALAR)) return prim_type(c, e->dtype);
  if (e->kind == K_VAR || e->kind == K_CONST) return last_of(e);
  if (e->kind == K_BUFFER) return tensor_type(c, e->dtype, e->kid[BUFFER_SHAPE]);
  if (e->kind == K_SHAPE) return shape_type(c, e->kid[SHAPE_DIMS]);
  if (e->kind == K_GLOBAL || e->kind == K_EXTERN) return func_type(c, NONE, any_type(c), false);
  if (e->kind == K_TUPLE) return tuple_type(c, e->n, map_kids(c, e, type_of_kid, NULL)->kid);
  if (e->kind != K_FUNC && e->kind != K_KERNEL) return any_type(c);
  Ref params = map_kids(c, e->kid[0], type_of_kid, NULL);
  if (e->kind == K_FUNC) return func_type(c, params, e->kid[FUNC_RESULT], e->i);
  // A kernel that is handed no memory can only compute its result.
  bool pure = e->dtype != VOID;
  EACH (param, e->kid[KERNEL_PARAMS]) pure &= param->kind == K_SYM && param->dtype != HANDLE;
  return func_type(c, params, e->dtype ? prim_type(c, e->dtype) : tuple_type(c, 0, NULL), pure);
}

static Ref type_part(Ref e) { return e->kind == K_VAR || e->kind == K_CONST ? last_of(e) : e; }

Ref dims_of(Ref e) {
  e = type_part(e);
  if (e->kind == K_BUFFER) return e->kid[BUFFER_SHAPE];
  if (e->kind != K_SHAPE && e->kind != K_SHAPE_TYPE && e->kind != K_TENSOR_TYPE) return NULL;
  return e->kid[0]->kind == K_LIST ? e->kid[0] : dims_of(e->kid[0]);
}

bool is_single_number(Ref e) {
  return e->kind == K_CONST && e->bytes->size == (size_t)dtype_bytes(dtype_of(e));
}

int rank_of(Ref e) {
  Ref dims = dims_of(e), type = type_part(e);
  if (dims) return dims->n;
  return type->kind == K_TENSOR_TYPE || type->kind == K_SHAPE_TYPE ? (int)type->i : -1;
}

DType dtype_of(Ref e) { return type_part(e)->dtype; }
bool is_tensor(Ref e) { return e->kind == K_BUFFER || type_part(e)->kind == K_TENSOR_TYPE; }

bool is_static(Ref dims) {
  if (!dims) return false;
  EACH (dim, dims)
    if (dim->kind != K_INT) return false;
  return true;
}

int64_t element_count(Ctx *c, Ref static_dims) {
  int64_t count = 1;
  check_extents(c, static_dims);
  EACH (dim, static_dims) count *= dim->i;
  return count;
}

Ref byte_size(Ctx *c, Ref tensor) {
  Ref dims = dims_of(tensor);
  Ref count = is_static(dims) ? i64(c, element_count(c, dims)) : product(c, dims);
  return simplify_dim(c, mul(c, count, i64(c, dtype_bytes(dtype_of(tensor)))));
}

static Verdict weaker(Verdict a, Verdict b) { return MIN(a, b); }

// For one property that each type may leave open.
static Verdict property_fits(bool actual_known, bool expected_known, bool agree) {
  return !expected_known ? YES : !actual_known ? MAYBE : agree ? YES : NO;
}

static Verdict shape_fits(Ctx *c, Ref actual, Ref expected) {
  const int rank = rank_of(actual), wanted = rank_of(expected);
  const Verdict ranks = property_fits(rank >= 0, wanted >= 0, rank == wanted);
  if (expected->kid[0] == NONE || expected->kid[0] == actual->kid[0]) return ranks;
  Ref dims = dims_of(actual), wanted_dims = dims_of(expected);
  return weaker(ranks, dims && wanted_dims ? shapes_equal(c, dims, wanted_dims) : MAYBE);
}

static Verdict all_fit(Ctx *c, Ref actual, Ref expected) {
  Verdict all = actual->n == expected->n ? YES : NO;
  for (int i = 0; all != NO && i < actual->n; i++)
    all = weaker(all, fits(c, actual->kid[i], expected->kid[i]));
  return all;
}

static Verdict function_fits(Ctx *c, Ref actual, Ref expected) {
  Ref params = actual->kid[FUNC_TYPE_PARAMS], wanted = expected->kid[FUNC_TYPE_PARAMS];
  if (params == NONE) return wanted == NONE && !expected->i ? YES : MAYBE;
  if (expected->i && !actual->i) return NO;
  Map solved = {0};
  if (wanted != NONE) solve_symbols(c, params, wanted, &solved);
  actual = substitute(c, actual, &solved);
  return weaker(wanted == NONE ? YES : all_fit(c, wanted, actual->kid[FUNC_TYPE_PARAMS]),
                fits(c, actual->kid[FUNC_TYPE_RESULT], expected->kid[FUNC_TYPE_RESULT]));
}

Verdict fits(Ctx *c, Ref actual, Ref expected) {
  if (actual == expected || expected->kind == K_ANY_TYPE) return YES;
  if (actual->kind == K_ANY_TYPE) return MAYBE;
  if (actual->kind != expected->kind || actual->kind == K_PRIM_TYPE) return NO;
  if (actual->kind == K_TUPLE_TYPE) return all_fit(c, actual, expected);
  if (actual->kind == K_FUNC_TYPE) return function_fits(c, actual, expected);
  const Verdict shape = shape_fits(c, actual, expected);
  if (actual->kind == K_SHAPE_TYPE) return shape;
  Ref device = actual->kid[TENSOR_VDEVICE], wanted = expected->kid[TENSOR_VDEVICE];
  return weaker(weaker(shape, property_fits(device != NONE, wanted != NONE, device == wanted)),
                property_fits(actual->dtype, expected->dtype, actual->dtype == expected->dtype));
}

static bool is_sequence(Ref e) {
  return e->kind == K_LIST || e->kind == K_TUPLE || e->kind == K_TUPLE_TYPE;
}

void solve_symbols(Ctx *c, Ref pattern, Ref actual, Map *solved) {
  pattern = type_part(pattern);
  actual = type_part(actual);
  if (pattern->kind == K_SYM) {
    const bool usable =
        has_trait(actual, SCALAR) && (actual->dtype == pattern->dtype ||
                                      (is_integer(actual->dtype) && is_integer(pattern->dtype)));
    if (usable && !map_get(solved, pattern))
      map_put(c, solved, pattern, cast(c, pattern->dtype, actual));
  } else if (is_sequence(pattern) && is_sequence(actual)) {
    for (int i = 0; pattern->n == actual->n && i < pattern->n; i++)
      solve_symbols(c, pattern->kid[i], actual->kid[i], solved);
  } else if (dims_of(pattern) && dims_of(actual)) {
    solve_symbols(c, dims_of(pattern), dims_of(actual), solved);
  }
}

static void collect_definable(Ctx *c, Ref e, Refs *found, Map *seen) {
  e = type_part(e);
  if (!(e->flags & HAS_VAR) || map_get(seen, e)) return;
  map_put(c, seen, e, e);
  if (e->kind == K_SYM)
    PUSH(c, found, e);
  else if (e->kind == K_CAST && e->kid[0]->kind == K_SYM && is_integer(e->kid[0]->dtype))
    collect_definable(c, e->kid[0], found, seen);
  else if (is_sequence(e) || e->kind == K_BUFFER)
    EACH (part, e) collect_definable(c, part, found, seen);
  else if ((e->kind == K_TENSOR_TYPE || e->kind == K_SHAPE_TYPE) && e->kid[0]->kind == K_LIST)
    collect_definable(c, e->kid[0], found, seen);
}

Ref definable_symbols(Ctx *c, Ref e) {
  Refs found = {0};
  collect_definable(c, e, &found, &(Map){0});
  return list_of(c, &found);
}

static Ref forget_step(Ctx *c, Ref type, void *gone) {
  if (!(type->flags & HAS_VAR) || type->kind == K_FUNC_TYPE) return type;
  if (type->kind == K_TUPLE_TYPE) return map_kids(c, type, forget_step, gone);
  EACH (var, used_vars(c, type)) {
    if (!map_get(gone, var)) continue;
    // The dimensions may outlive the variable that holds them.
    Ref dims = type->kid[0]->kind == K_VAR ? dims_of(type) : NULL;
    type = with_kid(c, with_i(c, type, rank_of(type)), 0, dims ? dims : NONE);
    return dims ? forget_step(c, type, gone) : type;
  }
  return type;
}

Ref forget_shapes(Ctx *c, Ref type, const Map *gone) { return forget_step(c, type, (Map *)gone); }

Ref common_type(Ctx *c, Ref a, Ref b) {
  if (fits(c, b, a) == YES) return a;
  if (fits(c, a, b) == YES) return b;
  if (a->kind != b->kind || a->n != b->n || a->kind == K_PRIM_TYPE) return any_type(c);
  if (a->kind == K_FUNC_TYPE) return func_type(c, NONE, any_type(c), false);
  if (a->kind == K_TUPLE_TYPE) {
    Refs fields = {0};
    EACH (field, a) PUSH(c, &fields, common_type(c, field, b->kid[field_at]));
    return tuple_type(c, fields.n, fields.at);
  }
  const int rank = rank_of(a) == rank_of(b) ? rank_of(a) : -1;
  if (a->kind == K_SHAPE_TYPE) return shape_type_ranked(c, rank);
  Ref shape = a->kid[0] != NONE && shape_fits(c, b, a) == YES ? a->kid[0] : NONE;
  Ref device = a->kid[TENSOR_VDEVICE] == b->kid[TENSOR_VDEVICE] ? a->kid[TENSOR_VDEVICE] : NONE;
  return node(c, K_TENSOR_TYPE, a->dtype == b->dtype ? a->dtype : VOID, rank, REFS(shape, device));
}
