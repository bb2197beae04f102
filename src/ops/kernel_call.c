// The operators that call kernels, and those by which lowered code refers to memory.
#include "ops/axes.h"
#include "ops/gradient/gradient.h"

static Ref kernel_of(const Call *k) {
  Ref callee = input(k, 0), kernel = callee->kind == K_GLOBAL ? mod_get(k->mod, callee) : NULL;
  if (!kernel || kernel->kind != K_KERNEL)
    refuse(k, "'%s' is not a T.prim_func of this module", show(k->c, callee));
  return kernel;
}

static Ref checked_operands(const Call *k) {
  Ctx *c = k->c;
  Ref operands = arg(k, "args"), params = kernel_of(k)->kid[KERNEL_PARAMS];
  if (operands->kind != K_TUPLE) refuse(k, "the operands must be a literal tuple");
  EACH (given, operands) {
    Ref type = type_of(c, given);
    if (type->kind != K_TUPLE_TYPE) continue;
    refuse(k,
           "operand %d, '%s', must be %s, but is the tuple %s. Operands are not flattened: "
           "pass '%s' itself as the operands, or its fields",
           given_at, show(c, given),
           given_at < params->n ? show(c, type_of(c, params->kid[given_at])) : "a tensor",
           show(c, type), show(c, given));
  }
  return list(c, operands->n, operands->kid);
}

static Ref output_types(const Call *k) {
  Ref types = arg(k, "out_ty");
  if (types->n == 1 && types->kid[0]->kind == K_TUPLE_TYPE) types = types->kid[0];
  EACH (type, types)
    if (!is_tensor(type) || type->kid[TENSOR_SHAPE] == NONE || !type->dtype)
      refuse(k, "output %d must be a tensor with a shape and a dtype, not %s", type_at,
             show(k->c, type));
  return types;
}

// `allocated` lists the types of the outputs that the kernel takes after the operands.
static Ref check_against_kernel(const Call *k, Ref operands, Ref allocated) {
  Ctx *c = k->c;
  Ref params = kernel_of(k)->kid[KERNEL_PARAMS], types = arg(k, "out_ty");
  if (params->n != operands->n + allocated->n)
    refuse(k, "kernel '%s' has %d parameters, but is given %d operands and %d outputs",
           name_of(input(k, 0)), params->n, operands->n, allocated->n);
  apply_signature(c, format(c, "kernel '%s' in R.%s", name_of(input(k, 0)), k->op->name), params,
                  list_join(c, operands, allocated), any_type(c));
  return types->n == 1 ? types->kid[0] : tuple_type(c, types->n, types->kid);
}

static Ref infer_call_tir(Call *k) {
  Ref operands = checked_operands(k);
  return check_against_kernel(k, operands, output_types(k));
}

static void check_inplace_operand(const Call *k, Ref given, int index, Ref type) {
  Ctx *c = k->c;
  if (!is_tensor(given))
    refuse(k, "operand %d is written in place, so it must be a tensor, not %s", index,
           show(c, type_of(c, given)));
  if (!dims_of(given))
    refuse(k, "operand %d is written in place, so it needs a known shape, but it is %s", index,
           show(c, type_of(c, given)));
  if (dtype_of(given) != type->dtype || !dims_of(type) ||
      shapes_equal(c, dims_of(given), dims_of(type)) != YES)
    refuse(k,
           "operand %d is written in place, so it must provably have the output's shape and dtype: "
           "it is %s and the output is %s",
           index, show(c, type_of(c, given)), show(c, type));
}

static Ref infer_call_tir_inplace(Call *k) {
  Ctx *c = k->c;
  Ref operands = checked_operands(k), types = output_types(k), indices = arg(k, "inplace_indices");
  if (indices->n != types->n)
    refuse(k, "there must be one in-place index per output, not %d for %d", indices->n, types->n);
  Refs allocated = {0};
  EACH (index, indices) {
    if (index->i < -1 || index->i >= operands->n)
      refuse(k, "in-place index %lld is out of range: it must be -1 or name one of the %d operands",
             (long long)index->i, operands->n);
    if (index->i >= 0 && list_find(indices, index) != index_at)
      refuse(k, "in-place index %d is repeated", (int)index->i);
    if (index->i < 0)
      PUSH(c, &allocated, types->kid[index_at]);
    else
      check_inplace_operand(k, operands->kid[index->i], (int)index->i, types->kid[index_at]);
  }
  if (allocated.n == types->n) refuse(k, "every in-place index is -1; use R.call_tir");
  return check_against_kernel(k, operands, list_of(c, &allocated));
}

static Ref expand_without_grad(Call *k) {
  return CALL_OP(k->c, "call_tir", input(k, 0), arg(k, "args"), arg(k, "out_ty"));
}

static Ref infer_view(Call *k) {
  Ref x = input(k, 0), dims = dims_of(arg(k, "shape"));
  if (!dims || !dims_of(x)) refuse(k, "both shapes must be known");
  require_equal(k, product(k->c, dims_of(x)), product(k->c, dims), "the element counts");
  return with_kid(k->c, tensor_type(k->c, dtype_of(x), dims), TENSOR_VDEVICE,
                  type_of(k->c, x)->kid[TENSOR_VDEVICE]);
}

static Ref expand_view(Call *k) { return CALL_OP(k->c, "reshape", input(k, 0), arg(k, "shape")); }

static const Op rows[] = {
    {"call_tir", "func: value, args: tuple, out_ty: types", .builtin = "", .infer = infer_call_tir},
    {"call_tir_inplace", "func: value, args: tuple, inplace_indices: ints, out_ty: types",
     .builtin = "", .infer = infer_call_tir_inplace, .flags = MUTATES | ALIASES},
    {"call_tir_with_grad",
     "func: value, args: tuple, out_ty: types, te_grad_name: str, te_grad_kwargs: attr = None",
     .expand = expand_without_grad, .infer = infer_call_tir},
    // `x`, once `before` has been computed: this keeps a check alive.
    {"relaxc.after", "x: value, before: value", .builtin = "rt_identity", .infer = type_of_first,
     .flags = ALIASES, .gradient = identity_gradient},
    // `x` itself, or a copy if it is a constant.
    {"relaxc.writable", "x: tensor", .builtin = "rt_writable", .infer = type_of_first,
     .flags = ALIASES},
    // `x` with its tensors on a device, and the first operand after it has taken the second's
    // values (or the second, if the first is a constant).
    {"relaxc.on_device", "x: value, device: str", .builtin = "rt_on_device", .infer = type_of_first,
     .flags = ALIASES},
    {"relaxc.copy_back", "original: value, copy: value", .builtin = "rt_copy_back",
     .infer = type_of_first, .flags = MUTATES | ALIASES},
    // A reshape that built code does not copy for.
    {"relaxc.view", "x: tensor, shape: shape", .expand = expand_view, .infer = infer_view,
     .flags = ALIASES | MOVES},
};
const OpTable kernel_call_ops = {rows, COUNT(rows)};
