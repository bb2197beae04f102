// What the parts of the ONNX importer share.
//
// While a model is imported, a value is a tensor (a Relax atom), a sequence, or plain data: NONE, a
// scalar expression, a string, a dtype, a graph or a list. A sequence of known length is a literal
// tuple; any other is a variable of type Any, as is an optional that may or may not hold a value.
#ifndef RELAXC_IMPORT_ONNX_IMPORT_H
#define RELAXC_IMPORT_ONNX_IMPORT_H

#include "import/onnx/wire/proto.h"
#include "ir/op/op.h"

// What a function value stands for: a definition, or else a Relax operator.
typedef struct {
  const struct Definition *definition;
  const char *relax_op;
} Callee;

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

// What is gathered about the model's strings and maps (graph/edge.h).
typedef struct {
  bool has_strings;
  Refs strings;
  Map codes;             // string -> its position among those
  Map maps;              // input -> the list of its keys' and its values' dtypes
  Map zipped;            // tensor whose rows stand for maps -> their keys
  Text inputs, outputs;  // members of a JSON object
} Edge;

typedef struct {
  Ctx *c;
  Builder *b;
  const Source *source;
  const OnnxModel *model;
  ExternalData external;
  Edge edge;
  Map functions;    // the model's own, by domain, name and overload
  Map definitions;  // name -> its latest Definition
  Map parsed;       // the set of the files of definitions that have been read
  // What holds on the present path. It has three kinds of entries:
  //   a small tensor -> the list of its elements
  //   an expression -> a list of one item, its symbol or its value
  //   a list that starts with a tensor -> something read from that tensor
  Map known;
  Map contents;       // variable of type Any, or of no fixed rank -> its Contents
  Map input_sizes;    // the set of the symbols in the shapes of the inputs
  Map data_symbols;   // the set of those that hold integers read from tensors
  Map wide;           // tensor of 16-bit floats -> the same in float32, perhaps unrounded
  struct Path *path;  // the one that is being imported
  bool over_limit;    // whether the last error is one that no path may put off until it is taken
  Refs demands;
  VEC(Subgraph) subgraphs;
  VEC(Callee) callees;
  int depth;
  int64_t n_nodes;
} Importer;

// ---- Graphs (graph/graph.c). ----

// Emits a graph attribute's nodes into im->b, and gives the list of its outputs.
Ref import_subgraph(Importer *im, Ref graph, Ref inputs);
const OnnxGraph *subgraph_of(Importer *im, Ref graph);

// ---- Tensors whose elements are known (graph/known.c). ----

Ref known_elements(Importer *im, Ref tensor);  // NULL if it is large or depends on data
Ref tensor_of(Importer *im, DType dtype, Ref dims, Ref elements);
Ref fold_call(Importer *im, Ref call);  // the result, if it can be known; else NULL
// The list of int64 expressions in a tensor, a list or a number. Those that depend on data are read
// into new symbols when the model runs.
Ref integers_of(Importer *im, Ref value);
bool depends_on_data(Importer *im, Ref e);  // whether it mentions such a symbol
// Puts in the symbols that name_dims() has made, and the answers that decide() has given.
Ref with_names(Importer *im, Ref e);
// The same dimensions, with a new symbol for each that is too intricate to reason about.
Ref name_dims(Importer *im, Ref dims);

// ---- What only the running model knows (graph/paths.c). ----

// The greatest rank, or length of a list of sizes or axes, that may be left to the call.
enum { MAX_OPEN_RANK = 8 };
// Whether a condition holds: a scalar expression, or a tensor of one boolean. If only the running
// model can tell, the node and what follows it are imported once for each answer. The node
// is run again for that, and must then ask about the very same symbols or tensor.
bool decide(Importer *im, Ref cond);
Ref with_known_rank(Importer *im, Ref value);  // decides the rank of a tensor that has several

// ---- Loops (graph/control.c). ----

typedef struct {
  Ref count;         // of iterations, at most; NONE for no limit
  Ref state;         // a list of the initial values
  bool conditional;  // whether the first of them is a tensor that says whether to go on
  // Takes the list [iteration, state]. Gives the next state, followed by any tensors to stack.
  Ref (*body)(void *arg, Ref values);
  void *arg;
} OnnxLoop;
Ref emit_loop(Importer *im, const OnnxLoop *loop);

// ---- Values that come by more than one path (graph/common.c). ----

// What is known about a sequence or an optional, or (if it is one) a tensor.
typedef struct {
  Ref tensors;  // their type, with no symbols in it; NULL if there are none
  bool sequence;
  uint64_t ranks;  // if that type has no rank: a bit for each that can occur, or 0 for any
} Contents;
uint64_t possible_ranks(Contents contents);  // a bit for each
Contents contents_of(Importer *im, Ref value);
Contents joined_contents(Ctx *c, Contents a, Contents b);
Ref with_contents(Importer *im, Ref var, Contents contents);  // gives `var`

// What holds on every path. `dims` has NONE for each dimension that varies.
typedef struct {
  bool tensor;
  Ref dims;  // NULL if even the rank varies
  Contents contents;
} Common;
// `symbols` is the set of those that are in scope where the paths meet.
Common common_of(Importer *im, Ref value, const Map *symbols);
Common joined_commons(Ctx *c, Common a, Common b);
Ref loose_type(Ctx *c, Common common);
Ref exact_type(Ctx *c, Common common);  // with a new symbol for each dimension that varies
Ref cast_to_common(Importer *im, Ref value, Common common);
Ref relax_value(Importer *im, Ref value);    // as Relax holds it: an empty optional is a null value
Ref relax_values(Importer *im, Ref values);  // the tuple of each one's relax_value()

// ---- 16-bit floats (graph/half.c). ----

// The result of `call`, computed in float32; NULL if that is not needed. `args` and
// `keywords` are those that the call was made from.
Ref apply_widened(Importer *im, Ref call, Ref args, Ref keywords);
Ref note_unrounded(Importer *im, Ref result, Ref source);  // of a conversion; gives `result`
Ref forget_unrounded(Importer *im, Ref x);  // so that what follows sees it rounded; gives `x`

// ---- Emitting (graph/apply.c). ----

// Calls a Relax operator. Numbers become tensors and lists become shapes or tuples where the
// operator wants them, and a tuple that results comes back as a list.
Ref apply_op(Importer *im, const char *name, Ref args, Ref keywords);
#define APPLY(im, name, ...) apply_op(im, name, LIST((im)->c, __VA_ARGS__), empty_dict((im)->c))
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
