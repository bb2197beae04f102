// Operator calls: through the runtime, through a kernel, or through the operator's definition.
#include "interp/machine.h"

static rt_builtin find_builtin(Ctx *c, const char *name) {
#define AS_ROW(function) {#function, function},
  static const struct {
    const char *name;
    rt_builtin run;
  } rows[] = {RT_BUILTINS(AS_ROW)};
  for (int i = 0; i < COUNT(rows); i++)
    if (same(rows[i].name, name)) return rows[i].run;
  fail(c, "internal error: the runtime has no %s", name);
}

// What is remembered about one call.
typedef struct {
  rt_builtin builtin;
  Ref variables;  // those that it mentions
  int runs;
  Routine *general;  // its definition for any values of them
} Site;

// ---- call_tir and call_tir_inplace. ----

static void allocate_output(Frame *f, Ref type, rx_value *out) {
  Machine *m = f->m;
  Ref dims = type->kid[TENSOR_SHAPE];
  rx_value *args = hold_values(m, 2);
  if (dims->kind == K_LIST) dims = NODE(m->c, K_SHAPE, 0, dims);
  evaluate_atom(f, dims, &args[0]);
  args[1] = (rx_value){RX_VALUE_DTYPE, NULL, {.dtype = runtime_dtype(type->dtype)}};
  check_runtime(m, rt_alloc_tensor(m->t, args, out));
  memset(out->as.tensor.data, 0, rt_tensor_bytes(&out->as.tensor));
}

static void run_call_tir(Frame *f, Ref call, rx_value *out) {
  Machine *m = f->m;
  Ref operands = operand(call, 1), types = last_of(call->kid[CALL_ARGS]);
  Ref indices = is_call(call, "call_tir") ? NULL : operand(call, 2);
  const bool single = types->n == 1 && types->kid[0]->kind != K_TUPLE_TYPE;
  if (types->n == 1 && !single) types = types->kid[0];

  rx_value *args = hold_values(m, operands->n + types->n), *spare = hold_values(m, 2);
  rx_value *outputs = single ? out : rt_blank_tuple(m->t, types->n, out);
  check_runtime(m, !outputs);
  int count = operands->n;
  EACH (given, operands) evaluate_atom(f, given, &args[given_at]);
  EACH (type, types) {
    const int64_t index = indices ? indices->kid[type_at]->i : -1;
    rx_value *output = &outputs[type_at], *place = &args[index < 0 ? count++ : index];
    if (index < 0)
      allocate_output(f, type, output);
    else
      check_runtime(m, rt_writable(m->t, place, output));
    rx_release(place);
    rt_share(output, place);
  }
  *spare = (rx_value){RX_VALUE_TUPLE, NULL, {.tuple = {args, count}}};
  run_routine(global_routine(m, operand(call, 0)), spare, &spare[1]);
}

// ---- Definitions. ----

static Routine *define_operator(Machine *m, Ref params, Ref call) {
  Builder b = begin_function(&m->mod, params);
  Ref defined = emit_definition(&b, call);
  Ref result = emit_atom(&b, defined);
  return routine_for(m, end_function(&b, params, result, NULL), true);
}

typedef struct {
  Machine *m;
  Refs params;
  VEC(rx_value) values;  // borrowed
} Operands;

// The same variable for the same type and position, so that like calls are one node.
static Ref placeholder(Operands *o, Ref type, const char *name, const rx_value *value) {
  Ctx *c = o->m->c;
  Ref key = LIST(c, type, i64(c, o->params.n)), var = map_get(&o->m->placeholders, key);
  if (!var) var = map_put(c, &o->m->placeholders, key, new_var(c, name, type));
  PUSH(c, &o->params, var);
  PUSH(c, &o->values, *value);
  return var;
}

// Says all about a value but the contents of its tensors. `type` is its static one.
static Ref concrete(Operands *o, Ref type, const rx_value *value) {
  Ctx *c = o->m->c;
  const rx_tensor *tensor = &value->as.tensor;
  if (value->kind == RX_VALUE_TENSOR) {
    Ref dims = int_list(c, tensor->ndim, tensor->shape);
    return placeholder(o, tensor_type(c, ir_dtype(tensor->dtype), dims), "operand", value);
  }
  if (value->kind == RX_VALUE_SHAPE)
    return shape_value(c, int_list(c, (int)value->as.shape.ndim, value->as.shape.dims));
  if (type->kind == K_PRIM_TYPE) {
    const Word x = word_from(o->m, type->dtype, value, "an operand");
    return is_float(type->dtype) ? float_of(c, type->dtype, x.f) : int_of(c, type->dtype, x.i);
  }
  if (type->kind != K_TUPLE_TYPE) return placeholder(o, any_type(c), "operand", value);
  Refs fields = {0};
  EACH (field, type) PUSH(c, &fields, concrete(o, field, &value->as.tuple.fields[field_at]));
  return tuple(c, fields.n, fields.at);
}

static void run_specialised(Frame *f, Ref call, const Site *site, const rx_value *values,
                            rx_value *out) {
  Machine *m = f->m;
  Ctx *c = m->c;
  Operands o = {.m = m};
  Map known = {0};
  EACH (var, site->variables)
    map_put(c, &known, var, concrete(&o, type_of(c, var), &values[var_at]));
  call = simplify(c, NULL, substitute(c, call, &known));
  Ref params = list_of(c, &o.params), key = LIST(c, call, params);
  Routine *definition = (Routine *)map_get(&m->definitions, key);
  if (!definition) definition = define_operator(m, params, call);
  map_put(c, &m->definitions, key, definition);
  run_routine(definition, &(rx_value){RX_VALUE_TUPLE, NULL, {.tuple = {o.values.at, o.values.n}}},
              out);
}

typedef struct {
  Machine *m;
  Site *site;
  Ref call;
} Generalising;

static void generalise(Ctx *c, void *arg) {
  (void)c;
  const Generalising *g = arg;
  g->site->general = define_operator(g->m, g->site->variables, g->call);
}

// A call is defined for the very sizes that it meets, so that the interpreter checks symbolic
// reasoning without relying on it. Only in a long loop, where that would use up memory, is the
// symbolic definition run.
static void run_definition(Frame *f, Ref call, Site *site, rx_value *out) {
  enum { SPECIALISED_RUNS = 32 };
  Machine *m = f->m;
  rx_value *values = hold_values(m, 1);
  evaluate_atom(f, site->variables, values);
  if (site->runs <= SPECIALISED_RUNS && site->runs++ == SPECIALISED_RUNS &&
      !protect(m->c, generalise, &(Generalising){m, site, call}) && m->c->out_of_memory)
    fail_again(m->c);
  if (site->general)
    run_routine(site->general, values, out);
  else
    run_specialised(f, call, site, values->as.tuple.fields, out);
}

void run_operator(Frame *f, Ref call, rx_value *out) {
  Machine *m = f->m;
  const char *builtin = op_of(call)->builtin;
  if (builtin && !*builtin) {
    run_call_tir(f, call, out);
    return;
  }
  Site *site = (Site *)map_get(&m->sites, call);
  if (!site) {
    site = NEW(m->c, Site, 1);
    site->builtin = builtin ? find_builtin(m->c, builtin) : NULL;
    site->variables = builtin ? NULL : free_vars(m->c, call);
    map_put(m->c, &m->sites, call, site);
  }
  if (!builtin) {
    run_definition(f, call, site, out);
    return;
  }
  rx_value *args = hold_values(m, 1);
  evaluate_atom(f, call->kid[CALL_ARGS], args);
  check_runtime(m, site->builtin(m->t, args->as.tuple.fields, out));
}
