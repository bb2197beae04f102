// A pass as TVM's Python spells it, such as `BindSymbolicVars({"n": 16})`.
#include <stdlib.h>
#include <strings.h>

#include "base/npy.h"
#include "base/safetensors.h"
#include "driver/driver.h"
#include "syntax/syntax.h"

typedef struct {
  Ctx *c;
  const Source *source;
  Ref values;
  const Options *options;
} Speller;

static void point_at(const Speller *s, const Syntax *tree) {
  s->c->pos = pos_at(s->c, s->source, tree->offset);
}

// The last part of a dotted name, so that `relax.transform.FuseOps` is `FuseOps`.
static const char *last_name(const Syntax *tree) {
  return tree->kind == S_NAME || tree->kind == S_ATTR ? tree->text : "";
}

static Ref load_tensors(Ctx *c, const char *path) {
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

static Ref named_argument(const Speller *s, const char *name) {
  Ctx *c = s->c;
  if (same(name, "None")) return NONE;
  if (same(name, "True") || same(name, "False")) return boolean(c, same(name, "True"));
  if (name[0] != '$') fail(c, "unknown name '%s'; a string needs quotes", name);
  const long index = strtol(name + 1, NULL, 10);
  if (!s->values || index < 0 || index >= s->values->n) fail(c, "no value was given for %s", name);
  return s->values->kid[index];
}

static Ref vdevice_argument(Ctx *c, Ref given) {
  const Signature *signature =
      parse_signature(c, "target: attr, vdevice_id: int = 0, memory_scope: str = 'global'");
  const Ref args = bind_arguments(c, "VDevice", signature, given->n, given->kid);
  Ref target = args->kid[0];
  if (target->kind == K_STR && !strpbrk(str_of(target), " {"))
    target = dict_set(c, empty_dict(c), "kind", target);
  if (target->kind != K_DICT || !dict_get(target, "kind"))
    fail(c, "a target is a kind such as \"cuda\", or a dict with a \"kind\" and its options");
  return NODE(c, K_VDEVICE, args->kid[1]->i, target, args->kid[2]);
}

static Ref argument(const Speller *s, const Syntax *tree);

static Ref arguments(const Speller *s, const Syntax *tree, int first) {
  Refs items = {0};
  for (int i = first; i < tree->n; i++) PUSH(s->c, &items, argument(s, tree->kid[i]));
  point_at(s, tree);
  return list_of(s->c, &items);
}

static Ref argument(const Speller *s, const Syntax *tree) {
  Ctx *c = s->c;
  const Ref parts = arguments(s, tree, tree->kind == S_CALL);
  switch (tree->kind) {
    case S_NAME:
      return named_argument(s, tree->text);
    case S_INT:
      return i64(c, tree->integer);
    case S_FLOAT:
      return f64(c, tree->real);
    case S_STRING:
      return str_sized(c, tree->text, tree->size);
    case S_TUPLE:
    case S_LIST:
      return parts;
    case S_KEYWORD:
      return KW(c, tree->text, parts->kid[0]);
    case S_DICT: {
      Refs pairs = {0};
      push_all(c, &pairs, parts);
      for (int i = 0; i < pairs.n; i += 2)
        if (pairs.at[i]->kind != K_STR) fail(c, "the keys of a dict must be strings");
      return dict_of(c, &pairs);
    }
    case S_UNARY:
      if (!same(tree->text, "-") || !is_literal(parts->kid[0])) break;
      return parts->kid[0]->kind == K_FLOAT ? f64(c, -parts->kid[0]->f)
                                            : sub(c, i64(c, 0), parts->kid[0]);
    case S_CALL:
      if (!strcasecmp(last_name(tree->kid[0]), "VDevice")) return vdevice_argument(c, parts);
      if (!same(last_name(tree->kid[0]), "load") || parts->n != 1) break;
      if (parts->kid[0]->kind == K_STR) return load_tensors(c, str_of(parts->kid[0]));
      break;
    default:
      break;
  }
  fail(c, "a pass's argument is a number, string, list, tuple, dict or load(\"file\")");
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
  const Ref given = called ? arguments(s, tree, 1) : empty_list(c);
  const Signature *signature = parse_signature(c, pass->signature);
  return run_pass(c, module, pass, bind_arguments(c, name, signature, given->n, given->kid),
                  s->options);
}

Ref apply_spelling(Ctx *c, Ref module, const char *spelling, Ref values, const Options *options) {
  const Speller s = {c, new_source(c, "<pass>", spelling, strlen(spelling)), values, options};
  return apply_tree(&s, module, parse_expression(c, s.source));
}
