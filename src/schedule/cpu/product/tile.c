// A tile's kernel, in TensorIR:
//
//   for tile in count:
//     totals[rows, vectors] = 0                                      each is a register
//     for tap in taps, k in depth:
//       totals[row, vector] += broadcast(a[row][k]) * panel[tap, k, vector]
//       prefetch(ahead + ...)
//     result[row, vector] = value(totals[row, vector])
//
// With a dot, each step takes a word of the row: two or four elements. Where weights have a scale
// for each block, the taps are the blocks:
//
//     for tap in taps:
//       totals[rows, vectors] = the sums over that tap alone
//       result[row, vector] += scaled(totals[row, vector])
#include "schedule/cpu/product/tile.h"

enum {
  MOST_UNROLLED = 8,     // loads of a panel in one part
  EXPANDED_TERMS = 256,  // of a panel, at a time
  FEW_TILES = 2,         // which decode a panel for less than expanding it costs
};

typedef struct {
  Scheduler *s;
  TileForm form;
  TileArguments p;
  int lanes, streams;
  Ref depth, table, panel, ahead;
  Ref start;  // the bytes from `ahead` to the panel
  Ref place;  // in the result, at the form's row and column
  Ref tile, sources[MAX_TILE_ROWS];
  Refs totals;  // by stream, row and vector
} Tile;

static Ref view_of(Ctx *c, Refs *out, const char *name, DType dtype, Ref size, Ref data) {
  Ref buffer = new_buffer(c, name, dtype, LIST(c, size), "global");
  PUSH(c, out, NODE(c, K_VIEW, 0, data, buffer));
  return buffer;
}

// One of the form's formulas for one vector of one row, in which `variable` is `vector`.
static Ref at_vector(const Tile *t, Ref formula, int row, int column, Ref variable, Ref vector) {
  Ctx *c = t->s->c;
  const TileForm *f = &t->form;
  Ref first = mul(c, t->tile, i64(c, f->rows));
  const Lanes lanes = {f->column, i64(c, (int64_t)column * t->lanes), NULL, t->lanes};
  formula = substitute_one(c, formula, f->row, add(c, first, i64(c, row)));
  return vectorize_given(t->s, formula, &lanes, variable, vector);
}

static Ref place_of(const Tile *t, int total) {
  const TileForm *f = &t->form;
  return at_vector(t, t->place, total / f->vectors, total % f->vectors, f->total, NONE);
}

// One vector of the columns' factor, from one field of the panel's load number `position`.
static Ref columns_at(const Tile *t, Ref position, int field, int vector) {
  Ctx *c = t->s->c;
  const TileForm *f = &t->form;
  const Multiplier *m = &f->multiplier;
  const int size = t->lanes * m->group;
  Ref first = simplify(
      c, NULL,
      mul(c, EXPR(c, "$0 * $1 + $2", position, i64(c, f->vectors), i64(c, vector)), i64(c, size)));
  Ref codes = field_of(c, m, load(c, t->panel, LIST(c, ramp(c, first, i64(c, 1), size))), field);
  return m->dot ? codes : at_vector(t, f->decoded, 0, vector, f->code, codes);
}

// Adds the products for the panel's load `k` of this tap to the totals of one stream.
static void emit_products(const Tile *t, Refs *out, int stream, Ref k) {
  Scheduler *s = t->s;
  Ctx *c = s->c;
  const TileForm *f = &t->form;
  const Multiplier *m = &f->multiplier;
  Ref position = EXPR(c, "tap * depth + k", f->tap, t->depth, k);
  for (int field = 0; field < m->fields; field++) {
    const Ref *totals = t->totals.at + (ptrdiff_t)stream * f->rows * f->vectors;
    Refs columns = {0};
    for (int v = 0; v < f->vectors; v++)
      PUSH(c, &columns, emit_let(s, out, "b", columns_at(t, position, field, v)));
    Ref at = add(c, mul(c, k, i64(c, m->fields)), i64(c, field));
    for (int row = 0; row < f->rows; row++) {
      Ref a = emit_let(s, out, "a", broadcast(c, load(c, t->sources[row], LIST(c, at)), t->lanes));
      for (int v = 0; v < f->vectors; v++, totals++)
        PUSH(c, out, assign(c, *totals, multiply_add(c, m, *totals, a, columns.at[v])));
    }
  }
}

bool fetches_in_streams(const TileForm *f) { return f->scaled && f->rows <= 2; }

// Memory is faster for several streams than for one. So while a span of the weights is read in
// order, the next one is fetched a line from each of its pages in turn. `read` is bytes into the
// panel.
static Ref in_streams(const Tile *t, Ref read) {
  enum { PAGE = 4096, PAGES = 4 };
  Ctx *c = t->s->c;
  Ref at = add(c, t->start, read), span = i64(c, (int64_t)PAGE * PAGES), pages = i64(c, PAGES),
      page = i64(c, PAGE), line = i64(c, CACHE_LINE);
  return EXPR(c,
              "(at & -span) + span + (at & (pages - 1) * line) * (page // line) + (at // pages & "
              "page - line)",
              at, span, pages, page, line);
}

// The loops along one tap's rows.
static void emit_depth(const Tile *t, Refs *out) {
  Scheduler *s = t->s;
  Ctx *c = s->c;
  const TileForm *f = &t->form;
  Ref size = i64(c, t->streams), turns = floordiv(c, t->depth, size),
      turn = new_counter(s, "k", turns), step = t->p.step;
  Refs body = {0}, rest = {0};
  for (int i = 0; i < t->streams; i++)
    emit_products(t, &body, i, add(c, turn, mul(c, turns, i64(c, i))));
  // Enough for two tiles to fetch a whole panel between them, or for a low one to do it alone.
  // Streams are faster with none.
  const int64_t bytes =
      (int64_t)f->vectors * t->lanes * f->multiplier.group * dtype_bytes(t->panel->dtype);
  const int64_t each = (f->rows > 2 ? 2L : 1L) * CACHE_LINE;
  const int64_t prefetches = t->streams > 1 ? 0 : (bytes + each - 1) / each;
  Ref first =
      EXPR(c, "(tile * taps + tap) * depth * step", t->tile, t->p.taps, f->tap, t->depth, step);
  for (int i = 0; i < prefetches; i++) {
    Ref share = mul(c, i64(c, i), floordiv(c, step, i64(c, prefetches)));
    Ref ahead =
        fetches_in_streams(f)
            ? in_streams(t, add(c,
                                mul(c, EXPR(c, "tap * depth + turn", f->tap, t->depth, turn),
                                    i64(c, bytes)),
                                i64(c, i * each)))
            : EXPR(c, "first + turn * step + share", first, turn, step, share);
    PUSH(c, &body, (fetches_in_streams(f) ? prefetch_near : prefetch)(c, t->ahead, ahead));
  }
  // Copies written here, and not left to the C compiler, would make gcc spill.
  const bool unrolls =
      f->scaled ? f->part_depth <= MOST_UNROLLED : t->streams == 1 && !f->multiplier.dot;
  emit_for(s, out, unrolls ? UNROLLED : SERIAL, turn, turns, &body);
  Ref left = floormod(c, t->depth, size), extra = new_counter(s, "k", left);
  emit_products(t, &rest, 0, add(c, extra, mul(c, turns, size)));
  emit_for(s, out, SERIAL, extra, left, &rest);
}

static void begin_totals(Tile *t, Refs *out) {
  const TileForm *f = &t->form;
  for (int i = 0; i < t->streams * f->rows * f->vectors; i++)
    PUSH(t->s->c, &t->totals,
         new_local(t->s, out, "total", zero_totals(t->s->c, &f->multiplier, t->lanes)));
}

// The sum of one vector over the streams.
static Ref total_of(const Tile *t, int i) {
  Ctx *c = t->s->c;
  Ref sum = t->totals.at[i];
  for (int stream = 1; stream < t->streams; stream++)
    sum = add(c, sum, t->totals.at[stream * t->form.rows * t->form.vectors + i]);
  return finished_totals(c, &t->form.multiplier, sum);
}

// `skipped` is the count of bytes to pass over, after the address in the table for `tap`.
static void find_sources(Tile *t, Refs *out, Ref tap, Ref skipped) {
  Ctx *c = t->s->c;
  const Multiplier *m = &t->form.multiplier;
  Ref offset = add(c, mul(c, t->tile, t->p.advance), skipped);
  for (int row = 0; row < t->form.rows; row++) {
    Ref entry = load(c, t->table, LIST(c, add(c, mul(c, tap, i64(c, MAX_TILE_ROWS)), i64(c, row))));
    Ref start = view_of(c, out, "start", U8, i64(c, 0), entry);
    t->sources[row] = view_of(c, out, "a", m->dtype, mul(c, t->depth, i64(c, m->fields)),
                              address(c, start, LIST(c, offset)));
  }
}

// Asks for the lines of the result and of the operands for the next tile.
static void emit_prefetches(const Tile *t, Refs *out) {
  Ctx *c = t->s->c;
  const TileForm *f = &t->form;
  Ref first = EXPR(c, "($0 + 1) * $1", t->tile, i64(c, f->rows));
  EACH (access, list_insert(c, find_all(c, f->value, K_LOAD), 0, t->place)) {
    if (!mentions(c, access, f->row) || !mentions(c, access, f->column)) continue;
    for (int row = 0; row < f->rows; row++)
      for (int at = 0; at < f->vectors * t->lanes; at += CACHE_LINE / dtype_bytes(access->dtype))
        PUSH(c, out,
             prefetch(c, access->kid[LOAD_BUFFER],
                      substitute_all(c, load_position(c, access), LIST(c, f->row, f->column),
                                     LIST(c, add(c, first, i64(c, row)), i64(c, at)))));
  }
}

static void emit_one_sum(Tile *t, Refs *out) {
  Scheduler *s = t->s;
  Ctx *c = s->c;
  const TileForm *f = &t->form;
  Refs per_tap = {0}, earlier = {0}, stores = {0};
  if (f->value != f->total) emit_prefetches(t, out);
  begin_totals(t, out);
  find_sources(t, &per_tap, f->tap, i64(c, 0));
  emit_depth(t, &per_tap);
  emit_for(s, out, SERIAL, f->tap, t->p.taps, &per_tap);
  for (int i = 0; i < f->rows * f->vectors; i++) {
    Ref total = t->totals.at[i], place = place_of(t, i);
    if (f->value == f->total) PUSH(c, &earlier, assign(c, total, add(c, total, place)));
    PUSH(c, &stores,
         assign(c, place,
                at_vector(t, f->value, i / f->vectors, i % f->vectors, f->total, total_of(t, i))));
  }
  emit_if(s, out, t->p.adds, &earlier);
  emit_shared(s, out, list_of(c, &stores));
}

// The parts take the registers, so the float totals stay in the result unless the tile is low.
static void emit_scaled_parts(Tile *t, Refs *out) {
  Scheduler *s = t->s;
  Ctx *c = s->c;
  const TileForm *f = &t->form;
  const int count = f->rows * f->vectors;
  const bool in_registers = (t->streams + 1) * count + 2 * f->vectors + 3 <= s->isa->registers;
  Ref zero = number(c, with_lanes(F32, t->lanes), 0);
  Refs totals = {0}, clearing = {0}, per_tap = {0}, updates = {0};
  for (int i = 0; i < count; i++) {
    Ref place = place_of(t, i);
    if (in_registers) place = new_local(s, out, "sum", if_then_else(c, t->p.adds, place, zero));
    if (!in_registers) PUSH(c, &clearing, assign(c, place, zero));
    PUSH(c, &totals, place);
  }
  emit_if(s, out, negate(c, t->p.adds), &clearing);
  begin_totals(t, &per_tap);
  const int64_t bytes = f->part_depth * f->multiplier.fields * dtype_bytes(f->multiplier.dtype);
  find_sources(t, &per_tap, i64(c, 0), mul(c, f->tap, i64(c, bytes)));
  emit_depth(t, &per_tap);
  // What rows or columns share is read once, before a store could be taken to change it.
  for (int i = 0; i < count; i++)
    PUSH(c, &updates,
         assign(c, totals.at[i],
                add(c, totals.at[i],
                    at_vector(t, f->scaled, i / f->vectors, i % f->vectors, f->part,
                              total_of(t, i)))));
  emit_shared(s, &per_tap, list_of(c, &updates));
  emit_for(s, out, SERIAL, f->tap, t->p.taps, &per_tap);
  for (int i = 0; in_registers && i < count; i++)
    PUSH(c, out, assign(c, place_of(t, i), totals.at[i]));
}

Ref tile_arguments(Ctx *c, const TileArguments *arguments, Ref operands) {
  Refs all = {0};
#define APPEND_ARGUMENT(name, dtype) PUSH(c, &all, arguments->name);
  TILE_ARGUMENTS(APPEND_ARGUMENT)
  push_all(c, &all, operands);
  return list_of(c, &all);
}

// A scale may move from a part's sum into its weights if it is a factor that no row changes.
bool can_expand(Ctx *c, const TileForm *f) {
  if (!f->scaled || !f->repeats || f->multiplier.dtype != F32 || is_float(f->multiplier.stored))
    return false;
  return f->scaled->kind == K_MUL && f->scaled->kid[LEFT] == f->part &&
         !mentions(c, f->scaled->kid[RIGHT], f->part) && !mentions(c, f->scaled, f->row);
}

// The tiles of this size for a panel of plain floats.
static Ref plain_tiles(const Tile *t) {
  Ctx *c = t->s->c;
  TileForm f = t->form;
  f.multiplier.stored = F32;
  f.multiplier.fields = 1;
  f.tap = new_sym(c, "tap", I64);
  f.decoded = f.code = new_var(c, "code", prim_type(c, F32));
  f.operands = empty_list(c);
  f.scaled = NULL;
  f.part_depth = 0;
  return tile_kernel(t->s, &f);
}

//   for piece of the panel:
//     expanded[k, vector] = scaled(decoded(panel[k, vector]))
//     plain tiles, which add to the result
static void emit_expanded(const Tile *t, Refs *out) {
  Scheduler *s = t->s;
  Ctx *c = s->c;
  const TileForm *f = &t->form;
  const int fields = f->multiplier.fields;
  const int64_t width = (int64_t)f->vectors * t->lanes;
  Ref expanded = new_buffer(c, "expanded", F32, INTS(c, EXPANDED_TERMS * width), "local");
  Ref table = new_buffer(c, "table", HANDLE, INTS(c, MAX_TILE_ROWS), "local");
  PUSH(c, out, allocate(c, ALLOC_PLAIN, expanded));
  PUSH(c, out, allocate(c, ALLOC_PLAIN, table));
  Ref loads = mul(c, t->p.taps, t->depth), most = i64(c, EXPANDED_TERMS / fields);
  Ref pieces = ceildiv(c, loads, most), piece = new_counter(s, "piece", pieces);
  Refs body = {0}, stores = {0};
  Ref first = mul(c, piece, most);
  Ref length = emit_let(s, &body, "length", min_of(c, sub(c, loads, first), most));
  Ref k = new_counter(s, "k", length), position = add(c, first, k);
  for (int i = 0; i < fields * f->vectors; i++) {
    const int v = i % f->vectors;
    Ref weights =
        at_vector(t, f->scaled, 0, v, f->part, columns_at(t, position, i / f->vectors, v));
    Ref at = add(c, mul(c, k, i64(c, fields * width)), i64(c, (int64_t)i * t->lanes));
    PUSH(c, &stores,
         store(c, expanded, LIST(c, ramp(c, at, i64(c, 1), t->lanes)),
               substitute_one(c, weights, f->tap, floordiv(c, position, t->depth))));
  }
  Refs per_load = {0};
  emit_shared(s, &per_load, list_of(c, &stores));
  emit_for(s, &body, SERIAL, k, length, &per_load);
  for (int row = 0; row < f->rows; row++) {
    Ref source = view_of(c, &body, "start", F32, i64(c, 0), load(c, t->table, INTS(c, row)));
    PUSH(c, &body,
         store(c, table, INTS(c, row), address(c, source, LIST(c, mul(c, first, i64(c, fields))))));
  }
  TileArguments given = t->p;
  given.rows = address(c, table, NONE);
  given.taps = i64(c, 1);
  given.depth = mul(c, length, i64(c, fields));
  given.panel = address(c, expanded, NONE);
  given.adds = EXPR(c, "$0 or $1 > 0", t->p.adds, piece);
  given.ahead = address(c, t->panel, LIST(c, mul(c, add(c, first, most), i64(c, width))));
  given.step = ceildiv(c, i64(c, width * dtype_bytes(t->panel->dtype) / fields), t->p.count);
  Ref all = list_insert(c, tile_arguments(c, &given, empty_list(c)), 0, plain_tiles(t));
  PUSH(c, &body, NODE(c, K_EVAL, 0, intrinsic(c, I_CALL, all->n, all->kid)));
  emit_for(s, out, SERIAL, piece, pieces, &body);
}

static Ref build_tile(Scheduler *s, const TileForm *f) {
  Ctx *c = s->c;
  const Multiplier *m = &f->multiplier;
  // With few rows the panel's speed from memory is the limit, and several distant streams raise it.
  const bool has_streams = f->rows <= 2 && (!f->scaled || f->part_depth > 4L * MOST_UNROLLED);
  Tile t = {s, *f, .lanes = lanes_for(s->isa, m->dtype), .streams = has_streams ? 4 / f->rows : 1};
  TileArguments *p = &t.p;
#define DECLARE_ARGUMENT(name, dtype) p->name = new_sym(c, #name, dtype);
  TILE_ARGUMENTS(DECLARE_ARGUMENT)
  Refs params = {0}, body = {0}, per_tile = {0};
  EACH (operand, f->operands) {
    PUSH(c, &params, operand->kind == K_BUFFER ? new_sym(c, "operand", HANDLE) : operand);
    if (operand->kind == K_BUFFER)
      PUSH(c, &body, NODE(c, K_VIEW, 0, params.at[params.n - 1], operand));
  }
  Ref width = i64(c, (int64_t)f->vectors * t.lanes), height = i64(c, f->rows),
      group = i64(c, m->group);
  t.depth = f->scaled ? i64(c, f->part_depth) : p->depth;
  t.table = view_of(c, &body, "table", HANDLE,
                    mul(c, f->scaled ? i64(c, 1) : p->taps, i64(c, MAX_TILE_ROWS)), p->rows);
  t.panel =
      view_of(c, &body, "b", m->stored,
              EXPR(c, "taps * depth * width * group", p->taps, t.depth, width, group), p->panel);
  Ref out =
      view_of(c, &body, "c", f->value->dtype,
              EXPR(c, "(count * height - 1) * stride + width", p->count, height, p->stride, width),
              p->result);
  t.ahead = view_of(c, &body, "next", U8, i64(c, 0), p->ahead);
  t.start = new_sym(c, "start", I64);
  if (fetches_in_streams(f))
    PUSH(c, &body, let(c, t.start, INTRIN(c, I_DISTANCE, p->ahead, p->panel)));
  Ref tiles = f->repeats ? p->count : i64(c, 1);
  t.tile = new_counter(s, "tile", tiles);
  t.place = EXPR(c, "out[row * stride + column]", out, f->row, p->stride, f->column);
  assume_range(c, &s->facts, f->tap, p->taps);
  (f->scaled ? emit_scaled_parts : emit_one_sum)(&t, &per_tile);
  Refs direct = {0}, expanded = {0};
  emit_for(s, &direct, SERIAL, t.tile, tiles, &per_tile);
  // Low tiles come alone.
  if (can_expand(c, f) && 2 * f->rows > tile_rows(s->isa, m, f->vectors)) {
    emit_expanded(&t, &expanded);
    PUSH(c, &body,
         NODE(c, K_IF, 0, arith(c, K_GT, p->count, i64(c, FEW_TILES)), list_of(c, &expanded),
              list_of(c, &direct)));
  } else {
    push_all(c, &body, list_of(c, &direct));
  }
  Ref attrs = dict_set(c, empty_dict(c), SCHEDULED, boolean(c, true));
  return clone_bound(
      c, new_kernel(c, tile_arguments(c, p, list_of(c, &params)), attrs, list_of(c, &body)),
      &(Map){0});
}

Ref tile_kernel(Scheduler *s, const TileForm *f) {
  Ctx *c = s->c;
  const Multiplier *m = &f->multiplier;
  const char *name = format(c, "tile%s_%dx%d_%s_%s", f->repeats ? "s" : "", f->rows,
                            f->vectors * lanes_for(s->isa, m->dtype), dtype_name(c, m->row_dtype),
                            describe_storage(c, m));
  // Forms are alike if their formulas are, as kernels over the same variables.
  Refs formulas = {0};
  EACH (formula,
        LIST(c, f->decoded, f->scaled ? f->scaled : f->total, f->value, i64(c, f->part_depth),
             i64(c, m->dot ? m->dot - dots : -1), i64(c, m->stays_short)))
    PUSH(c, &formulas, NODE(c, K_EVAL, 0, formula));
  Ref variables = LIST(c, f->row, f->column, f->tap, f->code, f->part, f->total);
  Ref outline = new_kernel(c, list_join(c, variables, f->operands), NULL, list_of(c, &formulas));
  Ref key = LIST(c, str(c, name), i64(c, (int64_t)structural_hash(c, outline)));
  Ref known = map_get(s->options->tiles, key);
  if (!known || !equal(c, known->kid[0], outline, &(Difference){0}))
    known = map_put(c, s->options->tiles, key,
                    LIST(c, outline, mod_share(s->mod, name, build_tile(s, f))));
  return known->kid[1];
}
