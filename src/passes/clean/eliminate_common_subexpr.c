// A repeated value is bound to the variable that first held it, which later uses read instead.
#include "passes/clean/eliminate_common_subexpr.h"

#include "passes/common/functions.h"

typedef struct {
  Mod *m;
  const Map *written;
  bool calls_only;
  Map holders;    // value -> a variable that holds it
  Map originals;  // repeating variable -> the variable that it repeats
  Map gone;       // the set of variables whose scope has ended
} Merger;

static bool is_visible(const Merger *s, Ref var) { return var && !map_get(&s->gone, var); }

static Ref use_originals(Ctx *c, Ref e, void *arg) {
  const Merger *s = arg;
  if (!(e->flags & HAS_VAR) || has_trait(e, TYPE) || has_trait(e, SCALAR)) return e;
  if (e->kind != K_VAR) return map_kids(c, e, use_originals, arg);
  Ref original = map_get(&s->originals, e);
  return is_visible(s, original) ? original : e;
}

// Two bindings of one value may share a result if the value is pure, and neither its operands nor
// either result is written to. Allocations are there to be distinct, and so are the objects that
// calls make, such as two empty caches: whoever is handed one may change it.
static bool may_merge(const Merger *s, Ref binding, Ref value) {
  if (value->kind == K_VAR || value->kind == K_SYM || (value->flags & HAS_PLACE)) return false;
  if (s->calls_only && value->kind != K_CALL) return false;
  if (op_of(value) && strstr(op_of(value)->name, "alloc_")) return false;
  Ctx *c = s->m->c;
  if (value->kind == K_CALL && find_all(c, type_of(c, bound_var(binding)), K_ANY_TYPE)->n)
    return false;
  return is_movable(s->m, s->written, binding);
}

static Ref merge_binding(Merger *s, Ref binding, Ref value) {
  Ctx *c = s->m->c;
  Ref var = bound_var(binding);
  if (!may_merge(s, binding, value)) return value;
  // A repeat that outlives the original takes its place.
  Ref holder = map_get(&s->holders, value);
  if (holder && !is_visible(s, holder)) holder = map_get(&s->holders, holder);
  if (!is_visible(s, holder) || type_of(c, holder) != type_of(c, var)) {
    map_put(c, &s->holders, value, var);
    return value;
  }
  if (binding->i == DATAFLOW_OUTPUT && !is_visible(s, map_get(&s->holders, holder)))
    map_put(c, &s->holders, holder, var);
  // Types may name a variable that is a shape, and would no longer agree.
  if (var->kind == K_VAR && (type_of(c, var)->kind != K_SHAPE_TYPE || dims_of(var)))
    map_put(c, &s->originals, var, holder);
  return holder;
}

static Ref merge_within(Ctx *c, Ref e, void *arg) {
  Merger *s = arg;
  if (e->kind == K_FUNC) {
    // A function gains no captures.
    Merger inner = {.m = s->m, .written = s->written, .calls_only = s->calls_only};
    return with_kid(c, e, FUNC_BODY, merge_within(c, e->kid[FUNC_BODY], &inner));
  }
  if (e->kind == K_BRANCH) return map_kids(c, e, merge_within, s);
  if (e->kind != K_SEQ) return use_originals(c, e, s);
  Refs bindings = {0};
  int ended = 0;
  EACH (binding, e->kid[SEQ_BINDINGS]) {
    Ref value = merge_binding(s, binding, merge_within(c, bound_value(binding), s));
    PUSH(c, &bindings, with_kid(c, binding, BIND_VALUE, value));
    if (binding_at + 1 < binding_of->n && binding_of->kid[binding_at + 1]->i != PLAIN) continue;
    for (; ended < bindings.n; ended++) {
      Ref var = bound_var(bindings.at[ended]);
      if (bindings.at[ended]->i == DATAFLOW_LOCAL) map_put(c, &s->gone, var, NONE);
      if (bindings.at[ended]->i == DATAFLOW_OUTPUT) map_put(c, &s->originals, var, NULL);
    }
  }
  Ref result = use_originals(c, e->kid[SEQ_RESULT], s);
  EACH (binding, e->kid[SEQ_BINDINGS]) map_put(c, &s->gone, bound_var(binding), NONE);
  return NODE(c, K_SEQ, 0, list_of(c, &bindings), result);
}

Ref merge_repeats(Mod *m, const Map *written, Ref func, bool calls_only) {
  return merge_within(m->c, func, &(Merger){.m = m, .written = written, .calls_only = calls_only});
}

static Ref run(Ctx *c, Ref module, Ref args) {
  Mod *m = mod_open(c, module);
  const Map written = find_written(m);

  EACH (name, relax_function_names(m))
    mod_set(m, name,
            merge_repeats(m, &written, mod_get(m, name), pass_arg(c, args, "call_only")->i));
  return mod_close(m);
}

const Pass eliminate_common_subexpr_pass = {"EliminateCommonSubexpr", "call_only: bool = False",
                                            "Computes each repeated pure value once", run};
