// Operators that the runtime performs: host functions, closures, effects, devices and memory.
#include "ops/axes.h"

// ---- Calls. ----

// No type stands for anything, and several for a tuple.
static Ref declared_type(Ctx *c, Ref types) {
  return types->n == 0   ? any_type(c)
         : types->n == 1 ? types->kid[0]
                         : tuple_type(c, types->n, types->kid);
}

// The declared types are the last parameter of every operator that calls something.
static Ref infer_declared(Call *k) { return declared_type(k->c, last_of(k->args)); }

static Ref infer_packed(Call *k) {
  Ref callee = input(k, 0);
  const Kind type = type_of(k->c, callee)->kind;
  if (type != K_FUNC_TYPE && type != K_ANY_TYPE)
    refuse(k, "the function must be a name, but is %s", show(k->c, callee));
  return infer_declared(k);
}

static Ref infer_inplace_packed(Call *k) {
  Ctx *c = k->c;
  Ref operands = input(k, 1), indices = arg(k, "inplace_indices"), result = infer_packed(k);
  const bool several = indices->n > 1 && result->kind == K_TUPLE_TYPE;
  if (indices->n > 1 && result->kind != K_ANY_TYPE && (!several || result->n != indices->n))
    refuse(k, "there are %d inplace_indices, but the result is %s", indices->n, show(c, result));
  bool in_place = false;
  EACH (index, indices) {
    if (index->i < -1 || index->i >= operands->n)
      refuse(k, "in-place index %lld is neither -1 nor one of the %d operands", (long long)index->i,
             operands->n);
    if (index->i < 0) continue;
    in_place = true;
    if (list_find(indices, index) != index_at)
      refuse(k, "in-place index %lld appears twice", (long long)index->i);
    Ref given = type_of(c, operands->kid[index->i]);
    Ref output = several ? result->kid[index_at] : result;
    if (fits(c, given, output) == NO)
      refuse(k, "output %d is %s, but its operand is %s", index_at, show(c, output),
             show(c, given));
  }
  if (!in_place) refuse(k, "at least one output must be in place; otherwise use call_pure_packed");
  return result;
}

static Ref outputs_of(const Call *k) {
  Ref result = declared_type(k->c, last_of(k->args));
  return result->kind == K_TUPLE_TYPE ? result : LIST(k->c, result);
}

static void require_outputs(const Call *k, bool to_allocate) {
  EACH (output, outputs_of(k))
    if (output->kind != K_TENSOR_TYPE || !dims_of(output) || (to_allocate && !dtype_of(output)))
      refuse(k, "each output must be a tensor with a shape and a dtype, but one is %s",
             show(k->c, output));
}

static Ref infer_dps_packed(Call *k) {
  require_outputs(k, false);
  return infer_packed(k);
}

static Ref expand_dps_packed(Call *k) {
  Ctx *c = k->c;
  require_outputs(k, true);
  Ref callee = input(k, 0);
  Ref defined = callee->kind == K_GLOBAL ? mod_get(k->mod, callee) : NULL;
  Refs args = {0}, indices = {0};
  PUSH(c, &args, defined && defined->kind == K_EXTERN ? defined : callee);
  push_all(c, &args, input(k, 1));
  EACH (output, outputs_of(k)) {
    PUSH(c, &indices, i64(c, args.n - 1));
    PUSH(c, &args,
         OP(k->b, "builtin.alloc_tensor", shape_value(c, dims_of(output)),
            dtype_node(c, dtype_of(output))));
  }
  if (!indices.n) return tuple(c, 0, NULL);
  PUSH(c, &args, KW(c, "inplace_indices", list_of(c, &indices)));
  PUSH(c, &args, KW(c, "ty_args", list_slice(c, outputs_of(k), 0, indices.n)));
  Ref result = emit_op(k->b, "call_inplace_packed", args.n, args.at);
  return indices.n == 1 && infer_declared(k)->kind == K_TUPLE_TYPE ? TUPLE(c, result) : result;
}

// The last operand is a shape, whose dimensions the kernel takes one by one.
static Ref expand_call_tir_dyn(Call *k) {
  Ctx *c = k->c;
  Ref args = input(k, 1);
  if (args->n && type_of(c, last_of(args))->kind == K_SHAPE_TYPE) {
    Ref shape = emit_shaped(k->b, last_of(args));
    args = list_join(c, list_drop(c, args, args->n - 1), dims_of(shape));
  }
  emit(k->b, call(c, input(k, 0), list_slice(c, args, 0, args->n)), NULL);
  return tuple(c, 0, NULL);
}

static Ref infer_any(Call *k) { return any_type(k->c); }
static Ref infer_nothing(Call *k) { return tuple_type(k->c, 0, NULL); }
static Ref infer_key(Call *k) { return tensor_type(k->c, U64, empty_list(k->c)); }

static Ref infer_assert(Call *k) {
  Ref type = type_of_first(k);
  const bool scalar = type->kind == K_PRIM_TYPE || (is_tensor(type) && rank_of(type) <= 0);
  if (type->kind != K_ANY_TYPE && (!scalar || (dtype_of(type) && !is_bool(dtype_of(type)))))
    refuse(k, "the condition must be a boolean scalar, but is %s", show(k->c, type));
  return infer_nothing(k);
}

// ---- Shapes and devices. ----

static Ref infer_shape_of(Call *k) {
  Ref x = input(k, 0);
  return dims_of(x) ? shape_type(k->c, dims_of(x)) : shape_type_ranked(k->c, rank_of(x));
}

static Ref infer_tensor_to_shape(Call *k) {
  Ref x = input(k, 0), dims = dims_of(x);
  if ((rank_of(x) != -1 && rank_of(x) != 1) || (dtype_of(x) && !is_integer(dtype_of(x))))
    refuse(k, "the operand must be a vector of integers, but is %s", show(k->c, type_of(k->c, x)));
  if (!is_static(dims)) return shape_type_ranked(k->c, -1);
  if (dims->kid[0]->i > MAX_RANK) refuse(k, "a shape has at most %d dimensions", MAX_RANK);
  return shape_type_ranked(k->c, (int)dims->kid[0]->i);
}

static Ref infer_to_vdevice(Call *k) {
  Ref device = arg(k, "dst_vdevice");
  if (device->kind != K_VDEVICE)
    refuse(k, "dst_vdevice must be one of the module's vdevices, but is %s", show(k->c, device));
  return with_kid(k->c, type_of_first(k), TENSOR_VDEVICE, device);
}

#define INFER_PRIM(dtype) \
  static Ref infer_##dtype(Call *k) { return prim_type(k->c, dtype); }
INFER_PRIM(U8)
INFER_PRIM(U16)
INFER_PRIM(U64)
INFER_PRIM(I32)
INFER_PRIM(I64)

// ---- Memory. A storage is a vector of bytes. ----

static Ref shaped_like(Ctx *c, DType dtype, Ref shape) {
  return dims_of(shape) ? tensor_type(c, dtype, dims_of(shape))
                        : tensor_type_ranked(c, dtype, rank_of(shape));
}

static Ref infer_allocated(Call *k) {
  if (!has_arg(k, "dtype")) refuse(k, "a dtype is required");
  return shaped_like(k->c, arg_dtype(k, "dtype", VOID), arg(k, "shape"));
}

static Ref infer_storage(Call *k) {
  Ref size = input(k, 0);
  return rank_of(size) == 1 ? shaped_like(k->c, U8, size) : tensor_type_ranked(k->c, U8, 1);
}

// Whether a view certainly leaves its data, whatever their types leave open.
static bool overruns(const Call *k, Ref view, Ref offset) {
  Ctx *c = k->c;
  Ref data = input(k, 0);
  if (offset->kind == K_INT && offset->i < 0) return true;
  if (!has_arg(k, "shape") && !has_arg(k, "dtype")) return offset->kind == K_INT && offset->i > 0;
  if (!dims_of(data) || !dims_of(view)) return false;
  if (dtype_of(data))
    return dims_hold(c, arith(c, K_LE, add(c, offset, byte_size(c, view)), byte_size(c, data))) ==
           NO;
  return !has_arg(k, "dtype") &&
         dims_hold(c, arith(c, K_LE, product(c, dims_of(view)), product(c, dims_of(data)))) == NO;
}

static Ref infer_view(Call *k) {
  Ctx *c = k->c;
  Ref data = input(k, 0);
  Ref view = shaped_like(c, arg_dtype(k, "dtype", dtype_of(data)),
                         has_arg(k, "shape") ? arg(k, "shape") : data);
  Ref offset = has_arg(k, "relative_byte_offset") ? arg(k, "relative_byte_offset") : i64(c, 0);
  if (!is_integer(dtype_of(offset))) refuse(k, "the offset must be an integer");
  if (has_trait(offset, SCALAR) && overruns(k, view, offset))
    refuse(k, "%s at offset %s does not fit in %s", show(c, view), show(c, offset),
           show(c, type_of(c, data)));
  return with_kid(c, view, TENSOR_VDEVICE, type_of(c, data)->kid[TENSOR_VDEVICE]);
}

#define PACKED "func: value, *args: value, ty_args: types = ()"
#define INVOKE "closure: value, args: tuple, ty_args: types = ()"
#define IN_STORAGE \
  "storage: value, offset: prim, shape: shape, dtype: dtype, runtime_device_ind: prim = 0"
#define AXIS "tensor: tensor, axis: prim"
#define RUNS(function, type) .builtin = #function, .infer = infer_##type
#define GIVES_OPERAND .builtin = "rt_identity", .infer = type_of_first, .flags = ALIASES

static const Op rows[] = {
    {"call_packed", PACKED, RUNS(rt_call_packed, packed), .flags = IMPURE | MUTATES | ALIASES},
    {"call_pure_packed", PACKED, RUNS(rt_call_pure_packed, packed), .flags = ALIASES},
    {"call_inplace_packed", "func: value, *args: value, inplace_indices: ints, ty_args: types",
     RUNS(rt_call_inplace_packed, inplace_packed), .flags = MUTATES | ALIASES},
    {"call_dps_packed", "func: value, args: tuple, out_ty: types", .expand = expand_dps_packed,
     .infer = infer_dps_packed},
    {"call_py_func", "py_func_name: value, *args: value, out_ty: types",
     RUNS(rt_call_pure_packed, packed), .flags = ALIASES},
    {"call_builtin_with_ctx", "func: value, args: tuple, ty_args: types = ()",
     RUNS(rt_call_packed, packed), .flags = IMPURE | MUTATES | ALIASES},
    {"vm.call_tir_dyn", "func: value, args: tuple", .expand = expand_call_tir_dyn,
     .infer = infer_nothing, .flags = IMPURE | MUTATES},

    {"make_closure", "func: value, args: tuple", RUNS(rt_make_closure, any), .flags = ALIASES},
    {"invoke_closure", INVOKE, RUNS(rt_invoke_closure, declared),
     .flags = IMPURE | MUTATES | ALIASES},
    {"invoke_pure_closure", INVOKE, RUNS(rt_invoke_closure, declared), .flags = ALIASES},

    {"print", "*values: value, format: value = ''", RUNS(rt_print, nothing), .flags = IMPURE},
    {"assert_op", "condition: value, format_args: tuple = (), format: value = ''",
     RUNS(rt_assert, assert), .flags = IMPURE},
    {"relaxc.require", "condition: value, message: str", RUNS(rt_require, assert), .flags = IMPURE},
    // A key for relaxc.uniform. It is another each time.
    {"relaxc.next_key", "seed: int = None", RUNS(rt_next_key, key), .flags = IMPURE},
    {"null_value", "", RUNS(rt_null_value, any)},
    {"shape_of", "expr: tensor", RUNS(rt_shape_of, shape_of)},
    {"tensor_to_shape", "expr: tensor", RUNS(rt_tensor_to_shape, tensor_to_shape)},
    {"to_vdevice", "data: tensor, dst_vdevice: attr", RUNS(rt_identity, to_vdevice),
     .flags = ALIASES},
    {"hint_on_device", "data: tensor, dst_vdevice: attr, memory_scope: str = 'global'",
     GIVES_OPERAND},
    {"builtin.stop_lift_params", "x: value", GIVES_OPERAND},

    {"builtin.alloc_tensor",
     "shape: shape, dtype: dtype, runtime_device_index: prim = 0, storage_scope: str = 'global'",
     RUNS(rt_alloc_tensor, allocated)},
    // A result that may have the memory of `input`, if the caller donates that.
    {"relaxc.alloc_over",
     "shape: shape, dtype: dtype, runtime_device_index: prim, storage_scope: str, input: tensor",
     RUNS(rt_alloc_tensor, allocated), .flags = ALIASES},
    {"memory.alloc_storage",
     "size: shape, virtual_device_index: prim = 0, storage_scope: str = 'global', "
     "dtype: dtype = 'uint8'",
     RUNS(rt_alloc_storage, storage)},
    {"vm.alloc_storage",
     "shape: shape, runtime_device_index: prim, dtype: dtype, storage_scope: str = 'global'",
     RUNS(rt_vm_alloc_storage, storage)},
    {"memory.alloc_tensor", IN_STORAGE, RUNS(rt_tensor_in_storage, allocated), .flags = ALIASES},
    {"vm.alloc_tensor", IN_STORAGE, RUNS(rt_tensor_in_storage, allocated), .flags = ALIASES},
    {"memory.view",
     "data: tensor, shape: shape = None, dtype: dtype = None, relative_byte_offset: prim = None",
     RUNS(rt_view, view), .flags = ALIASES},
    {"memory.ensure_zero_offset", "data: tensor", GIVES_OPERAND},
    // Values are released after their last use, whether or not they are killed.
    {"memory.kill_storage", "storage: value", RUNS(rt_nothing, nothing), .flags = IMPURE},
    {"memory.kill_tensor", "tensor: value", RUNS(rt_nothing, nothing), .flags = IMPURE},
    {"vm.kill_object", "obj: value", RUNS(rt_nothing, nothing), .flags = IMPURE},

    {"inspect.tensor_dtype_code", "tensor: tensor", RUNS(rt_dtype_code, U8)},
    {"inspect.tensor_dtype_bits", "tensor: tensor", RUNS(rt_dtype_bits, U8)},
    {"inspect.tensor_dtype_lanes", "tensor: tensor", RUNS(rt_dtype_lanes, U16)},
    {"inspect.tensor_ndim", "tensor: tensor", RUNS(rt_ndim, I32)},
    {"inspect.tensor_shape_i", AXIS, RUNS(rt_dim, I64)},
    {"inspect.tensor_stride_i", AXIS, RUNS(rt_stride, I64)},
    {"inspect.tensor_byte_offset", "tensor: tensor", RUNS(rt_offset, U64)},
    {"inspect.tensor_elem_offset", "tensor: tensor", RUNS(rt_offset, U64)},
};
const OpTable builtin_ops = {rows, COUNT(rows)};
