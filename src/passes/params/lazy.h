// Functions that ask for each weight when they need it and hand each result over when they have it,
// so that the weights are never all in memory at once.
#ifndef RELAXC_PASSES_PARAMS_LAZY_H
#define RELAXC_PASSES_PARAMS_LAZY_H

#include "analysis/constants.h"
#include "passes/common/functions.h"

// `function(*leading, index, ...)`, where `function` is a parameter or names a host function.
typedef struct {
  Ref function, leading;
} Callback;

// Gives the function `params` in place of its own. Each of `weights` is fetched, and cast to its
// type, just before the first binding that needs it or a symbol that it defines. A parameter is
// called with the weight's index and name, and a host function with the index.
Ref fetch_lazily(Mod *m, Ref func, Ref params, Ref weights, Callback get);

typedef struct {
  Callback set;  // takes the index and the value
  // Whether a result waits for the last binding that reads it, so that `set` may take its memory.
  bool after_last_use;
  Map released;  // the set of variables that get a `vm.kill_object` after their last use
} Handover;
// Makes the function call `set` for each field of its result, and return an empty tuple.
Ref hand_over_results(Mod *m, const Map *written, Ref func, const Handover *handover);

#endif
