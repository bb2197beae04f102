#include "ops/heap.h"

Stage heap_stage(Call *k, const char *name, Heap *heap, Ref shape) {
  Ctx *c = k->c;
  heap->positions = temporary(k, "order", I64, shape);
  heap->ranks = temporary(k, "ranks", I64, shape);
  Stage s = stage(k, name, list_drop(c, shape, heap->axis));
  heap->point = list_insert(c, s.at, heap->axis, i64(c, 0));
  return s;
}

static Ref along(Ctx *c, const Heap *heap, Ref buffer, Ref at) {
  return load(c, buffer, with_kid(c, heap->point, heap->axis, at));
}

static Ref row_length(const Heap *heap) {
  return rank_of(heap->keys) > heap->point->n ? last_of(dims_of(heap->keys)) : NULL;
}

static Ref key_in_column(Ctx *c, const Heap *heap, Ref position, Ref column) {
  Ref at = with_kid(c, heap->point, heap->axis, position);
  return load(c, heap->keys, list_append(c, at, column));
}

Ref key_at(Ctx *c, const Heap *heap, Ref position) {
  if (!row_length(heap)) return along(c, heap, heap->keys, position);
  return EXPR(c, "$0 if $1 > 0 else cast(0, $0)", key_in_column(c, heap, position, i64(c, 0)),
              row_length(heap));
}

// A float's bits are a sign and a magnitude, which gives both zeros one rank.
static Ref rank_of_key(Code *code, Ref key) {
  Ctx *c = code->c;
  if (key->dtype == U64) return INTRIN(c, I_BIT_XOR, cast(c, I64, key), lowest(c, I64));
  if (!is_float(key->dtype)) return cast(c, I64, key);
  Ref real = code_let(code, "key", cast(c, F64, key)), most = highest(c, I64);
  Ref bits = code_let(code, "bits", intrinsic_as(c, I_REINTERPRET, I64, 1, &real));
  Ref sign = code_let(code, "sign", INTRIN(c, I_SHIFT_RIGHT, bits, i64(c, 63)));
  return EXPR(c, "select(isnan(real), most, bitwise_xor(bitwise_and(bits, most), sign) - sign)",
              real, most, bits, sign);
}

Item item_at(Code *code, const Heap *heap, Ref position) {
  Ctx *c = code->c;
  Ref rank = rank_of_key(code, key_at(c, heap, position));
  return (Item){code_let(code, "rank", heap->descending ? INTRIN(c, I_BIT_NOT, rank) : rank),
                position};
}

Item item_in(Code *code, const Heap *heap, Ref slot) {
  Ref rank = code_let(code, "rank", along(code->c, heap, heap->ranks, slot));
  return (Item){rank, code_let(code, "position", along(code->c, heap, heap->positions, slot))};
}

void put_item(Code *code, const Heap *heap, Ref slot, Item item) {
  code_set(code, along(code->c, heap, heap->ranks, slot), item.rank);
  code_set(code, along(code->c, heap, heap->positions, slot), item.position);
}

Ref key_below(Ctx *c, Ref a, Ref b) {
  return EXPR(c, "$0 < $1 or (isnan($1) and not isnan($0))", a, b);
}

Ref compare_keys(Code *code, const Heap *heap, Ref a, Ref b) {
  Ctx *c = code->c;
  Ref sign = code_variable(code, "sign", i64(c, 0));
  Ref column = code_variable(code, "column", i64(c, 0));
  code_while(code, EXPR(c, "$0 == 0 and $1 < $2", sign, column, row_length(heap)));
  a = key_in_column(c, heap, a, column);
  b = key_in_column(c, heap, b, column);
  code_set(code, sign, EXPR(c, "int64($0) - int64($1)", key_below(c, b, a), key_below(c, a, b)));
  code_increment(code, column);
  code_end(code);
  return sign;
}

Ref precedes(Code *code, const Heap *heap, Item a, Item b) {
  Ctx *c = code->c;
  Ref if_tied = binary(c, K_LT, a.position, b.position);
  if (row_length(heap) && !is_int(row_length(heap), 1)) {
    Ref sign = compare_keys(code, heap, a.position, b.position);
    if_tied = EXPR(c, "$0 < 0 or ($0 == 0 and $1)", mul(c, sign, i64(c, heap->descending ? -1 : 1)),
                   if_tied);
  }
  return code_let(code, "precedes",
                  either(c, binary(c, K_LT, a.rank, b.rank),
                         both(c, binary(c, K_EQ, a.rank, b.rank), if_tied)));
}

static Ref lies_above(Code *code, const Heap *heap, Item a, Item b) {
  return heap->first_on_top ? precedes(code, heap, a, b) : precedes(code, heap, b, a);
}

// Puts `item` in the slot `root`, and moves it down to its place.
static void sink(Code *code, const Heap *heap, Ref root, Ref size, Item item) {
  Ctx *c = code->c;
  Ref hole = code_variable(code, "hole", root), end = code_variable(code, "end", size);
  code_while(code, EXPR(c, "2 * $0 + 1 < $1", hole, end));
  Ref left = code_let(code, "left", EXPR(c, "2 * $0 + 1", hole));
  const Item on_left = item_in(code, heap, left);
  const Item on_right = item_in(code, heap, EXPR(c, "min($0 + 1, $1 - 1)", left, size));
  // A sum, since a branch here would be a coin toss.
  Ref child = code_let(code, "child",
                       add(c, left, cast(c, I64, lies_above(code, heap, on_right, on_left))));
  const Item upper = item_in(code, heap, child);
  Ref rises = lies_above(code, heap, upper, item);
  code_if(code, rises);
  put_item(code, heap, hole, upper);
  code_set(code, hole, child);
  code_end(code);
  code_set(code, end, choose(c, rises, end, i64(c, 0)));
  code_end(code);
  put_item(code, heap, hole, item);
}

void make_heap(Code *code, const Heap *heap, Ref size) {
  Ctx *c = code->c;
  Ref half = floordiv(c, size, i64(c, 2)), step = code_for(code, half);
  Ref root = code_let(code, "root", EXPR(c, "$0 - 1 - $1", half, step));
  sink(code, heap, root, size, item_in(code, heap, root));
  code_end(code);
}

void replace_top(Code *code, const Heap *heap, Ref size, Item item) {
  sink(code, heap, i64(code->c, 0), size, item);
}

Item pop_top(Code *code, const Heap *heap, Ref size) {
  Ctx *c = code->c;
  const Item top = item_in(code, heap, i64(c, 0));
  Ref last = code_let(code, "last", sub(c, size, i64(c, 1)));
  replace_top(code, heap, last, item_in(code, heap, last));
  return top;
}
