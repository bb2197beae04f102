#include "passes/common/functions.h"

typedef struct {
  Ref values;  // a dict
  Map used;
  Refs known;  // the names of all symbols seen
} Sizes;

// Right for callers that would pass these sizes; the new types refuse any others.
static Ref bind_in(Mod *m, Ref name, Sizes *sizes) {
  Ctx *c = m->c;
  Ref func = mod_get(m, name);
  Refs from = {0}, to = {0};
  Map bound = {0};
  c->pos = func->pos;
  // A symbol that a scalar parameter or binding gives a value is not free.
  EACH (symbol, free_vars(c, func)) {
    Ref key = symbol->kid[SYM_NAME], value = dict_get(sizes->values, str_of(key));
    PUSH(c, &sizes->known, key);
    if (!value) continue;
    if (map_get(&bound, key))
      fail(c, "'%s' has more than one symbolic dimension named '%s'", str_of(name), str_of(key));
    if (int_of(c, symbol->dtype, value->i)->i != value->i)
      fail(c, "%s is too large for '%s', which is %s", show(c, value), str_of(key),
           dtype_name(c, symbol->dtype));
    map_put(c, &bound, key, map_put(c, &sizes->used, key, key));
    PUSH(c, &from, symbol);
    PUSH(c, &to, int_of(c, symbol->dtype, value->i));
  }
  return from.n ? specialize_function(m, func, list_of(c, &from), list_of(c, &to)) : func;
}

static Ref run(Ctx *c, Ref module, Ref args) {
  Mod *m = mod_open(c, module);
  Sizes sizes = {.values = pass_arg(c, args, "binding_map")};
  Ref values = sizes.values, only = pass_arg(c, args, "func_name");
  if (values->kind != K_DICT) fail(c, "binding_map must be a dict, such as {\"n\": 16}");
  for (int i = 0; i < values->n; i += 2)
    if (values->kid[i + 1]->kind != K_INT || values->kid[i + 1]->i < 0)
      fail(c, "the size of '%s' must be an integer that is not negative, not %s",
           str_of(values->kid[i]), show(c, values->kid[i + 1]));
  if (only != NONE) named_function(m, only);
  Map recursive = {0};
  EACH (name, callees_first(m, &recursive))
    if (mod_get(m, name)->kind == K_FUNC && (only == NONE || name == only))
      mod_set(m, name, bind_in(m, name, &sizes));
  for (int i = 0; i < values->n; i += 2) {
    if (map_get(&sizes.used, values->kid[i])) continue;
    Spelling spelling = {.word = str_of(values->kid[i])};
    for (int k = 0; k < sizes.known.n; k++) consider_spelling(&spelling, str_of(sizes.known.at[k]));
    fail_at(c, 0, "there is no symbolic dimension '%s'%s", spelling.word, suggestion(c, &spelling));
  }
  module = mod_close(m);
  verify(c, module);  // a caller may contradict the new sizes
  return module;
}

const Pass bind_symbolic_vars_pass = {"BindSymbolicVars",
                                      "binding_map: attr, func_name: str = None",
                                      "Gives symbolic dimensions fixed sizes", run};
