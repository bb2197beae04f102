// The values of a Relax function that is being written as C.
//
// A value lives in a slot of the frame, which owns it until its last use, or is an expression that
// borrows from one. A tensor in the workspace or among the weights is just an address, and becomes
// an rx_value only when something needs one. Symbols are C variables.
#ifndef RELAXC_EMIT_HOST_H
#define RELAXC_EMIT_HOST_H

#include "emit/writer.h"

typedef struct {
  const char *box;     // an lvalue of type rx_value, or NULL
  const char *data;    // if there is no box: the tensor's address
  const char *parent;  // ... and a pointer to the value that keeps it alive, or "0"
  Ref atom;            // if there is neither: what the variable stands for
  Ref type;            // what is known for sure
  int slot;            // from 1, if the variable owns it
} Home;

typedef struct {
  Writer w;
  Ref name, func;
  Map homes;
  Map leaves;  // a variable -> its place in the flattened result, from 1
  VEC(int) free_slots, temporaries;
  Refs symbols;  // in order of definition
  int n_slots;
  bool loops;
} Host;

#define TRY(h, fmt, ...) line(&(h)->w, "if (" fmt ") goto fail;", __VA_ARGS__)

// A dimension may name a symbol that a later value defines, so those that are not yet decidable
// wait for a second round.
typedef struct {
  const char *found, *what;
  int axis;
  Ref expected;
} DimCheck;
typedef VEC(DimCheck) DimChecks;

int take_slot(Host *h);
const char *slot_name(Host *h, int slot);
void release_slot(Host *h, int slot);
void release_temporaries(Host *h);
const char *c_dtype(Ctx *c, DType t);
// Two arguments of a C call: the rank, and an array of the dimensions.
const char *c_shape(Host *h, Ref dims);
Home weight_home(Host *h, Ref weight, Ref type);
Home home_of(Host *h, Ref e);
// Two arguments of a C call: the count, and an array of the values.
const char *c_values(Host *h, Ref items);
// An rx_value that lasts until the temporaries are released.
const char *box_of(Host *h, Home home);
const char *data_of(Host *h, Home home);
void check_dims(Host *h, const DimChecks *checks);
Home match_home(Host *h, Home home, Ref type, const char *what, DimChecks *checks);
// Gives `var` its value, checking what its type claims beyond what is known.
void settle_variable(Host *h, Ref var, Home home, const char *what, DimChecks *checks);

#endif
