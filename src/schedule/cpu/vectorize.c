// Turning scalar expressions into vector ones. A nest's points are independent, so any of them may
// share a vector; what is left to ask is whether each lane can read what the others read.
#include "schedule/cpu/cpu.h"

int lanes_for(const Isa *isa, DType dtype) {
  return dtype_bits(dtype) > 32 ? isa->lanes / 2 : isa->lanes;
}

// Whether a conditional keeps the loads of its first arm in bounds by testing indices, and has none
// in the other: it then becomes a mask on those loads.
static bool becomes_mask(Ref e) {
  return e->kind == K_SELECT && !(e->kid[SELECT_IF]->flags & HAS_LOAD) &&
         !(e->kid[SELECT_ELSE]->flags & HAS_LOAD);
}

typedef struct {
  Ref var;
  bool possible;
} Probe;

// Whether an arm can be computed in all lanes, whichever the condition chooses there.
static bool serves_all_lanes(Ctx *c, Ref e, Ref arm) {
  if (is_safe_to_speculate(c, e->kid[0], arm)) return true;
  bool maskable = becomes_mask(e);
  EACH (access, find_all(c, arm, K_LOAD))
    maskable &= !(access->kid[LOAD_INDICES]->flags & HAS_LOAD);
  EACH (call, find_all(c, arm, K_INTRIN)) maskable &= call->i != I_CHECKED;
  return maskable;
}

static bool probe(Ctx *c, Ref e, void *arg) {
  Probe *p = arg;
  if (!p->possible || !mentions(c, e, p->var)) return false;
  if (e->kind == K_LOAD) p->possible = stride_of(c, last_of(e->kid[LOAD_INDICES]), p->var);
  if (e->kind == K_INTRIN && e->i == I_CHECKED) p->possible = false;
  // A conditional stays lazy if all lanes agree on its condition; `and` and `or` never do.
  const bool turns_eager = e->kind == K_AND || e->kind == K_OR ||
                           (e->kind == K_SELECT && e->i && mentions(c, e->kid[SELECT_IF], p->var));
  for (int arm = 1; turns_eager && arm < e->n; arm++)
    p->possible &= serves_all_lanes(c, e, e->kid[arm]);
  return e->kind != K_LOAD;
}

bool can_vectorize(Ctx *c, Ref e, Ref var) {
  Probe p = {var, true};
  walk(c, e, probe, &p);
  return p.possible;
}

Ref lane_mask(Ctx *c, const Lanes *l) {
  if (!l->count) return NONE;
  Ref count = cast(c, I32, min_of(c, max_of(c, l->count, i64(c, 0)), i64(c, l->lanes)));
  return binary(c, K_LT, ramp(c, int_of(c, I32, 0), int_of(c, I32, 1), l->lanes),
                broadcast(c, count, l->lanes));
}

typedef struct {
  Scheduler *s;
  Lanes lanes;
  Ref mask;      // NONE if all lanes are live
  bool guarded;  // whether it may be that none is
  Map memo;
} Vectorizer;

static Ref widened(const Vectorizer *v, Ref e) {
  return dtype_lanes(e->dtype) == 1 ? broadcast(v->s->c, e, v->lanes.lanes) : e;
}

static Ref at_start(const Vectorizer *v, Ref e) {
  return simplify(v->s->c, &v->s->facts, substitute_one(v->s->c, e, v->lanes.var, v->lanes.start));
}

static Ref vectorize_step(Ctx *c, Ref e, void *vectorizer);

// A bound on the axis is a count of lanes, which needs no vector of 64-bit indices. Else NULL.
static Ref bound_as_mask(const Vectorizer *v, Ref e) {
  Ctx *c = v->s->c;
  if (!has_trait(e, ORDERS) || e->kid[LEFT]->dtype != I64 || (e->flags & HAS_LOAD)) return NULL;
  const bool less = e->kind == K_LT || e->kind == K_LE, strict = e->kind == K_LT || e->kind == K_GT;
  // The test is slack > 0.
  Ref slack = add(c, sub(c, e->kid[less], e->kid[!less]), i64(c, !strict)),
      stride = stride_of(c, slack, v->lanes.var);
  if (!stride || (!is_int(stride, 1) && !is_int(stride, -1))) return NULL;
  Lanes first = v->lanes;
  first.count = at_start(v, stride->i < 0 ? slack : sub(c, i64(c, 1), slack));
  return stride->i < 0 ? lane_mask(c, &first) : negate(c, lane_mask(c, &first));
}

static bool is_axis_run(Ctx *c, Ref e, Ref var) {
  return e->dtype == I64 && !(e->flags & HAS_LOAD) && has_unit_stride(c, e, var);
}

// Likewise, the axis equals a value that all lanes share in at most one of them. Else NULL.
static Ref match_as_mask(Vectorizer *v, Ref e) {
  Ctx *c = v->s->c;
  if (e->kind != K_EQ || v->guarded) return NULL;
  const int side = mentions(c, e->kid[RIGHT], v->lanes.var), lanes = v->lanes.lanes;
  Ref moving = e->kid[side], fixed = e->kid[!side];
  if (mentions(c, fixed, v->lanes.var) || !is_axis_run(c, moving, v->lanes.var)) return NULL;
  Ref lane = EXPR(c, "int32(min(max($0 - $1, -1), $2))", fixed, at_start(v, moving), i64(c, lanes));
  return binary(c, K_EQ, ramp(c, int_of(c, I32, 0), int_of(c, I32, 1), lanes),
                broadcast(c, lane, lanes));
}

// Whether a test that holds for a vector's first and last lanes holds for those between.
static bool is_convex(const Vectorizer *v, Ref test) {
  if (test->kind == K_AND) return is_convex(v, test->kid[LEFT]) && is_convex(v, test->kid[RIGHT]);
  return !mentions(v->s->c, test, v->lanes.var) || bound_as_mask(v, test);
}

static Ref vectorize_select(Vectorizer *v, Ref e) {
  Ctx *c = v->s->c;
  Ref cond = vectorize_step(c, e->kid[SELECT_IF], v),
      otherwise = widened(v, vectorize_step(c, e->kid[SELECT_ELSE], v));
  if (cond->dtype == BOOL || !e->i || !becomes_mask(e))
    return select_of(c, e->i && cond->dtype == BOOL, cond,
                     widened(v, vectorize_step(c, e->kid[SELECT_THEN], v)), otherwise);
  Vectorizer guarded = {
      v->s, v->lanes, v->mask == NONE ? cond : binary(c, K_AND, v->mask, cond), true, {0}};
  Ref then = widened(v, vectorize_step(c, e->kid[SELECT_THEN], &guarded));
  Ref some = then->kind == K_LOAD && otherwise == number(c, otherwise->dtype, 0)
                 ? then
                 : select_of(c, false, cond, then, otherwise);
  Ref test = e->kid[SELECT_IF];
  if (!is_convex(v, test)) return some;
  // Most vectors lie wholly within the bounds, and need no mask.
  Ref end = substitute_one(c, test, v->lanes.var, add(c, v->lanes.var, i64(c, v->lanes.lanes - 1)));
  return select_of(c, true, at_start(v, both(c, test, end)),
                   widened(v, vectorize_step(c, e->kid[SELECT_THEN], v)), some);
}

static Ref vectorize_step(Ctx *c, Ref e, void *vectorizer) {
  Vectorizer *v = vectorizer;
  const Lanes *l = &v->lanes;
  Ref result = map_get(&v->memo, e);
  if (result || !e->n || !(e->flags & HAS_VAR)) return result ? result : e;
  if (e == l->var) {
    result = ramp(c, l->start, i64(c, 1), l->lanes);
  } else if (e->kind == K_LOAD) {
    Ref indices = e->kid[LOAD_INDICES], index = last_of(indices);
    if (index->dtype != I64) index = widen_index(c, index);  // loops as written may count in int32
    Ref stride = stride_of(c, index, l->var);
    indices = with_kid(c, indices, indices->n - 1, ramp(c, at_start(v, index), stride, l->lanes));
    result = is_int(stride, 0) && !v->guarded
                 ? e
                 : load_masked(c, e->kid[LOAD_BUFFER], indices, v->mask);
  } else if (e->kind == K_SELECT && mentions(c, e, l->var)) {
    result = vectorize_select(v, e);
  } else if (e->kind == K_SYM) {
    result = e;
  } else if (e->kind == K_CAST && e->dtype == I32 && is_axis_run(c, e->kid[CAST_VALUE], l->var)) {
    result = ramp(c, cast(c, I32, at_start(v, e->kid[CAST_VALUE])), int_of(c, I32, 1), l->lanes);
  } else if (!has_trait(e, COMPARE) ||
             !((result = bound_as_mask(v, e)) || (result = match_as_mask(v, e)))) {
    Ref kids[3] = {0};
    bool varies = false;
    for (int i = 0; i < e->n; i++)
      varies |= dtype_lanes((kids[i] = vectorize_step(c, e->kid[i], v))->dtype) > 1;
    for (int i = 0; varies && i < e->n; i++) kids[i] = widened(v, kids[i]);
    result = varies ? node(c, e->kind, with_lanes(e->dtype, l->lanes), e->i, e->n, kids) : e;
  }
  return map_put(c, &v->memo, e, result);
}

Ref vectorize(Scheduler *s, Ref values, const Lanes *lanes) {
  Ctx *c = s->c;
  if (lanes->lanes == 1)
    return lanes->var ? simplify(c, &s->facts, substitute_one(c, values, lanes->var, lanes->start))
                      : values;
  Vectorizer v = {.s = s, .lanes = *lanes, .mask = lane_mask(c, lanes)};
  Refs vectors = {0};
  EACH (value, values) PUSH(c, &vectors, widened(&v, vectorize_step(c, value, &v)));
  return list_of(c, &vectors);
}

// A load stands in for the vector meanwhile, so that whatever depends on it varies with the lanes.
Ref vectorize_given(Scheduler *s, Ref value, const Lanes *lanes, Ref variable, Ref vector) {
  Ctx *c = s->c;
  Ref buffer = new_buffer(c, name_of(variable), variable->dtype, INTS(c, 1), NULL);
  Ref stand_in = load(c, buffer, LIST(c, lanes->var ? lanes->var : i64(c, 0)));
  value = vectorize(s, LIST(c, substitute_one(c, value, variable, stand_in)), lanes)->kid[0];
  Map vectors = {0};
  EACH (access, find_all(c, value, K_LOAD)) {
    if (access->kid[LOAD_BUFFER] != buffer) continue;
    // A conditional may have become the load's mask, and counts on zeros in the other lanes.
    Ref mask = access->kid[LOAD_MASK];
    const bool guarded = mask != NONE && mask != lane_mask(c, lanes);
    map_put(c, &vectors, access,
            guarded ? select_of(c, false, mask, vector, number(c, vector->dtype, 0)) : vector);
  }
  return substitute(c, value, &vectors);
}

void emit_vector_loop(Scheduler *s, Refs *out, Ref var, Ref start, Ref extent, int lanes,
                      VectorBody body, void *arg) {
  Ctx *c = s->c;
  Ref width = i64(c, lanes), whole = simplify(c, &s->facts, floordiv(c, extent, width));
  Ref left = simplify(c, &s->facts, floormod(c, extent, width));
  Refs step = {0}, last = {0};
  if (!is_int(whole, 0)) {
    Ref counter = new_counter(s, name_of(var), whole);
    body(s, &step, &(Lanes){var, add(c, start, mul(c, counter, width)), NULL, lanes}, arg);
    emit_for(s, out, SERIAL, counter, whole, &step);
  }
  if (is_int(left, 0)) return;
  body(s, &last, &(Lanes){var, add(c, start, mul(c, whole, width)), left, lanes}, arg);
  emit_if(s, out, EXPR(c, "$0 > 0", left), &last);
}
