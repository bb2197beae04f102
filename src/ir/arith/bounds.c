// Bounding integer expressions, by constants and by each other.
#include "ir/arith/poly.h"

enum { BUDGET = 2000, PROOF_STEPS = 48 };
static const Interval EVERYTHING = {INT64_MIN, INT64_MAX};

void assume_bounds(Ctx *c, Facts *facts, Ref var, Ref lower, Ref upper) {
  if (lower) map_put(c, &facts->lower, var, cast(c, var->dtype, lower));
  if (upper) map_put(c, &facts->upper, var, cast(c, var->dtype, upper));
  facts->memo = (Map){0};
}

void assume_range(Ctx *c, Facts *facts, Ref var, Ref extent) {
  assume_bounds(c, facts, var, i64(c, 0), sub(c, extent, int_of(c, extent->dtype, 1)));
}

static bool unbounded(int64_t a) { return a == INT64_MIN || a == INT64_MAX; }

// These saturate, and keep "no bound" as it is.
static int64_t add_bound(int64_t a, int64_t b, int64_t none) {
  int64_t sum = 0;
  return unbounded(a) || unbounded(b) || __builtin_add_overflow(a, b, &sum) ? none : sum;
}

static int64_t mul_bound(int64_t a, int64_t b) {
  int64_t result = 0;
  if (a && b && (unbounded(a) || unbounded(b) || __builtin_mul_overflow(a, b, &result)))
    return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
  return result;
}

static Interval add_intervals(Interval a, Interval b) {
  return (Interval){add_bound(a.lo, b.lo, INT64_MIN), add_bound(a.hi, b.hi, INT64_MAX)};
}

static Interval mul_intervals(Interval a, Interval b) {
  const int64_t p = mul_bound(a.lo, b.lo), q = mul_bound(a.lo, b.hi);
  const int64_t r = mul_bound(a.hi, b.lo), s = mul_bound(a.hi, b.hi);
  return (Interval){MIN(MIN(p, q), MIN(r, s)), MAX(MAX(p, q), MAX(r, s))};
}

static Interval range_of_type(DType t) {
  if (is_bool(t)) return (Interval){0, 1};
  if (!is_integer(t) || dtype_bits(t) == 64) return EVERYTHING;
  const int64_t size = (int64_t)1 << dtype_bits(t);
  return is_signed(t) ? (Interval){-size / 2, size / 2 - 1} : (Interval){0, size - 1};
}

static Interval binary_bounds(Kind kind, Interval a, Interval b) {
  const bool floors = kind == K_FLOORDIV || kind == K_FLOORMOD || a.lo >= 0;
  if (kind == K_ADD) return add_intervals(a, b);
  if (kind == K_SUB) return add_intervals(a, mul_intervals(b, (Interval){-1, -1}));
  if (kind == K_MUL) return mul_intervals(a, b);
  if (kind == K_MIN) return (Interval){MIN(a.lo, b.lo), MIN(a.hi, b.hi)};
  if (kind == K_MAX) return (Interval){MAX(a.lo, b.lo), MAX(a.hi, b.hi)};
  if (b.lo < 0 || !floors) return EVERYTHING;
  if (kind == K_FLOORMOD || kind == K_MOD) {
    const int64_t top = unbounded(b.hi) ? b.hi : MAX(b.hi - 1, 0);
    return (Interval){0, a.lo >= 0 ? MIN(a.hi, top) : top};
  }
  if (b.lo != b.hi || b.lo == 0) return (Interval){MIN(a.lo, 0), MAX(a.hi, 0)};
  return (Interval){unbounded(a.lo) ? a.lo : rt_floordiv(a.lo, b.lo),
                    unbounded(a.hi) ? a.hi : rt_floordiv(a.hi, b.lo)};
}

static Interval bound(const Facts *facts, Ref e, int *budget);

static Interval symbol_bounds(const Facts *facts, Ref e, int *budget) {
  Interval result = range_of_type(e->dtype);
  if (!facts) return result;
  Ref lower = map_get(&facts->lower, e), upper = map_get(&facts->upper, e);
  if (facts->sizes && e->dtype == I64 && e->is_size) result.lo = 0;
  if (lower) result.lo = bound(facts, lower, budget).lo;
  if (upper) result.hi = bound(facts, upper, budget).hi;
  // A variable with an empty range is never looked at.
  return (Interval){result.lo, MAX(result.lo, result.hi)};
}

static Interval bound(const Facts *facts, Ref e, int *budget) {
  const Interval type = range_of_type(e->dtype);
  if (e->kind == K_INT && (e->dtype != U64 || e->i >= 0)) return (Interval){e->i, e->i};
  if (!is_integer(e->dtype) || e->dtype == U64 || --*budget < 0) return type;
  Interval result = type;
  if (e->kind == K_SYM) return symbol_bounds(facts, e, budget);
  if (e->kind == K_CAST) result = bound(facts, e->kid[0], budget);
  if (e->kind == K_INTRIN && e->i == I_CHECKED)
    return (Interval){0, MAX(add_bound(bound(facts, e->kid[1], budget).hi, -1, INT64_MAX), 0)};
  if (e->kind == K_INTRIN && e->i == I_THREADS)
    return (Interval){1, MAX(bound(facts, e->kid[0], budget).hi, 1)};
  if (e->kind == K_INTRIN && e->i == I_BIT_AND && last_of(e)->kind == K_INT && last_of(e)->i >= 0)
    return (Interval){0, last_of(e)->i};
  if (e->kind == K_SELECT || has_trait(e, BINARY)) {
    const Interval a = bound(facts, e->kid[e->n - 2], budget), b = bound(facts, last_of(e), budget);
    result = e->kind == K_SELECT ? (Interval){MIN(a.lo, b.lo), MAX(a.hi, b.hi)}
                                 : binary_bounds(e->kind, a, b);
    const bool may_wrap = has_trait(e, POLYNOMIAL) && (e->flags & HAS_LOAD);
    if (may_wrap && (unbounded(result.lo) || unbounded(result.hi))) return type;
  }
  return result.lo < type.lo || result.hi > type.hi ? type : result;
}

Interval bounds_of(Ctx *c, Facts *facts, Ref e) {
  (void)c;
  return bound(facts, e, &(int){BUDGET});
}

Interval poly_bounds(Ctx *c, Facts *facts, Poly p) {
  if (p.wrapped) return EVERYTHING;
  Interval sum = {p.constant, p.constant};
  for (int i = 0; i < p.terms.n; i++) {
    Interval term = {p.terms.at[i].factor, p.terms.at[i].factor};
    EACH (atom, p.terms.at[i].atoms) term = mul_intervals(term, bounds_of(c, facts, atom));
    sum = add_intervals(sum, term);
  }
  return sum;
}

// ---- Proving p >= 0 by replacing one atom after another with its worst case. ----

typedef struct {
  Ctx *c;
  Facts *facts;
  int steps;
} Proof;

static bool holds(Proof *proof, Poly p);

static bool holds_with(Proof *proof, Poly scale, Ref value, Poly rest) {
  Ctx *c = proof->c;
  return value && holds(proof, poly_add(c, rest, 1, poly_mul(c, scale, poly_of(c, value))));
}

// Proves scale * (x // d) + rest >= 0, where `rising` is the sign of `scale`.
static bool holds_for_quotient(Proof *proof, Poly scale, bool rising, Ref atom, Poly rest) {
  Ctx *c = proof->c;
  const Poly d = poly_of(c, atom->kid[RIGHT]), one = constant_poly(1);
  if (poly_bounds(c, proof->facts, d).lo < 0) return false;
  // d * (x // d) lies in [x - d + 1, x], and a multiple of d above -d is not negative.
  Poly x = poly_of(c, atom->kid[LEFT]);
  if (rising) x = poly_add(c, poly_add(c, x, -1, d), 1, one);
  const Poly scaled = poly_add(c, poly_mul(c, scale, x), 1, poly_mul(c, rest, d));
  return holds(proof, poly_add(c, poly_add(c, scaled, 1, d), -1, one));
}

static bool holds_without(Proof *proof, Poly p, Ref atom) {
  Ctx *c = proof->c;
  Poly scale, rest;
  poly_divide(c, p, 1, LIST(c, atom), &scale, &rest);
  const Interval sign = poly_bounds(c, proof->facts, scale);
  if (sign.lo < 0 && sign.hi > 0) return false;
  const bool rising = sign.lo >= 0;
  if (atom->kind == K_FLOORDIV && holds_for_quotient(proof, scale, rising, atom, rest)) return true;
  if (atom->kind == K_MIN || atom->kind == K_MAX || atom->kind == K_SELECT) {
    const bool needs_both = atom->kind == K_SELECT || (atom->kind == K_MIN) == rising;
    if (holds_with(proof, scale, atom->kid[atom->n - 2], rest) != needs_both) return !needs_both;
    return holds_with(proof, scale, last_of(atom), rest);
  }
  Ref worst = NULL;
  if (atom->kind == K_SYM && proof->facts)
    worst = map_get(rising ? &proof->facts->lower : &proof->facts->upper, atom);
  const bool below_right =
      (atom->kind == K_FLOORMOD && bounds_of(c, proof->facts, last_of(atom)).lo >= 0) ||
      (atom->kind == K_INTRIN && atom->i == I_CHECKED);
  if (below_right && !rising) worst = sub(c, last_of(atom), int_of(c, atom->dtype, 1));
  if (worst) return holds_with(proof, scale, worst, rest);
  const Interval range = bounds_of(c, proof->facts, atom);
  const int64_t limit = rising ? range.lo : range.hi;
  return !unbounded(limit) && holds(proof, poly_add(c, rest, limit, scale));
}

static Ref without_cast(Ref e) { return e->kind == K_CAST ? e->kid[CAST_VALUE] : e; }

static bool holds(Proof *proof, Poly p) {
  const Interval range = poly_bounds(proof->c, proof->facts, p);
  if (range.lo >= 0) return true;
  if (range.hi < 0 || p.wrapped || --proof->steps < 0) return false;
  // The greatest atom is compound, or else the variable made last: its bounds name the others.
  Ref last = NULL;
  for (int i = 0; i < p.terms.n; i++) {
    Ref atom = last_of(p.terms.at[i].atoms);
    if (!last || compare(without_cast(atom), without_cast(last)) > 0) last = atom;
  }
  return last && holds_without(proof, p, last);
}

bool never_negative(Ctx *c, Facts *facts, Poly p) {
  return holds(&(Proof){c, facts, PROOF_STEPS}, p);
}

static double guess(Ref e, int *budget) {
  enum { TYPICAL_SIZE = 64 };
  if (e->kind == K_INT) return (double)e->i;
  if (--*budget < 0) return TYPICAL_SIZE;
  if (e->kind == K_CAST || e->kind == K_SELECT) return guess(last_of(e), budget);
  if (!has_trait(e, BINARY)) return TYPICAL_SIZE;
  const double a = guess(e->kid[LEFT], budget), b = guess(e->kid[RIGHT], budget);
  if (e->kind == K_ADD || e->kind == K_SUB) return e->kind == K_ADD ? a + b : a - b;
  if (e->kind == K_MIN || e->kind == K_MAX) return e->kind == K_MIN ? fmin(a, b) : fmax(a, b);
  if (e->kind == K_DIV || e->kind == K_FLOORDIV) return fmax(floor(a / fmax(b, 1)), 1);
  return e->kind == K_MUL ? a * b : b;
}

int64_t estimate(Ctx *c, Ref e) {
  (void)c;
  return rt_to_int(guess(e, &(int){BUDGET}), 48);
}
