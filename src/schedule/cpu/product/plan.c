// Choosing a product's rows, the blocks of its reduction, and where its epilogue is applied.
#include "schedule/cpu/product/product.h"

enum {
  SHORT_SUM = 256,     // terms; a longer one hides the trip of its tile through the cache
  LONGEST_SUM = 4096,  // terms that one float32 accumulator takes
  CHEAP_EPILOGUE = 4,  // operations
  REQUANTIZING = 19,   // ... or, to give bytes, those of two roundings and a residual between them
};

Ref panel_bytes(const ProductPlan *p, Ref terms) {
  Ctx *c = p->s->c;
  Ref elements = floordiv(c, mul(c, terms, p->width), i64(c, p->form.multiplier.fields));
  return mul(c, elements, i64(c, dtype_bytes(p->packed->dtype)));
}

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
  const Multiplier *m = &p->form.multiplier;
  const int unit = terms_per_load(m);
  const int64_t fitting = p->s->isa->l2_bytes / 4 / panel_bytes(p, i64(c, unit))->i * unit;
  const int64_t most = rereads && is_static(extents) ? fitting
                       : is_float(m->dtype)          ? LONGEST_SUM
                                                     : INT64_MAX;
  const bool has_short_parts = n->scaled && last_of(extents)->i < SHORT_SUM;
  const bool blocked = has_short_parts ? false
                       : is_static(extents) || extents->n > 1
                           ? estimate(c, p->terms) > most
                           : bounds_of(c, &p->s->facts, p->terms).hi > most;
  const bool by_axis = blocked && extents->n > 1;
  p->blocks = by_axis ? extents->kid[0] : i64(c, 1);
  p->block = by_axis ? n->vars->kid[n->n_spatial] : new_sym(c, "block", I64);
  p->depth = p->own_depth = last_of(extents);
  if (blocked && !by_axis) {
    const int64_t even = is_static(extents) ? even_block(p->terms->i, most, unit) : 0;
    p->depth = i64(c, even ? even : most / unit * unit);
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
  return (double)estimate(c, mul(c, p->terms, p->columns)) * dtype_bytes(p->packed->dtype) /
         p->form.multiplier.fields;
}

// Rewrites one of the nest's formulas in the tiles' own terms, with an operand for each load. NULL
// if it reads what is not evenly spaced, or needs another variable.
static Ref for_tiles(ProductPlan *p, Ref formula) {
  Ctx *c = p->s->c;
  const TileForm *f = &p->form;
  Ref tap = p->n.scaled && p->tap_vars->n ? p->tap_vars->kid[0] : NULL;
  Ref panel = new_sym(c, "panel", I64), lane = new_counter(p->s, "lane", p->width);
  Refs own = {0}, given = {0};
  Map loads = {0};
  EACH (access, find_all(c, formula, K_LOAD)) {
    Ref position = simplify(c, &p->s->facts,
                            substitute_one(c, load_position(c, access), p->column,
                                           add(c, mul(c, panel, p->width), lane)));
    Ref across = stride_of(c, position, lane), down = row_stride(p, access);
    Ref onward = tap ? stride_of(c, position, tap) : i64(c, 0);
    if (!down || !onward || !across || !(is_int(across, 0) || is_int(across, 1))) return NULL;
    // Its size is not known there, and no element is out of range.
    Ref buffer = new_buffer(c, "operand", access->dtype, INTS(c, INT32_MAX), "global");
    PUSH(c, &own, buffer);
    PUSH(c, &given, tap ? substitute_one(c, access, tap, i64(c, 0)) : access);
    if (!is_int(down, 0)) {
      PUSH(c, &given, down);
      PUSH(c, &own, down = new_sym(c, "stride", I64));
    }
    map_put(c, &loads, access,
            EXPR(c, "buffer[row * down + tap * onward + column * across]", buffer, f->row, down,
                 f->tap, onward, f->column, across));
  }
  formula = substitute(c, formula, &loads);
  Ref known = list_join(c, LIST(c, f->row, f->column, f->tap, f->code, f->part, f->total),
                        list_of(c, &own));
  EACH (var, used_vars(c, formula))
    if (list_find(known, var) < 0) return NULL;
  if (!can_vectorize(c, formula, f->column)) return NULL;
  push_all(c, &p->own_operands, list_of(c, &own));
  push_all(c, &p->operands, list_of(c, &given));
  return formula;
}

// Each quantized layer has scales and zero points of its own. As operands, they let layers share
// their tiles. A zero point stays an integer, which the emitter's rounding looks for.
static Ref as_operand(Ctx *c, Ref e, void *plan) {
  ProductPlan *p = plan;
  Ref literal = e->kind == K_ADD || e->kind == K_MUL ? e->kid[RIGHT] : NONE;
  if (literal->kind != K_FLOAT || literal->f == 0) return e;
  Ref whole = cast(c, I16, literal), given = (double)whole->i == literal->f ? whole : literal;
  Ref own = new_var(c, "constant", prim_type(c, given->dtype));
  PUSH(c, &p->own_operands, own);
  PUSH(c, &p->operands, given);
  return with_kid(c, e, RIGHT, cast(c, e->dtype, own));
}

// Gives the tiles the nest's value to compute, if that is cheap and the sums are short.
static bool fuse_epilogue(ProductPlan *p) {
  Ctx *c = p->s->c;
  const Nest *n = &p->n;
  if (n->scaled || !is_int(p->blocks, 1) ||
      estimate(c, p->terms) > SHORT_SUM * p->form.multiplier.group ||
      bounds_of(c, &p->s->facts, p->rows).hi < RESIDENT_ROWS ||
      cost_of(c, substitute_one(c, n->value, n->total, cast(c, n->total->dtype, p->packed))) >
          (dtype_bits(n->value->dtype) == 8 ? REQUANTIZING : CHEAP_EPILOGUE))
    return false;
  Ref value = for_tiles(p, n->value);
  if (value)
    p->form.value = dtype_bits(value->dtype) == 8 ? rewrite(c, value, as_operand, p) : value;
  return value;
}

static void choose_form(ProductPlan *p) {
  Ctx *c = p->s->c;
  Nest *n = &p->n;
  TileForm *f = &p->form;
  f->repeats = p->advance && bounds_of(c, &p->s->facts, p->rows).hi > p->height;
  f->row = new_sym(c, "row", I64);
  f->column = new_sym(c, "column", I64);
  f->tap = new_sym(c, "tap", I64);
  f->code = new_var(c, "code", prim_type(c, f->multiplier.fields > 1 ? I32 : p->packed->dtype));
  f->part = n->scaled ? n->part : new_var(c, "part", prim_type(c, n->term->dtype));
  f->value = f->total = n->total;
  // A field arrives as a word, and is converted straight from that.
  Map codes = {0};
  map_put(c, &codes, p->packed, cast(c, p->packed->dtype, f->code));
  EACH (e, find_all(c, panels_of(n), K_CAST))
    if (e->kid[CAST_VALUE] == p->packed) map_put(c, &codes, e, cast(c, e->dtype, f->code));
  f->decoded = for_tiles(p, substitute(c, panels_of(n), &codes));
  if (n->scaled) {
    f->scaled = for_tiles(p, n->scaled);
    f->part_depth = p->depth->i / terms_per_load(&f->multiplier);
  }
  if (!f->decoded || (n->scaled && !f->scaled))
    fail(c, "internal error: tiles cannot read what was packed for them");
  if (n->init != number(c, n->total->dtype, 0))
    n->value = substitute_one(c, n->value, n->total, add(c, n->total, n->init));
  Ref stride = divide_exactly(c, p->columns, p->width) ? row_stride(p, nest_place(c, n)) : NULL;
  if (stride && (n->value == n->total || fuse_epilogue(p))) p->stride = stride;
  f->operands = list_of(c, &p->own_operands);
}

static void describe_plan(const ProductPlan *p) {
  Scheduler *s = p->s;
  const Nest *n = &p->n;
  const Multiplier *m = &p->form.multiplier;
  begin_note(s, n, "product");
  add_note(s, "tile", "%dx%d %s", p->height, (int)p->width->i, describe_multiplier(s->c, m));
  add_note(s, "panels", "%s, packed at %s time", describe_storage(s->c, m),
           n->product->ahead ? "build" : "run");
  if (n->scaled) add_note(s, "scales", "for each %d terms", (int)p->depth->i);
  if (can_expand(s->c, &p->form)) add_note(s, "codes", "expanded once for many rows");
  if (n->value != n->total)
    add_note(s, "epilogue", p->form.value != p->form.total ? "in registers" : "in the cache");
  if (!is_int(p->blocks, 1)) add_note(s, "sum", "in blocks");
}

ProductPlan plan_product(Scheduler *s, Nest nest) {
  Ctx *c = s->c;
  const Product *layout = nest.product;
  ProductPlan p = {.s = s,
                   .n = nest,
                   .lanes = lanes_for(s->isa, nest.term->dtype),
                   .vectors = layout->vectors,
                   .height = tile_rows(s->isa, &layout->multiplier, layout->vectors),
                   .column = layout->column,
                   .form = {layout->multiplier, .vectors = layout->vectors}};
  Nest *n = &p.n;
  flatten_accesses(s, n);
  if (!n->scaled) merge_axes(s, n, n->n_spatial, n->vars->n);
  EACH (access, find_all(c, panels_of(n), K_LOAD))
    if (!mentions(c, access, p.column)) p.packed = access;
  p.width = i64(c, (int64_t)p.lanes * p.vectors);
  p.columns = extent_of(n, p.column);
  for (int i = 0; i < n->n_spatial; i++) {
    if (n->vars->kid[i] == p.column) continue;
    const bool batch = mentions(c, panels_of(n), n->vars->kid[i]);
    PUSH(c, batch ? &p.batch_vars : &p.row_vars, n->vars->kid[i]);
    PUSH(c, batch ? &p.batch_extents : &p.row_extents, n->extents->kid[i]);
  }
  p.rows = simplify(c, &s->facts, product(c, list_of(c, &p.row_extents)));
  choose_blocks(&p);
  const Guarded source =
      peel_guard(c, layout->multiplier.dot ? rows_of(n)->kid[CAST_VALUE] : rows_of(n));
  p.source = source.value;
  p.guard = source.guard;
  p.fill = source.fill;
  p.resident = weight_bytes(&p) <= s->isa->l2_bytes / 4.0;
  choose_rows(&p);
  choose_form(&p);
  describe_plan(&p);
  return p;
}
