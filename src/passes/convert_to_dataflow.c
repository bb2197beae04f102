#include "passes/functions.h"

typedef struct {
  int64_t min_size;
  const Map *recursive;
} Options;

static bool fits_dataflow(Mod *m, Ref binding, const Options *options) {
  Ref value = bound_value(binding);
  if (binding->i != PLAIN) return true;
  Ref callee = value->kind == K_CALL ? value->kid[CALL_CALLEE] : NONE;
  if (callee->kind == K_GLOBAL && map_get(options->recursive, callee->kid[GLOBAL_NAME]))
    return false;
  return value->kind != K_BRANCH && is_pure(m, value);
}

static Ref convert(Mod *m, Ref seq, void *arg) {
  const Options *options = arg;
  Ref old = seq->kid[SEQ_BINDINGS];
  Refs bindings = {0};
  push_all(m->c, &bindings, old);
  for (int start = 0, end = 0; start < old->n; start = ++end) {
    bool has_block = false;
    for (; end < old->n && fits_dataflow(m, old->kid[end], options); end++)
      has_block |= old->kid[end]->i != PLAIN;
    for (int at = start; at < end && (has_block || end - start >= options->min_size); at++)
      bindings.at[at] = with_i(m->c, old->kid[at], DATAFLOW_OUTPUT);
  }
  return with_kid(m->c, seq, SEQ_BINDINGS, list_of(m->c, &bindings));
}

static Ref run(Ctx *c, Ref module, Ref args) {
  Mod *m = mod_open(c, module);
  Map recursive = {0};
  callees_first(m, &recursive);
  Options options = {args->kid[0]->i, &recursive};
  const Map written = find_written(m);
  EACH (name, relax_function_names(m)) {
    Ref func = map_seqs(m, mod_get(m, name), convert, &options);
    mod_set(m, name, canonicalize_function(m, &written, func));
  }
  return mod_close(m);
}

const Pass convert_to_dataflow_pass = {"ConvertToDataflow", "min_size: int = 2",
                                       "Puts runs of pure bindings into dataflow blocks", run};
