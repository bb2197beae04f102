// Patterns that are written as Python expressions.
#include "passes/patterns/pattern.h"
#include "syntax/syntax.h"

enum { MOST_PARTS = 256 };

typedef struct {
  Ctx *c;
  const Source *source;
  Pattern *pattern;
  Map named;  // a wildcard's name -> its part, plus 1
  int read;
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

static int add_part(const PatternReader *r, PatternKind kind, Ref detail, Positions parts) {
  PUSH(r->c, &r->pattern->parts, ((PatternPart){kind, detail, parts}));
  return r->pattern->parts.n - 1;
}

static int wrap_part(const PatternReader *r, PatternKind kind, Ref detail, int part) {
  Positions parts = {0};
  PUSH(r->c, &parts, part);
  return add_part(r, kind, detail, parts);
}

// The operator that a part calls, under any conditions; NULL if it is no call.
static const Op *operator_of(const PatternReader *r, int part) {
  const PatternPart *parts = r->pattern->parts.at, *p = &parts[part];
  while (p->kind == WITH_DTYPE || p->kind == WITH_RANK || p->kind == WITH_ATTRS)
    p = &parts[p->parts.at[0]];
  return p->kind == A_CALL ? parts[p->parts.at[0]].detail->op : NULL;
}

static int add_attribute(const PatternReader *r, int part, const char *name, const Syntax *value) {
  Ctx *c = r->c;
  const Op *op = operator_of(r, part);
  if (!op || find_param(signature_of(c, op), name) < 0)
    reject(r, value, format(c, "there is no attribute '%s' here", name));
  return wrap_part(r, WITH_ATTRS, dict_set(c, empty_dict(c), name, read_literal(r, value)), part);
}

static int constrain(const PatternReader *r, int part, const Syntax *tree) {
  const char *method = tree->kid[0]->text;
  const Syntax *given = tree->n == 2 ? tree->kid[1] : tree;
  DType dtype = VOID;
  if (same(method, "has_dtype") && given->kind == S_STRING && parse_dtype(given->text, &dtype))
    return dtype ? wrap_part(r, WITH_DTYPE, dtype_node(r->c, dtype), part) : part;
  if (same(method, "has_rank") && given->kind == S_INT && given->integer <= MAX_RANK)
    return wrap_part(r, WITH_RANK, i64(r->c, given->integer), part);
  if (!same(method, "has_attr") || given->kind != S_DICT)
    reject(r, tree, "expected has_dtype(\"float32\"), has_rank(2) or has_attr({\"axis\": 1})");
  for (int i = 0; i < given->n; i += 2)
    part = add_attribute(r, part, given->kid[i]->kind == S_STRING ? given->kid[i]->text : "",
                         given->kid[i + 1]);
  return part;
}

static int read_leaf(PatternReader *r, const char *name, bool is_called) {
  Ctx *c = r->c;
  const bool is_constant = same(name, "const") || same(name, "is_const");
  if (is_constant || is_called || same(name, "_"))
    return add_part(r, is_constant ? A_CONSTANT : ANYTHING, NONE, (Positions){0});
  if (!map_int(&r->named, str(c, name)))
    map_put_int(c, &r->named, str(c, name), add_part(r, ANYTHING, NONE, (Positions){0}) + 1);
  return (int)map_int(&r->named, str(c, name)) - 1;
}

static int read_part(PatternReader *r, const Syntax *tree) {
  Ctx *c = r->c;
  if (++r->read > MOST_PARTS) reject(r, tree, "the pattern is too large");
  const Syntax *callee = tree->kind == S_CALL ? tree->kid[0] : NULL;
  if (callee && callee->kind == S_ATTR && starts_with(callee->text, "has_"))
    return constrain(r, read_part(r, callee->kid[0]), tree);
  const char *name = dotted_name(c, callee ? callee : tree);
  if (tree->kind == S_NAME ||
      (tree->n == 1 && (same(name, "wildcard") || same(name, "is_const")) && callee))
    return read_leaf(r, name, callee);
  if (tree->kind == S_INDEX && tree->kid[1]->kind == S_INT)
    return wrap_part(r, AN_ITEM, i64(c, tree->kid[1]->integer), read_part(r, tree->kid[0]));
  const bool is_either = tree->kind == S_BINARY && same(tree->text, "|");
  if (!callee && !is_either && tree->kind != S_TUPLE && tree->kind != S_LIST)
    reject(r, tree, "a pattern is a name, an operator call, a tuple, p[0] or p | q");
  const Op *op = callee ? read_operator(r, callee) : NULL;
  Positions parts = {0};
  if (op) {
    Ref wanted = node(c, K_OP, VOID, (intptr_t)op, 0, NULL);
    PUSH(c, &parts, add_part(r, THIS_VALUE, wanted, (Positions){0}));
  }
  for (int i = parts.n; i < tree->n; i++)
    if (tree->kid[i]->kind != S_KEYWORD) PUSH(c, &parts, read_part(r, tree->kid[i]));
  if (!op) return add_part(r, is_either ? EITHER : A_TUPLE, NONE, parts);
  if (parts.n - 1 > signature_of(c, op)->n)
    reject(r, tree, format(c, "%s does not have %d operands", op->name, parts.n - 1));
  int part = add_part(r, A_CALL, boolean(c, true), parts);
  for (int i = 1; i < tree->n; i++)
    if (tree->kid[i]->kind == S_KEYWORD)
      part = add_attribute(r, part, tree->kid[i]->text, tree->kid[i]->kid[0]);
  return part;
}

const Pattern *parse_pattern(Ctx *c, const char *name, const char *text) {
  PatternReader r = {
      .c = c, .source = new_source(c, name, text, strlen(text)), .pattern = NEW(c, Pattern, 1)};
  r.pattern->is_text = true;
  read_part(&r, parse_expression(c, r.source));
  return r.pattern;
}
