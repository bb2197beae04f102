// Operators that make tensors from scalars and shapes.
#include "ops/axes.h"
#include "ops/gradient/gradient.h"

// Operand 0 is a shape, or a tensor to take the shape and the default data type from.
static DType filled_dtype(const Call *k) {
  const bool like = is_tensor(input(k, 0));
  Ref model = like ? input(k, 0) : has_arg(k, "fill_value") ? arg(k, "fill_value") : NULL;
  if (!model && !has_arg(k, "dtype")) refuse(k, "a dtype is required");
  return arg_dtype(k, "dtype", model ? dtype_of(model) : VOID);
}

static Ref infer_filled(Call *k) {
  Ref like = input(k, 0);
  if (is_tensor(like)) return retyped(k->c, type_of_first(k), filled_dtype(k));
  if (dims_of(like)) as_sizes(k, dims_of(like));
  return type_shaped_by(k->c, filled_dtype(k), like);
}

static Ref fill(Call *k, Ref value) {
  return fill_stage(k, "full", as_sizes(k, dims_of(input(k, 0))),
                    cast(k->c, filled_dtype(k), value));
}

static Ref lower_full(Call *k) { return fill(k, load(k->c, input(k, 1), empty_list(k->c))); }
static Ref lower_zeros(Call *k) { return fill(k, i64(k->c, 0)); }
static Ref lower_ones(Call *k) { return fill(k, i64(k->c, 1)); }

// The operand's values do not matter, so it should not stay alive for them.
static Ref expand_like(Call *k) {
  Ctx *c = k->c;
  Ref shape = shape_value(c, dims_of(input(k, 0))), dtype = dtype_node(c, filled_dtype(k));
  if (has_arg(k, "fill_value")) return OP(k->b, "full", shape, input(k, 1), dtype);
  return OP(k->b, same(k->op->name, "ones_like") ? "ones" : "zeros", shape, dtype);
}

static bool counts_in_integers(const Call *k) {
  return !is_float(input(k, 0)->dtype) && !is_float(input(k, 1)->dtype) &&
         !is_float(input(k, 2)->dtype);
}

static void complete_arange(Call *k) {
  if (!has_arg(k, "end")) {
    set_arg(k, "end", arg(k, "start"));
    set_arg(k, "start", i64(k->c, 0));
  }
  set_arg(k, "dtype", dtype_node(k->c, arg_dtype(k, "dtype", counts_in_integers(k) ? I64 : F32)));
}

static Ref lower_arange(Call *k) {
  Ctx *c = k->c;
  Ref start = arg(k, "start"), end = arg(k, "end"), step = arg(k, "step");
  const bool whole = counts_in_integers(k);
  const DType out = arg_dtype(k, "dtype", F32), exact = whole ? I64 : F64;
  start = cast(c, exact, start);
  step = cast(c, exact, step);
  Ref span = sub(c, cast(c, exact, end), start);
  require(k, EXPR(c, "$0 != 0", step), "the step must not be 0");
  Ref count = whole ? choose(c, EXPR(c, "$0 > 0", step), ceildiv(c, span, step),
                             ceildiv(c, EXPR(c, "-$0", span), EXPR(c, "-$0", step)))
              : is_literal(span) && is_literal(step)
                  ? i64(c, rt_to_int(ceil(number_of(span) / number_of(step)), 64))
                  : EXPR(c, "int64(ceil($0 / $1))", span, step);
  Stage s = stage(k, "arange", LIST(c, simplify_dim(c, max_of(c, count, i64(c, 0)))));
  const DType work = whole || out == F64 ? exact : F32;
  return yield(&s, cast(c, out,
                        EXPR(c, "$0 + cast($1, $0) * $2", cast(c, work, start), s.at->kid[0],
                             cast(c, work, step))));
}

static Ref lower_hamming_window(Call *k) {
  Ctx *c = k->c;
  const DType out = arg_dtype(k, "dtype", F32), real = out == F64 ? F64 : F32;
  if (!is_float(out)) refuse(k, "the dtype must be a floating-point type");
  Stage s = stage(k, "hamming_window", as_sizes(k, LIST(c, arg(k, "window_size"))));
  Ref size = s.shape->kid[0];
  Ref period = EXPR(c, "$0 - 1 + int64(bool($1))", size, arg(k, "periodic"));
  Ref alpha = cast(c, real, arg(k, "alpha")), beta = cast(c, real, arg(k, "beta")),
      at = s.at->kid[0];
  Ref value =
      EXPR(c, "alpha - beta * cos(6.283185307179586 * cast(at, alpha) / cast(period, alpha))",
           alpha, beta, at, period);
  return yield(&s, cast(c, out, EXPR(c, "select($0 == 1, cast(1, $1), $1)", size, value)));
}

// How far above the k-th diagonal a stage's point is.
static Ref above_diagonal(const Stage *s) {
  if (s->at->n < 2) refuse(s->k, "the operand must have at least 2 dimensions");
  return EXPR(s->k->c, "$0 - $1 - $2", last_of(s->at), s->at->kid[s->at->n - 2],
              as_index(s->k, arg(s->k, "k")));
}

static void complete_eye(Call *k) {
  if (!has_arg(k, "m")) set_arg(k, "m", arg(k, "n"));
}

static Ref lower_eye(Call *k) {
  Ctx *c = k->c;
  Stage s = stage(k, "eye", as_sizes(k, LIST(c, arg(k, "n"), arg(k, "m"))));
  return yield(&s, cast(c, arg_dtype(k, "dtype", F32), EXPR(c, "$0 == 0", above_diagonal(&s))));
}

static Ref expand_eye_like(Call *k) {
  Ref x = input(k, 0);
  return OP(k->b, "eye", dim_at(x, 0), dim_at(x, 1), arg(k, "k"),
            dtype_node(k->c, filled_dtype(k)));
}

static Ref triangle(Call *k, Kind keep) {
  Ctx *c = k->c;
  Ref x = input(k, 0);
  Stage s = stage(k, k->op->name, dims_of(x));
  return yield(&s, choose(c, arith(c, keep, above_diagonal(&s), i64(c, 0)), load(c, x, s.at),
                          number(c, dtype_of(x), 0)));
}

static Ref lower_tril(Call *k) { return triangle(k, K_LE); }
static Ref lower_triu(Call *k) { return triangle(k, K_GE); }

// An index outside 0 to depth - 1 gives a row of off_value.
static Ref lower_one_hot(Call *k) {
  Ctx *c = k->c;
  Ref indices = input(k, 0), on = arg(k, "on_value"), off = arg(k, "off_value");
  if (on->dtype != off->dtype)
    WRONG_TYPE(c, refuse(k, "on_value and off_value must have the same dtype"));
  if (arg_int(k, "depth") < 1) refuse(k, "the depth must be positive");
  const int axis = wrap_axis(k, arg_int(k, "axis"), rank_of(indices) + 1);
  Stage s = stage(k, "one_hot", list_insert(c, dims_of(indices), axis, arg(k, "depth")));
  Ref index = load(c, indices, list_drop(c, s.at, axis));
  Ref position = s.at->kid[axis];
  return yield(&s, EXPR(c, "select(int64(index) == position, on, off)", index, position, on, off));
}

static Ref lower_shape_to_tensor(Call *k) {
  Ctx *c = k->c;
  Ref dims = dims_of(input(k, 0)), value = i64(c, 0);
  Stage s = stage(k, "shape_to_tensor", INTS(c, dims->n));
  EACH (dim, dims)
    value = dim_at ? choose(c, arith(c, K_EQ, s.at->kid[0], i64(c, dim_at)), dim, value) : dim;
  return yield(&s, value);
}

static Ref infer_shape_to_tensor(Call *k) {
  return rank_of(input(k, 0)) < 0 ? tensor_type_ranked(k->c, I64, 1) : NULL;
}

static Ref lower_size(Call *k) {
  return fill_stage(k, "size", empty_list(k->c), product(k->c, dims_of(input(k, 0))));
}

static Ref infer_size(Call *k) { return tensor_type(k->c, I64, empty_list(k->c)); }

#define FILLED .infer = infer_filled, .flags = MOVES

static const Op rows[] = {
    {"full", "shape: shape, fill_value: tensor[0], dtype: dtype = None", .lower = lower_full,
     FILLED, .gradient = fill_gradient},
    {"zeros", "shape: shape, dtype: dtype", .lower = lower_zeros, FILLED},
    {"ones", "shape: shape, dtype: dtype", .lower = lower_ones, FILLED},
    {"full_like", "x: tensor, fill_value: tensor[0], dtype: dtype = None", .expand = expand_like,
     FILLED, .gradient = fill_gradient},
    {"zeros_like", "x: tensor, dtype: dtype = None", .expand = expand_like, FILLED,
     .gradient = nothing_gradient},
    {"ones_like", "x: tensor, dtype: dtype = None", .expand = expand_like, FILLED,
     .gradient = nothing_gradient},
    {"eye", "n: prim, m: prim = None, k: prim = 0, dtype: dtype = 'float32'", .lower = lower_eye,
     .complete = complete_eye},
    {"eye_like", "x: tensor[2], k: prim = 0, dtype: dtype = None", .expand = expand_eye_like,
     FILLED, .gradient = nothing_gradient},
    {"arange", "start: prim, end: prim = None, step: prim = 1, dtype: dtype = None",
     .lower = lower_arange, .complete = complete_arange},
    {"hamming_window", "window_size: prim, periodic: prim, alpha: prim, beta: prim, dtype: dtype",
     .lower = lower_hamming_window},
    {"tril", "x: tensor, k: prim = 0", .lower = lower_tril, .flags = MOVES,
     .gradient = same_call_gradient},
    {"triu", "x: tensor, k: prim = 0", .lower = lower_triu, .flags = MOVES,
     .gradient = same_call_gradient},
    {"one_hot", "indices: integer, on_value: prim, off_value: prim, depth: int, axis: int = -1",
     .lower = lower_one_hot},
    {"shape_to_tensor", "expr: shape", .lower = lower_shape_to_tensor,
     .infer = infer_shape_to_tensor},
    {"size", "expr: tensor", .lower = lower_size, .infer = infer_size, .flags = MOVES},
};
const OpTable create_ops = {rows, COUNT(rows)};
