#include "passes/common/functions.h"

// Always right: it only widens the scope of variables.
static Ref make_plain(Mod *m, Ref seq, void *arg) {
  (void)arg;
  Refs bindings = {0};
  EACH (binding, seq->kid[SEQ_BINDINGS])
    PUSH(m->c, &bindings, binding->i == PLAIN ? binding : with_i(m->c, binding, PLAIN));
  return with_kid(m->c, seq, SEQ_BINDINGS, list_of(m->c, &bindings));
}

static Ref run(Ctx *c, Ref module, Ref args) {
  (void)args;
  Mod *m = mod_open(c, module);
  EACH (name, relax_function_names(m))
    mod_set(m, name, map_seqs(m, mod_get(m, name), make_plain, NULL));
  return mod_close(m);
}

const Pass to_non_dataflow_pass = {"ToNonDataflow", "",
                                   "Turns dataflow blocks into ordinary bindings", run};
