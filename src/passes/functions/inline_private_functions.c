#include "passes/functions/inline_private_functions.h"

#include "passes/clean/tidy.h"
#include "passes/common/functions.h"

// A function of more bindings is inlined only where it has one caller, so that a tower of functions
// that each call the next twice cannot fill the memory.
enum { LARGEST_COPIED = 20000, MOST_ROUNDS = 8 };

typedef struct {
  Map inlined;  // name -> function
  bool changed;
} Inliner;

// A call passes its tensors without copies, so the body may use them directly. It gets fresh
// variables and symbols, and casts check the arguments that are not known to fit.
Ref emit_in_own_blocks(Builder *b, Ref binding, Ref func, Ref args) {
  b->dataflow = false;
  Ref result = emit_inlined(b, func, args);
  b->dataflow = binding->i != PLAIN;
  return result->kind == K_TUPLE ? emit(b, result, name_of(bound_var(binding))) : result;
}

static Ref inline_call(Builder *b, Ref binding, Ref value, void *arg) {
  Inliner *s = arg;
  Ref callee = value->kind == K_CALL ? value_of(b, value->kid[CALL_CALLEE]) : NONE;
  Ref func = callee->kind == K_GLOBAL ? map_get(&s->inlined, callee->kid[GLOBAL_NAME]) : NULL;
  if (!func) return value;
  s->changed = true;
  return emit_in_own_blocks(b, binding, func, value->kid[CALL_ARGS]);
}

// Its caller could not hold the impure calls that such a function vouches for.
static bool hides_effects(Mod *m, Ref func) {
  if (!func->i) return false;
  EACH (binding, bindings_of(func))
    if (!is_pure(m, bound_value(binding))) return true;
  return false;
}

// Gives whether any function changed.
static bool inline_once(Mod *m) {
  Ctx *c = m->c;
  Map recursive = {0};
  const Map calls = calls_by_callee(m);
  Inliner s = {0};
  Refs changed = {0};
  Ref order = callees_first(m, &recursive);
  EACH (name, order) {
    Ref func = mod_get(m, name);
    if (func->kind != K_FUNC) continue;
    s.changed = false;
    func = s.inlined.n ? rewrite_function(m, func, inline_call, &s) : func;
    if (s.changed) mod_set(m, name, func);
    if (s.changed) PUSH(c, &changed, name);
    if (is_public(func) || map_get(&recursive, name) || attr(func, RUN_ONCE)) continue;
    const Refs *callers = map_get(&calls, name);
    if (callers && callers->n > 1 && find_all(c, func, K_BIND)->n > LARGEST_COPIED) continue;
    if (!hides_effects(m, func)) map_put(c, &s.inlined, name, func);
  }
  tidy_functions(m, list_of(c, &changed));
  // Callers come first here, so one sweep finds the functions that are still needed as values.
  Map needed = {0};
  for (int i = order->n - 1; i >= 0; i--) {
    Ref name = order->kid[i];
    if (map_get(&s.inlined, name) && !map_get(&needed, global(c, str_of(name))))
      mod_set(m, name, NULL);
    else
      add_to_set(c, &needed, find_all(c, mod_get(m, name), K_GLOBAL));
  }
  return changed.n > 0;
}

static Ref run(Ctx *c, Ref module, Ref args) {
  (void)args;
  Mod *m = mod_open(c, module);
  // A function that was passed as an argument is called directly in the next round.
  for (int round = 0; round < MOST_ROUNDS; round++)
    if (!inline_once(m)) break;
  return mod_close(m);
}

const Pass inline_private_functions_pass = {
    "InlinePrivateFunctions", "", "Replaces calls of private functions by their bodies", run};
