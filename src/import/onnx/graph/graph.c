// Imports an ONNX model's graphs node by node.
#include "import/onnx/graph/edge.h"
#include "import/onnx/graph/paths.h"
#include "import/onnx/language/language.h"
#include "import/onnx/onnx.h"

// Functions that call functions can make a small file stand for an endless graph.
enum { MAX_NODES = 1000000, MAX_CALL_DEPTH = 64, MAX_FORKS = 128 };

// Field numbers and type codes of AttributeProto.
enum { A_FLOAT = 2, A_INT, A_STRING, A_TENSOR, A_FLOATS = 7, A_INTS, A_STRINGS };
enum { A_TYPE_PROTO = 14, A_TYPE = 20, A_SPARSE = 22 };
enum { IS_FLOAT = 1, IS_INT, IS_STRING, IS_FLOATS = 6, IS_INTS, IS_STRINGS };

static void import_graph(Importer *im, const OnnxGraph *graph, Path *path);

static void locate(Importer *im, const char *what, Ref name) {
  im->c->pos = pos_named(im->c, im->source, format(im->c, "%s '%s'", what, str_of(name)));
}

static Ref value_named(Importer *im, const Names *names, Ref name) {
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

// ---- Attributes. ----

static Ref float_from_bits(Ctx *c, uint64_t bits) {
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return f64(c, value);
}

static Ref read_attribute(Importer *im, Bytes message) {
  Ctx *c = im->c;
  Refs items = {0};
  int64_t type = 0;
  uint64_t bits = 0;
  Ref single = NULL;
  EACH_FIELD (c, f, message) {
    if (f.number == A_TYPE) type = wire_int(c, &f);
    if (f.number == A_INT) single = i64(c, wire_int(c, &f));
    if (f.number == A_STRING) single = wire_string(c, &f);
    if (f.number == A_TYPE_PROTO) single = str(c, "a type");
    if (f.number == A_STRINGS) PUSH(c, &items, wire_string(c, &f));
    while (f.number == A_FLOAT && next_wire_number(c, &f, WIRE_FIXED32, &bits))
      single = float_from_bits(c, bits);
    while (f.number == A_FLOATS && next_wire_number(c, &f, WIRE_FIXED32, &bits))
      PUSH(c, &items, float_from_bits(c, bits));
    while (f.number == A_INTS && next_wire_number(c, &f, WIRE_VARINT, &bits))
      PUSH(c, &items, i64(c, (int64_t)bits));
  }
  const Bytes dense = wire_message(c, message, A_TENSOR),
              sparse = wire_message(c, message, A_SPARSE);
  if (dense.data) return import_tensor(im, dense);
  if (sparse.data) return read_onnx_sparse_tensor(c, &im->external, sparse);
  if (items.n || type == IS_FLOATS || type == IS_INTS || type == IS_STRINGS)
    return list_of(c, &items);
  if (single) return single;
  // Some writers leave out a field whose value is zero.
  if (type == IS_FLOAT) return f64(c, 0);
  if (type == IS_INT) return i64(c, 0);
  if (type == IS_STRING) return str(c, "");
  fail(c, "an attribute has no value, or one of a type that is not supported");
}

// Gives a dict, with those of `attributes` put over `defaults`.
static Ref read_attributes(Importer *im, const OnnxAttributes *attributes, const Names *names,
                           Ref defaults) {
  Ctx *c = im->c;
  Refs pairs = {0};
  push_all(c, &pairs, defaults);
  for (int i = 0; i < attributes->n; i++) {
    const OnnxAttribute *attribute = &attributes->at[i];
    Ref value = NULL;
    if (attribute->reference) {
      value = dict_get(names->attributes, str_of(attribute->reference));
    } else if (attribute->graph) {
      value = dict_set(c, empty_dict(c), "graph", i64(c, im->subgraphs.n));
      PUSH(c, &im->subgraphs, ((Subgraph){attribute->graph, names}));
    } else {
      value = read_attribute(im, attribute->message);
    }
    if (!value) continue;
    PUSH(c, &pairs, attribute->name);
    PUSH(c, &pairs, value);
  }
  return dict_of(c, &pairs);
}

// ---- Nodes. ----

static Ref full_name(Ctx *c, const OnnxNode *node) {
  if (!node->domain->bytes->size) return node->type;
  return str(c, format(c, "%s.%s", str_of(node->domain), str_of(node->type)));
}

static Ref function_key(Ctx *c, const OnnxNode *node) {
  return LIST(c, node->domain, node->type, node->overload);
}

static const OnnxFunction *function_for(Importer *im, const OnnxNode *node) {
  return im->functions.n ? map_get(&im->functions, function_key(im->c, node)) : NULL;
}

static const Definition *operator_for(Importer *im, const OnnxNode *node, const Map *opsets) {
  int64_t version = map_int(opsets, node->domain);
  if (!version) version = map_int(&im->model->opsets, node->domain);
  const Definition *op =
      find_definition(im, full_name(im->c, node), version ? version : LATEST_OPSET);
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

// Imports a graph whose paths must all meet at its end. Gives the names that it has defined.
static const Names *import_whole(Importer *im, Body body) {
  Path *outer = im->path, path = {.b = im->b};
  im->path = &path;
  import_body(im, body, &path);
  Refs outputs = {0};
  for (int i = 0; i < body.graph->outputs.n; i++)
    PUSH(im->c, &outputs, body.graph->outputs.at[i].name);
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
  return outputs_of(im, body.graph, import_whole(im, body));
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
  locate(im, "initializer", name);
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

// ---- Unsupported operators are reported together. ----

typedef struct {
  Refs names;
  Map counts, first, visited;
} Missing;

static void find_missing(Importer *im, const OnnxGraph *graph, Missing *missing, int depth) {
  Ctx *c = im->c;
  if (map_get(&missing->visited, graph)) return;
  if (depth > MAX_CALL_DEPTH) fail(c, "functions and graphs are nested too deeply");
  map_put(c, &missing->visited, graph, graph);
  for (int i = 0; i < graph->nodes.n; i++) {
    const OnnxNode *node = &graph->nodes.at[i];
    for (int j = 0; j < node->attributes.n; j++)
      if (node->attributes.at[j].graph)
        find_missing(im, node->attributes.at[j].graph, missing, depth + 1);
    const OnnxFunction *function = function_for(im, node);
    if (function) {
      for (int j = 0; j < function->head.attributes.n; j++)
        if (function->head.attributes.at[j].graph)
          find_missing(im, function->head.attributes.at[j].graph, missing, depth + 1);
      find_missing(im, &function->body, missing, depth + 1);
    }
    if (function || operator_for(im, node, &im->model->opsets)) continue;
    Ref name = full_name(c, node);
    if (!map_get(&missing->first, name)) {
      PUSH(c, &missing->names, name);
      map_put(c, &missing->first, name, node);
    }
    map_put_int(c, &missing->counts, name, map_int(&missing->counts, name) + 1);
  }
}

static const char *why_missing(const OnnxNode *node) {
  const char *domain = str_of(node->domain), *type = str_of(node->type);
  if (starts_with(domain, "com.microsoft.nchwc") || starts_with(domain, "com.ms.internal"))
    return "; ONNX Runtime optimized this file for one kind of CPU, so use the original";
  if (ends_with(domain, ".training")) return "; gradients are out of scope";
  if (starts_with(type, "String") || same(type, "RegexFullMatch") || same(type, "Tokenizer"))
    return "; text processing is out of scope";
  return "";
}

static void refuse_missing(Importer *im) {
  Ctx *c = im->c;
  Missing missing = {0};
  find_missing(im, &im->model->graph, &missing, 0);
  if (!missing.names.n) return;
  Text text = {0};
  for (int i = 0; i < missing.names.n; i++) {
    Ref name = missing.names.at[i];
    const OnnxNode *first = map_get(&missing.first, name);
    const long long others = map_int(&missing.counts, name) - 1;
    put(c, &text, "\n  %s, at %s%s%s", str_of(name), onnx_node_label(c, first),
        others ? format(c, " and %lld more", others) : "", why_missing(first));
  }
  fail(c, "%d unsupported operator%s:%s", missing.names.n, missing.names.n > 1 ? "s" : "",
       text_of(&text));
}

// ---- The model's inputs and outputs. ----

typedef struct {
  const OnnxOptions *options;
  Map symbols;  // by name
  Refs dim_names;
} Inputs;

// Exporters also write "?" or arithmetic here, which say nothing that can be relied on.
static bool is_proper_name(const char *name) {
  return *name && !strpbrk(name, "?+*/(-") && !same(name, "None") && !same(name, "unk");
}

static Ref input_dim(Ctx *c, Inputs *inputs, Ref input, int axis, Ref dim) {
  if (dim->kind == K_INT) return i64(c, dim->i);
  if (dim->kind == K_STR) {
    Ref fixed = inputs->options->dims ? dict_get(inputs->options->dims, str_of(dim)) : NULL;
    if (fixed && fixed != NONE) return cast(c, I64, fixed);
    if (fixed) dim = NONE;
  }
  if (dim->kind != K_STR || !is_proper_name(str_of(dim)))
    return new_sym(c, format(c, "%s_dim%d", str_of(input), axis), I64);
  Ref symbol = map_get(&inputs->symbols, dim);
  return symbol ? symbol : map_put(c, &inputs->symbols, dim, new_sym(c, str_of(dim), I64));
}

static Ref import_input(Importer *im, Inputs *inputs, const OnnxPort *port, Ref shape) {
  Ctx *c = im->c;
  const char *name = str_of(port->name);
  const OnnxType type = parse_onnx_type(c, port->type);
  if (type.key) return import_map_input(im, port->name, type);
  const DType dtype = input_dtype(im, port->name, type);
  // Old converters write a scalar's shape where they know none.
  const Ref declared_dims = shape && type.dims && !type.dims->n ? NULL : type.dims;
  if (shape && declared_dims && shape->n != declared_dims->n)
    fail(c, "it has %d dimensions, but the shape given for it has %d", type.dims->n, shape->n);
  if (!shape) shape = type.dims;
  if (type.sequence || type.optional) {
    Ref var = new_var(c, name, any_type(c));
    return with_contents(
        im, var, (Contents){tensor_type_ranked(c, dtype, shape ? shape->n : -1), type.sequence, 0});
  }
  if (!shape)
    fail(c,
         "the file does not give its shape; supply one with --shape %s=..., where ? stands for any "
         "size",
         name);
  Refs dims = {0};
  EACH (dim, shape) {
    Ref declared = declared_dims ? declared_dims->kid[dim_at] : NONE;
    PUSH(c, &dims, input_dim(c, inputs, port->name, dim_at, dim == NONE ? declared : dim));
    // Fixing one input fixes the dimensions that it shares with others.
    if (declared->kind == K_STR) PUSH(c, &inputs->dim_names, declared);
    if (dim->kind == K_INT && declared->kind == K_STR && !map_get(&inputs->symbols, declared))
      map_put(c, &inputs->symbols, declared, dims.at[dim_at]);
  }
  return new_var(c, name, tensor_type(c, dtype, list_of(c, &dims)));
}

static void refuse_unused_keys(Ctx *c, Ref dict, const Refs *known, const char *what) {
  for (int i = 0; dict && i < dict->n; i += 2) {
    if (refs_find(known, dict->kid[i]) >= 0) continue;
    Spelling spelling = {.word = str_of(dict->kid[i])};
    for (int j = 0; j < known->n; j++) consider_spelling(&spelling, str_of(known->at[j]));
    fail(c, "the model has no %s named '%s'%s", what, spelling.word, suggestion(c, &spelling));
  }
}

// An input that has an initializer is a constant, unless the user gives it a shape.
static Ref import_inputs(Importer *im, const OnnxOptions *options, Names *names) {
  Ctx *c = im->c;
  const OnnxGraph *graph = &im->model->graph;
  const Pos file = c->pos;
  Inputs inputs = {.options = options};
  const Map initialized = onnx_initializer_names(c, graph);
  // Those with a given shape go first, since they settle dimensions of the others.
  for (int round = 0; round < 2; round++)
    for (int i = 0; i < graph->inputs.n; i++) {
      const OnnxPort *port = &graph->inputs.at[i];
      Ref shape = options->shapes ? dict_get(options->shapes, str_of(port->name)) : NULL;
      if (round != !shape || (!shape && map_int(&initialized, port->name))) continue;
      locate(im, "input", port->name);
      if (map_get(&names->values, port->name)) fail(c, "two inputs have this name");
      map_put(c, &names->values, port->name, import_input(im, &inputs, port, shape));
    }
  Refs params = {0}, param_names = {0};
  for (int i = 0; i < graph->inputs.n; i++) {
    Ref name = graph->inputs.at[i].name;
    if (!map_get(&names->values, name)) continue;
    PUSH(c, &params, map_get(&names->values, name));
    PUSH(c, &param_names, name);
  }
  c->pos = file;
  refuse_unused_keys(c, options->shapes, &param_names, "input");
  refuse_unused_keys(c, options->dims, &inputs.dim_names, "dimension");
  return list_of(c, &params);
}

static void compare_with_declared(Importer *im, const OnnxPort *port, Ref value) {
  Ctx *c = im->c;
  const OnnxType declared = parse_onnx_type(c, port->type);
  if (declared.sequence || !declared.dims || !is_tensor_value(value) || !dims_of(value)) return;
  bool agrees = declared.dims->n == rank_of(value);
  EACH (dim, declared.dims)
    if (agrees && dim->kind == K_INT)
      agrees = dims_equal(c, dim, dims_of(value)->kid[dim_at]) != NO;
  if (!agrees)
    warn(c, "the file declares the shape %s, but the graph computes %s", show(c, declared.dims),
         show(c, dims_of(value)));
}

Ref relax_value(Importer *im, Ref value) {
  return value == NONE ? emit_op(im->b, "null_value", 0, NULL) : value;
}

typedef struct {
  Importer *im;
  Names *names;
} MainGraph;

static void import_main(Ctx *c, void *arg) {
  (void)c;
  const MainGraph *main = arg;
  *main->names = *import_whole(main->im, (Body){&main->im->model->graph, main->names});
}

// If all inputs are scalars, the likely cause of a failure is that their shapes were not known.
static void import_main_graph(Importer *im, Ref params, Names *names) {
  Ctx *c = im->c;
  MainGraph main = {im, names};
  if (protect(c, import_main, &main)) return;
  if (c->out_of_memory || !params->n) fail_again(c);
  EACH (param, params)
    if (!is_tensor(param) || rank_of(param)) fail_again(c);
  fail(c, "%s; if '%s' is not a scalar, as the file says, give its shape with --shape", c->cause,
       name_of(params->kid[0]));
}

Ref read_onnx(Ctx *c, Bytes file, const OnnxOptions *options) {
  Importer im = {.c = c, .external = {.model_path = options->path, .folder = options->data_dir}};
  im.source = new_source(c, options->path ? options->path : "<onnx model>", NULL, 0);
  const Pos whole = c->pos = pos_at(c, im.source, 0);
  const OnnxModel model = parse_onnx_model(c, file);
  im.model = &model;
  for (int i = 0; i < model.functions.n; i++)
    map_put(c, &im.functions, function_key(c, &model.functions.at[i].head), &model.functions.at[i]);
  refuse_missing(&im);
  if (map_int(&model.opsets, str(c, "")) > LATEST_OPSET)
    warn(c, "the model's operator set is newer than %d, and is read as that one", LATEST_OPSET);
  if (!model.graph.outputs.n) fail(c, "the graph has no outputs");

  Mod *m = mod_open(c, NULL);
  Names names = {.opsets = &model.opsets, .attributes = empty_dict(c)};
  Ref params = import_inputs(&im, options, &names);
  Builder b = begin_function(m, params);
  b.dataflow = true;
  im.b = &b;
  im.input_sizes = map_copy(c, &b.scope->symbols);
  import_main_graph(&im, params, &names);

  Refs results = {0}, result_names = {0};
  for (int i = 0; i < model.graph.outputs.n; i++) {
    const OnnxPort *port = &model.graph.outputs.at[i];
    locate(&im, "output", port->name);
    Ref value = value_named(&im, &names, port->name);
    if (!options->shapes || !options->shapes->n) compare_with_declared(&im, port, value);
    describe_output(&im, port, value);
    PUSH(c, &results, relax_value(&im, value));
    PUSH(c, &result_names, port->name);
  }
  c->pos = whole;
  m->attrs = dict_set(c, m->attrs, "metadata", with_edge(&im, model.metadata));
  Ref result =
      results.n == 1 && is_tensor(results.at[0]) ? results.at[0] : tuple(c, results.n, results.at);
  Ref entry = drop_dead_bindings(m, end_function(&b, params, result, "main"));
  mod_set(m, str(c, "main"), with_attr(c, entry, "output_names", list_of(c, &result_names)));
  mod_prune(m);
  Ref module = mod_close(m);
  verify(c, module);
  return module;
}
