// CallTIRRewrite: allocating a kernel's outputs, and calling it directly.
#include "analysis/flow.h"
#include "ir/tir/threads.h"
#include "passes/pass.h"

// Right if the kernel writes only its outputs, as call_tir promises. An operand that is written in
// place may be a constant, and is then copied, unless it was allocated here.
static Ref rewrite_call(Builder *b, Ref binding, Ref value, void *unused) {
  Ctx *c = b->c;
  (void)binding, (void)unused;
  if (value->kind == K_ITEM && value->kid[ITEM_TUPLE]->kind == K_TUPLE)
    return value->kid[ITEM_TUPLE]->kid[value->i];
  const bool inplace = is_call(value, "call_tir_inplace");
  if (!inplace && !is_call(value, "call_tir")) return value;
  Ref type = infer(b->mod, value), device = attr(mod_get(b->mod, operand(value, 0)), DEVICE);
  Refs args = {0}, outputs = {0};
  push_all(c, &args, call_arg(c, value, "args"));
  b->dataflow = false;
  EACH (output, type->kind == K_TUPLE_TYPE ? type : LIST(c, type)) {
    const int64_t index = inplace ? call_arg(c, value, "inplace_indices")->kid[output_at]->i : -1;
    if (index < 0) {
      Ref shape = output->kid[TENSOR_SHAPE];
      PUSH(c, &args,
           emit(b,
                CALL_OP(c, "builtin.alloc_tensor", shape, dtype_node(c, output->dtype), i64(c, 0),
                        device ? device : str(c, "global")),
                "alloc"));
    } else if (!is_call(value_of(b, args.at[index]), "builtin.alloc_tensor")) {
      args.at[index] = OP(b, "relaxc.writable", args.at[index]);
    }
    PUSH(c, &outputs, args.at[index < 0 ? args.n - 1 : index]);
  }
  emit(b, call(c, operand(value, 0), list_of(c, &args)), "_");
  return type->kind == K_TUPLE_TYPE ? tuple(c, outputs.n, outputs.at) : outputs.at[0];
}

static Ref run(Ctx *c, Ref module, Ref args) {
  (void)args;
  return rewrite_module(c, module, rewrite_call, NULL);
}

const Pass call_tir_rewrite_pass = {"CallTIRRewrite", "",
                                    "Allocates outputs explicitly and calls kernels directly", run};
