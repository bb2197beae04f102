// Reverse-mode differentiation. The new function repeats the bindings, and then visits them last to
// first, adding to the adjoint of each operand.
#include "ops/gradient/gradient.h"

#include "passes/training/training.h"

typedef struct {
  Builder b;
  Ref wanted;    // the old variables whose gradients are asked for
  Map copies;    // old variable -> its value in the new function
  Map active;    // the new variables that depend on a wanted one
  Map adjoints;  // new variable -> its adjoint so far
  // Between R.grad.start_checkpoint and end_checkpoint, values are computed again for the way back.
  Map within;      // the old variables from which that spreads
  Map transient;   // the new variables that are not kept
  Map recomputed;  // one of those -> its second copy
} Tape;

static bool uses_any(Ctx *c, Ref value, const Map *set) {
  EACH (var, find_all(c, value, K_VAR))
    if (map_get(set, var)) return true;
  return false;
}

// ---- Forward. ----

static void record_copy(Tape *t, Ref old, Ref copy, bool active) {
  Ctx *c = t->b.c;
  map_put(c, &t->copies, old, copy);
  if ((active || list_find(t->wanted, old) >= 0) && is_differentiable(c, copy))
    map_put(c, &t->active, copy, copy);
}

static void record(Tape *t, Ref binding) {
  Builder *b = &t->b;
  Ctx *c = b->c;
  c->pos = binding->pos;
  Ref old = bound_var(binding);
  Ref value = substitute_afresh(c, bound_value(binding), &t->copies);
  const bool starts = is_call(value, "grad.start_checkpoint");
  const bool ends = is_call(value, "grad.end_checkpoint");
  const bool within = starts || (!ends && uses_any(c, bound_value(binding), &t->within));
  const bool active = uses_any(c, value, &t->active) && !is_call(value, "grad.no_grad");
  if (within) map_put(c, &t->within, old, old);
  if (starts || ends) {
    value = operand(value, 0);
    if (starts) map_put(c, &t->transient, value, NULL);
    if (binding->i == DATAFLOW_LOCAL && value->kind == K_VAR && list_find(t->wanted, old) < 0) {
      map_put(c, &t->copies, old, value);
      return;
    }
  } else if (active && differentiates_by_expansion(b->mod, value)) {
    Builder steps = begin_nested(b, NULL);
    steps.dataflow = true;
    value = emit_expansion(&steps, value, true);
    EACH (step, list_of(c, &steps.bindings)) record(t, step);
    value = substitute_afresh(c, value, &t->copies);
  }
  Ref copy = emit_copy_of(b, old, value, &t->copies);
  record_copy(t, old, copy, active);
  if (within && !starts && copy->kind == K_VAR && value->kind != K_MATCH_CAST)
    map_put(c, &t->transient, copy, copy);
}

// `e` with each transient variable computed again. The list of those that wait keeps a long chain
// from becoming deep recursion.
static Ref emit_recomputed(Tape *t, Ref e) {
  Ctx *c = t->b.c;
  if (!t->transient.n) return e;
  Refs waiting = {0};
  PUSH(c, &waiting, TUPLE(c, e));
  while (waiting.n) {
    Ref next = waiting.at[waiting.n - 1], missing = NULL;
    Ref value = next->kind == K_VAR ? map_get(&t->b.scope->values, next) : next;
    EACH (var, find_all(c, value, K_VAR))
      if (!missing && map_get(&t->transient, var) && !map_get(&t->recomputed, var)) missing = var;
    if (missing) {
      PUSH(c, &waiting, missing);
    } else if (--waiting.n) {
      value = substitute_afresh(c, value, &t->recomputed);
      map_put(c, &t->recomputed, next, emit(&t->b, value, format(c, "%s_cp", name_of(next))));
    }
  }
  return substitute_afresh(c, e, &t->recomputed);
}

// ---- Adjoints, which are tensors or tuples of adjoints. These give values still to be bound. ----

static Ref part_of(Builder *b, Ref whole, int at) {
  return whole->kind == K_TUPLE ? whole->kid[at] : item(b->c, whole, at);
}

static Ref zeros_of(Builder *b, Ref type) {
  Ctx *c = b->c;
  if (is_tensor(type)) {
    if (!dims_of(type) || !dtype_of(type))
      fail(c, "Gradient: the dtype and dimensions of %s must be known", show(c, type));
    return CALL_OP(c, "zeros", shape_like(c, type), dtype_node(c, dtype_of(type)));
  }
  Refs fields = {0};
  if (type->kind == K_TUPLE_TYPE)
    EACH (field, type) PUSH(c, &fields, emit_atom(b, zeros_of(b, field)));
  return tuple(c, fields.n, fields.at);
}

static Ref sum_of(Builder *b, Ref first, Ref second) {
  first = emit_atom(b, first);
  second = emit_atom(b, second);
  if (is_tensor(first)) return CALL_OP(b->c, "add", first, second);
  Refs fields = {0};
  for (int i = 0; i < type_of(b->c, first)->n; i++)
    PUSH(b->c, &fields, emit_atom(b, sum_of(b, part_of(b, first, i), part_of(b, second, i))));
  return tuple(b->c, fields.n, fields.at);
}

static Ref set_adjoint(Tape *t, Ref var, Ref value) {
  Ctx *c = t->b.c;
  return map_put(c, &t->adjoints, var, emit(&t->b, value, format(c, "%s_adjoint", name_of(var))));
}

// `to` is a variable, a constant or a tuple of such.
static void add_adjoint(Tape *t, Ref to, Ref share) {
  Builder *b = &t->b;
  if (!uses_any(b->c, to, &t->active)) return;
  if (to->kind == K_TUPLE) {
    share = emit_atom(b, share);
    EACH (field, to) add_adjoint(t, field, part_of(b, share, field_at));
  } else if (to->kind == K_VAR) {
    Ref earlier = map_get(&t->adjoints, to);
    set_adjoint(t, to, earlier ? sum_of(b, earlier, share) : share);
  }
}

// ---- Backward. ----

static void back_through_item(Tape *t, Ref value, Ref adjoint) {
  Builder *b = &t->b;
  Ref whole = value->kid[ITEM_TUPLE], earlier = map_get(&t->adjoints, whole);
  if (whole->kind == K_TUPLE) {
    add_adjoint(t, whole->kid[value->i], adjoint);
    return;
  }
  Refs fields = {0};
  EACH (slot, type_of(b->c, whole)) {
    Ref field = earlier ? part_of(b, earlier, slot_at) : NULL;
    if (slot_at == value->i) field = field ? sum_of(b, field, adjoint) : adjoint;
    PUSH(b->c, &fields, emit_atom(b, field ? field : zeros_of(b, slot)));
  }
  set_adjoint(t, whole, tuple(b->c, fields.n, fields.at));
}

static void back_through_call(Tape *t, Ref var, Ref value, Ref adjoint) {
  Builder *b = &t->b;
  Ctx *c = b->c;
  if (!op_of(value))
    fail(c, "Gradient: cannot differentiate a call of %s; inline it first",
         show(c, value->kid[CALL_CALLEE]));
  Ref result = emit_recomputed(t, var);
  Ref again = with_kid(c, value, CALL_ARGS, emit_recomputed(t, value->kid[CALL_ARGS]));
  EACH (given, value->kid[CALL_ARGS]) {
    if (!uses_any(c, given, &t->active)) continue;
    const int before = b->bindings.n;
    Ref share = emit_gradient(b, again, &(Backward){result, adjoint, given_at});
    if (!share) continue;
    if (share == NONE)
      fail(c, "R.%s: '%s' has no gradient; wrap it in R.grad.no_grad", op_of(value)->name,
           signature_of(c, op_of(value))->params[given_at].name);
    // The rule's last step is bound again, under the adjoint's name.
    if (b->bindings.n > before && bound_var(b->bindings.at[b->bindings.n - 1]) == share)
      share = bound_value(b->bindings.at[--b->bindings.n]);
    add_adjoint(t, given, share);
  }
}

static void back_through(Tape *t, Ref binding) {
  Ctx *c = t->b.c;
  Ref var = bound_var(binding), value = bound_value(binding);
  Ref adjoint = map_get(&t->adjoints, var);
  if (!adjoint || !uses_any(c, value, &t->active)) return;
  c->pos = binding->pos;
  if (value->kind == K_CALL) {
    back_through_call(t, var, value, adjoint);
  } else if (value->kind == K_ITEM) {
    back_through_item(t, value, adjoint);
  } else if (value->kind == K_MATCH_CAST) {
    Ref source = value->kid[MATCH_VALUE];
    add_adjoint(t, source, match_cast(c, adjoint, type_of(c, source)));
  } else {
    add_adjoint(t, value, adjoint);
  }
}

// ---- The pass. ----

// Each of `given` is a variable, a variable's name or a parameter's position.
static Ref wanted_variables(Ctx *c, Ref func, Ref given) {
  Ref params = func->kid[FUNC_PARAMS];
  if (given == NONE) given = params;
  Refs all = {0}, wanted = {0};
  push_all(c, &all, params);
  EACH (binding, bindings_of(func)) PUSH(c, &all, bound_var(binding));
  EACH (key, given->kind == K_LIST || given->kind == K_TUPLE ? given : LIST(c, given)) {
    Ref var = key->kind == K_INT && key->i >= 0 && key->i < params->n ? params->kid[key->i] : NULL;
    for (int i = 0; i < all.n && !var; i++)
      if (all.at[i] == key || all.at[i]->kid[VAR_NAME] == key) var = all.at[i];
    if (!var) fail(c, "Gradient: the function has no variable %s", show(c, key));
    if (!is_differentiable(c, var))
      fail(c, "Gradient: '%s' holds no floats; leave it out of require_grads", name_of(var));
    PUSH(c, &wanted, var);
  }
  return list_of(c, &wanted);
}

static Ref target_in(Ctx *c, Ref result, int64_t index) {
  Ref results = result->kind == K_TUPLE ? result : LIST(c, result);
  if (index < 0 || index >= results->n)
    fail(c, "Gradient: target_index is %lld, but the function has %d results", (long long)index,
         results->n);
  Ref target = results->kid[index];
  if (target->kind != K_VAR || !is_tensor(target) || rank_of(target) || !is_float(dtype_of(target)))
    fail(c, "Gradient: the target must be a variable that holds one float, not %s",
         show(c, type_of(c, target)));
  return target;
}

static Ref run(Ctx *c, Ref module, Ref args) {
  Mod *m = mod_open(c, module);
  Ref name = pass_arg(c, args, "func_name"), func = named_function(m, name);
  require_one_block(c, func, "Gradient");
  Tape t = {.wanted = wanted_variables(c, func, pass_arg(c, args, "require_grads"))};
  Ref params = copy_params(c, func->kid[FUNC_PARAMS], &t.copies);
  t.b = begin_function(m, params);
  t.b.dataflow = true;
  EACH (param, func->kid[FUNC_PARAMS]) record_copy(&t, param, params->kid[param_at], false);
  EACH (binding, bindings_of(func)) record(&t, binding);

  c->pos = func->pos;
  Ref forward = list_of(c, &t.b.bindings),
      result = substitute_afresh(c, result_of(func), &t.copies);
  Ref target = target_in(c, result, pass_arg(c, args, "target_index")->i);
  set_adjoint(&t, target,
              CALL_OP(c, "ones", shape_like(c, target), dtype_node(c, dtype_of(target))));
  for (int i = forward->n - 1; i >= 0; i--) back_through(&t, forward->kid[i]);

  c->pos = func->pos;
  Refs gradients = {0};
  EACH (old, t.wanted) {
    Ref var = map_get(&t.copies, old), adjoint = map_get(&t.adjoints, var);
    if (!adjoint) adjoint = set_adjoint(&t, var, zeros_of(&t.b, type_of(c, var)));
    PUSH(c, &gradients, emit(&t.b, adjoint, format(c, "%s_adjoint_out", name_of(var))));
  }
  Ref made =
      end_function(&t.b, params, TUPLE(c, result, tuple(c, gradients.n, gradients.at)), NULL);
  add_beside(m, func, format(c, "%s_adjoint", str_of(name)), drop_dead_bindings(m, made));
  return mod_close(m);
}

const Pass gradient_pass = {
    "Gradient", "func_name: str, require_grads: attr = None, target_index: int = 0",
    "Adds NAME_adjoint, which gives the function's result and a tuple of gradients", run};
