// A tile's kernel, in TensorIR:
//
//   for tile in count:
//     totals[rows, vectors] = 0                                      each is a register
//     for tap in taps, k in depth:
//       totals[row, vector] += broadcast(a[row][k]) * panel[tap, k, vector]
//       prefetch(ahead + ...)
//     result[row, vector] = value(totals[row, vector])
#include "schedule/cpu/product/tile.h"

// One register per total, one per vector of the panel, and one for an element of a row. Without an
// instruction for products of bytes, each operand takes two, and a mask and a product one each.
int tile_rows(const Isa *isa, int vectors, bool bytes) {
  const int others = bytes && !strstr(isa->features, "vnni") ? 2 * vectors + 4 : vectors + 1;
  return MIN((isa->registers - others) / vectors, (int)MAX_TILE_ROWS);
}

typedef struct {
  Scheduler *s;
  TileForm form;
  int lanes, streams;
  Ref depth, panel, sources[MAX_TILE_ROWS];
  Refs totals;  // by stream, row and vector
} Tile;

static Ref view_of(Ctx *c, Refs *out, const char *name, DType dtype, Ref size, Ref data) {
  Ref buffer = new_buffer(c, name, dtype, LIST(c, size), "global");
  PUSH(c, out, NODE(c, K_VIEW, 0, data, buffer));
  return buffer;
}

static Ref vector_at(const Tile *t, Ref buffer, Ref start, int vector) {
  Ctx *c = t->s->c;
  return load(c, buffer,
              LIST(c, ramp(c, simplify(c, NULL, add(c, start, i64(c, (int64_t)vector * t->lanes))),
                           i64(c, 1), t->lanes)));
}

// Adds the products of element `k` of each row to the totals of one stream.
static void emit_products(const Tile *t, Refs *out, int stream, Ref tap, Ref k) {
  Ctx *c = t->s->c;
  const TileForm *f = &t->form;
  const Ref *totals = t->totals.at + (ptrdiff_t)stream * f->rows * f->vectors;
  Ref width = i64(c, (int64_t)f->vectors * t->lanes);
  Ref start = EXPR(c, "(tap * depth + k) * width", tap, t->depth, k, width);
  Refs columns = {0};
  for (int v = 0; v < f->vectors; v++)
    PUSH(c, &columns,
         emit_let(t->s, out, "b", cast(c, totals[0]->dtype, vector_at(t, t->panel, start, v))));
  for (int row = 0; row < f->rows; row++) {
    Ref a = emit_let(t->s, out, "a", broadcast(c, load(c, t->sources[row], LIST(c, k)), t->lanes));
    for (int v = 0; v < f->vectors; v++, totals++)
      PUSH(c, out,
           assign(c, *totals,
                  f->bytes ? INTRIN(c, I_DOT, *totals, a, columns.at[v])
                           : add(c, *totals, mul(c, a, columns.at[v]))));
  }
}

// The loops along one tap's rows. `ahead` is prefetched from `first` on, in steps of `step`.
static void emit_depth(const Tile *t, Refs *out, Ref tap, Ref ahead, Ref first, Ref step) {
  Scheduler *s = t->s;
  Ctx *c = s->c;
  const TileForm *f = &t->form;
  Ref size = i64(c, t->streams), turns = floordiv(c, t->depth, size),
      turn = new_counter(s, "k", turns);
  Refs body = {0}, rest = {0};
  for (int i = 0; i < t->streams; i++)
    emit_products(t, &body, i, tap, add(c, turn, mul(c, turns, i64(c, i))));
  // Enough for two tiles to fetch a whole panel between them. Streams are faster with none.
  const int64_t bytes = (int64_t)f->vectors * t->lanes * dtype_bytes(t->panel->dtype);
  const int64_t prefetches = t->streams > 1 ? 0 : (bytes + 2L * CACHE_LINE - 1) / (2L * CACHE_LINE);
  for (int i = 0; i < prefetches; i++) {
    Ref share = mul(c, i64(c, i), floordiv(c, step, i64(c, prefetches)));
    PUSH(c, &body,
         prefetch(c, ahead, EXPR(c, "first + turn * step + share", first, turn, step, share)));
  }
  // Copies written here, and not left to the C compiler, would make gcc spill.
  emit_for(s, out, t->streams == 1 && !f->bytes ? UNROLLED : SERIAL, turn, turns, &body);
  Ref left = floormod(c, t->depth, size), extra = new_counter(s, "k", left);
  emit_products(t, &rest, 0, tap, add(c, extra, mul(c, turns, size)));
  emit_for(s, out, SERIAL, extra, left, &rest);
}

// Asks for the lines of `place` and of the operands for the tile that starts at the row `first`.
static void emit_prefetches(const Tile *t, Refs *out, Ref place, Ref first) {
  Ctx *c = t->s->c;
  const TileForm *f = &t->form;
  EACH (access, list_insert(c, find_all(c, f->value, K_LOAD), 0, place)) {
    if (!mentions(c, access, f->row) || !mentions(c, access, f->column)) continue;
    for (int row = 0; row < f->rows; row++)
      for (int at = 0; at < f->vectors * t->lanes; at += CACHE_LINE / dtype_bytes(access->dtype))
        PUSH(c, out,
             prefetch(c, access->kid[LOAD_BUFFER],
                      substitute_all(c, load_position(c, access), LIST(c, f->row, f->column),
                                     LIST(c, add(c, first, i64(c, row)), i64(c, at)))));
  }
}

static void emit_results(const Tile *t, Refs *out, Ref place, Ref first, Ref adds) {
  Scheduler *s = t->s;
  Ctx *c = s->c;
  const TileForm *f = &t->form;
  Refs earlier = {0}, stores = {0};
  // A stand-in that varies with the lanes, until it is a vector.
  Ref mark = load(c, new_buffer(c, "total", f->dtype, INTS(c, 1), NULL), LIST(c, f->column));
  Ref parts = LIST(c, place, mark, substitute_one(c, f->value, f->total, mark));
  for (int i = 0; i < f->rows * f->vectors; i++) {
    Ref total = t->totals.at[i], sum = total;
    for (int stream = 1; stream < t->streams; stream++)
      sum = add(c, sum, t->totals.at[stream * f->rows * f->vectors + i]);
    Ref own =
        vectorize(s, substitute_one(c, parts, f->row, add(c, first, i64(c, i / f->vectors))),
                  &(Lanes){f->column, i64(c, (int64_t)i % f->vectors * t->lanes), NULL, t->lanes});
    if (f->value == f->total) PUSH(c, &earlier, assign(c, total, add(c, total, own->kid[0])));
    PUSH(c, &stores, assign(c, own->kid[0], substitute_one(c, own->kid[2], own->kid[1], sum)));
  }
  emit_if(s, out, adds, &earlier);
  emit_shared(s, out, list_of(c, &stores));
}

Ref tile_arguments(Ctx *c, const TileArguments *arguments, Ref operands) {
  Refs all = {0};
#define APPEND_ARGUMENT(name, dtype) PUSH(c, &all, arguments->name);
  TILE_ARGUMENTS(APPEND_ARGUMENT)
  push_all(c, &all, operands);
  return list_of(c, &all);
}

static Ref build_tile(Scheduler *s, TileForm f) {
  Ctx *c = s->c;
  TileArguments p;
#define DECLARE_ARGUMENT(name, dtype) p.name = new_sym(c, #name, dtype);
  TILE_ARGUMENTS(DECLARE_ARGUMENT)
  Refs params = {0}, body = {0}, per_tile = {0}, per_tap = {0};
  EACH (operand, f.operands) {
    PUSH(c, &params, operand->kind == K_BUFFER ? new_sym(c, "operand", HANDLE) : operand);
    if (operand->kind == K_BUFFER)
      PUSH(c, &body, NODE(c, K_VIEW, 0, params.at[params.n - 1], operand));
  }
  // With few rows the panel's speed from memory is the limit, and several distant streams raise it.
  Tile t = {s, f, lanes_for(s->isa, f.dtype),
            f.rows == 1   ? 4
            : f.rows == 2 ? 2
                          : 1,
            .depth = p.depth};
  Ref width = i64(c, (int64_t)f.vectors * t.lanes), height = i64(c, f.rows);
  Ref table = view_of(c, &body, "table", HANDLE, mul(c, p.taps, i64(c, MAX_TILE_ROWS)), p.rows);
  t.panel = view_of(c, &body, "b", f.bytes ? f.dtype : f.panel_dtype,
                    EXPR(c, "$0 * $1 * $2", p.taps, p.depth, width), p.panel);
  Ref out = view_of(
      c, &body, "c", f.value->dtype,
      EXPR(c, "(count * height - 1) * stride + width", p.count, height, p.stride, width), p.result);
  Ref ahead = view_of(c, &body, "next", U8, i64(c, 0), p.ahead);
  Ref tiles = f.repeats ? p.count : i64(c, 1), tile = new_counter(s, "tile", tiles);
  Ref tap = new_counter(s, "tap", p.taps), first = mul(c, tile, height);
  Ref place = EXPR(c, "out[row * stride + column]", out, f.row, p.stride, f.column);
  if (f.value != f.total) emit_prefetches(&t, &per_tile, place, add(c, first, height));
  for (int i = 0; i < t.streams * f.rows * f.vectors; i++)
    PUSH(c, &t.totals,
         new_local(s, &per_tile, "total", number(c, with_lanes(f.dtype, t.lanes), 0)));
  for (int row = 0; row < f.rows; row++) {
    Ref start =
        view_of(c, &per_tap, "start", U8, i64(c, 0),
                load(c, table, LIST(c, add(c, mul(c, tap, i64(c, MAX_TILE_ROWS)), i64(c, row)))));
    t.sources[row] = view_of(c, &per_tap, "a", f.dtype, p.depth,
                             address(c, start, LIST(c, mul(c, tile, p.advance))));
  }
  emit_depth(&t, &per_tap, tap, ahead,
             EXPR(c, "(tile * taps + tap) * depth * step", tile, p.taps, tap, p.depth, p.step),
             p.step);
  emit_for(s, &per_tile, SERIAL, tap, p.taps, &per_tap);
  emit_results(&t, &per_tile, place, first, p.adds);
  emit_for(s, &body, SERIAL, tile, tiles, &per_tile);
  Ref attrs = dict_set(c, empty_dict(c), SCHEDULED, boolean(c, true));
  return clone_bound(
      c, new_kernel(c, tile_arguments(c, &p, list_of(c, &params)), attrs, list_of(c, &body)),
      &(Map){0});
}

Ref tile_kernel(Scheduler *s, const TileForm *form) {
  Ctx *c = s->c;
  TileForm f = *form;
  const char *name = format(c, "tile%s_%dx%d_%s_%s", f.repeats ? "s" : "", f.rows,
                            f.vectors * lanes_for(s->isa, f.dtype), dtype_name(c, f.dtype),
                            f.bytes ? "bytes" : dtype_name(c, f.panel_dtype));
  if (!f.value) {
    f.value = f.total = new_sym(c, "total", f.dtype);
    f.row = new_sym(c, "row", I64);
    f.column = new_sym(c, "column", I64);
    f.operands = empty_list(c);
  }
  // Forms are alike if their epilogues are, as kernels over the same variables.
  Ref epilogue = new_kernel(c, list_join(c, LIST(c, f.total, f.row, f.column), f.operands), NULL,
                            LIST(c, NODE(c, K_EVAL, 0, f.value)));
  Ref key = LIST(c, str(c, name), i64(c, (int64_t)structural_hash(c, epilogue)));
  Ref known = map_get(s->options->tiles, key);
  if (!known || !equal(c, known->kid[0], epilogue, &(Difference){0}))
    known = map_put(c, s->options->tiles, key,
                    LIST(c, epilogue, mod_share(s->mod, name, build_tile(s, f))));
  return known->kid[1];
}
