// The register tiles that all matrix products of a module share.
#ifndef RELAXC_SCHEDULE_CPU_PRODUCT_TILE_H
#define RELAXC_SCHEDULE_CPU_PRODUCT_TILE_H

#include "schedule/cpu/cpu.h"

// Tiles of `rows` by `vectors`, summed in registers.
enum { MAX_TILE_ROWS = 8 };
typedef struct {
  DType dtype, panel_dtype;
  bool bytes;
  int rows, vectors;
  bool repeats;  // whether the count of tiles may be more than 1
  // What is stored, from `total` and loads of `operands` at `row` and `column`; NULL for the total.
  // The operands are a list of one-dimensional buffers and of the strides that the loads use.
  Ref value, total, row, column, operands;
} TileForm;

// The arguments of the kernel that computes several such tiles, one below the other.
// clang-format off
#define TILE_ARGUMENTS(X)                                                                          \
  X(rows, HANDLE)   /* a table of `taps` * MAX_TILE_ROWS row addresses */                          \
  X(taps, I64)                                                                                     \
  X(depth, I64)     /* the steps along each row */                                                 \
  X(panel, HANDLE)                                                                                 \
  X(result, HANDLE)                                                                                \
  X(stride, I64)    /* between the result's rows */                                                \
  X(adds, BOOL)     /* whether to add to the result */                                             \
  X(ahead, HANDLE)  /* where to prefetch from */                                                   \
  X(step, I64)      /* the bytes by which that advances at each step */                            \
  X(count, I64)     /* of tiles */                                                                 \
  X(advance, I64)   /* the bytes between one tile's rows and the next one's */
#define AS_TILE_FIELD(name, dtype) Ref name;
typedef struct { TILE_ARGUMENTS(AS_TILE_FIELD) } TileArguments;
// clang-format on

// The arguments in order, followed by the epilogue's operands.
Ref tile_arguments(Ctx *c, const TileArguments *arguments, Ref operands);
Ref tile_kernel(Scheduler *s, const TileForm *form);
int tile_rows(const Isa *isa, int vectors, bool bytes);

#endif
