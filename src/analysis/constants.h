// Which values can be computed before a model's inputs are known.
#ifndef RELAXC_ANALYSIS_CONSTANTS_H
#define RELAXC_ANALYSIS_CONSTANTS_H

#include "analysis/flow.h"

// The number of run-time inputs, after which the parameters are weights; -1 if it is not stated.
int count_inputs(Ctx *c, Ref func);
// Whether an atom is a constant, or an item of the function that HoistConstants makes. Work on such
// atoms alone is moved to build time by that pass's next run.
bool is_weight(const Builder *b, Ref atom);
bool calls_run_once(const Mod *m, Ref value);

// Whether a value is an operator call that needs no host function, device or allocation to run.
bool is_self_contained(const Mod *m, Ref value);
// Whether such a call, on tensors of fixed shapes, checks its data: an index, for instance.
bool may_fail(const Mod *m, Ref value);
// The elements, or bytes, of a tensor type or a tuple of them; -1 unless they are fixed.
double fixed_size(Ref type, bool in_bytes);

// Whether a call gives a large tensor, of this type, that undoes the compression of quantized
// weights: it unpacks their codes, or widens them to floats. The build stores no such tensor.
bool expands_codes(Ctx *c, Ref value, Ref type);
// Whether a tensor of this type has enough elements for that to matter.
bool is_large(Ref type);

typedef enum {
  AT_RUN_TIME = 0,  // what a map of stages gives for a variable that it lacks
  WEIGHT_FREE,      // made from nothing, as a fill is
  FROM_WEIGHTS,     // and from nothing that is known only at run time
} ValueStage;

// The stage of a binding, from those of the variables and symbols that it reads.
ValueStage stage_of(Mod *m, const Map *written, const Map *stages, Ref binding);
// The stages of all of a function's variables. Its weights are constants, items of the run-once
// function and the parameters after "num_input".
Map find_stages(Mod *m, const Map *written, Ref func);
// The same, but no parameter is a weight: what is known ahead, the build itself can compute.
Map find_stages_of_constants(Mod *m, const Map *written, Ref func);
static inline bool is_known_ahead(const Map *stages, Ref atom) {
  return atom->kind == K_CONST || map_int(stages, atom) != AT_RUN_TIME;
}

#endif
