// Operators between workers. The runtime only moves whole tensors and sums float32 (see
// runtime/workers.c), and other operators do the rest.
#include "ops/axes.h"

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

#define REDUCTIONS "sum|prod|min|max|avg"

static Ref infer_allreduce(Call *k) {
  arg_choice(k, "op_type", REDUCTIONS);
  return type_of_first(k);
}

static Ref expand_allreduce(Call *k) {
  static const char *const reductions[] = {"sum", "prod", "min", "max", "mean"};
  Ctx *c = k->c;
  Ref x = input(k, 0);
  const char *reduction = reductions[arg_choice(k, "op_type", REDUCTIONS)];
  if (same(reduction, "sum") && dtype_of(x) == F32) return OP(k->b, "relaxc.workers.sum", x);
  Ref all = OP(k->b, "relaxc.workers.stack", x);
  Ref type = tensor_type(c, dtype_of(x), list_insert(c, dims_of(x), 0, new_sym(c, "workers", I64)));
  return OP(k->b, reduction, emit(k->b, match_cast(c, all, type), NULL), INTS(c, 0));
}

static Ref expand_allgather(Call *k) {
  if (arg_int(k, "num_workers") == 1) return input(k, 0);
  Ref all = OP(k->b, "relaxc.workers.stack", input(k, 0), arg(k, "num_workers"));
  return OP(k->b, "reshape", all, shape_value(k->c, dims_of(infer_gathered(k))));
}

static Ref expand_broadcast(Call *k) { return OP(k->b, "relaxc.workers.broadcast", input(k, 0)); }

static Ref expand_scatter(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0), workers = arg(k, "num_workers");
  if (workers->i == 1) return x;
  const int axis = wrap_axis(k, arg_int(k, "axis"), rank_of(x));
  Ref cut = list_insert(c, dims_of(infer_scattered(k)), axis, workers), first = INTS(c, axis);
  x = OP(k->b, "reshape", x, shape_value(c, cut));
  if (axis) x = OP(k->b, "permute_dims", x, list_join(c, first, axes_except(c, cut->n, first)));
  return OP(k->b, "relaxc.workers.scatter", x);
}

// All the workers' tensors, along a new first axis. With `workers` 0, there may be any number.
static Ref infer_stack(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0), workers = arg(k, "workers");
  if (workers->i < 0) refuse(k, "workers must not be negative");
  if (workers->i && dims_of(x))
    return tensor_type(c, dtype_of(x), list_insert(c, dims_of(x), 0, workers));
  return tensor_type_ranked(c, dtype_of(x), rank_of(x) < 0 ? -1 : rank_of(x) + 1);
}

// The slice of worker 0's tensor whose first index is this worker's number.
static Ref infer_slice(Call *k) {
  Ref x = input(k, 0);
  if (!dims_of(x) || !rank_of(x)) refuse(k, "x must have a known shape, with at least one axis");
  return tensor_type(k->c, dtype_of(x), list_drop(k->c, dims_of(x), 0));
}

static const Op rows[] = {
    {"ccl.allreduce", "x: tensor, op_type: str = 'sum', in_group: bool = True",
     .infer = infer_allreduce, .expand = expand_allreduce},
    {"ccl.allgather", "x: tensor, num_workers: int, in_group: bool = True", .infer = infer_gathered,
     .expand = expand_allgather, .flags = MOVES | ALIASES},
    {"ccl.broadcast_from_worker0", "x: tensor", .infer = type_of_first, .expand = expand_broadcast,
     .flags = MOVES},
    {"ccl.scatter_from_worker0", "x: tensor, num_workers: int, axis: int = 0",
     .infer = infer_scattered, .expand = expand_scatter, .flags = MOVES | ALIASES},
    {"dist.redistribute_replica_to_shard", "input: tensor, num_workers: int, axis: int",
     .infer = infer_scattered, .expand = expand_scatter, .flags = MOVES | ALIASES},
    {"relaxc.workers.sum", "x: tensor", .builtin = "rt_workers_sum", .infer = type_of_first},
    {"relaxc.workers.stack", "x: tensor, workers: int = 0", .builtin = "rt_workers_stack",
     .infer = infer_stack},
    {"relaxc.workers.broadcast", "x: tensor", .builtin = "rt_workers_broadcast",
     .infer = type_of_first},
    {"relaxc.workers.scatter", "x: tensor", .builtin = "rt_workers_scatter", .infer = infer_slice},
};
const OpTable collective_ops = {rows, COUNT(rows)};
