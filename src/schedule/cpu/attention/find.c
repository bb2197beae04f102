// Recognising attention in a kernel's nests, however it was spelled.
//
// With all elementwise nests put in place, it is four reductions:
//
//   dot[row, key] = sum(query * keys)            peak[row] = max(score)
//   total[row] = sum(exp(score - peak))          result[row, feature] = sum(exp(score - peak) /
//   total * values)
//
// where `score` is any formula of `dot`: a scale, a cap, a mask. Slices, transposes, repeated heads
// and conversions of the keys and values go into their indices, and cost no copy.
//
// Keys whose score is minus infinity, or next to it, take no part. Leaving them out changes a
// result only if those keys or their values are themselves infinite or NaN.
#include "schedule/cpu/attention/attention.h"

#define HIDDEN_SCORE (-1e38)  // exp() of this less any higher float is 0
enum { FEW_ROWS = 8, MOST_FEATURES = 1024, TALLEST_FORMULA = 100 };

typedef struct {
  Scheduler *s;
  const Nest *last;
  Facts facts;
  bool only_copies;
} Finder;

// The one nest that computes all of a temporary, from what has not changed by the last nest's end.
static const Nest *definition_of(const Finder *f, Ref buffer) {
  Ctx *c = f->s->c;
  const Nest *found = NULL;
  for (const Nest *n = f->s->k.nests.at; n < f->s->k.nests.at + f->s->k.nests.n; n++) {
    if (n->buffer != buffer) continue;
    if (found) return NULL;
    found = n;
  }
  const bool whole = found && found < f->last && is_int(found->where, 1) &&
                     is_plain_temp(f->s, buffer) &&
                     is_indexed_by_axes(c, found, nest_place(c, found));
  return whole && is_unchanged_by(c, nest_parts(c, found), found + 1, f->last + 1) ? found : NULL;
}

static Ref at_element(Ctx *c, const Nest *n, Ref e, Ref access) {
  Ref point = point_touching(c, n, nest_place(c, n), access->kid[LOAD_INDICES]);
  return substitute_all(c, e, list_slice(c, n->vars, 0, n->n_spatial), point);
}

static Ref without_casts(Ref e) {
  return e->kind == K_CAST ? without_casts(e->kid[CAST_VALUE]) : e;
}

// A load, perhaps converted or scaled by a number.
static Ref source_of(Ref e) {
  if (e->kind == K_MUL && is_literal(e->kid[RIGHT])) e = e->kid[LEFT];
  return without_casts(e)->kind == K_LOAD ? without_casts(e) : NULL;
}

static Ref expand(Ctx *c, Ref e, void *finder) {
  Finder *f = finder;
  const Nest *n = e->kind == K_LOAD ? definition_of(f, e->kid[LOAD_BUFFER]) : NULL;
  if (!n || n->combiner || n->value->height > TALLEST_FORMULA / 4 ||
      (f->only_copies && !source_of(n->value)))
    return e;
  Ref value = rewrite(c, simplify(c, &f->facts, at_element(c, n, n->value, e)), expand, f);
  return value->height < TALLEST_FORMULA ? value : e;
}

static Ref expanded(Finder *f, Ref e, bool only_copies) {
  f->only_copies = only_copies;
  return simplify(f->s->c, &f->facts, rewrite(f->s->c, e, expand, f));
}

static bool is_plain_reduction(Ctx *c, const Nest *n, Kind combiner) {
  return n && !n->statement && n->combiner == combiner && n->vars->n == n->n_spatial + 1 &&
         n->term->dtype == F32 && n->init == identity_of(c, combiner, F32);
}

// The term, at `var`, of the reduction that a load reads; NULL if it is no such one.
static Ref term_of(Finder *f, Ref access, Kind combiner, Ref var, Ref *extent) {
  Ctx *c = f->s->c;
  const Nest *n = access->kind == K_LOAD ? definition_of(f, access->kid[LOAD_BUFFER]) : NULL;
  if (!is_plain_reduction(c, n, combiner) || n->value != n->total) return NULL;
  if (*extent && dims_equal(c, *extent, last_of(n->extents)) != YES) return NULL;
  *extent = last_of(n->extents);
  assume_range(c, &f->facts, var, *extent);
  return substitute_one(c, at_element(c, n, n->term, access), last_of(n->vars), var);
}

static bool sums_to(Finder *f, Attention *a, Ref access, Kind combiner, Ref expected) {
  Ref term = term_of(f, access, combiner, a->key, &a->n_keys);
  return term && expanded(f, term, false) == expected;
}

// The score, if `weights` is the softmax of that over the keys; else NULL.
static Ref read_softmax(Finder *f, Attention *a, Ref weights) {
  Ctx *c = f->s->c;
  if (weights->kind != K_MUL && weights->kind != K_DIV) return NULL;
  Ref power = weights->kid[LEFT], total = weights->kid[RIGHT];
  if (weights->kind == K_MUL && (total->kind != K_DIV || total->kid[LEFT] != number(c, F32, 1)))
    return NULL;
  if (weights->kind == K_MUL) total = total->kid[RIGHT];
  Ref gap = power->kind == K_INTRIN && power->i == I_EXP ? power->kid[0] : NONE;
  if (gap->kind != K_SUB || mentions(c, LIST(c, total, gap->kid[RIGHT]), a->key)) return NULL;
  return sums_to(f, a, total, K_ADD, power) && sums_to(f, a, gap->kid[RIGHT], K_MAX, gap->kid[LEFT])
             ? gap->kid[LEFT]
             : NULL;
}

// Gives the buffer of the dots, or NULL.
static Ref read_dots(Finder *f, Attention *a, Ref score) {
  Ctx *c = f->s->c;
  a->depth = new_sym(c, "depth", I64);
  EACH (access, find_all(c, score, K_LOAD)) {
    a->n_depth = NULL;
    Ref term =
        mentions(c, access, a->key) ? term_of(f, access, K_ADD, a->depth, &a->n_depth) : NULL;
    if (!term || term->kind != K_MUL) continue;
    const int keys = mentions(c, term->kid[RIGHT], a->key);
    a->keys = expanded(f, term->kid[keys], true);
    a->query = expanded(f, term->kid[!keys], true);
    a->dot = new_var(c, "dot", prim_type(c, F32));
    a->score = substitute_one(c, score, access, a->dot);
    return mentions(c, a->query, a->key) ? NULL : access->kid[LOAD_BUFFER];
  }
  return NULL;
}

static bool runs_along(Ctx *c, Facts *facts, Ref e, Ref var, Ref extent) {
  return source_of(e) && extent->kind == K_INT && extent->i > 1 && extent->i <= MOST_FEATURES &&
         !(source_of(e)->kid[LOAD_INDICES]->flags & HAS_LOAD) &&
         has_unit_stride(c, simplify(c, facts, load_position(c, source_of(e))), var);
}

static bool sort_axes(Scheduler *s, Attention *a) {
  Ctx *c = s->c;
  // With every formula as its term, a nest has the heads that share keys split off as an axis.
  Nest *n = &a->result;
  n->vars = list_append(c, n->vars, a->depth);
  n->extents = list_append(c, n->extents, a->n_depth);
  n->term = LIST(c, a->query, a->keys, a->values, a->score);
  split_divided_axes(c, n);
  if (n->vars->n != n->n_spatial + 2) return false;
  a->query = n->term->kid[0], a->keys = n->term->kid[1], a->values = n->term->kid[2],
  a->score = n->term->kid[3];
  Facts facts = nest_facts(c, n);
  Refs vars[2] = {{0}}, extents[2] = {{0}};
  EACH (var, list_slice(c, n->vars, 0, n->n_spatial)) {
    Ref extent = n->extents->kid[var_at];
    if (!a->feature && runs_along(c, &facts, a->values, var, extent) &&
        !mentions(c, LIST(c, a->query, a->keys, a->score), var)) {
      a->feature = var, a->n_features = extent;
      continue;
    }
    const bool is_row = !mentions(c, LIST(c, a->keys, a->values), var);
    PUSH(c, &vars[is_row], var);
    PUSH(c, &extents[is_row], extent);
  }
  a->batch_vars = list_of(c, &vars[0]), a->batch_extents = list_of(c, &extents[0]);
  a->row_vars = list_of(c, &vars[1]), a->row_extents = list_of(c, &extents[1]);
  // The last row axis is taken for the position. It goes outermost, so that a task's rows see
  // alike.
  const int last = a->row_vars->n - 1;
  if (last > 0) {
    a->row_vars = list_insert(c, list_drop(c, a->row_vars, last), 0, last_of(a->row_vars));
    a->row_extents = list_insert(c, list_drop(c, a->row_extents, last), 0, last_of(a->row_extents));
  }
  Ref heads = product(c, last > 0 ? list_drop(c, a->row_extents, 0) : a->row_extents);
  a->heads =
      heads->kind == K_INT && heads->i > 0 && heads->i <= (last > 0 ? 64 : FEW_ROWS) ? heads->i : 1;
  return a->feature && runs_along(c, &facts, a->keys, a->depth, a->n_depth);
}

// The condition that a key is not hidden by the mask, as far as that does not depend on its dot.
static Ref visibility(Ctx *c, Ref score, Ref dot) {
  Ref always = boolean(c, true), hidden = number(c, F32, HIDDEN_SCORE);
  if (score->kind == K_ADD &&
      mentions(c, score->kid[LEFT], dot) != mentions(c, score->kid[RIGHT], dot)) {
    const int own = mentions(c, score->kid[RIGHT], dot);
    return both(c, visibility(c, score->kid[own], dot),
                negate(c, arith(c, K_LE, score->kid[!own], hidden)));
  }
  if (score->kind != K_SELECT || mentions(c, score->kid[SELECT_IF], dot)) return always;
  const int own = mentions(c, score->kid[SELECT_THEN], dot) ? SELECT_THEN : SELECT_ELSE;
  Ref other = score->kid[SELECT_THEN + SELECT_ELSE - own];
  if (other->kind != K_FLOAT || !(other->f <= HIDDEN_SCORE)) return always;
  Ref chosen = own == SELECT_THEN ? score->kid[SELECT_IF] : negate(c, score->kid[SELECT_IF]);
  return score->i ? chosen : both(c, chosen, visibility(c, score->kid[own], dot));
}

// Whether to prefer this to tiles over packed keys and values, which are faster for many rows that
// each see all keys.
static bool pays(Ctx *c, const Attention *a, Ref visible) {
  Ref rows = simplify_dim(c, product(c, a->row_extents));
  if (a->heads > 1 || (rows->kind == K_INT && rows->i <= FEW_ROWS)) return true;
  const bool has_cache = dims_equal(c, rows, a->n_keys) != YES;
  if (has_cache && rows->kind == K_SYM) return true;
  return mentions(c, visible, a->key) && mentions(c, visible, a->row_vars->kid[0]);
}

// A nest that finds, for each row that the mask tells apart, the first or the last visible key.
static Ref add_search(Scheduler *s, NestList *searches, const Attention *a, Ref visible,
                      Kind combiner) {
  Ctx *c = s->c;
  Refs vars = {0}, extents = {0};
  EACH (var, list_join(c, a->batch_vars, a->row_vars))
    if (mentions(c, visible, var)) {
      PUSH(c, &vars, var);
      PUSH(c, &extents, extent_of(&a->result, var));
    }
  const char *name = combiner == K_MIN ? "first_seen" : "last_seen";
  Ref buffer = new_buffer(c, name, I32, list_of(c, &extents), "global"),
      place = load(c, buffer, list_of(c, &vars));
  PUSH(c, &vars, a->key);
  PUSH(c, &extents, a->n_keys);
  Nest n = plain_nest(c, name, list_of(c, &vars), list_of(c, &extents), place,
                      new_var(c, "total", prim_type(c, I32)));
  n.n_spatial--;
  n.combiner = combiner;
  n.total = n.value;
  n.init = identity_of(c, combiner, I32);
  n.term = choose(c, visible, cast(c, I32, a->key), n.init);
  renew_axes(c, &n);
  PUSH(c, &s->k.temps, buffer);
  PUSH(c, searches, n);
  return place;
}

static void remove_unread(Scheduler *s, NestList *nests) {
  for (int i = nests->n - 1; i >= 0; i--) {
    bool read = nests->at[i].statement || refs_find(&s->k.temps, nests->at[i].buffer) < 0;
    for (int j = 0; j < nests->n && !read; j++)
      read = j != i && reads_buffer(s->c, &nests->at[j], nests->at[i].buffer);
    if (!read) remove_nest(nests, i);
  }
}

static bool can_compute_in_vectors(const Scheduler *s, const Attention *a) {
  Scheduler trial = {.c = s->c, .facts.sizes = true};
  Nest flat = a->result;
  flatten_accesses(&trial, &flat);
  return can_vectorize(s->c, flat.term->kid[0], a->depth) &&
         can_vectorize(s->c, flat.term->kid[3], a->key) &&
         can_vectorize(s->c, LIST(s->c, nest_place(s->c, &flat), flat.value), a->feature);
}

static bool replace_attention(Scheduler *s, int at, int weights_side) {
  Ctx *c = s->c;
  const Nest *last = &s->k.nests.at[at];
  Finder f = {s, last, nest_facts(c, last), false};
  Attention a = {.result = *last,
                 .key = last_of(last->vars),
                 .n_keys = last_of(last->extents),
                 .first_seen = NONE,
                 .last_seen = NONE};
  Ref score = read_softmax(&f, &a, expanded(&f, last->term->kid[weights_side], false));
  Ref dots = score ? read_dots(&f, &a, score) : NULL;
  if (!dots) return false;
  a.values = expanded(&f, last->term->kid[!weights_side], true);
  if (!sort_axes(s, &a) || !can_compute_in_vectors(s, &a) ||
      reads_buffer(c, &a.result, last->buffer))
    return false;
  Ref visible = visibility(c, a.score, a.dot);
  if (!pays(c, &a, visible)) return false;
  NestList nests = {0};
  for (int i = 0; i < at; i++) PUSH(c, &nests, s->k.nests.at[i]);
  if (mentions(c, visible, a.key)) {
    a.first_seen = add_search(s, &nests, &a, visible, K_MIN);
    a.last_seen = add_search(s, &nests, &a, visible, K_MAX);
  }
  Refs touched = {0};
  EACH (access, find_all(c, LIST(c, nest_parts(c, &a.result), a.first_seen, a.last_seen), K_LOAD))
    PUSH(c, &touched, NODE(c, K_EVAL, 0, access));
  PUSH(c, &touched, store(c, last->buffer, a.result.at, a.result.value));
  const Attention *kept = memcpy(NEW(c, Attention, 1), &a, sizeof a);
  PUSH(c, &nests, ((Nest){last->name, last->pos, list_of(c, &touched), .attention = kept}));
  for (int i = at + 1; i < s->k.nests.n; i++) PUSH(c, &nests, s->k.nests.at[i]);
  remove_unread(s, &nests);
  for (int i = 0; i < nests.n; i++)
    if (nests.at[i].buffer == dots) return false;  // something else wants the scores
  s->k.nests = nests;
  return true;
}

void find_attention(Scheduler *s) {
  bool has_maximum = false;
  for (int at = 0; at < s->k.nests.n; at++) {
    const Nest *n = &s->k.nests.at[at];
    has_maximum |= n->combiner == K_MAX;
    if (!has_maximum || !is_plain_reduction(s->c, n, K_ADD) || !is_sum_of_products(n) ||
        !is_int(n->where, 1) || list_find(n->extents, i64(s->c, 0)) >= 0)
      continue;
    if (replace_attention(s, at, LEFT) || replace_attention(s, at, RIGHT))
      at = -1, has_maximum = false;
  }
}
