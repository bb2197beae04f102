// batch_norm(conv(x, w) + bias) becomes conv(x, w * factor) + shift. The work on the weights stays
// in the module, for FoldConstant, HoistConstants or LiftTransformParams.
#include "analysis/constants.h"
#include "passes/clean/tidy.h"
#include "passes/common/functions.h"

typedef struct {
  Map written, stages, uses;
  Map values;  // the original bindings
  bool changed;
  bool fold_training;
} Folder;

// The value of a variable that has no other use; else NONE.
static Ref sole_value(const Folder *s, Ref var) {
  Ref value =
      map_int(&s->uses, var) == 1 && !map_get(&s->written, var) ? map_get(&s->values, var) : NULL;
  return value ? value : NONE;
}

static bool is_convolution(Ref value) {
  return is_call(value, "nn.conv1d") || is_call(value, "nn.conv2d") || is_call(value, "nn.conv3d");
}

// The position of an axis in a layout that has no split axes; else -1.
static int axis_named(Ref layout, char letter) {
  const char *text = str_of(layout), *at = strchr(text, letter);
  return at && !strpbrk(text, "0123456789") ? (int)(at - text) : -1;
}

static Ref along_axis(Builder *b, Ref vector, int axis, int rank) {
  Refs others = {0};
  for (int i = 0; i < rank; i++)
    if (i != axis) PUSH(b->c, &others, i64(b->c, i));
  return OP(b, "expand_dims", vector, list_of(b->c, &others));
}

static bool has_fixed_weights(const Folder *s, Ref norm, Ref conv, Ref bias) {
  const Ref weights[] = {operand(conv, 1), bias ? bias : operand(conv, 1),
                         operand(norm, 1), operand(norm, 2),
                         operand(norm, 3), operand(norm, 4)};
  const DType dtype = dtype_of(operand(norm, 0));
  for (int i = 0; i < COUNT(weights); i++)
    if (!is_known_ahead(&s->stages, weights[i]) || dtype_of(weights[i]) != dtype ||
        !dims_of(weights[i]) || map_get(&s->written, weights[i]))
      return false;
  // Narrow floats would round the scaled weights.
  return is_float(dtype) && !is_narrow_float(dtype) && !map_get(&s->written, operand(conv, 0));
}

// Right if the norm uses its moving statistics, runs along the convolution's output channels, and
// is the only user of the convolution and of the bias's sum; the bias does not enlarge the result;
// all weights have the result's dtype; and nothing writes to the operands, which are now read
// later. Groups do not matter, as each filter makes one channel. The sum is rounded differently.
static Ref fold(Builder *b, Ref binding, Ref value, void *arg) {
  Folder *s = arg;
  Ctx *c = b->c;
  if (!is_call(value, "nn.batch_norm")) return value;
  if (call_arg(c, value, "training")->i && !s->fold_training) return value;
  Ref conv = sole_value(s, operand(bound_value(binding), 0)), bias = NULL;
  if (is_call(conv, "add")) {
    bias = operand(conv, 1);
    conv = sole_value(s, operand(conv, 0));
  }
  if (!is_convolution(conv) || !has_fixed_weights(s, bound_value(binding), conv, bias))
    return value;
  conv = renamed(b, conv);
  Ref layout = call_arg(c, conv, "out_layout");
  const int channels = axis_named(layout == NONE ? call_arg(c, conv, "data_layout") : layout, 'C');
  const int filters = axis_named(call_arg(c, conv, "kernel_layout"), 'O');
  const int rank = rank_of(operand(value, 0));
  if (filters < 0 || infer(b->mod, conv) != type_of(c, operand(value, 0))) return value;
  if (rank < 1 || (call_arg(c, value, "axis")->i + rank) % rank != channels) return value;

  Ref mean = operand(value, 3), variance = operand(value, 4);
  const DType dtype = dtype_of(mean);
  Ref epsilon = scalar_constant(c, dtype, number_of(call_arg(c, value, "epsilon")));
  Ref gain = call_arg(c, value, "scale")->i ? operand(value, 1) : scalar_constant(c, dtype, 1);
  Ref factor = OP(b, "divide", gain, OP(b, "sqrt", OP(b, "add", variance, epsilon)));
  Ref weight = OP(b, "multiply", operand(conv, 1), along_axis(b, factor, filters, rank));
  Ref shift = OP(b, "multiply", mean, factor);
  shift = call_arg(c, value, "center")->i ? OP(b, "subtract", operand(value, 2), shift)
                                          : OP(b, "negative", shift);
  shift = along_axis(b, shift, channels, rank);
  if (bias)
    shift = OP(b, "add", shift,
               OP(b, "multiply", renamed(b, bias), along_axis(b, factor, channels, rank)));
  Ref result = OP(b, "add", emit(b, with_arg(c, conv, "weight", weight), NULL), shift);
  s->changed = true;
  if (!is_movable(b->mod, &s->written, binding))
    mean = emit_copy(b, mean), variance = emit_copy(b, variance);
  return emit(b, TUPLE(c, result, mean, variance), name_of(bound_var(binding)));
}

// Gives whether any function changed.
static bool fold_once(Mod *m, bool fold_training) {
  Ctx *c = m->c;
  const Map written = find_written(m);
  Refs changed = {0};
  EACH (name, relax_function_names(m)) {
    Ref func = mod_get(m, name);
    Folder s = {.written = written,
                .stages = find_stages(m, &written, func),
                .fold_training = fold_training};
    count_uses(c, func, &s.uses);
    EACH (binding, find_all(c, func, K_BIND))
      map_put(c, &s.values, bound_var(binding), bound_value(binding));
    func = rewrite_function(m, func, fold, &s);
    if (s.changed) mod_set(m, name, func);
    if (s.changed) PUSH(c, &changed, name);
  }
  tidy_functions(m, list_of(c, &changed));
  return changed.n > 0;
}

static Ref run(Ctx *c, Ref module, Ref args) {
  Mod *m = mod_open(c, module);
  // A norm that follows another meets the convolution in the next round.
  while (fold_once(m, pass_arg(c, args, "fold_training")->i)) continue;
  return mod_close(m);
}

const Pass fold_batchnorm_to_conv2d_pass = {
    "FoldBatchnormToConv2D", "fold_training: bool = False",
    "Merges an inference batch_norm into the convolution before it", run};
