#include "passes/params/bind_params.h"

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

Ref variable_for(Ctx *c, Ref variables, Ref key, const char *what) {
  Spelling spelling = {.word = key->kind == K_STR ? str_of(key) : name_of(key)};
  Ref found = NULL;
  EACH (var, variables) {
    if (var != key && var->kid[0] != key) continue;
    if (found) fail(c, "more than one %s is named '%s'", what, spelling.word);
    found = var;
  }
  if (found) return found;
  if (key->kind != K_STR)
    fail(c, "this variable '%s' is no %s of the function", spelling.word, what);
  EACH (var, variables) consider_spelling(&spelling, name_of(var));
  fail(c, "there is no %s '%s'%s", what, spelling.word, suggestion(c, &spelling));
}

// Right for callers that would pass these values. So nothing may write to a parameter that becomes
// a constant.
Ref bind_parameters(Mod *m, Ref func, Ref keys, Ref values) {
  Ctx *c = m->c;
  if (keys->n != values->n) fail(c, "%d parameters are given %d values", keys->n, values->n);
  c->pos = func->pos;
  const Map written = find_written(m);
  const int inputs = count_inputs(c, func);
  int bound_inputs = 0;
  Refs from = {0}, to = {0};
  Map solved = {0};
  EACH (key, keys) {
    Ref param = variable_for(c, func->kid[FUNC_PARAMS], key, "parameter");
    if (refs_find(&from, param) >= 0) fail(c, "'%s' is given two values", name_of(param));
    Ref value = as_value(c, values->kid[key_at], type_of(c, param));
    if (!is_data(value)) fail(c, "%s cannot be the value of '%s'", show(c, value), name_of(param));
    if (map_get(&written, param))
      fail(c, "'%s' may be written to, so it cannot be a constant", name_of(param));
    solve_symbols(c, type_of(c, param), type_of(c, value), &solved);
    if (param->kind == K_SYM && !map_get(&solved, param)) map_put(c, &solved, param, value);
    PUSH(c, &from, param);
    PUSH(c, &to, value);
    bound_inputs += list_find(func->kid[FUNC_PARAMS], param) < inputs;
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
  return bound_inputs ? with_attr(c, func, "num_input", i64(c, inputs - bound_inputs)) : func;
}

static Ref run(Ctx *c, Ref module, Ref args) {
  Mod *m = mod_open(c, module);
  Ref name = pass_arg(c, args, "func_name"), given = pass_arg(c, args, "params"),
      func = named_function(m, name);
  if (given->kind != K_DICT) fail(c, "params must be a dict from names to values");
  Refs keys = {0}, values = {0};
  EACH (part, given) PUSH(c, part_at % 2 ? &values : &keys, part);
  mod_set(m, name, bind_parameters(m, func, list_of(c, &keys), list_of(c, &values)));
  if (keys.n) require_no_callers(m, name, "BindParams");
  return mod_close(m);
}

const Pass bind_params_pass = {"BindParams", "func_name: str, params: attr",
                               "Replaces parameters of a function by constants", run};
