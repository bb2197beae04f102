// Recognising matrix products, and laying out their operands for the tile kernels.
//
// A sum of products is a matrix product if one factor does not depend on the axis along which the
// result is contiguous. That factor's rows are read where they lie; the other is packed in panels.
#include "schedule/common/scheduler.h"

enum { MIN_DEPTH = 2, FEW_ROWS = 4 };

const Product *product_of(const Scheduler *s, const Nest *n) {
  Ref packed = is_sum_of_products(n) ? n->term->kid[RIGHT] : NONE;
  if (packed->kind == K_CAST) packed = packed->kid[0];
  return packed->kind == K_LOAD ? map_get(&s->products, packed->kid[LOAD_BUFFER]) : NULL;
}

Ref peel_guard(Ctx *c, Ref e, Ref *guard) {
  *guard = boolean(c, true);
  for (; e->kind == K_SELECT && last_of(e) == number(c, e->dtype, 0); e = e->kid[SELECT_THEN])
    *guard = both(c, *guard, e->kid[SELECT_IF]);
  return e;
}

Ref bytes_in(Ctx *c, Ref e, DType dtype) {
  if (e->kind == K_CAST) return e->kid[0]->dtype == dtype ? e->kid[0] : NULL;
  if (e->kind == K_INT) return int_of(c, dtype, e->i)->i == e->i ? int_of(c, dtype, e->i) : NULL;
  if (e->kind != K_SELECT) return NULL;
  Ref then = bytes_in(c, e->kid[SELECT_THEN], dtype), otherwise = bytes_in(c, last_of(e), dtype);
  return then && otherwise ? select_of(c, e->i, e->kid[SELECT_IF], then, otherwise) : NULL;
}

// The panel width, in vectors, that wastes least on padding and on loads.
static int choose_vectors(Scheduler *s, Ref columns, int lanes, bool bytes) {
  const int usual = s->target->registers / 8;
  int best = usual;
  double least = INFINITY;
  for (int vectors = usual + 1; vectors > 0 && columns->kind == K_INT; vectors--) {
    const int rows = tile_rows(s->target, vectors, bytes);
    const double padded = ceil((double)columns->i / (vectors * lanes)) * vectors;
    // A wider tile than usual leaves no register spare, so it must save more than a few loads.
    const double cost =
        padded * (1 + 0.25 * (rows + vectors) / (rows * vectors) + 0.03 * (vectors > usual));
    if (cost < least) least = cost, best = vectors;
  }
  return best;
}

static bool is_known_ahead(const Scheduler *s, Ref e) {
  EACH (var, used_vars(s->c, e))
    if (var->kind == K_BUFFER && list_find(s->options->weights, var) < 0) return false;
  return true;
}

// A nest that stores `value` for each point of the axes `vars` in a new buffer.
static Nest copying_nest(Ctx *c, const char *name, Ref vars, Ref extents, Ref value) {
  Ref own = vars;
  EACH (var, vars) own = with_kid(c, own, var_at, fresh_copy(c, var));
  Nest n = {.name = name,
            .pos = c->pos,
            .vars = own,
            .extents = extents,
            .n_spatial = vars->n,
            .total = NONE,
            .init = NONE,
            .term = NONE,
            .where = boolean(c, true),
            .at = own,
            .value = substitute_all(c, value, vars, own)};
  n.buffer = new_buffer(c, name, value->dtype, extents, "global");
  simplify_nest(c, &n);
  return n;
}

// The positions of the spatial axes, other than `skipped`, that `e` mentions.
static Ref axes_in(Ctx *c, const Nest *n, Ref e, int skipped) {
  Refs axes = {0};
  for (int i = 0; i < n->n_spatial; i++)
    if (i != skipped && mentions(c, e, n->vars->kid[i])) PUSH(c, &axes, i64(c, i));
  return list_of(c, &axes);
}

static void add_temp_nest(Scheduler *s, NestList *nests, Nest n) {
  PUSH(s->c, &s->k.temps, n.buffer);
  PUSH(s->c, nests, n);
}

// Makes the last axis of the reduction one along which `rows` is a run in memory, copying if need
// be.
static Ref prepare_rows(Scheduler *s, NestList *nests, Nest *n, Ref rows) {
  Ctx *c = s->c;
  Ref guard = NULL, source = peel_guard(c, rows, &guard);
  Facts facts = nest_facts(c, n);
  for (int axis = n->vars->n - 1; source->kind == K_LOAD && axis >= n->n_spatial; axis--) {
    Ref var = n->vars->kid[axis];
    if (mentions(c, guard, var) ||
        !has_unit_stride(c, simplify(c, &facts, load_position(c, source)), var))
      continue;
    move_axis(c, n, axis, n->vars->n - 1);
    return rows;
  }
  Ref axes = axes_in(c, n, rows, -1);
  for (int axis = n->n_spatial; axis < n->vars->n; axis++)
    axes = list_insert(c, axes, axes->n, i64(c, axis));
  const Nest copy =
      copying_nest(c, "rows", list_pick(c, n->vars, axes), list_pick(c, n->extents, axes), rows);
  add_temp_nest(s, nests, copy);
  return load(c, copy.buffer, list_pick(c, n->vars, axes));
}

static Ref pack_columns(Scheduler *s, NestList *nests, const Nest *n, Ref columns, int axis,
                        bool bytes) {
  Ctx *c = s->c;
  const DType dtype = n->term->dtype;
  const int lanes = lanes_for(s->target, dtype),
            vectors = choose_vectors(s, n->extents->kid[axis], lanes, bytes);
  Ref count = n->extents->kid[axis], width = i64(c, (int64_t)vectors * lanes),
      batch = axes_in(c, n, columns, axis);
  Ref reduced = list_slice(c, n->extents, n->n_spatial, n->vars->n);
  const bool ahead =
      is_known_ahead(s, columns) &&
      is_static(list_join(c, list_pick(c, n->extents, batch), list_insert(c, reduced, 0, count)));
  // Weights stay as small as they came.
  if (ahead && !bytes && columns->kind == K_CAST && !is_bool(columns->kid[0]->dtype) &&
      dtype_bits(columns->kid[0]->dtype) < dtype_bits(dtype))
    columns = columns->kid[0];
  if (ahead && columns->dtype == F32 && s->options->weight_dtype)
    columns = cast(c, s->options->weight_dtype, columns);
  Ref panel = new_sym(c, "panel", I64), lane = new_sym(c, "lane", I64),
      column = add(c, mul(c, panel, width), lane);
  if (bytes) {
    Ref k = last_of(n->vars), group = i64(c, BYTE_GROUP),
        place = EXPR(c, "$0 % $1 * $2 + $3", k, group, width, lane);
    column = EXPR(c, "$0 * $1 + $2 // $3", panel, width, place, group);
    columns = substitute_one(c, columns, k, EXPR(c, "$0 // $1 * $1 + $2 % $1", k, group, lane));
  }
  Ref value = EXPR(c, "$2 if $0 < $1 else 0", column, count,
                   substitute_one(c, columns, n->vars->kid[axis], column));
  Ref vars = list_join(c, list_pick(c, n->vars, batch),
                       list_insert(c, list_slice(c, n->vars, n->n_spatial, n->vars->n), 0, panel));
  Ref extents = list_join(c, list_pick(c, n->extents, batch),
                          list_insert(c, reduced, 0, simplify_dim(c, ceildiv(c, count, width))));
  const Nest pack = copying_nest(c, "packed", list_insert(c, vars, vars->n, lane),
                                 list_insert(c, extents, extents->n, width), value);
  Refs inputs = {0};
  bool closed = true;
  EACH (var, free_vars(c, nest_statement(c, &pack))) {
    closed &= var->kind == K_BUFFER;
    if (var != pack.buffer) PUSH(c, &inputs, var);
  }
  if (ahead && closed && inputs.n)
    PUSH(c, &s->result.packings,
         ((Packing){list_of(c, &inputs), pack.buffer, LIST(c, nest_statement(c, &pack))}));
  else
    add_temp_nest(s, nests, pack);
  map_put(
      c, &s->products, pack.buffer,
      memcpy(NEW(c, Product, 1), &(Product){n->vars->kid[axis], vectors, bytes}, sizeof(Product)));
  return cast(
      c, dtype,
      load(c, pack.buffer,
           list_join(c, list_pick(c, n->vars, batch), list_repeat(c, i64(c, 0), reduced->n + 2))));
}

static void pack_product(Scheduler *s, NestList *nests, Nest *original) {
  Ctx *c = s->c;
  Nest n = *original;
  const DType dtype = n.term->dtype;
  if ((dtype != F32 && dtype != F64 && dtype != I32) || !is_int(n.where, 1)) return;
  split_divided_axes(c, &n);
  const int axis = contiguous_axis(c, &n);
  if (axis < 0 || !is_sum_of_products(&n) || n.n_spatial == n.vars->n) return;
  Ref column = n.vars->kid[axis];
  const int side = mentions(c, n.term->kid[RIGHT], column) ? RIGHT : LEFT;
  Ref rows = n.term->kid[!side], columns = n.term->kid[side];
  if (mentions(c, rows, column) || !(rows->flags & HAS_LOAD) || !(columns->flags & HAS_LOAD))
    return;
  // Packing at run time pays only if enough rows use what was packed.
  Ref uses = i64(c, 1);
  for (int i = 0; i < n.n_spatial; i++)
    if (!mentions(c, columns, n.vars->kid[i])) uses = mul(c, uses, n.extents->kid[i]);
  if (uses->kind == K_INT && uses->i <= FEW_ROWS && !is_known_ahead(s, columns)) return;
  if (estimate(c, product(c, list_slice(c, n.extents, n.n_spatial, n.vars->n))) < MIN_DEPTH) return;
  const bool narrow = dtype == I32 && bytes_in(c, rows, U8) && bytes_in(c, columns, I8);
  Nest grouped = n;
  const int n_nests = nests->n, n_temps = s->k.temps.n;
  Ref row_bytes = narrow ? prepare_rows(s, nests, &grouped, bytes_in(c, rows, U8)) : NULL;
  const bool bytes = narrow && divide_exactly(c, last_of(grouped.extents), i64(c, BYTE_GROUP));
  if (bytes) {
    n = grouped;
    rows = cast(c, dtype, row_bytes);
    columns = bytes_in(c, columns, I8);
  } else {
    nests->n = n_nests;
    s->k.temps.n = n_temps;
    rows = prepare_rows(s, nests, &n, rows);
  }
  n.term = binary(c, K_MUL, rows, pack_columns(s, nests, &n, columns, axis, bytes));
  *original = n;
}

void pack_operands(Scheduler *s) {
  NestList nests = {0};
  for (int i = 0; i < s->k.nests.n; i++) {
    Nest n = s->k.nests.at[i];
    if (is_sum_of_products(&n)) pack_product(s, &nests, &n);
    PUSH(s->c, &nests, n);
  }
  s->k.nests = nests;
}
