// What memory.c and error.c need of each other.
#ifndef RELAXC_BASE_CLEANUP_H
#define RELAXC_BASE_CLEANUP_H

#include "base/base.h"

_Noreturn void out_of_memory(Ctx *c);
void set_error(Ctx *c, Pos pos, const char *cause);
void run_cleanups(Cleanup **list, const Cleanup *until);

size_t checked_size(Ctx *c, size_t count, size_t size);  // of an allocation, which may fail here
void free_heap(Ctx *c);

#endif
