// A binary heap of positions along an axis, for the operators that sort or take the best few.
#ifndef RELAXC_OPS_HEAP_H
#define RELAXC_OPS_HEAP_H

#include "ops/code.h"

// Keys with one more axis than `point` are rows, compared column by column. Equal keys keep their
// order, and NaN is greater than everything.
typedef struct {
  Ref keys;
  int axis;
  bool descending;
  bool first_on_top;  // otherwise the top is the item that comes last in the order
  // Set by heap_stage(): a position and its key's rank for each slot, and the stage's line of keys.
  Ref positions, ranks, point;
} Heap;

// The rank is an int64 that grows along the order. Carrying it saves looking the key up.
typedef struct {
  Ref rank, position;
} Item;

// A stage over the lines of `shape` along the axis, which is the number of slots.
Stage heap_stage(Call *k, const char *name, Heap *heap, Ref shape);
Ref key_at(Ctx *c, const Heap *heap, Ref position);
Ref key_below(Ctx *c, Ref a, Ref b);
Item item_at(Code *code, const Heap *heap, Ref position);
Item item_in(Code *code, const Heap *heap, Ref slot);
void put_item(Code *code, const Heap *heap, Ref slot, Item item);
Ref precedes(Code *code, const Heap *heap, Item a, Item b);
Ref compare_keys(Code *code, const Heap *heap, Ref a, Ref b);  // the sign of key a minus key b

// These work on the first `size` slots.
void make_heap(Code *code, const Heap *heap, Ref size);
void replace_top(Code *code, const Heap *heap, Ref size, Item item);
Item pop_top(Code *code, const Heap *heap, Ref size);

#endif
