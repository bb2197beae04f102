// Relax's values, types and modules.
#ifndef RELAXC_IR_RELAX_RELAX_H
#define RELAXC_IR_RELAX_RELAX_H

#include "ir/arith/arith.h"

// ---- Types (type.c). ----

Ref any_type(Ctx *c);
Ref prim_type(Ctx *c, DType dtype);
Ref shape_type(Ctx *c, Ref dims);
Ref shape_type_ranked(Ctx *c, int rank);  // -1: unknown
Ref tensor_type(Ctx *c, DType dtype, Ref dims);
Ref tensor_type_ranked(Ctx *c, DType dtype, int rank);
Ref tuple_type(Ctx *c, int n, const Ref *fields);
Ref func_type(Ctx *c, Ref params, Ref result, bool pure);

// The type of an atom, a function or a kernel. A global is an opaque callable here; infer() knows
// better.
Ref type_of(Ctx *c, Ref e);
// These take a buffer, an atom or a type.
Ref dims_of(Ref e);  // the list of a tensor's or a shape's dimensions; NULL if unknown
int rank_of(Ref e);  // -1 if unknown
DType dtype_of(Ref e);
bool is_tensor(Ref e);
bool is_single_number(Ref e);  // whether it is a constant of one element
bool is_static(Ref dims);      // false for NULL
int64_t element_count(Ctx *c, Ref static_dims);
Ref byte_size(Ctx *c, Ref tensor);  // simplified

// Is every value of type `actual` also of type `expected`? NO means that none is.
Verdict fits(Ctx *c, Ref actual, Ref expected);
// For each symbol that stands alone in `pattern` (a type, buffer or list of them) and is not yet in
// `solved`, records what stands in its place in `actual`. Give substitute() a copy of the result.
void solve_symbols(Ctx *c, Ref pattern, Ref actual, Map *solved);
// The symbols that stand alone in a type, a buffer, a variable or a list of them: those that it can
// define.
Ref definable_symbols(Ctx *c, Ref e);
// Forgets the shapes that mention a variable of the set `gone`.
Ref forget_shapes(Ctx *c, Ref type, const Map *gone);
Ref common_type(Ctx *c, Ref a, Ref b);  // the most precise type that covers both

// ---- Values (value.c). ----

// What may be an operand: anything but a call, item, match_cast, branch or function.
bool is_atom(Ref e);
Ref tuple(Ctx *c, int n, const Ref *fields);
#define TUPLE(c, ...) tuple(c, REFS(__VA_ARGS__))
Ref item(Ctx *c, Ref tuple, int field);
Ref shape_value(Ctx *c, Ref dims);
Ref global(Ctx *c, const char *name);
Ref call(Ctx *c, Ref callee, Ref args);
Ref match_cast(Ctx *c, Ref value, Ref type);

// Borrows `data`, which must last as long as the context, unless it is small enough to copy.
Ref constant(Ctx *c, DType dtype, Ref dims, const void *data);
Ref constant_copy(Ctx *c, DType dtype, Ref dims, const void *data);
Ref constant_of(Ctx *c, DType dtype, Ref dims, Ref literals);
Ref scalar_constant(Ctx *c, DType dtype, double value);
Ref constant_element(Ctx *c, Ref constant, int64_t at);  // as a literal

// Attributes of a function or a kernel. The public ones have a "global_symbol".
Ref attrs_of(Ref function);
Ref attr(Ref function, const char *key);  // NULL if absent
bool has_flag(Ref function, const char *key);
Ref with_attr(Ctx *c, Ref function, const char *key, Ref value);  // a NULL value removes it
bool is_public(Ref function);
// Whether a function is, or is part of, what another back end runs.
static inline bool is_offloaded(Ref func) {
  return attr(func, "Composite") || attr(func, "Codegen");
}
// Whether a function is a unit that fusion or a back end has made, which passes leave whole.
static inline bool is_region(Ref func) { return has_flag(func, "Primitive") || is_offloaded(func); }
static inline Ref bound_var(Ref binding) { return binding->kid[BIND_VAR]; }
static inline Ref bound_value(Ref binding) { return binding->kid[BIND_VALUE]; }
static inline Ref bindings_of(Ref func) { return func->kid[FUNC_BODY]->kid[SEQ_BINDINGS]; }
static inline Ref result_of(Ref func) { return func->kid[FUNC_BODY]->kid[SEQ_RESULT]; }

// A private function with this attribute takes nothing and returns a tuple of tensors with fixed
// shapes. The driver runs it once, at build time; the emitter treats its results as weights.
#define RUN_ONCE "relaxc.run_once"

// ---- A module under change (module.c). Its functions are FUNC, KERNEL or EXTERN nodes. ----

typedef struct {
  Ctx *c;
  Ref attrs, infos;
  Refs names;      // in order of arrival; those of removed functions stay
  Map functions;   // by name
  Map by_hash;     // for mod_share(): the functions that have each structural hash
  Map suffixes;    // for mod_add(): hint -> the last number put after it
  Map precedents;  // for emit_reusing(): the kernels of earlier calls
  bool for_gpu;    // whether operators are being given the kernels of ops/parallel.h
} Mod;

Mod *mod_open(Ctx *c, Ref module);  // NULL opens an empty one
Ref mod_close(Mod *m);
// `name` is a string or a global.
Ref mod_get(const Mod *m, Ref name);           // NULL if absent
void mod_set(Mod *m, Ref name, Ref function);  // a NULL function removes it
// Adds under `hint`, or `hint1`, `hint2`... if that is taken, and gives the global.
Ref mod_add(Mod *m, const char *hint, Ref function);
// The same, but gives an equal function's global if one was added this way before.
Ref mod_share(Mod *m, const char *hint, Ref function);
// Removes the private functions that no public one reaches.
void mod_prune(Mod *m);
// Removes from `after` the private functions that a pass has left without users. Those that had
// none `before` stay.
Ref drop_orphans(Ctx *c, Ref before, Ref after);

// ---- Checking (infer.c, verify.c). ----

// The type of anything that may be bound. Fails if the value is ill-typed.
Ref infer(Mod *m, Ref value);
// The type of a SEQ's result as seen from outside. `defined` is the set of symbols in scope there.
Ref seq_type(Mod *m, Ref seq, const Map *defined);
Ref branch_type(Mod *m, Ref branch, const Map *defined);
// Checks arguments (atoms or types) against parameters (variables, buffers or types), and gives the
// type `result` in the caller's symbols.
Ref apply_signature(Ctx *c, const char *callee, Ref params, Ref args, Ref result);
bool is_pure(Mod *m, Ref value);
// Fails, at the offending place, unless the module is well formed.
void verify(Ctx *c, Ref module);

#endif
