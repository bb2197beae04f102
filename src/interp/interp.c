// The interpreter's entry points, and its memory. It runs inside an instance of the runtime, like
// a compiled model.
#include "interp/machine.h"
#include "ir/tir/threads.h"

void check_runtime(Machine *m, int status) {
  if (!status) return;
  if (m->raised) fail_again(m->c);
  fail(m->c, "%s", m->t->instance->message);
}

// ---- Scopes. ----

static rx_value *hold_one(Machine *m) {
  PUSH(m->c, &m->held, (rx_value){0});
  return &m->held.at[m->held.n - 1];
}

rx_value *hold_values(Machine *m, int64_t count) {
  rx_value *values = rt_blank_tuple(m->t, count, hold_one(m));
  check_runtime(m, !values);
  return values;
}

void *hold_bytes(Machine *m, int64_t size) {
  rx_value *bytes = hold_one(m);
  check_runtime(m, rt_new_tensor(m->t, runtime_dtype(U8), 1, &size, bytes));
  return memset(bytes->as.tensor.data, 0, size);
}

void unwind_stacks(Machine *m, Mark mark) {
  while (m->defined.n > mark.defined) *m->defined.at[--m->defined.n] = false;
  while (m->held.n > mark.held) rx_release(&m->held.at[--m->held.n]);
  m->regions.n = mark.regions;
}

Frame open_frame(Routine *routine) {
  Frame f = {.m = routine->m, .routine = routine};
  f.values = hold_values(f.m, routine->n_values);
  f.words = hold_bytes(f.m, routine->n_words * (int64_t)(sizeof(Word) + sizeof(bool)));
  f.defined = memcpy(f.words + routine->n_words, routine->bound, routine->n_words * sizeof(bool));
  return f;
}

// ---- Routines. ----

typedef struct {
  Routine *routine;
  rx_value args;
  rx_value *out;
} Entry;

static void run_entry(Ctx *c, void *arg) {
  (void)c;
  const Entry *entry = arg;
  rx_value *result = hold_values(entry->routine->m, 1);
  run_routine(entry->routine, &entry->args, result);
  rt_share(result, entry->out);
}

// How the runtime calls a routine. Errors must not jump over its frames.
static int enter_routine(rt_thread *t, const rx_value *args, const rx_value *destination,
                         rx_value *out) {
  (void)destination;
  Routine *routine = (Routine *)t->instance->callee;
  Machine *m = routine->m;
  Entry entry = {routine, {RX_VALUE_TUPLE, NULL, {.tuple = {args, routine->code.n_params}}}, out};
  const Mark mark = mark_stacks(m);
  m->raised = !protect(m->c, run_entry, &entry);
  unwind_stacks(m, mark);
  return m->raised ? rt_fail(t, "%s", m->c->cause) : 0;
}

// Loops and lets need not say so each time they give a symbol its value.
static bool mark_bound(Ctx *c, Ref e, void *routine) {
  (void)c;
  const Routine *r = routine;
  Ref defined = e->kind == K_KERNEL ? e->kid[KERNEL_PARAMS] : e;
  EACH (part, defined) {
    const bool defines = e->kind == K_KERNEL || slot_has(e, part_at, DEFINES);
    if (defines && part->kind == K_SYM) r->bound[slot_of(r, part)] = true;
  }
  return !has_trait(e, SCALAR);
}

Routine *routine_for(Machine *m, Ref function, bool generated) {
  Ctx *c = m->c;
  Routine *r = (Routine *)map_get(&m->routines, function);
  if (r) return r;
  r = (Routine *)map_put(c, &m->routines, function, NEW(c, Routine, 1));
  if (function->kind == K_KERNEL) function = serialize_threads(c, function);
  *r = (Routine){.code = {enter_routine, function->kid[FUNC_PARAMS]->n},
                 .m = m,
                 .node = function,
                 .captured = empty_list(c),
                 .generated = generated,
                 .n_values = 1,  // no variable has slot 0
                 .n_words = 1};
  EACH (var, used_vars(c, function)) {
    int *count = var->kind == K_VAR ? &r->n_values : &r->n_words;
    map_put_int(c, &r->slots, var, *count);
    *count += var->kind == K_BUFFER ? (int)(sizeof(Buffer) / sizeof(Word)) + 2 * rank_of(var)
              : var->kind == K_SYM  ? MAX(dtype_lanes(var->dtype), 1)
                                    : 1;
  }
  r->bound = NEW(c, bool, r->n_words);
  if (function->kind == K_KERNEL) walk(c, function, mark_bound, r);
  return r;
}

Routine *global_routine(Machine *m, Ref global) {
  Ref function = mod_get(&m->mod, global);
  return routine_for(m, function, mod_get(m->original, global) != function);
}

// ---- Entry points. ----

static void destroy_instance(void *instance) { rt_destroy(instance); }
static void release_value(void *value) { rx_release(value); }

static Machine *new_machine(const Mod *mod, int64_t steps) {
  Ctx *c = mod->c;
  Machine *m = NEW(c, Machine, 1);
  *m = (Machine){.c = c, .original = mod, .mod = *mod, .steps_left = steps};
  m->mod.names.cap = mod->names.n;  // so that it is copied before it grows
  m->mod.functions = map_copy(c, &mod->functions);
  m->mod.by_hash = map_copy(c, &mod->by_hash);
  m->mod.suffixes = map_copy(c, &mod->suffixes);
  return m;
}

typedef struct {
  Routine *routine;
  const char *name;
  const rx_options *options;
  uint64_t *draws;
  const rx_value *inputs;
  int n_inputs;
  rx_value *output;
} Request;

static void serve(Ctx *c, void *arg) {
  const Request *r = arg;
  Machine *m = r->routine->m;
  Ref params = r->routine->node->kid[FUNC_PARAMS];
  rx_port *ports = NEW(c, rx_port, params->n);
  EACH (param, params) ports[param_at].name = name_of(param);
  const rx_function function = {r->name, params->n, ports, NULL};
  const rt_program program = {.entries = &r->routine->code.run};
  const rx_model model = {.n_functions = 1, .functions = &function, .program = &program};
  const rx_options defaults = {.size = sizeof defaults, .threads = 1};

  char error[RT_MESSAGE_BYTES];
  rx_instance *instance =
      rt_create(&model, r->options ? r->options : &defaults, error, sizeof error);
  if (!instance) fail(c, "%s", error);
  defer(c, destroy_instance, instance);
  // A closure is good for this run only, and keeps the pool's address from being used again.
  instance->closure_mark = instance->pool;
  instance->callee = &r->routine->code;
  m->t = &instance->caller;
  if (r->draws) instance->draws = *r->draws;
  const int status = rt_call(instance, 0, r->inputs, r->n_inputs, r->output);
  if (r->draws) *r->draws = instance->draws;
  check_runtime(m, status);
}

void interpret(Ctx *c, Ref module, const char *function, const rx_options *options, uint64_t *draws,
               const rx_value *inputs, int n_inputs, rx_value *output) {
  const Pos pos = c->pos;
  Machine *m = new_machine(mod_open(c, module), INT64_MAX);
  Ref name = global(c, function);
  infer(&m->mod, name);  // which reports a misspelling
  if (mod_get(&m->mod, name)->kind == K_EXTERN) fail(c, "'%s' is an external function", function);
  Request request = {global_routine(m, name), function, options, draws, inputs, n_inputs, output};
  c->pos = request.routine->node->pos;
  if (!protect(c, serve, &request)) fail_again(c);
  c->pos = pos;
}

// NULL if it has no such form.
static Ref as_constant(Ctx *c, Ref type, const rx_value *value) {
  const rx_tensor *tensor = &value->as.tensor;
  if (value->kind == RX_VALUE_TENSOR)
    return constant_copy(c, ir_dtype(tensor->dtype), int_list(c, tensor->ndim, tensor->shape),
                         tensor->data);
  if (value->kind == RX_VALUE_SHAPE)
    return shape_value(c, int_list(c, (int)value->as.shape.ndim, value->as.shape.dims));
  if (type->kind == K_PRIM_TYPE)
    return value->kind == RX_VALUE_INT ? int_of(c, type->dtype, value->as.integer)
                                       : float_of(c, type->dtype, value->as.real);
  if (type->kind != K_TUPLE_TYPE) return NULL;
  Refs fields = {0};
  EACH (field, type) {
    PUSH(c, &fields, as_constant(c, field, &value->as.tuple.fields[field_at]));
    if (!fields.at[field_at]) return NULL;
  }
  return tuple(c, fields.n, fields.at);
}

typedef struct {
  Machine *m;
  Ref value;
} Folding;

static void fold(Ctx *c, void *arg) {
  Folding *folding = arg;
  Machine *m = folding->m;
  Builder b = begin_function(&m->mod, empty_list(c));
  Ref result = emit(&b, folding->value, NULL);
  rx_value *output = NEW(c, rx_value, 1);
  defer(c, release_value, output);
  Routine *routine = routine_for(m, end_function(&b, empty_list(c), result, NULL), true);
  serve(c, &(Request){.routine = routine, .name = "constant", .output = output});
  folding->value = as_constant(c, type_of(c, result), output);
}

Ref evaluate_constant(Mod *m, Ref value, int64_t max_steps) {
  Ctx *c = m->c;
  const Pos pos = c->pos;
  Folding folding = {new_machine(m, max_steps), value};
  const bool done = protect(c, fold, &folding);
  if (!done && c->out_of_memory) fail_again(c);
  c->pos = pos;
  return done ? folding.value : NULL;
}
