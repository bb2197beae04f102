// How values flow between the bindings of one SEQ, and which tensors may be written to.
#ifndef RELAXC_ANALYSIS_FLOW_H
#define RELAXC_ANALYSIS_FLOW_H

#include "ir/op/op.h"

typedef VEC(int) Positions;

// Bindings go by position. Position n stands for the SEQ's result.
typedef struct {
  int n;
  const Ref *binding;
  Ref *inputs;       // the variables and symbols that each needs, as a list
  Positions *needs;  // the bindings that define those, without repeats
  Positions *users;
  Map definers;
} Flow;

// `params` lists what is defined around the SEQ. If it is NULL, a match_cast counts as defining
// every symbol that it is the first to mention.
Flow flow_of(Ctx *c, Ref seq, Ref params);
// -1 for what comes from outside.
static inline int definer_of(const Flow *flow, Ref variable) {
  return (int)map_int(&flow->definers, variable) - 1;
}
Ref new_binding(Ctx *c, Ref var, Ref value, BindKind kind);
void add_to_set(Ctx *c, Map *set, Ref items);  // each child of `items`

// Rebuilds each SEQ within `e`, inner ones first.
Ref map_seqs(Mod *m, Ref e, Ref (*fn)(Mod *m, Ref seq, void *arg), void *arg);
// Makes each dataflow variable an output of its block just if it is used beyond it. With
// `keep_outputs`, those that are outputs already stay so.
Ref mark_outputs(Ctx *c, Ref seq, bool keep_outputs);
Ref mark_all_outputs(Mod *m, Ref func);  // exactly, in every scope
// The same bindings, with each moved up just far enough to stand before its variable's first use.
Ref definitions_first(Ctx *c, Ref bindings);
// A copy of a function in which every variable and symbol, bound or free, is new.
Ref fresh_function(Ctx *c, Ref func);
// Those of `symbols` (a list of variables of any kind) that the types of `params` do not define.
Ref undefined_symbols(Ctx *c, Ref symbols, Ref params);

// ---- Aliasing (alias.c). ----

// Whether the value may share memory with its operands.
bool may_alias(Ref value);
// The set of the variables, in all functions, whose memory something may write to: an in-place or
// impure call, through any chain of views, tuples and calls.
Map find_written(Mod *m);
// Whether a binding may be moved, merged or computed ahead: it is pure, and neither it nor what it
// reads is ever written to.
bool is_movable(Mod *m, const Map *written, Ref binding);
// Numbers the stretches of a SEQ within which bindings may be reordered and grouped. A binding that
// is not movable is a stretch by itself, and none crosses the edge of a dataflow block.
int *stretches_of(Mod *m, const Map *written, Ref seq);
// Longer ones, for passes that only reorder and group. An operator that computes a new tensor is in
// a stretch whatever it reads, since each write is still a stretch by itself.
int *stretches_between_writes(Mod *m, const Map *written, Ref seq);

#endif
