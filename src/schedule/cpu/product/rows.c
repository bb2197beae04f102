// Making a product's rows fit for tiles, which read each as a run in memory of one type. In order
// of preference they stay where they lie, their whole buffer is converted, or they are copied row
// by row.
#include "schedule/cpu/product/pack.h"

// The value that `e` only widens, or `e` itself.
static Ref without_widening(Ctx *c, Ref e) {
  const Guarded g = peel_guard(c, e);
  Ref inner = g.value->kind == K_CAST ? g.value->kid[CAST_VALUE] : NONE;
  if (e->dtype != I32 || !is_integer(inner->dtype) || dtype_bits(inner->dtype) >= dtype_bits(I32))
    return e;
  if (is_int(g.guard, 1)) return inner;
  Ref fill = cast(c, inner->dtype, g.fill);
  return fill->i == g.fill->i ? if_then_else(c, g.guard, inner, fill) : e;
}

static bool runs_along(Ctx *c, const Nest *n, Ref rows, Ref var) {
  const Guarded g = peel_guard(c, rows);
  Facts facts = nest_facts(c, n);
  return g.value->kind == K_LOAD && !mentions(c, g.guard, var) &&
         has_unit_stride(c, simplify(c, &facts, load_position(c, g.value)), var);
}

void order_reduction(Ctx *c, Nest *n) {
  for (int axis = n->vars->n - 1; axis >= n->n_spatial; axis--)
    if (runs_along(c, n, without_widening(c, rows_of(n)), n->vars->kid[axis])) {
      move_axis(c, n, axis, n->vars->n - 1);
      return;
    }
}

static bool lie_end_to_end(Ctx *c, const Nest *n, Ref rows) {
  Ref stride = rows->kind == K_LOAD
                   ? stride_of(c, load_position(c, rows), n->vars->kid[n->n_spatial])
                   : NULL;
  return stride && simplify_dim(c, stride) == last_of(n->extents);
}

static Ref convert_buffer(Packer *p, Ref rows, DType dtype) {
  Ctx *c = p->s->c;
  const Guarded g = peel_guard(c, rows);
  Ref buffer = g.value->kid[LOAD_BUFFER];
  Refs at = {0};
  for (int i = 0; i < rank_of(buffer); i++) PUSH(c, &at, new_sym(c, "i", I64));
  const Nest copy = copying_nest(c, "widened", list_of(c, &at), simplify_dim(c, dims_of(buffer)),
                                 cast(c, dtype, load(c, buffer, list_of(c, &at))));
  add_copy(p, copy);
  Ref converted = load(c, copy.buffer, g.value->kid[LOAD_INDICES]);
  return is_int(g.guard, 1) ? converted
                            : if_then_else(c, g.guard, converted, cast(c, dtype, g.fill));
}

static Ref copy_rows(Packer *p, Ref rows, DType dtype) {
  Ctx *c = p->s->c;
  const Nest *n = &p->n;
  Ref axes = list_join(c, axes_in(c, n, rows, NULL), axis_range(c, n->n_spatial, n->vars->n));
  Ref value = EXPR(c, "$0 if $1 < $2 else 0", cast(c, dtype, rows), last_of(n->vars), p->depth);
  const Nest copy =
      copying_nest(c, "rows", list_pick(c, n->vars, axes), list_pick(c, n->extents, axes), value);
  add_copy(p, copy);
  return load(c, copy.buffer, list_pick(c, n->vars, axes));
}

Ref prepare_rows(Packer *p) {
  Ctx *c = p->s->c;
  const Nest *n = &p->n;
  const Multiplier *m = &p->layout->multiplier;
  Ref rows = without_widening(c, rows_of(n));
  const bool runs = runs_along(c, n, rows, last_of(n->vars)) &&
                    dims_equal(c, p->depth, last_of(n->extents)) == YES &&
                    (!n->scaled || lie_end_to_end(c, n, rows));
  if (!runs)
    rows = copy_rows(p, rows, m->row_dtype);
  else if (rows->dtype != m->row_dtype)
    rows = convert_buffer(p, rows, m->row_dtype);
  return m->dot ? node(c, K_CAST, m->dtype, 0, 1, &rows) : rows;
}
