#include "analysis/contraction.h"

#include "analysis/access.h"

Ref count_points(Ctx *c, const Nest *n, Ref axes) {
  return simplify_dim(c, product(c, list_pick(c, n->extents, axes)));
}

bool is_sum_of_products(const Nest *n) {
  return !n->statement && n->combiner == K_ADD && n->term->kind == K_MUL &&
         n->term->kid[LEFT] != n->term->kid[RIGHT];
}

Contraction contraction_of(Ctx *c, const Nest *n) {
  const int contiguous = contiguous_axis(c, n);
  const int side = contiguous < 0 || mentions(c, n->term->kid[RIGHT], n->vars->kid[contiguous]);
  Contraction k = {.factor = {[ROWS] = n->term->kid[!side], [COLUMNS] = n->term->kid[side]},
                   .reduced = axis_range(c, n->n_spatial, n->vars->n),
                   .column = -1};
  Refs axes[2] = {{0}}, batch = {0};
  for (int axis = 0; axis < n->n_spatial; axis++) {
    const bool in_rows = mentions(c, k.factor[ROWS], n->vars->kid[axis]),
               in_columns = mentions(c, k.factor[COLUMNS], n->vars->kid[axis]);
    PUSH(c, in_rows == in_columns ? &batch : &axes[in_rows ? ROWS : COLUMNS], i64(c, axis));
    if (axis == contiguous && in_columns && !in_rows) k.column = axis;
  }
  k.axes[ROWS] = list_of(c, &axes[ROWS]);
  k.axes[COLUMNS] = list_of(c, &axes[COLUMNS]);
  k.batch = list_of(c, &batch);
  return k;
}

static bool varies_in_sum(Ctx *c, const Nest *n, Ref e) {
  for (int axis = n->n_spatial; axis < n->vars->n; axis++)
    if (mentions(c, e, n->vars->kid[axis])) return true;
  return false;
}

// Terms of both signs, times infinity or over zero, add up to NaN; their sum does not give that.
static bool is_finite_scale(Ref e, Kind how) {
  return e->kind != K_FLOAT || (isfinite(e->f) && (how == K_MUL || e->f != 0));
}

// Appends the factors of `e` that vary to `varying`, and applies the others to `*scaled`.
static void sort_factors(Ctx *c, const Nest *n, Ref e, Refs *varying, Ref *scaled) {
  if (!varies_in_sum(c, n, e) && is_finite_scale(e, K_MUL)) {
    *scaled = mul(c, *scaled, e);
  } else if (e->kind == K_MUL) {
    EACH (factor, e) sort_factors(c, n, factor, varying, scaled);
  } else if (e->kind == K_DIV && is_float(e->dtype) && !varies_in_sum(c, n, e->kid[RIGHT]) &&
             is_finite_scale(e->kid[RIGHT], K_DIV)) {
    sort_factors(c, n, e->kid[LEFT], varying, scaled);
    *scaled = arith(c, K_DIV, *scaled, e->kid[RIGHT]);
  } else {
    PUSH(c, varying, e);
  }
}

void factor_out_invariants(Ctx *c, Nest *n) {
  if (n->combiner != K_ADD || !may_reorder_terms(n) || n->term->height > MAX_RANK) return;
  Refs varying = {0};
  Ref scaled = n->total, zero = number(c, n->total->dtype, 0);
  sort_factors(c, n, n->term, &varying, &scaled);
  if (varying.n != 2 || scaled == n->total) return;
  // An empty sum is 0 even if a factor is infinite or cannot be read.
  Ref terms = simplify_dim(c, product(c, reduction_extents(c, n)));
  scaled = if_then_else(c, arith(c, K_GT, terms, i64(c, 0)), scaled, zero);
  n->term = binary(c, K_MUL, varying.at[0], varying.at[1]);
  n->value =
      substitute_one(c, n->value, n->total, n->init == zero ? scaled : add(c, n->init, scaled));
  n->init = zero;
}

bool take_as_parts(Ctx *c, Nest *sum, const Nest *products) {
  if (sum->statement || sum->combiner != K_ADD || sum->total->dtype != F32 || sum->scaled ||
      sum->vars->n != sum->n_spatial + 1 || !is_sum_of_products(products) || products->scaled ||
      products->init != number(c, products->init->dtype, 0) || !is_int(products->where, 1))
    return false;
  Ref loads = nest_loads(c, sum, products->buffer);
  if (loads->n != 1 || mentions(c, LIST(c, sum->init, sum->where, sum->value), products->buffer))
    return false;
  Ref access = loads->kid[0];
  const Nest all_steps = plain_nest(c, sum->name, sum->vars, sum->extents, access, NONE);
  Ref point = point_touching(c, products, nest_place(c, products), access->kid[LOAD_INDICES]);
  if (!point || !is_indexed_by_axes(c, &all_steps, access)) return false;
  Ref parts =
      substitute_all(c, nest_parts(c, products), list_slice(c, products->vars, 0, point->n), point);
  sum->part = products->total;
  sum->scaled = substitute_one(c, sum->term, access, parts->kid[PART_VALUE]);
  sum->term = parts->kid[PART_TERM];
  sum->vars = list_join(c, sum->vars, list_slice(c, products->vars, point->n, products->vars->n));
  sum->extents = list_join(c, sum->extents, reduction_extents(c, products));
  simplify_nest(c, sum);
  return true;
}
