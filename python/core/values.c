// Python objects to tagged values and back. What is not handled here goes to relaxc._values.
#include <string.h>

#include "core.h"

// NumPy's headers are not needed to build: its arrays start like this, and these entries of its
// function table are fixed, in versions 1 and 2 alike.
typedef struct {
  PyObject_HEAD char *data;
  int ndim;
  Py_ssize_t *shape, *strides;
  PyObject *base, *dtype;
  int flags;
} Array;
enum { ARRAY_TYPE_ENTRY = 2, NEW_ARRAY_ENTRY = 94, SET_BASE_ENTRY = 282 };
enum { CONTIGUOUS = 0x1, WRITABLE = 0x400, MAX_DIMS = 64 };
static PyTypeObject *array_type;
static PyObject *(*new_array)(PyTypeObject *, PyObject *dtype, int ndim, const Py_ssize_t *shape,
                              const Py_ssize_t *strides, void *data, int flags, PyObject *like);
static int (*set_base)(PyObject *array, PyObject *base);

static PyObject *shape_type, *dtype_keys, *dtypes, *adapt, *device_tensor_type;

PyObject *configure(PyObject *module, PyObject *args) {
  (void)module;
  PyObject *api = NULL;
  if (!PyArg_ParseTuple(args, "OOO!O!OO", &api, &shape_type, &PyDict_Type, &dtype_keys,
                        &PyDict_Type, &dtypes, &adapt, &device_tensor_type))
    return NULL;
  void **table = PyCapsule_GetPointer(api, NULL);
  if (!table) return NULL;
  Py_INCREF(args);
  array_type = table[ARRAY_TYPE_ENTRY];
  memcpy((void *)&new_array, (void *)&table[NEW_ARRAY_ENTRY], sizeof new_array);
  memcpy((void *)&set_base, (void *)&table[SET_BASE_ENTRY], sizeof set_base);
  Py_RETURN_NONE;
}

PyObject *hold_object(Holder *holder, PyObject *object) {
  if (!object) return NULL;
  if (!holder->kept) holder->kept = PyList_New(0);
  const bool held = holder->kept && PyList_Append(holder->kept, object) == 0;
  Py_DECREF(object);
  return held ? object : NULL;
}

void *hold_memory(Holder *holder, size_t size) {
  const size_t words = (size + 7) / 8;
  if (words <= sizeof holder->space / 8 - holder->used) {
    holder->used += words;
    return holder->space + holder->used - words;
  }
  PyObject *memory = hold_object(holder, PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)size));
  return memory ? PyByteArray_AsString(memory) : NULL;
}

// ---- From Python. ----

bool is_numpy_array(PyObject *object) { return PyObject_TypeCheck(object, array_type); }

static rx_dtype dtype_from_key(PyObject *key) {
  const long bits = PyLong_AsLong(key);
  return (rx_dtype){(uint8_t)bits, (uint8_t)(bits >> 8), 1};
}

// Gives false, maybe without an exception, if the array cannot be used where it is.
static bool view_array(Holder *holder, const Array *array, rx_value *value) {
  PyObject *key = PyDict_GetItem(dtype_keys, array->dtype);
  if (!key || (holder->copy_read_only && !(array->flags & WRITABLE))) return false;
  const rx_dtype dtype = dtype_from_key(key);
  const int ndim = array->ndim, element = (dtype.bits + 7) / 8;
  const bool strided = !(array->flags & CONTIGUOUS);
  int64_t *dims = hold_memory(holder, (size_t)ndim * sizeof *dims << strided);
  if (!dims) return false;
  for (int i = 0; i < ndim; i++) {
    dims[i] = array->shape[i];
    if (strided && array->strides[i] % element) return false;
    if (strided) dims[ndim + i] = array->strides[i] / element;
  }
  *value = rx_tensor_value(array->data, dtype.code, dtype.bits, ndim, dims);
  if (strided) value->as.tensor.strides = dims + ndim;
  return true;
}

// DLPack's codes for the CPU's memory when a GPU's driver has pinned it.
enum { CUDA_PINNED = 3, ROCM_PINNED = 11 };

// The capsule is left unconsumed, so that it frees the tensor.
static bool view_dlpack(PyObject *capsule, rx_value *value) {
  value->kind = RX_VALUE_TENSOR;
  value->as.tensor = *(const rx_tensor *)PyCapsule_GetPointer(capsule, "dltensor");
  rx_device *device = &value->as.tensor.device;
  if (device->type == CUDA_PINNED || device->type == ROCM_PINNED) *device = (rx_device){RX_CPU, 0};
  const int bits = value->as.tensor.dtype.bits;
  if (bits % 8 == 0) return true;
  PyErr_Format(error_type,
               "DLPack packs %d-bit elements, and a model takes them a byte each; pass a NumPy "
               "array with a type from ml_dtypes",
               bits);
  return false;
}

static bool to_shape(Holder *holder, PyObject *tuple, rx_value *value) {
  const Py_ssize_t ndim = PyTuple_Size(tuple);
  int64_t *dims = hold_memory(holder, (size_t)ndim * sizeof *dims);
  for (Py_ssize_t i = 0; dims && i < ndim && !PyErr_Occurred(); i++)
    dims[i] = PyLong_AsLongLong(PyTuple_GetItem(tuple, i));
  *value = (rx_value){RX_VALUE_SHAPE, NULL, {.shape = {dims, ndim}}};
  return !PyErr_Occurred();
}

static bool to_tuple(Holder *holder, PyObject *tuple, const rx_port *port, rx_value *value) {
  const Py_ssize_t count = PyTuple_Size(tuple);
  if (Py_EnterRecursiveCall(" while converting a tuple")) return false;
  const rx_value *fields =
      to_values(holder, tuple, port && port->count == count ? port->fields : NULL);
  Py_LeaveRecursiveCall();
  *value = (rx_value){RX_VALUE_TUPLE, NULL, {.tuple = {fields, count}}};
  return fields;
}

static bool to_integer(PyObject *object, const rx_port *port, rx_value *value) {
  const bool is_unsigned = port && port->dtype.code == RX_UINT;
  value->kind = RX_VALUE_INT;
  value->as.integer =
      is_unsigned ? (int64_t)PyLong_AsUnsignedLongLong(object) : PyLong_AsLongLong(object);
  if (!PyErr_Occurred()) return true;
  PyErr_Format(error_type, "%R is out of range for %s", object, port ? port->name : "an integer");
  return false;
}

// Gives false, maybe without an exception, for an object that needs adapting.
static bool to_value_directly(Holder *holder, PyObject *object, const rx_port *port,
                              rx_value *value) {
  const int kind = port ? port->kind : RX_VALUE_ANY;
  *value = (rx_value){0};
  if (is_numpy_array(object))
    return kind != RX_VALUE_INT && kind != RX_VALUE_FLOAT && kind != RX_VALUE_SHAPE &&
           view_array(holder, (const Array *)object, value);
  if (object == Py_None) return true;
  if (PyCapsule_IsValid(object, "dltensor")) return view_dlpack(object, value);
  if (PyCapsule_IsValid(object, VALUE_CAPSULE)) {
    *value = *(const rx_value *)PyCapsule_GetPointer(object, VALUE_CAPSULE);
    value->owner = NULL;
    return true;
  }
  if (PyUnicode_Check(object)) {
    value->kind = RX_VALUE_STRING;
    return (value->as.string = PyUnicode_AsUTF8AndSize(object, NULL));
  }
  if (Py_TYPE(object) == (PyTypeObject *)shape_type) return to_shape(holder, object, value);
  if (kind == RX_VALUE_TENSOR || kind == RX_VALUE_SHAPE) return false;
  if (PyTuple_Check(object)) return to_tuple(holder, object, port, value);
  if (PyLong_Check(object)) return to_integer(object, port, value);
  if (PyFloat_Check(object)) {
    *value = (rx_value){RX_VALUE_FLOAT, NULL, {.real = PyFloat_AsDouble(object)}};
    return true;
  }
  const bool is_dtype = PyObject_HasAttrString(object, "isbuiltin");
  PyObject *key = is_dtype ? PyDict_GetItem(dtype_keys, object) : NULL;
  if (key) *value = (rx_value){RX_VALUE_DTYPE, NULL, {.dtype = dtype_from_key(key)}};
  return key;
}

bool to_value(Holder *holder, PyObject *object, const rx_port *port, rx_value *value) {
  if (to_value_directly(holder, object, port, value)) return true;
  if (PyErr_Occurred()) return false;
  PyObject *adapted = hold_object(
      holder, PyObject_CallFunction(adapt, "OilsO", object, port ? port->kind : RX_VALUE_ANY,
                                    port ? dtype_key(port->dtype) : 0L, port ? port->name : NULL,
                                    holder->refuse_copies ? Py_True : Py_False));
  if (!adapted) return false;
  // An array that could not be adapted to a scalar or a shape is left for the model to refuse.
  if (to_value_directly(holder, adapted, PyTuple_Check(adapted) ? port : NULL, value)) return true;
  if (!PyErr_Occurred()) PyErr_Format(error_type, "cannot pass %R to a model", object);
  return false;
}

rx_value *to_values(Holder *holder, PyObject *tuple, const rx_port *ports) {
  const Py_ssize_t count = PyTuple_Size(tuple);
  rx_value *values = count < 0 ? NULL : hold_memory(holder, (size_t)count * sizeof *values);
  for (Py_ssize_t i = 0; values && i < count; i++)
    if (!to_value(holder, PyTuple_GetItem(tuple, i), ports ? &ports[i] : NULL, &values[i]))
      return NULL;
  return values;
}

// ---- To Python. Tensors from a model are row-major without gaps. ----

static size_t tensor_bytes(const rx_tensor *tensor) {
  size_t bytes = (tensor->dtype.bits + 7U) / 8;
  for (int i = 0; i < tensor->ndim; i++) bytes *= (size_t)tensor->shape[i];
  return bytes;
}

static PyObject *from_dtype(rx_dtype dtype) {
  PyObject *key = PyLong_FromLong(dtype.lanes == 1 ? dtype_key(dtype) : 0);
  PyObject *found = key ? PyObject_GetItem(dtypes, key) : NULL;
  Py_XDECREF(key);
  return found;
}

static PyObject *from_tensor(const rx_tensor *tensor, PyObject *base) {
  if (tensor->ndim > MAX_DIMS) return raise_error("a tensor has too many dimensions for NumPy");
  Py_ssize_t shape[MAX_DIMS];
  for (int i = 0; i < tensor->ndim; i++) shape[i] = (Py_ssize_t)tensor->shape[i];
  PyObject *dtype = from_dtype(tensor->dtype);
  if (!dtype) return NULL;
  PyObject *array = new_array(array_type, dtype, tensor->ndim, shape, NULL,
                              base ? tensor->data : NULL, base ? WRITABLE : 0, NULL);
  if (array && !base) memcpy(((Array *)array)->data, tensor->data, tensor_bytes(tensor));
  if (array && base && set_base(array, Py_NewRef(base))) Py_CLEAR(array);
  return array;
}

static PyObject *from_shape(const int64_t *dims, int64_t ndim) {
  PyObject *items = PyList_New((Py_ssize_t)ndim);
  for (Py_ssize_t i = 0; items && i < ndim; i++) {
    PyObject *dim = PyLong_FromLongLong(dims[i]);
    if (!dim || PyList_SetItem(items, i, dim)) Py_CLEAR(items);
  }
  return PyObject_CallFunction(shape_type, "(N)", items);
}

void drop_context(PyObject *capsule) { Py_XDECREF(PyCapsule_GetContext(capsule)); }

// A closure, or a tensor on a device.
static PyObject *as_capsule(const rx_value *value, PyObject *base) {
  if (!base) return raise_error("a closure cannot be passed to a Python function");
  // `base` owns the value's contents, and this copy of the value lives beside it.
  PyObject *pair =
      Py_BuildValue("ON", base, PyByteArray_FromStringAndSize((const char *)value, sizeof *value));
  PyObject *capsule = pair ? PyCapsule_New(PyByteArray_AsString(PyTuple_GetItem(pair, 1)),
                                           VALUE_CAPSULE, drop_context)
                           : NULL;
  if (capsule) PyCapsule_SetContext(capsule, Py_NewRef(pair));
  Py_XDECREF(pair);
  return capsule;
}

// tensor_at(address, shape, dtype's key, device's type, its number), for memory on a device.
PyObject *tensor_at(PyObject *module, PyObject *args) {
  (void)module;
  unsigned long long address = 0;
  PyObject *shape = NULL, *key = NULL;
  rx_device device = {0};
  if (!PyArg_ParseTuple(args, "KO!Oii", &address, &PyTuple_Type, &shape, &key, &device.type,
                        &device.id))
    return NULL;
  const Py_ssize_t ndim = PyTuple_Size(shape);
  PyObject *memory = PyByteArray_FromStringAndSize(NULL, ndim * (Py_ssize_t)sizeof(int64_t));
  if (!memory) return NULL;
  int64_t *dims = (void *)PyByteArray_AsString(memory);
  for (Py_ssize_t i = 0; i < ndim; i++) dims[i] = PyLong_AsLongLong(PyTuple_GetItem(shape, i));
  const rx_dtype dtype = dtype_from_key(key);
  void *data = (void *)(uintptr_t)address;  // NOLINT(performance-no-int-to-ptr)
  rx_value value = rx_tensor_value(data, dtype.code, dtype.bits, (int32_t)ndim, dims);
  value.as.tensor.device = device;
  PyObject *capsule = PyErr_Occurred() ? NULL : as_capsule(&value, memory);
  Py_DECREF(memory);
  return capsule;
}

PyObject *from_values(const rx_value *values, int64_t count, PyObject *base) {
  if (Py_EnterRecursiveCall(" while converting a tuple")) return NULL;
  PyObject *tuple = PyTuple_New((Py_ssize_t)count);
  for (Py_ssize_t i = 0; tuple && i < count; i++) {
    PyObject *field = from_value(&values[i], base);
    if (!field || PyTuple_SetItem(tuple, i, field)) Py_CLEAR(tuple);
  }
  Py_LeaveRecursiveCall();
  return tuple;
}

PyObject *from_value(const rx_value *value, PyObject *base) {
  const rx_tensor *tensor = &value->as.tensor;
  switch (value->kind) {
    case RX_VALUE_TENSOR:
      if (tensor->device.type == RX_CPU) return from_tensor(tensor, base);
      return PyObject_CallFunction(device_tensor_type, "NNl(ii)", as_capsule(value, base),
                                   from_shape(tensor->shape, tensor->ndim),
                                   dtype_key(tensor->dtype), tensor->device.type,
                                   tensor->device.id);
    case RX_VALUE_SHAPE:
      return from_shape(value->as.shape.dims, value->as.shape.ndim);
    case RX_VALUE_INT:
      return PyLong_FromLongLong(value->as.integer);
    case RX_VALUE_FLOAT:
      return PyFloat_FromDouble(value->as.real);
    case RX_VALUE_TUPLE:
      return from_values(value->as.tuple.fields, value->as.tuple.count, base);
    case RX_VALUE_STRING:
      return decode(value->as.string);
    case RX_VALUE_DTYPE:
      return from_dtype(value->as.dtype);
    case RX_VALUE_CLOSURE:
      return as_capsule(value, base);
    default:
      Py_RETURN_NONE;
  }
}

void copy_changes_back(const rx_value *value, PyObject *copy) {
  for (Py_ssize_t i = 0; value->kind == RX_VALUE_TUPLE && i < value->as.tuple.count; i++)
    copy_changes_back(&value->as.tuple.fields[i], PyTuple_GetItem(copy, i));
  if (value->kind != RX_VALUE_TENSOR || value->owner) return;
  const size_t bytes = tensor_bytes(&value->as.tensor);
  const char *now = ((const Array *)copy)->data;
  if (bytes && memcmp(value->as.tensor.data, now, bytes) != 0)
    memcpy(value->as.tensor.data, now, bytes);
}
