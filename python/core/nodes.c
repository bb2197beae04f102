// Nodes as Python objects. All belong to one context, whose lock the caller of a function holds.
// Reading a node needs no lock: it never changes, and its object keeps a retained ancestor alive.
#include <string.h>

#include "core.h"

#define OWNER_CAPSULE "relaxc.node"

typedef struct NodeObject {
  PyObject_HEAD const rx_node *node;
  PyObject *owner;
  struct NodeObject *next;  // in its bucket of `objects`
} NodeObject;

PyObject *node_type;
static rx_context *context;
static PyObject *class_of_kind, *adapt, *wrong_type_error, *wrong_value_error;
static PyObject *released;  // addresses of nodes that wait for someone who holds the lock
static struct {
  PyObject *value, *var;             // a binding's attributes
  PyObject *cast_kind, *local_kind;  // keys of `class_of_kind` that are no kinds of the IR
} names;

// ---- Each node's one object, which this table does not keep alive. ----

// A dict would do, but its boxed keys and values slow down a walk over a large function.
// Buckets follow addresses, so that nodes which were made together are found together.
static struct {
  NodeObject **buckets;
  size_t n, cap;
} objects;

static NodeObject **bucket_of(const rx_node *node) {
  return &objects.buckets[(uintptr_t)node / 32 & (objects.cap - 1)];
}

static void list_object(NodeObject *object) {
  object->next = *bucket_of(object->node);
  *bucket_of(object->node) = object;
}

static bool grow_objects(void) {
  const size_t old_cap = objects.cap, cap = old_cap ? 2 * old_cap : 1024;
  NodeObject **old = objects.buckets, **buckets = PyMem_Calloc(cap, sizeof(NodeObject *));
  if (!buckets) return PyErr_NoMemory();
  objects.buckets = buckets;
  objects.cap = cap;
  for (size_t i = 0; i < old_cap; i++)
    for (NodeObject *each = old[i], *next = NULL; each; each = next) {
      next = each->next;
      list_object(each);
    }
  PyMem_Free(old);
  return true;
}

static PyObject *object_for(const rx_node *node) {
  NodeObject *each = *bucket_of(node);
  // An object that is being destroyed is still listed.
  while (each && (each->node != node || Py_REFCNT((PyObject *)each) == 0)) each = each->next;
  return (PyObject *)each;
}

static void unlist_object(NodeObject *object) {
  NodeObject **link = bucket_of(object->node);
  while (*link != object) link = &(*link)->next;
  *link = object->next;
  objects.n--;
}

PyObject *configure_nodes(PyObject *module, PyObject *args) {
  (void)module;
  PyObject *capsule = NULL;
  if (context) return raise_error("nodes are configured already");
  if (!PyArg_ParseTuple(args, "OO!OOO", &capsule, &PyDict_Type, &class_of_kind, &adapt,
                        &wrong_type_error, &wrong_value_error))
    return NULL;
  if (!(names.value = PyUnicode_InternFromString("_value")) ||
      !(names.var = PyUnicode_InternFromString("var")) ||
      !(names.cast_kind = PyUnicode_InternFromString("CAST_BIND")) ||
      !(names.local_kind = PyUnicode_InternFromString("LOCAL_VAR")))
    return NULL;
  released = PyList_New(0);
  context = released && grow_objects() ? PyCapsule_GetPointer(capsule, CONTEXT_CAPSULE) : NULL;
  if (!context) return NULL;
  Py_INCREF(args);
  PyObject *kinds = PyList_New(0);
  for (rx_entry kind; kinds && (kind = rx_kind_at(context, (int32_t)PyList_Size(kinds))).name;) {
    PyObject *row = Py_BuildValue("sss", kind.name, kind.arguments, kind.summary);
    if (!row || PyList_Append(kinds, row)) Py_CLEAR(kinds);
    Py_XDECREF(row);
  }
  return kinds;
}

// ---- From nodes. None, lists and dicts become Python's own. ----

static void release_later(PyObject *capsule) {
  PyObject *address = PyLong_FromVoidPtr(PyCapsule_GetPointer(capsule, OWNER_CAPSULE));
  if (!address || PyList_Append(released, address)) PyErr_Clear();  // it then stays for good
  Py_XDECREF(address);
}

static PyObject *from_node(const rx_node *node, PyObject *owner);

static PyObject *from_children(const rx_node *node, PyObject *owner) {
  PyObject *items = PyList_New(rx_node_count(node));
  for (int32_t i = 0; items && i < rx_node_count(node); i++) {
    PyObject *item = from_node(rx_node_child(node, i), owner);
    if (!item || PyList_SetItem(items, i, item)) Py_CLEAR(items);
  }
  return items;
}

static PyObject *from_dict(const rx_node *node, PyObject *owner) {
  PyObject *dict = PyDict_New();
  for (int32_t i = 0; dict && i < rx_node_count(node); i += 2) {
    PyObject *key = decode(rx_node_bytes(rx_node_child(node, i), NULL));
    PyObject *value = key ? from_node(rx_node_child(node, i + 1), owner) : NULL;
    if (!value || PyDict_SetItem(dict, key, value)) Py_CLEAR(dict);
    Py_XDECREF(key);
    Py_XDECREF(value);
  }
  return dict;
}

// A kind's name as a string that is made once, and borrowed. The names lie at fixed addresses.
static PyObject *kind_of(const rx_node *node) {
  static struct {
    const char *name;
    PyObject *string;
  } known[256];
  const char *name = rx_node_kind(node);
  const size_t at = (uintptr_t)name % (sizeof known / sizeof *known);
  if (known[at].name != name) {
    PyObject *string = PyUnicode_InternFromString(name);
    if (!string) return NULL;
    Py_XDECREF(known[at].string);
    known[at].name = name;
    known[at].string = string;
  }
  return known[at].string;
}

static bool is_kind(const rx_node *node, const char *kind) {
  const char *own = rx_node_kind(node);
  return *own == *kind && !strcmp(own, kind);
}

// Borrowed.
static PyObject *class_for(PyObject *kind) {
  PyObject *type = kind ? PyDict_GetItem(class_of_kind, kind) : NULL;
  if (type && PyType_Check(type) &&
      PyType_IsSubtype((PyTypeObject *)type, (PyTypeObject *)node_type))
    return type;
  return kind ? PyErr_Format(PyExc_TypeError, "a %U node has no class", kind) : NULL;
}

static PyObject *new_object(const rx_node *node, PyObject *type, PyObject *owner) {
  if (!type || (2 * objects.n >= objects.cap && !grow_objects())) return NULL;
  NodeObject *self = (NodeObject *)PyType_GenericAlloc((PyTypeObject *)type, 0);
  if (!self) return NULL;
  self->node = node;
  self->owner = Py_NewRef(owner);
  list_object(self);
  objects.n++;
  return (PyObject *)self;
}

// The node's object, which has the class of `kind` from now on.
static PyObject *object_as(const rx_node *node, PyObject *kind, PyObject *owner) {
  PyObject *type = class_for(kind), *known = type ? Py_XNewRef(object_for(node)) : NULL;
  if (!known) return new_object(node, type, owner);
  if ((PyObject *)Py_TYPE(known) != type && PyObject_SetAttrString(known, "__class__", type))
    Py_CLEAR(known);
  return known;
}

// TVM tells casts and dataflow variables apart by class, where the IR has a fact about a binding.
// So a binding's object keeps those of its parts, and gives the variable its class.
static PyObject *from_binding(const rx_node *node, PyObject *owner) {
  enum { DATAFLOW_LOCAL = 1 };
  const rx_node *value = rx_node_child(node, 0), *var = rx_node_child(node, 1);
  PyObject *binding =
      object_as(node, is_kind(value, "MATCH_CAST") ? names.cast_kind : kind_of(node), owner);
  if (!binding) return NULL;
  owner = ((NodeObject *)binding)->owner;
  PyObject *kept_value = from_node(value, owner), *kept_var = NULL;
  if (kept_value && is_kind(var, "VAR"))
    kept_var = object_as(var, rx_node_int(node) == DATAFLOW_LOCAL ? names.local_kind : kind_of(var),
                         owner);
  else if (kept_value)
    kept_var = from_node(var, owner);
  if (!kept_var || PyObject_SetAttr(binding, names.value, kept_value) ||
      PyObject_SetAttr(binding, names.var, kept_var))
    Py_CLEAR(binding);
  Py_XDECREF(kept_value);
  Py_XDECREF(kept_var);
  return binding;
}

static PyObject *from_node(const rx_node *node, PyObject *owner) {
  if (is_kind(node, "BIND")) return from_binding(node, owner);
  if (is_kind(node, "LIST")) return from_children(node, owner);
  PyObject *known = object_for(node);
  if (known) return Py_NewRef(known);
  if (is_kind(node, "NONE")) Py_RETURN_NONE;
  if (is_kind(node, "DICT")) return from_dict(node, owner);
  return new_object(node, class_for(kind_of(node)), owner);
}

static PyObject *raise_last_error(void) {
  PyObject *text = decode(rx_context_error(context));
  if (text)
    PyErr_SetObject(rx_context_error_is_of_type(context) ? wrong_type_error : wrong_value_error,
                    text);
  Py_XDECREF(text);
  return NULL;
}

// Gives what keeps a node that the context has just returned.
static PyObject *new_owner(const rx_node *node) {
  if (!node) return raise_last_error();
  PyObject *owner = PyCapsule_New((void *)node, OWNER_CAPSULE, release_later);
  if (!owner) rx_node_release(context, node);
  return owner;
}

// Takes over a node that the context has just returned.
static PyObject *from_new_node(const rx_node *node) {
  PyObject *owner = new_owner(node), *object = owner ? from_node(node, owner) : NULL;
  Py_XDECREF(owner);
  return object;
}

// ---- To nodes. ----

static const rx_node *held(Holder *holder, const rx_node *node) {
  return hold_object(holder, new_owner(node)) ? node : NULL;
}

static const rx_node *to_node(Holder *holder, PyObject *object);

static const rx_node **to_nodes(Holder *holder, PyObject *tuple) {
  const rx_node **nodes = hold_memory(holder, (size_t)PyTuple_Size(tuple) * sizeof(void *));
  for (Py_ssize_t i = 0; nodes && i < PyTuple_Size(tuple); i++) {
    nodes[i] = to_node(holder, PyTuple_GetItem(tuple, i));
    if (!nodes[i]) return NULL;
  }
  return nodes;
}

static const rx_node *to_container(Holder *holder, const char *kind, PyObject *items) {
  PyObject *tuple = hold_object(holder, PySequence_Tuple(items));
  const rx_node **nodes = tuple ? to_nodes(holder, tuple) : NULL;
  return nodes ? held(holder, rx_make(context, kind, 0, nodes, (int32_t)PyTuple_Size(tuple)))
               : NULL;
}

static const rx_node *to_dict(Holder *holder, PyObject *dict) {
  PyObject *pairs = hold_object(holder, PyList_New(0)), *key = NULL, *value = NULL;
  for (Py_ssize_t at = 0; pairs && PyDict_Next(dict, &at, &key, &value);)
    if (PyList_Append(pairs, key) || PyList_Append(pairs, value)) return NULL;
  return pairs ? to_container(holder, "DICT", pairs) : NULL;
}

static const rx_node *convert(Holder *holder, PyObject *object) {
  if (PyList_Check(object) || PyTuple_Check(object)) return to_container(holder, "LIST", object);
  if (PyDict_Check(object)) return to_dict(holder, object);
  if (PyBool_Check(object))
    return held(holder, rx_eval(context, object == Py_True ? "True" : "False", NULL, 0));
  if (object == Py_None || PyLong_Check(object) || PyFloat_Check(object) ||
      PyUnicode_Check(object) || is_numpy_array(object)) {
    rx_value value;
    return to_value(holder, object, NULL, &value) ? held(holder, rx_value_node(context, &value))
                                                  : NULL;
  }
  PyObject *adapted = hold_object(holder, PyObject_CallFunctionObjArgs(adapt, object, NULL));
  return adapted ? to_node(holder, adapted) : NULL;
}

static const rx_node *to_node(Holder *holder, PyObject *object) {
  if (PyObject_TypeCheck(object, (PyTypeObject *)node_type)) return ((NodeObject *)object)->node;
  if (Py_EnterRecursiveCall(" while converting a value to a node")) return NULL;
  const rx_node *node = convert(holder, object);
  Py_LeaveRecursiveCall();
  return node;
}

const rx_node *node_of(PyObject *object) {
  if (PyObject_TypeCheck(object, (PyTypeObject *)node_type)) return ((NodeObject *)object)->node;
  PyErr_Format(PyExc_TypeError, "expected a node, not %R", object);
  return NULL;
}

// ---- Functions. ----

static bool is_node_context(PyObject *capsule) {
  if (context && PyCapsule_GetPointer(capsule, CONTEXT_CAPSULE) == context) return true;
  PyErr_SetString(PyExc_TypeError, "this is not the context of nodes");
  return false;
}

// (context, how, text, payload, arguments): `how` is 'm' to make, 'e' to evaluate, 'i' to invoke.
PyObject *call_with_nodes(PyObject *module, PyObject *args) {
  (void)module;
  PyObject *capsule = NULL, *tuple = NULL, *result = NULL;
  int how = 0;
  const char *text = NULL;
  long long payload = 0;
  if (!PyArg_ParseTuple(args, "OCsLO!", &capsule, &how, &text, &payload, &PyTuple_Type, &tuple) ||
      !is_node_context(capsule))
    return NULL;
  for (Py_ssize_t i = 0; i < PyList_Size(released); i++)
    rx_node_release(context, PyLong_AsVoidPtr(PyList_GetItem(released, i)));
  PyList_SetSlice(released, 0, PY_SSIZE_T_MAX, NULL);
  Holder holder;
  open_holder(&holder);
  const rx_node **nodes = to_nodes(&holder, tuple);
  const int32_t count = (int32_t)PyTuple_Size(tuple);
  if (nodes)
    result = from_new_node(how == 'm'   ? rx_make(context, text, payload, nodes, count)
                           : how == 'e' ? rx_eval(context, text, nodes, count)
                                        : rx_invoke(context, text, nodes, count));
  close_holder(&holder);
  return result;
}

// (context, node)
PyObject *node_dtype(PyObject *module, PyObject *args) {
  (void)module;
  PyObject *capsule = NULL, *object = NULL;
  if (!PyArg_ParseTuple(args, "OO!", &capsule, node_type, &object) || !is_node_context(capsule))
    return NULL;
  const char *name = rx_node_dtype(context, node_of(object));
  return name ? decode(name) : raise_last_error();
}

// (context, module)
PyObject *module_node(PyObject *module, PyObject *args) {
  (void)module;
  PyObject *capsule = NULL, *handle = NULL;
  if (!PyArg_ParseTuple(args, "OO", &capsule, &handle) || !is_node_context(capsule)) return NULL;
  const rx_module *given = PyCapsule_GetPointer(handle, MODULE_CAPSULE);
  return given ? from_new_node(rx_module_node(context, given)) : NULL;
}

// ---- The type. ----

static void destroy(PyObject *object) {
  NodeObject *self = (NodeObject *)object;
  PyTypeObject *type = Py_TYPE(object);
  unlist_object(self);
  Py_DECREF(self->owner);
  (PyType_GetFlags(type) & Py_TPFLAGS_HAVE_GC ? PyObject_GC_Del : PyObject_Free)(object);
  Py_DECREF(type);
}

#define GETTER(name, value)                                   \
  static PyObject *get_##name(PyObject *self, void *unused) { \
    (void)unused;                                             \
    const rx_node *node = ((NodeObject *)self)->node;         \
    return value;                                             \
  }

static PyObject *bytes_of(const rx_node *node) {
  size_t size = 0;
  const char *data = rx_node_bytes(node, &size);
  return PyBytes_FromStringAndSize(data, (Py_ssize_t)size);
}

GETTER(kind, Py_XNewRef(kind_of(node)))
GETTER(children, from_children(node, ((NodeObject *)self)->owner))
GETTER(integer, PyLong_FromLongLong(rx_node_int(node)))
GETTER(real, PyFloat_FromDouble(rx_node_float(node)))
GETTER(bytes, bytes_of(node))

static PyObject *child(PyObject *object, PyObject *index) {
  const NodeObject *self = (NodeObject *)object;
  const long at = PyLong_AsLong(index);
  if (PyErr_Occurred()) return NULL;
  if (at < 0 || at >= rx_node_count(self->node))
    return PyErr_Format(PyExc_IndexError, "the node has no child %ld", at);
  return from_node(rx_node_child(self->node, (int32_t)at), self->owner);
}

#define FIELD(name) \
  { "_" #name, get_##name, NULL, NULL, NULL }
static PyGetSetDef fields[] = {FIELD(kind), FIELD(children), FIELD(integer),
                               FIELD(real), FIELD(bytes),    {0}};
static PyMethodDef methods[] = {{"_child", child, METH_O, NULL}, {0}};
static PyType_Slot slots[] = {
    {Py_tp_dealloc, (void *)destroy}, {Py_tp_getset, fields}, {Py_tp_methods, methods}, {0}};
PyType_Spec node_spec = {
    "relaxc._core.Node", sizeof(NodeObject), 0,
    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
