// Replacing an operator call by its definition.
#include "ir/op/lower.h"

#include "ir/op/define.h"

const char *kernel_name(const Op *op) {
  const char *dot = strrchr(op->name, '.');
  return dot ? dot + 1 : op->name;
}

// The row's formula, with operands that are buffers read at the point of `s`.
static Ref apply_formula(const Call *k, const Stage *s) {
  Ctx *c = k->c;
  const char **names = NEW(c, const char *, k->args->n);
  Refs values = {0};
  DType dtype = VOID;
  EACH (given, k->args) {
    const Param *param = &k->signature->params[given_at];
    Ref value = given->kind == K_BUFFER ? load_broadcast(s, given) : given;
    if (param->kind == P_TENSOR) {
      if (s && is_narrow_float(value->dtype) && !(k->op->flags & MOVES))
        value = cast(c, F32, value);
      if (!dtype || is_bool(dtype)) dtype = value->dtype;
    } else if (has_trait(given, SCALAR) && param->kind != P_BOOL) {
      value = cast(c, dtype, given);
    }
    names[given_at] = param->name;
    PUSH(c, &values, value);
  }
  return formula(c, k->op->scalar, names, values.n, values.at);
}

Ref result_for_scalars(const Call *k) {
  if (!k->op->scalar) return NULL;
  EACH (given, k->args)
    if (is_tensor(given)) return NULL;
  return apply_formula(k, NULL);
}

static Ref lower_scalar(Call *k) {
  Ref shape = empty_list(k->c);
  EACH (given, k->args)
    if (given->kind == K_BUFFER) shape = broadcast_shapes(k, shape, dims_of(given));
  Stage s = stage(k, kernel_name(k->op), shape);
  return yield(&s, apply_formula(k, &s));
}

static Ref converted(Call *k, Ref buffer, DType dtype) {
  Stage s = stage(k, name_of(buffer), dims_of(buffer));
  return yield(&s, cast(k->c, dtype, load(k->c, buffer, s.at)));
}

typedef struct {
  Call *k;
  Refs params, operands;
  int n_outputs;
  DType narrow;  // the first float operand's type, if it was widened
  bool saw_float;
} Lowering;

// A tensor becomes a buffer, and a tuple of them a tuple of buffers.
static Ref as_buffers(Lowering *l, Ref e, const char *name) {
  Ctx *c = l->k->c;
  if (e->kind == K_TUPLE) {
    Refs fields = {0};
    EACH (field, e) PUSH(c, &fields, as_buffers(l, field, name));
    return tuple(c, fields.n, fields.at);
  }
  if (!is_tensor(e)) return e;
  Ref buffer = new_buffer(c, name, dtype_of(e), dims_of(e), "global");
  PUSH(c, &l->params, buffer);
  PUSH(c, &l->operands, e);
  const bool widens = is_narrow_float(buffer->dtype) && !(l->k->op->flags & MOVES);
  if (widens && !l->saw_float) l->narrow = buffer->dtype;
  l->saw_float |= is_float(buffer->dtype);
  return widens ? converted(l->k, buffer, F32) : buffer;
}

// Runs the definition and gives its result; the outputs end l->params.
static Ref lower_call(Lowering *l) {
  Call *k = l->k;
  Ctx *c = k->c;
  Refs args = {0};
  EACH (given, k->args) PUSH(c, &args, as_buffers(l, given, k->signature->params[given_at].name));
  k->args = list_of(c, &args);
  Ref result = k->op->scalar ? lower_scalar(k) : k->op->lower(k);
  const DType wanted = arg_dtype(k, "out_dtype", arg_dtype(k, "dtype", l->narrow));
  const int n_inputs = l->params.n;
  EACH (buffer, result->kind == K_TUPLE ? result : LIST(c, result)) {
    const bool narrows = buffer->dtype == F32 && is_narrow_float(wanted);
    const bool copies = narrows || refs_find(&l->params, buffer) >= 0;
    PUSH(c, &l->params, copies ? converted(k, buffer, narrows ? wanted : buffer->dtype) : buffer);
  }
  l->n_outputs = l->params.n - n_inputs;
  if (result->kind == K_TUPLE) return tuple(c, l->n_outputs, l->params.at + n_inputs);
  return l->params.at[n_inputs];
}

Ref lowered_result(Call *k) { return lower_call(&(Lowering){.k = k}); }

Ref call_kernel(Builder *b, const char *name, Ref kernel, int n_outputs, Ref operands) {
  Ctx *c = b->c;
  Ref params = kernel->kid[KERNEL_PARAMS];
  const int n_inputs = params->n - n_outputs;
  Ref outputs = list_slice(c, params, n_inputs, params->n), defined = definable_symbols(c, params);
  Refs scalars = {0}, types = {0};
  Map own = {0};
  EACH (sym, free_vars(c, kernel)) {
    if (sym->kind != K_SYM)
      fail(c, "internal error: kernel '%s' uses '%s' from outside", name, name_of(sym));
    if (list_find(defined, sym) < 0) PUSH(c, &scalars, sym);
    map_put(c, &own, sym, fresh_copy(c, sym));
  }
  Ref devices = find_all(c, operands, K_VDEVICE);
  EACH (output, outputs)
    PUSH(c, &types,
         with_kid(c, type_of(c, output), TENSOR_VDEVICE, devices->n ? devices->kid[0] : NONE));
  params =
      list_join(c, list_join(c, list_slice(c, params, 0, n_inputs), list_of(c, &scalars)), outputs);
  kernel =
      with_attr(c, with_kid(c, kernel, KERNEL_PARAMS, params), "tirx.noalias", boolean(c, true));
  kernel = substitute(c, kernel, &own);
  return CALL_OP(c, "call_tir", mod_share(b->mod, name, kernel),
                 list_join(c, operands, list_of(c, &scalars)), list_of(c, &types));
}

bool has_expansion(const Call *k) {
  return k->op->expand && (!k->op->expands || k->op->expands(k));
}

bool is_expandable(Mod *m, Ref e) {
  const Call k = open_call(m, e);
  return has_expansion(&k);
}

Ref expand_call(Call *k, Builder *b) {
  const bool shaped = b->scope->shaped;
  b->scope->shaped = true;
  k->b = b;
  Ref result = k->op->expand(k);
  b->scope->shaped = shaped;
  return result;
}

// Has a kernel check the conditions on which an expansion relies.
static Ref emit_checks(Call *k, Builder *b, Ref result) {
  Ctx *c = k->c;
  if (!k->checks.n) return result;
  Ref done = new_buffer(c, "done", BOOL, empty_list(c), "global");
  PUSH(c, &k->checks, store(c, done, empty_list(c), boolean(c, true)));
  result = emit_atom(b, result);
  Ref check =
      emit(b,
           call_kernel(b, "check", new_kernel(c, LIST(c, done), NULL, list_of(c, &k->checks)), 1,
                       empty_list(c)),
           NULL);
  if (result->kind != K_TUPLE) return CALL_OP(c, "relaxc.after", result, check);
  Refs fields = {0};
  EACH (field, result) PUSH(c, &fields, OP(b, "relaxc.after", field, check));
  return tuple(c, fields.n, fields.at);
}

// Whether `e` is an operand of the call, perhaps under another name or type.
static bool is_passed_through(const Call *k, Ref e) {
  while (e && (e->kind == K_VAR || e->kind == K_CONST || e->kind == K_MATCH_CAST)) {
    if (mentions(k->c, k->args, e)) return true;
    e = e->kind == K_MATCH_CAST ? e->kid[MATCH_VALUE] : map_get(&k->b->scope->values, e);
  }
  return false;
}

Ref emit_copy(Builder *b, Ref tensor) {
  return OP(b, "astype", tensor, dtype_node(b->c, dtype_of(tensor)));
}

static Ref unshared(Ctx *c, Ref result, void *call) {
  const Call *k = call;
  if (result->kind == K_TUPLE) return map_kids(c, result, unshared, call);
  if (!is_passed_through(k, result)) return result;
  result = emit_atom(k->b, result);
  return is_tensor(result) ? emit_copy(k->b, result) : result;
}

Ref emit_expansion(Builder *b, Ref e, bool may_share) {
  Call k = open_call(b->mod, e);
  check_operands(&k);
  spell_out_operands(&k, b);
  Ref result = expand_call(&k, b);
  if (!may_share && !(k.op->flags & ALIASES)) result = unshared(b->c, result, &k);
  return emit_checks(&k, b, result);
}

static Ref emit_lowered(Builder *b, Ref e) {
  Ctx *c = b->c;
  Call k = open_call(b->mod, e);
  check_operands(&k);
  spell_out_operands(&k, b);

  Lowering l = {.k = &k};
  Ref result = lower_call(&l);
  Refs body = k.checks;
  for (int i = 0; i < k.body.n; i++)
    if (k.body.at[i]->kind != K_ALLOC || refs_find(&l.params, k.body.at[i]->kid[ALLOC_BUFFER]) < 0)
      PUSH(c, &body, k.body.at[i]);
  Ref called = call_kernel(b, kernel_name(k.op),
                           new_kernel(c, list_of(c, &l.params), NULL, list_of(c, &body)),
                           l.n_outputs, list_of(c, &l.operands));
  if (result->kind != K_TUPLE || result->n != 1) return called;
  return TUPLE(c, emit(b, called, NULL));
}

Ref emit_definition(Builder *b, Ref e) {
  const Call k = open_call(b->mod, e);
  if (k.op->builtin) return e;
  Ref scalar = result_for_scalars(&k);
  if (scalar) return scalar;
  if (!k.op->scalar && !k.op->lower && !k.op->expand)
    refuse(&k, "it can be read and typed, but not run");
  // An expansion may look at where its operands come from.
  return has_expansion(&k) ? emit_expansion(b, e, false) : emit_reusing(b, e, emit_lowered);
}
