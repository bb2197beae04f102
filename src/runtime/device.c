// Tensors on devices: their memory, copies between places, and errors from kernels.
#include "runtime/device.h"

#include "runtime/status.h"

enum { RT_IDLE, RT_IN_USE, RT_ORPHANED };
enum { RT_SMALLEST_BUFFER = 1024, RT_STALE_CALLS = 8 };

// ---- Memory. A buffer can be reused at once, since a device keeps to the order of its work. ----

static void rt_free_buffer(rt_buffer *buffer) {
  buffer->driver->free(buffer);
  rt_free(buffer);
}

static void rt_release_buffer(rx_owner *owner) {
  rt_buffer *buffer = (rt_buffer *)owner;
  if (atomic_exchange(&buffer->state, RT_IDLE) == RT_ORPHANED) rt_free_buffer(buffer);
}

static int rt_trim_buffers(rt_thread *t, rt_device *device, uint32_t age) {
  for (rt_buffer **link = &device->buffers; *link;) {
    rt_buffer *buffer = *link;
    if (buffer->state != RT_IDLE || device->calls - buffer->last_used < age) {
      link = &buffer->next;
      continue;
    }
    if (device->busy && device->driver->finish(t, device)) return 1;
    *link = buffer->next;
    rt_free_buffer(buffer);
  }
  return 0;
}

static bool rt_try_size(rt_device *device, rt_buffer *buffer, int64_t size) {
  buffer->size = size;
  return device->driver->allocate(device, buffer);
}

// Of `size` bytes, or if there is no room for that, of `least`. It goes to the front of `list`.
static rt_buffer *rt_add_buffer(rt_thread *t, rt_device *device, int64_t size, int64_t least,
                                rt_buffer **list) {
  rt_buffer *buffer = rt_allocate(&t->instance->workspace, sizeof *buffer);
  if (buffer) *buffer = (rt_buffer){{rt_release_buffer}, .driver = device->driver};
  if (!buffer || rt_trim_buffers(t, device, RT_STALE_CALLS) ||
      (!rt_try_size(device, buffer, size) &&
       (rt_trim_buffers(t, device, 0) || !rt_try_size(device, buffer, least)))) {
    rt_free(buffer);
    rt_fail(t, "out of memory on %s: cannot allocate %lld bytes", device->program->name,
            (long long)least);
    return NULL;
  }
  buffer->next = *list;
  return *list = buffer;
}

// NULL after an error. Sizes go in steps, so that a growing shape seldom needs another buffer.
static rt_buffer *rt_take_buffer(rt_thread *t, rt_device *device, int64_t least) {
  int64_t step = RT_SMALLEST_BUFFER;
  while (step < least / 16) step *= 2;
  const int64_t size = least < INT64_MAX / 4 ? (least / step + 1) * step : least;
  rt_buffer *best = NULL;
  for (rt_buffer *buffer = device->buffers; buffer; buffer = buffer->next)
    if (buffer->state == RT_IDLE && buffer->size >= least && buffer->size / 2 <= size &&
        (!best || buffer->size <= best->size))  // the oldest, so that calls repeat their addresses
      best = buffer;
  if (!best && !(best = rt_add_buffer(t, device, size, least, &device->buffers))) return NULL;
  best->state = RT_IN_USE;
  best->last_used = device->calls;
  return best;
}

RT_API void *rt_device_scratch(rt_thread *t, int number, int slot, int64_t size) {
  rt_device *device = &t->instance->devices[number];
  if (slot >= RT_SCRATCH_SLOTS || size < 0) {
    rt_fail(t, "a kernel has too many temporary buffers, or one of an impossible size");
    return NULL;
  }
  rt_buffer **held = &device->scratch[slot];
  if (*held && size <= (*held)->size) return (*held)->address;
  if (*held) rt_release_buffer(&(*held)->owner);
  *held = rt_take_buffer(t, device, size);
  return *held ? (*held)->address : NULL;
}

RT_API int rt_new_tensor_on(rt_thread *t, rt_device *device, rx_dtype dtype, int32_t ndim,
                            const int64_t *shape, rx_value *out) {
  if (!device) return rt_new_tensor(t, dtype, ndim, shape, out);
  if (rt_new_view(t, NULL, NULL, dtype, ndim, shape, out)) return 1;
  rt_buffer *buffer = rt_take_buffer(t, device, rt_tensor_bytes(&out->as.tensor));
  if (!buffer) return rx_release(out), 1;
  rt_block_of(out)->home = RT_IN_BLOCK;
  rt_block_of(out)->held = &buffer->owner;
  out->as.tensor.data = buffer->address;
  out->as.tensor.device = device->place;
  return 0;
}

// ---- Opening and closing. ----

static int rt_clear_status(rt_thread *t, rt_device *device) {
  const rt_status fine = {0};
  return device->driver->copy(t, device, device->status->address, &fine, sizeof fine, RT_UPLOAD);
}

// The residents of this library's models. The lock is held while one is loaded, so that an instance
// that comes meanwhile waits for it.
static rt_resident *rt_residents;
#ifdef RT_NO_OS
static void rt_hold_residents(bool hold) { (void)hold; }
#else
static rt_monitor rt_residents_lock;
static void rt_open_residents(void) { rt_open_monitor(&rt_residents_lock); }
static void rt_hold_residents(bool hold) {
  static rt_once once = RT_ONCE_INIT;
  rt_run_once(&once, rt_open_residents);
  (hold ? rt_lock : rt_unlock)(&rt_residents_lock);
}
#endif

static int rt_upload_weights(rt_thread *t, rt_device *device) {
  rt_buffer **link = &device->resident->weights;
  int64_t start = 0;
  for (const int64_t *end = device->program->weight_ends; *end; start = *end++) {
    const rt_buffer *piece = rt_add_buffer(t, device, *end - start, *end - start, link);
    if (!piece || device->driver->copy(t, device, piece->address, t->instance->weights + start,
                                       (size_t)piece->size, RT_UPLOAD))
      return 1;
    link = &(*link)->next;
  }
  return device->driver->finish(t, device);  // other instances' work is not ordered after ours
}

// Only a resident that is whole is listed for others to find.
static int rt_join_resident(rt_thread *t, rt_device *device) {
  const rt_driver *driver = device->driver;
  rt_resident *resident = rt_residents;
  while (resident && resident->program != device->program) resident = resident->next;
  if (!resident) resident = rt_allocate(NULL, sizeof *resident);
  if (!resident) return rt_fail(t, "out of memory");
  device->resident = resident;
  const bool first = resident->users++ == 0;
  if (first) {
    resident->program = device->program;
    if (!(resident->state = rt_allocate(NULL, driver->resident_bytes)))
      return rt_fail(t, "out of memory");
    if (driver->load(t, resident)) return 1;
  }
  if (!(device->state = rt_allocate(NULL, driver->state_bytes))) return rt_fail(t, "out of memory");
  if (driver->open(t, device) || (first && rt_upload_weights(t, device))) return 1;
  if (first) {
    resident->next = rt_residents;
    rt_residents = resident;
  }
  return 0;
}

static void rt_leave_resident(rt_device *device) {
  rt_resident *resident = device->resident, **link = &rt_residents;
  if (!resident || --resident->users) return;
  while (*link && *link != resident) link = &(*link)->next;
  if (*link) *link = resident->next;
  for (rt_buffer *piece = resident->weights, *next; piece; piece = next) {
    next = piece->next;
    rt_free_buffer(piece);
  }
  if (resident->state) device->driver->unload(resident);
  rt_free(resident->state);
  rt_free(resident);
}

RT_API int rt_open_devices(rt_thread *t, const rt_program *program) {
  rx_instance *instance = t->instance;
  if (!program->n_devices) return 0;
  instance->devices = rt_allocate(&instance->workspace, program->n_devices * sizeof(rt_device));
  if (!instance->devices) return rt_fail(t, "out of memory");
  for (int i = 0; i < program->n_devices; i++) {
    rt_device *device = &instance->devices[instance->n_devices++];
    device->program = &program->devices[i];
    device->driver = device->program->driver();
    device->place = (rx_device){device->driver->type, device->program->id};
    rt_hold_residents(true);
    const int status = rt_join_resident(t, device);
    rt_hold_residents(false);
    if (status || !(device->status = rt_take_buffer(t, device, sizeof(rt_status))) ||
        rt_clear_status(t, device))
      return 1;
  }
  return 0;
}

RT_API void rt_close_devices(rx_instance *instance) {
  for (int i = 0; i < instance->n_devices; i++) {
    rt_device *device = &instance->devices[i];
    for (int slot = 0; slot < RT_SCRATCH_SLOTS; slot++)
      if (device->scratch[slot]) device->scratch[slot]->state = RT_IDLE;
    for (rt_buffer *buffer = device->buffers, *next; buffer; buffer = next) {
      next = buffer->next;
      if (buffer == device->status || atomic_exchange(&buffer->state, RT_ORPHANED) == RT_IDLE)
        rt_free_buffer(buffer);
    }
    if (device->state) device->driver->close(device);
    rt_free(device->state);
    rt_hold_residents(true);
    rt_leave_resident(device);
    rt_hold_residents(false);
  }
  rt_free(instance->devices);
}

RT_API rt_device *rt_device_named(const rt_thread *t, const rx_value *name) {
  for (int i = 0; i < t->instance->n_devices && name->kind == RX_VALUE_STRING; i++)
    if (strcmp(t->instance->devices[i].program->name, name->as.string) == 0)
      return &t->instance->devices[i];
  return NULL;
}

RT_API rt_device *rt_device_of(const rt_thread *t, const rx_tensor *tensor) {
  for (int i = 0; i < t->instance->n_devices; i++) {
    rt_device *device = &t->instance->devices[i];
    if (device->place.type == tensor->device.type && device->place.id == tensor->device.id)
      return device;
  }
  return NULL;
}

// ---- Running. ----

// Where a weight lies on the device. Any other address is the device's already.
static const void *rt_address_on(const rt_thread *t, const rt_device *device, const void *address) {
  uintptr_t offset = (uintptr_t)address - (uintptr_t)t->instance->weights;
  for (const rt_buffer *piece = device->resident->weights; piece; piece = piece->next) {
    if (offset < (uintptr_t)piece->size + !piece->next) return piece->address + offset;
    offset -= (uintptr_t)piece->size;
  }
  return address;
}

RT_API int rt_launch(rt_thread *t, int number, const rt_grid *grid, rt_word *words) {
  rt_device *device = &t->instance->devices[number];
  for (int i = 0; i < 6; i++)
    if (grid->sizes[i] <= 0) return 0;
  for (int i = 0; i < 6; i++)
    if (grid->sizes[i] > device->driver->largest_grid[i])
      return rt_fail(t, "a kernel has %lld %s along %c, but %s allows %d",
                     (long long)grid->sizes[i], i < 3 ? "blocks" : "threads", "xyz"[i % 3],
                     device -> program -> name, (int)device -> driver -> largest_grid[i]);
  const int64_t threads = grid->sizes[3] * grid->sizes[4] * grid->sizes[5];
  const int64_t most = device->driver->largest_block(device, grid->entry);
  if (threads > most)
    return rt_fail(t, "a kernel has blocks of %lld threads, but %s can run it with at most %lld",
                   (long long)threads, device->program->name, (long long)most);
  words[0].address = device->status->address;
  for (int i = 1; i < grid->n_addresses; i++)
    words[i].address = rt_address_on(t, device, words[i].address);
  device->busy = true;
  return device->driver->launch(t, device, grid, words);
}

RT_API int rt_multiply_on(rt_thread *t, rt_device *device, const rt_product *product) {
  if (!device->driver->multiply) return rt_fail(t, "%s has no BLAS", device->program->name);
  device->busy = true;
  return device->driver->multiply(t, device, product);
}

// Waits for the device, and makes the first error of its kernels the call's.
static int rt_finish(rt_thread *t, rt_device *device) {
  if (!device->busy) return 0;
  device->busy = false;
  const char *const *messages = device->program->messages;
  if (!*messages) return device->driver->finish(t, device);
  rt_status status = {0};
  if (device->driver->copy(t, device, &status, device->status->address, sizeof status, RT_DOWNLOAD))
    return 1;
  if (!status.failed) return 0;
  rt_clear_status(t, device);
  if (t->failed) return 1;
  t->instance->located = true;
  if (!status.at_index) return rt_fail(t, "%s", messages[status.failed - 1]);
  return rt_fail(t, "%s" RT_BAD_INDEX, messages[status.failed - 1], (long long)status.index,
                 (long long)status.size);
}

RT_API int rt_finish_devices(rt_thread *t) {
  for (int i = 0; i < t->instance->n_devices; i++) rt_finish(t, &t->instance->devices[i]);
  return t->failed;
}

RT_API void rt_age_devices(rx_instance *instance) {
  for (int i = 0; i < instance->n_devices; i++) instance->devices[i].calls++;
}

// ---- Copies. ----

RT_API int rt_copy_elements(rt_thread *t, const rx_tensor *to, const rx_tensor *from) {
  rt_device *target = rt_device_of(t, to), *source = rt_device_of(t, from);
  const size_t size = (size_t)rt_tensor_bytes(from);
  char *start = (char *)to->data + to->byte_offset;
  if (!size || (start == from->data && target == source)) return 0;
  if (!target && !source) return memmove(start, from->data, size), 0;
  if (!target)
    return rt_finish(t, source) ||
           source->driver->copy(t, source, start, from->data, size, RT_DOWNLOAD);
  target->busy = true;
  if (!source || source == target)
    return target->driver->copy(t, target, start, from->data, size, source ? RT_WITHIN : RT_UPLOAD);
  rx_value between = {0};
  const int status =
      rt_copy_to(t, from, NULL, &between) || rt_copy_elements(t, to, &between.as.tensor);
  rx_release(&between);
  return status;
}

RT_API int rt_copy_to(rt_thread *t, const rx_tensor *tensor, rt_device *device, rx_value *out) {
  if (rt_new_tensor_on(t, device, tensor->dtype, tensor->ndim, tensor->shape, out)) return 1;
  if (!rt_copy_elements(t, &out->as.tensor, tensor)) return 0;
  return rx_release(out), 1;
}

static int rt_bring_field(rt_thread *t, const rx_value *value, void *device, rx_value *out) {
  return rt_bring(t, value, device, out);
}

RT_API int rt_bring(rt_thread *t, const rx_value *value, rt_device *device, rx_value *out) {
  if (rt_has_fields(value) && t->instance->n_devices)
    return rt_map_fields(t, value, rt_bring_field, device, out);
  const rx_tensor *tensor = &value->as.tensor;
  if (value->kind != RX_VALUE_TENSOR || rt_device_of(t, tensor) == device)
    return rt_share(value, out), 0;
  if (!device || !rt_is_weight(value) || rt_device_of(t, tensor))
    return rt_copy_to(t, tensor, device, out);
  if (rt_new_view(t, NULL, rt_address_on(t, device, tensor->data), tensor->dtype, tensor->ndim,
                  tensor->shape, out))
    return 1;
  out->as.tensor.device = device->place;
  return 0;
}

// (value, device)
RT_API int rt_on_device(rt_thread *t, const rx_value *args, rx_value *out) {
  return rt_bring(t, args, rt_device_named(t, &args[1]), out);
}

static int rt_copy_changes(rt_thread *t, const rx_value *original, const rx_value *copy) {
  const rx_tensor *tensor = &original->as.tensor;
  if (original->kind != copy->kind) return 0;
  if (original->kind == RX_VALUE_TENSOR && !rt_is_weight(original) &&
      rt_has_type(&copy->as.tensor, tensor->dtype, tensor->ndim, tensor->shape))
    return rt_copy_elements(t, tensor, &copy->as.tensor);
  if (original->kind != RX_VALUE_TUPLE || original->as.tuple.count != copy->as.tuple.count)
    return 0;
  for (int64_t i = 0; i < copy->as.tuple.count; i++)
    if (rt_copy_changes(t, &original->as.tuple.fields[i], &copy->as.tuple.fields[i])) return 1;
  return 0;
}

// (original, copy). Gives the one that now holds the values: a weight is never written to.
RT_API int rt_copy_back(rt_thread *t, const rx_value *args, rx_value *out) {
  if (args[0].kind == RX_VALUE_TENSOR && rt_is_weight(&args[0]))
    return rt_identity(t, &args[1], out);
  return rt_copy_changes(t, &args[0], &args[1]) || rt_identity(t, args, out);
}
