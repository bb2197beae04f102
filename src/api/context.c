// Contexts, and the protected call through which every public function enters the compiler.
#include <stdlib.h>

#include "api/api.h"
#include "ops/ops.h"

rx_context *context_of(const Ctx *c) { return c->owner; }

bool api_call(rx_context *context, void (*body)(Ctx *, void *), void *arg) {
  if (!context) return false;
  Ctx *c = context->c;
  const Arena mark = c->scratch;
  OsLocale *outer = os_use_locale(context->locale);
  const bool ok = protect(c, body, arg);
  os_use_locale(outer);
  scratch_release(c, mark);
  // A call from within a callback leaves that to the outermost one.
  if (!c->trap && c->tables && is_collection_due(c, drop_released(context))) collect_nodes(c);
  return ok;
}

const void *ask(rx_context *context, void (*body)(Ctx *, void *), Request request) {
  return api_call(context, body, &request) ? request.result : NULL;
}

rx_status order(rx_context *context, void (*body)(Ctx *, void *), Request request) {
  return api_call(context, body, &request) ? RX_OK : RX_ERROR;
}

const char *returned_text(Ctx *c, const char *text) {
  char *copy = strdup(text);
  if (!copy) fail(c, "out of memory");
  free(context_of(c)->text);
  return context_of(c)->text = copy;
}

const char *rx_version(void) { return RELAXC_VERSION; }

static void start_context(Ctx *c, void *unused) {
  (void)unused;
  ir_init(c, all_ops);
}

rx_context *rx_context_new(void) {
  rx_context *context = calloc(1, sizeof *context);
  if (!context) return NULL;
  context->c = ctx_new();
  context->locale = os_new_c_locale();
  if (context->c && context->locale) {
    context->c->owner = context;
    attach_log(context->c, &context->log);
    if (api_call(context, start_context, NULL)) return context;
  }
  rx_context_free(context);
  return NULL;
}

void rx_context_free(rx_context *context) {
  if (!context) return;
  ctx_free(context->c);
  os_free_locale(context->locale);
  free(context->text);
  free(context);
}

const char *rx_context_error(const rx_context *context) {
  return context ? context->c->message : "error: out of memory";
}

int rx_context_error_is_of_type(const rx_context *context) {
  return context && context->c->wrong_type;
}

void rx_context_set_log(rx_context *context, void (*log)(void *, rx_log_kind, const char *),
                        void *user) {
  if (context) context->log = (Log){log, user};
}
