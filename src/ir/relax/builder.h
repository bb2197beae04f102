// Building Relax functions binding by binding, and rewriting them the same way.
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

// Called for each binding, nested ones first, with c->pos and b->dataflow set from it. `value` is
// the binding's value with earlier replacements made. The hook may emit, and returns the value to
// bind; an atom other than `value` replaces the variable with no binding, and NULL drops it.
typedef Ref (*BindingHook)(Builder *b, Ref binding, Ref value, void *arg);
Ref rewrite_function(Mod *m, Ref func, BindingHook hook, void *arg);
// Emits the bindings of `seq` into `b` through the hook (which may be NULL); gives its result.
Ref rewrite_seq(Builder *b, Ref seq, BindingHook hook, void *arg);
// What an old variable, or an expression of them, has become.
Ref renamed(Builder *b, Ref e);
// From here to the end of this builder's scope, renamed() gives `dim` for `symbol`.
void replace_symbol(Builder *b, Ref symbol, Ref dim);
// Emits a copy of a function's body in place of a call to it; gives its result.
Ref emit_inlined(Builder *b, Ref func, Ref args);

// Replaces each Relax function by what `fn` gives for it. Functions added meanwhile are left alone.
Ref map_functions(Ctx *c, Ref module, Ref (*fn)(Mod *m, Ref name, Ref func, void *arg), void *arg);
// rewrite_function() on each Relax function.
Ref rewrite_module(Ctx *c, Ref module, BindingHook hook, void *arg);

// Counts, for each variable, its uses as an operand or a result anywhere within `e`.
void count_uses(Ctx *c, Ref e, Map *counts);
// Drops the pure bindings that nothing needs, in nested scopes too.
Ref drop_dead_bindings(Mod *m, Ref func);

#endif
