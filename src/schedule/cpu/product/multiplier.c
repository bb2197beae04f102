// Sums of integers are exact on every path: an instruction is chosen only if the bounds of both
// factors prove that it cannot saturate. Otherwise they are widened until one can be.
#include "schedule/cpu/product/multiplier.h"

#include "schedule/cpu/product/tile.h"

static bool holds(Ctx *c, DType dtype, Interval range) {
  return lowest(c, dtype)->i <= range.lo && range.hi <= highest(c, dtype)->i;
}

static int64_t magnitude(Interval range) { return MAX(-range.lo, range.hi); }

Multiplier choose_multiplier(const Scheduler *s, const Nest *n) {
  Ctx *c = s->c;
  const DType dtype = n->term->dtype;
  const Interval rows = bounds_of(c, NULL, rows_of(n)), columns = bounds_of(c, NULL, panels_of(n));
  for (const Dot *dot = dots; dtype == I32 && dot->spelling; dot++)
    for (int rows_are_b = 0; rows_are_b <= 1 && offers_dot(s->isa, dot); rows_are_b++) {
      const DType row_dtype = rows_are_b ? dot->b : dot->a;
      if (!holds(c, row_dtype, rows) || !holds(c, rows_are_b ? dot->a : dot->b, columns)) continue;
      const int group = dtype_bits(dtype) / dtype_bits(row_dtype);
      const int64_t largest = magnitude(rows) * magnitude(columns) * dot->group;  // of one step
      if (dot->total == I16 && largest > INT16_MAX) continue;
      Ref depth = last_of(n->extents);
      const bool stays_short = dot->total == I16 && n->scaled && depth->kind == K_INT &&
                               (depth->i + group - 1) / group * largest <= INT16_MAX;
      return (Multiplier){dtype, dot, rows_are_b, row_dtype, group, stays_short, dtype, 1};
    }
  return (Multiplier){.dtype = dtype, .row_dtype = dtype, .group = 1, .stored = dtype, .fields = 1};
}

static const DType small_integers[] = {U8, I8, I16};

static int bits_needed(Ctx *c, Ref e) {
  const Interval range = bounds_of(c, NULL, e);
  if (is_bool(e->dtype)) return INT32_MAX;
  for (int bits = 2; is_integer(e->dtype) && bits <= 4; bits *= 2)
    if (range.lo >= 0 && range.hi < 1 << bits) return bits;
  for (int i = 0; is_integer(e->dtype) && i < COUNT(small_integers); i++)
    if (holds(c, small_integers[i], range)) return dtype_bits(small_integers[i]);
  return 8 * dtype_bytes(e->dtype);
}

// The narrowest value on the way down, as long as just one operand changes along the rows.
Ref find_codes(Ctx *c, const Nest *n) {
  Ref codes = panels_of(n);
  for (Ref e = codes; has_trait(e, POLYNOMIAL) || e->kind == K_CAST;) {
    Refs varying = {0};
    EACH (kid, e)
      if (mentions(c, kid, last_of(n->vars))) PUSH(c, &varying, kid);
    if (varying.n != 1) break;
    e = varying.at[0];
    if (bits_needed(c, e) < bits_needed(c, codes)) codes = e;
  }
  return codes;
}

void choose_storage(Ctx *c, Multiplier *m, Ref codes, Ref depth) {
  const int bits = bits_needed(c, codes);
  const Interval range = bounds_of(c, NULL, codes);
  m->stored = codes->dtype;
  for (int i = COUNT(small_integers) - 1; is_integer(codes->dtype) && i >= 0; i--)
    if (holds(c, small_integers[i], range)) m->stored = small_integers[i];
  if (bits < 8 && divide_exactly(c, depth, i64(c, m->group * 8 / bits))) m->fields = 8 / bits;
}

const char *describe_multiplier(Ctx *c, const Multiplier *m) {
  if (!m->dot) return dtype_name(c, m->dtype);
  return format(c, "%s*%s%s", dtype_name(c, m->dot->a), dtype_name(c, m->dot->b),
                m->dot->total == I16 ? " through int16" : "");
}

const char *describe_storage(Ctx *c, const Multiplier *m) {
  return m->fields > 1 ? format(c, "uint%d", 8 / m->fields) : dtype_name(c, m->stored);
}

// One register per total, one per vector of the panel, and one for an element of a row. Fields need
// their mask, and short totals the ones that widen them.
int tile_rows(const Isa *isa, const Multiplier *m, int vectors) {
  const bool widens = m->dot && m->dot->total == I16 && !m->stays_short;
  const int others = vectors + 1 + (m->dot ? m->dot->spare_registers : 0) + widens +
                     (m->fields > 1 && !m->stays_short);
  return MIN((isa->registers - others) / vectors, (int)MAX_TILE_ROWS);
}

static Ref reinterpreted(Ctx *c, DType element, Ref vector) {
  const DType dtype = with_lanes(element, dtype_bytes(vector->dtype) / dtype_bytes(element));
  return dtype == vector->dtype ? vector : intrinsic_as(c, I_REINTERPRET, dtype, 1, &vector);
}

// Processors shift words and not bytes, so a dot's bytes go four at a time.
Ref field_of(Ctx *c, const Multiplier *m, Ref loaded, int field) {
  const int bits = 8 / m->fields, lanes = dtype_lanes(loaded->dtype);
  const DType operand = !m->dot ? VOID : m->rows_are_b ? m->dot->a : m->dot->b;
  if (m->fields == 1) return m->dot ? cast(c, with_lanes(operand, lanes), loaded) : loaded;
  const DType element = m->dot ? operand : I32;
  Ref words = reinterpreted(
      c, I32, dtype_bits(element) == 8 ? loaded : cast(c, with_lanes(element, lanes), loaded));
  int64_t mask = 0;
  for (int at = 0; at < dtype_bits(I32); at += dtype_bits(element))
    mask |= ((1L << bits) - 1) << at;
  if (field) words = INTRIN(c, I_SHIFT_RIGHT, words, number(c, words->dtype, bits * field));
  if (m->dot || field < m->fields - 1)
    words = INTRIN(c, I_BIT_AND, words, number(c, words->dtype, (double)mask));
  return reinterpreted(c, element, words);
}

Ref zero_totals(Ctx *c, const Multiplier *m, int lanes) {
  return number(c, m->stays_short ? with_lanes(I16, m->dot->lanes) : with_lanes(m->dtype, lanes),
                0);
}

static Ref add_pairs(Ctx *c, Ref totals, Ref shorts) {
  return INTRIN(c, I_DOT, totals, shorts, number(c, shorts->dtype, 1));
}

Ref multiply_add(Ctx *c, const Multiplier *m, Ref totals, Ref row, Ref columns) {
  if (!m->dot) return add(c, totals, mul(c, row, columns));
  row = reinterpreted(c, m->row_dtype, row);
  Ref a = m->rows_are_b ? columns : row, b = m->rows_are_b ? row : columns;
  if (m->dot->total == element_of(totals->dtype)) return INTRIN(c, I_DOT, totals, a, b);
  return add_pairs(c, totals, INTRIN(c, I_DOT, number(c, with_lanes(I16, m->dot->lanes), 0), a, b));
}

Ref finished_totals(Ctx *c, const Multiplier *m, Ref totals) {
  return m->stays_short ? add_pairs(c, number(c, with_lanes(I32, m->dot->lanes / 2), 0), totals)
                        : totals;
}
