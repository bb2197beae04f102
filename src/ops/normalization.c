// Softmax and the normalizations.
#include "ir/op/lower.h"
#include "ops/axes.h"
#include "ops/gradient/gradient.h"

static Ref peak_along(Call *k, Ref x, int axis) {
  Ref at = NULL;
  Stage s = reduction_stage(k, "peak", dims_of(x), INTS(k->c, axis), false, &at);
  return reduce(&s, K_MAX, load(k->c, x, at));
}

static Ref lower_softmax(Call *k) {
  Ctx *c = k->c;
  const int axis = arg_axis(k, "axis");
  Ref x = input(k, 0), shape = dims_of(x), at = NULL, peak = peak_along(k, x, axis);

  Stage s = stage(k, "exp", shape);
  Ref powers =
      yield(&s, EXPR(c, "exp($0 - $1)", load(c, x, s.at), load(c, peak, list_drop(c, s.at, axis))));

  s = reduction_stage(k, "total", shape, INTS(c, axis), false, &at);
  Ref total = reduce(&s, K_ADD, load(c, powers, at));

  s = stage(k, "reciprocal", dims_of(total));
  Ref factor = yield(&s, EXPR(c, "1 / $0", load(c, total, s.at)));

  s = stage(k, "softmax", shape);
  return yield(&s, mul(c, load(c, powers, s.at), load(c, factor, list_drop(c, s.at, axis))));
}

// The peak's own term of 1 stays out of the sum, which it would swamp when the rest is tiny.
static Ref lower_log_softmax(Call *k) {
  Ctx *c = k->c;
  const int axis = arg_axis(k, "axis");
  Ref x = input(k, 0), shape = dims_of(x), at = NULL, peak = peak_along(k, x, axis);

  Stage s = reduction_stage(k, "rest", shape, INTS(c, axis), false, &at);
  // Both sums must make the same test: the gap need not be 0 if a product is fused into it.
  Ref rest = reduce(
      &s, K_ADD,
      EXPR(c, "select($0 == $1, $0 - $1, exp($0 - $1))", load(c, x, at), load(c, peak, s.at)));

  s = reduction_stage(k, "ties", shape, INTS(c, axis), false, &at);
  Ref ties = reduce(&s, K_ADD, EXPR(c, "cast($0 == $1, $0)", load(c, x, at), load(c, peak, s.at)));

  s = stage(k, "log_total", dims_of(rest));
  Ref total = yield(&s, EXPR(c, "log1p($0 + ($1 - 1))", load(c, rest, s.at), load(c, ties, s.at)));

  s = stage(k, "log_softmax", shape);
  Ref row = list_drop(c, s.at, axis);
  return yield(&s,
               EXPR(c, "$0 - $1 - $2", load(c, x, s.at), load(c, peak, row), load(c, total, row)));
}

typedef struct {
  Ref axes;        // those that the statistics are taken over
  Ref affine;      // the axes that gamma and beta run along
  bool centred;    // whether the mean is subtracted
  int grouped;     // with `group_size`: this axis is reduced too, group by group
  Ref group_size;  // or NULL
} Norm;

// A row is what remains of a point without the axes. In a group norm, that is one channel.
static Ref norm_row(Ctx *c, const Norm *norm, Ref point) {
  return list_pick(c, point, axes_except(c, point->n, norm->axes));
}

// The mean of the elements or, if `squared`, of their squares, around `mean` if that is given. The
// result has one for each row, so the rows of a group are summed apart: that runs along the data in
// whole vectors, wherever the channels lie and however few make a group.
static Ref mean_over_rows(Call *k, const Norm *norm, Ref mean, bool squared) {
  Ctx *c = k->c;
  Ref x = input(k, 0), at = NULL, count = product(c, list_pick(c, dims_of(x), norm->axes));
  Stage s = reduction_stage(k, squared ? "squares" : "total", dims_of(x), norm->axes, false, &at);
  Ref value = mean ? sub(c, load(c, x, at), load(c, mean, s.at)) : load(c, x, at);
  Ref total = reduce(&s, K_ADD, squared ? mul(c, value, value) : value), rows = dims_of(total);
  Ref size = norm->group_size;
  const int axis = list_find(axes_except(c, rank_of(x), norm->axes), i64(c, norm->grouped));
  if (size) {
    s = stage(k, "group", with_kid(c, rows, axis, floordiv(c, rows->kid[axis], size)));
    Ref member = add(c, mul(c, s.at->kid[axis], size), reduce_axis(&s, size));
    total = reduce(&s, K_ADD, load(c, total, with_kid(c, s.at, axis, member)));
    count = mul(c, count, size);
  }
  s = stage(k, "mean", rows);
  at = size ? with_kid(c, s.at, axis, floordiv(c, s.at->kid[axis], size)) : s.at;
  return yield(&s, EXPR(c, "$0 / $1", load(c, total, at), cast(c, dtype_of(x), count)));
}

// gamma or beta, at a stage's point.
static Ref load_affine(const Stage *s, const Norm *norm, int position) {
  Call *k = s->k;
  Ref values = input(k, position);
  require_same_dtype(k, input(k, 0), values);
  require_shape(k, dims_of(values), list_pick(k->c, s->shape, norm->affine),
                k->signature->params[position].name);
  return load(k->c, values, list_pick(k->c, s->at, norm->affine));
}

// The variance is taken around the mean: E[x * x] - mean * mean would cancel.
static Ref normalize(Call *k, Norm norm) {
  Ctx *c = k->c;
  Ref x = input(k, 0), mean = norm.centred ? mean_over_rows(k, &norm, NULL, false) : NULL;
  Ref variance = mean_over_rows(k, &norm, mean, true);

  Stage s = stage(k, "inverse_std", dims_of(variance));
  Ref factor = yield(&s, EXPR(c, "rsqrt($0 + $1)", load(c, variance, s.at),
                              number(c, dtype_of(x), arg_float(k, "epsilon"))));

  s = stage(k, "normalize", dims_of(x));
  Ref row = norm_row(c, &norm, s.at), value = load(c, x, s.at);
  value = mul(c, mean ? sub(c, value, load(c, mean, row)) : value, load(c, factor, row));
  Ref gamma = load_affine(&s, &norm, 1);
  if (!mean) return yield(&s, mul(c, value, gamma));
  Ref beta = load_affine(&s, &norm, 2);
  if (arg_int(k, "scale")) value = mul(c, value, gamma);
  return yield(&s, arg_int(k, "center") ? add(c, value, beta) : value);
}

static Ref lower_layer_norm(Call *k) {
  Ref axes = arg_axes(k, "axes");
  return normalize(k, (Norm){axes, axes, .centred = true});
}

static Ref lower_rms_norm(Call *k) {
  Ref axes = arg_axes(k, "axes");
  return normalize(k, (Norm){axes, axes, .centred = false});
}

static Ref lower_instance_norm(Call *k) {
  return normalize(
      k, (Norm){arg_axes(k, "axes"), INTS(k->c, arg_axis(k, "channel_axis")), .centred = true});
}

static Ref lower_group_norm(Call *k) {
  Ctx *c = k->c;
  const int channel = arg_axis(k, "channel_axis");
  Ref axes = arg_axes(k, "axes"), groups = arg(k, "num_groups"),
      channels = dim_at(input(k, 0), channel);
  if (list_find(axes, i64(c, channel)) >= 0) refuse(k, "channel_axis must not be among the axes");
  if (groups->i < 1) refuse(k, "num_groups must be positive");
  require(k, EXPR(c, "$0 % $1 == 0", channels, groups), "%s channels do not make %s equal groups",
          show(c, channels), show(c, groups));
  return normalize(k, (Norm){axes, INTS(c, channel), true, channel,
                             simplify_dim(c, floordiv(c, channels, groups))});
}

// One multiply and one add per element, whose operands are constant at inference.
static Ref expand_batch_norm(Call *k) {
  enum { DATA = 0, GAMMA = 1, BETA = 2, MEAN = 3, VARIANCE = 4, N_OPERANDS = 5 };  // positions
  Ctx *c = k->c;
  Builder *b = k->b;
  Ref x = input(k, DATA), used[N_OPERANDS], results[] = {NULL, input(k, MEAN), input(k, VARIANCE)};
  const int axis = arg_axis(k, "axis");
  for (int i = 0; i < N_OPERANDS; i++) {
    require_same_dtype(k, x, input(k, i));
    if (i != DATA)
      require_shape(k, dims_of(input(k, i)), LIST(c, dim_at(x, axis)),
                    k->signature->params[i].name);
    used[i] = emit_widened(b, input(k, i));
  }
  const DType real = dtype_of(used[DATA]);
  const double momentum = arg_float(k, "momentum");
  for (int i = MEAN; i <= VARIANCE && arg_int(k, "training"); i++) {
    Ref old = OP(b, "multiply", used[i], scalar_constant(c, real, 1 - momentum));
    used[i] = OP(b, i == MEAN ? "mean" : "variance", used[DATA],
                 axes_except(c, rank_of(x), INTS(c, axis)));
    Ref moved = OP(b, "ewise_fma", used[i], scalar_constant(c, real, momentum), old);
    results[1 + i - MEAN] = emit_converted(b, moved, dtype_of(x));
  }
  Ref factor = OP(b, "rsqrt",
                  OP(b, "add", used[VARIANCE], scalar_constant(c, real, arg_float(k, "epsilon"))));
  if (arg_int(k, "scale")) factor = OP(b, "multiply", factor, used[GAMMA]);
  Ref shift = OP(b, "multiply", used[MEAN], factor);
  shift = arg_int(k, "center") ? OP(b, "subtract", used[BETA], shift) : OP(b, "negative", shift);
  Ref column =
      shape_value(c, with_kid(c, list_repeat(c, i64(c, 1), rank_of(x)), axis, dim_at(x, axis)));
  factor = OP(b, "reshape", factor, column);
  shift = OP(b, "reshape", shift, column);
  results[0] =
      emit_converted(b, OP(b, "add", OP(b, "multiply", used[DATA], factor), shift), dtype_of(x));
  return tuple(c, COUNT(results), results);
}

static Ref infer_batch_norm(Call *k) {
  if (rank_of(input(k, 0)) >= 0) derived_type(k);  // for its checks
  return tuple_type(k->c,
                    REFS(type_of_first(k), type_of(k->c, input(k, 3)), type_of(k->c, input(k, 4))));
}

#define AFFINE "epsilon: float = 1e-05, center: bool = True, scale: bool = True"
#define PER_CHANNEL "data: floating, gamma: floating[1], beta: floating[1], "

static const Op rows[] = {
    {"nn.softmax", "data: floating, axis: axis = -1", .lower = lower_softmax,
     .infer = infer_along_axis, .order = BY_AXES, .gradient = softmax_gradient},
    {"nn.log_softmax", "data: floating, axis: axis = -1", .lower = lower_log_softmax,
     .infer = infer_along_axis, .order = BY_AXES, .gradient = log_softmax_gradient},
    {"nn.layer_norm", "data: floating, gamma: floating, beta: floating, axes: axes, " AFFINE,
     .lower = lower_layer_norm, .infer = checked_type_of_first, .order = BY_AXES,
     .gradient = layer_norm_gradient},
    {"nn.rms_norm", "data: floating, weight: floating, axes: axes = -1, epsilon: float = 1e-05",
     .lower = lower_rms_norm, .infer = checked_type_of_first, .order = BY_AXES,
     .gradient = layer_norm_gradient},
    {"nn.instance_norm", PER_CHANNEL "channel_axis: axis, axes: axes, " AFFINE,
     .lower = lower_instance_norm, .gradient = group_norm_gradient, .order = BY_AXES},
    {"nn.group_norm", PER_CHANNEL "num_groups: int, channel_axis: axis, axes: axes, " AFFINE,
     .lower = lower_group_norm, .gradient = group_norm_gradient, .order = BY_AXES},
    {"nn.batch_norm",
     PER_CHANNEL "moving_mean: floating[1], moving_var: floating[1], axis: axis, " AFFINE
                 ", momentum: float = 0.1, training: bool = True",
     .expand = expand_batch_norm, .infer = infer_batch_norm, .order = BY_AXES},
};
const OpTable normalization_ops = {rows, COUNT(rows)};
