// Splits the work on weights off into a function that the caller runs once.
//
// Functions that share a transform are matched by rewriting each one's work in the variables of the
// first; a lone function is the first of a group of one.
#include "analysis/constants.h"
#include "passes/clean/dead_code_elimination.h"
#include "passes/clean/tidy.h"
#include "passes/common/functions.h"

typedef struct {
  Ref name, func, weights;
  int inputs;
  Map stages;
  Map common;  // its weights, their symbols and its liftable variables -> the first function's
  Map own;     // the first function's symbols -> its own
  Ref idle;    // its variables that nothing needs, and that need no weight
  Ref rest;    // its body without what is lifted
} Member;

typedef struct {
  Mod *m;
  Map written;
  VEC(Member) members;
  Map holders;  // value -> the first function's variable for it
  Map counts;   // that variable -> how many functions have it so far
  Map wanted;   // the set of such variables, weights and symbols that some function still reads
} Lifter;

static Ref find_idle(Ctx *c, Ref func, Ref weights) {
  Map uses = {0}, tainted = {0};
  count_uses(c, func, &uses);
  add_to_set(c, &tainted, used_vars(c, weights));
  Refs idle = {0};
  EACH (binding, bindings_of(func)) {
    Ref var = bound_var(binding);
    EACH (used, used_vars(c, binding))
      if (map_get(&tainted, used)) map_put(c, &tainted, var, var);
    if (!map_get(&tainted, var) && !map_int(&uses, var)) PUSH(c, &idle, var);
  }
  return list_of(c, &idle);
}

// Dead code would keep weights alive. The rest of it is not this pass's concern.
static Ref without_dead_code(Mod *m, const Map *written, Ref body, Ref idle) {
  Ref result = body->kid[SEQ_RESULT], needed = list_insert(m->c, idle, 0, result);
  body = with_kid(m->c, body, SEQ_RESULT, tuple(m->c, needed->n, needed->kid));
  return with_kid(m->c, remove_unused(m, written, body), SEQ_RESULT, result);
}

static void match_weights(Ctx *c, const Member *first, Member *member) {
  Ref symbols = definable_symbols(c, member->weights),
      theirs = definable_symbols(c, first->weights);
  bool agree = member->weights->n == first->weights->n && symbols->n == theirs->n;
  for (int i = 0; agree && i < symbols->n; i++) {
    map_put(c, &member->common, symbols->kid[i], theirs->kid[i]);
    map_put(c, &member->own, theirs->kid[i], symbols->kid[i]);
    map_put_int(c, &member->stages, symbols->kid[i], WEIGHT_FREE);
  }
  for (int i = 0; agree && i < member->weights->n; i++) {
    Ref weight = member->weights->kid[i], other = first->weights->kid[i];
    agree = substitute(c, type_of(c, weight), &member->common) == type_of(c, other);
    map_put(c, &member->common, weight, other);
    map_put_int(c, &member->stages, weight, weight->kind == K_VAR ? FROM_WEIGHTS : WEIGHT_FREE);
  }
  if (!agree)
    fail(c, "'%s' and '%s' cannot share a transform, because their weights' types differ",
         str_of(first->name), str_of(member->name));
}

// A binding may run once, ahead, if every call runs it (it is in a dataflow block of the outermost
// scope), it is movable, and it needs no input and no symbol that only an input defines.
static void find_liftable(Lifter *s, int number) {
  Ctx *c = s->m->c;
  Member *member = &s->members.at[number];
  const Flow flow = flow_of(c, member->func->kid[FUNC_BODY], member->func->kid[FUNC_PARAMS]);
  EACH (binding, bindings_of(member->func)) {
    Ref var = bound_var(binding), value = bound_value(binding);
    if (binding->i == PLAIN) continue;
    Ref defined = value->kind == K_MATCH_CAST ? definable_symbols(c, var) : empty_list(c);
    EACH (symbol, defined)
      if (definer_of(&flow, symbol) == binding_at)
        map_put_int(c, &member->stages, symbol, WEIGHT_FREE);
    ValueStage stage = stage_of(s->m, &s->written, &member->stages, binding);
    if (defined->n && (stage != FROM_WEIGHTS || s->members.n > 1)) stage = AT_RUN_TIME;
    EACH (symbol, defined)
      if (definer_of(&flow, symbol) == binding_at && stage == AT_RUN_TIME)
        map_put_int(c, &member->stages, symbol, AT_RUN_TIME);
    map_put_int(c, &member->stages, var, stage);
    if (stage == AT_RUN_TIME) continue;
    Ref key = substitute(c, value, &member->common);
    Ref holder = s->members.n > 1 ? map_get(&s->holders, key) : NULL;
    if (!holder && number > 0) continue;
    if (!holder) holder = map_put(c, &s->holders, key, var);
    map_put(c, &member->common, var, holder);
    if (map_int(&s->counts, holder) == number) map_put_int(c, &s->counts, holder, number + 1);
  }
}

static bool is_shared(const Lifter *s, const Member *member, Ref var) {
  Ref holder = map_get(&member->common, var);
  return holder && map_int(&s->counts, holder) == s->members.n;
}

static bool is_lifted(const Lifter *s, const Member *member, Ref var) {
  return is_shared(s, member, var) && map_int(&member->stages, var) == FROM_WEIGHTS;
}

static void split_off(Lifter *s, Member *member) {
  Ctx *c = s->m->c;
  Refs rest = {0};
  EACH (binding, bindings_of(member->func))
    if (!is_lifted(s, member, bound_var(binding))) PUSH(c, &rest, binding);
  Ref body = with_kid(c, member->func->kid[FUNC_BODY], SEQ_BINDINGS, list_of(c, &rest));
  member->rest = without_dead_code(s->m, &s->written, body, member->idle);
  Ref inputs = list_slice(c, member->func->kid[FUNC_PARAMS], 0, member->inputs);
  Ref read = free_vars(c, LIST(c, member->rest, member->func->kid[FUNC_RESULT]));
  EACH (param, inputs) read = list_join(c, read, used_vars(c, type_of(c, param)));
  Map given = {0};
  add_to_set(c, &given, list_join(c, inputs, definable_symbols(c, inputs)));
  EACH (var, read)
    if (map_int(&member->stages, var) && !map_get(&given, var))
      map_put(c, &s->wanted, map_get(&member->common, var) ? map_get(&member->common, var) : var,
              var);
}

// What the transform returns, in the first function's variables.
static Ref find_outputs(Lifter *s) {
  Ctx *c = s->m->c;
  const Member *first = &s->members.at[0];
  Refs outputs = {0}, known = {0}, lost = {0};
  push_all(c, &known, first->weights);
  EACH (binding, bindings_of(first->func))
    if (is_lifted(s, first, bound_var(binding))) PUSH(c, &known, bound_var(binding));
  for (int i = 0; i < known.n; i++)
    if (map_get(&s->wanted, known.at[i])) PUSH(c, &outputs, known.at[i]);
  Ref values = list_of(c, &outputs);
  Map in_types = {0};
  add_to_set(c, &in_types, used_vars(c, values));
  EACH (symbol, undefined_symbols(c, definable_symbols(c, list_of(c, &known)), values))
    if (map_get(&s->wanted, symbol) || (s->members.n > 1 && map_get(&in_types, symbol)))
      PUSH(c, &lost, symbol);
  return lost.n ? list_insert(c, values, 0, shape_value(c, list_of(c, &lost))) : values;
}

// Takes from the tuple those of the `waiting` weights (-> position, plus 1) that `e` needs.
static void take_weights(Builder *b, Ref all, Map *waiting, Ref e) {
  EACH (var, used_vars(b->c, e)) {
    const int field = (int)map_int(waiting, var) - 1;
    if (field < 0) continue;
    map_put_int(b->c, waiting, var, 0);
    take_weights(b, all, waiting, type_of(b->c, var));
    emit_as(b, var, field_as(b, all, field, var), DATAFLOW_LOCAL);
  }
}

// Each weight is taken just before its first use, so that LazyTransformParams loads it only then.
static Ref make_transform(Lifter *s, Ref outputs) {
  Ctx *c = s->m->c;
  Member *first = &s->members.at[0];
  c->pos = first->func->pos;
  Ref all = new_var(c, "params", bundle_type(c, first->weights));
  Builder b = begin_function(s->m, LIST(c, all));
  b.dataflow = true;
  Map waiting = {0};
  EACH (weight, first->weights) map_put_int(c, &waiting, weight, weight_at + 1);
  // The cast of one whose shape the tuple lacks may be all that defines a symbol.
  EACH (weight, first->weights)
    if (type_of(c, all)->kid[weight_at] != type_of(c, weight))
      take_weights(&b, all, &waiting, weight);
  EACH (binding, bindings_of(first->func)) {
    Ref var = bound_var(binding);
    c->pos = binding->pos;
    if (!is_shared(s, first, var) || map_get(&first->common, var) != var) continue;
    Ref value = substitute(c, bound_value(binding), &first->common);
    take_weights(&b, all, &waiting, LIST(c, value, var));
    emit_as(&b, var, value, DATAFLOW_LOCAL);
  }
  c->pos = first->func->pos;
  take_weights(&b, all, &waiting, outputs);
  Ref result = tuple(c, outputs->n, outputs->kid);
  if (outputs->n) result = emit(&b, result, "gv");
  return fresh_function(c, end_function(&b, LIST(c, all), result, NULL));
}

static Ref make_remainder(Lifter *s, Member *member, Ref outputs) {
  Ctx *c = s->m->c;
  Refs params = {0};
  Map params_of = {0}, replacements = {0};
  push_all(c, &params, list_slice(c, member->func->kid[FUNC_PARAMS], 0, member->inputs));
  EACH (output, outputs) {
    Ref type = substitute(c, type_of(c, output), &member->own);
    Ref param = new_var(c, output->kind == K_SHAPE ? "symbols" : name_of(output), type);
    PUSH(c, &params, map_put(c, &params_of, output, map_put(c, &member->own, output, param)));
  }
  Refs replaced = {0};
  push_all(c, &replaced, member->weights);
  EACH (binding, bindings_of(member->func))
    if (is_lifted(s, member, bound_var(binding))) PUSH(c, &replaced, bound_var(binding));
  for (int i = 0; i < replaced.n; i++) {
    Ref param = map_get(&params_of, map_get(&member->common, replaced.at[i]));
    if (param) map_put(c, &replacements, replaced.at[i], param);
  }
  Ref func = with_kid(c, member->func, FUNC_BODY, mark_outputs(c, member->rest, false));
  return substitute(c, with_kid(c, func, FUNC_PARAMS, list_of(c, &params)), &replacements);
}

// The function that gives next(earlier(...)).
static Ref compose(Mod *m, Ref name, Ref earlier, Ref next) {
  Ctx *c = m->c;
  if (earlier->kind != K_FUNC) fail(c, "'%s' exists, but is not a Relax function", str_of(name));
  Ref expected = type_of(c, next->kid[FUNC_PARAMS]->kid[0]);
  if (earlier->kid[FUNC_RESULT]->kind != K_TUPLE_TYPE ||
      fits(c, earlier->kid[FUNC_RESULT], expected) == NO)
    fail_at(c, earlier->pos, "'%s' returns %s, but the weights are %s", str_of(name),
            show(c, earlier->kid[FUNC_RESULT]), show(c, expected));
  require_no_callers(m, name, "LiftTransformParams");
  Builder b = begin_function(m, earlier->kid[FUNC_PARAMS]);
  Ref weights = emit_atom(&b, rewrite_seq(&b, earlier->kid[FUNC_BODY], NULL, NULL));
  b.dataflow = true;
  Ref result = emit_inlined(&b, next, LIST(c, weights));
  return end_like(&b, earlier, earlier->kid[FUNC_PARAMS], result, NULL);
}

// The transform sees only the weights, so it cannot name a size such as `m * n` that only inputs
// define. Such a weight gets a type without it, and is cast back before its first use.
static Ref with_closed_weights(Ctx *c, Ref func, int inputs) {
  Ref params = func->kid[FUNC_PARAMS];
  const Ref weights = list_slice(c, params, inputs, params->n);
  const Ref known = list_join(c, definable_symbols(c, weights), weights);
  Map foreign = {0};
  EACH (var, used_vars(c, weights))
    if (list_find(known, var) < 0) map_put(c, &foreign, var, var);
  Refs bindings = {0};
  EACH (weight, foreign.n ? weights : NONE) {
    const Ref type = type_of(c, weight), closed = forget_shapes(c, type, &foreign);
    if (closed == type) continue;
    const Ref param = new_var(c, name_of(weight), closed);
    params = with_kid(c, params, inputs + weight_at, param);
    PUSH(c, &bindings, NODE(c, K_BIND, PLAIN, match_cast(c, param, type), weight));
  }
  if (!bindings.n) return func;
  push_all(c, &bindings, bindings_of(func));
  const Ref body = with_kid(c, func->kid[FUNC_BODY], SEQ_BINDINGS, list_of(c, &bindings));
  return with_kid(c, with_kid(c, func, FUNC_PARAMS, params), FUNC_BODY, body);
}

static void lift_group(Mod *m, const Map *written, Ref names, Ref transform_name) {
  Ctx *c = m->c;
  Lifter s = {.m = m, .written = *written};
  EACH (name, names) {
    Ref func = named_function(m, name);
    const int inputs = count_inputs(c, func);
    c->pos = func->pos;
    if (inputs < 0) fail(c, "'%s' has no num_input to tell its weights by", str_of(name));
    require_no_callers(m, name, "LiftTransformParams");
    func = with_closed_weights(c, func, inputs);
    const Ref params = func->kid[FUNC_PARAMS];
    Member member = {.name = name, .inputs = inputs};
    member.weights = list_slice(c, params, inputs, params->n);
    member.idle = find_idle(c, func, member.weights);
    member.func = with_kid(c, func, FUNC_BODY,
                           without_dead_code(m, written, func->kid[FUNC_BODY], member.idle));
    PUSH(c, &s.members, member);
    match_weights(c, &s.members.at[0], &s.members.at[name_at]);
  }
  for (int i = 0; i < s.members.n; i++) find_liftable(&s, i);
  for (int i = 0; i < s.members.n; i++) split_off(&s, &s.members.at[i]);
  Ref outputs = find_outputs(&s), transform = make_transform(&s, outputs);
  for (int i = 0; i < s.members.n; i++)
    mod_set(m, s.members.at[i].name, make_remainder(&s, &s.members.at[i], outputs));
  Ref earlier = mod_get(m, transform_name);
  transform = with_attr(c, transform, "global_symbol", transform_name);
  transform = with_attr(c, transform, "num_input", i64(c, 0));
  mod_set(m, transform_name, earlier ? compose(m, transform_name, earlier, transform) : transform);
}

static Ref run(Ctx *c, Ref module, Ref args) {
  Mod *m = mod_open(c, module);
  const Map written = find_written(m);
  Ref shared = pass_arg(c, args, "shared_transform");
  Refs names = {0}, transforms = {0};
  if (shared->kind == K_INT) {
    EACH (name, relax_function_names(m))
      if (attr(mod_get(m, name), "num_input") && !ends_with(str_of(name), "transform_params"))
        PUSH(c, &names, name);
  } else {
    EACH (name, name_list(c, shared, "shared_transform"))
      if (refs_find(&names, name) < 0) PUSH(c, &names, name);
  }
  for (int i = 0; i < (is_int(shared, 0) ? names.n : MIN(names.n, 1)); i++) {
    const char *prefix = is_int(shared, 0) ? format(c, "%s_", str_of(names.at[i])) : "";
    PUSH(c, &transforms, str(c, format(c, "%stransform_params", prefix)));
    Ref group = is_int(shared, 0) ? LIST(c, names.at[i]) : list_of(c, &names);
    lift_group(m, &written, group, transforms.at[i]);
  }
  tidy_functions(m, list_of(c, &transforms));
  return mod_close(m);
}

const Pass lift_transform_params_pass = {
    "LiftTransformParams", "shared_transform: attr = False",
    "Moves the work on a function's weights into <name>_transform_params", run};
