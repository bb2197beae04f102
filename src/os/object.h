// Object files and libraries: how they are named and recognised, and what the C compiler, the
// assembler and the linker are told.
#ifndef RELAXC_OS_OBJECT_H
#define RELAXC_OS_OBJECT_H

#include <stdbool.h>
#include <stddef.h>

#define OS_SHARED_EXTENSION ".so"
#define OS_STATIC_EXTENSION ".a"
#define OS_WINDOWS_STATIC_EXTENSION ".lib"

// Whether the name is one that any system gives a shared library: it ends in .so, .dylib or .dll,
// in either case, or in .so and version numbers, as libm.so.6 does.
bool os_is_library_name(const char *path);
enum { OS_MAGIC_BYTES = 4 };  // enough for the next
bool os_is_native_code(const void *data, size_t size);
// Whether native code has all that its header promises. The loader crashes on any that has not.
bool os_is_whole_library(const void *data, size_t size);

// ---- The systems that models are built for. ----

typedef struct {
  const char *name;
  const char *macro;   // which its C compilers define
  const char *triple;  // as zig names it, after the architecture
  const char *shared_flags, *shared_libraries;
  // For the linker, or NULL. A library for a system with either is linked under its final name.
  const char *name_flag;         // gives the name by which programs will look for the library
  const char *import_flag;       // asks for the second file through which programs link to it
  const char *import_attribute;  // with which they then declare its symbols
  const char *thread_library;
  const char *archiver_flags;
  const char *embedding;  // assembly that defines the hidden symbol %1$s as the file %2$s
} OsSystem;
extern const OsSystem os_systems[];  // ends with a NULL name
const OsSystem *os_this_system(void);

// Linux has a choice of C libraries.
#define OS_GLIBC_TRIPLE "linux-gnu."  // before its version
#define OS_MUSL_TRIPLE "linux-musl"
enum { OS_OLDEST_GLIBC = 17 };  // of 2.17

#define OS_OBJECT_FLAGS "-fPIC -fvisibility=hidden"
#define OS_PRUNABLE_FLAGS "-ffunction-sections -fdata-sections"  // the linker drops what is unused
#define OS_SEARCH_PREFIX "@rpath/"                               // before that name
#define OS_MATH_LIBRARY "-lm"
#define OS_ARCHIVER "ar"
#define OS_CROSS_COMPILER_SUFFIX "-linux-gnu-gcc"  // after the architecture's name

#endif
