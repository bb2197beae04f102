// The builtins that remember the bytes that a tensor was dequantized from.
#include "import/onnx/language/language.h"

static Ref builtin_note_stored(Use *u) {
  Ref y = given(u, "y");
  if (given(u, "form") != NONE) map_put(u->c, &u->im->stored, y, given(u, "form"));
  return y;
}

static Ref builtin_stored_form(Use *u) {
  Ref form = map_get(&u->im->stored, given(u, "x"));
  return form && (form->kid[0]->kind == K_CONST || !given_int(u, "as_weight")) ? form : NONE;
}

const Builtin onnx_quantized_builtins[] = {
    {"note_stored", builtin_note_stored},
    {"stored_form", builtin_stored_form},
    {NULL, NULL},
};
