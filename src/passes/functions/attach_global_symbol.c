#include "passes/common/functions.h"

static Ref run(Ctx *c, Ref module, Ref args) {
  (void)args;
  Mod *m = mod_open(c, module);
  for (int i = 0; i < m->names.n; i++) {
    Ref name = m->names.at[i], func = mod_get(m, name);
    if (func->kind != K_EXTERN && !attr(func, RUN_ONCE))
      mod_set(m, name, with_attr(c, func, "global_symbol", name));
  }
  return mod_close(m);
}

const Pass attach_global_symbol_pass = {"AttachGlobalSymbol", "",
                                        "Makes every function public under its own name", run};
