#include "passes/common/functions.h"

static const struct {
  const char *pure, *plain;
} wrappers[] = {
    {"call_pure_packed", "call_packed"},
    {"call_inplace_packed", "call_packed"},
    {"invoke_pure_closure", "invoke_closure"},
};

static Ref unwrap(Ctx *c, Ref value) {
  for (int i = 0; i < COUNT(wrappers); i++) {
    if (!is_call(value, wrappers[i].pure)) continue;
    const Op *op = find_op(c, wrappers[i].plain);
    const Signature *signature = signature_of(c, op);
    Refs args = {0};
    for (int p = 0; p < signature->n; p++)
      PUSH(c, &args, call_arg(c, value, signature->params[p].name));
    return call(c, node(c, K_OP, VOID, (int64_t)(intptr_t)op, 0, NULL), list_of(c, &args));
  }
  return value;
}

// An impure call allows less than a pure one does, so no result changes.
static Ref relax_purity(Ctx *c, Ref e, void *arg) {
  if (!(e->flags & HAS_PLACE)) return e;
  // A dataflow block may hold no impure call.
  if (e->kind == K_BIND && e->i != PLAIN && bound_value(e)->kind != K_FUNC) return e;
  e = map_kids(c, e, relax_purity, arg);
  if (e->kind == K_BIND) return with_kid(c, e, BIND_VALUE, unwrap(c, bound_value(e)));
  return e->kind == K_FUNC && e->i ? with_attr(c, e, "relax.force_pure", boolean(c, true)) : e;
}

static Ref run(Ctx *c, Ref module, Ref args) {
  (void)args;
  Mod *m = mod_open(c, module);
  EACH (name, relax_function_names(m)) mod_set(m, name, relax_purity(c, mod_get(m, name), NULL));
  return mod_close(m);
}

const Pass remove_purity_checking_pass = {
    "RemovePurityChecking", "", "Marks pure functions force_pure and unwraps pure calls", run};
