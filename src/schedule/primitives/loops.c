// The primitives on loops. Splitting and fusing keep the order of all work, so they are always
// right.
#include "ir/tir/threads.h"
#include "schedule/primitives/tree.h"

static Site find_plain_loop(Ctx *c, Ref kernel, Ref var) {
  const Site site = find_loop(c, kernel, var);
  if (site.node->i != SERIAL || site.node->kid[FOR_ATTRS]->n)
    fail(c, "%s is parallel, vectorized, unrolled, bound or annotated already", describe(c, var));
  return site;
}

// Makes a body run only if `cond` holds: through the blocks' predicates, where all work is in
// blocks.
static Ref guarded(Ctx *c, Ref body, Ref cond) {
  Refs statements = {0};
  EACH (s, body) {
    if (s->kind == K_BLOCK) {
      Ref where = s->kid[BLOCK_WHERE];
      s = with_kid(c, s, BLOCK_WHERE, where == NONE ? cond : both(c, cond, where));
    } else if (s->kind == K_FOR &&
               !((s->kid[FOR_MIN]->flags | s->kid[FOR_EXTENT]->flags) & HAS_LOAD)) {
      s = with_kid(c, s, FOR_BODY, guarded(c, s->kid[FOR_BODY], cond));
    } else if (s->kind != K_ALLOC || !is_static(dims_of(s->kid[ALLOC_BUFFER]))) {
      return LIST(c, when(c, cond, body));
    }
    PUSH(c, &statements, s);
  }
  return list_of(c, &statements);
}

// The factors as extents in the loop's type, with the missing one worked out.
static Ref complete_factors(Ctx *c, Facts *facts, Ref kernel, Ref extent, Ref factors) {
  Ref known = i64(c, 1), sizes = used_vars(c, kernel->kid[KERNEL_PARAMS]);
  const int missing = list_find(factors, NONE);
  if (!factors->n) fail(c, "there must be at least one factor");
  EACH (factor, factors) {
    if (factor_at == missing) continue;
    if (factor == NONE) fail(c, "only one factor may be None");
    bool valid = is_signed(factor->dtype) && !(factor->flags & HAS_LOAD) &&
                 bounds_of(c, facts, factor).lo >= (factor->kind == K_INT);
    EACH (var, used_vars(c, factor)) valid &= list_find(sizes, var) >= 0;
    if (!valid) fail(c, "a factor must be a positive integer or a size, not %s", show(c, factor));
    known = simplify(c, facts, mul(c, known, widen_index(c, factor)));
    if (known->kind == K_INT && (known->i <= 0 || known->i > INT32_MAX / 2))
      fail(c, "the factors are too large");
  }
  Ref whole = widen_index(c, extent);
  if (missing >= 0)
    factors = with_kid(c, factors, missing, simplify(c, facts, ceildiv(c, whole, known)));
  else if (!prove(c, facts, arith(c, K_GE, known, whole)))
    fail(c, "the factors come to %s, which may be less than the extent %s; leave one as None",
         show(c, known), show(c, extent));
  Refs extents = {0};
  EACH (factor, factors) PUSH(c, &extents, narrow_index(c, factor, extent->dtype));
  return list_of(c, &extents);
}

Step split_loop(Ctx *c, Ref kernel, Ref var, Ref factors) {
  const Site site = find_plain_loop(c, kernel, var);
  Facts facts = facts_within(c, kernel, site.loops);
  Ref extent = cast(c, var->dtype, site.node->kid[FOR_EXTENT]);
  Ref extents = complete_factors(c, &facts, kernel, extent, factors),
      turn = int_of(c, var->dtype, 0);
  Refs parts = {0};
  EACH (size, extents) {
    Ref part = new_sym(c, format(c, "%s_%d", name_of(var), size_at), var->dtype);
    PUSH(c, &parts, part);
    turn = simplify(c, NULL, add(c, mul(c, turn, size), part));
  }
  Ref nest = substitute_one(c, site.node->kid[FOR_BODY], var,
                            add(c, turn, cast(c, var->dtype, site.node->kid[FOR_MIN])));
  Ref turns = int_of(c, var->dtype, 1);
  EACH (size, extents) turns = mul(c, turns, size);
  if (!prove(c, &facts, arith(c, K_EQ, turns, extent)))
    nest = guarded(c, nest, arith(c, K_LT, turn, extent));
  for (int i = parts.n - 1; i >= 0; i--)
    nest = LIST(c, loop(c, SERIAL, parts.at[i], extents->kid[i], nest));
  return (Step){replace_statement(c, kernel, site.node, nest), list_of(c, &parts)};
}

static bool range_mentions(Ctx *c, Ref s, Ref var) {
  return mentions(c, LIST(c, s->kid[FOR_MIN], s->kid[FOR_EXTENT]), var);
}

Step fuse_loops(Ctx *c, Ref kernel, Ref vars) {
  if (!vars->n) fail(c, "there must be at least one loop");
  const Site top = find_plain_loop(c, kernel, vars->kid[0]);
  Facts facts = facts_within(c, kernel, top.loops);
  Refs loops = {0}, extents = {0};
  Text name = {0};
  DType dtype = I32;
  EACH (var, vars) {
    Ref s = find_plain_loop(c, kernel, var).node,
        above = var_at ? loops.at[var_at - 1]->kid[FOR_BODY] : NULL;
    if (above && (above->n != 1 || above->kid[0] != s))
      fail(c, "%s is not all that %s holds", describe(c, var), describe(c, vars->kid[var_at - 1]));
    EACH (outer, vars)
      if (range_mentions(c, s, outer))
        fail(c, "the range of %s depends on %s", describe(c, var), describe(c, outer));
    PUSH(c, &loops, s);
    // Two empty ranges must not multiply to a positive count.
    PUSH(c, &extents,
         simplify(c, &facts, max_of(c, widen_index(c, s->kid[FOR_EXTENT]), i64(c, 0))));
    put(c, &name, "%s_", name_of(var));
    if (var->dtype != I32) dtype = I64;
  }
  Ref count = simplify(c, &facts, product(c, list_of(c, &extents)));
  if (count->kind == K_INT && count->i > INT32_MAX) dtype = I64;
  Ref fused = new_sym(c, format(c, "%sfused", text_of(&name)), dtype), rest = fused;
  Ref body = loops.at[loops.n - 1]->kid[FOR_BODY];
  for (int i = loops.n - 1; i >= 0; i--) {
    Ref var = vars->kid[i], size = narrow_index(c, extents.at[i], dtype);
    Ref turn = cast(c, var->dtype, i ? floormod(c, rest, size) : rest);
    body =
        substitute_one(c, body, var, add(c, turn, cast(c, var->dtype, loops.at[i]->kid[FOR_MIN])));
    rest = floordiv(c, rest, size);
  }
  Ref nest = loop(c, SERIAL, fused, narrow_index(c, count, dtype), body);
  return (Step){replace_statement(c, kernel, top.node, LIST(c, nest)), LIST(c, fused)};
}

Step add_unit_loop(Ctx *c, Ref kernel, Ref handle) {
  Ref inner = find_statement(c, kernel, handle), var = new_sym(c, "u", I32);
  Ref nest = loop(c, SERIAL, var, int_of(c, I32, 1), inner);
  return (Step){replace_statement(c, kernel, inner, LIST(c, nest)), LIST(c, var)};
}

// ---- Reordering. ----

// Whether all that `top` does to the buffer is one reduction, whose terms may come in any order.
static bool is_only_reduced(Ctx *c, Ref kernel, const Site *top, Ref buffer) {
  EACH (block, find_all(c, top->node, K_BLOCK)) {
    Block b;
    if (!writes_any(c, block, LIST(c, buffer)) ||
        try_reading_block(c, kernel, block->kid[BLOCK_NAME], &b))
      continue;
    Ref others = replace_statement(c, top->node, block, empty_list(c));
    return b.combiner && !mentions(c, others, buffer) &&
           (b.init == NONE || has_whole_sums(c, &b, top->loops->n));
  }
  return false;
}

// Accesses to one element are made with one value of each loop that keeps the buffer to its turns.
// So their order is decided by the other loops, and is the same if those stay in their order.
static void check_order(Ctx *c, Ref kernel, const Site *top, Ref before, Ref after) {
  EACH (buffer, written_outside(c, top->node)) {
    Ref last_carrier = NULL;
    EACH (s, after) {
      if (is_kept_to_turns(c, top->loops, top->node, var_of(s), buffer)) continue;
      const bool crosses = last_carrier && list_find(before, s) < list_find(before, last_carrier);
      if (crosses && !is_only_reduced(c, kernel, top, buffer))
        fail(c, "%s and %s cannot change places: turns of each may touch one element of '%s'",
             describe(c, s), describe(c, last_carrier), name_of(buffer));
      last_carrier = s;
    }
  }
}

static void check_turns(Ctx *c, const Site *site, const char *manner) {
  EACH (buffer, written_outside(c, site->node))
    if (!is_kept_to_turns(c, site->loops, site->node, var_of(site->node), buffer))
      fail(c, "%s cannot be %s: two of its turns may touch one element of '%s'%s",
           describe(c, site->node), manner, name_of(buffer),
           find_all(c, site->node, K_ITER)->n ? "; for a reduction, use rfactor first" : "");
}

static bool runs_at_once(Ref s) { return s->i != SERIAL && s->i != UNROLLED; }

Ref reorder_loops(Ctx *c, Ref kernel, Ref vars) {
  if (vars->n < 2) return kernel;
  Site top = find_loop(c, kernel, vars->kid[0]);
  EACH (var, vars) {
    const Site site = find_loop(c, kernel, var);
    if (list_find(vars, var) != var_at) fail(c, "%s is given twice", describe(c, var));
    if (site.loops->n < top.loops->n) top = site;
  }
  // The chain of loops from the outermost that is given to the innermost, and the same in its new
  // order.
  Refs before = {0}, after = {0};
  int placed = 0;
  for (Ref s = top.node;; s = s->kid[FOR_BODY]->kid[0]) {
    PUSH(c, &before, find_loop(c, kernel, var_of(s)).node);
    PUSH(c, &after,
         list_find(vars, var_of(s)) < 0 ? s : find_statement(c, kernel, vars->kid[placed++]));
    if (placed == vars->n) break;
    if (s->kid[FOR_BODY]->n != 1 || s->kid[FOR_BODY]->kid[0]->kind != K_FOR)
      fail(c, "the loops must lie directly within each other, but %s holds something else",
           describe(c, s));
  }
  Ref nest = before.at[before.n - 1]->kid[FOR_BODY];
  for (int i = after.n - 1; i >= 0; i--) {
    for (int inner = i + 1; inner < after.n; inner++)
      if (range_mentions(c, after.at[i], var_of(after.at[inner])))
        fail(c, "the range of %s depends on %s", describe(c, after.at[i]),
             describe(c, after.at[inner]));
    nest = LIST(c, with_kid(c, after.at[i], FOR_BODY, nest));
  }
  check_order(c, kernel, &top, list_of(c, &before), list_of(c, &after));
  kernel = replace_statement(c, kernel, top.node, nest);
  for (int i = 0; i < after.n; i++) {
    const Site moved = find_site(c, kernel, var_of(after.at[i]));
    if (runs_at_once(moved.node))
      check_turns(c, &moved, "moved there and still run its turns at once");
  }
  return kernel;
}

// ---- Marks. ----

// Whether the inner loop only fills temporaries of the outer, as in a fetch by all threads
// together.
static bool fills_temporaries(Ctx *c, Ref inner, Ref outer) {
  return grid_axis(outer) >= THREAD_X && !writes_any(c, inner, written_outside(c, outer));
}

static void check_binding(Ctx *c, const Site *site, Ref bound) {
  const char *thread = str_of(bound->kid[FOR_THREAD]);
  if (grid_axis(bound) < 0 && !starts_with(thread, "vthread"))
    fail(c, "'%s' is no axis of blocks or threads, such as blockIdx.x or threadIdx.y", thread);
  EACH (other, list_join(c, site->loops, grid_loops(c, bound->kid[FOR_BODY])))
    if (grid_axis(bound) >= 0 && grid_axis(other) == grid_axis(bound) &&
        !(other_at < site->loops->n ? fills_temporaries(c, bound, other)
                                    : fills_temporaries(c, other, bound)))
      fail(c, "%s, which holds it or lies within it, is bound to %s already", describe(c, other),
           thread);
}

// Threads do not add to one total, so such a loop is left to one of them.
static bool is_one_reduction(Ctx *c, Ref kernel, const Site *site) {
  Ref blocks = find_all(c, site->node, K_BLOCK), written = written_outside(c, site->node);
  return blocks->n == 1 && written->n == 1 &&
         axes_fed_by(c, blocks->kid[0], var_of(site->node)) == FEEDS_REDUCTION &&
         is_only_reduced(c, kernel, site, written->kid[0]);
}

Ref mark_loop(Ctx *c, Ref kernel, Ref var, LoopKind kind, Ref thread) {
  static const char *const manners[] = {
      [PARALLEL] = "parallel", [VECTORIZED] = "vectorized", [THREAD_BOUND] = "bound to threads"};
  const Site site = find_site(c, kernel, var);
  Ref marked = with_kid(c, with_i(c, site.node, kind), FOR_THREAD, thread);
  if (kind == THREAD_BOUND) check_binding(c, &site, marked);
  if (grid_axis(marked) >= THREAD_X && is_one_reduction(c, kernel, &site)) return kernel;
  if (runs_at_once(marked)) check_turns(c, &site, manners[kind]);
  return replace_statement(c, kernel, site.node, LIST(c, marked));
}

Ref annotate(Ctx *c, Ref kernel, Ref handle, const char *key, Ref value) {
  Ref s = find_statement(c, kernel, handle);
  const int slot = s->kind == K_FOR ? FOR_ATTRS : BLOCK_ATTRS;
  return replace_statement(c, kernel, s,
                           LIST(c, with_kid(c, s, slot, dict_set(c, s->kid[slot], key, value))));
}
