// The paths through a graph, when ranks or branches depend on the call.
//
// A node that asks what only the running model can tell (see decide()) forks its path. Each later
// node is imported on both arms, until the values that are still needed have the same ranks on
// both. The arms then become those of one `if`:
//
//   if m == 1: y = relu(reshape(x, [n])); z = sum(y)
//   else:      y = relu(x);               z = sum(y)
//
// An arm on which a node is an error becomes a check that it is not taken, and the other arm goes
// on without an `if`.
#ifndef RELAXC_IMPORT_ONNX_GRAPH_PATHS_H
#define RELAXC_IMPORT_ONNX_GRAPH_PATHS_H

#include "import/onnx/import.h"

typedef struct Path {
  Builder *b;
  Names *names;
  Map known, wide;  // the importer's, while it is on another path
  // Once it has forked: the condition, and the paths on which that holds and does not.
  Ref cond;
  struct Path *arms[2];
  bool is_arm;
  const char *fault;  // why it cannot be taken, or NULL
  Pos fault_pos;
} Path;

Names *copy_names(Ctx *c, const Names *names);
void enter_path(Importer *im, Path *path);
// Gives what `run` does, or NULL if that has forked the path or found a fault in it.
Ref attempt_on_path(Importer *im, Path *path, Ref (*run)(Importer *, void *), void *arg);
// Joins the arms that agree on the values named by `live`, and all of them if they are too many.
void join_paths(Importer *im, Path *path, const Refs *live);
void join_all_paths(Importer *im, Path *path, const Refs *live);

#endif
