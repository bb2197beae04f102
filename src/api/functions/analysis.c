// Questions about Relax expressions, which may be nested or ill formed.
#include "analysis/calls.h"
#include "analysis/constants.h"
#include "analysis/nest.h"
#include "api/functions/functions.h"
#include "api/functions/loose.h"

NODE_FUNCTION(verify_function) {
  if (a[0]->kind != K_KERNEL && a[0]->kind != K_EXTERN && a[0]->kind != K_FUNC)
    WRONG_TYPE(c, fail(c, "expected a function, not %s", show(c, a[0])));
  verify_alone(open_callees(c, a[1]), a[0]);
  return NONE;
}

typedef struct {
  Refs all, bound;
  Map seen;
} Variables;

static void note_variable(Ctx *c, Variables *v, Ref var) {
  if (!map_get(&v->seen, var)) PUSH(c, &v->all, map_put(c, &v->seen, var, var));
}

// A symbol counts as a variable where it is a value, but not as a part of a type.
static bool collect_variables(Ctx *c, Ref e, void *variables) {
  Variables *v = variables;
  if (has_trait(e, TYPE)) {
    EACH (shape, find_all(c, e, K_VAR)) note_variable(c, v, shape);
    return false;
  }
  if (has_trait(e, VARIABLE)) note_variable(c, v, e);
  if (e->kind == K_FUNC) push_all(c, &v->bound, e->kid[FUNC_PARAMS]);
  if (e->kind == K_BIND) PUSH(c, &v->bound, bound_var(e));
  return (e->flags & HAS_VAR) && e->kind != K_KERNEL && e->kind != K_INDEX_MAP;
}

static Variables variables_of(Ctx *c, Ref e) {
  Variables v = {0};
  walk(c, e, collect_variables, &v);
  return v;
}

static Ref except(Ctx *c, Ref items, Ref unwanted) {
  Map set = {0};
  add_to_set(c, &set, unwanted);
  Refs kept = {0};
  EACH (each, items)
    if (!map_get(&set, each)) PUSH(c, &kept, each);
  return list_of(c, &kept);
}

static Ref free_variables_of(Ctx *c, Ref e) {
  const Variables v = variables_of(c, e);
  return except(c, list_of(c, &v.all), list_join(c, list_of(c, &v.bound), defined_symbols(c, e)));
}

NODE_FUNCTION(all_variables) {
  const Variables v = variables_of(c, a[0]);
  return list_of(c, &v.all);
}

NODE_FUNCTION(bound_variables) {
  const Variables v = variables_of(c, a[0]);
  return list_of(c, &v.bound);
}

NODE_FUNCTION(free_variables) { return free_variables_of(c, a[0]); }
NODE_FUNCTION(symbols_defined) { return defined_symbols(c, a[0]); }
NODE_FUNCTION(symbols_free) {
  return except(c, find_all(c, a[0], K_SYM), defined_symbols(c, a[0]));
}
NODE_FUNCTION(all_bindings) { return find_all(c, a[0], K_BIND); }

NODE_FUNCTION(users) {
  Map found = {0};
  Ref variables = all_variables(c, a);
  EACH (var, variables) map_put(c, &found, var, NEW(c, Refs, 1));
  EACH (binding, find_all(c, a[0], K_BIND))
    EACH (used, free_variables_of(c, bound_value(binding))) {
      Refs *list = (Refs *)map_get(&found, used);
      if (list) PUSH(c, list, bound_var(binding));
    }
  Refs rows = {0};
  EACH (var, variables) PUSH(c, &rows, LIST(c, var, list_of(c, map_get(&found, var))));
  return list_of(c, &rows);
}

typedef struct {
  Mod *m;
  Ref ignored;
  bool found;
} Effects;

// Defining a function runs none of it.
static bool find_effect(Ctx *c, Ref e, void *effects) {
  (void)c;
  Effects *s = effects;
  if (e->kind == K_CALL && e->kid[CALL_CALLEE] != s->ignored) s->found |= !is_pure(s->m, e);
  return !s->found && e->kind != K_FUNC;
}

NODE_FUNCTION(calls_impure) {
  Effects s = {open_callees(c, a[2]), a[1], false};
  walk(c, a[0]->kind == K_FUNC ? a[0]->kid[FUNC_BODY] : a[0], find_effect, &s);
  return boolean(c, s.found);
}

NODE_FUNCTION(recursive_groups) {
  Map cycles = {0};
  Refs groups = {0}, group = {0};
  EACH (name, callees_first(mod_open(c, a[0]), &cycles)) {
    if (!map_get(&cycles, name)) continue;
    PUSH(c, &group, global(c, str_of(name)));
    if (map_get(&cycles, name) != name) continue;
    PUSH(c, &groups, list_of(c, &group));
    group.n = 0;
  }
  return list_of(c, &groups);
}

static void know_symbols(Ctx *c, Map *stages, Ref type) {
  EACH (symbol, definable_symbols(c, type)) map_put_int(c, stages, symbol, WEIGHT_FREE);
}

NODE_FUNCTION(known_ahead) {
  Ref func = a[0], params = func->kid[FUNC_PARAMS];
  Mod *m = open_with(c, a[1], &func);
  const Map written = find_written(m);
  const int inputs = count_inputs(c, func);
  Map stages = {0};
  Refs known = {0};
  EACH (weight, list_slice(c, params, inputs < 0 ? params->n : inputs, params->n)) {
    know_symbols(c, &stages, weight);
    map_put_int(c, &stages, weight, FROM_WEIGHTS);
    PUSH(c, &known, weight);
  }
  EACH (binding, bindings_of(func)) {
    Ref value = bound_value(binding);
    if (value->kind == K_MATCH_CAST && is_known_ahead(&stages, value->kid[MATCH_VALUE]))
      know_symbols(c, &stages, value->kid[MATCH_TYPE]);
    const ValueStage stage = stage_of(m, &written, &stages, binding);
    map_put_int(c, &stages, bound_var(binding), stage);
    if (stage != AT_RUN_TIME) PUSH(c, &known, bound_var(binding));
  }
  return list_of(c, &known);
}

NODE_FUNCTION(is_reshape) {
  verify_alone(open_callees(c, a[1]), a[0]);
  const Nests nests = read_nests(c, a[0]);
  return boolean(c, is_flat_copy(c, &nests));
}

const NodeFunction analysis_functions[] = {
    {"verify_function",
     "function, module",
     "Fails unless this one function or kernel is well formed",
     verify_function,
     {ANY_NODE, CALLED}},
    {"variables", "node", "The variables that it defines or uses", all_variables, {ANY_NODE}},
    {"bound_variables", "node", "Its parameters and bound variables", bound_variables, {ANY_NODE}},
    {"free_variables", "node", "Those that it uses but lacks", free_variables, {ANY_NODE}},
    {"defined_symbols", "node", "The symbols that it defines", symbols_defined, {ANY_NODE}},
    {"free_symbols", "node", "The symbols that it only uses", symbols_free, {ANY_NODE}},
    {"bindings", "node", "Its bindings, in all scopes", all_bindings, {ANY_NODE}},
    {"users", "node", "Each variable, with those whose values use it", users, {ANY_NODE}},
    {"calls_impure",
     "value, ignored_callee, module",
     "Whether computing the value, or calling it if it is a function, makes an impure call",
     calls_impure,
     {VALUE, VALUE | OR_NONE, CALLED}},
    {"recursive_groups",
     "module",
     "The groups of functions that mention each other in a cycle",
     recursive_groups,
     {A(MODULE)}},
    {"known_ahead",
     "function, module",
     "Its weights, and the variables that need none of its inputs",
     known_ahead,
     {A(FUNC), CALLED}},
    {"is_reshape",
     "kernel, module",
     "Whether it only copies one buffer to another, in order",
     is_reshape,
     {A(KERNEL), CALLED}},
    {0},
};
