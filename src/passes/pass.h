// The pass record. Each pass is one file that defines a Pass, and one row of driver/registry.c.
#ifndef RELAXC_PASSES_PASS_H
#define RELAXC_PASSES_PASS_H

#include "ir/op/op.h"

typedef struct {
  const char *name;
  const char *signature;  // as an operator's; "" if it takes nothing
  const char *summary;    // one line
  // Takes a verified module, and one argument per parameter of the signature.
  Ref (*run)(Ctx *c, Ref module, Ref args);
} Pass;

#endif
