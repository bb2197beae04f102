// What the parts of the ONNX importer share.
//
// While a model is imported, a value is a tensor (a Relax atom), a sequence, or plain data: NONE, a
// scalar expression, a string, a dtype, a graph or a list. A sequence of known length is a literal
// tuple; any other is a variable of type Any, as is an optional that may or may not hold a value.
#ifndef RELAXC_IMPORT_ONNX_IMPORT_H
#define RELAXC_IMPORT_ONNX_IMPORT_H

#include "import/onnx/proto.h"
#include "ir/op/op.h"

typedef struct Use Use;

// One version of an operator, or (with a name in lower case) a helper for definitions.
typedef struct {
  const char *name;  // after its domain and a dot, unless that is the standard one
  int since;         // the first operator set with this meaning; 0 for a helper
  // Python's parameter lists for the inputs and, after a ';', the attributes. An input may be given
  // as an attribute too, which is how older operator sets have many of them.
  const char *signature;
  const char *definition;  // see evaluate.c
  Ref (*import)(Use *);    // ... or a function. Several outputs come as a list.
} OnnxOp;
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"  // most rows end at `definition`
typedef struct {
  const OnnxOp *rows;
  int n;
} OnnxOpTable;

#define WINDOW_ATTRIBUTES "strides=None, dilations=None, pads=None, auto_pad='NOTSET'"
#define CONV_ATTRIBUTES "kernel_shape=None, group=1, " WINDOW_ATTRIBUTES

// Each is the table onnx_<family>_ops, in the file op_<family>.c.
#define ONNX_FAMILIES(X) \
  X(helper)              \
  X(math)                \
  X(shape)               \
  X(index)               \
  X(window)              \
  X(norm) X(resize) X(control) X(recurrent) X(quantized) X(attention) X(signal) X(microsoft)
#define DECLARE_ONNX_FAMILY(family) extern const OnnxOpTable onnx_##family##_ops;
ONNX_FAMILIES(DECLARE_ONNX_FAMILY)
#define ONNX_FAMILY(family, rows) const OnnxOpTable onnx_##family##_ops = {rows, COUNT(rows)}

// The names that a graph sees.
typedef struct Names {
  Map values;
  const struct Names *outer;
  const Map *opsets;
  Ref attributes;  // inside a function: a dict of those it was called with
} Names;
typedef struct {
  const OnnxGraph *graph;
  const Names *outer;
} Subgraph;

typedef struct {
  Ctx *c;
  Builder *b;
  const Source *source;
  const OnnxModel *model;
  ExternalData external;
  Map functions;     // the model's own, by domain, name and overload
  Map rows;          // name -> the table of its versions
  Map parsed;        // the text of a signature or a definition -> its parsed form
  Map known;         // small tensor -> the list of its elements; dimension -> a list of its symbol
  Map contents;      // variable of type Any -> its Contents
  Map data_symbols;  // the set of those that hold integers read from tensors
  Map wide;          // tensor of 16-bit floats -> the same in float32, perhaps unrounded
  Map stored;        // result of DequantizeLinear -> [bytes, scale, zero point, axis]
  Map casts;         // the set of the results of Cast
  Refs demands;
  VEC(Subgraph) subgraphs;
  int depth;
  int64_t n_nodes;
  bool warned_of_random;
} Importer;

// One use of a row: its arguments, and then the local variables of its definition.
struct Use {
  Ctx *c;
  Importer *im;
  const OnnxOp *op;
  Refs names, values;
  int n_outputs;
  const Use *caller;  // set for a helper, which also sees its caller's variables
};

// ---- Graphs (import.c). ----

// Emits a graph attribute's nodes into im->b, and gives the list of its outputs.
Ref import_subgraph(Importer *im, Ref graph, Ref inputs);
const OnnxGraph *subgraph_of(Importer *im, Ref graph);
Ref relax_value(Importer *im, Ref value);  // as Relax holds it: an empty optional is a null value

// ---- Rows (rows.c) and their definitions (evaluate.c). ----

void index_onnx_ops(Importer *im);
enum { LATEST_OPSET = 29 };
const OnnxOp *find_onnx_op(Importer *im, Ref name, int64_t version);  // NULL if there is none
// `inputs` is a list and `attributes` a dict.
Ref use_onnx_op(Use u, Ref inputs, Ref attributes);
void set_local(Use *u, Ref name, Ref value);
Ref find_local(const Use *u, const char *name);  // NULL if there is none

Ref as_condition(Ctx *c, Ref value);  // a literal if it is known while importing
// Runs a definition, in which `$0` is the first of `args`.
Ref evaluate_definition(Use *u, const char *text, int n, const Ref *args);
#define EVALUATE(u, text, ...) evaluate_definition(u, text, REFS(__VA_ARGS__))

// Each gives an argument, and fails unless it is of that sort.
Ref given(const Use *u, const char *name);
Ref given_tensor(const Use *u, const char *name);  // whose dimensions are known
Ref given_list(const Use *u, const char *name);
int64_t given_int(const Use *u, const char *name);
const char *given_string(const Use *u, const char *name);

// ---- Tensors whose elements are known (known.c). ----

Ref known_elements(Importer *im, Ref tensor);  // NULL if it is large or depends on data
Ref tensor_of(Importer *im, DType dtype, Ref dims, Ref elements);
Ref fold_call(Importer *im, Ref call);  // the result, if it can be known; else NULL
// The list of int64 expressions in a tensor, a list or a number. Those that depend on data are read
// into new symbols when the model runs.
Ref integers_of(Importer *im, Ref value);
bool depends_on_data(Importer *im, Ref e);  // whether it mentions such a symbol
// The same dimensions, with a new symbol for each that is too intricate to reason about.
Ref name_dims(Importer *im, Ref dims);

// ---- Branches and loops (control.c). ----

// Both give the list of results.
Ref emit_branch(Importer *im, Ref cond, Ref then_graph, Ref else_graph);
typedef struct {
  Ref count;         // of iterations, at most; NONE for no limit
  Ref state;         // a list of the initial values
  bool conditional;  // whether the first of them is a tensor that says whether to go on
  // Takes the list [iteration, state]. Gives the next state, followed by any tensors to stack.
  Ref (*body)(void *arg, Ref values);
  void *arg;
} OnnxLoop;
Ref emit_loop(Importer *im, const OnnxLoop *loop);

// What is known about a sequence or an optional, or (if it is one) a tensor.
typedef struct {
  Ref tensors;  // their type, with no symbols in it; NULL if there are none
  bool sequence;
} Contents;
Contents contents_of(Importer *im, Ref value);
Contents joined_contents(Ctx *c, Contents a, Contents b);
Ref with_contents(Importer *im, Ref var, Contents contents);  // gives `var`

// ---- 16-bit floats (half.c). ----

// The result of `call`, which `args` and `keywords` made, by way of float32; NULL if it has no
// need.
Ref apply_widened(Importer *im, Ref call, Ref args, Ref keywords);
Ref note_unrounded(Importer *im, Ref result, Ref source);  // of a conversion; gives `result`
Ref import_cast(Use *u);

// ---- Emitting (apply.c). ----

// Calls a Relax operator. Numbers become tensors and lists become shapes or tuples where the
// operator wants them, and a tuple that results comes back as a list.
Ref apply_op(Importer *im, const char *name, Ref args, Ref keywords);
Ref shaped_tensor(Importer *im, Ref value, const char *what);  // fails for anything else
bool is_tensor_value(Ref value);
static inline bool is_number(Ref value) { return has_trait(value, SCALAR); }
Ref broadcast_dim(Ctx *c, Ref a, Ref b);
Ref checked_axis(Importer *im, Ref axis, int rank);  // not negative
// Fails if `cond` cannot hold. If only the running model can tell, it goes into im->demands, and
// with_demands() makes a node's result check those from position `first` on.
void demand(Importer *im, Ref cond, const char *message);
Ref with_demands(Importer *im, Ref value, int first);
bool is_in_scope(Ctx *c, const Map *symbols, Ref e);

#endif
