#include "passes/clean/tidy.h"

#include "analysis/calls.h"
#include "passes/clean/canonicalize_bindings.h"
#include "passes/clean/dead_code_elimination.h"

void tidy_functions(Mod *m, Ref names) {
  const Map written = find_written(m);
  EACH (name, names) mod_set(m, name, canonicalize_function(m, &written, mod_get(m, name)));
  const Map still_written = find_written(m);
  EACH (name, names) {
    Ref func = remove_unused(m, &still_written, mod_get(m, name));
    mod_set(m, name, mark_all_outputs(m, func));
  }
}

Ref clean_module(Ctx *c, Ref module) {
  Mod *m = mod_open(c, module);
  mod_prune(m);
  tidy_functions(m, relax_function_names(m));
  mod_prune(m);
  return mod_close(m);
}
