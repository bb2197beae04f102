// Between the API's values, the tensors of files, and the IR's constants.
#include "driver/driver.h"

DType packed_dtype(Ctx *c, rx_dtype dtype) {
  const DType packed = with_lanes(DTYPE(dtype.code, dtype.bits), dtype.lanes);
  DType known = VOID;
  if (!dtype.bits || !parse_dtype(dtype_name(c, packed), &known) || known != packed)
    fail(c, "unknown element type (code %d, %d bits)", dtype.code, dtype.bits);
  return packed;
}

Array array_of(Ctx *c, const rx_value *value) {
  const rx_tensor *t = &value->as.tensor;
  if (value->kind != RX_VALUE_TENSOR || t->device.type != RX_CPU)
    fail(c, "expected a tensor in CPU memory");
  const int64_t size = t->ndim < 0 ? -1 : array_bytes(t->dtype, t->ndim, t->shape);
  if (size < 0 || (size && !t->data)) fail(c, "a tensor has an impossible shape, or no data");
  const char *start = size ? (const char *)t->data + t->byte_offset : "";
  Array array = {NULL, t->dtype, t->ndim, t->shape, start, size};
  if (!t->strides || !size) return array;

  const int64_t width = array_bytes(t->dtype, 0, NULL);
  char *copy = alloc(c, size, 1);
  for (int64_t i = 0; i < size / width; i++) {
    int64_t source = 0, rest = i;
    for (int axis = t->ndim - 1; axis >= 0; rest /= t->shape[axis--])
      source += rest % t->shape[axis] * t->strides[axis];
    memcpy(copy + i * width, start + source * width, width);
  }
  array.data = copy;
  return array;
}

rx_value array_value(const Array *array) {
  return rx_tensor_value((void *)array->data, array->dtype.code, array->dtype.bits, array->ndim,
                         array->shape);
}

Ref array_constant(Ctx *c, const Array *array) {
  return constant(c, packed_dtype(c, array->dtype), int_list(c, array->ndim, array->shape),
                  array->data);
}

static Ref nested_node(Ctx *c, const rx_value *value, int depth) {
  switch (value->kind) {
    case RX_VALUE_NONE:
      return NONE;
    case RX_VALUE_INT:
      return i64(c, value->as.integer);
    case RX_VALUE_FLOAT:
      return f64(c, value->as.real);
    case RX_VALUE_STRING:
      return str(c, value->as.string);
    case RX_VALUE_DTYPE:
      return dtype_node(c, packed_dtype(c, value->as.dtype));
    case RX_VALUE_SHAPE:
      return shape_value(c, int_list(c, (int)value->as.shape.ndim, value->as.shape.dims));
    case RX_VALUE_TENSOR: {
      const Array array = array_of(c, value);
      return constant_copy(c, packed_dtype(c, array.dtype), int_list(c, array.ndim, array.shape),
                           array.data);
    }
    case RX_VALUE_TUPLE: {
      if (depth >= MAX_HEIGHT) fail(c, "a tuple is nested too deeply");
      Refs fields = {0};
      for (int64_t i = 0; i < value->as.tuple.count; i++)
        PUSH(c, &fields, nested_node(c, &value->as.tuple.fields[i], depth + 1));
      return list_of(c, &fields);
    }
    default:
      fail(c, "a value of kind %d cannot be part of a module", value->kind);
  }
}

Ref value_node(Ctx *c, const rx_value *value) { return nested_node(c, value, 0); }
