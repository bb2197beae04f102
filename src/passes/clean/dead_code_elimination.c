#include "passes/clean/dead_code_elimination.h"

#include "passes/common/functions.h"

static bool note_effects(Ctx *c, Ref e, void *found) {
  (void)c;
  if (e->kind != K_CALL) return e->flags & HAS_PLACE;
  *(bool *)found |= !op_of(e) || has_op_flag(e, MUTATES) || is_call(e, "invoke_pure_closure");
  return false;
}

// A call of a function may write only if something that it is given is written to.
static bool has_effect(Mod *m, const Map *written, Ref binding) {
  Ref value = bound_value(binding);
  if (value->kind == K_FUNC || is_movable(m, written, binding)) return false;
  bool found = !is_pure(m, value);
  walk(m->c, value, note_effects, &found);
  return found;
}

// An unused binding may go if running it could show only as the failure of an operator. A
// match_cast is a check that the program asked for, and stays.
static bool must_stay(Mod *m, Ref binding, const void *written) {
  return bound_value(binding)->kind == K_MATCH_CAST || has_effect(m, written, binding);
}

Ref remove_unused(Mod *m, const Map *written, Ref func) {
  return sweep_bindings(m, func, must_stay, written);
}

static void keep_reachable(Mod *m, Ref entries) {
  Refs reached = {0};
  Map seen = {0};
  push_all(m->c, &reached, entries);
  for (int i = 0; i < m->names.n; i++) {
    Ref func = mod_get(m, m->names.at[i]);
    if (func && (func->kind == K_EXTERN || is_public(func))) PUSH(m->c, &reached, m->names.at[i]);
  }
  for (int i = 0; i < reached.n; i++) {
    Ref name = reached.at[i];
    if (map_get(&seen, name)) continue;
    map_put(m->c, &seen, name, name);
    EACH (callee, find_all(m->c, mod_get(m, name), K_GLOBAL))
      PUSH(m->c, &reached, callee->kid[GLOBAL_NAME]);
  }
  for (int i = 0; i < m->names.n; i++)
    if (!map_get(&seen, m->names.at[i])) mod_set(m, m->names.at[i], NULL);
}

Ref eliminate_dead_code(Ctx *c, Ref module, Ref entries) {
  Mod *m = mod_open(c, module);
  EACH (name, entries)
    if (!mod_get(m, name)) named_function(m, name);
  // A write that only dead code makes may keep other dead code, so that goes first.
  keep_reachable(m, entries);
  const Map written = find_written(m);
  EACH (name, relax_function_names(m))
    mod_set(m, name, remove_unused(m, &written, mod_get(m, name)));
  keep_reachable(m, entries);
  return mod_close(m);
}

static Ref run(Ctx *c, Ref module, Ref args) {
  return eliminate_dead_code(c, module,
                             name_list(c, pass_arg(c, args, "entry_functions"), "entry_functions"));
}

const Pass dead_code_elimination_pass = {
    "DeadCodeElimination", "entry_functions: attr = None",
    "Removes unused pure bindings, and private functions that nothing reaches", run};
