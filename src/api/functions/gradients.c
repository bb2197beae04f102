// The operators' gradient rules, for those who differentiate by hand.
#include "api/functions/functions.h"
#include "ops/gradient/gradient.h"

NODE_FUNCTION(gradient) {
  Builder b = begin_function(mod_open(c, NULL), NULL);
  b.dataflow = a[3]->i;
  Ref value = emit_nested(&b, a[0]);
  if (!op_of(value)) fail(c, "only a call to an operator has a gradient rule");
  Ref type = infer_here(&b, value);
  if (fits(c, type_of(c, a[1]), type) != YES || fits(c, type_of(c, a[2]), type) != YES)
    fail(c, "the result and its adjoint must have the call's type, %s", show(c, type));
  Refs shares = {0};
  EACH (given, value->kid[CALL_ARGS]) {
    Ref share = emit_gradient(&b, value, &(Backward){a[1], a[2], given_at});
    PUSH(c, &shares, share ? share : NONE);
  }
  return LIST(c, list_of(c, &b.bindings), list_of(c, &shares));
}

const NodeFunction gradient_functions[] = {
    {"gradient",
     "call, result, adjoint, in_dataflow",
     "Bindings, and then the gradient for each of the call's arguments, or None",
     gradient,
     {A(CALL), A(VAR), A(VAR), A(INT)}},
    {0},
};
