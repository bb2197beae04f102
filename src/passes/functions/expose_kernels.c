// ExposeKernels: a module of kernels alone gets a Relax function for each, so that it can be
// called.
#include "passes/functions/expose_kernels.h"

#include "passes/common/functions.h"

static bool can_be_called(Ref kernel) {
  bool has_buffer = false;
  EACH (param, kernel->kid[KERNEL_PARAMS]) {
    if (param->dtype == HANDLE || dtype_lanes(param->dtype) > 1) return false;
    has_buffer |= param->kind == K_BUFFER;
  }
  return has_buffer && !kernel->dtype;
}

static Ref relax_params(Ctx *c, Ref params) {
  Map symbols = {0};
  Refs converted = {0};
  EACH (param, params)
    if (param->kind == K_SYM)
      map_put(c, &symbols, param, new_var(c, name_of(param), prim_type(c, param->dtype)));
  EACH (param, params)
    EACH (size, param->kind == K_BUFFER ? definable_symbols(c, dims_of(param)) : NONE)
      if (!map_get(&symbols, size))
        map_put(c, &symbols, size, cast(c, size->dtype, new_sym(c, name_of(size), I64)));
  EACH (param, params) {
    Refs dims = {0};
    EACH (dim, param->kind == K_BUFFER ? dims_of(param) : NONE)
      PUSH(c, &dims, widen_index(c, substitute(c, dim, &symbols)));
    PUSH(c, &converted,
         param->kind == K_SYM
             ? map_get(&symbols, param)
             : new_var(c, name_of(param), tensor_type(c, param->dtype, list_of(c, &dims))));
  }
  return list_of(c, &converted);
}

// The set of the buffers that are stored to, or whose memory goes by another name too.
static Map outputs_of(Ctx *c, Ref kernel) {
  static const Kind writers[] = {K_STORE, K_ADDRESS, K_VIEW};
  Map outputs = {0};
  for (int i = 0; i < COUNT(writers); i++)
    EACH (writer, find_all(c, kernel->kid[KERNEL_BODY], writers[i]))
      add_to_set(c, &outputs, find_all(c, writer->kid[0], K_BUFFER));
  return outputs;
}

// The function takes all the kernel's parameters, and gives those that it has written to.
static void expose(Mod *m, Ref name, Ref kernel) {
  Ctx *c = m->c;
  Ref params = relax_params(c, kernel->kid[KERNEL_PARAMS]);
  const Map outputs = outputs_of(c, kernel);
  Refs indices = {0}, types = {0};
  EACH (param, kernel->kid[KERNEL_PARAMS]) {
    if (!map_get(&outputs, param)) continue;
    PUSH(c, &indices, i64(c, param_at));
    PUSH(c, &types, type_of(c, params->kid[param_at]));
  }
  Ref callee =
      mod_add(m, format(c, "%s_kernel", str_of(name)), with_attr(c, kernel, "global_symbol", NULL));
  Builder b = begin_function(m, params);
  Ref result = tuple(c, 0, NULL);
  if (indices.n)
    result = OP(&b, "call_tir_inplace", callee, tuple(c, params->n, params->kid),
                list_of(c, &indices), list_of(c, &types));
  else
    emit(&b, call(c, callee, params), "_");
  mod_set(m, name, end_function(&b, params, result, str_of(name)));
}

Ref expose_kernels(Ctx *c, Ref module) {
  Mod *m = mod_open(c, module);
  Ref functions = module->kid[MODULE_FUNCS];
  Map called = {0};
  EACH (function, functions) {
    if (function->kind == K_FUNC && is_public(function)) return module;
    EACH (callee, find_all(c, function, K_GLOBAL))
      map_put(c, &called, callee->kid[GLOBAL_NAME], callee);
  }
  const Pos pos = c->pos;
  for (int i = 0; i < functions->n; i += 2) {
    Ref name = functions->kid[i], kernel = functions->kid[i + 1];
    c->pos = kernel->pos;
    if (kernel->kind == K_KERNEL && is_public(kernel) && can_be_called(kernel) &&
        !map_get(&called, name))
      expose(m, name, kernel);
  }
  c->pos = pos;
  return mod_close(m);
}

static Ref run(Ctx *c, Ref module, Ref args) {
  (void)args;
  return expose_kernels(c, module);
}

const Pass expose_kernels_pass = {
    "ExposeKernels", "", "Makes the public kernels callable, if there is no public Relax function",
    run};
