// The part of a context that belongs to the IR.
#ifndef RELAXC_IR_CORE_TABLES_H
#define RELAXC_IR_CORE_TABLES_H

#include "ir/op/op.h"

typedef struct {
  uint64_t hash;
  const void *item;
} InternSlot;
typedef struct {
  InternSlot *slots;
  size_t n, cap;
} InternSet;

// Nodes with fewer children than this are reused after a collection; others are collected memory.
enum { POOLED_SIZES = 12 };
typedef struct FreeNode {
  struct FreeNode *next;
} FreeNode;

// Nodes are spread over sets of unlike sizes, which grow at different times. One set would make a
// single pass pay for moving every node of the context.
enum { NODE_SETS = 8 };

typedef struct Tables {
  InternSet nodes[NODE_SETS], bytes;
  Refs placed;  // the nodes that are not interned
  FreeNode *free_nodes[POOLED_SIZES];
  Refs roots;
  Map retained;                  // root -> how many times, plus 1
  size_t live_nodes, new_bytes;  // after the last collection; and of the nodes made since
  int64_t serial;
  const OpTable *const *ops;
  Map ops_by_name, signatures, formulas, formula_names;
  Map op_types, simple_dims;  // between nodes, so each collection empties them
} Tables;

// Fails unless these may be the children of such a node (kinds.c).
void check_children(Ctx *c, Kind kind, int n, const Ref *kids);
Ref make_node(Ctx *c, const Node *like, const Ref *kids);
const Bytes *intern_bytes(Ctx *c, const void *data, size_t size);

#endif
