// Reading, writing, checking and comparing modules.
#include "api/api.h"
#include "base/file.h"
#include "script/script.h"

const rx_module *new_module(Ctx *c, Ref root, bool verified) {
  rx_context *context = context_of(c);
  rx_module *module = context->spare ? context->spare : alloc_kept(c, 1, sizeof *module);
  retain_node(c, root);
  context->spare = module->next;
  *module = (rx_module){context, root, verified, NULL};
  return module;
}

void rx_module_release(const rx_module *released) {
  rx_module *module = (rx_module *)released;
  if (!module) return;
  module->next = atomic_load(&module->context->released);
  while (!atomic_compare_exchange_weak(&module->context->released, &module->next, module)) continue;
}

bool drop_released(rx_context *context) {
  rx_module *first = atomic_exchange(&context->released, NULL);
  for (rx_module *module = first, *next = NULL; module; module = next) {
    release_node(context->c, module->root);
    next = module->next;
    module->next = context->spare;
    context->spare = module;
  }
  return first;
}

// A NULL module is what a failed call gave, so that call's message stands.
static Ref any_root(Ctx *c, const rx_module *module) {
  if (!module && *c->message) fail_again(c);
  if (!module) fail(c, "no module was given");
  return module->root;
}

Ref own_root(Ctx *c, const rx_module *module) {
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
  const Bytes file = {copy_collected(c, r->data.data, r->data.size), r->data.size};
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

static void copy_module(Ctx *c, void *arg) {
  Request *r = arg;
  const Ref root = any_root(c, r->module);
  r->result = new_module(c, copy_node(c, r->module->context->c, root), r->module->verified);
}

const rx_module *rx_copy(rx_context *context, const rx_module *module) {
  return ask(context, copy_module, (Request){.module = module});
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

static void diff_modules(Ctx *c, void *arg) {
  Request *r = arg;
  Difference d = {0};
  Text text = {0};
  if (!equal(c, any_root(c, r->module), any_root(c, r->other), &d)) {
    // Places are numbered per context, so they are copied here to be described.
    d.a_pos = copy_pos(c, r->module->context->c, d.a_pos);
    d.b_pos = copy_pos(c, r->other->context->c, d.b_pos);
    put(c, &text, "the modules differ%s", describe_difference(c, &d));
  }
  r->result = returned_text(c, text_of(&text));
}

const char *rx_diff(rx_context *context, const rx_module *a, const rx_module *b) {
  return ask(context, diff_modules, (Request){.module = a, .other = b});
}
