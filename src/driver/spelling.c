// A pass as TVM's Python spells it, such as `BindSymbolicVars({"n": 16})`.
#include "driver/driver.h"
#include "formats/npy.h"
#include "formats/safetensors.h"
#include "script/script.h"

typedef struct {
  Ctx *c;
  const Source *source;
  Ref captured;  // a dict from "$0", "$1"... to their values
  const Options *options;
} Speller;

static void point_at(const Speller *s, const Syntax *tree) {
  s->c->pos = pos_at(s->c, s->source, tree->offset);
}

// The last part of a dotted name, so that `relax.transform.FuseOps` is `FuseOps`.
static const char *last_name(const Syntax *tree) {
  return tree->kind == S_NAME || tree->kind == S_ATTR ? tree->text : "";
}

Ref load_tensors(Ctx *c, const char *path) {
  if (ends_with(path, ".npy")) {
    const Array array = read_npy(c, path);
    return array_constant(c, &array);
  }
  const Arrays arrays = read_safetensors(c, path);
  Refs pairs = {0};
  for (int i = 0; i < arrays.n; i++) {
    PUSH(c, &pairs, str(c, arrays.at[i].name));
    PUSH(c, &pairs, array_constant(c, &arrays.at[i]));
  }
  return dict_of(c, &pairs);
}

// The same tree with each `load("file")` replaced by a name for the file's contents.
static const Syntax *with_files_loaded(Speller *s, const Syntax *tree) {
  Ctx *c = s->c;
  Syntax *copy = NEW(c, Syntax, 1);
  *copy = *tree;
  if (tree->kind == S_CALL && tree->n == 2 && same(last_name(tree->kid[0]), "load") &&
      tree->kid[1]->kind == S_STRING) {
    point_at(s, tree);
    *copy = (Syntax){S_NAME, tree->offset, .text = format(c, "$%d", s->captured->n / 2)};
    s->captured = dict_set(c, s->captured, copy->text, load_tensors(c, tree->kid[1]->text));
    return copy;
  }
  copy->kid = NEW(c, const Syntax *, tree->n);
  for (int i = 0; i < tree->n; i++) copy->kid[i] = with_files_loaded(s, tree->kid[i]);
  return copy;
}

static Ref apply_tree(const Speller *s, Ref module, const Syntax *tree) {
  Ctx *c = s->c;
  const bool called = tree->kind == S_CALL;
  const char *name = last_name(called ? tree->kid[0] : tree);
  if (same(name, "Sequential") && called && tree->n == 2) tree = tree->kid[1];
  if (tree->kind == S_LIST || tree->kind == S_TUPLE) {
    for (int i = 0; i < tree->n; i++) module = apply_tree(s, module, tree->kid[i]);
    return module;
  }
  point_at(s, tree);
  if (!*name) fail(c, "expected the name of a pass");
  const Pass *pass = find_pass(c, name);
  const Ref given = called ? read_arguments(c, s->source, tree, s->captured) : empty_list(c);
  const Signature *signature = parse_signature(c, pass->signature);
  return run_pass(c, module, pass, bind_arguments(c, name, signature, given->n, given->kid),
                  s->options);
}

Ref apply_spelling(Ctx *c, Ref module, const char *spelling, Ref values, const Options *options) {
  Speller s = {c, new_source(c, "<pass>", spelling, strlen(spelling)), empty_dict(c), options};
  if (values) s.captured = numbered_values(c, values);
  return apply_tree(&s, module, with_files_loaded(&s, parse_expression(c, s.source)));
}
