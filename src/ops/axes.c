#include "ops/axes.h"

#include <ctype.h>

Ref axes_except(Ctx *c, int rank, Ref axes) {
  Refs rest = {0};
  for (int axis = 0; axis < rank; axis++)
    if (list_find(axes, i64(c, axis)) < 0) PUSH(c, &rest, i64(c, axis));
  return list_of(c, &rest);
}

Ref with_items(Ctx *c, Ref items, Ref positions, Ref values) {
  Refs result = {0};
  push_all(c, &result, items);
  EACH (position, positions) result.at[position->i] = values->kid[position_at];
  return list_of(c, &result);
}

Ref distinct_axes(const Call *k, Ref axes, int rank) {
  Refs seen = {0};
  EACH (given, axes) {
    if (given->kind != K_INT) refuse(k, "an axis must be a constant, not %s", show(k->c, given));
    Ref axis = i64(k->c, wrap_axis(k, given->i, rank));
    if (refs_find(&seen, axis) >= 0) refuse(k, "axis %d is given twice", (int)axis->i);
    PUSH(k->c, &seen, axis);
  }
  return list_of(k->c, &seen);
}

void require_rank(const Call *k, Ref tensor, int rank, const char *what) {
  if (rank_of(tensor) != rank)
    refuse(k, "%s must have %d dimensions, not %d", what, rank, rank_of(tensor));
}

void require_shape(Call *k, Ref dims, Ref expected, const char *what) {
  if (shapes_equal(k->c, dims, expected) == NO)
    refuse(k, "%s must have the shape %s, not %s", what, show(k->c, expected), show(k->c, dims));
  EACH (dim, dims) require_equal(k, dim, expected->kid[dim_at], what);
}

Ref as_index(const Call *k, Ref value) {
  if (!is_integer(value->dtype))
    WRONG_TYPE(k->c, refuse(k, "expected an integer, not %s", show(k->c, value)));
  return cast(k->c, I64, value);
}

Ref small_arg(const Call *k, const char *name) {
  Ref given = arg(k, name);
  EACH (value, given->kind == K_LIST ? given : LIST(k->c, given))
    if (value->i > INT32_MAX || value->i < INT32_MIN) refuse(k, "'%s' must fit in 32 bits", name);
  return given;
}

Ref as_sizes(Call *k, Ref values) {
  Refs sizes = {0};
  EACH (value, values) {
    Ref size = simplify_dim(k->c, as_index(k, value));
    require(k, EXPR(k->c, "$0 >= 0", size), "the size %s must not be negative", show(k->c, size));
    PUSH(k->c, &sizes, size);
  }
  return list_of(k->c, &sizes);
}

Stage reduction_stage(Call *k, const char *name, Ref shape, Ref axes, bool keep, Ref *source) {
  Ctx *c = k->c;
  Ref kept = axes_except(c, shape->n, axes);
  axes = axes_except(c, shape->n, kept);  // in memory order
  Stage s = stage(k, name,
                  keep ? with_items(c, shape, axes, list_repeat(c, i64(c, 1), axes->n))
                       : list_pick(c, shape, kept));
  Ref inner = reduce_axes(&s, list_pick(c, shape, axes));
  *source = with_items(c, keep ? s.at : with_items(c, shape, kept, s.at), axes, inner);
  return s;
}

Kind combiner_for(Kind combiner, DType dtype) {
  if (!is_bool(dtype)) return combiner;
  return combiner == K_ADD || combiner == K_MAX ? K_OR : K_AND;
}

Ref copy_stage(Call *k, Ref x) {
  Stage s = stage(k, "copy", dims_of(x));
  return yield(&s, load(k->c, x, s.at));
}

Ref fill_stage(Call *k, const char *name, Ref shape, Ref value) {
  Stage s = stage(k, name, shape);
  return yield(&s, value);
}

// The shortest non-empty runs at the heads of two shapes that provably hold as many elements as
// each other; failing that, the whole of both.
static void match_heads(Ctx *c, Ref a, Ref b, int *a_end, int *b_end) {
  for (*a_end = 1; *a_end <= a->n; ++*a_end) {
    Ref size = product(c, list_slice(c, a, 0, *a_end));
    for (*b_end = 1; *b_end <= b->n; ++*b_end)
      if (dims_equal(c, size, product(c, list_slice(c, b, 0, *b_end))) == YES) return;
  }
  *a_end = a->n;
  *b_end = b->n;
}

static Ref axes_not_one(Ctx *c, Ref shape) {
  Refs axes = {0};
  EACH (dim, shape)
    if (!is_int(dim, 1)) PUSH(c, &axes, i64(c, dim_at));
  return list_of(c, &axes);
}

// Dimensions are regrouped run by run, so that an index is divided only where dimensions merge.
Ref reshape_stage(Call *k, Ref x, Ref shape) {
  Ctx *c = k->c;
  Stage s = stage(k, "reshape", shape);
  Ref from_axes = axes_not_one(c, dims_of(x)), to_axes = axes_not_one(c, shape);
  Ref from = list_pick(c, dims_of(x), from_axes), to = list_pick(c, shape, to_axes);
  Ref at = list_pick(c, s.at, to_axes);
  Refs source = {0};
  while (from->n) {
    int n_from = 0, n_to = 0;
    match_heads(c, from, to, &n_from, &n_to);
    Ref position = ravel(c, list_slice(c, to, 0, n_to), list_slice(c, at, 0, n_to));
    push_all(c, &source, unravel(c, list_slice(c, from, 0, n_from), position));
    from = list_slice(c, from, n_from, from->n);
    to = list_slice(c, to, n_to, to->n);
    at = list_slice(c, at, n_to, at->n);
  }
  Ref origin = list_repeat(c, i64(c, 0), rank_of(x));
  return yield(&s, load(c, x, with_items(c, origin, from_axes, list_of(c, &source))));
}

Ref flat_stage(Call *k, Ref x) {
  return rank_of(x) == 1 ? x : reshape_stage(k, x, LIST(k->c, product(k->c, dims_of(x))));
}

Ref emit_widened(Builder *b, Ref x) {
  return is_narrow_float(dtype_of(x)) ? emit_converted(b, x, F32) : x;
}

Ref emit_converted(Builder *b, Ref x, DType dtype) {
  return dtype_of(x) == dtype ? x : OP(b, "astype", x, dtype_node(b->c, dtype));
}

void complete_out_layout(Call *k) {
  if (!has_arg(k, "out_layout"))
    set_arg(k, "out_layout", arg(k, has_arg(k, "layout") ? "layout" : "data_layout"));
}

Ref layout_axes(const Call *k, const char *name, int rank, const char *letters) {
  const char *layout = arg_str(k, name);
  Text axes = {0};
  for (const char *p = layout; *p; p++) {
    if (isdigit((unsigned char)*p)) continue;
    if (!isalpha((unsigned char)*p) || strchr(p + 1, *p)) refuse(k, "'%s' is not a layout", layout);
    put_bytes(k->c, &axes, p, 1);
  }
  if (axes.n != (size_t)rank)
    refuse(k, "the layout '%s' does not suit a tensor of %d dimensions", layout, rank);
  Refs positions = {0};
  for (const char *p = letters; *p; p++) {
    const char *found = strchr(text_of(&axes), *p);
    if (!found) refuse(k, "the layout '%s' has no axis %c", layout, *p);
    if (strchr("DHW", *p) && strchr(layout, tolower(*p)))
      refuse(k, "the layout '%s' splits the axis %c", layout, *p);
    PUSH(k->c, &positions, i64(k->c, found - text_of(&axes)));
  }
  return list_of(k->c, &positions);
}

bool ranks_known(const Call *k) {
  EACH (type, find_all(k->c, k->args, K_TENSOR_TYPE))
    if (rank_of(type) < 0) return false;
  return true;
}

Ref type_of_first(Call *k) { return type_of(k->c, input(k, 0)); }

Ref checked_type_of_first(Call *k) { return ranks_known(k) ? NULL : type_of_first(k); }

Ref infer_along_axis(Call *k) {
  if (rank_of(input(k, 0)) >= 0) arg_axis(k, "axis");
  return type_of_first(k);
}

Ref retyped(Ctx *c, Ref type, DType dtype) {
  return node(c, K_TENSOR_TYPE, dtype, type->i, type->n, type->kid);
}

Ref type_shaped_by(Ctx *c, DType dtype, Ref shape) {
  if (shape->kind != K_VAR) return tensor_type(c, dtype, dims_of(shape));
  return with_kid(c, tensor_type_ranked(c, dtype, rank_of(shape)), TENSOR_SHAPE, shape);
}

int arg_enum(const Call *k, const char *name, const char *const *spellings, int n) {
  Text choices = {0};
  for (int i = 0; i < n; i++) put(k->c, &choices, "%s%s", i ? "|" : "", spellings[i]);
  return arg_choice(k, name, text_of(&choices));
}
