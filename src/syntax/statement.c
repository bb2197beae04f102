// Python's statements. Those that a script has no use for are only stepped over.
#include "syntax/parser.h"

static const Syntax *parse_statement(Parser *p);

static const Syntax *tree_list(Parser *p, size_t offset, const Trees *items) {
  return new_tree(p, S_LIST, offset, "", items->n, items->at);
}

static bool at_statement_end(const Parser *p) { return p->at->kind < TOKEN_SYMBOL || sees(p, ";"); }

static void expect_line_end(Parser *p) {
  if (p->at->kind != TOKEN_NEWLINE) syntax_expected(p, "the end of the line");
  p->at++;
}

// The sign of how much deeper than `indent` the next line is.
static int deeper(const Parser *p, Indent indent) {
  if (p->at->kind == TOKEN_END) return -1;
  const Indent next = p->at->indent;
  const int sign = (next.wide > indent.wide) - (next.wide < indent.wide);
  if (sign != (next.narrow > indent.narrow) - (next.narrow < indent.narrow))
    syntax_error(p, p->at->offset,
                 "tabs and spaces are mixed so that this line's block is unclear; use only one");
  return sign;
}

static const char *parse_dotted(Parser *p) {
  Text path = {0};
  while (sees(p, ".") || sees(p, "...")) put(p->c, &path, "%s", p->at++->symbol);
  if (path.n && sees(p, "import")) return path.at;
  do put(p->c, &path, "%s.", expect_name(p)->text);
  while (takes(p, "."));
  path.at[--path.n] = '\0';
  return path.at;
}

static void parse_import(Parser *p, Trees *into) {
  const char *package = takes(p, "from") ? parse_dotted(p) : NULL;
  expect_symbol(p, "import");
  const bool bracketed = takes(p, "(");
  do {
    if (bracketed && sees(p, ")")) break;
    const size_t offset = p->at->offset;
    const char *path = takes(p, "*") ? "*" : parse_dotted(p);
    const char *name = format(p->c, "%.*s", (int)strcspn(path, "."), path);
    if (takes(p, "as"))
      name = expect_name(p)->text;
    else
      path = name;
    if (package) path = format(p->c, "%s.%s", package, path);
    PUSH(p->c, into, TREE(p, S_IMPORT, offset, path, new_tree(p, S_NAME, offset, name, 0, NULL)));
  } while (takes(p, ","));
  if (bracketed) expect_symbol(p, ")");
}

// An expression, or any kind of assignment.
static const Syntax *parse_assignment(Parser *p) {
  const size_t offset = p->at->offset;
  const Syntax *first = parse_values(p), *annotation = NULL;
  const char *symbol = p->at->symbol;
  if (takes(p, ":")) {
    annotation = parse_value(p);
    const Syntax *value = takes(p, "=") ? parse_values(p) : absent_tree(p);
    return TREE(p, S_ASSIGN, offset, "=", value, annotation, first);
  }
  if (!ends_with(symbol, "=")) return first;
  annotation = absent_tree(p);
  if (!same(symbol, "=")) {
    p->at++;
    const char *operation = format(p->c, "%.*s", (int)strlen(symbol) - 1, symbol);
    return TREE(p, S_ASSIGN, offset, operation, parse_values(p), annotation, first);
  }
  Trees parts = {0};
  PUSH(p->c, &parts, annotation);  // holds the value's place
  PUSH(p->c, &parts, annotation);
  PUSH(p->c, &parts, first);
  while (takes(p, "=")) PUSH(p->c, &parts, parse_values(p));
  parts.at[0] = parts.at[--parts.n];
  return new_tree(p, S_ASSIGN, offset, "=", parts.n, parts.at);
}

static bool sees_word(const Parser *p, const char *word) {
  return p->at->leaf && p->at->leaf->kind == S_NAME && same(p->at->leaf->text, word);
}

static const char *describe_statement(Parser *p) {
  return format(p->c, "a '%s' statement", p->at->leaf ? p->at->leaf->text : p->at->symbol);
}

static const Syntax *parse_simple(Parser *p) {
  const Token *first = p->at;
  if (takes(p, "pass") || takes(p, "break") || takes(p, "continue"))
    return new_tree(p, S_JUMP, first->offset, first->symbol, 0, NULL);
  if (takes(p, "return"))
    return TREE(p, S_RETURN, first->offset, "",
                at_statement_end(p) ? absent_tree(p) : parse_values(p));
  if (takes(p, "assert")) {
    const Syntax *cond = parse_value(p);
    return TREE(p, S_ASSERT, first->offset, "", cond,
                takes(p, ",") ? parse_value(p) : absent_tree(p));
  }
  if (sees(p, "raise") || sees(p, "del") || sees(p, "global") || sees(p, "nonlocal") ||
      (sees_word(p, "type") && p->at[1].leaf)) {
    const char *what = describe_statement(p);
    while (!at_statement_end(p)) p->at++;
    return new_tree(p, S_OTHER, first->offset, what, 0, NULL);
  }
  return parse_assignment(p);
}

static void parse_simple_line(Parser *p, Trees *into) {
  do {
    if (sees(p, "import") || sees(p, "from"))
      parse_import(p, into);
    else
      PUSH(p->c, into, parse_simple(p));
  } while (takes(p, ";") && p->at->kind != TOKEN_NEWLINE);
  expect_line_end(p);
}

static void parse_line(Parser *p, Trees *into) {
  const Syntax *compound = parse_statement(p);
  if (compound)
    PUSH(p->c, into, compound);
  else
    parse_simple_line(p, into);
}

static _Noreturn void misaligned(const Parser *p) {
  syntax_error(p, p->at->offset, "this line's indentation matches no block around it");
}

// From the ':' on.
static const Syntax *parse_body(Parser *p) {
  const Indent outer = p->at->indent;
  const size_t offset = p->at->offset;
  Trees body = {0};
  expect_symbol(p, ":");
  enter_nesting(p);
  if (p->at->kind != TOKEN_NEWLINE) {
    parse_simple_line(p, &body);
  } else {
    p->at++;
    if (deeper(p, outer) <= 0) syntax_expected(p, "an indented block");
    const Indent inner = p->at->indent;
    while (deeper(p, inner) == 0) parse_line(p, &body);
    if (deeper(p, outer) > 0) misaligned(p);
  }
  p->depth--;
  return tree_list(p, offset, &body);
}

static bool continues(Parser *p, const Token *head, const char *word) {
  return sees(p, word) && deeper(p, head->indent) == 0 && takes(p, word);
}

static const Syntax *parse_if(Parser *p, const Token *head) {
  const Syntax *cond = parse_value(p);
  const Syntax *then = parse_body(p), *otherwise = NULL;
  enter_nesting(p);
  if (continues(p, head, "elif")) {
    const Token *next = p->at - 1;
    otherwise = TREE(p, S_LIST, next->offset, "", parse_if(p, next));
  } else {
    otherwise = continues(p, head, "else") ? parse_body(p) : absent_tree(p);
  }
  p->depth--;
  return TREE(p, S_IF, head->offset, "", cond, then, otherwise);
}

// The first `symbol` outside brackets in the rest of the line, or the line's end.
static const Token *find_outside_brackets(const Token *token, const char *symbol) {
  for (int depth = 0; token->kind >= TOKEN_SYMBOL && (depth || !same(token->symbol, symbol));
       token++)
    if (*token->symbol) depth += !!strchr("([{", *token->symbol) - !!strchr(")]}", *token->symbol);
  return token;
}

static const Syntax *parse_with_items(Parser *p, bool bracketed) {
  const Syntax *context = parse_value(p);
  const Syntax *target = takes(p, "as") ? parse_value(p) : absent_tree(p), *body = NULL;
  enter_nesting(p);
  if (takes(p, ",") && !sees(p, ")")) {
    body = TREE(p, S_LIST, context->offset, "", parse_with_items(p, bracketed));
  } else {
    if (bracketed) expect_symbol(p, ")");
    body = parse_body(p);
  }
  p->depth--;
  return TREE(p, S_WITH, context->offset, "", context, target, body);
}

static const Syntax *parse_definition(Parser *p) {
  const size_t start = p->at->offset;
  Trees decorators = {0}, bases = {0};
  while (takes(p, "@")) {
    PUSH(p->c, &decorators, parse_value(p));
    expect_line_end(p);
  }
  takes(p, "async");
  const size_t offset = p->at->offset;
  const bool is_class = takes(p, "class");
  if (!is_class && !takes(p, "def")) syntax_expected(p, "'def' or 'class' after a decorator");
  const char *name = expect_name(p)->text;
  const Syntax *none = tree_list(p, offset, &bases), *type_params = none, *params = none;
  if (takes(p, "[")) {
    type_params = parse_parameter_list(p, true);
    expect_symbol(p, "]");
  }
  if (!is_class) {
    expect_symbol(p, "(");
    params = parse_parameter_list(p, true);
    if (!takes(p, ")")) syntax_expected(p, "',' or ')'");
  } else if (takes(p, "(")) {
    parse_arguments(p, &bases);
  }
  const Syntax *result = takes(p, "->") ? parse_value(p) : absent_tree(p);
  const Syntax *body = parse_body(p);
  return TREE(p, is_class ? S_CLASS : S_DEF, offset, name, tree_list(p, start, &decorators),
              type_params, params, result, body);
}

// `match` and `case` are ordinary names unless a header follows.
static bool sees_soft_header(const Parser *p) {
  if (!sees_word(p, "match") && !sees_word(p, "case")) return false;
  const Token *colon = find_outside_brackets(p->at, ":");
  return colon->kind == TOKEN_SYMBOL && colon > p->at + 1 &&
         colon < find_outside_brackets(p->at, "=");
}

// Gives NULL unless the line starts a statement with a body.
static const Syntax *parse_statement(Parser *p) {
  const Token *head = p->at;
  if (sees(p, "@") || sees(p, "def") || sees(p, "class")) return parse_definition(p);
  if (takes(p, "if")) return parse_if(p, head);
  if (takes(p, "while")) {
    const Syntax *cond = parse_value(p);
    return TREE(p, S_WHILE, head->offset, "", cond, parse_body(p));
  }
  if (takes(p, "for")) {
    const Syntax *target = parse_targets(p);
    expect_symbol(p, "in");
    const Syntax *iterable = parse_values(p);
    return TREE(p, S_FOR, head->offset, "", target, iterable, parse_body(p));
  }
  if (takes(p, "with")) {
    const Token *closer = sees(p, "(") ? find_outside_brackets(p->at + 1, ")") : NULL;
    return parse_with_items(p, closer && same(closer[1].symbol, ":") && takes(p, "("));
  }
  if (sees(p, "try") || sees(p, "except") || sees(p, "finally") || sees(p, "else") ||
      sees(p, "async") || sees_soft_header(p)) {
    const char *what = sees(p, "else") ? "an 'else' that follows no 'if'" : describe_statement(p);
    p->at = find_outside_brackets(p->at, ":");
    return TREE(p, S_OTHER, head->offset, what, parse_body(p));
  }
  return NULL;
}

const Syntax *parse_file(Ctx *c, const Source *source) {
  Parser p = {.c = c, .source = source, .at = tokenize(c, source, true)};
  Trees body = {0};
  // A paste may be indented as a whole, also below a header that is not.
  while (p.at->kind != TOKEN_END) parse_line(&p, &body);
  return tree_list(&p, 0, &body);
}
