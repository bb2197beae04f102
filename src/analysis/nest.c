#include "analysis/nest.h"

Nest plain_nest(Ctx *c, const char *name, Ref vars, Ref extents, Ref place, Ref value) {
  return (Nest){.name = name,
                .pos = c->pos,
                .vars = vars,
                .extents = extents,
                .n_spatial = vars->n,
                .total = NONE,
                .init = NONE,
                .term = NONE,
                .where = boolean(c, true),
                .buffer = place->kid[LOAD_BUFFER],
                .at = place->kid[LOAD_INDICES],
                .value = value};
}

Ref nest_statement(Ctx *c, const Nest *n) {
  if (n->statement) return n->statement;
  Ref value = n->combiner ? binary(c, n->combiner, nest_place(c, n), n->term) : n->value;
  return block_nest(
      c, n->name, n->vars, n->extents, n->n_spatial, is_int(n->where, 1) ? NONE : n->where,
      n->combiner ? store(c, n->buffer, n->at, n->init) : NONE, store(c, n->buffer, n->at, value));
}

Ref nest_parts(Ctx *c, const Nest *n) {
  return n->statement
             ? n->statement
             : LIST(c, n->init, n->term, n->where, n->at, n->value, n->scaled ? n->scaled : NONE);
}

void set_nest_parts(Nest *n, Ref parts) {
  n->init = parts->kid[PART_INIT];
  n->term = parts->kid[PART_TERM];
  n->where = parts->kid[PART_WHERE];
  n->at = parts->kid[PART_AT];
  n->value = parts->kid[PART_VALUE];
  if (n->scaled) n->scaled = parts->kid[PART_SCALED];
}

Facts nest_facts(Ctx *c, const Nest *n) {
  Facts facts = {.sizes = true};
  EACH (var, n->vars) assume_range(c, &facts, var, n->extents->kid[var_at]);
  return facts;
}

static void drop_axis(Ctx *c, Nest *n, int axis) {
  n->vars = list_drop(c, n->vars, axis);
  n->extents = list_drop(c, n->extents, axis);
  n->n_spatial -= axis < n->n_spatial;
}

void simplify_nest(Ctx *c, Nest *n) {
  Ref parts = nest_parts(c, n);
  for (int i = n->vars->n - 1; i >= 0; i--) {
    if (!is_int(n->extents->kid[i], 1)) continue;
    parts = substitute_one(c, parts, n->vars->kid[i], i64(c, 0));
    drop_axis(c, n, i);
  }
  Facts facts = nest_facts(c, n);
  set_nest_parts(n, simplify(c, &facts, parts));
}

void renew_axes(Ctx *c, Nest *n) {
  Map fresh = {0};
  EACH (var, n->combiner ? list_append(c, n->vars, n->total) : n->vars)
    map_put(c, &fresh, var, fresh_copy(c, var));
  n->vars = substitute(c, n->vars, &fresh);
  n->total = substitute(c, n->total, &fresh);
  set_nest_parts(n, substitute(c, nest_parts(c, n), &fresh));
}

Ref conjuncts(Ctx *c, Ref cond) {
  if (cond->kind != K_AND) return is_int(cond, 1) ? empty_list(c) : LIST(c, cond);
  return list_join(c, conjuncts(c, cond->kid[LEFT]), conjuncts(c, cond->kid[RIGHT]));
}

// The two run as one if `outer` drops out when `inner` is written as joined - outer * extent.
static bool join_axes(Ctx *c, Nest *n, int outer, int inner) {
  Ref high = n->vars->kid[outer], low = n->vars->kid[inner], size = n->extents->kid[inner];
  Ref joined = fresh_copy(c, high);
  Ref parts = simplify(
      c, &(Facts){0}, substitute_one(c, nest_parts(c, n), low, sub(c, joined, mul(c, high, size))));
  if (mentions(c, parts, high)) return false;
  set_nest_parts(n, parts);
  n->vars = with_kid(c, n->vars, inner, joined);
  n->extents =
      with_kid(c, n->extents, inner, simplify_dim(c, mul(c, n->extents->kid[outer], size)));
  drop_axis(c, n, outer);
  return true;
}

static bool join_two_axes(Ctx *c, Nest *n) {
  // An axis that is a whole index somewhere cannot be part of another, which spares most searches.
  Ref indices = n->at;
  EACH (access, nest_loads(c, n, NULL)) indices = list_join(c, indices, access->kid[LOAD_INDICES]);
  EACH (outer, n->vars)
    EACH (inner, list_find(indices, outer) < 0 ? n->vars : NONE) {
      const bool spatial = outer_at < n->n_spatial;
      if (inner == outer || spatial != (inner_at < n->n_spatial) || list_find(indices, inner) >= 0)
        continue;
      const bool keeps_order = spatial || may_reorder_terms(n) || inner_at == outer_at + 1;
      if (keeps_order && join_axes(c, n, outer_at, inner_at)) return true;
    }
  return false;
}

void join_split_axes(Ctx *c, Nest *n) {
  while (join_two_axes(c, n)) continue;
  Ref rest = boolean(c, true);
  EACH (test, conjuncts(c, n->where)) {
    const bool bounds = test->kind == K_LT && !(test->flags & HAS_LOAD);
    const int axis = bounds ? list_find(n->vars, widen_index(c, test->kid[LEFT])) : -1;
    Ref limit = axis < 0 ? NULL : widen_index(c, test->kid[RIGHT]);
    EACH (var, n->vars) limit = limit && !mentions(c, limit, var) ? limit : NULL;
    if (limit)
      n->extents =
          with_kid(c, n->extents, axis,
                   simplify_dim(c, EXPR(c, "min($0, max($1, 0))", n->extents->kid[axis], limit)));
    else
      rest = both(c, rest, test);
  }
  n->where = rest;
}

void remove_nest(NestList *nests, int at) {
  memmove(&nests->at[at], &nests->at[at + 1], (--nests->n - at) * sizeof(Nest));
}

Ref spatial_extents(Ctx *c, const Nest *n) { return list_slice(c, n->extents, 0, n->n_spatial); }

Ref reduction_extents(Ctx *c, const Nest *n) {
  return list_slice(c, n->extents, n->n_spatial, n->extents->n);
}

Ref nest_loads(Ctx *c, const Nest *n, Ref buffer) {
  Refs loads = {0};
  EACH (e, find_all(c, nest_parts(c, n), K_LOAD))
    if (!buffer || e->kid[LOAD_BUFFER] == buffer) PUSH(c, &loads, e);
  return list_of(c, &loads);
}

Ref nest_place(Ctx *c, const Nest *n) { return load(c, n->buffer, n->at); }

Ref load_position(Ctx *c, Ref e) {
  return flat_index(c, e->kid[LOAD_BUFFER], e->kid[LOAD_INDICES]);
}

Ref store_position(Ctx *c, const Nest *n) { return flat_index(c, n->buffer, n->at); }

bool has_unit_stride(Ctx *c, Ref position, Ref var) {
  Ref stride = stride_of(c, position, var);
  return stride && is_int(stride, 1);
}

int contiguous_axis(Ctx *c, const Nest *n) {
  Facts facts = nest_facts(c, n);
  Ref position = simplify(c, &facts, store_position(c, n));
  for (int axis = n->n_spatial - 1; axis >= 0; axis--)
    if (has_unit_stride(c, position, n->vars->kid[axis])) return axis;
  return -1;
}

// A narrow float's total is rounded so coarsely at each step that the order would show.
bool may_reorder_terms(const Nest *n) { return n->combiner && !is_narrow_float(n->total->dtype); }

// With x - x // d * d for each x % d, the digits of a mixed-radix index cancel however they are
// spelled: x % 12 // 4 becomes x // 4 - x // 12 * 3.
static Ref expand_remainder(Ctx *c, Ref e, void *unused) {
  (void)unused;
  if (e->kind != K_FLOORMOD || e->kid[RIGHT]->kind != K_INT) return e;
  return sub(c, e->kid[LEFT], mul(c, floordiv(c, e->kid[LEFT], e->kid[RIGHT]), e->kid[RIGHT]));
}

static bool is_zero(Ctx *c, Facts *facts, Ref e) {
  enum { TALLEST_EXPANDED = 40 };
  e = simplify(c, facts, e);
  if (e->height <= TALLEST_EXPANDED) e = simplify(c, facts, rewrite(c, e, expand_remainder, NULL));
  return is_int(e, 0);
}

bool is_flat_copy(Ctx *c, const Nests *k) {
  if (k->opaque || k->nests.n != 1 || k->nests.at[0].statement) return false;
  const Nest *n = &k->nests.at[0];
  if (n->value->kind != K_LOAD || !is_int(n->where, 1) || n->value->kid[LOAD_BUFFER] == n->buffer)
    return false;
  Facts facts = nest_facts(c, n);
  Ref count = product(c, n->extents);
  return dims_equal(c, count, product(c, dims_of(n->buffer))) == YES &&
         dims_equal(c, count, product(c, dims_of(n->value->kid[LOAD_BUFFER]))) == YES &&
         is_zero(c, &facts, sub(c, load_position(c, n->value), store_position(c, n)));
}
