#include "passes/clean/canonicalize_bindings.h"

#include "passes/common/functions.h"

typedef struct {
  const Map *written;
  // Whether an output of a dataflow block that names one of the block's constants stays a variable,
  // as in TVM. The next run then replaces it.
  bool keep_outputs;
  Map holders;  // an old variable for a constant -> the binding that holds the constant now
} Canonical;

static Ref replace_by(Builder *b, Ref binding, Ref atom) {
  map_put(b->c, &b->scope->renamed, bound_var(binding), atom);
  return NULL;
}

// The tuple that `fields` takes apart and puts together again; else NULL.
static Ref repacked_tuple(const Builder *b, Ref fields) {
  Ref whole = NULL;
  EACH (field, fields) {
    Ref value = value_of(b, field);
    if (value->kind != K_ITEM || value->i != field_at) return NULL;
    if (whole && value->kid[ITEM_TUPLE] != whole) return NULL;
    whole = value->kid[ITEM_TUPLE];
  }
  return whole && type_of(b->c, whole)->n == fields->n ? whole : NULL;
}

// A cast of a literal shape is there to name an expression. Spelling a chain of such names out
// would make the expressions grow exponentially.
static bool only_names(Ref cast, Ref dim) {
  return cast->kid[MATCH_VALUE]->kind == K_SHAPE && dim->kind != K_SYM && !is_literal(dim);
}

// A symbol that the cast would define is replaced by the dimension that it is known to be.
static Ref resolve_symbols(Builder *b, Ref cast) {
  Ctx *c = b->c;
  Ref type = cast->kid[MATCH_TYPE];
  Map solved = {0}, known = {0};
  solve_symbols(c, type, type_of(c, cast->kid[MATCH_VALUE]), &solved);
  EACH (symbol, definable_symbols(c, type)) {
    Ref dim = map_get(&solved, symbol);
    if (dim && !(dim->flags & HAS_VAR)) dim = simplify_dim(c, dim);
    if (!dim || map_get(&b->scope->symbols, symbol) || only_names(cast, dim)) continue;
    // Types may rely on a symbol's not being negative, which a computed shape has yet to show.
    if (cast->kid[MATCH_VALUE]->kind == K_SHAPE && dims_hold(c, EXPR(c, "$0 >= 0", dim)) != YES)
      continue;
    map_put(c, &known, symbol, dim);
  }
  Map memo = map_copy(c, &known);
  Ref resolved = with_kid(c, cast, MATCH_TYPE, substitute(c, type, &memo));
  // A cast that can only fail keeps its form, and fails when it runs.
  if (fits(c, type_of(c, cast->kid[MATCH_VALUE]), resolved->kid[MATCH_TYPE]) == NO) return cast;
  EACH (symbol, definable_symbols(c, type))
    if (map_get(&known, symbol)) replace_symbol(b, symbol, map_get(&known, symbol));
  return resolved;
}

// The uses of `binding` get the constant itself. An alias goes; any other binding stays, unused.
static Ref spread_constant(Builder *b, Canonical *s, Ref binding, Ref given, Ref constant) {
  Ref old = bound_value(binding), var = bound_var(binding);
  Ref holder = map_get(&s->holders, old->kind == K_MATCH_CAST ? old->kid[MATCH_VALUE] : old);
  const bool exported = holder && holder->i == DATAFLOW_LOCAL && binding->i == DATAFLOW_OUTPUT;
  if (!holder) {
    Ref copy = new_var(b->c, name_of(var), type_of(b->c, constant));
    emit_as(b, copy, given->kind == K_ITEM ? given : constant, (BindKind)binding->i);
    holder = b->bindings.at[b->bindings.n - 1];
  }
  map_put(b->c, &s->holders, var, holder);
  return replace_by(b, binding, exported && s->keep_outputs ? bound_var(holder) : constant);
}

// An alias, an item of a literal tuple and a repacked tuple name the same memory as what replaces
// them, so writes do not matter. A cast goes only if its operand has just its type.
static Ref canonical_value(Builder *b, Ref binding, Ref value, void *arg) {
  Canonical *s = arg;
  Ctx *c = b->c;
  Ref var = bound_var(binding), given = value;
  if (value->kind == K_MATCH_CAST) {
    value = resolve_symbols(b, value);
    Ref source = value->kid[MATCH_VALUE];
    if (source->kind != K_VAR && source->kind != K_CONST) return value;
    if (type_of(c, source) != value->kid[MATCH_TYPE]) return value;
    value = source;
  } else if (value->kind == K_ITEM) {
    Ref fields = value_of(b, value->kid[ITEM_TUPLE]);
    if (fields->kind == K_TUPLE) value = fields->kid[value->i];
  } else if (value->kind == K_TUPLE && repacked_tuple(b, value)) {
    value = repacked_tuple(b, value);
  }
  if (has_trait(value, VARIABLE) && value->kind == var->kind) return replace_by(b, binding, value);
  // A constant that is written to has to be read through its variable.
  if (value->kind == K_CONST && !map_get(s->written, var))
    return spread_constant(b, s, binding, given, value);
  if (value == given || !is_atom(value)) return value;
  return replace_by(b, binding, emit(b, value, name_of(var)));
}

static Ref canonicalize_with(Mod *m, Canonical s, Ref func) {
  Builder b = begin_function(m, func->kid[FUNC_PARAMS]);
  Ref result = rewrite_seq(&b, func->kid[FUNC_BODY], canonical_value, &s);
  return mark_all_outputs(
      m, end_like(&b, func, func->kid[FUNC_PARAMS], result, func->kid[FUNC_RESULT]));
}

Ref canonicalize_function(Mod *m, const Map *written, Ref func) {
  return canonicalize_with(m, (Canonical){.written = written}, func);
}

static Ref run(Ctx *c, Ref module, Ref args) {
  (void)args;
  Mod *m = mod_open(c, module);
  const Map written = find_written(m);
  const Canonical start = {.written = &written, .keep_outputs = true};
  EACH (name, relax_function_names(m))
    mod_set(m, name, canonicalize_with(m, start, mod_get(m, name)));
  return mod_close(m);
}

const Pass canonicalize_bindings_pass = {
    "CanonicalizeBindings", "",
    "Removes aliases, items of known tuples and casts that check nothing", run};
