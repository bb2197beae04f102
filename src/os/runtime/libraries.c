// Other projects' libraries, which a model loads only if it needs them.
#include "os/runtime/system.h"

#ifndef RT_NO_OS

#include <stdio.h>
#include <string.h>

// Copies the first name of a list, and gives the rest; NULL if there is none.
static const char *rt_next_name(const char *list, char name[static 64]) {
  const int length = (int)strcspn(list, " ");
  (void)snprintf(name, 64, "%.*s", length, list);
  return length ? list + length + 1 : NULL;
}

RT_API bool rt_load_api(const char *libraries, const char *names, void *functions) {
  char name[64];
  while ((libraries = rt_next_name(libraries, name))) {
    void *library = rt_open_library(name), *found = library, **next = functions;
    for (const char *rest = names; found && (rest = rt_next_name(rest, name)); next++) {
      found = rt_find_symbol(library, name);
      memcpy((void *)next, (void *)&found, sizeof found);
    }
    if (found) return true;
  }
  return false;
}

#endif
