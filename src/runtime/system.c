// What the runtime asks of the operating system.
#include "runtime/instance.h"

#ifdef RT_NO_OS

RT_API int rt_choose_threads(rt_thread *t) {
  t->instance->options.threads = 1;
  return 0;
}
RT_API int rt_map_weights(rt_thread *t, const char *path, bool beside_model) {
  (void)beside_model;
  return rt_fail(t, "cannot read %s: this build has no files", path);
}
RT_API void rt_unmap_weights(rx_instance *instance) { (void)instance; }
RT_API int64_t rt_now(void) { return 1; }
RT_API int64_t rt_stack_left(rx_instance *instance) {
  (void)instance;
  return -1;
}

#else

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

RT_API int64_t rt_now(void) {
  struct timespec now = {0};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

// Copies the first name of a list, and gives the rest; NULL if there is none.
static const char *rt_next_name(const char *list, char name[static 64]) {
  const int length = (int)strcspn(list, " ");
  (void)snprintf(name, 64, "%.*s", length, list);
  return length ? list + length + 1 : NULL;
}

RT_API bool rt_load_api(const char *libraries, const char *names, void *functions) {
  char name[64];
  while ((libraries = rt_next_name(libraries, name))) {
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL), *found = library, **next = functions;
    for (const char *rest = names; found && (rest = rt_next_name(rest, name)); next++) {
      found = dlsym(library, name);
      memcpy((void *)next, (void *)&found, sizeof found);
    }
    if (found) return true;
  }
  return false;
}

// The CPUs that affinity allows, less those that a container's quota would starve.
static long rt_usable_cpus(void) {
  long count = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof set, &set) == 0) count = CPU_COUNT(&set);
  char line[64] = {0}, *rest = NULL;
  const int fd = open("/sys/fs/cgroup/cpu.max", O_RDONLY | O_CLOEXEC);
  if (fd < 0) return count;
  if (read(fd, line, sizeof line - 1) > 0) {
    const long quota = strtol(line, &rest, 10), period = strtol(rest, NULL, 10);
    if (quota > 0 && period > 0 && quota / period < count) count = (quota + period - 1) / period;
  }
  close(fd);
#endif
  return count;
}

RT_API int rt_choose_threads(rt_thread *t) {
  long count = t->instance->options.threads;
  if (count < 0) return rt_fail(t, "the number of threads cannot be negative");
  const char *setting = getenv("RELAXC_THREADS");
  if (!count && setting) {
    char *rest = NULL;
    count = strtol(setting, &rest, 10);
    if (*rest || count < 0)
      return rt_fail(t, "RELAXC_THREADS must be a number of threads, but is '%s'", setting);
  }
  if (!count) count = rt_usable_cpus();
  t->instance->options.threads = count < 1                ? 1
                                 : count > RT_MAX_THREADS ? RT_MAX_THREADS
                                                          : (int)count;
  return 0;
}

// The file that holds `address`. The kernel's record, unlike the loader's, survives a chdir().
static bool rt_file_holding(const void *address, char *path) {
  bool found = false;
  FILE *maps = fopen("/proc/self/maps", "re");
  while (maps && !found && fgets(path, PATH_MAX, maps)) {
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

RT_API int rt_map_weights(rt_thread *t, const char *path, bool beside_model) {
  char beside[PATH_MAX];
  if (beside_model && *path != '/' && rt_file_holding(path, beside)) {
    rt_text text = {beside, (size_t)(strrchr(beside, '/') + 1 - beside), sizeof beside};
    rt_put(&text, "%s", path);
    path = beside;
  }
  const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (fd < 0) return rt_fail(t, "cannot open the weights file %s: %s", path, strerror(errno));
  struct stat status;
  const bool usable = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0;
  void *image = usable ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0) : NULL;
  const int cause = errno;
  close(fd);
  if (!usable) return rt_fail(t, "%s does not hold relaxc weights", path);
  if (image == MAP_FAILED) return rt_fail(t, "cannot map %s: %s", path, strerror(cause));
#ifdef MADV_HUGEPAGE
  if (image) madvise(image, (size_t)status.st_size, MADV_HUGEPAGE);  // where the file system can
#endif
  t->instance->mapping = image;
  t->instance->mapping_size = (size_t)status.st_size;
  return 0;
}

RT_API void rt_unmap_weights(rx_instance *instance) {
  if (instance->mapping) munmap(instance->mapping, instance->mapping_size);
}

RT_API int64_t rt_stack_left(rx_instance *instance) {
  enum { MOST = 256 << 20 };  // of a stack that has no limit
  const uintptr_t here = (uintptr_t)__builtin_frame_address(0);
#ifdef __linux__
  pthread_attr_t attributes;
  const bool known = instance->stack_thread == (uintptr_t)pthread_self() &&
                     here < instance->stack_high && here > instance->stack_low;
  if (!known && pthread_getattr_np(pthread_self(), &attributes) == 0) {
    void *low = NULL;
    size_t size = 0;
    pthread_attr_getstack(&attributes, &low, &size);
    pthread_attr_destroy(&attributes);
    instance->stack_thread = (uintptr_t)pthread_self();
    instance->stack_high = (uintptr_t)low + size;
    instance->stack_low = instance->stack_high - (size < MOST ? size : MOST);
  }
#endif
  const bool inside = here > instance->stack_low && here < instance->stack_high;
  return inside ? (int64_t)(here - instance->stack_low) : -1;
}

#endif
