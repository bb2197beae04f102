// Every pass that can be asked for by name.
#include "driver/driver.h"
#include "ops/ops.h"
#include "passes/accepted.h"

// One row per pass: the name of its Pass. Keep them sorted.
#define PASSES(X)                           \
  X(adjust_matmul_order_pass)               \
  X(alter_op_impl_pass)                     \
  X(annotate_tir_op_pattern_pass)           \
  X(append_loss_pass)                       \
  X(attach_global_symbol_pass)              \
  X(bind_params_pass)                       \
  X(bind_symbolic_vars_pass)                \
  X(bundle_model_params_pass)               \
  X(call_tir_rewrite_pass)                  \
  X(canonicalize_bindings_pass)             \
  X(channels_last_pass)                     \
  X(form_quantized_products_pass)           \
  X(check_indices_pass)                     \
  X(combine_parallel_matmul_pass)           \
  X(convert_layout_pass)                    \
  X(convert_to_dataflow_pass)               \
  X(dataflow_use_inplace_calls_pass)        \
  X(dead_code_elimination_pass)             \
  X(decompose_ops_for_inference_pass)       \
  X(decompose_ops_for_training_pass)        \
  X(eliminate_common_subexpr_pass)          \
  X(expand_matmul_of_sum_pass)              \
  X(expand_ops_pass)                        \
  X(expand_tuple_arguments_pass)            \
  X(expose_kernels_pass)                    \
  X(fold_batchnorm_to_conv2d_pass)          \
  X(fold_constant_pass)                     \
  X(fuse_ops_by_pattern_pass)               \
  X(fuse_ops_pass)                          \
  X(fuse_tir_pass)                          \
  X(gradient_pass)                          \
  X(group_attention_pass)                   \
  X(hoist_constants_pass)                   \
  X(inline_private_functions_pass)          \
  X(insert_copies_pass)                     \
  X(lambda_lift_pass)                       \
  X(lazy_get_input_pass)                    \
  X(lazy_set_output_pass)                   \
  X(lazy_transform_params_pass)             \
  X(legalize_ops_pass)                      \
  X(lift_transform_params_pass)             \
  X(merge_composite_functions_pass)         \
  X(quantize_weights_pass)                  \
  X(realize_vdevice_pass)                   \
  X(remove_purity_checking_pass)            \
  X(remove_redundant_reshape_pass)          \
  X(remove_unused_outputs_pass)             \
  X(remove_unused_parameters_pass)          \
  X(reorder_permute_dims_after_concat_pass) \
  X(reorder_take_after_matmul_pass)         \
  X(rewrite_dataflow_reshape_pass)          \
  X(run_codegen_pass)                       \
  X(schedule_kernels_pass)                  \
  X(static_plan_block_memory_pass)          \
  X(tie_lookups_pass)                       \
  X(to_mixed_precision_pass)                \
  X(to_non_dataflow_pass)                   \
  X(topological_sort_pass)                  \
  X(update_param_type_pass)                 \
  X(update_vdevice_pass)                    \
  X(legalize_for_gpu_pass)                  \
  X(narrow_products_pass)                   \
  X(winograd_pass)

#define DECLARE_PASS(pass) extern const Pass pass;
#define LIST_PASS(pass) &(pass),
PASSES(DECLARE_PASS)
static const Pass *const passes[] = {PASSES(LIST_PASS)};

static const Pass *pass_at(int index) {
  return index < COUNT(passes) ? passes[index] : accepted_pass(index - COUNT(passes));
}

rx_entry rx_pass_at(int32_t index) {
  const Pass *pass = index >= 0 ? pass_at(index) : NULL;
  return pass ? (rx_entry){pass->name, pass->signature, pass->summary} : (rx_entry){0};
}

rx_entry rx_operator_at(int32_t index) {
  for (const OpTable *const *table = all_ops; *table && index >= 0; index -= (*table++)->n) {
    if (index >= (*table)->n) continue;
    const Op *op = &(*table)->rows[index];
    const char *how = op->lower ? "TensorIR" : op->expand ? "other operators" : "the runtime";
    return (rx_entry){op->name, op->signature, op->scalar ? op->scalar : how};
  }
  return (rx_entry){0};
}

const Pass *find_pass(Ctx *c, const char *name) {
  for (const AddedPass *added = c->added_passes; added; added = added->next)
    if (same(added->pass.name, name)) return &added->pass;
  Spelling spelling = {.word = name};
  for (int i = 0; pass_at(i); i++) {
    if (same(pass_at(i)->name, name)) return pass_at(i);
    consider_spelling(&spelling, pass_at(i)->name);
  }
  fail(c, "unknown pass '%s'%s", name, suggestion(c, &spelling));
}
