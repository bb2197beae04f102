// What the parts of the printer share.
#ifndef RELAXC_SCRIPT_PRINT_PRINTER_H
#define RELAXC_SCRIPT_PRINT_PRINTER_H

#include "script/script.h"
#include "script/spelling.h"

// The Python names of one function's variables, or of the module's functions.
typedef struct {
  Map of;        // node -> name, a string node
  Map taken;     // name -> 1 while it is in use
  Map suffixes;  // hint -> the last number put after it
  Refs stack;    // hint, name, ...: the innermost last
} Naming;

typedef struct {
  Ctx *c;
  Mod *mod;
  Text out;
  int indent;
  DType bare_int;     // the type that a plain integer has here
  bool in_signature;  // where a dimension's expression is quoted
  Naming variables, functions;
  Map loops;    // a loop's variable -> the loop
  Map scalars;  // the set of buffers that are written as mutable scalars
  Map uses;
  Refs type_vars, constants;
  Map constant_numbers;  // from 1
} Printer;

// ---- print.c ----

void print_text(Printer *p, const char *fmt, ...) PRINTF(2);
void begin_line(Printer *p);
const char *python_name_for(Printer *p, Ref variable);  // for its definition
const char *variable_name(Printer *p, Ref variable);
void release_names(Printer *p, int mark);  // `mark` is an earlier size of the stack
const char *function_name(Printer *p, Ref name);
// Prints the lines that name a function and give its attributes. `dialect` is 'R' or 'T'; `name`
// is NULL for a local function.
void print_function_attrs(Printer *p, char dialect, Ref name, Ref function);
void declare_symbols(Printer *p, Ref symbols);

// ---- data.c ----

void print_string(Printer *p, const char *text, size_t size);
void print_number(Printer *p, Ref literal);  // as Python would, without its type
void print_attribute(Printer *p, Ref e);
void print_constant(Printer *p, Ref constant);
// Defines `metadata`. With `path`, large constants go to that file instead.
void print_metadata(Printer *p, const char *path);
typedef void (*PrintOne)(Printer *, Ref);
void print_each(Printer *p, Ref items, PrintOne print);  // with commas between
void print_tuple(Printer *p, Ref items, PrintOne print);
void print_list(Printer *p, Ref items, PrintOne print);

// ---- scalar.c, kernel.c, relax.c ----

void print_scalar(Printer *p, Ref e);
void print_access(Printer *p, Ref buffer, Ref indices);
void print_range_end(Printer *p, Ref first, Ref extent);
void print_region(Printer *p, Ref region);
void print_kernel(Printer *p, Ref name, Ref kernel);
bool print_kernel_part(Printer *p, Ref e);  // a buffer, statement, axis or region; else false
Ref free_symbols(Ctx *c, Ref function);
void name_signature(Printer *p, Ref func);  // its symbols become TypeVars
void print_type(Printer *p, Ref type);
bool print_function_part(Printer *p, Ref e);  // false unless it is a binding, a body or a branch
void print_relax(Printer *p, Ref value);
void print_function(Printer *p, Ref name, const char *python_name, Ref func);

#endif
