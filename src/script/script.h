// TVMScript in and out.
#ifndef RELAXC_SCRIPT_SCRIPT_H
#define RELAXC_SCRIPT_SCRIPT_H

#include "ir/op/op.h"
#include "syntax/syntax.h"

// Python values are attribute nodes here: None, i64, f64, boolean, a string, a list, a dict, a
// constant. A device, such as `tvm.cpu(0)`, is the dict {"device_type": 1, "index": 0}, and a
// target is a dict with a "kind".

typedef struct {
  const char *module;  // which module of the file; NULL if there is just one
  Ref captured;        // a dict of the Python values that the script may name; may be NULL
  Ref outer;           // a module of the functions that captured globals name; may be NULL
  Ref answers;         // see below; NULL if there is no Python to ask
} ReadOptions;

// Gives a MODULE, verified unless the script opts out. `options` may be NULL.
//
// Only Python can make the kernel of an `R.emit_te`. The nth that is read takes the nth of
// `answers`. If there are too few, this gives a question instead: a list of the positional
// arguments and a dict of the others. The caller then reads again, with one more answer: a list of
// the question, a name, a kernel, and a call_tir of it in the question's variables.
Ref read_script(Ctx *c, const Source *source, const ReadOptions *options);
// The constant arguments of a Python call, as a list in which keywords are as KW() makes them.
// `captured` is as in ReadOptions.
Ref read_arguments(Ctx *c, const Source *source, const Syntax *call, Ref captured);
// An expression outside any function, in which `$0` is the first of `values`. Calls stay nested.
Ref read_expression_text(Ctx *c, const char *text, Ref values);
Ref numbered_values(Ctx *c, Ref values);  // as a dict for `captured`

// A function as a script of its own, a type or a value as an expression, or else a short form.
const char *print_node(Ctx *c, Ref e);
// Text that reads back as an equal module, in scratch memory.
const char *print_script(Ctx *c, Ref module);
// Writes that text to `path`, but with large constants in a safetensors file beside it.
void save_script(Ctx *c, Ref module, const char *path);

#endif
