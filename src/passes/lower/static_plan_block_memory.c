// StaticPlanBlockMemory: one workspace, on each device, for the tensors that only kernels see.
//
// The workspace is a row of slots. Tensors whose lives do not overlap share a slot, which is as
// large as its largest tenant, so the plan holds for every value of the symbols.
#include "analysis/flow.h"
#include "passes/pass.h"

enum { ALIGNMENT = 64, MAX_SIZES_PER_SLOT = 6, MAX_CANDIDATES = 64 };

typedef struct {
  Refs sizes;  // of its tenants, but for those known to be smaller than another
  int64_t typical;
} Slot;
typedef VEC(Slot) Slots;

// For each binding, the position of the last kernel that sees its memory; -1 if anything else does.
static int *find_lives(Mod *m, const Flow *flow) {
  int *until = NEW(m->c, int, flow->n);
  for (int i = flow->n - 1; i >= 0; i--) {
    until[i] = i;
    for (int u = 0; u < flow->users[i].n && until[i] >= 0; u++) {
      const int user = flow->users[i].at[u];
      Ref value = user < flow->n ? bound_value(flow->binding[user]) : NONE;
      Ref callee = value->kind == K_CALL ? value->kid[CALL_CALLEE] : NONE;
      const bool kernel = callee->kind == K_GLOBAL && mod_get(m, callee)->kind == K_KERNEL;
      const int end = kernel                                                         ? user
                      : is_call(value, "relaxc.view") || value->kind == K_MATCH_CAST ? until[user]
                                                                                     : -1;
      until[i] = end < 0 ? -1 : MAX(until[i], end);
    }
  }
  return until;
}

static bool already_holds(Ctx *c, const Slot *slot, Ref size) {
  for (int i = 0; i < slot->sizes.n; i++)
    if (dims_hold(c, arith(c, K_LE, size, slot->sizes.at[i])) == YES) return true;
  return false;
}

// Of the slots freed last, takes the smallest that is large enough, or else the largest.
static int take_slot(Ctx *c, Slots *slots, Positions *vacant, Ref size) {
  const int64_t typical = estimate(c, size);
  int best = -1;
  for (int i = vacant->n - 1; i >= MAX(vacant->n - MAX_CANDIDATES, 0); i--) {
    const Slot *slot = &slots->at[vacant->at[i]];
    if (slot->sizes.n >= MAX_SIZES_PER_SLOT && !already_holds(c, slot, size)) continue;
    const int64_t held = best < 0 ? 0 : slots->at[vacant->at[best]].typical;
    if (best < 0 ||
        (held < typical ? slot->typical > held : slot->typical >= typical && slot->typical < held))
      best = i;
  }
  if (best < 0) {
    PUSH(c, slots, (Slot){0});
    return slots->n - 1;
  }
  const int taken = vacant->at[best];
  memmove(&vacant->at[best], &vacant->at[best + 1], (--vacant->n - best) * sizeof *vacant->at);
  return taken;
}

static void make_room(Ctx *c, Slot *slot, Ref size) {
  if (!already_holds(c, slot, size)) {
    Refs sizes = {0};
    PUSH(c, &sizes, size);
    for (int i = 0; i < slot->sizes.n; i++)
      if (dims_hold(c, arith(c, K_LE, slot->sizes.at[i], size)) != YES)
        PUSH(c, &sizes, slot->sizes.at[i]);
    slot->sizes = sizes;
  }
  slot->typical = MAX(slot->typical, estimate(c, size));
}

// Emits the workspace, and gives each slot's offset in `offsets`.
static Ref emit_workspace(Builder *b, const Slots *slots, Ref scope, Refs *offsets) {
  Ctx *c = b->c;
  Ref end = i64(c, 0);
  for (int i = 0; i < slots->n; i++) {
    PUSH(c, offsets, end);
    Ref size = slots->at[i].sizes.at[0];
    for (int j = 1; j < slots->at[i].sizes.n; j++) size = max_of(c, size, slots->at[i].sizes.at[j]);
    end = simplify_dim(
        c, EXPR(c, "$0 + max($1 + $2 - 1, 0) // $2 * $2", end, size, i64(c, ALIGNMENT)));
    if (end->kind != K_INT) end = emit(b, end, "offset");
  }
  return emit(b, CALL_OP(c, "memory.alloc_storage", LIST(c, end), i64(c, 0), scope), "workspace");
}

static Ref scope_of(Ctx *c, Ref value) {
  return is_call(value, "builtin.alloc_tensor") ? call_arg(c, value, "storage_scope") : NULL;
}

// A tensor may lie in the workspace if only kernels of this scope see it, directly or through views
// and casts, and its size is known where the workspace is made. Its slot is free only after its
// last kernel, so no kernel's output overlaps an input.
static Ref plan_scope(Mod *m, Ref seq, Ref params, Ref scope) {
  Ctx *c = m->c;
  const Flow flow = flow_of(c, seq, params);
  const int *until = find_lives(m, &flow);
  int *slot_of = NEW(c, int, flow.n), first = -1;
  Slots slots = {0};
  Positions vacant = {0}, *freed_by = NEW(c, Positions, flow.n);
  for (int i = 0; i < flow.n; i++) {
    Ref value = bound_value(flow.binding[i]);
    bool known = scope_of(c, value) == scope && operand(value, 0)->kind == K_SHAPE && until[i] >= 0;
    for (int j = 0; first >= 0 && j < flow.needs[i].n; j++) known &= flow.needs[i].at[j] < first;
    slot_of[i] = -1;
    if (known) {
      Ref size = byte_size(c, infer(m, value));
      slot_of[i] = take_slot(c, &slots, &vacant, size);
      make_room(c, &slots.at[slot_of[i]], size);
      PUSH(c, &freed_by[until[i]], slot_of[i]);
      if (first < 0) first = i;
    }
    for (int j = 0; j < freed_by[i].n; j++) PUSH(c, &vacant, freed_by[i].at[j]);
  }
  if (first < 0) return seq;
  Builder b = begin_function(m, NULL);
  Refs offsets = {0};
  Ref workspace = NULL;
  for (int i = 0; i < flow.n; i++) {
    Ref binding = flow.binding[i], value = bound_value(binding);
    c->pos = binding->pos;
    b.dataflow = binding->i != PLAIN;
    if (i == first) workspace = emit_workspace(&b, &slots, scope, &offsets);
    if (slot_of[i] >= 0)
      value = CALL_OP(c, "memory.alloc_tensor", workspace, offsets.at[slot_of[i]],
                      operand(value, 0), operand(value, 1));
    emit_as(&b, bound_var(binding), value, binding->i);
  }
  return end_seq(&b, seq->kid[SEQ_RESULT]);
}

static Ref plan_seq(Mod *m, Ref seq, void *params) {
  Refs done = {0};
  EACH (binding, seq->kid[SEQ_BINDINGS]) {
    Ref scope = scope_of(m->c, bound_value(binding));
    if (!scope || refs_find(&done, scope) >= 0) continue;
    PUSH(m->c, &done, scope);
    seq = plan_scope(m, seq, params, scope);
  }
  return seq;
}

static Ref plan_function(Mod *m, Ref name, Ref func, void *unused) {
  (void)name, (void)unused;
  return map_seqs(m, func, plan_seq, (void *)func->kid[FUNC_PARAMS]);
}

static Ref run(Ctx *c, Ref module, Ref args) {
  (void)args;
  return map_functions(c, module, plan_function, NULL);
}

const Pass static_plan_block_memory_pass = {"StaticPlanBlockMemory", "",
                                            "Places intermediate tensors in one workspace", run};
