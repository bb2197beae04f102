// An instance's life, its errors, and the bookkeeping of a running call.
#include "runtime/instance.h"

#include <stdarg.h>
#include <stdio.h>

#include "runtime/weights.h"

RT_API int rt_fail(rt_thread *t, const char *fmt, ...) {
  rx_instance *instance = t->instance;
  if (t->failed) return 1;
  t->failed = 1;
  if (atomic_exchange(&instance->failed, true)) return 1;
  va_list args;
  va_start(args, fmt);
  (void)vsnprintf(instance->message, sizeof instance->message, fmt, args);
  va_end(args);
  return 1;
}

RT_API int rt_locate(rt_thread *t, const char *place) {
  rx_instance *instance = t->instance;
  if (instance->located || !place || !*place) return 1;
  instance->located = true;
  char cause[RT_MESSAGE_BYTES];
  memcpy(cause, instance->message, sizeof cause);
  rt_text text = {instance->message, 0, sizeof instance->message};
  rt_put(&text, "%.400s: %s", place, cause);
  return 1;
}

RT_API const char *rt_error(const rx_instance *instance) {
  return instance->busy ? "the instance is already serving a call" : instance->message;
}

RT_API int rt_enter(rt_thread *t, int64_t frame_bytes) {
  // Shallow calls are not worth asking the system about, and kernels need room below the last one.
  enum { SHALLOW = 32 << 10, RESERVE = 128 << 10, BLIND_LIMIT = 256 << 10 };
  rx_instance *instance = t->instance;
  if (instance->frame_bytes > SHALLOW) {
    const int64_t left = rt_stack_left(&instance->stack);
    if (left < 0 ? instance->frame_bytes > BLIND_LIMIT : left < RESERVE + frame_bytes)
      return rt_fail(t, "calls or tuples nest too deeply for the stack");
  }
  instance->frame_bytes += frame_bytes + RT_ALIGNMENT;
  return 0;
}

RT_API void rt_leave(rt_thread *t, int64_t frame_bytes) {
  t->instance->frame_bytes -= frame_bytes + RT_ALIGNMENT;
}

RT_API const char *rt_weights(const rt_thread *t) { return t->instance->weights; }

RT_API int64_t rt_watch(rt_thread *t) {
  const rx_options *options = &t->instance->options;
  if (options->should_stop && options->should_stop(options->stop_user))
    return rt_fail(t, "the call was told to terminate"), -1;
  return options->on_kernel ? rt_now() : 0;
}

RT_API void rt_report(rt_thread *t, int32_t kernel, int64_t start, double flops) {
  const rx_options *options = &t->instance->options;
  rt_finish_devices(t);
  if (options->on_kernel) options->on_kernel(options->kernel_user, kernel, start, rt_now(), flops);
}

static int rt_copy_host_functions(rt_thread *t, const rx_host_function *given, int32_t count) {
  size_t bytes = (size_t)count * sizeof *given;
  for (int32_t i = 0; i < count; i++) {
    if (!given || !given[i].name || !given[i].call)
      return rt_fail(t, "host function %d lacks a name or a function", (int)i);
    bytes += strlen(given[i].name) + 1;
  }
  rx_host_function *copy = rt_allocate(&t->instance->workspace, bytes);
  if (!copy) return rt_fail(t, "out of memory");
  char *name = (char *)(copy + count);
  for (int32_t i = 0; i < count; i++) {
    const size_t size = strlen(given[i].name) + 1;
    copy[i] = given[i];
    copy[i].name = memcpy(name, given[i].name, size);
    name += size;
  }
  t->instance->options.host_functions = copy;
  return 0;
}

static int rt_find_weights(rt_thread *t, const rx_model *model, const char *path) {
  rx_instance *instance = t->instance;
  const rt_program *program = model->program;
  const char *image = program->weights, *name = "the library";
  if (!model->weight_bytes) return 0;
  if (!image) {
    name = path ? path : program->weights_file;
    if (!name) return rt_fail(t, "the model's weights are in a file: set weights_path");
    if (rt_map_weights(t, name, !path)) return 1;
    image = instance->mapping;
  }
  const uint64_t size = model->weight_bytes + RT_WEIGHTS_HEADER_BYTES;
  rt_weights_header header = {0};
  if (!instance->mapping || instance->mapping_size >= sizeof header)
    memcpy(&header, image, sizeof header);
  if (memcmp(header.magic, RT_WEIGHTS_MAGIC, sizeof header.magic) != 0)
    return rt_fail(t, "%s does not hold relaxc weights", name);
  if (header.version != RT_WEIGHTS_VERSION)
    return rt_fail(t, "%s holds weights of version %llu, but the model reads version %d", name,
                   (unsigned long long)header.version, RT_WEIGHTS_VERSION);
  if (header.size != model->weight_bytes ||
      memcmp(header.identity, program->weights_identity, sizeof header.identity) != 0)
    return rt_fail(t, "%s holds the weights of another build", name);
  if (instance->mapping && instance->mapping_size < size)
    return rt_fail(t, "%s is cut short: it should have %llu bytes", name, (unsigned long long)size);
  instance->weights = image + RT_WEIGHTS_HEADER_BYTES;
  return 0;
}

static int rt_set_up(rt_thread *t, const rx_model *model, const rx_options *given) {
  rx_instance *instance = t->instance;
  rx_options options = {0};
  if (given && given->size < 2 * sizeof(int32_t))
    return rt_fail(t, "rx_options.size must be set to sizeof(rx_options)");
  if (given) memcpy(&options, given, given->size < sizeof options ? given->size : sizeof options);
  instance->options = options;
  instance->options.host_functions = NULL;
  instance->closure_mark = model;
  instance->pool = rt_new_pool(&instance->workspace);
  if (!instance->pool) return rt_fail(t, "out of memory");
  const rt_program *program = model->program;
  return rt_check_cpu(t, program->cpu_features) || rt_choose_threads(t) ||
         (options.n_host_functions > 0 &&
          rt_copy_host_functions(t, options.host_functions, options.n_host_functions)) ||
         rt_find_weights(t, model, options.weights_path) ||
         (program->recipe && rt_prepare_weights(t, program->recipe)) || rt_open_devices(t, program);
}

RT_API rx_instance *rt_create(const rx_model *model, const rx_options *options, char *error,
                              size_t size) {
  model = rt_choose_level(model);
  rt_workspace workspace = {NULL, 0};
  if (options && options->size > offsetof(rx_options, workspace_size))
    workspace = (rt_workspace){options->workspace, options->workspace_size};
  rx_instance *instance = rt_allocate(&workspace, sizeof *instance);
  if (instance) {
    instance->workspace = workspace;
    instance->head.model = model;
    instance->caller.instance = instance;
    if (!rt_set_up(&instance->caller, model, options)) return instance;
  }
  if (error) (void)snprintf(error, size, "%s", instance ? instance->message : "out of memory");
  rt_destroy(instance);
  return NULL;
}

RT_API void rt_destroy(rx_instance *instance) {
  if (!instance) return;
  rt_dismiss_team(instance);
  rt_close_devices(instance);
  rt_free_scratch(&instance->caller);
  rt_close_pool(instance->pool);
  rt_unmap_weights(instance);
  rt_drop_prepared_weights(instance);
  rt_free((void *)instance->options.host_functions);
  rt_free(instance);
}
