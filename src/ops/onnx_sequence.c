// ONNX's sequences and optionals. At run time a sequence is a tuple of any length.
#include "ops/ops.h"

static Ref infer_any(Call *k) { return any_type(k->c); }
static Ref infer_length(Call *k) { return shape_type_ranked(k->c, 1); }
static Ref infer_truth(Call *k) { return tensor_type(k->c, BOOL, empty_list(k->c)); }

static Ref infer_concat(Call *k) {
  const int rank = rank_of(arg(k, "empty"));
  if (arg_int(k, "axis") < 0 || arg_int(k, "axis") >= rank) refuse(k, "the axis is out of range");
  if (!has_arg(k, "dtype")) refuse(k, "a dtype is required");
  return tensor_type_ranked(k->c, arg_dtype(k, "dtype", VOID), arg_int(k, "any_rank") ? -1 : rank);
}

// A position may count from the end; None is the end itself.
static const Op rows[] = {
    {"relaxc.sequence_length", "sequence: value", .builtin = "rt_sequence_length",
     .infer = infer_length},
    {"relaxc.sequence_at", "sequence: value, position: prim", .builtin = "rt_sequence_at",
     .infer = infer_any, .flags = ALIASES},
    {"relaxc.sequence_insert", "sequence: value, x: tensor, position: prim = None",
     .builtin = "rt_sequence_insert", .infer = infer_any, .flags = ALIASES},
    {"relaxc.sequence_erase", "sequence: value, position: prim = None",
     .builtin = "rt_sequence_erase", .infer = infer_any, .flags = ALIASES},
    // `empty` is the shape of the result when the sequence has no tensors. Unless `any_rank` is
    // set, it gives the rank in any case.
    {"relaxc.sequence_concat",
     "sequence: value, axis: int, new_axis: bool, empty: shape, dtype: dtype, any_rank: bool = "
     "False",
     .builtin = "rt_sequence_concat", .infer = infer_concat},
    {"relaxc.has_value", "optional: value", .builtin = "rt_has_value", .infer = infer_truth},
};
const OpTable onnx_sequence_ops = {rows, COUNT(rows)};
