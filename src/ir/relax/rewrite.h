// Rewriting Relax functions binding by binding.
#ifndef RELAXC_IR_RELAX_REWRITE_H
#define RELAXC_IR_RELAX_REWRITE_H

#include "ir/relax/builder.h"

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

#endif
