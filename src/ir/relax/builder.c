// Building Relax functions.
#include "ir/op/op.h"

static void define_symbols(Builder *b, Ref e) {
  if (!(e->flags & HAS_VAR)) return;
  EACH (sym, definable_symbols(b->c, e)) {
    if (map_get(&b->scope->symbols, sym)) continue;
    map_put(b->c, &b->scope->symbols, sym, sym);
    PUSH(b->c, &b->new_symbols, sym);
  }
}

Builder begin_function(Mod *m, Ref params) {
  Builder b = {.c = m->c, .mod = m, .scope = NEW(m->c, Scope, 1)};
  if (params) define_symbols(&b, params);
  b.new_symbols.n = 0;
  return b;
}

Builder begin_nested(Builder *outer, Ref params) {
  Builder b = {.c = outer->c, .mod = outer->mod, .scope = outer->scope};
  if (params) define_symbols(&b, params);
  return b;
}

typedef struct {
  Refs *bindings;
  Map closed;  // the local variables of finished dataflow blocks -> their position, from 1
} Escapes;

static bool mark_output(Ctx *c, Ref e, void *escapes) {
  Escapes *x = escapes;
  const int64_t at = map_int(&x->closed, e);
  if (at) x->bindings->at[at - 1] = with_i(c, x->bindings->at[at - 1], DATAFLOW_OUTPUT);
  return e->flags & HAS_VAR;
}

Ref end_seq(Builder *b, Ref result) {
  Ctx *c = b->c;
  b->dataflow = false;
  result = emit_atom(b, result);
  Escapes x = {.bindings = &b->bindings};
  for (int i = 0, start = 0; i <= b->bindings.n; i++) {
    Ref next = i < b->bindings.n ? b->bindings.at[i] : result;
    for (; start < i && (next == result || next->i == PLAIN); start++)
      if (b->bindings.at[start]->i == DATAFLOW_LOCAL)
        map_put_int(c, &x.closed, bound_var(b->bindings.at[start]), start + 1);
    if (x.closed.n) walk(c, next, mark_output, &x);
  }
  for (int i = 0; i < b->new_symbols.n; i++) {
    Ref symbol = b->new_symbols.at[i];
    map_put(c, &b->scope->symbols, symbol, NULL);
    if (map_get(&b->scope->renamed, symbol)) map_put(c, &b->scope->renamed, symbol, NULL);
  }
  return NODE(c, K_SEQ, 0, list_of(c, &b->bindings), result);
}

Ref body_type(Builder *b, Ref params, Ref body) {
  Builder outside = begin_nested(b, params);
  Ref type = seq_type(b->mod, body, &b->scope->symbols);
  end_seq(&outside, NONE);
  return type;
}

Ref end_function(Builder *b, Ref params, Ref result, const char *name) {
  Ctx *c = b->c;
  Ref body = end_seq(b, result);
  Ref attrs = dict_set(c, empty_dict(c), "global_symbol", name ? str(c, name) : NULL);
  return NODE(c, K_FUNC, is_pure(b->mod, body), params, attrs, body, body_type(b, params, body));
}

Ref infer_here(Builder *b, Ref value) {
  return value->kind == K_BRANCH ? branch_type(b->mod, value, &b->scope->symbols)
                                 : infer(b->mod, value);
}

Ref emit_as(Builder *b, Ref var, Ref value, BindKind kind) {
  PUSH(b->c, &b->bindings, NODE(b->c, K_BIND, kind, value, var));
  map_put(b->c, &b->scope->values, var, value);
  if (value->kind == K_MATCH_CAST) define_symbols(b, value->kid[MATCH_TYPE]);
  if (var->kind == K_SYM) define_symbols(b, var);
  return var;
}

bool fits_dataflow(Mod *m, Ref value) { return value->kind != K_BRANCH && is_pure(m, value); }

Ref emit(Builder *b, Ref value, const char *name) {
  const bool local = b->dataflow && fits_dataflow(b->mod, value);
  Ref var = new_var(b->c, name ? name : local ? "lv" : "gv", infer_here(b, value));
  return emit_as(b, var, value, local ? DATAFLOW_LOCAL : PLAIN);
}

Ref emit_atom(Builder *b, Ref value) { return is_atom(value) ? value : emit(b, value, NULL); }

Ref emit_item(Builder *b, Ref tuple, int field) {
  Ref known = value_of(b, tuple);
  if (known->kind == K_TUPLE && field >= 0 && field < known->n) return known->kid[field];
  return emit(b, item(b->c, tuple, field), NULL);
}

static Ref shaped_type(Ctx *c, Ref type, void *unused) {
  if (type->kind == K_TUPLE_TYPE) return map_kids(c, type, shaped_type, unused);
  if (rank_of(type) < 0 || dims_of(type)) return type;
  Refs dims = {0};
  for (int i = 0; i < rank_of(type); i++) PUSH(c, &dims, new_sym(c, "d", I64));
  return with_kid(c, with_i(c, type, dims.n), 0, list_of(c, &dims));
}

Ref emit_shaped(Builder *b, Ref value) {
  Ctx *c = b->c;
  if (value->kind == K_TUPLE) {
    Refs fields = {0};
    EACH (field, value) PUSH(c, &fields, emit_shaped(b, field));
    return tuple(c, fields.n, fields.at);
  }
  Ref type = type_of(c, value), shaped = shaped_type(c, type, NULL);
  if (shaped == type) return value;
  // One cast serves all later uses in its scope, so that they agree on the symbols.
  Ref key = match_cast(c, value, type), earlier = map_get(&b->scope->values, key);
  if (earlier) {
    bool visible = true;
    EACH (sym, definable_symbols(c, earlier)) visible &= map_get(&b->scope->symbols, sym) != NULL;
    if (visible) return earlier;
  }
  return map_put(c, &b->scope->values, key, emit(b, match_cast(c, value, shaped), NULL));
}

Ref value_of(const Builder *b, Ref e) {
  while (has_trait(e, VARIABLE) && map_get(&b->scope->values, e)) e = map_get(&b->scope->values, e);
  return e;
}

Ref emit_op(Builder *b, const char *name, int n, const Ref *args) {
  Ref result = emit(b, call_op(b->c, name, n, args), NULL);
  return b->scope->shaped ? emit_shaped(b, result) : result;
}
