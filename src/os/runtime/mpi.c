// Leaving an MPI job takes a call at exit, from a library that may have been closed by then.
#include "os/runtime/mpi.h"

#ifdef RT_MPI_LIBRARY

#include <dlfcn.h>
#include <stdlib.h>

RT_API void rt_call_at_exit(void (*run)(void)) {
  static const char here = 0;
  Dl_info library;
  if (dladdr(&here, &library)) dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);
  (void)atexit(run);
}

#endif
