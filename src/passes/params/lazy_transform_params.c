// A function named *transform_params gets its weights from one host function, and gives its results
// to another.
#include "passes/params/lazy.h"

typedef struct {
  Ref bundle, fields;
} Unpacking;

static Ref unpack(Ctx *c, Ref e, void *arg) {
  (void)c;
  const Unpacking *u = arg;
  if (e->kind == K_ITEM && e->kid[ITEM_TUPLE] == u->fields) return u->fields->kid[e->i];
  return e == u->bundle ? u->fields : e;
}

// Gives the weights, with a lone tuple as its fields. `released` gains the items taken from that.
static Ref separate_weights(Ctx *c, Ref *func, int inputs, Map *released) {
  Ref params = (*func)->kid[FUNC_PARAMS], weights = list_slice(c, params, inputs, params->n);
  if (weights->n != 1 || type_of(c, weights->kid[0])->kind != K_TUPLE_TYPE) return weights;
  Ref bundle = weights->kid[0];
  Refs fields = {0};
  EACH (field, type_of(c, bundle)) PUSH(c, &fields, new_var(c, "weight", field));
  EACH (binding, bindings_of(*func)) {
    Ref value = bound_value(binding);
    if (value->kind == K_ITEM && value->kid[ITEM_TUPLE] == bundle)
      map_put(c, released, bound_var(binding), binding);
  }
  Unpacking unpacking = {bundle, tuple(c, fields.n, fields.at)};
  *func = with_kid(c, *func, FUNC_BODY, rewrite(c, (*func)->kid[FUNC_BODY], unpack, &unpacking));
  return list_of(c, &fields);
}

// A variable, or just a name, for each further parameter.
static Ref extra_params(Ctx *c, Ref args, const char *name) {
  Ref given = pass_arg(c, args, name);
  Refs params = {0};
  EACH (each, given == NONE || given->kind == K_LIST ? given : LIST(c, given)) {
    if (each->kind != K_STR && !has_trait(each, VARIABLE))
      fail(c, "%s must hold variables or names, not %s", name, show(c, each));
    PUSH(c, &params, each->kind == K_STR ? new_var(c, str_of(each), any_type(c)) : each);
  }
  return list_of(c, &params);
}

static Callback host_callback(Ctx *c, Ref name, Ref leading) {
  return (Callback){NODE(c, K_EXTERN, 0, name), leading};
}

static Ref make_lazy(Mod *m, const Map *written, Ref func, Ref args) {
  Ctx *c = m->c;
  const int inputs = MAX(count_inputs(c, func), 0);
  Ref for_get = extra_params(c, args, "extra_get_item_params");
  Ref for_set = extra_params(c, args, "extra_set_item_params");
  Handover handover = {.after_last_use = true};
  Ref weights = separate_weights(c, &func, inputs, &handover.released);
  Refs params = {0};
  push_all(c, &params, list_slice(c, func->kid[FUNC_PARAMS], 0, inputs));
  EACH (extra, list_join(c, for_get, for_set))
    if (refs_find(&params, extra) < 0) PUSH(c, &params, extra);
  // As in TVM, the caller still gives the shapes among the weights, if there are symbols to define.
  EACH (weight, definable_symbols(c, weights)->n ? weights : NONE)
    if (type_of(c, weight)->kind == K_SHAPE_TYPE)
      PUSH(c, &params, new_var(c, "symbols", type_of(c, weight)));
  if (pass_arg(c, args, "fset_item") != NONE) {
    handover.set = host_callback(c, pass_arg(c, args, "fset_item"), for_set);
    func = hand_over_results(m, written, func, &handover);
  }
  func = fetch_lazily(m, func, list_of(c, &params), weights,
                      host_callback(c, pass_arg(c, args, "fget_item"), for_get));
  return fresh_function(c, func);
}

static Ref run(Ctx *c, Ref module, Ref args) {
  Mod *m = mod_open(c, module);
  const Map written = find_written(m);
  EACH (name, relax_function_names(m)) {
    if (!ends_with(str_of(name), "transform_params")) continue;
    require_no_callers(m, name, "LazyTransformParams");
    c->pos = mod_get(m, name)->pos;
    mod_set(m, name, make_lazy(m, &written, mod_get(m, name), args));
  }
  return mod_close(m);
}

const Pass lazy_transform_params_pass = {
    "LazyTransformParams",
    "fget_item: str = 'get_item', fset_item: str | None = 'set_item', "
    "extra_get_item_params: attr = None, extra_set_item_params: attr = None",
    "Makes each *transform_params get and set its weights one by one, through host functions", run};
