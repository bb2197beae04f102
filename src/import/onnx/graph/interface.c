// What an ONNX file declares of its inputs and outputs, as JSON. No node is read for it.
#include "formats/safetensors.h"
#include "import/onnx/onnx.h"
#include "import/onnx/wire/proto.h"

// Before this version of the format, every initializer had to be listed as an input.
enum { FIRST_WITH_DEFAULTS = 4 };

static void put_port(Ctx *c, Text *out, const OnnxPort *port) {
  Ref dims = NULL;
  const char *type = spell_onnx_type(c, port->type, &dims);
  put(c, out, "%s{\"name\": %s, \"type\": \"%s\", \"shape\": %s", out->n ? ", " : "",
      json_string(c, str_of(port->name)), type, dims ? "[" : "null}");
  if (!dims) return;
  EACH (dim, dims)
    put(c, out, "%s%s", dim_at ? ", " : "",
        dim->kind == K_INT   ? show(c, dim)
        : dim->kind == K_STR ? json_string(c, str_of(dim))
                             : "null");
  put(c, out, "]}");
}

const char *onnx_interface(Ctx *c, const char *path, Bytes file) {
  c->pos = pos_at(c, new_source(c, path, NULL, 0), 0);
  const OnnxModel model = parse_onnx_outline(c, file);
  const OnnxGraph *graph = &model.graph;
  const Map initialized = onnx_initializer_names(c, graph);
  Text inputs = {0}, defaults = {0}, outputs = {0}, metadata = {0};
  for (int i = 0; i < graph->inputs.n; i++) {
    const OnnxPort *port = &graph->inputs.at[i];
    if (!map_int(&initialized, port->name))
      put_port(c, &inputs, port);
    else if (model.ir_version >= FIRST_WITH_DEFAULTS)
      put_port(c, &defaults, port);
  }
  for (int i = 0; i < graph->outputs.n; i++) put_port(c, &outputs, &graph->outputs.at[i]);
  EACH (text, model.metadata)
    put(c, &metadata, "%s%s",
        text_at % 2 ? ": "
        : text_at   ? ", "
                    : "",
        json_string(c, str_of(text)));
  return format(c,
                "{\"inputs\": [%s], \"initializers\": [%s], \"outputs\": [%s], \"metadata\": {%s}}",
                text_of(&inputs), text_of(&defaults), text_of(&outputs), text_of(&metadata));
}
