// The names of element types, and single elements of tensors.
#include "api/api.h"
#include "runtime/instance.h"

typedef struct {
  rx_dtype dtype;
  const char *name;
} Naming;

static void name_dtype(Ctx *c, void *arg) {
  Naming *naming = arg;
  const DType dtype = naming->dtype.bits ? packed_dtype(c, naming->dtype) : VOID;
  naming->name = returned_text(c, dtype_name(c, dtype));
}

rx_element_type rx_element_type_at(int32_t index) {
#define AS_ROW(name, code, bits, onnx, onnx_name, ...) {name, {code, bits, 1}, onnx, onnx_name},
  static const rx_element_type types[] = {RT_ELEMENT_TYPES(AS_ROW)};
  return index >= 0 && index < COUNT(types) ? types[index] : (rx_element_type){0};
}

const char *rx_dtype_name(rx_context *context, rx_dtype dtype) {
  Naming naming = {dtype, NULL};
  return api_call(context, name_dtype, &naming) ? naming.name : NULL;
}

double rx_get_element(const rx_tensor *tensor, int64_t at) { return rt_real_at(tensor, at); }

void rx_set_element(const rx_tensor *tensor, int64_t at, double value) {
  const int code = tensor->dtype.code, bits = tensor->dtype.bits, width = (bits + 7) / 8;
  union {
    uint64_t bits;
    double wide;
    float single;
  } element = {0};
  if (!rt_is_float(code))
    element.bits = code == RX_BOOL  ? value != 0
                   : code == RX_INT ? (uint64_t)rt_to_int(value, bits)
                                    : rt_to_uint(value, bits);
  else if (bits < 32)
    element.bits = rt_narrow(code, value);
  else if (bits == 32)
    element.single = (float)value;
  else
    element.wide = value;
  memcpy((char *)tensor->data + at * width, &element, width);
}
