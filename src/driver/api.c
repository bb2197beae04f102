// The public API for contexts, modules, passes and tensor files.
#include <stdlib.h>
#include <time.h>

#include "base/file.h"
#include "driver/driver.h"
#include "formats/npy.h"
#include "formats/safetensors.h"
#include "ops/ops.h"
#include "script/script.h"

// The arguments of any call here, and what it gives.
typedef struct {
  const rx_module *module, *other;
  const char *text;
  Bytes data;
  const rx_value *values;
  const rx_named_value *named;
  int count;
  const char *const *options;
  const void *result;
} Request;

static rx_context *context_of(const Ctx *c) { return c->warning_user; }

bool api_call(rx_context *context, void (*body)(Ctx *, void *), void *arg) {
  if (!context) return false;
  Ctx *c = context->c;
  const Arena mark = c->scratch;
  const locale_t outer = uselocale(context->locale);
  const bool ok = protect(c, body, arg);
  uselocale(outer);
  scratch_release(c, mark);
  return ok;
}

static const void *ask(rx_context *context, void (*body)(Ctx *, void *), Request request) {
  return api_call(context, body, &request) ? request.result : NULL;
}

static rx_status order(rx_context *context, void (*body)(Ctx *, void *), Request request) {
  return api_call(context, body, &request) ? RX_OK : RX_ERROR;
}

const char *returned_text(Ctx *c, const char *text) {
  char *copy = strdup(text);
  if (!copy) fail(c, "out of memory");
  free(context_of(c)->text);
  return context_of(c)->text = copy;
}

void say(Ctx *c, rx_log_kind kind, const char *fmt, ...) {
  const rx_context *context = context_of(c);
  if (!context->log) return;
  Text text = {0};
  va_list args;
  va_start(args, fmt);
  put_va(c, &text, fmt, args);
  va_end(args);
  context->log(context->log_user, kind, text_of(&text));
}

double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double report_time(Ctx *c, const Options *options, const char *step, double start) {
  const double now = seconds_now();
  if (options->value[OPTION_TIME_PASSES])
    say(c, RX_LOG_REPORT, "%9.1f ms  %s", (now - start) * 1e3, step);
  return now;
}

// ---- Contexts. ----

const char *rx_version(void) { return RELAXC_VERSION; }

static void pass_on_warning(void *user, const char *message) {
  const rx_context *context = user;
  if (context->log) context->log(context->log_user, RX_LOG_WARNING, message);
}

static void start_context(Ctx *c, void *unused) {
  (void)unused;
  ir_init(c, all_ops);
}

rx_context *rx_context_new(void) {
  rx_context *context = calloc(1, sizeof *context);
  if (!context) return NULL;
  context->c = ctx_new();
  context->locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  if (context->c && context->locale) {
    context->c->on_warning = pass_on_warning;
    context->c->warning_user = context;
    if (api_call(context, start_context, NULL)) return context;
  }
  rx_context_free(context);
  return NULL;
}

void rx_context_free(rx_context *context) {
  if (!context) return;
  ctx_free(context->c);
  if (context->locale) freelocale(context->locale);
  free(context->text);
  free(context);
}

const char *rx_context_error(const rx_context *context) {
  return context ? context->c->message : "error: out of memory";
}

void rx_context_set_log(rx_context *context, void (*log)(void *, rx_log_kind, const char *),
                        void *user) {
  if (!context) return;
  context->log = log;
  context->log_user = user;
}

// ---- Modules. ----

static const rx_module *new_module(Ctx *c, Ref root, bool verified) {
  rx_module *module = alloc_kept(c, 1, sizeof *module);
  *module = (rx_module){context_of(c), root, verified};
  return module;
}

// A NULL module is what a failed call gave, so that call's message stands.
static Ref any_root(Ctx *c, const rx_module *module) {
  if (!module && *c->message) fail_again(c);
  if (!module) fail(c, "no module was given");
  return module->root;
}

static Ref own_root(Ctx *c, const rx_module *module) {
  const Ref root = any_root(c, module);
  if (module->context != context_of(c)) fail(c, "the module belongs to another context");
  return root;
}

Ref verified_root(Ctx *c, const rx_module *module) {
  const Ref root = own_root(c, module);
  if (!module->verified) verify(c, root);
  ((rx_module *)module)->verified = true;
  c->pos = 0;
  return root;
}

static void load_module(Ctx *c, void *arg) {
  Request *r = arg;
  const Options options = parse_options(c, r->options);
  const Mapping file = map_file(c, r->text);
  const Ref root = read_module(c, r->text, (Bytes){file.data, file.size}, NULL, &options);
  r->result = new_module(c, root, false);
}

const rx_module *rx_load(rx_context *context, const char *path, const char *const *options) {
  return ask(context, load_module, (Request){.text = path, .options = options});
}

static void parse_module(Ctx *c, void *arg) {
  Request *r = arg;
  const Options options = parse_options(c, r->options);
  Refs captured = {0};
  for (int i = 0; i < r->count; i++) {
    PUSH(c, &captured, str(c, r->named[i].name));
    PUSH(c, &captured, value_node(c, &r->named[i].value));
  }
  const Bytes file = {copy_kept(c, r->data.data, r->data.size), r->data.size};
  const char *name = r->text ? r->text : "<memory>";
  r->result = new_module(c, read_module(c, name, file, dict_of(c, &captured), &options), false);
}

const rx_module *rx_parse(rx_context *context, const char *name, const void *data, size_t size,
                          const rx_named_value *captured, int32_t n_captured,
                          const char *const *options) {
  const Request request = {.text = name,
                           .data = {data, size},
                           .named = captured,
                           .count = n_captured,
                           .options = options};
  return ask(context, parse_module, request);
}

static void print_module(Ctx *c, void *arg) {
  Request *r = arg;
  r->result = returned_text(c, print_script(c, own_root(c, r->module)));
}

const char *rx_print(rx_context *context, const rx_module *module) {
  return ask(context, print_module, (Request){.module = module});
}

static void save_module(Ctx *c, void *arg) {
  const Request *r = arg;
  save_script(c, own_root(c, r->module), r->text);
}

rx_status rx_save(rx_context *context, const rx_module *module, const char *path) {
  return order(context, save_module, (Request){.module = module, .text = path});
}

static void verify_module(Ctx *c, void *arg) { verify(c, own_root(c, ((Request *)arg)->module)); }

rx_status rx_verify(rx_context *context, const rx_module *module) {
  return order(context, verify_module, (Request){.module = module});
}

// Places are numbered per context, so one is copied here to be described.
static const char *describe_side(Ctx *c, const rx_module *module, Pos pos, Ref part) {
  if (pos && module->context->c != c) {
    PUSH_IN(c, &c->places, module->context->c->places.at[pos - 1], true);
    pos = c->places.n;
  }
  return format(c, "\n  %s%s%s", pos ? describe_pos(c, pos) : "", pos ? ": " : "",
                part ? show(c, part) : "nothing");
}

static void diff_modules(Ctx *c, void *arg) {
  Request *r = arg;
  Difference d = {0};
  Text text = {0};
  if (!equal(c, any_root(c, r->module), any_root(c, r->other), &d)) {
    put(c, &text, "the modules differ");
    if (d.function) put(c, &text, " in '%s'", d.function);
    put(c, &text, ":%s", describe_side(c, r->module, d.a_pos, d.a));
    put(c, &text, "%s", describe_side(c, r->other, d.b_pos, d.b));
  }
  r->result = returned_text(c, text_of(&text));
}

const char *rx_diff(rx_context *context, const rx_module *a, const rx_module *b) {
  return ask(context, diff_modules, (Request){.module = a, .other = b});
}

// ---- Passes. ----

static void apply_pass(Ctx *c, void *arg) {
  Request *r = arg;
  const Ref root = verified_root(c, r->module);
  const Options options = parse_options(c, r->options);
  Refs values = {0};
  for (int i = 0; i < r->count; i++) PUSH(c, &values, value_node(c, &r->values[i]));
  r->result = new_module(c, apply_spelling(c, root, r->text, list_of(c, &values), &options), true);
}

const rx_module *rx_apply(rx_context *context, const rx_module *module, const char *spelling,
                          const rx_value *values, int32_t n_values, const char *const *options) {
  const Request request = {
      .module = module, .text = spelling, .values = values, .count = n_values, .options = options};
  return ask(context, apply_pass, request);
}

static void list_pipeline(Ctx *c, void *arg) {
  Request *r = arg;
  const Options options = parse_options(c, r->options);
  Text text = {0};
  EACH (spelling, pipeline_spellings(c, &options)) put(c, &text, "%s\n", str_of(spelling));
  r->result = returned_text(c, text_of(&text));
}

const char *rx_pipeline(rx_context *context, const char *const *options) {
  return ask(context, list_pipeline, (Request){.options = options});
}

// ---- Tensor files. ----

static void load_npy(Ctx *c, void *arg) {
  Request *r = arg;
  const Array array = read_npy(c, r->text);
  rx_value *value = alloc_kept(c, 1, sizeof *value);
  *value = array_value(&array);
  r->result = value;
}

rx_status rx_load_npy(rx_context *context, const char *path, rx_value *tensor) {
  const rx_value *value = ask(context, load_npy, (Request){.text = path});
  if (value) *tensor = *value;
  return value ? RX_OK : RX_ERROR;
}

static void save_npy(Ctx *c, void *arg) {
  const Request *r = arg;
  const Array array = array_of(c, r->values);
  write_npy(c, r->text, &array);
}

rx_status rx_save_npy(rx_context *context, const char *path, const rx_value *tensor) {
  return order(context, save_npy, (Request){.text = path, .values = tensor});
}

static void load_safetensors(Ctx *c, void *arg) {
  Request *r = arg;
  const Arrays arrays = read_safetensors(c, r->text);
  rx_named_value *tensors = alloc_kept(c, arrays.n + 1, sizeof *tensors);
  for (int i = 0; i < arrays.n; i++)
    tensors[i] = (rx_named_value){arrays.at[i].name, array_value(&arrays.at[i])};
  r->result = tensors;
}

const rx_named_value *rx_load_safetensors(rx_context *context, const char *path) {
  return ask(context, load_safetensors, (Request){.text = path});
}

static void save_safetensors(Ctx *c, void *arg) {
  const Request *r = arg;
  Array *arrays = NEW(c, Array, r->count);
  for (int i = 0; i < r->count; i++) {
    arrays[i] = array_of(c, &r->named[i].value);
    arrays[i].name = r->named[i].name;
  }
  write_safetensors(c, r->text, r->count, arrays);
}

rx_status rx_save_safetensors(rx_context *context, const char *path, const rx_named_value *tensors,
                              int32_t count) {
  return order(context, save_safetensors,
               (Request){.text = path, .named = tensors, .count = count});
}
