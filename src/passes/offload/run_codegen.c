// Hands each "Codegen" function to its back end. What is left is an ordinary function.
#include "passes/clean/tidy.h"
#include "passes/common/functions.h"
#include "passes/offload/offload.h"

static Ref inline_composite(Builder *b, Ref binding, Ref value, void *arg) {
  (void)binding;
  (void)arg;
  Ref callee = value->kind == K_CALL ? value_of(b, value->kid[CALL_CALLEE]) : NONE;
  if (callee->kind == K_GLOBAL) callee = mod_get(b->mod, callee);
  if (callee->kind != K_FUNC || !attr(callee, "Composite")) return value;
  return emit_inlined(b, callee, value->kid[CALL_ARGS]);
}

static const int32_t *number_values(Ctx *c, const Map *numbers, Ref values) {
  int32_t *found = NEW(c, int32_t, values->n + 1);
  EACH (value, values) {
    if (!map_int(numbers, value)) return NULL;
    found[value_at] = (int32_t)map_int(numbers, value) - 1;
  }
  return found;
}

// Leaves `steps` NULL unless the function is just a list of calls of composites on variables.
static void describe_steps(Mod *m, Ref func, rx_region *region) {
  Ctx *c = m->c;
  Map numbers = {0}, values = {0};
  VEC(rx_region_step) steps = {0};
  EACH (param, func->kid[FUNC_PARAMS]) map_put_int(c, &numbers, param, param_at + 1);
  EACH (binding, bindings_of(func)) {
    Ref value = map_put(c, &values, bound_var(binding), bound_value(binding));
    if (value->kind == K_VAR)
      map_put_int(c, &numbers, bound_var(binding), map_int(&numbers, value));
    if (value->kind == K_FUNC || value->kind == K_VAR) continue;
    Ref callee = value->kind == K_CALL ? map_get(&values, value->kid[CALL_CALLEE]) : NULL;
    Ref name = callee && callee->kind == K_FUNC ? attr(callee, "Composite") : NULL;
    const int32_t *args = name ? number_values(c, &numbers, value->kid[CALL_ARGS]) : NULL;
    if (!args || name->kind != K_STR) return;
    PUSH(c, &steps, ((rx_region_step){str_of(name), args, value->kid[CALL_ARGS]->n}));
    map_put_int(c, &numbers, bound_var(binding), region->n_inputs + steps.n);
  }
  Ref result = result_of(func);
  region->outputs = number_values(c, &numbers, result->kind == K_TUPLE ? result : LIST(c, result));
  if (!region->outputs) return;
  region->steps = steps.at;
  region->n_steps = steps.n;
}

// The types of the tensors that a host function would write; NULL if it cannot be handed them.
static Ref output_types(Ctx *c, Ref func) {
  Ref type = func->kid[FUNC_RESULT];
  Ref types = type->kind == K_TUPLE_TYPE ? list(c, type->n, type->kid) : LIST(c, type);
  EACH (output, types)
    if (!is_tensor(output) || !dims_of(output) || !dtype_of(output)) return NULL;
  return type->kind == K_TUPLE_TYPE && type->n < 2 ? NULL : types;
}

static bool is_taken_by(Mod *m, Ref name, Ref func, const rx_backend *backend) {
  Ctx *c = m->c;
  Mod *alone = mod_open(c, NULL);
  alone->infos = m->infos;
  mod_set(alone, name, func);
  EACH (callee, find_all(c, func, K_GLOBAL)) mod_set(alone, callee, mod_get(m, callee));
  rx_region region = {.symbol = str_of(name),
                      .n_inputs = func->kid[FUNC_PARAMS]->n,
                      .n_outputs = output_types(c, func)->n};
  region.script = print_for_backend(c, backend, mod_close(alone));
  describe_steps(m, func, &region);
  return backend->compile(backend->user, &region) == RX_OK;
}

// The function as a call of the host function `symbol`.
static Ref call_host(Mod *m, Ref symbol, Ref func) {
  Ctx *c = m->c;
  Ref params = func->kid[FUNC_PARAMS];
  Builder b = begin_function(m, params);
  Ref result = OP(&b, "call_dps_packed", NODE(c, K_EXTERN, 0, symbol),
                  tuple(c, params->n, params->kid), output_types(c, func));
  return end_like(&b, func, params, result, func->kid[FUNC_RESULT]);
}

static Ref compile_region(Mod *m, Ref name, Ref func, Ref hosted) {
  Ctx *c = m->c;
  Ref wanted = attr(func, "Codegen");
  c->pos = func->pos;
  if (wanted->kind != K_STR)
    fail(c, "Codegen must be the name of a back end, not %s", show(c, wanted));
  const rx_backend *backend = find_backend(c, str_of(wanted));
  Ref symbol = hosted == NONE ? NULL : dict_get(hosted, str_of(name));
  if (symbol && symbol->kind != K_STR) fail(c, "a host function's name is a string");
  if (output_types(c, func)) {
    if (symbol) return call_host(m, symbol, func);
    if (backend && backend->compile && is_taken_by(m, name, func, backend))
      return call_host(m, name, func);
  }
  if (symbol)
    warn(c, "the shapes of the results of '%s' are not known, so it is compiled natively",
         str_of(name));
  else if (!backend)
    warn(c, "there is no back end '%s', so '%s' is compiled natively", str_of(wanted),
         str_of(name));
  else if (backend->compile)
    warn(c, "back end '%s' did not take '%s', so it is compiled natively", backend->name,
         str_of(name));
  func = rewrite_function(m, func, inline_composite, NULL);
  return backend && !backend->compile ? rewrite_function(m, func, use_blas, backend->user) : func;
}

static Ref run(Ctx *c, Ref module, Ref args) {
  Mod *m = mod_open(c, module);
  Ref options = pass_arg(c, args, "target_options");
  if (options != NONE && options != empty_dict(c)) fail(c, "no back end takes target_options");
  Ref entries = name_list(c, pass_arg(c, args, "entry_functions"), "entry_functions");
  Ref hosted = pass_arg(c, args, "hosted");
  if (hosted != NONE && hosted->kind != K_DICT)
    fail(c, "hosted maps the names of regions to those of host functions");
  Map called = {0};
  Refs done = {0};
  EACH (name, entries->n ? entries : relax_function_names(m))
    add_to_set(c, &called, find_all(c, named_function(m, name), K_GLOBAL));
  EACH (name, relax_function_names(m)) {
    Ref func = mod_get(m, name);
    const bool is_called = map_get(&called, global(c, str_of(name)));
    if (!attr(func, "Codegen") || (entries->n && !is_called)) continue;
    func = with_attr(c, compile_region(m, name, func, hosted), "Codegen", NULL);
    func = with_attr(c, func, "Primitive", NULL);
    mod_set(m, name, is_called ? with_attr(c, func, "global_symbol", NULL) : func);
    PUSH(c, &done, name);
  }
  if (done.n) tidy_functions(m, list_of(c, &done));
  return mod_close(m);
}

const Pass run_codegen_pass = {
    "RunCodegen", "target_options: attr = None, entry_functions: attr = None, hosted: attr = None",
    "Hands each region to its back end, or else keeps it native", run};
