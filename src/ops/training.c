// Losses, their gradients, and the marks that guide differentiation.
#include "ops/axes.h"
#include "ops/gradient/gradient.h"

static Ref expand_cross_entropy(Call *k) {
  Ctx *c = k->c;
  Builder *b = k->b;
  Ref x = input(k, 0);
  require_shape(k, dims_of(input(k, 1)), dims_of(x), "labels");
  Ref terms = OP(b, "multiply", x, input(k, 1));
  if (rank_of(x) < 2) return OP(b, "negative", OP(b, "sum", terms));
  Ref per_sample = OP(b, "sum", terms, axes_except(c, rank_of(x), INTS(c, 0)));
  return OP(b, "negative", OP(b, "mean", per_sample));
}

enum { MEAN, SUM, UNREDUCED };

static int reduction_of(const Call *k) {
  return ARG_ENUM(k, "reduction", [MEAN] = "mean", [SUM] = "sum", [UNREDUCED] = "none");
}

static int class_axis(const Call *k) { return rank_of(arg(k, "predictions")) > 1; }

static int check_nll(Call *k) {
  Ref x = arg(k, "predictions");
  if (rank_of(x) < 1) refuse(k, "the predictions must have at least one dimension");
  require_shape(k, dims_of(arg(k, "targets")), list_drop(k->c, dims_of(x), class_axis(k)),
                "targets");
  if (has_arg(k, "weights")) {
    require_same_dtype(k, x, arg(k, "weights"));
    require_equal(k, dim_at(arg(k, "weights"), 0), dim_at(x, class_axis(k)),
                  "the number of weights");
  }
  return reduction_of(k);
}

static Ref target_class(const Stage *s, Ref at) {
  Call *k = s->k;
  return data_index(s, load(k->c, arg(k, "targets"), at),
                    dim_at(arg(k, "predictions"), class_axis(k)));
}

// `value` times the weight of the target at `at`; 0 if that target is ignored.
static Ref weighted(const Stage *s, Ref at, Ref value) {
  Call *k = s->k;
  Ctx *c = k->c;
  if (has_arg(k, "weights"))
    value = mul(c, value, load(c, arg(k, "weights"), LIST(c, target_class(s, at))));
  Ref counts = EXPR(c, "int64($0) != $1", load(c, arg(k, "targets"), at), arg(k, "ignore_index"));
  return if_then_else(c, counts, value, number(c, value->dtype, 0));
}

static Ref total_weight(Call *k) {
  Stage s = stage(k, "total_weight", empty_list(k->c));
  Ref at = reduce_axes(&s, dims_of(arg(k, "targets")));
  Ref total = reduce(&s, K_ADD, weighted(&s, at, number(k->c, dtype_of(arg(k, "predictions")), 1)));
  return load(k->c, total, empty_list(k->c));
}

static Ref lower_nll_loss(Call *k) {
  Ctx *c = k->c;
  const int reduction = check_nll(k);
  Ref shape = dims_of(arg(k, "targets"));
  Stage s = stage(k, "loss", reduction == UNREDUCED ? shape : empty_list(c));
  Ref at = reduction == UNREDUCED ? s.at : reduce_axes(&s, shape);
  Ref chosen = load(c, input(k, 0), list_insert(c, at, class_axis(k), target_class(&s, at)));
  Ref loss = reduce(&s, K_ADD, weighted(&s, at, EXPR(c, "-$0", chosen)));
  if (reduction != MEAN) return loss;
  Ref weight = total_weight(k);
  return fill_stage(k, "mean", empty_list(c),
                    arith(c, K_DIV, load(c, loss, empty_list(c)), weight));
}

static Ref lower_nll_loss_backward(Call *k) {
  Ctx *c = k->c;
  const int reduction = check_nll(k), axis = class_axis(k);
  Ref grad = input(k, 0), weight = reduction == MEAN ? total_weight(k) : NULL;
  require_same_dtype(k, grad, input(k, 1));
  require_shape(k, dims_of(grad),
                reduction == UNREDUCED ? dims_of(arg(k, "targets")) : empty_list(c), "output_grad");
  Stage s = stage(k, "grad", dims_of(input(k, 1)));
  Ref at = list_drop(c, s.at, axis);
  Ref share = EXPR(c, "-$0", load(c, grad, reduction == UNREDUCED ? at : empty_list(c)));
  if (weight) share = arith(c, K_DIV, share, weight);
  return yield(&s, weighted(&s, at,
                            EXPR(c, "select($0 == $1, $2, cast(0, $2))", target_class(&s, at),
                                 s.at->kid[axis], share)));
}

static Ref infer_nll_loss(Call *k) {
  if (ranks_known(k)) return NULL;
  const DType dtype = dtype_of(input(k, 0));
  if (reduction_of(k) != UNREDUCED) return tensor_type(k->c, dtype, empty_list(k->c));
  return retyped(k->c, type_of(k->c, arg(k, "targets")), dtype);
}

static Ref infer_nll_loss_backward(Call *k) {
  return ranks_known(k) ? NULL : type_of(k->c, arg(k, "predictions"));
}

static Ref expand_to_first(Call *k) { return input(k, 0); }

#define NLL                                                                                 \
  "predictions: floating, targets: integer, weights: floating[1] = None, reduction: str = " \
  "'mean', "                                                                                \
  "ignore_index: int = -100"
#define MARK \
  "input: value", .expand = expand_to_first, .infer = type_of_first, .flags = MOVES | ALIASES

static const Op rows[] = {
    {"nn.cross_entropy_with_logits", "predictions: floating, labels: floating",
     .expand = expand_cross_entropy, .gradient = cross_entropy_gradient},
    {"nn.nll_loss", NLL, .lower = lower_nll_loss, .infer = infer_nll_loss,
     .gradient = nll_loss_gradient},
    {"grad.nll_loss_backward", "output_grad: floating, " NLL, .lower = lower_nll_loss_backward,
     .infer = infer_nll_loss_backward},
    {"grad.no_grad", MARK, .gradient = nothing_gradient},
    {"grad.start_checkpoint", MARK},
    {"grad.end_checkpoint", MARK},
};
const OpTable training_ops = {rows, COUNT(rows)};
