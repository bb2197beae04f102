// GroupAttention: a product, a softmax over its rows and a product with the result become one
// Primitive function, whatever scaling and masking stand between them. Fused, it is computed a few
// rows at a time, so the whole matrix of scores never exists.
#include "passes/fuse/fusion.h"
#include "passes/pass.h"

typedef struct {
  bool has_softmax, has_product;
} Progress;

// These conditions only decide whether grouping pays: it moves no binding out of its stretch, and
// changes no call.
static Admission admit(const Grouping *g, int seed, int at, void *progress) {
  Progress *p = progress;
  Ref value = bound_value(g->flow.binding[at]), scores = dims_of(bound_var(g->flow.binding[seed]));
  if (p->has_product || !op_of(value)) return REFUSED;
  if (is_call(value, "matmul")) {
    p->has_product = true;
    return p->has_softmax && definer_of(&g->flow, operand(value, 0)) > seed ? MAY_END : REFUSED;
  }
  if (dims_of(bound_var(g->flow.binding[at])) != scores) return REFUSED;
  if (!is_call(value, "nn.softmax"))
    return has_op_flag(value, ELEMENTWISE) ? PASSED_THROUGH : REFUSED;
  p->has_softmax = true;
  return operand(value, 1)->i == -1 || operand(value, 1)->i == scores->n - 1 ? PASSED_THROUGH
                                                                             : REFUSED;
}

static Ref group_seq(Mod *m, Ref seq, void *written) {
  Grouping g = begin_grouping(m, written, seq);
  for (int i = 0; i < g.flow.n; i++) {
    Ref binding = g.flow.binding[i];
    if (g.group[i] >= 0 || !is_call(bound_value(binding), "matmul") || !dims_of(bound_var(binding)))
      continue;
    if (grow_group(&g, i, admit, &(Progress){0}) == i) g.group[i] = -1;
  }
  return outline_primitives(&g, seq);
}

static Ref group_function(Mod *m, Ref name, Ref func, void *written) {
  (void)name;
  if (is_region(func)) return func;
  return map_seqs(m, func, group_seq, written);
}

static Ref run(Ctx *c, Ref module, Ref args) {
  (void)args;
  Map written = find_written(mod_open(c, module));
  return map_functions(c, module, group_function, &written);
}

const Pass group_attention_pass = {
    "GroupAttention", "", "Groups matmul, softmax and matmul into one Primitive function", run};
