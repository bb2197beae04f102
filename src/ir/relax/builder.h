// Building Relax functions binding by binding.
#ifndef RELAXC_IR_RELAX_BUILDER_H
#define RELAXC_IR_RELAX_BUILDER_H

#include "ir/relax/relax.h"

// What the builders of one function share.
typedef struct {
  Map values;   // variable -> the value bound to it
  Map symbols;  // the set of symbols in scope
  Map renamed;  // while rewriting: old variable -> what replaces it
  bool shaped;  // whether OP() passes its result through emit_shaped()
} Scope;

typedef struct Builder {
  Ctx *c;
  Mod *mod;
  Scope *scope;
  Refs bindings;
  Refs new_symbols;  // those that leave the scope with this builder
  bool dataflow;     // whether new bindings go into a dataflow block
} Builder;

Builder begin_function(Mod *m, Ref params);
// For an arm of a branch or a local function (whose `params` are then given; else NULL).
Builder begin_nested(Builder *outer, Ref params);
// Gives the SEQ. A dataflow variable that is used beyond its block becomes one of its outputs.
Ref end_seq(Builder *b, Ref result);
// Infers the result type and purity. `name` makes the function public; it may be NULL.
Ref end_function(Builder *b, Ref params, Ref result, const char *name);

// The types, as seen from `b`, of a value and of the result of a function with this body.
Ref infer_here(Builder *b, Ref value);
Ref body_type(Builder *b, Ref params, Ref body);
bool fits_dataflow(Mod *m, Ref value);  // whether a dataflow block may hold it

// Binds `value` to a new variable of the inferred type. `name` may be NULL.
Ref emit(Builder *b, Ref value, const char *name);
Ref emit_as(Builder *b, Ref var, Ref value, BindKind kind);  // checks nothing; gives `var`
Ref emit_atom(Builder *b, Ref value);                        // binds it only if it is no atom
Ref emit_item(Builder *b, Ref tuple, int field);             // sees through literal tuples
// The same tensor or shape (or tuple of them) with new symbols for dimensions that are not known.
Ref emit_shaped(Builder *b, Ref value);
// The value bound to a variable, through any aliases; anything else comes back as it is.
Ref value_of(const Builder *b, Ref e);

// Emits an operator call: `OP(b, "nn.softmax", x, KW(c, "axis", i64(c, 1)))`. As with every call
// that makes a variable, two of these must not be arguments of one C call.
#define OP(b, name, ...) emit_op(b, name, REFS(__VA_ARGS__))
Ref emit_op(Builder *b, const char *name, int n, const Ref *args);

// Trees that were made by hand nest calls and sequences (normalize.c). This emits the nested parts
// of a value, and gives what is left of it.
Ref emit_nested(Builder *b, Ref value);
Ref normalize_module(Ctx *c, Ref module);

// Counts, for each variable, its uses as an operand or a result anywhere within `e`.
void count_uses(Ctx *c, Ref e, Map *counts);
// Drops the bindings of a function or a SEQ that nothing needs, in nested scopes too, but for those
// that `must_stay`. A match_cast is needed if a symbol that it defines is.
typedef bool (*MustStay)(Mod *m, Ref binding, const void *arg);
Ref sweep_bindings(Mod *m, Ref e, MustStay must_stay, const void *arg);
// The sweep for readers of graphs, in which nothing is written in place and a cast only names
// dimensions: just the impure bindings must stay. Passes use remove_unused().
Ref drop_dead_bindings(Mod *m, Ref func);

#endif
