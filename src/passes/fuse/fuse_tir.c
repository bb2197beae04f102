// FuseTIR: each call of a Primitive function becomes a call of one kernel, which holds the loop
// nests of all the kernels that the function calls. Schedules decide how those are interleaved.
#include "passes/fuse/fusion.h"
#include "passes/pass.h"

#define OPERATORS "relaxc.operators"
enum { LONGEST_NAME = 53 };

typedef struct {
  Ctx *c;
  Mod *mod;
  Map buffers;  // tensor -> its buffer
  Refs inputs, operands, temps, body;
  Refs operators;
  int n_kernels;
  bool has_literals;
} Fusion;

static Ref buffer_for(Fusion *f, Ref tensor, Refs *role) {
  if (map_get(&f->buffers, tensor)) return map_get(&f->buffers, tensor);
  Ref buffer = new_buffer(f->c, role == &f->inputs ? "input" : "part", dtype_of(tensor),
                          dims_of(tensor), "global");
  PUSH(f->c, role, buffer);
  if (role == &f->inputs) PUSH(f->c, &f->operands, tensor);
  return map_put(f->c, &f->buffers, tensor, buffer);
}

static Ref put_literals(Ctx *c, Ref e, void *literals) {
  (void)c;
  Ref literal = e->kind == K_LOAD ? map_get(literals, e->kid[LOAD_BUFFER]) : NULL;
  return literal ? literal : e;
}

Ref operators_of(Ctx *c, const char *name, Ref kernel) {
  Ref stated = attr(kernel, OPERATORS);
  if (stated && stated->kind == K_LIST) return stated;
  size_t length = strlen(name);  // less the number that makes it unique
  while (length > 1 && strchr("0123456789_", name[length - 1])) length--;
  return LIST(c, str_sized(c, name, length));
}

static bool add_call(Fusion *f, Ref var, Ref call) {
  Ctx *c = f->c;
  if (!is_call(call, "call_tir") || !is_tensor(var)) return false;
  Ref kernel = mod_get(f->mod, operand(call, 0)), params = kernel->kid[KERNEL_PARAMS];
  Ref args = list_join(c, operand(call, 1), LIST(c, var));
  const Arena mark = c->scratch;
  const Nests nests = read_nests(c, kernel);
  const bool is_opaque = pattern_of(c, &nests) == PATTERN_OPAQUE;
  scratch_release(c, mark);
  if (is_opaque) return false;
  Map solved = {0}, literals = {0};
  solve_symbols(c, params, args, &solved);
  Map symbols = map_copy(c, &solved);
  EACH (param, params) {
    Ref given = args->kid[param_at];
    if (param->kind != K_BUFFER) continue;
    if (fits(c, type_of(c, given), substitute(c, type_of(c, param), &symbols)) != YES) return false;
    if (is_single_number(given))
      f->has_literals = map_put(c, &literals, param, constant_element(c, given, 0));
    else
      map_put(c, &solved, param, buffer_for(f, given, given == var ? &f->temps : &f->inputs));
  }
  Ref body = literals.n ? rewrite(c, kernel->kid[KERNEL_BODY], put_literals, &literals)
                        : kernel->kid[KERNEL_BODY];
  push_all(c, &f->body, clone_bound(c, body, &solved));
  push_all(c, &f->operators, operators_of(c, name_of(operand(call, 0)), kernel));
  f->n_kernels++;
  return true;
}

// NULL if the bindings are not all calls of kernels that can be fused, or if nothing would change.
static Ref fuse_bindings(Builder *b, Ref bindings, Ref result) {
  Ctx *c = b->c;
  Fusion f = {.c = c, .mod = b->mod};
  EACH (binding, bindings)
    if (!add_call(&f, bound_var(binding), bound_value(binding))) return NULL;
  Ref output = map_get(&f.buffers, result);
  if (!output || refs_find(&f.temps, output) < 0 || (f.n_kernels == 1 && !f.has_literals))
    return NULL;
  Refs body = {0};
  for (int i = 0; i < f.temps.n; i++)
    if (f.temps.at[i] != output) PUSH(c, &body, allocate(c, ALLOC_OF_BLOCK, f.temps.at[i]));
  push_all(c, &body, list_of(c, &f.body));
  PUSH(c, &f.inputs, output);
  Text name = {0};
  put(c, &name, "fused");
  for (int i = 0; i < f.operators.n && name.n < LONGEST_NAME; i++)
    if (f.operators.at[i]->kind == K_STR) put(c, &name, "_%s", str_of(f.operators.at[i]));
  Ref attrs = dict_set(c, empty_dict(c), OPERATORS, list_of(c, &f.operators));
  Ref fused =
      call_kernel(b, text_of(&name), new_kernel(c, list_of(c, &f.inputs), attrs, list_of(c, &body)),
                  1, list_of(c, &f.operands));
  return with_arg(c, fused, "out_ty", type_of(c, result));
}

static Ref fuse_callee(Builder *b, Ref call) {
  const int mark = b->bindings.n;
  Ref result = emit_inlined(b, mod_get(b->mod, call->kid[CALL_CALLEE]), call->kid[CALL_ARGS]);
  Ref fused = fuse_bindings(b, list(b->c, b->bindings.n - mark, b->bindings.at + mark), result);
  if (fused) b->bindings.n = mark;
  return fused ? fused : result;
}

static Ref fuse_call(Builder *b, Ref binding, Ref value, void *unused) {
  (void)binding, (void)unused;
  Ref callee = value->kind == K_CALL ? value->kid[CALL_CALLEE] : NONE;
  Ref func = callee->kind == K_GLOBAL ? mod_get(b->mod, callee) : NONE;
  const bool fuses = func->kind == K_FUNC && has_flag(func, "Primitive") &&
                     !attr(func, "Composite") && !attr(func, "Codegen");
  return fuses ? emit_reusing(b, value, fuse_callee) : value;
}

static Ref fuse_function(Mod *m, Ref name, Ref func, void *unused) {
  (void)name;
  return has_flag(func, "Primitive") ? func : rewrite_function(m, func, fuse_call, unused);
}

static Ref run(Ctx *c, Ref module, Ref args) {
  (void)args;
  return drop_orphans(c, module, map_functions(c, module, fuse_function, NULL));
}

const Pass fuse_tir_pass = {"FuseTIR", "", "Turns each Primitive function into one kernel", run};
