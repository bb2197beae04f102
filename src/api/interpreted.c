// The interpreter behind the model API, so that callers treat both kinds of model alike.
#include <stdio.h>
#include <stdlib.h>

#include "api/api.h"
#include "emit/descriptor.h"
#include "interp/interp.h"
#include "passes/functions/expose_kernels.h"

typedef struct {
  rx_instance_head head;
  rx_options options;
  uint64_t draws;
  char error[sizeof((Ctx *)NULL)->message];
  rx_host_function host_functions[];  // followed by their names
} Instance;

typedef struct {
  Instance *instance;
  int function, n_inputs;
  const rx_value *inputs;
  rx_value *output;
} Invocation;

static rx_instance *create(const rx_model *model, const rx_options *given, char *error,
                           size_t error_size) {
  rx_options options = {0};
  if (given) memcpy(&options, given, MIN(given->size, sizeof options));
  const int n = MAX(options.n_host_functions, 0);
  size_t size = sizeof(Instance) + n * sizeof(rx_host_function);
  for (int i = 0; i < n; i++) size += strlen(options.host_functions[i].name) + 1;
  Instance *instance = calloc(1, size);
  if (!instance && error) snprintf(error, error_size, "out of memory");
  if (!instance) return NULL;

  char *names = (char *)&instance->host_functions[n];
  for (int i = 0; i < n; i++) {
    instance->host_functions[i] = options.host_functions[i];
    const size_t bytes = strlen(options.host_functions[i].name) + 1;
    instance->host_functions[i].name = memcpy(names, options.host_functions[i].name, bytes);
    names += bytes;
  }
  options.size = sizeof options;
  options.host_functions = instance->host_functions;
  instance->head.model = model;
  instance->options = options;
  return (rx_instance *)instance;
}

static void destroy(rx_instance *instance) { free(instance); }

static void invoke(Ctx *c, void *arg) {
  const Invocation *call = arg;
  const rx_model *model = call->instance->head.model;
  if (call->function < 0 || call->function >= model->n_functions)
    fail(c, "the model has no function number %d", call->function);
  interpret(c, ((const rx_module *)model->program)->root, model->functions[call->function].name,
            &call->instance->options, &call->instance->draws, call->inputs, call->n_inputs,
            call->output);
}

static rx_status call_function(rx_instance *handle, int32_t function, const rx_value *inputs,
                               int32_t n_inputs, rx_value *output) {
  Instance *instance = (Instance *)handle;
  rx_context *context = ((const rx_module *)instance->head.model->program)->context;
  Invocation invocation = {instance, function, n_inputs, inputs, output};
  if (api_call(context, invoke, &invocation)) return RX_OK;
  memcpy(instance->error, context->c->message, sizeof instance->error);
  return RX_ERROR;
}

static const char *last_error(const rx_instance *instance) {
  return ((const Instance *)instance)->error;
}

static void make_model(Ctx *c, void *arg) {
  Request *r = arg;
  rx_model *model = alloc_kept(c, 1, sizeof *model);
  Ref root = expose_kernels(c, verified_root(c, r->module));
  *model = describe_module(c, root);
  model->name = "model";
  model->target = "interpreter";
  model->create = create;
  model->destroy = destroy;
  model->call = call_function;
  model->error = last_error;
  model->program = new_module(c, root, true);
  r->result = model;
}

const rx_model *rx_interpret(rx_context *context, const rx_module *module) {
  return ask(context, make_model, (Request){.module = module});
}
