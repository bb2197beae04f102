// Moving groups of bindings into functions of their own.
#ifndef RELAXC_PASSES_COMMON_OUTLINE_H
#define RELAXC_PASSES_COMMON_OUTLINE_H

#include "analysis/flow.h"

// Turns the bindings of `seq` that have the same non-negative `group` number (even one binding)
// into a private function with `attrs`, named <prefix>_<callee>_<callee>..., and gives the new SEQ.
// Equal functions are shared, and constants stay inside them.
//
// The function's parameters are the variables that the group reads, in order of first use, and then
// as scalars the symbols that those do not define. It returns what is used outside the group: one
// value, or a tuple in binding order. The call stands where the group's last binding stood, and
// bindings that need its results sooner wait for it. Variables outside the groups stay as they are.
//
// A group must lie within one of stretches_of(), and groups must not need each other in a cycle.
Ref outline_groups(Mod *m, Ref seq, const int *group, const char *prefix, Ref attrs);

typedef struct {
  // Adds the function to the module and gives its global. `callees` is "_<callee>_<callee>...".
  Ref (*install)(Mod *m, int group, const char *callees, Ref func, void *arg);
  void *arg;
  bool pass_constants;  // as arguments
  bool dims_in_shape;   // the symbols that types use come as one shape, as a local function needs
} Outliner;
Ref outline_with(Mod *m, Ref seq, const int *group, const Outliner *outliner);

#endif
