// Text to tokens, as forgiving of how a file was saved or pasted as can be without guessing.
#include <stdlib.h>

#include "os/process.h"
#include "syntax/token.h"

typedef struct {
  Ctx *c;
  const Source *source;
  const char *at, *end;  // the text has a NUL at `end`
  bool is_file;
  Indent indent;
  VEC(Token) tokens;
  VEC(const char *) brackets;
} Lexer;

// Longest first.
static const char *const punctuation[] = {
    "**=", "//=", ">>=", "<<=", "...", "**", "//", "<<", ">>", "<=", ">=", "==",
    "!=",  "->",  ":=",  "+=",  "-=",  "*=", "/=", "%=", "&=", "|=", "^=", "@=",
    ",",   "(",   ")",   ".",   "[",   "]",  "=",  ":",  "{",  "}",  "+",  "-",
    "*",   "/",   "%",   "&",   "|",   "^",  "~",  "<",  ">",  "@",  ";"};
static const char *const reserved[] = {
    "and", "as",     "assert", "async", "await",    "break",  "class", "continue",
    "def", "del",    "elif",   "else",  "except",   "for",    "from",  "finally",
    "if",  "global", "import", "in",    "nonlocal", "lambda", "is",    "not",
    "or",  "pass",   "raise",  "try",   "return",   "while",  "with",  "yield"};
// What web pages and editors leave behind: no-break and other spaces, then marks of no width.
static const struct {
  const char *bytes;
  int width;
} odd_spaces[] = {{"\xC2\xA0", 1},     {"\xE2\x80\xAF", 1}, {"\xE2\x80\x89", 1},
                  {"\xE3\x80\x80", 1}, {"\xEF\xBB\xBF", 0}, {"\xE2\x80\x8B", 0},
                  {"\f", 0},           {"\x1A", 0}};

static _Noreturn void reject(const Lexer *l, const char *at, const char *message) {
  fail_at(l->c, pos_at(l->c, l->source, at - l->source->text), "%s", message);
}

static bool is_digit(char ch) { return ch >= '0' && ch <= '9'; }
static bool is_line_end(char ch) { return ch == '\n' || ch == '\r'; }
static bool is_quote(char ch) { return ch == '"' || ch == '\''; }
static int line_end_size(const char *at) { return at[0] == '\r' && at[1] == '\n' ? 2 : 1; }

static int digit_value(char ch) {
  if (is_digit(ch)) return ch - '0';
  const int lower = ch | 32;
  return lower >= 'a' && lower <= 'z' ? lower - 'a' + 10 : 99;
}

static int odd_space_at(const char *at) {
  if (*at >= ' ' && *at <= '~') return -1;
  for (int i = 0; i < COUNT(odd_spaces); i++)
    if (starts_with(at, odd_spaces[i].bytes)) return i;
  return -1;
}

// U+2000 to U+207F: typographic quotes, dashes and the like.
static bool is_typographic(const char *at) {
  return starts_with(at, "\xE2\x80") || starts_with(at, "\xE2\x81") ||
         starts_with(at, "\xE2\x88\x92");
}

static bool is_name_byte(const char *at) {
  if (*at & 0x80) return odd_space_at(at) < 0 && !is_typographic(at);
  return *at == '_' || (*at >= '0' && digit_value(*at) < 36);
}

int utf8_length(const char *text, size_t size) {
  const unsigned char *bytes = (const unsigned char *)text;
  if (bytes[0] < 0x80) return 1;
  const int length = 2 + (bytes[0] >= 0xE0) + (bytes[0] >= 0xF0);
  if (bytes[0] < 0xC2 || bytes[0] > 0xF4 || (size_t)length > size) return 0;
  uint32_t point = bytes[0] & (0x7F >> length);
  for (int i = 1; i < length; i++) {
    if ((bytes[i] & 0xC0) != 0x80) return 0;
    point = point << 6 | (bytes[i] & 0x3F);
  }
  static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  return point >= least[length] && point <= 0x10FFFF && point >> 11 != 0x1B ? length : 0;
}

static const Source *from_utf16(Ctx *c, const Source *source) {
  const bool big = starts_with(source->text, "\xFE\xFF");
  if (!big && !starts_with(source->text, "\xFF\xFE")) return source;
  const unsigned char *bytes = (const unsigned char *)source->text;
  Text text = {0};
  for (size_t i = 2; i + 1 < source->size; i += 2) {
    uint32_t point = bytes[i + big] | bytes[i + !big] << 8;
    const uint32_t next = i + 3 < source->size ? bytes[i + 2 + big] | bytes[i + 2 + !big] << 8 : 0;
    if (is_surrogate_pair(point, next)) {
      point = join_surrogates(point, next);
      i += 2;
    }
    put_utf8(c, &text, point);
  }
  return new_source(c, source->path, text_of(&text), text.n);
}

const Source *decode_source(Ctx *c, const Source *source) {
  source = from_utf16(c, source);
  if (!strstr(source->text, "\x1B[")) return source;
  Text text = {0};
  for (const char *at = source->text; at < source->text + source->size; at++) {
    const char *last = starts_with(at, "\x1B[") ? at + 2 + strspn(at + 2, "0123456789;") : NULL;
    if (last && (*last == 'm' || *last == 'K'))
      at = last;
    else
      put_bytes(c, &text, at, 1);
  }
  return new_source(c, source->path, text_of(&text), text.n);
}

static void add_token(Lexer *l, TokenKind kind, const char *at, const char *symbol, Syntax *leaf) {
  PUSH(l->c, &l->tokens, ((Token){kind, l->indent, at - l->source->text, symbol, leaf}));
}

static Syntax *add_leaf(Lexer *l, SyntaxKind kind, const char *at, const char *text, size_t size) {
  Syntax *leaf = NEW(l->c, Syntax, 1);
  *leaf = (Syntax){.kind = kind, .offset = at - l->source->text, .text = text, .size = size};
  add_token(l, TOKEN_LEAF, at, "", leaf);
  return leaf;
}

// The host program may have set a locale whose decimal mark is a comma.
static double read_real(const Lexer *l, const char *digits) {
  OsLocale *plain = os_new_c_locale();
  if (!plain) fail(l->c, "cannot read numbers without the C locale");
  OsLocale *outer = os_use_locale(plain);
  const double value = strtod(digits, NULL);
  os_use_locale(outer);
  os_free_locale(plain);
  return value;
}

static void skip_digits(Lexer *l, int base, Text *digits) {
  for (; digit_value(*l->at) < base || (*l->at == '_' && digit_value(l->at[1]) < base); l->at++)
    if (*l->at != '_') put_bytes(l->c, digits, l->at, 1);
}

static void lex_number(Lexer *l) {
  const char *start = l->at;
  const int mark = *start == '0' ? start[1] | 32 : 0;
  const int base = mark == 'x' ? 16 : mark == 'o' ? 8 : mark == 'b' ? 2 : 10;
  if (base != 10) l->at += 2;
  Text digits = {0};
  skip_digits(l, base, &digits);
  const size_t whole = digits.n;
  if (base == 10 && *l->at == '.') {
    put_bytes(l->c, &digits, l->at++, 1);
    skip_digits(l, 10, &digits);
  }
  if (base == 10 && (*l->at | 32) == 'e') {
    const int size = 1 + (l->at[1] == '+' || l->at[1] == '-');
    if (is_digit(l->at[size])) {
      put_bytes(l->c, &digits, l->at, size);
      l->at += size;
      skip_digits(l, 10, &digits);
    }
  }
  const bool imaginary = (*l->at | 32) == 'j';
  l->at += imaginary;
  if (!digits.n || is_name_byte(l->at)) reject(l, start, "this number is malformed");
  Syntax *leaf = add_leaf(l, S_INT, start, "", 0);
  uint64_t value = 0;
  bool huge = false;
  for (size_t i = 0; i < whole; i++)
    huge |= __builtin_mul_overflow(value, base, &value) ||
            __builtin_add_overflow(value, digit_value(digits.at[i]), &value);
  if (imaginary || (huge && base != 10)) {
    leaf->kind = S_OTHER;
    leaf->text = imaginary ? "a complex number" : "an integer of more than 64 bits";
  } else if (huge || digits.n > whole) {
    leaf->kind = S_FLOAT;
    leaf->real = read_real(l, digits.at);
  } else {
    if (base == 10 && *start == '0' && value) reject(l, start, "an integer cannot start with 0");
    leaf->integer = (int64_t)value;
    leaf->real = (double)value;
  }
}

// Gives -1 unless there are `count` hexadecimal digits.
static int64_t hex_digits(const char *at, int count) {
  int64_t value = 0;
  for (int i = 0; i < count; i++) {
    if (digit_value(at[i]) >= 16) return -1;
    value = value * 16 + digit_value(at[i]);
  }
  return value;
}

// `l->at` is just past the backslash.
static void lex_escape(Lexer *l, Text *text, bool bytes) {
  static const char letters[] = "ntr\\'\"abfv", meanings[] = "\n\t\r\\'\"\a\b\f\v";
  const char ch = *l->at, *letter = ch ? strchr(letters, ch) : NULL;
  const int count = ch == 'x' ? 2 : bytes ? 0 : ch == 'u' ? 4 : ch == 'U' ? 8 : 0;
  int64_t point = 0;
  if (is_line_end(ch)) {
    l->at += line_end_size(l->at);
    return;
  }
  if (letter || (ch == '/' && !l->is_file)) {
    point = letter ? meanings[letter - letters] : ch;
    l->at++;
  } else if (digit_value(ch) < 8) {
    for (int i = 0; i < 3 && digit_value(*l->at) < 8; i++)
      point = point * 8 + digit_value(*l->at++);
  } else if (count) {
    point = hex_digits(l->at + 1, count);
    if (point < 0 || point > 0x10FFFF) reject(l, l->at - 1, "this escape is malformed");
    l->at += 1 + count;
    if (starts_with(l->at, "\\u") && is_surrogate_pair(point, hex_digits(l->at + 2, 4))) {
      point = join_surrogates(point, hex_digits(l->at + 2, 4));
      l->at += 6;
    }
  } else {
    point = '\\';
  }
  if (bytes)
    put_bytes(l->c, text, &(unsigned char){point}, 1);
  else
    put_utf8(l->c, text, point);
}

// `l->at` is at the quote, and the prefix runs from `start` to there.
static void lex_string(Lexer *l, const char *start) {
  bool raw = false, bytes = false, formatted = false;
  for (const char *at = start; at < l->at; at++) {
    raw |= (*at | 32) == 'r';
    bytes |= (*at | 32) == 'b';
    formatted |= (*at | 32) == 'f';
  }
  const char *quote = l->at;
  const int size = quote[1] == *quote && quote[2] == *quote ? 3 : 1;
  Text text = {0};
  int braces = 0;  // within an f-string's braces, quotes start strings of their own
  for (l->at += size; braces || strncmp(l->at, quote, size) != 0;) {
    const char *from = l->at;
    if (from >= l->end || (size == 1 && !braces && is_line_end(*from)))
      reject(l, start, "this string is never closed");
    if (*from == '\\' && !raw) {
      l->at++;
      lex_escape(l, &text, bytes);
    } else if (is_line_end(*from)) {
      l->at += line_end_size(from);
      put_bytes(l->c, &text, "\n", 1);
    } else {
      if (*from == '\\' && from + 1 < l->end)
        l->at++;
      else if (formatted && !braces && starts_with(from, "{{"))
        l->at++;
      else if (formatted)
        braces += (*from == '{') - (braces && *from == '}');
      l->at++;
      if (!formatted) l->at += strcspn(l->at, "\\\r\n'\"");
      put_bytes(l->c, &text, from, l->at - from);
    }
  }
  l->at += size;
  add_leaf(l, formatted ? S_FORMAT : S_STRING, start, text_of(&text), text.n);
}

static void lex_name(Lexer *l) {
  const char *start = l->at;
  if (*l->at == '$') l->at++;
  while (is_name_byte(l->at)) {
    const int length = utf8_length(l->at, l->end - l->at);
    if (!length) reject(l, l->at, "this is not UTF-8 text; save the file as UTF-8");
    l->at += length;
  }
  const size_t size = l->at - start;
  if (is_quote(*l->at) && size <= 2 && strspn(start, "rRbBfFuU") == size) {
    lex_string(l, start);
    return;
  }
  char *name = memcpy(NEW(l->c, char, size + 1), start, size);
  for (int i = 0; i < COUNT(reserved); i++)
    if (*name == *reserved[i] && same(name, reserved[i])) {
      add_token(l, TOKEN_SYMBOL, start, reserved[i], NULL);
      return;
    }
  add_leaf(l, S_NAME, start, name, size);
}

static void match_bracket(Lexer *l) {
  static const char openers[] = "([{", closers[] = ")]}";
  const char *closer = strchr(closers, *l->at);
  if (strchr(openers, *l->at)) PUSH(l->c, &l->brackets, l->at);
  if (!closer) return;
  if (!l->brackets.n) reject(l, l->at, format(l->c, "this '%c' closes nothing", *closer));
  const char *opener = l->brackets.at[--l->brackets.n];
  if (*opener == openers[closer - closers]) return;
  const Pos opened = pos_at(l->c, l->source, opener - l->source->text);
  reject(l, l->at,
         format(l->c, "this '%c' does not match the '%c' at %s", *closer, *opener,
                describe_pos(l->c, opened)));
}

static void lex_punctuation(Lexer *l) {
  for (int i = 0; i < COUNT(punctuation); i++)
    if (*l->at == *punctuation[i] && starts_with(l->at, punctuation[i])) {
      match_bracket(l);
      add_token(l, TOKEN_SYMBOL, l->at, punctuation[i], NULL);
      l->at += strlen(punctuation[i]);
      return;
    }
  if (is_typographic(l->at))
    reject(l, l->at, "this is a typographic character; use the plain quote, minus or space");
  if (*l->at > ' ' && *l->at <= '~') reject(l, l->at, format(l->c, "unexpected '%c'", *l->at));
  reject(l, l->at, format(l->c, "unexpected byte 0x%02x; is this a text file?", *l->at & 255));
}

static Indent skip_space(Lexer *l) {
  enum { WIDEST = 1 << 24 };
  Indent indent = {0};
  for (;;) {
    const int odd = odd_space_at(l->at);
    if (odd < 0 && *l->at != ' ' && *l->at != '\t') return indent;
    const int width = odd < 0 ? 1 : odd_spaces[odd].width;
    indent.wide = MIN(WIDEST, *l->at == '\t' ? (indent.wide | 7) + 1 : indent.wide + width);
    indent.narrow = MIN(WIDEST, indent.narrow + width);
    l->at += odd < 0 ? 1 : strlen(odd_spaces[odd].bytes);
  }
}

static bool at_line_start(const Lexer *l) {
  return !l->tokens.n || l->tokens.at[l->tokens.n - 1].kind == TOKEN_NEWLINE;
}

// A Markdown fence, or a notebook's `!command` or `%magic`.
static bool at_foreign_line(const Lexer *l) {
  return l->is_file && at_line_start(l) &&
         (starts_with(l->at, "```") || (!l->indent.wide && (*l->at == '!' || *l->at == '%')));
}

static void end_line(Lexer *l) {
  if (l->is_file && !l->brackets.n && !at_line_start(l))
    add_token(l, TOKEN_NEWLINE, l->at, "", NULL);
}

const Token *tokenize(Ctx *c, const Source *source, bool is_file) {
  Lexer l = {.c = c, .source = source, .at = source->text, .is_file = is_file};
  l.end = l.at + source->size;
  for (;;) {
    const Indent indent = skip_space(&l);
    if (at_line_start(&l)) l.indent = indent;
    if (l.at >= l.end) break;
    const char ch = *l.at;
    if (ch == '#' || at_foreign_line(&l)) {
      while (l.at < l.end && !is_line_end(*l.at)) l.at++;
    } else if (is_line_end(ch)) {
      end_line(&l);
      l.at++;
    } else if (ch == '\\' && is_line_end(l.at[1 + strspn(l.at + 1, " \t")])) {
      l.at += 1 + strspn(l.at + 1, " \t");
      l.at += line_end_size(l.at);
    } else if (is_digit(ch) || (ch == '.' && is_digit(l.at[1]))) {
      lex_number(&l);
    } else if (is_quote(ch)) {
      lex_string(&l, l.at);
    } else if (is_name_byte(l.at) || (ch == '$' && !is_file)) {
      lex_name(&l);
    } else {
      lex_punctuation(&l);
    }
  }
  if (l.brackets.n) {
    const char *opener = l.brackets.at[l.brackets.n - 1];
    reject(&l, opener, format(c, "this '%c' is never closed", *opener));
  }
  end_line(&l);
  add_token(&l, TOKEN_END, l.end, "", NULL);
  return l.tokens.at;
}
