#include "passes/common/functions.h"

typedef struct {
  Ref only;            // a function's name, or NONE
  bool keep_training;  // the build's mode, which changes no meaning
  Map written;
} Options;

// (data - mean) / sqrt(variance + epsilon) * gamma + beta. The statistics are results too, and are
// the operands themselves only if `may_share`.
static Ref decompose_batch_norm(Builder *b, Ref value, bool may_share) {
  Ctx *c = b->c;
  Ref data = operand(value, 0), mean = operand(value, 3), variance = operand(value, 4);
  const int rank = rank_of(data);
  if (rank < 1 || !dtype_of(mean) || !dtype_of(variance)) return value;
  const int64_t axis = (call_arg(c, value, "axis")->i + rank) % rank;
  Refs others = {0};
  for (int i = 0; i < rank; i++)
    if (i != axis) PUSH(c, &others, i64(c, i));
  Ref axes = list_of(c, &others);
  Ref epsilon = scalar_constant(c, dtype_of(variance), number_of(call_arg(c, value, "epsilon")));
  Ref result = OP(b, "subtract", data, OP(b, "expand_dims", mean, axes));
  Ref spread = OP(b, "sqrt", OP(b, "add", OP(b, "expand_dims", variance, axes), epsilon));
  result = OP(b, "divide", result, spread);
  if (call_arg(c, value, "scale")->i)
    result = OP(b, "multiply", result, OP(b, "expand_dims", operand(value, 1), axes));
  if (call_arg(c, value, "center")->i)
    result = OP(b, "add", result, OP(b, "expand_dims", operand(value, 2), axes));
  if (!may_share) mean = emit_copy(b, mean), variance = emit_copy(b, variance);
  return TUPLE(c, result, mean, variance);
}

// The dimensions get names, through the host function that TVM uses.
static Ref decompose_tensor_to_shape(Builder *b, Ref value) {
  Ctx *c = b->c;
  Ref type = infer(b->mod, value),
      host = NODE(c, K_EXTERN, 0, str(c, "vm.builtin.tensor_to_shape"));
  if (rank_of(type) < 1) return value;
  Ref shape = OP(b, "call_pure_packed", host, operand(value, 0), KW(c, "ty_args", type));
  Refs dims = {0};
  for (int i = 0; i < rank_of(type); i++) PUSH(c, &dims, new_sym(c, "x", I64));
  Ref named = new_var(c, "y", shape_type(c, list_of(c, &dims)));
  emit_as(b, named, match_cast(c, shape, type_of(c, named)), b->dataflow ? DATAFLOW_OUTPUT : PLAIN);
  return shape_value(c, list_of(c, &dims));
}

// The spelled-out form has the operator's meaning only at inference, and not for narrow floats,
// which it would round, and might overflow, at each step.
static bool keeps_meaning(Ctx *c, Ref norm) {
  return !call_arg(c, norm, "training")->i && !is_narrow_float(dtype_of(operand(norm, 0)));
}

static Ref decompose(Builder *b, Ref binding, Ref value, void *arg) {
  const Options *options = arg;
  Ref parts = value;
  if (is_call(value, "nn.batch_norm") && (!options->keep_training || keeps_meaning(b->c, value)))
    parts = decompose_batch_norm(b, value, is_movable(b->mod, &options->written, binding));
  if (is_call(value, "tensor_to_shape") && !options->keep_training)
    parts = decompose_tensor_to_shape(b, value);
  if (parts == value) return value;
  Ref var = new_var(b->c, name_of(bound_var(binding)), infer(b->mod, parts));
  return emit_as(b, var, parts, (BindKind)binding->i);
}

static Ref decompose_within(Mod *m, Ref name, Ref func, void *arg) {
  const Options *options = arg;
  if (options->only != NONE && name != options->only) return func;
  return rewrite_function(m, func, decompose, arg);
}

static Ref run(Ctx *c, Ref module, Ref args) {
  Options options = {pass_arg(c, args, "func_name"), pass_arg(c, args, "keep_training")->i,
                     find_written(mod_open(c, module))};
  if (options.only != NONE) named_function(mod_open(c, module), options.only);
  return map_functions(c, module, decompose_within, &options);
}

const Pass decompose_ops_for_inference_pass = {
    "DecomposeOpsForInference", "func_name: str = None, keep_training: bool = False",
    "Spells out batch_norm with its moving statistics", run};
