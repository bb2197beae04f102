// A public function takes one callback in place of its weights.
#include "passes/params/lazy.h"

static Ref take_getter(Mod *m, Ref name, Ref func, void *unused) {
  (void)unused;
  Ctx *c = m->c;
  if (!is_public(func) || is_region(func)) return func;
  require_no_callers(m, name, "LazyGetInput");
  const int inputs = MAX(count_inputs(c, func), 0);
  Ref old = func->kid[FUNC_PARAMS], takes = LIST(c, prim_type(c, I64), any_type(c));
  Ref getter = new_var(c, "fget_param", func_type(c, takes, any_type(c), true));
  Ref params = list_insert(c, list_slice(c, old, 0, inputs), inputs, getter);
  func = fetch_lazily(m, func, params, list_slice(c, old, inputs, old->n),
                      (Callback){getter, empty_list(c)});
  return with_attr(c, func, "num_input", i64(c, params->n));
}

static Ref run(Ctx *c, Ref module, Ref args) {
  (void)args;
  return map_functions(c, module, take_getter, NULL);
}

const Pass lazy_get_input_pass = {
    "LazyGetInput", "", "Makes public functions get each weight from a callback when they need it",
    run};
