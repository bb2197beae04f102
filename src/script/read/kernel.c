// The statements of a @T.prim_func.
#include "script/read/reader.h"

// The statements from `at` on, which a frame without `with` takes as its body.
typedef struct {
  const Syntax *body;
  int at;
} Rest;

static void read_statements(Reader *r, Rest rest);

static Ref renamed_variable(Ctx *c, Ref variable, const char *name) {
  return with_kid(c, variable, 0, str(c, name));
}

Val define_in_kernel(Reader *r, Val definition, const char *name) {
  Ctx *c = r->c;
  Function *fn = current_kernel(r);
  int slot = 0;
  while (!slot_has(definition->node, slot, DEFINES)) slot++;
  const Ref var = renamed_variable(c, definition->node->kid[slot], name);
  const Ref statement = with_kid(c, definition->node, slot, var);
  const char *form = definition->text ? definition->text : "";
  const int param = same(form, "match") ? refs_find(&fn->params, statement->kid[VIEW_SOURCE]) : -1;
  if (param >= 0) {
    map_put(c, &fn->matched, fn->params.at[param], address(c, var, NONE));
    fn->params.at[param] = var;
  } else if (statement->kind == K_ITER) {
    if (!fn->block) fail(c, "an axis belongs directly in a `with T.sblock(...)`");
    PUSH(c, &fn->block->iters, statement);
  } else {
    add_statement(r, statement);
  }
  if (same(form, "data")) return node_value(r, address(c, var, NONE));
  return tagged(r, statement->kind == K_ALLOC && statement->i == ALLOC_SCALAR ? V_MUTABLE : V_NODE,
                var);
}

static bool assigns_to(const Syntax *tree, const char *name, bool target) {
  if (tree->kind == S_NAME) return target && same(tree->text, name);
  if (target ? tree->kind != S_TUPLE && tree->kind != S_LIST
             : (is_expression_tree(tree) || tree->kind == S_OTHER) && tree->kind != S_LIST)
    return false;
  const bool plain = tree->kind == S_ASSIGN && tree->kid[1]->kind == S_ABSENT;
  if (tree->kind == S_ASSIGN && !plain) return false;
  for (int i = plain ? 2 : 0; i < tree->n; i++)
    if (assigns_to(tree->kid[i], name, target || plain)) return true;
  return false;
}

static void count_assignments(Reader *r, const Syntax *tree, bool target) {
  if (tree->kind == S_NAME && target) {
    const Ref key = str(r->c, tree->text);
    map_put_int(r->c, &r->assignments, key, map_int(&r->assignments, key) + 1);
  }
  for (int i = 0; i < tree->n && tree->kind != S_INDEX; i++)
    count_assignments(r, tree->kid[i], target || (tree->kind == S_ASSIGN && i >= 2));
}

// In today's dialect `x = e` makes a mutable scalar. One that never changes is read as a let.
static bool changes_later(Reader *r, const char *name, const Rest *rest) {
  if (written_before(r, BEFORE_24) || map_int(&r->assignments, str(r->c, name)) == 1) return false;
  for (int i = rest->at; i < rest->body->n; i++)
    if (assigns_to(rest->body->kid[i], name, false)) return true;
  return false;
}

typedef struct {
  Rest rest;
  DType dtype;  // of the annotation
  bool is_let;
} Assignment;

static void store_scalar(Reader *r, Val scalar, Val value) {
  script_store(r, scalar->node, node_value(r, i64(r->c, 0)), value, NULL);
}

static void name_in_kernel(Reader *r, const char *name, Val value, const void *arg) {
  const Assignment *how = arg;
  Val known = how && !how->dtype && !how->is_let ? find_local_name(r, name) : NULL;
  if (known && known->kind == V_MUTABLE && is_scalar_value(value)) {
    store_scalar(r, known, value);
    return;
  }
  if (is_node(value, K_SYM) && map_get(&r->fn->values, value->node)) how = NULL;  // T.env_thread
  if (how && is_scalar_value(value) && !is_node(value, K_REGION)) {
    if (!how->is_let && changes_later(r, name, &how->rest)) {
      Val scalar = define_in_kernel(
          r, mutable_scalar(r, how->dtype ? how->dtype : to_scalar(r, value)->dtype), name);
      store_scalar(r, scalar, value);
      value = scalar;
    } else if (value->kind != V_NUMBER || how->dtype || how->is_let) {
      value = let_definition(r, value, how->dtype);
    }
  }
  if (value->kind == V_DEFINITION) value = define_in_kernel(r, value, name);
  if (value->kind == V_FRESH) value = node_value(r, declare_symbol(r, name, value->node->dtype));
  define_name(r, r->scope, name, settle(r, value));
}

static Ref read_body(Reader *r, Rest rest, Block *block) {
  Function *fn = r->fn;
  Refs statements = {0}, *const outer = fn->body;
  Block *const outer_block = fn->block;
  const Pos pos = r->c->pos;
  fn->body = &statements;
  fn->block = block;
  set_scope(r, new_scope(r, r->scope));
  read_statements(r, rest);
  set_scope(r, r->scope->outer);
  fn->body = outer;
  fn->block = outer_block;
  r->c->pos = pos;
  return list_of(r->c, &statements);
}

// An init runs before the body, so it gets its own copy of the views that it shares with it, and
// an allocation that they share moves out of the block.
static Ref share_with_init(Reader *r, Block *block, Ref body) {
  Ctx *c = r->c;
  Refs kept = {0};
  Ref views = empty_list(c);
  EACH (statement, body) {
    const bool shared =
        (statement->kind == K_VIEW || statement->kind == K_LET)
            ? mentions(c, block->init, last_of(statement))
            : statement->kind == K_ALLOC && mentions(c, block->init, statement->kid[ALLOC_BUFFER]);
    if (shared && statement->kind == K_ALLOC) {
      add_statement(r, statement);
      continue;
    }
    if (shared) views = list_append(c, views, statement);
    PUSH(c, &kept, statement);
  }
  if (views->n) block->init = clone_bound(c, list_join(c, views, block->init), &(Map){0});
  return list_of(c, &kept);
}

static Ref read_block(Reader *r, Ref header, Rest rest) {
  Ctx *c = r->c;
  Block block = {
      .where = NONE, .reads = NONE, .writes = NONE, .attrs = empty_dict(c), .init = NONE};
  Ref body = read_body(r, rest, &block);
  if (block.init != NONE) body = share_with_init(r, &block, body);
  return with_kids(c, header,
                   (Ref[]){header->kid[BLOCK_NAME], list_of(c, &block.iters), block.where,
                           block.reads, block.writes, block.attrs, block.init, body});
}

static const char *loop_name(const Syntax *target, int n, int at) {
  if (target->kind == S_NAME) return target->text;
  return target->n == n && target->kid[at]->kind == S_NAME ? target->kid[at]->text : "i";
}

// `target` may be NULL.
static void read_frame(Reader *r, Val frame, const Syntax *target, Rest rest) {
  Ctx *c = r->c;
  const int n = frame->node->n;
  if (n && frame->node->kid[0] == NONE) {
    Block *block = r->fn->block;
    if (!block) fail(c, "T.init() belongs directly in a block");
    block->init = read_body(r, rest, NULL);
    return;
  }
  if (n && frame->node->kid[0]->kind == K_BLOCK) {
    add_statement(r, read_block(r, frame->node->kid[0], rest));
    return;
  }
  Refs nest = {0};
  Vals vars = {0};
  EACH (statement, frame->node) {
    if (statement->kind == K_FOR) {
      Ref var = statement->kid[FOR_VAR];
      if (!frame->text)
        var = renamed_variable(c, fresh_copy(c, var),
                               target ? loop_name(target, n, statement_at) : "i");
      statement = with_kid(c, statement, FOR_VAR, var);
      map_put(c, &r->fn->loops, var, statement);
      PUSH(c, &vars, node_value(r, var));
    }
    PUSH(c, &nest, statement);
  }
  set_scope(r, new_scope(r, r->scope));
  if (target) {
    const bool lone = vars.n == 1 && target->kind == S_NAME;
    assign_target(r, target, lone ? vars.at[0] : sequence(r, vars.n, vars.at), define_alias, NULL);
  }
  Ref body = read_body(r, rest, NULL);
  set_scope(r, r->scope->outer);
  for (int i = n - 1; i >= 0; i--) body = LIST(c, with_kid(c, nest.at[i], nest.at[i]->n - 1, body));
  EACH (statement, body) add_statement(r, statement);
}

// Sets the type, and whether it is T.let, from `x: annotation`.
static void read_annotation(Reader *r, const Syntax *annotation, Assignment *how) {
  if (annotation->kind == S_ABSENT) return;
  const Syntax *head = annotation->kind == S_INDEX ? annotation->kid[0] : annotation;
  how->is_let = head->kind == S_ATTR && same(head->text, "let");
  if (how->is_let && head == annotation) return;
  Val type = eval_open(r, how->is_let ? annotation->kid[1] : annotation);
  how->dtype = type->kind == V_FRESH ? type->node->dtype : to_dtype(r, type);
}

// These give whether they have read the rest of the body too.
static bool read_assignment(Reader *r, const Syntax *statement, Rest rest) {
  Assignment how = {.rest = rest};
  read_annotation(r, statement->kid[1], &how);
  if (statement->kid[0]->kind == S_ABSENT) {
    assign_target(r, statement->kid[2], mutable_scalar(r, how.dtype), name_in_kernel, NULL);
    return false;
  }
  Val value = assigned_value(r, statement);
  if (value->kind == V_FRAME) {
    read_frame(r, value, statement->kid[2], rest);
    return true;
  }
  for (int i = 2; i < statement->n; i++)
    assign_target(r, statement->kid[i], value, name_in_kernel, &how);
  return false;
}

static bool read_expression(Reader *r, const Syntax *statement, Rest rest) {
  Val value = eval(r, statement);
  if (value->kind == V_FRAME)
    read_frame(r, value, NULL, rest);
  else if (is_node(value, K_INTRIN))
    add_statement(r, NODE(r->c, K_EVAL, 0, value->node));
  else if (statement->kind != S_CALL && !is_python_data(r, value))
    fail(r->c, "this statement has no effect");
  return value->kind == V_FRAME;
}

static void read_with(Reader *r, const Syntax *statement) {
  const Syntax *target = statement->kid[1]->kind == S_ABSENT ? NULL : statement->kid[1];
  const Rest body = {statement->kid[2], 0};
  Val value = eval_open(r, statement->kid[0]);
  if (value->kind == V_FRAME) {
    read_frame(r, value, target, body);
    return;
  }
  if (value->kind != V_DEFINITION && value->kind != V_ALIAS && !is_node(value, K_SYM) &&
      !is_node(value, K_NONE))
    mismatch(r, "a block, an attribute or an allocation after 'with'", value);
  set_scope(r, new_scope(r, r->scope));
  if (target)
    assign_target(r, target, value, name_in_kernel, NULL);
  else
    settle(r, value);
  read_statements(r, body);
  set_scope(r, r->scope->outer);
}

static void read_for(Reader *r, const Syntax *statement) {
  Val loops = eval(r, statement->kid[1]);
  if (loops->kind != V_FRAME || (loops->node->n && loops->node->kid[0]->kind != K_FOR))
    mismatch(r, "range(...), T.grid(...) or another loop", loops);
  EACH (loop, loops->node)
    if (loop->kid[FOR_STEP]->kind == K_INT && loop->kid[FOR_STEP]->i <= 0)
      fail(r->c, "a loop's step must be positive");
  read_frame(r, loops, statement->kid[0], (Rest){statement->kid[2], 0});
}

static Ref to_condition(Reader *r, Val v) {
  const Ref cond = to_scalar(r, v);
  if (dtype_lanes(cond->dtype) != 1 || (!is_bool(cond->dtype) && !is_integer(cond->dtype)))
    mismatch(r, "a condition", v);
  return is_bool(cond->dtype) ? cond : arith(r->c, K_NE, cond, number(r->c, cond->dtype, 0));
}

static void read_if(Reader *r, const Syntax *statement) {
  Val value = eval(r, statement->kid[0]);
  if (is_python_data(r, value)) {
    read_statements(r, (Rest){statement->kid[truth_of(r, value) ? 1 : 2], 0});
    return;
  }
  const Ref cond = to_condition(r, value);
  const Ref then = read_body(r, (Rest){statement->kid[1], 0}, NULL);
  const Ref otherwise = read_body(r, (Rest){statement->kid[2], 0}, NULL);
  add_statement(r, NODE(r->c, K_IF, 0, cond, then, otherwise));
}

static bool read_statement(Reader *r, const Syntax *statement, Rest rest) {
  Ctx *c = r->c;
  if (is_expression_tree(statement)) return read_expression(r, statement, rest);
  switch (statement->kind) {
    case S_ASSIGN:
      return read_assignment(r, statement, rest);
    case S_FOR:
      read_for(r, statement);
      break;
    case S_WITH:
      read_with(r, statement);
      break;
    case S_IF:
      read_if(r, statement);
      break;
    case S_WHILE: {
      const Ref cond = to_condition(r, eval(r, statement->kid[0]));
      add_statement(r, NODE(c, K_WHILE, 0, cond, read_body(r, (Rest){statement->kid[1], 0}, NULL)));
      break;
    }
    case S_ASSERT: {
      Val cond = node_value(r, to_condition(r, eval(r, statement->kid[0])));
      emit_assert(r, (Val[]){cond, eval(r, statement->kid[1])}, 0);
      break;
    }
    case S_RETURN: {
      Val value = eval(r, statement->kid[0]);
      if (statement->kid[0]->kind != S_CALL || !is_node(value, K_NONE)) emit_return(r, value);
      break;
    }
    case S_JUMP:
      if (!same(statement->text, "pass"))
        add_statement(
            r, node(c, same(statement->text, "break") ? K_BREAK : K_CONTINUE, VOID, 0, 0, NULL));
      break;
    case S_DEF:
      define_name(r, r->scope, statement->text, closure_of(r, statement, r->scope));
      break;
    default:
      refuse_statement(r, statement, "a @T.prim_func");
  }
  return false;
}

static void read_statements(Reader *r, Rest rest) {
  descend(r);
  r->depth++;  // a statement's frames are larger than an expression's
  for (bool done = false; !done && rest.at < rest.body->n;) {
    const Syntax *statement = rest.body->kid[rest.at++];
    locate(r, statement);
    done = read_statement(r, statement, rest);
  }
  r->depth -= 2;
}

Val read_macro_statements(Reader *r, const Syntax *body) {
  Syntax statements = *body;
  const Syntax *last = body->kid[body->n - 1];
  statements.n -= last->kind == S_RETURN;
  count_assignments(r, body, false);
  read_statements(r, (Rest){&statements, 0});
  return last->kind == S_RETURN ? eval(r, last->kid[0]) : NULL;
}

static Ref read_param(Reader *r, const Syntax *param) {
  Ctx *c = r->c;
  locate(r, param);
  if (param->kid[0]->kind == S_ABSENT || *param->text == '*')
    fail(c, "a kernel's parameter needs a type, such as T.Buffer((4,), \"float32\") or T.handle");
  Val type = eval_open(r, param->kid[0]);
  if (is_node(type, K_STR)) type = eval_text(r, str_of(type->node), false);
  Ref var = NULL;
  if (is_node(type, K_BUFFER)) {
    var = renamed_variable(c, fresh_copy(c, type->node), param->text);
  } else {
    const DType dtype = type->kind == V_FRESH ? type->node->dtype : to_dtype(r, type);
    if (!dtype) mismatch(r, "a parameter's type", type);
    var = new_var(c, param->text, prim_type(c, dtype));
  }
  define_name(r, r->scope, param->text, node_value(r, var));
  return var;
}

Ref read_kernel_signature(Reader *r, Function *fn, const Syntax *def) {
  Ctx *c = r->c;
  begin_script_function(r, fn, def, true);
  read_params(r, read_param);
  Val result = eval_open(r, def->kid[DEF_RESULT]);
  const DType dtype = is_node(result, K_NONE)   ? VOID
                      : result->kind == V_FRESH ? result->node->dtype
                                                : to_dtype(r, result);
  fn->result = dtype_node(c, dtype);
  locate(r, def);
  return node(c, K_KERNEL, dtype, 0, REFS(list_of(c, &fn->params), fn->attrs, empty_list(c)));
}

// The root block says nothing that the kernel does not.
static Ref without_root(Ref body) {
  const Ref root = body->n == 1 && body->kid[0]->kind == K_BLOCK ? body->kid[0] : NULL;
  const bool plain = root && !root->kid[BLOCK_ITERS]->n && !root->kid[BLOCK_ATTRS]->n &&
                     root->kid[BLOCK_WHERE] == NONE && root->kid[BLOCK_INIT] == NONE;
  return plain && same(name_of(root), "root") ? root->kid[BLOCK_BODY] : body;
}

Ref read_kernel_body(Reader *r, Function *fn, Ref signature) {
  Ctx *c = r->c;
  r->assignments = (Map){0};
  count_assignments(r, fn->def->kid[DEF_BODY], false);
  Ref body = without_root(read_body(r, (Rest){fn->def->kid[DEF_BODY], 0}, NULL));
  if (fn->matched.n) body = substitute(c, body, &fn->matched);
  return with_kids(c, signature,
                   (Ref[]){list_of(c, &fn->params), dict_set(c, fn->attrs, "s_tir", NULL), body});
}
