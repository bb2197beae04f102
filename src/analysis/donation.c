#include "analysis/donation.h"

#include "ir/tir/threads.h"

// An input goes by its path: a parameter, or an item of a path.
typedef struct {
  Map paths;      // a variable that only names an input -> that
  Map needed_to;  // a path -> the position of its last use, plus 1
} Inputs;

static Ref path_of(Ctx *c, const Inputs *in, Ref value) {
  if (value->kind == K_MATCH_CAST) value = value->kid[MATCH_VALUE];
  if (value->kind != K_ITEM) return map_get(&in->paths, value);
  Ref whole = map_get(&in->paths, value->kid[ITEM_TUPLE]);
  return whole ? item(c, whole, (int)value->i) : NULL;
}

static void note_uses(Ctx *c, Inputs *in, Ref e, int64_t until) {
  EACH (var, find_all(c, e, K_VAR)) {
    Ref path = map_get(&in->paths, var);
    if (path) map_put_int(c, &in->needed_to, path, MAX(map_int(&in->needed_to, path), until));
  }
}

static bool is_last_use(const Inputs *in, Ref path, int at) {
  if (map_int(&in->needed_to, path) > at + 1) return false;
  return path->kind != K_ITEM || is_last_use(in, path->kid[ITEM_TUPLE], at);
}

void find_replaced_inputs(Mod *m, Ref func, Map *replaced) {
  Ctx *c = m->c;
  Ref bindings = bindings_of(func);
  Inputs in = {0};
  EACH (param, func->kid[FUNC_PARAMS]) map_put(c, &in.paths, param, param);
  // What may share an input's memory, as a view or a tuple does, needs it to the end.
  EACH (binding, bindings) {
    Ref value = bound_value(binding), path = path_of(c, &in, value);
    if (path)
      map_put(c, &in.paths, bound_var(binding), path);
    else if (!is_call(value, "shape_of"))
      note_uses(c, &in, value, may_alias(value) ? INT32_MAX : binding_at + 1);
  }
  note_uses(c, &in, result_of(func), INT32_MAX);
  Map results = {0};
  add_to_set(c, &results, find_all(c, result_of(func), K_VAR));
  for (int at = bindings->n - 1; at >= 0; at--) {
    Ref var = bound_var(bindings->kid[at]), value = bound_value(bindings->kid[at]);
    if (!map_get(&results, var)) continue;
    if (is_atom(value) || value->kind == K_MATCH_CAST)
      add_to_set(c, &results, find_all(c, value, K_VAR));
    Ref position =
        is_call(value, "call_tir") ? attr(mod_get(m, operand(value, 0)), MAY_OVERWRITE) : NULL;
    if (!position || position->kind != K_INT || !is_tensor(var)) continue;
    Ref operands = operand(value, 1);
    Ref path = position->i >= 0 && position->i < operands->n
                   ? path_of(c, &in, operands->kid[position->i])
                   : NULL;
    int uses = 0;
    EACH (given, operands) uses += path_of(c, &in, given) == path;
    if (path && uses == 1 && is_last_use(&in, path, at))
      map_put(c, replaced, var, operands->kid[position->i]);
  }
}
