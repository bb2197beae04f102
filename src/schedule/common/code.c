// Writing the statements of a schedule.
#include "schedule/common/scheduler.h"

Ref new_counter(Scheduler *s, const char *name, Ref extent) {
  Ref var = new_sym(s->c, name, I64);
  assume_range(s->c, &s->facts, var, extent);
  return var;
}

Ref emit_let(Scheduler *s, Refs *out, const char *name, Ref value) {
  Ctx *c = s->c;
  value = simplify(c, &s->facts, value);
  if (value->kind == K_SYM || is_literal(value)) return value;
  Ref var = new_var(c, name, prim_type(c, value->dtype));
  if (value->dtype == I64) assume_bounds(c, &s->facts, var, value, value);
  PUSH(c, out, let(c, var, value));
  return var;
}

void emit_for(Scheduler *s, Refs *out, LoopKind kind, Ref var, Ref extent, const Refs *body) {
  Ctx *c = s->c;
  extent = simplify(c, &s->facts, extent);
  if (!body->n || is_int(extent, 0)) return;
  if (is_int(extent, 1))
    push_all(c, out, simplify(c, &s->facts, substitute_one(c, list_of(c, body), var, i64(c, 0))));
  else
    PUSH(c, out, loop(c, kind, var, extent, list_of(c, body)));
}

Ref is_worth_threads(Scheduler *s, bool allowed, Ref work, int64_t least) {
  return simplify(s->c, &s->facts,
                  both(s->c, boolean(s->c, allowed), arith(s->c, K_GE, work, i64(s->c, least))));
}

void emit_tasks(Scheduler *s, Refs *out, Ref worth, Ref var, Ref extent, const Refs *body) {
  Ctx *c = s->c;
  emit_for(s, out, is_int(worth, 0) ? SERIAL : PARALLEL, var, extent, body);
  Ref *made = out->n ? &out->at[out->n - 1] : NULL;
  if (worth->kind != K_INT && made && (*made)->kind == K_FOR && (*made)->kid[FOR_VAR] == var)
    *made = with_kid(c, *made, FOR_ATTRS, dict_set(c, empty_dict(c), WORTH_THREADS, worth));
}

Ref pieces_for_threads(Scheduler *s, Ref tasks, Ref most) {
  enum { TASKS_PER_THREAD = 4, MOST_THREADS = 128 };
  Ctx *c = s->c;
  if (bounds_of(c, &s->facts, most).hi <= 1 ||
      bounds_of(c, &s->facts, tasks).lo >= (int64_t)TASKS_PER_THREAD * MOST_THREADS)
    return i64(c, 1);
  Ref threads = INTRIN(c, I_THREADS, i64(c, MOST_THREADS));
  Ref wanted = mul(c, threads, i64(c, TASKS_PER_THREAD));
  return EXPR(c, "max(min(wanted // max(tasks, 1), most), 1) if threads > 2 else 1", wanted, tasks,
              most, threads);
}

void emit_if(Scheduler *s, Refs *out, Ref cond, const Refs *body) {
  cond = simplify(s->c, &s->facts, cond);
  if (is_int(cond, 1)) push_all(s->c, out, list_of(s->c, body));
  if (cond->kind != K_INT && body->n) PUSH(s->c, out, when(s->c, cond, list_of(s->c, body)));
}

Ref emit_coordinates(Scheduler *s, Refs *out, Ref extents, Ref position) {
  Ctx *c = s->c;
  Refs coordinates = {0};
  EACH (digit, unravel(c, extents, position)) {
    Ref var = emit_let(s, out, "at", digit);
    if (var->kind == K_SYM && var != position)
      assume_range(c, &s->facts, var, extents->kid[digit_at]);
    PUSH(c, &coordinates, var);
  }
  return list_of(c, &coordinates);
}

Ref assign(Ctx *c, Ref place, Ref value) {
  return with_kid(c, store(c, place->kid[LOAD_BUFFER], place->kid[LOAD_INDICES], value), STORE_MASK,
                  place->kid[LOAD_MASK]);
}

Ref prefetch(Ctx *c, Ref buffer, Ref position) {
  return NODE(c, K_EVAL, 0, INTRIN(c, I_PREFETCH, address(c, buffer, LIST(c, position))));
}

Ref prefetch_near(Ctx *c, Ref buffer, Ref position) {
  return NODE(c, K_EVAL, 0, INTRIN(c, I_PREFETCH_NEAR, address(c, buffer, LIST(c, position))));
}

Ref new_local(Scheduler *s, Refs *out, const char *name, Ref value) {
  Ctx *c = s->c;
  Ref buffer = new_buffer(c, name, value->dtype, INTS(c, 1), "local"),
      place = load(c, buffer, INTS(c, 0));
  PUSH(c, out, allocate(c, ALLOC_PLAIN, buffer));
  PUSH(c, out, assign(c, place, value));
  return place;
}

Ref part_start(Scheduler *s, Ref total, Ref parts, Ref index) {
  return simplify(s->c, &s->facts, floordiv(s->c, mul(s->c, index, total), parts));
}

void wrap_in_reduction(Scheduler *s, Refs *out, const Nest *n, int end, Refs body) {
  for (int axis = end - 1; axis >= n->n_spatial; axis--) {
    Refs outer = {0};
    emit_for(s, &outer, SERIAL, n->vars->kid[axis], n->extents->kid[axis], &body);
    body = outer;
  }
  push_all(s->c, out, list_of(s->c, &body));
}

bool may_exceed(Ctx *c, Ref access, int64_t bytes) {
  Ref size = byte_size(c, access->kid[LOAD_BUFFER]);
  return size->kind != K_INT || size->i > bytes;
}

void emit_view(const Scheduler *s, Refs *out, Ref buffer) {
  Ref view = map_get(&s->views, buffer);
  if (view) PUSH(s->c, out, NODE(s->c, K_VIEW, 0, address(s->c, buffer, NONE), view));
}

void emit_with_temps(Scheduler *s, Refs *out, Ref code) {
  Ctx *c = s->c;
  Ref used = used_vars(c, code);
  for (int i = 0; i < s->k.temps.n; i++) {
    Ref temp = s->k.temps.at[i];
    if (map_get(&s->views, temp) || list_find(used, temp) >= 0)
      PUSH(c, out, allocate(c, ALLOC_PLAIN, temp));
    emit_view(s, out, temp);
  }
  push_all(c, out, code);
}

Ref parallelize(Ctx *c, Ref s, double least_work) {
  if (s->kind != K_FOR || s->i != SERIAL || s->kid[FOR_STEP] != NONE) return s;
  Ref body = s->kid[FOR_BODY];
  if (is_int(s->kid[FOR_EXTENT], 1) && body->n == 1)
    return with_kid(c, s, FOR_BODY, LIST(c, parallelize(c, body->kid[0], least_work)));
  double work = 1;
  EACH (inner, find_all(c, s, K_FOR)) work *= (double)estimate(c, inner->kid[FOR_EXTENT]);
  return work >= least_work && has_independent_turns(c, s) ? with_i(c, s, PARALLEL) : s;
}
