// What the collective operators need of the system. Without RT_MPI_LIBRARY they cannot run on it.
#ifndef RELAXC_OS_RUNTIME_MPI_H
#define RELAXC_OS_RUNTIME_MPI_H

#include "os/runtime/system.h"

#if defined(__linux__) && !defined(RT_NO_OS)
#define RT_MPI_LIBRARY "libmpi.so.40"  // Open MPI 3 to 5
// Has `run` called when the process exits, and keeps its library loaded until then.
RT_API void rt_call_at_exit(void (*run)(void));
#endif

#endif
