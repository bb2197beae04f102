// Finds the modules in a file, and what the names around them mean. The Python that surrounds a
// module is never run: an assignment is evaluated only if the module uses its name, and a name
// that other code might have changed has no value.
#include "script/read/reader.h"

typedef struct {
  Reader *r;
  Definitions classes, functions, holders;  // a holder is a plain def or class
  Map counts;
} Search;

static Names *with_name(Reader *r, Names *scope, const char *name, Val value) {
  scope = new_scope(r, scope);
  define_name(r, scope, name, value);
  return scope;
}

Val uncertain(Reader *r, const Syntax *cause) {
  const char *place = describe_pos(r->c, pos_at(r->c, r->source, cause->offset));
  return unknown_value(
      r, format(r->c,
                "gets its value from Python code at %s, which is not run; assign it a plain value",
                place));
}

// Forgets the names that a target binds, or whose contents it changes.
static void forget_target(Reader *r, const Syntax *target, Names *scope) {
  const bool changes = target->kind == S_INDEX || target->kind == S_ATTR;
  while (target->kind == S_INDEX || target->kind == S_ATTR) target = target->kid[0];
  if (target->kind == S_NAME) {
    Val old = find_name(r, scope, target->text);
    if (!changes) define_name(r, scope, target->text, uncertain(r, target));
    // The value changes, under each of its names.
    while (changes && old && old->kind == V_THUNK && !map_get(&r->changed, old)) {
      map_put(r->c, &r->changed, old, target);
      old = old->tree->kind == S_NAME ? find_name(r, old->scope, old->tree->text) : NULL;
    }
  } else if (target->kind != S_CALL) {
    for (int i = 0; i < target->n; i++) forget_target(r, target->kid[i], scope);
  }
}

static void forget_effects(Reader *r, const Syntax *statement, Names *scope) {
  const SyntaxKind kind = statement->kind;
  if (kind == S_IMPORT && !same(statement->kid[0]->text, "*"))
    define_name(r, scope, statement->kid[0]->text, path_value(r, statement->text));
  if (kind == S_CALL && statement->kid[0]->kind == S_ATTR &&
      word_in("append extend insert pop remove reverse sort clear update fill resize",
              statement->kid[0]->text))
    forget_target(r, statement->kid[0], scope);
  if (kind == S_FOR || kind == S_WITH) forget_target(r, statement->kid[kind == S_WITH], scope);
  for (int i = 2; kind == S_ASSIGN && i < statement->n; i++)
    forget_target(r, statement->kid[i], scope);
  if (kind == S_LIST || kind == S_OTHER || is_control_flow(statement))
    for (int i = 0; i < statement->n; i++) forget_effects(r, statement->kid[i], scope);
}

static Val thunk(Reader *r, const Syntax *tree, Names *scope, const char *name, int position) {
  return new_value(
      r, (Value){.kind = V_THUNK, .tree = tree, .scope = scope, .text = name, .n = position});
}

static void note_target(Reader *r, const Syntax *target, const Syntax *value, Names *into) {
  if (target->kind == S_NAME) {
    define_name(r, into, target->text, thunk(r, value, into->outer, target->text, 0));
    return;
  }
  forget_target(r, target, into);
  if (target->kind != S_TUPLE && target->kind != S_LIST) return;
  const bool paired = (value->kind == S_TUPLE || value->kind == S_LIST) && value->n == target->n;
  for (int i = 0; i < target->n && target->kid[i]->kind != S_UNARY; i++) {
    const Syntax *part = target->kid[i];
    if (paired)
      note_target(r, part, value->kid[i], into);
    else if (part->kind == S_NAME)
      define_name(r, into, part->text, thunk(r, value, into->outer, part->text, i + 1));
  }
}

Names *note_statement(Reader *r, const Syntax *statement, Names *scope) {
  Names *next = new_scope(r, scope);
  if (statement->kind == S_DEF || statement->kind == S_CLASS)
    define_name(r, next, statement->text, closure_of(r, statement, next));
  else if (statement->kind != S_ASSIGN || !same(statement->text, "="))
    forget_effects(r, statement, next);
  else if (statement->kid[0]->kind != S_ABSENT)
    for (int i = 2; i < statement->n; i++)
      note_target(r, statement->kid[i], statement->kid[0], next);
  return next->names.n ? next : scope;
}

// A name that is used again becomes "Module.2".
static void add_definition(Search *s, Definitions *to, Definition definition) {
  Ctx *c = s->r->c;
  const Ref name = str(c, definition.name);
  const int64_t count = map_int(&s->counts, name) + 1;
  map_put_int(c, &s->counts, name, count);
  if (count > 1) definition.name = format(c, "%s.%d", definition.name, (int)count);
  PUSH(c, to, definition);
}

static bool has_script_functions(Reader *r, const Syntax *class, Names *scope) {
  const Syntax *body = class->kid[DEF_BODY];
  for (int i = 0; i < body->n; i++)
    if (body->kid[i]->kind == S_DEF &&
        word_in("R.function T.prim_func", decorator_of(r, body->kid[i], scope, NULL)))
      return true;
  return false;
}

static Names *search_body(Search *s, const Syntax *body, Names *scope, const char *prefix) {
  Reader *r = s->r;
  for (int i = 0; i < body->n; i++) {
    const Syntax *statement = body->kid[i];
    Names *const before = scope;
    locate(r, statement);
    scope = note_statement(r, statement, scope);
    if (statement->kind == S_DEF || statement->kind == S_CLASS) {
      const char *decorator = decorator_of(r, statement, before, NULL);
      const Definition found = {format(r->c, "%s%s", prefix, statement->text), statement, scope};
      if (statement->kind == S_CLASS && (*decorator || has_script_functions(r, statement, before)))
        add_definition(s, &s->classes, found);
      else if (word_in("R.function T.prim_func", decorator))
        add_definition(s, &s->functions, found);
      else if (!*decorator)
        PUSH(r->c, &s->holders, found);
    } else if (statement->kind == S_OTHER || is_control_flow(statement)) {
      // Within a loop, what the loop assigns is uncertain from the start.
      Names *inside = statement->kind == S_IF || statement->kind == S_OTHER ? before : scope;
      for (int k = 0; k < statement->n; k++)
        if (statement->kid[k]->kind == S_LIST && (k > 0 || statement->kind == S_OTHER))
          search_body(s, statement->kid[k], inside, prefix);
    }
  }
  return scope;
}

static Definitions matching(Ctx *c, const Definitions *all, const char *name) {
  Definitions found = {0};
  for (int exact = 1; exact >= 0 && !found.n; exact--)
    for (int i = 0; i < all->n; i++)
      if (same(exact ? all->at[i].name : all->at[i].tree->text, name)) PUSH(c, &found, all->at[i]);
  return found;
}

static const char *list_names(Ctx *c, const Definitions *all) {
  Text text = {0};
  for (int i = 0; i < MIN(all->n, 20); i++) put(c, &text, "%s%s", i ? ", " : "", all->at[i].name);
  if (all->n > 20) put(c, &text, ", ...");
  return text_of(&text);
}

static _Noreturn void ambiguous(Reader *r, const Definitions *all) {
  locate(r, all->at[1].tree);
  fail(r->c, "the file has several modules (%s); choose one with --module NAME",
       list_names(r->c, all));
}

// Collects the strings that hold scripts, each at the line where it stands.
static void collect_quoted(Reader *r, const Syntax *tree, Text *text, size_t *done) {
  for (int i = 0; i < tree->n; i++) collect_quoted(r, tree->kid[i], text, done);
  if (tree->kind != S_STRING || tree->offset < *done || !strstr(tree->text, "def ") ||
      !(strstr(tree->text, "@R.function") || strstr(tree->text, "@T.prim_func")))
    return;
  int64_t lines = 0;
  for (size_t at = 0; at < tree->offset; at++) lines += r->source->text[at] == '\n';
  for (size_t at = 0; at < text->n; at++) lines -= text->at[at] == '\n';
  spend(r, (int64_t)(tree->offset + text->n) / 64);
  while (lines-- > 0) put(r->c, text, "\n");
  put(r->c, text, "%s\n", tree->text);
  *done = tree->offset + 1;
}

static Search search_file(Reader *r, const Syntax *file) {
  Ctx *c = r->c;
  Search s = {.r = r};
  r->marks = find_marks(file);
  r->globals = search_body(&s, file, new_scope(r, NULL), "");
  for (int i = 0; i < s.holders.n; i++) {
    const Definition holder = s.holders.at[i];
    const Syntax *params = holder.tree->kid[DEF_PARAMS];
    Names *scope = strchr(holder.name, '.') ? holder.scope : r->globals;
    for (int k = 0; k < params->n; k++)
      scope = with_name(
          r, scope, params->kid[k]->text,
          unknown_value(
              r, format(c, "is a parameter of %s(), which is not run; assign it a plain value",
                        holder.name)));
    search_body(&s, holder.tree->kid[DEF_BODY], scope, format(c, "%s.", holder.name));
  }
  return s;
}

Definitions choose_module(Reader *r, const char *name) {
  Ctx *c = r->c;
  const Syntax *file = parse_file(c, r->source);
  Search s = search_file(r, file);
  Text quoted = {0};
  if (!s.classes.n && !s.functions.n) collect_quoted(r, file, &quoted, &(size_t){0});
  if (quoted.n) {
    r->source = new_source(c, r->source->path, quoted.at, quoted.n);
    s = search_file(r, parse_file(c, r->source));
  }
  c->pos = pos_at(c, r->source, 0);
  const Definitions *all = s.classes.n ? &s.classes : &s.functions;
  if (!all->n) fail(c, "there is no @I.ir_module class, @R.function or @T.prim_func in this file");
  if (!name) {
    if (s.classes.n > 1) ambiguous(r, all);
    for (int i = 1; i < all->n; i++)
      if (strlen(all->at[i].name) - all->at[i].tree->size !=
              strlen(all->at[0].name) - all->at[0].tree->size ||
          strncmp(all->at[i].name, all->at[0].name,
                  strlen(all->at[0].name) - all->at[0].tree->size) != 0)
        ambiguous(r, all);
    return *all;
  }
  Definitions found = matching(c, &s.classes, name);
  if (!found.n) found = matching(c, &s.functions, name);
  if (found.n > 1) ambiguous(r, &found);
  if (found.n) return found;
  Spelling spelling = {.word = name};
  for (int i = 0; i < all->n; i++) consider_spelling(&spelling, all->at[i].name);
  fail(c, "the file has no module '%s', only %s%s", name, list_names(c, all),
       suggestion(c, &spelling));
}
