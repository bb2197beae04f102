// An elementwise call writes over an operand that was made here and that nothing reads later.
#include "passes/common/functions.h"

typedef struct {
  Map written;
  Map victims;  // variable -> the position of the operand to overwrite, plus 1
  Mod *side;    // where definitions are tried, so that their copying kernels stay out of the module
} Plan;

static bool is_elementwise(Ref value) {
  const Op *op = op_of(value);
  return op && (op->scalar || (op->lower && (op->flags & ELEMENTWISE)));
}

static bool owns_result(Ref value) {
  // What an operator expands into may be its operand itself, and a reshape may become a view.
  const Op *op = op_of(value);
  if (!op || may_alias(value)) return false;
  return is_call(value, "call_tir") || op->scalar || (op->lower && !(op->flags & MOVES));
}

static bool dies_at(const Flow *flow, int from, int at) {
  const Positions *users = &flow->users[from];
  if (users->at[users->n - 1] != at || !owns_result(bound_value(flow->binding[from]))) return false;
  for (int i = 0; i < users->n - 1; i++)
    if (!owns_result(bound_value(flow->binding[users->at[i]]))) return false;
  return true;
}

// An operand may be overwritten if it has just the result's type, so that each element is read only
// where it is written; if it was made in this scope and nothing else shares its memory; and if this
// call is its last user.
static Ref plan_seq(Mod *m, Ref seq, void *arg) {
  Plan *plan = arg;
  Ctx *c = m->c;
  const Flow flow = flow_of(c, seq, NULL);
  EACH (binding, seq->kid[SEQ_BINDINGS]) {
    Ref var = bound_var(binding), value = bound_value(binding);
    if (binding->i == PLAIN || !is_elementwise(value) || !dims_of(var)) continue;
    if (!is_movable(m, &plan->written, binding)) continue;
    EACH (given, value->kid[CALL_ARGS]) {
      const int from = given->kind == K_VAR ? definer_of(&flow, given) : -1;
      if (from < 0 || type_of(c, given) != type_of(c, var) || !dies_at(&flow, from, binding_at))
        continue;
      map_put_int(c, &plan->victims, var, given_at + 1);
      break;
    }
  }
  return seq;
}

static Ref use_in_place(Builder *b, Ref binding, Ref value, void *arg) {
  const Plan *plan = arg;
  Ctx *c = b->c;
  const int position = (int)map_int(&plan->victims, bound_var(binding)) - 1;
  if (position < 0) return value;
  Builder side = begin_function(plan->side, NULL);
  Ref victim = operand(value, position), lowered = value_of(&side, emit_definition(&side, value));
  if (!is_call(lowered, "call_tir") ||
      (side.bindings.n && bound_value(side.bindings.at[0]) != lowered))
    return value;
  Ref kernel = mod_get(side.mod, operand(lowered, 0)), old = kernel->kid[KERNEL_PARAMS];
  const int index = list_find(operand(lowered, 1), victim);
  if (index < 0) return value;
  Map buffers = {0};
  Refs params = {0}, operands = {0};
  map_put(c, &buffers, last_of(old), old->kid[index]);
  EACH (given, operand(lowered, 1)) {
    if (given == victim && given_at != index) {
      map_put(c, &buffers, old->kid[given_at], old->kid[index]);
    } else {
      PUSH(c, &params, old->kid[given_at]);
      PUSH(c, &operands, given);
    }
  }
  kernel = substitute(c, with_kid(c, kernel, KERNEL_PARAMS, list_of(c, &params)), &buffers);
  Ref callee = mod_share(b->mod, format(c, "%s_inplace", kernel_name(op_of(value))), kernel);
  return CALL_OP(c, "call_tir_inplace", callee, tuple(c, operands.n, operands.at), INTS(c, index),
                 LIST(c, type_of(c, victim)));
}

static Ref run(Ctx *c, Ref module, Ref args) {
  (void)args;
  Mod *m = mod_open(c, module);
  Plan plan = {.written = find_written(m), .side = mod_open(c, NULL)};
  EACH (name, relax_function_names(m)) {
    Ref func = mod_get(m, name);
    if (is_region(func)) continue;
    map_seqs(m, func, plan_seq, &plan);
    mod_set(m, name, rewrite_function(m, func, use_in_place, &plan));
  }
  return mod_close(m);
}

const Pass dataflow_use_inplace_calls_pass = {
    "DataflowUseInplaceCalls", "", "Makes elementwise calls overwrite an operand's last use", run};
