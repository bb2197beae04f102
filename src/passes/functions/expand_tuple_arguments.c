#include "analysis/constants.h"
#include "passes/clean/tidy.h"
#include "passes/common/functions.h"

// Adds a parameter for each leaf of `type`, and gives the value that they make up.
static Ref add_leaves(Ctx *c, const char *name, Ref type, Refs *params) {
  if (type->kind != K_TUPLE_TYPE) {
    PUSH(c, params, new_var(c, name, type));
    return params->at[params->n - 1];
  }
  Refs fields = {0};
  EACH (field, type)
    PUSH(c, &fields, add_leaves(c, format(c, "%s_%d", name, field_at), field, params));
  return tuple(c, fields.n, fields.at);
}

static Ref rebuild_tuple(Builder *b, Ref value) {
  if (value->kind != K_TUPLE) return value;
  Refs fields = {0};
  EACH (field, value) PUSH(b->c, &fields, rebuild_tuple(b, field));
  return emit(b, tuple(b->c, fields.n, fields.at), NULL);
}

// Right if every call can be changed too: the function is private and not used as a value. The
// fields are passed without copies, so writes reach the same tensors.
static Ref expand_params(Mod *m, Ref func) {
  Ctx *c = m->c;
  Refs params = {0}, values = {0};
  const int inputs = count_inputs(c, func);
  bool found = false;
  EACH (param, func->kid[FUNC_PARAMS]) {
    const bool is_tuple = type_of(c, param)->kind == K_TUPLE_TYPE;
    found |= is_tuple;
    if (!is_tuple) PUSH(c, &params, param);
    PUSH(c, &values, is_tuple ? add_leaves(c, name_of(param), type_of(c, param), &params) : param);
    if (param_at + 1 == inputs) func = with_attr(c, func, "num_input", i64(c, params.n));
  }
  if (!found) return NULL;
  c->pos = func->pos;
  Builder b = begin_function(m, list_of(c, &params));
  EACH (param, func->kid[FUNC_PARAMS])
    map_put(c, &b.scope->renamed, param, rebuild_tuple(&b, values.at[param_at]));
  Ref result = rewrite_seq(&b, func->kid[FUNC_BODY], NULL, NULL);
  b.dataflow = false;
  if (result->kind == K_TUPLE) result = emit(&b, result, NULL);  // as TVM does
  return end_like(&b, func, list_of(c, &params), result, func->kid[FUNC_RESULT]);
}

static void add_arguments(Builder *b, Ref value, Ref type, Refs *args) {
  if (type->kind != K_TUPLE_TYPE) {
    PUSH(b->c, args, value);
    return;
  }
  if (type_of(b->c, value)->kind != K_TUPLE_TYPE)
    value = emit(b, match_cast(b->c, value, type), NULL);
  EACH (field, type) add_arguments(b, emit_item(b, value, field_at), field, args);
}

static Ref expand_call(Builder *b, Ref binding, Ref value, void *old_params) {
  (void)binding;
  Ref params = value->kind == K_CALL ? map_get(old_params, value->kid[CALL_CALLEE]) : NULL;
  if (!params) return value;
  Refs args = {0};
  EACH (given, value->kid[CALL_ARGS])
    add_arguments(b, given, type_of(b->c, params->kid[given_at]), &args);
  return with_kid(b->c, value, CALL_ARGS, list_of(b->c, &args));
}

static Ref run(Ctx *c, Ref module, Ref args) {
  (void)args;
  Mod *before = mod_open(c, module), *m = mod_open(c, module);
  const Map values = functions_used_as_values(m);
  Map old_params = {0};
  Ref names = relax_function_names(m);
  EACH (name, names) {
    Ref func = mod_get(m, name);
    Ref expanded = is_public(func) || map_get(&values, name) ? NULL : expand_params(before, func);
    if (!expanded) continue;
    map_put(c, &old_params, global(c, str_of(name)), func->kid[FUNC_PARAMS]);
    mod_set(m, name, expanded);
  }
  EACH (name, names)
    mod_set(m, name, rewrite_function(m, mod_get(m, name), expand_call, &old_params));
  return clean_module(c, mod_close(m));
}

const Pass expand_tuple_arguments_pass = {
    "ExpandTupleArguments", "", "Gives private functions one parameter per field of a tuple", run};
