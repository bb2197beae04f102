// Computing once what generated code would compute often.
#include "schedule/common/scheduler.h"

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

Ref emit_shared(Scheduler *s, Refs *out, Ref values) {
  Sharing sharing = {.out = out};
  count_sharing(s->c, values, &sharing.uses);
  if (!(values->flags & HAS_PLACE)) return share_step(s->c, values, &sharing);
  EACH (statement, values) PUSH(s->c, out, share_step(s->c, statement, &sharing));
  return NONE;
}

typedef struct {
  Scheduler *s;
  Refs *out;
  const Nest *nest;
  bool (*is_costly)(Ref);
  Map done;
} Hoisting;

// Whether `e` can be computed before the nest, even one without points: it reads no memory and
// cannot fail.
static bool is_invariant(Ctx *c, const Nest *n, Ref e) {
  if (e->flags & HAS_LOAD) return false;
  EACH (var, used_vars(c, e))
    if (var == n->total || list_find(n->vars, var) >= 0) return false;
  EACH (call, find_all(c, e, K_INTRIN))
    if (intrinsic_info[call->i].class != MATH) return false;
  return true;
}

// A buffer stays itself, whatever its dimensions hold.
static Ref hoist_step(Ctx *c, Ref e, void *hoisting) {
  Hoisting *h = hoisting;
  if (!(e->flags & HAS_VAR) || has_trait(e, VARIABLE)) return e;
  if (map_get(&h->done, e)) return map_get(&h->done, e);
  const bool hoists = h->is_costly(e) && is_invariant(c, h->nest, e);
  return map_put(c, &h->done, e,
                 hoists ? emit_let(h->s, h->out, "at", e) : map_kids(c, e, hoist_step, h));
}

void hoist_invariants(Scheduler *s, Refs *out, Nest *n, bool (*is_costly)(Ref)) {
  set_nest_parts(n, hoist_step(s->c, nest_parts(s->c, n), &(Hoisting){s, out, n, is_costly, {0}}));
}
