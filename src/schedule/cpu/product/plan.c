// Choosing a product's rows, the blocks of its reduction, and where its epilogue is applied.
#include "schedule/cpu/product/product.h"

enum {
  SHORT_SUM = 256,     // terms; a longer one hides the trip of its tile through the cache
  CHEAP_EPILOGUE = 4,  // operations
};

// Makes the first axis of the reduction the one over blocks, if a panel would crowd the cache.
static void choose_blocks(ProductPlan *p) {
  Ctx *c = p->s->c;
  Nest *n = &p->n;
  Ref extents = list_slice(c, n->extents, n->n_spatial, n->vars->n);
  const int64_t limit = p->s->target->l2_bytes / 4 / (p->width->i * dtype_bytes(p->packed->dtype));
  const int64_t length = is_static(extents) ? product(c, extents)->i : 0;
  bool blocked = length > limit && extents->n > 1;
  if (bounds_of(c, &p->s->facts, p->rows).hi <= p->height)
    blocked = false;
  else if (length > limit && extents->n == 1)
    for (int64_t parts = (length + limit - 1) / limit; !blocked && parts <= 4 * length / limit;
         parts++) {
      blocked = length % (parts * p->group) == 0;
      if (blocked) split_axis(c, n, n->n_spatial, i64(c, length / parts));
    }
  p->blocks = blocked ? n->extents->kid[n->n_spatial] : i64(c, 1);
  p->block = blocked ? n->vars->kid[n->n_spatial] : new_sym(c, "block", I64);
  EACH (var, n->vars) assume_range(c, &p->s->facts, var, n->extents->kid[var_at]);
  p->tap_vars = list_slice(c, n->vars, n->n_spatial + blocked, n->vars->n - 1);
  p->tap_extents = list_slice(c, n->extents, n->n_spatial + blocked, n->vars->n - 1);
  p->depth = last_of(n->extents);
  p->length = simplify(c, &p->s->facts, mul(c, product(c, p->tap_extents), p->depth));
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
  EACH (var, p->n.vars)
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

static double count_terms(const ProductPlan *p) {
  Ctx *c = p->s->c;
  return (double)estimate(c, product(c, list_slice(c, p->n.extents, p->n.n_spatial, p->n.vars->n)));
}

double weight_bytes(const ProductPlan *p) {
  return count_terms(p) * (double)estimate(p->s->c, p->columns) * dtype_bytes(p->packed->dtype);
}

// A sum's last bit already depends on its order, so a reciprocal may stand in for a divisor.
static Ref avoid_division(Ctx *c, Ref e, void *total) {
  if (e->kind != K_DIV || e->dtype != F32 || e->kid[RIGHT]->kind != K_FLOAT ||
      !mentions(c, e, total))
    return e;
  Ref reciprocal = EXPR(c, "1 / $0", e->kid[RIGHT]);
  return reciprocal->kind == K_FLOAT && isnormal((float)reciprocal->f)
             ? mul(c, e->kid[LEFT], reciprocal)
             : e;
}

// Gives the tiles the nest's value to compute, if that is cheap and reads evenly spaced rows.
static bool fuse_epilogue(ProductPlan *p) {
  Ctx *c = p->s->c;
  const Nest *n = &p->n;
  if (!is_int(p->blocks, 1) || count_terms(p) > SHORT_SUM * p->group ||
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
  n->value = rewrite(c, n->value, avoid_division, (void *)n->total);
  if (n->init != number(c, n->total->dtype, 0))
    n->value = substitute_one(c, n->value, n->total, add(c, n->total, n->init));
  p->form = (TileForm){n->total->dtype, p->packed->dtype, p->group > 1, .vectors = p->vectors,
                       .repeats = p->advance && bounds_of(c, &p->s->facts, p->rows).hi > p->height};
  p->operands = empty_list(c);
  Ref stride =
      divide_exactly(c, p->columns, p->width) ? row_stride(p, load(c, n->buffer, n->at)) : NULL;
  if (stride && (n->value == n->total || fuse_epilogue(p))) p->stride = stride;
}

ProductPlan plan_product(Scheduler *s, Nest nest) {
  Ctx *c = s->c;
  const Product *product_info = product_of(s, &nest);
  ProductPlan p = {.s = s,
                   .n = nest,
                   .lanes = lanes_for(s->target, nest.total->dtype),
                   .vectors = product_info->vectors,
                   .height = tile_rows(s->target, product_info->vectors, product_info->bytes),
                   .group = product_info->bytes ? BYTE_GROUP : 1,
                   .column = product_info->column};
  Nest *n = &p.n;
  flatten_accesses(s, n);
  merge_axes(s, n, n->n_spatial, n->vars->n);
  p.packed =
      n->term->kid[RIGHT]->kind == K_CAST ? n->term->kid[RIGHT]->kid[0] : n->term->kid[RIGHT];
  p.width = i64(c, (int64_t)p.lanes * p.vectors);
  p.columns = n->extents->kid[list_find(n->vars, p.column)];
  for (int i = 0; i < n->n_spatial; i++) {
    const bool batch = mentions(c, p.packed, n->vars->kid[i]);
    if (n->vars->kid[i] == p.column) continue;
    PUSH(c, batch ? &p.batch_vars : &p.row_vars, n->vars->kid[i]);
    PUSH(c, batch ? &p.batch_extents : &p.row_extents, n->extents->kid[i]);
  }
  p.rows = simplify(c, &s->facts, product(c, list_of(c, &p.row_extents)));
  choose_blocks(&p);
  p.source = peel_guard(c, p.group > 1 ? bytes_in(c, n->term->kid[LEFT], U8) : n->term->kid[LEFT],
                        &p.guard);
  p.resident = weight_bytes(&p) <= s->target->l2_bytes / 4.0;
  choose_rows(&p);
  choose_epilogue(&p);
  return p;
}
