// A plain transpose goes in square blocks through registers. The last block may overlap the one
// before it.
//
//   for block in inner axis / lanes:
//     rows[lanes] = a vector along the inner axis, for each lane of the vector axis
//     shuffle them into columns, and store each
//
// Bytes are widened for the shuffles. Pixels of just four bytes need none: each is stored as a
// word.
#include "schedule/cpu/loops/loops.h"

// Right since words are little-endian, and each of the four bytes gets its own value as before.
bool join_bytes(Scheduler *s, Refs *out, Nest *n) {
  Ctx *c = s->c;
  const int axis = contiguous_axis(c, n), bytes = dtype_bytes(I32);
  if (n->combiner || axis < 0 || n->n_spatial < 2 || !is_int(n->extents->kid[axis], bytes) ||
      !is_byte(n->value->dtype) || !is_int(n->where, 1) || updates_in_place(c, n))
    return false;
  Ref var = n->vars->kid[axis], size = i64(c, bytes), word = NULL;
  Ref at = divide_exactly(c, simplify(c, &s->facts, sub(c, n->at->kid[0], var)), size);
  if (!at || mentions(c, at, var)) return false;
  for (int i = 0; i < bytes; i++) {
    Ref byte = cast(c, I32, cast(c, U8, substitute_one(c, n->value, var, i64(c, i))));
    word =
        i ? INTRIN(c, I_BIT_OR, word, INTRIN(c, I_SHIFT_LEFT, byte, int_of(c, I32, 8L * i))) : byte;
  }
  Ref count = simplify_dim(c, floordiv(c, dims_of(n->buffer)->kid[0], size));
  Ref words = new_buffer(c, "words", I32, LIST(c, count), "global");
  PUSH(c, out, NODE(c, K_VIEW, 0, address(c, n->buffer, NONE), words));
  n->buffer = words;
  n->at = LIST(c, at);
  n->value = simplify(c, &s->facts, word);
  n->vars = list_drop(c, n->vars, axis);
  n->extents = list_drop(c, n->extents, axis);
  n->n_spatial--;
  return true;
}

// Turns rows of a square block into its columns: each round interleaves row i with row i + n / 2.
static void transpose_vectors(Scheduler *s, Refs *out, Refs *rows) {
  Ctx *c = s->c;
  const int n = rows->n;
  for (int round = 1; round < n; round *= 2) {
    Refs next = {0};
    for (int i = 0; i < n; i++) {
      Refs order = {0};
      for (int lane = 0; lane < n; lane++)
        PUSH(c, &order, int_of(c, I32, i % 2 * (n / 2) + lane / 2 + lane % 2 * n));
      Ref pair = LIST(c, rows->at[i / 2], rows->at[i / 2 + n / 2]);
      PUSH(c, &next,
           emit_let(s, out, "mixed",
                    node(c, K_SHUFFLE, rows->at[0]->dtype, 0, REFS(pair, list_of(c, &order)))));
    }
    *rows = next;
  }
}

Ref interleave_vectors(Scheduler *s, Refs *out, Ref vectors) {
  Ctx *c = s->c;
  const int n = vectors->n, lanes = dtype_lanes(vectors->kid[0]->dtype);
  Refs sources = {0}, results = {0};
  EACH (vector, emit_shared(s, out, vectors)) PUSH(c, &sources, emit_let(s, out, "part", vector));
  for (int i = 0; i < n; i++) {
    Ref mixed = sources.at[0];
    for (int next = 1; next < n; next++) {
      Refs order = {0};
      for (int lane = 0; lane < lanes; lane++) {
        const int source = (i * lanes + lane) % n, at = (i * lanes + lane) / n;
        PUSH(c, &order, int_of(c, I32, source == next ? lanes + at : next == 1 ? at : lane));
      }
      Ref pair = LIST(c, mixed, sources.at[next]);
      mixed = emit_let(s, out, "mixed",
                       node(c, K_SHUFFLE, mixed->dtype, 0, REFS(pair, list_of(c, &order))));
    }
    PUSH(c, &results, mixed);
  }
  return list_of(c, &results);
}

void emit_transpose(Scheduler *s, Refs *out, const Lanes *lanes, void *plan) {
  Ctx *c = s->c;
  const LoopPlan *p = plan;
  const Nest *n = &p->n;
  Ref extent = extent_of(n, p->inner), size = i64(c, p->lanes);
  Refs body = {0}, rows = {0};
  Ref steps = ceildiv(c, extent, size), step = new_counter(s, "block", steps);
  Ref first =
      emit_let(s, &body, "first", EXPR(c, "max(min($0 * $1, $2 - $1), 0)", step, size, extent));
  const bool is_short = extent->kind == K_INT && extent->i < p->lanes;
  const Lanes block = {p->inner, first, is_short ? extent : NULL, p->lanes};
  const bool widens = n->value->dtype != F32;
  const DType floats = with_lanes(F32, p->lanes), words = with_lanes(I32, p->lanes);
  for (int i = 0; i < p->lanes; i++) {
    Ref row = lanes->count ? EXPR(c, "$0 if $1 < $2 else 0", n->value, i64(c, i), lanes->count)
                           : n->value;
    row =
        simplify(c, &s->facts, substitute_one(c, row, p->vector, add(c, lanes->start, i64(c, i))));
    row = vectorize(s, LIST(c, row), &block)->kid[0];
    if (widens) row = intrinsic_as(c, I_REINTERPRET, floats, REFS(cast(c, words, row)));
    PUSH(c, &rows, emit_let(s, &body, "row", row));
  }
  transpose_vectors(s, &body, &rows);
  for (int i = 0; i < (is_short ? extent->i : p->lanes); i++) {
    Ref column = rows.at[i];
    if (widens)
      column = cast(c, with_lanes(n->value->dtype, p->lanes),
                    intrinsic_as(c, I_REINTERPRET, words, 1, &column));
    Ref place = substitute_one(c, load(c, n->buffer, n->at), p->inner, add(c, first, i64(c, i)));
    PUSH(c, &body, assign(c, vectorize(s, LIST(c, place), lanes)->kid[0], column));
  }
  emit_for(s, out, SERIAL, step, steps, &body);
}
