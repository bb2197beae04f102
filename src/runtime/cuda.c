// The CUDA driver.
//
// Launches are only written down until something needs their results. A run of them that has been
// seen before, with the same arguments, is replayed as a CUDA graph: that covers static shapes, and
// dynamic ones while they stay the same. The primary context and a stream that orders itself with
// the default one let tensors pass to and from other libraries.
#include "runtime/device.h"
#include "runtime/driver_api.h"

#ifndef RT_NO_OS

static struct { RT_CUDA_API(RT_AS_MEMBER) } rt_cu;
static struct { RT_CUBLAS_API(RT_AS_MEMBER) } rt_cublas;
static struct { RT_CUDA_GRAPH_API(RT_AS_MEMBER) } rt_cu_graphs;
static bool rt_has_cuda, rt_has_graphs, rt_has_cublas;

static void rt_load_cuda(void) {
  rt_has_cuda = rt_load_api(RT_CUDA_LIBRARIES, RT_CUDA_API(RT_AS_NAME), &rt_cu);
  rt_has_graphs = rt_load_api(RT_CUDA_LIBRARIES, RT_CUDA_GRAPH_API(RT_AS_NAME), &rt_cu_graphs);
}
static void rt_load_cublas(void) {
  rt_has_cublas = rt_load_api(RT_CUBLAS_LIBRARIES, RT_CUBLAS_API(RT_AS_NAME), &rt_cublas);
}

enum {
  RT_QUEUE_WORDS = 16 << 10,
  RT_GRID_WORDS = sizeof(rt_grid) / sizeof(rt_word),
  RT_MOST_ARGUMENTS = 512,
  RT_LARGEST_BLOCK = 1024,
  RT_SHORTEST_GRAPH = 3,
  RT_GRAPHS = 32
};

typedef struct {
  rt_word *words;
  size_t size;         // in bytes
  rt_cu_replay graph;  // NULL until the run is seen again
} rt_cu_run;

typedef struct {
  rt_cu_context context;
  rt_cu_module module;
  rt_cu_function *functions;
} rt_cuda_resident;

typedef struct {
  rt_cu_context context;  // the resident's, as are the functions
  const rt_cu_function *functions;
  rt_cu_stream stream;
  rt_cublas_handle blas;
  rt_cu_run runs[RT_GRAPHS];  // the last used first
  int n_launches, n_queued;
  rt_word queue[RT_QUEUE_WORDS];  // for each launch, its grid and then its arguments
} rt_cuda_state;

static int rt_cu_check(rt_thread *t, unsigned error, const char *action) {
  const char *cause = NULL;
  if (error) rt_cu.cuGetErrorString(error, &cause);
  return error ? rt_fail(t, "CUDA cannot %s: %s (error %u)", action, cause ? cause : "", error) : 0;
}

// The calling thread gets its own context back afterwards.
static unsigned rt_cu_enter(rt_cu_context context) { return rt_cu.cuCtxPushCurrent_v2(context); }
static unsigned rt_cu_leave(unsigned error) {
  rt_cu_context context = NULL;
  rt_cu.cuCtxPopCurrent_v2(&context);
  return error;
}
#define RT_IN_CONTEXT(context, call) (rt_cu_enter(context) ? 1 : rt_cu_leave(call))

// ---- Launches. ----

// Starts what is queued or, given a graph, adds it to that as a chain. Capturing the stream instead
// would make a synchronization on any other thread fail meanwhile.
static unsigned rt_cu_issue(rt_cuda_state *state, rt_cu_graph graph) {
  unsigned error = 0;
  rt_cu_node last = NULL;
  for (int at = 0; at < state->n_queued && !error;) {
    rt_grid grid;
    memcpy(&grid, &state->queue[at], sizeof grid);
    at += RT_GRID_WORDS;
    void *args[RT_MOST_ARGUMENTS];
    for (int i = 0; i < grid.n_words; i++) args[i] = &state->queue[at++];
    rt_cu_node_params node = {state->functions[grid.entry], .args = args};
    for (int i = 0; i < 6; i++) node.sizes[i] = (unsigned)grid.sizes[i];
    const unsigned *n = node.sizes;
    rt_cu_node before = last;
    error = graph ? rt_cu_graphs.cuGraphAddKernelNode_v2(&last, graph, before ? &before : NULL,
                                                         before != NULL, &node)
                  : rt_cu.cuLaunchKernel(node.function, n[0], n[1], n[2], n[3], n[4], n[5], 0,
                                         state->stream, args, NULL);
  }
  return error;
}

// NULL if that fails, and the launches then go one by one.
static rt_cu_replay rt_cu_record(rt_cuda_state *state) {
  rt_cu_graph graph = NULL;
  rt_cu_replay replay = NULL;
  if (rt_cu_graphs.cuGraphCreate(&graph, 0)) return NULL;
  if (rt_cu_issue(state, graph) || rt_cu_graphs.cuGraphInstantiateWithFlags(&replay, graph, 0))
    replay = NULL;
  rt_cu_graphs.cuGraphDestroy(graph);
  return replay;
}

static void rt_cu_forget(rt_cu_run *run) {
  if (run->graph) rt_cu_graphs.cuGraphExecDestroy(run->graph);
  rt_free(run->words);
}

// The graph of what is queued, or NULL the first time.
static rt_cu_replay rt_cu_graph_of_queue(rt_cuda_state *state) {
  const size_t size = state->n_queued * sizeof(rt_word);
  int at = 0;
  while (at < RT_GRAPHS && (state->runs[at].size != size ||
                            memcmp((char *)state->runs[at].words, (char *)state->queue, size) != 0))
    at++;
  rt_cu_run run = {0};
  if (at < RT_GRAPHS) {
    run = state->runs[at];
    if (!run.graph) run.graph = rt_cu_record(state);
  } else {
    if (!(run.words = rt_allocate(NULL, size))) return NULL;
    memcpy(run.words, state->queue, run.size = size);
    rt_cu_forget(&state->runs[--at]);
  }
  memmove(&state->runs[1], state->runs, at * sizeof run);
  state->runs[0] = run;
  return run.graph;
}

static unsigned rt_cu_flush(rt_cuda_state *state) {
  rt_cu_replay graph =
      rt_has_graphs && state->n_launches >= RT_SHORTEST_GRAPH ? rt_cu_graph_of_queue(state) : NULL;
  const unsigned error =
      graph ? rt_cu_graphs.cuGraphLaunch(graph, state->stream) : rt_cu_issue(state, NULL);
  state->n_launches = state->n_queued = 0;
  return error;
}

static int rt_cu_launch(rt_thread *t, rt_device *device, const rt_grid *grid, rt_word *words) {
  rt_cuda_state *state = device->state;
  if (grid->n_words > RT_MOST_ARGUMENTS)
    return rt_fail(t, "a kernel has too many arguments for CUDA");
  if (state->n_queued + RT_GRID_WORDS + grid->n_words > RT_QUEUE_WORDS &&
      rt_cu_check(t, RT_IN_CONTEXT(state->context, rt_cu_flush(state)), "start a kernel"))
    return 1;
  memcpy(&state->queue[state->n_queued], grid, sizeof *grid);
  memcpy(&state->queue[state->n_queued + RT_GRID_WORDS], words, grid->n_words * sizeof *words);
  state->n_queued += RT_GRID_WORDS + grid->n_words;
  state->n_launches++;
  return 0;
}

// Runs what is queued and then any copy, and waits for them if asked to.
static unsigned rt_cu_advance(rt_cuda_state *state, void *to, const void *from, size_t size,
                              bool wait) {
  unsigned error = rt_cu_flush(state);
  if (!error && size)
    error = rt_cu.cuMemcpyAsync((uintptr_t)to, (uintptr_t)from, size, state->stream);
  return error || !wait ? error : rt_cu.cuStreamSynchronize(state->stream);
}

// An upload waits too, since the caller's memory may be pinned, and is then read later.
static int rt_cu_copy(rt_thread *t, rt_device *device, void *to, const void *from, size_t size,
                      rt_way way) {
  rt_cuda_state *state = device->state;
  return rt_cu_check(
      t, RT_IN_CONTEXT(state->context, rt_cu_advance(state, to, from, size, way != RT_WITHIN)),
      "run the model");
}

static int rt_cu_finish(rt_thread *t, rt_device *device) {
  return rt_cu_copy(t, device, NULL, NULL, 0, RT_DOWNLOAD);
}

// ---- cuBLAS, whose matrices go by columns: it computes the transpose, with the factors swapped.
// ----

static unsigned rt_cu_gemm(rt_cuda_state *state, const rt_product *p) {
  unsigned error = state->blas ? 0 : rt_cublas.cublasCreate_v2(&state->blas);
  if (!error) error = rt_cublas.cublasSetStream_v2(state->blas, state->stream);
  if (error) return error;
  const unsigned form = p->transposed ? RT_CUBLAS_OP_T : RT_CUBLAS_OP_N;
  if (p->wide)
    return rt_cublas.cublasDgemm_v2(state->blas, form, RT_CUBLAS_OP_N, p->n, p->m, p->k,
                                    &(double){1}, p->b, p->b_step, p->a, p->a_step, &(double){0},
                                    p->c, p->n);
  return rt_cublas.cublasSgemm_v2(state->blas, form, RT_CUBLAS_OP_N, p->n, p->m, p->k, &(float){1},
                                  p->b, p->b_step, p->a, p->a_step, &(float){0}, p->c, p->n);
}

static int rt_cu_multiply(rt_thread *t, rt_device *device, const rt_product *product) {
  static rt_once once = RT_ONCE_INIT;
  rt_run_once(&once, rt_load_cublas);
  if (!rt_has_cublas) return rt_fail(t, "this model needs cuBLAS, but libcublas cannot be loaded");
  rt_cuda_state *state = device->state;
  if (rt_cu_check(t, RT_IN_CONTEXT(state->context, rt_cu_flush(state)), "start a kernel")) return 1;
  const unsigned error = RT_IN_CONTEXT(state->context, rt_cu_gemm(state, product));
  return error ? rt_fail(t, "cuBLAS cannot multiply (error %u)", error) : 0;
}

// ---- Memory, opening and closing. The context is never released, since results outlive us. ----

static bool rt_cu_allocate(rt_device *device, rt_buffer *buffer) {
  rt_cu_address address = 0;
  buffer->handle = ((rt_cuda_state *)device->state)->context;
  if (RT_IN_CONTEXT(buffer->handle, rt_cu.cuMemAlloc_v2(&address, (size_t)buffer->size)))
    return false;
  buffer->address = (char *)(uintptr_t)address;
  return true;
}

static void rt_cu_free(rt_buffer *buffer) {
  (void)RT_IN_CONTEXT(buffer->handle, rt_cu.cuMemFree_v2((uintptr_t)buffer->address));
}

static unsigned rt_cu_load_module(rt_cuda_resident *r, const rt_device_program *program) {
  unsigned error = program->n_entries ? rt_cu.cuModuleLoadData(&r->module, program->code) : 0;
  for (int i = 0; i < program->n_entries && !error; i++)
    error = rt_cu.cuModuleGetFunction(&r->functions[i], r->module, program->entries[i]);
  return error;
}

static int rt_cu_load(rt_thread *t, rt_resident *resident) {
  static rt_once once = RT_ONCE_INIT;
  rt_run_once(&once, rt_load_cuda);
  if (!rt_has_cuda)
    return rt_fail(
        t, "this model needs an NVIDIA GPU, but its driver, " RT_CUDA_LIBRARY ", cannot be loaded");
  rt_cuda_resident *r = resident->state;
  r->functions = rt_allocate(NULL, (resident->program->n_entries + 1) * sizeof(rt_cu_function));
  if (!r->functions) return rt_fail(t, "out of memory");
  int handle = 0;
  unsigned error = rt_cu.cuInit(0);
  if (!error) error = rt_cu.cuDeviceGet(&handle, resident->program->id);
  if (!error) error = rt_cu.cuDevicePrimaryCtxRetain(&r->context, handle);
  if (rt_cu_check(t, error, "open the GPU")) return 1;
  error = RT_IN_CONTEXT(r->context, rt_cu_load_module(r, resident->program));
  const bool too_new =
      error == RT_CUDA_ERROR_INVALID_IMAGE || error == RT_CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
  return rt_cu_check(t, error,
                     error == RT_CUDA_ERROR_NO_BINARY_FOR_GPU
                         ? "load the kernels (was this GPU's architecture among --cuda-arch?)"
                     : too_new
                         ? "load the kernels (is the driver older than the nvcc that built them?)"
                         : "load the kernels");
}

static void rt_cu_unload(rt_resident *resident) {
  rt_cuda_resident *r = resident->state;
  rt_free(r->functions);
  if (r->module) (void)RT_IN_CONTEXT(r->context, rt_cu.cuModuleUnload(r->module));
}

static int rt_cu_open(rt_thread *t, rt_device *device) {
  const rt_cuda_resident *r = device->resident->state;
  rt_cuda_state *state = device->state;
  state->context = r->context;
  state->functions = r->functions;
  return rt_cu_check(
      t, RT_IN_CONTEXT(r->context, rt_cu.cuStreamCreate(&state->stream, RT_CU_STREAM_DEFAULT)),
      "open the GPU");
}

static void rt_cu_close(rt_device *device) {
  rt_cuda_state *state = device->state;
  if (rt_cu_enter(state->context)) return;
  for (int i = 0; i < RT_GRAPHS; i++) rt_cu_forget(&state->runs[i]);
  if (state->blas) rt_cublas.cublasDestroy_v2(state->blas);
  if (state->stream) rt_cu.cuStreamDestroy_v2(state->stream);
  rt_cu_leave(0);
}

// Each kernel was compiled to have registers for its largest block.
static int64_t rt_cu_largest_block(const rt_device *device, int entry) {
  (void)device, (void)entry;
  return RT_LARGEST_BLOCK;
}

RT_API const rt_driver *rt_cuda(void) {
  static const rt_driver driver = {
      .type = RX_CUDA,
      .resident_bytes = sizeof(rt_cuda_resident),
      .state_bytes = sizeof(rt_cuda_state),
      .largest_grid = {INT32_MAX, 65535, 65535, RT_LARGEST_BLOCK, RT_LARGEST_BLOCK, 64},
      .largest_block = rt_cu_largest_block,
      .load = rt_cu_load,
      .unload = rt_cu_unload,
      .open = rt_cu_open,
      .close = rt_cu_close,
      .allocate = rt_cu_allocate,
      .free = rt_cu_free,
      .copy = rt_cu_copy,
      .launch = rt_cu_launch,
      .finish = rt_cu_finish,
      .multiply = rt_cu_multiply};
  return &driver;
}

#endif
