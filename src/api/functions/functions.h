// The compiler's functions on nodes, which rx_invoke calls by name. Each file here is one table.
#ifndef RELAXC_API_FUNCTIONS_FUNCTIONS_H
#define RELAXC_API_FUNCTIONS_FUNCTIONS_H

#include "api/api.h"

enum { MOST_ARGUMENTS = 6 };
typedef struct {
  const char *name, *parameters, *summary;
  // The arguments obey `rules`, but may be nested, ill-typed or out of scope.
  Ref (*run)(Ctx *c, const Ref *a);
  SlotRule rules[MOST_ARGUMENTS + 1];
} NodeFunction;
#define NODE_FUNCTION(name) \
  static Ref name(Ctx *c __attribute__((unused)), const Ref *a __attribute__((unused)))

// Each table is named `<family>_functions`, and ends with an empty row.
#define NODE_FUNCTION_FAMILIES(X) \
  X(analysis)                     \
  X(editing) X(relations) X(building) X(gradient) X(stage) X(patterns) X(script) X(schedule)
#define DECLARE_FUNCTIONS(family) extern const NodeFunction family##_functions[];
NODE_FUNCTION_FAMILIES(DECLARE_FUNCTIONS)

#endif
