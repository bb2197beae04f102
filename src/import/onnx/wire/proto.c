// Reads models, graphs and nodes, and puts the nodes in an order in which they can run.
#include "import/onnx/wire/proto.h"

enum { MAX_GRAPH_DEPTH = 32 };

// Field numbers, from onnx.proto.
enum { MODEL_GRAPH = 7, MODEL_OPSET = 8, MODEL_FUNCTION = 25 };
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
  const Bytes body = wire_message(c, message, ATTRIBUTE_GRAPH);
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
  return (OnnxPort){string_field(c, message, PORT_NAME), wire_message(c, message, PORT_TYPE)};
}

static OnnxGraph parse_graph_outline(Ctx *c, Bytes message) {
  OnnxGraph graph = {0};
  EACH_FIELD (c, f, message) {
    if (f.number == GRAPH_INITIALIZER) PUSH(c, &graph.initializers, wire_bytes(c, &f));
    if (f.number == GRAPH_SPARSE) PUSH(c, &graph.sparse_initializers, wire_bytes(c, &f));
    if (f.number == GRAPH_INPUT) PUSH(c, &graph.inputs, parse_port(c, wire_bytes(c, &f)));
    if (f.number == GRAPH_OUTPUT) PUSH(c, &graph.outputs, parse_port(c, wire_bytes(c, &f)));
  }
  return graph;
}

static OnnxGraph parse_graph(Ctx *c, Bytes message, int depth) {
  if (depth > MAX_GRAPH_DEPTH) fail(c, "graphs are nested more than %d deep", MAX_GRAPH_DEPTH);
  OnnxGraph graph = parse_graph_outline(c, message);
  EACH_FIELD (c, f, message)
    if (f.number == GRAPH_NODE) PUSH(c, &graph.nodes, parse_node(c, wire_bytes(c, &f), depth));
  sort_nodes(c, &graph);
  return graph;
}

Map onnx_initializer_names(Ctx *c, const OnnxGraph *graph) {
  Map names = {0};
  for (int i = 0; i < graph->initializers.n; i++)
    map_put_int(c, &names, onnx_tensor_name(c, graph->initializers.at[i], false), 1);
  for (int i = 0; i < graph->sparse_initializers.n; i++)
    map_put_int(c, &names, onnx_tensor_name(c, graph->sparse_initializers.at[i], true), 1);
  return names;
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

// A key of the user's gets a prefix if it could be taken for one of the file's own fields.
static Ref custom_key(Ctx *c, Ref key) {
  const char *name = str_of(key);
  const bool is_taken =
      strstr("|version|producer_name|domain|description|graph_name|graph_description|",
             format(c, "|%s|", name));
  return is_taken || starts_with(name, "custom:") ? str(c, format(c, "custom:%s", name)) : key;
}

static Ref parse_metadata(Ctx *c, Bytes model, Bytes graph) {
  Refs pairs = {0};
  EACH_FIELD (c, f, model) {
    if (f.number == MODEL_PROPERTY) {
      PUSH(c, &pairs, custom_key(c, string_field(c, wire_bytes(c, &f), PROPERTY_KEY)));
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

static OnnxModel parse_model(Ctx *c, Bytes file, bool with_nodes) {
  if (!file.size) fail(c, "the file is empty");
  if (other_kind_of_file(file)) fail(c, "this is %s", other_kind_of_file(file));
  OnnxModel model = {0};
  const Bytes graph = wire_message(c, file, MODEL_GRAPH);
  if (!graph.data) fail(c, "the file has no graph; it may be cut off, or not an ONNX model");
  model.graph = with_nodes ? parse_graph(c, graph, 0) : parse_graph_outline(c, graph);
  model.metadata = parse_metadata(c, file, graph);
  EACH_FIELD (c, f, file) {
    if (f.number == MODEL_IR_VERSION) model.ir_version = wire_int(c, &f);
    if (f.number == MODEL_OPSET) parse_opset(c, wire_bytes(c, &f), &model.opsets);
    if (f.number == MODEL_FUNCTION && with_nodes)
      PUSH(c, &model.functions, parse_function(c, wire_bytes(c, &f)));
  }
  if (!model.opsets.n) fail(c, "the file names no operator set; it may be cut off");
  return model;
}

OnnxModel parse_onnx_model(Ctx *c, Bytes file) { return parse_model(c, file, true); }
OnnxModel parse_onnx_outline(Ctx *c, Bytes file) { return parse_model(c, file, false); }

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
  const Bytes inner = wire_message(c, *message, wrapper);
  if (inner.data) *message = wire_message(c, inner, OF_ELEMENT);
  return inner.data != NULL;
}

static void parse_tensor_type(Ctx *c, Bytes message, OnnxType *type) {
  EACH_FIELD (c, f, message)
    if (f.number == OF_ELEMENT) type->element = wire_int(c, &f);
  const Bytes shape = wire_message(c, message, OF_SHAPE);
  if (shape.data) type->dims = parse_shape(c, shape);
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
  parse_tensor_type(c, wire_message(c, message, OF_TENSOR), &type);
  return type;
}

static const char *spell_type(Ctx *c, Bytes message, Ref *dims, int depth) {
  if (depth > MAX_GRAPH_DEPTH) fail(c, "a type is nested more than %d deep", MAX_GRAPH_DEPTH);
  Ref unused = NULL;
  if (unwrap_type(c, &message, OF_OPTIONAL))
    return format(c, "optional(%s)", spell_type(c, message, dims, depth + 1));
  if (unwrap_type(c, &message, OF_SEQUENCE))
    return format(c, "seq(%s)", spell_type(c, message, &unused, depth + 1));
  const Bytes map = wire_message(c, message, OF_MAP), sparse = wire_message(c, message, OF_SPARSE);
  if (map.data) {
    int64_t key = 0;
    EACH_FIELD (c, f, map)
      if (f.number == MAP_KEY) key = wire_int(c, &f);
    return format(c, "map(%s,%s)", onnx_element_name(key),
                  spell_type(c, wire_message(c, map, MAP_VALUE), &unused, depth + 1));
  }
  OnnxType type = {0};
  parse_tensor_type(c, sparse.data ? sparse : wire_message(c, message, OF_TENSOR), &type);
  *dims = type.dims;
  return format(c, "%stensor(%s)", sparse.data ? "sparse_" : "", onnx_element_name(type.element));
}

const char *spell_onnx_type(Ctx *c, Bytes message, Ref *dims) {
  return spell_type(c, message, dims, 0);
}
