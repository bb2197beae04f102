// What the API does for whole modules, for any node: reading, printing, comparing and passes.
#include "script/script.h"

#include "api/functions/functions.h"

static Options options_of(Ctx *c, Ref words) {
  const char **texts = NEW(c, const char *, words->n + 1);
  EACH (word, words) texts[word_at] = str_of(word);
  return parse_options(c, texts);
}

NODE_FUNCTION(parse) {
  const Options options = options_of(c, a[3]);
  const Bytes text = {copy_collected(c, str_of(a[0]), a[0]->bytes->size), a[0]->bytes->size};
  return read_module(c, str_of(a[1]), text, a[2], &options);
}

NODE_FUNCTION(read_decorated) {
  const size_t size = a[0]->bytes->size;
  const Source *source = new_source(c, str_of(a[1]), copy_collected(c, str_of(a[0]), size), size);
  const ReadOptions options = {
      .captured = a[2], .outer = a[3] == NONE ? NULL : a[3], .answers = a[4]};
  return read_script(c, source, &options);
}

NODE_FUNCTION(load_file) { return load_tensors(c, str_of(a[0])); }

NODE_FUNCTION(print) { return str(c, print_node(c, a[0])); }

NODE_FUNCTION(verify_module) {
  verify(c, a[0]);
  return NONE;
}

NODE_FUNCTION(apply) {
  const Options options = options_of(c, a[3]);
  Ref module = normalize_module(c, a[0]);
  verify(c, module);
  return apply_spelling(c, module, str_of(a[1]), a[2], &options);
}

// equal() pairs up free variables too. Whatever has parameters or bindings defines its symbols.
static bool same_free_variables(Ctx *c, Ref a, Ref b, Difference *d) {
  if (a->flags & HAS_PLACE || find_all(c, a, K_FUNC_TYPE)->n) return true;
  Ref others = free_vars(c, b);
  EACH (var, free_vars(c, a)) {
    *d = (Difference){.a = var, .b = var_at < others->n ? others->kid[var_at] : NULL};
    if (d->a != d->b) return false;
  }
  return true;
}

NODE_FUNCTION(difference) {
  Difference d = {0};
  const bool alike = equal(c, a[0], a[1], &d);
  if (alike && (a[2]->i || same_free_variables(c, a[0], a[1], &d))) return NONE;
  return str(c, format(c, "the two %s%s", alike ? "use different variables" : "differ",
                       describe_difference(c, &d)));
}

NODE_FUNCTION(hash) { return i64(c, (int64_t)structural_hash(c, a[0])); }

#define WORDS LIST_OF(A(STR))
const NodeFunction script_functions[] = {
    {"parse",
     "text, file_name, captured, options",
     "As rx_parse, with nodes as captured values",
     parse,
     {A(STR), A(STR), A(DICT), WORDS}},
    {"read_decorated",
     "text, file_name, captured, outer_module, answers",
     "A script's module, or else the arguments of the first R.emit_te that has no answer",
     read_decorated,
     {A(STR), A(STR), A(DICT), A(MODULE) | OR_NONE, LIST_OF(A(LIST))}},
    {"load",
     "path",
     "The constant of a .npy file, or a safetensors file's by name",
     load_file,
     {A(STR)}},
    {"print", "node", "The node as TVMScript", print, {ANY_NODE}},
    {"verify", "module", "Fails unless the module is well formed", verify_module, {A(MODULE)}},
    {"apply",
     "module, spelling, values, options",
     "As rx_apply, with nodes as values",
     apply,
     {A(MODULE), A(STR), LIST_OF(ANY_NODE), WORDS}},
    {"difference",
     "a, b, map_free_variables",
     "Their first difference as text, or None",
     difference,
     {ANY_NODE, ANY_NODE, A(INT)}},
    {"hash", "node", "A number that equal nodes share", hash, {ANY_NODE}},
    {0},
};
