// Transposes a concatenation once, instead of each of its parts.
#include "passes/algebra/rule.h"
#include "passes/graph/reorder.h"

// Right if all the parts are transposed alike.
static Ref permute_later(Site *s, Ref concat) {
  Ctx *c = s->b->c;
  Ref parts = operand(concat, 0), axis = call_arg(c, concat, "axis"), first = NULL;
  if (parts->kind == K_VAR) parts = map_get(&s->producers, parts);
  if (!parts || parts->kind != K_TUPLE || parts->n < 2 || axis == NONE) return NULL;
  Refs sources = {0};
  EACH (part, parts) {
    Ref permute = producer(s, part, "permute_dims");
    if (!first) first = permute;
    if (!permute || permute_order(c, permute) != permute_order(c, first)) return NULL;
    PUSH(c, &sources, operand(permute, 0));
  }
  Ref axes = permute_order(c, first);
  Ref joined =
      OP(s->b, "concat", tuple(c, sources.n, sources.at), axes->kid[(axis->i + axes->n) % axes->n]);
  return with_arg(c, first, "x", joined);
}

static Ref run(Ctx *c, Ref module, Ref args) {
  (void)args;
  return apply_rule(c, module, "concat", permute_later);
}

const Pass reorder_permute_dims_after_concat_pass = {
    "ReorderPermuteDimsAfterConcat", "", "Transposes a concatenation instead of each of its parts",
    run};
