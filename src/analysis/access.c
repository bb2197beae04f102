// Accesses are told apart by running them backward. A *locator* is an expression in an element's
// indices that gives the value of an axis at any point that touches the element: for A[i * 4 + j]
// with j < 4, it is index // 4 for i and index % 4 for j. One is guessed from the strides of one
// access, and then proved of every access by the simplifier.
#include "analysis/access.h"

enum { MOST_AXES = 14 };  // splitting stops here, since each split doubles the work

static Ref without_check(Ctx *c, Ref e, void *unused) {
  (void)c, (void)unused;
  return e->kind == K_INTRIN && e->i == I_CHECKED ? e->kid[0] : e;
}

// A check that fails ends the call, so what is touched after it does not matter.
static Ref indices_of(Ctx *c, Ref access) {
  return rewrite(c, access->kid[LOAD_INDICES], without_check, NULL);
}

static Facts facts_of(Ctx *c, const Sweep *sweep) {
  return nest_facts(c, &(Nest){.vars = sweep->vars, .extents = sweep->extents});
}

// A buffer that is touched is not empty, so no factor of its size is 0.
static bool is_positive_stride(Ctx *c, Ref stride, Ref buffer) {
  if (stride->kind == K_INT) return stride->i > 0;
  return dims_hold(c, EXPR(c, "$0 >= 0", stride)) == YES &&
         divide_exactly(c, product(c, dims_of(buffer)), stride);
}

// `value` is what `coordinate` comes to in the sweep's first access. NULL if there is no guess.
static Ref guess_locator(Ctx *c, const Sweep *sweep, Ref coordinate, Ref value, Ref varying) {
  Ref buffer = sweep->accesses->kid[0]->kid[LOAD_BUFFER], stride = stride_of(c, value, sweep->var);
  if (!stride || is_int(stride, 0) || (value->flags & HAS_LOAD)) return NULL;
  Ref start = simplify_dim(
      c, substitute_all(c, value, sweep->vars, list_repeat(c, i64(c, 0), sweep->vars->n)));
  EACH (var, used_vars(c, LIST(c, start, stride)))
    if (list_find(varying, var) >= 0 || list_find(sweep->vars, var) >= 0) return NULL;
  if (stride->kind == K_INT && stride->i < 0)
    return EXPR(c, "(start - coordinate) // -stride", start, coordinate, stride);
  if (!is_positive_stride(c, stride, buffer)) return NULL;
  Ref period = NULL;  // the next longer stride
  EACH (other, sweep->vars) {
    Ref longer = stride_of(c, value, other);
    if (!longer || estimate(c, longer) <= estimate(c, stride) ||
        !is_positive_stride(c, longer, buffer) ||
        (period && estimate(c, longer) >= estimate(c, period)))
      continue;
    period = longer;
    EACH (var, list_join(c, sweep->vars, varying))
      if (mentions(c, period, var)) return NULL;
  }
  Ref offset = sub(c, coordinate, start);
  return floordiv(c, period ? floormod(c, offset, period) : offset, stride);
}

static bool locates_all(Ctx *c, int n, const Sweep *sweeps, Ref locator, Ref element) {
  for (const Sweep *sweep = sweeps; sweep < sweeps + n; sweep++) {
    Facts facts = facts_of(c, sweep);
    EACH (access, sweep->accesses)
      if (simplify(c, &facts, substitute_all(c, locator, element, indices_of(c, access))) !=
          sweep->var)
        return false;
  }
  return true;
}

// The usual case, which needs no arithmetic.
static bool share_an_index(int n, const Sweep *sweeps) {
  const int dim = list_find(sweeps->accesses->kid[0]->kid[LOAD_INDICES], sweeps->var);
  for (const Sweep *sweep = sweeps; dim >= 0 && sweep < sweeps + n; sweep++)
    EACH (access, sweep->accesses)
      if (access->kid[LOAD_INDICES]->kid[dim] != sweep->var) return false;
  return dim >= 0;
}

static bool have_a_locator(Ctx *c, int n, const Sweep *sweeps, Ref varying) {
  Ref first = sweeps->accesses->kid[0], indices = indices_of(c, first);
  Refs symbols = {0};
  EACH (index, indices) {
    if (index->dtype != I64) return false;
    PUSH(c, &symbols, new_sym(c, "index", I64));
  }
  Ref element = list_of(c, &symbols);
  Facts facts = facts_of(c, sweeps);
  // Equal elements have equal indices, and equal positions in the buffer.
  EACH (coordinate, list_append(c, element, flat_index(c, first->kid[LOAD_BUFFER], element))) {
    Ref value = simplify(c, &facts, substitute_all(c, coordinate, element, indices));
    Ref locator = guess_locator(c, sweeps, coordinate, value, varying);
    if (locator && locates_all(c, n, sweeps, locator, element)) return true;
  }
  return false;
}

// A division of one of the axes that it could be split at; NULL if there is none.
static Ref find_division(Ctx *c, const Sweep *sweep) {
  Ref indices = empty_list(c);
  EACH (access, sweep->accesses) indices = list_join(c, indices, indices_of(c, access));
  EACH (e, list_join(c, find_all(c, indices, K_FLOORMOD), find_all(c, indices, K_FLOORDIV))) {
    const int axis = list_find(sweep->vars, e->kid[LEFT]);
    Ref by = e->kid[RIGHT];
    if (axis >= 0 &&
        (by->kind == K_INT ? by->i > 1 : !!divide_exactly(c, sweep->extents->kid[axis], by)))
      return e;
  }
  return NULL;
}

// Gives the two new axes. They may cover a few points more than the old one, which does no harm.
static Ref split_sweep(Ctx *c, Sweep *sweep, Ref var, Ref size) {
  const int axis = list_find(sweep->vars, var);
  Ref outer = fresh_copy(c, var), inner = fresh_copy(c, var), extent = sweep->extents->kid[axis];
  Ref count = divide_exactly(c, extent, size);
  sweep->vars = list_insert(c, with_kid(c, sweep->vars, axis, inner), axis, outer);
  sweep->extents = list_insert(c, with_kid(c, sweep->extents, axis, size), axis,
                               count ? count : simplify_dim(c, ceildiv(c, extent, size)));
  Facts facts = facts_of(c, sweep);
  Ref joined = add(c, mul(c, outer, size), inner);
  sweep->accesses = simplify(c, &facts, substitute_one(c, sweep->accesses, var, joined));
  sweep->extents = substitute_one(c, sweep->extents, var, joined);
  return LIST(c, outer, inner);
}

// An axis that indices divide is taken as its digits, each of which must be in step.
bool meet_only_in_step(Ctx *c, int n, const Sweep *sweeps, Ref varying) {
  if (share_an_index(n, sweeps) || have_a_locator(c, n, sweeps, varying)) return true;
  Sweep *split = memcpy(NEW(c, Sweep, n), sweeps, n * sizeof *sweeps);
  for (int i = 0; i < n && sweeps[i].vars->n < MOST_AXES; i++) {
    Ref division = find_division(c, &sweeps[i]);
    if (!division) continue;
    if (division->kid[LEFT] != sweeps[i].var) {
      split_sweep(c, &split[i], division->kid[LEFT], division->kid[RIGHT]);
      return meet_only_in_step(c, n, split, varying);
    }
    Ref *digits = NEW(c, Ref, n);
    for (int j = 0; j < n; j++)
      digits[j] = split_sweep(c, &split[j], sweeps[j].var, division->kid[RIGHT]);
    EACH (digit, digits[0]) {
      for (int j = 0; j < n; j++) split[j].var = digits[j]->kid[digit_at];
      const bool single = is_int(split->extents->kid[list_find(split->vars, digit)], 1);
      if (!single && !meet_only_in_step(c, n, split, varying)) return false;
    }
    return true;
  }
  return false;
}

bool touches_apart(Ctx *c, const Nest *n, Ref access, Ref vars) {
  EACH (var, vars)
    if (!is_int(extent_of(n, var), 1) &&
        !meet_only_in_step(c, 1, &(Sweep){LIST(c, access), n->vars, n->extents, var}, NONE))
      return false;
  return true;
}

bool is_indexed_by_axes(Ctx *c, const Nest *n, Ref access) {
  Ref indices = access->kid[LOAD_INDICES];
  int axes = 0;
  EACH (index, indices) {
    const int axis = list_find(n->vars, index);
    Ref extent = axis < 0 ? i64(c, 1) : n->extents->kid[axis];
    if (axis >= n->n_spatial ||
        (axis < 0 ? !is_int(index, 0) : list_find(indices, index) != index_at) ||
        dims_equal(c, extent, dims_of(access->kid[LOAD_BUFFER])->kid[index_at]) != YES)
      return false;
    axes += axis >= 0;
  }
  return axes == n->n_spatial;
}

bool is_dense_over(Ctx *c, const Nest *n, Ref access, Ref vars) {
  Refs extents = {0};
  EACH (var, vars) PUSH(c, &extents, extent_of(n, var));
  Facts facts = nest_facts(c, n);
  return is_int(
      simplify(c, &facts, sub(c, load_position(c, access), ravel(c, list_of(c, &extents), vars))),
      0);
}

// The axes must be the digits of the position, in some order, with nothing added and none left out.
static Ref point_from_digits(Ctx *c, const Nest *n, Ref access, Ref indices) {
  Ref buffer = access->kid[LOAD_BUFFER];
  Facts facts = nest_facts(c, n);
  Ref position = simplify(c, &facts, load_position(c, access)), unexplained = position;
  Ref rest = flat_index(c, buffer, indices), unit = i64(c, 1);
  Ref *digits = NEW(c, Ref, n->n_spatial);
  for (int found = 0; found < n->n_spatial; found++) {
    int axis = 0;
    for (; axis < n->n_spatial; axis++) {
      Ref stride = digits[axis] ? NULL : stride_of(c, position, n->vars->kid[axis]);
      if (stride && dims_equal(c, stride, unit) == YES) break;
    }
    if (axis == n->n_spatial) return NULL;
    digits[axis] = found + 1 == n->n_spatial ? rest : floormod(c, rest, n->extents->kid[axis]);
    rest = floordiv(c, rest, n->extents->kid[axis]);
    unexplained = substitute_one(c, unexplained, n->vars->kid[axis], i64(c, 0));
    unit = mul(c, unit, n->extents->kid[axis]);
  }
  const bool whole = is_int(simplify(c, &facts, unexplained), 0) &&
                     dims_equal(c, unit, product(c, dims_of(buffer))) == YES;
  return whole ? list(c, n->n_spatial, digits) : NULL;
}

Ref point_touching(Ctx *c, const Nest *n, Ref access, Ref indices) {
  if (!is_indexed_by_axes(c, n, access)) return point_from_digits(c, n, access, indices);
  Refs point = {0};
  for (int axis = 0; axis < n->n_spatial; axis++)
    PUSH(c, &point, indices->kid[list_find(access->kid[LOAD_INDICES], n->vars->kid[axis])]);
  return list_of(c, &point);
}

static bool tests_indices(Ref cond) {
  if (cond->kind != K_AND && cond->kind != K_OR && cond->kind != K_NOT)
    return !(cond->flags & HAS_LOAD);
  EACH (part, cond)
    if (tests_indices(part)) return true;
  return false;
}

// An index that does not come from data is in range unless it is checked, or a test of indices
// around it keeps it so: CheckIndices sees to that.
bool is_safe_to_speculate(Ctx *c, Ref cond, Ref arm) {
  EACH (call, find_all(c, arm, K_INTRIN))
    if (call->i == I_CHECKED) return false;
  EACH (access, find_all(c, arm, K_LOAD))
    if (tests_indices(cond) || (access->kid[LOAD_INDICES]->flags & HAS_LOAD)) return false;
  return true;
}
