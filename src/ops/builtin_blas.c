// The matrix product that `--offload` leaves to OpenBLAS or cuBLAS.
#include "ops/ops.h"

static Ref infer_blas_matmul(Call *k) {
  Ctx *c = k->c;
  Ref right = input(k, 1);
  if (arg_int(k, "transpose_b")) {
    if (rank_of(right) != 2) refuse(k, "only a matrix can be transposed");
    right = new_var(c, "transposed", infer_op(k->mod, CALL_OP(c, "permute_dims", right)));
  }
  return infer_op(k->mod, CALL_OP(c, "matmul", input(k, 0), right));
}

static const Op rows[] = {
    {"relaxc.blas_matmul",
     "a: floating, b: floating, transpose_b: bool = False, device: str = 'cpu'",
     .builtin = "rt_blas_matmul", .infer = infer_blas_matmul},
};
const OpTable builtin_blas_ops = {rows, COUNT(rows)};
