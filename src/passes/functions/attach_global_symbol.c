#include "passes/common/functions.h"

// With the module's attribute "system_lib_prefix", that goes before the name of each kernel that
// was private.
static Ref with_prefixed_kernels(Ctx *c, Ref module) {
  Ref prefix = dict_get(module->kid[MODULE_ATTRS], "system_lib_prefix");
  if (!prefix || prefix->kind != K_STR) return module;
  Mod *m = mod_open(c, module);
  Map renamed = {0};
  EACH (name, list_of(c, &m->names)) {
    Ref func = mod_get(m, name);
    if (func->kind != K_KERNEL || is_public(func)) continue;
    mod_set(m, name, NULL);
    Ref added = mod_add(m, format(c, "%s%s", str_of(prefix), str_of(name)), func);
    map_put(c, &renamed, global(c, str_of(name)), added);
  }
  return substitute(c, mod_close(m), &renamed);
}

static Ref run(Ctx *c, Ref module, Ref args) {
  (void)args;
  Mod *m = mod_open(c, with_prefixed_kernels(c, module));
  for (int i = 0; i < m->names.n; i++) {
    Ref name = m->names.at[i], func = mod_get(m, name);
    if (func->kind != K_EXTERN && !attr(func, RUN_ONCE))
      mod_set(m, name, with_attr(c, func, "global_symbol", name));
  }
  return mod_close(m);
}

const Pass attach_global_symbol_pass = {"AttachGlobalSymbol", "",
                                        "Makes every function public under its own name", run};
