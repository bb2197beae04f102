// Building modules into files or into this process, built libraries, and the cache.
#include "api/api.h"
#include "driver/build.h"
#include "driver/library.h"

static void export_to_file(Ctx *c, void *arg) {
  const Request *r = arg;
  const Ref module = verified_root(c, r->module);
  const Options options = parse_options(c, r->options);
  export_module(c, with_open_dims_fixed(c, module, &options), r->text, &options);
}

rx_status rx_export(rx_context *context, const rx_module *module, const char *path,
                    const char *const *options) {
  return order(context, export_to_file,
               (Request){.module = module, .text = path, .options = options});
}

static void build_module(Ctx *c, void *arg) {
  Request *r = arg;
  const Ref module = verified_root(c, r->module);
  const Options options = parse_options(c, r->options);
  r->result = build_library(c, with_open_dims_fixed(c, module, &options), &options);
}

rx_library *rx_build(rx_context *context, const rx_module *module, const char *const *options) {
  return (rx_library *)ask(context, build_module, (Request){.module = module, .options = options});
}

static void build_file(Ctx *c, void *arg) {
  Request *r = arg;
  const Options options = parse_options(c, r->options);
  r->result = library_of_file(c, r->text, &options);
}

rx_library *rx_build_file(rx_context *context, const char *path, const char *const *options) {
  return (rx_library *)ask(context, build_file, (Request){.text = path, .options = options});
}

static void build_named(Ctx *c, void *arg) {
  Request *r = arg;
  const Options options = parse_options(c, r->options);
  const Ref module =
      r->module ? with_open_dims_fixed(c, verified_root(c, r->module), &options) : NULL;
  if (!r->text) fail(c, "no name was given");
  r->result = library_named(c, r->text, module, &options);
}

rx_library *rx_build_named(rx_context *context, const char *name, const rx_module *module,
                           const char *const *options) {
  return (rx_library *)ask(context, build_named,
                           (Request){.text = name, .module = module, .options = options});
}

// ---- Libraries. ----

static void open_file(Ctx *c, void *arg) {
  Request *r = arg;
  r->result = load_library(c, r->text);
}

rx_library *rx_library_open(rx_context *context, const char *path) {
  return (rx_library *)ask(context, open_file, (Request){.text = path});
}

void rx_library_close(rx_library *library) { close_library(library); }

const rx_model *rx_library_model(const rx_library *library) {
  return library ? library->model : NULL;
}

static void save_to_file(Ctx *c, void *arg) {
  const Request *r = arg;
  if (!r->library) fail(c, "no library was given");
  save_library(c, r->library, r->text);
}

rx_status rx_library_save(rx_context *context, const rx_library *library, const char *path) {
  return order(context, save_to_file, (Request){.library = library, .text = path});
}

// ---- The cache. ----

static void inspect_cache(Ctx *c, void *arg) {
  rx_cache_usage *usage = arg;
  *usage = cache_usage(c);
  usage->path = returned_text(c, usage->path);
}

rx_status rx_cache_inspect(rx_context *context, rx_cache_usage *usage) {
  return api_call(context, inspect_cache, usage) ? RX_OK : RX_ERROR;
}

static void clear_cache(Ctx *c, void *unused) {
  (void)unused;
  cache_clear(c);
}

rx_status rx_cache_clear(rx_context *context) { return order(context, clear_cache, (Request){0}); }
