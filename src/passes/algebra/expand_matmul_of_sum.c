// x @ (a + b) becomes x @ a + x @ b, whose products can then be regrouped or combined.
#include "passes/algebra/rule.h"

// Right, up to rounding, if neither term is broadcast and the product does not widen what the sum
// may have wrapped. A sum that is known ahead is better made once.
static Ref expand(Site *s, Ref matmul) {
  Ctx *c = s->b->c;
  Ref permute = sole_producer(s, operand(matmul, 1), "permute_dims");
  Ref sum = sole_producer(s, permute ? operand(permute, 0) : operand(matmul, 1), "add");
  if (!sum || !keeps_dtype(c, matmul)) return NULL;
  Ref terms[] = {operand(sum, 0), operand(sum, 1)};
  if (!is_tensor(terms[0]) || !is_tensor(terms[1]) ||
      shapes_equal(c, dims_of(terms[0]), dims_of(terms[1])) != YES ||
      (is_known_ahead(&s->stages, terms[0]) && is_known_ahead(&s->stages, terms[1])))
    return NULL;
  for (int i = 0; i < COUNT(terms); i++) {
    if (permute) terms[i] = emit(s->b, with_arg(c, permute, "x", terms[i]), NULL);
    terms[i] = emit(s->b, with_arg(c, matmul, "x2", terms[i]), NULL);
  }
  return CALL_OP(c, "add", terms[0], terms[1]);
}

static Ref run(Ctx *c, Ref module, Ref args) {
  (void)args;
  return apply_rule(c, module, "matmul", expand);
}

const Pass expand_matmul_of_sum_pass = {
    "ExpandMatmulOfSum", "", "Makes a product with a sum of matrices a sum of products", run};
