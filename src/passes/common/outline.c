#include "passes/common/outline.h"

enum { LONGEST_NAME = 100 };

// A unit is a group, or a binding outside all groups. It goes by the position of its last binding.
typedef struct {
  Mod *m;
  const Outliner *outliner;
  const int *group;
  Flow flow;
  int *unit;
  Positions *members;
  Refs bindings;
} Outlining;

static void put_callee(Ctx *c, Text *name, Ref value) {
  if (value->kind != K_CALL || name->n > LONGEST_NAME) return;
  Ref callee = value->kid[CALL_CALLEE];
  if (is_call(value, "call_tir") || is_call(value, "call_tir_inplace")) callee = operand(value, 0);
  const size_t start = name->n;
  if (callee->kind == K_OP) {
    put(c, name, "_relax_%s", callee->op->name);
  } else {
    const char *text = name_of(callee);
    put(c, name, "_%s", starts_with(text, "fused_") ? text + strlen("fused_") : text);
  }
  for (size_t i = start; i < name->n; i++)
    if (name->at[i] == '.') name->at[i] = '_';
}

static bool is_used_outside(const Outlining *o, int at) {
  const Positions *users = &o->flow.users[at];
  for (int i = 0; i < users->n; i++)
    if (o->unit[users->at[i]] != o->unit[at]) return true;
  return false;
}

typedef struct {
  Refs params, args, symbols;
  Map taken;  // variable or constant -> its parameter
} Inputs;

static Ref constant_to_param(Ctx *c, Ref e, void *arg) {
  const Inputs *inputs = arg;
  (void)c;
  return e->kind == K_CONST ? map_get(&inputs->taken, e) : e;
}

// Gives the binding's value as the function sees it.
static Ref take_inputs(const Outlining *o, int at, Inputs *inputs) {
  Ctx *c = o->m->c;
  Ref value = bound_value(o->flow.binding[at]), needed = o->flow.inputs[at];
  if (o->outliner->pass_constants) needed = list_join(c, needed, find_all(c, value, K_CONST));
  EACH (input, needed) {
    const int from = definer_of(&o->flow, input);
    if (map_get(&inputs->taken, input) || (from >= 0 && o->unit[from] == o->unit[at])) continue;
    Ref param = input->kind == K_CONST ? new_var(c, "param", type_of(c, input)) : input;
    map_put(c, &inputs->taken, input, param);
    if (input->kind == K_SYM) {
      PUSH(c, &inputs->symbols, input);
    } else {
      PUSH(c, &inputs->params, param);
      PUSH(c, &inputs->args, input);
    }
  }
  return o->outliner->pass_constants ? rewrite(c, value, constant_to_param, inputs) : value;
}

static void pass_dims(Ctx *c, Ref body, Inputs *inputs) {
  Ref types = list_join(c, find_all(c, body, K_TENSOR_TYPE), find_all(c, body, K_SHAPE_TYPE));
  Refs dims = {0};
  EACH (symbol, undefined_symbols(c, list_of(c, &inputs->symbols), list_of(c, &inputs->params)))
    if (mentions(c, types, symbol)) PUSH(c, &dims, symbol);
  if (!dims.n) return;
  PUSH(c, &inputs->args, shape_value(c, list_of(c, &dims)));
  PUSH(c, &inputs->params, new_var(c, "dims", shape_type(c, list_of(c, &dims))));
}

// A group's parameters are in the order of their uses, so a type could name a shape variable before
// it is defined. Variables therefore get the dimensions, or only the rank, in its place.
static Ref without_shape_names(Ctx *c, Ref func) {
  Map shapes = {0}, retyped = {0};
  Ref vars = find_all(c, func, K_VAR);
  EACH (var, vars)
    if (type_of(c, var)->kind == K_SHAPE_TYPE) map_put(c, &shapes, var, var);
  if (!shapes.n) return func;
  EACH (var, vars) {
    Ref type = forget_shapes(c, type_of(c, var), &shapes);
    if (type != type_of(c, var)) map_put(c, &retyped, var, new_var(c, name_of(var), type));
  }
  func = with_kid(c, func, FUNC_RESULT, forget_shapes(c, func->kid[FUNC_RESULT], &shapes));
  return substitute(c, func, &retyped);
}

static void call_group(Outlining *o, int unit) {
  Ctx *c = o->m->c;
  const Positions *members = &o->members[unit];
  Inputs inputs = {0};
  Refs body = {0}, outputs = {0}, results = {0};
  Text callees = {0};
  bool pure = true;
  for (int i = 0; i < members->n; i++) {
    const int at = members->at[i];
    Ref binding = o->flow.binding[at];
    const bool escapes = is_used_outside(o, at) || (at == unit && !outputs.n);
    if (escapes) {
      PUSH(c, &outputs, binding);
      PUSH(c, &results, bound_var(binding));
    }
    c->pos = binding->pos;
    Ref value = take_inputs(o, at, &inputs);
    pure = pure && is_pure(o->m, value);
    const BindKind kind = !pure ? PLAIN : escapes ? DATAFLOW_OUTPUT : DATAFLOW_LOCAL;
    PUSH(c, &body, new_binding(c, bound_var(binding), value, kind));
    put_callee(c, &callees, value);
  }
  if (o->outliner->dims_in_shape) pass_dims(c, list_of(c, &body), &inputs);
  Ref params = list_of(c, &inputs.params);
  Ref scalars = undefined_symbols(c, list_of(c, &inputs.symbols), params);
  Ref result = results.n == 1 ? results.at[0] : tuple(c, results.n, results.at);
  Ref type = type_of(c, result);
  Ref seq = mark_outputs(c, NODE(c, K_SEQ, 0, list_of(c, &body), result), true);
  c->pos = o->flow.binding[members->at[0]]->pos;
  Ref func = NODE(c, K_FUNC, pure, list_join(c, params, scalars), empty_dict(c), seq, type);
  func = fresh_function(c, without_shape_names(c, func));
  Ref callee =
      o->outliner->install(o->m, o->group[unit], text_of(&callees), func, o->outliner->arg);
  Ref value = call(c, callee, list_join(c, list_of(c, &inputs.args), scalars));
  if (outputs.n == 1) {
    PUSH(c, &o->bindings, new_binding(c, result, value, (BindKind)outputs.at[0]->i));
    return;
  }
  Ref all = new_var(c, "lv", type);
  const BindKind kind = o->flow.binding[unit]->i == PLAIN ? PLAIN : DATAFLOW_LOCAL;
  PUSH(c, &o->bindings, new_binding(c, all, value, kind));
  for (int i = 0; i < outputs.n; i++)
    PUSH(c, &o->bindings, with_kid(c, outputs.at[i], BIND_VALUE, item(c, all, i)));
}

static void find_units(Outlining *o) {
  Ctx *c = o->m->c;
  const int n = o->flow.n;
  int groups = 0;
  for (int at = 0; at < n; at++) groups = MAX(groups, o->group[at] + 1);
  int *last = NEW(c, int, groups);
  for (int at = 0; at < n; at++)
    if (o->group[at] >= 0) last[o->group[at]] = at;
  o->unit = NEW(c, int, n + 1);
  o->members = NEW(c, Positions, n);
  o->unit[n] = n;
  for (int at = 0; at < n; at++) {
    o->unit[at] = o->group[at] < 0 ? at : last[o->group[at]];
    PUSH(c, &o->members[o->unit[at]], at);
  }
}

Ref outline_with(Mod *m, Ref seq, const int *group, const Outliner *outliner) {
  Ctx *c = m->c;
  Outlining o = {.m = m, .outliner = outliner, .group = group, .flow = flow_of(c, seq, NULL)};
  const int n = o.flow.n;
  find_units(&o);
  int *waiting = NEW(c, int, n + 1);
  for (int at = 0; at < n; at++)
    for (int i = 0; i < o.flow.needs[at].n; i++)
      waiting[o.unit[at]] += o.unit[o.flow.needs[at].at[i]] != o.unit[at];
  Positions ready = {0};
  for (int reached = 0, done = 0; reached < n; reached++) {
    if (o.unit[reached] == reached && !waiting[reached]) PUSH(c, &ready, reached);
    for (; done < ready.n; done++) {
      const int unit = ready.at[done];
      if (group[unit] < 0)
        PUSH(c, &o.bindings, o.flow.binding[unit]);
      else
        call_group(&o, unit);
      for (int i = 0; i < o.members[unit].n; i++) {
        const Positions *users = &o.flow.users[o.members[unit].at[i]];
        for (int u = 0; u < users->n; u++) {
          const int user = o.unit[users->at[u]];
          if (user != unit && !--waiting[user] && user <= reached) PUSH(c, &ready, user);
        }
      }
    }
  }
  for (int at = 0; at < n; at++)
    if (waiting[at]) fail_at(c, o.flow.binding[at]->pos, "groups of bindings need each other");
  return with_kid(c, seq, SEQ_BINDINGS, list_of(c, &o.bindings));
}

typedef struct {
  const char *prefix;
  Ref attrs;
} Naming;

static Ref install_shared(Mod *m, int group, const char *callees, Ref func, void *arg) {
  const Naming *naming = arg;
  (void)group;
  if (naming->attrs) func = with_kid(m->c, func, FUNC_ATTRS, naming->attrs);
  return mod_share(m, format(m->c, "%s%s", naming->prefix, callees), func);
}

Ref outline_groups(Mod *m, Ref seq, const int *group, const char *prefix, Ref attrs) {
  Naming naming = {prefix, attrs};
  return outline_with(m, seq, group, &(Outliner){.install = install_shared, .arg = &naming});
}
