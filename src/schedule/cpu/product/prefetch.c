// Prefetching for matrix products. Tiles take a line or two from each of several rows, in which the
// hardware sees no stream.
#include "schedule/cpu/product/product.h"

enum { LONG_SUM = 64 };  // terms; a tile then has time to fetch the next one's results by itself

static int64_t bytes_behind(Ctx *c, Ref access) {
  return estimate(c, byte_size(c, access->kid[LOAD_BUFFER]));
}

// Weights that stay in the cache leave the tiles free to fetch rows.
static bool may_stream(const ProductPlan *p) {
  for (int i = 0; i < p->batch_vars.n; i++)
    if (mentions(p->s->c, p->packed, p->batch_vars.at[i])) return false;
  return p->resident && p->form.repeats && is_int(p->blocks, 1);
}

void plan_prefetches(ProductPlan *p) {
  Ctx *c = p->s->c;
  Ref result = nest_place(c, &p->n);
  const int64_t cache = p->s->isa->l2_bytes;
  p->large_result = may_exceed(c, result, cache / 4);
  p->large_source = may_exceed(c, p->source, cache);
  if (!may_stream(p)) return;
  if (p->large_source) p->streamed = p->source;
  if (may_exceed(c, result, cache) && bytes_behind(c, result) > bytes_behind(c, p->source) &&
      row_stride(p, result) && (!p->streamed || estimate(c, p->depth) < LONG_SUM))
    p->streamed = result;
}

Fetch fetch_weights(const ProductPlan *p, Ref here, Ref earlier_tiles, Ref step) {
  Ctx *c = p->s->c;
  Ref buffer = p->packed->kid[LOAD_BUFFER];
  Ref size = i64(c, dtype_bytes(buffer->dtype)), block_bytes = panel_bytes(p, p->block_terms);
  Ref position = EXPR(c, "here + (block_bytes + earlier_tiles * block_terms * step) // size", here,
                      block_bytes, earlier_tiles, p->block_terms, step, size);
  return (Fetch){address(c, buffer, LIST(c, position)), step};
}

Fetch fetch_rows(const ProductPlan *p, Ref panel, Ref first, Ref height, Ref count) {
  Ctx *c = p->s->c;
  Ref size = i64(c, dtype_bytes(p->streamed->dtype)), stride = row_stride(p, p->streamed);
  Ref step = ceildiv(c, EXPR(c, "$0 * $1 * $2", height, stride, size),
                     EXPR(c, "max($0 * $1, 1)", p->block_terms, ceildiv(c, p->columns, p->width)));
  Ref within = list_join(c, p->tap_vars, LIST(c, p->column, last_of(p->n.vars)));
  Ref corner = substitute_all(c, load_position(c, p->streamed), within,
                              list_repeat(c, i64(c, 0), within->n));
  Ref next = add(c, at_row(p, corner, first), mul(c, stride, i64(c, RESIDENT_ROWS)));
  Ref position = EXPR(c, "next + panel * count * block_terms * step // size", next, panel, count,
                      p->block_terms, step, size);
  return (Fetch){address(c, p->streamed->kid[LOAD_BUFFER], LIST(c, position)), step};
}

// Only the rows of a grouped convolution are too short for the hardware to follow.
void prefetch_window(const ProductPlan *p, Refs *out, Ref row) {
  Ctx *c = p->s->c;
  if (!p->large_source || p->advance || !p->row_vars.n || !p->batch_vars.n) return;
  Ref position = substitute_one(c, load_position(c, p->source), last_of(p->n.vars), i64(c, 0));
  Ref stride = stride_of(c, position, p->row_vars.at[p->row_vars.n - 1]);
  if (!stride || (position->flags & HAS_LOAD)) return;
  position = EXPR(c, "$0 + $1 * $2", position, stride, i64(c, RESIDENT_ROWS));
  PUSH(c, out, prefetch(c, p->source->kid[LOAD_BUFFER], at_row(p, position, row)));
}

void prefetch_finish(const ProductPlan *p, Refs *out, Ref first, Ref height, Ref start) {
  Scheduler *s = p->s;
  Ctx *c = s->c;
  const Nest *n = &p->n;
  if (!p->large_result || p->form.value != p->form.total || p->form.repeats) return;
  Refs body = {0};
  Ref i = new_counter(s, "i", height), row = emit_row_number(p, &body, add(c, first, i));
  EACH (access, list_insert(c, find_all(c, n->value, K_LOAD), 0, nest_place(c, n))) {
    Ref position = at_row(p, access->kid[LOAD_INDICES]->kid[0], row);
    if ((position->flags & HAS_LOAD) || !mentions(c, position, row) ||
        !has_unit_stride(c, position, p->column))
      continue;
    for (int64_t column = 0; column < p->width->i;
         column += CACHE_LINE / dtype_bytes(access->dtype)) {
      Ref at = simplify(c, &s->facts,
                        substitute_one(c, position, p->column, add(c, start, i64(c, column))));
      PUSH(c, &body, prefetch(c, access->kid[LOAD_BUFFER], at));
    }
  }
  emit_for(s, out, SERIAL, i, height, &body);
}
