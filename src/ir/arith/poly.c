#include "ir/arith/poly.h"

enum { MAX_PRODUCT_TERMS = 64, MAX_DEGREE = 12 };

// a + scale * b. Factors wrap, as the arithmetic that they stand for does.
static int64_t add_scaled(int64_t a, int64_t scale, int64_t b, bool *wrapped) {
  *wrapped |= __builtin_mul_overflow(scale, b, &b);
  *wrapped |= __builtin_add_overflow(a, b, &a);
  return a;
}

Poly term_poly(Ctx *c, int64_t factor, Ref atoms) {
  Poly p = constant_poly(atoms->n ? 0 : factor);
  if (atoms->n && factor) PUSH(c, &p.terms, ((Monomial){factor, atoms}));
  return p;
}

Poly poly_add(Ctx *c, Poly a, int64_t scale, Poly b) {
  Poly sum = {.wrapped = a.wrapped || b.wrapped};
  sum.constant = add_scaled(a.constant, scale, b.constant, &sum.wrapped);
  if (!b.terms.n) sum.terms = a.terms;
  for (int i = 0, j = 0; b.terms.n && (i < a.terms.n || j < b.terms.n);) {
    const int order = i == a.terms.n   ? 1
                      : j == b.terms.n ? -1
                                       : compare(a.terms.at[i].atoms, b.terms.at[j].atoms);
    Monomial term = order <= 0 ? a.terms.at[i++] : (Monomial){0, b.terms.at[j].atoms};
    if (order >= 0)
      term.factor = add_scaled(term.factor, scale, b.terms.at[j++].factor, &sum.wrapped);
    if (term.factor) PUSH(c, &sum.terms, term);
  }
  return sum;
}

static Ref merge_atoms(Ctx *c, Ref a, Ref b) {
  Refs merged = {0};
  for (int i = 0, j = 0; i < a->n || j < b->n;) {
    const bool from_a = j == b->n || (i < a->n && compare(a->kid[i], b->kid[j]) <= 0);
    PUSH(c, &merged, from_a ? a->kid[i++] : b->kid[j++]);
  }
  return list_of(c, &merged);
}

Poly poly_mul(Ctx *c, Poly a, Poly b) {
  Poly result = poly_add(c, constant_poly(0), a.constant, b);
  result = poly_add(c, result, b.constant, without_constant(a));
  for (int i = 0; i < a.terms.n; i++)
    for (int j = 0; j < b.terms.n; j++) {
      Ref atoms = merge_atoms(c, a.terms.at[i].atoms, b.terms.at[j].atoms);
      result = poly_add(c, result, a.terms.at[i].factor, term_poly(c, b.terms.at[j].factor, atoms));
    }
  return result;
}

static int degree(Poly p) {
  int most = 0;
  for (int i = 0; i < p.terms.n; i++) most = MAX(most, p.terms.at[i].atoms->n);
  return most;
}

static Poly expand(Ctx *c, Ref e, int *budget);

// The last `count` summands of the chain a + b - c + ..., which `*chain` then loses. They are added
// by halves, since adding them one by one would copy the terms a quadratic number of times.
static Poly expand_summands(Ctx *c, Ref *chain, int count, int *budget) {
  if (count > 1) {
    const Poly last = expand_summands(c, chain, count / 2, budget);
    return poly_add(c, expand_summands(c, chain, count - count / 2, budget), 1, last);
  }
  Ref e = *chain;
  *chain = e->kid[LEFT];
  const Poly p = expand(c, e->kid[RIGHT], budget);
  return e->kind == K_ADD ? p : poly_add(c, constant_poly(0), -1, p);
}

// Sums that share their parts could take exponential time, so the work is limited.
static Poly expand(Ctx *c, Ref e, int *budget) {
  if (e->kind == K_INT) return constant_poly(e->i);
  int count = 0;
  Ref first = e;
  for (; is_addition(first) && --*budget > 0; first = first->kid[LEFT]) count++;
  if (count) {
    const Poly start = expand(c, first, budget);
    return poly_add(c, start, 1, expand_summands(c, &e, count, budget));
  }
  if (e->kind == K_MUL && --*budget > 0) {
    const Poly a = expand(c, e->kid[LEFT], budget), b = expand(c, e->kid[RIGHT], budget);
    if (a.terms.n * b.terms.n <= MAX_PRODUCT_TERMS && degree(a) + degree(b) <= MAX_DEGREE)
      return poly_mul(c, a, b);
  }
  return term_poly(c, 1, LIST(c, e));
}

Poly poly_of(Ctx *c, Ref e) { return expand(c, e, &(int){1000}); }

static bool subtracts(int64_t factor) { return factor < 0 && factor != INT64_MIN; }

Ref poly_expr(Ctx *c, Poly p, DType dtype) {
  Ref sum = NULL;
  int64_t constant = p.constant;
  for (int minus = 0; minus <= 1; minus++)
    for (int i = 0; i < p.terms.n; i++) {
      const Monomial term = p.terms.at[i];
      if (subtracts(term.factor) != minus) continue;
      Ref e = int_of(c, dtype, 1);
      EACH (atom, term.atoms) e = mul(c, e, atom);
      e = mul(c, e, int_of(c, dtype, minus ? -term.factor : term.factor));
      if (minus && !sum) {
        sum = int_of(c, dtype, constant);
        constant = 0;
      }
      sum = sum ? arith(c, minus ? K_SUB : K_ADD, sum, e) : e;
    }
  if (sum && subtracts(constant)) return sub(c, sum, int_of(c, dtype, -constant));
  return sum ? add(c, sum, int_of(c, dtype, constant)) : int_of(c, dtype, constant);
}

void poly_divide(Ctx *c, Poly p, int64_t factor, Ref atoms, Poly *quotient, Poly *rest) {
  const bool divides_constant = !atoms->n && rt_mod(p.constant, factor) == 0;
  *quotient = constant_poly(divides_constant ? rt_div(p.constant, factor) : 0);
  *rest = constant_poly(divides_constant ? 0 : p.constant);
  quotient->wrapped = rest->wrapped = p.wrapped;
  for (int i = 0; i < p.terms.n; i++) {
    const Monomial term = p.terms.at[i];
    Ref left = rt_mod(term.factor, factor) == 0 ? term.atoms : NULL;
    EACH (atom, atoms) {
      const int at = left ? list_find(left, atom) : -1;
      left = at < 0 ? NULL : list_drop(c, left, at);
    }
    if (left)
      *quotient = poly_add(c, *quotient, 1, term_poly(c, rt_div(term.factor, factor), left));
    else
      PUSH(c, &rest->terms, term);
  }
}

Ref stride_of(Ctx *c, Ref e, Ref var) {
  if (!mentions(c, e, var)) return int_of(c, var->dtype, 0);
  if (!is_index(e)) return NULL;
  Poly stride, rest;
  poly_divide(c, poly_of(c, e), 1, LIST(c, var), &stride, &rest);
  for (int i = 0; i < rest.terms.n; i++)
    if (mentions(c, rest.terms.at[i].atoms, var)) return NULL;
  Ref result = poly_expr(c, stride, e->dtype);
  return mentions(c, result, var) ? NULL : result;
}

// Long division by the term of `b` that has the most atoms.
Ref divide_exactly(Ctx *c, Ref a, Ref b) {
  enum { MAX_STEPS = 8 };
  const Poly divisor = poly_of(c, simplify_dim(c, b));
  Monomial lead = {divisor.constant, empty_list(c)};
  for (int i = 0; i < divisor.terms.n; i++)
    if (divisor.terms.at[i].atoms->n > lead.atoms->n) lead = divisor.terms.at[i];
  Poly left = poly_of(c, simplify_dim(c, a)), result = constant_poly(0);
  for (int step = 0; lead.factor && step < MAX_STEPS; step++) {
    if (!left.terms.n && !left.constant) return poly_expr(c, result, a->dtype);
    Poly quotient, rest;
    poly_divide(c, left, lead.factor, lead.atoms, &quotient, &rest);
    result = poly_add(c, result, 1, quotient);
    left = poly_add(c, left, -1, poly_mul(c, quotient, divisor));
  }
  return NULL;
}
