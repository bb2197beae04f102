// Python-like text to a syntax tree. Scripts, pass arguments, operator signatures, formulas and
// JSON all come through here. Nothing is evaluated.
#ifndef RELAXC_SYNTAX_SYNTAX_H
#define RELAXC_SYNTAX_SYNTAX_H

#include "base/base.h"

typedef enum {
  S_ABSENT,         // an optional child that was left out
  S_NAME,           // text; also True, False, None and `$0`
  S_INT,            // integer, which wraps from 2**63 on; real has the same value
  S_FLOAT,          // real
  S_STRING,         // text and size, with escapes resolved
  S_TUPLE,          // items...
  S_LIST,           // items...
  S_DICT,           // key, value, key, value...
  S_ATTR,           // object; text is the attribute
  S_CALL,           // callee, arguments...
  S_KEYWORD,        // value; text is the keyword
  S_INDEX,          // object, subscript (an S_TUPLE when there are several)
  S_SLICE,          // start, stop, step
  S_UNARY,          // operand; text is "-", "+", "~", "not", "*" or "**"
  S_BINARY,         // left, right; text is the operator, such as "//", "<=" or "and"
  S_IF_ELSE,        // condition, value if true, value if false
  S_PARAM,          // annotation, default; text is the name, with any leading "*"
  S_FORMAT,         // an f-string; text and size, with its braces as written
  S_LAMBDA,         // list of parameters, value
  S_COMPREHENSION,  // element, clauses...; a clause is an S_FOR or an S_IF with no bodies
  S_OTHER,  // Python that means nothing here; text describes it; lists of the statements within...
  // Statements. A body is an S_LIST, and an expression may stand in it.
  S_ASSIGN,  // value, annotation, targets...; text is "=" or the operator of `+=` and its kin
  S_IMPORT,  // a name; text is the dotted path that it stands for. `import *` has the name "*"
  S_RETURN,  // value
  S_ASSERT,  // condition, message
  S_JUMP,    // text is "pass", "break" or "continue"
  S_IF,      // condition, body, body of else
  S_WHILE,   // condition, body
  S_FOR,     // target, iterable, body
  S_WITH,    // context, target, body; several contexts nest
  S_DEF,     // see the slots below; text is the name
  S_CLASS,   // likewise
} SyntaxKind;
enum { DEF_DECORATORS, DEF_TYPE_PARAMS, DEF_PARAMS, DEF_RESULT, DEF_BODY };

// No tree is taller, so code that walks one may recurse.
enum { MAX_SYNTAX_HEIGHT = 600 };

typedef struct Syntax Syntax;
struct Syntax {
  SyntaxKind kind;
  size_t offset;  // where it starts in its source
  const char *text;
  size_t size;
  int64_t integer;
  double real;
  int n, height;
  const Syntax **kid;
};

#define SYNTAX_BIT(kind) ((uint64_t)1 << (kind))
static inline bool is_control_flow(const Syntax *s) {
  return s->kind == S_IF || s->kind == S_WHILE || s->kind == S_FOR || s->kind == S_WITH;
}
static inline bool is_expression_tree(const Syntax *s) {
  const uint64_t statements = SYNTAX_BIT(S_OTHER) | SYNTAX_BIT(S_ASSIGN) | SYNTAX_BIT(S_IMPORT) |
                              SYNTAX_BIT(S_RETURN) | SYNTAX_BIT(S_ASSERT) | SYNTAX_BIT(S_JUMP) |
                              SYNTAX_BIT(S_DEF) | SYNTAX_BIT(S_CLASS);
  return !(statements & SYNTAX_BIT(s->kind)) && !is_control_flow(s);
}
// A number, a string, or a tuple or list written out.
static inline bool is_display(const Syntax *s) {
  return s->kind == S_INT || s->kind == S_FLOAT || s->kind == S_STRING || s->kind == S_TUPLE ||
         s->kind == S_LIST;
}

// Trees live in scratch memory; keep_syntax copies one to kept memory.
const Syntax *parse_expression(Ctx *c, const Source *source);
// Parses what stands between a def's parentheses into an S_LIST of S_PARAM.
const Syntax *parse_parameters(Ctx *c, const Source *source);
// Parses a whole file into a body.
const Syntax *parse_file(Ctx *c, const Source *source);
const Syntax *keep_syntax(Ctx *c, const Syntax *tree);

// The length of the well-formed UTF-8 character at `text`, or 0.
int utf8_length(const char *text, size_t size);
// The same source in UTF-8, if a byte order mark says that it is UTF-16, and without a terminal's
// colour codes.
const Source *decode_source(Ctx *c, const Source *source);

#endif
