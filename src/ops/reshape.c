// Operators that change a tensor's shape or the order of its elements.
#include "ops/axes.h"
#include "ops/gradient/gradient.h"

// What is left of the elements of `from` beside the dimensions `others`. Those in both cancel.
static Ref remaining_dim(const Call *k, Ref from, Ref others) {
  Ctx *c = k->c;
  Ref divisor = i64(c, 1);
  EACH (dim, others) {
    if (is_int(simplify_dim(c, dim), 0)) refuse(k, "-1 is ambiguous beside a dimension of 0");
    const int shared = list_find(from, dim);
    if (shared >= 0)
      from = list_drop(c, from, shared);
    else
      divisor = simplify_dim(c, mul(c, divisor, dim));
  }
  Ref size = simplify_dim(c, product(c, from)), quotient = divide_exactly(c, size, divisor);
  return quotient ? quotient : floordiv(c, size, divisor);
}

// The shape argument with a -1 worked out. A 0 copies the operand's dimension, unless the operand
// is known to be empty. NULL if that takes dimensions which are not known.
static Ref resolve_shape(Call *k) {
  Ctx *c = k->c;
  Ref from = dims_of(input(k, 0)), to = dims_of(input(k, 1));
  Ref size = from ? simplify_dim(c, product(c, from)) : NULL;
  const bool has_rest = list_find(to, i64(c, -1)) >= 0;
  int rest = -1;
  EACH (dim, to) {
    if (is_int(dim, -1)) {
      if (rest >= 0) refuse(k, "only one dimension can be -1");
      rest = dim_at;
    } else if (is_int(dim, 0) && from && dim_at < from->n && (has_rest || !is_int(size, 0))) {
      to = with_kid(c, to, dim_at, from->kid[dim_at]);
    }
  }
  if (rest >= 0) {
    if (!from) return NULL;
    to = with_kid(c, to, rest, remaining_dim(k, from, list_drop(c, to, rest)));
  }
  to = as_sizes(k, to);
  if (from)
    require(k, EXPR(c, "$0 == $1", size, product(c, to)), "cannot reshape %s to %s", show(c, from),
            show(c, dims_of(input(k, 1))));
  return to;
}

static void complete_reshape(Call *k) {
  Ref shape = input(k, 1);
  if (shape->kind != K_SHAPE || !is_tensor(input(k, 0))) return;
  if (list_find(dims_of(shape), i64(k->c, -1)) < 0 && list_find(dims_of(shape), i64(k->c, 0)) < 0)
    return;
  Ref dims = resolve_shape(k);
  if (dims) set_arg(k, "shape", shape_value(k->c, dims));
}

static Ref lower_reshape(Call *k) { return reshape_stage(k, input(k, 0), resolve_shape(k)); }

static Ref infer_reshape(Call *k) {
  const DType dtype = dtype_of(input(k, 0));
  if (!dims_of(input(k, 1))) return type_shaped_by(k->c, dtype, input(k, 1));
  Ref dims = resolve_shape(k);
  return dims ? tensor_type(k->c, dtype, dims)
              : tensor_type_ranked(k->c, dtype, rank_of(input(k, 1)));
}

static Ref reshape_first(Call *k, Ref dims) {
  return OP(k->b, "reshape", input(k, 0), shape_value(k->c, simplify_dim(k->c, dims)));
}

static Ref expand_flatten(Call *k) {
  return reshape_first(k, LIST(k->c, product(k->c, dims_of(input(k, 0)))));
}

static Ref expand_batch_flatten(Call *k) {
  Ref dims = dims_of(input(k, 0));
  if (dims->n < 2) refuse(k, "the data must have at least 2 dimensions");
  return reshape_first(k, LIST(k->c, dims->kid[0], product(k->c, list_drop(k->c, dims, 0))));
}

static Ref expand_expand_dims(Call *k) {
  Ctx *c = k->c;
  Ref dims = dims_of(input(k, 0));
  const int rank = dims->n + arg(k, "axis")->n;
  Ref old_axes = axes_except(c, rank, distinct_axes(k, arg(k, "axis"), rank));
  return reshape_first(k, with_items(c, list_repeat(c, i64(c, 1), rank), old_axes, dims));
}

// A named axis whose size is a constant other than 1 stays, as in PyTorch. The reshape checks that
// a symbolic one is 1.
static Ref expand_squeeze(Call *k) {
  Ctx *c = k->c;
  Ref axes = arg_axes(k, "axis");
  Refs kept = {0};
  EACH (dim, dims_of(input(k, 0))) {
    if (list_find(axes, i64(c, dim_at)) < 0 || dims_equal(c, dim, i64(c, 1)) == NO) {
      PUSH(c, &kept, dim);
    } else if (!has_arg(k, "axis") && !is_int(dim, 1)) {
      require(k, EXPR(c, "$0 != 1", dim), "the rank depends on whether %s is 1: name the axes",
              show(c, dim));
      PUSH(c, &kept, dim);
    }
  }
  return reshape_first(k, list_of(c, &kept));
}

static Ref infer_squeeze(Call *k) {
  if (has_arg(k, "axis") || is_static(dims_of(input(k, 0))) || !rank_of(input(k, 0))) return NULL;
  return tensor_type_ranked(k->c, dtype_of(input(k, 0)), -1);
}

static Ref lower_permute_dims(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0), axes = arg_axes(k, "axes");
  if (axes->n != rank_of(x)) refuse(k, "%d axes cannot order %d dimensions", axes->n, rank_of(x));
  if (!has_arg(k, "axes"))
    EACH (axis, axes) axes = with_kid(c, axes, axes->n - 1 - axis_at, axis);
  Stage s = stage(k, "transpose", list_pick(c, dims_of(x), axes));
  return yield(&s, load(c, x, with_items(c, s.at, distinct_axes(k, axes, axes->n), s.at)));
}

static void require_broadcast(Call *k, Ref from, Ref to) {
  Ctx *c = k->c;
  if (from->n > to->n) refuse(k, "cannot broadcast %s to %s", show(c, from), show(c, to));
  EACH (dim, from)
    require(k, EXPR(c, "$0 == 1 or $0 == $1", dim, to->kid[to->n - from->n + dim_at]),
            "cannot broadcast %s to %s", show(c, from), show(c, to));
}

static Ref lower_broadcast_to(Call *k) {
  Ref shape = as_sizes(k, dims_of(input(k, 1)));
  require_broadcast(k, dims_of(input(k, 0)), shape);
  Stage s = stage(k, "broadcast", shape);
  return yield(&s, load_broadcast(&s, input(k, 0)));
}

static Ref infer_shaped_by_second(Call *k) {
  if (rank_of(input(k, 0)) >= 0 && rank_of(input(k, 1)) >= 0) return NULL;
  if (is_tensor(input(k, 1)))
    return retyped(k->c, type_of(k->c, input(k, 1)), dtype_of(input(k, 0)));
  return type_shaped_by(k->c, dtype_of(input(k, 0)), input(k, 1));
}

// The reverse of a broadcast.
static Ref lower_collapse_sum(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0), from = dims_of(x), to = dims_of(input(k, 1));
  require_broadcast(k, to, from);
  Stage s = stage(k, "collapse", to);
  const int extra = from->n - to->n;
  Refs source = {0};
  EACH (dim, from) {
    Ref kept = dim_at < extra ? i64(c, 1) : to->kid[dim_at - extra];
    Ref at = dim_at < extra ? i64(c, 0) : s.at->kid[dim_at - extra];
    Ref extent = simplify_dim(c, choose(c, EXPR(c, "$0 == 1", kept), dim, i64(c, 1)));
    if (dims_equal(c, kept, dim) != YES && !is_int(extent, 1))
      at = add(c, at, reduce_axis(&s, extent));
    PUSH(c, &source, at);
  }
  return reduce(&s, combiner_for(K_ADD, dtype_of(x)), load(c, x, list_of(c, &source)));
}

static Ref lower_flip(Call *k) {
  Ctx *c = k->c;
  Stage s = stage(k, "flip", dims_of(input(k, 0)));
  const int axis = arg_axis(k, "axis");
  Ref mirrored = EXPR(c, "$0 - 1 - $1", s.shape->kid[axis], s.at->kid[axis]);
  return yield(&s, load(c, input(k, 0), with_kid(c, s.at, axis, mirrored)));
}

static Ref lower_reverse_sequence(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0), lengths = input(k, 1);
  const int time = arg_axis(k, "seq_axis"), batch = arg_axis(k, "batch_axis");
  if (time == batch) refuse(k, "seq_axis and batch_axis must differ");
  require_equal(k, dim_at(lengths, 0), dim_at(x, batch), "the number of sequences");
  Stage s = stage(k, "reverse", dims_of(x));
  Ref length = EXPR(c, "min(int64($0[$1]), $2)", lengths, s.at->kid[batch], dim_at(x, time));
  Ref step = EXPR(c, "select($0 < $1, $1 - 1 - $0, $0)", s.at->kid[time], length);
  return yield(&s, load(c, x, with_kid(c, s.at, time, step)));
}

static Ref lower_repeat(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0), times = as_sizes(k, LIST(c, small_arg(k, "repeats")))->kid[0];
  if (!has_arg(k, "axis")) x = flat_stage(k, x);
  const int axis = has_arg(k, "axis") ? arg_axis(k, "axis") : 0;
  Stage s = stage(k, "repeat", with_kid(c, dims_of(x), axis, mul(c, dim_at(x, axis), times)));
  Ref source = floordiv(c, s.at->kid[axis], max_of(c, times, i64(c, 1)));
  return yield(&s, load(c, x, with_kid(c, s.at, axis, source)));
}

static Ref lower_tile(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0), times = as_sizes(k, small_arg(k, "repeats"));
  const int rank = MAX(rank_of(x), times->n), extra = rank - rank_of(x);
  times = list_join(c, list_repeat(c, i64(c, 1), rank - times->n), times);
  Refs shape = {0}, source = {0};
  EACH (n, times) PUSH(c, &shape, n_at < extra ? n : mul(c, dim_at(x, n_at - extra), n));
  Stage s = stage(k, "tile", list_of(c, &shape));
  EACH (dim, dims_of(x)) {
    Ref at = s.at->kid[dim_at + extra];
    PUSH(c, &source,
         is_int(times->kid[dim_at + extra], 1) || is_int(dim, 0) ? at : floormod(c, at, dim));
  }
  return yield(&s, load(c, x, list_of(c, &source)));
}

static Ref lower_pixel_shuffle(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0), r = arg(k, "upscale_factor");
  const int lead = rank_of(x) - 3;
  if (lead < 0) refuse(k, "the data must have at least 3 dimensions");
  if (r->i < 1 || r->i > INT32_MAX) refuse(k, "upscale_factor must be positive");
  require(k, EXPR(c, "$0 % ($1 * $1) == 0", dim_at(x, lead), r),
          "the channels must be a multiple of upscale_factor squared");
  Ref axes = INTS(c, lead, lead + 1, lead + 2);
  Ref image = LIST(c, floordiv(c, dim_at(x, lead), mul(c, r, r)), mul(c, dim_at(x, lead + 1), r),
                   mul(c, dim_at(x, lead + 2), r));
  Stage s = stage(k, "pixel_shuffle", with_items(c, dims_of(x), axes, image));
  const Ref *at = s.at->kid + lead;
  Ref group = at[0], row = at[1], column = at[2];
  Ref channel = EXPR(c, "(group * r + row % r) * r + column % r", group, row, column, r);
  Ref source = LIST(c, channel, floordiv(c, at[1], r), floordiv(c, at[2], r));
  return yield(&s, load(c, x, with_items(c, s.at, axes, source)));
}

// One more than the greatest value of `index` while each of `vars` stays below its extent.
static Ref index_extent(Call *k, Ref index, Ref vars, Ref extents) {
  Ctx *c = k->c;
  if (list_find(vars, index) >= 0) return extents->kid[list_find(vars, index)];
  if (!(index->flags & HAS_VAR)) return add(c, index, i64(c, 1));
  Ref a = index->n == 2 ? index->kid[LEFT] : NONE, b = index->n == 2 ? index->kid[RIGHT] : NONE;
  switch (index->kind) {
    case K_FLOORMOD:
      return b;
    case K_FLOORDIV:
      return ceildiv(c, index_extent(k, a, vars, extents), b);
    case K_ADD:
    case K_MUL: {
      Ref top = arith(c, index->kind, EXPR(c, "$0 - 1", index_extent(k, a, vars, extents)),
                      EXPR(c, "$0 - 1", index_extent(k, b, vars, extents)));
      return add(c, top, i64(c, 1));
    }
    default: {
      Facts facts = {.sizes = true};
      EACH (var, vars) assume_range(c, &facts, var, extents->kid[var_at]);
      const Interval range = bounds_of(c, &facts, index);
      if (index->kind == K_SYM) return add(c, index, i64(c, 1));
      if (range.hi == INT64_MAX) refuse(k, "cannot work out the range of %s", show(c, index));
      return i64(c, range.hi + 1);
    }
  }
}

// Written as a scatter, so the map needs no inverse.
static Ref lower_layout_transform(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0), map = arg(k, "index_map");
  if (map->kind != K_INDEX_MAP) refuse(k, "index_map must be a lambda");
  require_rank(k, x, map->kid[INDEX_MAP_VARS]->n, "the operand of this index_map");
  Stage s = stage(k, "layout_transform", dims_of(x));
  Refs shape = {0}, target = {0};
  Map own = {0};
  EACH (var, map->kid[INDEX_MAP_VARS])
    map_put(c, &own, var, cast(c, var->dtype, s.at->kid[var_at]));
  EACH (given, map->kid[INDEX_MAP_INDICES]) {
    Ref index = widen_index(c, as_index(k, substitute(c, given, &own)));
    PUSH(c, &shape, simplify_dim(c, index_extent(k, index, s.at, s.shape)));
    PUSH(c, &target, index);
  }
  Ref dims = list_of(c, &shape);
  Ref filler = has_arg(k, "pad_value") ? arg(k, "pad_value") : i64(c, 0);
  s.target = dims_equal(c, product(c, dims), product(c, s.shape)) == YES
                 ? temporary(k, "transformed", dtype_of(x), dims)
                 : fill_stage(k, "padding", dims, cast(c, dtype_of(x), filler));
  s.target_at = list_of(c, &target);
  EACH (index, s.target_at)
    s.target_at =
        with_kid(c, s.target_at, index_at, INTRIN(c, I_CHECKED, index, dims->kid[index_at]));
  return yield(&s, load(c, x, s.at));
}

static void complete_layout_transform(Call *k) {
  Ref x = input(k, 0), filler = arg(k, "pad_value");
  if (is_literal(filler) && is_tensor(x) && dtype_of(x))
    set_arg(k, "pad_value", cast(k->c, dtype_of(x), filler));
}

static const Op rows[] = {
    {"reshape", "x: tensor, shape: shape", .lower = lower_reshape, .infer = infer_reshape,
     .complete = complete_reshape, .flags = MOVES, .gradient = reshape_gradient},
    {"flatten", "x: tensor", .expand = expand_flatten, .flags = MOVES},
    {"nn.batch_flatten", "data: tensor", .expand = expand_batch_flatten, .flags = MOVES},
    {"expand_dims", "x: tensor, axis: ints", .expand = expand_expand_dims, .flags = MOVES,
     .gradient = reshape_gradient},
    {"squeeze", "x: tensor, axis: axes = None", .expand = expand_squeeze, .infer = infer_squeeze,
     .flags = MOVES, .order = DROPS_AXES},
    {"permute_dims", "x: tensor, axes: axes = None", .lower = lower_permute_dims, .flags = MOVES,
     .gradient = permute_dims_gradient},
    {"broadcast_to", "x: tensor, shape: shape", .lower = lower_broadcast_to,
     .infer = infer_shaped_by_second, .flags = MOVES, .gradient = identity_gradient},
    {"collapse_sum_to", "data: tensor, shape: shape", .lower = lower_collapse_sum,
     .infer = infer_shaped_by_second, .gradient = collapse_sum_gradient},
    {"collapse_sum_like", "data: tensor, collapse_target: tensor", .lower = lower_collapse_sum,
     .infer = infer_shaped_by_second, .gradient = collapse_sum_gradient},
    {"flip", "data: tensor, axis: axis", .lower = lower_flip, .flags = MOVES, .order = BY_AXES,
     .gradient = same_call_gradient},
    {"reverse_sequence",
     "data: tensor, seq_lengths: integer[1], seq_axis: axis = 1, batch_axis: axis = 0",
     .lower = lower_reverse_sequence, .flags = MOVES},
    {"repeat", "data: tensor, repeats: int, axis: axis = None", .lower = lower_repeat,
     .flags = MOVES, .order = BY_AXES, .gradient = repeat_gradient},
    {"tile", "data: tensor, repeats: ints", .lower = lower_tile, .flags = MOVES, .order = PER_AXIS,
     .gradient = tile_gradient},
    {"nn.pixel_shuffle", "data: tensor, upscale_factor: int", .lower = lower_pixel_shuffle,
     .flags = MOVES},
    {"layout_transform", "x: tensor, index_map: attr, pad_value: prim = None",
     .lower = lower_layout_transform, .complete = complete_layout_transform, .flags = MOVES},
};
const OpTable reshape_ops = {rows, COUNT(rows)};
