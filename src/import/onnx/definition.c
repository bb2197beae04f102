// Runs one definition for a front end that has no ONNX file.
#include "import/onnx/language/language.h"
#include "import/onnx/onnx.h"

// Inside the importer a dict may stand for a graph or a function, and a tensor is an atom.
static void check_plain(Ctx *c, Ref value) {
  if (value->kind == K_LIST) {
    EACH (item, value) check_plain(c, item);
  } else if (value != NONE && value->kind != K_STR && value->kind != K_DTYPE && !is_number(value) &&
             !(is_tensor_value(value) && dims_of(value))) {
    fail(c, "a definition takes tensors of known shape, numbers, strings and lists, not %s",
         show(c, value));
  }
}

Ref emit_onnx_definition(Builder *b, Ref name, Ref args, Ref keywords, int n_outputs) {
  Ctx *c = b->c;
  Importer im = {.c = c, .b = b};
  const Definition *definition = find_definition(&im, name, LATEST_OPSET);
  if (!definition || definition->builtin) fail(c, "there is no definition '%s'", str_of(name));
  check_plain(c, args);
  EACH (item, keywords) check_plain(c, item);
  Ref result = import_operator(&im, definition, args, keywords, n_outputs);
  if (result->kind != K_LIST) return with_demands(&im, result, 0);
  EACH (value, result) result = with_kid(c, result, value_at, with_demands(&im, value, 0));
  return result;
}
