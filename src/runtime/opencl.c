// The OpenCL driver. OpenCL 1.2 has no addresses, so each buffer is given a range of made-up ones.
#include "runtime/device.h"
#include "runtime/driver_api.h"

#ifndef RT_NO_OS

static struct { RT_OPENCL_API(RT_AS_MEMBER) } rt_cl;
static bool rt_has_opencl;

static void rt_load_opencl(void) {
  rt_has_opencl = rt_load_api(RT_OPENCL_LIBRARIES, RT_OPENCL_API(RT_AS_NAME), &rt_cl);
}

typedef struct {
  rt_cl_device device;
  rt_cl_context context;
  rt_cl_program program;
  _Atomic uintptr_t next_address;
} rt_opencl_resident;

// A kernel object holds its arguments, so each instance has its own.
typedef struct {
  rt_cl_kernel kernel;
  size_t largest_block;
} rt_cl_entry;

typedef struct {
  rt_cl_queue queue;
  rt_cl_entry *entries;
} rt_opencl_state;

static int rt_cl_check(rt_thread *t, int error, const char *action) {
  return error ? rt_fail(t, "OpenCL cannot %s (error %d)", action, error) : 0;
}

// Devices are numbered across platforms, GPUs first.
static rt_cl_device rt_cl_find(int id) {
  enum { MOST = 32 };
  static const uint64_t types[] = {RT_CL_DEVICE_TYPE_GPU, RT_CL_DEVICE_TYPE_ACCELERATOR,
                                   RT_CL_DEVICE_TYPE_CPU};
  rt_cl_platform platforms[MOST];
  rt_cl_device devices[MOST];
  uint32_t n_platforms = 0, n = 0;
  if (rt_cl.clGetPlatformIDs(MOST, platforms, &n_platforms)) return NULL;
  for (size_t type = 0; type < sizeof types / sizeof *types; type++)
    for (uint32_t i = 0; i < n_platforms && i < MOST; i++) {
      if (rt_cl.clGetDeviceIDs(platforms[i], types[type], MOST, devices, &n)) continue;
      if (id < (int)n) return id < MOST ? devices[id] : NULL;
      id -= (int)n;
    }
  return NULL;
}

static uint64_t rt_cl_float_abilities(rt_cl_device device, uint32_t of_type) {
  uint64_t abilities = 0;
  rt_cl.clGetDeviceInfo(device, of_type, sizeof abilities, &abilities, NULL);
  return abilities;
}

static int rt_cl_build(rt_thread *t, rt_opencl_resident *r, const char *source) {
  int error = 0;
  r->program = rt_cl.clCreateProgramWithSource(r->context, 1, &source, NULL, &error);
  if (rt_cl_check(t, error, "read the kernels")) return 1;
  // Otherwise a quotient may be 2.5 units off in its last place, and so round to another integer.
  const bool exact = rt_cl_float_abilities(r->device, RT_CL_DEVICE_SINGLE_FP_CONFIG) &
                     RT_CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
  const char *flags = exact ? "-w -cl-fp32-correctly-rounded-divide-sqrt" : "-w";
  if (!rt_cl.clBuildProgram(r->program, 1, &r->device, flags, NULL, NULL)) return 0;
  size_t size = 0;
  rt_cl.clGetProgramBuildInfo(r->program, r->device, RT_CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
  char *log = rt_allocate(NULL, size + 1);
  if (log)
    rt_cl.clGetProgramBuildInfo(r->program, r->device, RT_CL_PROGRAM_BUILD_LOG, size, log, NULL);
  rt_fail(t, "OpenCL cannot compile the kernels%s: %s",
          rt_cl_float_abilities(r->device, RT_CL_DEVICE_DOUBLE_FP_CONFIG)
              ? ""
              : " for this device, which has no float64",
          log ? log : "");
  return rt_free(log), 1;
}

static int rt_cl_load(rt_thread *t, rt_resident *resident) {
  static rt_once once = RT_ONCE_INIT;
  rt_run_once(&once, rt_load_opencl);
  if (!rt_has_opencl)
    return rt_fail(t, "this model needs OpenCL, but " RT_OPENCL_LIBRARY
                      " cannot be loaded; install your "
                      "GPU's OpenCL driver, or PoCL to run on the CPU");
  rt_opencl_resident *r = resident->state;
  if (!(r->device = rt_cl_find(resident->program->id)))
    return rt_fail(t,
                   "this model needs OpenCL device %d, and there is none; install your GPU's "
                   "OpenCL driver, or PoCL to run on the CPU",
                   (int)resident->program->id);
  int error = 0;
  r->next_address = UINTPTR_MAX / 4 + 1;
  r->context = rt_cl.clCreateContext(NULL, 1, &r->device, NULL, NULL, &error);
  return rt_cl_check(t, error, "open the device") || rt_cl_build(t, r, resident->program->code);
}

static void rt_cl_unload(rt_resident *resident) {
  const rt_opencl_resident *r = resident->state;
  if (r->program) rt_cl.clReleaseProgram(r->program);
  if (r->context) rt_cl.clReleaseContext(r->context);
}

static int rt_cl_open(rt_thread *t, rt_device *device) {
  const rt_opencl_resident *r = device->resident->state;
  rt_opencl_state *state = device->state;
  int error = 0;
  state->queue = rt_cl.clCreateCommandQueue(r->context, r->device, 0, &error);
  if (rt_cl_check(t, error, "open the device")) return 1;
  state->entries = rt_allocate(NULL, (device->program->n_entries + 1) * sizeof(rt_cl_entry));
  if (!state->entries) return rt_fail(t, "out of memory");
  for (int i = 0; i < device->program->n_entries && !error; i++) {
    rt_cl_entry *entry = &state->entries[i];
    entry->kernel = rt_cl.clCreateKernel(r->program, device->program->entries[i], &error);
    if (!error)
      error = rt_cl.clGetKernelWorkGroupInfo(entry->kernel, r->device, RT_CL_KERNEL_WORK_GROUP_SIZE,
                                             sizeof(size_t), &entry->largest_block, NULL);
  }
  return rt_cl_check(t, error, "find a kernel");
}

static void rt_cl_close(rt_device *device) {
  rt_opencl_state *state = device->state;
  for (int i = 0; state->entries && state->entries[i].kernel; i++)
    rt_cl.clReleaseKernel(state->entries[i].kernel);
  rt_free(state->entries);
  if (state->queue) rt_cl.clReleaseCommandQueue(state->queue);
}

static int64_t rt_cl_largest_block(const rt_device *device, int entry) {
  return (int64_t)((const rt_opencl_state *)device->state)->entries[entry].largest_block;
}

static bool rt_cl_allocate(rt_device *device, rt_buffer *buffer) {
  rt_opencl_resident *r = device->resident->state;
  const size_t size = (size_t)buffer->size;
  buffer->handle = rt_cl.clCreateBuffer(r->context, RT_CL_MEM_READ_WRITE, size, NULL, NULL);
  if (buffer->handle)
    buffer->address = (char *)atomic_fetch_add(&r->next_address, size + RT_ALIGNMENT);
  return buffer->handle;
}

static void rt_cl_free(rt_buffer *buffer) { rt_cl.clReleaseMemObject(buffer->handle); }

typedef struct {
  rt_cl_mem memory;
  uint64_t offset;
} rt_cl_place;

static rt_cl_place rt_cl_place_of(const rt_device *device, const void *address) {
  const rt_buffer *lists[] = {device->buffers, device->resident->weights};
  for (int i = 0; i < 2; i++)
    for (const rt_buffer *buffer = lists[i]; buffer; buffer = buffer->next) {
      const uintptr_t offset = (uintptr_t)address - (uintptr_t)buffer->address;
      if (offset <= (uintptr_t)buffer->size) return (rt_cl_place){buffer->handle, offset};
    }
  return (rt_cl_place){NULL, 0};
}

static int rt_cl_copy(rt_thread *t, rt_device *device, void *to, const void *from, size_t size,
                      rt_way way) {
  rt_cl_queue queue = ((rt_opencl_state *)device->state)->queue;
  const rt_cl_place a = rt_cl_place_of(device, from), b = rt_cl_place_of(device, to);
  const int error =
      way == RT_UPLOAD
          ? rt_cl.clEnqueueWriteBuffer(queue, b.memory, true, b.offset, size, from, 0, NULL, NULL)
      : way == RT_DOWNLOAD
          ? rt_cl.clEnqueueReadBuffer(queue, a.memory, true, a.offset, size, to, 0, NULL, NULL)
          : rt_cl.clEnqueueCopyBuffer(queue, a.memory, b.memory, a.offset, b.offset, size, 0, NULL,
                                      NULL);
  return rt_cl_check(t, error, "copy a tensor");
}

static int rt_cl_launch(rt_thread *t, rt_device *device, const rt_grid *grid, rt_word *words) {
  const rt_opencl_state *state = device->state;
  rt_cl_kernel kernel = state->entries[grid->entry].kernel;
  int error = 0;
  for (int i = 0, at = 0; i < grid->n_words && !error; i++) {
    rt_word word = words[i];
    if (i < grid->n_addresses) {
      const rt_cl_place place = rt_cl_place_of(device, word.address);
      error = rt_cl.clSetKernelArg(kernel, at++, sizeof(rt_cl_mem), &place.memory);
      word.integer = (int64_t)place.offset;
    }
    if (!error) error = rt_cl.clSetKernelArg(kernel, at++, sizeof word, &word);
  }
  size_t all[3], group[3];
  for (int i = 0; i < 3; i++)
    all[i] = (size_t)grid->sizes[i] * (group[i] = (size_t)grid->sizes[3 + i]);
  if (!error)
    error = rt_cl.clEnqueueNDRangeKernel(state->queue, kernel, 3, NULL, all, group, 0, NULL, NULL);
  return rt_cl_check(t, error, "start a kernel");
}

static int rt_cl_finish(rt_thread *t, rt_device *device) {
  return rt_cl_check(t, rt_cl.clFinish(((rt_opencl_state *)device->state)->queue), "run a kernel");
}

RT_API const rt_driver *rt_opencl(void) {
  enum { MANY = 1 << 20 };
  static const rt_driver driver = {
      .type = RX_OPENCL,
      .resident_bytes = sizeof(rt_opencl_resident),
      .state_bytes = sizeof(rt_opencl_state),
      .largest_grid = {INT32_MAX, INT32_MAX, INT32_MAX, MANY, MANY, MANY},
      .largest_block = rt_cl_largest_block,
      .load = rt_cl_load,
      .unload = rt_cl_unload,
      .open = rt_cl_open,
      .close = rt_cl_close,
      .allocate = rt_cl_allocate,
      .free = rt_cl_free,
      .copy = rt_cl_copy,
      .launch = rt_cl_launch,
      .finish = rt_cl_finish};
  return &driver;
}

#endif
