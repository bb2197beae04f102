// The verifier: scope, types and purity, for Relax functions and for kernels.
#include "ir/op/op.h"

enum { UNSEEN, VISIBLE, ENDED, LEFT_IN_BLOCK };  // where a variable stands

typedef struct {
  Ctx *c;
  Mod *mod;
  Map states;
  Refs visible;  // innermost last
  int loops;
  DType result;
} Verifier;

static void define(Verifier *v, Ref var) {
  if (!has_trait(var, VARIABLE)) fail(v->c, "expected a variable, not %s", show(v->c, var));
  const int64_t state = map_int(&v->states, var);
  if (state == VISIBLE || (state != UNSEEN && var->kind == K_VAR))
    fail(v->c, "'%s' is defined twice", name_of(var));
  map_put_int(v->c, &v->states, var, VISIBLE);
  PUSH(v->c, &v->visible, var);
}

static void define_new_symbols(Verifier *v, Ref e) {
  EACH (sym, definable_symbols(v->c, e))
    if (map_int(&v->states, sym) != VISIBLE) define(v, sym);
}

static void end_scope(Verifier *v, int mark) {
  while (v->visible.n > mark) map_put_int(v->c, &v->states, v->visible.at[--v->visible.n], ENDED);
}

static void check_uses(Verifier *v, Ref e);

static bool check_use(Ctx *c, Ref e, void *verifier) {
  Verifier *v = verifier;
  if (e->kind == K_GLOBAL) infer(v->mod, e);
  if (has_trait(e, SCALAR)) check_scalar_type(c, e);
  if (e->kind == K_FUNC_TYPE || e->kind == K_INDEX_MAP) {  // these have symbols of their own
    const int mark = v->visible.n;
    define_new_symbols(v, e->kid[0]);
    EACH (part, e) check_uses(v, part);
    end_scope(v, mark);
    return false;
  }
  if (e->kind == K_INTRIN && e->i == I_CALL) {
    Ref callee = e->kid[0]->kind == K_GLOBAL ? mod_get(v->mod, e->kid[0]) : NULL;
    if (!callee || callee->kind != K_KERNEL || callee->kid[KERNEL_PARAMS]->n != e->n - 1)
      fail(c, "'%s' is not a kernel with %d parameters", show(c, e->kid[0]), e->n - 1);
  }
  if (!has_trait(e, VARIABLE)) return e->flags & (HAS_VAR | HAS_GLOBAL);
  const int64_t state = map_int(&v->states, e);
  if (state == LEFT_IN_BLOCK)
    fail(c, "'%s' is used outside its dataflow block; pass it to R.output", name_of(e));
  if (state != VISIBLE)
    fail(c, state == ENDED ? "'%s' is used outside its scope" : "'%s' is not defined here",
         name_of(e));
  return false;
}

static void check_uses(Verifier *v, Ref e) {
  if (e->flags & (HAS_VAR | HAS_GLOBAL)) walk(v->c, e, check_use, v);
}

static void define_checked(Verifier *v, Ref var) {
  EACH (part, var) check_uses(v, part);
  define(v, var);
}

static void define_params(Verifier *v, Ref params) {
  EACH (param, params)
    if (param->kind == K_SYM) define(v, param);
  define_new_symbols(v, params);
  EACH (param, params)
    if (param->kind != K_SYM) define_checked(v, param);
}

// ---- Kernels. ----

static void check_scalar(Verifier *v, Ref e, bool (*suits)(DType), const char *what) {
  if (!has_trait(e, SCALAR) || !suits(e->dtype) || dtype_lanes(e->dtype) != 1)
    fail(v->c, "%s, not %s", what, show(v->c, e));
}

static void check_statement_types(Verifier *v, Ref s) {
  Ctx *c = v->c;
  if (s->kind == K_STORE)
    store(c, s->kid[STORE_BUFFER], s->kid[STORE_INDICES], s->kid[STORE_VALUE]);
  if (s->kind == K_LET) let(c, s->kid[LET_VAR], s->kid[LET_VALUE]);
  if (s->kind == K_IF || s->kind == K_ASSERT)
    check_scalar(v, s->kid[0], is_bool, "a condition must be a bool");
  if (s->kind == K_FOR || s->kind == K_ITER)
    for (int slot = 0; slot <= FOR_VAR; slot++)
      if (s->kid[slot] != NONE)
        check_scalar(v, s->kid[slot], is_integer, "a loop counts in integers");
  if ((s->kind == K_BREAK || s->kind == K_CONTINUE) && !v->loops)
    fail(c, "break and continue belong in a serial loop");
  if (s->kind == K_RETURN && v->result && s->kid[RETURN_VALUE]->dtype != v->result)
    fail(c, "this kernel returns %s", dtype_name(c, v->result));
}

// Slots are in the order in which they are evaluated, so one loop serves every statement.
static void check_statement(Verifier *v, Ref s) {
  const Pos outer = v->c->pos;
  const int mark = v->visible.n, loops = v->loops;
  if (s->pos) v->c->pos = s->pos;
  check_statement_types(v, s);
  if (s->kind == K_FOR || s->kind == K_WHILE) v->loops = s->i == SERIAL || s->i == UNROLLED;
  if (s->kind == K_VIEW && s->kid[VIEW_SOURCE]->kind == K_REGION)
    define_new_symbols(v, s->kid[VIEW_BUFFER]);
  EACH (part, s) {
    if (s->kind == K_BLOCK && (part_at == BLOCK_READS || part_at == BLOCK_WRITES)) continue;
    if (slot_has(s, part_at, DEFINES))
      define_checked(v, part);
    else if (s->kind == K_BLOCK && part_at == BLOCK_ITERS)
      EACH (iter, part) check_statement(v, iter);
    else if (part->flags & HAS_PLACE)
      check_statement(v, part);
    else
      check_uses(v, part);
  }
  if (s->kind != K_LET && s->kind != K_ALLOC && s->kind != K_VIEW && s->kind != K_ITER)
    end_scope(v, mark);
  v->loops = loops;
  v->c->pos = outer;
}

static void verify_kernel(Mod *m, Ref kernel) {
  Verifier v = {.c = m->c, .mod = m, .result = kernel->dtype};
  define_params(&v, kernel->kid[KERNEL_PARAMS]);
  check_statement(&v, kernel->kid[KERNEL_BODY]);
}

// ---- Relax. ----

static void check_function(Verifier *v, Ref func);
static void check_seq(Verifier *v, Ref seq, bool pure);

static void check_atoms(Verifier *v, Ref e) {
  if (!is_atom(e)) fail(v->c, "%s is nested; bind it to a variable first", show(v->c, e));
  check_uses(v, e);
}

static void check_binding(Verifier *v, Ref binding, bool pure) {
  Ctx *c = v->c;
  Ref value = bound_value(binding), var = bound_var(binding);
  if (value->kind == K_FUNC) {
    define_checked(v, var);
    check_function(v, value);
  } else if (value->kind == K_BRANCH) {
    if (binding->i != PLAIN) fail(c, "an if cannot be inside a dataflow block");
    check_atoms(v, value->kid[BRANCH_COND]);
    check_seq(v, value->kid[BRANCH_THEN], pure);
    check_seq(v, value->kid[BRANCH_ELSE], pure);
  } else if (value->kind == K_SEQ) {
    fail(c, "'%s' is bound to a nested sequence of bindings; normalize it first", name_of(var));
  } else if (value->kind == K_MATCH_CAST) {
    check_atoms(v, value->kid[MATCH_VALUE]);
    define_new_symbols(v, value->kid[MATCH_TYPE]);
    check_uses(v, value->kid[MATCH_TYPE]);
  } else {
    EACH (part, is_atom(value) ? LIST(c, value) : value) check_atoms(v, part);
  }
  c->pos = binding->pos;
  Ref type = infer(v->mod, value);
  if (fits(c, type, type_of(c, var)) == NO)
    fail(c, "'%s' is declared as %s, but its value is %s", name_of(var), show(c, type_of(c, var)),
         show(c, type));
  if (value->kind == K_CALL && (pure || binding->i != PLAIN) && !is_pure(v->mod, value))
    fail(c,
         binding->i != PLAIN ? "%s is impure, so it cannot be called in a dataflow block"
                             : "%s is impure, so its caller must be marked @R.function(pure=False)",
         show(c, value->kid[CALL_CALLEE]));
  if (value->kind != K_FUNC) define_checked(v, var);
}

static void check_seq(Verifier *v, Ref seq, bool pure) {
  Ctx *c = v->c;
  if (seq->kind != K_SEQ) fail(c, "expected a sequence of bindings, not %s", show(c, seq));
  const int mark = v->visible.n;
  Ref bindings = seq->kid[SEQ_BINDINGS];
  for (int i = 0, start = 0; i <= bindings->n; i++) {
    for (; start < i && (i == bindings->n || bindings->kid[i]->i == PLAIN); start++) {
      Ref var = bound_var(bindings->kid[start]);
      if (bindings->kid[start]->i == DATAFLOW_LOCAL) map_put_int(c, &v->states, var, LEFT_IN_BLOCK);
    }
    if (i == bindings->n) break;
    c->pos = bindings->kid[i]->pos;
    check_binding(v, bindings->kid[i], pure);
  }
  check_atoms(v, seq->kid[SEQ_RESULT]);
  end_scope(v, mark);
}

static void check_function(Verifier *v, Ref func) {
  Ctx *c = v->c;
  const int mark = v->visible.n;
  c->pos = func->pos;
  define_params(v, func->kid[FUNC_PARAMS]);
  check_uses(v, func->kid[FUNC_RESULT]);
  check_seq(v, func->kid[FUNC_BODY], func->i && !has_flag(func, "relax.force_pure"));
  c->pos = func->pos;
  Ref type = infer(v->mod, result_of(func));
  if (fits(c, type, func->kid[FUNC_RESULT]) == NO)
    fail(c, "the function is declared to return %s, but returns %s",
         show(c, func->kid[FUNC_RESULT]), show(c, type));
  end_scope(v, mark);
}

void verify(Ctx *c, Ref module) {
  const Pos pos = c->pos;
  Mod *m = mod_open(c, module);
  for (int i = 0; i < m->names.n; i++) {
    Ref function = mod_get(m, m->names.at[i]), symbol = attr(function, "global_symbol");
    c->pos = function->pos;
    if (symbol && symbol->kind != K_STR) fail(c, "a global_symbol must be a string");
    if (function->kind == K_KERNEL) verify_kernel(m, function);
    if (function->kind == K_FUNC) check_function(&(Verifier){.c = c, .mod = m}, function);
  }
  c->pos = pos;
}
