// The boundary of a call: bringing the caller's values in, and handing results out.
#include "runtime/instance.h"

enum { RT_NESTING_BYTES = 512 };  // of stack, for each level of a tuple

// ---- The caller's tensors, which may have strides and an offset. ----

static char *rt_first_byte(const rx_tensor *tensor) {
  return tensor->byte_offset ? (char *)tensor->data + tensor->byte_offset : tensor->data;
}

// Whether a kernel can use the elements where they are.
static bool rt_is_dense(const rx_tensor *tensor) {
  const uintptr_t element = (uintptr_t)(tensor->dtype.bits + 7) / 8;
  if ((uintptr_t)rt_first_byte(tensor) & (element - 1)) return false;
  int64_t expected = 1;
  for (int32_t i = tensor->ndim - 1; tensor->strides && i >= 0; i--) {
    if (tensor->shape[i] != 1 && tensor->strides[i] != expected) return false;
    expected *= tensor->shape[i];
  }
  return true;
}

typedef enum { RT_GATHER, RT_SCATTER, RT_SCATTER_CHANGES } rt_direction;

static inline void rt_move(char *loose, char *dense, size_t bytes, rt_direction direction) {
  if (direction == RT_GATHER)
    memcpy(dense, loose, bytes);
  else if (direction == RT_SCATTER || memcmp(loose, dense, bytes) != 0)
    memmove(loose, dense, bytes);
}

// Moves the part of `tensor` that starts at `loose` and spans the axes from `axis` on. Gives the
// end of what it used of `dense`.
static char *rt_move_axes(const rx_tensor *tensor, int32_t axis, char *loose, char *dense,
                          rt_direction direction) {
  const int64_t element = rt_element_bytes(tensor->dtype), last = tensor->ndim - 1;
  if (!tensor->strides || axis > last || (axis == last && tensor->strides[axis] == 1)) {
    int64_t bytes = element;
    for (int32_t i = axis; i <= last; i++) bytes *= tensor->shape[i];
    rt_move(loose, dense, (size_t)bytes, direction);
    return dense + bytes;
  }
  const int64_t step = tensor->shape[axis] > 1 ? tensor->strides[axis] * element : 0;
  for (int64_t i = 0; i < tensor->shape[axis]; i++) {
    if (axis == last && element == 4) {  // the common size, without a call per element
      rt_move(loose + i * step, dense, 4, direction);
      dense += 4;
    } else {
      dense = rt_move_axes(tensor, axis + 1, loose + i * step, dense, direction);
    }
  }
  return dense;
}

static void rt_move_elements(const rx_tensor *loose, const rx_tensor *dense,
                             rt_direction direction) {
  if (dense->data != rt_first_byte(loose) && rt_tensor_bytes(loose) > 0)
    rt_move_axes(loose, 0, rt_first_byte(loose), dense->data, direction);
}

static bool rt_is_known_dtype(rx_dtype dtype) {
  const int code = dtype.code, bits = dtype.bits;
  if (!dtype.lanes || !bits || bits > 64) return false;
#define RT_OR_IS_TYPE(name, own_code, own_bits, ...) || (code == (own_code) && bits == (own_bits))
  return rt_is_integer(code) || code == RX_HANDLE RT_ELEMENT_TYPES(RT_OR_IS_TYPE);
}

static int rt_check_tensor(rt_thread *t, const rx_tensor *tensor, const char *what) {
  // Only CUDA's addresses mean the same to the caller and to us.
  const bool on_host = tensor->device.type == RX_CPU;
  if (!on_host && (tensor->device.type != RX_CUDA || !rt_device_of(t, tensor)))
    return rt_fail(t, "%s is not in the CPU's memory, nor on a CUDA device that the model uses",
                   what);
  if (!rt_is_known_dtype(tensor->dtype)) return rt_fail(t, "%s has an unknown element type", what);
  const bool shaped =
      tensor->ndim == 0 || (tensor->ndim > 0 && tensor->ndim <= RT_MAX_RANK && tensor->shape);
  const int64_t bytes = shaped ? rt_tensor_bytes(tensor) : -1;
  if (bytes < 0) return rt_fail(t, "%s has an impossible shape", what);
  if (!on_host && bytes && !rt_is_dense(tensor))
    return rt_fail(t, "%s is on a GPU, so it must be contiguous", what);
  return bytes && !tensor->data ? rt_fail(t, "%s has no data", what) : 0;
}

// ---- Inputs. ----

static int rt_import_tensor(rt_thread *t, const rx_tensor *tensor, bool copy, const char *what,
                            rx_value *out) {
  if (rt_check_tensor(t, tensor, what)) return 1;
  const rx_tensor dense = {
      rt_first_byte(tensor), tensor->device, tensor->ndim, tensor->dtype, tensor->shape, NULL, 0};
  if (!copy && tensor->data && rt_is_dense(tensor)) {
    *out = (rx_value){RX_VALUE_TENSOR, NULL, {.tensor = dense}};
    return 0;
  }
  if (tensor->device.type != RX_CPU) return rt_copy_to(t, &dense, rt_device_of(t, tensor), out);
  if (rt_new_tensor(t, tensor->dtype, tensor->ndim, tensor->shape, out)) return 1;
  rt_move_elements(tensor, &out->as.tensor, RT_GATHER);
  return 0;
}

static int rt_copy_string(rt_thread *t, const char *string, rx_value *out) {
  const size_t size = strlen(string) + 1;
  rt_block *block = rt_new_block(t, 0, (int64_t)size);
  if (!block) return 1;
  *out = (rx_value){RX_VALUE_STRING, &block->owner, {.string = rt_contents(block)}};
  memcpy(rt_contents(block), string, size);
  return 0;
}

typedef struct {
  bool copy;
  const char *what;
} rt_importing;

static int rt_import_field(rt_thread *t, const rx_value *field, void *importing, rx_value *out) {
  const rt_importing *how = importing;
  return rt_import(t, field, how->copy, how->what, out);
}

static int rt_import_fields(rt_thread *t, const rx_value *value, bool copy, const char *what,
                            rx_value *out) {
  const rx_value *from = value->as.tuple.fields;
  const int64_t count = value->as.tuple.count;
  if (count < 0 || (count && !from)) return rt_fail(t, "%s is not a valid value", what);
  if (value->kind == RX_VALUE_CLOSURE &&
      (!from || from[count].as.closure.code != t->instance->closure_mark))
    return rt_fail(t, "%s is a function of another model", what);
  return rt_map_fields(t, value, rt_import_field, &(rt_importing){copy, what}, out);
}

RT_API int rt_import(rt_thread *t, const rx_value *value, bool copy, const char *what,
                     rx_value *out) {
  switch (value->kind) {
    case RX_VALUE_TENSOR:
      return rt_import_tensor(t, &value->as.tensor, copy, what, out);
    case RX_VALUE_TUPLE:
    case RX_VALUE_CLOSURE:
      return rt_import_fields(t, value, copy, what, out);
    case RX_VALUE_SHAPE:
      if (value->as.shape.ndim < 0 || (value->as.shape.ndim && !value->as.shape.dims)) break;
      return rt_new_shape(t, value->as.shape.ndim, value->as.shape.dims, out);
    case RX_VALUE_STRING:
      if (!value->as.string) break;
      return rt_copy_string(t, value->as.string, out);
    case RX_VALUE_NONE:
    case RX_VALUE_INT:
    case RX_VALUE_FLOAT:
    case RX_VALUE_DTYPE:
      *out = (rx_value){value->kind, NULL, value->as};
      return 0;
    default:
      break;
  }
  return rt_fail(t, "%s is not a valid value", what);
}

// An in-place operator changes the caller's tensor, even if the call had to work on a copy.
static void rt_write_back(const rx_value *input, const rx_value *arg) {
  if (arg->kind == RX_VALUE_TENSOR && arg->owner && arg->as.tensor.device.type == RX_CPU)
    rt_move_elements(&input->as.tensor, &arg->as.tensor, RT_SCATTER_CHANGES);
  for (int64_t i = 0; arg->kind == RX_VALUE_TUPLE && i < arg->as.tuple.count; i++)
    rt_write_back(&input->as.tuple.fields[i], &arg->as.tuple.fields[i]);
}

// ---- Results that the caller will own. ----

static bool rt_is_unique(const rx_value *value) {
  return value->owner && atomic_load_explicit(&rt_block_of(value)->refs, memory_order_acquire) == 1;
}

// Whether a tensor shares its elements with nothing, and pins little besides them.
static bool rt_stands_alone(const rx_value *tensor) {
  if (!rt_is_unique(tensor)) return false;
  rt_block *block = rt_block_of(tensor);
  if (block->home != RT_IN_ROOT) return block->home == RT_IN_BLOCK;
  const rx_value *root = rt_values_in(block);
  return rt_is_unique(root) &&
         rt_block_bytes(rt_block_of(root)) <= 4 * rt_tensor_bytes(&tensor->as.tensor) + 4096;
}

static int rt_share_field(rt_thread *t, const rx_value *field, void *unused, rx_value *out) {
  (void)unused;
  return rt_identity(t, field, out);
}

// The device of the first tensor in a value that is on one.
static rt_device *rt_first_device(const rt_thread *t, const rx_value *value) {
  rt_device *device = value->kind == RX_VALUE_TENSOR ? rt_device_of(t, &value->as.tensor) : NULL;
  for (int64_t i = 0; !device && rt_has_fields(value) && i < value->as.tuple.count; i++)
    device = rt_first_device(t, &value->as.tuple.fields[i]);
  return device;
}

// A result goes where the caller keeps its tensors.
static int rt_send_home(rt_thread *t, rx_value *result, const rx_value *like) {
  rx_value moved = {0};
  if (rt_bring(t, result, rt_first_device(t, like), &moved)) return 1;
  rx_release(result);
  *result = moved;
  return 0;
}

// Replaces each part of `value` that is borrowed or shared by a copy, unless it lies where
// `output`, which may be NULL, wants it.
static int rt_export(rt_thread *t, rx_value *value, const rx_value *output) {
  const int32_t kind = value->kind;
  if (output && output->kind != kind) output = NULL;
  if (output && kind == RX_VALUE_TENSOR && value->as.tensor.data == output->as.tensor.data &&
      !output->as.tensor.byte_offset && rt_is_dense(&output->as.tensor))
    return 0;
  const bool has_fields = rt_has_fields(value);
  rx_value copy = {0};
  if (has_fields && !rt_is_unique(value)) {
    if (rt_map_fields(t, value, rt_share_field, NULL, &copy)) return 1;
  } else if (kind == RX_VALUE_TENSOR
                 ? !rt_stands_alone(value)
                 : (kind == RX_VALUE_SHAPE || kind == RX_VALUE_STRING) && !value->owner) {
    if (rt_import(t, value, true, "the result", &copy)) return 1;
  }
  if (copy.owner) {
    rx_release(value);
    *value = copy;
  }
  if (!has_fields) return 0;
  if (rt_enter(t, RT_NESTING_BYTES)) return 1;
  int status = 0;
  for (int64_t i = 0; i < value->as.tuple.count && !status; i++)
    status = rt_export(t, &rt_values_in(rt_block_of(value))[i],
                       output && i < output->as.tuple.count ? &output->as.tuple.fields[i] : NULL);
  rt_leave(t, RT_NESTING_BYTES);
  return status;
}

// ---- Results that go into the caller's memory. ----

typedef struct {
  uintptr_t begin, end;
} rt_span;

static rt_span rt_span_of(const rx_tensor *tensor) {
  const uintptr_t first = (uintptr_t)rt_first_byte(tensor);
  const int64_t bytes = rt_tensor_bytes(tensor), element = rt_element_bytes(tensor->dtype);
  if (!tensor->strides || !bytes) return (rt_span){first, first + (uintptr_t)bytes};
  rt_span span = {first, first + (uintptr_t)element};
  for (int32_t i = 0; i < tensor->ndim; i++)
    *(tensor->strides[i] < 0 ? &span.begin : &span.end) +=
        (uintptr_t)(tensor->shape[i] - 1) * (uintptr_t)tensor->strides[i] * (uintptr_t)element;
  return span;
}

static int rt_check_output(rt_thread *t, const rx_value *output, int depth) {
  if (output->kind == RX_VALUE_TENSOR) return rt_check_tensor(t, &output->as.tensor, "the output");
  if (output->kind == RX_VALUE_NONE && depth == 1) return 0;
  if (output->kind != RX_VALUE_TUPLE || depth > RT_MAX_RANK ||
      (output->as.tuple.count && !output->as.tuple.fields))
    return rt_fail(t, "the output must be empty, a tensor or a tuple of them");
  for (int64_t i = 0; i < output->as.tuple.count; i++)
    if (rt_check_output(t, &output->as.tuple.fields[i], depth + 1)) return 1;
  return 0;
}

typedef struct {
  const rx_value *value;
  rt_span span;  // empty unless it is a tensor
} rt_leaf;

// Counts the leaves of a value from `count` on, and lists them unless `leaves` is NULL.
static int64_t rt_list_leaves(const rx_value *value, rt_leaf *leaves, int64_t count) {
  if (rt_has_fields(value)) {
    for (int64_t i = 0; i < value->as.tuple.count; i++)
      count = rt_list_leaves(&value->as.tuple.fields[i], leaves, count);
    return count;
  }
  const bool is_tensor = value->kind == RX_VALUE_TENSOR;
  if (leaves)
    leaves[count] = (rt_leaf){value, is_tensor ? rt_span_of(&value->as.tensor) : (rt_span){0}};
  return count + 1;
}

typedef struct {
  rx_value tuple;  // as rt_function takes it; it owns the memory of its fields
  bool is_direct;  // whether kernels may write to all of the output
} rt_destination;

// Kernels may write straight into a dense tensor that overlaps no other of the call. One that is
// also exactly one input, and overlaps nothing else, is donated. The inputs are the caller's own,
// since one that the call works on a copy of is written back.
static int rt_plan_destination(rt_thread *t, const rx_value *output, const rx_value *inputs,
                               rt_destination *plan) {
  const int64_t count = rt_list_leaves(output, NULL, 0), all = rt_list_leaves(inputs, NULL, count);
  rt_block *block =
      rt_new_block(t, 0, 2 * count * (int64_t)sizeof(rx_value) + all * (int64_t)sizeof(rt_leaf));
  if (!block) return 1;
  rx_value *fields = memset(rt_contents(block), 0, 2 * (size_t)count * sizeof *fields);
  rt_leaf *leaves = (rt_leaf *)(fields + 2 * count);
  rt_list_leaves(inputs, leaves, rt_list_leaves(output, leaves, 0));
  plan->tuple = (rx_value){RX_VALUE_TUPLE, &block->owner, {.tuple = {fields, count}}};
  plan->is_direct = true;
  for (int64_t i = 0; i < count; i++) {
    const rx_value *leaf = leaves[i].value;
    const rx_tensor *tensor = &leaf->as.tensor;
    int64_t overlaps = 0, other = 0;
    for (int64_t j = 0; j < all; j++)
      if (j != i && leaves[i].span.begin < leaves[j].span.end &&
          leaves[j].span.begin < leaves[i].span.end)
        overlaps++, other = j;
    const bool writable = leaf->kind == RX_VALUE_TENSOR && tensor->device.type == RX_CPU &&
                          tensor->data && !tensor->byte_offset && rt_is_dense(tensor);
    const rx_tensor *input =
        overlaps == 1 && other >= count ? &leaves[other].value->as.tensor : NULL;
    if (writable && !overlaps) fields[i] = *leaf;
    if (writable && input && rt_first_byte(input) == tensor->data && rt_is_dense(input) &&
        rt_has_type(input, tensor->dtype, tensor->ndim, tensor->shape))
      fields[count + i] = *leaf;
    plan->is_direct &= writable && !overlaps;
  }
  return 0;
}

static int rt_deliver(rt_thread *t, const rx_value *result, const rx_value *output) {
  const rx_tensor *tensor = &output->as.tensor;
  if (output->kind == RX_VALUE_NONE) return 0;  // left to rt_fill_gaps()
  if (result->kind == RX_VALUE_TENSOR && output->kind == RX_VALUE_TENSOR &&
      rt_has_type(&result->as.tensor, tensor->dtype, tensor->ndim, tensor->shape)) {
    if (tensor->device.type != RX_CPU) return rt_copy_elements(t, tensor, &result->as.tensor);
    rx_value near = {0};
    if (rt_bring(t, result, NULL, &near)) return 1;
    rt_move_elements(tensor, &near.as.tensor, RT_SCATTER);
    rx_release(&near);
    return 0;
  }
  if (result->kind == RX_VALUE_TUPLE && output->kind == RX_VALUE_TUPLE &&
      result->as.tuple.count == output->as.tuple.count) {
    for (int64_t i = 0; i < output->as.tuple.count; i++)
      if (rt_deliver(t, &result->as.tuple.fields[i], &output->as.tuple.fields[i])) return 1;
    return 0;
  }
  char rule[240];
  rt_text text = {rule, 0, sizeof rule};
  rt_put(&text, "the output must be ");
  rt_put_type(&text, result);
  return rt_misfit(t, rule, output);
}

// Each empty field of the caller's tuple receives that part of the result, for the caller to own.
static int rt_fill_gaps(rt_thread *t, rx_value *result, const rx_value *output) {
  const int64_t count = output->kind == RX_VALUE_TUPLE ? output->as.tuple.count : 0;
  int64_t first = 0;
  while (first < count && output->as.tuple.fields[first].kind != RX_VALUE_NONE) first++;
  if (first == count) return 0;
  rx_value parts = {0}, *fields = (rx_value *)output->as.tuple.fields;
  rx_value *part = rt_blank_tuple(t, count, &parts);
  int status = !part;
  for (int64_t i = first; i < count && !status; i++)
    if (fields[i].kind == RX_VALUE_NONE)
      status = rt_identity(t, &result->as.tuple.fields[i], &part[i]);
  rx_release(result);  // so that the parts stand alone, and need no copy
  status = status || rt_export(t, &parts, NULL) || rt_finish_devices(t);
  for (int64_t i = first; i < count && !status; i++) {
    if (fields[i].kind != RX_VALUE_NONE) continue;
    fields[i] = part[i];
    part[i].owner = NULL;
  }
  rx_release(&parts);
  return status;
}

// ---- The call. ----

// The number of a function that every model has. It takes a closure and a tuple of arguments.
enum { RT_CLOSURE_CALL = -1 };

static int rt_run(rt_thread *t, int32_t function, const rx_value *inputs, int32_t n_inputs,
                  rx_value *output, rx_value *args, rt_destination *destination, rx_value *result) {
  const rx_model *model = t->instance->head.model;
  if (function < RT_CLOSURE_CALL || function >= model->n_functions)
    return rt_fail(t, "the model has no function number %d", (int)function);
  static const rx_function closure_call = {"invoke_closure", 2, NULL, NULL};
  const rx_function *signature = function < 0 ? &closure_call : &model->functions[function];
  if (n_inputs != signature->n_inputs)
    return rt_fail(t, "'%s' takes %d input%s, but was given %d", signature->name,
                   (int)signature->n_inputs, signature->n_inputs == 1 ? "" : "s", (int)n_inputs);
  if (!output || (n_inputs && !inputs)) return rt_fail(t, "the inputs or the output are NULL");

  rx_value *fields = rt_blank_tuple(t, n_inputs, args);
  if (!fields) return 1;
  for (int32_t i = 0; i < n_inputs; i++) {
    const char *name = signature->inputs ? signature->inputs[i].name : NULL;
    if (rt_import(t, &inputs[i], false, name ? name : "an input", &fields[i])) return 1;
  }
  const bool supplied = output->kind != RX_VALUE_NONE;
  const rx_value given = {RX_VALUE_TUPLE, NULL, {.tuple = {inputs, n_inputs}}};
  if (supplied &&
      (rt_check_output(t, output, 0) || rt_plan_destination(t, output, &given, destination)))
    return 1;

  const rt_program *program = model->program;
  const int status = function < 0 ? rt_invoke_closure(t, fields, result)
                                  : program->entries[function](
                                        t, fields, supplied ? &destination->tuple : NULL, result);
  if (status || t->failed) return 1;
  for (int32_t i = 0; i < n_inputs; i++) rt_write_back(&inputs[i], &fields[i]);
  if (program->n_devices && rt_send_home(t, result, supplied ? output : args)) return 1;
  if (!destination->is_direct && rt_export(t, result, output)) return 1;
  if (supplied)
    return rt_deliver(t, result, output) || rt_finish_devices(t) || rt_fill_gaps(t, result, output);
  if (rt_finish_devices(t)) return 1;
  *output = *result;
  result->owner = NULL;
  return 0;
}

RT_API rx_status rt_call(rx_instance *instance, int32_t function, const rx_value *inputs,
                         int32_t n_inputs, rx_value *output) {
  if (atomic_exchange_explicit(&instance->busy, true, memory_order_acquire)) return RX_ERROR;
  rt_thread *t = &instance->caller;
  t->failed = t->top = 0;
  atomic_store_explicit(&instance->failed, false, memory_order_relaxed);
  instance->located = false;
  instance->message[0] = '\0';
  instance->frame_bytes = 0;
  rt_age_pool(instance->pool);
  rt_age_devices(instance);

  rx_value args = {0}, result = {0};
  rt_destination destination = {0};
  rt_count_call(&instance->options, 1);
  const int status = rt_run(t, function, inputs, n_inputs, output, &args, &destination, &result);
  rt_count_call(&instance->options, -1);
  if (status) rt_finish_devices(t), rt_fail(t, "the call failed");
  const rt_program *program = instance->head.model->program;
  if (status && program->after_failure) program->after_failure(t);
  rx_release(&result);
  rx_release(&destination.tuple);
  rx_release(&args);
  atomic_store_explicit(&instance->busy, false, memory_order_release);
  return status ? RX_ERROR : RX_OK;
}
