// Writing an operator's TensorIR as stages: loop nests that each compute one buffer.
#ifndef RELAXC_IR_OP_DEFINE_H
#define RELAXC_IR_OP_DEFINE_H

#include "ir/op/op.h"

typedef struct {
  Call *k;
  const char *name;
  Ref shape;
  Ref at;  // the list of index variables, one per dimension of `shape`
  Refs reduce_vars, reduce_extents;
  // Set these to write into part of an existing buffer, and not a new one of `shape`.
  Ref target, target_at;
  Ref where;  // if set, only the points where it holds are computed
} Stage;

Stage stage(Call *k, const char *name, Ref shape);
Ref reduce_axis(Stage *s, Ref extent);
Ref reduce_axes(Stage *s, Ref extents);  // gives a list
// Each ends the stage and gives its buffer.
Ref yield(Stage *s, Ref value);
Ref reduce(Stage *s, Kind combiner, Ref value);  // ADD, MUL, MIN, MAX, AND or OR
// Ends the stage with any statements as its body; iterations must be independent of each other.
void yield_statements(Stage *s, Ref body);

// A buffer for stages or statements to fill.
Ref temporary(Call *k, const char *name, DType dtype, Ref shape);
void append(Call *k, Ref statement);
Ref identity_of(Ctx *c, Kind combiner, DType dtype);

// NumPy's broadcasting. Dimensions that may or may not be 1 are told apart at run time.
Ref broadcast_shapes(Call *k, Ref a, Ref b);
// The indices into `shape` for the point `at` of the broadcast shape `full`.
Ref broadcast_indices(Ctx *c, Ref shape, Ref full, Ref at);
Ref load_broadcast(const Stage *s, Ref buffer);
// Every index that comes from data goes through here. A negative one counts from the end, and one
// that is out of range makes the call fail.
Ref data_index(const Stage *s, Ref index, Ref extent);

// The loops and block for one stage: the form that schedules recognise. `init` may be NONE.
Ref block_nest(Ctx *c, const char *name, Ref vars, Ref extents, int n_spatial, Ref where, Ref init,
               Ref body);

// A block's init runs in its first iteration, which a reduction over nothing lacks. This puts a
// copy of the init after each loop nest whose reduction may be empty. Back ends call it.
Ref with_empty_reductions(Ctx *c, Ref body);

#endif
