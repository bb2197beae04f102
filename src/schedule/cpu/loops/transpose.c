// A plain transpose goes in square blocks through registers. The last block may overlap the one
// before it.
//
//   for block in inner axis / lanes:
//     rows[lanes] = a vector along the inner axis, for each lane of the vector axis
//     shuffle them into columns, and store each
#include "schedule/cpu/loops/loops.h"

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

void emit_transpose(Scheduler *s, Refs *out, const Lanes *lanes, void *plan) {
  Ctx *c = s->c;
  const LoopPlan *p = plan;
  const Nest *n = &p->n;
  Ref extent = extent_of(n, p->inner), size = i64(c, p->lanes);
  Refs body = {0}, rows = {0};
  Ref steps = ceildiv(c, extent, size), step = new_counter(s, "block", steps);
  Ref first = emit_let(s, &body, "first", EXPR(c, "min($0 * $1, $2 - $1)", step, size, extent));
  for (int i = 0; i < p->lanes; i++) {
    Ref row = lanes->count ? EXPR(c, "$0 if $1 < $2 else 0", n->value, i64(c, i), lanes->count)
                           : n->value;
    row =
        simplify(c, &s->facts, substitute_one(c, row, p->vector, add(c, lanes->start, i64(c, i))));
    PUSH(c, &rows,
         emit_let(s, &body, "row",
                  vectorize(s, LIST(c, row), &(Lanes){p->inner, first, NULL, p->lanes})->kid[0]));
  }
  transpose_vectors(s, &body, &rows);
  for (int i = 0; i < p->lanes; i++) {
    Ref place = substitute_one(c, load(c, n->buffer, n->at), p->inner, add(c, first, i64(c, i)));
    PUSH(c, &body, assign(c, vectorize(s, LIST(c, place), lanes)->kid[0], rows.at[i]));
  }
  emit_for(s, out, SERIAL, step, steps, &body);
}
