// RewriteDataflowReshape: a kernel that only copies its input becomes a view of it.
#include "passes/fuse/fusion.h"
#include "passes/pass.h"

typedef struct {
  Map written, copies;
} Reshapes;

// Whether a call is known to pass the checks that its kernel makes of its arguments' shapes.
static bool surely_fits(Ctx *c, Ref params, Ref args) {
  Map solved = {0};
  solve_symbols(c, params, args, &solved);
  EACH (param, params)
    if (param->kind == K_BUFFER &&
        fits(c, type_of(c, args->kid[param_at]), substitute(c, type_of(c, param), &solved)) != YES)
      return false;
  return true;
}

// A view shares memory and checks nothing but its size. So neither tensor may be written to, and
// the kernel must copy all of its first operand, in order, with no check that could fail.
static Ref rewrite_copy(Builder *b, Ref binding, Ref value, void *reshapes) {
  Ctx *c = b->c;
  Reshapes *r = reshapes;
  Ref var = bound_var(binding);
  if (!is_call(value, "call_tir") || !is_tensor(var) || !is_movable(b->mod, &r->written, binding))
    return value;
  Ref kernel = mod_get(b->mod, operand(value, 0)), operands = operand(value, 1),
      dims = dims_of(infer(b->mod, value));
  if (!map_int(&r->copies, kernel)) {
    const Nests nests = read_nests(c, kernel);
    const bool copies = is_flat_copy(c, &nests) && !nests.checks.n &&
                        nests.nests.at[0].value->kid[LOAD_BUFFER] == nests.params->kid[0] &&
                        nests.nests.at[0].buffer == last_of(nests.params);
    map_put_int(c, &r->copies, kernel, copies ? 1 : -1);
  }
  if (map_int(&r->copies, kernel) < 0 || !operands->n || !dims || !dims_of(operands->kid[0]))
    return value;
  if (!surely_fits(c, kernel->kid[KERNEL_PARAMS], list_join(c, operands, LIST(c, renamed(b, var)))))
    return value;
  return CALL_OP(c, "relaxc.view", operands->kid[0], dims);
}

static Ref run(Ctx *c, Ref module, Ref args) {
  (void)args;
  Reshapes reshapes = {.written = find_written(mod_open(c, module))};
  return drop_orphans(c, module, rewrite_module(c, module, rewrite_copy, &reshapes));
}

const Pass rewrite_dataflow_reshape_pass = {"RewriteDataflowReshape", "",
                                            "Turns kernels that only reshape into views", run};
