// What a built model asks of the operating system. Like the runtime, this folder is embedded in
// every model, so it uses nothing of the compiler's; the compiler uses it too. It needs
// _GNU_SOURCE.
//
// RT_NO_OS leaves only the first few functions, which then need no system.
#ifndef RELAXC_OS_RUNTIME_SYSTEM_H
#define RELAXC_OS_RUNTIME_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "os/runtime/linkage.h"

#if (defined(__wasm__) || defined(RT_NO_HEAP)) && !defined(RT_NO_OS)
#define RT_NO_OS
#endif

RT_API int64_t rt_now(void);  // in nanoseconds, from a clock that never steps; never 0

enum { RT_HUGE_PAGE_BYTES = 2 << 20 };
RT_API void rt_prefer_huge_pages(void *memory, size_t size);  // a hint; `memory` starts a page

// The bounds of the stack that was last asked about, since finding them is slow. Start from zero.
typedef struct {
  uintptr_t low, high, thread;
} rt_stack;
// The bytes left on the calling thread's stack; negative if that cannot be told.
RT_API int64_t rt_stack_left(rt_stack *stack);

#ifndef RT_NO_OS

#include <pthread.h>

// ---- Processors. ----

// Those that affinity allows, less those that a container's quota would starve. At least 1.
RT_API int rt_usable_cpus(void);
RT_API int rt_usable_cores(void);  // the same, but a core's hardware threads count as one
#if defined(__aarch64__) && defined(__linux__)
RT_API unsigned long rt_hardware_capabilities(void);  // the kernel's HWCAP, then HWCAP2
#endif

// ---- Threads. ----

typedef pthread_t rt_thread_id;
// The thread takes no signals, which are for the program's own threads.
RT_API bool rt_start_thread(rt_thread_id *id, size_t stack_bytes, void *(*run)(void *), void *arg);
RT_API void rt_join_thread(rt_thread_id id);
RT_API void rt_yield(void);

typedef pthread_once_t rt_once;
#define RT_ONCE_INIT PTHREAD_ONCE_INIT
RT_API void rt_run_once(rt_once *once, void (*run)(void));

// A lock, and a way to sleep until what it guards has changed.
typedef struct {
  pthread_mutex_t lock;
  pthread_cond_t changed;
} rt_monitor;
RT_API void rt_open_monitor(rt_monitor *monitor);
RT_API void rt_close_monitor(rt_monitor *monitor);
RT_API void rt_lock(rt_monitor *monitor);
RT_API void rt_unlock(rt_monitor *monitor);
RT_API void rt_sleep(rt_monitor *monitor);  // unlocks it meanwhile, and may wake for no reason
RT_API void rt_wake_all(rt_monitor *monitor);

// A child process has none of its parent's threads, and tells so by this count, which rises in it
// once rt_watch_forks() has been called.
RT_API void rt_watch_forks(void);
RT_API unsigned rt_fork_count(void);
RT_API int32_t *rt_counter_until_fork(void);  // the library's only one; a child finds it at 0

// ---- Files and libraries. ----

enum { RT_PATH_BYTES = 4096 };
// Gives `name`, or if that is relative, its path from the folder of the library or program that
// holds `address`.
RT_API const char *rt_path_beside(const void *address, const char *name,
                                  char path[static RT_PATH_BYTES]);

// errno tells the cause of the two that cannot.
typedef enum { RT_MAPPED, RT_CANNOT_OPEN, RT_CANNOT_MAP, RT_NOTHING_TO_MAP } rt_map_result;
RT_API rt_map_result rt_map_file(const char *path, void **data, size_t *size);  // for reading
RT_API void rt_unmap_file(void *data, size_t size);

// Fills a struct of function pointers from the first of `libraries` that has all of `names`. In
// both, a space ends each name. The library stays loaded, since its threads may outlive any call.
RT_API bool rt_load_api(const char *libraries, const char *names, void *functions);
#define RT_BLAS_LIBRARY "libopenblas.so.0"
#define RT_BLAS_LIBRARIES RT_BLAS_LIBRARY " libopenblas.so "
#define RT_OPENCL_LIBRARY "libOpenCL.so.1"
#define RT_OPENCL_LIBRARIES RT_OPENCL_LIBRARY " libOpenCL.so "
#define RT_CUDA_LIBRARY "libcuda.so.1"
#define RT_CUDA_LIBRARIES RT_CUDA_LIBRARY " "
#define RT_CUBLAS_LIBRARIES "libcublas.so.13 libcublas.so.12 libcublas.so.11 "

#endif
#endif
