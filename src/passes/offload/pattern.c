#include "passes/offload/pattern.h"

#include "syntax/syntax.h"

enum { MOST_PARTS = 256, MOST_STEPS = 100000 };

typedef enum { ANYTHING, A_CONSTANT, A_CALL, A_TUPLE, AN_ITEM, EITHER } PatternKind;

struct Pattern {
  PatternKind kind;
  Ref name;  // of a wildcard whose mentions must all be the same value; else NULL
  const Op *op;
  int64_t field;
  VEC(const Pattern *) parts;
  Refs attrs;   // name, value, ...
  DType dtype;  // VOID: any
  int rank;     // -1: any
};

// ---- Reading. ----

typedef struct {
  Ctx *c;
  const Source *source;
  int parts;
} PatternReader;

static _Noreturn void reject(const PatternReader *r, const Syntax *tree, const char *message) {
  fail_at(r->c, pos_at(r->c, r->source, tree->offset), "%s", message);
}

static Ref read_literal(const PatternReader *r, const Syntax *tree) {
  Ctx *c = r->c;
  if (tree->kind == S_INT) return i64(c, tree->integer);
  if (tree->kind == S_FLOAT) return f64(c, tree->real);
  if (tree->kind == S_STRING) return str(c, tree->text);
  if (tree->kind == S_NAME && same(tree->text, "None")) return NONE;
  if (tree->kind == S_NAME && (same(tree->text, "True") || same(tree->text, "False")))
    return boolean(c, same(tree->text, "True"));
  Refs items = {0};
  for (int i = 0; i < tree->n; i++) PUSH(c, &items, read_literal(r, tree->kid[i]));
  if (tree->kind == S_LIST || tree->kind == S_TUPLE) return list_of(c, &items);
  if (tree->kind != S_UNARY || !same(tree->text, "-") || !is_literal(items.at[0]))
    reject(r, tree, "expected a number, a string or a list");
  return EXPR(c, "-$0", items.at[0]);
}

static const char *dotted_name(Ctx *c, const Syntax *tree) {
  if (tree->kind != S_ATTR) return tree->kind == S_NAME ? tree->text : "";
  return format(c, "%s.%s", dotted_name(c, tree->kid[0]), tree->text);
}

static const Op *read_operator(const PatternReader *r, const Syntax *callee) {
  Ctx *c = r->c;
  const bool quoted = callee->kind == S_CALL && same(dotted_name(c, callee->kid[0]), "is_op") &&
                      callee->n == 2 && callee->kid[1]->kind == S_STRING;
  const char *name = quoted ? callee->kid[1]->text : dotted_name(c, callee);
  if (starts_with(name, "R.") || starts_with(name, "relax.")) name = strchr(name, '.') + 1;
  if (find_op(c, name)) return find_op(c, name);
  Spelling spelling = {.word = name};
  for (const OpTable *const *table = op_tables(c); *table; table++)
    for (int i = 0; i < (*table)->n; i++) consider_spelling(&spelling, (*table)->rows[i].name);
  reject(r, callee, format(c, "unknown operator '%s'%s", name, suggestion(c, &spelling)));
}

static void add_attribute(const PatternReader *r, Pattern *p, const char *name,
                          const Syntax *value) {
  if (p->kind != A_CALL || find_param(signature_of(r->c, p->op), name) < 0)
    reject(r, value, format(r->c, "there is no attribute '%s' here", name));
  PUSH(r->c, &p->attrs, str(r->c, name));
  PUSH(r->c, &p->attrs, read_literal(r, value));
}

static void constrain(const PatternReader *r, Pattern *p, const Syntax *tree) {
  const char *method = tree->kid[0]->text;
  const Syntax *given = tree->n == 2 ? tree->kid[1] : tree;
  if (same(method, "has_dtype") && given->kind == S_STRING && parse_dtype(given->text, &p->dtype))
    return;
  if (same(method, "has_rank") && given->kind == S_INT && given->integer <= MAX_RANK) {
    p->rank = (int)given->integer;
    return;
  }
  if (!same(method, "has_attr") || given->kind != S_DICT)
    reject(r, tree, "expected has_dtype(\"float32\"), has_rank(2) or has_attr({\"axis\": 1})");
  for (int i = 0; i < given->n; i += 2)
    add_attribute(r, p, given->kid[i]->kind == S_STRING ? given->kid[i]->text : "",
                  given->kid[i + 1]);
}

static Pattern *read_pattern(PatternReader *r, const Syntax *tree) {
  Ctx *c = r->c;
  if (++r->parts > MOST_PARTS) reject(r, tree, "the pattern is too large");
  const Syntax *callee = tree->kind == S_CALL ? tree->kid[0] : NULL;
  if (callee && callee->kind == S_ATTR && starts_with(callee->text, "has_")) {
    Pattern *p = read_pattern(r, callee->kid[0]);
    constrain(r, p, tree);
    return p;
  }
  Pattern *p = NEW(c, Pattern, 1);
  p->rank = -1;
  const char *name = dotted_name(c, callee ? callee : tree);
  int first = 0, end = tree->n;
  if (tree->kind == S_NAME ||
      (tree->n == 1 && (same(name, "wildcard") || same(name, "is_const")) && callee)) {
    p->kind = same(name, "const") || same(name, "is_const") ? A_CONSTANT : ANYTHING;
    if (!callee && p->kind == ANYTHING && !same(name, "_")) p->name = str(c, name);
    return p;
  }
  if (callee) {
    p->kind = A_CALL;
    p->op = read_operator(r, callee);
    first = 1;
  } else if (tree->kind == S_TUPLE || tree->kind == S_LIST) {
    p->kind = A_TUPLE;
  } else if (tree->kind == S_INDEX && tree->kid[1]->kind == S_INT) {
    p->kind = AN_ITEM;
    p->field = tree->kid[1]->integer;
    end = 1;
  } else if (tree->kind == S_BINARY && same(tree->text, "|")) {
    p->kind = EITHER;
  } else {
    reject(r, tree, "a pattern is a name, an operator call, a tuple, p[0] or p | q");
  }
  for (int i = first; i < end; i++) {
    if (tree->kid[i]->kind == S_KEYWORD)
      add_attribute(r, p, tree->kid[i]->text, tree->kid[i]->kid[0]);
    else
      PUSH(c, &p->parts, read_pattern(r, tree->kid[i]));
  }
  if (p->op && p->parts.n > signature_of(c, p->op)->n)
    reject(r, tree, format(c, "%s does not have %d operands", p->op->name, p->parts.n));
  return p;
}

const Pattern *parse_pattern(Ctx *c, const char *name, const char *text) {
  PatternReader r = {.c = c, .source = new_source(c, name, text, strlen(text))};
  return read_pattern(&r, parse_expression(c, r.source));
}

// ---- Matching. What is still to match is a list, so that a late failure can revise any choice.
// ----

typedef struct Goal Goal;
struct Goal {
  const Pattern *pattern;
  Ref value;
  const Goal *next;
};

typedef struct {
  Ctx *c;
  const Flow *flow;
  const int *stretch, *group;
  int root, steps;
  Positions *members;
  Refs named;  // name, value, ...
} Matcher;

static bool is_member(const Matcher *s, int at) {
  for (int i = 0; i < s->members->n; i++)
    if (s->members->at[i] == at) return true;
  return false;
}

static bool is_closed(const Matcher *s) {
  for (int i = 0; i < s->members->n; i++) {
    const Positions *users = &s->flow->users[s->members->at[i]];
    for (int u = 0; s->members->at[i] != s->root && u < users->n; u++)
      if (!is_member(s, users->at[u])) return false;
  }
  return s->members->n > 0;
}

static bool is_same_attribute(Ctx *c, Ref wanted, Ref found) {
  if (is_literal(wanted) && is_literal(found)) return number_of(wanted) == number_of(found);
  if (found->kind == K_DTYPE) return wanted == str(c, dtype_name(c, found->dtype));
  if (found->kind != K_LIST && found->kind != K_TUPLE) return wanted == found;
  if (wanted->kind == K_LIST && wanted->n != found->n) return false;
  EACH (item, found)
    if (!is_same_attribute(c, wanted->kind == K_LIST ? wanted->kid[item_at] : wanted, item))
      return false;
  return true;
}

static bool solve(Matcher *s, const Goal *goal);

static bool solve_parts(Matcher *s, const Goal *goal, Ref values, int at, bool swapped,
                        const Goal *next) {
  if (at < 0) return solve(s, next);
  const Goal part = {goal->pattern->parts.at[at], values->kid[swapped ? 1 - at : at], next};
  return solve_parts(s, goal, values, at - 1, swapped, &part);
}

static bool solve_structure(Matcher *s, const Goal *goal, Ref value) {
  const Pattern *p = goal->pattern;
  const int last = p->parts.n - 1;
  if (p->kind != A_CALL) {
    const bool fits = p->kind == A_TUPLE ? value->kind == K_TUPLE && value->n == p->parts.n
                                         : value->kind == K_ITEM && value->i == p->field;
    return fits && solve_parts(s, goal, value, last, false, goal->next);
  }
  if (op_of(value) != p->op) return false;
  for (int i = 0; i < p->attrs.n; i += 2)
    if (!is_same_attribute(s->c, p->attrs.at[i + 1], call_arg(s->c, value, str_of(p->attrs.at[i]))))
      return false;
  const bool commutes = is_call(value, "add") || is_call(value, "multiply");
  return solve_parts(s, goal, value->kid[CALL_ARGS], last, false, goal->next) ||
         (commutes && solve_parts(s, goal, value->kid[CALL_ARGS], last, true, goal->next));
}

static bool solve_name(Matcher *s, const Goal *goal) {
  for (int i = 0; i < s->named.n; i += 2)
    if (s->named.at[i] == goal->pattern->name)
      return s->named.at[i + 1] == goal->value && solve(s, goal->next);
  PUSH(s->c, &s->named, goal->pattern->name);
  PUSH(s->c, &s->named, goal->value);
  if (solve(s, goal->next)) return true;
  s->named.n -= 2;
  return false;
}

static bool solve(Matcher *s, const Goal *goal) {
  if (!goal) return is_closed(s);
  if (++s->steps > MOST_STEPS) fail(s->c, "the pattern has too many ways to match here");
  const Pattern *p = goal->pattern;
  Ref value = goal->value;
  if ((p->dtype || p->rank >= 0) && (value->kind != K_VAR && value->kind != K_CONST)) return false;
  if ((p->dtype && dtype_of(value) != p->dtype) || (p->rank >= 0 && rank_of(value) != p->rank))
    return false;
  if (p->kind == ANYTHING) return p->name ? solve_name(s, goal) : solve(s, goal->next);
  if (p->kind == A_CONSTANT) return value->kind == K_CONST && solve(s, goal->next);
  if (p->kind == EITHER)
    return solve(s, &(Goal){p->parts.at[0], value, goal->next}) ||
           solve(s, &(Goal){p->parts.at[1], value, goal->next});
  if (value->kind != K_VAR) return solve_structure(s, goal, value);
  const int at = definer_of(s->flow, value);
  if (at < 0 || s->group[at] >= 0 || s->stretch[at] != s->stretch[s->root]) return false;
  PUSH(s->c, s->members, at);
  if (solve_structure(s, goal, bound_value(s->flow->binding[at]))) return true;
  s->members->n--;
  return false;
}

bool match_pattern(Ctx *c, const Pattern *pattern, const Flow *flow, int root, const int *stretch,
                   const int *group, Positions *members) {
  Matcher s = {
      .c = c, .flow = flow, .stretch = stretch, .group = group, .root = root, .members = members};
  members->n = 0;
  c->pos = flow->binding[root]->pos;
  return solve(&s, &(Goal){pattern, bound_var(flow->binding[root]), NULL});
}
