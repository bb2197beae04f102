// Applying passes, and the options that they and builds take.
#include "api/api.h"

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

static void add_pass(Ctx *c, void *given) {
  AddedPass *added = memcpy(alloc_kept(c, 1, sizeof *added), given, sizeof *added);
  if (!added->pass.name || !added->run) fail(c, "a pass needs a name and a function");
  added->pass.name = kept_text(c, added->pass.name);
  added->next = c->added_passes;
  c->added_passes = added;
}

rx_status rx_register_pass(rx_context *context, const char *name,
                           const rx_node *(*run)(void *user, const rx_node *module), void *user) {
  AddedPass added = {{name, "", "", NULL}, run, user, NULL};
  return api_call(context, add_pass, &added) ? RX_OK : RX_ERROR;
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

static void check_options(Ctx *c, void *words) { parse_options(c, words); }

rx_status rx_check_options(rx_context *context, const char *const *options) {
  return api_call(context, check_options, (void *)options) ? RX_OK : RX_ERROR;
}
