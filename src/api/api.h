// What the files of the public API share: the objects behind its handles, and the way into the
// compiler. Each public function fills a Request and has its work done by a protected body.
#ifndef RELAXC_API_API_H
#define RELAXC_API_API_H

#include <stdatomic.h>

#include "driver/driver.h"
#include "os/process.h"

struct rx_context {
  Ctx *c;
  OsLocale *locale;
  char *text;  // what the last call returned
  Log log;
  _Atomic(rx_module *) released;  // since the last call, maybe by other threads
  rx_module *spare;               // records to reuse
};
struct rx_module {
  rx_context *context;
  Ref root;
  bool verified;
  rx_module *next;  // among the released, or the spare
};

// ---- Calls (context.c). ----

// The arguments of any call, and what it gives.
typedef struct {
  const rx_module *module, *other;
  const rx_library *library;
  const char *text;
  Bytes data;
  const rx_value *values;
  const rx_named_value *named;
  const rx_node *const *nodes;
  int count;
  int64_t number;
  const char *const *options;
  const void *result;
} Request;

// Runs one public call: protected, in the C locale, and releasing its scratch memory.
bool api_call(rx_context *context, void (*body)(Ctx *, void *), void *arg);
// The same for a body that takes a Request: gives its result, or NULL if it failed.
const void *ask(rx_context *context, void (*body)(Ctx *, void *), Request request);
rx_status order(rx_context *context, void (*body)(Ctx *, void *), Request request);
rx_context *context_of(const Ctx *c);
const char *returned_text(Ctx *c, const char *text);  // a copy that outlasts the call

// ---- Modules (modules.c). ----

const rx_module *new_module(Ctx *c, Ref root, bool verified);  // retains the root
// Lets go of the modules that were released, and gives whether there were any.
bool drop_released(rx_context *context);
Ref own_root(Ctx *c, const rx_module *module);
// The module's root, after checking that it belongs to this context and is well formed.
Ref verified_root(Ctx *c, const rx_module *module);

// ---- Nodes (nodes.c, make_node.c). ----

const Ref *each_given(Ctx *c, const Request *r);
Ref checked_node(Ctx *c, const char *kind, int64_t payload, Ref children);

#endif
