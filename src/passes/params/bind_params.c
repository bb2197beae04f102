#include "analysis/constants.h"
#include "passes/common/functions.h"

// A float is rounded to its parameter's dtype, but an integer must keep its value.
static Ref as_number(Ctx *c, DType dtype, Ref literal) {
  Ref converted = cast(c, dtype, literal);
  if (!is_float(dtype) && number_of(converted) != number_of(literal))
    fail(c, "%s is not a value of type %s", show(c, literal), dtype_name(c, dtype));
  return converted;
}

static Ref as_value(Ctx *c, Ref value, Ref type) {
  if (type->kind == K_PRIM_TYPE && is_literal(value) &&
      (value->kind == K_INT || is_float(dtype_of(type))))
    return as_number(c, dtype_of(type), value);
  if (type->kind == K_TENSOR_TYPE && is_literal(value) && dtype_of(type) &&
      (value->kind == K_INT || is_float(dtype_of(type))))
    return constant_of(c, dtype_of(type), empty_list(c),
                       LIST(c, as_number(c, dtype_of(type), value)));
  if (value->kind != K_LIST && value->kind != K_TUPLE) return value;
  Refs fields = {0};
  EACH (field, value) {
    if (type->kind == K_SHAPE_TYPE && field->kind == K_INT && field->i >= 0)
      PUSH(c, &fields, i64(c, field->i));
    else if (type->kind == K_TUPLE_TYPE && field_at < type->n)
      PUSH(c, &fields, as_value(c, field, type->kid[field_at]));
    else
      fail(c, "%s is not a value of type %s", show(c, value), show(c, type));
  }
  return type->kind == K_SHAPE_TYPE ? shape_value(c, list_of(c, &fields))
                                    : tuple(c, fields.n, fields.at);
}

static bool is_data(Ref value) {
  if (value->kind != K_TUPLE)
    return value->kind == K_CONST || value->kind == K_SHAPE || is_literal(value);
  EACH (field, value)
    if (!is_data(field)) return false;
  return true;
}

static int param_position(Ctx *c, Ref func, Ref name) {
  Spelling spelling = {.word = str_of(name)};
  int found = -1;
  EACH (param, func->kid[FUNC_PARAMS]) {
    consider_spelling(&spelling, name_of(param));
    if (param->kid[0] != name) continue;
    if (found >= 0) fail(c, "more than one parameter is named '%s'", str_of(name));
    found = param_at;
  }
  if (found < 0) fail(c, "there is no parameter '%s'%s", str_of(name), suggestion(c, &spelling));
  return found;
}

// Right for callers that would pass these values. So the module must not call the function itself,
// and nothing may write to a parameter that becomes a constant.
static Ref run(Ctx *c, Ref module, Ref args) {
  Mod *m = mod_open(c, module);
  Ref name = pass_arg(c, args, "func_name"), values = pass_arg(c, args, "params"),
      func = named_function(m, name);
  if (values->kind != K_DICT) fail(c, "params must be a dict from names to values");
  c->pos = func->pos;
  const Map written = find_written(m);
  const int inputs = count_inputs(c, func);
  int bound_inputs = 0;
  Refs from = {0}, to = {0};
  Map solved = {0};
  for (int i = 0; i < values->n; i += 2) {
    const int at = param_position(c, func, values->kid[i]);
    Ref param = func->kid[FUNC_PARAMS]->kid[at];
    Ref value = as_value(c, values->kid[i + 1], type_of(c, param));
    if (!is_data(value)) fail(c, "%s cannot be the value of '%s'", show(c, value), name_of(param));
    if (map_get(&written, param))
      fail(c, "'%s' may be written to, so it cannot be a constant", name_of(param));
    solve_symbols(c, type_of(c, param), type_of(c, value), &solved);
    if (param->kind == K_SYM && !map_get(&solved, param)) map_put(c, &solved, param, value);
    PUSH(c, &from, param);
    PUSH(c, &to, value);
    bound_inputs += at < inputs;
  }
  Map memo = map_copy(c, &solved);
  for (int i = 0; i < from.n; i++) {
    Ref expected = substitute(c, type_of(c, from.at[i]), &memo);
    if (fits(c, type_of(c, to.at[i]), expected) == NO)
      fail(c, "'%s' is %s, but its value is %s", name_of(from.at[i]), show(c, expected),
           show(c, type_of(c, to.at[i])));
  }
  EACH (symbol, definable_symbols(c, list_of(c, &from))) {
    if (!map_get(&solved, symbol)) continue;
    PUSH(c, &from, symbol);
    PUSH(c, &to, map_get(&solved, symbol));
  }
  func = specialize_function(m, func, list_of(c, &from), list_of(c, &to));
  if (bound_inputs) func = with_attr(c, func, "num_input", i64(c, inputs - bound_inputs));
  mod_set(m, name, func);
  if (from.n) require_no_callers(m, name, "BindParams");
  return mod_close(m);
}

const Pass bind_params_pass = {"BindParams", "func_name: str, params: attr",
                               "Replaces parameters of a function by constants", run};
