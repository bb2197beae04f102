// Passes that apply one algebraic identity to operator calls, until it applies nowhere.
#ifndef RELAXC_PASSES_ALGEBRA_RULE_H
#define RELAXC_PASSES_ALGEBRA_RULE_H

#include "analysis/constants.h"
#include "passes/pass.h"

// A function, as a rule sees it.
typedef struct {
  Builder *b;
  Ref func;
  Map stages;  // for is_known_ahead()
  Map uses;
  Map producers;  // variable -> its value, if nothing writes to it or to what it reads
} Site;

// May emit, and gives the value that replaces `call`; NULL if it does not apply. Neither the call's
// operands nor its result are ever written to, and the dimensions of its result are known.
typedef Ref (*Rule)(Site *s, Ref call);
// Applies the rule to the calls of an operator, outside fused and offloaded regions. A function
// that changes is also rid of aliases and dead code.
Ref apply_rule(Ctx *c, Ref module, const char *op_name, Rule rule);

// The call of this operator that gives `atom`, if it may as well be made here and the dimensions of
// its tensors are known; else NULL.
Ref producer(const Site *s, Ref atom, const char *op_name);
// The same, if nothing else needs that call.
Ref sole_producer(const Site *s, Ref atom, const char *op_name);

// Whether a matmul's result has the dtype of both its operands.
bool keeps_dtype(Ctx *c, Ref matmul);

#endif
