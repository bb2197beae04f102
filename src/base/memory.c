// Arenas, growing arrays and the context's life.
#include <limits.h>
#include <stdlib.h>

#include "base/base.h"
#include "base/cleanup.h"
#include "os/runtime/system.h"

// AddressSanitizer is told which bytes of a chunk are in use, and gets a gap after each allocation.
#ifdef __has_feature
#define CLANG_HAS(feature) __has_feature(feature)
#else
#define CLANG_HAS(feature) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || CLANG_HAS(address_sanitizer)
#include <sanitizer/asan_interface.h>
enum { GAP = 16 };
#else
#define ASAN_POISON_MEMORY_REGION(at, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(at, size) ((void)0)
enum { GAP = 0 };
#endif

enum { ALIGNMENT = 16, CHUNK_BYTES = 1 << 17, HUGE_PAGE = RT_HUGE_PAGE_BYTES };

struct Chunk {
  Chunk *previous;
  size_t size;
  _Alignas(ALIGNMENT) char bytes[];
};

_Noreturn void out_of_memory(Ctx *c) {
  set_error(c, c->pos, "out of memory");
  c->out_of_memory = true;
  fail_again(c);
}

static Chunk *take_chunk(Ctx *c, size_t size) {
  Chunk *chunk = size == CHUNK_BYTES ? c->spare : NULL;
  if (chunk) {
    c->spare = NULL;
    return chunk;
  }
  chunk = malloc(sizeof(Chunk) + size);
  if (!chunk) out_of_memory(c);
  chunk->size = size;
  // What is this large is mostly a hash table, where each probe would miss the TLB.
  const size_t skip = -(uintptr_t)chunk % HUGE_PAGE;
  if (size >= skip + HUGE_PAGE)
    rt_prefer_huge_pages((char *)chunk + skip, (size - skip) / HUGE_PAGE * HUGE_PAGE);
  return chunk;
}

static void free_chunk(Chunk *chunk) {
  if (chunk) ASAN_UNPOISON_MEMORY_REGION(chunk->bytes, chunk->size);  // for any allocator's free()
  free(chunk);
}

size_t checked_size(Ctx *c, size_t count, size_t size) {
  size_t bytes = 0;
  if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2) out_of_memory(c);
  if (c->fail_allocation > 0 && --c->fail_allocation == 0) out_of_memory(c);
  return bytes;
}

static void *arena_alloc(Ctx *c, Arena *arena, size_t count, size_t size) {
  const size_t bytes = checked_size(c, count, size);
  const size_t padded = (bytes + GAP + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
  if (!arena->chunk || padded > arena->chunk->size - arena->used) {
    Chunk *chunk = take_chunk(c, MAX(padded, (size_t)CHUNK_BYTES));
    chunk->previous = arena->chunk;
    ASAN_POISON_MEMORY_REGION(chunk->bytes, chunk->size);
    *arena = (Arena){chunk, 0};
  }
  void *memory = arena->chunk->bytes + arena->used;
  arena->used += padded;
  ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
  return memset(memory, 0, bytes);
}

static void arena_release(Ctx *c, Arena *arena, Arena mark) {
  while (arena->chunk != mark.chunk) {
    Chunk *chunk = arena->chunk;
    *arena = (Arena){chunk->previous, chunk->previous ? chunk->previous->size : 0};
    ASAN_POISON_MEMORY_REGION(chunk->bytes, chunk->size);
    if (!c->spare && chunk->size == CHUNK_BYTES)
      c->spare = chunk;
    else
      free_chunk(chunk);
  }
  if (mark.chunk) ASAN_POISON_MEMORY_REGION(mark.chunk->bytes + mark.used, arena->used - mark.used);
  arena->used = mark.used;
}

void *alloc(Ctx *c, size_t count, size_t size) { return arena_alloc(c, &c->scratch, count, size); }

void *alloc_kept(Ctx *c, size_t count, size_t size) {
  return arena_alloc(c, &c->kept, count, size);
}

void scratch_release(Ctx *c, Arena mark) { arena_release(c, &c->scratch, mark); }

bool scratch_is_at(const Ctx *c, Arena mark) {
  return c->scratch.chunk == mark.chunk && c->scratch.used == mark.used;
}

void *vec_grow(Ctx *c, void *at, int *cap, size_t size, bool kept) {
  if (*cap > INT_MAX / 2) out_of_memory(c);
  const int grown = *cap ? *cap * 2 : 4;
  void *copy = arena_alloc(c, kept ? &c->kept : &c->scratch, grown, size);
  if (at) memcpy(copy, at, *cap * size);
  *cap = grown;
  return copy;
}

Ctx *ctx_new(void) { return calloc(1, sizeof(Ctx)); }

void ctx_free(Ctx *c) {
  if (!c) return;
  run_cleanups(&c->deferred, NULL);
  arena_release(c, &c->scratch, (Arena){0});
  arena_release(c, &c->kept, (Arena){0});
  free_heap(c);
  free_chunk(c->spare);
  free(c);
}
