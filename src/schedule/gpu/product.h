// The tiles of a product on a GPU, for the schedules that put them together in other ways.
#ifndef RELAXC_SCHEDULE_GPU_PRODUCT_H
#define RELAXC_SCHEDULE_GPU_PRODUCT_H

#include "schedule/gpu/gpu.h"

typedef struct {
  Contraction k;
  Ref count[2];     // of rows and columns
  int side;         // of the square of threads
  int each, depth;  // rows and columns for each thread; terms in a slab
  Ref grid;         // of blocks: batches, rows, columns
} Tiling;
// Fills in all but `k` and `side`.
void size_tiles(Ctx *c, const Nest *n, Tiling *t, int each, int depth);

// One of a thread's finished sums. `parts` are the nest's at that point of the result.
typedef struct {
  Ref thread, place[2];  // within the tile
  Ref parts, sum;
} TilePoint;

typedef struct Tile {
  Nest nest;
  const Tiling *tiling;
  Ref batch, start[2];
  // If set, this takes the place of storing a point's value.
  void (*finish)(Scheduler *s, Refs *out, const struct Tile *tile, const TilePoint *point);
  Ref padded;  // if set, a slab that gets 0 at the points which lie outside the result
  // If set, this fills slab[term, row] with the rows' factor, which is then not read from memory.
  void (*compute_rows)(Scheduler *s, Refs *out, const struct Tile *tile, Ref slab, Ref first_term);
  const void *arg;  // for those two
} Tile;
// Has the threads of a block compute one tile.
void emit_tile(Scheduler *s, Refs *out, Tile tile);
// A block for each tile. It sets `batch` and `start`.
void launch_tiles(Scheduler *s, Refs *out, Tile tile);

#endif
