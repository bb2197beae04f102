// Reverse-mode differentiation of one operator call.
#ifndef RELAXC_OPS_GRADIENT_GRADIENT_H
#define RELAXC_OPS_GRADIENT_GRADIENT_H

#include "ops/axes.h"

// An adjoint is the gradient of the target with respect to a value, and has that value's type.
struct Backward {
  Ref result, adjoint;  // the call's result, and its adjoint
  int at;               // the position of the operand in question
};

// Whether a value is a tensor of floats, or a tuple that holds one.
bool is_differentiable(Ctx *c, Ref value);
// Whether a call has no rule of its own, and its expansion is to be differentiated in its place.
bool differentiates_by_expansion(Mod *m, Ref call);
// Emits what a call adds to the adjoint of one operand, and gives it as an atom. Gives NULL if that
// is zero, and NONE if the operator takes the operand for a constant. Refuses a call with no rule.
Ref emit_gradient(Builder *b, Ref call, const Backward *back);

// The rules. Each gives what emit_gradient() does, but may leave it broadcast to a larger shape.
// clang-format off
#define GRADIENT_RULES(X)                                                                          \
  X(formula) X(log_add_exp) X(prelu)                                                               \
  X(nothing) X(identity) X(fill) X(same_call) X(reshape) X(permute_dims) X(collapse_sum) X(concat) \
  X(split) X(strided_slice) X(pad) X(take) X(gather_elements) X(repeat) X(tile) X(place) X(picked) \
  X(overwrite) X(scatter_elements) X(scatter_nd) X(index_put)                                      \
  X(sum) X(prod) X(mean) X(variance) X(std) X(extreme) X(cumsum) X(softmax) X(log_softmax)         \
  X(layer_norm) X(group_norm) X(cross_entropy) X(nll_loss)                                         \
  X(matmul) X(conv) X(conv_transpose) X(pool) X(adaptive_pool) X(resize)
// clang-format on
#define GRADIENT_RULE(name) \
  Ref name##_gradient(Call *k __attribute__((unused)), const Backward *back __attribute__((unused)))
#define DECLARE_GRADIENT_RULE(name) GRADIENT_RULE(name);
GRADIENT_RULES(DECLARE_GRADIENT_RULE)

// For the rules.
static inline Ref shape_like(Ctx *c, Ref tensor) { return shape_value(c, dims_of(tensor)); }
// A scalar expression as a tensor with no dimensions.
Ref emit_scalar(Builder *b, DType dtype, Ref value);
// `x` at `offsets`, which may be negative, in zeros of shape `dims`.
Ref emit_placed(Builder *b, Ref x, Ref offsets, Ref dims);

#endif
