// Writing statements in order, for the operators that stages cannot express: scans, sorts,
// scatters.
#ifndef RELAXC_OPS_CODE_H
#define RELAXC_OPS_CODE_H

#include "ops/axes.h"

typedef struct {
  Ref head;  // the loop or test, with its body still to come
  Refs outer;
} OpenStatement;
typedef struct {
  Ctx *c;
  Refs body;
  VEC(OpenStatement) open;
} Code;

// Each of these opens a body that lasts until code_end().
Ref code_for(Code *code, Ref extent);  // gives the variable
void code_while(Code *code, Ref cond);
void code_if(Code *code, Ref cond);
void code_end(Code *code);
// Opens one loop per extent and gives the list of variables.
Ref code_grid(Code *code, Ref extents);

// A place is a load: of an element, or of a mutable scalar that code_variable() gave.
Ref code_variable(Code *code, const char *name, Ref initial);
void code_set(Code *code, Ref place, Ref value);
void code_increment(Code *code, Ref place);
Ref code_let(Code *code, const char *name, Ref value);
// Ends all that is open and makes the statements the body of the stage.
void yield_code(Stage *s, Code *code);

#endif
