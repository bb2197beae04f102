// Compiles only if the runtime's declarations agree with OpenCL's, or with CUDA's if WITH_CUDA is
// set.
#ifdef WITH_CUDA
#include <cublas_v2.h>
#include <cuda.h>
#define APIS(X) RT_CUDA_API(X) RT_CUDA_GRAPH_API(X) RT_CUBLAS_API(X)
#define RT_CU_NODE_PARAMS CUDA_KERNEL_NODE_PARAMS
#define CONSTANTS RT_CUDA_CONSTANTS
#else
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#define APIS RT_OPENCL_API
#define CONSTANTS RT_OPENCL_CONSTANTS
#endif

#include "runtime/driver_api.h"

// A header turns an outdated symbol into its successor with a macro, which changes its length.
#define SPELLED(name) #name
#define CHECK_FUNCTION(result, name, ...)                                                     \
  _Static_assert(__builtin_types_compatible_p(__typeof__(name), result(__VA_ARGS__)), #name); \
  _Static_assert(sizeof #name == sizeof SPELLED(name), #name " is outdated");
#define CHECK_CONSTANT(name, value) _Static_assert((int)(name) == (int)RT_##name, #name);

APIS(CHECK_FUNCTION)
CONSTANTS(CHECK_CONSTANT)

#ifdef WITH_CUDA
#define CHECK_FIELD(ours, theirs) \
  _Static_assert(offsetof(rt_cu_node_params, ours) == offsetof(RT_CU_NODE_PARAMS, theirs), #ours)
_Static_assert(sizeof(rt_cu_node_params) == sizeof(RT_CU_NODE_PARAMS), "a node's parameters");
CHECK_FIELD(sizes[0], gridDimX);
CHECK_FIELD(sizes[5], blockDimZ);
CHECK_FIELD(shared_bytes, sharedMemBytes);
CHECK_FIELD(args, kernelParams);
#endif
