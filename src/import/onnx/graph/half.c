// Operators on 16-bit floats are computed in float32, and the next one goes on from the unrounded
// result, as ONNX Runtime does on a CPU. The rounding is dropped with the other dead bindings
// unless something needs the narrow tensor itself. What a Cast gives is always rounded.
#include "import/onnx/import.h"

static bool is_half(Ref value) {
  return is_tensor_value(value) && (dtype_of(value) == F16 || dtype_of(value) == BF16);
}

static Ref converted(Importer *im, Ref x, DType dtype) {
  return OP(im->b, "astype", x, dtype_node(im->c, dtype));
}

static Ref widened(Ctx *c, Ref e, void *importer) {
  Importer *im = importer;
  if (e->kind == K_LIST) return map_kids(c, e, widened, im);
  if (!is_half(e)) return e;
  Ref wide = map_get(&im->wide, e);
  return wide ? wide : map_put(c, &im->wide, e, converted(im, e, F32));
}

// What only moves elements, such as a lookup in a table, is not worth widening its operand for.
static bool is_worth_widening(Importer *im, Ref call) {
  bool halves = false, unrounded = false;
  EACH (given, call->kid[CALL_ARGS])
    EACH (value, given->kind == K_TUPLE ? given : LIST(im->c, given)) {
      halves |= is_half(value);
      unrounded |= map_get(&im->wide, value) != NULL;
    }
  const bool moves = has_op_flag(call, MOVES) || is_call(call, "astype");
  return halves && !is_call(call, "relaxc.bitcast") && (!moves || unrounded);
}

static Ref narrowed(Importer *im, Ref value, Ref type) {
  Ctx *c = im->c;
  if (value->kind == K_LIST) {
    EACH (field, value)
      value = with_kid(c, value, field_at, narrowed(im, field, type->kid[field_at]));
    return value;
  }
  if (!is_tensor_value(value) || dtype_of(value) == dtype_of(type)) return value;
  return note_unrounded(im, converted(im, value, dtype_of(type)), value);
}

Ref note_unrounded(Importer *im, Ref result, Ref source) {
  if (is_half(result) && dtype_of(source) == F32) map_put(im->c, &im->wide, result, source);
  return result;
}

Ref apply_widened(Importer *im, Ref call, Ref args, Ref keywords) {
  if (!is_worth_widening(im, call)) return NULL;
  Ref wide_args = widened(im->c, args, im);
  if (wide_args == args) return NULL;
  Ref type = infer(im->b->mod, call), wide_keywords = map_kids(im->c, keywords, widened, im);
  return narrowed(im, apply_op(im, op_of(call)->name, wide_args, wide_keywords), type);
}

Ref forget_unrounded(Importer *im, Ref x) {
  if (is_half(x)) map_put(im->c, &im->wide, x, NULL);
  return x;
}
