// Packing the columns' factor in panels, each as wide as a tile, in the order that tiles read them:
//
//   packed[batch, panel, taps..., load, lane, member] = factor[k, panel * width + lane], or 0
//
// where k = (load * fields + field) * group + member. Weights stay as small as they came: only
// their codes are packed, several fields to a byte if they are narrower than that, and tiles decode
// them.
#include "schedule/cpu/product/pack.h"

// The panel width, in vectors, that wastes least on padding and on loads.
static int choose_vectors(Scheduler *s, Ref columns, int lanes, const Multiplier *m) {
  const int usual = s->isa->registers / 8;
  int best = usual;
  double least = INFINITY;
  for (int vectors = usual + 1; vectors > 0 && columns->kind == K_INT; vectors--) {
    const int rows = tile_rows(s->isa, m, vectors);
    const double padded = ceil((double)columns->i / (vectors * lanes)) * vectors;
    // A wider tile than usual leaves no register spare, so it must save more than a few loads.
    const double cost =
        padded * (1 + 0.25 * (rows + vectors) / (rows * vectors) + 0.03 * (vectors > usual));
    if (cost < least) least = cost, best = vectors;
  }
  return best;
}

static Ref panel_width(const Packer *p) {
  return i64(p->s->c, (int64_t)p->layout->vectors * lanes_for(p->s->isa, p->n.term->dtype));
}

static bool may_pack_ahead(const Packer *p, Ref e) {
  Ctx *c = p->s->c;
  const Nest *n = &p->n;
  Ref sizes =
      list_join(c, list_pick(c, n->extents, axes_in(c, n, e, NULL)), reduction_extents(c, n));
  EACH (var, used_vars(c, e))
    if (var->kind != K_BUFFER && list_find(n->vars, var) < 0) return false;
  return reads_only_weights(p->s, e) && is_static(sizes);
}

// Stores `value` as [batch, panel, `middle`..., lane, `last`...], each a list of axes and one of
// their extents. Gives the buffer.
static Ref pack(Packer *p, Ref value, const Ref middle[2], const Ref last[2], bool ahead) {
  Ctx *c = p->s->c;
  const Nest *n = &p->n;
  Ref width = panel_width(p), count = extent_of(n, p->layout->column);
  Ref panel = new_sym(c, "panel", I64), lane = new_sym(c, "lane", I64);
  Ref column = add(c, mul(c, panel, width), lane), batch = axes_in(c, n, value, p->layout->column);
  value = EXPR(c, "$2 if $0 < $1 else 0", column, count,
               substitute_one(c, value, p->layout->column, column));
  const Ref outer[] = {panel, simplify_dim(c, ceildiv(c, count, width))}, inner[] = {lane, width};
  Ref axes[] = {list_pick(c, n->vars, batch), list_pick(c, n->extents, batch)};
  for (int i = 0; i < COUNT(axes); i++)
    axes[i] = list_join(c, list_join(c, axes[i], list_insert(c, middle[i], 0, outer[i])),
                        list_insert(c, last[i], 0, inner[i]));
  const Nest copy = copying_nest(c, "packed", axes[0], axes[1], value);
  Ref inputs = find_all(c, copy.value, K_BUFFER);
  if (ahead && inputs->n)
    PUSH(c, &p->s->result.packings,
         ((Packing){inputs, copy.buffer, .body = LIST(c, nest_statement(c, &copy))}));
  else
    add_copy(p, copy);
  return copy.buffer;
}

// The element of a packed buffer for the nest's point, given the indices around the lane.
static Ref packed_element(const Packer *p, Ref buffer, Ref value, Ref middle, Ref last) {
  Ctx *c = p->s->c;
  Ref column = p->layout->column, width = panel_width(p);
  Ref batch = list_pick(c, p->n.vars, axes_in(c, &p->n, value, column));
  return load(
      c, buffer,
      list_join(c, list_join(c, batch, list_insert(c, middle, 0, floordiv(c, column, width))),
                list_insert(c, last, 0, floormod(c, column, width))));
}

Ref before_widening(Ref integer) {
  while (integer->kind == K_CAST && is_integer(integer->dtype) &&
         dtype_bits(integer->dtype) > dtype_bits(integer->kid[0]->dtype))
    integer = integer->kid[CAST_VALUE];
  return integer;
}

static void note_replacement(Packer *p, Ref original, Ref replacement) {
  original = before_widening(original);
  if (original->kind != K_LOAD) return;
  PUSH(p->s->c, &p->originals, original);
  PUSH(p->s->c, &p->replacements, cast(p->s->c, original->dtype, replacement));
}

Ref pack_column_operands(Packer *p, Ref formula) {
  Ctx *c = p->s->c;
  const Nest *n = &p->n;
  Map packed = {0};
  EACH (access, find_all(c, formula, K_LOAD)) {
    if (!mentions(c, access, p->layout->column)) continue;
    const bool by_part = mentions(c, access, n->vars->kid[n->n_spatial]),
               ahead = may_pack_ahead(p, access);
    const Ref none[] = {empty_list(c), empty_list(c)};
    const Ref parts[] = {list_slice(c, n->vars, n->n_spatial, n->n_spatial + by_part),
                         list_slice(c, n->extents, n->n_spatial, n->n_spatial + by_part)};
    Ref element = packed_element(p, pack(p, access, parts, none, ahead), access, parts[0], none[0]);
    if (ahead) note_replacement(p, access, element);
    describe_packing(p, element->kid[LOAD_BUFFER], access, element);
    map_put(c, &packed, access, element);
  }
  return substitute(c, formula, &packed);
}

// Whether tiles can compute the factor from its codes: all else that it reads belongs to a column,
// and to a part of the sum if there are parts.
static bool can_decode(const Packer *p, Ref codes) {
  Ctx *c = p->s->c;
  const Nest *n = &p->n;
  Ref code = new_var(c, "code", prim_type(c, codes->dtype)),
      rest = substitute_one(c, panels_of(n), codes, code);
  Map loads = {0};
  EACH (access, find_all(c, rest, K_LOAD)) {
    if (!mentions(c, access, p->layout->column) || axes_in(c, n, access, p->layout->column)->n ||
        (access->kid[LOAD_INDICES]->flags & HAS_LOAD))
      return false;
    for (int axis = n->n_spatial + !!n->scaled; axis < n->vars->n; axis++)
      if (mentions(c, access, n->vars->kid[axis])) return false;
    map_put(c, &loads, access, number(c, access->dtype, 1));
  }
  return used_vars(c, substitute(c, rest, &loads)) == LIST(c, code) &&
         mentions(c, codes, p->layout->column);
}

Ref pack_panels(Packer *p) {
  Ctx *c = p->s->c;
  const Nest *n = &p->n;
  Multiplier *m = &p->layout->multiplier;
  Ref factor = panels_of(n), codes = factor, k = last_of(n->vars), depth = last_of(n->extents);
  const bool ahead = p->layout->ahead = may_pack_ahead(p, factor);
  if (ahead && !m->dot && can_decode(p, find_codes(c, n))) codes = find_codes(c, n);
  if (ahead || m->dot) choose_storage(c, m, codes, depth);
  if (ahead && m->stored == F32 && p->s->options->weight_dtype)
    m->stored = p->s->options->weight_dtype;
  p->layout->vectors =
      choose_vectors(p->s, extent_of(n, p->layout->column), lanes_for(p->s->isa, m->dtype), m);

  Ref number = new_sym(c, "load", I64), member = new_sym(c, "member", I64), value = NULL;
  Ref group = i64(c, m->group), fields = i64(c, m->fields), unit = i64(c, terms_per_load(m));
  for (int i = 0; i < m->fields; i++) {
    Ref field = i64(c, i), shift = i64(c, i * 8 / m->fields);
    Ref term =
        EXPR(c, "(number * fields + field) * group + member", number, fields, field, group, member);
    Ref code = EXPR(c, "$0 if $1 < $2 else 0",
                    cast(c, m->stored, substitute_one(c, codes, k, term)), term, p->depth);
    value = i ? EXPR(c, "$0 | $1 << cast($2, $1)", value, code, shift) : code;
  }
  const int last = n->vars->n - n->n_spatial - 1;
  const Ref middle[] = {
      with_kid(c, list_slice(c, n->vars, n->n_spatial, n->vars->n), last, number),
      with_kid(c, reduction_extents(c, n), last, simplify_dim(c, floordiv(c, depth, unit)))};
  Ref buffer = pack(p, value, middle, (Ref[]){LIST(c, member), LIST(c, group)}, ahead);
  Ref element = packed_element(p, buffer, codes, with_kid(c, middle[0], last, floordiv(c, k, unit)),
                               LIST(c, floormod(c, k, group)));
  if (ahead && m->fields == 1 && is_integer(m->stored)) note_replacement(p, codes, element);
  if (m->fields > 1)
    element = EXPR(c, "$0 >> cast($1, $0) & cast($2, $0)", element,
                   mul(c, floordiv(c, floormod(c, k, unit), group), i64(c, 8 / m->fields)),
                   i64(c, (1 << 8 / m->fields) - 1));
  describe_packing(p, buffer, codes, element);
  Ref batch = list_pick(c, n->vars, axes_in(c, n, codes, p->layout->column));
  Ref start =
      load(c, buffer, list_join(c, batch, list_repeat(c, i64(c, 0), rank_of(buffer) - batch->n)));
  if (m->fields > 1) start = cast(c, I32, start);
  Ref code = new_var(c, "code", prim_type(c, codes->dtype));
  return substitute_one(c, pack_column_operands(p, substitute_one(c, factor, codes, code)), code,
                        cast(c, codes->dtype, start));
}
