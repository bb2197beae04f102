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
#include <stdlib.h>

#include "os/runtime/linkage.h"

#if (defined(__wasm__) || defined(RT_NO_HEAP)) && !defined(RT_NO_OS)
#define RT_NO_OS
#endif

RT_API int64_t rt_now(void);  // in nanoseconds, from a clock that never steps; never 0

#ifdef _WIN32
#include <malloc.h>
#define RT_ALIGNED_ALLOC(alignment, size) _aligned_malloc(size, 64)  // it has no huge pages to fit
#define RT_ALIGNED_FREE _aligned_free
#else
#define RT_ALIGNED_ALLOC aligned_alloc
#define RT_ALIGNED_FREE free
#endif

enum { RT_HUGE_PAGE_BYTES = 2 << 20 };
RT_API void rt_prefer_huge_pages(void *memory, size_t size);  // a hint; `memory` starts a page

// The bounds of the stack that was last asked about, since finding them is slow. Start from zero.
typedef struct {
  uintptr_t low, high, thread;
} rt_stack;
// The bytes left on the calling thread's stack; negative if that cannot be told.
RT_API int64_t rt_stack_left(rt_stack *stack);

#ifndef RT_NO_OS

// ---- Processors. ----

// Those that affinity allows, less those that a container's quota would starve. At least 1.
RT_API int rt_usable_cpus(void);
RT_API int rt_usable_cores(void);  // the same, but a core's hardware threads count as one
#ifdef __aarch64__
enum { RT_ASIMD = 1, RT_DOTPROD = 20, RT_I8MM = 32 + 13 };  // bits of Linux's HWCAP, then HWCAP2
RT_API uint64_t rt_hardware_capabilities(void);
#endif

// ---- Threads. ----

#ifdef _WIN32
// Each of the system's own types is one pointer.
typedef void *rt_thread_id, *rt_once, *rt_mutex, *rt_condition;
#define RT_ONCE_INIT NULL
#else
#include <pthread.h>
typedef pthread_t rt_thread_id;
typedef pthread_once_t rt_once;
typedef pthread_mutex_t rt_mutex;
typedef pthread_cond_t rt_condition;
#define RT_ONCE_INIT PTHREAD_ONCE_INIT
#endif

// The thread takes no signals, which are for the program's own threads.
RT_API bool rt_start_thread(rt_thread_id *id, size_t stack_bytes, void *(*run)(void *), void *arg);
RT_API void rt_join_thread(rt_thread_id id);
RT_API void rt_yield(void);

RT_API void rt_run_once(rt_once *once, void (*run)(void));

// A lock, and a way to sleep until what it guards has changed.
typedef struct {
  rt_mutex lock;
  rt_condition changed;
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

RT_API void *rt_open_library(const char *name);  // NULL if there is none
RT_API void *rt_find_symbol(void *library, const char *name);
// Fills a struct of function pointers from the first of `libraries` that has all of `names`. In
// both, a space ends each name. The library stays loaded, since its threads may outlive any call.
RT_API bool rt_load_api(const char *libraries, const char *names, void *functions);
#if defined(_WIN32)
#define RT_BLAS_LIBRARY "libopenblas.dll"
#define RT_OPENCL_LIBRARY "OpenCL.dll"
#define RT_CUDA_LIBRARY "nvcuda.dll"
#elif defined(__APPLE__)
#define RT_BLAS_LIBRARY "libopenblas.dylib"
#define RT_OPENCL_LIBRARY "/System/Library/Frameworks/OpenCL.framework/OpenCL"
#define RT_CUDA_LIBRARY "libcuda.dylib"
#else
#define RT_BLAS_LIBRARY "libopenblas.so.0"
#define RT_OPENCL_LIBRARY "libOpenCL.so.1"
#define RT_CUDA_LIBRARY "libcuda.so.1"
#endif
#define RT_BLAS_LIBRARIES RT_BLAS_LIBRARY " libopenblas.so "
#define RT_OPENCL_LIBRARIES RT_OPENCL_LIBRARY " libOpenCL.so "
#define RT_CUDA_LIBRARIES RT_CUDA_LIBRARY " "
#define RT_ZLIB_LIBRARIES "libz.so.1 libz.1.dylib zlib1.dll "
#define RT_CUBLAS_LIBRARIES \
  "libcublas.so.13 libcublas.so.12 libcublas.so.11 cublas64_13.dll cublas64_12.dll "

#endif
#endif
