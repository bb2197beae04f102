// Replaces kernels by the user's own, which may want their operands and results in other layouts.
#include "passes/common/functions.h"

typedef struct {
  Ref kernels, layouts;  // dicts, by a kernel's "operator_name"
} Alterations;

// y[i] = laid_out[index_map(i)], which also leaves out any padding.
static Ref restore_layout(Builder *b, Ref laid_out, Ref index_map, Ref type) {
  Ctx *c = b->c;
  Ref from = new_buffer(c, "laid_out", dtype_of(type), dims_of(laid_out), "global");
  Ref to = new_buffer(c, "restored", dtype_of(type), dims_of(type), "global");
  Refs at = {0}, vars = {0};
  EACH (var, index_map->kid[INDEX_MAP_VARS]) {
    PUSH(c, &vars, new_sym(c, "i", I64));
    PUSH(c, &at, cast(c, var->dtype, vars.at[var_at]));
  }
  Refs indices = {0};
  EACH (index, substitute_all(c, index_map->kid[INDEX_MAP_INDICES], index_map->kid[INDEX_MAP_VARS],
                              list_of(c, &at)))
    PUSH(c, &indices, widen_index(c, index));
  Ref body = LIST(c, store(c, to, list_of(c, &vars), load(c, from, list_of(c, &indices))));
  for (int axis = vars.n - 1; axis >= 0; axis--)
    body = LIST(c, loop(c, SERIAL, vars.at[axis], dims_of(type)->kid[axis], body));
  Ref kernel = new_kernel(c, LIST(c, from, to), empty_dict(c), body);
  return emit_atom(b, call_kernel(b, "restore_layout", kernel, 1, LIST(c, laid_out)));
}

static Ref in_layout(Ctx *c, Ref tensor, Ref index_map) {
  if (!dims_of(tensor))
    fail(c, "'%s' needs known dimensions to change its layout", show(c, tensor));
  return CALL_OP(c, "layout_transform", tensor, index_map);
}

// Right if the user's kernel computes what the old one does, in the layouts that are stated.
static Ref alter(Builder *b, Ref binding, Ref value, void *arg) {
  (void)binding;
  const Alterations *s = arg;
  Ctx *c = b->c;
  Ref name =
      is_call(value, "call_tir") ? attr(mod_get(b->mod, operand(value, 0)), "operator_name") : NULL;
  Ref kernel = name && name->kind == K_STR ? dict_get(s->kernels, str_of(name)) : NULL;
  if (!kernel) return value;
  if (kernel->kind != K_KERNEL) fail(c, "the replacement for %s must be a kernel", show(c, name));
  Ref type = infer(b->mod, value), operands = operand(value, 1);
  Ref types = type->kind == K_TUPLE_TYPE ? list(c, type->n, type->kid) : LIST(c, type);
  Ref maps = dict_get(s->layouts, str_of(name)), laid_types = types;
  if (!maps || maps == empty_list(c)) maps = list_repeat(c, NONE, operands->n + types->n);
  if (maps->kind != K_LIST || maps->n != operands->n + types->n)
    fail(c, "%s needs a list of %d index maps: one, or None, for each operand and result",
         show(c, name), operands->n + types->n);
  EACH (map, maps) {
    const int result = map_at - operands->n;
    if (map == NONE) continue;
    if (result < 0) {
      Ref laid_out = emit(b, in_layout(c, operands->kid[map_at], map), NULL);
      operands = with_kid(c, operands, map_at, laid_out);
    } else {
      Ref placeholder = new_var(c, "result", types->kid[result]);
      laid_types = with_kid(c, laid_types, result, infer(b->mod, in_layout(c, placeholder, map)));
    }
  }
  char *hint = (char *)format(c, "%s_replacement", str_of(name));
  for (char *dot = strchr(hint, '.'); dot; dot = strchr(dot, '.')) *dot = '_';
  kernel = with_attr(c, with_attr(c, kernel, "global_symbol", NULL), "operator_name", NULL);
  Ref results = OP(b, "call_tir", mod_share(b->mod, hint, kernel), operands, laid_types);
  Refs restored = {0};
  EACH (wanted, types) {
    Ref result = is_tensor(results) ? results : emit_item(b, results, wanted_at);
    Ref map = maps->kid[operands->n + wanted_at];
    PUSH(c, &restored, map == NONE ? result : restore_layout(b, result, map, wanted));
  }
  return type->kind == K_TUPLE_TYPE ? emit(b, tuple(c, restored.n, restored.at), NULL)
                                    : restored.at[0];
}

static Ref run(Ctx *c, Ref module, Ref args) {
  Alterations s = {pass_arg(c, args, "op_impl_map"), pass_arg(c, args, "op_buffer_transforms")};
  if (s.layouts == NONE) s.layouts = empty_dict(c);
  if (s.kernels->kind != K_DICT || s.layouts->kind != K_DICT)
    fail(c, "op_impl_map and op_buffer_transforms must be dicts, by operator names");
  Ref altered = drop_orphans(c, module, rewrite_module(c, module, alter, &s));
  verify(c, altered);  // the kernels are new
  return altered;
}

const Pass alter_op_impl_pass = {"AlterOpImpl",
                                 "op_impl_map: attr, op_buffer_transforms: attr = None",
                                 "Replaces kernels by others, which may use other layouts", run};
