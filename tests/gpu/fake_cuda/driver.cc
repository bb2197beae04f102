// Stands in for libcuda and libcublas, on the CPU. It is strict where a GPU is: calls need a current
// context, and the host cannot touch device memory. A module is a shared library (see nvcc.py).
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <vector>

using Work = std::vector<std::function<void()>>;
struct Stream {};
struct Kernel {
  int n_args;
  void (*run)(const unsigned *sizes, const long *args);
};

static std::map<void *, size_t> memory;
static thread_local int depth;
#define NEEDS_CONTEXT \
  if (!depth) return 201

static void on_device(const std::function<void()> &work) {
  for (auto [address, size] : memory) mprotect(address, size, PROT_READ | PROT_WRITE);
  work();
  for (auto [address, size] : memory) mprotect(address, size, PROT_NONE);
}

static bool is_on_device(const void *address) {
  auto next = memory.upper_bound((void *)address);
  if (next == memory.begin()) return false;
  --next;
  return address < (char *)next->first + next->second;
}

template <class T>
static int gemm(int transposed, int m, int n, int k, const T *a, int a_step, const T *b, int b_step,
                T *c, int c_step) {
  NEEDS_CONTEXT;
  if (!is_on_device(a) || !is_on_device(b) || !is_on_device(c)) return 7;
  on_device([&] {
    for (int j = 0; j < n; j++)
      for (int i = 0; i < m; i++) {
        T sum = 0;
        for (int at = 0; at < k; at++)
          sum += a[transposed ? at + i * a_step : i + at * a_step] * b[at + j * b_step];
        c[i + j * c_step] = sum;
      }
  });
  return 0;
}

extern "C" {

long launches, replays, uploads, downloads, products, live_buffers, inits;
long load_error;  // for a test to set

int cuInit(unsigned) { return inits++, 0; }
int cuGetErrorString(int, const char **text) { return *text = "faked failure", 0; }
int cuDeviceGet(int *device, int id) { return *device = id, id < 2 ? 0 : 101; }
int cuDevicePrimaryCtxRetain(void **context, int) { return *context = &memory, 0; }
int cuCtxPushCurrent_v2(void *context) { return context == &memory ? depth++, 0 : 201; }
int cuCtxPopCurrent_v2(void **) { return depth ? depth--, 0 : 201; }

// The image is the library's size, then the library.
int cuModuleLoadData(void **module, const long *image) {
  NEEDS_CONTEXT;
  if (load_error) return load_error;
  const int file = memfd_create("module", 0);  // stays open, so that each has a name of its own
  if (write(file, image + 1, *image) != *image) return 200;
  *module = dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW);
  return *module ? 0 : 200;
}
int cuModuleGetFunction(void **function, void *module, const char *name) {
  return (*function = dlsym(module, (std::string("kernel_") + name).c_str())) ? 0 : 500;
}
int cuModuleUnload(void *module) { return dlclose(module); }

int cuMemAlloc_v2(void **address, size_t size) {
  NEEDS_CONTEXT;
  if (size > 1L << 32) return 2;
  *address = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memory[*address] = size;
  return live_buffers++, 0;
}
int cuMemFree_v2(void *address) {
  NEEDS_CONTEXT;
  munmap(address, memory.at(address));
  memory.erase(address);
  return live_buffers--, 0;
}
int cuMemcpyAsync(void *to, const void *from, size_t size, Stream *) {
  NEEDS_CONTEXT;
  uploads += !is_on_device(from);
  downloads += !is_on_device(to);
  on_device([&] { memcpy(to, from, size); });
  return 0;
}

int cuStreamCreate(Stream **stream, unsigned) {
  NEEDS_CONTEXT;
  return *stream = new Stream, 0;
}
int cuStreamSynchronize(Stream *) { return 0; }
int cuStreamDestroy_v2(Stream *stream) { return delete stream, 0; }

struct Launch {
  const Kernel *kernel;
  unsigned n[6], shared_bytes;
  long **args;
};
static bool add_launch(Work *work, Launch l) {
  if (l.n[3] * l.n[4] * l.n[5] > 1024 || l.n[1] > 65535 || l.n[2] > 65535) return false;
  std::vector<long> values;
  for (int i = 0; i < l.kernel->n_args; i++) values.push_back(*l.args[i]);
  return work->push_back([=] { l.kernel->run(l.n, values.data()); }), true;
}

int cuLaunchKernel(const Kernel *kernel, unsigned x, unsigned y, unsigned z, unsigned tx, unsigned ty,
                   unsigned tz, unsigned, Stream *, long **args, void **) {
  NEEDS_CONTEXT;
  Work work;
  if (!add_launch(&work, {kernel, {x, y, z, tx, ty, tz}, 0, args})) return 1;
  return on_device(work[0]), launches++, 0;
}

// A node is its number, from 1, and must wait for the one before it.
int cuGraphCreate(Work **graph, unsigned) { return *graph = new Work, 0; }
int cuGraphAddKernelNode_v2(size_t *node, Work *graph, const size_t *before, size_t n, const Launch *l) {
  NEEDS_CONTEXT;
  if ((n ? *before : 0) != graph->size() || !add_launch(graph, *l)) return 1;
  return *node = graph->size(), 0;
}
int cuGraphInstantiateWithFlags(Work **replay, Work *graph, long) { return *replay = new Work(*graph), 0; }
int cuGraphLaunch(Work *replay, Stream *) {
  NEEDS_CONTEXT;
  for (auto &run : *replay) on_device(run);
  return replays++, 0;
}
int cuGraphDestroy(Work *graph) { return delete graph, 0; }
int cuGraphExecDestroy(Work *replay) { return delete replay, 0; }

int cublasCreate_v2(void **handle) { return *handle = &memory, 0; }
int cublasDestroy_v2(void *) { return 0; }
int cublasSetStream_v2(void *, Stream *) { return 0; }
#define GEMM(name, T)                                                                            \
  int name(void *, int form, int, int m, int n, int k, const T *, const T *a, int a_step,        \
           const T *b, int b_step, const T *, T *c, int c_step) {                                \
    return products++, gemm(form, m, n, k, a, a_step, b, b_step, c, c_step);                     \
  }
GEMM(cublasSgemm_v2, float)
GEMM(cublasDgemm_v2, double)
}
