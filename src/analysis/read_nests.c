// Reading a kernel's statements as nests.
//
// Each store becomes a nest over the loops around it, with lets put in place. Where loops hold
// several stores, they are given a copy of the loops each, if that changes no result; a buffer that
// each turn fills anew gains a dimension for each of those loops:
//
//   for i, j:                            for i, j: acc[i, j, 0] = 0
//     acc[0] = 0                         for i, j, k: acc[i, j, 0] += a[i, k] * b[k, j]
//     for k: acc[0] += a[i,k] * b[k,j]   for i, j: c[i, j] = acc[i, j, 0]
//     c[i, j] = acc[0]
//
// The first of these then becomes the start of the second, and schedules inline the third.
#include "analysis/access.h"
#include "analysis/contraction.h"
#include "analysis/survey.h"

enum { MAX_LET_HEIGHT = 64, MAX_PIECES = 32 };

// A store, and what stands around it.
typedef struct {
  Ref loops, extents;  // outermost first
  Ref where, store;
  Ref init;    // the store of a block's init, or NULL
  Ref firsts;  // ... which runs where these indices, given as a load, are all 0
  const char *name;
} Piece;

typedef struct {
  Ctx *c;
  const Nests *kernel;
  Ref statement;
  Map values;   // loop, block and let variables -> their values in terms of the loops
  Map scalars;  // a buffer of one element that is assigned once -> that value
  Map depths;   // a buffer that the statement allocates -> the count of loops around that, plus 1
  Refs own;     // those buffers
  VEC(Piece) pieces;
  const char *obstacle;
} Reader;

static bool give_up(Reader *r, const char *obstacle) {
  r->obstacle = obstacle;
  return false;
}

static Ref resolve_access(Ctx *c, Ref e, void *reader) {
  const Reader *r = reader;
  if (e->kind != K_LOAD && e->kind != K_STORE) return e;
  if (e->kind == K_LOAD && map_get(&r->scalars, e->kid[LOAD_BUFFER]))
    return map_get(&r->scalars, e->kid[LOAD_BUFFER]);
  Refs indices = {0};
  EACH (index, e->kid[LOAD_INDICES]) PUSH(c, &indices, widen_index(c, index));
  return with_kid(c, e, LOAD_INDICES, list_of(c, &indices));
}

static Ref resolved(Reader *r, Ref e) {
  return rewrite(r->c, substitute_afresh(r->c, e, &r->values), resolve_access, r);
}

// Whether a value may be computed where it is used instead: `scope` changes nothing that it reads.
static bool may_be_deferred(Ctx *c, Ref value, Ref scope) {
  const Nest whole = {.statement = scope};
  return !has_effect_call(c, value) && value->height < MAX_LET_HEIGHT &&
         is_unchanged_by(c, value, &whole, &whole + 1);
}

static bool read_statement(Reader *r, Piece around, Ref s);

static bool read_loop(Reader *r, Piece around, Ref s) {
  Ctx *c = r->c;
  Ref extent = widen_index(c, resolved(r, s->kid[FOR_EXTENT])),
      first = resolved(r, s->kid[FOR_MIN]);
  if (s->kid[FOR_STEP] != NONE || s->i == THREAD_BOUND)
    return give_up(r, "a loop has a step or is bound to threads; count from 0 in steps of 1");
  bool fixed = !((extent->flags | first->flags) & HAS_LOAD);
  EACH (outer, around.loops) fixed &= !mentions(c, extent, outer);
  if (!fixed)
    return give_up(r, "a loop's range depends on data or on an outer loop; use a fixed range");
  Ref old = s->kid[FOR_VAR], var = new_sym(c, name_of(old), I64);
  const bool natural = list_find(r->kernel->sizes, simplify_dim(c, extent)) >= 0 ||
                       dims_hold(c, EXPR(c, "$0 >= 0", extent)) == YES;
  around.loops = list_append(c, around.loops, var);
  around.extents = list_append(c, around.extents,
                               simplify_dim(c, natural ? extent : max_of(c, extent, i64(c, 0))));
  map_put(c, &r->values, old, add(c, cast(c, old->dtype, var), cast(c, old->dtype, first)));
  return read_statement(r, around, s->kid[FOR_BODY]);
}

static bool read_condition(Reader *r, Piece *around, Ref cond) {
  cond = widen_tests(r->c, resolved(r, cond));
  around->where = both(r->c, around->where, cond);
  return may_be_deferred(r->c, cond, r->statement) ||
         give_up(r, "a condition reads what the loops write; choose values with T.if_then_else");
}

static bool read_block(Reader *r, Piece around, Ref s) {
  Ctx *c = r->c;
  Ref init = s->kid[BLOCK_INIT], body = s->kid[BLOCK_BODY];
  if (s->kid[BLOCK_WHERE] != NONE && !read_condition(r, &around, s->kid[BLOCK_WHERE])) return false;
  Refs firsts = {0}, sizes = {0};
  EACH (iter, s->kid[BLOCK_ITERS]) {
    Ref value = resolved(r, iter->kid[ITER_VALUE]);
    if (!may_be_deferred(c, value, r->statement))
      return give_up(r, "a block's axis reads what the loops write");
    map_put(c, &r->values, iter->kid[ITER_VAR], cast(c, iter->kid[ITER_VAR]->dtype, value));
    if (iter->i != REDUCE) continue;
    PUSH(c, &firsts, widen_index(c, sub(c, value, resolved(r, iter->kid[ITER_MIN]))));
    PUSH(c, &sizes, widen_index(c, resolved(r, iter->kid[ITER_EXTENT])));
  }
  around.name = name_of(s);
  if (init == NONE) return read_statement(r, around, body);
  if (around.init || init->n != 1 || init->kid[0]->kind != K_STORE || find_all(c, body, K_FOR)->n)
    return give_up(r, "a block reduces several values at once; give each a block of its own");
  around.init = resolved(r, init->kid[0]);
  around.firsts = load(c, new_buffer(c, "steps", BOOL, list_of(c, &sizes), NULL),
                       simplify(c, NULL, list_of(c, &firsts)));
  const int before = r->pieces.n;
  return read_statement(r, around, body) &&
         (r->pieces.n == before + 1 ||
          give_up(r, "a block reduces several values at once; give each a block of its own"));
}

// Whether the statement after the allocation at `at` is the only one to assign its one element.
static bool is_named_value(Ctx *c, Ref body, int at) {
  Ref buffer = body->kid[at]->kid[ALLOC_BUFFER], next = at + 1 < body->n ? body->kid[at + 1] : NONE;
  const Nest rest = {.statement = list_slice(c, body, MIN(at + 2, body->n), body->n)};
  return next->kind == K_STORE && next->kid[STORE_BUFFER] == buffer &&
         next->kid[STORE_MASK] == NONE && is_int(product(c, dims_of(buffer)), 1) &&
         !mentions(c, next->kid[STORE_VALUE], buffer) && !writes_buffer(c, &rest, buffer);
}

static bool read_body(Reader *r, Piece around, Ref body) {
  Ctx *c = r->c;
  for (int at = 0; at < body->n; at++) {
    Ref s = body->kid[at], rest = list_slice(c, body, at + 1, body->n);
    if (s->kind == K_LET) {
      Ref value = resolved(r, s->kid[LET_VALUE]);
      if (!may_be_deferred(c, value, rest))
        return give_up(r, "a variable keeps a value that the loops then overwrite");
      map_put(c, &r->values, s->kid[LET_VAR], value);
    } else if (s->kind != K_ALLOC) {
      if (!read_statement(r, around, s)) return false;
    } else if (is_named_value(c, body, at) &&
               may_be_deferred(c, resolved(r, rest->kid[0]->kid[STORE_VALUE]), rest)) {
      map_put(c, &r->scalars, s->kid[ALLOC_BUFFER], resolved(r, body->kid[++at]->kid[STORE_VALUE]));
    } else if (is_static(dims_of(s->kid[ALLOC_BUFFER]))) {
      map_put_int(c, &r->depths, s->kid[ALLOC_BUFFER], around.loops->n + 1);
      PUSH(c, &r->own, s->kid[ALLOC_BUFFER]);
    } else {
      return give_up(r, "a buffer of varying size is allocated in a loop; allocate it outside");
    }
  }
  return true;
}

static bool read_statement(Reader *r, Piece around, Ref s) {
  if (s->kind == K_FOR) return read_loop(r, around, s);
  if (s->kind == K_BLOCK) return read_block(r, around, s);
  if (s->kind == K_LIST) return read_body(r, around, s);
  if (s->kind == K_IF && !s->kid[IF_ELSE]->n && !around.init &&
      !(s->kid[IF_COND]->flags & HAS_LOAD))
    return read_condition(r, &around, s->kid[IF_COND]) && read_body(r, around, s->kid[IF_THEN]);
  if (s->kind != K_STORE || s->kid[STORE_MASK] != NONE)
    return give_up(r,
                   "it holds a branch, a while loop, a check or a call; choose values with "
                   "T.if_then_else");
  around.store = resolved(r, s);
  PUSH(r->c, &r->pieces, around);
  return r->pieces.n <= MAX_PIECES || give_up(r, "one loop holds too many stores");
}

// ---- Buffers that each turn of some loops fills anew. ----

static int count_shared_loops(Ref a, Ref b) {
  int count = 0;
  while (count < MIN(a->n, b->n) && a->kid[count] == b->kid[count]) count++;
  return count;
}

static Ref piece_parts(Ctx *c, const Piece *p) {
  return LIST(c, p->where, p->store, p->init ? p->init : NONE);
}

// Whether the piece gives every element a value of its own making, in the loops within `depth`.
static bool fills_anew(Ctx *c, const Piece *p, Ref buffer, int depth) {
  Ref first = p->init ? p->init : p->store;
  if (first->kid[STORE_BUFFER] != buffer || mentions(c, first->kid[STORE_VALUE], buffer))
    return false;
  Refs vars = {0}, extents = {0};
  EACH (var, p->loops) {
    const bool indexes = mentions(c, first->kid[STORE_INDICES], var);
    const bool reduces = p->init && mentions(c, p->firsts, var);
    if (var_at < depth ? indexes || reduces : !indexes && !reduces) return false;
    if (var_at >= depth && mentions(c, p->where, var)) return false;
    if (!indexes) continue;
    PUSH(c, &vars, var);
    PUSH(c, &extents, p->extents->kid[var_at]);
  }
  Ref place = load(c, buffer, first->kid[STORE_INDICES]);
  const Nest nest = plain_nest(c, "", list_of(c, &vars), list_of(c, &extents), place, NONE);
  return point_touching(c, &nest, place, nest.at);
}

// The number of outer loops in each of whose turns the buffer starts afresh.
static int private_depth(Reader *r, Ref buffer, const Piece **first) {
  int depth = MAX_RANK;
  bool same_condition = true;
  for (const Piece *p = r->pieces.at; p < r->pieces.at + r->pieces.n; p++) {
    if (!mentions(r->c, piece_parts(r->c, p), buffer)) continue;
    if (!*first) *first = p;
    depth = MIN(depth, count_shared_loops((*first)->loops, p->loops));
    same_condition &= p->where == (*first)->where || is_int((*first)->where, 1);
  }
  const int declared = (int)MAX(map_int(&r->depths, buffer) - 1, 0);
  return *first && same_condition && fills_anew(r->c, *first, buffer, depth) ? depth : declared;
}

typedef struct {
  Ref from, to, turn;
} Expansion;

static Ref expand_access(Ctx *c, Ref e, void *expansion) {
  const Expansion *x = expansion;
  if ((e->kind != K_LOAD && e->kind != K_STORE) || e->kid[LOAD_BUFFER] != x->from) return e;
  Ref indices = list_join(c, x->turn, e->kid[LOAD_INDICES]);
  return e->kind == K_LOAD ? load(c, x->to, indices)
                           : store(c, x->to, indices, e->kid[STORE_VALUE]);
}

// Gives the buffer that takes this one's place. It is never larger than one that exists already.
static Ref expand_buffer(Reader *r, Ref buffer) {
  Ctx *c = r->c;
  const Piece *first = NULL;
  const int depth = private_depth(r, buffer, &first);
  if (!first || !depth) return buffer;
  Ref dims = list_join(c, list_slice(c, first->extents, 0, depth), dims_of(buffer));
  int64_t room = 0;
  EACH (other, find_all(c, r->statement, K_BUFFER))
    room = MAX(room, estimate(c, product(c, dims_of(other))));
  if (dims->n > MAX_RANK || estimate(c, product(c, dims)) > 2 * room) return NULL;
  Expansion x = {buffer, new_buffer(c, name_of(buffer), buffer->dtype, dims, NULL),
                 list_slice(c, first->loops, 0, depth)};
  for (Piece *p = r->pieces.at; p < r->pieces.at + r->pieces.n; p++) {
    p->store = rewrite(c, p->store, expand_access, &x);
    if (p->init) p->init = rewrite(c, p->init, expand_access, &x);
  }
  return x.to;
}

// ---- From pieces to nests. ----

static bool spot_unusual(Ctx *c, Ref e, void *found) {
  (void)c;
  *(bool *)found |= dtype_lanes(e->dtype) > 1 || e->dtype == HANDLE ||
                    (e->kind == K_LOAD && e->kid[LOAD_MASK] != NONE) ||
                    (e->kind == K_INTRIN && intrinsic_info[e->i].class == EFFECT);
  return true;
}

// Whether the block's init runs at the first step of the reduction, and at no other.
static bool starts_once(Ctx *c, const Piece *p, const Nest *n) {
  Ref reduced = list_slice(c, n->vars, n->n_spatial, n->vars->n),
      firsts = p->firsts->kid[LOAD_INDICES];
  EACH (var, n->vars)
    if (var_at >= n->n_spatial || is_int(n->extents->kid[var_at], 1))
      firsts = substitute_one(c, firsts, var, i64(c, 0));
  return p->init->kid[STORE_BUFFER] == n->buffer && p->init->kid[STORE_INDICES] == n->at &&
         simplify(c, NULL, firsts) == list_repeat(c, i64(c, 0), firsts->n) &&
         touches_apart(c, n, p->firsts, reduced);
}

static bool read_reduction(Reader *r, const Piece *p, Nest *n) {
  Ctx *c = r->c;
  Ref self = nest_place(c, n), update = n->value;
  if (update->kind == K_SUB && update->kid[LEFT] == self &&
      (is_float(self->dtype) || is_signed(self->dtype)))
    update = binary(c, K_ADD, self, mul(c, update->kid[RIGHT], number(c, self->dtype, -1)));
  const bool combines = has_trait(update, ASSOCIATIVE) && list_find(update, self) >= 0;
  Ref term = combines ? update->kid[!list_find(update, self)] : NULL;
  if (!term || mentions(c, term, n->buffer))
    return give_up(r,
                   "an element is written again and again, but not as `x = x + term` (or *, min, "
                   "max, and, or)");
  n->combiner = update->kind;
  n->term = term;
  n->init = p->init ? p->init->kid[STORE_VALUE] : self;
  n->value = n->total = new_var(c, "total", prim_type(c, self->dtype));
  bool regular = !p->init || starts_once(c, p, n);
  for (int axis = n->n_spatial; axis < n->vars->n; axis++)
    regular &= !mentions(c, n->init, n->vars->kid[axis]);
  return regular || give_up(r, "T.init does not run just once for each element, at its first step");
}

// A store under `if k == 0`, such as one that starts a sum, runs in one turn of the loop over k.
static void keep_first_turns(Ctx *c, Piece *p) {
  Ref tests = conjuncts(c, p->where);
  EACH (var, p->loops) {
    if (list_find(tests, arith(c, K_EQ, var, i64(c, 0))) < 0) continue;
    p->where = both(c, p->where, arith(c, K_GT, p->extents->kid[var_at], i64(c, 0)));
    p->extents = with_kid(c, p->extents, var_at, i64(c, 1));
  }
}

static bool read_piece(Reader *r, Piece *p, Nest *n) {
  Ctx *c = r->c;
  keep_first_turns(c, p);
  Ref place = load(c, p->store->kid[STORE_BUFFER], p->store->kid[STORE_INDICES]);
  Refs vars[2] = {{0}}, extents[2] = {{0}};
  EACH (var, p->loops) {
    const bool reduced = !mentions(c, place, var) && !is_int(p->extents->kid[var_at], 1);
    PUSH(c, &vars[reduced], var);
    PUSH(c, &extents[reduced], p->extents->kid[var_at]);
  }
  Ref spatial = list_of(c, &vars[0]);
  *n = plain_nest(c, p->name, list_join(c, spatial, list_of(c, &vars[1])),
                  list_join(c, list_of(c, &extents[0]), list_of(c, &extents[1])), place,
                  p->store->kid[STORE_VALUE]);
  n->pos = r->statement->pos;
  n->n_spatial = spatial->n;
  n->where = p->where;
  if ((p->init || vars[1].n) && !read_reduction(r, p, n)) return false;
  bool unusual = false;
  walk(c, nest_parts(c, n), spot_unusual, &unusual);
  if (unusual) return give_up(r, "it uses vectors, handles or calls; write it with scalars");
  EACH (e, nest_loads(c, n, n->buffer))
    if (e != place) return give_up(r, "it reads other elements of the buffer that it writes");
  if ((n->at->flags & HAS_LOAD) || !touches_apart(c, n, place, spatial))
    return give_up(r,
                   "two turns of its loops may write one element; index the result by the loops");
  return true;
}

// Whether each nest may run to its end before the next begins, though they were in shared loops.
static bool may_distribute(Reader *r, const NestList *nests) {
  for (int a = 0; a < nests->n; a++)
    for (int b = a + 1; b < nests->n; b++) {
      const Piece *first = &r->pieces.at[a];
      for (int i = 0; i < count_shared_loops(first->loops, r->pieces.at[b].loops); i++) {
        Ref var = first->loops->kid[i];
        if (!is_int(first->extents->kid[i], 1) &&
            !may_interleave(r->c, &nests->at[a], var, &nests->at[b], var))
          return give_up(r, "one turn of a loop uses what another has written");
      }
    }
  return true;
}

static bool tidy_nest(Reader *r, Nest *n) {
  Ctx *c = r->c;
  simplify_nest(c, n);
  join_split_axes(c, n);
  simplify_nest(c, n);
  for (int axis = n->n_spatial; axis < n->vars->n; axis++)
    if (mentions(c, n->where, n->vars->kid[axis]))
      return give_up(r,
                     "a condition leaves out terms of a reduction; choose the term with "
                     "T.if_then_else");
  if (n->combiner && n->n_spatial == n->vars->n) {
    n->value = n->init == identity_of(c, n->combiner, n->term->dtype)
                   ? n->term
                   : binary(c, n->combiner, n->init, n->term);
    n->combiner = K_NONE;
    n->total = n->init = n->term = NONE;
  }
  return true;
}

// `others` is the rest of the kernel's body.
static bool read_all(Reader *r, Ref others, NestList *nests, Refs *temps) {
  Ctx *c = r->c;
  const Piece top = {empty_list(c), empty_list(c), boolean(c, true), .name = "compute"};
  if (!read_statement(r, top, r->statement)) return false;
  Refs candidates = r->own;
  for (int i = 0; r->pieces.n > 1 && i < r->kernel->temps.n; i++)
    if (!mentions(c, others, r->kernel->temps.at[i])) PUSH(c, &candidates, r->kernel->temps.at[i]);
  for (int i = 0; i < candidates.n; i++) {
    Ref buffer = expand_buffer(r, candidates.at[i]);
    if (!buffer) return give_up(r, "a buffer in a loop would be too large for all turns at once");
    if (buffer != candidates.at[i] || i < r->own.n) PUSH(c, temps, buffer);
  }
  for (int i = 0; i < r->pieces.n; i++) {
    PUSH(c, nests, (Nest){0});
    if (!read_piece(r, &r->pieces.at[i], &nests->at[i])) return false;
  }
  if (!may_distribute(r, nests)) return false;
  for (int i = 0; i < nests->n; i++) {
    if (!tidy_nest(r, &nests->at[i])) return false;
    if (i) renew_axes(c, &nests->at[i]);
  }
  return true;
}

// A reduction that goes on from what the nest before it has stored starts from that value instead.
// Right if both cover the whole buffer, and the reduction does not change what the value reads.
static bool absorb_start(Ctx *c, const Nest *first, Nest *n) {
  if (first->statement || n->statement || first->combiner || first->buffer != n->buffer ||
      n->init != nest_place(c, n) || !is_int(first->where, 1) || !is_int(n->where, 1) ||
      updates_in_place(c, first) || !point_touching(c, n, n->init, n->at))
    return false;
  Ref point = point_touching(c, first, nest_place(c, first), n->at);
  if (!point) return false;
  n->init = substitute_all(c, first->value, first->vars, point);
  simplify_nest(c, n);
  return true;
}

static void read_top_statement(Ctx *c, Nests *k, Ref body, int at) {
  Reader r = {.c = c, .kernel = k, .statement = body->kid[at]};
  NestList nests = {0};
  Refs temps = {0}, others = {0};
  EACH (s, k->temps.n && find_all(c, r.statement, K_STORE)->n > 1 ? body : NONE)
    if (s_at != at && s->kind != K_ALLOC) PUSH(c, &others, s);
  if (!read_all(&r, list_of(c, &others), &nests, &temps)) {
    PUSH(c, &k->nests,
         ((Nest){.statement = r.statement, .obstacle = r.obstacle, .pos = r.statement->pos}));
    return;
  }
  push_all(c, &k->temps, list_of(c, &temps));
  for (Nest *n = nests.at; n < nests.at + nests.n; n++) {
    if (k->nests.n && absorb_start(c, &k->nests.at[k->nests.n - 1], n)) k->nests.n--;
    factor_out_invariants(c, n);
    PUSH(c, &k->nests, *n);
  }
}

static const char *find_obstacle(Ctx *c, Ref kernel) {
  Ref body = kernel->kid[KERNEL_BODY];
  if (has_flag(kernel, BY_HAND)) return "it was scheduled by hand";
  if (has_flag(kernel, SCHEDULED)) return "it is marked " SCHEDULED;
  if (find_all(c, body, K_VIEW)->n || find_all(c, body, K_ADDRESS)->n)
    return "it takes views or addresses of buffers; index the buffers themselves";
  if (find_all(c, body, K_RETURN)->n) return "it returns early";
  EACH (buffer, find_all(c, kernel, K_BUFFER))
    if (buffer->kid[BUFFER_STRIDES]->n || buffer->kid[BUFFER_OFFSET] != NONE)
      return "a buffer has strides or an offset; declare it without";
  return NULL;
}

Nests read_nests(Ctx *c, Ref kernel) {
  Nests k = {.params = kernel->kid[KERNEL_PARAMS], .opaque = find_obstacle(c, kernel)};
  Refs sizes = {0};
  EACH (param, k.params)
    EACH (dim, param->kind == K_BUFFER ? simplify_dim(c, dims_of(param)) : NONE)
      if (dim->n && refs_find(&sizes, dim) < 0) PUSH(c, &sizes, dim);
  k.sizes = list_of(c, &sizes);
  Ref body = kernel->kid[KERNEL_BODY];
  for (int at = 0; at < body->n && !k.opaque; at++) {
    Ref s = body->kid[at];
    if (s->kind == K_LET && may_be_deferred(c, s->kid[LET_VALUE], body))
      body = substitute_one(c, list_drop(c, body, at--), s->kid[LET_VAR], s->kid[LET_VALUE]);
    else if (s->kind == K_LET)
      k.opaque = "a variable keeps a value that the kernel overwrites";
    else if (s->kind == K_ALLOC && (s->flags & HAS_LOAD))
      k.opaque = "the size of a buffer depends on data";
    else if (s->kind == K_ALLOC)
      PUSH(c, &k.temps, s->kid[ALLOC_BUFFER]);
    else if (s->kind == K_ASSERT && !(s->flags & HAS_LOAD))
      PUSH(c, &k.checks, s);
    else
      read_top_statement(c, &k, body, at);
  }
  return k;
}
