// Python-like text to a syntax tree. Scripts, pass arguments, operator signatures, formulas and
// JSON all come through here. Nothing is evaluated.
#ifndef RELAXC_SYNTAX_SYNTAX_H
#define RELAXC_SYNTAX_SYNTAX_H

#include "base/base.h"

typedef enum {
  S_ABSENT,   // an optional child that was left out
  S_NAME,     // text; also True, False, None and `$0`
  S_INT,      // integer
  S_FLOAT,    // real
  S_STRING,   // text and size, with escapes resolved
  S_TUPLE,    // items...
  S_LIST,     // items...
  S_DICT,     // key, value, key, value...
  S_ATTR,     // object; text is the attribute
  S_CALL,     // callee, arguments...
  S_KEYWORD,  // value; text is the keyword
  S_INDEX,    // object, subscript (an S_TUPLE when there are several)
  S_SLICE,    // start, stop, step
  S_UNARY,    // operand; text is "-", "+", "~", "not", "*" or "**"
  S_BINARY,   // left, right; text is the operator, such as "//", "<=" or "and"
  S_IF_ELSE,  // condition, value if true, value if false
  S_PARAM,    // annotation, default; text is the name, with any leading "*"
} SyntaxKind;

typedef struct Syntax Syntax;
struct Syntax {
  SyntaxKind kind;
  size_t offset;  // where it starts in its source
  const char *text;
  size_t size;
  int64_t integer;
  double real;
  int n;
  const Syntax **kid;
};

// Trees live in scratch memory; keep_syntax copies one to kept memory.
const Syntax *parse_expression(Ctx *c, const Source *source);
// Parses what stands between a def's parentheses into an S_LIST of S_PARAM.
const Syntax *parse_parameters(Ctx *c, const Source *source);
const Syntax *keep_syntax(Ctx *c, const Syntax *tree);

#endif
