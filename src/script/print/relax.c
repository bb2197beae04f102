// Prints Relax's types, values and functions.
#include "script/print/printer.h"

// ---- Types. ----

static void print_dim(Printer *p, Ref dim) {
  if (!p->in_signature || dim->kind == K_INT || dim->kind == K_SYM) {
    print_scalar(p, dim);
    return;
  }
  const Text outer = p->out;
  p->out = (Text){0};
  print_scalar(p, dim);
  const Text inner = p->out;
  p->out = outer;
  print_string(p, inner.at, inner.n);
}

// As "kind:n:scope", where n counts the declared vdevices of that kind.
static void print_vdevice(Printer *p, Ref vdevice) {
  const char *kind = vdevice_kind(vdevice);
  int position = 0;
  EACH (declared, vdevices_of(p->c, p->mod->infos)) {
    if (declared == vdevice && *kind && !strchr(kind, ':') && !same(kind, "vdevice")) {
      const char *text =
          format(p->c, "%s:%d:%s", kind, position, str_of(vdevice->kid[VDEVICE_SCOPE]));
      print_string(p, text, strlen(text));
      return;
    }
    position += same(vdevice_kind(declared), kind);
  }
  print_attribute(p, vdevice);
}

static void print_tensor_type(Printer *p, Ref type) {
  const Ref shape = type->kid[TENSOR_SHAPE];
  const char *next = "(";
  print_text(p, "R.Tensor");
  if (shape != NONE) {
    print_text(p, "(");
    if (shape->kind == K_LIST)
      print_tuple(p, shape, print_dim);
    else
      print_relax(p, shape);
    next = ", ";
  }
  if (type->dtype) {
    print_text(p, "%sdtype=\"%s\"", next, dtype_name(p->c, type->dtype));
    next = ", ";
  }
  if (type->i >= 0 && (shape == NONE || (shape->kind == K_VAR && rank_of(shape) != type->i))) {
    print_text(p, "%sndim=%d", next, (int)type->i);
    next = ", ";
  }
  if (type->kid[TENSOR_VDEVICE] != NONE) {
    print_text(p, "%svdevice=", next);
    print_vdevice(p, type->kid[TENSOR_VDEVICE]);
    next = ", ";
  }
  if (*next == ',') print_text(p, ")");
}

// TVM takes T.int64 as a whole annotation, but not as part of one.
static void print_inner_type(Printer *p, Ref type) {
  if (type->kind == K_PRIM_TYPE)
    print_text(p, "R.Prim(\"%s\")", dtype_name(p->c, type->dtype));
  else
    print_type(p, type);
}

static void print_function_type(Printer *p, Ref type) {
  const Ref params = type->kid[FUNC_TYPE_PARAMS], result = type->kid[FUNC_TYPE_RESULT];
  print_text(p, "R.Callable");
  if (params == NONE && result->kind == K_ANY_TYPE && !type->i) return;
  print_text(p, params == NONE ? "(None" : "(");
  if (params != NONE) print_tuple(p, params, print_inner_type);
  print_text(p, ", ");
  print_inner_type(p, result);
  print_text(p, type->i ? ", True)" : ", False)");
}

void print_type(Printer *p, Ref type) {
  if (type->kind == K_TENSOR_TYPE)
    print_tensor_type(p, type);
  else if (type->kind == K_FUNC_TYPE)
    print_function_type(p, type);
  else if (type->kind == K_PRIM_TYPE)
    print_text(p, "T.%s", dtype_name(p->c, type->dtype));
  else if (type->kind == K_ANY_TYPE)
    print_text(p, "R.Any");
  else if (type->kind == K_TUPLE_TYPE && !type->n)
    print_text(p, "R.Tuple");
  else if (type->kind == K_SHAPE_TYPE && !dims_of(type))
    print_text(p, "R.Shape(ndim=%d)", (int)type->i);
  else {
    print_text(p, type->kind == K_SHAPE_TYPE ? "R.Shape(" : "R.Tuple(");
    if (type->kind == K_SHAPE_TYPE)
      print_list(p, dims_of(type), print_dim);
    else
      print_each(p, type, print_inner_type);
    print_text(p, ")");
  }
}

// ---- Values. ----

static void print_wrapped(Printer *p, const char *callee, Ref inner, PrintOne print) {
  print_text(p, "%s(", callee);
  print(p, inner);
  print_text(p, ")");
}

static void print_argument(Printer *p, const Param *param, Ref e) {
  if (e == NONE)
    print_text(p, "None");
  else if (names_extern(param) && e->kind == K_EXTERN)
    print_attribute(p, e->kid[EXTERN_NAME]);
  else if (param->kind == P_TENSOR && is_literal(e))  // the reader refuses a bare number here
    print_wrapped(p, "R.prim_value", e, print_relax);
  else if (is_operand(param))
    print_relax(p, e);
  else if (e->kind == K_VDEVICE)
    print_vdevice(p, e);
  else if (param->kind == P_DTYPE)
    print_text(p, "\"%s\"", dtype_name(p->c, e->dtype));
  else if (param->kind == P_TYPES && same(param->name, "out_ty") && e->n == 1)
    print_type(p, e->kid[0]);
  else if (param->kind == P_TYPES && !same(param->name, "out_ty"))
    print_tuple(p, e, print_type);
  else if (e->kind == K_DICT && e->n == 4 && dict_get(e, "device_type") && dict_get(e, "index")) {
    print_text(p, "R.device(device_type=");
    print_attribute(p, dict_get(e, "device_type"));
    print_text(p, ", index=");
    print_attribute(p, dict_get(e, "index"));
    print_text(p, ")");
  } else
    print_attribute(p, e);
}

// Operands go by position while they can, and everything else by keyword.
static void print_operator_call(Printer *p, Ref call) {
  const Signature *signature = signature_of(p->c, op_of(call));
  const char *comma = "";
  bool positional = true;
  print_text(p, "R.%s(", op_of(call)->name);
  EACH (arg, call->kid[CALL_ARGS]) {
    const Param *param = &signature->params[arg_at];
    // TVM's quantize and dequantize have no block size.
    const bool unsaid = is_operand(param) || same(param->name, "block_size");
    const bool omitted = arg == param->fallback && (unsaid ? arg == NONE : param->kind == P_TYPES);
    positional &= is_operand(param) && !omitted && (arg->kind != K_STR || !param->fallback);
    if (omitted || (param->variadic && !arg->n)) {
      positional = false;
      continue;
    }
    print_text(p, "%s", comma);
    comma = ", ";
    if (!positional) print_text(p, "%s=", param->name);
    if (param->variadic && positional)
      print_each(p, arg, print_relax);
    else
      print_argument(p, param, arg);
    positional &= !param->variadic;
  }
  print_text(p, ")");
}

static void print_dims(Printer *p, Ref dims) { print_list(p, dims, print_scalar); }
static void print_values(Printer *p, Ref values) { print_each(p, values, print_relax); }

void print_relax(Printer *p, Ref e) {
  switch (e->kind) {
    case K_VAR:
      print_text(p, "%s", variable_name(p, e));
      break;
    case K_CONST:
      print_constant(p, e);
      break;
    case K_GLOBAL:
      print_text(p, "cls.%s", function_name(p, e->kid[GLOBAL_NAME]));
      break;
    case K_EXTERN:
      print_wrapped(p, "R.ExternFunc", e->kid[EXTERN_NAME], print_attribute);
      break;
    case K_STR:
      print_wrapped(p, "R.str", e, print_attribute);
      break;
    case K_DTYPE:
      print_text(p, "R.dtype(\"%s\")", dtype_name(p->c, e->dtype));
      break;
    case K_SHAPE:
      print_wrapped(p, "R.shape", e->kid[SHAPE_DIMS], print_dims);
      break;
    case K_TUPLE:
      if (e->n)
        print_tuple(p, e, print_relax);
      else
        print_text(p, "R.tuple()");
      break;
    case K_ITEM:  // Python itself would index a literal tuple
      if (e->kid[ITEM_TUPLE]->kind != K_VAR) print_text(p, "R.TupleGetItem(");
      print_relax(p, e->kid[ITEM_TUPLE]);
      print_text(p, e->kid[ITEM_TUPLE]->kind == K_VAR ? "[%d]" : ", %d)", (int)e->i);
      break;
    case K_MATCH_CAST:
      print_wrapped(p, "R.match_cast", e, print_values);
      break;
    case K_CALL:
      if (op_of(e)) {
        print_operator_call(p, e);
        break;
      }
      print_relax(p, e->kid[CALL_CALLEE]);
      print_wrapped(p, "", e->kid[CALL_ARGS], print_values);
      break;
    default:
      if (has_trait(e, TYPE))
        print_type(p, e);
      else if (e->kind == K_INT && e->dtype == BOOL)
        print_number(p, e);
      else if (has_trait(e, SCALAR))
        print_scalar(p, e);
      else if (has_trait(e, PLAIN_DATA))
        print_attribute(p, e);
      else  // only in nodes that a user has made and not yet normalized
        print_text(p, "%s", show(p->c, e));
  }
}

// ---- Statements. ----

static void print_bindings(Printer *p, Ref bindings);

static void print_target(Printer *p, Ref var) {
  print_text(p, "%s: ", variable_name(p, var));
  print_type(p, type_of(p->c, var));
  print_text(p, " = ");
}

// The result is bound to `var`, or stands alone if that is NULL.
static void print_sequence(Printer *p, Ref seq, Ref var) {
  const Ref result = seq->kid[SEQ_RESULT];
  print_bindings(p, seq->kid[SEQ_BINDINGS]);
  begin_line(p);
  if (var) print_target(p, var);
  // Any other value would be read as one more binding.
  const bool wrapped = var && !has_trait(result, VARIABLE);
  if (wrapped) print_text(p, "I.meta_var(");
  print_relax(p, result);
  if (wrapped) print_text(p, ").value");
}

static void print_arm(Printer *p, Ref seq, Ref var) {
  p->indent++;
  print_sequence(p, seq, var);
  p->indent--;
}

static void print_branch(Printer *p, Ref branch, Ref var) {
  const Ref cond = branch->kid[BRANCH_COND];
  begin_line(p);
  print_text(p, "if ");
  (has_trait(cond, SCALAR) ? print_scalar : print_relax)(p, cond);
  print_text(p, ":");
  if (var) variable_name(p, var);
  print_arm(p, branch->kid[BRANCH_THEN], var);
  begin_line(p);
  print_text(p, "else:");
  print_arm(p, branch->kid[BRANCH_ELSE], var);
}

typedef struct {
  Mod *mod;
  Ref value, type;
  Map defined;
} Guess;

static void guess_type(Ctx *c, void *arg) {
  (void)c;
  Guess *guess = arg;
  guess->type = guess->value->kind == K_SEQ ? seq_type(guess->mod, guess->value, &guess->defined)
                                            : infer(guess->mod, guess->value);
}

// The type that the reader would infer, or NULL if the value is ill-typed. `symbols` have values.
static Ref inferred_type(Printer *p, Ref value, Ref symbols) {
  Guess guess = {.mod = p->mod, .value = value};
  EACH (symbol, symbols) map_put(p->c, &guess.defined, symbol, symbol);
  if (!protect(p->c, guess_type, &guess) && p->c->out_of_memory) fail_again(p->c);
  return guess.type;
}

// Whether a call already spells out its variable's type, or gives nothing.
static bool type_is_evident(Printer *p, Ref call, Ref type) {
  bool says_it = type->kind == K_TUPLE_TYPE && !type->n;
  const Signature *signature = op_of(call) ? signature_of(p->c, op_of(call)) : NULL;
  for (int i = 0; signature && i < signature->n; i++)
    says_it |= same(signature->params[i].name, "out_ty");
  return says_it && inferred_type(p, call, NONE) == type;
}

static void print_binding(Printer *p, Ref binding) {
  const Ref var = bound_var(binding), value = bound_value(binding), type = type_of(p->c, var);
  if (value->kind == K_FUNC) {
    print_text(p, "\n");
    print_function(p, NULL, variable_name(p, var), value);
    print_text(p, "\n");
    return;
  }
  if (value->kind == K_BRANCH) {
    print_branch(p, value, var);
    return;
  }
  begin_line(p);
  if (value->kind != K_CALL || !type_is_evident(p, value, type))
    print_target(p, var);
  else if (type->kind != K_TUPLE_TYPE || type->n || map_int(&p->uses, var) ||
           binding->i == DATAFLOW_OUTPUT)
    print_text(p, "%s = ", variable_name(p, var));
  (has_trait(value, SCALAR) ? print_scalar : print_relax)(p, value);
}

static void print_bindings(Printer *p, Ref bindings) {
  Refs outputs = {0};
  EACH (binding, bindings) {
    const bool flows = binding->i != PLAIN;
    if (flows && (!binding_at || bindings->kid[binding_at - 1]->i == PLAIN)) {
      begin_line(p);
      print_text(p, "with R.dataflow():");
      p->indent++;
    }
    print_binding(p, binding);
    if (binding->i == DATAFLOW_OUTPUT) PUSH(p->c, &outputs, bound_var(binding));
    if (flows && (binding_at + 1 == bindings->n || bindings->kid[binding_at + 1]->i == PLAIN)) {
      begin_line(p);
      print_wrapped(p, "R.output", list_of(p->c, &outputs), print_values);
      outputs.n = 0;
      p->indent--;
    }
  }
}

bool print_function_part(Printer *p, Ref e) {
  if (e->kind == K_BIND) {
    print_binding(p, e);
  } else if (e->kind == K_BRANCH) {
    print_branch(p, e, NULL);
  } else if (e->kind == K_SEQ) {
    print_sequence(p, e, NULL);
  } else {
    return false;
  }
  return true;
}

Ref free_symbols(Ctx *c, Ref function) {
  Refs symbols = {0};
  EACH (var, free_vars(c, function))
    if (var->kind == K_SYM) PUSH(c, &symbols, var);
  return list_of(c, &symbols);
}

void name_signature(Printer *p, Ref func) {
  Ctx *c = p->c;
  Refs types = {0};
  EACH (param, func->kid[FUNC_PARAMS]) {
    variable_name(p, param);
    PUSH(c, &types, type_of(c, param));
  }
  PUSH(c, &types, func->kid[FUNC_RESULT]);
  EACH (var, used_vars(c, list_of(c, &types))) {
    const Ref name = str(c, variable_name(p, var));
    if (var->kind == K_SYM && refs_find(&p->type_vars, name) < 0) PUSH(c, &p->type_vars, name);
  }
}

// Gives the symbols that are left for the body to declare. TVM lets none of them hide a TypeVar.
static Ref introduce_symbols(Printer *p, Ref func) {
  Ctx *c = p->c;
  Refs rest = {0};
  name_signature(p, func);
  for (int i = 0; i < p->type_vars.n; i++)
    map_put_int(c, &p->variables.taken, p->type_vars.at[i], 1);
  EACH (symbol, free_symbols(c, func))
    if (!map_get(&p->variables.of, symbol)) PUSH(c, &rest, symbol);
  count_uses(c, func, &p->uses);
  return list_of(c, &rest);
}

static void print_param(Printer *p, Ref param) {
  print_text(p, "%s: ", variable_name(p, param));
  print_type(p, type_of(p->c, param));
}

void print_function(Printer *p, Ref name, const char *python_name, Ref func) {
  const Ref symbols = name ? introduce_symbols(p, func) : NONE;
  const Ref result = func->kid[FUNC_RESULT];
  const Ref found = inferred_type(
      p, func->kid[FUNC_BODY],
      name ? definable_symbols(p->c, func->kid[FUNC_PARAMS]) : free_symbols(p->c, func));
  const bool private = name && !is_public(func), loose = found && says_more(p->c, found, result);
  begin_line(p);
  print_text(p, "@R.function%s",
             private && !func->i ? "(pure=False, private=True)"
             : private           ? "(private=True)"
             : !func->i          ? "(pure=False)"
                                 : "");
  begin_line(p);
  print_text(p, "def %s(", python_name);
  p->in_signature = true;
  print_each(p, func->kid[FUNC_PARAMS], print_param);
  print_text(p, loose ? ")" : ") -> ");
  if (!loose) print_type(p, result);
  print_text(p, ":");
  p->indent++;
  if (loose) {
    begin_line(p);
    print_wrapped(p, "R.func_ret_ty", result, print_type);
  }
  p->in_signature = false;
  print_function_attrs(p, 'R', name, func);
  if (name && (func->flags & HAS_GLOBAL)) {
    begin_line(p);
    print_text(p, "cls = Module");
  }
  declare_symbols(p, symbols);
  print_bindings(p, bindings_of(func));
  begin_line(p);
  print_text(p, "return ");
  print_relax(p, result_of(func));
  p->indent--;
}
