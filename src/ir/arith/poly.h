// Integer expressions as sums of products, the normal form behind simplify() and prove().
#ifndef RELAXC_IR_ARITH_POLY_H
#define RELAXC_IR_ARITH_POLY_H

#include "ir/arith/arith.h"

typedef struct {
  int64_t factor;
  Ref atoms;  // a sorted list of whatever is not a sum or a product; never empty
} Monomial;

typedef struct {
  VEC(Monomial) terms;  // sorted by their atoms
  int64_t constant;
  bool wrapped;  // a factor overflowed, so the value is right only modulo 2^64 and has no bounds
} Poly;

static inline bool is_index(Ref e) { return e->dtype == I64 || e->dtype == I32; }
static inline bool is_addition(Ref e) { return e->kind == K_ADD || e->kind == K_SUB; }
static inline Poly constant_poly(int64_t value) { return (Poly){.constant = value}; }
static inline Poly without_constant(Poly p) { return (Poly){p.terms, 0, p.wrapped}; }
Poly poly_of(Ctx *c, Ref e);
Poly term_poly(Ctx *c, int64_t factor, Ref atoms);
Poly poly_add(Ctx *c, Poly a, int64_t scale, Poly b);  // a + scale * b
Poly poly_mul(Ctx *c, Poly a, Poly b);
Ref poly_expr(Ctx *c, Poly p, DType dtype);
// Splits p into quotient * (factor * atoms) + rest, term by term. `atoms` may be empty.
void poly_divide(Ctx *c, Poly p, int64_t factor, Ref atoms, Poly *quotient, Poly *rest);

Interval poly_bounds(Ctx *c, Facts *facts, Poly p);
bool never_negative(Ctx *c, Facts *facts, Poly p);

#endif
