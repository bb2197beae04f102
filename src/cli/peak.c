// The fastest that this machine does float32 multiply-adds, for `bench --profile` to compare with.
// Compiled with -O2 -ffp-contract=fast whatever the build type.
#include "cli.h"
#include "os/runtime/system.h"

// Enough independent chains to hide the latency of each, and few enough to stay in registers.
enum { CHAINS = 12, STEPS = 1 << 21, ATTEMPTS = 12, STACK_BYTES = 1 << 20 };

// Defines a thread's function, which stores the count of its operations in a double.
// clang-format off
#define EACH_CHAIN _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++)
#define SPINNER(name, lanes)                                                    \
  static void *name(void *flops) {                                              \
    typedef float Vector __attribute__((vector_size(sizeof(float) * (lanes)))); \
    volatile Vector opaque = (Vector){0} + 0.5F;                                \
    const Vector half = opaque;                                                 \
    Vector sums[CHAINS];                                                        \
    EACH_CHAIN sums[i] = opaque;                                                \
    for (int step = 0; step < STEPS; step++)                                    \
      EACH_CHAIN sums[i] = sums[i] * half + half;                               \
    EACH_CHAIN opaque = sums[i];                                                \
    *(double *)flops = 2.0 * (lanes) * CHAINS * STEPS;                          \
    return NULL;                                                                \
  }

SPINNER(spin_4, 4)
#ifdef __x86_64__
__attribute__((target("avx2,fma"))) SPINNER(spin_8, 8)
__attribute__((target("avx512f"))) SPINNER(spin_16, 16)
#endif
    // clang-format on

    typedef void *(*Spinner)(void *);

static Spinner widest_spinner(void) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return spin_16;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return spin_8;
#endif
  return spin_4;
}

double measure_peak_gflops(int threads) {
  rt_thread_id *ids = take(threads, sizeof *ids);
  double *flops = take(threads, sizeof *flops), best = 0;
  for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
    const int64_t begin = rt_now();
    int started = 0;
    while (started < threads &&
           rt_start_thread(&ids[started], STACK_BYTES, widest_spinner(), &flops[started]))
      started++;
    for (int i = 0; i < started; i++) rt_join_thread(ids[i]);
    const double rate = started * flops[0] / (double)(rt_now() - begin);
    best = rate > best ? rate : best;
  }
  return best;
}
