#include "passes/algebra/rule.h"

#include "analysis/calls.h"
#include "passes/clean/tidy.h"

static Ref find_producer(const Site *s, Ref atom, const char *op_name, bool sole) {
  while (atom && atom->kind == K_VAR && (!sole || map_int(&s->uses, atom) == 1))
    atom = map_get(&s->producers, atom);
  if (!atom || !is_call(atom, op_name)) return NULL;
  EACH (given, atom->kid[CALL_ARGS])
    if (is_tensor(given) && !dims_of(given)) return NULL;
  return atom;
}

Ref producer(const Site *s, Ref atom, const char *op_name) {
  return find_producer(s, atom, op_name, false);
}

Ref sole_producer(const Site *s, Ref atom, const char *op_name) {
  return find_producer(s, atom, op_name, true);
}

bool keeps_dtype(Ctx *c, Ref matmul) {
  const DType dtype = dtype_of(operand(matmul, 0));
  Ref asked = call_arg(c, matmul, "out_dtype");
  return dtype == dtype_of(operand(matmul, 1)) && (asked == NONE || asked->dtype == dtype);
}

typedef struct {
  Site site;
  const Map *written;
  const char *op_name;
  Rule rule;
  bool changed;
} Round;

// What a round has changed is nobody's producer until the next.
static Ref try_rule(Builder *b, Ref binding, Ref value, void *arg) {
  Round *round = arg;
  if (!is_movable(b->mod, round->written, binding)) return value;
  round->site.b = b;
  const bool offered = is_call(value, round->op_name) && dims_of(bound_var(binding));
  Ref replacement = offered ? round->rule(&round->site, value) : NULL;
  if (!replacement) map_put(b->c, &round->site.producers, bound_var(binding), value);
  round->changed |= replacement != NULL;
  return replacement ? replacement : value;
}

Ref apply_rule(Ctx *c, Ref module, const char *op_name, Rule rule) {
  Mod *m = mod_open(c, module);
  Map written = find_written(m);
  EACH (name, relax_function_names(m)) {
    Ref func = mod_get(m, name);
    c->pos = func->pos;
    // A round moves a call past one other, so this many suffice, and no rule can run for ever.
    for (int left = is_region(func) ? 0 : find_all(c, func, K_BIND)->n; left > 0; left--) {
      Round round = {.written = &written, .op_name = op_name, .rule = rule};
      round.site = (Site){.func = func, .stages = find_stages(m, &written, func)};
      count_uses(c, func, &round.site.uses);
      func = rewrite_function(m, func, try_rule, &round);
      if (!round.changed) break;
      mod_set(m, name, func);
      tidy_functions(m, LIST(c, name));
      func = mod_get(m, name);
      written = find_written(m);
    }
  }
  return mod_close(m);
}
