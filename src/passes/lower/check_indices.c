// CheckIndices: an index that cannot be proved to lie within its buffer is checked when the kernel
// runs. Operators' own kernels need none of this, so the build runs it before making those.
#include "analysis/nest.h"
#include "passes/pass.h"

typedef struct {
  Facts facts;
  Map values;   // block and let variables -> what they stand for
  Refs slacks;  // what the enclosing conditions say is not negative
} Checker;

static Ref plain_form(Ctx *c, Checker *k, Ref e) {
  Map values = map_copy(c, &k->values);
  return widen_index(c, substitute(c, e, &values));
}

static void assume(Ctx *c, Checker *k, Ref cond, bool holds) {
  if (cond->kind == K_NOT || (cond->kind == K_INTRIN && cond->i == I_LIKELY))
    assume(c, k, cond->kid[0], holds != (cond->kind == K_NOT));
  if (cond->kind == (holds ? K_AND : K_OR))
    EACH (part, cond) assume(c, k, part, holds);
  if (!has_trait(cond, ORDERS) || cond->dtype != BOOL || !is_signed(cond->kid[LEFT]->dtype) ||
      (cond->flags & HAS_LOAD))
    return;
  const bool less = (cond->kind == K_LT || cond->kind == K_LE) == holds,
             strict = (cond->kind == K_LT || cond->kind == K_GT) == holds;
  PUSH(c, &k->slacks,
       EXPR(c, "$0 - $1 - $2", plain_form(c, k, cond->kid[less]),
            plain_form(c, k, cond->kid[!less]), i64(c, strict)));
}

static bool is_natural(Ctx *c, Checker *k, Ref e) {
  bool proved = prove(c, &k->facts, EXPR(c, "$0 >= 0", e));
  for (int i = 0; i < k->slacks.n && !proved; i++)
    proved = prove(c, &k->facts, EXPR(c, "$0 >= $1", e, k->slacks.at[i]));
  return proved;
}

static Ref check_access(Ctx *c, Checker *k, Ref e) {
  Ref indices = e->kid[LOAD_INDICES];
  EACH (index, e->kid[LOAD_INDICES]) {
    if (dtype_lanes(index->dtype) > 1 && index->kind == K_RAMP && !(index->flags & HAS_LOAD))
      continue;
    if (index->kind == K_INTRIN && index->i == I_CHECKED) continue;
    Ref extent = dims_of(e->kid[LOAD_BUFFER])->kid[index_at];
    if (dtype_lanes(index->dtype) == 1) {
      Ref at = plain_form(c, k, index);
      if (is_natural(c, k, at) &&
          is_natural(c, k, EXPR(c, "$0 - 1 - $1", plain_form(c, k, extent), at)))
        continue;
    }
    Ref wide = widen_index(c, index);
    indices =
        with_kid(c, indices, index_at, INTRIN(c, I_CHECKED, wide, cast(c, wide->dtype, extent)));
  }
  return with_kid(c, e, LOAD_INDICES, indices);
}

static Ref check(Ctx *c, Ref e, void *checker);

static Ref check_under(Ctx *c, Checker *k, Ref e, int slot, Ref cond, bool holds) {
  const int mark = k->slacks.n;
  assume(c, k, cond, holds);
  e = with_kid(c, e, slot, check(c, e->kid[slot], k));
  k->slacks.n = mark;
  return e;
}

static void note_variable(Ctx *c, Checker *k, Ref s) {
  if (s->kind == K_FOR) {
    Ref var = new_var(c, "at", prim_type(c, I64)), first = plain_form(c, k, s->kid[FOR_MIN]);
    assume_bounds(c, &k->facts, var, first,
                  EXPR(c, "$0 + $1 - 1", first, plain_form(c, k, s->kid[FOR_EXTENT])));
    map_put(c, &k->values, s->kid[FOR_VAR], cast(c, s->kid[FOR_VAR]->dtype, var));
  } else if (is_signed(last_of(s)->dtype) && dtype_lanes(last_of(s)->dtype) == 1) {
    const bool from_data = s->kid[0]->flags & HAS_LOAD;
    Ref value = from_data ? new_var(c, "data", prim_type(c, I64)) : plain_form(c, k, s->kid[0]);
    map_put(c, &k->values, last_of(s), cast(c, last_of(s)->dtype, value));
  }
}

static Ref check(Ctx *c, Ref e, void *checker) {
  Checker *k = checker;
  if (e->kind == K_FOR || e->kind == K_LET) note_variable(c, k, e);
  EACH (iter, e->kind == K_BLOCK ? e->kid[BLOCK_ITERS] : NONE) note_variable(c, k, iter);
  if (!(e->flags & (HAS_LOAD | HAS_PLACE)) || e->kind == K_REGION) return e;
  if (e->kind == K_IF || (e->kind == K_SELECT && e->i)) {
    e = check_under(c, k, check_under(c, k, e, IF_THEN, e->kid[0], true), IF_ELSE, e->kid[0],
                    false);
    return with_kid(c, e, 0, check(c, e->kid[0], k));
  }
  const int mark = k->slacks.n;
  if (e->kind == K_BLOCK && e->kid[BLOCK_WHERE] != NONE) assume(c, k, e->kid[BLOCK_WHERE], true);
  e = map_kids(c, e, check, k);
  k->slacks.n = mark;
  return e->kind == K_LOAD || e->kind == K_STORE ? check_access(c, k, e) : e;
}

static Ref run(Ctx *c, Ref module, Ref args) {
  (void)args;
  Mod *m = mod_open(c, module);
  for (int i = 0; i < m->names.n; i++) {
    Ref kernel = mod_get(m, m->names.at[i]);
    if (kernel->kind != K_KERNEL || is_finished(kernel)) continue;
    Checker k = {0};
    // A symbol is a size if a buffer's shape has it.
    EACH (param, kernel->kid[KERNEL_PARAMS])
      EACH (sym, param->kind == K_BUFFER ? definable_symbols(c, dims_of(param)) : NONE) {
        Ref size = new_sym(c, "size", I64);
        assume_bounds(c, &k.facts, size, i64(c, 0), NULL);
        if (!map_get(&k.values, sym)) map_put(c, &k.values, sym, cast(c, sym->dtype, size));
      }
    mod_set(m, m->names.at[i],
            with_kid(c, kernel, KERNEL_BODY, check(c, kernel->kid[KERNEL_BODY], &k)));
  }
  return mod_close(m);
}

const Pass check_indices_pass = {
    "CheckIndices", "", "Makes kernels check the indices that cannot be proved to be in range",
    run};
