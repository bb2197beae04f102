// Reading and writing .npy and safetensors files.
#include "api/api.h"
#include "formats/npy.h"
#include "formats/safetensors.h"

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

static void load_safetensors(Ctx *c, void *arg) {
  Request *r = arg;
  const Arrays arrays = read_safetensors(c, r->text);
  rx_named_value *tensors = alloc_kept(c, arrays.n + 1, sizeof *tensors);
  for (int i = 0; i < arrays.n; i++) {
    tensors[i] = (rx_named_value){arrays.at[i].name, array_value(&arrays.at[i])};
    pin_memory(c, arrays.at[i].data);
  }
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
