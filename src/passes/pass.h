// The pass record. Each pass is one file that defines a Pass, and one row of driver/registry.c.
#ifndef RELAXC_PASSES_PASS_H
#define RELAXC_PASSES_PASS_H

#include "ir/op/op.h"
#include "ir/relax/rewrite.h"

typedef struct {
  const char *name;
  const char *signature;  // as an operator's; "" if it takes nothing
  const char *summary;    // one line
  // Takes a verified module, and a dict of its arguments for pass_arg().
  Ref (*run)(Ctx *c, Ref module, Ref args);
} Pass;

// The argument for a parameter of the pass's signature; NONE for None.
static inline Ref pass_arg(Ctx *c, Ref args, const char *name) {
  Ref value = dict_get(args, name);
  if (!value) fail(c, "internal error: the pass has no parameter '%s'", name);
  return value;
}

#endif
