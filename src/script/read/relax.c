// The statements of a @R.function.
#include "script/read/reader.h"

// The name of what an if gives when its arms end with a call that gives nothing.
#define NO_NAME "<nothing>"

typedef struct {
  Mod *mod;
  Ref value, type;
  const Map *defined;
} Inference;

static void run_inference(Ctx *c UNUSED, void *arg) {
  Inference *job = arg;
  const Kind kind = job->value->kind;
  job->type = kind == K_BRANCH ? branch_type(job->mod, job->value, job->defined)
              : kind == K_SEQ  ? seq_type(job->mod, job->value, job->defined)
                               : infer(job->mod, job->value);
}

// The types that an ill-formed call declares for its result.
static Ref declared_type(Ctx *c, Ref value) {
  const Signature *signature = op_of(value) ? signature_of(c, op_of(value)) : NULL;
  for (int i = 0; signature && i < signature->n; i++) {
    const Ref types = operand(value, i);
    if (signature->params[i].kind == P_TYPES && types->n)
      return types->n == 1 ? types->kid[0] : tuple_type(c, types->n, types->kid);
  }
  return any_type(c);
}

static Ref type_for(Reader *r, Ref value) {
  Inference job = {r->mod, value, NULL, &r->fn->defined};
  if (r->checked) {
    run_inference(r->c, &job);
  } else if (!protect(r->c, run_inference, &job)) {
    if (r->c->out_of_memory) fail_again(r->c);
    return declared_type(r->c, value);
  }
  return job.type;
}

static void note_symbols(Reader *r, Ref e) {
  if (!(e->flags & HAS_VAR)) return;
  EACH (symbol, definable_symbols(r->c, e)) map_put(r->c, &r->fn->defined, symbol, symbol);
}

Ref bind_variable(Reader *r, Ref var, Ref value) {
  Ctx *c = r->c;
  Function *fn = current_function(r);
  PUSH(c, fn->body, NODE(c, K_BIND, fn->dataflow ? DATAFLOW_LOCAL : PLAIN, value, var));
  map_put(c, &fn->values, var, value);
  if (value->kind == K_MATCH_CAST) note_symbols(r, value->kid[MATCH_TYPE]);
  if (var->kind == K_SYM) map_put(c, &fn->defined, var, var);
  return var;
}

Ref add_binding(Reader *r, Ref value, const char *name, Ref type) {
  const Function *fn = current_function(r);
  if (!type) type = type_for(r, value);
  return bind_variable(r, new_var(r->c, name ? name : fn->dataflow ? "lv" : "gv", type), value);
}

static bool declares_symbols(Val v) {
  for (int i = 0; v->kind == V_SEQUENCE && i < v->n; i++)
    if (v->items[i]->kind == V_FRESH) return true;
  return false;
}

// `annotation` is the variable's declared type, or NULL.
static void name_in_relax(Reader *r, const char *name, Val value, const void *annotation) {
  const Ref type = annotation;
  const bool scalar = type && type->kind == K_PRIM_TYPE;
  if (value->kind == V_FRESH) {
    value = node_value(r, declare_symbol(r, name, value->node->dtype));
  } else if (value->kind == V_NUMBER) {
    const Ref bound = scalar ? to_scalar_as(r, value, type->dtype)
                             : to_constant(r, value, type ? dtype_of(type) : VOID);
    value = node_value(r, add_binding(r, bound, name, type));
  } else if (value->kind == V_COMPUTED) {
    value = node_value(r, add_binding(r, value->node, same(name, NO_NAME) ? "_" : name, type));
  } else if (value->kind == V_ALIAS || declares_symbols(value) ||
             (!type && (is_python_data(r, value) ||
                        (is_scalar_value(value) && written_before(r, BEFORE_26))))) {
    value = settle(r, value);
  } else {
    value = node_value(r, add_binding(r, to_relax(r, value), name, type));
  }
  define_name(r, r->scope, name, value);
  r->last_name = name;
}

static Ref read_annotation(Reader *r, const Syntax *annotation) {
  if (annotation->kind == S_ABSENT) return NULL;
  const Pos pos = r->c->pos;
  locate(r, annotation);
  Val type = eval_open(r, annotation);
  if (annotation->kind == S_STRING) type = eval_text(r, annotation->text, false);
  const Ref result = to_type(r, type);
  r->c->pos = pos;
  return result;
}

static void read_assignment(Reader *r, const Syntax *statement) {
  const bool declared = statement->kid[0]->kind == S_ABSENT;
  Val value = declared ? tagged(r, V_COMPUTED, tuple(r->c, 0, NULL)) : assigned_value(r, statement);
  const Ref type = read_annotation(r, statement->kid[1]);
  // TVM prints a variable that holds the empty tuple without its value.
  if (declared && type != tuple_type(r->c, 0, NULL))
    fail(r->c, "this variable has a type but no value");
  for (int i = 2; i < statement->n; i++)
    assign_target(r, statement->kid[i], value, name_in_relax, type);
}

static void read_expression(Reader *r, const Syntax *statement) {
  Val value = eval_open(r, statement);
  if (value->kind != V_COMPUTED) {
    if (statement->kind != S_CALL && !is_python_data(r, value))
      fail(r->c, "this statement has no effect");
    return;
  }
  const Ref var = add_binding(r, value->node, "_", NULL), type = type_of(r->c, var);
  const bool empty = type->kind == K_TUPLE_TYPE && !type->n;
  if (empty) define_name(r, r->scope, NO_NAME, node_value(r, var));
  if (!empty && r->checked && value->node->kind != K_MATCH_CAST && is_pure(r->mod, value->node))
    fail(r->c, "the result of this statement, a %s, is lost; assign it to a variable",
         show(r->c, type));
}

// Gives what the block returns, or NULL. Returning a variable passes it out of the block.
static Val read_dataflow(Reader *r, const Syntax *statement) {
  Ctx *c = r->c;
  Function *fn = r->fn;
  Val context = eval(r, statement->kid[0]);
  if (context->kind != V_FRAME || context->node != NONE)
    mismatch(r, "R.dataflow() after 'with'", context);
  if (fn->dataflow) fail(c, "dataflow blocks cannot be nested");
  const int first = fn->body->n;
  Names *const outer = r->scope, *const inner = new_scope(r, outer);
  fn->dataflow = true;
  set_scope(r, inner);
  Val returned = read_relax_statements(r, statement->kid[2]);
  if (returned && !is_node(returned, K_NONE)) {
    returned = node_value(r, to_relax(r, returned));
    EACH (var, used_vars(c, returned->node)) map_put(c, &fn->outputs, var, var);
  }
  set_scope(r, outer);
  fn->dataflow = false;
  for (int i = first; i < fn->body->n; i++) {
    Ref *binding = &fn->body->at[i];
    const Ref var = bound_var(*binding);
    if (map_get(&fn->outputs, var))
      *binding = with_i(c, *binding, DATAFLOW_OUTPUT);
    else
      map_put(c, &fn->ended, var, var);
  }
  // A name of the block's own stays only where it hides nothing, for the verifier to refuse.
  for (int i = 0; i < inner->names.n; i++) {
    const char *name = str_of(inner->names.at[i]);
    Val value = map_get(&inner->values, inner->names.at[i]), hidden = find_local_name(r, name);
    const bool ended = value->node && map_get(&fn->ended, value->node);
    if (!ended || !hidden || (hidden->node && map_get(&fn->ended, hidden->node)))
      define_name(r, outer, name, value);
  }
  return returned;
}

typedef struct {
  Ref seq;
  const char *name;
  Ref type;  // of a last line that only hands on the arm's result; else NULL
} Arm;

static Arm read_arm(Reader *r, const Syntax *body) {
  Ctx *c = r->c;
  Function *fn = r->fn;
  Refs bindings = {0}, *const outer = fn->body;
  const Map defined = map_copy(c, &fn->defined);
  fn->body = &bindings;
  r->last_name = NULL;
  set_scope(r, new_scope(r, r->scope));
  if (read_relax_statements(r, body))
    fail(c, "an arm of an if cannot return; assign one name in both arms and return that");
  if (!r->last_name && map_get(&r->scope->values, str(c, NO_NAME))) r->last_name = NO_NAME;
  if (!r->last_name) fail(c, "each arm of an if must end by assigning its result to a name");
  Arm arm = {.name = r->last_name};
  Ref result = to_relax(r, look_up(r, arm.name));
  const Ref last = bindings.n ? bindings.at[bindings.n - 1] : NULL;
  if (last && last->i == PLAIN && bound_var(last) == result &&
      has_trait(bound_value(last), VARIABLE)) {
    result = bound_value(last);
    bindings.n--;
  }
  const Syntax *line = body->kid[body->n - 1];
  if (line->kind == S_ASSIGN &&
      (!last || bound_var(last) != result || !same(name_of(result), arm.name)))
    arm.type = read_annotation(r, line->kid[1]);
  set_scope(r, r->scope->outer);
  fn->body = outer;
  fn->defined = defined;
  arm.seq = NODE(c, K_SEQ, 0, list_of(c, &bindings), result);
  return arm;
}

static Val read_if(Reader *r, const Syntax *statement) {
  Ctx *c = r->c;
  const Pos pos = c->pos;
  Val value = eval(r, statement->kid[0]);
  if (is_python_data(r, value))
    return read_relax_statements(r, statement->kid[truth_of(r, value) ? 1 : 2]);
  if (statement->kid[2]->kind == S_ABSENT) fail(c, "an if in Relax needs an else");
  const Ref cond = to_relax(r, value);
  const Arm then = read_arm(r, statement->kid[1]), otherwise = read_arm(r, statement->kid[2]);
  c->pos = pos;
  if (!same(then.name, otherwise.name))
    fail(c, "both arms of an if must end by assigning the same name, not '%s' and '%s'", then.name,
         otherwise.name);
  name_in_relax(r, then.name,
                tagged(r, V_COMPUTED, NODE(c, K_BRANCH, 0, cond, then.seq, otherwise.seq)),
                then.type == otherwise.type ? then.type : NULL);
  return NULL;
}

static void read_local_function(Reader *r, const Syntax *def) {
  Ctx *c = r->c;
  Function *const outer = r->fn, *fn = NEW(c, Function, 1);
  Names *const scope = r->scope;
  const char *decorator = decorator_of(r, def, scope, NULL);
  if (same(decorator, "T.prim_func"))
    fail(c, "a @T.prim_func belongs in the module, not in a function");
  if (!same(decorator, "R.function")) {
    define_name(r, scope, def->text, closure_of(r, def, scope));
    return;
  }
  const Ref signature = read_signature(r, fn, def);
  Ref var = new_var(c, def->text, type_of(c, signature));
  define_name(r, fn->symbols, def->text, node_value(r, var));
  fn->defined = map_copy(c, &outer->defined);
  Ref func = read_function_body(r, fn, signature);
  if (mentions(c, func, var))
    func = with_kid(c, func, FUNC_RESULT, signature->kid[FUNC_RESULT]);
  else
    var = new_var(c, def->text, type_of(c, func));
  r->fn = outer;
  set_scope(r, scope);
  locate(r, def);
  define_name(r, scope, def->text, node_value(r, bind_variable(r, var, func)));
  r->last_name = def->text;
}

Val read_relax_statements(Reader *r, const Syntax *body) {
  Val result = NULL;
  descend(r);
  r->depth += 2;  // a statement's frames are larger than an expression's
  for (int i = 0; i < body->n; i++) {
    const Syntax *statement = body->kid[i];
    locate(r, statement);
    if (result && statement->kind != S_STRING)
      fail(r->c, "this statement follows the function's return");
    if (is_expression_tree(statement))
      read_expression(r, statement);
    else if (statement->kind == S_ASSIGN)
      read_assignment(r, statement);
    else if (statement->kind == S_WITH)
      result = read_dataflow(r, statement);
    else if (statement->kind == S_IF)
      result = read_if(r, statement);
    else if (statement->kind == S_DEF)
      read_local_function(r, statement);
    else if (statement->kind == S_RETURN)
      result = eval_open(r, statement->kid[0]);
    else if (!same(statement->text, "pass"))
      refuse_statement(r, statement, "a @R.function");
  }
  r->depth -= 3;
  return result;
}

static Ref read_param(Reader *r, const Syntax *param) {
  Ctx *c = r->c;
  locate(r, param);
  if (param->kid[0]->kind == S_ABSENT || *param->text == '*')
    fail(c, "the parameter '%s' needs a type, such as R.Tensor((2, 3), \"float32\")", param->text);
  const bool prim = param->kid[0]->kind == S_CALL && same(param->kid[0]->kid[0]->text, "Prim");
  const char *symbol = prim ? eval(r, param->kid[0])->text : NULL;
  const Ref type = read_annotation(r, param->kid[0]);
  Ref var = symbol ? symbol_named(r, symbol, type->dtype) : NULL;
  if (!var || refs_find(&r->fn->params, var) >= 0) var = new_var(c, param->text, type);
  define_name(r, r->scope, param->text, node_value(r, var));
  return var;
}

// Scalars come first, since a shape may name a parameter that follows it.
void read_params(Reader *r, Ref (*read_one)(Reader *, const Syntax *)) {
  Function *fn = r->fn;
  const Syntax *params = fn->def->kid[DEF_PARAMS];
  Map seen = {0};
  for (int i = 0; i < params->n; i++) {
    const Ref name = str(r->c, params->kid[i]->text);
    locate(r, params->kid[i]);
    if (map_get(&seen, name)) fail(r->c, "there are two parameters named '%s'", str_of(name));
    if (params->kid[i]->kid[1]->kind != S_ABSENT)
      fail(r->c, "a script function's parameter cannot have a default");
    map_put(r->c, &seen, name, name);
    PUSH(r->c, &fn->params, NONE);
  }
  for (int scalars = 1; scalars >= 0; scalars--)
    for (int i = 0; i < params->n; i++) {
      const Syntax *type = params->kid[i]->kid[0];
      const bool scalar =
          type->kind == S_ATTR || (type->kind == S_CALL && same(type->kid[0]->text, "Prim"));
      if (scalar == scalars) fn->params.at[i] = read_one(r, params->kid[i]);
    }
}

static const Syntax *pinned_result(const Syntax *def) {
  return find_call(def, "func_ret_ty func_ret_type func_ret_struct_info");
}

Ref read_signature(Reader *r, Function *fn, const Syntax *def) {
  Ctx *c = r->c;
  const bool pure = decorator_flag(r, def, r->scope, "pure", true);
  begin_script_function(r, fn, def, false);
  read_params(r, read_param);
  fn->result = read_annotation(r, pinned_result(def) ? pinned_result(def) : def->kid[DEF_RESULT]);
  locate(r, def);
  return NODE(c, K_FUNC, pure, list_of(c, &fn->params), fn->attrs,
              NODE(c, K_SEQ, 0, empty_list(c), tuple(c, 0, NULL)),
              fn->result ? fn->result : any_type(c));
}

Ref read_function_body(Reader *r, Function *fn, Ref signature) {
  Ctx *c = r->c;
  const Ref params = signature->kid[FUNC_PARAMS];
  Refs bindings = {0};
  fn->body = &bindings;
  note_symbols(r, params);
  const Map defined = map_copy(c, &fn->defined);
  Val returned = read_relax_statements(r, fn->def->kid[DEF_BODY]);
  if (!returned)
    fail_at(c, signature->pos, "the function '%s' must end with a return", fn->def->text);
  const Ref result = is_node(returned, K_NONE) ? tuple(c, 0, NULL) : to_relax(r, returned);
  if (r->checked)  // the verifier would say the same, but could not point at this line
    EACH (var, result->kind == K_TUPLE ? result : LIST(c, result))
      if (map_get(&fn->ended, var))
        fail(c, "'%s' is used outside its dataflow block; pass it to R.output", name_of(var));
  const Ref body = NODE(c, K_SEQ, 0, list_of(c, &bindings), result);
  fn->defined = defined;
  fn->body = NULL;
  const Ref found = type_for(r, body);
  // A bare `R.Tuple` does not say how many fields there are.
  const Syntax *written = fn->def->kid[DEF_RESULT];
  const bool any_tuple =
      written->kind == S_ATTR && same(written->text, "Tuple") && found->kind == K_TUPLE_TYPE;
  const bool declared =
      fn->result && (pinned_result(fn->def) || !(any_tuple || says_more(c, found, fn->result)));
  return with_kids(c, signature, (Ref[]){params, fn->attrs, body, declared ? fn->result : found});
}
