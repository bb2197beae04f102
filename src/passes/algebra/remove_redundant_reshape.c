// Drops a reshape that changes nothing, and the first of two in a row.
#include "passes/algebra/rule.h"

// The second is right if the new shape says nothing of its operand's, as a 0 in it does.
static Ref shorten(Site *s, Ref reshape) {
  Ctx *c = s->b->c;
  Ref x = operand(reshape, 0), dims = dims_of(operand(reshape, 1));
  if (!dims) return NULL;
  if (dims_of(x) && shapes_equal(c, dims_of(x), dims) == YES) return x;
  Ref earlier = producer(s, x, "reshape");
  if (!earlier || list_find(dims, i64(c, 0)) >= 0) return NULL;
  return with_arg(c, reshape, "x", operand(earlier, 0));
}

static Ref run(Ctx *c, Ref module, Ref args) {
  (void)args;
  return apply_rule(c, module, "reshape", shorten);
}

const Pass remove_redundant_reshape_pass = {
    "RemoveRedundantReshape", "", "Drops reshapes that change nothing or that another follows",
    run};
