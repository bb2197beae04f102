// Each local function becomes a private one that takes what it captured as its last parameters.
#include "passes/common/functions.h"

typedef struct {
  const char *owner;
  Map escaping;  // the set of variables that are used other than by being called
  Map closures;  // variable of function type -> the closure that calls of it go through
} Lifter;

static bool note_escapes(Ctx *c, Ref e, void *escaping) {
  if (e->kind == K_VAR) map_put(c, escaping, e, e);
  if (e->kind != K_CALL && e->kind != K_BIND) return e->kind != K_VAR;
  walk(c, e->kind == K_CALL ? e->kid[CALL_ARGS] : bound_value(e), note_escapes, escaping);
  return false;
}

static Ref captures_of(const Builder *b, Ref func, Ref self) {
  Ctx *c = b->c;
  Refs values = {0}, symbols = {0};
  EACH (var, free_vars(c, func)) {
    if (var->kind == K_VAR && var != self) PUSH(c, &values, var);
    if (var->kind == K_SYM && (map_get(&b->scope->symbols, var) || map_get(&b->scope->values, var)))
      PUSH(c, &symbols, var);
  }
  Ref captured = list_of(c, &values), params = list_join(c, func->kid[FUNC_PARAMS], captured);
  return list_join(c, captured, undefined_symbols(c, list_of(c, &symbols), params));
}

static Ref make_closure(Ctx *c, Ref callee, Ref captured) {
  return CALL_OP(c, "make_closure", callee, tuple(c, captured->n, captured->kid));
}

typedef struct {
  Ref self, callee, captured;
} Recursion;

static Ref call_directly(Ctx *c, Ref e, void *arg) {
  const Recursion *r = arg;
  if (e->kind != K_CALL || e->kid[CALL_CALLEE] != r->self) return e;
  return call(c, r->callee, list_join(c, e->kid[CALL_ARGS], r->captured));
}

static Ref untie_recursion(Ctx *c, Ref func, Recursion r) {
  if (!r.captured->n) return substitute_one(c, func, r.self, r.callee);
  func = rewrite(c, func, call_directly, &r);
  if (!mentions(c, func, r.self)) return func;
  Ref closure = new_var(c, "closure", any_type(c));
  Ref made = new_binding(c, closure, make_closure(c, r.callee, r.captured), PLAIN);
  Ref typed = new_binding(c, r.self, match_cast(c, closure, type_of(c, r.self)), PLAIN);
  Ref bindings = list_join(c, LIST(c, made, typed), bindings_of(func));
  return with_kid(c, func, FUNC_BODY, with_kid(c, func->kid[FUNC_BODY], SEQ_BINDINGS, bindings));
}

// As in TVM, a function that is only ever called returns a closure without its type.
static Ref return_bare_closure(Ctx *c, const Lifter *s, Ref func) {
  Ref closure = map_get(&s->closures, result_of(func));
  if (!closure) return func;
  Refs bindings = {0};
  Map uses = {0};
  count_uses(c, func, &uses);
  EACH (binding, bindings_of(func))
    if (bound_var(binding) != result_of(func)) PUSH(c, &bindings, binding);
  if (map_int(&uses, result_of(func)) > 1 || bindings.n == bindings_of(func)->n) return func;
  Ref body = mark_outputs(c, NODE(c, K_SEQ, 0, list_of(c, &bindings), closure), true);
  return with_kid(c, with_kid(c, func, FUNC_BODY, body), FUNC_RESULT, any_type(c));
}

// Variables never change, and tensors are captured without copies, so passing them means the same.
// A captured symbol is passed too, unless the type of a parameter defines it.
static Ref lift_function(Builder *b, Lifter *s, Ref var, Ref func) {
  Ctx *c = b->c;
  Ref self = renamed(b, var), captured = captures_of(b, func, self);
  if (!map_get(&s->escaping, var) && !mentions(c, func, self))
    func = return_bare_closure(c, s, func);
  Ref symbol = attr(func, "global_symbol");
  const char *name =
      symbol && symbol->kind == K_STR ? str_of(symbol) : format(c, "%s_%s", s->owner, name_of(var));
  func = with_kid(c, func, FUNC_PARAMS, list_join(c, func->kid[FUNC_PARAMS], captured));
  Ref callee = global(c, name);
  for (int i = 0; mod_get(b->mod, callee); i++) callee = global(c, format(c, "%s_%d", name, i));
  mod_set(b->mod, callee, func);
  if (symbol) func = with_attr(c, func, "global_symbol", callee->kid[GLOBAL_NAME]);
  func = untie_recursion(c, func, (Recursion){self, callee, captured});
  mod_set(b->mod, callee, fresh_function(c, func));
  if (!captured->n) return callee;
  Ref closure = emit(b, make_closure(c, callee, captured), name_of(var));
  // Where the function is passed on, it keeps its type.
  if (map_get(&s->escaping, var))
    self = emit(b, match_cast(c, closure, type_of(c, self)), name_of(var));
  map_put(c, &s->closures, self, closure);
  map_put(c, &b->scope->renamed, var, self);
  return NULL;
}

static Ref lift(Builder *b, Ref binding, Ref value, void *arg) {
  Lifter *s = arg;
  Ctx *c = b->c;
  if (value->kind == K_FUNC) return lift_function(b, s, bound_var(binding), value);
  Ref closure = value->kind == K_CALL ? map_get(&s->closures, value->kid[CALL_CALLEE]) : NULL;
  Ref var = bound_var(binding);
  if (!closure && value->kind == K_CALL && type_of(c, var)->kind == K_FUNC_TYPE &&
      !map_get(&s->escaping, var) && infer(b->mod, value)->kind == K_ANY_TYPE) {
    map_put(c, &s->closures, renamed(b, var), emit(b, value, name_of(var)));
    return NULL;
  }
  if (!closure) return value;
  Ref args = value->kid[CALL_ARGS];
  return CALL_OP(c, is_pure(b->mod, value) ? "invoke_pure_closure" : "invoke_closure", closure,
                 tuple(c, args->n, args->kid), LIST(c, infer(b->mod, value)));
}

static Ref lift_within(Mod *m, Ref name, Ref func, void *arg) {
  (void)arg;
  if (find_all(m->c, func->kid[FUNC_BODY], K_FUNC)->n == 0) return func;
  Lifter s = {.owner = str_of(name)};
  walk(m->c, func->kid[FUNC_BODY], note_escapes, &s.escaping);
  return rewrite_function(m, func, lift, &s);
}

static Ref run(Ctx *c, Ref module, Ref args) {
  (void)args;
  return map_functions(c, module, lift_within, NULL);
}

const Pass lambda_lift_pass = {"LambdaLift", "",
                               "Makes local functions private functions of the module", run};
