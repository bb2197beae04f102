// Scalar expressions written as Python text.
#include <ctype.h>
#include <stdlib.h>

#include "ir/core/tables.h"
#include "syntax/syntax.h"

typedef struct {
  Ctx *c;
  const char *text;
  const char *const *names;
  int n;
  const Ref *args;
} Formula;

typedef struct {
  Ref e;
  bool bare;  // a number that has yet to meet a type
} Term;

static Term evaluate(const Formula *f, const Syntax *s);

static _Noreturn void bad_formula(const Formula *f, const Syntax *s) {
  fail(f->c, "internal error: cannot read column %zu of the formula '%s'", s->offset + 1, f->text);
}

static Term look_up(const Formula *f, const Syntax *s) {
  Ctx *c = f->c;
  const long position = s->text[0] == '$' ? strtol(s->text + 1, NULL, 10) : -1;
  Ref found = NULL;
  for (int i = 0; i < f->n; i++) {
    if (i != position && !(f->names && same(f->names[i], s->text))) continue;
    if (found && found != f->args[i]) bad_formula(f, s);
    found = f->args[i];
  }
  if (found) return (Term){found, false};
  if (same(s->text, "True") || same(s->text, "False"))
    return (Term){boolean(c, *s->text == 'T'), false};
  if (same(s->text, "inf")) return (Term){f64(c, INFINITY), true};
  if (same(s->text, "nan")) return (Term){f64(c, NAN), true};
  bad_formula(f, s);
}

// Gives two terms one type, and says whether both are still bare.
static bool meet(Ctx *c, Term *a, Term *b) {
  if (a->bare && !b->bare) a->e = cast(c, b->e->dtype, a->e);
  if (b->bare && !a->bare) b->e = cast(c, a->e->dtype, b->e);
  promote(c, &a->e, &b->e);
  return a->bare && b->bare;
}

static Term combine(Ctx *c, Kind kind, Term a, Term b) {
  const bool bare = meet(c, &a, &b);
  Ref e = arith(c, kind, a.e, b.e);
  return (Term){e, bare && !is_bool(e->dtype)};
}

static Term apply(Ctx *c, Intrinsic id, int n, Term *t) {
  const bool bare = n == 2 ? meet(c, &t[0], &t[1]) : t[0].bare;
  if ((intrinsic_info[id].flags & ROUNDS) && !is_float(t[0].e->dtype)) return t[0];
  if (id == I_POW && !is_float(t[0].e->dtype)) id = I_IPOW;
  return (Term){intrinsic(c, id, n, (Ref[]){t[0].e, t[n - 1].e}), bare};
}

static Term pick(Ctx *c, bool lazy, Term *t) {
  const bool bare = meet(c, &t[1], &t[2]);
  return (Term){(lazy ? if_then_else : choose)(c, t[0].e, t[1].e, t[2].e), bare};
}

static Ref negative(Ctx *c, Ref x) {
  return is_float(x->dtype) ? mul(c, x, number(c, x->dtype, -1))
                            : sub(c, number(c, x->dtype, 0), x);
}

static Ref one_operand(Ctx *c, const char *name, Ref x) {
  DType dtype = x->dtype;
  if (same(name, "-")) return negative(c, x);
  if (same(name, "+")) return x;
  if (same(name, "not")) return negate(c, x);
  if (same(name, "~")) return is_bool(dtype) ? negate(c, x) : INTRIN(c, I_BIT_NOT, x);
  if (same(name, "lowest")) return lowest(c, dtype);
  if (same(name, "highest")) return highest(c, dtype);
  if (same(name, "abs") && is_float(dtype)) return INTRIN(c, I_FABS, x);
  if (same(name, "abs")) return is_signed(dtype) ? max_of(c, x, negative(c, x)) : x;
  if ((same(name, "isinf") || same(name, "isnan")) && !is_float(dtype)) return boolean(c, false);
  if (same(name, "isinf"))
    return arith(c, K_EQ, cast(c, dtype == F64 ? F64 : F32, INTRIN(c, I_FABS, x)),
                 number(c, F32, INFINITY));
  return parse_dtype(name, &dtype) ? cast(c, with_lanes(dtype, dtype_lanes(x->dtype)), x) : NULL;
}

static Term call_by_name(const Formula *f, const Syntax *s, const char *name, int n, Term *t) {
  static const char *const aliases[][2] = {
      {"&", "bitwise_and"}, {"|", "bitwise_or"},   {"^", "bitwise_xor"},
      {"<<", "shift_left"}, {">>", "shift_right"}, {"**", "pow"},
      {"truncdiv", "/"},    {"floordiv", "//"},    {"floormod", "%"}};
  Ctx *c = f->c;
  for (int i = 0; i < COUNT(aliases); i++)
    if (same(name, aliases[i][0])) name = aliases[i][1];
  Ref simple = n == 1 ? one_operand(c, name, t[0].e) : NULL;
  if (simple) return (Term){simple, t[0].bare && s->kind == S_UNARY};
  if (n == 2 && find_binary(name)) return combine(c, find_binary(name), t[0], t[1]);
  if (n == 2 && same(name, "cast")) return (Term){cast(c, t[1].e->dtype, t[0].e), false};
  if (n == 3 && (same(name, "select") || same(name, "if_then_else")))
    return pick(c, *name == 'i', t);
  const int id = find_intrinsic(name);
  if (id < 0 || n < 1 || n > 2) bad_formula(f, s);
  return apply(c, id, n, t);
}

static Term subscript(const Formula *f, const Syntax *s) {
  const Syntax *inside = s->kid[1];
  const bool several = inside->kind == S_TUPLE;
  Refs indices = {0};
  for (int i = 0; i < (several ? inside->n : 1); i++) {
    Ref index = evaluate(f, several ? inside->kid[i] : inside).e;
    push_all(f->c, &indices, index->kind == K_LIST ? index : LIST(f->c, index));
  }
  return (Term){load(f->c, evaluate(f, s->kid[0]).e, list_of(f->c, &indices)), false};
}

static Term evaluate(const Formula *f, const Syntax *s) {
  if (s->kind == S_INT) return (Term){i64(f->c, s->integer), true};
  if (s->kind == S_FLOAT) return (Term){f64(f->c, s->real), true};
  if (s->kind == S_NAME) return look_up(f, s);
  if (s->kind == S_INDEX) return subscript(f, s);
  const int first = s->kind == S_CALL, n = s->n - first;
  Term t[3] = {{NONE, false}, {NONE, false}, {NONE, false}};
  if (n < 1 || n > COUNT(t)) bad_formula(f, s);
  for (int i = 0; i < n; i++) t[i] = evaluate(f, s->kid[first + i]);
  if (s->kind == S_IF_ELSE) return pick(f->c, true, t);
  const char *name = first ? s->kid[0]->text : s->text;
  if (!name) bad_formula(f, s);
  return call_by_name(f, s, name, n, t);
}

Ref formula(Ctx *c, const char *text, const char *const *names, int n, const Ref *args) {
  const Syntax *tree = map_get(&c->tables->formulas, text);
  if (!tree) {
    tree = parse_expression(c, new_source(c, "<formula>", text, strlen(text)));
    tree = map_put(c, &c->tables->formulas, text, keep_syntax(c, tree));
  }
  return evaluate(&(Formula){c, text, names, n, args}, tree).e;
}

// The word that ends each argument of a C call: "a, p->b, f(x, y)" gives "a", "b" and "".
static const char **last_words(Ctx *c, const char *spelling, int n) {
  const char **words = alloc_kept(c, n, sizeof *words), *word = spelling;
  int depth = 0, found = 0;
  for (const char *at = spelling; found < n; at++) {
    depth += (*at == '(' || *at == '{') - (*at == ')' || *at == '}');
    if (!*at || (*at == ',' && !depth)) words[found++] = copy_kept(c, word, at - word);
    if (!isalnum((unsigned char)*at) && *at != '_') word = at + 1;
  }
  return words;
}

Ref spelled_formula(Ctx *c, const char *text, const char *spelling, int n, const Ref *args) {
  const char *const *names = map_get(&c->tables->formula_names, spelling);
  if (!names) names = map_put(c, &c->tables->formula_names, spelling, last_words(c, spelling, n));
  return formula(c, text, names, n, args);
}
