// A whole program: its functions, its weights, and the writing of lines and names.
#include <ctype.h>

#include "emit/writer.h"

enum { WEIGHT_ALIGNMENT = 64, LONGEST_NAME = 48 };

const char *c_bytes(Ctx *c, Bytes bytes) {
  Text out = {0};
  put(c, &out, "\"");
  for (size_t i = 0; i < bytes.size; i++) {
    const unsigned char byte = bytes.data[i];
    put(c, &out, byte < ' ' || byte > '~' || strchr("\"\\?", byte) ? "\\%03o" : "%c", byte);
    if (byte == '\n') put(c, &out, "\"\n\"");
  }
  put(c, &out, "\"");
  return text_of(&out);
}

const char *c_string(Ctx *c, const char *text) { return c_bytes(c, (Bytes){text, strlen(text)}); }

const char *c_identifier(Ctx *c, const char *text) {
  char *name = (char *)format(c, "%s%s", *text && !isdigit((unsigned char)*text) ? "" : "_", text);
  for (char *at = name; *at; at++)
    if ((unsigned char)*at > 127 || !isalnum((unsigned char)*at)) *at = '_';
  return name;
}

void line(Writer *w, const char *fmt, ...) {
  w->indent -= fmt[0] == '}';
  put(w->c, &w->out, "%*s", 2 * w->indent, "");
  va_list args;
  va_start(args, fmt);
  put_va(w->c, &w->out, fmt, args);
  va_end(args);
  put(w->c, &w->out, "\n");
  w->indent += ends_with(fmt, "{");
}

// The prefix and the number keep it clear of every keyword, macro and other name.
const char *new_name(Writer *w, const char *hint) {
  return format(w->c, "v%d_%.*s", w->serial++, LONGEST_NAME / 2, c_identifier(w->c, hint));
}

const char *name_variable(Writer *w, Ref variable) {
  return map_put(w->c, &w->names, variable, new_name(w, name_of(variable)));
}

const char *function_symbol(Emitter *e, Ref name) {
  Ctx *c = e->c;
  if (name->kind == K_GLOBAL) name = name->kid[GLOBAL_NAME];
  const char *symbol = map_get(&e->symbols, name);
  if (symbol) return symbol;
  PUSH(c, &e->pending, name);
  symbol = format(c, "f%d_%.*s", e->pending.n, LONGEST_NAME, c_identifier(c, str_of(name)));
  return map_put(c, &e->symbols, name, symbol);
}

int64_t weight_offset(Emitter *e, Ref weight) {
  Ctx *c = e->c;
  Program *p = &e->program;
  if (map_int(&e->weight_offsets, weight)) return map_int(&e->weight_offsets, weight) - 1;
  Weight entry = {.offset = p->weight_bytes, .constant = weight};
  Ref type = weight;
  if (weight->kind == K_ITEM) {
    Ref callee = weight->kid[ITEM_TUPLE]->kid[CALL_CALLEE];
    entry = (Weight){
        .offset = p->weight_bytes, .function = callee->kid[GLOBAL_NAME], .field = (int)weight->i};
    type = infer(e->mod, weight);
  }
  if (!is_tensor(type) || !is_static(dims_of(type)))
    fail(c, "a function marked %s must return tensors of fixed shapes", RUN_ONCE);
  entry.size = byte_size(c, type)->i;
  PUSH(c, &p->weights, entry);
  p->weight_bytes += (entry.size + WEIGHT_ALIGNMENT - 1) / WEIGHT_ALIGNMENT * WEIGHT_ALIGNMENT;
  map_put_int(c, &e->weight_offsets, weight, entry.offset + 1);
  return entry.offset;
}

Program emit_program(Ctx *c, Ref module, const Target *target) {
  Emitter e = {.c = c, .mod = mod_open(c, module), .target = target};
  for (int i = 0; i < e.mod->names.n; i++) {
    Ref name = e.mod->names.at[i], function = mod_get(e.mod, name);
    if (function->kind == K_FUNC && is_public(function))
      PUSH(c, &e.program.entries,
           ((Emitted){.name = str_of(name), .symbol = function_symbol(&e, name)}));
  }
  Text declarations = {0}, definitions = {0};
  for (int i = 0; i < e.pending.n; i++) {
    Ref name = e.pending.at[i];
    const char *symbol = function_symbol(&e, name);
    put(c, &declarations,
        "static int %s(rt_thread *, const rx_value *, const rx_value *, rx_value *);\n"
        "__attribute__((unused)) static const rt_code %s_code = {%s, %d};\n",
        symbol, symbol, symbol, mod_get(e.mod, name)->kid[FUNC_PARAMS]->n);
    write_function(&e, &definitions, name);
  }
  e.program.host = format(c, "%s%s", text_of(&declarations), text_of(&definitions));
  e.program.prototypes = format(c, "%s%s", text_of(&e.types), text_of(&e.prototypes));
  e.program.helpers = text_of(&e.helpers);
  return e.program;
}
