// Gradients of reductions, norms and losses.
#include "ops/gradient/gradient.h"

static Ref emit_reduced(Call *k, const char *op, Ref x, Ref axes) {
  return OP(k->b, op, x, axes, boolean(k->c, true));
}

// A tensor shaped like a reduction's result, in a shape that broadcasts against its operand.
static Ref emit_aligned(Call *k, Ref reduced) {
  if (arg_int(k, "keepdims") || !has_arg(k, "axis")) return reduced;
  return OP(k->b, "expand_dims", reduced, arg(k, "axis"));
}

static Ref emit_divided(Call *k, Ref x, Ref count) {
  return OP(k->b, "divide", x, emit_scalar(k->b, dtype_of(x), simplify_dim(k->c, count)));
}

// Each term's part of the adjoint of a mean.
static Ref emit_share(Call *k, Ref g) {
  Ref count = product(k->c, list_pick(k->c, dims_of(input(k, 0)), arg_axes(k, "axis")));
  Ref share = emit_divided(k, emit_widened(k->b, g), count);  // the count may overflow a half
  return emit_aligned(k, emit_converted(k->b, share, dtype_of(g)));
}

static Ref emit_centered(Call *k, Ref x, Ref axes) {
  return OP(k->b, "subtract", x, emit_reduced(k, "mean", x, axes));
}

GRADIENT_RULE(sum) {
  return OP(k->b, "broadcast_to", emit_aligned(k, back->adjoint), shape_like(k->c, input(k, 0)));
}

// The product of the other factors. Zeros are counted and left out, so that none is divided by.
GRADIENT_RULE(prod) {
  Builder *b = k->b;
  Ref x = emit_widened(b, input(k, 0)), zero = scalar_constant(k->c, dtype_of(x), 0);
  Ref is_zero = emit_converted(b, OP(b, "equal", x, zero), dtype_of(x));
  Ref factors = OP(b, "add", x, is_zero);
  Ref others = OP(b, "divide", emit_reduced(k, "prod", factors, arg(k, "axis")), factors);
  Ref has_no_other_zero = OP(b, "equal", emit_reduced(k, "sum", is_zero, arg(k, "axis")), is_zero);
  return OP(b, "multiply", emit_aligned(k, emit_widened(b, back->adjoint)),
            OP(b, "where", has_no_other_zero, others, zero));
}

GRADIENT_RULE(mean) {
  return OP(k->b, "broadcast_to", emit_share(k, back->adjoint), shape_like(k->c, input(k, 0)));
}

GRADIENT_RULE(variance) {
  Ref share = emit_share(k, OP(k->b, "add", back->adjoint, back->adjoint));
  return OP(k->b, "multiply", share, emit_centered(k, input(k, 0), arg(k, "axis")));
}

GRADIENT_RULE(std) {
  Ref share = emit_share(k, OP(k->b, "divide", back->adjoint, back->result));
  return OP(k->b, "multiply", share, emit_centered(k, input(k, 0), arg(k, "axis")));
}

// Equal extremes share the adjoint evenly.
GRADIENT_RULE(extreme) {
  Builder *b = k->b;
  Ref x = input(k, 0);
  Ref chosen = emit_converted(b, OP(b, "equal", x, emit_aligned(k, back->result)), dtype_of(x));
  Ref ties = emit_reduced(k, "sum", chosen, arg(k, "axis"));
  return OP(b, "multiply", chosen, OP(b, "divide", emit_aligned(k, back->adjoint), ties));
}

// The same sums, from the other end.
GRADIENT_RULE(cumsum) {
  Builder *b = k->b;
  Ref axis = has_arg(k, "axis") ? arg(k, "axis") : i64(k->c, 0);
  Ref sums = OP(b, "cumsum", OP(b, "flip", back->adjoint, axis), axis, NONE, arg(k, "exclusive"));
  sums = OP(b, "flip", sums, axis);
  return has_arg(k, "axis") ? sums : OP(b, "reshape", sums, shape_like(k->c, input(k, 0)));
}

GRADIENT_RULE(softmax) {
  Builder *b = k->b;
  Ref g = back->adjoint, y = back->result;
  Ref total = emit_reduced(k, "sum", OP(b, "multiply", g, y), arg(k, "axis"));
  return OP(b, "multiply", OP(b, "subtract", g, total), y);
}

GRADIENT_RULE(log_softmax) {
  Builder *b = k->b;
  Ref total = emit_reduced(k, "sum", back->adjoint, arg(k, "axis"));
  return OP(b, "subtract", back->adjoint, OP(b, "multiply", total, OP(b, "exp", back->result)));
}

// A norm gives unit * weight + bias, where unit = x * rsqrt(mean(x * x) + epsilon), and x may be
// centered first.
enum { DATA, WEIGHT, BIAS };

// `x`, the adjoint `g` and `weight` are wide, and broadcast together. So does what this gives.
static Ref emit_through_norm(Call *k, int at, Ref x, Ref g, Ref weight, Ref axes) {
  Builder *b = k->b;
  const bool centers = has_arg(k, "beta"), scales = !has_arg(k, "scale") || arg_int(k, "scale");
  if (at == BIAS) return arg_int(k, "center") ? g : NULL;
  if (centers) x = emit_centered(k, x, axes);
  Ref power = emit_reduced(k, "mean", OP(b, "square", x), axes);
  Ref factor = OP(b, "rsqrt", OP(b, "add", power, emit_scalar(b, dtype_of(x), arg(k, "epsilon"))));
  Ref unit = OP(b, "multiply", x, factor);
  if (at == WEIGHT) return scales ? OP(b, "multiply", g, unit) : NULL;
  if (scales) g = OP(b, "multiply", g, weight);
  Ref along = OP(b, "multiply", unit, emit_reduced(k, "mean", OP(b, "multiply", g, unit), axes));
  if (centers) g = emit_centered(k, g, axes);
  return OP(b, "multiply", OP(b, "subtract", g, along), factor);
}

// The weight and the bias have one dimension for each of "axes", in that order.
GRADIENT_RULE(layer_norm) {
  Ctx *c = k->c;
  Builder *b = k->b;
  Ref axes = arg_axes(k, "axes"), others = axes_except(c, rank_of(back->result), axes);
  Ref order = list_join(c, others, axes), places = all_axes(c, order->n);
  Ref g = emit_widened(b, back->adjoint), x = emit_widened(b, input(k, DATA));
  if (order != places) g = OP(b, "permute_dims", g, order), x = OP(b, "permute_dims", x, order);
  Ref share = emit_through_norm(k, back->at, x, g, emit_widened(b, input(k, WEIGHT)),
                                list_slice(c, places, others->n, places->n));
  if (back->at != DATA || order == places) return share;
  return OP(b, "permute_dims", share, with_items(c, places, order, places));
}

// The channels are split into groups, which for an instance norm have one channel each.
GRADIENT_RULE(group_norm) {
  Ctx *c = k->c;
  Builder *b = k->b;
  const int channel = arg_axis(k, "channel_axis");
  Ref dims = dims_of(back->result), count = dims->kid[channel], one = i64(c, 1);
  Ref groups = has_arg(k, "num_groups") ? arg(k, "num_groups") : count;
  Ref size = groups == count ? one : simplify_dim(c, floordiv(c, count, groups));
  Ref split = INTS(c, channel, channel + 1), sizes = LIST(c, groups, size);
  Ref grouped = shape_value(c, with_items(c, list_insert(c, dims, channel, one), split, sizes));
  Ref column = shape_value(c, with_items(c, list_repeat(c, one, dims->n + 1), split, sizes));
  Refs axes = {0};
  PUSH(c, &axes, split->kid[1]);
  EACH (axis, arg_axes(k, "axes")) PUSH(c, &axes, i64(c, axis->i + (axis->i > channel)));
  Ref x = OP(b, "reshape", emit_widened(b, input(k, DATA)), grouped);
  Ref g = OP(b, "reshape", emit_widened(b, back->adjoint), grouped);
  Ref weight = OP(b, "reshape", emit_widened(b, input(k, WEIGHT)), column);
  Ref share = emit_through_norm(k, back->at, x, g, weight, list_of(c, &axes));
  if (!share) return NULL;
  if (back->at != DATA) share = OP(b, "collapse_sum_to", share, column);
  return OP(b, "reshape", share, shape_like(c, input(k, back->at)));
}

GRADIENT_RULE(cross_entropy) {
  Ref other = input(k, 1 - back->at), g = back->adjoint;
  if (rank_of(other) > 1) g = emit_divided(k, g, dim_at(other, 0));
  return OP(k->b, "multiply", OP(k->b, "negative", g), other);
}

GRADIENT_RULE(nll_loss) {
  if (back->at != 0) return NONE;
  Ref args = list_insert(k->c, k->args, 0, back->adjoint);
  return emit_op(k->b, "grad.nll_loss_backward", args->n, args->kid);
}
