// Running an operator's definition: to find a call's type, and to replace the call.
#include "ir/core/tables.h"
#include "ir/op/define.h"

static Call open_call(Mod *m, Ref e) {
  const Op *op = op_of(e);
  return (Call){.c = m->c,
                .mod = m,
                .op = op,
                .signature = signature_of(m->c, op),
                .args = e->kid[CALL_ARGS]};
}

static bool type_suits(const Param *param, ParamKind kind, Ref type) {
  if (kind == P_TENSOR)
    return is_tensor(type) && (!param->accepts || !type->dtype || param->accepts(type->dtype));
  if (kind == P_SHAPE || kind == P_PRIM)
    return type->kind == (kind == P_SHAPE ? K_SHAPE_TYPE : K_PRIM_TYPE);
  if (kind != P_TENSORS && kind != P_PRIMS) return true;
  if (type->kind != K_TUPLE_TYPE) return false;
  EACH (field, type)
    if (!type_suits(param, kind == P_TENSORS ? P_TENSOR : P_PRIM, field)) return false;
  return true;
}

static void check_operands(const Call *k) {
  Ctx *c = k->c;
  if (k->args->n != k->signature->n) refuse(k, "it takes %d arguments", k->signature->n);
  Ref typical = NULL;
  EACH (given, k->args) {
    const Param *param = &k->signature->params[given_at];
    if (!is_operand(param) || given == NONE) continue;
    Ref type = type_of(c, given);
    if (!type_suits(param, param->kind, type))
      refuse(k, "'%s' must be %s, not %s", param->name, describe_param(param), show(c, type));
    if (param->kind != P_TENSOR) continue;
    if (param->size >= 0 && rank_of(type) >= 0 && rank_of(type) != param->size)
      refuse(k, "'%s' must have %d dimensions, not %d", param->name, param->size, rank_of(type));
    if (!k->op->scalar || (param->accepts && !param->accepts(F32) && !param->accepts(I32)))
      continue;
    if (typical) require_same_dtype(k, typical, given);
    typical = given;
  }
}

// ---- Lowering. ----

const char *kernel_name(const Op *op) {
  const char *dot = strrchr(op->name, '.');
  return dot ? dot + 1 : op->name;
}

static Ref lower_scalar(Call *k) {
  Ctx *c = k->c;
  Ref shape = empty_list(c);
  DType dtype = VOID;
  EACH (given, k->args) {
    if (given->kind != K_BUFFER) continue;
    shape = broadcast_shapes(k, shape, dims_of(given));
    if (!dtype || is_bool(dtype)) dtype = given->dtype;
  }
  Stage s = stage(k, kernel_name(k->op), shape);
  const char **names = NEW(c, const char *, k->args->n);
  Refs values = {0};
  EACH (given, k->args) {
    const Param *param = &k->signature->params[given_at];
    const bool converts = has_trait(given, SCALAR) && param->kind != P_BOOL;
    names[given_at] = param->name;
    PUSH(c, &values,
         given->kind == K_BUFFER ? load_broadcast(&s, given)
         : converts              ? cast(c, dtype, given)
                                 : given);
  }
  return yield(&s, formula(c, k->op->scalar, names, values.n, values.at));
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

Ref call_kernel(Builder *b, const char *name, Ref params, int n_outputs, Ref body, Ref operands) {
  Ctx *c = b->c;
  const int n_inputs = params->n - n_outputs;
  Ref outputs = list_slice(c, params, n_inputs, params->n), defined = definable_symbols(c, params);
  Refs scalars = {0}, types = {0};
  Map own = {0};
  EACH (sym, free_vars(c, new_kernel(c, params, NULL, body))) {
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
  Ref attrs = dict_set(c, empty_dict(c), "tirx.noalias", boolean(c, true));
  Ref kernel = substitute(c, new_kernel(c, params, attrs, body), &own);
  return CALL_OP(c, "call_tir", mod_share(b->mod, name, kernel),
                 list_join(c, operands, list_of(c, &scalars)), list_of(c, &types));
}

// ---- Making operands fit for a definition: literal tuples and shapes, and known dimensions. ----

static Ref spelled_out(const Call *k, Builder *b, const Param *param, Ref e) {
  Ctx *c = k->c;
  if (e == NONE || !is_operand(param) || (e->kind == K_GLOBAL)) return e;
  Ref type = type_of(c, e);
  if (type->kind == K_TUPLE_TYPE) {
    Refs fields = {0};
    for (int i = 0; i < type->n; i++) {
      Ref field = emit_item(b, e, i);
      PUSH(c, &fields, spelled_out(k, b, param, field));
    }
    return tuple(c, fields.n, fields.at);
  }
  if (type->kind != K_TENSOR_TYPE && type->kind != K_SHAPE_TYPE) return e;
  if (rank_of(type) < 0 && param->kind == P_TENSOR && param->size >= 0)
    e = emit(b, match_cast(c, e, tensor_type_ranked(c, type->dtype, param->size)), NULL);
  if (rank_of(e) < 0 || (is_tensor(e) && !type->dtype))
    refuse(k, "to be compiled, '%s' needs a known rank and dtype, but it is %s; use R.match_cast",
           param->name, show(c, type));
  e = emit_shaped(b, e);
  return is_tensor(e) ? e : shape_value(c, dims_of(e));
}

static void spell_out_operands(Call *k, Builder *b) {
  Refs args = {0};
  EACH (given, k->args)
    PUSH(k->c, &args, spelled_out(k, b, &k->signature->params[given_at], given));
  k->args = list_of(k->c, &args);
}

static Ref expand_call(Call *k, Builder *b) {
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
  if (!is_tensor(result)) return result;
  Ref check = emit(
      b, call_kernel(b, "check", LIST(c, done), 1, list_of(c, &k->checks), empty_list(c)), NULL);
  return CALL_OP(c, "relaxc.after", result, check);
}

static Ref emit_afresh(Builder *b, Ref e) {
  Ctx *c = b->c;
  Call k = open_call(b->mod, e);
  check_operands(&k);
  spell_out_operands(&k, b);
  if (k.op->expand) return emit_checks(&k, b, expand_call(&k, b));
  Lowering l = {.k = &k};
  Ref result = lower_call(&l);
  Refs body = k.checks;
  for (int i = 0; i < k.body.n; i++)
    if (k.body.at[i]->kind != K_ALLOC || refs_find(&l.params, k.body.at[i]->kid[ALLOC_BUFFER]) < 0)
      PUSH(c, &body, k.body.at[i]);
  Ref called = call_kernel(b, kernel_name(k.op), list_of(c, &l.params), l.n_outputs,
                           list_of(c, &body), list_of(c, &l.operands));
  if (result->kind != K_TUPLE || result->n != 1) return called;
  return TUPLE(c, emit(b, called, NULL));
}

Ref emit_definition(Builder *b, Ref e) {
  const Call k = open_call(b->mod, e);
  if (k.op->builtin) return e;
  if (!k.op->scalar && !k.op->lower && !k.op->expand)
    refuse(&k, "it can be read and typed, but not run");
  // An expansion may look at where its operands come from.
  return k.op->expand ? emit_afresh(b, e) : emit_reusing(b, e, emit_afresh);
}

// ---- Deriving a type. What an operand's type leaves open is filled in, and forgotten after. ----

typedef struct {
  Call k;
  int guessed_rank, n_guessed_ranks;
  DType guessed_dtype;
  bool guessed_a_dtype;
  Ref device, result;
} Derivation;

static Ref filled_in(Derivation *d, const Param *param, Ref type) {
  Ctx *c = d->k.c;
  if (type->kind == K_TUPLE_TYPE) {
    Refs fields = {0};
    EACH (field, type) PUSH(c, &fields, filled_in(d, param, field));
    return tuple_type(c, fields.n, fields.at);
  }
  if (type->kind != K_TENSOR_TYPE && type->kind != K_SHAPE_TYPE) return type;
  if (rank_of(type) < 0 && param->size < 0) {
    d->n_guessed_ranks++;
    type = with_i(c, with_kid(c, type, 0, NONE), d->guessed_rank);
  }
  if (type->kind == K_SHAPE_TYPE) return type;
  Ref device = type->kid[TENSOR_VDEVICE];
  if (device != NONE && d->device != NONE && device != d->device)
    refuse(&d->k, "the operands are on different devices; move one with R.to_vdevice");
  if (device != NONE) d->device = device;
  DType dtype = type->dtype;
  if (!dtype) {
    const DType options[] = {d->guessed_dtype, I64, BOOL};
    for (int i = COUNT(options) - 1; i >= 0; i--)
      if (!param->accepts || param->accepts(options[i])) dtype = options[i];
    d->guessed_a_dtype |= dtype == d->guessed_dtype;
  }
  return node(c, K_TENSOR_TYPE, dtype, type->i, REFS(type->kid[TENSOR_SHAPE], NONE));
}

static Ref forget_guesses(Ctx *c, Ref type, void *derivation) {
  const Derivation *d = derivation;
  if (type->kind == K_TUPLE_TYPE) return map_kids(c, type, forget_guesses, derivation);
  if (type->kind != K_TENSOR_TYPE) return type;
  const bool stated = has_arg(&d->k, "dtype") || has_arg(&d->k, "out_dtype");
  const bool guessed = d->guessed_a_dtype && type->dtype == d->guessed_dtype && !stated;
  const int rank = rank_of(type);
  Ref shape = rank < 0 || (d->k.vague && rank) ? NONE : type->kid[TENSOR_SHAPE];
  return node(c, K_TENSOR_TYPE, guessed ? VOID : type->dtype, rank, REFS(shape, d->device));
}

static Ref placeholder(Derivation *d, const Param *param, Ref given) {
  Ctx *c = d->k.c;
  if (given->kind == K_VAR) return new_var(c, param->name, filled_in(d, param, type_of(c, given)));
  if (given->kind != K_TUPLE) return given;
  Refs fields = {0};
  EACH (field, given) PUSH(c, &fields, placeholder(d, param, field));
  return tuple(c, fields.n, fields.at);
}

static void derive(Ctx *c, void *derivation) {
  Derivation *d = derivation;
  Call *k = &d->k;
  Refs args = {0};
  Map known = {0};
  EACH (var, used_vars(c, k->args)) map_put(c, &known, var, var);
  EACH (given, k->args) PUSH(c, &args, placeholder(d, &k->signature->params[given_at], given));
  k->args = list_of(c, &args);
  Builder b = begin_function(mod_open(c, NULL), NULL);
  k->mod = b.mod;
  spell_out_operands(k, &b);
  Ref type = infer(b.mod, k->op->expand ? expand_call(k, &b) : lower_call(&(Lowering){.k = k}));
  Map gone = {0};
  EACH (var, used_vars(c, type))
    if (!map_get(&known, var)) map_put(c, &gone, var, var);
  d->result = forget_guesses(c, forget_shapes(c, type, &gone), d);
}

static Ref forget_ranks(Ctx *c, Ref type, void *unused) {
  if (type->kind == K_TUPLE_TYPE) return map_kids(c, type, forget_ranks, unused);
  return is_tensor(type) ? with_i(c, with_kid(c, type, TENSOR_SHAPE, NONE), -1) : type;
}

// An unknown rank is tried at every value up to a little above those known. What holds for all
// that the operator accepts is the type.
static Ref derive_type(const Call *k) {
  Ctx *c = k->c;
  Derivation first = {.k = *k, .guessed_dtype = F32, .device = NONE};
  int top = 6;
  EACH (type, find_all(c, k->args, K_TENSOR_TYPE)) {
    if (type->dtype && !is_bool(type->dtype) && k->op->scalar) first.guessed_dtype = type->dtype;
    top = MAX(top, MIN(rank_of(type) + 2, MAX_RANK));
  }
  Ref common = NULL;
  int accepted = 0;
  bool doubtful = false;
  for (int rank = top; rank >= 0; rank--) {
    Derivation d = first;
    d.guessed_rank = rank;
    if (!protect(c, derive, &d)) {
      if (!d.n_guessed_ranks || c->out_of_memory || (!rank && !common)) fail_again(c);
      continue;
    }
    if (!d.n_guessed_ranks) return d.result;
    common = common ? common_type(c, common, d.result) : d.result;
    // A lone success proves little if it is the last tried, or if several ranks were made equal.
    doubtful = !accepted++ && (rank == top || d.n_guessed_ranks > 1);
  }
  return doubtful ? forget_ranks(c, common, NULL) : common;
}

static Ref as_type_key(Ctx *c, Ref e, void *unused) {
  if (e->kind == K_VAR) return e->kid[VAR_TYPE];
  return e->kind == K_LIST || e->kind == K_TUPLE ? map_kids(c, e, as_type_key, unused) : e;
}

Ref infer_op(Mod *m, Ref e) {
  Ctx *c = m->c;
  Call k = open_call(m, e);
  check_operands(&k);
  Ref type = k.op->infer ? k.op->infer(&k) : NULL;
  if (type) return type;
  Ref key = with_kid(c, e, CALL_ARGS, as_type_key(c, k.args, NULL));
  type = map_get(&c->tables->op_types, key);
  return type ? type : map_put(c, &c->tables->op_types, key, derive_type(&k));
}
