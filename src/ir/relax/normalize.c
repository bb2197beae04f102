// Brings trees that were made by hand to the form that everything else expects: operands are atoms,
// and sequences stand only in functions and branches.
#include "ir/op/op.h"
#include "ir/relax/rewrite.h"

typedef struct {
  Builder *b;
  Map bound;  // a pure part that one value holds several times is computed once
} Normalizer;

static Ref normal_value(Normalizer *n, Ref e);

static Ref to_atom(Ctx *c, Ref e, void *normalizer) {
  Normalizer *n = normalizer;
  if (is_atom(e)) return e;
  if (e->kind == K_LIST) return map_kids(c, e, to_atom, n);
  if (map_get(&n->bound, e)) return map_get(&n->bound, e);
  Ref value = normal_value(n, e), atom = emit_atom(n->b, value);
  return is_pure(n->b->mod, value) ? map_put(c, &n->bound, e, atom) : atom;
}

// Binding arguments looks at their types, which a nested call did not have yet: one that gives a
// tuple of tensors was taken for a lone tensor.
static Ref normal_call(Normalizer *n, Ref e) {
  Ctx *c = n->b->c;
  Ref flat = map_kids(c, e, to_atom, n), args = flat->kid[CALL_ARGS];
  if (flat == e || !op_of(e)) return flat;
  EACH (given, args) {
    const bool wrapped = signature_of(c, op_of(e))->params[given_at].kind == P_TENSORS &&
                         given->kind == K_TUPLE && given->n == 1 &&
                         type_of(c, given->kid[0])->kind == K_TUPLE_TYPE;
    if (wrapped) args = with_kid(c, args, given_at, given->kid[0]);
  }
  return rebind_call(c, op_of(e), args);
}

// Emits the bindings, and gives the result.
static Ref splice(Builder *b, Ref seq) {
  const bool dataflow = b->dataflow;
  const Pos pos = b->c->pos;
  EACH (binding, seq->kid[SEQ_BINDINGS]) {
    b->c->pos = binding->pos;
    b->dataflow = dataflow || binding->i != PLAIN;
    Ref value = emit_nested(b, bound_value(binding));
    emit_as(b, bound_var(binding), value,
            dataflow && binding->i == PLAIN ? DATAFLOW_LOCAL : (BindKind)binding->i);
  }
  b->c->pos = pos;
  b->dataflow = dataflow;
  return emit_nested(b, seq->kid[SEQ_RESULT]);
}

static bool is_normal(Ref e) {
  if (e->kind == K_FUNC) return is_normal(e->kid[FUNC_BODY]);
  if (e->kind == K_SEQ) {
    EACH (binding, e->kid[SEQ_BINDINGS])
      if (bound_value(binding)->kind == K_SEQ || !is_normal(bound_value(binding))) return false;
    return is_atom(e->kid[SEQ_RESULT]);
  }
  if (e->kind == K_BRANCH)
    return is_atom(e->kid[BRANCH_COND]) && is_normal(e->kid[BRANCH_THEN]) &&
           is_normal(e->kid[BRANCH_ELSE]);
  EACH (part, e)
    if (!is_atom(part)) return false;
  return true;
}

static Ref normal_scope(Builder *outer, Ref params, Ref seq) {
  if (is_normal(seq)) return seq;
  Builder b = begin_nested(outer, params);
  return end_seq(&b, splice(&b, seq));
}

static Ref normal_value(Normalizer *n, Ref e) {
  Builder *b = n->b;
  Ctx *c = b->c;
  if (is_atom(e)) return e;
  if (e->kind == K_SEQ) return splice(b, e);
  if (e->kind == K_CALL) return normal_call(n, e);
  if (e->kind == K_FUNC)
    return with_kid(c, e, FUNC_BODY, normal_scope(b, e->kid[FUNC_PARAMS], e->kid[FUNC_BODY]));
  if (e->kind != K_BRANCH) return map_kids(c, e, to_atom, n);
  Ref cond = to_atom(c, e->kid[BRANCH_COND], n);
  Ref then = normal_scope(b, NULL, e->kid[BRANCH_THEN]);
  return with_kids(c, e, (Ref[]){cond, then, normal_scope(b, NULL, e->kid[BRANCH_ELSE])});
}

Ref emit_nested(Builder *b, Ref value) { return normal_value(&(Normalizer){.b = b}, value); }

static Ref normal_member(Mod *m, Ref name, Ref func, void *unused) {
  (void)name;
  (void)unused;
  Builder b = begin_function(m, NULL);
  return emit_nested(&b, func);
}

Ref normalize_module(Ctx *c, Ref module) { return map_functions(c, module, normal_member, NULL); }
