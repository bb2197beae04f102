// Tokens, between the lexer and the parser.
#ifndef RELAXC_SYNTAX_TOKEN_H
#define RELAXC_SYNTAX_TOKEN_H

#include "syntax/syntax.h"

typedef enum { TOKEN_END, TOKEN_NEWLINE, TOKEN_SYMBOL, TOKEN_LEAF } TokenKind;

// The width of a line's leading space, with a tab as eight columns and as one. Python refuses a
// file whose blocks depend on which it is.
typedef struct {
  int wide, narrow;
} Indent;

typedef struct {
  TokenKind kind;
  Indent indent;  // of its line
  size_t offset;
  const char *symbol;  // punctuation or a reserved word; "" for other tokens
  Syntax *leaf;        // a name, a number or a string
} Token;

// The tokens end with TOKEN_END. Unless `is_file`, line ends are only space, and JSON's `\/` is
// an escape.
const Token *tokenize(Ctx *c, const Source *source, bool is_file);

#endif
