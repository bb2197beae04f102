// Traversals that work for every kind of node.
#include "ir/core/node.h"

// Nodes are not in scratch memory, so a traversal that gives one can release all that it took.
static Ref keeping_only(Ctx *c, Arena mark, Ref result) {
  scratch_release(c, mark);
  return result;
}

Ref map_kids(Ctx *c, Ref e, Ref (*fn)(Ctx *, Ref, void *), void *arg) {
  Ref few[8], *copy = NULL;
  for (int i = 0; i < e->n; i++) {
    Ref kid = fn(c, e->kid[i], arg);
    if (!copy && kid != e->kid[i])
      copy = memcpy(e->n <= COUNT(few) ? few : NEW(c, Ref, e->n), e->kid, e->n * sizeof(Ref));
    if (copy) copy[i] = kid;
  }
  return copy ? with_kids(c, e, copy) : e;
}

typedef struct {
  Map memo;
  Ref (*fn)(Ctx *, Ref, void *);
  void *arg;
} Rewriter;

static Ref rewrite_step(Ctx *c, Ref e, void *rewriter) {
  Rewriter *r = rewriter;
  Ref done = map_get(&r->memo, e);
  if (done) return done;
  const Pos outer = c->pos;
  if (e->pos) c->pos = e->pos;
  done = r->fn(c, map_kids(c, e, rewrite_step, r), r->arg);
  c->pos = outer;
  return map_put(c, &r->memo, e, done);
}

Ref rewrite(Ctx *c, Ref e, Ref (*fn)(Ctx *, Ref, void *), void *arg) {
  return rewrite_step(c, e, &(Rewriter){.fn = fn, .arg = arg});
}

typedef struct {
  const Map *replacements;
  Map *memo;
} Substitution;

static Ref substitute_step(Ctx *c, Ref e, void *substitution) {
  const Substitution *s = substitution;
  if (!(e->flags & (HAS_VAR | HAS_GLOBAL))) return e;
  Ref hit = map_get(s->replacements, e);
  if (!hit && s->memo != s->replacements) hit = map_get(s->memo, e);
  if (hit || e->kind == K_SYM) return hit ? hit : e;
  Ref result = e, shape = e->kind == K_TENSOR_TYPE ? e->kid[TENSOR_SHAPE] : NONE;
  if (shape->kind == K_VAR) {  // which may become a literal shape
    shape = substitute_step(c, shape, substitution);
    result = with_kid(c, e, TENSOR_SHAPE, shape->kind == K_SHAPE ? shape->kid[SHAPE_DIMS] : shape);
  } else {
    result = map_kids(c, e, substitute_step, substitution);
  }
  return map_put(c, s->memo, e, result);
}

Ref substitute(Ctx *c, Ref e, Map *replacements) {
  return substitute_step(c, e, &(Substitution){replacements, replacements});
}

Ref substitute_afresh(Ctx *c, Ref e, const Map *replacements) {
  const Arena mark = c->scratch;
  return keeping_only(c, mark, substitute_step(c, e, &(Substitution){replacements, &(Map){0}}));
}

Ref substitute_one(Ctx *c, Ref e, Ref from, Ref to) {
  const Arena mark = c->scratch;
  Map replacements = {0};
  map_put(c, &replacements, from, to);
  return keeping_only(c, mark, substitute(c, e, &replacements));
}

Ref substitute_all(Ctx *c, Ref e, Ref from_list, Ref to_list) {
  const Arena mark = c->scratch;
  Map replacements = {0};
  EACH (from, from_list) map_put(c, &replacements, from, to_list->kid[from_at]);
  return keeping_only(c, mark, substitute(c, e, &replacements));
}

typedef struct {
  Map seen;
  bool (*fn)(Ctx *, Ref, void *);
  void *arg;
  bool fn_took_memory;
} Walker;

static void walk_step(Ctx *c, Ref e, Walker *w) {
  if (map_get(&w->seen, e)) return;
  map_put(c, &w->seen, e, e);
  const Arena before = c->scratch;
  const bool descend = w->fn(c, e, w->arg);
  w->fn_took_memory |= !scratch_is_at(c, before);
  for (int i = 0; descend && i < e->n; i++) walk_step(c, e->kid[i], w);
}

void walk(Ctx *c, Ref e, bool (*fn)(Ctx *, Ref, void *), void *arg) {
  const Arena mark = c->scratch;
  Walker walker = {.fn = fn, .arg = arg};
  walk_step(c, e, &walker);
  if (!walker.fn_took_memory) scratch_release(c, mark);
}

typedef struct {
  Kind kind;
  Refs found;
} Search;

static bool collect_kind(Ctx *c, Ref e, void *search) {
  Search *s = search;
  if (e->kind == s->kind) PUSH(c, &s->found, e);
  const int needed = s->kind == K_LOAD                    ? HAS_LOAD
                     : s->kind == K_GLOBAL                ? HAS_GLOBAL
                     : kind_info[s->kind].traits & PLACED ? HAS_PLACE
                                                          : 0;
  return (e->flags & needed) == needed;
}

Ref find_all(Ctx *c, Ref e, Kind kind) {
  const Arena mark = c->scratch;
  Search search = {.kind = kind};
  walk(c, e, collect_kind, &search);
  return keeping_only(c, mark, list_of(c, &search.found));
}

typedef struct {
  Refs used, bound;
} Variables;

static bool collect_variables(Ctx *c, Ref e, void *variables) {
  Variables *v = variables;
  if (has_trait(e, VARIABLE)) PUSH(c, &v->used, e);
  for (int slot = 0; slot < e->n && !has_trait(e, VARIADIC); slot++) {
    if (!slot_has(e, slot, DEFINES)) continue;
    if (e->kid[slot]->kind == K_LIST)
      push_all(c, &v->bound, e->kid[slot]);
    else
      PUSH(c, &v->bound, e->kid[slot]);
  }
  return e->kind != K_SYM && (e->flags & HAS_VAR);
}

static Variables variables_of(Ctx *c, Ref e) {
  Variables v = {0};
  if (e->flags & HAS_VAR) walk(c, e, collect_variables, &v);
  return v;
}

Ref used_vars(Ctx *c, Ref e) {
  const Arena mark = c->scratch;
  const Variables v = variables_of(c, e);
  return keeping_only(c, mark, list_of(c, &v.used));
}

Ref free_vars(Ctx *c, Ref e) {
  const Arena mark = c->scratch;
  const Variables v = variables_of(c, e);
  Map bound = {0};
  Refs free = {0};
  for (int i = 0; i < v.bound.n; i++) map_put(c, &bound, v.bound.at[i], e);
  for (int i = 0; i < v.used.n; i++)
    if (!map_get(&bound, v.used.at[i])) PUSH(c, &free, v.used.at[i]);
  return keeping_only(c, mark, list_of(c, &free));
}

static bool contains(Ctx *c, Ref e, Ref part, Map *seen) {
  if (e == part) return true;
  if (e->height <= part->height || (part->flags & ~e->flags)) return false;
  if (e->height > part->height + 3) {  // lower trees are quicker to search than to remember
    if (map_get(seen, e)) return false;
    map_put(c, seen, e, e);
  }
  for (int i = 0; i < e->n; i++)
    if (contains(c, e->kid[i], part, seen)) return true;
  return false;
}

bool mentions(Ctx *c, Ref e, Ref part) {
  const Arena mark = c->scratch;
  const bool found = contains(c, e, part, &(Map){0});
  scratch_release(c, mark);
  return found;
}

Ref clone_bound(Ctx *c, Ref e, Map *replacements) {
  const Variables v = variables_of(c, e);
  Substitution substitution = {replacements, replacements};
  // Scalars first, since the types of the others may mention them.
  for (int scalars = 1; scalars >= 0; scalars--)
    for (int i = 0; i < v.bound.n; i++) {
      Ref old = v.bound.at[i];
      if ((old->kind == K_SYM) != scalars || map_get(replacements, old)) continue;
      Ref copy = fresh_copy(c, map_kids(c, old, substitute_step, &substitution));
      map_put(c, replacements, old, copy);
    }
  return substitute(c, e, replacements);
}
