// Lets a C++ compiler take CUDA. The threads of a block are coroutines that switch at barriers.
#include <ucontext.h>

#include <cstdint>
#include <cstring>
#include <functional>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __launch_bounds__(threads)
#define __shared__ static
#define __align__(bytes)

struct Index {
  unsigned x, y, z;
};
static Index blockIdx, threadIdx;
static ucontext_t scheduler, *running;
static std::function<void()> body;
static bool waits;

static void __syncthreads() { waits = true, swapcontext(running, &scheduler); }
static int __popcll(uint64_t a) { return __builtin_popcountll(a); }
static int __clzll(uint64_t a) { return __builtin_clzll(a); }
static int atomicCAS(int *at, int old, int value) {
  return __sync_val_compare_and_swap(at, old, value);
}

static Index index_of(unsigned at, const unsigned *n) {
  return {at % n[0], at / n[0] % n[1], at / n[0] / n[1]};
}

static void run_block(const unsigned *n) {
  enum { STACK = 64 << 10 };
  static char stacks[1024][STACK];
  std::vector<ucontext_t> threads(n[0] * n[1] * n[2]);
  for (unsigned i = 0; i < threads.size(); i++) {
    getcontext(&threads[i]);
    threads[i].uc_stack = {stacks[i], 0, STACK};
    threads[i].uc_link = &scheduler;
    makecontext(
        &threads[i], [] { body(); }, 0);
  }
  for (unsigned waiting = 1; waiting;) {
    waiting = 0;
    for (unsigned i = threads.size(); i--; waiting += waits) {  // backwards, unlike the interpreter
      threadIdx = index_of(i, n), waits = false;
      swapcontext(&scheduler, running = &threads[i]);
    }
    if (waiting && waiting != threads.size()) __builtin_trap();  // not all reached the barrier
  }
}

template <class... Args, size_t... at>
static void run_grid(void (*kernel)(Args...), const unsigned *n, const long *args,
                     std::index_sequence<at...>) {
  body = [=] { kernel(*(const Args *)&args[at]...); };
  for (unsigned i = n[0] * n[1] * n[2]; i--;) blockIdx = index_of(i, n), run_block(n + 3);
}

template <class... Args>
constexpr int count_args(void (*)(Args...)) {
  return sizeof...(Args);
}

struct Kernel {
  int n_args;
  void (*run)(const unsigned *sizes, const long *args);
};
#define EXPORT(name)                                                           \
  extern "C" const Kernel kernel_##name = {                                    \
      count_args(name), [](const unsigned *n, const long *args) {              \
        run_grid(name, n, args, std::make_index_sequence<count_args(name)>()); \
      }};
