// Reading and writing files of tensors.
#include "api/api.h"
#include "formats/npy.h"
#include "formats/npz.h"
#include "formats/safetensors.h"
#include "import/onnx/onnx.h"

static void load_npy(Ctx *c, void *arg) {
  Request *r = arg;
  const Array array = read_npy(c, r->text);
  rx_value *value = alloc_kept(c, 1, sizeof *value);
  *value = array_value(&array);
  pin_memory(c, array.data);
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

static const rx_named_value *kept_tensors(Ctx *c, Arrays arrays) {
  rx_named_value *tensors = alloc_kept(c, arrays.n + 1, sizeof *tensors);
  for (int i = 0; i < arrays.n; i++) {
    const Array *array = &arrays.at[i];
    tensors[i] = (rx_named_value){array->name ? array->name : "", array_value(array)};
    pin_memory(c, array->data);
  }
  return tensors;
}

static Array onnx_array(Ctx *c, const char *path, Mapping file) {
  const char *name = NULL;
  const Ref tensor = read_onnx_tensor_file(c, path, (Bytes){file.data, file.size}, &name);
  const DType dtype = dtype_of(tensor);
  int64_t *shape = alloc_kept(c, rank_of(tensor) + 1, sizeof *shape);
  EACH (dim, dims_of(tensor)) shape[dim_at] = dim->i;
  return (Array){.name = kept_text(c, name),
                 .dtype = {dtype_code(dtype), dtype_bits(dtype), 1},
                 .ndim = rank_of(tensor),
                 .shape = shape,
                 .data = copy_kept(c, tensor->bytes->data, tensor->bytes->size)};
}

static void load_any_tensors(Ctx *c, void *arg) {
  Request *r = arg;
  const Mapping file = map_file(c, r->text);
  Arrays arrays = {0};
  if (looks_like_zip(file))
    arrays = read_npz(c, r->text, file);
  else
    PUSH(c, &arrays, (ends_with(r->text, ".pb") ? onnx_array : parse_npy)(c, r->text, file));
  r->result = kept_tensors(c, arrays);
}

const rx_named_value *rx_load_tensors(rx_context *context, const char *path) {
  return ask(context, load_any_tensors, (Request){.text = path});
}

static void load_safetensors(Ctx *c, void *arg) {
  Request *r = arg;
  r->result = kept_tensors(c, read_safetensors(c, r->text));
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
