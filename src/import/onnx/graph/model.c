// Imports an ONNX model as a module: its inputs, its main graph and its outputs.
#include "import/onnx/graph/edge.h"
#include "import/onnx/graph/graph.h"
#include "import/onnx/onnx.h"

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
      locate_named(im, "input", port->name);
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

typedef struct {
  Importer *im;
  Names *names;
} MainGraph;

static void import_main(Ctx *c, void *arg) {
  (void)c;
  const MainGraph *main = arg;
  *main->names = *import_whole_graph(main->im, &main->im->model->graph, main->names);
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
  index_functions(&im);
  refuse_unsupported(&im);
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
    locate_named(&im, "output", port->name);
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
