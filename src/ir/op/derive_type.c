// Finding a call's type by running its definition on placeholders. What an operand's type leaves
// open is filled in, and forgotten after.
#include "ir/core/tables.h"
#include "ir/op/lower.h"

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
  if (rank_of(type) < 0 && operand_rank(&d->k, param) < 0) {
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
  Ref type = infer(b.mod, has_expansion(k) ? expand_call(k, &b) : lowered_result(k));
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
