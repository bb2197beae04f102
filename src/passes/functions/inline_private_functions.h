// Inlining one call.
#ifndef RELAXC_PASSES_FUNCTIONS_INLINE_PRIVATE_FUNCTIONS_H
#define RELAXC_PASSES_FUNCTIONS_INLINE_PRIVATE_FUNCTIONS_H

#include "ir/relax/builder.h"

// For a BindingHook: emits the body of `func`, whose bindings keep the blocks that they had, as in
// TVM. Gives what replaces the binding's variable.
Ref emit_in_own_blocks(Builder *b, Ref binding, Ref func, Ref args);

#endif
