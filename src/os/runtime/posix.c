// Every system call of a built model, on Linux and macOS.
#include "os/runtime/system.h"

#ifdef RT_NO_OS

RT_API int64_t rt_now(void) { return 1; }
RT_API void rt_prefer_huge_pages(void *memory, size_t size) { (void)memory, (void)size; }
RT_API int64_t rt_stack_left(rt_stack *stack) {
  (void)stack;
  return -1;
}

#elif !defined(_WIN32)

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

RT_API int64_t rt_now(void) {
  struct timespec now = {0};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

RT_API void rt_prefer_huge_pages(void *memory, size_t size) {
#ifdef MADV_HUGEPAGE
  madvise(memory, size, MADV_HUGEPAGE);
#else
  (void)memory, (void)size;
#endif
}

RT_API int64_t rt_stack_left(rt_stack *stack) {
  enum { MOST = 256 << 20 };  // of a stack that has no limit
  const uintptr_t here = (uintptr_t)__builtin_frame_address(0);
#ifdef __linux__
  pthread_attr_t attributes;
  const bool known =
      stack->thread == (uintptr_t)pthread_self() && here < stack->high && here > stack->low;
  if (!known && pthread_getattr_np(pthread_self(), &attributes) == 0) {
    void *low = NULL;
    size_t size = 0;
    pthread_attr_getstack(&attributes, &low, &size);
    pthread_attr_destroy(&attributes);
    stack->thread = (uintptr_t)pthread_self();
    stack->high = (uintptr_t)low + size;
    stack->low = stack->high - (size < MOST ? size : MOST);
  }
#elif defined(__APPLE__)
  const size_t size = pthread_get_stacksize_np(pthread_self());
  stack->high = (uintptr_t)pthread_get_stackaddr_np(pthread_self());
  stack->low = stack->high - (size < MOST ? size : MOST);
#endif
  const bool inside = here > stack->low && here < stack->high;
  return inside ? (int64_t)(here - stack->low) : -1;
}

// ---- Processors. ----

#ifdef __linux__

// The two numbers that a file starts with; 0 for one that is not there.
typedef struct {
  long first, second;
} rt_pair;

static rt_pair rt_read_pair(const char *folder, const char *name) {
  char text[RT_PATH_BYTES], *rest = NULL;
  const bool fits = snprintf(text, sizeof text, "%s/%s", folder, name) < (int)sizeof text;
  FILE *file = fits ? fopen(text, "re") : NULL;
  if (!file || !fgets(text, sizeof text, file)) *text = '\0';
  if (file) (void)fclose(file);
  const long first = strtol(text, &rest, 10);
  return (rt_pair){first, strtol(rest, NULL, 10)};
}

// Lowers `count` to the quota of a control group and of each group above it, in either version's
// files. A container's mount starts at its own group, so the longer paths are missing there.
static int rt_within_group(int count, const char *mount, const char *group) {
  char folder[RT_PATH_BYTES];
  (void)snprintf(folder, sizeof folder, "%s%.*s/", mount, (int)strcspn(group, "\n"), group);
  while (strlen(folder) > strlen(mount)) {
    *strrchr(folder, '/') = '\0';
    rt_pair limit = rt_read_pair(folder, "cpu.max");  // the time allowed, and in what period
    if (!limit.first) limit = rt_read_pair(folder, "cpu.cfs_quota_us");
    if (limit.first > 0 && !limit.second)
      limit.second = rt_read_pair(folder, "cpu.cfs_period_us").first;
    if (limit.first > 0 && limit.second > 0 && limit.first / limit.second < count)
      count = (int)((limit.first - 1) / limit.second + 1);
  }
  return count;
}

// The lines are "number:controllers:group", and version 2's has no controllers.
static int rt_within_quota(int count) {
  static const char unified[] = "/sys/fs/cgroup", legacy[] = "/sys/fs/cgroup/cpu";
  count = rt_within_group(rt_within_group(count, unified, ""), legacy, "");
  char line[RT_PATH_BYTES];
  FILE *groups = fopen("/proc/self/cgroup", "re");
  while (groups && fgets(line, sizeof line, groups)) {
    char *controllers = strchr(line, ':'), *end = controllers ? strchr(controllers + 1, ':') : NULL;
    if (!end || strcspn(end + 1, "\n") <= 1) continue;
    *controllers = *end = ',';
    const char *cpu = strstr(controllers, ",cpu,");
    if (end == controllers + 1) count = rt_within_group(count, unified, end + 1);
    if (cpu && cpu < end) count = rt_within_group(count, legacy, end + 1);
  }
  if (groups) (void)fclose(groups);
  return count;
}

static int rt_count_processors(bool by_core) {
  cpu_set_t allowed, counted;
  if (sched_getaffinity(0, sizeof allowed, &allowed))
    return rt_within_quota((int)sysconf(_SC_NPROCESSORS_ONLN));
  const int most = rt_within_quota(CPU_COUNT(&allowed));
  if (!by_core) return most;
  // A core goes by the first of its CPUs.
  CPU_ZERO(&counted);
  for (int cpu = 0; cpu < CPU_SETSIZE && CPU_COUNT(&counted) < most; cpu++) {
    if (!CPU_ISSET((size_t)cpu, &allowed)) continue;
    char name[96];
    (void)snprintf(name, sizeof name, "/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list",
                   cpu);
    FILE *siblings = fopen(name, "re");
    const bool known = siblings && fgets(name, sizeof name, siblings);
    if (siblings) (void)fclose(siblings);
    CPU_SET((size_t)(known ? strtol(name, NULL, 10) : cpu), &counted);
  }
  return CPU_COUNT(&counted);
}

#elif defined(__APPLE__)
#include <sys/sysctl.h>

static int rt_system_number(const char *name) {
  int value = 0;
  size_t size = sizeof value;
  return sysctlbyname(name, &value, &size, NULL, 0) == 0 ? value : 0;
}

// Of the cores, only the performance ones count: the others would hold up every loop.
static int rt_count_processors(bool by_core) {
  const int fast = by_core ? rt_system_number("hw.perflevel0.physicalcpu") : 0;
  return fast ? fast : rt_system_number(by_core ? "hw.physicalcpu" : "hw.logicalcpu");
}

#else

static int rt_count_processors(bool by_core) {
  (void)by_core;
  return (int)sysconf(_SC_NPROCESSORS_ONLN);
}

#endif

static int rt_at_least_one(int count) { return count < 1 ? 1 : count; }
RT_API int rt_usable_cpus(void) { return rt_at_least_one(rt_count_processors(false)); }
RT_API int rt_usable_cores(void) { return rt_at_least_one(rt_count_processors(true)); }

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

RT_API uint64_t rt_hardware_capabilities(void) {
  return (uint32_t)getauxval(AT_HWCAP) | getauxval(AT_HWCAP2) << 32;
}
#elif defined(__aarch64__) && defined(__APPLE__)
RT_API uint64_t rt_hardware_capabilities(void) {
  const uint64_t dotprod = rt_system_number("hw.optional.arm.FEAT_DotProd") != 0,
                 i8mm = rt_system_number("hw.optional.arm.FEAT_I8MM") != 0;
  return 1 << RT_ASIMD | dotprod << RT_DOTPROD | i8mm << RT_I8MM;
}
#elif defined(__aarch64__)
RT_API uint64_t rt_hardware_capabilities(void) { return 1 << RT_ASIMD; }
#endif

// ---- Threads. ----

RT_API bool rt_start_thread(rt_thread_id *id, size_t stack_bytes, void *(*run)(void *), void *arg) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const bool started = pthread_create(id, &attributes, run, arg) == 0;
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  pthread_attr_destroy(&attributes);
  return started;
}

RT_API void rt_join_thread(rt_thread_id id) { pthread_join(id, NULL); }
RT_API void rt_yield(void) { sched_yield(); }
RT_API void rt_run_once(rt_once *once, void (*run)(void)) { pthread_once(once, run); }

RT_API void rt_open_monitor(rt_monitor *monitor) {
  pthread_mutex_init(&monitor->lock, NULL);
  pthread_cond_init(&monitor->changed, NULL);
}

RT_API void rt_close_monitor(rt_monitor *monitor) {
  pthread_cond_destroy(&monitor->changed);
  pthread_mutex_destroy(&monitor->lock);
}

RT_API void rt_lock(rt_monitor *monitor) { pthread_mutex_lock(&monitor->lock); }
RT_API void rt_unlock(rt_monitor *monitor) { pthread_mutex_unlock(&monitor->lock); }
RT_API void rt_sleep(rt_monitor *monitor) { pthread_cond_wait(&monitor->changed, &monitor->lock); }
RT_API void rt_wake_all(rt_monitor *monitor) { pthread_cond_broadcast(&monitor->changed); }

static _Atomic unsigned rt_forks;
static int32_t rt_counter;
static void rt_note_fork(void) {
  rt_forks++;
  rt_counter = 0;
}
static void rt_ask_for_forks(void) { pthread_atfork(NULL, NULL, rt_note_fork); }

RT_API void rt_watch_forks(void) {
  static rt_once once = RT_ONCE_INIT;
  rt_run_once(&once, rt_ask_for_forks);
}

RT_API unsigned rt_fork_count(void) { return rt_forks; }
RT_API int32_t *rt_counter_until_fork(void) { return rt_watch_forks(), &rt_counter; }

// ---- Files and libraries. ----

// The file that holds `address`. The kernel's record, unlike the loader's, survives a chdir().
static bool rt_file_holding(const void *address, char *path) {
  bool found = false;
  FILE *maps = fopen("/proc/self/maps", "re");
  while (maps && !found && fgets(path, RT_PATH_BYTES, maps)) {
    char *rest = NULL, *name = strchr(path, '/');
    const uintptr_t begin = (uintptr_t)strtoull(path, &rest, 16);
    found =
        name && begin <= (uintptr_t)address && (uintptr_t)address < strtoull(rest + 1, NULL, 16);
    if (found) memmove(path, name, strlen(name) + 1);
  }
  if (maps) (void)fclose(maps);
#ifndef __linux__
  Dl_info info;
  found = found || (dladdr(address, &info) && realpath(info.dli_fname, path));
#endif
  return found;
}

RT_API const char *rt_path_beside(const void *address, const char *name,
                                  char path[static RT_PATH_BYTES]) {
  if (*name == '/' || !rt_file_holding(address, path)) return name;
  char *last = strrchr(path, '/') + 1;
  (void)snprintf(last, (size_t)(path + RT_PATH_BYTES - last), "%s", name);
  return path;
}

RT_API rt_map_result rt_map_file(const char *path, void **data, size_t *size) {
  const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (fd < 0) return RT_CANNOT_OPEN;
  struct stat status;
  const bool usable = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0;
  void *image = usable ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0) : NULL;
  const int cause = errno;
  close(fd);
  errno = cause;
  if (!usable) return RT_NOTHING_TO_MAP;
  if (image == MAP_FAILED) return RT_CANNOT_MAP;
  *data = image;
  *size = (size_t)status.st_size;
  rt_prefer_huge_pages(image, *size);  // where the file system can
  return RT_MAPPED;
}

RT_API void rt_unmap_file(void *data, size_t size) { munmap(data, size); }

RT_API void *rt_open_library(const char *name) { return dlopen(name, RTLD_NOW | RTLD_LOCAL); }
RT_API void *rt_find_symbol(void *library, const char *name) { return dlsym(library, name); }

#endif
