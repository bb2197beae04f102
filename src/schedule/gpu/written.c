// Statements that no GPU schedule understands, and those that were written with threads.
#include "schedule/gpu/gpu.h"

enum {
  MOST_OWN_BYTES = 32 << 10,  // of a thread's buffer, or of all of a block's: what OpenCL promises
  TURNS_PER_BLOCK = 64,
};

static bool is_small(Ctx *c, Ref buffer) {
  return is_static(dims_of(buffer)) && !buffer->kid[BUFFER_STRIDES]->n &&
         buffer->kid[BUFFER_OFFSET] == NONE && byte_size(c, buffer)->i <= MOST_OWN_BYTES;
}

static bool is_body(Ref e) { return e->kind == K_LIST && e->n && has_trait(e->kid[0], STATEMENT); }

// Whether a loop's turns must go in order, and hold loops whose turns need not.
static bool repeats_parallel_loops(Ctx *c, Ref s) {
  if (s->kind != K_FOR || s->i != SERIAL || find_all(c, s, K_BREAK)->n ||
      find_all(c, s, K_CONTINUE)->n)
    return false;
  EACH (inner, s->kid[FOR_BODY])
    if (inner->kind != K_FOR || inner->i != PARALLEL) return false;
  return s->kid[FOR_BODY]->n && !has_independent_turns(c, s);
}

// Whether the host can run a statement, but for the statements in it.
static bool stays_on_host(Ctx *c, Ref s) {
  if (s->kind == K_ALLOC || s->kind == K_LET || s->kind == K_ASSERT || s->kind == K_VIEW)
    return !(s->flags & HAS_LOAD);
  if (grid_axis(s) >= 0 || (!grid_loops(c, s)->n && !repeats_parallel_loops(c, s)) ||
      (s->kind == K_BLOCK && s->kid[BLOCK_INIT] != NONE))
    return false;
  EACH (part, s)
    if ((part->flags & HAS_LOAD) && !is_body(part)) return false;
  return true;
}

// ---- What fits. ----

static bool spot_foreign(Ctx *c, Ref e, void *found) {
  (void)c;
  *(bool *)found |= dtype_lanes(e->dtype) > 1 || e->kind == K_RETURN ||
                    (e->kind == K_INTRIN && e->i == I_THREADS) ||
                    (e->dtype == HANDLE && e->kind != K_ADDRESS) ||
                    (e->kind == K_INTRIN && intrinsic_info[e->i].class == EFFECT && e->i != I_SYNC);
  return true;
}

static bool has_room(Ctx *c, Ref s) {
  int64_t shared = 0;
  EACH (alloc, find_all(c, s, K_ALLOC)) {
    Ref buffer = alloc->kid[ALLOC_BUFFER];
    if (!is_small(c, buffer)) return false;
    if (is_shared(buffer)) shared += (byte_size(c, buffer)->i + 15) / 16 * 16;
  }
  return shared <= MOST_OWN_BYTES;
}

static bool has_small_blocks(Ref loops) {
  double sizes[GRID_AXES] = {1, 1, 1, 1, 1, 1};
  EACH (bound, loops)
    if (bound->kid[FOR_EXTENT]->kind == K_INT)
      sizes[grid_axis(bound)] = MAX(sizes[grid_axis(bound)], (double)bound->kid[FOR_EXTENT]->i);
  return sizes[THREAD_X] * sizes[THREAD_X + 1] * sizes[THREAD_X + 2] <= LARGEST_BLOCK;
}

static bool fits_launch(Ctx *c, Ref s) {
  Ref loops = grid_loops(c, s), outside = free_vars(c, s);
  if (!has_room(c, s) || !has_small_blocks(loops) || (loops->n && loops->kid[0] != s)) return false;
  EACH (bound, loops) {
    if (bound->kid[FOR_STEP] != NONE || (bound->kid[FOR_EXTENT]->flags & HAS_LOAD)) return false;
    EACH (var, used_vars(c, bound->kid[FOR_EXTENT]))
      if (list_find(outside, var) < 0) return false;
    // Threads that each add to one total would race.
    EACH (iter, find_all(c, bound, K_ITER))
      if (iter->i == REDUCE && mentions(c, iter->kid[ITER_VALUE], bound->kid[FOR_VAR]))
        return false;
  }
  return true;
}

// A statement that defines something from memory takes all that follows it into its launch.
static bool takes_the_rest(Ref s) {
  return s->kind == K_LET || s->kind == K_ALLOC || s->kind == K_VIEW;
}

static bool fits_statements(Ctx *c, Ref body) {
  EACH (s, body) {
    if (!stays_on_host(c, s) && takes_the_rest(s))
      return fits_launch(c, list_slice(c, body, s_at, body->n));
    if (!stays_on_host(c, s) && !fits_launch(c, s)) return false;
    EACH (part, stays_on_host(c, s) ? s : NONE)
      if (is_body(part) && !fits_statements(c, part)) return false;
  }
  return true;
}

bool fits_gpu(Ctx *c, Ref kernel) {
  bool foreign = false;
  walk(c, kernel, spot_foreign, &foreign);
  return !foreign && fits_statements(c, kernel->kid[KERNEL_BODY]);
}

// ---- Launching. ----

Ref on_one_thread(Scheduler *s, Ref body) {
  return bound_loop(s->c, BLOCK_X, new_sym(s->c, "block", I64), i64(s->c, 1),
                    &(Refs){(Ref *)body->kid, body->n, body->n});
}

// Gives the PARALLEL loop at the top of a statement a thread for each turn; NULL if there is none.
static Ref on_threads(Scheduler *s, Ref statement) {
  Ctx *c = s->c;
  while (statement->kind == K_FOR && statement->i == SERIAL &&
         is_int(statement->kid[FOR_EXTENT], 1) && statement->kid[FOR_BODY]->n == 1)
    statement = substitute_one(c, statement->kid[FOR_BODY]->kid[0], statement->kid[FOR_VAR],
                               cast(c, statement->kid[FOR_VAR]->dtype, statement->kid[FOR_MIN]));
  if (statement->kind != K_FOR || statement->i != PARALLEL || statement->kid[FOR_STEP] != NONE ||
      (statement->kid[FOR_EXTENT]->flags & HAS_LOAD))
    return NULL;
  Ref var = statement->kid[FOR_VAR], extent = cast(c, I64, statement->kid[FOR_EXTENT]),
      size = i64(c, TURNS_PER_BLOCK);
  Ref block = new_sym(c, "block", I64), thread = new_sym(c, "thread", I64);
  Ref turn = EXPR(c, "$0 * $1 + $2", block, size, thread);
  Ref start = let(c, var, cast(c, var->dtype, add(c, turn, statement->kid[FOR_MIN])));
  Ref guarded =
      when(c, arith(c, K_LT, turn, extent), list_insert(c, statement->kid[FOR_BODY], 0, start));
  Ref threads = bound_loop(c, THREAD_X, thread, size, &(Refs){&guarded, 1, 1});
  return bound_loop(c, BLOCK_X, block, ceildiv(c, extent, size), &(Refs){&threads, 1, 1});
}

// Moves a small shared or local buffer into the one launch that uses it. A large one stays global:
// it is indexed as if there were no threads, as a schedule leaves it before it is compacted.
static Ref sink(Ctx *c, Ref rest, Ref alloc) {
  Ref buffer = alloc->kid[ALLOC_BUFFER];
  int user = -1;
  EACH (s, rest)
    if (mentions(c, s, buffer)) user = user == -1 ? s_at : -2;
  if (user < 0 || !(is_shared(buffer) || is_local(buffer)) || !is_small(c, buffer)) return NULL;
  Ref s = rest->kid[user];
  if (!grid_loops(c, s)->n || (s->kind != K_FOR && s->kind != K_ATTR && s->kind != K_BLOCK) ||
      (s->kind == K_FOR && grid_axis(s) < 0) || mentions(c, list_slice(c, s, 0, s->n - 1), buffer))
    return NULL;
  s = with_kid(c, s, s->n - 1, list_insert(c, last_of(s), 0, alloc));
  return has_room(c, s) ? with_kid(c, rest, user, s) : NULL;
}

Ref launch_as_written(Scheduler *s, Ref body) {
  Ctx *c = s->c;
  Refs out = {0};
  while (body->n) {
    Ref statement = body->kid[0], rest = list_slice(c, body, 1, body->n);
    Ref sunk = statement->kind == K_ALLOC ? sink(c, rest, statement) : NULL;
    if (sunk) {
      rest = sunk;
    } else if (stays_on_host(c, statement)) {
      EACH (part, statement)
        if (is_body(part)) statement = with_kid(c, statement, part_at, launch_as_written(s, part));
      PUSH(c, &out, statement);
    } else if (takes_the_rest(statement)) {
      PUSH(c, &out, on_one_thread(s, body));
      break;
    } else {
      Ref launch =
          grid_axis(statement) >= 0 ? statement : on_threads(s, parallelize(c, statement, 2));
      PUSH(c, &out, launch ? launch : on_one_thread(s, LIST(c, statement)));
    }
    body = rest;
  }
  return list_of(c, &out);
}
