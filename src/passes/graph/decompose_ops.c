// Norms spelled out in simpler operators, for inference or for training.
#include "ops/axes.h"
#include "passes/common/functions.h"

typedef struct {
  Ref only;            // a function's name, or NONE
  bool keep_training;  // the build's mode, which changes no meaning
  Map written;
  BindingHook decompose;
} Options;

static Ref batch_axes(Ctx *c, Ref norm) {
  const int rank = rank_of(operand(norm, 0));
  return axes_except(c, rank, INTS(c, (call_arg(c, norm, "axis")->i + rank) % rank));
}

// (data - mean) / sqrt(variance + epsilon) * gamma + beta. The statistics are results too, and are
// the operands themselves only if `may_share`.
static Ref decompose_batch_norm(Builder *b, Ref value, bool may_share) {
  Ctx *c = b->c;
  Ref data = operand(value, 0), mean = operand(value, 3), variance = operand(value, 4);
  const int rank = rank_of(data);
  if (rank < 1 || !dtype_of(mean) || !dtype_of(variance)) return value;
  Ref axes = batch_axes(c, value);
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

static Ref rebound(Builder *b, Ref binding, Ref value, Ref parts) {
  if (parts == value) return value;
  Ref var = new_var(b->c, name_of(bound_var(binding)), infer(b->mod, parts));
  return emit_as(b, var, parts, (BindKind)binding->i);
}

static Ref decompose(Builder *b, Ref binding, Ref value, void *arg) {
  const Options *options = arg;
  Ref parts = value;
  if (is_call(value, "nn.batch_norm") && (!options->keep_training || keeps_meaning(b->c, value)))
    parts = decompose_batch_norm(b, value, is_movable(b->mod, &options->written, binding));
  if (is_call(value, "tensor_to_shape") && !options->keep_training)
    parts = decompose_tensor_to_shape(b, value);
  return rebound(b, binding, value, parts);
}

// Normalizes by the batch's own statistics, and moves the stored ones toward those.
static Ref decompose_training_norm(Builder *b, Ref norm) {
  Ctx *c = b->c;
  static const char *const stored[] = {"moving_mean", "moving_var"};
  Ref data = operand(norm, 0), own = norm, axes = batch_axes(c, norm), results[3];
  for (int i = 0; i < COUNT(stored); i++)
    own = with_arg(c, own, stored[i], OP(b, i ? "variance" : "mean", data, axes));
  Ref normalized = emit(b, decompose_batch_norm(b, own, true), NULL);
  results[0] = emit(b, item(c, normalized, 0), NULL);
  const double momentum = number_of(call_arg(c, norm, "momentum"));
  for (int i = 0; i < COUNT(stored); i++) {
    Ref kept = OP(b, "multiply", scalar_constant(c, dtype_of(data), 1 - momentum),
                  call_arg(c, norm, stored[i]));
    Ref news = OP(b, "multiply", scalar_constant(c, dtype_of(data), momentum),
                  call_arg(c, own, stored[i]));
    results[1 + i] = OP(b, "add", kept, news);
  }
  return tuple(c, COUNT(results), results);
}

// Only over the last axes in order, against which gamma and beta broadcast.
static Ref decompose_layer_norm(Builder *b, Ref norm) {
  Ctx *c = b->c;
  Ref data = operand(norm, 0), axes = call_arg(c, norm, "axes"), keep = boolean(c, true);
  const int rank = rank_of(data);
  EACH (axis, axes)
    if ((axis->i + rank) % rank != rank - axes->n + axis_at) return norm;
  Ref epsilon = scalar_constant(c, dtype_of(data), number_of(call_arg(c, norm, "epsilon")));
  Ref result = OP(b, "subtract", data, OP(b, "mean", data, axes, keep));
  Ref spread = OP(b, "sqrt", OP(b, "add", OP(b, "variance", data, axes, keep), epsilon));
  result = CALL_OP(c, "divide", result, spread);
  if (call_arg(c, norm, "scale")->i)
    result = CALL_OP(c, "multiply", emit_atom(b, result), operand(norm, 1));
  if (call_arg(c, norm, "center")->i)
    result = CALL_OP(c, "add", emit_atom(b, result), operand(norm, 2));
  return result;
}

// Changes no meaning, and so leaves narrow floats alone.
static Ref decompose_for_training(Builder *b, Ref binding, Ref value, void *arg) {
  const bool layer = is_call(value, "nn.layer_norm");
  if (!layer && !is_call(value, "nn.batch_norm")) return value;
  Ref data = operand(value, 0);
  if (rank_of(data) < 1 || (dtype_of(data) != F32 && dtype_of(data) != F64)) return value;
  EACH (given, value->kid[CALL_ARGS])
    if (is_tensor(given) && dtype_of(given) != dtype_of(data)) return value;
  if (layer) return rebound(b, binding, value, decompose_layer_norm(b, value));
  if (!call_arg(b->c, value, "training")->i) return decompose(b, binding, value, arg);
  return rebound(b, binding, value, decompose_training_norm(b, value));
}

static Ref decompose_within(Mod *m, Ref name, Ref func, void *arg) {
  const Options *options = arg;
  if (options->only != NONE && name != options->only) return func;
  return rewrite_function(m, func, options->decompose, arg);
}

static Ref run(Ctx *c, Ref module, Ref args, bool keep_training, BindingHook hook) {
  Options options = {pass_arg(c, args, "func_name"), keep_training,
                     find_written(mod_open(c, module)), hook};
  if (options.only != NONE) named_function(mod_open(c, module), options.only);
  return map_functions(c, module, decompose_within, &options);
}

static Ref run_for_inference(Ctx *c, Ref module, Ref args) {
  return run(c, module, args, pass_arg(c, args, "keep_training")->i, decompose);
}

static Ref run_for_training(Ctx *c, Ref module, Ref args) {
  return run(c, module, args, true, decompose_for_training);
}

const Pass decompose_ops_for_training_pass = {
    "DecomposeOpsForTraining", "func_name: str = None",
    "Spells out batch_norm and layer_norm, with the batch's statistics", run_for_training};

const Pass decompose_ops_for_inference_pass = {
    "DecomposeOpsForInference", "func_name: str = None, keep_training: bool = False",
    "Spells out batch_norm with its moving statistics", run_for_inference};
