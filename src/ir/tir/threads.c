#include "ir/tir/threads.h"

const char *grid_axis_name(int axis) {
  static const char *const names[GRID_AXES] = {"blockIdx.x",  "blockIdx.y",  "blockIdx.z",
                                               "threadIdx.x", "threadIdx.y", "threadIdx.z"};
  return names[axis];
}

int grid_axis(Ref s) {
  for (int axis = 0; s->kind == K_FOR && s->i == THREAD_BOUND && axis < GRID_AXES; axis++)
    if (same(str_of(s->kid[FOR_THREAD]), grid_axis_name(axis))) return axis;
  return -1;
}

Ref grid_loops(Ctx *c, Ref e) {
  Refs loops = {0};
  EACH (s, find_all(c, e, K_FOR))
    if (grid_axis(s) >= 0) PUSH(c, &loops, s);
  return list_of(c, &loops);
}

bool has_barrier(Ctx *c, Ref e) {
  EACH (use, find_all(c, e, K_INTRIN))
    if (use->i == I_SYNC) return true;
  return false;
}

static bool has_scope(Ref buffer, const char *prefix) {
  Ref scope = buffer->kid[BUFFER_SCOPE];
  return scope->kind == K_STR && starts_with(str_of(scope), prefix);
}
bool is_shared(Ref buffer) { return has_scope(buffer, "shared"); }
bool is_local(Ref buffer) { return has_scope(buffer, "local"); }

// ---- Serializing. The threads of a block become one loop around each stretch between barriers,
// and what a thread keeps across a barrier goes into a buffer with a row per thread. ----

typedef struct {
  Ctx *c;
  Ref thread, count, extents, digits;  // the counter over all of them, and its x, y and z
  Refs allocs;
  Map rows;  // a thread's own buffer -> that of all threads
} Team;

static Ref with_rows(Team *t, Ref buffer) {
  Ctx *c = t->c;
  Ref all = new_buffer(c, name_of(buffer), buffer->dtype,
                       list_insert(c, dims_of(buffer), 0, t->count), "global");
  PUSH(c, &t->allocs, allocate(c, ALLOC_PLAIN, all));
  return all;
}

static Ref barrier(Ctx *c) {
  return NODE(c, K_EVAL, 0, intrinsic_as(c, I_SYNC, VOID, REFS(str(c, "shared"))));
}

// Spells thread loops and blocks as lets and conditions, and takes out the allocations.
static Ref unbind(Ctx *c, Ref e, void *team) {
  Team *t = team;
  Ref rows = e->kind == K_LOAD || e->kind == K_STORE ? map_get(&t->rows, e->kid[0]) : NULL;
  if (rows)
    return with_kid(
        c, with_kid(c, e, LOAD_INDICES, list_insert(c, e->kid[LOAD_INDICES], 0, t->thread)), 0,
        rows);
  if (e->kind == K_BLOCK) e = with_kid(c, with_kid(c, e, BLOCK_READS, NONE), BLOCK_WRITES, NONE);
  if (e->kind != K_LIST || !(e->flags & HAS_PLACE)) return e;
  Refs out = {0};
  EACH (s, e) {
    if (grid_axis(s) >= THREAD_X) {
      Ref var = s->kid[FOR_VAR], digit = t->digits->kid[GRID_AXES - 1 - grid_axis(s)];
      Ref start =
          let(c, var, add(c, cast(c, var->dtype, digit), cast(c, var->dtype, s->kid[FOR_MIN])));
      PUSH(c, &out, barrier(c));
      PUSH(c, &out,
           when(c, arith(c, K_LT, digit, s->kid[FOR_EXTENT]),
                list_insert(c, s->kid[FOR_BODY], 0, start)));
      PUSH(c, &out, barrier(c));
    } else if (s->kind == K_BLOCK && s->kid[BLOCK_INIT] == NONE && has_barrier(c, s)) {
      Refs lets = {0};
      EACH (iter, s->kid[BLOCK_ITERS])
        PUSH(c, &lets, let(c, iter->kid[ITER_VAR], iter->kid[ITER_VALUE]));
      PUSH(c, &out,
           when(c, s->kid[BLOCK_WHERE] == NONE ? boolean(c, true) : s->kid[BLOCK_WHERE],
                list_join(c, list_of(c, &lets), s->kid[BLOCK_BODY])));
    } else if (s->kind != K_ALLOC) {
      PUSH(c, &out, s);
    }
  }
  return list_of(c, &out);
}

static void run_stretch(Team *t, Refs *out, Refs *stretch, Ref active) {
  Ctx *c = t->c;
  if (!stretch->n) return;
  Ref body =
      is_int(active, 1) ? list_of(c, stretch) : LIST(c, when(c, active, list_of(c, stretch)));
  PUSH(c, out, clone_bound(c, loop(c, SERIAL, t->thread, t->count, body), &(Map){0}));
  stretch->n = 0;
}

// What stands for a thread's value in later stretches.
static Ref keep(Team *t, Refs *stretch, Ref value) {
  Ctx *c = t->c;
  if (!(value->flags & HAS_LOAD)) return value;
  Ref kept = with_rows(t, new_buffer(c, "kept", value->dtype, empty_list(c), "local"));
  PUSH(c, stretch, store(c, kept, LIST(c, t->thread), value));
  return load(c, kept, LIST(c, t->thread));
}

// `active` says which threads take part.
static void split(Team *t, Refs *out, Ref body, Ref active) {
  Ctx *c = t->c;
  Refs stretch = {0};
  Map values = {0};
  EACH (original, body) {
    Map so_far = map_copy(c, &values);
    Ref s = substitute(c, original, &so_far);
    if (s->pos) c->pos = s->pos;
    if (s->kind == K_LET) {
      map_put(c, &values, original->kid[LET_VAR], keep(t, &stretch, s->kid[LET_VALUE]));
    } else if (s->kind == K_VIEW && has_barrier(c, list_slice(c, body, original_at, body->n))) {
      fail(c, "a buffer that is a view of another can last across a barrier only on a GPU");
    } else if (!has_barrier(c, s)) {
      PUSH(c, &stretch, s);
    } else if (s->kind == K_IF) {
      Ref cond = keep(t, &stretch, s->kid[IF_COND]);
      run_stretch(t, out, &stretch, active);
      split(t, out, s->kid[IF_THEN], both(c, active, cond));
      split(t, out, s->kid[IF_ELSE], both(c, active, negate(c, cond)));
    } else if (s->kind == K_FOR || s->kind == K_WHILE || s->kind == K_ATTR) {
      // Threads that meet in a loop agree on its course, so the first can speak for all.
      Refs inner = {0};
      run_stretch(t, out, &stretch, active);
      split(t, &inner, last_of(s), active);
      PUSH(c, out,
           substitute_one(c, with_kid(c, s, s->n - 1, list_of(c, &inner)), t->thread, i64(c, 0)));
    } else if (s->kind == K_EVAL) {
      run_stretch(t, out, &stretch, active);
    } else {
      fail(c, "a barrier cannot stand in a reduction block");
    }
  }
  run_stretch(t, out, &stretch, active);
}

static Ref take_turns(Ctx *c, Ref outermost) {
  Team t = {.c = c, .thread = new_sym(c, "thread", I64), .extents = INTS(c, 1, 1, 1)};
  EACH (s, grid_loops(c, outermost)) {
    const int at = GRID_AXES - 1 - grid_axis(s);
    if (at < t.extents->n)
      t.extents = with_kid(c, t.extents, at,
                           max_of(c, t.extents->kid[at], cast(c, I64, s->kid[FOR_EXTENT])));
  }
  t.count = product(c, t.extents);
  t.digits = unravel(c, t.extents, t.thread);
  Ref outside = free_vars(c, outermost);
  EACH (s, find_all(c, outermost, K_ALLOC)) {
    Ref buffer = s->kid[ALLOC_BUFFER];
    if (is_shared(buffer))
      PUSH(c, &t.allocs, allocate(c, ALLOC_PLAIN, buffer));
    else
      map_put(c, &t.rows, buffer, with_rows(&t, buffer));
  }
  EACH (s, find_all(c, outermost, K_STORE)) {
    Ref buffer = s->kid[STORE_BUFFER];
    if (is_local(buffer) && list_find(outside, buffer) >= 0 && !map_get(&t.rows, buffer))
      map_put(c, &t.rows, buffer, with_rows(&t, buffer));
  }
  Refs out = {0};
  split(&t, &out, rewrite(c, LIST(c, outermost), unbind, &t), boolean(c, true));
  return when(c, boolean(c, true), list_join(c, list_of(c, &t.allocs), list_of(c, &out)));
}

static Ref serialize(Ctx *c, Ref e, void *unused) {
  if (!(e->flags & HAS_PLACE)) return e;
  if (e->kind == K_EVAL && has_barrier(c, e)) return with_kid(c, e, EVAL_VALUE, int_of(c, I32, 0));
  if (grid_axis(e) >= THREAD_X && has_barrier(c, e)) e = take_turns(c, e);
  if (e->kind == K_FOR && e->i == THREAD_BOUND)
    e = with_i(c, with_kid(c, e, FOR_THREAD, NONE), SERIAL);
  return map_kids(c, e, serialize, unused);
}

Ref serialize_threads(Ctx *c, Ref e) { return serialize(c, e, NULL); }
