// Which tensors may be written to. Variables that may share memory are put in one class, across
// the whole module, and a write to one counts for its class.
#include "analysis/flow.h"

typedef struct {
  Mod *m;
  Map parents;
  Refs members, targets;
} Classes;

// Stands for whatever passes through a function that is called indirectly.
#define INDIRECT NONE

static Ref root_of(Classes *s, Ref x) {
  for (Ref parent; (parent = map_get(&s->parents, x)) && parent != x; x = parent)
    map_put(s->m->c, &s->parents, x, map_get(&s->parents, parent));
  return x;
}

static Ref enrol(Classes *s, Ref x) {
  if (!map_get(&s->parents, x)) {
    map_put(s->m->c, &s->parents, x, x);
    PUSH(s->m->c, &s->members, x);
  }
  return root_of(s, x);
}

// Joins `var` with the variables that `e` is made of.
static void join(Classes *s, Ref var, Ref e) {
  if (e->kind == K_VAR && e->kid[VAR_TYPE]->kind != K_SHAPE_TYPE) {
    Ref a = enrol(s, var);
    map_put(s->m->c, &s->parents, a, enrol(s, e));
  } else if (e->kind == K_SEQ) {
    join(s, var, e->kid[SEQ_RESULT]);
  } else if (e->kind == K_BRANCH) {
    join(s, var, e->kid[BRANCH_THEN]);
    join(s, var, e->kid[BRANCH_ELSE]);
  } else if (e->kind == K_TUPLE || e->kind == K_LIST || e->kind == K_ITEM ||
             e->kind == K_MATCH_CAST) {
    EACH (part, e) join(s, var, part);
  } else if (e->kind == K_GLOBAL || e->kind == K_FUNC) {
    Ref func = e->kind == K_FUNC ? e : mod_get(s->m, e);
    if (!func || func->kind != K_FUNC) return;
    join(s, INDIRECT, func->kid[FUNC_PARAMS]);
    if (result_of(func)->kind != K_GLOBAL)
      join(s, INDIRECT, find_all(s->m->c, result_of(func), K_VAR));
  }
}

static void mark_written(Classes *s, Ref e) {
  EACH (var, find_all(s->m->c, e, K_VAR))
    if (var->kid[VAR_TYPE]->kind != K_SHAPE_TYPE) PUSH(s->m->c, &s->targets, enrol(s, var));
}

static bool uses_closure(Ref value) {
  return is_call(value, "make_closure") || is_call(value, "invoke_closure") ||
         is_call(value, "invoke_pure_closure");
}

bool may_alias(Ref value) {
  return !op_of(value) || has_op_flag(value, ALIASES | MUTATES | IMPURE);
}

static void visit_inplace_kernel(Classes *s, Ref var, Ref value) {
  Ref operands = operand(value, 1);
  EACH (index, call_arg(s->m->c, value, "inplace_indices"))
    if (index->i >= 0 && index->i < operands->n) join(s, var, operands->kid[index->i]);
  mark_written(s, var);
}

static void visit_call(Classes *s, Ref var, Ref value) {
  Ref callee = value->kid[CALL_CALLEE], args = value->kid[CALL_ARGS];
  Ref func = callee->kind == K_GLOBAL ? mod_get(s->m, callee) : NULL;
  if (func && func->kind == K_FUNC) {
    EACH (param, func->kid[FUNC_PARAMS])
      if (param_at < args->n) join(s, param, args->kid[param_at]);
    join(s, var, result_of(func));
  } else if (callee->kind == K_VAR || uses_closure(value)) {
    join(s, INDIRECT, args);
    join(s, INDIRECT, var);
    // The callee may be a host function or a kernel, whose writes show nowhere else.
    if (!is_pure(s->m, value)) mark_written(s, TUPLE(s->m->c, var, args));
  } else if (is_call(value, "call_tir_inplace")) {
    visit_inplace_kernel(s, var, value);
  } else if (may_alias(value) && !is_call(value, "print") && !is_call(value, "assert_op")) {
    join(s, var, args);
    if (!op_of(value) || has_op_flag(value, MUTATES) || has_op_flag(value, IMPURE))
      mark_written(s, TUPLE(s->m->c, var, args));
  }
}

static bool visit_binding(Ctx *c, Ref e, void *arg) {
  (void)c;
  if (e->kind != K_BIND) return e->flags & HAS_PLACE;
  if (bound_value(e)->kind == K_CALL)
    visit_call(arg, bound_var(e), bound_value(e));
  else
    join(arg, bound_var(e), bound_value(e));
  return true;
}

Map find_written(Mod *m) {
  Ctx *c = m->c;
  Classes s = {.m = m};
  for (int i = 0; i < m->names.n; i++) {
    Ref func = mod_get(m, m->names.at[i]);
    if (func && func->kind == K_FUNC) walk(c, func, visit_binding, &s);
  }
  Map roots = {0}, written = {0};
  for (int i = 0; i < s.targets.n; i++) map_put(c, &roots, root_of(&s, s.targets.at[i]), NONE);
  for (int i = 0; i < s.members.n && roots.n; i++)
    if (map_get(&roots, root_of(&s, s.members.at[i]))) map_put(c, &written, s.members.at[i], NONE);
  return written;
}

bool is_movable(Mod *m, const Map *written, Ref binding) {
  Ref value = bound_value(binding);
  if (!is_pure(m, value) || has_op_flag(value, MUTATES)) return false;
  if (!written->n) return true;
  EACH (var, find_all(m->c, binding, K_VAR))
    if (map_get(written, var)) return false;
  // A callee may write to what it has captured.
  const bool indirect = value->kind == K_CALL && value->kid[CALL_CALLEE]->kind == K_VAR;
  return !indirect && !uses_closure(value);
}

static int *number_stretches(Mod *m, const Map *written, Ref seq, bool only_reorders) {
  Ref bindings = seq->kid[SEQ_BINDINGS];
  int *stretch = NEW(m->c, int, bindings->n);
  int number = 0;
  bool open = false;
  EACH (binding, bindings) {
    const bool computes = op_of(bound_value(binding)) && !may_alias(bound_value(binding));
    const bool movable = is_movable(m, only_reorders && computes ? &(Map){0} : written, binding);
    if (!open || !movable || (binding->i == PLAIN) != (bindings->kid[binding_at - 1]->i == PLAIN))
      number++;
    stretch[binding_at] = number;
    open = movable;
  }
  return stretch;
}

int *stretches_of(Mod *m, const Map *written, Ref seq) {
  return number_stretches(m, written, seq, false);
}

int *stretches_between_writes(Mod *m, const Map *written, Ref seq) {
  return number_stretches(m, written, seq, true);
}
