// Collected memory. A block may be held by several contexts, in any threads, so it counts them.
#include <stdatomic.h>
#include <stdlib.h>

#include "base/base.h"
#include "base/cleanup.h"
#include "base/file.h"

typedef struct {
  atomic_size_t holders;
  size_t size;
  void (*release)(const void *, size_t);  // NULL if the data follows
  _Alignas(16) char bytes[];
} Block;

typedef struct Holding {
  const char *start;
  Block *block;
  bool marked, pinned;
} Holding;

static void let_go(const Holding *h) {
  if (atomic_fetch_sub(&h->block->holders, 1) > 1) return;
  if (h->block->release) h->block->release(h->start, h->block->size);
  free(h->block);
}

static void hold(Ctx *c, Block *block, const char *start) {
  const Holding holding = {.start = start, .block = block};
  atomic_fetch_add(&block->holders, 1);
  if (c->heap.n == c->heap.cap) {
    const size_t cap = MAX(2 * c->heap.cap, 256);
    Holding *grown = malloc(cap * sizeof *grown);
    if (!grown) {
      let_go(&holding);
      out_of_memory(c);
    }
    if (c->heap.n) memcpy(grown, c->heap.at, c->heap.n * sizeof *grown);
    free(c->heap.at);
    c->heap.at = grown;
    c->heap.cap = cap;
  }
  c->heap.at[c->heap.n++] = holding;
  c->heap.bytes += block->size;
  c->heap.new_bytes += block->size;
}

void *alloc_collected(Ctx *c, size_t count, size_t size) {
  const size_t bytes = checked_size(c, count, size);
  Block *block = calloc(1, sizeof *block + bytes);
  if (!block) out_of_memory(c);
  block->size = bytes;
  hold(c, block, block->bytes);
  return block->bytes;
}

char *copy_collected(Ctx *c, const void *bytes, size_t size) {
  char *copy = alloc_collected(c, size + 1, 1);
  return size ? memcpy(copy, bytes, size) : copy;
}

void adopt_memory(Ctx *c, const void *data, size_t size, void (*release)(const void *, size_t)) {
  Block *block = calloc(1, sizeof *block);
  if (!block) {
    release(data, size);
    out_of_memory(c);
  }
  block->size = size;
  block->release = release;
  hold(c, block, data);
}

void forget_mapped_pages(Ctx *c) {
  for (size_t i = 0; i < c->heap.n; i++) {
    const Holding *h = &c->heap.at[i];
    if (h->block->release == os_unmap) os_forget_pages(h->start, h->block->size);
  }
}

static int by_address(const void *a, const void *b) {
  const uintptr_t x = (uintptr_t)((const Holding *)a)->start,
                  y = (uintptr_t)((const Holding *)b)->start;
  return (x > y) - (x < y);
}

static int locate(const void *address, const void *holding) {
  const Holding *h = holding;
  if ((uintptr_t)address < (uintptr_t)h->start) return -1;
  return (uintptr_t)address - (uintptr_t)h->start >= MAX(h->block->size, 1);
}

static Holding *find_holding(Ctx *c, const void *address) {
  enum { MOST_UNSORTED = 32 };
  if (c->heap.n - c->heap.sorted > MOST_UNSORTED)
    qsort(c->heap.at, c->heap.sorted = c->heap.n, sizeof(Holding), by_address);
  for (size_t i = c->heap.sorted; i < c->heap.n; i++)
    if (!locate(address, &c->heap.at[i])) return &c->heap.at[i];
  return c->heap.sorted ? bsearch(address, c->heap.at, c->heap.sorted, sizeof(Holding), locate)
                        : NULL;
}

void pin_memory(Ctx *c, const void *address) {
  Holding *h = find_holding(c, address);
  if (h) h->pinned = true;
}

bool share_memory(Ctx *to, Ctx *from, const void *address) {
  const Holding *h = find_holding(from, address);
  if (h && !find_holding(to, address)) hold(to, h->block, h->start);
  return h;
}

void mark_memory(Ctx *c, const void *address) {
  Holding *h = find_holding(c, address);
  if (h) h->marked = true;
}

bool is_memory_marked(Ctx *c, const void *address) { return find_holding(c, address)->marked; }

void sweep_memory(Ctx *c) {
  size_t kept = 0, sorted = 0;
  c->heap.bytes = c->heap.new_bytes = 0;
  for (size_t i = 0; i < c->heap.n; i++) {
    Holding h = c->heap.at[i];
    if (!h.marked && !h.pinned) {
      let_go(&h);
      continue;
    }
    h.marked = false;
    c->heap.at[kept++] = h;
    c->heap.bytes += h.block->size;
    sorted += i < c->heap.sorted;
  }
  c->heap.n = kept;
  c->heap.sorted = sorted;
}

void free_heap(Ctx *c) {
  for (size_t i = 0; i < c->heap.n; i++) let_go(&c->heap.at[i]);
  free(c->heap.at);
}
