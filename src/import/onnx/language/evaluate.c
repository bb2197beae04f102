// Runs the expressions and statements of definitions.
#include <math.h>

#include "import/onnx/language/language.h"

static Ref evaluate_kind(Use *u, const Syntax *e, Kind kind) {
  Ref value = evaluate(u, e);
  if (value->kind != kind)
    fail_expecting(u, kind == K_LIST ? "a list" : "a constant integer", value);
  return value;
}

// ---- Names and functions. ----

// A function that is a value is a dict that holds its position in im->callees.
Ref function_value(Importer *im, Callee callee) {
  PUSH(im->c, &im->callees, callee);
  return dict_set(im->c, empty_dict(im->c), "function", i64(im->c, im->callees.n - 1));
}

static Callee callee_of(const Use *u, Ref value) {
  Ref position = value->kind == K_DICT ? dict_get(value, "function") : NULL;
  if (!position) fail_expecting(u, "a function", value);
  return u->im->callees.at[position->i];
}

// It sees the variables of `u`, and so must not be called after `u` has returned.
static Ref nested_function(Use *u, const Syntax *def) {
  Definition *d = NEW(u->c, Definition, 1);
  *d = (Definition){.name = def->text,
                    .source = u->definition->source,
                    .params = def->kid[DEF_PARAMS],
                    .body = def->kid[DEF_BODY],
                    .enclosing = u};
  return function_value(u->im, (Callee){.definition = d});
}

// The text of a name such as `R.nn.relu`; NULL unless `e` is one and no variable hides it.
static const char *global_name(const Use *u, const Syntax *e) {
  if (e->kind == S_NAME) return find_local(u, e->text) ? NULL : e->text;
  const char *prefix = e->kind == S_ATTR ? global_name(u, e->kid[0]) : NULL;
  return prefix ? format(u->c, "%s.%s", prefix, e->text) : NULL;
}

static Callee global_function(const Use *u, const char *name) {
  if (starts_with(name, "R.")) return (Callee){.relax_op = name + strlen("R.")};
  const Definition *d = find_definition(u->im, str(u->c, name), LATEST_OPSET);
  if (!d) fail_with_stack(u, format(u->c, "the name '%s' is not defined", name));
  return (Callee){.definition = d};
}

static Ref evaluate_global(const Use *u, const char *name) {
  Ctx *c = u->c;
  if (same(name, "None")) return NONE;
  if (same(name, "True") || same(name, "False")) return boolean(c, same(name, "True"));
  if (same(name, "output_count")) return i64(c, u->n_outputs);
  if (same(name, "inf")) return f64(c, INFINITY);
  if (same(name, "pi")) return f64(c, M_PI);
  DType dtype = VOID;
  if (parse_dtype(name, &dtype)) return dtype_node(c, dtype);
  return function_value(u->im, global_function(u, name));
}

static Ref call_callee(const Use *u, Callee callee, Ref args, Ref keywords) {
  return callee.definition ? call_definition(u, callee.definition, args, keywords)
                           : apply_op(u->im, callee.relax_op, args, keywords);
}

Ref call_function_value(const Use *u, Ref function, Ref args) {
  return call_callee(u, callee_of(u, function), args, empty_dict(u->c));
}

static void assign(Use *u, const Syntax *target, Ref value) {
  if (target->kind == S_NAME) {
    set_local(u, target->text, value);
    return;
  }
  if (value->kind != K_LIST || value->n != target->n)
    fail_expecting(u, format(u->c, "%d items or dimensions", target->n), value);
  EACH (part, value) assign(u, target->kid[part_at], part);
}

// ---- Expressions. ----

static bool evaluate_known_condition(Use *u, const Syntax *e) {
  Ref cond = as_condition(u->c, evaluate(u, e));
  return is_literal(cond) ? cond->i != 0 : decide(u->im, cond);
}

static Ref evaluate_binary(Use *u, const Syntax *e) {
  Ctx *c = u->c;
  Ref a = evaluate(u, e->kid[0]);
  const bool is_or = same(e->text, "or");
  if (!is_or && !same(e->text, "and"))
    return binary_on_values(u, e->text, a, evaluate(u, e->kid[1]));
  Ref cond = as_condition(c, a);
  if (is_int(cond, is_or)) return a;
  Ref b = evaluate(u, e->kid[1]);
  return is_literal(cond)
             ? b
             : as_condition(c, arith(c, is_or ? K_OR : K_AND, cond, as_condition(c, b)));
}

static Ref evaluate_choice(Use *u, const Syntax *e) {
  Ctx *c = u->c;
  Ref cond = as_condition(c, evaluate(u, e->kid[0]));
  if (is_literal(cond)) return evaluate(u, e->kid[cond->i ? 1 : 2]);
  Ref then = evaluate(u, e->kid[1]);
  Ref otherwise = evaluate(u, e->kid[2]);
  if (!is_number(then) || !is_number(otherwise)) return decide(u->im, cond) ? then : otherwise;
  promote(c, &then, &otherwise);
  return simplify_dim(c, choose(c, cond, then, otherwise));
}

static int slice_bound(Use *u, const Syntax *e, int fallback, int length) {
  if (e->kind == S_ABSENT) return fallback;
  const int64_t at = evaluate_kind(u, e, K_INT)->i;
  return (int)(at < 0 ? MAX(at + length, 0) : MIN(at, length));
}

static Ref evaluate_index(Use *u, const Syntax *e) {
  Ctx *c = u->c;
  Ref items = evaluate_kind(u, e->kid[0], K_LIST);
  const Syntax *subscript = e->kid[1];
  if (subscript->kind == S_SLICE) {
    const int from = slice_bound(u, subscript->kid[0], 0, items->n);
    const int to = slice_bound(u, subscript->kid[1], items->n, items->n);
    return list_slice(c, items, from, MAX(from, to));
  }
  const int64_t at = evaluate_kind(u, subscript, K_INT)->i;
  if (at < -items->n || at >= items->n)
    fail_with_stack(
        u, format(c, "%s needs item %lld of %s", operator_name(u), (long long)at, show(c, items)));
  return items->kid[at < 0 ? at + items->n : at];
}

static Ref evaluate_attribute(Use *u, const Syntax *e) {
  Ctx *c = u->c;
  Ref object = evaluate(u, e->kid[0]);
  if (object->kind == K_DICT && dict_get(object, e->text)) return dict_get(object, e->text);
  Ref tensor =
      shaped_tensor(u->im, object, e->kid[0]->kind == S_NAME ? e->kid[0]->text : "an operand");
  if (same(e->text, "shape")) return dims_of(tensor);
  if (same(e->text, "ndim")) return i64(c, rank_of(tensor));
  if (same(e->text, "dtype")) return dtype_node(c, dtype_of(tensor));
  fail_with_stack(u, format(c, "a tensor has no '%s'", e->text));
}

// Evaluates the children of `e` from `first` on. Keyword arguments go into `keywords`.
static Ref evaluate_items(Use *u, const Syntax *e, int first, Refs *keywords) {
  Ctx *c = u->c;
  Refs items = {0};
  for (int i = first; i < e->n; i++) {
    const Syntax *kid = e->kid[i];
    if (kid->kind == S_KEYWORD) {
      PUSH(c, keywords, str(c, kid->text));
      PUSH(c, keywords, evaluate(u, kid->kid[0]));
    } else if (kid->kind == S_UNARY && same(kid->text, "**")) {
      push_all(c, keywords, evaluate_kind(u, kid->kid[0], K_DICT));
    } else if (kid->kind == S_UNARY && same(kid->text, "*")) {
      push_all(c, &items, evaluate_kind(u, kid->kid[0], K_LIST));
    } else {
      PUSH(c, &items, evaluate(u, kid));
    }
  }
  return list_of(c, &items);
}

// Adds the items that the clauses of `e` from `at` on give. Their variables end with them.
static void comprehend(Use *u, const Syntax *e, int at, Refs *items) {
  if (at == e->n) {
    PUSH(u->c, items, evaluate(u, e->kid[0]));
    return;
  }
  const Syntax *clause = e->kid[at];
  if (clause->kind == S_IF) {
    if (evaluate_known_condition(u, clause->kid[0])) comprehend(u, e, at + 1, items);
    return;
  }
  const int n_locals = u->locals.n;
  Ref values = evaluate_kind(u, clause->kid[1], K_LIST);
  EACH (value, values) {
    assign(u, clause->kid[0], value);
    comprehend(u, e, at + 1, items);
    u->locals.n = n_locals;
  }
}

static Ref evaluate_call(Use *u, const Syntax *e) {
  const char *name = global_name(u, e->kid[0]);
  const Callee callee = name ? global_function(u, name) : callee_of(u, evaluate(u, e->kid[0]));
  Refs keywords = {0};
  Ref args = evaluate_items(u, e, 1, &keywords);
  return call_callee(u, callee, args, dict_of(u->c, &keywords));
}

static Ref evaluate_here(Use *u, const Syntax *e) {
  Ctx *c = u->c;
  Ref local = e->kind == S_NAME ? find_local(u, e->text) : NULL;
  if (local) return local;
  const char *global = global_name(u, e);
  if (global) return evaluate_global(u, global);
  Refs collected = {0};
  switch (e->kind) {
    case S_INT:
      return i64(c, e->integer);
    case S_FLOAT:
      return f64(c, e->real);
    case S_STRING:
      return str(c, e->text);
    case S_TUPLE:
    case S_LIST:
      return evaluate_items(u, e, 0, &collected);
    case S_COMPREHENSION:
      comprehend(u, e, 1, &collected);
      return list_of(c, &collected);
    case S_ATTR:
      return evaluate_attribute(u, e);
    case S_CALL:
      return evaluate_call(u, e);
    case S_INDEX:
      return evaluate_index(u, e);
    case S_UNARY:
      return unary_on_value(u, e->text, evaluate(u, e->kid[0]));
    case S_BINARY:
      return evaluate_binary(u, e);
    case S_IF_ELSE:
      return evaluate_choice(u, e);
    default:
      fail_with_stack(u, "definitions cannot use this part of Python");
  }
}

Ref evaluate(Use *u, const Syntax *e) {
  const size_t outer = u->offset;
  u->offset = e->offset;
  Ref value = evaluate_here(u, e);
  u->offset = outer;
  return value;
}

// ---- Statements. Each gives what the function returns, or NULL if it goes on. ----

static Ref run_block(Use *u, const Syntax *block);

static Ref run_statement(Use *u, const Syntax *s) {
  Ctx *c = u->c;
  u->offset = s->offset;
  switch (s->kind) {
    case S_RETURN:
      return evaluate(u, s->kid[0]);
    case S_IF:
      return run_block(u, s->kid[evaluate_known_condition(u, s->kid[0]) ? 1 : 2]);
    case S_FOR: {
      Ref values = evaluate_kind(u, s->kid[1], K_LIST);
      EACH (value, values) {
        assign(u, s->kid[0], value);
        Ref result = run_block(u, s->kid[2]);
        if (result) return result;
      }
      return NULL;
    }
    case S_ASSIGN:
      if (!same(s->text, "=")) fail_with_stack(u, "definitions assign only with '='");
      assign(u, s->kid[2], evaluate(u, s->kid[0]));
      return NULL;
    case S_ASSERT:
      demand(u->im, as_condition(c, evaluate(u, s->kid[0])), s->kid[1]->text);
      return NULL;
    case S_DEF:
      set_local(u, s->text, nested_function(u, s));
      return NULL;
    case S_STRING:  // a docstring
      return NULL;
    default:
      evaluate(u, s);
      return NULL;
  }
}

static Ref run_block(Use *u, const Syntax *block) {
  Ref result = NULL;
  for (int i = 0; i < block->n && !result; i++) result = run_statement(u, block->kid[i]);
  return result;
}

Ref run_body(Use *u) {
  Ref result = run_block(u, u->definition->body);
  return result ? result : NONE;
}
