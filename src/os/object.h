// Object files and libraries: how they are named and recognised, and what the C compiler, the
// assembler and the linker are told. These are the spellings of ELF and of GNU's tools.
#ifndef RELAXC_OS_OBJECT_H
#define RELAXC_OS_OBJECT_H

#include <stdbool.h>
#include <stddef.h>

#define OS_SHARED_EXTENSION ".so"
#define OS_STATIC_EXTENSION ".a"

// Whether the name is one that any system gives a shared library: it ends in .so, .dylib or .dll,
// in either case, or in .so and version numbers, as libm.so.6 does.
bool os_is_library_name(const char *path);
enum { OS_MAGIC_BYTES = 4 };  // enough for the next
bool os_is_native_code(const void *data, size_t size);
// Whether native code has all that its header promises. The loader crashes on any that has not.
bool os_is_whole_library(const void *data, size_t size);

// ---- In generated C. ----

#define OS_HIDDEN "__attribute__((visibility(\"hidden\")))"
#define OS_EXPORTED "__attribute__((visibility(\"default\")))"
#define OS_ALIAS_OF(symbol) "__attribute__((alias(\"" symbol "\")))"
// Assembly that defines a hidden symbol as the contents of a file.
#define OS_EMBEDDING(symbol, path)                                                   \
  ".pushsection .rodata\n.balign 64\n.globl " symbol "\n.hidden " symbol "\n" symbol \
  ":\n.incbin \"" path "\"\n.popsection"

// ---- On command lines. ----

#define OS_OBJECT_FLAGS "-fPIC -fvisibility=hidden"
#define OS_PRUNABLE_FLAGS "-ffunction-sections -fdata-sections"  // the linker drops what is unused
// Without a build id, for which the linker would hash all the weights.
#define OS_SHARED_FLAGS "-shared -pthread -Wl,--gc-sections,--as-needed,--build-id=none"
#define OS_SHARED_LIBRARIES "-lm -ldl"
#define OS_MATH_LIBRARY "-lm"
#define OS_THREAD_LIBRARY "-pthread"
#define OS_ARCHIVER "ar"
#define OS_ARCHIVER_FLAGS "rcsD"
#define OS_CROSS_COMPILER_SUFFIX "-linux-gnu-gcc"  // after the architecture's name

#endif
