// Multiplies by a whole table of weights and picks among the results, instead of copying the picked
// weights first.
#include "passes/algebra/rule.h"

static Ref take_from(Ctx *c, Ref take, Ref source, int axis) {
  return with_arg(c, with_arg(c, take, "x", source), "axis", i64(c, axis));
}

// x[i] @ table[indices[i]]: the table's matrices are laid side by side for one product. Each item
// of the batch is given the results for all the indices, and keeps its own.
static Ref pick_for_each_item(Builder *b, Ref matmul, Ref take) {
  Ctx *c = b->c;
  Ref x = dims_of(operand(matmul, 0)), table = dims_of(operand(take, 0));
  Ref count = table->kid[0], rows = table->kid[1], columns = table->kid[2];
  Ref wide = OP(b, "permute_dims", operand(take, 0), INTS(c, 1, 0, 2));
  wide = OP(b, "reshape", wide, LIST(c, rows, mul(c, count, columns)));
  Ref all = emit(b, with_arg(c, matmul, "x2", wide), NULL);
  all = OP(b, "reshape", all, LIST(c, x->kid[0], x->kid[1], count, columns));
  Ref picked = emit(b, take_from(c, take, all, 2), NULL);
  return CALL_OP(c, "einsum", TUPLE(c, picked), str(c, "ijik->ijk"));
}

// Right if a vector of indices picks columns, or one matrix for each item of the batch. They are
// checked against the same size as before.
static Ref take_later(Site *s, Ref matmul) {
  Ctx *c = s->b->c;
  Ref x = operand(matmul, 0), take = producer(s, operand(matmul, 1), "take");
  if (!take || !dims_of(x) || call_arg(c, take, "axis") == NONE) return NULL;
  Ref table = operand(take, 0), indices = operand(take, 1);
  if (!is_tensor(indices) || rank_of(indices) != 1 || rank_of(table) < 2) return NULL;
  const int64_t axis = (call_arg(c, take, "axis")->i + rank_of(table)) % rank_of(table);
  if (axis == rank_of(table) - 1) {
    Ref all = emit(s->b, with_arg(c, matmul, "x2", table), NULL);
    return take_from(c, take, all, rank_of(all) - 1);
  }
  // In a reshape, a 0 would stand for the operand's dimension.
  const bool is_empty = list_find(list_join(c, dims_of(x), dims_of(table)), i64(c, 0)) >= 0;
  if (axis != 0 || rank_of(table) != 3 || rank_of(x) != 3 || is_empty ||
      dims_equal(c, dims_of(x)->kid[0], dims_of(indices)->kid[0]) != YES)
    return NULL;
  return pick_for_each_item(s->b, matmul, take);
}

static Ref run(Ctx *c, Ref module, Ref args) {
  (void)args;
  return apply_rule(c, module, "matmul", take_later);
}

const Pass reorder_take_after_matmul_pass = {
    "ReorderTakeAfterMatmul", "", "Picks from a product's results instead of from its weights",
    run};
