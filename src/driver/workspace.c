// The workspace of a model without a heap. With fixed shapes and no branches every call takes the
// same memory, so the build measures it by running each function once.
#include "driver/build.h"
#include "runtime/instance.h"

// For the workspace's alignment, host functions, and a target whose structures differ from ours.
enum { SLACK_BYTES = 2048 };
#define TRIAL_BYTES ((size_t)1 << 32)  // of addresses; only what is used is backed by memory

static bool is_fixed(Ref type) {
  if (type->kind == K_TENSOR_TYPE) return dtype_of(type) != VOID && is_static(dims_of(type));
  if (type->kind == K_SHAPE_TYPE) return is_static(dims_of(type));
  if (type->kind != K_TUPLE_TYPE) return type->kind == K_PRIM_TYPE;
  EACH (field, type)
    if (!is_fixed(field)) return false;
  return true;
}

static void check_fixed(Ctx *c, Ref func) {
  EACH (param, func->kid[FUNC_PARAMS])
    if (!is_fixed(type_of(c, param)))
      fail_at(c, func->pos, "--no-heap needs fixed shapes, but '%s' is %s; use --shape or --dim",
              name_of(param), show(c, type_of(c, param)));
  EACH (binding, find_all(c, func, K_BIND)) {
    const Ref type = type_of(c, bound_var(binding));
    if (bound_value(binding)->kind == K_BRANCH || (is_tensor(type) && !is_fixed(type)))
      fail_at(c, binding->pos, "--no-heap cannot size a workspace for memory that depends on data");
  }
}

static rx_value zero_value(Ctx *c, const rx_port *port) {
  rx_value value = {.kind = port->kind};
  if (port->kind == RX_VALUE_TENSOR) {
    void *data = alloc(c, array_bytes(port->dtype, port->count, port->dims), 1);
    value = rx_tensor_value(data, port->dtype.code, port->dtype.bits, port->count, port->dims);
  } else if (port->kind == RX_VALUE_SHAPE) {
    value.as.shape.dims = port->dims;
    value.as.shape.ndim = port->count;
  } else if (port->kind == RX_VALUE_TUPLE) {
    rx_value *fields = NEW(c, rx_value, port->count);
    for (int i = 0; i < port->count; i++) fields[i] = zero_value(c, &port->fields[i]);
    value.as.tuple.fields = fields;
    value.as.tuple.count = port->count;
  }
  return value;
}

static void unmap_trial(void *memory) { os_unmap(memory, TRIAL_BYTES); }

static int64_t bytes_used(Ctx *c, const rx_model *model, int index) {
  void *memory = os_map_zeros(TRIAL_BYTES);
  if (!memory) fail(c, "out of memory");
  defer(c, unmap_trial, memory);
  const rx_options options = {
      .size = sizeof options, .workspace = memory, .workspace_size = TRIAL_BYTES};
  rx_instance *instance = instantiate(c, model, &options);
  const rx_function *function = &model->functions[index];
  const rx_port all = {
      .kind = RX_VALUE_TUPLE, .count = function->n_inputs, .fields = function->inputs};
  rx_value output = {0};
  if (rx_call(instance, index, zero_value(c, &all).as.tuple.fields, all.count, &output) != RX_OK)
    fail(c, "--no-heap runs '%s' on zeros to size its workspace, and that failed: %s",
         function->name, rx_error(instance));
  rx_release(&output);
  return (int64_t)(TRIAL_BYTES - instance->workspace.left);
}

int64_t measure_workspace(Build *b, const char *image) {
  Ctx *c = b->c;
  EACH (func, b->lowered->kid[MODULE_FUNCS])
    if (func->kind == K_FUNC) check_fixed(c, func);
  Descriptor descriptor = b->descriptor;
  descriptor.model.name = "measure";
  descriptor.weights = image ? "linked_weights" : NULL;
  const char *preamble = image ? format(c, "%sextern const char linked_weights[];\n",
                                        embedding(c, os_this_system(), descriptor.weights, image))
                               : "";
  Program program = b->program;
  program.host = format(c, "%s%s", preamble, program.host);
  const rx_model *model = build_for_host(b, &program, descriptor, NO_HEAP_DEFINES);
  // A sum, since functions may be called in any order and want blocks of different sizes.
  int64_t bytes = SLACK_BYTES;
  for (int i = 0; i < model->n_functions; i++) bytes += bytes_used(c, model, i);
  return bytes;
}
