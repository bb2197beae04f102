// Python's expressions, by precedence climbing.
#include "syntax/parser.h"

enum { OR = 1, AND, NOT, COMPARISON, BIT_OR, BIT_XOR, BIT_AND, SHIFT, SUM, TERM, SIGN, POWER };
static const struct {
  const char *symbol;
  int level;
} operators[] = {{"or", OR},         {"and", AND},       {"<", COMPARISON},   {">", COMPARISON},
                 {"<=", COMPARISON}, {">=", COMPARISON}, {"==", COMPARISON},  {"!=", COMPARISON},
                 {"in", COMPARISON}, {"is", COMPARISON}, {"not", COMPARISON}, {"|", BIT_OR},
                 {"^", BIT_XOR},     {"&", BIT_AND},     {"<<", SHIFT},       {">>", SHIFT},
                 {"+", SUM},         {"-", SUM},         {"*", TERM},         {"/", TERM},
                 {"//", TERM},       {"%", TERM},        {"@", TERM},         {"**", POWER}};

_Noreturn void syntax_error(const Parser *p, size_t offset, const char *message) {
  fail_at(p->c, pos_at(p->c, p->source, offset), "%s", message);
}

_Noreturn void syntax_expected(const Parser *p, const char *what) {
  const Token *token = p->at;
  const char *found = token->kind == TOKEN_END ? "the end of the text" : "the end of the line";
  if (token->kind == TOKEN_SYMBOL) found = format(p->c, "'%s'", token->symbol);
  if (token->leaf)
    found = token->leaf->kind == S_NAME ? format(p->c, "'%s'", token->leaf->text) : "a literal";
  syntax_error(p, token->offset, format(p->c, "expected %s, but found %s", what, found));
}

void expect_symbol(Parser *p, const char *symbol) {
  if (!takes(p, symbol)) syntax_expected(p, format(p->c, "'%s'", symbol));
}

static bool sees_leaf(const Parser *p, SyntaxKind kind) {
  return p->at->leaf && p->at->leaf->kind == kind;
}

const Syntax *expect_name(Parser *p) {
  if (!sees_leaf(p, S_NAME)) syntax_expected(p, "a name");
  return p->at++->leaf;
}

static _Noreturn void too_deep(const Parser *p) {
  syntax_error(p, p->at->offset,
               format(p->c, "this is nested more than %d levels deep", MAX_SYNTAX_HEIGHT));
}

void enter_nesting(Parser *p) {
  if (++p->depth > MAX_SYNTAX_HEIGHT) too_deep(p);
}

const Syntax *new_tree(Parser *p, SyntaxKind kind, size_t offset, const char *text, int n,
                       const Syntax *const *kids) {
  Syntax *tree = NEW(p->c, Syntax, 1);
  *tree = (Syntax){.kind = kind, .offset = offset, .text = text, .size = strlen(text), .n = n};
  tree->kid = NEW(p->c, const Syntax *, n);
  for (int i = 0; i < n; i++) {
    tree->kid[i] = kids[i];
    tree->height = MAX(tree->height, kids[i]->height + 1);
  }
  if (tree->height > MAX_SYNTAX_HEIGHT) too_deep(p);
  return tree;
}

const Syntax *absent_tree(Parser *p) { return new_tree(p, S_ABSENT, p->at->offset, "", 0, NULL); }

static const Syntax *other(Parser *p, size_t offset, const char *what) {
  return new_tree(p, S_OTHER, offset, what, 0, NULL);
}

static bool sees_value(const Parser *p) {
  static const char *const starts[] = {"(", "[",   "{",   "-",      "+",     "~",
                                       "*", "...", "not", "lambda", "await", "yield"};
  for (int i = 0; !p->at->leaf && i < COUNT(starts); i++)
    if (sees(p, starts[i])) return true;
  return p->at->leaf;
}

static const Syntax *parse_binary(Parser *p, int least);

static bool sees_clause(const Parser *p) { return sees(p, "for") || sees(p, "async"); }

static const Syntax *parse_comprehension(Parser *p, const Syntax *element) {
  Trees parts = {0};
  PUSH(p->c, &parts, element);
  while (sees_clause(p) || sees(p, "if")) {
    const size_t offset = p->at->offset;
    if (takes(p, "if")) {
      PUSH(p->c, &parts, TREE(p, S_IF, offset, "", parse_binary(p, OR)));
      continue;
    }
    takes(p, "async");
    expect_symbol(p, "for");
    const Syntax *target = parse_targets(p);
    expect_symbol(p, "in");
    PUSH(p->c, &parts, TREE(p, S_FOR, offset, "", target, parse_binary(p, OR)));
  }
  return new_tree(p, S_COMPREHENSION, element->offset, "", parts.n, parts.at);
}

static void expect_closer(Parser *p, const char *closer) {
  if (!takes(p, closer)) syntax_expected(p, format(p->c, "',' or '%s'", closer));
}

// What follows '(' or '['.
static const Syntax *parse_sequence(Parser *p, SyntaxKind kind, const char *closer) {
  const size_t offset = p->at[-1].offset;
  Trees items = {0};
  while (!sees(p, closer)) {
    const Syntax *item = parse_value(p);
    if (!items.n && (sees_clause(p) || (kind == S_TUPLE && sees(p, closer)))) {
      if (sees_clause(p)) item = parse_comprehension(p, item);
      expect_symbol(p, closer);
      return item;
    }
    PUSH(p->c, &items, item);
    if (!takes(p, ",")) break;
  }
  expect_closer(p, closer);
  return new_tree(p, kind, offset, "", items.n, items.at);
}

static const Syntax *parse_braces(Parser *p) {
  const size_t offset = p->at[-1].offset;
  const char *oddity = NULL;
  Trees items = {0};
  while (!sees(p, "}")) {
    const Syntax *key = parse_value(p);
    PUSH(p->c, &items, key);
    if (takes(p, ":"))
      PUSH(p->c, &items, parse_value(p));
    else
      oddity = key->kind == S_UNARY ? "unpacking into a dict" : "a set";
    if (sees_clause(p)) {
      parse_comprehension(p, key);
      oddity = "a comprehension in braces";
    }
    if (!takes(p, ",")) break;
  }
  expect_closer(p, "}");
  return oddity ? other(p, offset, oddity) : new_tree(p, S_DICT, offset, "", items.n, items.at);
}

// Neighbouring strings are one.
static const Syntax *parse_strings(Parser *p) {
  Syntax *first = p->at++->leaf;
  Text text = {0};
  while (sees_leaf(p, S_STRING) || sees_leaf(p, S_FORMAT)) {
    const Syntax *next = p->at++->leaf;
    if (!text.at) put_bytes(p->c, &text, first->text, first->size);
    put_bytes(p->c, &text, next->text, next->size);
    if (next->kind == S_FORMAT) first->kind = S_FORMAT;
    first->text = text.at;
    first->size = text.n;
  }
  return first;
}

static const Syntax *parse_atom(Parser *p) {
  const size_t offset = p->at->offset;
  if (sees_leaf(p, S_STRING) || sees_leaf(p, S_FORMAT)) return parse_strings(p);
  if (p->at->leaf) return p->at++->leaf;
  if (takes(p, "(")) return parse_sequence(p, S_TUPLE, ")");
  if (takes(p, "[")) return parse_sequence(p, S_LIST, "]");
  if (takes(p, "{")) return parse_braces(p);
  if (takes(p, "...")) return new_tree(p, S_NAME, offset, "...", 0, NULL);
  syntax_expected(p, "an expression");
}

void parse_arguments(Parser *p, Trees *into) {
  bool keywords = false;
  while (!sees(p, ")")) {
    const Syntax *argument = NULL;
    if (sees_leaf(p, S_NAME) && same(p->at[1].symbol, "=")) {
      const Syntax *name = expect_name(p);
      p->at++;
      argument = TREE(p, S_KEYWORD, name->offset, name->text, parse_value(p));
      keywords = true;
    } else {
      argument = parse_value(p);
      if (sees_clause(p)) argument = parse_comprehension(p, argument);
      if (keywords && !(argument->kind == S_UNARY && *argument->text == '*'))
        syntax_error(p, argument->offset, "a positional argument cannot follow a keyword argument");
    }
    PUSH(p->c, into, argument);
    if (!takes(p, ",")) break;
  }
  expect_closer(p, ")");
}

static const Syntax *optional_value(Parser *p) {
  return sees_value(p) ? parse_value(p) : absent_tree(p);
}

static const Syntax *parse_slice(Parser *p) {
  const Syntax *start = sees(p, ":") ? absent_tree(p) : parse_value(p);
  if (!takes(p, ":")) return start;
  const Syntax *stop = optional_value(p);
  const Syntax *step = takes(p, ":") ? optional_value(p) : absent_tree(p);
  return TREE(p, S_SLICE, start->offset, "", start, stop, step);
}

static const Syntax *parse_commas(Parser *p, const Syntax *(*parse_item)(Parser *)) {
  const Syntax *first = parse_item(p);
  if (!sees(p, ",")) return first;
  Trees items = {0};
  PUSH(p->c, &items, first);
  while (takes(p, ",") && (sees_value(p) || (parse_item == parse_slice && sees(p, ":"))))
    PUSH(p->c, &items, parse_item(p));
  return new_tree(p, S_TUPLE, first->offset, "", items.n, items.at);
}

static const Syntax *parse_postfix(Parser *p) {
  const size_t offset = p->at->offset;
  for (const Syntax *tree = parse_atom(p);;) {
    if (takes(p, ".")) {
      tree = TREE(p, S_ATTR, offset, expect_name(p)->text, tree);
    } else if (takes(p, "(")) {
      Trees parts = {0};
      PUSH(p->c, &parts, tree);
      parse_arguments(p, &parts);
      tree = new_tree(p, S_CALL, offset, "", parts.n, parts.at);
    } else if (takes(p, "[")) {
      tree = TREE(p, S_INDEX, offset, "", tree, parse_commas(p, parse_slice));
      expect_closer(p, "]");
    } else {
      return tree;
    }
  }
}

static const Syntax *parse_unary(Parser *p) {
  const Token *token = p->at;
  int level = 0;
  if (takes(p, "not"))
    level = NOT;
  else if (takes(p, "*") || takes(p, "**"))
    level = BIT_OR;
  else if (takes(p, "-") || takes(p, "+") || takes(p, "~") || takes(p, "await"))
    level = SIGN;
  else
    return parse_postfix(p);
  return TREE(p, S_UNARY, token->offset, token->symbol, parse_binary(p, level));
}

static int level_of(const Parser *p) {
  for (int i = 0; p->at->kind == TOKEN_SYMBOL && i < COUNT(operators); i++)
    if (sees(p, operators[i].symbol)) return operators[i].level;
  return 0;
}

static const Syntax *parse_binary(Parser *p, int least) {
  enter_nesting(p);
  const size_t offset = p->at->offset;
  const Syntax *left = parse_unary(p), *compared = NULL;
  for (int level = level_of(p); level >= least; level = level_of(p)) {
    const char *symbol = p->at++->symbol;
    if (same(symbol, "is") && takes(p, "not")) symbol = "is not";
    if (same(symbol, "not")) {
      expect_symbol(p, "in");
      symbol = "not in";
    }
    const Syntax *right = parse_binary(p, level == POWER ? SIGN : level + 1);
    if (level == COMPARISON && compared)  // a < b < c
      left = TREE(p, S_BINARY, offset, "and", left,
                  TREE(p, S_BINARY, compared->offset, symbol, compared, right));
    else
      left = TREE(p, S_BINARY, offset, symbol, left, right);
    compared = level == COMPARISON ? right : NULL;
  }
  p->depth--;
  return left;
}

const Syntax *parse_parameter_list(Parser *p, bool annotated) {
  const size_t start = p->at->offset;
  Trees params = {0};
  while (sees_leaf(p, S_NAME) || sees(p, "*") || sees(p, "**") || sees(p, "/")) {
    const size_t offset = p->at->offset;
    if (!takes(p, "/")) {
      const char *name = p->at->leaf ? "" : p->at++->symbol;
      if (!same(name, "*") || p->at->leaf) name = format(p->c, "%s%s", name, expect_name(p)->text);
      const Syntax *annotation = annotated && takes(p, ":") ? parse_value(p) : absent_tree(p);
      const Syntax *fallback = takes(p, "=") ? parse_value(p) : absent_tree(p);
      PUSH(p->c, &params, TREE(p, S_PARAM, offset, name, annotation, fallback));
    }
    if (!takes(p, ",")) break;
  }
  return new_tree(p, S_LIST, start, "", params.n, params.at);
}

// The forms that bind more loosely than `or`; `left` is what came before, or NULL.
static const Syntax *parse_loose(Parser *p, size_t offset, const Syntax *left) {
  if (takes(p, "lambda")) {
    const Syntax *params = parse_parameter_list(p, false);
    expect_symbol(p, ":");
    return TREE(p, S_LAMBDA, offset, "", params, parse_value(p));
  }
  if (takes(p, "if")) {
    const Syntax *cond = parse_binary(p, OR);
    expect_symbol(p, "else");
    return TREE(p, S_IF_ELSE, offset, "", cond, left, parse_value(p));
  }
  const char *what = format(p->c, "'%s'", p->at++->symbol);
  takes(p, "from");
  if (sees_value(p)) (void)(left ? parse_value(p) : parse_values(p));
  return other(p, offset, what);
}

const Syntax *parse_value(Parser *p) {
  const size_t offset = p->at->offset;
  const Syntax *tree = sees(p, "lambda") || sees(p, "yield") ? NULL : parse_binary(p, OR);
  if (tree && !sees(p, "if") && !sees(p, ":=")) return tree;
  enter_nesting(p);
  tree = parse_loose(p, offset, tree);
  p->depth--;
  return tree;
}

static const Syntax *parse_target(Parser *p) { return parse_binary(p, BIT_OR); }
const Syntax *parse_values(Parser *p) { return parse_commas(p, parse_value); }
const Syntax *parse_targets(Parser *p) { return parse_commas(p, parse_target); }

static const Syntax *parse_whole(Ctx *c, const Source *source, bool parameters) {
  Parser p = {.c = c, .source = source, .at = tokenize(c, source, false)};
  const Syntax *tree = parameters ? parse_parameter_list(&p, true) : parse_values(&p);
  if (p.at->kind != TOKEN_END) syntax_expected(&p, "the end of the text");
  return tree;
}

const Syntax *parse_expression(Ctx *c, const Source *source) {
  return parse_whole(c, source, false);
}
const Syntax *parse_parameters(Ctx *c, const Source *source) {
  return parse_whole(c, source, true);
}

const Syntax *keep_syntax(Ctx *c, const Syntax *tree) {
  Syntax *copy = alloc_kept(c, 1, sizeof *copy);
  *copy = *tree;
  copy->text = copy_kept(c, tree->text, MAX(tree->size, strlen(tree->text)));
  copy->kid = alloc_kept(c, tree->n, sizeof(const Syntax *));
  for (int i = 0; i < tree->n; i++) copy->kid[i] = keep_syntax(c, tree->kid[i]);
  return copy;
}
