// The builtins of ../defs/encoders.py: strings and maps.
#include "import/onnx/graph/edge.h"
#include "import/onnx/language/language.h"

static Ref builtin_strings(Use *u) {
  Ref items = given_list(u, "items");
  return string_codes(u->im, INTS(u->c, items->n), items);
}

static Ref builtin_is_text(Use *u) { return boolean(u->c, holds_strings(u->im, given(u, "x"))); }

static Ref builtin_map_dtypes(Use *u) {
  Ref dtypes = map_get(&u->im->edge.maps, given(u, "x"));
  if (!dtypes) fail(u->c, "the input must be a map that the model is given");
  return dtypes;
}

// The result is a variable of its own, since `x` may be an output as well.
static Ref builtin_as_maps(Use *u) {
  Ref maps = emit_copy(u->im->b, given_tensor(u, "x"));
  map_put(u->c, &u->im->edge.zipped, maps, given_list(u, "keys"));
  return maps;
}

const Builtin onnx_edge_builtins[] = {
    {"strings", builtin_strings},
    {"is_text", builtin_is_text},
    {"map_dtypes", builtin_map_dtypes},
    {"as_maps", builtin_as_maps},
    {NULL, NULL},
};
