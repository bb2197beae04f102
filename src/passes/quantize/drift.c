#include "passes/quantize/drift.h"

#include "base/file.h"

// In float64, where no square of a float32 overflows or vanishes.
static Ref emit_length(Builder *b, Ref tensor) {
  Ref wide = OP(b, "astype", tensor, dtype_node(b->c, F64));
  return OP(b, "sqrt", OP(b, "sum", OP(b, "square", wide)));
}

Ref emit_with_drift(Builder *b, Ref exact, Ref rounded) {
  Ctx *c = b->c;
  b->dataflow = false;  // which may hold no print
  rounded = emit_atom(b, rounded);
  exact = emit_atom(b, exact);
  Ref error = emit_length(b, OP(b, "subtract", rounded, exact));
  Ref size = OP(b, "maximum", emit_length(b, exact), scalar_constant(c, F64, 1e-300));
  Ref drift = OP(b, "divide", error, size);
  OP(b, "print", drift, str(c, portable_pos(c, c->pos)), KW(c, "format", str(c, "drift {} at {}")));
  return rounded;
}
