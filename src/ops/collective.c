// Operators between workers. They can be read, typed and transformed, but a model runs in one
// process, so only a group of one worker can be built.
#include "ops/axes.h"

static Ref expand_alone(Call *k) {
  if (!has_arg(k, "num_workers") || arg_int(k, "num_workers") != 1)
    refuse(k, "this operator needs several workers, and a model runs in one process");
  return input(k, 0);
}

static Ref rescale_axis(Call *k, Kind kind) {
  Ctx *c = k->c;
  Ref x = input(k, 0), workers = arg(k, "num_workers");
  if (workers->i < 1) refuse(k, "num_workers must be positive");
  if (!dims_of(x)) return type_of_first(k);
  const int axis = wrap_axis(k, has_arg(k, "axis") ? arg_int(k, "axis") : 0, rank_of(x));
  if (kind == K_FLOORDIV)
    require(k, EXPR(c, "$0 % $1 == 0", dim_at(x, axis), workers),
            "the axis does not divide evenly among the workers");
  Ref dim = simplify_dim(c, arith(c, kind, dim_at(x, axis), workers));
  return tensor_type(c, dtype_of(x), with_kid(c, dims_of(x), axis, dim));
}

static Ref infer_gathered(Call *k) { return rescale_axis(k, K_MUL); }
static Ref infer_scattered(Call *k) { return rescale_axis(k, K_FLOORDIV); }

static Ref infer_allreduce(Call *k) {
  arg_choice(k, "op_type", "sum|prod|min|max|avg");
  return type_of_first(k);
}

#define ALONE .expand = expand_alone, .flags = MOVES | ALIASES

static const Op rows[] = {
    {"ccl.allreduce", "x: tensor, op_type: str = 'sum', in_group: bool = True",
     .infer = infer_allreduce, ALONE},
    {"ccl.allgather", "x: tensor, num_workers: int, in_group: bool = True", .infer = infer_gathered,
     ALONE},
    {"ccl.broadcast_from_worker0", "x: tensor", .infer = type_of_first, ALONE},
    {"ccl.scatter_from_worker0", "x: tensor, num_workers: int, axis: int = 0",
     .infer = infer_scattered, ALONE},
    {"dist.redistribute_replica_to_shard", "input: tensor, num_workers: int, axis: int",
     .infer = infer_scattered, ALONE},
};
const OpTable collective_ops = {rows, COUNT(rows)};
