// Makes OpenCL C and CUDA C++ take the C that the emitter writes. It starts a device's source.
#define RT_DEVICE
#define RT_UNUSED __attribute__((unused))

#ifdef __OPENCL_VERSION__

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#else
#define RT_NO_DOUBLES
#endif
// clang-format off
#define int8_t char
#define int16_t short
#define int32_t int
#define int64_t long
#define uint8_t uchar
#define uint16_t ushort
#define uint32_t uint
#define uint64_t ulong
// clang-format on
#define INT64_MIN LONG_MIN
#define nearbyint rint
#define __builtin_popcountll popcount
#define __builtin_clzll clz

#define RT_KERNEL __kernel
#define RT_BLOCKS_UP_TO(threads)
#define RT_GLOBAL __global
#define RT_SHARED __local
#define RT_SHARED_POINTER __local
#define RT_BUFFER(name) __global char *name, int64_t name##_offset
#define RT_ADDRESS(name) (name + name##_offset)
#define RT_BLOCK(axis) ((int64_t)get_group_id(axis))
#define RT_THREAD(axis) ((int64_t)get_local_id(axis))
#define RT_BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define RT_EXCHANGE atomic_cmpxchg

#else

#include <math.h>
#include <stdint.h>

template <class To, class From>
__device__ To rt_reinterpret(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}
#define RT_REINTERPRET(From, To, value) rt_reinterpret<To, From>(value)
#define inline __device__ inline
#define __builtin_popcountll __popcll
#define __builtin_clzll __clzll

#define RT_KERNEL extern "C" __global__
#define RT_BLOCKS_UP_TO(threads) __launch_bounds__(threads)  // which share 65,536 registers
#define RT_GLOBAL
#define RT_SHARED __shared__ __align__(16)
#define RT_SHARED_POINTER
#define RT_BUFFER(name) char *name
#define RT_ADDRESS(name) name
#define RT_AXIS(of, axis) ((int64_t)(axis == 0 ? of.x : axis == 1 ? of.y : of.z))
#define RT_BLOCK(axis) RT_AXIS(blockIdx, axis)
#define RT_THREAD(axis) RT_AXIS(threadIdx, axis)
#define RT_BARRIER() __syncthreads()
#define RT_EXCHANGE atomicCAS

#endif

#include "runtime/numeric.h"
#include "runtime/status.h"

// Keeps the first error. Gives 0.
static inline int rt_record(RT_GLOBAL rt_status *t, int message, int at_index, int64_t index,
                            int64_t size) {
  if (RT_EXCHANGE(&t->failed, 0, message)) return 0;
  t->at_index = at_index;
  t->index = index;
  t->size = size;
  return 0;
}

static inline int64_t rt_checked_index(RT_GLOBAL rt_status *t, int place, int64_t index,
                                       int64_t size) {
  return (uint64_t)index < (uint64_t)size ? index : rt_record(t, place, 1, index, size);
}
