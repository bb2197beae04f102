// Operators, types and functions, for those who build a module by hand. A `module` parameter holds
// the functions that the value calls, and may be None.
#include "api/functions/functions.h"
#include "import/onnx/onnx.h"

NODE_FUNCTION(operators) {
  Refs ops = {0};
  for (const OpTable *const *table = op_tables(c); *table; table++)
    for (int i = 0; i < (*table)->n; i++)
      PUSH(c, &ops, node(c, K_OP, VOID, (intptr_t) & (*table)->rows[i], 0, NULL));
  return list_of(c, &ops);
}

NODE_FUNCTION(parameters) {
  const Signature *signature = signature_of(c, a[0]->op);
  Refs rows = {0};
  for (int i = 0; i < signature->n; i++) {
    const Param *param = &signature->params[i];
    const char *role = param->variadic          ? "operands"
                       : is_operand(param)      ? "operand"
                       : param->kind == P_TYPES ? "types"
                                                : "attribute";
    Ref row = LIST(c, str(c, param->name), str(c, role));
    PUSH(c, &rows, param->fallback ? list_append(c, row, param->fallback) : row);
  }
  return list_of(c, &rows);
}

// The commonest call, which is worth making without the script reader.
NODE_FUNCTION(tensor_call) {
  const Signature *signature = signature_of(c, a[0]->op);
  if (!a[1]->n || a[1]->n > signature->n) return NONE;
  EACH (given, a[1]) {
    const Param *param = &signature->params[given_at];
    const bool plain = given->kind == K_VAR || given->kind == K_CALL || given->kind == K_CONST;
    if (!plain || param->kind != P_TENSOR || param->variadic) return NONE;
  }
  return call_op(c, a[0]->op->name, a[1]->n, a[1]->kid);
}

static Builder builder_for(Ctx *c, Ref module, Ref in_scope) {
  return begin_function(mod_open(c, module == NONE ? NULL : module), in_scope);
}

NODE_FUNCTION(infer_type) {
  Builder b = builder_for(c, a[1], NULL);
  if (a[0]->kind == K_SEQ) {
    Ref func = NODE(c, K_FUNC, 0, empty_list(c), empty_dict(c), a[0], any_type(c));
    return infer(b.mod, emit_nested(&b, func)->kid[FUNC_BODY]);
  }
  return infer_here(&b, a[0]->kind == K_FUNC ? a[0] : emit_nested(&b, a[0]));
}

NODE_FUNCTION(normalize_value) {
  Builder b = builder_for(c, a[1], a[2]);
  b.dataflow = a[3]->i;
  Ref value = emit_nested(&b, a[0]), type = infer_here(&b, value);
  return LIST(c, list_of(c, &b.bindings), value, type);
}

NODE_FUNCTION(apply_definition) {
  Builder b = builder_for(c, a[4], find_all(c, LIST(c, a[1], a[2]), K_SYM));
  b.dataflow = a[5]->i;
  Ref result = emit_onnx_definition(&b, a[0], a[1], a[2], (int)MIN(MAX(a[3]->i, 1), UINT16_MAX));
  return LIST(c, list_of(c, &b.bindings), result, mod_close(b.mod));
}

// A variable stays as long as its type does.
static Ref rebound(Builder *b, Ref binding, Ref var, Ref value) {
  Ctx *c = b->c;
  Ref type = infer_here(b, value);
  if (type != type_of(c, var)) var = new_var(c, name_of(var), type);
  return with_kids(c, binding, (Ref[]){value, var});
}

NODE_FUNCTION(rebind) {
  if (a[2]->flags & (HAS_GLOBAL | HAS_PLACE) || a[2]->kind == K_BRANCH) return NONE;
  Builder b = builder_for(c, NONE, NULL);
  b.dataflow = a[0]->i != PLAIN;
  Ref binding = rebound(&b, a[0], a[1], emit_nested(&b, a[2]));
  PUSH(c, &b.bindings, binding);
  return list_of(c, &b.bindings);
}

// An operator's call in which each variable is a whole argument. A shape is left out, since later
// types may mention the variable that holds it.
static bool binds_flat_call(Ctx *c, Ref binding) {
  Ref value = bound_value(binding), var = bound_var(binding);
  if (!op_of(value) || value->flags & (HAS_GLOBAL | HAS_PLACE)) return false;
  EACH (given, value->kid[CALL_ARGS])
    if (given->kind != K_VAR && (given->flags & HAS_VAR || !is_atom(given))) return false;
  return var->kind == K_VAR &&
         (type_of(c, var)->kind == K_TENSOR_TYPE || type_of(c, var)->kind == K_TUPLE_TYPE);
}

NODE_FUNCTION(other_than_flat_calls) {
  Refs positions = {0};
  EACH (binding, a[0])
    if (!binds_flat_call(c, binding)) PUSH(c, &positions, i64(c, binding_at));
  return list_of(c, &positions);
}

static Ref renamed_argument(Ctx *c, Ref given, void *renamed) {
  (void)c;
  Ref var = map_get(renamed, given);
  return var ? var : given;
}

NODE_FUNCTION(rebind_flat_calls) {
  if (a[1]->n != a[2]->n) fail(c, "%d variables are given %d values", a[1]->n, a[2]->n);
  Builder b = builder_for(c, NONE, NULL);
  Map renamed = {0};
  EACH (var, a[1]) map_put(c, &renamed, var, a[2]->kid[var_at]);
  Refs from = {0}, to = {0};
  EACH (binding, a[0]) {
    if (!binds_flat_call(c, binding)) fail(c, "binding %d is not of a flat call", binding_at);
    Ref value = bound_value(binding), var = bound_var(binding), made = binding;
    Ref args = map_kids(c, value->kid[CALL_ARGS], renamed_argument, &renamed);
    if (args != value->kid[CALL_ARGS])
      made = rebound(&b, binding, var, rebind_call(c, op_of(value), args));
    PUSH(c, &b.bindings, made);
    if (bound_var(made) == var) continue;
    PUSH(c, &from, var);
    PUSH(c, &to, map_put(c, &renamed, var, bound_var(made)));
  }
  return LIST(c, list_of(c, &b.bindings), list_of(c, &from), list_of(c, &to));
}

NODE_FUNCTION(build_function) {
  Builder b = builder_for(c, a[2], a[0]);
  EACH (param, a[0])
    if (!has_trait(param, VARIABLE)) fail(c, "a parameter is a variable, not %s", show(c, param));
  return end_function(&b, a[0], emit_nested(&b, a[1]), NULL);
}

NODE_FUNCTION(normal_body) {
  Builder b = builder_for(c, a[2], NULL);
  Ref func = emit_nested(&b, NODE(c, K_FUNC, 0, a[0], empty_dict(c), a[1], any_type(c)));
  return LIST(c, func->kid[FUNC_BODY], body_type(&b, a[0], func->kid[FUNC_BODY]));
}

NODE_FUNCTION(set_attributes) {
  if (a[0]->kind != K_FUNC && a[0]->kind != K_KERNEL)
    WRONG_TYPE(c, fail(c, "only a function has attributes, not %s", show(c, a[0])));
  return with_kid(c, a[0], FUNC_ATTRS, a[1]);
}

NODE_FUNCTION(symbol) {
  if (!a[1]->dtype) fail(c, "the symbol '%s' needs a data type", str_of(a[0]));
  return a[1]->dtype == I64 ? new_sym(c, str_of(a[0]), I64)
                            : new_var(c, str_of(a[0]), prim_type(c, a[1]->dtype));
}

NODE_FUNCTION(globals) { return find_all(c, a[0], K_GLOBAL); }

#define CALLEES (A(MODULE) | OR_NONE)
const NodeFunction building_functions[] = {
    {"operators", "", "Every operator", operators, {0}},
    {"parameters",
     "operator",
     "Its parameters: a name, a role and maybe a default for each",
     parameters,
     {A(OP)}},
    {"tensor_call",
     "operator, operands",
     "Its call with default attributes; None unless these all stand for tensors",
     tensor_call,
     {A(OP), A(LIST)}},
    {"infer",
     "value, module",
     "The value's type",
     infer_type,
     {VALUE | VARIABLE | A(KERNEL), CALLEES}},
    {"normalize",
     "value, module, variables_in_scope, in_dataflow",
     "Bindings for the value's nested parts, what is left of it, and its type",
     normalize_value,
     {VALUE, CALLEES, LIST_OF(VARIABLE | TYPE), A(INT)}},
    {"apply_definition",
     "name, arguments, keywords, output_count, module, in_dataflow",
     "Bindings for an operator or a helper of the ONNX reader, its result, and the module with "
     "any loops added",
     apply_definition,
     {A(STR), A(LIST), A(DICT), A(INT), CALLEES, A(INT)}},
    {"rebind",
     "binding, variable, value",
     "Bindings for the value's nested parts and for itself; None if it has scopes or names a "
     "global",
     rebind,
     {A(BIND), A(VAR), VALUE}},
    {"other_than_flat_calls",
     "bindings",
     "The positions of those that rebind_flat_calls does not take",
     other_than_flat_calls,
     {LIST_OF(A(BIND))}},
    {"rebind_flat_calls",
     "bindings, variables, replacements",
     "The bindings with their operands replaced and types inferred again, the variables whose "
     "types have changed, and their successors",
     rebind_flat_calls,
     {LIST_OF(A(BIND)), LIST_OF(VARIABLE), LIST_OF(VARIABLE)}},
    {"function",
     "parameters, body, module",
     "A private function in normal form, with its result type and purity inferred",
     build_function,
     {LIST_OF(VALUE), VALUE, CALLEES}},
    {"function_body",
     "parameters, body, module",
     "The body in normal form, which may be itself, and the type of such a function's result",
     normal_body,
     {LIST_OF(VARIABLE), A(SEQ), CALLEES}},
    {"with_attributes",
     "function, attributes",
     "The function with these attributes alone",
     set_attributes,
     {ANY_NODE, A(DICT)}},
    {"symbol",
     "name, dtype",
     "A new scalar variable; an int64 one stands for a size",
     symbol,
     {A(STR), A(DTYPE)}},
    {"globals", "node", "The module's functions that it names", globals, {ANY_NODE}},
    {0},
};
