// Expressions and assignment targets.
#include "script/read/reader.h"

enum { MAX_DEPTH = MAX_SYNTAX_HEIGHT + 50 };

void locate(Reader *r, const Syntax *tree) {
  if (!r->pinned) r->c->pos = pos_at(r->c, r->source, tree->offset);
}

void spend(Reader *r, int64_t steps) {
  if (steps > r->fuel) fail(r->c, "the script's Python takes too many steps to evaluate");
  r->fuel -= steps;
}

void descend(Reader *r) {
  spend(r, 1);
  if (++r->depth > MAX_DEPTH)
    fail(r->c, "the script's Python is nested too deeply, or calls itself forever");
}

Val settle(Reader *r, Val v) {
  switch (v->kind) {
    case V_COMPUTED:
      return node_value(
          r, is_atom(v->node) || r->nests ? v->node : add_binding(r, v->node, NULL, NULL));
    case V_DEFINITION:
      return define_in_kernel(r, v, "v");
    case V_FRESH:
      if (v->text) return node_value(r, symbol_named(r, v->text, v->node->dtype));
      r->symbol_uses++;
      return node_value(r, new_sym(r->c, "v", v->node->dtype));
    case V_ALIAS:
      return v->items[0];
    case V_SEQUENCE:
      break;
    default:
      return v;
  }
  bool open = false;
  for (int i = 0; i < v->n; i++) open |= v->items[i]->kind >= V_COMPUTED;
  if (!open) return v;
  Vals items = items_of(r, v);
  for (int i = 0; i < v->n; i++) items.at[i] = settle(r, items.at[i]);
  return sequence(r, items.n, items.at);
}

static bool is_starred(const Syntax *tree) {
  return tree->kind == S_UNARY && same(tree->text, "*");
}

static void push_evaluated(Reader *r, Vals *into, const Syntax *tree,
                           Val (*evaluate)(Reader *, const Syntax *)) {
  if (!is_starred(tree)) {
    PUSH(r->c, into, evaluate(r, tree));
    return;
  }
  const Vals items = items_of(r, eval(r, tree->kid[0]));
  for (int i = 0; i < items.n; i++) PUSH(r->c, into, settle(r, items.at[i]));
}

static Val eval_items(Reader *r, const Syntax *tree, ValueKind kind,
                      Val (*evaluate)(Reader *, const Syntax *)) {
  Vals items = {0};
  for (int i = 0; i < tree->n; i++)
    if (kind == V_SEQUENCE)
      push_evaluated(r, &items, tree->kid[i], evaluate);
    else
      PUSH(r->c, &items, evaluate(r, tree->kid[i]));
  return container(r, kind, items.n, items.at);
}

Arguments eval_arguments(Reader *r, const Syntax *call) {
  Vals values = {0};
  VEC(const char *) keywords = {0};
  for (int i = 1; i < call->n; i++) {
    const Syntax *tree = call->kid[i];
    if (tree->kind == S_KEYWORD) {
      PUSH(r->c, &values, eval(r, tree->kid[0]));
      PUSH(r->c, &keywords, tree->text);
    } else if (tree->kind == S_UNARY && same(tree->text, "**")) {
      Val dict = eval(r, tree->kid[0]);
      if (dict->kind != V_DICT) mismatch(r, "a dict", dict);
      spend(r, dict->n);
      for (int k = 0; k < dict->n; k += 2) {
        PUSH(r->c, &keywords, to_text(r, dict->items[k]));
        PUSH(r->c, &values, dict->items[k + 1]);
      }
    } else {
      push_evaluated(r, &values, tree, eval);
      while (keywords.n < values.n) PUSH(r->c, &keywords, NULL);
    }
  }
  return (Arguments){"", values.n, values.at, keywords.at};
}

static void run_clauses(Reader *r, const Syntax *tree, int at, Vals *into) {
  descend(r);
  const Syntax *clause = tree->kid[at % tree->n];
  if (at == tree->n) {
    PUSH(r->c, into, eval(r, clause));
  } else if (clause->kind == S_IF) {
    if (truth_of(r, eval(r, clause->kid[0]))) run_clauses(r, tree, at + 1, into);
  } else {
    const Vals items = items_of(r, eval(r, clause->kid[1]));
    for (int i = 0; i < items.n; i++) {
      assign_target(r, clause->kid[0], items.at[i], define_alias, NULL);
      run_clauses(r, tree, at + 1, into);
    }
  }
  r->depth--;
}

static Val eval_comprehension(Reader *r, const Syntax *tree) {
  Vals items = {0};
  r->scope = new_scope(r, r->scope);
  run_clauses(r, tree, 1, &items);
  r->scope = r->scope->outer;
  return sequence(r, items.n, items.at);
}

// The names in a dimension's text are shape symbols, unless they stand for numbers or functions.
static void define_symbols(Reader *r, const Syntax *tree, bool alone) {
  if (tree->kind == S_NAME) {
    Val known = find_name(r, r->scope, tree->text);
    if (known && known->kind == V_THUNK && !alone) known = look_up(r, tree->text);
    if (!known || !is_scalar_value(known) || (alone && known->kind == V_NUMBER)) {
      const bool type_var = known && known->kind == V_THUNK && known->tree->kind == S_CALL &&
                            same(known->tree->kid[0]->text, "TypeVar");
      const Ref symbol = symbol_named(r, tree->text, type_var ? I64 : VOID);
      define_name(r, r->scope, tree->text, node_value(r, symbol));
    }
  }
  if (tree->kind == S_ATTR) return;
  for (int i = tree->kind == S_CALL; i < tree->n; i++) define_symbols(r, tree->kid[i], false);
}

typedef struct {
  const Source *source;
  const Syntax *tree;
} Parse;

static void parse_text(Ctx *c, void *arg) {
  Parse *parse = arg;
  parse->tree = parse_expression(c, parse->source);
}

const Syntax *parse_string(Reader *r, const char *text, const char *what) {
  Ctx *c = r->c;
  spend(r, (int64_t)strlen(text));
  Parse parse = {.source = new_source(c, "", text, strlen(text))};
  if (!protect(c, parse_text, &parse)) {
    if (c->out_of_memory) fail_again(c);
    fail(c, "'%.40s' is not %s: %s", text, what, c->cause);
  }
  return parse.tree;
}

Val eval_text(Reader *r, const char *text, bool defines_symbols) {
  const Syntax *tree = parse_string(r, text, "an expression");
  const bool pinned = r->pinned;
  r->pinned = true;
  r->scope = new_scope(r, r->scope);
  if (defines_symbols) define_symbols(r, tree, true);
  Val value = eval(r, tree);
  r->scope = r->scope->outer;
  r->pinned = pinned;
  return value;
}

static Val eval_format(Reader *r, const Syntax *tree) {
  Text text = {0};
  for (const char *at = tree->text; *at; at++) {
    if ((*at == '{' || *at == '}') && at[1] == *at) {
      put_bytes(r->c, &text, at++, 1);
    } else if (*at == '{' && strchr(at, '}')) {
      const int size = (int)strcspn(at + 1, "}");
      Val part = eval_text(r, format(r->c, "%.*s", size, at + 1), false);
      put(r->c, &text, "%s", to_text(r, as_text(r, part)));
      at += size + 1;
    } else {
      put_bytes(r->c, &text, at, 1);
    }
  }
  spend(r, (int64_t)text.n);
  return python_string(r, text_of(&text));
}

static bool is_expression(Val v) { return v->kind != V_NUMBER && is_scalar_value(v); }

static Val eval_binary(Reader *r, const Syntax *tree) {
  Val left = eval(r, tree->kid[0]);
  if (word_in("and or", tree->text) && !is_expression(left) && !is_node(left, K_VAR))
    return truth_of(r, left) == (*tree->text == 'a') ? eval(r, tree->kid[1]) : left;
  Val right = eval(r, tree->kid[1]);
  return apply_binary(r, tree->text, left, right);
}

static Val eval_conditional(Reader *r, const Syntax *tree) {
  Val cond = eval(r, tree->kid[0]);
  if (!is_expression(cond)) return eval_open(r, tree->kid[truth_of(r, cond) ? 1 : 2]);
  Val then = eval(r, tree->kid[1]), otherwise = eval(r, tree->kid[2]);
  Ref a = NULL, b = NULL;
  to_operands(r, then, otherwise, &a, &b);
  return node_value(r, select_of(r->c, true, to_scalar(r, cond), a, b));
}

static Val eval_subscript(Reader *r, const Syntax *index) {
  const Syntax *subscript = index->kid[1];
  return eval(r, is_starred(subscript) ? subscript->kid[0] : subscript);
}

static Val eval_call(Reader *r, const Syntax *tree) {
  Val callee = eval(r, tree->kid[0]);
  const Arguments args = eval_arguments(r, tree);
  return call_value(r, callee, &args);
}

static Val eval_kind(Reader *r, const Syntax *tree) {
  Ctx *c = r->c;
  switch (tree->kind) {
    case S_ABSENT:
      return &none_value;
    case S_NAME:
      return look_up(r, tree->text);
    case S_INT:
      return tagged(r, V_NUMBER, int_of(c, tree->integer < 0 ? U64 : I64, tree->integer));
    case S_FLOAT:
      return python_float(r, tree->real);
    case S_STRING:
      return node_value(r, str_sized(c, tree->text, tree->size));
    case S_FORMAT:
      return eval_format(r, tree);
    case S_TUPLE:
    case S_LIST:
      return eval_items(r, tree, V_SEQUENCE, eval);
    case S_DICT:
      return eval_items(r, tree, V_DICT, eval);
    case S_SLICE:
      return eval_items(r, tree, V_SLICE, eval);
    case S_ATTR: {
      Val object = eval_open(r, tree->kid[0]);
      if (object->kind == V_ALIAS && same(tree->text, "value")) return object;
      return apply_attribute(r, settle(r, object), tree->text);
    }
    case S_CALL:
      return eval_call(r, tree);
    case S_INDEX: {
      Val object = eval(r, tree->kid[0]);
      return apply_index(r, object, eval_subscript(r, tree));
    }
    case S_UNARY:
      return apply_unary(r, tree->text, eval(r, tree->kid[0]));
    case S_BINARY:
      return eval_binary(r, tree);
    case S_IF_ELSE:
      return eval_conditional(r, tree);
    case S_LAMBDA:
      return closure_of(r, tree, r->scope);
    case S_COMPREHENSION:
      return eval_comprehension(r, tree);
    default:
      fail(c, "%s cannot be used in a script", tree->text);
  }
}

static Val eval_at(Reader *r, const Syntax *tree, bool settled) {
  const Pos outer = r->c->pos;
  if (!is_display(tree)) locate(r, tree);
  descend(r);
  Val value = eval_kind(r, tree);
  if (settled) value = settle(r, value);
  r->depth--;
  r->c->pos = outer;
  return value;
}

Val eval(Reader *r, const Syntax *tree) { return eval_at(r, tree, true); }
Val eval_open(Reader *r, const Syntax *tree) { return eval_at(r, tree, false); }

// The items of a tuple stay unsettled too.
static Val eval_unpacked(Reader *r, const Syntax *tree) {
  const bool several = tree->kind == S_TUPLE || tree->kind == S_LIST;
  return several ? eval_items(r, tree, V_SEQUENCE, eval_open) : eval_open(r, tree);
}

Val assigned_value(Reader *r, const Syntax *statement) {
  const Syntax *target = statement->kid[2];
  if (!same(statement->text, "=")) {
    Val old = eval(r, target);
    return apply_binary(r, statement->text, old, eval(r, statement->kid[0]));
  }
  if (statement->n > 3) return eval(r, statement->kid[0]);
  const bool unpacks = target->kind == S_TUPLE || target->kind == S_LIST;
  return (unpacks ? eval_unpacked : eval_open)(r, statement->kid[0]);
}

void define_alias(Reader *r, const char *name, Val value, const void *unused) {
  (void)unused;
  define_name(r, r->scope, name, settle(r, value));
}

void assign_target(Reader *r, const Syntax *target, Val value, NameHook hook, const void *arg) {
  if (target->kind == S_NAME) {
    hook(r, target->text, value, arg);
    return;
  }
  if (target->kind == S_INDEX && r->fn && r->fn->is_kernel) {
    value = settle(r, value);
    const Ref buffer = to_buffer(r, eval(r, target->kid[0]));
    script_store(r, buffer, eval_subscript(r, target), value, NULL);
    return;
  }
  if (target->kind != S_TUPLE && target->kind != S_LIST)
    fail(r->c, "only names, and in TensorIR a buffer's elements, can be assigned to");
  // T.axis.remap gives a lone axis by itself, and people unpack it all the same.
  if (value->kind == V_DEFINITION) value = sequence(r, 1, &value);
  const bool alias = value->kind == V_ALIAS;
  const Vals items = items_of(r, value->kind == V_SEQUENCE ? value : settle(r, value));
  int star = -1;
  for (int i = 0; i < target->n && star < 0; i++)
    if (is_starred(target->kid[i])) star = i;
  const int extra = items.n - target->n;
  if (star < 0 ? extra != 0 : extra < -1)
    fail(r->c, "%d value%s cannot be unpacked into %d name%s", items.n, items.n == 1 ? "" : "s",
         target->n, target->n == 1 ? "" : "s");
  if (alias) hook = define_alias;
  for (int i = 0; i < target->n; i++) {
    if (i == star)
      assign_target(r, target->kid[i]->kid[0], sequence(r, extra + 1, items.at + i), define_alias,
                    NULL);
    else
      assign_target(r, target->kid[i], items.at[i + (i > star ? extra : 0)], hook, arg);
  }
}

_Noreturn void refuse_statement(Reader *r, const Syntax *statement, const char *where) {
  static const char *const kinds[] = {[S_IMPORT] = "an import", [S_RETURN] = "'return'",
                                      [S_ASSERT] = "'assert'",  [S_IF] = "'if'",
                                      [S_WHILE] = "'while'",    [S_FOR] = "'for'",
                                      [S_WITH] = "this 'with'", [S_DEF] = "this def",
                                      [S_CLASS] = "a class",    [S_ASSIGN] = "this assignment"};
  const char *what = kinds[statement->kind] ? kinds[statement->kind] : statement->text;
  fail(r->c, "%s cannot be used in %s", *what ? what : "this", where);
}
