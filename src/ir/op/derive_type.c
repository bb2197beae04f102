// Finding a call's type by running its definition on placeholders. What an operand's type leaves
// open is filled in, and forgotten after.
#include "ir/core/tables.h"
#include "ir/op/lower.h"

// One run of the definition.
typedef struct {
  Call k;
  int guessed_rank, n_guessed_ranks;  // the tensors of one parameter count once
  DType guessed_dtype;
  Refs dtypes;              // what each unknown dtype became
  Refs holders, held_dims;  // the variables that hold operands' shapes, and what stands for each
  Ref device;
  Ref result, named;  // in `named`, a shape that one of the holders has is that variable
} Derivation;

// Every shape that one variable holds gets the same dimensions.
static Ref dims_held_by(Derivation *d, Ref holder, int rank) {
  Ctx *c = d->k.c;
  for (int i = 0; i < d->holders.n; i++)
    if (d->holders.at[i] == holder && d->held_dims.at[i]->n == rank) return d->held_dims.at[i];
  Refs dims = {0};
  for (int i = 0; i < rank; i++)
    PUSH(c, &dims, dims_of(holder) ? dims_of(holder)->kid[i] : new_sym(c, "d", I64));
  PUSH(c, &d->holders, holder);
  PUSH(c, &d->held_dims, list_of(c, &dims));
  return d->held_dims.at[d->held_dims.n - 1];
}

static DType guess_dtype(Derivation *d, const Param *param) {
  const DType options[] = {d->guessed_dtype, I64, BOOL};
  DType dtype = VOID;
  for (int i = 0; i < COUNT(options) && !dtype; i++)
    if (!param->accepts || param->accepts(options[i])) dtype = options[i];
  PUSH(d->k.c, &d->dtypes, dtype_node(d->k.c, dtype));
  return dtype;
}

// `e` is a variable or a type.
static Ref filled_in(Derivation *d, const Param *param, Ref e) {
  Ctx *c = d->k.c;
  Ref type = e->kind == K_VAR ? type_of(c, e) : e;
  if (type->kind == K_TUPLE_TYPE) {
    Refs fields = {0};
    EACH (field, type) PUSH(c, &fields, filled_in(d, param, field));
    return tuple_type(c, fields.n, fields.at);
  }
  if (type->kind != K_TENSOR_TYPE && type->kind != K_SHAPE_TYPE) return type;
  Ref holder = is_tensor(type) ? type->kid[TENSOR_SHAPE] : e, dims = dims_of(type);
  int rank = rank_of(type) < 0 ? operand_rank(&d->k, param) : rank_of(type);
  if (rank < 0) {
    d->n_guessed_ranks++;
    rank = d->guessed_rank;
  }
  if (holder->kind == K_VAR) dims = dims_held_by(d, holder, rank);
  if (!is_tensor(type)) return dims ? shape_type(c, dims) : shape_type_ranked(c, rank);
  Ref device = type->kid[TENSOR_VDEVICE];
  if (device != NONE && d->device != NONE && device != d->device)
    refuse(&d->k, "the operands are on different devices; move one with R.to_vdevice");
  if (device != NONE) d->device = device;
  const DType dtype = type->dtype ? type->dtype : guess_dtype(d, param);
  return node(c, K_TENSOR_TYPE, dtype, rank, REFS(dims ? dims : NONE, NONE));
}

static Ref placeholder(Derivation *d, const Param *param, Ref given) {
  Ctx *c = d->k.c;
  if (given->kind == K_VAR) return new_var(c, param->name, filled_in(d, param, given));
  if (given->kind != K_TUPLE) return given;
  Refs fields = {0};
  EACH (field, given) PUSH(c, &fields, placeholder(d, param, field));
  return tuple(c, fields.n, fields.at);
}

// Puts the tensors that have no device on `device`.
static Ref placed_on(Ctx *c, Ref type, void *device) {
  if (type->kind == K_TUPLE_TYPE) return map_kids(c, type, placed_on, device);
  const bool unplaced = is_tensor(type) && type->kid[TENSOR_VDEVICE] == NONE;
  return unplaced ? with_kid(c, type, TENSOR_VDEVICE, device) : type;
}

static Ref forget_dims(Ctx *c, Ref type, void *unused) {
  if (type->kind == K_TUPLE_TYPE) return map_kids(c, type, forget_dims, unused);
  return is_tensor(type) ? tensor_type_ranked(c, type->dtype, rank_of(type)) : type;
}

static Ref name_shapes(Ctx *c, Ref type, void *derivation) {
  const Derivation *d = derivation;
  if (type->kind == K_TUPLE_TYPE) return map_kids(c, type, name_shapes, derivation);
  for (int i = 0; is_tensor(type) && dims_of(type) && i < d->holders.n; i++)
    if (shapes_equal(c, dims_of(type), d->held_dims.at[i]) == YES)
      return with_kid(c, with_i(c, type, rank_of(d->holders.at[i])), TENSOR_SHAPE,
                      d->holders.at[i]);
  return type;
}

static void derive(Ctx *c, void *derivation) {
  Derivation *d = derivation;
  Call *k = &d->k;
  Refs args = {0};
  Map known = {0};
  EACH (var, used_vars(c, k->args)) map_put(c, &known, var, var);
  EACH (given, k->args) {
    const int before = d->n_guessed_ranks;
    PUSH(c, &args, placeholder(d, &k->signature->params[given_at], given));
    d->n_guessed_ranks = MIN(d->n_guessed_ranks, before + 1);
  }
  k->args = list_of(c, &args);
  if (d->dtypes.n) check_operands(k);
  Builder b = begin_function(mod_open(c, NULL), NULL);
  k->mod = b.mod;
  spell_out_operands(k, &b);
  Ref type = infer(b.mod, has_expansion(k) ? expand_call(k, &b) : lowered_result(k));
  type = placed_on(c, k->vague ? forget_dims(c, type, NULL) : type, (void *)d->device);
  Map gone = {0};
  EACH (var, used_vars(c, type))
    if (!map_get(&known, var)) map_put(c, &gone, var, var);
  d->result = forget_shapes(c, type, &gone);
  d->named = forget_shapes(c, name_shapes(c, type, d), &gone);
}

static Ref forget_ranks(Ctx *c, Ref type, void *unused) {
  if (type->kind == K_TUPLE_TYPE) return map_kids(c, type, forget_ranks, unused);
  return is_tensor(type) ? with_i(c, with_kid(c, type, TENSOR_SHAPE, NONE), -1) : type;
}

// An unknown rank is tried at every value up to a little above those known. What holds for all
// that the operator accepts is the result.
static void derive_over_ranks(Ctx *c, void *derivation) {
  Derivation *all = derivation;
  int top = 6;
  EACH (type, find_all(c, all->k.args, K_TENSOR_TYPE))
    top = MAX(top, MIN(rank_of(type) + 2, MAX_RANK));
  Ref common = NULL, named = NULL;
  bool doubtful = false;
  for (int rank = top; rank >= 0; rank--) {
    Derivation d = {
        .k = all->k, .guessed_rank = rank, .guessed_dtype = all->guessed_dtype, .device = NONE};
    const bool accepted = protect(c, derive, &d);
    all->dtypes = d.dtypes;
    if (!accepted) {
      if (!d.n_guessed_ranks || c->out_of_memory || (!rank && !common)) fail_again(c);
      continue;
    }
    // A lone success proves little if it is the last tried, or if several ranks were made equal.
    doubtful = !common && d.n_guessed_ranks && (rank == top || d.n_guessed_ranks > 1);
    common = common ? common_type(c, common, d.result) : d.result;
    named = named ? common_type(c, named, d.named) : d.named;
    if (!d.n_guessed_ranks) break;
  }
  all->result = doubtful                        ? forget_ranks(c, common, NULL)
                : fits(c, named, common) == YES ? named
                                                : common;
}

static Ref forget_dtype(Ctx *c, Ref type, void *dtype) {
  if (type->kind == K_TUPLE_TYPE) return map_kids(c, type, forget_dtype, dtype);
  if (!is_tensor(type) || type->dtype != *(DType *)dtype) return type;
  return node(c, K_TENSOR_TYPE, VOID, type->i, type->n, type->kid);
}

// Those of the other operands come first, since an operator often wants them to agree.
static Refs dtypes_to_try(const Call *k) {
  static const DType usual[] = {F32, F64, I64, I32};
  Refs dtypes = {0};
  EACH (type, find_all(k->c, k->args, K_TENSOR_TYPE))
    if (type->dtype) PUSH(k->c, &dtypes, dtype_node(k->c, type->dtype));
  for (int i = 0; i < COUNT(usual); i++) PUSH(k->c, &dtypes, dtype_node(k->c, usual[i]));
  return dtypes;
}

// An unknown dtype is tried until the operator has accepted two. What they agree on is the type.
static Ref derive_over_dtypes(const Call *k) {
  Ctx *c = k->c;
  const Refs options = dtypes_to_try(k);
  Derivation first = {0}, refused = {0};
  for (int i = 0; i < options.n; i++) {
    if (refs_find(&options, options.at[i]) < i) continue;
    Derivation d = {.k = *k, .guessed_dtype = options.at[i]->dtype};
    if (!protect(c, derive_over_ranks, &d)) {
      if (!d.dtypes.n || c->out_of_memory) fail_again(c);
      // A fault that the guess did not cause is the one to report.
      const bool guessed_all = refs_find(&d.dtypes, dtype_node(c, VOID)) < 0;
      if (!i || (guessed_all && !c->wrong_type)) refused = d;
    } else if (!d.dtypes.n) {
      return d.result;
    } else if (!first.result) {
      first = d;
    } else if (list_of(c, &d.dtypes) != list_of(c, &first.dtypes)) {
      return common_type(c, first.result, d.result);
    }
  }
  if (!first.result) derive_over_ranks(c, &refused);
  // The other operands force the guess. As in TVM, a result that takes it stays unknown.
  const bool taken = refs_find(&first.dtypes, dtype_node(c, first.guessed_dtype)) >= 0;
  const bool stated = has_arg(k, "dtype") || has_arg(k, "out_dtype");
  return taken && !stated ? forget_dtype(c, first.result, &first.guessed_dtype) : first.result;
}

// A variable that holds a shape stays, since the type may name it.
static Ref as_type_key(Ctx *c, Ref e, void *unused) {
  if (e->kind == K_VAR && e->kid[VAR_TYPE]->kind != K_SHAPE_TYPE) return e->kid[VAR_TYPE];
  return e->kind == K_LIST || e->kind == K_TUPLE ? map_kids(c, e, as_type_key, unused) : e;
}

Ref derived_type(const Call *k) {
  Ctx *c = k->c;
  Ref key = call(c, node(c, K_OP, VOID, (intptr_t)k->op, 0, NULL), as_type_key(c, k->args, NULL));
  Ref type = map_get(&c->tables->op_types, key);
  return type ? type : map_put(c, &c->tables->op_types, key, derive_over_dtypes(k));
}

// The device that a kernel for this call would run on; NONE if no operand has one.
static Ref device_of_operands(const Call *k) {
  EACH (given, k->args) {
    if (k->signature->params[given_at].kind != P_TENSOR || !is_tensor(given)) continue;
    Ref device = type_of(k->c, given)->kid[TENSOR_VDEVICE];
    if (device != NONE) return device;
  }
  return NONE;
}

Ref infer_op(Mod *m, Ref e) {
  Call k = open_call(m, e);
  check_operands(&k);
  Ref scalar = result_for_scalars(&k);
  if (scalar) return type_of(m->c, scalar);
  Ref type = k.op->infer ? k.op->infer(&k) : NULL;
  if (!type) return derived_type(&k);
  return k.op->builtin ? type : placed_on(m->c, type, (void *)device_of_operands(&k));
}
