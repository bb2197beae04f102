// The parts of OpenCL, the CUDA driver and cuBLAS that the runtime calls, so that building needs
// none of their headers. tests/gpu/driver_api.c checks all of it against those.
#ifndef RELAXC_RUNTIME_DRIVER_API_H
#define RELAXC_RUNTIME_DRIVER_API_H

#include <stddef.h>
#include <stdint.h>

// clang-format off
typedef struct _cl_platform_id *rt_cl_platform;
typedef struct _cl_device_id *rt_cl_device;
typedef struct _cl_context *rt_cl_context;
typedef struct _cl_command_queue *rt_cl_queue;
typedef struct _cl_program *rt_cl_program;
typedef struct _cl_kernel *rt_cl_kernel;
typedef struct _cl_mem *rt_cl_mem;
typedef struct _cl_event *rt_cl_event;
#define RT_CL_EVENTS uint32_t, const rt_cl_event *, rt_cl_event *

// Columns: result, symbol, parameters.
#define RT_OPENCL_API(X)                                                                           \
  X(int, clGetPlatformIDs, uint32_t, rt_cl_platform *, uint32_t *)                                 \
  X(int, clGetDeviceIDs, rt_cl_platform, uint64_t, uint32_t, rt_cl_device *, uint32_t *)           \
  X(int, clGetDeviceInfo, rt_cl_device, uint32_t, size_t, void *, size_t *)                        \
  X(int, clGetKernelWorkGroupInfo, rt_cl_kernel, rt_cl_device, uint32_t, size_t, void *, size_t *) \
  X(rt_cl_context, clCreateContext, const intptr_t *, uint32_t, const rt_cl_device *,              \
    void (*)(const char *, const void *, size_t, void *), void *, int *)                           \
  X(rt_cl_queue, clCreateCommandQueue, rt_cl_context, rt_cl_device, uint64_t, int *)               \
  X(rt_cl_program, clCreateProgramWithSource, rt_cl_context, uint32_t, const char **,              \
    const size_t *, int *)                                                                         \
  X(int, clBuildProgram, rt_cl_program, uint32_t, const rt_cl_device *, const char *,              \
    void (*)(rt_cl_program, void *), void *)                                                       \
  X(int, clGetProgramBuildInfo, rt_cl_program, rt_cl_device, uint32_t, size_t, void *, size_t *)   \
  X(rt_cl_kernel, clCreateKernel, rt_cl_program, const char *, int *)                              \
  X(rt_cl_mem, clCreateBuffer, rt_cl_context, uint64_t, size_t, void *, int *)                     \
  X(int, clSetKernelArg, rt_cl_kernel, uint32_t, size_t, const void *)                             \
  X(int, clEnqueueNDRangeKernel, rt_cl_queue, rt_cl_kernel, uint32_t, const size_t *,              \
    const size_t *, const size_t *, RT_CL_EVENTS)                                                  \
  X(int, clEnqueueWriteBuffer, rt_cl_queue, rt_cl_mem, uint32_t, size_t, size_t, const void *,     \
    RT_CL_EVENTS)                                                                                  \
  X(int, clEnqueueReadBuffer, rt_cl_queue, rt_cl_mem, uint32_t, size_t, size_t, void *,            \
    RT_CL_EVENTS)                                                                                  \
  X(int, clEnqueueCopyBuffer, rt_cl_queue, rt_cl_mem, rt_cl_mem, size_t, size_t, size_t,           \
    RT_CL_EVENTS)                                                                                  \
  X(int, clFinish, rt_cl_queue)                                                                    \
  X(int, clReleaseMemObject, rt_cl_mem)                                                            \
  X(int, clReleaseKernel, rt_cl_kernel)                                                            \
  X(int, clReleaseProgram, rt_cl_program)                                                          \
  X(int, clReleaseCommandQueue, rt_cl_queue)                                                       \
  X(int, clReleaseContext, rt_cl_context)

typedef struct CUctx_st *rt_cu_context;
typedef struct CUmod_st *rt_cu_module;
typedef struct CUfunc_st *rt_cu_function;
typedef struct CUstream_st *rt_cu_stream;
typedef struct CUgraph_st *rt_cu_graph;
typedef struct CUgraphNode_st *rt_cu_node;
typedef struct CUgraphExec_st *rt_cu_replay;
typedef unsigned long long rt_cu_address;
typedef struct cublasContext *rt_cublas_handle;

#define RT_CUDA_API(X)                                                                             \
  X(unsigned, cuInit, unsigned)                                                                    \
  X(unsigned, cuGetErrorString, unsigned, const char **)                                           \
  X(unsigned, cuDeviceGet, int *, int)                                                             \
  X(unsigned, cuDevicePrimaryCtxRetain, rt_cu_context *, int)                                      \
  X(unsigned, cuCtxPushCurrent_v2, rt_cu_context)                                                  \
  X(unsigned, cuCtxPopCurrent_v2, rt_cu_context *)                                                 \
  X(unsigned, cuModuleLoadData, rt_cu_module *, const void *)                                      \
  X(unsigned, cuModuleGetFunction, rt_cu_function *, rt_cu_module, const char *)                   \
  X(unsigned, cuModuleUnload, rt_cu_module)                                                        \
  X(unsigned, cuMemAlloc_v2, rt_cu_address *, size_t)                                              \
  X(unsigned, cuMemFree_v2, rt_cu_address)                                                         \
  X(unsigned, cuMemcpyAsync, rt_cu_address, rt_cu_address, size_t, rt_cu_stream)                   \
  X(unsigned, cuStreamCreate, rt_cu_stream *, unsigned)                                            \
  X(unsigned, cuStreamSynchronize, rt_cu_stream)                                                   \
  X(unsigned, cuStreamDestroy_v2, rt_cu_stream)                                                    \
  X(unsigned, cuLaunchKernel, rt_cu_function, unsigned, unsigned, unsigned, unsigned, unsigned,    \
    unsigned, unsigned, rt_cu_stream, void **, void **)

// CUDA_KERNEL_NODE_PARAMS, unless the test of these declarations has put that in its place.
#ifndef RT_CU_NODE_PARAMS
#define RT_CU_NODE_PARAMS rt_cu_node_params
#endif
typedef struct {
  rt_cu_function function;
  unsigned sizes[6], shared_bytes;
  void **args, *unused[3];
} rt_cu_node_params;

// Drivers before 12.0 lack the second of these, and then every launch goes by itself.
#define RT_CUDA_GRAPH_API(X)                                                                       \
  X(unsigned, cuGraphCreate, rt_cu_graph *, unsigned)                                              \
  X(unsigned, cuGraphAddKernelNode_v2, rt_cu_node *, rt_cu_graph, const rt_cu_node *, size_t,      \
    const RT_CU_NODE_PARAMS *)                                                                     \
  X(unsigned, cuGraphInstantiateWithFlags, rt_cu_replay *, rt_cu_graph, unsigned long long)        \
  X(unsigned, cuGraphLaunch, rt_cu_replay, rt_cu_stream)                                           \
  X(unsigned, cuGraphDestroy, rt_cu_graph)                                                         \
  X(unsigned, cuGraphExecDestroy, rt_cu_replay)

#define RT_GEMM(T)                                                                                 \
  rt_cublas_handle, unsigned, unsigned, int, int, int, const T *, const T *, int, const T *, int,  \
  const T *, T *, int
#define RT_CUBLAS_API(X)                                                                           \
  X(unsigned, cublasCreate_v2, rt_cublas_handle *)                                                 \
  X(unsigned, cublasDestroy_v2, rt_cublas_handle)                                                  \
  X(unsigned, cublasSetStream_v2, rt_cublas_handle, rt_cu_stream)                                  \
  X(unsigned, cublasSgemm_v2, RT_GEMM(float))                                                      \
  X(unsigned, cublasDgemm_v2, RT_GEMM(double))

#define RT_OPENCL_CONSTANTS(X)                                                                     \
  X(CL_DEVICE_TYPE_CPU, 2) X(CL_DEVICE_TYPE_GPU, 4) X(CL_DEVICE_TYPE_ACCELERATOR, 8)               \
  X(CL_MEM_READ_WRITE, 1) X(CL_PROGRAM_BUILD_LOG, 0x1183) X(CL_KERNEL_WORK_GROUP_SIZE, 0x11B0)     \
  X(CL_DEVICE_SINGLE_FP_CONFIG, 0x101B) X(CL_DEVICE_DOUBLE_FP_CONFIG, 0x1032)                      \
  X(CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, 128)
#define RT_CUDA_CONSTANTS(X)                                                                       \
  X(CU_STREAM_DEFAULT, 0) X(CUDA_ERROR_INVALID_IMAGE, 200) X(CUDA_ERROR_NO_BINARY_FOR_GPU, 209)    \
  X(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222) X(CUBLAS_OP_N, 0) X(CUBLAS_OP_T, 1)
#define RT_AS_CONSTANT(name, value) RT_##name = (value),
enum { RT_OPENCL_CONSTANTS(RT_AS_CONSTANT) RT_CUDA_CONSTANTS(RT_AS_CONSTANT) };

// An API as a struct of function pointers, and as the names from which rt_load_api() fills that.
#define RT_AS_MEMBER(result, name, ...) result (*name)(__VA_ARGS__);
#define RT_AS_NAME(result, name, ...) #name " "
// clang-format on

#endif
