// Maps a model's external data, without letting the model reach files outside its own folder.
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "import/onnx/proto.h"

static const char *resolve(Ctx *c, const char *path) {
  char *resolved = NEW(c, char, PATH_MAX);
  return realpath(path, resolved);
}

static bool lies_under(Ctx *c, const char *resolved, const char *folder) {
  const char *root = resolve(c, folder);
  return root && starts_with(resolved, same(root, "/") ? root : format(c, "%s/", root));
}

// In the Hugging Face cache the model and its data are both links into one other folder.
static bool is_allowed(Ctx *c, const ExternalData *external, const char *resolved) {
  const char *model = resolve(c, external->model_path);
  if (lies_under(c, resolved, folder_of(c, external->model_path))) return true;
  if (model && lies_under(c, resolved, folder_of(c, model))) return true;
  return external->folder && lies_under(c, resolved, external->folder);
}

static void unmap(void *mapping) {
  const Bytes *bytes = mapping;
  munmap((void *)bytes->data, bytes->size);
}

// Opens a resolved path one folder at a time and follows no link, so that the file is the one that
// was checked even if the folders have changed since.
static int open_resolved(char *path) {
  int at = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
  char *rest = NULL;
  for (char *part = strtok_r(path, "/", &rest); part && at >= 0;) {
    char *next = strtok_r(NULL, "/", &rest);
    const int access = next ? O_PATH | O_DIRECTORY : O_RDONLY | O_NONBLOCK;
    const int inner = openat(at, part, access | O_NOFOLLOW | O_CLOEXEC), error = errno;
    close(at);
    errno = error;
    at = inner;
    part = next;
  }
  return at;
}

// Gives what went wrong, or NULL.
static const char *map_descriptor(int descriptor, struct stat *status, Bytes *bytes) {
  if (fstat(descriptor, status) != 0) return strerror(errno);
  if (!S_ISREG(status->st_mode)) return "it is not a regular file";
  bytes->size = (size_t)status->st_size;
  bytes->data = bytes->size ? mmap(NULL, bytes->size, PROT_READ, MAP_PRIVATE, descriptor, 0) : "";
  return bytes->data == MAP_FAILED ? strerror(errno) : NULL;
}

Bytes map_external_data(Ctx *c, ExternalData *external, Ref location) {
  const Bytes *known = map_get(&external->mapped, location);
  if (known) return *known;
  const char *name = str_of(location);
  if (*name == '/' || strstr(format(c, "/%s/", name), "/../") ||
      strlen(name) != location->bytes->size)
    fail(c, "the external data's location '%s' must be a relative path without '..'", name);
  if (!external->model_path || !file_exists(external->model_path))
    fail(c, "the model keeps data in the file '%s', so it must be loaded by its path", name);
  const char *path = format(c, "%s/%s", folder_of(c, external->model_path), name);
  const char *resolved = resolve(c, path);
  if (!resolved) fail(c, "cannot open the external data '%s': %s", path, strerror(errno));
  if (!is_allowed(c, external, resolved))
    fail(c,
         "the external data '%s' leads outside the model's folder, to '%s'; if you trust it, "
         "allow its folder with --data-dir",
         name, resolved);
  Bytes *bytes = alloc_kept(c, 1, sizeof *bytes);
  const int descriptor = open_resolved((char *)format(c, "%s", resolved));
  struct stat status = {0};
  const char *problem =
      descriptor < 0 ? strerror(errno) : map_descriptor(descriptor, &status, bytes);
  if (descriptor >= 0) close(descriptor);
  if (problem) fail(c, "cannot read the external data '%s': %s", path, problem);
  if (bytes->size) own(c, unmap, bytes);
  watch_file(c, path, &status);
  map_put(c, &external->mapped, location, bytes);
  return *bytes;
}
