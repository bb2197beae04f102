// Kernels from stages, for tensor expressions. A stage is a list of statements that fill a buffer.
#include "api/functions/functions.h"
#include "ir/op/define.h"

static Ref buffer_like(Ctx *c, const char *name, Ref tensor) {
  if (!is_tensor(tensor) || !dims_of(tensor) || !dtype_of(tensor))
    fail(c, "a tensor expression needs a known shape and dtype, not %s", show(c, tensor));
  return new_buffer(c, name, dtype_of(tensor), dims_of(tensor), "global");
}

NODE_FUNCTION(buffer) { return buffer_like(c, str_of(a[0]), a[1]); }
NODE_FUNCTION(element) { return load(c, a[0], a[1]); }

NODE_FUNCTION(loop_nest) {
  const Ref output = a[0], variables = a[1], extents = list_join(c, dims_of(output), a[2]);
  if (variables->n != extents->n) fail(c, "a stage needs one variable for each of its loops");
  const Ref at = list_slice(c, variables, 0, rank_of(output));
  const Ref init = a[3] == NONE ? NONE : store(c, output, at, a[3]);
  return LIST(c, block_nest(c, name_of(output), variables, shape_value(c, extents)->kid[SHAPE_DIMS],
                            at->n, NONE, init, store(c, output, at, a[4])));
}

typedef struct {
  Mod *mod;
  Map parts;  // a variable -> its buffer, or a list of them
  Refs body;
} Inliner;

// Gives the buffers that the kernel's body, which is added to the stage, now writes.
static Ref inline_kernel(Ctx *c, Inliner *in, Ref call, Ref type, const char *name) {
  const Ref kernel = mod_get(in->mod, operand(call, 0)), params = kernel->kid[KERNEL_PARAMS];
  Refs args = {0};
  EACH (given, operand(call, 1)) {
    if (is_tensor(given) && !map_get(&in->parts, given))
      fail(c, "%s cannot be part of a tensor expression", show(c, given));
    PUSH(c, &args, is_tensor(given) ? map_get(&in->parts, given) : given);
  }
  const int n_inputs = args.n;
  EACH (output, is_tensor(type) ? LIST(c, type) : type)
    PUSH(c, &args, buffer_like(c, name, output));
  Map solved = {0};
  solve_symbols(c, params, list_of(c, &args), &solved);
  EACH (param, params)
    if (param->kind == K_BUFFER) map_put(c, &solved, param, args.at[param_at]);
  push_all(c, &in->body, clone_bound(c, kernel->kid[KERNEL_BODY], &solved));
  return is_tensor(type) ? args.at[n_inputs] : list(c, args.n - n_inputs, args.at + n_inputs);
}

static Ref part_for(Ctx *c, Ref value, void *inliner) {
  const Inliner *in = inliner;
  if (value->kind == K_TUPLE) return map_kids(c, list(c, value->n, value->kid), part_for, inliner);
  if (is_call(value, "relaxc.after")) return part_for(c, operand(value, 0), inliner);
  if (value->kind == K_ITEM) return part_for(c, value->kid[ITEM_TUPLE], inliner)->kid[value->i];
  if (!map_get(&in->parts, value))
    fail(c, "%s cannot be part of a tensor expression", show(c, value));
  return map_get(&in->parts, value);
}

NODE_FUNCTION(operator_stage) {
  const Ref call = a[0], tensors = a[1], buffers = a[2];
  if (!op_of(call) || tensors->n != buffers->n)
    fail(c, "expected an operator's call, and a buffer for each of its tensors");
  Mod *m = mod_open(c, NULL);
  const Ref params = list_join(c, find_all(c, call, K_SYM), tensors);
  Builder b = begin_function(m, params);
  mod_set(m, str(c, "<stage>"), end_function(&b, params, emit_nested(&b, call), "<stage>"));
  verify(c, mod_close(m));
  const Options options = parse_options(c, NULL);
  Inliner in = {.mod = mod_open(c, apply_spelling(c, mod_close(m), "LegalizeOps", NULL, &options))};
  EACH (tensor, tensors) {
    if (fits(c, type_of(c, buffers->kid[tensor_at]), type_of(c, tensor)) != YES)
      fail(c, "'%s' and its buffer differ in type", name_of(tensor));
    map_put(c, &in.parts, tensor, buffers->kid[tensor_at]);
  }
  const Ref func = mod_get(in.mod, str(c, "<stage>"));
  EACH (binding, bindings_of(func)) {
    const Ref var = bound_var(binding), value = bound_value(binding);
    map_put(c, &in.parts, var,
            is_call(value, "call_tir")
                ? inline_kernel(c, &in, value, type_of(c, var), kernel_name(op_of(call)))
                : part_for(c, value, &in));
  }
  return LIST(c, list_of(c, &in.body), part_for(c, result_of(func), &in));
}

NODE_FUNCTION(kernel) {
  EACH (param, a[0])
    if (param->kind == K_VAR) fail(c, "a kernel takes buffers and scalars, not %s", show(c, param));
  Refs body = {0};
  EACH (var, free_vars(c, a[1]))
    if (var->kind == K_BUFFER && list_find(a[0], var) < 0)
      PUSH(c, &body, allocate(c, ALLOC_OF_BLOCK, var));
  push_all(c, &body, a[1]);
  return with_attr(c, new_kernel(c, a[0], NULL, list_of(c, &body)), "tirx.noalias",
                   boolean(c, true));
}

NODE_FUNCTION(kernel_call) {
  const Ref params = a[0]->kid[KERNEL_PARAMS];
  if (a[1]->n >= params->n || misfit(params, LIST_OF(A(BUFFER))))
    fail(c, "the kernel must take a buffer for each operand, and then its outputs");
  Builder b = begin_function(mod_open(c, NULL), NULL);
  const Ref call = call_kernel(&b, "kernel", a[0], params->n - a[1]->n, a[1]);
  return LIST(c, mod_get(b.mod, operand(call, 0)), call);
}

const NodeFunction stage_functions[] = {
    {"buffer",
     "name, type",
     "A new buffer with a tensor type's shape and dtype",
     buffer,
     {A(STR), A(TENSOR_TYPE)}},
    {"element", "buffer, indices", "A load", element, {A(BUFFER), LIST_OF(SCALAR)}},
    {"loop_nest",
     "output, variables, reduced_extents, initial, value",
     "A stage that stores the value at each point; the last variables are those of a reduction",
     loop_nest,
     {A(BUFFER), LIST_OF(A(SYM)), LIST_OF(SCALAR), SCALAR | OR_NONE, SCALAR}},
    {"operator_stage",
     "call, tensors, buffers",
     "An operator's definition as a stage, and the buffer or buffers that it fills",
     operator_stage,
     {A(CALL), LIST_OF(A(VAR)), LIST_OF(A(BUFFER))}},
    {"kernel",
     "parameters, statements",
     "A kernel, which allocates the buffers that it is not given",
     kernel,
     {LIST_OF(VARIABLE), BODY}},
    {"kernel_call",
     "kernel, operands",
     "The kernel with its other symbols as parameters, and a call_tir of it as \"kernel\"",
     kernel_call,
     {A(KERNEL), LIST_OF(VALUE)}},
    {0},
};
