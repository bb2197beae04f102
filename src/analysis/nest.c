#include "analysis/nest.h"

Ref nest_parts(Ctx *c, const Nest *n) {
  return n->statement ? n->statement : LIST(c, n->init, n->term, n->where, n->at, n->value);
}

void set_nest_parts(Nest *n, Ref parts) {
  Ref *fields[] = {&n->init, &n->term, &n->where, &n->at, &n->value};
  for (int i = 0; i < COUNT(fields); i++) *fields[i] = parts->kid[i];
}

Facts nest_facts(Ctx *c, const Nest *n) {
  Facts facts = {.sizes = true};
  EACH (var, n->vars) assume_range(c, &facts, var, n->extents->kid[var_at]);
  return facts;
}

void simplify_nest(Ctx *c, Nest *n) {
  Ref parts = nest_parts(c, n);
  for (int i = n->vars->n - 1; i >= 0; i--) {
    if (!is_int(n->extents->kid[i], 1)) continue;
    parts = substitute_one(c, parts, n->vars->kid[i], i64(c, 0));
    n->vars = list_drop(c, n->vars, i);
    n->extents = list_drop(c, n->extents, i);
    n->n_spatial -= i < n->n_spatial;
  }
  Facts facts = nest_facts(c, n);
  set_nest_parts(n, simplify(c, &facts, parts));
}

Ref nest_loads(Ctx *c, const Nest *n, Ref buffer) {
  Refs loads = {0};
  EACH (e, find_all(c, nest_parts(c, n), K_LOAD))
    if (!buffer || e->kid[LOAD_BUFFER] == buffer) PUSH(c, &loads, e);
  return list_of(c, &loads);
}

Ref load_position(Ctx *c, Ref e) {
  return flat_index(c, e->kid[LOAD_BUFFER], e->kid[LOAD_INDICES]);
}
Ref store_position(Ctx *c, const Nest *n) { return flat_index(c, n->buffer, n->at); }

bool is_sum_of_products(const Nest *n) {
  return !n->statement && n->combiner == K_ADD && n->term->kind == K_MUL &&
         n->term->kid[LEFT] != n->term->kid[RIGHT];
}

Ref nest_statement(Ctx *c, const Nest *n) {
  if (n->statement) return n->statement;
  Ref value = n->combiner ? binary(c, n->combiner, load(c, n->buffer, n->at), n->term) : n->value;
  return block_nest(
      c, n->name, n->vars, n->extents, n->n_spatial, is_int(n->where, 1) ? NONE : n->where,
      n->combiner ? store(c, n->buffer, n->at, n->init) : NONE, store(c, n->buffer, n->at, value));
}

// ---- Reading. ----

typedef struct {
  Ctx *c;
  Ref sizes;  // the dimensions of the parameters, which cannot be negative
  Refs vars, extents;
  Map values;       // loop, block and let variables -> their values in terms of `vars`
  Ref where, init;  // `init` is a store
  Refs reduced;     // the axes over which `init` does not repeat
  const char *name;
  bool in_block;
} Reader;

static Ref widen_accesses(Ctx *c, Ref e, void *unused) {
  if (e->kind != K_LOAD && e->kind != K_STORE) return e;
  (void)unused;
  Refs indices = {0};
  EACH (index, e->kid[LOAD_INDICES]) PUSH(c, &indices, widen_index(c, index));
  return with_kid(c, e, LOAD_INDICES, list_of(c, &indices));
}

static Ref resolved(Reader *r, Ref e) {
  Map values = map_copy(r->c, &r->values);
  return rewrite(r->c, substitute(r->c, e, &values), widen_accesses, NULL);
}

static bool read_loop(Reader *r, Ref s) {
  Ctx *c = r->c;
  Ref extent = widen_index(c, resolved(r, s->kid[FOR_EXTENT]));
  if (s->kid[FOR_STEP] != NONE || s->i == THREAD_BOUND || (extent->flags & HAS_LOAD)) return false;
  for (int i = 0; i < r->vars.n; i++)
    if (mentions(c, extent, r->vars.at[i])) return false;
  Ref old = s->kid[FOR_VAR], var = new_sym(c, name_of(old), I64);
  PUSH(c, &r->vars, var);
  const bool natural = list_find(r->sizes, simplify_dim(c, extent)) >= 0 ||
                       dims_hold(c, EXPR(c, "$0 >= 0", extent)) == YES;
  PUSH(c, &r->extents, simplify_dim(c, natural ? extent : max_of(c, extent, i64(c, 0))));
  if (r->init && !r->in_block) PUSH(c, &r->reduced, var);
  map_put(c, &r->values, old,
          add(c, cast(c, old->dtype, var), cast(c, old->dtype, resolved(r, s->kid[FOR_MIN]))));
  return true;
}

static bool read_block(Reader *r, Ref s) {
  Ctx *c = r->c;
  Ref init = s->kid[BLOCK_INIT];
  if (s->kid[BLOCK_WHERE] != NONE) r->where = both(c, r->where, resolved(r, s->kid[BLOCK_WHERE]));
  EACH (iter, s->kid[BLOCK_ITERS]) {
    Ref value = resolved(r, iter->kid[ITER_VALUE]), var = widen_index(c, value);
    map_put(c, &r->values, iter->kid[ITER_VAR], cast(c, iter->kid[ITER_VAR]->dtype, value));
    if (iter->i != REDUCE || init == NONE) continue;
    if (refs_find(&r->vars, var) < 0 || !is_int(iter->kid[ITER_MIN], 0)) return false;
    PUSH(c, &r->reduced, var);
  }
  r->name = name_of(s);
  r->in_block = true;
  if (init == NONE) return true;
  if (r->init || init->n != 1 || init->kid[0]->kind != K_STORE) return false;
  r->init = resolved(r, init->kid[0]);
  return true;
}

// Descends to the one store at the bottom; NULL if there is anything else on the way.
static Ref read_down(Reader *r, Ref s) {
  if (s->kind == K_STORE) return resolved(r, s);
  if (s->kind == K_FOR) return read_loop(r, s) ? read_down(r, s->kid[FOR_BODY]) : NULL;
  if (s->kind == K_BLOCK) return read_block(r, s) ? read_down(r, s->kid[BLOCK_BODY]) : NULL;
  if (s->kind != K_LIST) return NULL;
  int at = 0;
  for (; at < s->n && s->kid[at]->kind == K_LET && !(s->kid[at]->flags & HAS_LOAD); at++)
    map_put(r->c, &r->values, s->kid[at]->kid[LET_VAR], resolved(r, s->kid[at]->kid[LET_VALUE]));
  if (at + 2 == s->n && s->kid[at]->kind == K_STORE && s->kid[at + 1]->kind == K_FOR && !r->init &&
      is_int(r->where, 1)) {
    r->init = resolved(r, s->kid[at++]);  // a sum written out: clear, then accumulate
    r->in_block = false;
  }
  return at + 1 == s->n ? read_down(r, s->kid[at]) : NULL;
}

static bool spot_unusual(Ctx *c, Ref e, void *found) {
  (void)c;
  *(bool *)found |= dtype_lanes(e->dtype) > 1 || e->dtype == HANDLE ||
                    (e->kind == K_LOAD && last_of(e) != NONE) ||
                    (e->kind == K_INTRIN && intrinsic_info[e->i].class == EFFECT);
  return true;
}

// Whether different points write different elements. A block promises that by its spatial axes.
static bool writes_apart(Ctx *c, const Reader *r, const Nest *n) {
  if (n->at->flags & HAS_LOAD) return false;
  for (int i = 0; i < n->n_spatial && !r->in_block; i++) {
    bool alone = false;
    EACH (index, n->at) {
      Ref stride = stride_of(c, index, n->vars->kid[i]);
      int others = 0;
      EACH (var, n->vars) others += var_at != i && mentions(c, index, var);
      alone |= stride && stride->kind == K_INT && stride->i && !others;
    }
    if (!alone) return false;
  }
  return true;
}

static bool read_reduction(Ctx *c, const Reader *r, Nest *n) {
  Ref self = load(c, n->buffer, n->at), update = n->value;
  const Kind kind = update->kind;
  if (kind != K_ADD && kind != K_MUL && kind != K_MIN && kind != K_MAX && kind != K_AND &&
      kind != K_OR)
    return false;
  if (update->kid[LEFT] != self && update->kid[RIGHT] != self) return false;
  n->combiner = kind;
  n->term = update->kid[update->kid[LEFT] == self ? RIGHT : LEFT];
  n->init = r->init ? r->init->kid[STORE_VALUE] : self;
  n->value = n->total = new_var(c, "total", prim_type(c, self->dtype));
  if (r->init && (r->init->kid[STORE_BUFFER] != n->buffer || r->init->kid[STORE_INDICES] != n->at))
    return false;
  EACH (var, n->vars) {
    const bool reduced = var_at >= n->n_spatial;
    if (reduced && (mentions(c, n->where, var) || mentions(c, n->init, var))) return false;
    if (r->init && reduced != (refs_find(&r->reduced, var) >= 0) &&
        !is_int(n->extents->kid[var_at], 1))
      return false;
  }
  return !mentions(c, n->term, n->buffer);
}

static bool read_nest(Ctx *c, Ref s, Ref sizes, Nest *n) {
  Reader r = {.c = c, .sizes = sizes, .where = boolean(c, true), .name = "compute"};
  Ref bottom = read_down(&r, s);
  if (!bottom || bottom->kid[STORE_MASK] != NONE) return false;
  *n = (Nest){.name = r.name,
              .pos = s->pos,
              .total = NONE,
              .init = NONE,
              .term = NONE,
              .where = r.where,
              .buffer = bottom->kid[STORE_BUFFER],
              .at = bottom->kid[STORE_INDICES],
              .value = bottom->kid[STORE_VALUE]};
  Refs vars = {0}, extents = {0};
  for (int spatial = 1; spatial >= 0; spatial--) {
    n->n_spatial = vars.n;
    for (int i = 0; i < r.vars.n; i++) {
      if ((mentions(c, n->at, r.vars.at[i]) || is_int(r.extents.at[i], 1)) != spatial) continue;
      PUSH(c, &vars, r.vars.at[i]);
      PUSH(c, &extents, r.extents.at[i]);
    }
  }
  n->vars = list_of(c, &vars);
  n->extents = list_of(c, &extents);
  if ((r.init || n->n_spatial < vars.n) && !read_reduction(c, &r, n)) return false;
  bool unusual = false;
  walk(c, nest_parts(c, n), spot_unusual, &unusual);
  EACH (e, nest_loads(c, n, n->buffer)) unusual |= e->kid[LOAD_INDICES] != n->at;
  if (unusual || !writes_apart(c, &r, n)) return false;
  simplify_nest(c, n);
  if (n->combiner && n->n_spatial == n->vars->n) {
    n->value = n->init == identity_of(c, n->combiner, n->term->dtype)
                   ? n->term
                   : binary(c, n->combiner, n->init, n->term);
    n->combiner = K_NONE;
    n->total = n->init = n->term = NONE;
  }
  return true;
}

Nests read_nests(Ctx *c, Ref kernel) {
  Nests k = {.params = kernel->kid[KERNEL_PARAMS]};
  Refs sizes = {0};
  EACH (param, k.params)
    EACH (dim, param->kind == K_BUFFER ? simplify_dim(c, dims_of(param)) : NONE)
      if (dim->n && refs_find(&sizes, dim) < 0) PUSH(c, &sizes, dim);
  k.sizes = list_of(c, &sizes);
  Ref body = kernel->kid[KERNEL_BODY];
  k.opaque = has_flag(kernel, SCHEDULED) || find_all(c, body, K_VIEW)->n ||
             find_all(c, body, K_ADDRESS)->n || find_all(c, body, K_RETURN)->n;
  EACH (buffer, find_all(c, kernel, K_BUFFER))
    k.opaque |= buffer->kid[BUFFER_STRIDES]->n || buffer->kid[BUFFER_OFFSET] != NONE;
  EACH (s, k.opaque ? NONE : body) {
    Nest nest = {0};
    k.opaque |= s->kind == K_LET;
    if (s->kind == K_ALLOC && !(dims_of(s->kid[ALLOC_BUFFER])->flags & HAS_LOAD)) {
      PUSH(c, &k.temps, s->kid[ALLOC_BUFFER]);
    } else if (s->kind == K_ASSERT && !(s->flags & HAS_LOAD)) {
      PUSH(c, &k.checks, s);
    } else {
      k.opaque |= s->kind == K_ALLOC;
      if (!read_nest(c, s, k.sizes, &nest)) nest = (Nest){.statement = s, .pos = s->pos};
      PUSH(c, &k.nests, nest);
    }
  }
  return k;
}

bool is_flat_copy(Ctx *c, const Nests *k) {
  if (k->opaque || k->nests.n != 1 || k->nests.at[0].statement) return false;
  const Nest *n = &k->nests.at[0];
  if (n->value->kind != K_LOAD || !is_int(n->where, 1) || n->value->kid[LOAD_BUFFER] == n->buffer)
    return false;
  Facts facts = nest_facts(c, n);
  Ref count = product(c, n->extents);
  return dims_equal(c, count, product(c, dims_of(n->buffer))) == YES &&
         dims_equal(c, count, product(c, dims_of(n->value->kid[LOAD_BUFFER]))) == YES &&
         is_int(simplify(c, &facts, sub(c, load_position(c, n->value), store_position(c, n))), 0);
}
