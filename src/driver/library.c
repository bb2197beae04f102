// Loading built libraries, and building through the cache.
#include "driver/library.h"

#include <errno.h>
#include <stdlib.h>

#include "driver/build.h"

#define CACHED_NAME "model" OS_SHARED_EXTENSION

void close_library(rx_library *library) {
  if (!library) return;
  if (library->handle) os_unload_library(library->handle);
  os_close(library->lock);
  if (library->owner == os_this_process()) {
    os_remove_folder(library->own_folder);
    os_remove_folder(library->copy_folder);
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

static Opening *new_opening(Ctx *c) {
  Opening *opening = alloc_kept(c, 1, sizeof *opening);
  defer(c, close_unclaimed, opening);
  return opening;
}

// Moves a temporary folder out of the reach of its cleanup, into a library's keeping.
static void take_folder(Ctx *c, const char *folder, char kept[static OS_PATH_BYTES]) {
  if (snprintf(kept, OS_PATH_BYTES, "%s-kept", folder) < OS_PATH_BYTES && os_rename(folder, kept))
    return;
  *kept = '\0';
  fail(c, "cannot rename '%s': %s", folder, strerror(errno));
}

// Gives a path from which the library can be loaded: its own, or that of a copy.
static const char *runnable_path(Ctx *c, rx_library *library) {
  if (!os_forbids_code(library->path)) return library->path;
  const char *parent = os_temporary_root();
  if (os_forbids_code(parent) || !os_can_write(parent)) parent = cache_folder(c, &(Options){0});
  if (!parent || os_forbids_code(parent))
    fail(c,
         "cannot load '%s': its folder is mounted noexec. Set TMPDIR or RELAXC_CACHE_DIR to a "
         "writable folder that is not.",
         library->path);
  take_folder(c, temporary_folder(c, resolved_path(c, parent)), library->copy_folder);
  const char *copy = format(c, "%s/%s", library->copy_folder, base_name(library->path));
  copy_file(c, library->path, copy);
  return copy;
}

static Opening *open_library(Ctx *c, const char *path) {
  check_loadable(c, path);
  Opening *opening = new_opening(c);
  rx_library *library = opening->library = calloc(1, sizeof *library);
  if (!library) fail(c, "out of memory");
  library->lock = OS_NO_FILE;
  library->owner = os_this_process();
  const char *stamp = file_stamp(c, path);
  if (!stamp || !os_resolve(path, library->path)) fail(c, "'%s' is not a regular file", path);
  const char *error = NULL;
  library->handle =
      os_load_library(runnable_path(c, library), hash_bytes(0, stamp, strlen(stamp)), &error);
  if (!library->handle) fail(c, "cannot load '%s': %s", path, error);
  library->model = os_find_symbol(library->handle, DESCRIPTOR_SYMBOL);
  library->weights_file = os_find_symbol(library->handle, WEIGHTS_FILE_SYMBOL);
  if (!library->model || !library->weights_file) fail(c, "'%s' was not built by relaxc", path);
  if (library->model->version != RX_MODEL_VERSION || library->model->size < sizeof(rx_model))
    fail(c, "'%s' has model version %u, and this relaxc reads version %d; build it again", path,
         library->model->version, RX_MODEL_VERSION);
  const void *symbol = os_find_symbol(library->handle, LEVEL_SYMBOL);
  const rx_model *(*chosen_level)(void) = NULL;
  memcpy((void *)&chosen_level, (const void *)&symbol, sizeof symbol);
  if (chosen_level) library->model = chosen_level();
  const char *weights = library->weights_file;
  if (*library->copy_folder && *weights)  // a model looks for them beside its code
    os_link(format(c, "%s/%s", folder_of(c, library->path), weights),
            format(c, "%s/%s", library->copy_folder, base_name(weights)));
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

// ---- Building through the cache. ----

static rx_library *open_entry(Ctx *c, Entry *entry) {
  rx_library *library = claim(open_library(c, format(c, "%s/" CACHED_NAME, entry->path)));
  library->lock = entry->lock;
  entry->lock = OS_NO_FILE;
  return library;
}

static void remove_unclaimed(void *folder) { os_remove_folder(folder); }

// With no cache, the library takes over the temporary folder.
static rx_library *open_draft(Ctx *c, const char *draft) {
  char *folder = alloc_kept(c, OS_PATH_BYTES, 1);
  take_folder(c, resolved_path(c, draft), folder);
  defer(c, remove_unclaimed, folder);
  rx_library *library = claim(open_library(c, format(c, "%s/" CACHED_NAME, folder)));
  memcpy(library->own_folder, folder, OS_PATH_BYTES);
  *folder = '\0';
  return library;
}

static bool needs_nvcc(const Target *target) {
  return target->device && starts_with(target->device, "cuda");
}

// Adds to a key all that decides a library besides its module.
static void digest_setting(Ctx *c, Digest *key, const Options *options) {
  const Target *target = target_of(c, options);
  if (is_foreign(c, target))
    fail(c, "code for %s on %s cannot run on this machine; build it into a file", target->name,
         target->platform->name);
  digest_text(key, relaxc_identity);
  digest_text(key, target->name);
  digest_text(key, output_options(c, options));
  // A vdevice may call for nvcc under any target, but a container may lack it and have the cache.
  if (needs_nvcc(target) || environment("NVCC"))
    digest_text(key, compiler_identity(c, (Compiler){.command = nvcc_command(), .flags = ""}));
  digest_text(key, compiler_identity(c, target_compiler(c, options, target)));
}

// A cached library would not show what these ask for.
static const char *readable_cache(Ctx *c, const Options *options) {
  const bool watched = options->value[OPTION_PRINT_AFTER_ALL] || options->value[OPTION_TIME_PASSES];
  return watched ? NULL : cache_to_read(c, options);
}

// Each library also has this alias, which holds nothing of the machine that built it: neither its
// compilers, nor its files' names, nor whether the target was its native one.
static Digest portable_alias(Ctx *c, Digest what, Options options, const char *target) {
  options.value[OPTION_TARGET] = target;
  options.value[OPTION_DATA_DIR] = NULL;
  digest_text(&what, relaxc_identity);
  digest_text(&what, output_options(c, &options));
  return what;
}

// The target that holds every level of this one's architecture, which is named after the lowest.
static const char *all_levels(Ctx *c, const Isa *isa) {
  for (int rank = 0; runnable_isa(rank); rank++)
    if (same(runnable_isa(rank)->architecture, isa->architecture)) isa = runnable_isa(rank);
  return format(c, "%s-all", isa->name);
}

// Where nothing can be built, a library from elsewhere will do: for "native", the best that runs.
static Entry *find_without_compiler(Ctx *c, Digest what, const Options *options) {
  const Target *target = target_of(c, options);
  if (is_installed(c, target_compiler(c, options, target).command) &&
      (!needs_nvcc(target) || is_installed(c, nvcc_command())))
    return NULL;
  const char *cache = readable_cache(c, options);
  if (same(target->name, options->value[OPTION_TARGET]))
    return cache_find_alias(c, cache, portable_alias(c, what, *options, target->name));
  Words targets = {0};
  for (int rank = 0; runnable_isa(rank); rank++) {
    PUSH(c, &targets, runnable_isa(rank)->name);
    // A library of all levels has the best too, but must prepare its weights.
    if (rank == 0) PUSH(c, &targets, all_levels(c, target->isa));
  }
  Entry *entry = NULL;
  for (int i = 0; !entry && i < targets.n; i++)
    entry = cache_find_alias(c, cache, portable_alias(c, what, *options, targets.at[i]));
  return entry;
}

typedef struct {
  Digest key;      // of the entry that a compiler makes here
  Digest what[2];  // what its portable aliases are of: the module, and a name if it has one
  int n_aliases;
  const Options *options;
  rx_library *library;
} Request;

static void store_aliases(Ctx *c, const char *cache, const Request *r, const char *target) {
  for (int i = 0; i < r->n_aliases; i++)
    cache_store_alias(c, cache, portable_alias(c, r->what[i], *r->options, target), r->key,
                      c->inputs.n);
}

static void write_entry(Build *b, void *request) {
  Ctx *c = b->c;
  Request *r = request;
  const char *draft = temporary_folder(c, b->cache);
  write_library(
      b, format(c, "%s/" CACHED_NAME, draft), false,
      format(c, "%s/%016llx.weights", draft, (unsigned long long)b->descriptor.identity[0]));
  Entry *entry = cache_store(c, b->cache, r->key, draft);
  if (entry) store_aliases(c, b->cache, r, b->target->name);
  r->library = entry ? open_entry(c, entry) : open_draft(c, draft);
}

// Sets the request's key. The library is closed if the call fails later.
static Opening *build_and_open(Ctx *c, Ref module, Request *r) {
  const Options *options = r->options;
  const Subject subject = subject_of(c, module, "model", options);
  r->what[r->n_aliases++] = subject.digest.contents;
  r->key = build_identity(c, &subject, options);
  digest_bytes(&r->key, &subject.digest.files, sizeof(Digest));
  digest_setting(c, &r->key, options);
  Opening *opening = new_opening(c);
  Entry *entry = cache_find(c, readable_cache(c, options), r->key);
  if (!entry) entry = find_without_compiler(c, subject.digest.contents, options);
  if (entry)
    r->library = open_entry(c, entry);
  else
    run_build(c, &subject, options, write_entry, r);
  opening->library = r->library;
  return opening;
}

rx_library *build_library(Ctx *c, Ref module, const Options *options) {
  return claim(build_and_open(c, module, &(Request){.options = options}));
}

rx_library *library_of_file(Ctx *c, const char *path, const Options *options) {
  const int first_input = c->inputs.n;
  const Mapping mapping = map_file(c, path);
  const Bytes file = {mapping.data, mapping.size};
  if (os_is_native_code(file.data, file.size)) return load_library(c, path);
  const char *absolute = resolved_path(c, path);
  Digest alias = {{0}};
  digest_text(&alias, path);
  digest_text(&alias, absolute ? absolute : "");
  digest_setting(c, &alias, options);
  const char *cache = readable_cache(c, options);
  Entry *entry = cache_find_alias(c, cache, alias);
  if (entry) return open_entry(c, entry);
  const Ref module = read_module(c, path, file, NULL, options);
  verify(c, module);
  c->pos = 0;
  Request request = {.options = options};
  Opening *opening = build_and_open(c, module, &request);
  cache_store_alias(c, cache, alias, request.key, first_input);
  return claim(opening);
}

rx_library *library_named(Ctx *c, const char *name, Ref module, const Options *options) {
  Digest named = {{0}};
  digest_text(&named, name);
  Digest alias = named;
  digest_setting(c, &alias, options);
  const char *cache = readable_cache(c, options);
  if (!module) {
    Entry *entry = cache_find_alias(c, cache, alias);
    if (!entry) entry = find_without_compiler(c, named, options);
    if (!entry) fail(c, "the cache holds no library of this name");
    return open_entry(c, entry);
  }
  Request request = {.what = {named}, .n_aliases = 1, .options = options};
  Opening *opening = build_and_open(c, module, &request);
  cache_store_alias(c, cache, alias, request.key, c->inputs.n);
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
