// Operators that cut tensors apart, join them and pad them.
#include "ir/op/lower.h"
#include "ops/axes.h"
#include "ops/gradient/gradient.h"

static Ref first_of_several(const Call *k, Ref tensors) {
  if (!tensors->n) refuse(k, "expected at least one tensor");
  EACH (x, tensors) require_same_dtype(k, tensors->kid[0], x);
  return tensors->kid[0];
}

// One stage per operand writes its own part of the result.
static Ref lower_concat(Call *k) {
  Ctx *c = k->c;
  Ref parts = input(k, 0);
  if (!has_arg(k, "axis"))
    EACH (x, parts) parts = with_kid(c, parts, x_at, flat_stage(k, x));
  Ref shape = dims_of(first_of_several(k, parts));
  const int axis = wrap_axis(k, has_arg(k, "axis") ? arg_int(k, "axis") : 0, shape->n);
  Ref total = i64(c, 0), offset = total;
  EACH (x, parts) {
    require_rank(k, x, shape->n, "every tensor");
    require_shape(k, dims_of(x), with_kid(c, shape, axis, dim_at(x, axis)), "each tensor");
    total = simplify_dim(c, add(c, total, dim_at(x, axis)));
  }
  Ref result = temporary(k, "concat", dtype_of(parts->kid[0]), with_kid(c, shape, axis, total));
  EACH (x, parts) {
    Stage s = stage(k, "concat", with_kid(c, shape, axis, dim_at(x, axis)));
    s.target = result;
    s.target_at = with_kid(c, s.at, axis, add(c, s.at->kid[axis], offset));
    yield(&s, load(c, x, s.at));
    offset = simplify_dim(c, add(c, offset, dim_at(x, axis)));
  }
  return result;
}

static Ref expand_stack(Call *k) {
  Ctx *c = k->c;
  Ref axis = has_arg(k, "axis") ? arg(k, "axis") : i64(c, 0);
  Refs parts = {0};
  for (int i = 0; i < type_of_first(k)->n; i++) {
    Ref part = emit_item(k->b, input(k, 0), i);
    PUSH(c, &parts, OP(k->b, "expand_dims", part, axis));
  }
  return OP(k->b, "concat", tuple(c, parts.n, parts.at), axis);
}

static Ref lower_meshgrid(Call *k) {
  Ctx *c = k->c;
  Ref lines = input(k, 0), axes = all_axes(c, lines->n);
  first_of_several(k, lines);
  if (has_arg(k, "indexing") && arg_choice(k, "indexing", "ij|xy") && lines->n > 1)
    axes = with_items(c, axes, INTS(c, 0, 1), INTS(c, 1, 0));
  Refs lengths = {0}, grids = {0};
  EACH (line, lines) {
    require_rank(k, line, 1, "every tensor");
    PUSH(c, &lengths, dim_at(line, 0));
  }
  EACH (line, lines) {
    Stage s = stage(k, "meshgrid", list_pick(c, list_of(c, &lengths), axes));
    PUSH(c, &grids, yield(&s, load(c, line, LIST(c, s.at->kid[axes->kid[line_at]->i]))));
  }
  return tuple(c, grids.n, grids.at);
}

typedef struct {
  Ref first, length;
} Span;

// Python's rule for a bound of a slice.
static Ref clamp_bound(Ctx *c, Ref bound, Ref extent, Ref step) {
  const int64_t far = INT64_C(1) << 62;  // "to the end", and too large to do arithmetic on
  Ref low = EXPR(c, "select($0 < 0, int64(-1), int64(0))", step), high = add(c, extent, low);
  if (bound->kind == K_INT && (bound->i >= far || bound->i <= -far))
    return bound->i > 0 ? high : low;
  return EXPR(c, "select(bound < 0, max(bound + extent, low), min(bound, high))", bound, extent,
              low, high);
}

static Ref steps_between(Ctx *c, Ref begin, Ref end, Ref step) {
  if (step->kind == K_INT) step = i64(c, MAX(MIN(step->i, INT64_C(1) << 62), -(INT64_C(1) << 62)));
  return choose(c, EXPR(c, "$0 < 0", step), ceildiv(c, sub(c, begin, end), EXPR(c, "-$0", step)),
                ceildiv(c, sub(c, end, begin), step));
}

static Span clamped_span(Ctx *c, Ref begin, Ref end, Ref step, Ref extent) {
  begin = clamp_bound(c, begin, extent, step);
  end = clamp_bound(c, end, extent, step);
  return (Span){begin, max_of(c, steps_between(c, begin, end, step), i64(c, 0))};
}

static Span slice_span(Call *k, Ref begin, Ref end, Ref step, Ref extent, bool inside) {
  Ctx *c = k->c;
  require(k, EXPR(c, "$0 != 0", step), "a stride must not be 0");
  Span span = clamped_span(c, begin, end, step, extent);
  if (inside) {
    span = (Span){EXPR(c, "select($0 < 0, $0 + $1, $0)", begin, extent),
                  steps_between(c, begin, end, step)};
    Ref last = EXPR(c, "$0 + ($1 - 1) * $2", span.first, span.length, step);
    require(k,
            EXPR(c,
                 "length == 0 or (length > 0 and 0 <= first and first < extent and 0 <= last and "
                 "last < extent)",
                 span.length, span.first, last, extent),
            "assume_inbound is set, but the slice leaves the tensor");
  }
  return (Span){simplify_dim(c, span.first), simplify_dim(c, span.length)};
}

static void check_slice_lengths(Call *k) {
  static const char *const names[] = {"begin", "end", "strides"};
  Ref axes = type_of(k->c, arg(k, "axes"));
  for (int i = 0; i < COUNT(names); i++) {
    Ref bounds = type_of(k->c, arg(k, names[i]));
    if (bounds->kind == K_TUPLE_TYPE && bounds->n != axes->n)
      refuse(k, "axes, begin, end and strides must have the same length");
  }
}

static Ref lower_strided_slice(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0), shape = dims_of(x), axes = distinct_axes(k, arg(k, "axes"), shape->n);
  Ref begin = arg(k, "begin"), end = arg(k, "end");
  Ref steps = has_arg(k, "strides") ? arg(k, "strides") : list_repeat(c, i64(c, 1), axes->n);
  check_slice_lengths(k);
  Refs firsts = {0}, lengths = {0}, source = {0};
  EACH (axis, axes) {
    const Span span = slice_span(k, as_index(k, begin->kid[axis_at]),
                                 as_index(k, end->kid[axis_at]), as_index(k, steps->kid[axis_at]),
                                 shape->kid[axis->i], arg_int(k, "assume_inbound"));
    PUSH(c, &firsts, span.first);
    PUSH(c, &lengths, span.length);
  }
  Stage s = stage(k, "slice", with_items(c, shape, axes, list_of(c, &lengths)));
  EACH (at, list_pick(c, s.at, axes))
    PUSH(c, &source, add(c, mul(c, at, as_index(k, steps->kid[at_at])), firsts.at[at_at]));
  return yield(&s, load(c, x, with_items(c, s.at, axes, list_of(c, &source))));
}

// As in TVM, known dimensions are spelt out even if the slice takes all of a variable's shape.
static Ref infer_strided_slice(Call *k) {
  Ref type = derived_type(k);
  return dims_of(type) ? tensor_type(k->c, type->dtype, dims_of(type)) : type;
}

// The span along one axis, from operands 1 to 3: the tensors begin, end and strides. A stride is
// brought within the extent, so that no arithmetic overflows, and one of 0 is an error.
static Span dynamic_span(Call *k, int axis, Ref extent, Ref *step) {
  Ctx *c = k->c;
  Ref given[3];
  for (int i = 0; i < 3; i++) {
    Ref bounds = input(k, i + 1);
    given[i] = EXPR(c, "max(min(int64($0[$1]), $2 + 1), -$2 - 1)", bounds, i64(c, axis), extent);
  }
  *step = given[2];
  Span span = clamped_span(c, given[0], given[1], given[2], extent);
  span.length =
      add(c, span.length, INTRIN(c, I_CHECKED, EXPR(c, "int64($0 == 0)", *step), i64(c, 1)));
  return span;
}

static Ref lower_dynamic_slice_shape(Call *k) {
  Ctx *c = k->c;
  Ref dims = dims_of(input(k, 0)), step = NULL;
  for (int i = 1; i <= 3; i++)
    require_equal(k, dim_at(input(k, i), 0), i64(c, dims->n),
                  "the length of begin, end and strides");
  Ref result = temporary(k, "lengths", I64, INTS(c, dims->n));
  EACH (dim, dims) {
    Stage s = stage(k, "length", empty_list(c));
    s.target = result;
    s.target_at = INTS(c, dim_at);
    yield(&s, dynamic_span(k, dim_at, dim, &step).length);
  }
  return result;
}

static Ref lower_dynamic_slice(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0), step = NULL;
  require_rank(k, arg(k, "shape"), rank_of(x), "the shape");
  Stage s = stage(k, "slice", dims_of(arg(k, "shape")));
  Refs source = {0};
  EACH (dim, dims_of(x)) {
    Ref first = dynamic_span(k, dim_at, dim, &step).first;
    PUSH(c, &source, data_index(&s, add(c, first, mul(c, s.at->kid[dim_at], step)), dim));
  }
  return yield(&s, load(c, x, list_of(c, &source)));
}

static Ref expand_dynamic_strided_slice(Call *k) {
  Ref x = input(k, 0), begin = input(k, 1), end = input(k, 2), steps = input(k, 3);
  Ref lengths = OP(k->b, "relaxc.dynamic_slice_shape", x, begin, end, steps);
  Ref shape = emit_shaped(k->b, OP(k->b, "tensor_to_shape", lengths));
  return OP(k->b, "relaxc.dynamic_slice", x, begin, end, steps, shape_value(k->c, dims_of(shape)));
}

static Ref infer_same_rank(Call *k) {
  return tensor_type_ranked(k->c, dtype_of(input(k, 0)), rank_of(input(k, 0)));
}

enum { MAX_SECTIONS = 1 << 16 };

static int count_sections(const Call *k) {
  Ref cuts = arg(k, "indices_or_sections");
  if (cuts->kind == K_LIST || cuts->kind == K_TUPLE) return cuts->n + 1;
  if (cuts->kind != K_INT)
    WRONG_TYPE(k->c,
               refuse(k, "expected a list of indices or a constant number of sections, not %s",
                      show(k->c, cuts)));
  if (cuts->i < 1 || cuts->i > MAX_SECTIONS)
    refuse(k, "expected a list of indices, or a number of sections from 1 to %d", MAX_SECTIONS);
  return (int)cuts->i;
}

static void complete_split(Call *k) { count_sections(k); }

static Ref expand_split(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0), cuts = arg(k, "indices_or_sections"), begin = i64(c, 0);
  const int axis = arg_axis(k, "axis"), n = count_sections(k);
  Ref extent = dim_at(x, axis), section = ceildiv(c, extent, i64(c, n));
  // Equal sections of a symbolic extent are checked at run time, and so keep simple sizes.
  const bool inside = cuts->kind == K_INT && extent->kind != K_INT;
  Refs parts = {0};
  for (int i = 0; i < n; i++) {
    Ref end = i == n - 1            ? extent
              : cuts->kind == K_INT ? simplify_dim(c, mul(c, section, i64(c, i + 1)))
                                    : max_of(c, as_index(k, cuts->kid[i]), i64(c, 0));
    PUSH(c, &parts,
         OP(k->b, "strided_slice", x, INTS(c, axis), LIST(c, begin), LIST(c, end), NONE,
            boolean(c, inside)));
    begin = end;
  }
  return n == 1 ? x : tuple(c, parts.n, parts.at);
}

static Ref infer_split(Call *k) {
  if (rank_of(input(k, 0)) >= 0) return NULL;
  Ref parts = list_repeat(k->c, infer_same_rank(k), count_sections(k));
  return parts->n == 1 ? type_of_first(k) : tuple_type(k->c, parts->n, parts->kid);
}

static Ref lower_slice_scatter(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0), part = input(k, 1), step = as_index(k, arg(k, "step"));
  const int axis = arg_axis(k, "axis");
  require_same_dtype(k, x, part);
  const Span span = slice_span(k, as_index(k, arg(k, "start")), as_index(k, arg(k, "end")), step,
                               dim_at(x, axis), false);
  require_shape(k, dims_of(part), with_kid(c, dims_of(x), axis, span.length), "src");
  Ref result = copy_stage(k, x);
  Stage s = stage(k, "slice_scatter", dims_of(part));
  s.target = result;
  s.target_at = with_kid(c, s.at, axis, add(c, mul(c, s.at->kid[axis], step), span.first));
  return yield(&s, load(c, part, s.at));
}

// Writes the margins of the last axis apart from its middle, which is then a plain copy of rows.
static Ref pad_rows_in_parts(const Stage *whole, Ref source, Ref before, Ref after) {
  Call *k = whole->k;
  Ctx *c = k->c;
  Ref x = input(k, 0), result = temporary(k, "pad", dtype_of(x), whole->shape), start = i64(c, 0);
  const int last = rank_of(x) - 1;
  EACH (length, LIST(c, before, dim_at(x, last), after)) {
    Stage s = stage(k, "pad", with_kid(c, whole->shape, last, length));
    s.target = result;
    s.target_at = with_kid(c, s.at, last, add(c, start, last_of(s.at)));
    Ref from = substitute_all(c, source, whole->at, s.target_at);
    if (!is_int(length, 0))
      yield(&s, load(c, x, length_at == 1 ? with_kid(c, from, last, last_of(s.at)) : from));
    start = add(c, start, length);
  }
  return result;
}

static Ref lower_pad(Call *k) {
  enum { CONSTANT, REFLECT, REPLICATE, CIRCULAR };
  Ctx *c = k->c;
  Ref x = input(k, 0), widths = small_arg(k, "pad_width");
  const int mode = ARG_ENUM(k, "pad_mode", [CONSTANT] = "constant", [REFLECT] = "reflect",
                            [REPLICATE] = "replicate", [CIRCULAR] = "circular");
  if (widths->n != 2 * rank_of(x))
    refuse(k, "pad_width must hold two numbers per dimension: %d, not %d", 2 * rank_of(x),
           widths->n);
  Refs shape = {0}, source = {0};
  EACH (dim, dims_of(x))
    PUSH(c, &shape, add(c, dim, add(c, widths->kid[2 * dim_at], widths->kid[2 * dim_at + 1])));
  Stage s = stage(k, "pad", as_sizes(k, list_of(c, &shape)));
  Ref inside = boolean(c, true);
  EACH (dim, dims_of(x)) {
    Ref before = widths->kid[2 * dim_at], after = widths->kid[2 * dim_at + 1];
    Ref at = sub(c, s.at->kid[dim_at], before);
    if (mode == CONSTANT) {
      if (before->i > 0) inside = both(c, inside, EXPR(c, "$0 >= 0", at));
      if (after->i > 0) inside = both(c, inside, EXPR(c, "$0 < $1", at, dim));
    } else if (before->i > 0 || after->i > 0) {
      require(k, EXPR(c, "$0 > 0", dim), "an empty dimension can only be padded with a constant");
      Ref last = EXPR(c, "$0 - 1", dim);
      const bool one_bounce = dims_hold(c, EXPR(c, "max($0, $1) < $2", before, after, dim)) == YES;
      at = mode == REPLICATE  ? EXPR(c, "max(min($0, $1), 0)", at, last)
           : mode == CIRCULAR ? floormod(c, at, dim)
           : one_bounce       ? EXPR(c, "min(max($0, -$0), 2 * $1 - $0)", at, last)
                              : EXPR(c, "$1 - abs($0 % max(2 * $1, 1) - $1)", at, last);
    }
    PUSH(c, &source, at);
  }
  Ref before = rank_of(x) ? widths->kid[widths->n - 2] : NULL;
  if (mode != CONSTANT && before && before->i >= 0 && last_of(widths)->i >= 0 &&
      before->i + last_of(widths)->i > 0)
    return pad_rows_in_parts(&s, list_of(c, &source), before, last_of(widths));
  return yield(&s, if_then_else(c, inside, load(c, x, list_of(c, &source)),
                                number(c, dtype_of(x), arg_float(k, "pad_value"))));
}

#define DYNAMIC_SLICE "x: tensor, begin: integer[1], end: integer[1], strides: integer[1]"

static const Op rows[] = {
    {"concat", "tensors: tensors, axis: int | None = 0", .lower = lower_concat, .flags = MOVES,
     .order = BY_AXES, .gradient = concat_gradient},
    {"stack", "tensors: tensors, axis: int | None = 0", .expand = expand_stack, .flags = MOVES},
    {"meshgrid", "tensors: tensors, indexing: str | None = 'ij'", .lower = lower_meshgrid,
     .flags = MOVES},
    {"strided_slice",
     "x: tensor, axes: prims, begin: prims, end: prims, strides: prims = None, "
     "assume_inbound: bool = False",
     .lower = lower_strided_slice, .infer = infer_strided_slice, .complete = check_slice_lengths,
     .flags = MOVES, .order = BY_AXES, .gradient = strided_slice_gradient},
    {"dynamic_strided_slice", DYNAMIC_SLICE, .expand = expand_dynamic_strided_slice,
     .infer = infer_same_rank, .flags = MOVES},
    {"relaxc.dynamic_slice_shape", DYNAMIC_SLICE, .lower = lower_dynamic_slice_shape,
     .flags = MOVES},
    {"relaxc.dynamic_slice", DYNAMIC_SLICE ", shape: shape", .lower = lower_dynamic_slice,
     .flags = MOVES},
    {"split", "x: tensor, indices_or_sections: attr, axis: axis = 0", .expand = expand_split,
     .infer = infer_split, .complete = complete_split, .flags = MOVES, .order = BY_AXES,
     .gradient = split_gradient},
    {"slice_scatter",
     "input_tensor: tensor, src: tensor, start: prim, end: prim, step: prim, axis: axis = 0",
     .lower = lower_slice_scatter, .flags = MOVES, .gradient = overwrite_gradient},
    {"nn.pad", "data: tensor, pad_width: ints, pad_mode: str = 'constant', pad_value: float = 0.0",
     .lower = lower_pad, .flags = MOVES, .order = PER_AXIS, .gradient = pad_gradient},
};
const OpTable slice_ops = {rows, COUNT(rows)};
