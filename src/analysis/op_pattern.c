#include "analysis/op_pattern.h"

#include "analysis/contraction.h"

static OpPattern access_pattern(const Nest *n, Ref indices) {
  int next = 0, count = 0;
  EACH (index, indices) {
    if (index->kind == K_INT) continue;
    const int axis = list_find(n->vars, index);
    if (axis < next) return PATTERN_INJECTIVE;
    next = axis + 1;
    count++;
  }
  return count == n->vars->n ? PATTERN_ELEMENTWISE : PATTERN_BROADCAST;
}

static OpPattern nest_pattern(Ctx *c, const Nest *n) {
  if (n->statement) return PATTERN_OPAQUE;
  OpPattern pattern = PATTERN_ELEMENTWISE;
  if (!n->combiner && access_pattern(n, n->at) != pattern) pattern = PATTERN_INJECTIVE;
  EACH (e, nest_loads(c, n, NULL)) {
    const OpPattern access = access_pattern(n, e->kid[LOAD_INDICES]);
    pattern = MAX(pattern, access);
    if (e->kid[LOAD_BUFFER] == n->buffer) return PATTERN_OPAQUE;
  }
  if (!n->combiner) return pattern;
  return is_sum_of_products(n) || pattern == PATTERN_INJECTIVE ? PATTERN_CONTRACTION
                                                               : PATTERN_REDUCTION;
}

OpPattern pattern_of(Ctx *c, const Nests *kernel) {
  OpPattern pattern = kernel->opaque ? PATTERN_OPAQUE : PATTERN_ELEMENTWISE;
  for (int i = 0; i < kernel->nests.n; i++) {
    const OpPattern own = nest_pattern(c, &kernel->nests.at[i]);
    pattern = MAX(pattern, own);
  }
  return pattern;
}
