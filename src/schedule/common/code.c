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

typedef struct {
  Refs *out;
  Map uses, done, places, indices;
} Sharing;

// Divisions and tests of indices can be computed anywhere, and are worth a name.
static bool is_index_step(Ref e) {
  return !(e->flags & HAS_LOAD) &&
         (e->kind == K_FLOORDIV || e->kind == K_FLOORMOD || e->kind == K_LT || e->kind == K_LE) &&
         dtype_lanes(e->dtype) == 1;
}

// Of a conditional, only the condition is sure to be evaluated.
static int strict_kids(Ref e) {
  return e->kind == K_SELECT && e->i ? 1 : e->kind == K_LOAD ? 0 : e->n;
}

static void count_sharing(Ctx *c, Ref e, Map *uses) {
  const int64_t count = map_int(uses, e);
  map_put_int(c, uses, e, count + 1);
  const bool short_circuit = e->kind == K_AND || e->kind == K_OR;
  for (int i = 0; !count && i < (short_circuit ? 1 : strict_kids(e)); i++)
    count_sharing(c, e->kid[i], uses);
}

static Ref share_step(Ctx *c, Ref e, void *sharing);

static Ref name_value(Ctx *c, Sharing *sh, const char *name, Ref value) {
  Ref var = new_var(c, name, prim_type(c, value->dtype));
  PUSH(c, sh->out, let(c, var, value));
  return var;
}

// Unrolled code reads at many constant distances from few places. Naming those places saves the C
// compiler most of its time.
static Ref share_place(Ctx *c, Sharing *sh, Ref index) {
  if (index->kind == K_RAMP)
    return with_kid(c, index, RAMP_BASE, share_place(c, sh, index->kid[RAMP_BASE]));
  if ((index->flags & HAS_LOAD) || !has_trait(index, BINARY) || find_all(c, index, K_INTRIN)->n)
    return share_step(c, index, sh);
  if ((index->kind == K_ADD || index->kind == K_SUB) && index->kid[RIGHT]->kind == K_INT)
    return with_kid(c, index, LEFT, share_place(c, sh, index->kid[LEFT]));
  Ref known = map_get(&sh->places, index);
  return known ? known
               : map_put(c, &sh->places, index, name_value(c, sh, "at", share_step(c, index, sh)));
}

static Ref share_step(Ctx *c, Ref e, void *sharing) {
  Sharing *sh = sharing;
  if (e->kind == K_LIST && map_get(&sh->indices, e)) return LIST(c, share_place(c, sh, e->kid[0]));
  if ((e->kind == K_LOAD || e->kind == K_STORE) && e->kid[LOAD_INDICES]->n == 1)
    map_put(c, &sh->indices, e->kid[LOAD_INDICES], e);
  if (!e->n || has_trait(e, VARIABLE)) return e;
  if (map_get(&sh->done, e)) return map_get(&sh->done, e);
  Ref result = map_kids(c, e, share_step, sh);
  // The C compiler does better with index arithmetic left in place.
  const bool plain_index =
      (e->dtype == I64 || e->dtype == BOOL) && !(e->flags & HAS_LOAD) && e->height < 16;
  const bool repeated = map_int(&sh->uses, e) > 1 && has_trait(e, SCALAR) && !plain_index &&
                        e->kind != K_BROADCAST && e->kind != K_RAMP;
  if (repeated || (is_index_step(e) && !find_all(c, e, K_INTRIN)->n))
    result = name_value(c, sh, "x", result);
  return map_put(c, &sh->done, e, result);
}

typedef struct {
  Scheduler *s;
  Refs *out;
  Refs outside;  // the variables that the nest does not change
  Map done;
} Hoisting;

static Ref hoist_division(Ctx *c, Ref e, Hoisting *h) {
  if ((e->kind != K_FLOORDIV && e->kind != K_FLOORMOD) || e->dtype != I64 ||
      e->kid[RIGHT]->kind == K_INT || (e->flags & HAS_LOAD) || find_all(c, e, K_INTRIN)->n)
    return e;
  EACH (var, used_vars(c, e))
    if (refs_find(&h->outside, var) < 0) return e;
  Ref name = emit_let(h->s, h->out, "at", e);
  PUSH(c, &h->outside, name);
  return name;
}

// A buffer stays itself, whatever divisions its dimensions hold.
static Ref hoist_within(Ctx *c, Ref e, void *hoisting) {
  Hoisting *h = hoisting;
  if (!(e->flags & HAS_VAR) || has_trait(e, VARIABLE)) return e;
  if (map_get(&h->done, e)) return map_get(&h->done, e);
  return map_put(c, &h->done, e, hoist_division(c, map_kids(c, e, hoist_within, h), h));
}

void hoist_divisions(Scheduler *s, Refs *out, Nest *n) {
  Ctx *c = s->c;
  Hoisting h = {.s = s, .out = out};
  EACH (var, free_vars(c, nest_parts(c, n)))
    if (var != n->total && list_find(n->vars, var) < 0) PUSH(c, &h.outside, var);
  set_nest_parts(n, hoist_within(c, nest_parts(c, n), &h));
}

Ref emit_shared(Scheduler *s, Refs *out, Ref values) {
  Sharing sharing = {.out = out};
  count_sharing(s->c, values, &sharing.uses);
  if (!(values->flags & HAS_PLACE)) return share_step(s->c, values, &sharing);
  EACH (statement, values) PUSH(s->c, out, share_step(s->c, statement, &sharing));
  return NONE;
}

Ref assign(Ctx *c, Ref place, Ref value) {
  return with_kid(c, store(c, place->kid[LOAD_BUFFER], place->kid[LOAD_INDICES], value), STORE_MASK,
                  place->kid[LOAD_MASK]);
}

Ref prefetch(Ctx *c, Ref buffer, Ref position) {
  return NODE(c, K_EVAL, 0, INTRIN(c, I_PREFETCH, address(c, buffer, LIST(c, position))));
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
