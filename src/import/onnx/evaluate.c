// The language that ONNX operators are defined in: Python expressions, run while importing.
//
// A definition is `name = expression; ...; result`. Numbers, lists and strings behave as in Python,
// and a number may be symbolic. Arithmetic on a tensor emits a Relax operator, and a number that
// meets a tensor takes its type. A call goes to the latest row of that name, or else to the Relax
// operator. Tensors have `shape`, `ndim` and `dtype`, and `outputs` counts the node's outputs.
// As a condition, a tensor is true and None is false; adding or multiplying by None does nothing.
//
// These forms repeat an expression:
//   each(a * b, a=list, b=list)    gives a list, with an item for each pair;
//   fold(sum + a, sum=0, a=list)   gives the last value of its first variable;
//   steps(next, t=count, s=list)   is a loop in the model, as is steps_while; see OnnxLoop.
#include <math.h>

#include "import/onnx/import.h"
#include "syntax/syntax.h"

enum { MAX_LIST = 1 << 16 };

typedef struct {
  Use *u;
  int n;
  const Ref *args;
} Frame;

static Ref evaluate(const Frame *f, const Syntax *e);

// Messages name the operator, not its helpers.
static const char *operator_name(const Use *u) {
  while (u->caller) u = u->caller;
  return u->op->name;
}

static _Noreturn void mismatch(const Frame *f, const char *wanted, Ref value) {
  fail(f->u->c, "%s expected %s, not %s", operator_name(f->u), wanted, show(f->u->c, value));
}

static Ref evaluate_name(const Frame *f, const char *name) {
  Ctx *c = f->u->c;
  if (name[0] == '$' && name[1] - '0' < f->n) return f->args[name[1] - '0'];
  Ref local = find_local(f->u, name);
  if (local) return local;
  if (same(name, "None")) return NONE;
  if (same(name, "True") || same(name, "False")) return boolean(c, same(name, "True"));
  if (same(name, "outputs")) return i64(c, f->u->n_outputs);
  if (same(name, "inf")) return f64(c, INFINITY);
  if (same(name, "pi")) return f64(c, M_PI);
  DType dtype = VOID;
  if (!parse_dtype(name, &dtype))
    fail(c, "%s uses the unknown name '%s'", operator_name(f->u), name);
  return dtype_node(c, dtype);
}

Ref as_condition(Ctx *c, Ref value) {
  if (!is_number(value)) return boolean(c, value->kind == K_LIST ? value->n > 0 : value != NONE);
  Ref cond = is_bool(value->dtype) ? value : EXPR(c, "$0 != 0", value);
  const Verdict verdict = dims_hold(c, cond);
  return verdict == MAYBE ? cond : boolean(c, verdict == YES);
}

static Ref evaluate_kind(const Frame *f, const Syntax *e, Kind kind) {
  Ref value = evaluate(f, e);
  if (value->kind != kind) mismatch(f, kind == K_LIST ? "a list" : "a constant integer", value);
  return value;
}

// ---- Operators. ----

static const struct {
  const char *spelling, *on_tensors;
  Kind on_numbers;
} operators[] = {
    {"+", "add", K_ADD},
    {"-", "subtract", K_SUB},
    {"*", "multiply", K_MUL},
    {"/", "divide", K_DIV},
    {"//", "floor_divide", K_FLOORDIV},
    {"%", "floor_mod", K_FLOORMOD},
    {"==", "equal", K_EQ},
    {"!=", "not_equal", K_NE},
    {"<", "less", K_LT},
    {"<=", "less_equal", K_LE},
    {">", "greater", K_GT},
    {">=", "greater_equal", K_GE},
    {"&", "logical_and", K_AND},
    {"|", "logical_or", K_OR},
    {"@", "matmul", K_NONE},
    {"**", "power", K_NONE},
};

static Ref combine_numbers(Ctx *c, Kind kind, Ref a, Ref b) {
  if (kind == K_DIV) return arith(c, kind, cast(c, F64, a), cast(c, F64, b));
  if (kind == K_FLOORDIV && is_int(b, 0)) fail(c, "a size is divided by zero");
  if (kind == K_AND || kind == K_OR) return arith(c, kind, as_condition(c, a), as_condition(c, b));
  Ref exact = kind == K_FLOORDIV && a->dtype == I64 && b->dtype == I64 && !is_literal(b)
                  ? divide_exactly(c, a, b)
                  : NULL;
  Ref result = exact ? exact : arith(c, kind, a, b);
  return is_bool(result->dtype) ? as_condition(c, result) : simplify_dim(c, result);
}

static Ref combine_lists(const Frame *f, Kind kind, Ref a, Ref b) {
  Ctx *c = f->u->c;
  if (kind == K_ADD && b->kind == K_LIST) return list_join(c, a, b);
  if (kind != K_MUL || b->kind != K_INT || b->i > MAX_LIST / MAX(a->n, 1))
    mismatch(f, "a number or a tensor", a);
  Refs items = {0};
  for (int64_t i = 0; i < b->i; i++) push_all(c, &items, a);
  return list_of(c, &items);
}

static bool is_neutral(Kind kind, Ref value) {
  const bool adds = kind == K_ADD || kind == K_SUB, scales = kind == K_MUL || kind == K_DIV;
  if (value == NONE) return adds || scales || kind == K_AND;
  return (adds || scales) && is_literal(value) && number_of(value) == scales;
}

static Ref combine(const Frame *f, const char *spelling, Ref a, Ref b) {
  Ctx *c = f->u->c;
  int at = 0;
  while (at < COUNT(operators) && !same(operators[at].spelling, spelling)) at++;
  if (at == COUNT(operators))
    fail(c, "%s uses the unknown operator %s", operator_name(f->u), spelling);
  const Kind kind = operators[at].on_numbers;
  if (is_number(a) && is_number(b) && kind != K_NONE) return combine_numbers(c, kind, a, b);
  const bool arithmetic =
      (is_number(a) || is_tensor_value(a)) && (is_number(b) || is_tensor_value(b));
  if (!arithmetic && (kind == K_EQ || kind == K_NE)) return boolean(c, (a == b) == (kind == K_EQ));
  if (a->kind == K_LIST) return combine_lists(f, kind, a, b);
  if (is_neutral(kind, b)) return a;
  if (is_neutral(kind, a) && kind != K_SUB && kind != K_DIV) return b;
  return apply_op(f->u->im, operators[at].on_tensors, LIST(c, a, b), empty_dict(c));
}

static Ref evaluate_binary(const Frame *f, const Syntax *e) {
  Ctx *c = f->u->c;
  Ref a = evaluate(f, e->kid[0]);
  const bool is_or = same(e->text, "or");
  if (!is_or && !same(e->text, "and")) return combine(f, e->text, a, evaluate(f, e->kid[1]));
  Ref cond = as_condition(c, a);
  if (is_int(cond, is_or)) return a;
  Ref b = evaluate(f, e->kid[1]);
  return is_literal(cond)
             ? b
             : as_condition(c, arith(c, is_or ? K_OR : K_AND, cond, as_condition(c, b)));
}

static Ref evaluate_unary(const Frame *f, const Syntax *e) {
  Ctx *c = f->u->c;
  Ref value = evaluate(f, e->kid[0]);
  if (same(e->text, "not")) return negate(c, as_condition(c, value));
  if (value->kind == K_FLOAT) return float_of(c, value->dtype, -value->f);
  if (is_number(value)) return combine_numbers(c, K_SUB, i64(c, 0), value);
  return apply_op(f->u->im, same(e->text, "~") ? "logical_not" : "negative", LIST(c, value),
                  empty_dict(c));
}

static Ref evaluate_choice(const Frame *f, const Syntax *e) {
  Ctx *c = f->u->c;
  Ref cond = as_condition(c, evaluate(f, e->kid[0]));
  if (is_literal(cond)) return evaluate(f, e->kid[cond->i ? 1 : 2]);
  Ref then = evaluate(f, e->kid[1]);
  Ref otherwise = evaluate(f, e->kid[2]);
  if (!is_number(then) || !is_number(otherwise))
    fail(c, "%s must know before the model runs whether %s; fix the sizes with --shape or --dim",
         operator_name(f->u), show(c, cond));
  promote(c, &then, &otherwise);
  return simplify_dim(c, choose(c, cond, then, otherwise));
}

// ---- Lists, attributes and calls. ----

static int slice_bound(const Frame *f, const Syntax *e, int fallback, int length) {
  if (e->kind == S_ABSENT) return fallback;
  const int64_t at = evaluate_kind(f, e, K_INT)->i;
  return (int)(at < 0 ? MAX(at + length, 0) : MIN(at, length));
}

static Ref evaluate_index(const Frame *f, const Syntax *e) {
  Ctx *c = f->u->c;
  Ref items = evaluate_kind(f, e->kid[0], K_LIST);
  const Syntax *subscript = e->kid[1];
  if (subscript->kind == S_SLICE) {
    const int from = slice_bound(f, subscript->kid[0], 0, items->n);
    const int to = slice_bound(f, subscript->kid[1], items->n, items->n);
    return list_slice(c, items, from, MAX(from, to));
  }
  const int64_t at = evaluate_kind(f, subscript, K_INT)->i;
  if (at < -items->n || at >= items->n)
    fail(c, "%s needs item %lld of %s", operator_name(f->u), (long long)at, show(c, items));
  return items->kid[at < 0 ? at + items->n : at];
}

static Ref evaluate_attribute(const Frame *f, const Syntax *e) {
  Ctx *c = f->u->c;
  const char *what = e->kid[0]->kind == S_NAME ? e->kid[0]->text : "an operand";
  Ref tensor = shaped_tensor(f->u->im, evaluate(f, e->kid[0]), what);
  if (same(e->text, "shape")) return dims_of(tensor);
  return same(e->text, "ndim") ? i64(c, rank_of(tensor)) : dtype_node(c, dtype_of(tensor));
}

// Evaluates the children of `e` from `first` on. Keyword arguments go into `keywords`.
static Ref evaluate_items(const Frame *f, const Syntax *e, int first, Refs *keywords) {
  Ctx *c = f->u->c;
  Refs items = {0};
  for (int i = first; i < e->n; i++) {
    const Syntax *kid = e->kid[i];
    if (kid->kind == S_KEYWORD) {
      PUSH(c, keywords, str(c, kid->text));
      PUSH(c, keywords, evaluate(f, kid->kid[0]));
    } else if (kid->kind == S_UNARY && same(kid->text, "*")) {
      push_all(c, &items, evaluate_kind(f, kid->kid[0], K_LIST));
    } else {
      PUSH(c, &items, evaluate(f, kid));
    }
  }
  return list_of(c, &items);
}

// A callee is a dotted name, or a variable that holds one.
static Ref callee_name(const Frame *f, const Syntax *e) {
  Ctx *c = f->u->c;
  if (e->kind == S_ATTR)
    return str(c, format(c, "%s.%s", str_of(callee_name(f, e->kid[0])), e->text));
  Ref local = find_local(f->u, e->text);
  return local && local->kind == K_STR ? local : str(c, e->text);
}

// The expression that each(), fold() or steps() repeats, and the variables that it is given.
typedef struct {
  const Frame *frame;
  const Syntax *body;
  Refs keywords;  // name, value, ...
} Repeated;

static Ref evaluate_repeated(void *repeated, Ref values) {
  const Repeated *r = repeated;
  Use *u = r->frame->u;
  const int n_locals = u->names.n;
  EACH (value, values) set_local(u, r->keywords.at[2 * value_at], value);
  Ref result = evaluate(r->frame, r->body);
  u->names.n = u->values.n = n_locals;
  return result;
}

static Ref evaluate_repetition(const Frame *f, const Syntax *e, const char *form) {
  Ctx *c = f->u->c;
  Repeated r = {f, e->kid[1], {0}};
  Refs operands = {0}, results = {0};
  evaluate_items(f, e, 2, &r.keywords);
  for (int i = 1; i < r.keywords.n; i += 2) PUSH(c, &operands, r.keywords.at[i]);
  if (starts_with(form, "steps")) {
    const OnnxLoop loop = {r.keywords.at[1], r.keywords.at[3], same(form, "steps_while"),
                           evaluate_repeated, &r};
    return emit_loop(f->u->im, &loop);
  }
  const int first = same(form, "fold");
  Ref lists = list_of(c, &operands), last = last_of(lists);
  EACH (items, list_slice(c, lists, first, lists->n))
    if (items->kind != K_LIST || last->kind != K_LIST || items->n != last->n)
      fail(c, "%s expected lists of one length, not %s and %s", operator_name(f->u), show(c, items),
           show(c, last));
  for (int i = 0; i < last->n; i++) {
    for (int j = first; j < lists->n; j++) operands.at[j] = lists->kid[j]->kid[i];
    PUSH(c, &results, evaluate_repeated(&r, list_of(c, &operands)));
    if (first) operands.at[0] = results.at[i];
  }
  return first ? operands.at[0] : list_of(c, &results);
}

static Ref evaluate_call(const Frame *f, const Syntax *e) {
  Importer *im = f->u->im;
  Ref name = callee_name(f, e->kid[0]);
  static const char *const forms[] = {"each", "fold", "steps", "steps_while"};
  for (int i = 0; i < COUNT(forms); i++)
    if (same(str_of(name), forms[i])) return evaluate_repetition(f, e, forms[i]);
  Refs keywords = {0};
  Ref args = evaluate_items(f, e, 1, &keywords);
  Use use = {.c = im->c, .im = im, .op = find_onnx_op(im, name, LATEST_OPSET), .n_outputs = 1};
  if (!use.op) return apply_op(im, str_of(name), args, dict_of(im->c, &keywords));
  if (!use.op->since) {
    use.caller = f->u;
    use.n_outputs = f->u->n_outputs;
  }
  return use_onnx_op(use, args, dict_of(im->c, &keywords));
}

static Ref evaluate(const Frame *f, const Syntax *e) {
  Ctx *c = f->u->c;
  switch (e->kind) {
    case S_NAME:
      return evaluate_name(f, e->text);
    case S_INT:
      return i64(c, e->integer);
    case S_FLOAT:
      return f64(c, e->real);
    case S_STRING:
      return str(c, e->text);
    case S_TUPLE:
    case S_LIST:
      return evaluate_items(f, e, 0, &(Refs){0});
    case S_ATTR:
      return evaluate_attribute(f, e);
    case S_CALL:
      return evaluate_call(f, e);
    case S_INDEX:
      return evaluate_index(f, e);
    case S_UNARY:
      return evaluate_unary(f, e);
    case S_BINARY:
      return evaluate_binary(f, e);
    case S_IF_ELSE:
      return evaluate_choice(f, e);
    default:
      fail(c, "the definition of %s is malformed", operator_name(f->u));
  }
}

// ---- Statements. ----

typedef struct {
  const Syntax *target, *value;  // the target is a name, a tuple of names or NULL
} Statement;
typedef VEC(Statement) Statements;

static const Syntax *parse_part(Use *u, const char *from, const char *to) {
  const char *text = format(u->c, "(%.*s)", (int)(to - from), from);
  return parse_expression(u->c, new_source(u->c, u->op->name, text, strlen(text)));
}

static const Statements *statements_of(Use *u, const char *text) {
  const Statements *known = map_get(&u->im->parsed, text);
  if (known) return known;
  Statements *statements = NEW(u->c, Statements, 1);
  for (const char *at = text; *at;) {
    const char *end = at + strcspn(at, ";"), *equals = strstr(at, " = ");
    const bool assigns = equals && equals < end;
    Statement statement = {.target = assigns ? parse_part(u, at, equals) : NULL};
    statement.value = parse_part(u, assigns ? equals + strlen(" = ") : at, end);
    PUSH(u->c, statements, statement);
    at = *end ? end + 1 : end;
  }
  map_put(u->c, &u->im->parsed, text, statements);
  return statements;
}

static void assign(const Frame *f, const Syntax *target, Ref value) {
  if (target->kind == S_NAME) {
    set_local(f->u, str(f->u->c, target->text), value);
    return;
  }
  if (value->kind != K_LIST || value->n != target->n)
    mismatch(f, format(f->u->c, "%d items or dimensions", target->n), value);
  EACH (part, value) assign(f, target->kid[part_at], part);
}

Ref evaluate_definition(Use *u, const char *text, int n, const Ref *args) {
  const Frame f = {u, n, args};
  const Statements *statements = statements_of(u, text);
  Ref value = NONE;
  for (int i = 0; i < statements->n; i++) {
    value = evaluate(&f, statements->at[i].value);
    if (statements->at[i].target) assign(&f, statements->at[i].target, value);
  }
  return value;
}
