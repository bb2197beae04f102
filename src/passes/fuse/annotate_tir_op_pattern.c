// AnnotateTIROpPattern: recording how each kernel may be fused.
#include "analysis/op_pattern.h"
#include "passes/pass.h"

static Ref run(Ctx *c, Ref module, Ref args) {
  (void)args;
  Mod *m = mod_open(c, module);
  for (int i = 0; i < m->names.n; i++) {
    Ref kernel = mod_get(m, m->names.at[i]);
    if (kernel->kind != K_KERNEL || attr(kernel, "op_pattern")) continue;
    const Nests nests = read_nests(c, kernel);
    mod_set(m, m->names.at[i], with_attr(c, kernel, "op_pattern", i64(c, pattern_of(c, &nests))));
  }
  return mod_close(m);
}

const Pass annotate_tir_op_pattern_pass = {"AnnotateTIROpPattern", "",
                                           "Marks each kernel with how it may be fused", run};
