// Lending a tensor on a device to another library, by DLPack's protocol.
#include <stdlib.h>

#include "core.h"

typedef struct Managed {
  rx_tensor tensor;
  void *context;
  void (*deleter)(struct Managed *);
} Managed;

static void give_back(Managed *managed) {
  if (Py_IsInitialized()) {
    const PyGILState_STATE state = PyGILState_Ensure();
    Py_DECREF((PyObject *)managed->context);
    PyGILState_Release(state);
  }
  free(managed);
}

// Whoever takes the tensor renames the capsule.
static void drop_unless_taken(PyObject *capsule) {
  if (PyCapsule_IsValid(capsule, "dltensor")) give_back(PyCapsule_GetPointer(capsule, "dltensor"));
}

PyObject *export_dlpack(PyObject *module, PyObject *value) {
  (void)module;
  const rx_value *held = PyCapsule_GetPointer(value, VALUE_CAPSULE);
  if (!held) return NULL;
  if (held->as.tensor.dtype.bits % 8)
    return PyErr_Format(PyExc_BufferError,
                        "DLPack packs %d-bit elements, and these take a byte each",
                        held->as.tensor.dtype.bits);
  Managed *managed = malloc(sizeof *managed);
  if (!managed) return PyErr_NoMemory();
  *managed = (Managed){held->as.tensor, Py_NewRef(value), give_back};
  PyObject *capsule = PyCapsule_New(managed, "dltensor", drop_unless_taken);
  if (!capsule) give_back(managed);
  return capsule;
}
