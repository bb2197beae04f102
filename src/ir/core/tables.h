// The part of a context that belongs to the IR. All of it is in kept memory.
#ifndef RELAXC_IR_CORE_TABLES_H
#define RELAXC_IR_CORE_TABLES_H

#include "ir/op/op.h"

typedef struct {
  struct InternSlot *slots;
  size_t n, cap;
} InternSet;

// Nodes are spread over sets of unlike sizes, which grow at different times. One set would make a
// single pass pay for moving every node of the context.
enum { NODE_SETS = 8 };

typedef struct Tables {
  InternSet nodes[NODE_SETS], bytes;
  int64_t serial;
  const OpTable *const *ops;
  Map ops_by_name, signatures, formulas, formula_names, op_types, simple_dims;
} Tables;

const Bytes *intern_bytes(Ctx *c, const void *data, size_t size);

#endif
