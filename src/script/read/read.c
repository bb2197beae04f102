// Reads a module: first every signature, then each body after those of the functions it calls.
#include "script/read/reader.h"

typedef struct Member {
  const Syntax *def;
  Names *scope;
  Ref global, signature;
  Function fn;
  VEC(struct Member *) callees;
  int next_callee;
  bool reached;
} Member;
typedef VEC(Member *) Members;

static Reader begin_reading(Ctx *c, const Source *source, Ref captured) {
  enum { FREE_STEPS = 4 << 20, STEPS_PER_BYTE = 16 };
  return (Reader){.c = c,
                  .source = source,
                  .captured = captured,
                  .checked = true,
                  .mod = mod_open(c, NULL),
                  .fuel = FREE_STEPS + STEPS_PER_BYTE * (int64_t)source->size};
}

bool decorator_flag(Reader *r, const Syntax *def, Names *scope, const char *flag, bool fallback) {
  static const char *const flags[] = {"private", "pure",     "check_well_formed",
                                      "s_tir",   "hygienic", "persistent"};
  const Syntax *decorator = NULL;
  const char *path = decorator_of(r, def, scope, &decorator);
  if (!*path || decorator->kind != S_CALL) return fallback;
  for (int i = 1; i < decorator->n; i++) {
    const Syntax *given = decorator->kid[i];
    Spelling spelling = {.word = given->text};
    for (int k = 0; k < COUNT(flags); k++) consider_spelling(&spelling, flags[k]);
    if (given->kind != S_KEYWORD || !spelling.best || !same(spelling.best, given->text)) {
      locate(r, given);
      fail(r->c, "%s has no flag '%s'%s", path, given->text, suggestion(r->c, &spelling));
    }
    if (!same(given->text, flag)) continue;
    Names *const outer = r->scope;
    r->scope = scope;
    fallback = truth_of(r, eval(r, given->kid[0]));
    r->scope = outer;
  }
  return fallback;
}

const Syntax *find_call(const Syntax *def, const char *names) {
  const Syntax *body = def->kid[DEF_BODY];
  for (int i = 0; i < body->n; i++) {
    const Syntax *call = body->kid[i];
    if (call->kind == S_CALL && call->n == 2 && word_in(names, call->kid[0]->text))
      return call->kid[1];
  }
  return NULL;
}

// R.func_name gives a function a name that Python could not spell.
static const char *name_in_module(const Syntax *def, const char *fallback) {
  const Syntax *name = find_call(def, "func_name");
  return name && name->kind == S_STRING ? name->text : fallback;
}

static Ref claim_name(Reader *r, const char *python_name, const char *name) {
  Ctx *c = r->c;
  const Ref reference = global(c, name);
  if (map_get(&r->members, str(c, python_name)) || map_get(&r->members, reference))
    fail(c, "the module already has a function '%s'", name);
  map_put(c, &r->members, reference, reference);
  return map_put(c, &r->members, str(c, python_name), reference);
}

static void add_member(Reader *r, Members *members, const char *name, const Syntax *def,
                       Names *scope) {
  Member *member = NEW(r->c, Member, 1);
  *member = (Member){
      .def = def, .scope = scope, .global = claim_name(r, name, name_in_module(def, name))};
  map_put(r->c, &r->members, def, member->global);
  r->checked &= decorator_flag(r, def, scope, "check_well_formed", true);
  PUSH(r->c, members, member);
}

static bool is_script_function(Reader *r, const Syntax *def, Names *scope) {
  return def->kind == S_DEF && word_in("R.function T.prim_func", decorator_of(r, def, scope, NULL));
}

// `name = R.ExternFunc(...)` and `name = a_function` make members; other names are only Python's.
static bool read_class_assignment(Reader *r, Members *members, const Syntax *statement) {
  const Syntax *value = statement->kid[0], *target = statement->kid[2];
  if (target->kind != S_NAME) return false;
  if (value->kind == S_CALL && same(value->kid[0]->text, "ExternFunc")) {
    const Ref function = to_relax(r, eval(r, value));
    if (function->kind != K_EXTERN) return false;
    mod_set(r->mod, claim_name(r, target->text, target->text), function);
    return true;
  }
  Val known = value->kind == S_NAME ? find_name(r, r->scope, value->text) : NULL;
  if (known && (is_node(known, K_FUNC) || is_node(known, K_KERNEL) || is_node(known, K_EXTERN))) {
    mod_set(r->mod, claim_name(r, target->text, target->text), known->node);
    return true;
  }
  if (!known || known->kind != V_CLOSURE || !is_script_function(r, known->tree, known->scope))
    return false;
  add_member(r, members, target->text, known->tree, known->scope);
  return true;
}

static void read_class(Reader *r, Members *members, Definition class) {
  const Syntax *body = class.tree->kid[DEF_BODY];
  r->module_tree = class.tree;
  r->scope = class.scope;
  r->checked = decorator_flag(r, class.tree, class.scope, "check_well_formed", true);
  for (int i = 0; i < body->n; i++) {
    const Syntax *statement = body->kid[i];
    locate(r, statement);
    if (is_script_function(r, statement, r->scope)) {
      add_member(r, members, statement->text, statement, r->scope);
    } else if (statement->kind == S_DEF && !*decorator_of(r, statement, r->scope, NULL)) {
      fail(r->c, "'%s' needs a decorator: @R.function or @T.prim_func", statement->text);
    } else if (statement->kind == S_DEF || statement->kind == S_ASSIGN) {
      if (statement->kind == S_DEF || !read_class_assignment(r, members, statement))
        r->scope = note_statement(r, statement, r->scope);
    } else if (is_expression_tree(statement)) {
      eval(r, statement);
    } else if (!same(statement->text, "pass")) {
      refuse_statement(r, statement, "a module's class");
    }
  }
}

// Goes by names alone: a callee too many only changes the order of reading.
static void find_callees(Reader *r, const Map *by_global, Member *caller, const Syntax *tree,
                         bool called) {
  if (tree->kind == S_ATTR ? tree->kid[0]->kind == S_NAME && !word_in("R T", tree->kid[0]->text)
                           : tree->kind == S_NAME) {
    const Ref reference = map_get(&r->members, str(r->c, tree->text));
    Member *callee = reference ? (Member *)map_get(by_global, reference) : NULL;
    if (callee) PUSH(r->c, &caller->callees, callee);
    if (callee && called) map_put(r->c, &r->called_directly, reference, reference);
  }
  for (int i = 0; i < tree->n; i++)
    find_callees(r, by_global, caller, tree->kid[i], tree->kind == S_CALL && i == 0);
}

static void read_member_body(Reader *r, Member *member) {
  Ctx *c = r->c;
  r->fn = &member->fn;
  r->scope = member->fn.scope;
  c->pos = member->signature->pos;
  Ref function =
      (member->fn.is_kernel ? read_kernel_body : read_function_body)(r, r->fn, member->signature);
  r->fn = NULL;
  c->pos = member->signature->pos;
  if (decorator_flag(r, member->def, member->scope, "private", false)) {
    if (is_public(function)) fail(c, "a private function cannot have a global_symbol");
  } else if (!is_public(function)) {
    function = with_attr(c, function, "global_symbol", member->global->kid[GLOBAL_NAME]);
  }
  mod_set(r->mod, member->global, function);
}

// A depth-first search with its own stack, since calls may chain through thousands of functions.
static void read_with_callees(Reader *r, Member *root) {
  Members stack = {0};
  if (!root->reached) PUSH(r->c, &stack, root);
  while (stack.n) {
    Member *top = stack.at[stack.n - 1];
    top->reached = true;
    if (top->next_callee == top->callees.n) {
      read_member_body(r, top);
      stack.n--;
    } else if (!top->callees.at[top->next_callee++]->reached) {
      PUSH(r->c, &stack, top->callees.at[top->next_callee - 1]);
    }
  }
}

static void read_members(Reader *r, const Members *members) {
  Map by_global = {0};
  for (int i = 0; i < members->n; i++) {
    Member *member = members->at[i];
    const bool kernel = same(decorator_of(r, member->def, member->scope, NULL), "T.prim_func");
    r->scope = member->scope;
    locate(r, member->def);
    member->signature =
        (kernel ? read_kernel_signature : read_signature)(r, &member->fn, member->def);
    r->fn = NULL;
    mod_set(r->mod, member->global, member->signature);
    map_put(r->c, &by_global, member->global, member);
  }
  for (int i = 0; i < members->n; i++)
    find_callees(r, &by_global, members->at[i], members->at[i]->def->kid[DEF_BODY], false);
  for (int i = 0; i < members->n; i++)
    if (members->at[i]->fn.is_kernel) {
      members->at[i]->reached = true;
      read_member_body(r, members->at[i]);
    }
  for (int i = 0; i < members->n; i++) read_with_callees(r, members->at[i]);
}

typedef struct {
  Reader *r;
  const Members *members;
} Reading;

static void run_reading(Ctx *c UNUSED, void *arg) {
  const Reading *reading = arg;
  read_members(reading->r, reading->members);
}

Ref read_script(Ctx *c, const Source *source, const ReadOptions *options) {
  const Pos pos = c->pos;
  const ReadOptions given = options ? *options : (ReadOptions){0};
  Reader r = begin_reading(c, decode_source(c, source), given.captured);
  r.answers = given.answers;
  r.mod = mod_open(c, given.outer);
  const Definitions chosen = choose_module(&r, given.module);
  Members members = {0};
  for (int i = 0; i < chosen.n; i++) {
    const Definition part = chosen.at[i];
    locate(&r, part.tree);
    r.offset = part.tree->offset;
    if (part.tree->kind == S_CLASS)
      read_class(&r, &members, part);
    else
      add_member(&r, &members, part.tree->text, part.tree, part.scope);
  }
  if (!protect(c, run_reading, &(Reading){&r, &members}) && !r.question) fail_again(c);
  const Ref result = r.question ? r.question : mod_close(r.mod);
  if (r.checked && !r.question) verify(c, result);
  c->pos = pos;
  return result;
}

static Ref constant_attribute(Reader *r, Val v) {
  return v->kind == V_PATH && !starts_with(v->text, "R.") ? dtype_node(r->c, to_dtype(r, v))
                                                          : to_attribute(r, v);
}

Ref read_arguments(Ctx *c, const Source *source, const Syntax *call, Ref captured) {
  const Pos pos = c->pos;
  Reader r = begin_reading(c, source, captured);
  r.nests = true;
  locate(&r, call);
  const Arguments args = eval_arguments(&r, call);
  Refs nodes = {0};
  for (int i = 0; i < args.n; i++) {
    const Ref value = constant_attribute(&r, args.values[i]);
    PUSH(c, &nodes, args.keywords[i] ? KW(c, args.keywords[i], value) : value);
  }
  c->pos = pos;
  return list_of(c, &nodes);
}

Ref numbered_values(Ctx *c, Ref values) {
  Refs pairs = {0};
  EACH (value, values) {
    PUSH(c, &pairs, str(c, format(c, "$%d", value_at)));
    PUSH(c, &pairs, value);
  }
  return dict_of(c, &pairs);
}

Ref read_expression_text(Ctx *c, const char *text, Ref values) {
  Reader r = begin_reading(c, new_source(c, "", text, strlen(text)), numbered_values(c, values));
  r.nests = r.pinned = true;
  return to_attribute(&r, eval_text(&r, text, false));
}
