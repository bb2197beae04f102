// Attention over keys that are read where they lie: find.c recognises it, and loops.c and tiles.c
// write its code.
#ifndef RELAXC_SCHEDULE_CPU_ATTENTION_ATTENTION_H
#define RELAXC_SCHEDULE_CPU_ATTENTION_ATTENTION_H

#include "schedule/cpu/cpu.h"

// For each point of the batch axes, the row axes and `feature`:
//   dot[key] = the sum over `depth` of query * keys
//   total = the sum over `key` of softmax(score(dot))[key] * values
// The rows are the axes that the keys and values do not depend on: the queries' positions, and the
// heads that share a key head.
typedef struct Attention {
  Nest result;  // its spatial axes, and what it stores for the total
  Ref batch_vars, batch_extents, row_vars, row_extents;
  int64_t heads;  // the innermost rows that one position has
  Ref key, n_keys, depth, n_depth, feature, n_features;
  Ref query, keys, values;
  Ref dot, score;
  // Where the keys that a row may see begin and end, as loads; NONE if it sees all.
  Ref first_seen, last_seen;
} Attention;

enum { KEYS_AT_ONCE = 4 };

// One task: some rows, padded to whole tiles, and a run of keys.
typedef struct {
  Scheduler *s;
  Attention a;  // with flat accesses
  int tile_rows, lanes;
  Ref first, length;    // of the run
  Ref queries;          // [row, depth]
  Ref scores, stride;   // [row, key - first]
  Ref mixed, mixed_at;  // from there on, [row, feature]
} AttentionTask;

// Each appends the loop over `count` keys from the run's `start` on, for the tile from `row` on.
void emit_dots(const AttentionTask *t, Refs *out, Ref row, Ref start, Ref count);
void emit_mixing(const AttentionTask *t, Refs *out, Ref row, Ref start, Ref count);

#endif
