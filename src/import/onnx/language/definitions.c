// Finds definitions in their files and binds arguments to them.
#include "import/onnx/language/language.h"

enum { MAX_OPERATOR_DEPTH = 100 };

// ---- Finding. ----

static const Builtin *find_builtin(Ctx *c, const char *name) {
  const Builtin *const tables[] = {onnx_builtins, onnx_control_builtins, onnx_edge_builtins,
                                   onnx_tree_builtins};
  for (int i = 0; i < COUNT(tables); i++)
    for (const Builtin *row = tables[i]; row->name; row++)
      if (same(row->name, name)) return row;
  fail(c, "there is no builtin '%s'", name);
}

// The decorators are `@builtin`, `@operator(since)` and `@operator(since, domain)`.
static void define(Importer *im, const Source *source, const Syntax *def) {
  Ctx *c = im->c;
  Definition *d = NEW(c, Definition, 1);
  *d = (Definition){.name = def->text,
                    .source = source,
                    .params = def->kid[DEF_PARAMS],
                    .body = def->kid[DEF_BODY]};
  const Syntax *decorators = def->kid[DEF_DECORATORS];
  for (int i = 0; i < decorators->n; i++) {
    const Syntax *e = decorators->kid[i];
    if (e->kind == S_NAME) d->builtin = find_builtin(c, def->text)->run;
    if (e->n > 1) d->since = (int)e->kid[1]->integer;
    if (e->n > 2) d->name = format(c, "%s.%s", e->kid[2]->text, def->text);
  }
  d->older = map_get(&im->definitions, str(c, d->name));
  map_put(c, &im->definitions, str(c, d->name), d);
}

// A file is parsed when a model first needs a name from it.
static void read_files_that_define(Importer *im, const char *name) {
  const char *dot = strrchr(name, '.');
  for (const DefinitionFile *file = onnx_definition_files; file->source.path; file++) {
    if (map_get(&im->parsed, file) || !word_in(file->names, dot ? dot + 1 : name)) continue;
    map_put(im->c, &im->parsed, file, file);
    const Syntax *body = parse_file(im->c, &file->source);
    for (int i = 0; i < body->n; i++)
      if (body->kid[i]->kind == S_DEF) define(im, &file->source, body->kid[i]);
  }
}

// As in ONNX Runtime, an operator may be used in a set older than itself.
const Definition *find_definition(Importer *im, Ref name, int64_t version) {
  if (!map_get(&im->definitions, name)) read_files_that_define(im, str_of(name));
  const Definition *d = map_get(&im->definitions, name);
  while (d && d->older && d->since > version) d = d->older;
  return d;
}

// ---- Variables and the stack of calls. ----

void set_local(Use *u, const char *name, Ref value) {
  PUSH(u->c, &u->locals, ((Local){name, value}));
}

Ref find_local(const Use *u, const char *name) {
  for (int i = u->locals.n - 1; i >= 0; i--)
    if (*u->locals.at[i].name == *name && same(u->locals.at[i].name, name))
      return u->locals.at[i].value;
  return u->definition->enclosing ? find_local(u->definition->enclosing, name) : NULL;
}

const char *operator_name(const Use *u) {
  while (!u->definition->since && u->caller) u = u->caller;
  return u->definition->name;
}

void fail_with_stack(const Use *u, const char *message) {
  Ctx *c = u->c;
  Text stack = {0};
  for (; u; u = u->caller) {
    const Definition *d = u->definition;
    if (d->builtin) continue;
    put(c, &stack, "\n  in %s, at %s", d->name, describe_pos(c, pos_at(c, d->source, u->offset)));
  }
  fail(c, "%s%s", message, text_of(&stack));
}

// ---- Binding. ----

static void refuse_unknown_keywords(Ctx *c, const Definition *d, Ref keywords) {
  for (int i = 0; i < keywords->n; i += 2) {
    Spelling spelling = {.word = str_of(keywords->kid[i])};
    bool found = same(spelling.word, "consumed_inputs");  // a hint about memory, in the oldest sets
    for (int j = 0; j < d->params->n; j++) {
      const char *name = d->params->kid[j]->text;
      found |= starts_with(name, "**") || (*name != '*' && same(name, spelling.word));
    }
    if (found) continue;
    for (int j = 0; j < d->params->n; j++)
      if (*d->params->kid[j]->text != '*') consider_spelling(&spelling, d->params->kid[j]->text);
    fail(c, "the attribute '%s' of %s is not supported%s", spelling.word, d->name,
         suggestion(c, &spelling));
  }
}

// NULL if the parameter is required. Python wants a default for whatever follows an optional input.
static Ref default_of(Use *u, const Syntax *param) {
  const Syntax *e = param->kid[1];
  const bool required = e->kind == S_ABSENT || (e->kind == S_NAME && same(e->text, "required"));
  return required ? NULL : evaluate(u, e);
}

// As Python does, except that None stands for an operator's missing input or attribute.
static void bind_parameters(Use *u, Ref args, Ref keywords) {
  Ctx *c = u->c;
  const Definition *d = u->definition;
  refuse_unknown_keywords(c, d, keywords);
  int next = 0;
  bool positional = true;
  for (int i = 0; i < d->params->n; i++) {
    const char *name = d->params->kid[i]->text;
    if (starts_with(name, "**")) {
      Ref rest = keywords;
      for (int j = 0; j < i; j++) rest = dict_set(c, rest, d->params->kid[j]->text, NULL);
      set_local(u, name + 2, rest);
    } else if (*name == '*') {
      positional = false;
      if (!name[1]) continue;
      set_local(u, name + 1, list_slice(c, args, next, args->n));
      next = args->n;
    } else {
      Ref value = positional && next < args->n ? args->kid[next++] : NULL;
      Ref by_name = dict_get(keywords, name);
      if (by_name && value && value != NONE)
        fail(c, "'%s' is given as an input and as an attribute", name);
      if (by_name) value = by_name;
      if (!value || (d->since && value == NONE)) value = default_of(u, d->params->kid[i]);
      if (!value)
        fail(c, "%s needs the %s '%s'", d->name, positional ? "input" : "attribute", name);
      set_local(u, name, value);
    }
  }
  for (int i = next; i < args->n; i++)
    if (args->kid[i] != NONE) fail(c, "%s takes at most %d inputs", d->name, next);
}

static Ref run(Use u, Ref args, Ref keywords) {
  const Definition *d = u.definition;
  bind_parameters(&u, args, keywords);
  const bool is_operator = d->since > 0;
  u.im->depth += is_operator;
  if (u.im->depth > MAX_OPERATOR_DEPTH) fail(u.c, "operators are nested too deeply");
  Ref result = d->builtin ? d->builtin(&u) : run_body(&u);
  u.im->depth -= is_operator;
  return result;
}

Ref import_operator(Importer *im, const Definition *op, Ref args, Ref keywords, int n_outputs) {
  return run((Use){.c = im->c, .im = im, .definition = op, .n_outputs = n_outputs}, args, keywords);
}

Ref call_definition(const Use *caller, const Definition *callee, Ref args, Ref keywords) {
  const Use u = {.c = caller->c,
                 .im = caller->im,
                 .definition = callee,
                 .caller = caller,
                 .n_outputs = callee->since ? 1 : caller->n_outputs};
  return run(u, args, keywords);
}

// ---- The arguments of builtins. ----

Ref given(const Use *u, const char *name) {
  Ref value = find_local(u, name);
  if (!value) fail(u->c, "%s has no '%s'", u->definition->name, name);
  return value;
}

static Ref given_kind(const Use *u, const char *name, Kind kind, const char *what) {
  Ref value = given(u, name);
  if (value->kind != kind) fail(u->c, "'%s' must be %s, not %s", name, what, show(u->c, value));
  return value;
}

Ref given_tensor(const Use *u, const char *name) {
  return shaped_tensor(u->im, given(u, name), name);
}

Ref given_list(const Use *u, const char *name) { return given_kind(u, name, K_LIST, "a list"); }

int64_t given_int(const Use *u, const char *name) {
  return given_kind(u, name, K_INT, "an integer")->i;
}

const char *given_string(const Use *u, const char *name) {
  return str_of(given_kind(u, name, K_STR, "a string"));
}
