// TieLookups: rows are looked up in a table as the product that shares it sees it.
//
//   t = permute_dims(w);  matmul(x, t);  take(w, i, axis=0)  ->  permute_dims(take(t, i, axis=1))
//
// Both then read one weight, which the schedules store once (schedule/cpu/product/lookups.c).
#include "analysis/constants.h"
#include "passes/clean/eliminate_common_subexpr.h"
#include "passes/pass.h"
#include "target/target.h"

typedef struct {
  Map written, stages;
  Map multiplied;  // the set of the weights that are a product's right operand
  Map transposes;  // table -> the call that gives such a weight
  Map originals;   // table -> such a weight that it is the transpose of
} Tier;

static bool is_transpose(Ctx *c, Ref value) {
  if (!is_call(value, "permute_dims") || rank_of(operand(value, 0)) != 2) return false;
  Ref axes = call_arg(c, value, "axes");
  return axes == NONE || axes == INTS(c, 1, 0);
}

// Right for any matrix that nothing writes to. The indices are checked against the same size.
static Ref tie(Builder *b, Ref binding, Ref value, void *tier) {
  Ctx *c = b->c;
  const Tier *t = tier;
  if (!is_call(value, "take") || !is_movable(b->mod, &t->written, binding)) return value;
  Ref table = operand(bound_value(binding), 0), indices = operand(value, 1);
  Ref axis = call_arg(c, value, "axis"), transpose = map_get(&t->transposes, table);
  if ((!transpose && !map_get(&t->originals, table)) || axis == NONE || axis->i % 2 ||
      !is_tensor(indices) || !dims_of(indices))
    return value;
  Ref weight = transpose ? emit(b, with_arg(c, transpose, "x", operand(value, 0)), NULL)
                         : renamed(b, map_get(&t->originals, table));
  Ref columns = emit(b, with_arg(c, with_arg(c, value, "x", weight), "axis", i64(c, 1)), NULL);
  Refs axes = {0};
  for (int i = 1; i <= rank_of(columns); i++) PUSH(c, &axes, i64(c, i % rank_of(columns)));
  return CALL_OP(c, "permute_dims", columns, list_of(c, &axes));
}

static Ref tie_function(Mod *m, Ref name, Ref func, void *written) {
  (void)name;
  Ctx *c = m->c;
  if (is_region(func)) return func;
  Tier t = {.written = *(Map *)written};
  t.stages = find_stages_of_constants(m, &t.written, func);
  Ref bindings = find_all(c, func, K_BIND);
  EACH (binding, bindings) {
    Ref value = bound_value(binding);
    if (is_call(value, "matmul") && is_known_ahead(&t.stages, operand(value, 1)))
      map_put(c, &t.multiplied, operand(value, 1), NONE);
  }
  EACH (binding, bindings) {
    Ref var = bound_var(binding), value = bound_value(binding);
    if (!is_transpose(c, value)) continue;
    if (map_get(&t.multiplied, var))
      map_put(c, &t.transposes, operand(value, 0), value);
    else if (operand(value, 0)->kind == K_CONST && map_get(&t.multiplied, operand(value, 0)))
      map_put(c, &t.originals, var, operand(value, 0));
  }
  Ref tied = t.transposes.n || t.originals.n ? rewrite_function(m, func, tie, &t) : func;
  return tied == func ? func : merge_repeats(m, &t.written, tied, false);
}

static Ref run(Ctx *c, Ref module, Ref args) {
  Ref name = pass_arg(c, args, "target");
  if (name != NONE && find_target(c, str_of(name))->device) return module;  // which packs nothing
  Map written = find_written(mod_open(c, module));
  return map_functions(c, module, tie_function, &written);
}

const Pass tie_lookups_pass = {"TieLookups", "target: str = None",
                               "Looks up rows in the weight that a product shares with the table",
                               run};
