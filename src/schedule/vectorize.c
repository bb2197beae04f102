// Turning scalar expressions into vector ones.
#include "schedule/scheduler.h"

int lanes_for(const Target *target, DType dtype) {
  return dtype_bits(dtype) > 32 ? target->lanes / 2 : target->lanes;
}

// If `cond` holds just while var < limit, gives that limit; else NULL.
static Ref limit_of(Ctx *c, Ref cond, Ref var) {
  if (cond->kind != K_LT || cond->kid[LEFT]->dtype != I64) return NULL;
  Ref excess = sub(c, cond->kid[LEFT], cond->kid[RIGHT]);
  return has_unit_stride(c, excess, var) && !(excess->flags & HAS_LOAD)
             ? simplify(c, NULL, sub(c, var, excess))
             : NULL;
}

typedef struct {
  Ref var;
  bool possible;
} Probe;

static bool probe(Ctx *c, Ref e, void *arg) {
  Probe *p = arg;
  if (!p->possible || !mentions(c, e, p->var)) return false;
  if (e->kind == K_LOAD) p->possible = stride_of(c, last_of(e->kid[LOAD_INDICES]), p->var);
  if (e->kind == K_INTRIN && e->i == I_CHECKED) p->possible = false;
  // Both arms of a conditional are computed, so each lane must be able to read what they read.
  const bool guards = (e->kind == K_SELECT && e->i) || e->kind == K_AND || e->kind == K_OR;
  if (guards && mentions(c, e->kid[0], p->var)) {
    const bool masks = e->kind == K_SELECT && limit_of(c, e->kid[0], p->var);
    for (int arm = masks ? SELECT_ELSE : 1; arm < e->n; arm++)
      EACH (access, find_all(c, e->kid[arm], K_LOAD))
        p->possible &= (e->kid[0]->flags & HAS_LOAD) &&
                       !(last_of(access->kid[LOAD_INDICES])->flags & HAS_LOAD);
  }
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
  Map memo;
} Vectorizer;

static Ref widened(const Vectorizer *v, Ref e) {
  return dtype_lanes(e->dtype) == 1 ? broadcast(v->s->c, e, v->lanes.lanes) : e;
}

static Ref at_start(const Vectorizer *v, Ref e) {
  return simplify(v->s->c, &v->s->facts, substitute_one(v->s->c, e, v->lanes.var, v->lanes.start));
}

static Ref vectorize_step(Ctx *c, Ref e, void *vectorizer);

static Ref vectorize_select(Vectorizer *v, Ref e) {
  Ctx *c = v->s->c;
  Ref limit = e->i && mentions(c, e->kid[SELECT_IF], v->lanes.var)
                  ? limit_of(c, e->kid[SELECT_IF], v->lanes.var)
                  : NULL;
  Ref otherwise = widened(v, vectorize_step(c, e->kid[SELECT_ELSE], v));
  if (!limit) {
    Ref cond = vectorize_step(c, e->kid[SELECT_IF], v),
        then = widened(v, vectorize_step(c, e->kid[SELECT_THEN], v));
    return select_of(c, e->i && cond->dtype == BOOL, cond, then, otherwise);
  }
  Vectorizer guarded = {.s = v->s, .lanes = v->lanes};
  Ref count = simplify(c, &v->s->facts, sub(c, limit, v->lanes.start));
  guarded.lanes.count = v->lanes.count ? min_of(c, v->lanes.count, count) : count;
  Ref some = select_of(c, false, lane_mask(c, &guarded.lanes),
                       widened(v, vectorize_step(c, e->kid[SELECT_THEN], &guarded)), otherwise);
  Ref all = widened(v, vectorize_step(c, e->kid[SELECT_THEN], v));
  return EXPR(c, "$1 if $0 >= $4 else $2 if $0 > 0 else $3", count, all, some, otherwise,
              i64(c, v->lanes.lanes));
}

static Ref vectorize_step(Ctx *c, Ref e, void *vectorizer) {
  Vectorizer *v = vectorizer;
  const Lanes *l = &v->lanes;
  Ref result = map_get(&v->memo, e);
  if (result || !e->n || !(e->flags & HAS_VAR)) return result ? result : e;
  if (e == l->var) {
    result = ramp(c, l->start, i64(c, 1), l->lanes);
  } else if (e->kind == K_LOAD) {
    Ref index = last_of(e->kid[LOAD_INDICES]), stride = stride_of(c, index, l->var);
    result = is_int(stride, 0) ? e
                               : load_masked(c, e->kid[LOAD_BUFFER],
                                             LIST(c, ramp(c, at_start(v, index), stride, l->lanes)),
                                             lane_mask(c, l));
  } else if (e->kind == K_SELECT && mentions(c, e, l->var)) {
    result = vectorize_select(v, e);
  } else if (e->kind == K_SYM) {
    result = e;
  } else {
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
  Vectorizer v = {.s = s, .lanes = *lanes};
  Refs vectors = {0};
  EACH (value, values) PUSH(c, &vectors, widened(&v, vectorize_step(c, value, &v)));
  return list_of(c, &vectors);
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
