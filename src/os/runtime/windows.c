// Every system call of a built model, on Windows 10 and later. Paths are UTF-8.
#include "os/runtime/system.h"

#if defined(_WIN32) && !defined(RT_NO_OS)

#define WIN32_LEAN_AND_MEAN
#define NOGDI
#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <process.h>
#include <stdio.h>
#include <string.h>
#include <windows.h>
// The rest of the model may follow in the same file.
#undef near
#undef far
#undef min
#undef max

RT_API int64_t rt_now(void) {
  LARGE_INTEGER now, rate;
  QueryPerformanceCounter(&now);
  QueryPerformanceFrequency(&rate);
  return 1 + now.QuadPart / rate.QuadPart * 1000000000 +
         now.QuadPart % rate.QuadPart * 1000000000 / rate.QuadPart;
}

RT_API void rt_prefer_huge_pages(void *memory, size_t size) { (void)memory, (void)size; }

RT_API int64_t rt_stack_left(rt_stack *stack) {
  GetCurrentThreadStackLimits(&stack->low, &stack->high);
  const uintptr_t here = (uintptr_t)__builtin_frame_address(0);
  return here > stack->low && here < stack->high ? (int64_t)(here - stack->low) : -1;
}

// ---- Processors: those of the process's group, which has at most 64. ----

static DWORD_PTR rt_allowed_cpus(void) {
  DWORD_PTR allowed = 0, all = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all);
  return allowed ? allowed : ~(DWORD_PTR)0;  // it has no mask once its threads span groups
}

RT_API int rt_usable_cpus(void) { return __builtin_popcountll(rt_allowed_cpus()); }

RT_API int rt_usable_cores(void) {
  SYSTEM_LOGICAL_PROCESSOR_INFORMATION parts[512];  // cores, their caches, packages and nodes
  DWORD size = sizeof parts;
  if (!GetLogicalProcessorInformation(parts, &size)) return rt_usable_cpus();
  const DWORD_PTR allowed = rt_allowed_cpus();
  int count = 0;
  for (size_t i = 0; i < size / sizeof *parts; i++)
    count += parts[i].Relationship == RelationProcessorCore && parts[i].ProcessorMask & allowed;
  return count ? count : 1;
}

#ifdef __aarch64__
RT_API uint64_t rt_hardware_capabilities(void) {
  const uint64_t dotprod = IsProcessorFeaturePresent(PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE) != 0;
  return 1 << RT_ASIMD | dotprod << RT_DOTPROD;
}
#endif

// ---- Threads. ----

typedef struct {
  void *(*run)(void *);
  void *arg;
} rt_errand;

static unsigned __stdcall rt_run_errand(void *given) {
  const rt_errand errand = *(rt_errand *)given;
  free(given);
  errand.run(errand.arg);
  return 0;
}

RT_API bool rt_start_thread(rt_thread_id *id, size_t stack_bytes, void *(*run)(void *), void *arg) {
  rt_errand *errand = malloc(sizeof *errand);
  if (!errand) return false;
  *errand = (rt_errand){run, arg};
  *id = (HANDLE)_beginthreadex(NULL, (unsigned)stack_bytes, rt_run_errand, errand,
                               STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
  if (!*id) free(errand);
  return *id != NULL;
}

RT_API void rt_join_thread(rt_thread_id id) {
  WaitForSingleObject(id, INFINITE);
  CloseHandle(id);
}

RT_API void rt_yield(void) { SwitchToThread(); }

RT_API void rt_run_once(rt_once *once, void (*run)(void)) {
  BOOL first = FALSE;
  if (!InitOnceBeginInitialize((INIT_ONCE *)once, 0, &first, NULL) || !first) return;
  run();
  InitOnceComplete((INIT_ONCE *)once, 0, NULL);
}

RT_API void rt_open_monitor(rt_monitor *monitor) { *monitor = (rt_monitor){0}; }
RT_API void rt_close_monitor(rt_monitor *monitor) { (void)monitor; }
RT_API void rt_lock(rt_monitor *monitor) { AcquireSRWLockExclusive((SRWLOCK *)&monitor->lock); }
RT_API void rt_unlock(rt_monitor *monitor) { ReleaseSRWLockExclusive((SRWLOCK *)&monitor->lock); }

RT_API void rt_sleep(rt_monitor *monitor) {
  SleepConditionVariableSRW((CONDITION_VARIABLE *)&monitor->changed, (SRWLOCK *)&monitor->lock,
                            INFINITE, 0);
}

RT_API void rt_wake_all(rt_monitor *monitor) {
  WakeAllConditionVariable((CONDITION_VARIABLE *)&monitor->changed);
}

// Nothing forks.
RT_API void rt_watch_forks(void) {}
RT_API unsigned rt_fork_count(void) { return 0; }

RT_API int32_t *rt_counter_until_fork(void) {
  static int32_t counter;
  return &counter;
}

// ---- Files and libraries. ----

RT_API const char *rt_path_beside(const void *address, const char *name,
                                  char path[static RT_PATH_BYTES]) {
  const DWORD flags =
      GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
  HMODULE module = NULL;
  wchar_t wide[RT_PATH_BYTES];
  const bool found = GetModuleHandleExW(flags, address, &module) &&
                     GetModuleFileNameW(module, wide, RT_PATH_BYTES) &&
                     WideCharToMultiByte(CP_UTF8, 0, wide, -1, path, RT_PATH_BYTES, NULL, NULL);
  char *slash = found ? strrchr(path, '\\') : NULL;
  if (!slash) return name;
  (void)snprintf(slash + 1, (size_t)(path + RT_PATH_BYTES - slash - 1), "%s", name);
  return path;
}

RT_API rt_map_result rt_map_file(const char *path, void **data, size_t *size) {
  wchar_t wide[RT_PATH_BYTES];
  errno = ENAMETOOLONG;
  if (!MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, RT_PATH_BYTES)) return RT_CANNOT_OPEN;
  const int fd = _wopen(wide, _O_RDONLY | _O_BINARY | _O_NOINHERIT);  // for its errno
  if (fd < 0) return RT_CANNOT_OPEN;
  const int64_t length = _filelengthi64(fd);
  const HANDLE file = (HANDLE)_get_osfhandle(fd);
  const HANDLE mapping = CreateFileMappingW(file, NULL, PAGE_READONLY, 0, 0, NULL);
  void *image = mapping ? MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, 0) : NULL;
  if (mapping) CloseHandle(mapping);
  _close(fd);
  if (length <= 0) return RT_NOTHING_TO_MAP;
  if (!image) return errno = ENOMEM, RT_CANNOT_MAP;
  *data = image;
  *size = (size_t)length;
  return RT_MAPPED;
}

RT_API void rt_unmap_file(void *data, size_t size) { (void)size, UnmapViewOfFile(data); }

RT_API void *rt_open_library(const char *name) { return LoadLibraryA(name); }

RT_API void *rt_find_symbol(void *library, const char *name) {
  return (void *)GetProcAddress(library, name);
}

#endif
