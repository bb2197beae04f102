// Finds the operators of a model that have no definition, so that one error can list them all.
#include "import/onnx/graph/graph.h"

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
    Ref name = qualified_name(c, node);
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

void refuse_unsupported(Importer *im) {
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
