// Counted blocks from a pool that later calls reuse, and each thread's scratch memory.
//
// Only the thread that runs a call takes blocks, so the free lists need no lock. Any thread may
// give one back, onto a lock-free stack that the taker empties.
#include <stdlib.h>

#include "runtime/instance.h"

enum {
  RT_STEPS = 4,  // sizes per doubling
  RT_SIZE_CLASSES = RT_STEPS * 48,
  RT_IDLE_CALLS = 256,  // a block that this many calls have not used is freed
  RT_POOL_SLACK = 1 << 20
};
_Static_assert(sizeof(rt_block) <= RT_ALIGNMENT, "a block's contents start one line in");

struct rt_pool {
  _Atomic(rt_block *) returned;  // the pool's own address once it is closed
  _Atomic int64_t orphans;       // blocks in use after that
  int64_t blocks, bytes, idle_bytes, peak_bytes;
  uint32_t calls;
  rt_block *idle[RT_SIZE_CLASSES];
};

#ifdef RT_NO_HEAP

// Nothing goes back to a workspace, so the pool keeps every block. It reuses one only for the same
// size, so that a call that takes fewer blocks never needs more room.
enum { RT_MAY_FREE = 0 };

static void *rt_allocate_raw(rt_workspace *workspace, int64_t size) {
  const size_t gap = -(uintptr_t)workspace->next % RT_ALIGNMENT;
  if (gap >= workspace->left || (uint64_t)size > workspace->left - gap) return NULL;
  workspace->next += gap + (size_t)size;
  workspace->left -= gap + (size_t)size;
  return workspace->next - size;
}

RT_API void rt_free(void *memory) { (void)memory; }

#else

enum { RT_MAY_FREE = 1 };

static void *rt_allocate_raw(rt_workspace *workspace, int64_t size) {
  (void)workspace;
  if ((uint64_t)size > SIZE_MAX / 2) return NULL;
  // Tiles walk large tensors in strides that would each need another small page's translation.
  const size_t unit = size >= RT_HUGE_PAGE_BYTES / 2 ? RT_HUGE_PAGE_BYTES : RT_ALIGNMENT;
  const size_t rounded = ((size_t)size + unit - 1) & -unit;
  void *memory = RT_ALIGNED_ALLOC(unit, rounded);
  if (memory && unit == RT_HUGE_PAGE_BYTES) rt_prefer_huge_pages(memory, rounded);
  return memory;
}

RT_API void rt_free(void *memory) { RT_ALIGNED_FREE(memory); }

#endif

RT_API void *rt_allocate(rt_workspace *workspace, size_t size) {
  void *memory = rt_allocate_raw(workspace, (int64_t)size);
  return memory ? memset(memory, 0, size) : NULL;
}

static int64_t rt_class_bytes(int size_class) {
  return (int64_t)(RT_STEPS + size_class % RT_STEPS) * RT_ALIGNMENT << size_class / RT_STEPS;
}

// The smallest class that holds `bytes`.
static int rt_class_of(int64_t bytes) {
  const uint64_t lines = (uint64_t)(bytes - 1) / RT_ALIGNMENT;
  if (lines < RT_STEPS) return 0;
  const int shift = 61 - __builtin_clzll(lines);
  return shift * RT_STEPS + (int)(lines >> shift) - RT_STEPS + 1;
}

RT_API int64_t rt_block_bytes(const rt_block *block) { return rt_class_bytes(block->size_class); }

RT_API rt_pool *rt_new_pool(rt_workspace *workspace) {
  return rt_allocate(workspace, sizeof(rt_pool));
}

static void rt_count_orphans(rt_pool *pool, int64_t change) {
  if (atomic_fetch_add(&pool->orphans, change) + change == 0) rt_free(pool);
}

static void rt_give_back(rt_block *block) {
  rt_pool *pool = block->pool;
  block->next = atomic_load_explicit(&pool->returned, memory_order_relaxed);
  while (block->next != (rt_block *)pool)
    if (atomic_compare_exchange_weak(&pool->returned, &block->next, block)) return;
  rt_free(block);
  rt_count_orphans(pool, -1);
}

static bool rt_drop_reference(rt_block *block) {
  return atomic_load_explicit(&block->refs, memory_order_acquire) == 1 ||
         atomic_fetch_sub(&block->refs, 1) == 1;
}

// A worklist, since a loop can nest tuples deeper than any stack.
static void rt_release_block(rx_owner *owner) {
  rt_block *dead = (rt_block *)owner;
  if (!rt_drop_reference(dead)) return;
  dead->next = NULL;
  while (dead) {
    rt_block *block = dead;
    dead = block->next;
    for (int64_t i = 0; i < block->n_values; i++) {
      rt_block *part = rt_block_of(&rt_values_in(block)[i]);
      if (!part || !rt_drop_reference(part)) continue;
      part->next = dead;
      dead = part;
    }
    if (block->held) block->held->release(block->held);
    rt_give_back(block);
  }
}

static void rt_collect(rt_pool *pool, rt_block *replacement) {
  for (rt_block *block = atomic_exchange(&pool->returned, replacement), *next; block;
       block = next) {
    next = block->next;
    block->next = pool->idle[block->size_class];
    pool->idle[block->size_class] = block;
    pool->idle_bytes += rt_block_bytes(block);
  }
}

// Frees the idle blocks that were last taken at least `age` calls ago.
static void rt_trim(rt_pool *pool, uint32_t age) {
  for (int size_class = 0; RT_MAY_FREE && size_class < RT_SIZE_CLASSES; size_class++) {
    for (rt_block **link = &pool->idle[size_class]; *link;) {
      rt_block *block = *link;
      if (pool->calls - block->last_used < age) {
        link = &block->next;
        continue;
      }
      *link = block->next;
      pool->blocks--;
      pool->bytes -= rt_block_bytes(block);
      pool->idle_bytes -= rt_block_bytes(block);
      rt_free(block);
    }
  }
}

RT_API void rt_age_pool(rt_pool *pool) {
  if (++pool->calls % RT_IDLE_CALLS) return;
  rt_collect(pool, NULL);
  rt_trim(pool, RT_IDLE_CALLS);
}

RT_API void rt_close_pool(rt_pool *pool) {
  if (!pool) return;
  rt_collect(pool, (rt_block *)pool);
  rt_trim(pool, 0);
  rt_count_orphans(pool, pool->blocks);
}

// A block of up to twice the size will do.
static rt_block *rt_take_idle(rt_pool *pool, int size_class) {
  for (int i = size_class; i <= size_class + RT_MAY_FREE * RT_STEPS && i < RT_SIZE_CLASSES; i++) {
    rt_block *block = pool->idle[i];
    if (!block) continue;
    pool->idle[i] = block->next;
    pool->idle_bytes -= rt_block_bytes(block);
    return block;
  }
  return NULL;
}

// The pool never holds much more than twice the most that was in use at once.
static rt_block *rt_take_new(rt_pool *pool, rt_workspace *workspace, int size_class) {
  const int64_t bytes = rt_class_bytes(size_class), busy = pool->bytes - pool->idle_bytes + bytes;
  const int64_t peak = busy > pool->peak_bytes ? busy : pool->peak_bytes;
  for (int age = 1; age >= 0 && pool->bytes + bytes > 2 * peak + RT_POOL_SLACK; age--)
    rt_trim(pool, (uint32_t)age);
  rt_block *block = rt_allocate_raw(workspace, bytes);
  if (!block) return NULL;
  pool->peak_bytes = peak;
  pool->blocks++;
  pool->bytes += bytes;
  block->owner.release = rt_release_block;
  block->size_class = (uint8_t)size_class;
  block->pool = pool;
  return block;
}

RT_API rt_block *rt_new_block(rt_thread *t, int64_t n_values, int64_t bytes) {
  rt_pool *pool = t->instance->pool;
  rt_block *block = NULL;
  if ((uint64_t)n_values < 1ULL << 40 && (uint64_t)bytes < 1ULL << 48) {
    const int size_class = rt_class_of(RT_ALIGNMENT + n_values * (int64_t)sizeof(rx_value) + bytes);
    // What came back last is the likeliest to be in the cache.
    if (atomic_load_explicit(&pool->returned, memory_order_relaxed)) rt_collect(pool, NULL);
    block = rt_take_idle(pool, size_class);
    if (!block) block = rt_take_new(pool, &t->instance->workspace, size_class);
  }
  if (!block) {
    rt_fail(t, "out of memory: cannot allocate %lld bytes", (long long)bytes);
    return NULL;
  }
  atomic_store_explicit(&block->refs, 1, memory_order_relaxed);
  block->home = RT_IN_BLOCK;
  block->held = NULL;
  block->last_used = pool->calls;
  block->n_values = n_values;
  for (int64_t i = 0; i < n_values; i++) rt_values_in(block)[i] = (rx_value){0};
  return block;
}

RT_API void *rt_grow_scratch(rt_thread *t, int slot, int64_t size) {
  if (slot >= RT_SCRATCH_SLOTS) {
    rt_fail(t, "kernels hold more than %d temporary buffers at once", RT_SCRATCH_SLOTS);
    return NULL;
  }
  if (size == 0 && t->scratch[slot].data) return t->scratch[slot].data;
  rt_free(t->scratch[slot].data);
  const int64_t bytes = (uint64_t)size < 1ULL << 48 ? rt_class_bytes(rt_class_of(size + 1)) : -1;
  t->scratch[slot].data = rt_allocate_raw(&t->instance->workspace, bytes);
  t->scratch[slot].size = t->scratch[slot].data ? bytes : 0;
  if (!t->scratch[slot].data)
    rt_fail(t, "out of memory: cannot allocate %lld bytes", (long long)size);
  return t->scratch[slot].data;
}

RT_API void rt_free_scratch(rt_thread *t) {
  for (int slot = 0; slot < RT_SCRATCH_SLOTS; slot++) rt_free(t->scratch[slot].data);
}
