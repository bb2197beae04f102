// Maps a model's external data, without letting the model reach files outside its own folder.
#include <errno.h>

#include "base/file.h"
#include "import/onnx/wire/proto.h"

static bool lies_under(Ctx *c, const char *resolved, const char *folder) {
  const char *root = resolved_path(c, folder);
  return root && starts_with(resolved, same(root, "/") ? root : format(c, "%s/", root));
}

// In the Hugging Face cache the model and its data are both links into one other folder.
static bool is_allowed(Ctx *c, const ExternalData *external, const char *resolved) {
  const char *model = resolved_path(c, external->model_path);
  if (lies_under(c, resolved, folder_of(c, external->model_path))) return true;
  if (model && lies_under(c, resolved, folder_of(c, model))) return true;
  return external->folder && lies_under(c, resolved, external->folder);
}

Bytes map_external_data(Ctx *c, ExternalData *external, Ref location) {
  const Bytes *known = map_get(&external->mapped, location);
  if (known) return *known;
  const char *name = str_of(location);
  if (os_is_absolute(name) || strstr(format(c, "/%s/", name), "/../") ||
      strlen(name) != location->bytes->size)
    fail(c, "the external data's location '%s' must be a relative path without '..'", name);
  if (!external->model_path || !os_exists(external->model_path))
    fail(c, "the model keeps data in the file '%s', so it must be loaded by its path", name);
  const char *path = format(c, "%s/%s", folder_of(c, external->model_path), name);
  const char *resolved = resolved_path(c, path);
  if (!resolved) fail(c, "cannot open the external data '%s': %s", path, strerror(errno));
  if (!is_allowed(c, external, resolved))
    fail(c,
         "the external data '%s' leads outside the model's folder, to '%s'; if you trust it, "
         "allow its folder with --data-dir",
         name, resolved);
  Mapping contents;
  const char *problem = map_resolved_file(c, path, resolved, &contents);
  if (problem) fail(c, "cannot read the external data '%s': %s", path, problem);
  Bytes *bytes = NEW(c, Bytes, 1);
  *bytes = (Bytes){contents.data, contents.size};
  map_put(c, &external->mapped, location, bytes);
  return *bytes;
}
