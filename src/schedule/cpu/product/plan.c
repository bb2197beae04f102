// Choosing a product's rows, the blocks of its reduction, and where its epilogue is applied.
#include "schedule/cpu/product/product.h"

enum {
  SHORT_SUM = 256,     // terms; a longer one hides the trip of its tile through the cache
  LONGEST_SUM = 4096,  // terms that one float32 accumulator takes
  CHEAP_EPILOGUE = 4,  // operations
};

// The size of equal blocks of at most `most` terms, and not many fewer; 0 if there are none.
static int64_t even_block(int64_t terms, int64_t most, int group) {
  for (int64_t parts = (terms + most - 1) / most; parts <= 4 * terms / most; parts++)
    if (terms % (parts * group) == 0) return terms / parts;
  return 0;
}

// Blocks keep a panel from crowding the cache that tiles reread it from, and a long sum accurate.
static void choose_blocks(ProductPlan *p) {
  Ctx *c = p->s->c;
  Nest *n = &p->n;
  Ref extents = reduction_extents(c, n);
  p->terms = simplify(c, &p->s->facts, product(c, extents));
  const bool rereads = bounds_of(c, &p->s->facts, p->rows).hi > p->height;
  const int64_t fitting = p->s->isa->l2_bytes / 4 / (p->width->i * dtype_bytes(p->packed->dtype));
  const int64_t most = rereads && is_static(extents) ? fitting : LONGEST_SUM;
  const bool blocked = is_static(extents) || extents->n > 1
                           ? estimate(c, p->terms) > most
                           : bounds_of(c, &p->s->facts, p->terms).hi > most;
  const bool by_axis = blocked && extents->n > 1;
  p->blocks = by_axis ? extents->kid[0] : i64(c, 1);
  p->block = by_axis ? n->vars->kid[n->n_spatial] : new_sym(c, "block", I64);
  p->depth = p->own_depth = last_of(extents);
  if (blocked && !by_axis) {
    const int64_t even = is_static(extents) ? even_block(p->terms->i, most, p->group) : 0;
    p->depth = i64(c, even ? even : most / p->group * p->group);
    p->blocks = simplify(c, &p->s->facts, max_of(c, ceildiv(c, p->terms, p->depth), i64(c, 1)));
    Ref start = mul(c, p->block, p->depth), k = last_of(n->vars);
    p->own_depth = even ? p->depth : min_of(c, sub(c, p->terms, start), p->depth);
    n->term = substitute_one(c, n->term, k, add(c, start, k));
  }
  assume_range(c, &p->s->facts, p->block, p->blocks);
  p->tap_vars = list_slice(c, n->vars, n->n_spatial + by_axis, n->vars->n - 1);
  p->tap_extents = list_slice(c, n->extents, n->n_spatial + by_axis, n->vars->n - 1);
  p->block_terms = simplify(c, &p->s->facts, mul(c, product(c, p->tap_extents), p->depth));
}

Ref at_row(const ProductPlan *p, Ref e, Ref row) {
  Ctx *c = p->s->c;
  Ref point = unravel(c, list_of(c, &p->row_extents), row);
  return simplify(c, &p->s->facts, substitute_all(c, e, list_of(c, &p->row_vars), point));
}

Ref row_stride(const ProductPlan *p, Ref access) {
  Ctx *c = p->s->c;
  Ref position = at_row(p, load_position(c, access), p->row),
      stride = stride_of(c, position, p->row);
  if (!stride || (position->flags & HAS_LOAD)) return NULL;
  EACH (var, list_insert(c, p->n.vars, 0, p->block))
    if (mentions(c, stride, var)) return NULL;
  return stride;
}

static void count_rows(ProductPlan *p) {
  Ctx *c = p->s->c;
  p->rows = simplify(c, &p->s->facts, product(c, list_of(c, &p->row_extents)));
  p->row = new_counter(p->s, "row", p->rows);
  Ref stride = is_int(p->guard, 1) ? row_stride(p, p->source) : NULL;
  p->advance = stride ? mul(c, stride, i64(c, dtype_bytes(p->source->dtype))) : NULL;
}

// Rows that are uneven only from one line of a picture to the next go line by line.
static void choose_rows(ProductPlan *p) {
  Ctx *c = p->s->c;
  count_rows(p);
  const int last = p->row_vars.n - 1;
  if (p->advance || last < 1 || !p->resident ||
      bounds_of(c, &p->s->facts, p->row_extents.at[last]).hi < 4L * p->height)
    return;
  ProductPlan line = *p;
  line.row_vars = (Refs){&p->row_vars.at[last], 1, 1};
  line.row_extents = (Refs){&p->row_extents.at[last], 1, 1};
  count_rows(&line);
  if (!line.advance) return;
  for (int i = 0; i < last; i++) {
    PUSH(c, &line.batch_vars, p->row_vars.at[i]);
    PUSH(c, &line.batch_extents, p->row_extents.at[i]);
  }
  *p = line;
}

double weight_bytes(const ProductPlan *p) {
  Ctx *c = p->s->c;
  return (double)estimate(c, mul(c, p->terms, p->columns)) * dtype_bytes(p->packed->dtype);
}

// Gives the tiles the nest's value to compute, if that is cheap and reads evenly spaced rows.
static bool fuse_epilogue(ProductPlan *p) {
  Ctx *c = p->s->c;
  const Nest *n = &p->n;
  if (!is_int(p->blocks, 1) || estimate(c, p->terms) > SHORT_SUM * p->group ||
      bounds_of(c, &p->s->facts, p->rows).hi < RESIDENT_ROWS ||
      cost_of(c, substitute_one(c, n->value, n->total, p->packed)) > CHEAP_EPILOGUE)
    return false;
  Ref row = new_sym(c, "row", I64), column = new_sym(c, "column", I64);
  Refs own = {0}, given = {0};
  Map loads = {0};
  EACH (access, find_all(c, n->value, K_LOAD)) {
    Ref stride = row_stride(p, access), across = stride_of(c, load_position(c, access), p->column);
    if (!stride || !across || !(is_int(across, 0) || is_int(across, 1))) return false;
    // Its size is not known there, and no element is out of range.
    Ref buffer = new_buffer(c, "operand", access->dtype, INTS(c, INT32_MAX), "global"),
        step = stride;
    PUSH(c, &own, buffer);
    PUSH(c, &given, access);
    if (!is_int(stride, 0)) {
      PUSH(c, &own, step = new_sym(c, "stride", I64));
      PUSH(c, &given, stride);
    }
    map_put(c, &loads, access,
            load(c, buffer, LIST(c, add(c, mul(c, row, step), mul(c, column, across)))));
  }
  Ref value = substitute(c, n->value, &loads),
      known = list_join(c, LIST(c, n->total, row, column), list_of(c, &own));
  EACH (var, used_vars(c, value))
    if (list_find(known, var) < 0) return false;
  if (!can_vectorize(c, value, column)) return false;
  p->form.value = value;
  p->form.total = n->total;
  p->form.row = row;
  p->form.column = column;
  p->form.operands = list_of(c, &own);
  p->operands = list_of(c, &given);
  return true;
}

static void choose_epilogue(ProductPlan *p) {
  Ctx *c = p->s->c;
  Nest *n = &p->n;
  if (n->init != number(c, n->total->dtype, 0))
    n->value = substitute_one(c, n->value, n->total, add(c, n->total, n->init));
  p->form = (TileForm){n->total->dtype, p->packed->dtype, p->group > 1, .vectors = p->vectors,
                       .repeats = p->advance && bounds_of(c, &p->s->facts, p->rows).hi > p->height};
  p->operands = empty_list(c);
  Ref stride = divide_exactly(c, p->columns, p->width) ? row_stride(p, nest_place(c, n)) : NULL;
  if (stride && (n->value == n->total || fuse_epilogue(p))) p->stride = stride;
}

ProductPlan plan_product(Scheduler *s, Nest nest) {
  Ctx *c = s->c;
  const Product *product_info = nest.product;
  ProductPlan p = {.s = s,
                   .n = nest,
                   .lanes = lanes_for(s->isa, nest.total->dtype),
                   .vectors = product_info->vectors,
                   .height = tile_rows(s->isa, product_info->vectors, product_info->bytes),
                   .group = product_info->bytes ? BYTE_GROUP : 1,
                   .column = product_info->column};
  Nest *n = &p.n;
  flatten_accesses(s, n);
  merge_axes(s, n, n->n_spatial, n->vars->n);
  p.packed = panels_of(n)->kind == K_CAST ? panels_of(n)->kid[0] : panels_of(n);
  p.width = i64(c, (int64_t)p.lanes * p.vectors);
  p.columns = extent_of(n, p.column);
  for (int i = 0; i < n->n_spatial; i++) {
    const bool batch = mentions(c, p.packed, n->vars->kid[i]);
    if (n->vars->kid[i] == p.column) continue;
    PUSH(c, batch ? &p.batch_vars : &p.row_vars, n->vars->kid[i]);
    PUSH(c, batch ? &p.batch_extents : &p.row_extents, n->extents->kid[i]);
  }
  p.rows = simplify(c, &s->facts, product(c, list_of(c, &p.row_extents)));
  choose_blocks(&p);
  p.source = peel_guard(c, p.group > 1 ? bytes_in(c, rows_of(n), U8) : rows_of(n), &p.guard);
  p.resident = weight_bytes(&p) <= s->isa->l2_bytes / 4.0;
  choose_rows(&p);
  choose_epilogue(&p);
  begin_note(s, n, "product");
  add_note(s, "tile", "%dx%d %s", p.height, (int)p.width->i,
           p.group > 1 ? "uint8*int8" : dtype_name(c, n->total->dtype));
  add_note(s, "panels", "%s, packed at %s time", dtype_name(c, p.packed->dtype),
           product_info->ahead ? "build" : "run");
  if (n->value != n->total) add_note(s, "epilogue", p.form.value ? "in registers" : "in the cache");
  if (!is_int(p.blocks, 1)) add_note(s, "sum", "in blocks");
  return p;
}
