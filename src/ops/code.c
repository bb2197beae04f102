#include "ops/code.h"

static void open_statement(Code *code, Ref head) {
  PUSH(code->c, &code->open, ((OpenStatement){head, code->body}));
  code->body = (Refs){0};
}

Ref code_for(Code *code, Ref extent) {
  Ref var = new_sym(code->c, "j", I64);
  open_statement(code, loop(code->c, SERIAL, var, extent, empty_list(code->c)));
  return var;
}

Ref code_grid(Code *code, Ref extents) {
  Refs vars = {0};
  EACH (extent, extents) PUSH(code->c, &vars, code_for(code, extent));
  return list_of(code->c, &vars);
}

void code_while(Code *code, Ref cond) {
  open_statement(code, NODE(code->c, K_WHILE, 0, cond, empty_list(code->c)));
}

void code_if(Code *code, Ref cond) {
  open_statement(code, NODE(code->c, K_IF, 0, cond, empty_list(code->c), empty_list(code->c)));
}

void code_end(Code *code) {
  const OpenStatement open = code->open.at[--code->open.n];
  const Kind kind = open.head->kind;
  const int slot = kind == K_FOR ? FOR_BODY : kind == K_IF ? IF_THEN : WHILE_BODY;
  Ref whole = with_kid(code->c, open.head, slot, list_of(code->c, &code->body));
  code->body = open.outer;
  PUSH(code->c, &code->body, whole);
}

Ref code_variable(Code *code, const char *name, Ref initial) {
  Ctx *c = code->c;
  Ref cell = new_buffer(c, name, initial->dtype, INTS(c, 1), "local");
  Ref place = load(c, cell, INTS(c, 0));
  PUSH(c, &code->body, allocate(c, ALLOC_PLAIN, cell));
  code_set(code, place, initial);
  return place;
}

void code_set(Code *code, Ref place, Ref value) {
  Ctx *c = code->c;
  value = cast(c, place->dtype, value);
  PUSH(c, &code->body, store(c, place->kid[LOAD_BUFFER], place->kid[LOAD_INDICES], value));
}

void code_increment(Code *code, Ref place) {
  code_set(code, place, EXPR(code->c, "$0 + 1", place));
}

Ref code_let(Code *code, const char *name, Ref value) {
  Ref var = new_var(code->c, name, prim_type(code->c, value->dtype));  // no size: may be negative
  PUSH(code->c, &code->body, let(code->c, var, value));
  return var;
}

void yield_code(Stage *s, Code *code) {
  while (code->open.n) code_end(code);
  yield_statements(s, list_of(code->c, &code->body));
}
