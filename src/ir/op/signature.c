// Signatures, and binding arguments to them.
#include "ir/core/tables.h"
#include "syntax/syntax.h"

static bool is_integral(DType t) { return is_integer(t) || is_bool(t); }
static bool is_numeric(DType t) { return is_integer(t) || is_float(t); }

static const struct {
  const char *name;
  ParamKind kind;
  bool (*accepts)(DType);
  const char *description;
} param_kinds[] = {
    {"tensor", P_TENSOR, NULL, "a tensor"},
    {"floating", P_TENSOR, is_float, "a tensor of floats"},
    {"integer", P_TENSOR, is_integer, "a tensor of integers"},
    {"integral", P_TENSOR, is_integral, "a tensor of integers or bools"},
    {"numeric", P_TENSOR, is_numeric, "a tensor of numbers"},
    {"boolean", P_TENSOR, is_bool, "a tensor of bools"},
    {"tensors", P_TENSORS, NULL, "a tuple of tensors"},
    {"shape", P_SHAPE, NULL, "a shape"},
    {"prim", P_PRIM, NULL, "a scalar"},
    {"prims", P_PRIMS, NULL, "a tuple of scalars"},
    {"tuple", P_TUPLE, NULL, "a tuple"},
    {"value", P_VALUE, NULL, "a value"},
    {"int", P_INT, NULL, "an integer"},
    {"ints", P_INTS, NULL, "a list of integers"},
    {"padding", P_INTS, NULL, "a list of integers"},
    {"axis", P_AXIS, NULL, "an axis"},
    {"axes", P_AXES, NULL, "a list of axes"},
    {"float", P_FLOAT, NULL, "a number"},
    {"floats", P_FLOATS, NULL, "a list of numbers"},
    {"bool", P_BOOL, NULL, "True or False"},
    {"str", P_STR, NULL, "a string"},
    {"dtype", P_DTYPE, NULL, "a data type"},
    {"types", P_TYPES, NULL, "a type or a list of types"},
    {"attr", P_ATTR, NULL, "a value"},
};

const char *describe_param(const Param *param) {
  for (int i = 0; i < COUNT(param_kinds); i++)
    if (param_kinds[i].kind == param->kind && param_kinds[i].accepts == param->accepts)
      return param_kinds[i].description;
  return "a value";
}

// ---- Bringing an argument to its parameter's form. These give NULL if it cannot be. ----

static bool is_sequence(Ref e) { return e->kind == K_LIST || e->kind == K_TUPLE; }

static Ref as_operand(Ctx *c, Ref e, void *unused) {
  if (is_sequence(e)) return map_kids(c, tuple(c, e->n, e->kid), as_operand, unused);
  return e;
}

static Ref as_attribute(Ctx *c, Ref e, void *unused) {
  if (is_sequence(e)) return map_kids(c, list(c, e->n, e->kid), as_attribute, unused);
  return e;
}

static Ref convert_one(Ctx *c, ParamKind kind, Ref e) {
  DType dtype = VOID;
  if (kind == P_INT || kind == P_INTS || kind == P_AXIS || kind == P_AXES)
    return e->kind == K_INT ? i64(c, e->i) : NULL;
  if (kind == P_FLOAT || kind == P_FLOATS) return is_literal(e) ? f64(c, number_of(e)) : NULL;
  if (kind == P_BOOL) return e->kind == K_INT ? boolean(c, e->i) : NULL;
  if (kind == P_STR) return e->kind == K_STR ? e : NULL;
  if (kind == P_TYPES) return has_trait(e, TYPE) ? e : NULL;
  if (kind != P_DTYPE) return kind == P_ATTR ? as_attribute(c, e, NULL) : as_operand(c, e, NULL);
  if (e->kind == K_DTYPE || e->kind == K_PRIM_TYPE)
    return e->dtype ? dtype_node(c, e->dtype) : NONE;
  if (e->kind != K_STR || !parse_dtype(str_of(e), &dtype)) return NULL;
  return dtype ? dtype_node(c, dtype) : NONE;
}

static Ref convert_list(Ctx *c, const Param *param, Ref e) {
  Ref given = e->kind == K_SHAPE ? dims_of(e) : is_sequence(e) ? e : LIST(c, e);
  Refs items = {0};
  EACH (item, given) {
    Ref converted = convert_one(c, param->kind, item);
    if (!converted) return NULL;
    PUSH(c, &items, converted);
  }
  Ref result = list_of(c, &items);
  if (param->size < 0 || items.n == param->size) return result;
  if (items.n == 1) return list_repeat(c, items.at[0], param->size);
  return param->padding && 2 * items.n == param->size ? list_join(c, result, result) : NULL;
}

static Ref convert(Ctx *c, const Param *param, Ref e) {
  if (e == NONE && (param->optional || param->kind == P_ATTR)) return e;
  const ParamKind kind = param->kind;
  if (kind == P_INTS || kind == P_AXES || kind == P_FLOATS || kind == P_TYPES)
    return convert_list(c, param, e);
  if (kind == P_SHAPE && (is_sequence(e) || has_trait(e, SCALAR)))
    return shape_value(c, is_sequence(e) ? e : LIST(c, e));
  if (kind == P_PRIMS && e->kind == K_SHAPE) e = dims_of(e);
  const bool plural = kind == P_TUPLE || kind == P_PRIMS || kind == P_TENSORS;
  if (plural && !is_sequence(e) && type_of(c, e)->kind != K_TUPLE_TYPE) e = TUPLE(c, e);
  Ref converted = e == NONE ? NULL : convert_one(c, kind, e);
  return converted == NONE && kind == P_DTYPE && !param->optional ? NULL : converted;
}

// ---- Parsing. ----

static Ref read_default(Ctx *c, const Syntax *s) {
  if (s->kind == S_INT) return i64(c, s->integer);
  if (s->kind == S_FLOAT) return f64(c, s->real);
  if (s->kind == S_STRING) return str(c, s->text);
  if (s->kind == S_NAME && same(s->text, "inf")) return f64(c, INFINITY);
  if (s->kind == S_NAME) return same(s->text, "None") ? NONE : boolean(c, same(s->text, "True"));
  if (s->kind == S_UNARY) return EXPR(c, "-$0", read_default(c, s->kid[0]));
  Refs items = {0};
  for (int i = 0; i < s->n; i++) PUSH(c, &items, read_default(c, s->kid[i]));
  return s->kind == S_DICT ? dict_of(c, &items) : list_of(c, &items);
}

static Param read_param(Ctx *c, const Syntax *s) {
  const char *name = s->text + (s->text[0] == '*');
  Param param = {.name = kept_text(c, name), .size = -1, .variadic = name != s->text};
  const Syntax *annotation = s->kid[0];
  param.optional = annotation->kind == S_BINARY;
  if (param.optional) annotation = annotation->kid[0];
  if (annotation->kind == S_INDEX) {
    const Syntax *size = annotation->kid[1];
    if (size->kind == S_NAME)
      param.layout = kept_text(c, size->text);
    else
      param.size = (int)size->integer;
    annotation = annotation->kid[0];
  }
  int row = 0;
  while (annotation->kind != S_NAME || !same(param_kinds[row].name, annotation->text))
    if (++row == COUNT(param_kinds))
      fail(c, "internal error: parameter '%s' has no known kind", name);
  param.kind = param.variadic ? P_TUPLE : param_kinds[row].kind;
  param.accepts = param_kinds[row].accepts;
  param.padding = same(annotation->text, "padding");
  if (param.variadic) param.fallback = retain_node(c, tuple(c, 0, NULL));
  if (s->kid[1]->kind == S_ABSENT) return param;
  Ref fallback = read_default(c, s->kid[1]);
  param.optional |= fallback == NONE;
  param.fallback = convert(c, &param, fallback);
  if (!param.fallback) fail(c, "internal error: parameter '%s' has a bad default", name);
  retain_node(c, param.fallback);
  return param;
}

const Signature *parse_signature(Ctx *c, const char *text) {
  const Signature *known = map_get(&c->tables->signatures, text);
  if (known) return known;
  const Syntax *params = parse_parameters(c, new_source(c, "<signature>", text, strlen(text)));
  Signature *signature = alloc_kept(c, 1, sizeof *signature);
  signature->params = alloc_kept(c, params->n, sizeof(Param));
  for (; signature->n < params->n; signature->n++)
    signature->params[signature->n] = read_param(c, params->kid[signature->n]);
  return map_put(c, &c->tables->signatures, text, signature);
}

const Signature *signature_of(Ctx *c, const Op *op) { return parse_signature(c, op->signature); }

// ---- Binding. ----

// A keyword argument is a dict of one key that is marked by its `i`.
Ref KW(Ctx *c, const char *name, Ref value) { return NODE(c, K_DICT, 1, str(c, name), value); }

int find_param(const Signature *signature, const char *name) {
  for (int i = 0; i < signature->n; i++)
    if (same(signature->params[i].name, name)) return i;
  return -1;
}

static int keyword_position(Ctx *c, const char *callee, const Signature *signature,
                            const char *name) {
  const int at = find_param(signature, name);
  if (at >= 0) return at;
  Spelling spelling = {.word = name};
  for (int i = 0; i < signature->n; i++) consider_spelling(&spelling, signature->params[i].name);
  WRONG_TYPE(c, fail(c, "%s has no parameter '%s'%s", callee, name, suggestion(c, &spelling)));
}

static Ref convert_or_fail(Ctx *c, const char *callee, const Param *param, Ref given) {
  Ref converted = convert(c, param, given);
  if (converted) return converted;
  const char *length =
      param->size >= 0 && !is_operand(param) ? format(c, " of length %d", param->size) : "";
  c->next_is_wrong_type = !*length || !is_sequence(given);
  fail(c, "%s: '%s' must be %s%s, not %s", callee, param->name, describe_param(param), length,
       show(c, given));
}

Ref bind_arguments(Ctx *c, const char *callee, const Signature *signature, int n, const Ref *args) {
  Ref *bound = NEW(c, Ref, signature->n);
  Refs extra = {0};
  int next = 0;
  for (int i = 0; i < n; i++) {
    if (!args[i]) fail(c, "internal error: argument %d of %s is missing", i, callee);
    const bool keyword = args[i]->kind == K_DICT && args[i]->i;
    if (!keyword && next == signature->n)
      WRONG_TYPE(
          c, fail(c, "%s takes at most %d arguments, but is given %d", callee, signature->n, n));
    if (!keyword && signature->params[next].variadic) {
      PUSH(c, &extra, args[i]);
      continue;
    }
    const int at = keyword ? keyword_position(c, callee, signature, name_of(args[i])) : next++;
    if (bound[at])
      WRONG_TYPE(c, fail(c, "%s is given '%s' twice", callee, signature->params[at].name));
    bound[at] = keyword ? last_of(args[i]) : args[i];
  }
  if (extra.n) bound[next] = tuple(c, extra.n, extra.at);
  for (int i = 0; i < signature->n; i++) {
    const Param *param = &signature->params[i];
    if (!bound[i] && !param->fallback)
      WRONG_TYPE(c, fail(c, "%s needs the argument '%s'", callee, param->name));
    // None asks for the default, as it does in most of TVM's Python functions.
    const bool defaulted = !bound[i] || (bound[i] == NONE && !param->optional && param->fallback);
    bound[i] = defaulted ? param->fallback : convert_or_fail(c, callee, param, bound[i]);
  }
  return list(c, signature->n, bound);
}

const OpTable *const *op_tables(Ctx *c) { return c->tables->ops; }

const Op *find_op(Ctx *c, const char *name) {
  Map *known = &c->tables->ops_by_name;
  Ref key = str(c, name);
  if (map_get(known, key)) return map_get(known, key);
  for (const OpTable *const *table = op_tables(c); *table; table++)
    for (int i = 0; i < (*table)->n; i++)
      if (same((*table)->rows[i].name,
               name))  // a freed key's address could come to be another name
        return map_put(c, known, retain_node(c, key), &(*table)->rows[i]);
  return NULL;
}

Ref call_op(Ctx *c, const char *name, int n, const Ref *args) {
  const Op *op = find_op(c, name);
  if (!op) fail(c, "there is no operator R.%s", name);
  Call k = {.c = c, .op = op, .signature = signature_of(c, op)};
  k.args = bind_arguments(c, format(c, "R.%s", name), k.signature, n, args);
  if (op->complete) op->complete(&k);
  return call(c, node(c, K_OP, VOID, (intptr_t)k.op, 0, NULL), k.args);
}

Ref rebind_call(Ctx *c, const Op *op, Ref args) {
  const Signature *signature = signature_of(c, op);
  if (args->n != signature->n)
    fail(c, "a call of R.%s holds %d arguments, not %d", op->name, signature->n, args->n);
  Refs passed = {0};
  bool by_keyword = false;  // from the parameter that takes any number on
  EACH (given, args) {
    by_keyword |= signature->params[given_at].variadic;
    PUSH(c, &passed, by_keyword ? KW(c, signature->params[given_at].name, given) : given);
  }
  return call_op(c, op->name, passed.n, passed.at);
}

const Op *op_of(Ref e) {
  return e->kind == K_CALL && e->kid[CALL_CALLEE]->kind == K_OP ? e->kid[CALL_CALLEE]->op : NULL;
}

bool is_call(Ref e, const char *op_name) { return op_of(e) && same(op_of(e)->name, op_name); }

bool has_op_flag(Ref e, int flag) {
  const Op *op = op_of(e);
  return op && ((op->flags | (op->scalar ? ELEMENTWISE : 0)) & flag);
}

Ref call_arg(Ctx *c, Ref call, const char *name) {
  const Op *op = op_of(call);
  return operand(call, keyword_position(c, op->name, signature_of(c, op), name));
}

Ref with_operand(Ctx *c, Ref call, int at, Ref value) {
  return with_kid(c, call, CALL_ARGS, with_kid(c, call->kid[CALL_ARGS], at, value));
}

Ref with_arg(Ctx *c, Ref call, const char *name, Ref value) {
  const Op *op = op_of(call);
  const Signature *signature = signature_of(c, op);
  const int at = keyword_position(c, op->name, signature, name);
  value = convert_or_fail(c, op->name, &signature->params[at], value);
  return with_operand(c, call, at, value);
}
