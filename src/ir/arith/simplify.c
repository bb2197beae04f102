// Simplifying scalar expressions.
#include "ir/arith/poly.h"
#include "ir/core/tables.h"

static Ref simplify_step(Ctx *c, Ref e, void *facts);

static bool is_division(Ref e) { return e->kind == K_FLOORDIV || e->kind == K_FLOORMOD; }

static int count_divisions(Poly p) {
  int count = 0;
  for (int i = 0; i < p.terms.n; i++)
    EACH (atom, p.terms.at[i].atoms) count += is_division(atom);
  return count;
}

// Puts x // d * d + x % d back together, by trying x - x // d * d in place of each x % d.
static Poly rejoin(Ctx *c, Facts *facts, Poly p) {
  for (int i = 0; i < p.terms.n && count_divisions(p) > 1; i++)
    EACH (atom, p.terms.at[i].atoms) {
      if (atom->kind != K_FLOORMOD || (atom->flags & HAS_LOAD)) continue;
      Ref x = atom->kid[LEFT], d = atom->kid[RIGHT];
      if (d->kind != K_INT && !facts->sizes) continue;
      Ref whole = mul(c, simplify_step(c, floordiv(c, x, d), facts), d);
      const Poly change = poly_of(c, sub(c, sub(c, x, whole), atom));
      const Poly scale = term_poly(c, p.terms.at[i].factor, list_drop(c, atom_of, atom_at));
      const Poly other = poly_add(c, p, 1, poly_mul(c, scale, change));
      if (count_divisions(other) < count_divisions(p)) return rejoin(c, facts, other);
    }
  return p;
}

static Ref normal_form(Ctx *c, Facts *facts, Ref e) {
  return poly_expr(c, rejoin(c, facts, poly_of(c, e)), e->dtype);
}

static bool at_most(Ctx *c, Facts *facts, Poly a, int64_t gap, Poly b) {  // a + gap <= b
  return never_negative(c, facts, poly_add(c, poly_add(c, b, -1, a), -1, constant_poly(gap)));
}

static bool within(Ctx *c, Facts *facts, Poly p, Poly extent) {
  return never_negative(c, facts, p) && at_most(c, facts, p, 1, extent);
}

static int64_t gcd(int64_t a, int64_t b) { return b ? gcd(b, rt_floormod(a, b)) : a; }

// x // d or x % d, for a constant d > 1 and an x without multiples of it.
static Ref divide_remainder(Ctx *c, Facts *facts, Kind kind, Poly x, Ref divisor) {
  const DType t = divisor->dtype;
  const int64_t d = divisor->i;
  const Interval range = poly_bounds(c, facts, x);
  const int64_t period = rt_floordiv(range.lo, d);
  if (range.lo > INT64_MIN && range.hi < INT64_MAX && period == rt_floordiv(range.hi, d))
    return kind == K_FLOORDIV ? int_of(c, t, period)
                              : poly_expr(c, poly_add(c, x, -period, constant_poly(d)), t);
  // With x = g * high + low, g dividing d and 0 <= low < g, only `high` takes part.
  for (int i = 0; i < x.terms.n; i++) {
    const int64_t g = gcd(x.terms.at[i].factor, d);
    if (g == 1) continue;
    Poly high, low;
    poly_divide(c, without_constant(x), g, empty_list(c), &high, &low);
    high.constant = x.constant / g;
    low.constant = x.constant % g;
    if (!within(c, facts, low, constant_poly(g))) continue;
    Ref part = arith(c, kind, poly_expr(c, high, t), int_of(c, t, d / g));
    if (kind == K_FLOORMOD) part = add(c, mul(c, part, int_of(c, t, g)), poly_expr(c, low, t));
    return simplify_step(c, part, facts);
  }
  Ref inner = x.terms.n == 1 && x.terms.at[0].factor == 1 ? x.terms.at[0].atoms : NONE;
  inner = inner->n == 1 ? inner->kid[0] : NONE;
  const int64_t first =
      inner->kind == kind && last_of(inner)->kind == K_INT ? last_of(inner)->i : 0;
  if (first > 0 && first < INT32_MAX / d && (kind == K_FLOORDIV || first % d == 0)) {
    const int64_t scale = kind == K_FLOORDIV ? first : 1;
    Ref joined = add(c, inner->kid[LEFT], int_of(c, t, x.constant * scale));
    return simplify_step(c, arith(c, kind, joined, int_of(c, t, d * scale)), facts);
  }
  return arith(c, kind, poly_expr(c, x, t), divisor);
}

static Ref simplify_division(Ctx *c, Facts *facts, Ref e) {
  Ref divisor = e->kid[RIGHT];
  const Poly x = poly_of(c, e->kid[LEFT]), d = poly_of(c, divisor);
  Poly quotient = constant_poly(0), rest = x;
  Ref part = NULL;
  if (divisor->kind == K_INT && divisor->i > 1) {
    poly_divide(c, without_constant(x), divisor->i, empty_list(c), &quotient, &rest);
    quotient.constant = rt_floordiv(x.constant, divisor->i);
    rest.constant = rt_floormod(x.constant, divisor->i);
    part = divide_remainder(c, facts, e->kind, rest, divisor);
  } else if (d.terms.n && facts->sizes && never_negative(c, facts, d)) {
    // Nothing is indexed within a size of zero, so it is taken to be positive.
    Poly unused;
    poly_divide(c, x, d.terms.at[0].factor, d.terms.at[0].atoms, &quotient, &unused);
    rest = poly_add(c, x, -1, poly_mul(c, quotient, d));
    if (within(c, facts, rest, d))
      part = e->kind == K_FLOORDIV ? int_of(c, e->dtype, 0) : poly_expr(c, rest, e->dtype);
    else if (rest.terms.n < x.terms.n)
      part = arith(c, e->kind, poly_expr(c, rest, e->dtype), divisor);
  }
  if (!part) return e;
  if (e->kind == K_FLOORMOD) return part;
  return poly_expr(c, poly_add(c, quotient, 1, poly_of(c, part)), e->dtype);
}

// Decides a comparison, a minimum or a maximum where one side is known to be the smaller.
static Ref simplify_order(Ctx *c, Facts *facts, Ref e) {
  const bool swapped = e->kind == K_GT || e->kind == K_GE;
  const Poly a = poly_of(c, e->kid[swapped]), b = poly_of(c, e->kid[!swapped]);
  if (e->kind == K_MIN || e->kind == K_MAX) {
    EACH (side, e)
      if (side == (e->kind == K_MIN ? highest : lowest)(c, e->dtype)) return e->kid[!side_at];
    if (at_most(c, facts, a, 0, b)) return e->kid[e->kind == K_MAX];
    if (at_most(c, facts, b, 0, a)) return e->kid[e->kind == K_MIN];
    const bool swap = e->kid[LEFT]->kind == K_INT ||
                      (e->kid[RIGHT]->kind != K_INT && compare(e->kid[LEFT], e->kid[RIGHT]) > 0);
    return swap ? binary(c, e->kind, e->kid[RIGHT], e->kid[LEFT]) : e;
  }
  if (e->kind == K_EQ || e->kind == K_NE) {
    if (at_most(c, facts, a, 1, b) || at_most(c, facts, b, 1, a))
      return boolean(c, e->kind == K_NE);
    return at_most(c, facts, a, 0, b) && at_most(c, facts, b, 0, a) ? boolean(c, e->kind == K_EQ)
                                                                    : e;
  }
  const bool strict = e->kind == K_LT || e->kind == K_GT;
  if (at_most(c, facts, a, strict, b)) return boolean(c, true);
  return at_most(c, facts, b, !strict, a) ? boolean(c, false) : e;
}

static Ref simplify_binary(Ctx *c, Facts *facts, Ref e) {
  Ref a = e->kid[LEFT], b = e->kid[RIGHT];
  Kind kind = e->kind;
  if ((kind == K_DIV || kind == K_MOD) && is_index(a) && bounds_of(c, facts, a).lo >= 0 &&
      bounds_of(c, facts, b).lo >= 0)
    kind = kind == K_DIV ? K_FLOORDIV : K_FLOORMOD;
  e = arith(c, kind, a, b);
  if (e == a || e == b || !has_trait(e, BINARY) || !is_index(a)) return e;
  // Multiplied out, a product of data would be more work, and no matrix product any longer.
  if (kind == K_MUL && (a->flags & b->flags & HAS_LOAD)) return e;
  if (has_trait(e, POLYNOMIAL)) return normal_form(c, facts, e);
  if ((e->flags & HAS_LOAD) || kind == K_DIV || kind == K_MOD) return e;
  return is_division(e) ? simplify_division(c, facts, e) : simplify_order(c, facts, e);
}

static Ref simplify_intrinsic(Ctx *c, Facts *facts, Ref e) {
  Ref x = e->kid[0], y = last_of(e);
  if (e->i == I_LIKELY) return x;
  if (e->i == I_CHECKED && is_index(x) && !(x->flags & HAS_LOAD) &&
      within(c, facts, poly_of(c, x), poly_of(c, y)))
    return x;
  if (e->i != I_POW || y->kind != K_FLOAT || is_narrow_float(e->dtype)) return e;
  if (y->f == 1 || y->f == 2) return y->f == 1 ? x : mul(c, x, x);
  return y->f == 3 ? mul(c, mul(c, x, x), x) : e;
}

// The chain a + b - c + ... with each summand simplified. Bringing each partial sum to normal form
// as well would cost the square of its length, and the whole sum's does not depend on theirs.
static Ref simplify_summands(Ctx *c, Facts *facts, Ref e) {
  if (!is_addition(e)) return simplify_step(c, e, facts);
  Ref left = simplify_summands(c, facts, e->kid[LEFT]);
  Ref right = simplify_step(c, e->kid[RIGHT], facts);
  return left == e->kid[LEFT] && right == e->kid[RIGHT] ? e : binary(c, e->kind, left, right);
}

static Ref simplify_step(Ctx *c, Ref e, void *arg) {
  Facts *facts = arg;
  if (!e->n || has_trait(e, VARIABLE)) return e;  // a simpler shape would make another variable
  Ref result = map_get(&facts->memo, e);
  if (result) return result;
  if (is_addition(e) && is_addition(e->kid[LEFT]) && is_index(e))
    return map_put(c, &facts->memo, e, normal_form(c, facts, simplify_summands(c, facts, e)));
  result = map_kids(c, e, simplify_step, facts);
  const Ref *kid = result->kid;
  if (has_trait(e, BINARY)) result = simplify_binary(c, facts, result);
  if (e->kind == K_NOT) result = negate(c, kid[0]);
  if (e->kind == K_CAST) result = cast(c, e->dtype, kid[0]);
  if (e->kind == K_SELECT) result = (e->i ? if_then_else : choose)(c, kid[0], kid[1], kid[2]);
  if (e->kind == K_INTRIN && e->n) result = simplify_intrinsic(c, facts, result);
  return map_put(c, &facts->memo, e, result);
}

Ref simplify(Ctx *c, Facts *facts, Ref e) {
  return simplify_step(c, e, facts ? facts : &(Facts){0});
}

bool prove(Ctx *c, Facts *facts, Ref cond) { return is_int(simplify(c, facts, cond), 1); }

Ref simplify_dim(Ctx *c, Ref e) {
  if (!e->n || e->kind == K_SYM) return e;
  Ref known = map_get(&c->tables->simple_dims, e);
  if (known) return known;
  return map_put(c, &c->tables->simple_dims, e, simplify(c, &(Facts){.sizes = true}, e));
}

Verdict dims_hold(Ctx *c, Ref cond) {
  cond = simplify_dim(c, cond);
  return cond->kind != K_INT ? MAYBE : cond->i ? YES : NO;
}

Verdict dims_equal(Ctx *c, Ref a, Ref b) {
  return a == b ? YES : dims_hold(c, arith(c, K_EQ, a, b));
}

Verdict shapes_equal(Ctx *c, Ref a, Ref b) {
  Verdict all = a->n == b->n ? YES : NO;
  for (int i = 0; all != NO && i < a->n; i++) {
    const Verdict one = dims_equal(c, a->kid[i], b->kid[i]);
    all = MIN(all, one);
  }
  return all;
}

Ref widen_index(Ctx *c, Ref e) {
  if (!is_index(e) || (e->flags & HAS_LOAD) || e->height > MAX_RANK)
    return cast(c, with_lanes(I64, dtype_lanes(e->dtype)), e);
  if (e->kind == K_CAST && is_index(e->kid[0])) return widen_index(c, e->kid[0]);
  if (!has_trait(e, BINARY)) return cast(c, I64, e);
  return arith(c, e->kind, widen_index(c, e->kid[LEFT]), widen_index(c, e->kid[RIGHT]));
}
