// Moves the work that depends only on constants into one function, which the build runs once.
//
// Every binding that could be computed there first gets a twin in that function. A sweep backwards
// then finds which of them the remaining code reads; those become items, and the unused twins go.
#include "analysis/constants.h"
#include "interp/interp.h"
#include "passes/clean/dead_code_elimination.h"
#include "passes/common/functions.h"

// A result is stored only if it is at most so many times the size of the constants it comes from.
// An operator that grows more is a broadcast, which costs nothing once fused. A kernel that packs
// weights may pad a narrow matrix to a whole tile.
enum { OPERATOR_GROWTH = 8, KERNEL_GROWTH = 128, ALWAYS_SMALL = 1024, LARGEST_TABLE = 4 << 20 };

typedef struct {
  Ref twin;
  double source_bytes;
  int growth;
  bool stored;  // whether run-time code reads it as an item rather than computing it
  bool is_old_result;
  bool expanded;  // it could be stored, but is large and comes from expanding quantized weights
} Ahead;

typedef struct {
  Mod *m;
  Map written, stages;
  Ref old;         // the global of the function from an earlier run, or NULL
  Ref old_result;  // ... and its result
  Map old_vars;    // ... and the set of its variables
  Builder b;
  Map ahead;   // variable -> Ahead
  Map shared;  // value in the function -> its variable
  Map needed;  // the set of the variables that run-time code reads
  Map wanted;  // the set of the twins that it reads
  Map fields;  // twin -> its position in the result, plus 1
  Ref all;     // the variable that holds the result, in the function being rewritten
  Map tried;   // twin -> its value as a constant, or NONE
  bool needs_whole_old_result;  // run-time code reads more than items of it, so it cannot change
} Hoister;

static Ref to_twins(Ctx *c, Ref e, void *arg) {
  const Hoister *s = arg;
  const Ahead *ahead = e->kind == K_VAR ? map_get(&s->ahead, e) : NULL;
  if (ahead) return ahead->twin;
  return e->flags & HAS_VAR ? map_kids(c, e, to_twins, arg) : e;
}

static Ref emit_shared(Hoister *s, Ref value, const char *name) {
  if (value->kind == K_ITEM && value->kid[ITEM_TUPLE]->kind == K_TUPLE)
    return value->kid[ITEM_TUPLE]->kid[value->i];
  if (value->kind == K_VAR || value->kind == K_CONST) return value;
  Ref twin = map_get(&s->shared, value);
  return twin ? twin : map_put(s->m->c, &s->shared, value, emit(&s->b, value, name));
}

static void measure_sources(const Hoister *s, Ref value, Ahead *ahead) {
  Ctx *c = s->m->c;
  ahead->growth = is_call(value, "call_tir") ? KERNEL_GROWTH : OPERATOR_GROWTH;
  EACH (constant, find_all(c, value, K_CONST))
    if (rank_of(constant) > 0) ahead->source_bytes += fixed_size(type_of(c, constant), true);
  EACH (var, find_all(c, value, K_VAR)) {
    const Ahead *input = map_get(&s->ahead, var);
    ahead->source_bytes += input->source_bytes;
    ahead->growth = MAX(ahead->growth, input->growth);
  }
}

// A table of sines, such as a Fourier transform's or a position's, is worth storing whatever it
// comes from.
static bool is_costly_table(Ref value, double bytes) {
  return op_of(value) && word_in("sin cos", op_of(value)->name) && bytes <= LARGEST_TABLE;
}

static bool is_expanded(const Hoister *s, Ref value, Ref type) {
  EACH (var, find_all(s->m->c, value, K_VAR))
    if (((const Ahead *)map_get(&s->ahead, var))->expanded) return is_large(type);
  return expands_codes(s->m->c, value, type);
}

// A block product's schedule packs its operands densely again, if it is given them as weights.
static void store_operands(Hoister *s, Ref call) {
  EACH (x, list_drop(s->m->c, call->kid[CALL_ARGS], 0)) {
    Ahead *ahead = (Ahead *)map_get(&s->ahead, x);
    if (ahead && ahead->expanded) ahead->stored = true;
  }
}

// What the interpreter makes of a value over twins; NULL if that fails or takes too much.
static Ref try_out(Hoister *s, Ref value, int depth) {
  enum { DEEPEST = 64, MOST_STEPS = 1 << 28 };
  Ctx *c = s->m->c;
  Map inputs = {0};
  EACH (twin, find_all(c, value, K_VAR)) {
    if (!map_get(&s->tried, twin)) {
      Ref found = depth < DEEPEST ? try_out(s, value_of(&s->b, twin), depth + 1) : NULL;
      map_put(c, &s->tried, twin, found ? found : NONE);
    }
    if (map_put(c, &inputs, twin, map_get(&s->tried, twin)) == NONE) return NULL;
  }
  value = substitute(c, value, &inputs);
  if (value->kind == K_ITEM) return value->kid[ITEM_TUPLE]->kid[value->i];
  return is_atom(value) ? value : evaluate_constant(s->m, value, MOST_STEPS);
}

// A binding may be computed ahead if it is movable, reads only constants and such bindings, has a
// fixed size, and needs nothing from the host. Unless the program is `certain` to run it, it must
// also not fail, or it would fail the build of a program that works.
static void consider(Hoister *s, Ref binding, bool certain) {
  Ctx *c = s->m->c;
  Ref var = bound_var(binding), value = bound_value(binding);
  const double bytes = fixed_size(type_of(c, var), true);
  const Ahead *whole = value->kind == K_ITEM ? map_get(&s->ahead, value->kid[ITEM_TUPLE]) : NULL;
  Ahead ahead = {0};
  c->pos = binding->pos;
  if (value->kind == K_CALL && value->kid[CALL_CALLEE] == s->old) {
    ahead = (Ahead){.twin = s->old_result, .is_old_result = true};
  } else if (whole && whole->is_old_result) {
    ahead = (Ahead){.twin = emit_item(&s->b, s->old_result, (int)value->i),
                    .source_bytes = bytes,
                    .stored = true};
  } else {
    const bool computes = op_of(value) || value->kind == K_ITEM;
    if (var->kind != K_VAR || (!computes && !is_atom(value))) return;
    if (bytes < 0 && value->kind != K_SHAPE) return;
    if (stage_of(s->m, &s->written, &s->stages, binding) == AT_RUN_TIME) return;
    if (op_of(value) && !is_self_contained(s->m, value)) return;
    if (!certain && may_fail(s->m, value) && !try_out(s, to_twins(c, value, s), 0)) return;
    measure_sources(s, value, &ahead);
    if (is_costly_table(value, bytes)) ahead.source_bytes = fmax(ahead.source_bytes, bytes);
    ahead.twin = emit_shared(s, to_twins(c, value, s), name_of(var));
    const bool storable = computes && is_tensor(var) && ahead.source_bytes > 0 &&
                          type_of(c, ahead.twin) == type_of(c, var);
    ahead.expanded = storable && is_expanded(s, value, type_of(c, var));
    ahead.stored =
        storable && !ahead.expanded && bytes <= ahead.source_bytes * ahead.growth + ALWAYS_SMALL;
    if (ahead.stored) ahead.source_bytes = MAX(ahead.source_bytes, bytes);
  }
  Ahead *kept = NEW(c, Ahead, 1);
  *kept = ahead;
  map_put(c, &s->ahead, var, kept);
  map_put_int(c, &s->stages, var, FROM_WEIGHTS);
}

static void find_needs(Hoister *s, Ref e) {
  Ctx *c = s->m->c;
  if (e->kind == K_FUNC) {
    find_needs(s, e->kid[FUNC_BODY]);
  } else if (e->kind == K_BRANCH) {
    EACH (part, e) find_needs(s, part);
  } else if (e->kind != K_SEQ) {
    if (is_call(e, "relaxc.block_matmul")) store_operands(s, e);
    add_to_set(c, &s->needed, used_vars(c, e));
  } else {
    find_needs(s, e->kid[SEQ_RESULT]);
    for (int at = e->kid[SEQ_BINDINGS]->n - 1; at >= 0; at--) {
      Ref binding = e->kid[SEQ_BINDINGS]->kid[at];
      const Ahead *ahead = map_get(&s->ahead, bound_var(binding));
      if (ahead && !map_get(&s->needed, bound_var(binding))) continue;
      if (ahead && ahead->is_old_result) s->needs_whole_old_result = true;
      if (ahead && ahead->stored)
        map_put(c, &s->wanted, ahead->twin, NONE);
      else
        find_needs(s, bound_value(binding));
    }
  }
}

static Ref take_items(Mod *m, Ref seq, void *arg) {
  const Hoister *s = arg;
  Refs bindings = {0};
  EACH (binding, seq->kid[SEQ_BINDINGS]) {
    const Ahead *ahead = map_get(&s->ahead, bound_var(binding));
    if (ahead && !map_get(&s->needed, bound_var(binding))) continue;
    Ref value = bound_value(binding);
    if (ahead && ahead->stored)
      value = item(m->c, s->all, (int)map_int(&s->fields, ahead->twin) - 1);
    PUSH(m->c, &bindings, with_kid(m->c, binding, BIND_VALUE, value));
  }
  return with_kid(m->c, seq, SEQ_BINDINGS, list_of(m->c, &bindings));
}

static Ref rewrite_user(Hoister *s, Ref func, Ref callee) {
  Ctx *c = s->m->c;
  c->pos = func->pos;
  s->all = callee ? new_var(c, "weights", mod_get(s->m, callee)->kid[FUNC_RESULT]) : NULL;
  func = map_seqs(s->m, func, take_items, s);
  if (!callee || !mentions(c, func, s->all)) return func;
  Ref first = new_binding(c, s->all, call(c, callee, empty_list(c)), PLAIN);
  Ref bindings = list_insert(c, bindings_of(func), 0, first);
  return with_kid(c, func, FUNC_BODY, with_kid(c, func->kid[FUNC_BODY], SEQ_BINDINGS, bindings));
}

static void continue_function(Hoister *s, Ref name) {
  Ref func = mod_get(s->m, name);
  s->old = global(s->m->c, str_of(name));
  EACH (binding, bindings_of(func)) {
    emit_as(&s->b, bound_var(binding), bound_value(binding), (BindKind)binding->i);
    map_put(s->m->c, &s->old_vars, bound_var(binding), NONE);
    if (is_movable(s->m, &s->written, binding))
      map_put(s->m->c, &s->shared, bound_value(binding), bound_var(binding));
  }
  s->old_result = result_of(func);
}

// Moves each binding that this run adds to just after the last one that it reads. A weight then
// goes all the way from the file to its panels before the next is begun, and only one weight's
// intermediates need memory. Right if the earlier bindings write to nothing.
static Ref moved_up_to_inputs(Hoister *s, Ref seq) {
  Ctx *c = s->m->c;
  const Flow flow = flow_of(c, seq, NULL);
  Refs *after = NEW(c, Refs, flow.n), sorted = {0};
  int *place = NEW(c, int, flow.n);
  for (int at = 0; at < flow.n; at++) {
    const bool is_old = map_get(&s->old_vars, bound_var(flow.binding[at]));
    if (is_old &&
        (flow.binding[at]->i == PLAIN || !is_movable(s->m, &s->written, flow.binding[at])))
      return seq;
    place[at] = is_old || !flow.needs[at].n ? at : 0;
    for (int i = 0; i < flow.needs[at].n; i++)
      place[at] = MAX(place[at], place[flow.needs[at].at[i]]);
    PUSH(c, &after[place[at]], flow.binding[at]);
  }
  for (int at = 0; at < flow.n; at++) push_all(c, &sorted, list_of(c, &after[at]));
  return with_kid(c, seq, SEQ_BINDINGS, list_of(c, &sorted));
}

// Gives the function's global, or NULL if there is nothing for it to do.
static Ref install_function(Hoister *s, const Refs *users) {
  Ctx *c = s->m->c;
  Refs results = {0};
  for (int i = 0; i < users->n; i++)
    EACH (binding, find_all(c, mod_get(s->m, users->at[i]), K_BIND)) {
      const Ahead *ahead = map_get(&s->ahead, bound_var(binding));
      if (!ahead || !map_get(&s->wanted, ahead->twin) || map_int(&s->fields, ahead->twin)) continue;
      if (!ahead->stored || !map_get(&s->needed, bound_var(binding))) continue;
      PUSH(c, &results, ahead->twin);
      map_put_int(c, &s->fields, ahead->twin, results.n);
    }
  if (!results.n) return NULL;
  Ref func = end_function(&s->b, empty_list(c), tuple(c, results.n, results.at), NULL);
  func = s->old ? with_kids(c, mod_get(s->m, s->old),
                            (Ref[]){func->kid[FUNC_PARAMS], attrs_of(mod_get(s->m, s->old)),
                                    func->kid[FUNC_BODY], func->kid[FUNC_RESULT]})
                : with_attr(c, func, RUN_ONCE, boolean(c, true));
  func = remove_unused(s->m, &s->written, func);
  Ref body = s->old ? moved_up_to_inputs(s, func->kid[FUNC_BODY]) : func->kid[FUNC_BODY];
  func = with_kid(c, func, FUNC_BODY, mark_outputs(c, body, false));
  if (!s->old) return mod_add(s->m, "prepare_weights", func);
  mod_set(s->m, s->old, func);
  return s->old;
}

static Ref run(Ctx *c, Ref module, Ref args) {
  (void)args;
  Mod *m = mod_open(c, module);
  Hoister s = {.m = m, .written = find_written(m)};
  s.b = begin_function(m, empty_list(c));
  s.b.dataflow = true;
  const Map values = functions_used_as_values(m);
  Refs users = {0};
  EACH (name, relax_function_names(m)) {
    Ref func = mod_get(m, name);
    if (!attr(func, RUN_ONCE)) {
      if (!is_region(func)) PUSH(c, &users, name);
    } else if (s.old || is_public(func) || func->kid[FUNC_PARAMS]->n || map_get(&values, name)) {
      return module;  // not ours to extend
    } else {
      continue_function(&s, name);
    }
  }
  for (int i = 0; i < users.n; i++) {
    Ref func = mod_get(m, users.at[i]);
    Map certain = {0};
    if (is_public(func)) add_to_set(c, &certain, bindings_of(func));
    EACH (binding, find_all(c, func, K_BIND)) consider(&s, binding, map_get(&certain, binding));
    find_needs(&s, func);
  }
  if (s.needs_whole_old_result || (!s.old && !s.wanted.n)) return module;
  Ref callee = install_function(&s, &users);
  for (int i = 0; i < users.n; i++)
    mod_set(m, users.at[i], rewrite_user(&s, mod_get(m, users.at[i]), callee));
  if (!callee) mod_set(m, s.old, NULL);
  return mod_close(m);
}

const Pass hoist_constants_pass = {
    "HoistConstants", "", "Moves work on constants into a function that the build runs once", run};
