// CallTIRRewrite: allocating a kernel's outputs, and calling it directly.
#include "analysis/calls.h"
#include "analysis/donation.h"
#include "ir/tir/threads.h"
#include "passes/pass.h"

typedef struct {
  bool for_build;
  Map given;     // the set of parameters that only callers outside the module give
  Map replaced;  // see find_replaced_inputs()
} Rewriter;

static Ref allocate_output(Builder *b, Ref type, Ref scope, Refs *args) {
  Ctx *c = b->c;
  if (type->kind == K_TUPLE_TYPE) {
    Refs fields = {0};
    EACH (field, type) PUSH(c, &fields, allocate_output(b, field, scope, args));
    return tuple(c, fields.n, fields.at);
  }
  Ref allocation = CALL_OP(c, "builtin.alloc_tensor", type->kid[TENSOR_SHAPE],
                           dtype_node(c, type->dtype), i64(c, 0), scope ? scope : str(c, "global"));
  PUSH(c, args, emit(b, allocation, "alloc"));
  return args->at[args->n - 1];
}

// An operand that is written in place may be a constant, and is then copied. A built model's caller
// can pass back a constant that it was given.
static Ref writable(Builder *b, const Rewriter *s, Ref tensor) {
  if (is_call(value_of(b, tensor), "builtin.alloc_tensor")) return tensor;
  return !s->for_build && map_get(&s->given, tensor) ? tensor : OP(b, "relaxc.writable", tensor);
}

static Ref allocate_over(Builder *b, Ref type, Ref input, Refs *args) {
  Ctx *c = b->c;
  Ref allocation = CALL_OP(c, "relaxc.alloc_over", type->kid[TENSOR_SHAPE],
                           dtype_node(c, type->dtype), i64(c, 0), str(c, "global"), input);
  PUSH(c, args, emit(b, allocation, "alloc"));
  return args->at[args->n - 1];
}

static Ref call_kernel_directly(Builder *b, const Rewriter *s, Ref var, Ref value) {
  Ctx *c = b->c;
  const bool inplace = is_call(value, "call_tir_inplace");
  Ref type = infer(b->mod, value), kernel = mod_get(b->mod, operand(value, 0));
  Refs args = {0}, outputs = {0};
  push_all(c, &args, call_arg(c, value, "args"));
  EACH (output, type->kind == K_TUPLE_TYPE ? type : LIST(c, type)) {
    const int64_t index = inplace ? call_arg(c, value, "inplace_indices")->kid[output_at]->i : -1;
    if (index >= 0) args.at[index] = writable(b, s, args.at[index]);
    PUSH(c, &outputs,
         index >= 0 ? args.at[index]
         : map_get(&s->replaced, var)
             ? allocate_over(b, output, args.at[attr(kernel, MAY_OVERWRITE)->i], &args)
             : allocate_output(b, output, attr(kernel, DEVICE), &args));
  }
  emit(b, call(c, operand(value, 0), list_of(c, &args)), "_");
  return type->kind == K_TUPLE_TYPE ? tuple(c, outputs.n, outputs.at) : outputs.at[0];
}

static Ref call_host_directly(Builder *b, Ref value) {
  Ctx *c = b->c;
  Refs args = {0};
  push_all(c, &args, call_arg(c, value, "args"));
  Ref result = allocate_output(b, infer(b->mod, value), NULL, &args);
  emit(b, CALL_OP(c, "call_packed", operand(value, 0), KW(c, "args", list_of(c, &args))), "_");
  return result;
}

// Right if the callee writes only its outputs, as call_tir promises.
static Ref rewrite_call(Builder *b, Ref binding, Ref value, void *arg) {
  const Rewriter *s = arg;
  if (value->kind == K_ITEM && value->kid[ITEM_TUPLE]->kind == K_TUPLE)
    return value->kid[ITEM_TUPLE]->kid[value->i];
  const bool to_host = !s->for_build && is_call(value, "call_dps_packed");
  if (!to_host && !is_call(value, "call_tir_inplace") && !is_call(value, "call_tir")) return value;
  b->dataflow = false;
  Ref result = to_host ? call_host_directly(b, value)
                       : call_kernel_directly(b, s, bound_var(binding), value);
  return s->for_build ? result : emit(b, result, name_of(bound_var(binding)));
}

static Ref run(Ctx *c, Ref module, Ref args) {
  Rewriter s = {.for_build = pass_arg(c, args, "for_build")->i};
  Mod *m = mod_open(c, module);
  Map called = {0};
  add_to_set(c, &called, find_all(c, module, K_GLOBAL));
  EACH (name, relax_function_names(m))
    if (!map_get(&called, global(c, str_of(name)))) {
      add_to_set(c, &s.given, mod_get(m, name)->kid[FUNC_PARAMS]);
      if (s.for_build) find_replaced_inputs(m, mod_get(m, name), &s.replaced);
    }
  return rewrite_module(c, module, rewrite_call, &s);
}

const Pass call_tir_rewrite_pass = {"CallTIRRewrite", "for_build: bool = False",
                                    "Allocates outputs explicitly and calls kernels directly", run};
