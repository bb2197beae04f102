// The register tiles that all matrix products of a module share.
#include "schedule/scheduler.h"

enum { STREAM_LEAD = 1024 };  // bytes; the hardware does not prefetch across pages

// One register per total, one per vector of the panel, and one for an element of a row.
int tile_rows(const Target *target, int vectors) {
  return MIN((target->registers - vectors - 1) / vectors, (int)MAX_TILE_ROWS);
}

typedef struct {
  Scheduler *s;
  int rows, vectors, lanes;
  Ref depth, panel, sources[MAX_TILE_ROWS];
  bool bytes;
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
  const Ref *totals = t->totals.at + (ptrdiff_t)stream * t->rows * t->vectors;
  Ref start =
      EXPR(c, "($0 * $1 + $2) * $3", tap, t->depth, k, i64(c, (int64_t)t->vectors * t->lanes));
  const int size = dtype_bytes(t->panel->dtype);
  for (int at = 0; t->totals.n > t->rows * t->vectors && at < t->vectors * t->lanes * size;
       at += CACHE_LINE)
    PUSH(c, out, prefetch(c, t->panel, add(c, start, i64(c, (STREAM_LEAD + at) / size))));
  Refs columns = {0};
  for (int v = 0; v < t->vectors; v++)
    PUSH(c, &columns,
         emit_let(t->s, out, "b", cast(c, totals[0]->dtype, vector_at(t, t->panel, start, v))));
  for (int row = 0; row < t->rows; row++) {
    Ref a = emit_let(t->s, out, "a", broadcast(c, load(c, t->sources[row], LIST(c, k)), t->lanes));
    for (int v = 0; v < t->vectors; v++, totals++)
      PUSH(c, out,
           assign(c, *totals,
                  t->bytes ? INTRIN(c, I_DOT, *totals, a, columns.at[v])
                           : add(c, *totals, mul(c, a, columns.at[v]))));
  }
}

static Ref build_tile(Scheduler *s, DType dtype, DType panel_dtype, bool bytes, int rows,
                      int vectors) {
  Ctx *c = s->c;
  static const char *const names[] = {"rows",   "taps", "depth", "panel", "tile",
                                      "stride", "adds", "ahead", "step"};
  static const DType types[] = {HANDLE, I64, I64, HANDLE, HANDLE, I64, BOOL, HANDLE, I64};
  enum { ROWS, TAPS, DEPTH, PANEL, TILE, STRIDE, ADDS, AHEAD, STEP };
  Ref p[COUNT(names)];
  for (int i = 0; i < COUNT(names); i++) p[i] = new_sym(c, names[i], types[i]);
  Tile t = {s, rows, vectors, lanes_for(s->target, dtype), p[DEPTH], NULL, {0}, bytes, {0}};
  Ref width = i64(c, (int64_t)vectors * t.lanes), zero = number(c, with_lanes(dtype, t.lanes), 0);
  // With few rows the panel's speed from memory is the limit, and several distant streams raise it.
  const int streams = rows == 1 ? 4 : rows == 2 ? 2 : 1;
  Refs body = {0}, per_tap = {0}, step = {0}, rest = {0}, earlier = {0};
  Ref table = view_of(c, &body, "table", HANDLE, mul(c, p[TAPS], i64(c, MAX_TILE_ROWS)), p[ROWS]);
  t.panel = view_of(c, &body, "b", panel_dtype, EXPR(c, "$0 * $1 * $2", p[TAPS], p[DEPTH], width),
                    p[PANEL]);
  Ref out = view_of(c, &body, "c", dtype,
                    EXPR(c, "$0 * $1 + $2", i64(c, rows - 1), p[STRIDE], width), p[TILE]);
  Ref ahead = view_of(c, &body, "next", U8, i64(c, 0), p[AHEAD]);
  for (int i = 0; i < streams * rows * vectors; i++)
    PUSH(c, &t.totals, new_local(s, &body, "total", zero));

  Ref tap = new_counter(s, "tap", p[TAPS]), length = floordiv(c, p[DEPTH], i64(c, streams)),
      k = new_counter(s, "k", length);
  for (int row = 0; row < rows; row++)
    t.sources[row] =
        view_of(c, &per_tap, "a", dtype, p[DEPTH],
                EXPR(c, "$0[$1 * $2 + $3]", table, tap, i64(c, MAX_TILE_ROWS), i64(c, row)));
  for (int stream = 0; stream < streams; stream++)
    emit_products(&t, &step, stream, tap, add(c, k, mul(c, length, i64(c, stream))));
  const int64_t prefetches = streams > 1                                             ? 0
                             : width->i * dtype_bytes(panel_dtype) > 2L * CACHE_LINE ? 2
                                                                                     : 1;
  for (int i = 0; i < prefetches; i++) {
    Ref offset =
        EXPR(c, "($0 * $1 + $2) * $3 + $4 * ($3 // 2)", tap, p[DEPTH], k, p[STEP], i64(c, i));
    PUSH(c, &step, prefetch(c, ahead, offset));
  }
  emit_for(s, &per_tap, SERIAL, k, length, &step);
  Ref left = floormod(c, p[DEPTH], i64(c, streams)), extra = new_counter(s, "k", left);
  emit_products(&t, &rest, 0, tap, add(c, extra, mul(c, length, i64(c, streams))));
  emit_for(s, &per_tap, SERIAL, extra, left, &rest);
  emit_for(s, &body, SERIAL, tap, p[TAPS], &per_tap);

  Refs stores = {0};
  for (int i = 0; i < rows * vectors; i++) {
    Ref place = vector_at(&t, out, mul(c, p[STRIDE], i64(c, i / vectors)), i % vectors),
        total = t.totals.at[i], sum = total;
    for (int stream = 1; stream < streams; stream++)
      sum = add(c, sum, t.totals.at[stream * rows * vectors + i]);
    PUSH(c, &earlier, assign(c, total, add(c, total, place)));
    PUSH(c, &stores, assign(c, place, sum));
  }
  emit_if(s, &body, p[ADDS], &earlier);
  push_all(c, &body, list_of(c, &stores));
  return new_kernel(c, list(c, COUNT(p), p),
                    dict_set(c, empty_dict(c), SCHEDULED, boolean(c, true)), list_of(c, &body));
}

Ref tile_kernel(Scheduler *s, DType dtype, DType panel_dtype, bool bytes, int rows, int vectors) {
  Ctx *c = s->c;
  const char *name = format(c, "tile_%dx%d_%s_%s", rows, vectors * lanes_for(s->target, dtype),
                            dtype_name(c, dtype), bytes ? "bytes" : dtype_name(c, panel_dtype));
  Map *known = s->options->tiles;
  Ref key = str(c, name), shared = map_get(known, key);
  return shared ? shared
                : map_put(c, known, key,
                          mod_share(s->mod, name,
                                    build_tile(s, dtype, bytes ? dtype : panel_dtype, bytes, rows,
                                               vectors)));
}
