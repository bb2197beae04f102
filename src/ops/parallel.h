// Scans, sorts and scatters with a thread for each element or for a few, as a GPU needs. They do
// more work than the loops that a CPU runs, so operators use them only if Mod.for_gpu is set.
#ifndef RELAXC_OPS_PARALLEL_H
#define RELAXC_OPS_PARALLEL_H

#include "ops/code.h"

// Fills `result` with the running totals of `x`, which are kept in the type `work`.
void scan_in_parts(Call *k, Ref x, Ref result, int axis, Kind combiner, DType work, bool exclusive);

// Writes the coordinates of the mask's true elements into the columns of `result`, while they last.
void list_by_scan(Call *k, Ref mask, Ref result);

// What sorted_positions() gives, by merge sort.
Ref merge_sorted(Call *k, Ref keys, int axis, bool descending, Ref count);

// For each point of `updates`, in order, and each of `inner`: place = combiner(place, update), or
// just the update. Two updates write the same elements if they have the same `target`, an integer.
typedef struct {
  Stage updates, inner;  // only for their shapes and variables
  Ref target, place, update;
  Kind combiner;
} Scatter;
void scatter_sorted(Call *k, Scatter scatter);

#endif
