// The fast Fourier transform, for lengths that are powers of two. import/onnx/defs/signal.py builds
// the other lengths on it.
#include "ops/code.h"

enum { WIDEST_RADIX = 4 };

typedef struct {
  Ref part[2];  // real, imaginary
} Complex;

static Complex complex_at(Ctx *c, Ref buffer, Ref point) {
  Complex z;
  for (int i = 0; i < 2; i++) z.part[i] = load(c, buffer, list_append(c, point, i64(c, i)));
  return z;
}

static Complex named(Code *code, Complex z) {
  for (int i = 0; i < 2; i++) z.part[i] = code_let(code, "z", z.part[i]);
  return z;
}

static void set_complex(Code *code, Complex place, Complex z) {
  for (int i = 0; i < 2; i++) code_set(code, place.part[i], z.part[i]);
}

// a, b = a + w * b, a - w * b
static void butterfly(Code *code, Complex *a, Complex *b, Complex w) {
  Ctx *c = code->c;
  Ref x = b->part[0], y = b->part[1], u = w.part[0], v = w.part[1];
  const Complex t = named(code, (Complex){{EXPR(c, "x * u - y * v", x, y, u, v),
                                           EXPR(c, "x * v + y * u", x, y, u, v)}});
  *b = named(code, (Complex){{sub(c, a->part[0], t.part[0]), sub(c, a->part[1], t.part[1])}});
  *a = named(code, (Complex){{add(c, a->part[0], t.part[0]), add(c, a->part[1], t.part[1])}});
}

// The row holds transforms of length `span`, side by side. Joins `radix` of them at a time, in
// place, for as long as there are so many.
static void join_transforms(Code *code, Ref y, Ref row, Ref roots, Ref growing_span, int radix) {
  Ctx *c = code->c;
  Ref n = dim_at(y, 1), ways = i64(c, radix);
  code_while(code, EXPR(c, "$0 * $1 <= $2", growing_span, ways, n));
  Ref span = code_let(code, "span", growing_span);
  Ref groups = code_let(code, "groups", EXPR(c, "n // (span * ways)", n, span, ways));
  Ref group = code_for(code, groups), j = code_for(code, span);
  Complex places[WIDEST_RADIX], z[WIDEST_RADIX];
  for (int i = 0; i < radix; i++) {
    Ref way = i64(c, i), at = EXPR(c, "(group * ways + way) * span + j", group, ways, way, span, j);
    places[i] = complex_at(c, y, LIST(c, row, at));
    z[i] = named(code, places[i]);
  }
  for (int half = 1; half < radix; half *= 2)
    for (int first = 0; first < half; first++) {
      Ref run = i64(c, first), step = mul(c, groups, i64(c, radix / half / 2));
      Ref turn = EXPR(c, "(j + run * span) * step", j, run, span, step);
      const Complex w = named(code, complex_at(c, roots, LIST(c, turn)));
      for (int i = first; i < radix; i += 2 * half) butterfly(code, &z[i], &z[i + half], w);
    }
  for (int i = 0; i < radix; i++) set_complex(code, places[i], z[i]);
  code_end(code);
  code_end(code);
  code_set(code, growing_span, mul(c, span, ways));
  code_end(code);
}

// Each position below `n`, with its bits in reverse order.
static Ref reversed_positions(Call *k, Ref n) {
  Ctx *c = k->c;
  Ref table = fill_stage(k, "reversed", LIST(c, n), i64(c, 0));
  Stage s = stage(k, "reverse", empty_list(c));
  Code code = {.c = c};
  Ref j = code_for(&code, n);
  code_set(&code, load(c, table, LIST(c, j)),
           EXPR(c, "table[j // 2] // 2 + j % 2 * (n // 2)", table, j, n));
  yield_code(&s, &code);
  return table;
}

static Ref lower_fft(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0), roots = input(k, 1), n = dim_at(x, 1), parts = dim_at(x, 2), two = i64(c, 2);
  require_same_dtype(k, x, roots);
  require(k, EXPR(c, "$0 == 1 or $0 == 2", parts), "the last axis must have length 1 or 2");
  require(k, EXPR(c, "bitwise_and($0, $0 - 1) == 0", n), "the length must be a power of two");
  require_shape(k, dims_of(roots), LIST(c, floordiv(c, n, two), two), "roots");
  Ref reversed = reversed_positions(k, n);
  Ref y = temporary(k, "spectrum", dtype_of(x), with_kid(c, dims_of(x), 2, two));
  Stage s = stage(k, "fft", LIST(c, dim_at(x, 0)));
  Code code = {.c = c};
  Ref row = s.at->kid[0], j = code_for(&code, n);
  Ref from = code_let(&code, "from", load(c, reversed, LIST(c, j)));
  Ref last = load(c, x, LIST(c, row, from, sub(c, parts, i64(c, 1))));
  set_complex(&code, complex_at(c, y, LIST(c, row, j)),
              (Complex){{load(c, x, LIST(c, row, from, i64(c, 0))),
                         EXPR(c, "select(parts == 2, last, cast(0, last))", parts, last)}});
  code_end(&code);
  Ref span = code_variable(&code, "span", i64(c, 1));
  for (int radix = WIDEST_RADIX; radix > 1; radix /= 2)
    join_transforms(&code, y, row, roots, span, radix);
  yield_code(&s, &code);
  return y;
}

static const Op rows[] = {
    // `x` is [rows, n, 1 or 2 parts], and `roots` the first n / 2 powers of an nth root of unity.
    {"relaxc.fft", "x: floating[3], roots: floating[2]", .lower = lower_fft},
};
const OpTable fourier_ops = {rows, COUNT(rows)};
