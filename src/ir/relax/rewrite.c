#include "ir/relax/rewrite.h"

Ref renamed(Builder *b, Ref e) {
  return b->scope->renamed.n ? substitute_afresh(b->c, e, &b->scope->renamed) : e;
}

void replace_symbol(Builder *b, Ref symbol, Ref dim) {
  map_put(b->c, &b->scope->renamed, symbol, dim);
  PUSH(b->c, &b->new_symbols, symbol);
}

// What was declared stays if it says at least as much as what is now inferred, unless it
// says the same by way of a shape variable, which would keep that variable alive.
static Ref best_type(Ctx *c, Ref declared, Ref inferred) {
  if (fits(c, declared, inferred) != YES) return inferred;
  const bool named = is_tensor(declared) && declared->kid[TENSOR_SHAPE]->kind == K_VAR;
  return named && fits(c, inferred, declared) == YES ? inferred : declared;
}

// Lowering brings impure calls into a function that, as a whole, stays as pure as it was.
static Ref with_body(Builder *b, Ref func, Ref params, Ref body, Ref result) {
  Ctx *c = b->c;
  func = with_kids(c, func, (Ref[]){params, func->kid[FUNC_ATTRS], body, result});
  if (!func->i || has_flag(func, "relax.force_pure") || is_pure(b->mod, body)) return func;
  return with_attr(c, func, "relax.force_pure", boolean(c, true));
}

static Ref rewrite_body(Builder *b, Ref func, BindingHook hook, void *arg) {
  Ctx *c = b->c;
  Ref params = renamed(b, func->kid[FUNC_PARAMS]);
  Ref body = end_seq(b, rewrite_seq(b, func->kid[FUNC_BODY], hook, arg)),
      old = func->kid[FUNC_BODY];
  bool unchanged = params == func->kid[FUNC_PARAMS] && last_of(body) == last_of(old) &&
                   body->kid[SEQ_BINDINGS]->n == old->kid[SEQ_BINDINGS]->n;
  EACH (binding, body->kid[SEQ_BINDINGS]) {
    Ref before = unchanged ? old->kid[SEQ_BINDINGS]->kid[binding_at] : binding;
    unchanged &= before->i == binding->i && !memcmp(before->kid, binding->kid, 2 * sizeof(Ref));
  }
  if (unchanged) return func;
  Ref result = renamed(b, func->kid[FUNC_RESULT]), found = body_type(b, params, body);
  // A result that is declared more loosely than before stays so.
  if (fits(c, found, result) == NO ||
      (result == type_of(c, last_of(old)) && fits(c, found, result) == YES))
    result = best_type(c, result, found);
  return with_body(b, func, params, body, result);
}

static Ref rewrite_value(Builder *b, Ref value, BindingHook hook, void *arg) {
  if (value->kind == K_FUNC) {
    Builder inner = begin_nested(b, renamed(b, value->kid[FUNC_PARAMS]));
    return rewrite_body(&inner, value, hook, arg);
  }
  if (value->kind != K_BRANCH) return renamed(b, value);
  Ref kids[] = {renamed(b, value->kid[BRANCH_COND]), NULL, NULL};
  for (int arm = BRANCH_THEN; arm <= BRANCH_ELSE; arm++) {
    Builder inner = begin_nested(b, NULL);
    kids[arm] = end_seq(&inner, rewrite_seq(&inner, value->kid[arm], hook, arg));
  }
  return with_kids(b->c, value, kids);
}

static void rewrite_binding(Builder *b, Ref binding, BindingHook hook, void *arg) {
  Ctx *c = b->c;
  Ref old = bound_var(binding), value = rewrite_value(b, bound_value(binding), hook, arg);
  c->pos = binding->pos;
  b->dataflow = binding->i != PLAIN;
  Ref result = hook ? hook(b, binding, value, arg) : value;
  if (!result) return;
  if (result != value && is_atom(result)) {
    map_put(c, &b->scope->renamed, old, result);
    return;
  }
  Ref var = renamed(b, old);
  BindKind kind = binding->i;
  if (result != bound_value(binding)) {
    // A local function may call itself, so its variable stays.
    Ref declared = type_of(c, var), type = best_type(c, declared, infer_here(b, result));
    if (type != declared && result->kind != K_FUNC) var = new_var(c, name_of(old), type);
    if (kind != PLAIN && !fits_dataflow(b->mod, result)) kind = PLAIN;
  }
  if (var != old) map_put(c, &b->scope->renamed, old, var);
  emit_as(b, var, result, kind);
}

Ref rewrite_seq(Builder *b, Ref seq, BindingHook hook, void *arg) {
  const Pos pos = b->c->pos;
  const bool dataflow = b->dataflow;
  EACH (binding, seq->kid[SEQ_BINDINGS]) rewrite_binding(b, binding, hook, arg);
  b->c->pos = pos;
  b->dataflow = dataflow;
  return renamed(b, seq->kid[SEQ_RESULT]);
}

Ref rewrite_function(Mod *m, Ref func, BindingHook hook, void *arg) {
  Builder b = begin_function(m, func->kid[FUNC_PARAMS]);
  return rewrite_body(&b, func, hook, arg);
}

Ref emit_inlined(Builder *b, Ref func, Ref args) {
  Ctx *c = b->c;
  Ref params = func->kid[FUNC_PARAMS];
  Map solved = {0};
  solve_symbols(c, params, args, &solved);
  EACH (var, free_vars(c, func))
    if (var->kind == K_SYM && !map_get(&solved, var) && !map_get(&b->scope->symbols, var))
      map_put(c, &solved, var, fresh_copy(c, var));
  // An argument that is not known to fit is cast, which also defines the symbols left open.
  Map types = map_copy(c, &solved);
  EACH (param, params) {
    if (param->kind == K_SYM) continue;
    Ref given = args->kid[param_at],
        wanted = simplify_dim(c, substitute(c, type_of(c, param), &types));
    if (fits(c, infer(b->mod, given), wanted) != YES)
      given = emit(b, match_cast(c, given, wanted), name_of(param));
    map_put(c, &types, param, map_put(c, &solved, param, given));
  }
  Ref body = clone_bound(c, func->kid[FUNC_BODY], &solved);
  const Pos pos = c->pos;
  EACH (binding, body->kid[SEQ_BINDINGS]) {
    Ref value = bound_value(binding);
    const bool local = b->dataflow ? fits_dataflow(b->mod, value) : binding->i != PLAIN;
    c->pos = binding->pos ? binding->pos : pos;
    emit_as(b, bound_var(binding), value,
            !local        ? PLAIN
            : b->dataflow ? DATAFLOW_LOCAL
                          : binding->i);
  }
  c->pos = pos;
  return body->kid[SEQ_RESULT];
}

Ref map_functions(Ctx *c, Ref module, Ref (*fn)(Mod *m, Ref name, Ref func, void *arg), void *arg) {
  Mod *m = mod_open(c, module);
  const Pos pos = c->pos;
  for (int i = 0, n = m->names.n; i < n; i++) {
    Ref name = m->names.at[i], func = mod_get(m, name);
    if (!func || func->kind != K_FUNC) continue;
    c->pos = func->pos;
    mod_set(m, name, fn(m, name, func, arg));
  }
  c->pos = pos;
  return mod_close(m);
}

typedef struct {
  BindingHook hook;
  void *arg;
} Hooked;

static Ref rewrite_hooked(Mod *m, Ref name, Ref func, void *hooked) {
  (void)name;
  return rewrite_function(m, func, ((Hooked *)hooked)->hook, ((Hooked *)hooked)->arg);
}

Ref rewrite_module(Ctx *c, Ref module, BindingHook hook, void *arg) {
  return map_functions(c, module, rewrite_hooked, &(Hooked){hook, arg});
}
