// What an instance takes from the operating system, if there is one: threads and a weights file.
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

#else

#include <errno.h>
#include <stdlib.h>

RT_API int rt_choose_threads(rt_thread *t) {
  long count = t->instance->options.threads;
  if (count < 0) return rt_fail(t, "the number of threads cannot be negative");
  if (!count && !t->instance->options.running_calls)
    t->instance->options.running_calls = rt_counter_until_fork();
  const char *setting = getenv("RELAXC_THREADS");
  if (!count && setting) {
    char *rest = NULL;
    count = strtol(setting, &rest, 10);
    if (*rest || count < 0)
      return rt_fail(t, "RELAXC_THREADS must be a number of threads, but is '%s'", setting);
  }
  if (!count) count = rt_usable_cores();
  t->instance->options.threads = count > RT_MAX_THREADS ? RT_MAX_THREADS : (int)count;
  return 0;
}

RT_API int rt_map_weights(rt_thread *t, const char *path, bool beside_model) {
  char beside[RT_PATH_BYTES];
  if (beside_model) path = rt_path_beside(path, path, beside);  // the name is a string of the model
  const rt_map_result result = rt_map_file(path, &t->instance->mapping, &t->instance->mapping_size);
  if (result == RT_CANNOT_OPEN)
    return rt_fail(t, "cannot open the weights file %s: %s", path, strerror(errno));
  if (result == RT_CANNOT_MAP) return rt_fail(t, "cannot map %s: %s", path, strerror(errno));
  return result == RT_MAPPED ? 0 : rt_fail(t, "%s does not hold relaxc weights", path);
}

RT_API void rt_unmap_weights(rx_instance *instance) {
  if (instance->mapping) rt_unmap_file(instance->mapping, instance->mapping_size);
}

#endif
