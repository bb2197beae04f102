// Recognising matrix products.
//
// A sum of products is one if a factor does not depend on the axis along which the result is
// contiguous. That factor's rows are read where they lie; the other is packed in panels.
#include "schedule/cpu/product/pack.h"

enum { MIN_DEPTH = 2, FEW_ROWS = 4 };

bool reads_only_weights(const Scheduler *s, Ref e) {
  EACH (var, used_vars(s->c, e))
    if (var->kind == K_BUFFER && list_find(s->options->weights, var) < 0) return false;
  return true;
}

Nest copying_nest(Ctx *c, const char *name, Ref vars, Ref extents, Ref value) {
  Ref buffer = new_buffer(c, name, value->dtype, extents, "global");
  Nest n = plain_nest(c, name, vars, extents, load(c, buffer, vars), value);
  renew_axes(c, &n);
  simplify_nest(c, &n);
  return n;
}

Ref axes_in(Ctx *c, const Nest *n, Ref e, Ref skipped) {
  Refs axes = {0};
  for (int i = 0; i < n->n_spatial; i++)
    if (n->vars->kid[i] != skipped && mentions(c, e, n->vars->kid[i])) PUSH(c, &axes, i64(c, i));
  return list_of(c, &axes);
}

void add_copy(Packer *p, Nest copy) {
  PUSH(p->s->c, &p->s->k.temps, copy.buffer);
  PUSH(p->s->c, &p->copies, copy);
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
  if (uses->kind == K_INT && uses->i <= FEW_ROWS && !reads_only_weights(s, k.factor[COLUMNS]))
    return "too few rows to pay for packing at run time; a constant is packed at build time";
  return NULL;
}

// Tiles take one part at a time, whose rows lie end to end, and scale it by what belongs either to
// a row or to a column.
static bool suits_parts(Scheduler *s, const Nest *n) {
  Ctx *c = s->c;
  if (n->vars->n != n->n_spatial + 2 || !is_static(reduction_extents(c, n)) ||
      dtype_bits(n->term->dtype) != dtype_bits(F32) || find_obstacle(s, n))
    return false;
  const Contraction k = contraction_of(c, n);
  Ref column = n->vars->kid[k.column];
  if (k.batch->n || k.axes[COLUMNS]->n != 1 || !can_vectorize(c, n->scaled, column)) return false;
  Map loads = {0};
  EACH (access, find_all(c, n->scaled, K_LOAD)) {
    Ref vars = list_insert(c, list_pick(c, n->vars, k.axes[ROWS]), k.axes[ROWS]->n,
                           n->vars->kid[n->n_spatial]);
    const bool of_column = mentions(c, access, column);
    if (of_column
            ? axes_in(c, n, access, column)->n || (access->kid[LOAD_INDICES]->flags & HAS_LOAD)
            : !is_dense_over(c, n, access, vars))
      return false;
    map_put(c, &loads, access, number(c, access->dtype, 1));
  }
  EACH (var, used_vars(c, substitute(c, n->scaled, &loads)))
    if (var != n->part) return false;
  return true;
}

// A product whose results are only scaled and summed goes into that sum, and needs no buffer.
static bool join_parts(Scheduler *s, int at) {
  Ctx *c = s->c;
  const Nest *products = &s->k.nests.at[at];
  if (!is_sum_of_products(products) || !is_plain_temp(s, products->buffer)) return false;
  Nest *reader = NULL;
  for (Nest *n = s->k.nests.at; n < s->k.nests.at + s->k.nests.n; n++) {
    if (n == products || (n->buffer != products->buffer && !reads_buffer(c, n, products->buffer)))
      continue;
    if (reader || n->buffer == products->buffer) return false;
    reader = n;
  }
  if (!reader || !is_unchanged_by(c, nest_parts(c, products), products + 1, reader + 1))
    return false;
  Nest joined = *reader;
  if (!take_as_parts(c, &joined, products) || !suits_parts(s, &joined)) return false;
  *reader = joined;
  return true;
}

Ref for_element(const Packer *p, Ref original, Ref indices, Ref e) {
  Ctx *c = p->s->c;
  Refs vars = {0}, extents = {0};
  EACH (var, p->n.vars) {
    if (!mentions(c, original, var)) continue;
    PUSH(c, &vars, var);
    PUSH(c, &extents, var == last_of(p->n.vars) ? p->depth : p->n.extents->kid[var_at]);
  }
  const Nest reading = plain_nest(c, "", list_of(c, &vars), list_of(c, &extents), original, NONE);
  Ref point = point_touching(c, &reading, original, indices);
  return point ? substitute_all(c, e, reading.vars, point) : NULL;
}

// A nest that runs only under some condition reads packed weights from the panels. That is slow,
// but the library then holds them once.
static Ref from_panels(Ctx *c, Ref e, void *packer) {
  (void)c;
  const Packer *p = packer;
  for (int i = 0; e->kind == K_LOAD && i < p->originals.n; i++) {
    Ref original = p->originals.at[i];
    if (original->kid[LOAD_BUFFER] != e->kid[LOAD_BUFFER]) continue;
    Ref replacement = for_element(p, original, e->kid[LOAD_INDICES], p->replacements.at[i]);
    if (replacement) return replacement;
  }
  return e;
}

// Right because the nest reads no element that it writes, so a factor may be copied beforehand.
static void pack_product(Scheduler *s, NestList *nests, Nest *original) {
  Ctx *c = s->c;
  Packer p = {.s = s, .n = *original, .layout = NEW(c, Product, 1)};
  Nest *n = &p.n;
  if (!n->scaled) {
    join_split_axes(c, n);
    split_divided_axes(c, n);
  }
  original->obstacle = find_obstacle(s, n);
  if (original->obstacle) return;
  const Contraction k = contraction_of(c, n);
  n->term = binary(c, K_MUL, k.factor[ROWS], k.factor[COLUMNS]);
  if (!n->scaled) order_reduction(c, n);
  n->product = p.layout;
  p.layout->column = n->vars->kid[k.column];
  p.layout->multiplier = choose_multiplier(s, n);
  p.depth = last_of(n->extents);
  Ref group = i64(c, p.layout->multiplier.group);
  n->extents = with_kid(c, n->extents, n->vars->n - 1,
                        simplify_dim(c, mul(c, ceildiv(c, p.depth, group), group)));
  Ref rows = prepare_rows(&p);
  n->term = binary(c, K_MUL, rows, pack_panels(&p));
  if (n->scaled) n->scaled = pack_column_operands(&p, n->scaled);
  for (int i = 0; i < p.copies.n; i++) PUSH(c, nests, p.copies.at[i]);
  *original = *n;
  for (Nest *later = original + 1; later < s->k.nests.at + s->k.nests.n; later++) {
    if (later->statement || is_int(later->where, 1)) continue;
    set_nest_parts(later, rewrite(c, nest_parts(c, later), from_panels, &p));
    simplify_nest(c, later);
  }
}

void pack_operands(Scheduler *s) {
  for (int i = s->k.nests.n - 1; i >= 0; i--)
    if (join_parts(s, i)) remove_nest(&s->k.nests, i);
  NestList nests = {0};
  for (Nest *n = s->k.nests.at; n < s->k.nests.at + s->k.nests.n; n++) {
    if (is_sum_of_products(n)) pack_product(s, &nests, n);
    PUSH(s->c, &nests, *n);
  }
  s->k.nests = nests;
  look_up_in_panels(s);
}
