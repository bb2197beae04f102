// Reads models, graphs and nodes, and puts the nodes in an order in which they can run.
#include "import/onnx/wire/proto.h"

#include <ctype.h>

#include "import/onnx/onnx.h"

enum { MAX_GRAPH_DEPTH = 32 };

// Field numbers, from onnx.proto.
enum { MODEL_IR_VERSION = 1, MODEL_GRAPH = 7, MODEL_OPSET = 8, MODEL_FUNCTION = 25 };
enum { MODEL_PRODUCER = 2, MODEL_DOMAIN = 4, MODEL_VERSION, MODEL_DOC, MODEL_PROPERTY = 14 };
enum { PROPERTY_KEY = 1, PROPERTY_VALUE, GRAPH_NAME = 2, GRAPH_DOC = 10 };
enum { OPSET_DOMAIN = 1, OPSET_VERSION };
enum { GRAPH_NODE = 1, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT, GRAPH_SPARSE = 15 };
enum { NODE_INPUT = 1, NODE_OUTPUT, NODE_NAME, NODE_TYPE, NODE_ATTRIBUTE };
enum { NODE_DOMAIN = 7, NODE_OVERLOAD };
enum { ATTRIBUTE_NAME = 1, ATTRIBUTE_GRAPH = 6, ATTRIBUTE_REFERENCE = 21 };
enum { FUNCTION_NAME = 1, FUNCTION_INPUT = 4, FUNCTION_OUTPUT, FUNCTION_NODE = 7 };
enum { FUNCTION_OPSET = 9, FUNCTION_DOMAIN, FUNCTION_DEFAULT, FUNCTION_OVERLOAD = 13 };
enum { PORT_NAME = 1, PORT_TYPE };
enum { OF_TENSOR = 1, OF_SEQUENCE = 4, OF_MAP, OF_SPARSE = 8, OF_OPTIONAL, OF_ELEMENT = 1 };
enum { OF_SHAPE = 2, SHAPE_DIM = 1, DIM_VALUE = 1, DIM_NAME, MAP_KEY = 1, MAP_VALUE };

static OnnxGraph parse_graph(Ctx *c, Bytes message, int depth);

static Ref string_field(Ctx *c, Bytes message, int number) {
  const Bytes found = wire_find(c, message, number);
  return str_sized(c, found.data ? found.data : "", found.size);
}

static Ref domain_field(Ctx *c, Bytes message, int number) {
  Ref domain = string_field(c, message, number);
  return same(str_of(domain), "ai.onnx") ? str(c, "") : domain;
}

static void parse_opset(Ctx *c, Bytes message, Map *opsets) {
  EACH_FIELD (c, f, message)
    if (f.number == OPSET_VERSION)
      map_put_int(c, opsets, domain_field(c, message, OPSET_DOMAIN), wire_int(c, &f));
}

static OnnxAttribute parse_attribute(Ctx *c, Bytes message, int depth) {
  OnnxAttribute attribute = {.name = string_field(c, message, ATTRIBUTE_NAME), .message = message};
  Ref reference = string_field(c, message, ATTRIBUTE_REFERENCE);
  if (reference->bytes->size) attribute.reference = reference;
  const Bytes body = wire_find(c, message, ATTRIBUTE_GRAPH);
  if (body.data) {
    OnnxGraph *graph = NEW(c, OnnxGraph, 1);
    *graph = parse_graph(c, body, depth + 1);
    attribute.graph = graph;
  }
  return attribute;
}

static OnnxNode parse_node(Ctx *c, Bytes message, int depth) {
  OnnxNode node = {.name = string_field(c, message, NODE_NAME),
                   .domain = domain_field(c, message, NODE_DOMAIN),
                   .type = string_field(c, message, NODE_TYPE),
                   .overload = string_field(c, message, NODE_OVERLOAD)};
  EACH_FIELD (c, f, message) {
    if (f.number == NODE_INPUT) PUSH(c, &node.inputs, wire_string(c, &f));
    if (f.number == NODE_OUTPUT) PUSH(c, &node.outputs, wire_string(c, &f));
    if (f.number == NODE_ATTRIBUTE)
      PUSH(c, &node.attributes, parse_attribute(c, wire_bytes(c, &f), depth));
  }
  return node;
}

const char *onnx_node_label(Ctx *c, const OnnxNode *node) {
  Ref name = node->name->bytes->size || !node->outputs.n ? node->name : node->outputs.at[0];
  return format(c, "node '%s' (%s)", str_of(name), str_of(node->type));
}

// ---- Ordering. ----

static Refs needs_of(Ctx *c, const OnnxNode *node) {
  Refs needs = {0};
  for (int i = 0; i < node->inputs.n; i++) PUSH(c, &needs, node->inputs.at[i]);
  for (int i = 0; i < node->attributes.n; i++) {
    const OnnxGraph *graph = node->attributes.at[i].graph;
    for (int j = 0; graph && j < graph->captures.n; j++) PUSH(c, &needs, graph->captures.at[j]);
  }
  return needs;
}

enum { NO_PRODUCER = -1 };

// Maps each name that the graph defines to its node's position plus one, or to NO_PRODUCER.
static Map find_producers(Ctx *c, const OnnxGraph *graph) {
  Map producers = {0};
  Ref empty = str(c, "");
  map_put_int(c, &producers, empty, NO_PRODUCER);
  for (int i = 0; i < graph->inputs.n; i++)
    map_put_int(c, &producers, graph->inputs.at[i].name, NO_PRODUCER);
  for (int i = 0; i < graph->initializers.n; i++)
    map_put_int(c, &producers, onnx_tensor_name(c, graph->initializers.at[i], false), NO_PRODUCER);
  for (int i = 0; i < graph->sparse_initializers.n; i++)
    map_put_int(c, &producers, onnx_tensor_name(c, graph->sparse_initializers.at[i], true),
                NO_PRODUCER);
  for (int i = 0; i < graph->nodes.n; i++) {
    const OnnxNode *node = &graph->nodes.at[i];
    for (int j = 0; j < node->outputs.n; j++) {
      Ref name = node->outputs.at[j];
      if (name == empty) continue;
      if (map_int(&producers, name))
        fail(c, "%s defines '%s', which is already defined", onnx_node_label(c, node),
             str_of(name));
      map_put_int(c, &producers, name, i + 1);
    }
  }
  return producers;
}

// Gives the position of the node that defines `name`, or a negative number.
static int producer_of(Ctx *c, OnnxGraph *graph, Map *producers, Ref name) {
  if (!map_int(producers, name)) {
    PUSH(c, &graph->captures, name);
    map_put_int(c, producers, name, NO_PRODUCER);
  }
  return (int)map_int(producers, name) - 1;
}

// Depth first without recursion. A graph that is already in order stays as it is.
static void sort_nodes(Ctx *c, OnnxGraph *graph) {
  typedef struct {
    Refs needs;
    int next;
    bool started, placed;
  } Visit;
  const int n = graph->nodes.n;
  Map producers = find_producers(c, graph);
  Visit *visits = NEW(c, Visit, n);
  OnnxNode *sorted = NEW(c, OnnxNode, n);
  int *stack = NEW(c, int, n), n_sorted = 0;
  for (int root = 0; root < n; root++) {
    if (visits[root].placed) continue;
    stack[0] = root;
    for (int top = 0; top >= 0;) {
      const OnnxNode *node = &graph->nodes.at[stack[top]];
      Visit *visit = &visits[stack[top]];
      if (!visit->started) *visit = (Visit){.needs = needs_of(c, node), .started = true};
      if (visit->next == visit->needs.n) {
        visit->placed = true;
        sorted[n_sorted++] = *node;
        top--;
        continue;
      }
      Ref name = visit->needs.at[visit->next++];
      const int source = producer_of(c, graph, &producers, name);
      if (source < 0 || visits[source].placed) continue;
      if (visits[source].started)
        fail(c, "the graph has a cycle: %s needs '%s', which depends on that node",
             onnx_node_label(c, node), str_of(name));
      stack[++top] = source;
    }
  }
  for (int i = 0; i < graph->outputs.n; i++)
    producer_of(c, graph, &producers, graph->outputs.at[i].name);
  graph->nodes.at = sorted;
}

// ---- Graphs, functions and models. ----

static OnnxPort parse_port(Ctx *c, Bytes message) {
  return (OnnxPort){string_field(c, message, PORT_NAME), wire_find(c, message, PORT_TYPE)};
}

static OnnxGraph parse_graph(Ctx *c, Bytes message, int depth) {
  if (depth > MAX_GRAPH_DEPTH) fail(c, "graphs are nested more than %d deep", MAX_GRAPH_DEPTH);
  OnnxGraph graph = {0};
  EACH_FIELD (c, f, message) {
    if (f.number == GRAPH_NODE) PUSH(c, &graph.nodes, parse_node(c, wire_bytes(c, &f), depth));
    if (f.number == GRAPH_INITIALIZER) PUSH(c, &graph.initializers, wire_bytes(c, &f));
    if (f.number == GRAPH_SPARSE) PUSH(c, &graph.sparse_initializers, wire_bytes(c, &f));
    if (f.number == GRAPH_INPUT) PUSH(c, &graph.inputs, parse_port(c, wire_bytes(c, &f)));
    if (f.number == GRAPH_OUTPUT) PUSH(c, &graph.outputs, parse_port(c, wire_bytes(c, &f)));
  }
  sort_nodes(c, &graph);
  return graph;
}

static OnnxFunction parse_function(Ctx *c, Bytes message) {
  OnnxFunction function = {.head = {.type = string_field(c, message, FUNCTION_NAME),
                                    .domain = domain_field(c, message, FUNCTION_DOMAIN),
                                    .overload = string_field(c, message, FUNCTION_OVERLOAD)}};
  OnnxGraph *body = &function.body;
  EACH_FIELD (c, f, message) {
    if (f.number == FUNCTION_INPUT || f.number == FUNCTION_OUTPUT) {
      OnnxPorts *ports = f.number == FUNCTION_INPUT ? &body->inputs : &body->outputs;
      PUSH(c, ports, (OnnxPort){.name = wire_string(c, &f)});
    }
    if (f.number == FUNCTION_NODE) PUSH(c, &body->nodes, parse_node(c, wire_bytes(c, &f), 0));
    if (f.number == FUNCTION_OPSET) parse_opset(c, wire_bytes(c, &f), &function.opsets);
    if (f.number == FUNCTION_DEFAULT)
      PUSH(c, &function.head.attributes, parse_attribute(c, wire_bytes(c, &f), 0));
  }
  sort_nodes(c, body);
  return function;
}

static Ref parse_metadata(Ctx *c, Bytes model, Bytes graph) {
  Refs pairs = {0};
  EACH_FIELD (c, f, model) {
    if (f.number == MODEL_PROPERTY) {
      PUSH(c, &pairs, string_field(c, wire_bytes(c, &f), PROPERTY_KEY));
      PUSH(c, &pairs, string_field(c, wire_bytes(c, &f), PROPERTY_VALUE));
    } else if (f.number == MODEL_VERSION) {
      push_all(c, &pairs, LIST(c, str(c, "version"), str(c, show(c, i64(c, wire_int(c, &f))))));
    }
  }
  push_all(c, &pairs,
           LIST(c, str(c, "producer_name"), string_field(c, model, MODEL_PRODUCER),
                str(c, "domain"), string_field(c, model, MODEL_DOMAIN), str(c, "description"),
                string_field(c, model, MODEL_DOC), str(c, "graph_name"),
                string_field(c, graph, GRAPH_NAME), str(c, "graph_description"),
                string_field(c, graph, GRAPH_DOC)));
  return dict_of(c, &pairs);
}

static bool begins_with(Bytes file, const char *prefix) {
  for (size_t i = 0; prefix[i]; i++)
    if (i == file.size || tolower((unsigned char)file.data[i]) != tolower((unsigned char)prefix[i]))
      return false;
  return true;
}

// What people get in place of a model when a download goes wrong; NULL for anything else.
static const char *impostor(Bytes file) {
  if (begins_with(file, "version https://git-lfs"))
    return "a Git LFS pointer, not the model itself; fetch the model with `git lfs pull`";
  if (begins_with(file, "PK\3\4"))
    return "a zip archive, such as a PyTorch checkpoint, not an ONNX model";
  while (file.size && *file.data && strchr(" \t\r\n", *file.data))
    file = (Bytes){file.data + 1, file.size - 1};
  if (begins_with(file, "<!doctype html") || begins_with(file, "<html"))
    return "an HTML page, not a model; download the raw file, not the page that shows it";
  return NULL;
}

// Writers put ir_version first, and no text starts with its key.
bool looks_like_onnx(Bytes file) {
  return (file.size && *file.data == MODEL_IR_VERSION << 3) || impostor(file);
}

OnnxModel parse_onnx_model(Ctx *c, Bytes file) {
  if (!file.size) fail(c, "the file is empty");
  if (impostor(file)) fail(c, "this is %s", impostor(file));
  OnnxModel model = {0};
  const Bytes graph = wire_find(c, file, MODEL_GRAPH);
  if (!graph.data) fail(c, "the file has no graph; it may be cut off, or not an ONNX model");
  model.graph = parse_graph(c, graph, 0);
  model.metadata = parse_metadata(c, file, graph);
  EACH_FIELD (c, f, file) {
    if (f.number == MODEL_OPSET) parse_opset(c, wire_bytes(c, &f), &model.opsets);
    if (f.number == MODEL_FUNCTION) PUSH(c, &model.functions, parse_function(c, wire_bytes(c, &f)));
  }
  if (!model.opsets.n) fail(c, "the file names no operator set; it may be cut off");
  return model;
}

// ---- Types. ----

static Ref parse_shape(Ctx *c, Bytes message) {
  Refs dims = {0};
  EACH_FIELD (c, dim, message) {
    if (dim.number != SHAPE_DIM) continue;
    Ref size = NONE;
    EACH_FIELD (c, f, wire_bytes(c, &dim)) {
      if (f.number == DIM_VALUE) size = wire_int(c, &f) < 0 ? NONE : i64(c, wire_int(c, &f));
      if (f.number == DIM_NAME) size = wire_string(c, &f);
    }
    PUSH(c, &dims, size);
  }
  if (dims.n > MAX_RANK) fail(c, "a shape has more than %d dimensions", MAX_RANK);
  return list_of(c, &dims);
}

static bool unwrap_type(Ctx *c, Bytes *message, int wrapper) {
  const Bytes inner = wire_find(c, *message, wrapper);
  if (inner.data) *message = wire_find(c, inner, OF_ELEMENT);
  return inner.data != NULL;
}

OnnxType parse_onnx_type(Ctx *c, Bytes message) {
  OnnxType type = {0};
  type.optional = unwrap_type(c, &message, OF_OPTIONAL);
  type.sequence = unwrap_type(c, &message, OF_SEQUENCE);
  EACH_FIELD (c, f, wire_find(c, message, OF_MAP)) {
    if (f.number == MAP_KEY) type.key = wire_int(c, &f);
    if (f.number == MAP_VALUE) message = wire_bytes(c, &f);
  }
  EACH_FIELD (c, f, message)
    if (f.number == OF_MAP || f.number == OF_SPARSE || f.number == OF_SEQUENCE ||
        f.number == OF_OPTIONAL)
      fail(c, "sparse values, and nested sequences and maps, are not supported");
  EACH_FIELD (c, f, wire_find(c, message, OF_TENSOR)) {
    if (f.number == OF_ELEMENT) type.element = wire_int(c, &f);
    if (f.number == OF_SHAPE) type.dims = parse_shape(c, wire_bytes(c, &f));
  }
  return type;
}
