// What the expression parser and the statement parser share.
#ifndef RELAXC_SYNTAX_PARSER_H
#define RELAXC_SYNTAX_PARSER_H

#include "syntax/token.h"

typedef struct {
  Ctx *c;
  const Source *source;
  const Token *at;
  int depth;
} Parser;
typedef VEC(const Syntax *) Trees;

static inline bool sees(const Parser *p, const char *symbol) {
  return *p->at->symbol == *symbol && same(p->at->symbol, symbol);
}

static inline bool takes(Parser *p, const char *symbol) {
  if (!sees(p, symbol)) return false;
  p->at++;
  return true;
}

_Noreturn void syntax_error(const Parser *p, size_t offset, const char *message);
_Noreturn void syntax_expected(const Parser *p, const char *what);
void expect_symbol(Parser *p, const char *symbol);
const Syntax *expect_name(Parser *p);
void enter_nesting(Parser *p);  // the caller lowers `depth` again

const Syntax *new_tree(Parser *p, SyntaxKind kind, size_t offset, const char *text, int n,
                       const Syntax *const *kids);
#define TREE(p, kind, offset, text, ...)                                                           \
  new_tree(p, kind, offset, text, (int)(sizeof((const Syntax *[]){__VA_ARGS__}) / sizeof(void *)), \
           (const Syntax *[]){__VA_ARGS__})
const Syntax *absent_tree(Parser *p);

const Syntax *parse_value(Parser *p);
const Syntax *parse_values(Parser *p);   // commas make a tuple
const Syntax *parse_targets(Parser *p);  // likewise, but stops before `in`
const Syntax *parse_parameter_list(Parser *p, bool annotated);
void parse_arguments(Parser *p, Trees *into);  // up to and including the ')'

#endif
