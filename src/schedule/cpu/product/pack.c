// Recognising matrix products, and laying out their operands for the tile kernels.
//
// A sum of products is a matrix product if one factor does not depend on the axis along which the
// result is contiguous. That factor's rows are read where they lie; the other is packed in panels:
//
//   packed[batch, panel, reduction, lane] = factor[batch, reduction, panel * width + lane], or 0
#include "schedule/cpu/product/product.h"

enum { MIN_DEPTH = 2, FEW_ROWS = 4 };

Ref bytes_in(Ctx *c, Ref e, DType dtype) {
  if (e->kind == K_CAST) return e->kid[0]->dtype == dtype ? e->kid[0] : NULL;
  if (e->kind == K_INT) return int_of(c, dtype, e->i)->i == e->i ? int_of(c, dtype, e->i) : NULL;
  if (e->kind != K_SELECT) return NULL;
  Ref then = bytes_in(c, e->kid[SELECT_THEN], dtype), otherwise = bytes_in(c, last_of(e), dtype);
  return then && otherwise ? select_of(c, e->i, e->kid[SELECT_IF], then, otherwise) : NULL;
}

// The panel width, in vectors, that wastes least on padding and on loads.
static int choose_vectors(Scheduler *s, Ref columns, int lanes, bool bytes) {
  const int usual = s->isa->registers / 8;
  int best = usual;
  double least = INFINITY;
  for (int vectors = usual + 1; vectors > 0 && columns->kind == K_INT; vectors--) {
    const int rows = tile_rows(s->isa, vectors, bytes);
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
  Ref buffer = new_buffer(c, name, value->dtype, extents, "global");
  Nest n = plain_nest(c, name, vars, extents, load(c, buffer, vars), value);
  renew_axes(c, &n);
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

static Ref pack_columns(Scheduler *s, NestList *nests, Nest *n, Ref columns, int axis, bool bytes) {
  Ctx *c = s->c;
  const DType dtype = n->term->dtype;
  const int lanes = lanes_for(s->isa, dtype),
            vectors = choose_vectors(s, n->extents->kid[axis], lanes, bytes);
  Ref count = n->extents->kid[axis], width = i64(c, (int64_t)vectors * lanes),
      batch = axes_in(c, n, columns, axis);
  Ref reduced = reduction_extents(c, n);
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
        place = EXPR(c, "k % group * width + lane", k, group, width, lane);
    column = EXPR(c, "panel * width + place // group", panel, width, place, group);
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
  Product *product = NEW(c, Product, 1);
  *product = (Product){n->vars->kid[axis], vectors, bytes, ahead && closed && inputs.n};
  n->product = product;
  return cast(
      c, dtype,
      load(c, pack.buffer,
           list_join(c, list_pick(c, n->vars, batch), list_repeat(c, i64(c, 0), reduced->n + 2))));
}

// NULL if tiles suit the nest; else what stands in their way.
static const char *find_obstacle(Scheduler *s, const Nest *n) {
  Ctx *c = s->c;
  const DType dtype = n->term->dtype;
  if (dtype != F32 && dtype != F64 && dtype != I32)
    return "tiles sum in float32, float64 or int32; cast the factors to one of those";
  if (!is_int(n->where, 1)) return "a condition leaves out some of the product's results";
  if (!is_sum_of_products(n) || estimate(c, product(c, reduction_extents(c, n))) < MIN_DEPTH)
    return "the sum is too short for tiles";
  const Contraction k = contraction_of(c, n);
  if (k.column < 0 || !(k.factor[ROWS]->flags & k.factor[COLUMNS]->flags & HAS_LOAD))
    return "no factor is the same along the result's rows, so tiles would reuse nothing";
  // Packing at run time pays only if enough rows use what was packed.
  Ref uses = i64(c, 1);
  for (int i = 0; i < n->n_spatial; i++)
    if (!mentions(c, k.factor[COLUMNS], n->vars->kid[i])) uses = mul(c, uses, n->extents->kid[i]);
  if (uses->kind == K_INT && uses->i <= FEW_ROWS && !is_known_ahead(s, k.factor[COLUMNS]))
    return "too few rows to pay for packing at run time; a constant is packed at build time";
  return NULL;
}

// Right because the nest reads no element that it writes, so a factor may be copied beforehand.
static void pack_product(Scheduler *s, NestList *nests, Nest *original) {
  Ctx *c = s->c;
  Nest n = *original;
  join_split_axes(c, &n);
  split_divided_axes(c, &n);
  original->obstacle = find_obstacle(s, &n);
  if (original->obstacle) return;
  const Contraction k = contraction_of(c, &n);
  const DType dtype = n.term->dtype;
  const int axis = k.column;
  Ref rows = k.factor[ROWS], columns = k.factor[COLUMNS];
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
