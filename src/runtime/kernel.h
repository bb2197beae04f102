// What a generated kernel needs of the runtime.
#ifndef RELAXC_RUNTIME_KERNEL_H
#define RELAXC_RUNTIME_KERNEL_H

#include "os/runtime/linkage.h"
#include "runtime/numeric.h"

#define RT_UNUSED __attribute__((unused))
typedef void *rt_handle;

// One thread's view of the running call. Functions that give an int give 0 for success.
typedef struct rt_thread rt_thread;
enum { RT_SCRATCH_SLOTS = 64 };
struct rt_thread {
  rx_instance *instance;
  int failed;  // stays set for the rest of the call
  int top;     // the first scratch slot that no running kernel holds
  struct {
    void *data;
    int64_t size;
  } scratch[RT_SCRATCH_SLOTS];
};

// Records the call's error, unless it has one, and gives 1. Safe on any thread of the instance.
RT_API int rt_fail(rt_thread *t, const char *fmt, ...) __attribute__((format(printf, 2, 3), cold));

// Memory of the thread's own, aligned to 64 bytes, that later calls reuse. NULL after an error.
RT_API void *rt_grow_scratch(rt_thread *t, int slot, int64_t size);
static inline void *rt_scratch(rt_thread *t, int slot, int64_t size) {
  const bool held = slot < RT_SCRATCH_SLOTS && size > 0 && size <= t->scratch[slot].size;
  return held ? t->scratch[slot].data : rt_grow_scratch(t, slot, size);
}

// Runs `body` over pieces of [0, count) on the instance's threads; within a body, or unless it is
// `worth` waking them, on this one.
typedef int (*rt_loop_body)(rt_thread *t, const void *shared, int64_t begin, int64_t end);
RT_API int rt_parallel(rt_thread *t, rt_loop_body body, const void *shared, int64_t count,
                       bool worth);

// The instance's threads, between 1 and `most`. It never changes.
RT_API int64_t rt_thread_count(const rt_thread *t, int64_t most) __attribute__((pure));

// `a` if `first` is 1 and `b` if it is 0. Dozens of branches in one loop would take the C compiler
// seconds to thread.
static inline const void *rt_pick(int first, const void *a, const void *b) {
  return (const void *)((uintptr_t)b + (((uintptr_t)a - (uintptr_t)b) & (0 - (uintptr_t)first)));
}

// ---- Kernels on a device, which goes by its position in rt_program.devices. ----

typedef union {
  const void *address;
  int64_t integer;
  double real;
} rt_word;
typedef struct {
  int64_t sizes[6];  // blocks along x, y and z, then the threads of each
  int32_t entry;
  int16_t n_addresses, n_words;
} rt_grid;
// Starts a device function. The addresses come first in `words`, and the very first is left free.
RT_API int rt_launch(rt_thread *t, int device, const rt_grid *grid, rt_word *words);
RT_API void *rt_device_scratch(rt_thread *t, int device, int slot, int64_t size);

#define RT_BAD_INDEX "index %lld is out of range for a dimension of size %lld"

// A bad index fails the call and reads as 0, so the kernel can finish without leaving its buffers.
static inline int64_t rt_checked_index(rt_thread *t, int64_t index, int64_t size) {
  if (__builtin_expect((uint64_t)index < (uint64_t)size, 1)) return index;
  rt_fail(t, RT_BAD_INDEX, (long long)index, (long long)size);
  return 0;
}

#endif
