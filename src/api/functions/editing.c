// Changes to one function, outside any module.
#include "api/functions/functions.h"
#include "api/functions/loose.h"
#include "passes/clean/dead_code_elimination.h"
#include "passes/common/functions.h"
#include "passes/functions/inline_private_functions.h"
#include "passes/params/bind_params.h"

// A tower of functions that each call the next twice would otherwise fill the memory.
enum { MOST_INLINED = 200000 };

// The type of a variable that was given none. To all else it is any_type().
static Ref missing_type(Ctx *c) { return with_i(c, any_type(c), 1); }

NODE_FUNCTION(missing) { return missing_type(c); }

static Ref infer_missing(Builder *b, Ref binding, Ref value, void *unused) {
  (void)unused;
  Ref old = bound_var(binding);
  if (type_of(b->c, old) != missing_type(b->c) || value->kind == K_FUNC) return value;
  Ref var = new_var(b->c, name_of(old), infer_here(b, value));
  return emit_as(b, var, value, (BindKind)binding->i);
}

static Ref with_types(Mod *m, Ref name, Ref func, void *unused) {
  (void)name;
  if (!mentions(m->c, func->kid[FUNC_BODY], missing_type(m->c))) return func;
  Ctx *c = m->c;
  Ref typed = rewrite_function(m, func, infer_missing, unused);
  func = with_kid(c, func, FUNC_BODY, typed->kid[FUNC_BODY]);
  if (!mentions(c, func->kid[FUNC_RESULT], missing_type(c))) return func;
  return with_kid(c, func, FUNC_RESULT, typed->kid[FUNC_RESULT]);
}

NODE_FUNCTION(normal_module) {
  return map_functions(c, normalize_module(c, a[0]), with_types, NULL);
}

NODE_FUNCTION(substituted) { return replace_variables(c, a[0], a[1], a[2]); }

NODE_FUNCTION(with_new_variables) {
  Map replacements = {0};
  EACH (symbol, defined_symbols(c, a[0])) map_put(c, &replacements, symbol, fresh_copy(c, symbol));
  return a[0]->kind == K_KERNEL ? fresh_function(c, a[0]) : clone_bound(c, a[0], &replacements);
}

NODE_FUNCTION(without_unused) {
  const bool is_body = a[0]->kind == K_SEQ;
  if (!is_body && a[0]->kind != K_FUNC) return a[0];
  Ref func = is_body ? NODE(c, K_FUNC, 0, empty_list(c), empty_dict(c), a[0], any_type(c)) : a[0];
  Mod *m = open_with(c, a[1], &func);
  const Map written = find_written(m);
  return remove_unused(m, &written, is_body ? func->kid[FUNC_BODY] : func);
}

static Mod *open_verified(Ctx *c, Ref callees, Ref *func) {
  Mod *m = open_with(c, callees, func);
  verify_alone(m, *func);
  return m;
}

NODE_FUNCTION(with_parameters_bound) {
  Ref func = a[0];
  Mod *m = open_verified(c, a[3], &func);
  return bind_parameters(m, func, a[1], a[2]);
}

NODE_FUNCTION(with_symbols_bound) {
  Ref func = a[0];
  Mod *m = open_verified(c, a[3], &func);
  if (a[1]->n != a[2]->n) fail(c, "%d symbols are given %d values", a[1]->n, a[2]->n);
  // A symbol that a scalar parameter or binding gives a value is not free.
  Ref symbols = free_vars(c, func);
  Refs from = {0}, to = {0};
  EACH (key, a[1]) {
    Ref symbol = variable_for(c, symbols, key, "symbolic dimension");
    if (refs_find(&from, symbol) >= 0) fail(c, "'%s' is given two values", name_of(symbol));
    PUSH(c, &from, symbol);
    PUSH(c, &to, replacement_for(c, symbol, a[2]->kid[key_at]));
  }
  func = replace_variables(c, func, list_of(c, &from), list_of(c, &to));
  func = specialize_function(m, func, empty_list(c), empty_list(c));
  verify_alone(m, func);
  return func;
}

static Ref inline_call(Builder *b, Ref binding, Ref value, void *inlined) {
  Ref callee = value->kind == K_CALL ? value_of(b, value->kid[CALL_CALLEE]) : NONE;
  Ref func = callee->kind == K_GLOBAL ? map_get(inlined, callee->kid[GLOBAL_NAME]) : NULL;
  return func ? emit_in_own_blocks(b, binding, func, value->kid[CALL_ARGS]) : value;
}

NODE_FUNCTION(with_calls_inlined) {
  Ref func = a[0];
  Mod *m = open_verified(c, a[2], &func);
  Mod *chosen = mod_open(c, NULL);
  Refs pending = {0};
  push_all(c, &pending, find_all(c, func, K_GLOBAL));
  for (int i = 0; i < pending.n; i++) {
    Ref name = pending.at[i]->kid[GLOBAL_NAME];
    if (list_find(a[1], name) < 0 || mod_get(chosen, name)) continue;
    verify_alone(m, named_function(m, name));
    mod_set(chosen, name, mod_get(m, name));
    push_all(c, &pending, find_all(c, mod_get(m, name), K_GLOBAL));
  }
  Map recursive = {0}, inlined = {0};
  EACH (name, callees_first(chosen, &recursive)) {
    if (map_get(&recursive, name))
      fail(c, "'%s' is recursive, so it cannot be inlined", str_of(name));
    Ref flat = rewrite_function(m, mod_get(m, name), inline_call, &inlined);
    if (find_all(c, flat, K_BIND)->n > MOST_INLINED)
      fail(c, "'%s' is too large to inline: it has more than %d bindings", str_of(name),
           MOST_INLINED);
    map_put(c, &inlined, name, flat);
  }
  return mark_all_outputs(m, rewrite_function(m, func, inline_call, &inlined));
}

#define KEYS LIST_OF(VARIABLE | A(STR))
const NodeFunction editing_functions[] = {
    {"missing_type", "", "R.Any, marked for normalize_module to replace", missing, {0}},
    {"normalize_module",
     "module",
     "The module with nested values bound and missing types inferred, but not verified",
     normal_module,
     {A(MODULE)}},
    {"substitute",
     "node, variables, values",
     "The node with these variables replaced",
     substituted,
     {ANY_NODE, LIST_OF(VARIABLE), LIST_OF(VALUE)}},
    {"with_new_variables",
     "node",
     "A copy in which the variables that it defines are new",
     with_new_variables,
     {VALUE | A(KERNEL)}},
    {"remove_unused",
     "value, module",
     "The function or sequence without the bindings that nothing needs",
     without_unused,
     {VALUE, CALLED}},
    {"bind_parameters",
     "function, parameters_or_names, values, module",
     "The function with constants in place of these parameters",
     with_parameters_bound,
     {A(FUNC), KEYS, LIST_OF(ANY_NODE), CALLED}},
    {"bind_symbols",
     "function, symbols_or_names, values, module",
     "The function with these symbolic dimensions replaced",
     with_symbols_bound,
     {A(FUNC), KEYS, LIST_OF(SCALAR), CALLED}},
    {"inline",
     "function, names, module",
     "The function with the bodies of the named ones in place of calls to them",
     with_calls_inlined,
     {A(FUNC), LIST_OF(A(STR)), CALLED}},
    {0},
};
