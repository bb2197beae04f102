// The back ends that send matrix products to OpenBLAS and cuBLAS. A region's bias and activation
// become one native kernel after the product.
#include "ir/relax/rewrite.h"
#include "ir/tir/threads.h"
#include "passes/offload/offload.h"

#define PRODUCT(dtype) \
  "matmul(_.has_dtype('" dtype "'), permute_dims(_).has_rank(2) | _).has_dtype('" dtype "')"
#define MATMUL "(" PRODUCT("float32") " | " PRODUCT("float64") ")"
#define BIASED "add(" MATMUL ", _)"
#define ACTIVATED(p) "nn.relu(" p ") | nn.gelu(" p ") | nn.gelu_tanh(" p ") | nn.silu(" p ")"

static const rx_pattern patterns[] = {
    {"matmul_bias_activation", ACTIVATED(BIASED)},
    {"matmul_bias", BIASED},
    {"matmul_activation", ACTIVATED(MATMUL)},
    {"matmul", MATMUL},
};
const rx_backend blas_backends[] = {
    {.name = "blas", .patterns = patterns, .n_patterns = COUNT(patterns), .user = HOST},
    {.name = "cublas", .patterns = patterns, .n_patterns = COUNT(patterns), .user = "cuda:0"},
    {0},
};

// Whether `var` was bound in this scope, and nothing since can have written to a tensor.
static bool no_write_since(const Builder *b, Ref var) {
  for (int at = b->bindings.n - 1; at >= 0; at--) {
    Ref value = bound_value(b->bindings.at[at]);
    if (bound_var(b->bindings.at[at]) == var) return value->kind == K_CALL;
    if (value->kind == K_BRANCH || has_op_flag(value, IMPURE | MUTATES) ||
        is_call(value, "invoke_pure_closure") || (value->kind == K_CALL && !op_of(value)))
      return false;
  }
  return false;
}

// The library computes in one dtype, which the operands and the result must all have. It can read
// the source of a transposed matrix in its place, if both still hold what they held.
Ref use_blas(Builder *b, Ref binding, Ref value, void *device) {
  Ctx *c = b->c;
  if (!is_call(value, "matmul")) return value;
  Ref left = operand(value, 0), right = operand(value, 1), source = value_of(b, right);
  const DType dtype = dtype_of(bound_var(binding));
  if ((dtype != F32 && dtype != F64) || dtype_of(left) != dtype || dtype_of(right) != dtype)
    return value;
  if (rank_of(left) < 1 || rank_of(right) < 1) return value;
  Ref axes =
      is_call(source, "permute_dims") && rank_of(right) == 2 ? call_arg(c, source, "axes") : NULL;
  const bool transposed = axes && (axes == NONE || axes->kid[0]->i % 2) && no_write_since(b, right);
  return CALL_OP(c, "relaxc.blas_matmul", left, transposed ? operand(source, 0) : right,
                 boolean(c, transposed), str(c, device));
}
