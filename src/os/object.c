#include "os/object.h"

#include <stdint.h>
#include <string.h>

#if defined(__linux__) && !defined(__GLIBC__)
#define LINUX_TRIPLE OS_MUSL_TRIPLE
#else
#define LINUX_TRIPLE OS_GLIBC_TRIPLE "2.17"
#endif
#define CONTENTS(symbol) ".balign 64\n.globl " symbol "\n" symbol ":\n.incbin \"%2$s\"\n"

enum { LINUX, WINDOWS, MACOS };
const OsSystem os_systems[] = {
    [LINUX] = {.name = "linux",
               .macro = "__linux__",
               .triple = LINUX_TRIPLE,
               // Without a build id, for which the linker would hash all the weights.
               .shared_flags = "-shared -pthread -Wl,--gc-sections,--as-needed,--build-id=none",
               .shared_libraries = "-lm -ldl",
               .thread_library = "-pthread",
               .archiver_flags = "rcsD",
               .embedding = ".pushsection .rodata\n.hidden %1$s\n" CONTENTS("%1$s") ".popsection"},
    [WINDOWS] = {.name = "windows",
                 .macro = "_WIN32",
                 .triple = "windows-gnu",
                 .shared_flags = "-shared -Wl,--gc-sections",
                 .shared_libraries = "",
                 .import_flag = "--out-implib",
                 .import_attribute = "__declspec(dllimport) ",
                 .archiver_flags = "rcsD",
                 .embedding = ".section .rdata,\"dr\"\n" CONTENTS("%1$s") ".text"},
    [MACOS] = {.name = "macos",
               .macro = "__APPLE__",
               .triple = "macos.11.0",
               .shared_flags = "-shared -Wl,-dead_strip",
               .shared_libraries = "",
               .name_flag = "-install_name",
               .archiver_flags = "rcs",
               .embedding = ".const\n.private_extern _%1$s\n" CONTENTS("_%1$s") ".text"},
    {0}};

// In ASCII, whatever the locale. `suffix` is in lower case.
static bool ends_in(const char *text, size_t length, const char *suffix) {
  const size_t n = strlen(suffix);
  if (length < n) return false;
  for (size_t i = 0; i < n; i++) {
    const char byte = text[length - n + i];
    if ((byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte) != suffix[i]) return false;
  }
  return true;
}

static size_t length_without_version(const char *path) {
  for (size_t length = strlen(path);;) {
    size_t start = length;
    while (start && path[start - 1] >= '0' && path[start - 1] <= '9') start--;
    if (start == length || !start || path[start - 1] != '.') return length;
    length = start - 1;
  }
}

bool os_is_library_name(const char *path) {
  return ends_in(path, length_without_version(path), ".so") ||
         ends_in(path, strlen(path), ".dylib") || ends_in(path, strlen(path), ".dll");
}

#ifdef __APPLE__
#include <mach-o/loader.h>

const OsSystem *os_this_system(void) { return &os_systems[MACOS]; }

bool os_is_native_code(const void *data, size_t size) {
  const uint32_t magic = MH_MAGIC_64;
  return size >= sizeof magic && memcmp(data, &magic, sizeof magic) == 0;
}

// The loader itself compares the segments with the file's size.
bool os_is_whole_library(const void *data, size_t size) {
  struct mach_header_64 header;
  if (size < sizeof header) return false;
  memcpy(&header, data, sizeof header);
  return header.sizeofcmds <= size - sizeof header;
}

#else
#include <link.h>

const OsSystem *os_this_system(void) { return &os_systems[LINUX]; }

bool os_is_native_code(const void *data, size_t size) {
  return size >= SELFMAG && memcmp(data, ELFMAG, SELFMAG) == 0;
}

bool os_is_whole_library(const void *data, size_t size) {
  ElfW(Ehdr) header;
  if (size < sizeof header) return false;
  memcpy(&header, data, sizeof header);
  return header.e_shoff <= size &&
         (size_t)header.e_shnum * header.e_shentsize <= size - header.e_shoff;
}

#endif
