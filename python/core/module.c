// The compiler's functions. Each takes a context first, which relaxc._context locks and keeps alive
// for as long as its modules are in use.
#include <string.h>

#include "core.h"

#define LIBRARY_CAPSULE "relaxc.library"

PyObject *error_type;

PyObject *decode(const char *text) {
  return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

PyObject *raise_error(const char *message) {
  PyObject *text = decode(message);
  if (text) PyErr_SetObject(error_type, text);
  Py_XDECREF(text);
  return NULL;
}

// ---- Handles. ----

static void free_context(PyObject *capsule) {
  rx_context_free(PyCapsule_GetPointer(capsule, CONTEXT_CAPSULE));
  drop_context(capsule);
}

static void release_module(PyObject *capsule) {
  rx_module_release(PyCapsule_GetPointer(capsule, MODULE_CAPSULE));
  drop_context(capsule);
}

static void close_library(PyObject *capsule) {
  rx_library_close(PyCapsule_GetPointer(capsule, LIBRARY_CAPSULE));
}

// A capsule that keeps `parent` alive.
static PyObject *handle(const void *pointer, const char *name, PyCapsule_Destructor destructor,
                        PyObject *parent) {
  PyObject *capsule = PyCapsule_New((void *)pointer, name, destructor);
  if (capsule) PyCapsule_SetContext(capsule, Py_NewRef(parent));
  return capsule;
}

static void keep_log(void *list, rx_log_kind kind, const char *text) {
  if (kind == RX_LOG_PROGRESS) return;
  const PyGILState_STATE state = PyGILState_Ensure();
  PyObject *entry = Py_BuildValue("ON", kind == RX_LOG_WARNING ? Py_True : Py_False, decode(text));
  if (!entry || PyList_Append(list, entry)) PyErr_Clear();
  Py_XDECREF(entry);
  PyGILState_Release(state);
}

static PyObject *new_context(PyObject *self, PyObject *log) {
  (void)self;
  rx_context *context = rx_context_new();
  if (!context) return PyErr_NoMemory();
  rx_context_set_log(context, keep_log, log);
  PyObject *capsule = handle(context, CONTEXT_CAPSULE, free_context, log);
  if (!capsule) rx_context_free(context);
  return capsule;
}

static PyObject *library_model(PyObject *self, PyObject *capsule) {
  (void)self;
  const rx_library *library = PyCapsule_GetPointer(capsule, LIBRARY_CAPSULE);
  return library ? handle(rx_library_model(library), MODEL_CAPSULE, drop_context, capsule) : NULL;
}

// ---- One way to call them all. ----

typedef struct {
  rx_context *context;
  const void *handles[2];
  const char *text, *data;
  Py_ssize_t size;
  const char **options;
  rx_value *values;
  rx_named_value *named;
  int32_t count;
} Arguments;

static const char **to_options(Holder *holder, PyObject *tuple) {
  const Py_ssize_t count = PyTuple_Size(tuple);
  const char **words = count < 0 ? NULL : hold_memory(holder, (size_t)(count + 1) * sizeof *words);
  for (Py_ssize_t i = 0; words && i < count; i++)
    if (!PyArg_Parse(PyTuple_GetItem(tuple, i), "s", &words[i])) return NULL;
  if (words) words[count] = NULL;
  return words;
}

static rx_named_value *to_named_values(Holder *holder, PyObject *pairs) {
  const Py_ssize_t count = PyTuple_Size(pairs);
  rx_named_value *named = count < 0 ? NULL : hold_memory(holder, (size_t)count * sizeof *named);
  for (Py_ssize_t i = 0; named && i < count; i++) {
    PyObject *object = NULL;
    if (!PyArg_ParseTuple(PyTuple_GetItem(pairs, i), "sO", &named[i].name, &object) ||
        !to_value(holder, object, NULL, &named[i].value))
      return NULL;
  }
  return named;
}

// The letters stand for a context, module, library, node (e), string, path, bytes, options, values
// and named values.
static bool convert(Holder *holder, char letter, PyObject *object, Arguments *a) {
  switch (letter) {
    case 'c':
      return (a->context = PyCapsule_GetPointer(object, CONTEXT_CAPSULE));
    case 'm':
    case 'l': {
      const void *pointer =
          PyCapsule_GetPointer(object, letter == 'm' ? MODULE_CAPSULE : LIBRARY_CAPSULE);
      a->handles[a->handles[0] != NULL] = pointer;
      return pointer;
    }
    case 'e':
      return (a->handles[0] = node_of(object));
    case 's':
      return PyArg_Parse(object, "s", &a->text);
    case 'p':
      return PyUnicode_FSConverter(object, (void *)&object) && hold_object(holder, object) &&
             (a->text = PyBytes_AsString(object));
    case 'b':
      return PyBytes_AsStringAndSize(object, (char **)&a->data, &a->size) == 0;
    case 'o':
      return (a->options = to_options(holder, object));
    case 'v':
      a->count = (int32_t)PyTuple_Size(object);
      return (a->values = to_values(holder, object, NULL));
    default:
      a->count = (int32_t)PyTuple_Size(object);
      return (a->named = to_named_values(holder, object));
  }
}

typedef enum { GIVES_NOTHING, GIVES_TEXT, GIVES_MODULE, GIVES_MODEL, GIVES_LIBRARY } Gives;

static PyObject *wrap(const void *result, Gives gives, PyObject *context) {
  if (gives == GIVES_NOTHING) Py_RETURN_NONE;
  if (gives == GIVES_TEXT) return decode(result);
  if (gives == GIVES_LIBRARY) return PyCapsule_New((void *)result, LIBRARY_CAPSULE, close_library);
  if (gives == GIVES_MODEL) return handle(result, MODEL_CAPSULE, drop_context, context);
  return handle(result, MODULE_CAPSULE, release_module, context);
}

static PyObject *invoke(PyObject *args, const char *letters, Gives gives,
                        const void *(*function)(const Arguments *)) {
  const Py_ssize_t count = (Py_ssize_t)strlen(letters);
  if (PyTuple_Size(args) != count)
    return PyErr_Format(PyExc_TypeError, "takes %zd arguments", count);
  Arguments a = {0};
  Holder holder;
  open_holder(&holder);
  bool good = true;
  for (Py_ssize_t i = 0; good && i < count; i++)
    good = convert(&holder, letters[i], PyTuple_GetItem(args, i), &a);
  PyObject *object = NULL;
  if (good) {
    PyThreadState *thread = PyEval_SaveThread();
    const void *result = function(&a);
    PyEval_RestoreThread(thread);
    object = result ? wrap(result, gives, PyTuple_GetItem(args, 0))
                    : raise_error(rx_context_error(a.context));
  }
  close_holder(&holder);
  return object;
}

// clang-format off
#define DONE(status) ((status) == RX_OK ? "" : NULL)
#define FUNCTIONS(X)                                                                               \
  X(load, "cpo", MODULE, rx_load(c, a->text, a->options))                                          \
  X(parse, "cpbno", MODULE,                                                                        \
    rx_parse(c, a->text, a->data, (size_t)a->size, a->named, a->count, a->options))                \
  X(file_interface, "cp", TEXT, rx_onnx_interface(c, a->text, NULL, 0))                            \
  X(bytes_interface, "cpb", TEXT, rx_onnx_interface(c, a->text, a->data, (size_t)a->size))         \
  X(copy, "cm", MODULE, rx_copy(c, a->handles[0]))                                                 \
  X(node_module, "ce", MODULE, rx_node_module(c, a->handles[0]))                                   \
  X(explain, "cmo", TEXT, rx_explain(c, a->handles[0], RX_JSON, a->options))                       \
  X(script, "cm", TEXT, rx_print(c, a->handles[0]))                                                \
  X(save, "cmp", NOTHING, DONE(rx_save(c, a->handles[0], a->text)))                                \
  X(verify, "cm", NOTHING, DONE(rx_verify(c, a->handles[0])))                                      \
  X(diff, "cmm", TEXT, rx_diff(c, a->handles[0], a->handles[1]))                                   \
  X(apply, "cmsvo", MODULE, rx_apply(c, a->handles[0], a->text, a->values, a->count, a->options))  \
  X(pipeline, "co", TEXT, rx_pipeline(c, a->options))                                              \
  X(interpret, "cm", MODEL, rx_interpret(c, a->handles[0]))                                        \
  X(build, "cmo", LIBRARY, rx_build(c, a->handles[0], a->options))                                 \
  X(build_file, "cpo", LIBRARY, rx_build_file(c, a->text, a->options))                             \
  X(build_named, "csmo", LIBRARY, rx_build_named(c, a->text, a->handles[0], a->options))           \
  X(find_named, "cso", LIBRARY, rx_build_named(c, a->text, NULL, a->options))                      \
  X(export, "cmpo", NOTHING, DONE(rx_export(c, a->handles[0], a->text, a->options)))               \
  X(open_library, "cp", LIBRARY, rx_library_open(c, a->text))                                      \
  X(save_library, "clp", NOTHING, DONE(rx_library_save(c, a->handles[0], a->text)))
// clang-format on

#define DEFINE(name, letters, gives, call)                     \
  static const void *call_##name(const Arguments *a) {         \
    rx_context *c = a->context;                                \
    return call;                                               \
  }                                                            \
  static PyObject *py_##name(PyObject *self, PyObject *args) { \
    (void)self;                                                \
    return invoke(args, letters, GIVES_##gives, call_##name);  \
  }
FUNCTIONS(DEFINE)

static PyObject *pass_at(PyObject *self, PyObject *index) {
  (void)self;
  const rx_entry entry = rx_pass_at((int32_t)PyLong_AsLong(index));
  if (PyErr_Occurred()) return NULL;
  return entry.name ? Py_BuildValue("sss", entry.name, entry.arguments, entry.summary)
                    : Py_NewRef(Py_None);
}

static PyObject *node_functions(PyObject *self, PyObject *unused) {
  (void)self, (void)unused;
  PyObject *rows = PyList_New(0);
  for (rx_entry entry; rows && (entry = rx_function_at((int32_t)PyList_Size(rows))).name;) {
    PyObject *row = Py_BuildValue("ss", entry.name, entry.arguments);
    if (!row || PyList_Append(rows, row)) Py_CLEAR(rows);
    Py_XDECREF(row);
  }
  return rows;
}

static PyObject *element_types(PyObject *self, PyObject *unused) {
  (void)self, (void)unused;
  PyObject *rows = PyList_New(0);
  for (rx_element_type t; rows && (t = rx_element_type_at((int32_t)PyList_Size(rows))).name;) {
    const int key = t.dtype.code | t.dtype.bits << 8;
    PyObject *row = Py_BuildValue("siis", t.name, key, t.onnx_code, t.onnx_name);
    if (!row || PyList_Append(rows, row)) Py_CLEAR(rows);
    Py_XDECREF(row);
  }
  return rows;
}

#define AS_METHOD(name, ...) {#name, py_##name, METH_VARARGS, NULL},
static PyMethodDef methods[] = {{"configure", configure, METH_VARARGS, NULL},
                                {"configure_nodes", configure_nodes, METH_VARARGS, NULL},
                                {"call_with_nodes", call_with_nodes, METH_VARARGS, NULL},
                                {"node_dtype", node_dtype, METH_VARARGS, NULL},
                                {"module_node", module_node, METH_VARARGS, NULL},
                                {"new_context", new_context, METH_O, NULL},
                                {"library_model", library_model, METH_O, NULL},
                                {"describe_model", describe_model, METH_O, NULL},
                                {"forget_calls", forget_calls, METH_NOARGS, NULL},
                                {"pass_at", pass_at, METH_O, NULL},
                                {"node_functions", node_functions, METH_NOARGS, NULL},
                                {"element_types", element_types, METH_NOARGS, NULL},
                                {"tensor_at", tensor_at, METH_VARARGS, NULL},
                                {"export_dlpack", export_dlpack, METH_O, NULL},
                                FUNCTIONS(AS_METHOD){0}};

PyMODINIT_FUNC PyInit__core(void) {
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "relaxc._core", .m_size = -1,
                                   .m_methods = methods};
  PyObject *module = PyModule_Create(&definition), *runner = PyType_FromSpec(&runner_spec);
  error_type = PyErr_NewExceptionWithDoc("relaxc.Error", "Any failure to read, compile or run.",
                                         PyExc_RuntimeError, NULL);
  node_type = PyType_FromSpec(&node_spec);
  if (!module || !runner || !error_type || !node_type ||
      PyModule_AddObjectRef(module, "Node", node_type) ||
      PyModule_AddObjectRef(module, "Error", error_type) ||
      PyModule_AddObjectRef(module, "Runner", runner) ||
      PyModule_AddStringConstant(module, "version", rx_version()))
    Py_CLEAR(module);
  Py_XDECREF(runner);
  return module;
}
