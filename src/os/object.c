#include "os/object.h"

#include <link.h>
#include <string.h>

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
