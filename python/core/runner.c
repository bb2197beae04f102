// Calling a model from any number of Python threads, and being called back by it.
#include <stdio.h>
#include <stdlib.h>

#include "core.h"

typedef struct {
  rx_instance *instance;
  bool busy;
} Seat;

// The GIL guards the seats: each running call has one to itself.
typedef struct {
  PyObject_HEAD const rx_model *model;
  PyObject *model_capsule;  // keeps the model's code loaded
  PyObject *arguments;      // the constructor's, which `options` points into
  PyObject *on_kernel;      // one of them
  rx_options options;
  int may_mutate, n_seats;
  int32_t running_calls;  // counted apart from other models' if it was given a number of threads
  unsigned forks;         // ... since so many
  Seat *seats;
} Runner;

// All models with the default number of threads divide the processors among their running calls.
static int32_t running_calls;
static unsigned forks;

PyObject *forget_calls(PyObject *module, PyObject *unused) {
  (void)module, (void)unused;
  running_calls = 0;
  forks++;
  return Py_NewRef(Py_None);
}

// ---- Callbacks. An exception stays pending on the thread until the call returns. ----

typedef struct {
  rx_owner owner;
  Holder holder;
} HostResult;

static void release_host_result(rx_owner *owner) {
  const PyGILState_STATE state = PyGILState_Ensure();
  close_holder(&((HostResult *)owner)->holder);
  PyGILState_Release(state);
  free(owner);
}

static const char *describe_pending_exception(void) {
  static _Thread_local char message[512];
  PyObject *type = NULL, *value = NULL, *trace = NULL;
  PyErr_Fetch(&type, &value, &trace);
  PyErr_NormalizeException(&type, &value, &trace);
  PyObject *text = value ? PyObject_Repr(value) : NULL;
  const char *utf8 = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
  (void)snprintf(message, sizeof message, "%s", utf8 ? utf8 : "raised an exception");
  Py_XDECREF(text);
  PyErr_Restore(type, value, trace);
  return message;
}

// The function gets copies of the tensors, because Python code may keep what it is given.
static rx_status call_host(void *function, const rx_value *args, int32_t n_args, rx_value *result,
                           const char **message) {
  HostResult *kept = malloc(sizeof *kept);
  if (!kept) return RX_ERROR;
  kept->owner.release = release_host_result;
  open_holder(&kept->holder);
  const PyGILState_STATE state = PyGILState_Ensure();
  PyObject *copies = PyErr_Occurred() ? NULL : from_values(args, n_args, NULL);
  PyObject *given =
      copies ? hold_object(&kept->holder, PyObject_CallObject(function, copies)) : NULL;
  const bool good = given && to_value(&kept->holder, given, NULL, result);
  for (int32_t i = 0; good && i < n_args; i++)
    copy_changes_back(&args[i], PyTuple_GetItem(copies, i));
  if (!good) *message = describe_pending_exception();
  Py_XDECREF(copies);
  PyGILState_Release(state);
  result->owner = &kept->owner;
  return good ? RX_OK : RX_ERROR;
}

static void print_line(void *function, const char *line) {
  const PyGILState_STATE state = PyGILState_Ensure();
  if (!PyErr_Occurred()) Py_XDECREF(PyObject_CallFunction(function, "N", decode(line)));
  PyGILState_Release(state);
}

static void tell_of_kernel(void *runner, int32_t number, int64_t start, int64_t end, double flops) {
  const Runner *self = runner;
  const rx_kernel *kernel = &self->model->kernels[number];
  const PyGILState_STATE state = PyGILState_Ensure();
  if (!PyErr_Occurred())
    Py_XDECREF(PyObject_CallFunction(self->on_kernel, "NNLLd", decode(kernel->name),
                                     decode(kernel->source), (long long)start, (long long)end,
                                     flops));
  PyGILState_Release(state);
}

// The byte that another thread may set to end this thread's call, or NULL.
static _Thread_local const volatile char *stop_flag;

static int should_stop(void *unused) {
  (void)unused;
  return stop_flag && *stop_flag;
}

// Raises relaxc.Error, caused by the pending exception if there is one.
static PyObject *raise_call_error(const char *message) {
  if (!PyErr_Occurred()) return raise_error(message);
  if (!PyErr_ExceptionMatches(PyExc_Exception)) return NULL;  // KeyboardInterrupt, say
  PyObject *type = NULL, *cause = NULL, *trace = NULL;
  PyErr_Fetch(&type, &cause, &trace);
  PyErr_NormalizeException(&type, &cause, &trace);
  if (trace) PyException_SetTraceback(cause, trace);
  PyObject *error = PyObject_CallFunction(error_type, "N", decode(message));
  if (error) {
    PyException_SetCause(error, Py_NewRef(cause));
    PyErr_SetObject(error_type, error);
  }
  Py_XDECREF(error);
  Py_XDECREF(type);
  Py_XDECREF(cause);
  Py_XDECREF(trace);
  return NULL;
}

// ---- The runner. ----

// Gives the number of a free seat, or -1.
static int find_seat(Runner *self) {
  if (self->forks != forks) self->running_calls = 0;
  self->forks = forks;
  for (int i = 0; i < self->n_seats; i++)
    if (!self->seats[i].busy) return i;
  Seat *seats = realloc(self->seats, (size_t)(self->n_seats + 1) * sizeof *seats);
  if (!seats) return PyErr_NoMemory(), -1;
  self->seats = seats;
  rx_options options = self->options;
  options.running_calls = options.threads ? &self->running_calls : &running_calls;
  options.seed += (uint64_t)self->n_seats << 32;  // or it would repeat the first one's numbers
  char error[1024];
  seats[self->n_seats] = (Seat){rx_create(self->model, &options, error, sizeof error), false};
  if (!seats[self->n_seats].instance) return raise_error(error), -1;
  return self->n_seats++;
}

static bool set_host_functions(Runner *self, PyObject *pairs) {
  const Py_ssize_t count = PyTuple_Size(pairs);
  rx_host_function *functions = calloc((size_t)count + 1, sizeof *functions);
  self->options.host_functions = functions;
  self->options.n_host_functions = (int32_t)count;
  if (!functions) return PyErr_NoMemory();
  for (Py_ssize_t i = 0; i < count; i++) {
    functions[i].call = call_host;
    if (!PyArg_ParseTuple(PyTuple_GetItem(pairs, i), "sO", &functions[i].name, &functions[i].user))
      return false;
  }
  return true;
}

static PyObject *runner_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
  (void)keywords;
  Runner *self = (Runner *)PyType_GenericAlloc(type, 0);
  if (!self) return NULL;
  PyObject *capsule = NULL, *pairs = NULL;
  unsigned long long seed = 0;
  self->arguments = Py_NewRef(args);
  self->options = (rx_options){.size = sizeof(rx_options),
                               .print = print_line,
                               .should_stop = should_stop,
                               .kernel_user = self};
  if (PyArg_ParseTuple(args, "OizO!OpOpK", &capsule, &self->options.threads,
                       &self->options.weights_path, &PyTuple_Type, &pairs,
                       &self->options.print_user, &self->may_mutate, &self->on_kernel,
                       &self->options.seeded, &seed)) {
    self->options.seed = seed;
    if (self->on_kernel != Py_None) self->options.on_kernel = tell_of_kernel;
    self->model_capsule = Py_NewRef(capsule);
    self->model = PyCapsule_GetPointer(capsule, MODEL_CAPSULE);
    if (self->model && set_host_functions(self, pairs) && find_seat(self) == 0)
      return (PyObject *)self;
  }
  Py_DECREF(self);
  return NULL;
}

// A host function may well refer to the model that calls it.
static int runner_traverse(PyObject *object, visitproc visit, void *arg) {
  Py_VISIT(((Runner *)object)->arguments);
  Py_VISIT(Py_TYPE(object));
  return 0;
}

static void runner_free(PyObject *object) {
  Runner *self = (Runner *)object;
  PyTypeObject *type = Py_TYPE(object);
  PyObject_GC_UnTrack(object);
  for (int i = 0; i < self->n_seats; i++) rx_destroy(self->seats[i].instance);
  free(self->seats);
  free((void *)self->options.host_functions);
  Py_XDECREF(self->arguments);
  Py_XDECREF(self->model_capsule);
  PyObject_GC_Del(object);
  Py_DECREF(type);
}

static void release_result(PyObject *capsule) {
  rx_owner *owner = PyCapsule_GetPointer(capsule, NULL);
  owner->release(owner);
  drop_context(capsule);
}

static PyObject *adopt_result(const Runner *self, rx_value *result) {
  if (!result->owner) return from_value(result, NULL);
  PyObject *base = PyCapsule_New(result->owner, NULL, release_result);
  if (!base) return rx_release(result), NULL;
  PyCapsule_SetContext(base, Py_NewRef(self->model_capsule));
  PyObject *object = from_value(result, base);
  Py_DECREF(base);
  return object;
}

// The output that was supplied, with the results that the model allocated in place of each None.
static PyObject *with_gaps_filled(const Runner *self, PyObject *given, const rx_value *output) {
  const Py_ssize_t count = output->kind == RX_VALUE_TUPLE ? PySequence_Size(given) : 0;
  PyObject *filled = NULL;
  for (Py_ssize_t i = 0; i < count; i++) {
    rx_value field = output->as.tuple.fields[i];
    if (!field.owner) continue;
    if (!filled && !PyErr_Occurred()) filled = PySequence_List(given);
    if (PyErr_Occurred())
      rx_release(&field);
    else
      PyList_SetItem(filled, i, adopt_result(self, &field));
  }
  PyObject *result = PyErr_Occurred() ? NULL : filled ? PyList_AsTuple(filled) : Py_NewRef(given);
  Py_XDECREF(filled);
  return result;
}

static bool call_model(Runner *self, int32_t function, const rx_value *inputs, int32_t n_inputs,
                       rx_value *output) {
  const int seat = find_seat(self);
  if (seat < 0) return false;
  rx_instance *instance = self->seats[seat].instance;
  self->seats[seat].busy = true;
  PyThreadState *thread = PyEval_SaveThread();
  const rx_status status = rx_call(instance, function, inputs, n_inputs, output);
  PyEval_RestoreThread(thread);
  if (status) raise_call_error(rx_error(instance));
  self->seats[seat].busy = false;
  return !PyErr_Occurred();
}

// call(function number, tuple of inputs[, output[, a bytearray whose first byte stops the call]]).
// The number -1 calls a closure.
static PyObject *runner_call(PyObject *object, PyObject *const *args, Py_ssize_t n_args) {
  Runner *self = (Runner *)object;
  const long number = n_args >= 2 && PyTuple_Check(args[1]) ? PyLong_AsLong(args[0]) : -2;
  if (number < -1 || PyErr_Occurred() || number >= self->model->n_functions)
    return raise_error("call() takes a function's number and a tuple");
  const rx_function *function = number < 0 ? NULL : &self->model->functions[number];
  const int32_t n_inputs = (int32_t)PyTuple_Size(args[1]);
  const bool supplied = n_args > 2 && args[2] != Py_None;
  const volatile char *const outer_flag = stop_flag;
  stop_flag = n_args > 3 && PyByteArray_Check(args[3]) ? PyByteArray_AsString(args[3]) : NULL;

  Holder holder;
  open_holder(&holder);
  holder.copy_read_only = self->may_mutate;
  const rx_value *inputs = to_values(
      &holder, args[1], function && n_inputs == function->n_inputs ? function->inputs : NULL);
  holder.copy_read_only = holder.refuse_copies = true;
  rx_value output = {0};
  PyObject *result = NULL;
  if (inputs && (!supplied || to_value(&holder, args[2], NULL, &output)) &&
      call_model(self, (int32_t)number, inputs, n_inputs, &output))
    result = supplied ? with_gaps_filled(self, args[2], &output) : adopt_result(self, &output);
  else
    rx_release(&output);
  close_holder(&holder);
  stop_flag = outer_flag;
  return result;
}

static PyMethodDef runner_methods[] = {
    {"call", (PyCFunction)(void (*)(void))runner_call, METH_FASTCALL, NULL}, {0}};
static PyType_Slot runner_slots[] = {{Py_tp_new, (void *)runner_new},
                                     {Py_tp_dealloc, (void *)runner_free},
                                     {Py_tp_traverse, (void *)runner_traverse},
                                     {Py_tp_methods, runner_methods},
                                     {0}};
PyType_Spec runner_spec = {"relaxc._core.Runner", sizeof(Runner), 0,
                           Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC, runner_slots};

// ---- Signatures, as nested tuples and lists. ----

// Appends `item`, whose reference it takes over. After a failure *list is NULL.
static void append(PyObject **list, PyObject *item) {
  if (*list && (!item || PyList_Append(*list, item))) Py_CLEAR(*list);
  Py_XDECREF(item);
}

static PyObject *describe_ports(const rx_port *ports, int32_t count) {
  PyObject *list = PyList_New(0);
  for (int32_t at = 0; list && ports && at < count; at++) {
    const rx_port *port = &ports[at];
    PyObject *dims = port->count < 0 ? Py_NewRef(Py_None) : PyList_New(0);
    for (int32_t i = 0; dims && port->dims && i < port->count; i++)
      append(&dims, port->dims[i] >= 0   ? PyLong_FromLongLong(port->dims[i])
                    : port->dim_names[i] ? decode(port->dim_names[i])
                                         : Py_NewRef(Py_None));
    append(&list, Py_BuildValue("NilNN", decode(port->name), port->kind, dtype_key(port->dtype),
                                dims, describe_ports(port->fields, port->count)));
  }
  return list;
}

PyObject *describe_model(PyObject *module, PyObject *capsule) {
  (void)module;
  const rx_model *model = PyCapsule_GetPointer(capsule, MODEL_CAPSULE);
  if (!model) return NULL;
  PyObject *functions = PyList_New(0), *metadata = PyList_New(0);
  for (int32_t i = 0; functions && i < model->n_functions; i++) {
    const rx_function *function = &model->functions[i];
    append(&functions, Py_BuildValue("NNN", decode(function->name),
                                     describe_ports(function->inputs, function->n_inputs),
                                     describe_ports(function->output, 1)));
  }
  for (const char *const *pair = model->metadata; metadata && pair && *pair; pair += 2)
    append(&metadata, Py_BuildValue("NN", decode(pair[0]), decode(pair[1])));
  return Py_BuildValue("sNN", model->target, functions, metadata);
}
