// Calls: to the reader's builtins, to lambdas, helpers and macros, and to functions of the module.
#include "script/read/reader.h"

static const Builtin *const builtin_tables[] = {tir_builtins,    tir_statement_builtins,
                                                relax_builtins,  relax_operator_builtins,
                                                python_builtins, array_builtins};

const Builtin *find_builtin(const char *name) {
  for (int i = 0; i < COUNT(builtin_tables); i++)
    for (const Builtin *row = builtin_tables[i]; row->names; row++)
      if (word_in(row->names, name)) return row;
  return NULL;
}

typedef VEC(const char *) Words;

static Words split_words(Ctx *c, const char *text) {
  Words words = {0};
  char *copy = memcpy(NEW(c, char, strlen(text) + 1), text, strlen(text)), *rest = NULL;
  for (char *word = strtok_r(copy, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
    PUSH(c, &words, word);
  return words;
}

// Gives one value for each of `names`, or NULL where none was given.
static Val *match_arguments(Reader *r, const Arguments *args, Words names) {
  Ctx *c = r->c;
  Val *slots = NEW(c, Val, names.n + 1);
  Vals rest = {0};
  int star = 0, next = 0;
  while (star < names.n && *names.at[star] != '*') star++;
  for (int i = 0; i < args->n; i++) {
    const char *keyword = args->keywords ? args->keywords[i] : NULL;
    if (!keyword && next == star) {
      if (star == names.n || !names.at[star][1])
        fail(c, "%s takes at most %d positional argument%s", args->callee, star,
             star == 1 ? "" : "s");
      PUSH(c, &rest, args->values[i]);
      continue;
    }
    int at = keyword ? 0 : next++;
    while (keyword && at < names.n && !same(keyword, names.at[at])) at++;
    if (at == names.n) {
      Spelling spelling = {.word = keyword};
      for (int k = 0; k < names.n; k++) consider_spelling(&spelling, names.at[k]);
      fail(c, "%s has no parameter '%s'%s", args->callee, keyword, suggestion(c, &spelling));
    }
    if (slots[at]) fail(c, "%s is given '%s' twice", args->callee, names.at[at]);
    slots[at] = args->values[i];
  }
  if (star < names.n) slots[star] = sequence(r, rest.n, rest.at);
  return slots;
}

static _Noreturn void missing_argument(Reader *r, const Arguments *args, const char *name) {
  fail(r->c, "%s is missing its argument '%s'", args->callee, name);
}

const Val *bind_values(Reader *r, const Arguments *args, const char *params) {
  const Words written = split_words(r->c, params), names = split_words(r->c, params);
  for (int i = 0; i < names.n; i++) ((char *)names.at[i])[strcspn(names.at[i], "?")] = '\0';
  Val *slots = match_arguments(r, args, names);
  for (int i = 0; i < names.n; i++) {
    const bool optional = ends_with(written.at[i], "?");
    if (optional && slots[i] && is_node(slots[i], K_NONE)) slots[i] = NULL;
    if (!optional && !slots[i]) missing_argument(r, args, names.at[i]);
  }
  return slots;
}

static const char *static_path(Reader *r, const Syntax *tree, const Names *scope) {
  if (tree->kind == S_ATTR) {
    const char *object = static_path(r, tree->kid[0], scope);
    return *object ? format(r->c, "%s.%s", object, tree->text) : "";
  }
  Val value = tree->kind == S_NAME ? find_name(r, scope, tree->text) : NULL;
  return value && value->kind == V_PATH ? value->text : "";
}

const char *decorator_of(Reader *r, const Syntax *def, Names *scope, const Syntax **found) {
  const Syntax *decorators = def->kid[DEF_DECORATORS];
  for (int i = 0; i < decorators->n; i++) {
    const Syntax *tree = decorators->kid[i];
    Val path = path_value(r, static_path(r, tree->kind == S_CALL ? tree->kid[0] : tree, scope));
    if (path->kind != V_PATH || !strchr("IRT", *path->text) || !*path->text || path->text[1] != '.')
      continue;
    if (found) *found = tree;
    if (word_in(DECORATORS, path->text)) return path->text;
    const Words known = split_words(r->c, DECORATORS);
    Spelling spelling = {.word = path->text};
    for (int k = 0; k < known.n; k++) consider_spelling(&spelling, known.at[k]);
    locate(r, tree);
    if (spelling.best)
      fail(r->c, "there is no decorator %s%s", path->text, suggestion(r->c, &spelling));
  }
  return "";
}

// The body of a plain Python function. Gives what it returns, or NULL.
static Val run_statements(Reader *r, const Syntax *body) {
  Val result = NULL;
  descend(r);
  for (int i = 0; i < body->n && !result; i++) {
    const Syntax *statement = body->kid[i];
    locate(r, statement);
    if (statement->kind == S_RETURN) {
      result = eval_open(r, statement->kid[0]);
    } else if (statement->kind == S_ASSIGN) {
      Val value = assigned_value(r, statement);
      for (int k = 2; k < statement->n; k++)
        assign_target(r, statement->kid[k], value, define_alias, NULL);
    } else if (statement->kind == S_IF) {
      result = run_statements(r, statement->kid[truth_of(r, eval(r, statement->kid[0])) ? 1 : 2]);
    } else if (statement->kind == S_FOR) {
      const Vals items = items_of(r, eval(r, statement->kid[1]));
      for (int k = 0; k < items.n && !result; k++) {
        assign_target(r, statement->kid[0], items.at[k], define_alias, NULL);
        result = run_statements(r, statement->kid[2]);
      }
    } else if (statement->kind == S_ASSERT) {
      if (!truth_of(r, eval(r, statement->kid[0]))) fail(r->c, "this assertion does not hold");
    } else if (statement->kind == S_DEF) {
      define_name(r, r->scope, statement->text, closure_of(r, statement, r->scope));
    } else if (is_expression_tree(statement)) {
      eval(r, statement);
    } else if (!same(statement->text, "pass")) {
      refuse_statement(r, statement, "a Python function that a script calls");
    }
  }
  r->depth--;
  return result;
}

static Val call_closure(Reader *r, Val closure, Arguments args) {
  const Syntax *tree = closure->tree;
  const bool lambda = tree->kind == S_LAMBDA;
  const char *decorator = lambda ? "" : decorator_of(r, tree, closure->scope, NULL);
  if (tree->kind == S_CLASS || word_in("R.function T.prim_func", decorator))
    fail(r->c, "'%s' is not a function of the module that is being read", tree->text);
  args.callee = lambda ? "the lambda" : tree->text;
  const Syntax *params = tree->kid[lambda ? 0 : DEF_PARAMS];
  Words names = {0};
  for (int i = 0; i < params->n; i++) PUSH(r->c, &names, params->kid[i]->text);
  const Val *slots = match_arguments(r, &args, names);
  Names *const caller = r->scope, *const statements = r->fn ? r->fn->scope : NULL;
  const bool hygienic = lambda || decorator_flag(r, tree, closure->scope, "hygienic", true);
  const bool pinned = r->pinned;
  r->pinned = pinned && lambda;
  r->scope = new_scope(r, hygienic ? closure->scope : caller);
  for (int i = 0; i < params->n; i++) {
    const Syntax *fallback = params->kid[i]->kid[1];
    if (!slots[i] && fallback->kind == S_ABSENT) missing_argument(r, &args, names.at[i]);
    define_name(r, r->scope, names.at[i] + (*names.at[i] == '*'),
                slots[i] ? slots[i] : eval(r, fallback));
  }
  Val result = NULL;
  if (lambda) {
    result = eval_open(r, tree->kid[1]);
  } else if (same(decorator, "R.macro")) {
    current_function(r);
    r->scope->local = true;
    result = read_relax_statements(r, tree->kid[DEF_BODY]);
  } else if (*decorator) {
    current_kernel(r);
    r->scope->local = true;
    result = read_macro_statements(r, tree->kid[DEF_BODY]);
  } else {
    result = run_statements(r, tree->kid[DEF_BODY]);
  }
  r->scope = caller;
  r->pinned = pinned;
  if (r->fn) r->fn->scope = statements;
  return result ? result : &none_value;
}

_Noreturn void unknown_callee(Reader *r, const char *path) {
  Ctx *c = r->c;
  Spelling spelling = {.word = path};
  const size_t prefix = strcspn(path, ".") + 1;
  const char *last = strrchr(path, '.'), *elsewhere = NULL;
  for (const OpTable *const *table = op_tables(c); *table && starts_with(path, "R."); table++)
    for (int i = 0; i < (*table)->n; i++) {
      const char *name = format(c, "R.%s", (*table)->rows[i].name);
      if (starts_with(name, "R.relaxc.") && !starts_with(path, "R.relaxc.")) continue;
      consider_spelling(&spelling, name);
      if (!elsewhere && ends_with(name, last)) elsewhere = name;
    }
  for (int i = 0; i < N_INTRINSICS && starts_with(path, "T."); i++)
    consider_spelling(&spelling, format(c, "T.%s", intrinsic_info[i].name));
  for (int i = 0; i < COUNT(builtin_tables); i++)
    for (const Builtin *row = builtin_tables[i]; row->names; row++) {
      const Words names = split_words(c, row->names);
      for (int k = 0; k < names.n; k++)
        if (strncmp(names.at[k], path, prefix) == 0) consider_spelling(&spelling, names.at[k]);
    }
  if (elsewhere) spelling.best = elsewhere;
  if (starts_with(path, "R.")) fail(c, "unknown operator %s%s", path, suggestion(c, &spelling));
  if (starts_with(path, "T.") || starts_with(path, "I."))
    fail(c, "unknown or unsupported function %s%s", path, suggestion(c, &spelling));
  fail(c,
       "%s cannot be called, as reading a script runs no Python; write its value out, or pass it "
       "to relaxc.parse as a captured value",
       path);
}

static Val call_path(Reader *r, Arguments args) {
  const char *path = args.callee;
  const Builtin *builtin = find_builtin(path);
  if (builtin) return builtin->run(r, bind_values(r, &args, builtin->params), builtin->variant);
  if (word_in("R.emit_te R.call_te", path)) return call_tensor_expression(r, &args);
  if (starts_with(path, "R.")) return call_operator(r, path + 2, &args);
  Val result = starts_with(path, "T.") ? call_tir_name(r, path + 2, &args) : NULL;
  DType dtype = VOID;
  if (!result && starts_with(path, "np.") && path_dtype(path, &dtype) && args.n == 1)
    result = node_value(r, to_constant(r, args.values[0], dtype));
  if (!result) unknown_callee(r, path);
  return result;
}

static Arguments with_first(Reader *r, Val first, const Arguments *args) {
  Val *values = NEW(r->c, Val, args->n + 1);
  const char **keywords = NEW(r->c, const char *, args->n + 1);
  values[0] = first;
  for (int i = 0; i < args->n; i++) {
    values[i + 1] = args->values[i];
    keywords[i + 1] = args->keywords ? args->keywords[i] : NULL;
  }
  return (Arguments){args->callee, args->n + 1, values, keywords};
}

Arguments with_keyword(Reader *r, const Arguments *args, const char *keyword, Val value) {
  Val *values = NEW(r->c, Val, args->n + 1);
  const char **keywords = NEW(r->c, const char *, args->n + 1);
  for (int i = 0; i < args->n; i++) {
    values[i] = args->values[i];
    keywords[i] = args->keywords ? args->keywords[i] : NULL;
  }
  values[args->n] = value;
  keywords[args->n] = keyword;
  return (Arguments){args->callee, args->n + 1, values, keywords};
}

// `type` is the function's, or NULL. The first of `args` is the function.
static Val call_extern(Reader *r, Arguments args, Ref type) {
  if (type && type->kid[FUNC_TYPE_RESULT]->kind != K_ANY_TYPE)
    args = with_keyword(r, &args, "ty_args", node_value(r, type->kid[FUNC_TYPE_RESULT]));
  return call_operator(r, type && type->i ? "call_pure_packed" : "call_packed", &args);
}

Val call_value(Reader *r, Val callee, const Arguments *args) {
  if (callee->kind == V_CLOSURE) return call_closure(r, callee, *args);
  if (callee->kind == V_PATH || callee->kind == V_METHOD) {
    Arguments all = callee->kind == V_METHOD ? with_first(r, callee->items[0], args) : *args;
    all.callee = callee->text;
    return call_path(r, all);
  }
  if (is_node(callee, K_EXTERN)) {
    const Arguments all = with_first(r, callee, args);
    return call_extern(r, all, callee->n ? callee->items[0]->node : NULL);
  }
  if (!is_node(callee, K_GLOBAL) && !is_node(callee, K_VAR))
    mismatch(r, "something to call", callee);
  Arguments named = *args;
  named.callee = name_of(callee->node);
  Val given = bind_values(r, &named, "*arguments")[0];
  if (r->fn && r->fn->is_kernel) return call_from_kernel(r, callee->node, given);
  const Ref operands = to_relax(r, given);
  return tagged(r, V_COMPUTED, call(r->c, callee->node, list(r->c, operands->n, operands->kid)));
}
