// Reusing the kernel that was made for one call in the calls that are like it. A model repeats its
// layers, and making a kernel costs far more than calling one.
#include "ir/op/op.h"

typedef struct {
  Refs tensors;
  Map numbers;  // tensor -> its position in `tensors`, from 1
  bool unusual;
} Operands;

typedef struct {
  Map numbers;
  Ref call, kernel;
} Precedent;

// Replaces each tensor by its type and its number, which also tells which of them are the same.
static Ref outline_operands(Ctx *c, Ref e, void *operands) {
  Operands *o = operands;
  if (e->kind == K_LIST || e->kind == K_TUPLE) return map_kids(c, e, outline_operands, operands);
  if (e->kind != K_VAR && (e->kind != K_CONST || is_single_number(e))) return e;
  Ref type = type_of(c, e);
  o->unusual |= type->kind != K_TENSOR_TYPE || type->kid[TENSOR_SHAPE]->kind != K_LIST;
  if (!map_int(&o->numbers, e)) {
    PUSH(c, &o->tensors, e);
    map_put_int(c, &o->numbers, e, o->tensors.n);
  }
  return LIST(c, type, i64(c, map_int(&o->numbers, e)));
}

static Ref follow(Ctx *c, const Precedent *precedent, const Refs *tensors) {
  Refs operands = {0};
  EACH (old, operand(precedent->call, 1)) {
    const int64_t number = map_int(&precedent->numbers, old);
    PUSH(c, &operands, number ? tensors->at[number - 1] : old);
  }
  return with_arg(c, precedent->call, "args", tuple(c, operands.n, operands.at));
}

Ref emit_reusing(Builder *b, Ref call, Ref (*make)(Builder *, Ref)) {
  Ctx *c = b->c;
  const Arena mark = c->scratch;
  Operands o = {0};
  Ref key = with_kid(c, call, CALL_ARGS, outline_operands(c, call->kid[CALL_ARGS], &o));
  const Precedent *known = map_get(&b->mod->precedents, key);
  if (known && mod_get(b->mod, operand(known->call, 0)) == known->kernel) {
    Ref result = follow(c, known, &o.tensors);
    scratch_release(c, mark);
    return result;
  }
  const int emitted = b->bindings.n;
  Ref result = make(b, call);
  if (o.unusual || b->bindings.n != emitted || !is_call(result, "call_tir")) return result;
  Precedent *precedent = NEW(c, Precedent, 1);
  *precedent = (Precedent){o.numbers, result, mod_get(b->mod, operand(result, 0))};
  map_put(c, &b->mod->precedents, key, precedent);
  return result;
}
