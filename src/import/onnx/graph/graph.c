// Imports an ONNX model's graphs node by node.
#include "import/onnx/graph/graph.h"

#include "import/onnx/graph/edge.h"
#include "import/onnx/graph/paths.h"

// Functions that call functions can make a small file stand for an endless graph.
enum { MAX_NODES = 1000000, MAX_FORKS = 128 };

static void import_graph(Importer *im, const OnnxGraph *graph, Path *path);

void locate_named(Importer *im, const char *what, Ref name) {
  im->c->pos = pos_named(im->c, im->source, format(im->c, "%s '%s'", what, str_of(name)));
}

Ref value_named(Importer *im, const Names *names, Ref name) {
  if (!name->bytes->size) return NONE;
  for (; names; names = names->outer)
    if (map_get(&names->values, name)) return map_get(&names->values, name);
  fail(im->c, "'%s' is not defined by any node, input or initializer", str_of(name));
}

static Ref outputs_of(Importer *im, const OnnxGraph *graph, const Names *names) {
  Refs values = {0};
  for (int i = 0; i < graph->outputs.n; i++)
    PUSH(im->c, &values, value_named(im, names, graph->outputs.at[i].name));
  return list_of(im->c, &values);
}

Ref qualified_name(Ctx *c, const OnnxNode *node) {
  if (!node->domain->bytes->size) return node->type;
  return str(c, format(c, "%s.%s", str_of(node->domain), str_of(node->type)));
}

static Ref function_key(Ctx *c, const OnnxNode *node) {
  return LIST(c, node->domain, node->type, node->overload);
}

void index_functions(Importer *im) {
  for (int i = 0; i < im->model->functions.n; i++) {
    const OnnxFunction *function = &im->model->functions.at[i];
    map_put(im->c, &im->functions, function_key(im->c, &function->head), function);
  }
}

const OnnxFunction *function_for(Importer *im, const OnnxNode *node) {
  return im->functions.n ? map_get(&im->functions, function_key(im->c, node)) : NULL;
}

const Definition *operator_for(Importer *im, const OnnxNode *node, const Map *opsets) {
  int64_t version = map_int(opsets, node->domain);
  if (!version) version = map_int(&im->model->opsets, node->domain);
  const Definition *op =
      find_definition(im, qualified_name(im->c, node), version ? version : LATEST_OPSET);
  return op && op->since ? op : NULL;
}

static void check_limit(Importer *im, bool within, const char *message) {
  im->over_limit = !within;
  if (!within) fail(im->c, "%s", message);
}

// A graph to import in place of a node, and the names that it starts with.
typedef struct {
  const OnnxGraph *graph;
  Names *names;
} Body;

static Body body_of(Ctx *c, const OnnxGraph *graph, Names names, Ref inputs) {
  if (inputs->n > graph->inputs.n)
    fail(c, "a graph with %d inputs is given %d", graph->inputs.n, inputs->n);
  for (int i = 0; i < graph->inputs.n; i++)
    map_put(c, &names.values, graph->inputs.at[i].name, i < inputs->n ? inputs->kid[i] : NONE);
  return (Body){graph, copy_names(c, &names)};
}

static void import_body(Importer *im, Body body, Path *path) {
  check_limit(im, ++im->depth <= MAX_CALL_DEPTH, "functions and graphs are nested too deeply");
  const Pos pos = im->c->pos;
  path->names = body.names;
  import_graph(im, body.graph, path);
  im->c->pos = pos;
  im->depth--;
}

const Names *import_whole_graph(Importer *im, const OnnxGraph *graph, Names *names) {
  Path *outer = im->path, path = {.b = im->b};
  im->path = &path;
  import_body(im, (Body){graph, names}, &path);
  Refs outputs = {0};
  for (int i = 0; i < graph->outputs.n; i++) PUSH(im->c, &outputs, graph->outputs.at[i].name);
  join_all_paths(im, &path, &outputs);
  enter_path(im, &path);
  im->path = outer;
  if (path.fault) fail_at(im->c, path.fault_pos, "%s", path.fault);
  return path.names;
}

static Subgraph subgraph_value(Importer *im, Ref graph) {
  if (graph->kind != K_DICT) fail(im->c, "expected a graph, not %s", show(im->c, graph));
  return im->subgraphs.at[dict_get(graph, "graph")->i];
}

const OnnxGraph *subgraph_of(Importer *im, Ref graph) { return subgraph_value(im, graph).graph; }

static Body subgraph_body(Importer *im, Ref graph, Ref inputs) {
  const Subgraph subgraph = subgraph_value(im, graph);
  Names names = *subgraph.outer;
  names.values = (Map){0};
  names.outer = subgraph.outer;
  return body_of(im->c, subgraph.graph, names, inputs);
}

Ref import_subgraph(Importer *im, Ref graph, Ref inputs) {
  const Body body = subgraph_body(im, graph, inputs);
  return outputs_of(im, body.graph, import_whole_graph(im, body.graph, body.names));
}

static void name_outputs(Importer *im, const OnnxNode *node, Ref results, Names *names) {
  Ctx *c = im->c;
  for (int i = 0; i < node->outputs.n; i++) {
    Ref name = node->outputs.at[i];
    if (!name->bytes->size) continue;
    if (i >= results->n) fail(c, "there is no output %d for '%s'", i, str_of(name));
    Ref value = results->kid[i];
    if (value->kind != K_VAR && value->kind != K_CONST && value->kind != K_TUPLE && value != NONE)
      fail(c, "the output '%s' is %s, which is not a tensor", str_of(name), show(c, value));
    map_put(c, &names->values, name, value);
  }
}

// Brings each path that `body` has left open back to the names of the graph that holds `node`.
static void return_from(Importer *im, Body body, Path *path, const OnnxNode *node, Names *names) {
  if (path->cond)
    for (int i = 0; i < 2; i++)
      return_from(im, body, path->arms[i], node, copy_names(im->c, names));
  else if (!path->fault)
    name_outputs(im, node, outputs_of(im, body.graph, path->names), names);
  path->names = names;
}

// A call of the model's own function, and an If, stand for a graph. Its paths go on after the node.
static void import_in_place(Importer *im, Body body, Path *path, const OnnxNode *node) {
  Names *names = path->names;
  import_body(im, body, path);
  return_from(im, body, path, node, names);
}

typedef struct {
  const Definition *op;
  Ref inputs, attributes;
  int n_outputs;
} Operation;

// Gives the list of the results, or else a graph that computes them.
static Ref run_operation(Importer *im, void *operation) {
  Ctx *c = im->c;
  const Operation *o = operation;
  Refs inputs = {0}, results = {0};
  EACH (value, o->inputs) PUSH(c, &inputs, with_known_rank(im, value));
  const int first = im->demands.n;
  Ref result = import_operator(im, o->op, list_of(c, &inputs), o->attributes, o->n_outputs);
  if (result->kind == K_DICT) return result;
  EACH (value, result->kind == K_LIST ? result : LIST(c, result))
    PUSH(c, &results, with_demands(im, value, first));
  return list_of(c, &results);
}

// On a path that has not forked. If the node forks it, it is imported again on each arm.
static void import_node(Importer *im, const OnnxNode *node, Path *path, int *n_forks) {
  Ctx *c = im->c;
  Names *names = path->names;
  check_limit(im, ++im->n_nodes <= MAX_NODES, "the model expands to over a million nodes");
  Refs inputs = {0};
  for (int i = 0; i < node->inputs.n; i++)
    PUSH(c, &inputs, value_named(im, names, node->inputs.at[i]));
  const OnnxFunction *function = function_for(im, node);
  if (function) {
    Names inner = {.opsets = &function->opsets, .attributes = empty_dict(c)};
    const Body body = body_of(c, &function->body, inner, list_of(c, &inputs));
    Ref defaults = read_attributes(im, &function->head.attributes, body.names, empty_dict(c));
    body.names->attributes = read_attributes(im, &node->attributes, names, defaults);
    import_in_place(im, body, path, node);
    return;
  }
  Operation operation = {operator_for(im, node, names->opsets), list_of(c, &inputs),
                         read_attributes(im, &node->attributes, names, empty_dict(c)),
                         node->outputs.n};
  Ref results = attempt_on_path(im, path, run_operation, &operation);
  if (results && results->kind == K_DICT)
    import_in_place(im, subgraph_body(im, results, empty_list(c)), path, node);
  else if (results)
    name_outputs(im, node, results, names);
  if (results || !path->cond) return;
  check_limit(im, ++*n_forks <= MAX_FORKS,
              "too many of its ranks and sizes depend on the call; fix them with --shape or --dim");
  for (int i = 0; i < 2; i++) import_node(im, node, path->arms[i], n_forks);
}

static void import_on_each_path(Importer *im, const OnnxNode *node, Path *path) {
  if (path->cond)
    for (int i = 0; i < 2; i++) import_on_each_path(im, node, path->arms[i]);
  else if (!path->fault)
    import_node(im, node, path, &(int){0});
}

// Name -> the position of the last node that uses it. For an output that is past the last node.
static Map last_uses(Ctx *c, const OnnxGraph *graph) {
  Map last = {0};
  for (int i = 0; i < graph->nodes.n; i++) {
    const OnnxNode *node = &graph->nodes.at[i];
    for (int j = 0; j < node->inputs.n; j++) map_put_int(c, &last, node->inputs.at[j], i);
    for (int j = 0; j < node->attributes.n; j++) {
      const OnnxGraph *inner = node->attributes.at[j].graph;
      for (int k = 0; inner && k < inner->captures.n; k++)
        map_put_int(c, &last, inner->captures.at[k], i);
    }
  }
  for (int i = 0; i < graph->outputs.n; i++)
    map_put_int(c, &last, graph->outputs.at[i].name, graph->nodes.n);
  return last;
}

static void import_initializer(Importer *im, Bytes message, bool sparse, Names *names) {
  Ctx *c = im->c;
  Ref name = onnx_tensor_name(c, message, sparse), earlier = map_get(&names->values, name);
  locate_named(im, "initializer", name);
  if (earlier && earlier->kind == K_VAR) return;  // the user asked for it as an input
  if (earlier && earlier != NONE) warn(c, "the name is used twice; the last one counts");
  Ref value =
      sparse ? read_onnx_sparse_tensor(c, &im->external, message) : import_tensor(im, message);
  map_put(c, &names->values, name, value);
}

static void import_graph(Importer *im, const OnnxGraph *graph, Path *path) {
  Ctx *c = im->c;
  for (int i = 0; i < graph->initializers.n; i++)
    import_initializer(im, graph->initializers.at[i], false, path->names);
  for (int i = 0; i < graph->sparse_initializers.n; i++)
    import_initializer(im, graph->sparse_initializers.at[i], true, path->names);
  Map last_use = {0};
  Refs live = {0};  // the names that were defined since the path forked, and are still needed
  for (int i = 0; i < graph->nodes.n && !path->fault; i++) {
    const OnnxNode *node = &graph->nodes.at[i];
    c->pos = pos_named(c, im->source, onnx_node_label(c, node));
    import_on_each_path(im, node, path);
    if (!path->cond) continue;
    if (!last_use.n) last_use = last_uses(c, graph);
    for (int j = 0; j < node->outputs.n; j++)
      if (node->outputs.at[j]->bytes->size) PUSH(c, &live, node->outputs.at[j]);
    int kept = 0;
    for (int j = 0; j < live.n; j++)
      if (map_int(&last_use, live.at[j]) > i) live.at[kept++] = live.at[j];
    live.n = kept;
    join_paths(im, path, &live);
    if (!path->cond) live.n = 0;
  }
}
