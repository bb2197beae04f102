// RewriteDataflowReshape: a kernel that only copies its input becomes a reshape again or, for
// a build, a view of it.
#include "passes/fuse/fusion.h"
#include "passes/pass.h"

typedef struct {
  Map written, copies;
  bool to_views;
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
  if (!r->to_views && binding->i != DATAFLOW_LOCAL) return value;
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
  if (r->to_views) return CALL_OP(c, "relaxc.view", operands->kid[0], dims);
  // In a reshape, a 0 would stand for the operand's dimension.
  return list_find(dims, i64(c, 0)) < 0 ? CALL_OP(c, "reshape", operands->kid[0], dims) : value;
}

static Ref run(Ctx *c, Ref module, Ref args) {
  Reshapes reshapes = {.written = find_written(mod_open(c, module)),
                       .to_views = pass_arg(c, args, "to_views")->i};
  Ref after = rewrite_module(c, module, rewrite_copy, &reshapes);
  return reshapes.to_views ? drop_orphans(c, module, after) : after;
}

const Pass rewrite_dataflow_reshape_pass = {
    "RewriteDataflowReshape", "to_views: bool = False",
    "Turns kernels that only copy into reshapes, or into views", run};
