// The schedule primitives. Each takes a kernel first. A loop is given as its variable, and a block
// as its name. One that changes the kernel gives a list: the new kernel, then what it has made.
#include "api/functions/functions.h"
#include "schedule/primitives/primitives.h"

static Ref verified(Ctx *c, Ref kernel) {
  Mod *m = mod_open(c, NULL);
  mod_set(m, str(c, "kernel"), kernel);
  verify(c, mod_close(m));
  return kernel;
}

static Ref opened(Ctx *c, Ref kernel) { return open_schedule(c, verified(c, kernel)); }

// A block that is moved may come to name a variable that is defined later, which this refuses.
static Ref stepped(Ctx *c, Step step) {
  return list_insert(c, step.made, 0,
                     verified(c, with_attr(c, step.kernel, BY_HAND, boolean(c, true))));
}

static Ref changed(Ctx *c, Ref kernel) { return stepped(c, (Step){kernel, empty_list(c)}); }

// An argument that may be a loop or a block.
static Ref handle(Ctx *c, Ref e) {
  if (e->kind != K_SYM && e->kind != K_STR)
    WRONG_TYPE(c, fail(c, "expected a loop or a block, not %s", show(c, e)));
  return e;
}

static Ref own_buffer(Ctx *c, Ref kernel, Ref buffer) {
  if (!mentions(c, kernel, buffer)) fail(c, "'%s' is not a buffer of the kernel", name_of(buffer));
  return buffer;
}

#define QUERY(name, call)               \
  NODE_FUNCTION(run_##name) {           \
    const Ref kernel = opened(c, a[0]); \
    return call;                        \
  }
#define CHANGE(name, call) QUERY(name, changed(c, call))
#define STEP_OF(name, call) QUERY(name, stepped(c, call))

QUERY(get, find_statement(c, kernel, handle(c, a[1])))
QUERY(get_loops, loops_around(c, kernel, a[1]))
QUERY(get_child_blocks, child_blocks(c, kernel, a[1] == NONE ? NONE : handle(c, a[1])))
QUERY(get_neighbours, neighbour_blocks(c, kernel, a[1], a[2]->i))
QUERY(get_buffers, block_buffers(c, kernel, a[1], a[2]->i))
STEP_OF(split, split_loop(c, kernel, a[1], a[2]))
STEP_OF(fuse, fuse_loops(c, kernel, a[1]))
STEP_OF(add_unit_loop, add_unit_loop(c, kernel, handle(c, a[1])))
CHANGE(reorder, reorder_loops(c, kernel, a[1]))
CHANGE(parallel, mark_loop(c, kernel, a[1], PARALLEL, NONE))
CHANGE(vectorize, mark_loop(c, kernel, a[1], VECTORIZED, NONE))
CHANGE(unroll, mark_loop(c, kernel, a[1], UNROLLED, NONE))
CHANGE(bind, mark_loop(c, kernel, a[1], THREAD_BOUND, a[2]))
CHANGE(annotate, annotate(c, kernel, handle(c, a[1]), str_of(a[2]), a[3] == NONE ? NULL : a[3]))
CHANGE(compute_inline, compute_inline(c, kernel, a[1]))
CHANGE(reverse_compute_inline, reverse_compute_inline(c, kernel, a[1]))
CHANGE(compute_at, compute_at(c, kernel, a[1], a[2], a[3]->i))
CHANGE(reverse_compute_at, reverse_compute_at(c, kernel, a[1], a[2], a[3]->i))
STEP_OF(cache_read, cache_read(c, kernel, a[1], str_of(a[2]), a[3]))
STEP_OF(cache_write, cache_write(c, kernel, a[1], str_of(a[2])))
CHANGE(set_scope, change_scope(c, kernel, own_buffer(c, kernel, a[1]), str_of(a[2])))
CHANGE(transform_layout, transform_layout(c, kernel, own_buffer(c, kernel, a[1]), a[2], a[3]))
STEP_OF(decompose_reduction, decompose_reduction(c, kernel, a[1], a[2]))
STEP_OF(rfactor, rfactor(c, kernel, a[1], (int)MAX(MIN(a[2]->i, INT32_MAX), INT32_MIN)))

#define ROW(name, parameters, summary, ...)                                                   \
  {                                                                                           \
    "schedule." #name, "kernel, " parameters, summary, run_##name, { A(KERNEL), __VA_ARGS__ } \
  }
#define LOOP A(SYM)
#define NAMED_BLOCK A(STR)

const NodeFunction schedule_functions[] = {
    ROW(get, "loop_or_block", "The statement", ANY_NODE),
    ROW(get_loops, "block", "The loops around a block, outermost first", NAMED_BLOCK),
    ROW(get_child_blocks, "loop_or_block", "The outermost blocks within it, or within the kernel",
        ANY_NODE),
    ROW(get_neighbours, "block, producers", "The blocks that it reads from, or that read from it",
        NAMED_BLOCK, A(INT)),
    ROW(get_buffers, "block, written", "The buffers that it reads, or writes", NAMED_BLOCK, A(INT)),
    ROW(split, "loop, factors", "One loop as several", LOOP, LIST_OF(ANY_NODE)),
    ROW(fuse, "loops", "Several loops as one", LIST_OF(LOOP)),
    ROW(add_unit_loop, "loop_or_block", "A loop of one turn around it", ANY_NODE),
    ROW(reorder, "loops", "The loops in this order", LIST_OF(LOOP)),
    ROW(parallel, "loop", "Runs its turns on threads", LOOP),
    ROW(vectorize, "loop", "Runs its turns in the lanes of vectors", LOOP),
    ROW(unroll, "loop", "Writes its turns out", LOOP),
    ROW(bind, "loop, axis", "Runs its turns on a GPU's blocks or threads", LOOP, A(STR)),
    ROW(annotate, "loop_or_block, key, value", "Sets an annotation, or removes it", ANY_NODE,
        A(STR), ANY_NODE),
    ROW(compute_inline, "block", "Puts its formula where its result is read", NAMED_BLOCK),
    ROW(reverse_compute_inline, "block", "Merges it into the block that it reads from",
        NAMED_BLOCK),
    ROW(compute_at, "block, loop, keep_unit_loops", "Computes in each turn what that turn reads",
        NAMED_BLOCK, LOOP, A(INT)),
    ROW(reverse_compute_at, "block, loop, keep_unit_loops",
        "Consumes in each turn what that turn has computed", NAMED_BLOCK, LOOP, A(INT)),
    ROW(cache_read, "buffer, scope, readers", "Has blocks read a copy", A(BUFFER), A(STR),
        LIST_OF(NAMED_BLOCK)),
    ROW(cache_write, "block, scope", "Has it write a new buffer, which is then copied", NAMED_BLOCK,
        A(STR)),
    ROW(set_scope, "buffer, scope", "Changes a temporary's scope", A(BUFFER), A(STR)),
    ROW(transform_layout, "buffer, index_map, pad_value", "Moves a buffer's elements", A(BUFFER),
        A(INDEX_MAP), SCALAR | OR_NONE),
    ROW(decompose_reduction, "block, loop", "Starts a reduction ahead of the loop", NAMED_BLOCK,
        LOOP),
    ROW(rfactor, "loop, axis", "Gives each turn of a reduction's loop a total of its own", LOOP,
        A(INT)),
    {0},
};
