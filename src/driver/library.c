// Loading built libraries, and building through the cache.
#include "driver/library.h"

#include <errno.h>
#include <stdlib.h>

#include "driver/build.h"
#include "os/object.h"

#define CACHED_NAME "model" OS_SHARED_EXTENSION

void close_library(rx_library *library) {
  if (!library) return;
  if (library->handle) os_unload_library(library->handle);
  os_close(library->lock);
  if (library->owner == os_this_process()) {
    *(char *)base_name(library->path) = '\0';
    os_remove_folder(library->path);
  }
  free(library);
}

static void check_loadable(Ctx *c, const char *path) {
  const Mapping file = map_file_briefly(c, path);
  if (!os_is_native_code(file.data, file.size)) fail(c, "'%s' is not a shared library", path);
  check_library_name(c, path);
  if (!os_is_whole_library(file.data, file.size))
    fail(c, "'%s' is cut short, or is for another kind of machine", path);
}

// What is being opened is closed if the call fails.
typedef struct {
  rx_library *library;
} Opening;

static void close_unclaimed(void *opening) { close_library(((Opening *)opening)->library); }

static Opening *open_library(Ctx *c, const char *path) {
  check_loadable(c, path);
  Opening *opening = alloc_kept(c, 1, sizeof *opening);
  defer(c, close_unclaimed, opening);
  rx_library *library = opening->library = calloc(1, sizeof *library);
  if (!library) fail(c, "out of memory");
  library->lock = OS_NO_FILE;
  const char *stamp = file_stamp(c, path);
  if (!stamp || !os_resolve(path, library->path)) fail(c, "'%s' is not a regular file", path);
  const char *error = NULL;
  library->handle = os_load_library(library->path, hash_bytes(0, stamp, strlen(stamp)), &error);
  if (!library->handle) fail(c, "cannot load '%s': %s", path, error);
  library->model = os_find_symbol(library->handle, DESCRIPTOR_SYMBOL);
  library->weights_file = os_find_symbol(library->handle, WEIGHTS_FILE_SYMBOL);
  if (!library->model || !library->weights_file) fail(c, "'%s' was not built by relaxc", path);
  if (library->model->version != RX_MODEL_VERSION || library->model->size < sizeof(rx_model))
    fail(c, "'%s' has model version %u, and this relaxc reads version %d; build it again", path,
         library->model->version, RX_MODEL_VERSION);
  return opening;
}

static rx_library *claim(Opening *opening) {
  rx_library *library = opening->library;
  opening->library = NULL;
  return library;
}

const rx_model *open_model_briefly(Ctx *c, const char *path) {
  return open_library(c, path)->library->model;
}

static Opening *open_entry(Ctx *c, Entry *entry) {
  Opening *opening = open_library(c, format(c, "%s/" CACHED_NAME, entry->path));
  opening->library->lock = entry->lock;
  entry->lock = OS_NO_FILE;
  return opening;
}

static void remove_unclaimed(void *folder) {
  if (*(char *)folder) os_remove_folder(folder);
}

// With no cache, the library takes over the temporary folder.
static Opening *open_draft(Ctx *c, const char *draft) {
  const char *name = format(c, "%s-kept", draft);
  char *folder = copy_kept(c, name, strlen(name));
  if (!os_rename(draft, folder)) fail(c, "cannot rename '%s': %s", draft, strerror(errno));
  defer(c, remove_unclaimed, folder);
  Opening *opening = open_library(c, format(c, "%s/" CACHED_NAME, folder));
  opening->library->owner = os_this_process();
  *folder = '\0';
  return opening;
}

// Adds to a key all that decides a library besides its module.
static void digest_setting(Ctx *c, Digest *key, const Options *options) {
  const Target *target = find_target(c, options->value[OPTION_TARGET]);
  if (is_foreign(c, target))
    fail(c, "code for %s cannot run on this machine; build it into a file", target->name);
  digest_text(key, relaxc_identity);
  digest_text(key, target->name);
  digest_text(key, output_options(c, options));
  // A vdevice may call for nvcc under any target, but a container may lack it and have the cache.
  const bool for_cuda = target->device && starts_with(target->device, "cuda");
  if (for_cuda || environment("NVCC"))
    digest_text(key, compiler_identity(c, (Compiler){.command = nvcc_command(), .flags = ""}));
  digest_text(key, compiler_identity(c, target_compiler(c, options, target)));
}

// A cached library would not show what these ask for.
static const char *readable_cache(Ctx *c, const Options *options) {
  const bool watched = options->value[OPTION_PRINT_AFTER_ALL] || options->value[OPTION_TIME_PASSES];
  return watched ? NULL : cache_folder(c, options);
}

static Opening *build_and_open(Ctx *c, Ref module, const Options *options, Digest *key) {
  const Digest identity = *key = build_identity(c, module, options);
  digest_setting(c, key, options);
  Entry *entry = cache_find(c, readable_cache(c, options), *key);
  if (entry) return open_entry(c, entry);

  Build *b = begin_build(c, module, identity, "model", options);
  const char *draft = temporary_folder(c, b->cache);
  write_library(b, format(c, "%s/" CACHED_NAME, draft), false,
                format(c, "%s/%.16s.weights", draft, digest_hex(c, identity)));
  entry = cache_store(c, b->cache, *key, draft);
  return entry ? open_entry(c, entry) : open_draft(c, draft);
}

rx_library *build_library(Ctx *c, Ref module, const Options *options) {
  Digest key;
  return claim(build_and_open(c, module, options, &key));
}

rx_library *library_of_file(Ctx *c, const char *path, const Options *options) {
  const int first_input = c->inputs.n;
  const Mapping mapping = map_file(c, path);
  const Bytes file = {mapping.data, mapping.size};
  if (os_is_native_code(file.data, file.size)) return load_library(c, path);
  const char *absolute = resolved_path(c, path);
  Digest alias = {{0}}, key;
  digest_text(&alias, path);
  digest_text(&alias, absolute ? absolute : "");
  digest_setting(c, &alias, options);
  const char *cache = readable_cache(c, options);
  Entry *entry = cache_find_alias(c, cache, alias);
  if (entry) return claim(open_entry(c, entry));
  const Ref module = read_module(c, path, file, NULL, options);
  verify(c, module);
  c->pos = 0;
  Opening *opening = build_and_open(c, module, options, &key);
  cache_store_alias(c, cache, alias, key, first_input);
  return claim(opening);
}

rx_library *library_named(Ctx *c, const char *name, Ref module, const Options *options) {
  Digest alias = {{0}}, key;
  digest_text(&alias, name);
  digest_setting(c, &alias, options);
  const char *cache = readable_cache(c, options);
  if (!module) {
    Entry *entry = cache_find_alias(c, cache, alias);
    if (!entry) fail(c, "the cache holds no library of this name");
    return claim(open_entry(c, entry));
  }
  Opening *opening = build_and_open(c, module, options, &key);
  cache_store_alias(c, cache, alias, key, c->inputs.n);
  return claim(opening);
}

rx_library *load_library(Ctx *c, const char *path) { return claim(open_library(c, path)); }

void save_library(Ctx *c, const rx_library *library, const char *path) {
  const char *weights = library->weights_file;
  if (*weights)
    copy_file(c, format(c, "%s/%s", folder_of(c, library->path), weights),
              format(c, "%s/%s", folder_of(c, path), weights));
  copy_file(c, library->path, path);
}
