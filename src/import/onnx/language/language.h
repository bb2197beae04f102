// The language that ONNX operators are defined in: a part of Python, run while importing.
// docs/internals/onnx-definitions.md describes it, and ../defs holds the definitions.
#ifndef RELAXC_IMPORT_ONNX_LANGUAGE_H
#define RELAXC_IMPORT_ONNX_LANGUAGE_H

#include "import/onnx/import.h"
#include "syntax/syntax.h"

typedef struct Use Use;

// A `def`: one version of an operator, or a helper.
typedef struct Definition {
  const char *name;  // an operator's follows its domain and a dot, unless that is the standard one
  int since;         // the first operator set with this meaning; 0 for a helper
  const Source *source;
  const Syntax *params, *body;
  Ref (*builtin)(Use *);           // runs in place of the body
  const Use *enclosing;            // whose variables a nested function sees
  const struct Definition *older;  // the operator's previous version
} Definition;

typedef struct {
  const char *name;
  Ref value;
} Local;

// One call of a definition: its arguments, and then its local variables.
struct Use {
  Ctx *c;
  Importer *im;
  const Definition *definition;
  VEC(Local) locals;
  int n_outputs;
  const Use *caller;  // NULL for a node of the model
  size_t offset;      // of the expression that is running
};

// ---- Finding and calling (definitions.c). ----

// cmake/embed.cmake writes the table, which ends with a NULL path.
typedef struct {
  Source source;
  const char *names;  // of its functions, separated by spaces
} DefinitionFile;
extern const DefinitionFile onnx_definition_files[];

enum { LATEST_OPSET = 29 };
const Definition *find_definition(Importer *im, Ref name, int64_t version);  // NULL if none
// `args` is a list and `keywords` a dict. Several outputs come as a list.
Ref import_operator(Importer *im, const Definition *op, Ref args, Ref keywords, int n_outputs);
Ref call_definition(const Use *caller, const Definition *callee, Ref args, Ref keywords);
void set_local(Use *u, const char *name, Ref value);
Ref find_local(const Use *u, const char *name);  // NULL if there is none

const char *operator_name(const Use *u);  // of the innermost one that is being imported
// Fails with the file and line of each call that led here.
_Noreturn void fail_with_stack(const Use *u, const char *message);

// ---- Running (evaluate.c). ----

Ref evaluate(Use *u, const Syntax *e);
Ref run_body(Use *u);
Ref function_value(Importer *im, Callee callee);
Ref call_function_value(const Use *u, Ref function, Ref args);

// ---- Python's operators on values (operators.c). ----

Ref as_condition(Ctx *c, Ref value);  // a literal if it is known while importing
Ref binary_on_values(const Use *u, const char *spelling, Ref a, Ref b);  // not `and` and `or`
Ref unary_on_value(const Use *u, const char *spelling, Ref value);
_Noreturn void fail_expecting(const Use *u, const char *wanted, Ref value);

// ---- The functions that definitions mark with @builtin. ----

typedef struct {
  const char *name;
  Ref (*run)(Use *);
} Builtin;
// Each ends with a NULL name.
extern const Builtin onnx_builtins[], onnx_control_builtins[], onnx_edge_builtins[],
    onnx_tree_builtins[];

// Each gives an argument, and fails unless it is of that sort.
Ref given(const Use *u, const char *name);
Ref given_tensor(const Use *u, const char *name);  // whose dimensions are known
Ref given_list(const Use *u, const char *name);
int64_t given_int(const Use *u, const char *name);
const char *given_string(const Use *u, const char *name);

#endif
