#include "analysis/constants.h"
#include "passes/common/functions.h"

typedef struct {
  Ref bundle;
  Map fields;  // weight -> its position, plus 1
  Builder *b;
} Bundler;

// As in TVM, each use takes its own item.
static Ref take_fields(Ctx *c, Ref e, void *arg) {
  Bundler *s = arg;
  const int field = (int)map_int(&s->fields, e) - 1;
  if (field >= 0) return emit(s->b, field_as(s->b, s->bundle, field, e), name_of(e));
  if (!(e->flags & HAS_VAR) || e->kind == K_VAR || e->kind == K_SEQ || e->kind == K_FUNC) return e;
  return map_kids(c, e, take_fields, s);
}

static Ref read_bundle(Builder *b, Ref binding, Ref value, void *arg) {
  Bundler *s = arg;
  s->b = b;
  Ref taken = take_fields(b->c, value, s);
  return taken != value && is_atom(taken) ? emit(b, taken, name_of(bound_var(binding))) : taken;
}

// Types, and the results of inner scopes, need a variable that lasts.
static Map lasting_variables(Ctx *c, Ref func) {
  Map lasting = {0};
  EACH (type, find_all(c, func, K_TENSOR_TYPE)) add_to_set(c, &lasting, used_vars(c, type));
  EACH (seq, find_all(c, bindings_of(func), K_SEQ))
    add_to_set(c, &lasting, used_vars(c, seq->kid[SEQ_RESULT]));
  return lasting;
}

// Right if every call can be changed too, and no input's type names a weight. A tuple holds its
// tensors without copies, so writes reach the same ones.
static Ref bundle_params(Mod *m, Ref func, int inputs, const char *name) {
  Ctx *c = m->c;
  Ref old = func->kid[FUNC_PARAMS], weights = list_slice(c, old, inputs, old->n);
  Bundler s = {.bundle = new_var(c, name, bundle_type(c, weights))};
  Ref params = list_insert(c, list_slice(c, old, 0, inputs), inputs, s.bundle);
  Map in_signature = {0};
  EACH (param, list_slice(c, old, 0, inputs))
    add_to_set(c, &in_signature, used_vars(c, type_of(c, param)));
  Builder b = begin_function(m, params);
  const Map lasting = lasting_variables(c, func);
  EACH (weight, weights) {
    if (map_get(&in_signature, weight))
      fail_at(c, func->pos, "'%s' cannot go into a tuple, because an input's type uses it",
              name_of(weight));
    // Its cast may be all that defines a symbol.
    bool defines = false;
    EACH (symbol, definable_symbols(c, weight)) defines |= !map_get(&b.scope->symbols, symbol);
    if (weight->kind == K_SYM || defines || map_get(&lasting, weight))
      emit_as(&b, weight, field_as(&b, s.bundle, weight_at, weight), PLAIN);
    else
      map_put_int(c, &s.fields, weight, weight_at + 1);
  }
  Ref result = rewrite_seq(&b, func->kid[FUNC_BODY], read_bundle, &s);
  s.b = &b;
  b.dataflow = false;
  result = take_fields(c, result, &s);
  Map gone = {0};
  add_to_set(c, &gone,
             list_join(c, weights, undefined_symbols(c, definable_symbols(c, old), params)));
  return end_like(&b, func, params, result, forget_shapes(c, func->kid[FUNC_RESULT], &gone));
}

static Ref bundle_arguments(Ctx *c, Ref e, void *counts) {
  if (e->kind != K_CALL || e->kid[CALL_CALLEE]->kind != K_GLOBAL) return e;
  const int inputs = (int)map_int(counts, e->kid[CALL_CALLEE]->kid[GLOBAL_NAME]) - 1;
  if (inputs < 0) return e;
  Ref args = e->kid[CALL_ARGS], bundle = tuple(c, args->n - inputs, args->kid + inputs);
  return with_kid(c, e, CALL_ARGS, list_insert(c, list_slice(c, args, 0, inputs), inputs, bundle));
}

static Ref run(Ctx *c, Ref module, Ref args) {
  Mod *m = mod_open(c, module);
  const char *bundle_name = pass_arg(c, args, "param_tuple_name") == NONE
                                ? "model_params"
                                : str_of(pass_arg(c, args, "param_tuple_name"));
  const Map values = functions_used_as_values(m);
  Map counts = {0};
  Ref names = relax_function_names(m);
  EACH (name, names) {
    const int inputs = count_inputs(c, mod_get(m, name));
    if (inputs < 0) continue;
    if (map_get(&values, name)) require_no_callers(m, name, "BundleModelParams");
    map_put_int(c, &counts, name, inputs + 1);
    mod_set(m, name, bundle_params(m, mod_get(m, name), inputs, bundle_name));
  }
  EACH (name, names) mod_set(m, name, rewrite(c, mod_get(m, name), bundle_arguments, &counts));
  return mod_close(m);
}

const Pass bundle_model_params_pass = {"BundleModelParams", "param_tuple_name: str = None",
                                       "Makes the parameters after num_input one tuple", run};
