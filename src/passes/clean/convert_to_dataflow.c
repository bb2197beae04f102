#include "passes/clean/canonicalize_bindings.h"
#include "passes/common/functions.h"

// No binding moves, so any pure one that is no branch may enter a block, in-place calls included.
static Ref convert(Mod *m, Ref seq, void *arg) {
  const int64_t *min_size = arg;
  Ref old = seq->kid[SEQ_BINDINGS];
  Refs bindings = {0};
  push_all(m->c, &bindings, old);
  for (int start = 0, end = 0; start < old->n; start = ++end) {
    bool has_block = false;
    for (; end < old->n && fits_dataflow(m, bound_value(old->kid[end])); end++)
      has_block |= old->kid[end]->i != PLAIN;
    for (int at = start; at < end && (has_block || end - start >= *min_size); at++)
      bindings.at[at] = with_i(m->c, old->kid[at], DATAFLOW_OUTPUT);
  }
  return with_kid(m->c, seq, SEQ_BINDINGS, list_of(m->c, &bindings));
}

static Ref run(Ctx *c, Ref module, Ref args) {
  Mod *m = mod_open(c, module);
  int64_t min_size = pass_arg(c, args, "min_size")->i;
  const Map written = find_written(m);
  EACH (name, relax_function_names(m)) {
    Ref func = map_seqs(m, mod_get(m, name), convert, &min_size);
    mod_set(m, name, canonicalize_function(m, &written, func));
  }
  return mod_close(m);
}

const Pass convert_to_dataflow_pass = {"ConvertToDataflow", "min_size: int = 2",
                                       "Puts runs of pure bindings into dataflow blocks", run};
