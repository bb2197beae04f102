// relaxc._core: the public C API for Python, on CPython's stable ABI.
#ifndef RELAXC_PYTHON_CORE_H
#define RELAXC_PYTHON_CORE_H

// No format may have a #: built with Python 3.13's headers, it fails on older ones.
#include <Python.h>
#include <stdbool.h>

#include "relaxc/relaxc.h"

// Python 3.12's headers take no reference here, which 3.10 and 3.11 need.
#undef Py_RETURN_NONE
#define Py_RETURN_NONE return Py_NewRef(Py_None)

#define CONTEXT_CAPSULE "relaxc.context"
#define MODULE_CAPSULE "relaxc.module"

extern PyObject *error_type;                 // relaxc.Error
PyObject *decode(const char *text);          // replaces what is not UTF-8
PyObject *raise_error(const char *message);  // gives NULL

// ---- Values (values.c). ----

// Keeps alive what converted values point to, even while other threads run.
typedef struct {
  PyObject *kept;  // a list; NULL until needed
  size_t used;
  bool copy_read_only, refuse_copies;
  int64_t space[128];
} Holder;
static inline void open_holder(Holder *holder) {
  holder->kept = NULL;
  holder->used = 0;
  holder->copy_read_only = holder->refuse_copies = false;
}
static inline void close_holder(Holder *holder) { Py_XDECREF(holder->kept); }
// Functions that give a pointer or a bool give NULL or false with an exception set.
void *hold_memory(Holder *holder, size_t size);
PyObject *hold_object(Holder *holder, PyObject *object);  // takes over the reference

bool is_numpy_array(PyObject *object);
// `port` says what is expected, and may be NULL. The caller keeps `object` alive.
bool to_value(Holder *holder, PyObject *object, const rx_port *port, rx_value *value);
// Converts the items of a tuple. `ports` is NULL or has one for each.
rx_value *to_values(Holder *holder, PyObject *tuple, const rx_port *ports);
// Arrays share the value's memory and keep `base` alive; with a NULL base they are copies.
PyObject *from_value(const rx_value *value, PyObject *base);
PyObject *tensor_at(PyObject *module, PyObject *args);
PyObject *from_values(const rx_value *values, int64_t count, PyObject *base);
// Copies into the ownerless tensors of `value` what has changed in the arrays of `copy`, which
// from_value() made of it.
void copy_changes_back(const rx_value *value, PyObject *copy);
static inline long dtype_key(rx_dtype dtype) { return dtype.code | dtype.bits << 8; }

#define VALUE_CAPSULE "relaxc.value"
PyObject *export_dlpack(PyObject *module, PyObject *value);  // of such a capsule (dlpack.c)

// Releases what a capsule keeps alive.
void drop_context(PyObject *capsule);
PyObject *configure(PyObject *module, PyObject *args);

// ---- Nodes (nodes.c). ----

extern PyType_Spec node_spec;
extern PyObject *node_type;
const rx_node *node_of(PyObject *object);
PyObject *configure_nodes(PyObject *module, PyObject *args);
PyObject *call_with_nodes(PyObject *module, PyObject *args);
PyObject *node_dtype(PyObject *module, PyObject *args);
PyObject *module_node(PyObject *module, PyObject *args);

// ---- Models (runner.c). ----

#define MODEL_CAPSULE "relaxc.model"
extern PyType_Spec runner_spec;
PyObject *forget_calls(PyObject *module, PyObject *unused);  // in a forked child, which has none
PyObject *describe_model(PyObject *module, PyObject *capsule);

#endif
