// The register tiles that all matrix products of a module share.
#ifndef RELAXC_SCHEDULE_CPU_PRODUCT_TILE_H
#define RELAXC_SCHEDULE_CPU_PRODUCT_TILE_H

#include "schedule/cpu/product/multiplier.h"

// Tiles of `rows` by `vectors`, summed in registers.
enum { MAX_TILE_ROWS = 8 };
typedef struct {
  Multiplier multiplier;
  int rows, vectors;
  bool repeats;  // whether the count of tiles may be more than 1
  // Formulas over these variables and loads of `operands`, which are a list of one-dimensional
  // buffers and of the strides that the loads use.
  Ref row, column, tap, code, part, total, operands;
  Ref decoded;  // the columns' factor, from a `code` of the panel
  Ref scaled;   // what each tap's `part` adds to the total; NULL if the taps just make one sum
  Ref value;    // what is stored, from the `total`
  // With `scaled`: the depth, which is fixed. The taps lie end to end, so the table has only the
  // first.
  int64_t part_depth;
} TileForm;

// The arguments of the kernel that computes several such tiles, one below the other.
// clang-format off
#define TILE_ARGUMENTS(X)                                                                          \
  X(rows, HANDLE)   /* a table of `taps` * MAX_TILE_ROWS row addresses */                          \
  X(taps, I64)                                                                                     \
  X(depth, I64)     /* the panel's loads for each tap */                                             \
  X(panel, HANDLE)                                                                                 \
  X(result, HANDLE)                                                                                \
  X(stride, I64)    /* between the result's rows */                                                \
  X(adds, BOOL)     /* whether to add to the result */                                             \
  X(ahead, HANDLE)  /* where to prefetch from */                                                   \
  X(step, I64)      /* the bytes by which that advances at each load */                            \
  X(count, I64)     /* of tiles */                                                                 \
  X(advance, I64)   /* the bytes between one tile's rows and the next one's */
#define AS_TILE_FIELD(name, dtype) Ref name;
typedef struct { TILE_ARGUMENTS(AS_TILE_FIELD) } TileArguments;
#define AS_TILE_POSITION(name, dtype) TILE_ARGUMENT_##name,
enum { TILE_ARGUMENTS(AS_TILE_POSITION) };
// clang-format on

// The arguments in order, followed by the epilogue's operands.
Ref tile_arguments(Ctx *c, const TileArguments *arguments, Ref operands);
// Whether a long run of tiles turns the panel's codes into floats once, and not in each tile.
bool can_expand(Ctx *c, const TileForm *form);
// Whether the tile finds what to prefetch by itself. Its `ahead` is then the start of all the
// panels.
bool fetches_in_streams(const TileForm *form);
Ref tile_kernel(Scheduler *s, const TileForm *form);

#endif
