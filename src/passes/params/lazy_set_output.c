// A public function gives its results to a callback, which is its last input.
#include "passes/params/lazy.h"

static Ref take_setter(Mod *m, Ref name, Ref func, void *written) {
  Ctx *c = m->c;
  if (!is_public(func) || is_region(func)) return func;
  require_no_callers(m, name, "LazySetOutput");
  const int inputs = count_inputs(c, func);
  Ref old = func->kid[FUNC_PARAMS], takes = LIST(c, prim_type(c, I64), any_type(c));
  Ref setter = new_var(c, "fset_output", func_type(c, takes, tuple_type(c, 0, NULL), false));
  func = with_kid(c, func, FUNC_PARAMS, list_insert(c, old, inputs < 0 ? old->n : inputs, setter));
  if (inputs >= 0) func = with_attr(c, func, "num_input", i64(c, inputs + 1));
  return hand_over_results(m, written, func, &(Handover){.set = {setter, empty_list(c)}});
}

static Ref run(Ctx *c, Ref module, Ref args) {
  (void)args;
  Map written = find_written(mod_open(c, module));
  return map_functions(c, module, take_setter, &written);
}

const Pass lazy_set_output_pass = {
    "LazySetOutput", "", "Makes public functions give each result to a callback when they have it",
    run};
