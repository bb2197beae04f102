#include "analysis/constants.h"
#include "passes/clean/dead_code_elimination.h"
#include "passes/common/functions.h"

typedef struct {
  Ref old_params, kept;  // the positions that stay
  Ref symbols;           // those that only the other parameters defined
} Change;

// The arguments for the new signature; NULL if a symbol's value is not known here.
static Ref new_arguments(Ctx *c, const Change *change, Ref args) {
  Map solved = {0};
  EACH (param, change->old_params) {
    solve_symbols(c, type_of(c, param), type_of(c, args->kid[param_at]), &solved);
    if (param->kind == K_SYM) map_put(c, &solved, param, args->kid[param_at]);
  }
  Refs result = {0};
  push_all(c, &result, list_pick(c, args, change->kept));
  EACH (symbol, change->symbols) {
    if (!map_get(&solved, symbol)) return NULL;
    PUSH(c, &result, shape_value(c, LIST(c, map_get(&solved, symbol))));
  }
  return list_of(c, &result);
}

// Records the new form of each call in `calls`, and gives the new function; or NULL.
static Ref drop_parameters(Ctx *c, Ref func, const Refs *callers, Map *calls) {
  Change change = {.old_params = func->kid[FUNC_PARAMS]};
  Map used = {0};
  Ref inner = LIST(c, func->kid[FUNC_BODY], func->kid[FUNC_RESULT]);
  add_to_set(c, &used, used_vars(c, inner));
  Refs kept = {0}, params = {0}, lost = {0};
  EACH (param, change.old_params) {
    if (!map_get(&used, param)) continue;
    PUSH(c, &kept, i64(c, param_at));
    PUSH(c, &params, param);
  }
  if (kept.n == change.old_params->n) return NULL;
  EACH (symbol, undefined_symbols(c, definable_symbols(c, change.old_params), list_of(c, &params)))
    if (map_get(&used, symbol)) PUSH(c, &lost, symbol);
  change.kept = list_of(c, &kept);
  change.symbols = list_of(c, &lost);
  for (int i = 0; callers && i < callers->n; i++)
    if (!new_arguments(c, &change, callers->at[i]->kid[CALL_ARGS])) return NULL;
  EACH (symbol, change.symbols)
    PUSH(c, &params,
         new_var(c, format(c, "param_%s", name_of(symbol)), shape_type(c, LIST(c, symbol))));
  Ref result = with_kid(c, func, FUNC_PARAMS, list_of(c, &params));
  if (equal(c, result, func, NULL)) return NULL;  // it took just such shapes already
  const int inputs = count_inputs(c, func);
  int kept_inputs = 0;
  EACH (position, change.kept) kept_inputs += position->i < inputs;
  for (int i = 0; callers && i < callers->n; i++) {
    Ref old = callers->at[i];
    map_put(c, calls, old,
            with_kid(c, old, CALL_ARGS, new_arguments(c, &change, old->kid[CALL_ARGS])));
  }
  return inputs > kept_inputs ? with_attr(c, result, "num_input", i64(c, kept_inputs)) : result;
}

static Ref update_call(Ctx *c, Ref e, void *calls) {
  (void)c;
  return map_get(calls, e) ? map_get(calls, e) : e;
}

// Right if every call can be changed too, and can pass the symbols that only a dropped parameter
// defined. That parameter's type is no longer checked. Gives whether any function changed.
static bool drop_once(Mod *m) {
  Ctx *c = m->c;
  const Map values = functions_used_as_values(m), callers = calls_by_callee(m);
  Map calls = {0}, changed = {0};
  Ref names = relax_function_names(m);
  EACH (name, names) {
    Ref func = mod_get(m, name);
    if (is_public(func) || map_get(&values, name)) continue;
    Ref smaller = drop_parameters(c, func, map_get(&callers, name), &calls);
    if (smaller) mod_set(m, name, map_put(c, &changed, name, smaller));
  }
  if (!changed.n) return false;
  EACH (name, names) {
    Ref func = rewrite(c, mod_get(m, name), update_call, &calls);
    if (func != mod_get(m, name)) mod_set(m, name, map_put(c, &changed, name, func));
  }
  const Map written = find_written(m);
  EACH (name, names)
    if (map_get(&changed, name)) mod_set(m, name, remove_unused(m, &written, mod_get(m, name)));
  return true;
}

static Ref run(Ctx *c, Ref module, Ref args) {
  (void)args;
  Mod *m = mod_open(c, module);
  // A parameter that was only passed on to be dropped goes in the next round.
  while (drop_once(m)) continue;
  return mod_close(m);
}

const Pass remove_unused_parameters_pass = {
    "RemoveUnusedParameters", "", "Removes the parameters that private functions do not use", run};
