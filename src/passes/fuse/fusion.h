// What the passes that fuse share.
#ifndef RELAXC_PASSES_FUSE_FUSION_H
#define RELAXC_PASSES_FUSE_FUSION_H

#include "analysis/op_pattern.h"
#include "passes/common/outline.h"

enum { MAX_GROUP = 96 };

// The bindings of one SEQ, being sorted into groups.
typedef struct {
  Mod *mod;
  Flow flow;
  const int *stretch;
  int *group;  // -1 for none; a group is numbered by one of its members
} Grouping;
Grouping begin_grouping(Mod *m, const Map *written, Ref seq);

typedef enum { REFUSED, PASSED_THROUGH, MAY_END } Admission;
// Makes a group of `seed` and of as many of the free bindings downstream of it as `admit` allows,
// such that only the last one is used from outside. Gives that one's position.
int grow_group(Grouping *g, int seed,
               Admission (*admit)(const Grouping *, int seed, int at, void *), void *arg);
// Outlines the groups as functions marked "Primitive".
Ref outline_primitives(const Grouping *g, Ref seq);

// The names of the kernels that a kernel was fused from, or else its own, as a list (fuse_tir.c).
Ref operators_of(Ctx *c, const char *name, Ref kernel);

#endif
