#include "ir/op/define.h"

static Ref new_index(Ctx *c, const char *stem, int position) {
  return new_sym(c, format(c, "%s%d", stem, position), I64);
}

Stage stage(Call *k, const char *name, Ref shape) {
  Refs at = {0};
  for (int i = 0; i < shape->n; i++) PUSH(k->c, &at, new_index(k->c, "v", i));
  shape = simplify_dim(k->c, dims_of(shape_value(k->c, shape)));
  return (Stage){.k = k, .name = name, .shape = shape, .at = list_of(k->c, &at)};
}

Ref reduce_axis(Stage *s, Ref extent) {
  Ctx *c = s->k->c;
  Ref var = new_index(c, "k", s->reduce_vars.n);
  PUSH(c, &s->reduce_vars, var);
  PUSH(c, &s->reduce_extents, simplify_dim(c, cast(c, I64, extent)));
  return var;
}

Ref reduce_axes(Stage *s, Ref extents) {
  Refs vars = {0};
  EACH (extent, extents) PUSH(s->k->c, &vars, reduce_axis(s, extent));
  return list_of(s->k->c, &vars);
}

void append(Call *k, Ref statement) {
  push_all(k->c, &k->body, statement->kind == K_LIST ? statement : LIST(k->c, statement));
}

Ref temporary(Call *k, const char *name, DType dtype, Ref shape) {
  Ctx *c = k->c;
  shape = dims_of(tensor_type(c, dtype, simplify_dim(c, shape)));
  if (is_static(shape)) element_count(c, shape);
  Ref buffer = new_buffer(c, name, dtype, shape, "global");
  append(k, allocate(c, ALLOC_OF_BLOCK, buffer));
  return buffer;
}

Ref block_nest(Ctx *c, const char *name, Ref vars, Ref extents, int n_spatial, Ref where, Ref init,
               Ref body) {
  Refs loops = {0}, iters = {0};
  EACH (var, vars) {
    PUSH(c, &loops, new_index(c, "i", var_at));
    PUSH(c, &iters,
         NODE(c, K_ITER, var_at < n_spatial ? SPATIAL : REDUCE, loops.at[var_at], i64(c, 0),
              extents->kid[var_at], var));
  }
  // A block's predicate is in terms of the loops.
  where = substitute_all(c, where, vars, list_of(c, &loops));
  Ref nest = NODE(c, K_BLOCK, 0, str(c, name), list_of(c, &iters), where, NONE, NONE, empty_dict(c),
                  init->kind == K_STORE ? LIST(c, init) : init,
                  body->kind == K_LIST ? body : LIST(c, body));
  for (int i = vars->n - 1; i >= 0; i--) nest = loop(c, SERIAL, loops.at[i], extents->kid[i], nest);
  return nest;
}

static bool only_reduces(Ctx *c, Ref block, Ref var) {
  bool reduces = false;
  EACH (iter, block->kid[BLOCK_ITERS]) {
    if (!mentions(c, iter->kid[ITER_VALUE], var)) continue;
    if (iter->i != REDUCE) return false;
    reduces = true;
  }
  return reduces;
}

// The nest with one step of each reduction loop and only the block's init. `*empty` becomes the
// condition that one of those loops has no steps.
static Ref init_nest(Ctx *c, Ref nest, Ref block, Ref *empty) {
  if (nest == block) return with_kid(c, block, BLOCK_BODY, empty_list(c));
  Ref var = nest->kid[FOR_VAR], inner = init_nest(c, nest->kid[FOR_BODY]->kid[0], block, empty);
  if (mentions(c, *empty, var)) *empty = boolean(c, false);
  nest = with_kid(c, nest, FOR_BODY, LIST(c, inner));
  if (!only_reduces(c, block, var)) return nest;
  *empty = either(c, *empty, EXPR(c, "$0 <= 0", nest->kid[FOR_EXTENT]));
  return with_kid(c, with_i(c, nest, SERIAL), FOR_EXTENT, int_of(c, var->dtype, 1));
}

static Ref cover_empty_reductions(Ctx *c, Ref e, void *unused) {
  if (!(e->flags & HAS_PLACE)) return e;
  if (e->kind != K_LIST) return map_kids(c, e, cover_empty_reductions, unused);
  Refs statements = {0};
  EACH (nest, e) {
    Ref block = nest, empty = boolean(c, false);
    while (block->kind == K_FOR && block->kid[FOR_BODY]->n == 1)
      block = block->kid[FOR_BODY]->kid[0];
    const bool reduces = block->kind == K_BLOCK && block->kid[BLOCK_INIT] != NONE;
    Ref init = reduces ? init_nest(c, nest, block, &empty) : NULL;
    PUSH(c, &statements, reduces ? nest : cover_empty_reductions(c, nest, unused));
    if (is_int(empty, 0) || prove(c, NULL, negate(c, empty))) continue;
    PUSH(c, &statements, when(c, empty, LIST(c, clone_bound(c, init, &(Map){0}))));
  }
  return list_of(c, &statements);
}

Ref with_empty_reductions(Ctx *c, Ref body) { return cover_empty_reductions(c, body, NULL); }

static void end_stage(Stage *s, Ref init, Ref body) {
  Ctx *c = s->k->c;
  append(s->k, block_nest(c, s->name, list_join(c, s->at, list_of(c, &s->reduce_vars)),
                          list_join(c, s->shape, list_of(c, &s->reduce_extents)), s->at->n,
                          s->where ? s->where : NONE, init, body));
}

void yield_statements(Stage *s, Ref body) { end_stage(s, NONE, body); }

static void choose_target(Stage *s, DType dtype) {
  if (!s->target) s->target = temporary(s->k, s->name, dtype, s->shape);
  if (!s->target_at) s->target_at = s->at;
}

Ref yield(Stage *s, Ref value) {
  choose_target(s, value->dtype);
  end_stage(s, NONE, store(s->k->c, s->target, s->target_at, value));
  return s->target;
}

Ref identity_of(Ctx *c, Kind combiner, DType dtype) {
  if (combiner == K_MIN) return highest(c, dtype);
  if (combiner == K_MAX) return lowest(c, dtype);
  return number(c, dtype, combiner == K_MUL || combiner == K_AND);
}

Ref reduce(Stage *s, Kind combiner, Ref value) {
  Ctx *c = s->k->c;
  choose_target(s, value->dtype);
  Ref update = binary(c, combiner, load(c, s->target, s->target_at), value);
  Ref start = identity_of(c, combiner, value->dtype);
  if (!s->reduce_vars.n) return yield(s, value);
  // Schedules need not know of reductions that are always empty.
  if (refs_find(&s->reduce_extents, i64(c, 0)) >= 0) {
    s->reduce_vars.n = s->reduce_extents.n = 0;
    s->where = NULL;
    return yield(s, start);
  }
  end_stage(s, store(c, s->target, s->target_at, start), store(c, s->target, s->target_at, update));
  return s->target;
}

static Ref broadcast_dim(Call *k, Ref a, Ref b, Ref shape_a, Ref shape_b) {
  Ctx *c = k->c;
  if (is_int(b, 1) || dims_equal(c, a, b) == YES) return a;
  if (is_int(a, 1)) return b;
  require(k, EXPR(c, "$0 == $1 or $0 == 1 or $1 == 1", a, b),
          "cannot broadcast the shapes %s and %s", show(c, shape_a), show(c, shape_b));
  k->vague = true;
  if (a->kind == K_INT || b->kind == K_INT) return a->kind == K_INT ? a : b;
  return EXPR(c, "select($0 == 1, $1, $0)", a, b);
}

Ref broadcast_shapes(Call *k, Ref a, Ref b) {
  Ref one = i64(k->c, 1);
  Refs dims = {0};
  for (int back = MAX(a->n, b->n); back > 0; back--)
    PUSH(k->c, &dims,
         broadcast_dim(k, back > a->n ? one : a->kid[a->n - back],
                       back > b->n ? one : b->kid[b->n - back], a, b));
  return list_of(k->c, &dims);
}

Ref broadcast_indices(Ctx *c, Ref shape, Ref full, Ref at) {
  Refs indices = {0};
  if (shape->n > full->n) fail(c, "cannot broadcast %s to %s", show(c, shape), show(c, full));
  EACH (dim, shape) {
    const int position = full->n - shape->n + dim_at;
    Ref index = at->kid[position];
    const bool exact = dims_equal(c, dim, full->kid[position]) == YES;
    PUSH(c, &indices, exact ? index : EXPR(c, "$0 * select($1 == 1, 0, 1)", index, dim));
  }
  return list_of(c, &indices);
}

Ref load_broadcast(const Stage *s, Ref buffer) {
  return load(s->k->c, buffer, broadcast_indices(s->k->c, dims_of(buffer), s->shape, s->at));
}

Ref data_index(const Stage *s, Ref index, Ref extent) {
  Ctx *c = s->k->c;
  // A failed check reads element 0, which must then exist.
  require(s->k, EXPR(c, "$0 > 0 or $1 == 0", extent, product(c, s->shape)),
          "cannot index a dimension of size 0");
  const bool may_be_negative = is_signed(index->dtype);
  index = cast(c, I64, index);
  if (may_be_negative) index = EXPR(c, "select($0 < 0 and $0 >= -$1, $0 + $1, $0)", index, extent);
  return INTRIN(c, I_CHECKED, index, cast(c, I64, extent));
}
