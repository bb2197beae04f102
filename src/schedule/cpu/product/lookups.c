// A lookup in a weight that a product packs reads the product's panels, so that a model whose
// embedding table is also its last layer stores that table once.
//
// Its elements then lie far apart, which costs little where only a few rows are picked. Any other
// reader keeps the weight as it was.
#include "schedule/cpu/product/pack.h"

void describe_packing(Packer *p, Ref buffer, Ref value, Ref element) {
  Ctx *c = p->s->c;
  if (!p->s->result.packings.n) return;
  Packing *packing = p->s->result.packings.at + p->s->result.packings.n - 1;
  value = before_widening(value);
  Ref loads = find_all(c, value, K_LOAD);
  if (packing->output != buffer || loads->n != 1) return;
  Refs indices = {0};
  for (int i = 0; i < rank_of(packing->inputs->kid[0]); i++)
    PUSH(c, &indices, new_sym(c, "index", I64));
  Ref at = list_of(c, &indices);
  element = for_element(p, loads->kid[0], at, cast(c, value->dtype, element));
  Ref held = substitute_one(c, value, loads->kid[0], load(c, packing->inputs->kid[0], at));
  if (!element || used_vars(c, held)->n != at->n + 1) return;
  packing->at = at;
  packing->held = held;
  packing->element = element;
}

// `e` with what it looks up in the packing's input read from its output instead. That is right
// wherever `e` has the very formula that the packing holds.
static Ref from_packing(Ctx *c, Ref e, const Packing *packing) {
  Map replacements = {0};
  EACH (access, find_all(c, e, K_LOAD)) {
    Ref at = access->kid[LOAD_INDICES];
    if (access->kid[LOAD_BUFFER] != packing->inputs->kid[0] || !(at->flags & HAS_LOAD)) continue;
    map_put(c, &replacements, substitute_all(c, packing->held, packing->at, at),
            substitute_all(c, packing->element, packing->at, at));
  }
  return substitute(c, e, &replacements);
}

// False, with nothing changed, unless that leaves no reader of the input.
static bool redirect(Scheduler *s, const Packing *packing) {
  Ctx *c = s->c;
  Ref weight = packing->inputs->kid[0], *changed = NEW(c, Ref, s->k.nests.n);
  bool found = false;
  for (int i = 0; i < s->k.nests.n; i++) {
    const Nest *n = &s->k.nests.at[i];
    if (!mentions(c, n->statement ? n->statement : nest_parts(c, n), weight)) continue;
    if (n->statement || n->product) return false;
    changed[i] = from_packing(c, nest_parts(c, n), packing);
    if (mentions(c, changed[i], weight)) return false;
    found = true;
  }
  for (int i = 0; i < s->k.nests.n; i++) {
    if (!changed[i]) continue;
    set_nest_parts(&s->k.nests.at[i], changed[i]);
    simplify_nest(c, &s->k.nests.at[i]);
  }
  return found;
}

// The same packing of another kernel's parameter, with variables of its own.
static Packing repeated_for(Ctx *c, const Packing *packing, Ref param) {
  Packing copy = *packing;
  copy.inputs = LIST(c, param);
  copy.output = new_buffer(c, "packed", packing->output->dtype, dims_of(packing->output), "global");
  Ref from = LIST(c, packing->inputs->kid[0], packing->output), to = LIST(c, param, copy.output);
  copy.body = clone_bound(c, substitute_all(c, packing->body, from, to), &(Map){0});
  copy.held = substitute_all(c, packing->held, from, to);
  copy.element = substitute_all(c, packing->element, from, to);
  return copy;
}

void look_up_in_panels(Scheduler *s) {
  Ctx *c = s->c;
  for (int i = 0; i < s->result.packings.n; i++)
    if (s->result.packings.at[i].element) redirect(s, &s->result.packings.at[i]);
  EACH (param, s->options->weights) {
    const Packing *elsewhere = map_get(&s->options->packed_elsewhere, param);
    if (!elsewhere || dims_of(elsewhere->inputs->kid[0]) != dims_of(param)) continue;
    const Packing packing = repeated_for(c, elsewhere, param);
    if (redirect(s, &packing)) PUSH(c, &s->result.packings, packing);
  }
}
