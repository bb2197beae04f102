// What the files that walk an ONNX model's graphs share.
#ifndef RELAXC_IMPORT_ONNX_GRAPH_GRAPH_H
#define RELAXC_IMPORT_ONNX_GRAPH_GRAPH_H

#include "import/onnx/language/language.h"

enum { MAX_CALL_DEPTH = 64 };  // of functions and graphs within each other

// ---- graph.c ----

void locate_named(Importer *im, const char *what, Ref name);  // errors will point at it
Ref value_named(Importer *im, const Names *names, Ref name);  // NONE for the empty name
Ref qualified_name(Ctx *c, const OnnxNode *node);             // its domain and its operator
void index_functions(Importer *im);                           // the model's own, for function_for()
// What a node calls: a function of the model, or an operator of defs/. NULL if there is none.
const OnnxFunction *function_for(Importer *im, const OnnxNode *node);
const Definition *operator_for(Importer *im, const OnnxNode *node, const Map *opsets);
// Imports a graph whose paths must all meet at its end. Gives the names that it has defined.
const Names *import_whole_graph(Importer *im, const OnnxGraph *graph, Names *names);

// ---- attributes.c ----

// Gives a dict, with those of `attributes` put over `defaults`.
Ref read_attributes(Importer *im, const OnnxAttributes *attributes, const Names *names,
                    Ref defaults);

// ---- unsupported.c ----

void refuse_unsupported(Importer *im);  // fails if any node calls something that is not defined

#endif
