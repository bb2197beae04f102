#include "ops/parallel.h"

#include "ops/heap.h"

// Opens one parallel loop over all the points of a shape, and gives the list of coordinates.
static Ref code_each_point(Code *code, Ref shape) {
  Ctx *c = code->c;
  Ref position = code_for(code, simplify_dim(c, product(c, shape)));
  OpenStatement *opened = &code->open.at[code->open.n - 1];
  opened->head = with_i(c, opened->head, PARALLEL);
  Refs point = {0};
  EACH (digit, unravel(c, shape, position)) PUSH(c, &point, code_let(code, "at", digit));
  return list_of(c, &point);
}

static void append_code(Call *k, Code *code) {
  while (code->open.n) code_end(code);
  append(k, list_of(k->c, &code->body));
}

// Each line is cut into parts. One stage totals each part; then a thread for each part starts from
// the totals of those before it.
void scan_in_parts(Call *k, Ref x, Ref result, int axis, Kind combiner, DType work,
                   bool exclusive) {
  enum { SHORTEST_PART = 32, MOST_PARTS = 256 };
  Ctx *c = k->c;
  Ref n = dim_at(x, axis), start = identity_of(c, combiner, work);
  Ref parts = simplify_dim(
      c, EXPR(c, "max(min($0 // $1, $2), 1)", n, i64(c, SHORTEST_PART), i64(c, MOST_PARTS)));
  Ref length = simplify_dim(c, ceildiv(c, n, parts)), shape = with_kid(c, dims_of(x), axis, parts);
  Ref totals = NULL;
  if (!is_int(parts, 1)) {
    Stage s = stage(k, "totals", shape);
    Ref step = add(c, mul(c, s.at->kid[axis], length), reduce_axis(&s, length));
    Ref term = cast(c, work, load(c, x, with_kid(c, s.at, axis, step)));
    totals = reduce(&s, combiner, if_then_else(c, arith(c, K_LT, step, n), term, start));
  }
  Code code = {.c = c};
  Ref point = code_each_point(&code, shape), total = code_variable(&code, "total", start);
  if (totals) {
    Ref earlier = with_kid(c, point, axis, code_for(&code, point->kid[axis]));
    code_set(&code, total, arith(c, combiner, total, load(c, totals, earlier)));
    code_end(&code);
  }
  Ref first = code_let(&code, "first", mul(c, point->kid[axis], length));
  Ref step = code_for(&code, min_of(c, length, sub(c, n, first)));
  Ref at = with_kid(c, point, axis, add(c, first, step));
  if (exclusive) code_set(&code, load(c, result, at), total);
  code_set(&code, total, arith(c, combiner, total, cast(c, work, load(c, x, at))));
  if (!exclusive) code_set(&code, load(c, result, at), total);
  append_code(k, &code);
}

void list_by_scan(Call *k, Ref mask, Ref result) {
  Ctx *c = k->c;
  Ref flat = flat_stage(k, mask), earlier = temporary(k, "earlier", I64, dims_of(flat));
  scan_in_parts(k, flat, earlier, 0, K_ADD, I64, true);
  Code code = {.c = c};
  Ref at = code_each_point(&code, dims_of(mask));
  Ref column = code_let(&code, "column", load(c, earlier, LIST(c, ravel(c, dims_of(mask), at))));
  code_if(&code, EXPR(c, "$0 and $1 < $2", load(c, mask, at), column, dim_at(result, 1)));
  EACH (index, at) code_set(&code, load(c, result, LIST(c, i64(c, index_at), column)), index);
  append_code(k, &code);
}

// Each round merges pairs of sorted runs, from one of two copies of the order into the other. An
// element finds its new place by itself, by counting those of the other run that precede it.
Ref merge_sorted(Call *k, Ref keys, int axis, bool descending, Ref count) {
  Ctx *c = k->c;
  Ref dims = dims_of(keys), n = dims->kid[axis];
  Ref orders = temporary(k, "orders", I64, list_insert(c, dims, 0, i64(c, 2)));
  Stage s = stage(k, "unsorted", dims_of(orders));
  s.target = orders;
  yield(&s, s.at->kid[1 + axis]);

  Code code = {.c = c};
  Ref bits = INTRIN(c, I_CLZ, EXPR(c, "max($0, 1) - 1", n));
  Ref rounds = sub(c, i64(c, 64), bits), round = code_for(&code, rounds);
  Ref point = code_each_point(&code, dims), i = point->kid[axis];
  Ref source = code_let(&code, "source", EXPR(c, "($0 - $1) % 2", rounds, round));
#define ORDER(copy, index) load(c, orders, list_insert(c, with_kid(c, point, axis, index), 0, copy))
  Ref width = code_let(&code, "width", INTRIN(c, I_SHIFT_LEFT, i64(c, 1), round));
  Ref start = code_let(&code, "start", INTRIN(c, I_BIT_AND, i, EXPR(c, "0 - 2 * $0", width)));
  Ref middle = code_let(&code, "middle", EXPR(c, "min(start + width, n)", start, width, n));
  Ref is_left = code_let(&code, "is_left", arith(c, K_LT, i, middle));
  Ref low = code_variable(&code, "low", choose(c, is_left, middle, start));
  Ref high =
      code_variable(&code, "high", choose(c, is_left, min_of(c, add(c, middle, width), n), middle));
  Ref own = code_let(&code, "own", ORDER(source, i));
  Ref key = code_let(&code, "key", load(c, keys, with_kid(c, point, axis, own)));
  code_while(&code, arith(c, K_LT, low, high));
  Ref probe = code_let(&code, "probe", EXPR(c, "($0 + $1) // 2", low, high));
  Ref other =
      code_let(&code, "other", load(c, keys, with_kid(c, point, axis, ORDER(source, probe))));
  Ref before = descending ? key_below(c, key, other) : key_below(c, other, key);
  Ref after = descending ? key_below(c, other, key) : key_below(c, key, other);
  // Of equal keys, the left run's go first.
  Ref precedes = code_let(&code, "precedes", choose(c, is_left, before, negate(c, after)));
  code_set(&code, low, choose(c, precedes, add(c, probe, i64(c, 1)), low));
  code_set(&code, high, choose(c, precedes, high, probe));
  code_end(&code);
  code_set(&code, ORDER(sub(c, i64(c, 1), source), EXPR(c, "i + low - middle", i, low, middle)),
           own);
#undef ORDER
  append_code(k, &code);

  s = stage(k, "order", with_kid(c, dims, axis, count));
  return yield(&s, load(c, orders, list_insert(c, s.at, 0, i64(c, 0))));
}

// A stable sort by target puts the updates that meet side by side, still in their order. The thread
// of the first of them applies them all, so the result is exactly that of one loop.
void scatter_sorted(Call *k, Scatter scatter) {
  Ctx *c = k->c;
  Ref vars = scatter.updates.at, shape = scatter.updates.shape;
  Ref n = simplify_dim(c, product(c, shape));
  Stage s = stage(k, "targets", LIST(c, n));
  Ref targets = yield(&s, substitute_all(c, scatter.target, vars, unravel(c, shape, s.at->kid[0])));
  Ref order = merge_sorted(k, targets, 0, false, n);

  Code code = {.c = c};
  Ref point = code_each_point(&code, list_insert(c, scatter.inner.shape, 0, n)), i = point->kid[0];
  Ref target = code_let(&code, "target", EXPR(c, "targets[order[i]]", targets, order, i));
  code_if(&code,
          EXPR(c, "i == 0 or targets[order[max(i - 1, 0)]] != target", i, targets, order, target));
  Ref next = code_variable(&code, "next", i);
  code_while(&code, EXPR(c, "targets[order[next]] == target if next < n else False", targets, order,
                         next, target, n));
  Ref update = code_let(&code, "update", EXPR(c, "order[next]", order, next));
  Ref sides = substitute_all(c, LIST(c, scatter.place, scatter.update),
                             list_join(c, vars, scatter.inner.at),
                             list_join(c, unravel(c, shape, update), list_drop(c, point, 0)));
  Ref place = sides->kid[0], value = sides->kid[1];
  if (scatter.combiner != K_NONE)
    value = arith(c, combiner_for(scatter.combiner, place->dtype), place, value);
  code_set(&code, place, value);
  code_increment(&code, next);
  append_code(k, &code);
}
