// Calls to Relax operators. Their signatures come from the operator table; what is here is only
// the spellings that the table does not have.
#include "script/read/reader.h"

typedef struct {
  const char *keyword;  // NULL if positional
  Val value;
} Given;
typedef VEC(Given) Givens;

static const struct {
  const char *old, *now;
} renamed_keywords[] = {{"out_sinfo", "out_ty"}, {"sinfo_args", "ty_args"}, {"gvar", "func"}};

// Defaults that were different in the oldest dialect.
static const struct {
  const char *operators, *param, *value;
} old_defaults[] = {{"nn.avg_pool1d nn.avg_pool3d", "count_include_pad", "False"},
                    {"image.resize2d", "cubic_alpha", "-0.5"}};

// The parameter that an argument goes to; NULL if there is none, which binding then reports.
static const Param *param_for(const Signature *signature, const char *keyword, int position) {
  for (int i = 0; i < signature->n; i++) {
    const Param *param = &signature->params[i];
    if (keyword ? same(param->name, keyword) : i == position || param->variadic) return param;
  }
  return NULL;
}

static int find_given(const Signature *signature, const Givens *givens, const char *name) {
  for (int i = 0; i < givens->n; i++) {
    const Given given = givens->at[i];
    const Param *param = param_for(signature, given.keyword, i);
    if (same(param ? param->name : given.keyword ? given.keyword : "", name)) return i;
  }
  return -1;
}

static Val take_keyword(Givens *givens, const char *keyword) {
  for (int i = 0; i < givens->n; i++) {
    const Given given = givens->at[i];
    if (!given.keyword || !same(given.keyword, keyword)) continue;
    memmove(&givens->at[i], &givens->at[i + 1], (--givens->n - i) * sizeof given);
    return is_node(given.value, K_NONE) ? NULL : given.value;
  }
  return NULL;
}

// A variable of tuple type stands for the tuple that it is bound to, or else for its fields.
static Ref literal_tuple(Reader *r, Ref value) {
  if (value->kind != K_VAR || value->kid[VAR_TYPE]->kind != K_TUPLE_TYPE) return value;
  Ref origin = r->nests ? NULL : value;
  while (origin && origin->kind == K_VAR) origin = map_get(&current_function(r)->values, origin);
  bool visible = origin && origin->kind == K_TUPLE;
  if (visible)
    EACH (var, used_vars(r->c, origin)) visible &= !map_get(&r->fn->ended, var);
  if (visible) return origin;
  const Vals fields = items_of(r, node_value(r, value));
  return to_relax(r, sequence(r, fields.n, fields.at));
}

static Ref to_argument(Reader *r, const Param *param, Val v) {
  Ctx *c = r->c;
  if (!param || (is_node(v, K_NONE) && !param->variadic)) return NONE;
  if (same(param->name, "dst_vdevice") && is_node(v, K_STR)) return to_vdevice(r, v);
  if (param->kind == P_DTYPE && v->kind == V_PATH) return dtype_node(c, to_dtype(r, v));
  if (param->kind == P_DTYPE && is_node(v, K_VAR) && r->fn) {
    Ref bound = map_get(&current_function(r)->values, v->node);
    if (bound && bound->kind == K_DTYPE) return bound;
  }
  if (param->kind == P_FLOAT && is_node(v, K_CONST)) return f64(c, to_double(r, v));
  if (!is_operand(param)) return to_attribute(r, v);
  if (names_extern(param) && is_node(v, K_STR)) return NODE(c, K_EXTERN, 0, v->node);
  if (param->kind == P_SHAPE && v->kind == V_SEQUENCE) return shape_value(c, to_dims(r, v));
  if (param->kind == P_TENSOR && v->kind == V_NUMBER)
    fail(c, "'%s' must be a tensor, not a Python number; write R.const(%s, dtype)", param->name,
         show(c, v->node));
  const Ref value = to_relax(r, v);
  return param->kind == P_TUPLE && !param->variadic ? literal_tuple(r, value) : value;
}

// With `tir_vars`, a kernel takes its scalars last. Gives the kernel that takes them before its
// outputs: the same one, changed, unless the script also calls it directly.
static Ref scalars_before_outputs(Reader *r, Ref callee, int n_operands, int n_scalars) {
  Ctx *c = r->c;
  const Ref kernel = callee->kind == K_GLOBAL ? mod_get(r->mod, callee) : NULL;
  if (map_get(&r->reordered, callee)) return map_get(&r->reordered, callee);
  if (!kernel || kernel->kind != K_KERNEL) return callee;
  const Ref params = kernel->kid[KERNEL_PARAMS];
  const int first = params->n - n_scalars;
  if (first <= n_operands) return callee;
  const Ref scalars = list_slice(c, params, first, params->n);
  EACH (scalar, scalars)
    if (scalar->kind != K_SYM) return callee;
  const Ref inputs = list_join(c, list_slice(c, params, 0, n_operands), scalars);
  const Ref changed = with_kid(c, kernel, KERNEL_PARAMS,
                               list_join(c, inputs, list_slice(c, params, n_operands, first)));
  if (map_get(&r->called_directly, callee))
    return map_put(c, &r->reordered, callee,
                   mod_add(r->mod, name_of(callee), with_attr(c, changed, "global_symbol", NULL)));
  mod_set(r->mod, callee, changed);
  return map_put(c, &r->reordered, callee, callee);
}

static Ref with_tir_vars(Reader *r, Ref call, Val tir_vars) {
  Ctx *c = r->c;
  const Ref dims = is_node(tir_vars, K_VAR) ? dims_of(tir_vars->node) : to_dims(r, tir_vars);
  if (!dims) fail(c, "tir_vars must be a shape whose dimensions are known");
  const Ref operands = call_arg(c, call, "args");
  call = with_arg(c, call, "func",
                  scalars_before_outputs(r, call_arg(c, call, "func"), operands->n, dims->n));
  return with_arg(c, call, "args", list_join(c, operands, dims));
}

static bool has_keyword(const Givens *givens, const char *keyword) {
  for (int i = 0; i < givens->n; i++)
    if (givens->at[i].keyword && same(givens->at[i].keyword, keyword)) return true;
  return false;
}

static void respell(Reader *r, const char *name, Givens *givens) {
  int positional = 0;
  while (positional < givens->n && !givens->at[positional].keyword) positional++;
  // The old nn.pad printed its value as an operand, and took it before the mode.
  if (same(name, "nn.pad") && positional == 2 && has_keyword(givens, "pad_width"))
    givens->at[1].keyword = "pad_value";
  if (same(name, "nn.pad") && positional > 2 && !is_node(givens->at[2].value, K_STR)) {
    givens->at[2].keyword = "pad_value";
    if (positional > 3) givens->at[3].keyword = "pad_mode";
  }
  // R.assert_op prints its format's arguments spread out.
  if (same(name, "assert_op") && positional > 2 &&
      (positional > 3 || !is_node(givens->at[2].value, K_STR))) {
    Vals spread = {0};
    for (int i = 1; i < positional; i++) PUSH(r->c, &spread, givens->at[i].value);
    givens->at[1].value = sequence(r, spread.n, spread.at);
    memmove(&givens->at[2], &givens->at[positional], (givens->n - positional) * sizeof(Given));
    givens->n -= positional - 2;
  }
  // TVM prints R.call_py_func with a tuple of operands, and what R.memory.view leaves out as one.
  Val types =
      same(name, "call_py_func") && positional == 2 ? take_keyword(givens, "ty_args") : NULL;
  if (types) {
    givens->at[1].keyword = "args";
    PUSH(r->c, givens, ((Given){"out_ty", types}));
  }
  for (int i = 1; i < givens->n && same(name, "memory.view"); i++)
    if (is_node(givens->at[i].value, K_TUPLE) && !givens->at[i].value->node->n)
      givens->at[i].value = &none_value;
  if (same(name, "layout_transform")) {
    take_keyword(givens, "axis_separators");
    take_keyword(givens, "input_axis_separators");
  }
}

// TVM legalizes a few operators to calls of Python functions of its own. Gives the operator.
static const char *operator_in_python(const char *name, const Arguments *args) {
  if (!same(name, "call_pure_packed") || !args->n || !is_node(args->values[0], K_STR)) return NULL;
  const char *callee = str_of(args->values[0]->node);
  return word_in("relax.run.nonzero relax.run.shape_to_tensor relax.run.unique", callee)
             ? strrchr(callee, '.') + 1
             : NULL;
}

Val call_operator(Reader *r, const char *name, const Arguments *args) {
  Ctx *c = r->c;
  const char *meant = operator_in_python(name, args);
  const Op *op = find_op(c, name = meant ? meant : name);
  if (!op) unknown_callee(r, format(c, "R.%s", name));
  const Signature *signature = signature_of(c, op);
  Givens givens = {0};
  for (int i = meant != NULL; i < args->n; i++) {
    Given given = {args->keywords ? args->keywords[i] : NULL, args->values[i]};
    for (int k = 0; given.keyword && k < COUNT(renamed_keywords); k++)
      if (same(given.keyword, renamed_keywords[k].old)) given.keyword = renamed_keywords[k].now;
    if (!given.keyword && i == signature->n && word_in("call_tir call_tir_inplace", name))
      given.keyword = "tir_vars";
    PUSH(c, &givens, given);
  }
  respell(r, name, &givens);
  // TVM also prints the result's type on some calls whose operator decides it.
  if (!param_for(signature, "ty_args", 0) && !param_for(signature, "out_ty", 0))
    take_keyword(&givens, "ty_args");
  Val tir_vars = starts_with(name, "call_tir") ? take_keyword(&givens, "tir_vars") : NULL;
  for (int i = 0; i < COUNT(old_defaults) && written_before(r, BEFORE_24); i++)
    if (word_in(old_defaults[i].operators, name) &&
        find_given(signature, &givens, old_defaults[i].param) < 0)
      PUSH(c, &givens,
           ((Given){old_defaults[i].param, eval_text(r, old_defaults[i].value, false)}));
  Refs nodes = {0};
  for (int i = 0; i < givens.n; i++) {
    const Given given = givens.at[i];
    const bool maps_first = given.value->kind == V_CLOSURE && nodes.n;
    const Ref value = maps_first
                          ? to_index_map(r, given.value, rank_of(nodes.at[0]))
                          : to_argument(r, param_for(signature, given.keyword, i), given.value);
    PUSH(c, &nodes, given.keyword ? KW(c, given.keyword, value) : value);
  }
  const Ref call = call_op(c, name, nodes.n, nodes.at);
  return tagged(r, V_COMPUTED, tir_vars ? with_tir_vars(r, call, tir_vars) : call);
}

Val apply_operator(Reader *r, const char *name, Val a, Val b) {
  return call_operator(r, name, &(Arguments){.n = b ? 2 : 1, .values = (Val[]){a, b}});
}

// ---- What TVM defines in Python, by way of operators. ----

static BUILTIN(linear) {
  Val weight = settle(r, apply_operator(r, "permute_dims", a[1], NULL));
  Val product = call_operator(
      r, "matmul", &(Arguments){.n = a[3] ? 3 : 2, .values = (Val[]){a[0], weight, a[3]}});
  return a[2] ? apply_operator(r, "add", settle(r, product), a[2]) : product;
}

static BUILTIN(relu6) {
  const Val operands[] = {a[0], python_int(r, 0), python_int(r, 6)};
  return call_operator(r, "clip", &(Arguments){.n = COUNT(operands), .values = operands});
}

static BUILTIN(stop_lift_params) {
  return apply_operator(r, "builtin.stop_lift_params", a[0], NULL);
}

static BUILTIN(operator_named) {
  const char *name = to_text(r, a[0]);
  if (!starts_with(name, "relax.")) mismatch(r, "an operator's name, such as \"relax.add\"", a[0]);
  return path_value(r, format(r->c, "R%s", strchr(name, '.')));
}

static BUILTIN(explicit_call) {
  const Vals operands = items_of(r, a[1]);
  Arguments args = {.n = operands.n, .values = operands.at};
  if (a[2] && a[2]->kind != V_DICT) mismatch(r, "a dict of attributes", a[2]);
  for (int i = 0; a[2] && i < a[2]->n; i += 2)
    args = with_keyword(r, &args, to_text(r, a[2]->items[i]), a[2]->items[i + 1]);
  Val callee = is_node(a[0], K_STR) ? operator_named(r, a, 0) : a[0], types = a[3] ? a[3] : a[4];
  if (is_node(callee, K_OP)) callee = path_value(r, format(r->c, "R.%s", callee->node->op->name));
  const Op *op = callee->kind == V_PATH && starts_with(callee->text, "R.")
                     ? find_op(r->c, callee->text + 2)
                     : NULL;
  const bool has_outputs = op && find_param(signature_of(r->c, op), "out_ty") >= 0;
  if (types) args = with_keyword(r, &args, has_outputs ? "out_ty" : "ty_args", types);
  return call_value(r, callee, &args);
}

static BUILTIN(call_with_types) {
  return explicit_call(r, (Val[]){a[0], a[1], NULL, a[2], a[3]}, 0);
}

const Builtin relax_operator_builtins[] = {
    {"R.linear R.nn.linear", "data weight bias? out_dtype?", linear, 0},
    {"R.nn.relu6", "data", relu6, 0},
    {"R.stop_lift_params", "x", stop_lift_params, 0},
    {"tvm.Op.get", "op_name", operator_named, 0},
    {"R.Call", "op args attrs? ty_args? sinfo_args?", explicit_call, 0},
    {"R.emit_with_ty R.emit_with_type R.emit_with_sinfo", "op args ty_args? sinfo_args?",
     call_with_types, 0},
    {0},
};
