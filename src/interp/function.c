// Relax functions: bindings, branches, closures and calls.
#include "interp/machine.h"

static void evaluate_constant_tensor(Machine *m, Ref e, rx_value *out) {
  int64_t dims[RT_MAX_RANK];
  if (rank_of(e) > RT_MAX_RANK) fail(m->c, "a constant has too many dimensions");
  EACH (dim, dims_of(e)) dims[dim_at] = dim->i;
  const rx_dtype dtype = runtime_dtype(dtype_of(e));
  const char *data = e->bytes->data;
  if (data && (uintptr_t)data % dtype_bytes(element_of(dtype_of(e))) == 0) {
    check_runtime(m, rt_new_view(m->t, NULL, data, dtype, rank_of(e), dims, out));
    return;
  }
  check_runtime(m, rt_new_tensor(m->t, dtype, rank_of(e), dims, out));
  if (data) memcpy(out->as.tensor.data, data, e->bytes->size);
}

static void evaluate_shape(Frame *f, Ref dims, rx_value *out) {
  int64_t sizes[RT_MAX_RANK];
  if (dims->n > RT_MAX_RANK) fail(f->m->c, "a shape has too many dimensions");
  EACH (dim, dims) sizes[dim_at] = evaluate_scalar(f, dim).i;
  check_runtime(f->m, rt_new_shape(f->m->t, dims->n, sizes, out));
}

static void evaluate_fields(Frame *f, Ref e, rx_value *fields) {
  check_runtime(f->m, !fields);
  EACH (field, e) evaluate_atom(f, field, &fields[field_at]);
}

void evaluate_atom(Frame *f, Ref e, rx_value *out) {
  Machine *m = f->m;
  if (e->kind == K_GLOBAL && mod_get(&m->mod, e)->kind == K_EXTERN) e = mod_get(&m->mod, e);
  if (e->kind == K_EXTERN) e = e->kid[EXTERN_NAME];
  if (e->kind == K_VAR)
    rt_share(&f->values[slot_of(f->routine, e)], out);
  else if (has_trait(e, SCALAR))
    *out = scalar_value(e->dtype, evaluate_scalar(f, e));
  else if (e->kind == K_TUPLE || e->kind == K_LIST)
    evaluate_fields(f, e, rt_blank_tuple(m->t, e->n, out));
  else if (e->kind == K_CONST)
    evaluate_constant_tensor(m, e, out);
  else if (e->kind == K_SHAPE)
    evaluate_shape(f, e->kid[SHAPE_DIMS], out);
  else if (e->kind == K_GLOBAL)
    check_runtime(m, rt_new_closure(m->t, &global_routine(m, e)->code, 0, NULL, out));
  else if (e->kind == K_STR)
    *out = (rx_value){RX_VALUE_STRING, NULL, {.string = str_of(e)}};
  else if (e->kind == K_DTYPE)
    *out = (rx_value){RX_VALUE_DTYPE, NULL, {.dtype = runtime_dtype(e->dtype)}};
}

static void assign(Frame *f, Ref var, const rx_value *value) {
  const int slot = slot_of(f->routine, var);
  if (var->kind == K_SYM) {
    f->words[slot] = word_from(f->m, element_of(var->dtype), value, name_of(var));
    f->defined[slot] = true;
  } else {
    rx_release(&f->values[slot]);
    rt_share(value, &f->values[slot]);
  }
}

static void make_closure(Frame *f, Ref var, Ref func, rx_value *out) {
  Machine *m = f->m;
  Routine *local = routine_for(m, func, f->routine->generated);
  if (!local->self) {
    Refs captured = {0};
    // A symbol that has no value here is one that the function's own types define.
    EACH (outer, free_vars(m->c, func))
      if (outer != var && (outer->kind != K_SYM || f->defined[slot_of(f->routine, outer)]))
        PUSH(m->c, &captured, outer);
    local->self = var;
    local->captured = list_of(m->c, &captured);
    local->code.n_params += captured.n;
  }
  evaluate_fields(f, local->captured,
                  rt_blank_closure(m->t, &local->code, local->captured->n, out));
}

// A call in tail position is not made but left in `out`, as a closure with all its arguments.
static bool run_call(Frame *f, Ref e, bool tail, rx_value *out) {
  Machine *m = f->m;
  rx_value *parts = hold_values(m, 3), *bound = tail ? out : &parts[2];
  evaluate_atom(f, e->kid[CALL_CALLEE], &parts[0]);
  evaluate_atom(f, e->kid[CALL_ARGS], &parts[1]);
  if (parts->kind == RX_VALUE_STRING) {
    check_runtime(m, rt_call_packed(m->t, parts, out));
    return false;
  }
  check_runtime(m, rt_make_closure(m->t, parts, bound));
  if (!tail) run_routine((Routine *)bound->as.closure.code, bound, out);
  return tail;
}

static bool run_seq(Frame *f, Ref seq, bool tail, rx_value *out);

// Gives whether it has left a tail call in `out`.
static bool run_value(Frame *f, Ref e, Ref var, bool tail, rx_value *out) {
  Machine *m = f->m;
  if (op_of(e)) {
    run_operator(f, e, out);
  } else if (e->kind == K_CALL) {
    return run_call(f, e, tail, out);
  } else if (e->kind == K_BRANCH) {
    bool truth = false;
    rx_value *cond = hold_values(m, 1);
    evaluate_atom(f, e->kid[BRANCH_COND], cond);
    check_runtime(m, rt_truth(m->t, cond, &truth));
    return run_seq(f, e->kid[truth ? BRANCH_THEN : BRANCH_ELSE], tail, out);
  } else if (e->kind == K_ITEM) {
    rx_value *whole = hold_values(m, 1);
    evaluate_atom(f, e->kid[ITEM_TUPLE], whole);
    if (whole->kind != RX_VALUE_TUPLE || e->i >= whole->as.tuple.count)
      check_runtime(
          m,
          rt_misfit(m->t, format(m->c, "what is indexed must have a field %lld", (long long)e->i),
                    whole));
    rt_share(&whole->as.tuple.fields[e->i], out);
  } else if (e->kind == K_FUNC) {
    make_closure(f, var, e, out);
  } else {
    evaluate_atom(f, e->kind == K_MATCH_CAST ? e->kid[MATCH_VALUE] : e, out);
  }
  return false;
}

// The binding whose value is the sequence's result, with only renamings after it; else -1.
static int tail_position(Ref seq) {
  Ref result = seq->kid[SEQ_RESULT], bindings = seq->kid[SEQ_BINDINGS];
  for (int i = bindings->n - 1; i >= 0 && bound_var(bindings->kid[i]) == result; i--) {
    result = bound_value(bindings->kid[i]);
    if (!has_trait(result, VARIABLE)) return i;
  }
  return -1;
}

static bool run_seq(Frame *f, Ref seq, bool tail, rx_value *out) {
  Machine *m = f->m;
  const int last = tail ? tail_position(seq) : -1;
  rx_value *value = hold_values(m, 1);
  EACH (binding, seq->kid[SEQ_BINDINGS]) {
    Ref e = bound_value(binding), var = bound_var(binding);
    const Pos pos = m->c->pos = f->routine->generated || !binding->pos ? m->c->pos : binding->pos;
    take_step(m);
    const Mark mark = mark_stacks(m);
    const bool pending = run_value(f, e, var, binding_at == last, value);
    unwind_stacks(m, mark);
    if (pending) {
      rt_share(value, out);
      return true;
    }
    m->c->pos = pos;
    if (e->kind == K_MATCH_CAST) match_value(f, e->kid[MATCH_TYPE], value, name_of(var));
    if (var->kind == K_VAR) match_value(f, var->kid[VAR_TYPE], value, name_of(var));
    assign(f, var, value);
    rx_release(value);
  }
  evaluate_atom(f, seq->kid[SEQ_RESULT], out);
  return false;
}

static bool run_function(Routine *r, const rx_value *args, rx_value *out) {
  Machine *m = r->m;
  Frame f = open_frame(r);
  Ref params = r->node->kid[FUNC_PARAMS];
  const rx_value *captured = args + params->n;
  EACH (var, r->captured) assign(&f, var, &captured[var_at]);
  if (r->self && slot_of(r, r->self))
    check_runtime(m, rt_new_closure(m->t, &r->code, r->captured->n, captured,
                                    &f.values[slot_of(r, r->self)]));
  EACH (param, params) assign(&f, param, &args[param_at]);
  EACH (param, params)
    if (param->kind == K_VAR)
      define_from_value(&f, param->kid[VAR_TYPE], &args[param_at], name_of(param));
  EACH (param, params)
    if (param->kind == K_VAR)
      check_against_type(&f, param->kid[VAR_TYPE], &args[param_at], name_of(param));
  if (run_seq(&f, r->node->kid[FUNC_BODY], true, out)) return true;
  if (!r->generated) m->c->pos = r->node->pos;
  match_value(&f, r->node->kid[FUNC_RESULT], out, "the result");
  return false;
}

void run_routine(Routine *routine, const rx_value *args, rx_value *out) {
  enum { FRAME_BYTES = 1024 };
  Machine *m = routine->m;
  check_runtime(m, rt_enter(m->t, FRAME_BYTES));
  const Mark outer = mark_stacks(m);
  rx_value *next = hold_values(m, 1);
  for (;;) {
    if (args->as.tuple.count != routine->code.n_params)
      fail(m->c, "the function takes %d arguments, but was given %lld",
           routine->code.n_params - routine->captured->n,
           (long long)args->as.tuple.count - routine->captured->n);
    const Mark mark = mark_stacks(m);
    const bool pending =
        routine->node->kind == K_FUNC && run_function(routine, args->as.tuple.fields, out);
    if (routine->node->kind == K_KERNEL) run_kernel(routine, args->as.tuple.fields, out);
    unwind_stacks(m, mark);
    if (!pending) break;
    rx_release(next);
    *next = *out;
    *out = (rx_value){0};
    args = next;
    routine = (Routine *)next->as.closure.code;
  }
  unwind_stacks(m, outer);
  rt_leave(m->t, FRAME_BYTES);
}
