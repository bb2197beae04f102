// Patterns that are given as plain nodes.
#include "passes/patterns/pattern.h"

// The matcher recurses once for each use of a part.
enum { MOST_USES = 1024 };

static const struct {
  const char *name;
  int fewest, most;
  SlotRule detail;
} kinds[] = {
#define AS_ROW(kind, ...) {__VA_ARGS__},
    PATTERN_KINDS(AS_ROW)};

static PatternPart read_row(Ctx *c, Ref row, int at) {
  if (row->kind != K_LIST || row->n != 3 || row->kid[0]->kind != K_STR ||
      misfit(row->kid[1], LIST_OF(A(INT))))
    fail(c, "a part of a pattern is [kind, parts, detail], not %s", show(c, row));
  const char *name = str_of(row->kid[0]);
  int kind = 0;
  while (kind < N_PATTERN_KINDS && !same(kinds[kind].name, name)) kind++;
  if (kind == N_PATTERN_KINDS) fail(c, "there is no kind of pattern named '%s'", name);
  PatternPart part = {.kind = (PatternKind)kind, .detail = row->kid[2]};
  const int n = row->kid[1]->n;
  if (n < kinds[kind].fewest || (kinds[kind].most >= 0 && n > kinds[kind].most))
    fail(c, "a pattern of kind '%s' cannot have %d parts", name, n);
  if (misfit(part.detail, kinds[kind].detail))
    fail(c, "a pattern of kind '%s' cannot take %s", name, show(c, part.detail));
  EACH (inner, row->kid[1]) {
    if (inner->i < 0 || inner->i >= at) fail(c, "a pattern's parts must come before it");
    PUSH(c, &part.parts, (int)inner->i);
  }
  return part;
}

const Pattern *read_pattern_table(Ctx *c, Ref rows) {
  if (rows->kind != K_LIST || !rows->n) fail(c, "a pattern is a list of at least one part");
  Pattern *pattern = NEW(c, Pattern, 1);
  int uses = 0;
  EACH (row, rows) {
    PUSH(c, &pattern->parts, read_row(c, row, row_at));
    uses += row->kid[1]->n;
    if (uses > MOST_USES || row_at > MOST_USES) fail(c, "the pattern is too large");
  }
  return pattern;
}
