// The operator record, and calls to operators.
#ifndef RELAXC_IR_OP_OP_H
#define RELAXC_IR_OP_OP_H

#include "ir/relax/builder.h"

typedef struct Call Call;
typedef struct Backward Backward;

enum {
  IMPURE = 1,
  MUTATES = 2,  // may write to an operand, even if it counts as pure
  ALIASES = 4,  // the result may share memory with an operand
  MOVES = 8,    // only moves or converts elements, so narrow floats are not widened for it
  // Each element of the result depends on one element of each (broadcast) operand. A `scalar` row
  // has this without saying so.
  ELEMENTWISE = 16,
};

// What must change in a call if the axes of its first tensor are put in another order, so that its
// result has that order too. passes/graph/reorder.c finds the parameters by their names.
typedef enum {
  FIXED_ORDER = 0,  // it cannot be done, or the operator is elementwise and nothing changes
  BY_AXES,          // "axis", "axes" and "channel_axis" name axes
  DROPS_AXES,       // likewise, and the result lacks those axes unless "keepdims" is set
  INDEXED,          // like BY_AXES, and the other tensors must take the same order
  PER_AXIS,         // "pad_width", "offsets", "shape" and "repeats" have items for each axis
  BY_LAYOUT,        // the letters of "layout" or "data_layout", and of "out_layout", name the axes
} Reordering;

// One row per operator. A call is defined by one of `scalar`, `lower`, `expand` and `builtin`,
// and its type follows from that definition. Only a builtin must have `infer`; another row has it
// to say less than its definition knows, or to say something when ranks are unknown.
typedef struct Op {
  const char *name;  // after `R.`
  // Python's parameter list, with each annotated by a name from `param_kinds` in signature.c.
  const char *signature;
  const char *scalar;     // a formula over the parameters, applied element by element
  Ref (*lower)(Call *);   // TensorIR (see define.h); gives a buffer or a tuple of them
  Ref (*expand)(Call *);  // other operators, emitted into call->b; gives the result
  const char *builtin;    // a function of the runtime, or "" if back ends know the operator
  Ref (*infer)(Call *);   // gives the type, or NULL to leave it to the definition
  int flags;
  Reordering order;
  // Brings the arguments of a new call to the form that TVM gives them, with set_arg(), so that two
  // spellings of one call are equal. The operands' types have not been checked yet.
  void (*complete)(Call *);
  // A row may have both `lower` and `expand`. Then this picks the calls that are expanded.
  bool (*expands)(const Call *);
  // Emits the gradient for one operand: see ops/gradient/gradient.h. A row without this gets its
  // gradient from `scalar` or `expand`.
  Ref (*gradient)(Call *, const Backward *);
} Op;
typedef struct {
  const Op *rows;
  int n;
} OpTable;

typedef enum {
  // Operands.
  P_TENSOR,
  P_TENSORS,  // a tuple of tensors
  P_SHAPE,
  P_PRIM,   // a scalar expression
  P_PRIMS,  // a tuple of them
  P_TUPLE,  // a literal tuple of anything; a lone value stands for a tuple of one
  P_VALUE,  // anything
  // Attributes.
  P_INT,
  P_INTS,  // a list, as are the other plurals; a lone value stands for a list
  P_AXIS,  // within the rank of the first tensor
  P_AXES,
  P_FLOAT,
  P_FLOATS,
  P_BOOL,
  P_STR,
  P_DTYPE,  // None and "void" become NONE
  P_TYPES,
  P_ATTR,  // anything
  N_PARAM_KINDS
} ParamKind;

typedef struct {
  const char *name;
  ParamKind kind;
  bool (*accepts)(DType);  // for tensors: which element types; NULL for all
  int size;                // a tensor's rank or a list's length; -1 for any
  const char *layout;      // `tensor[NAME]`: the parameter whose letters name the tensor's axes
  bool padding;            // a list that may be given at half its length
  bool optional;           // None is allowed
  bool variadic;           // `*args`: the call holds a tuple
  Ref fallback;            // the default; NULL if there is none
} Param;
typedef struct {
  int n;
  Param *params;
} Signature;
static inline bool is_operand(const Param *param) {
  static const bool operands[N_PARAM_KINDS] = {
      [P_TENSOR] = true, [P_TENSORS] = true, [P_SHAPE] = true, [P_PRIM] = true,
      [P_PRIMS] = true,  [P_TUPLE] = true,   [P_VALUE] = true};
  return operands[param->kind];
}

// Gives a new context its IR tables. `tables` ends with NULL.
void ir_init(Ctx *c, const OpTable *const *tables);
const Op *find_op(Ctx *c, const char *name);  // NULL if there is none
const OpTable *const *op_tables(Ctx *c);
const Signature *signature_of(Ctx *c, const Op *op);
const Signature *parse_signature(Ctx *c, const char *text);  // cached by the address of `text`

// Binds arguments as Python does and brings each to its parameter's form. Gives one per parameter.
Ref bind_arguments(Ctx *c, const char *callee, const Signature *signature, int n, const Ref *args);
Ref KW(Ctx *c, const char *name, Ref value);                   // a keyword argument
int find_param(const Signature *signature, const char *name);  // -1 if there is none
const char *describe_param(const Param *param);
Ref call_op(Ctx *c, const char *name, int n, const Ref *args);
// The same from one argument for each parameter, as a call holds them.
Ref rebind_call(Ctx *c, const Op *op, Ref args);
#define CALL_OP(c, name, ...) call_op(c, name, REFS(__VA_ARGS__))

const Op *op_of(Ref e);  // NULL unless `e` is a call to an operator
bool is_call(Ref e, const char *op_name);
bool has_op_flag(Ref e, int flag);
Ref call_arg(Ctx *c, Ref call, const char *name);
Ref with_arg(Ctx *c, Ref call, const char *name, Ref value);
Ref with_operand(Ctx *c, Ref call, int at, Ref value);  // as it is: with_arg() converts and checks
static inline Ref operand(Ref call, int at) { return call->kid[CALL_ARGS]->kid[at]; }

// One call, as its operator's functions see it.
struct Call {
  Ctx *c;
  Mod *mod;
  const Op *op;
  const Signature *signature;
  Ref args;    // in `lower`, tensors are buffers; in it and `expand`, all dimensions are known
  Builder *b;  // for `expand`
  Refs body;   // what `lower` has written
  Refs checks;
  bool vague;  // set by a definition whose result's dimensions the type should not promise
};

Ref arg(const Call *k, const char *name);  // NONE for None
Ref input(const Call *k, int at);
void set_arg(Call *k, const char *name, Ref value);
bool has_arg(const Call *k, const char *name);     // the parameter exists and is not None
int64_t arg_int(const Call *k, const char *name);  // or bool
double arg_float(const Call *k, const char *name);
const char *arg_str(const Call *k, const char *name);
// The position of a string argument among `choices`, which are separated by '|'.
int arg_choice(const Call *k, const char *name, const char *choices);
DType arg_dtype(const Call *k, const char *name, DType fallback);
int arg_axis(const Call *k, const char *name);  // made non-negative
Ref arg_axes(const Call *k, const char *name);  // likewise; None gives all axes
int wrap_axis(const Call *k, int64_t axis, int rank);
// Fails with the operator's name in front.
_Noreturn void refuse(const Call *k, const char *fmt, ...) PRINTF(2);
// A condition on dimensions: refused if provably false, checked at run time unless provably true.
void require(Call *k, Ref cond, const char *fmt, ...) PRINTF(3);
void require_equal(Call *k, Ref a, Ref b, const char *what);
void require_same_dtype(const Call *k, Ref a, Ref b);

// The type of an operator call (derive_type.c).
Ref infer_op(Mod *m, Ref call);
bool is_expandable(Mod *m, Ref call);  // whether its definition is in other operators
// Emits one step of an operator's definition and gives the value that replaces the call: a call_tir
// of a new kernel, or the result of the expansion, which may use further operators. A builtin comes
// back as it is.
Ref emit_definition(Builder *b, Ref call);
// The same for an operator that has an expansion. One such as dropout's gives an operand itself,
// which is then copied unless `may_share`: that is right only if nothing writes to either.
Ref emit_expansion(Builder *b, Ref call, bool may_share);
Ref emit_copy(Builder *b, Ref tensor);  // whose dtype must be known
const char *kernel_name(const Op *op);  // its own, without the namespace
// Gives `make(b, call)`. If that is a call_tir for which nothing was emitted, later calls that
// differ only in their tensors, and not in those tensors' types, get the same kernel without
// `make`.
Ref emit_reusing(Builder *b, Ref call, Ref (*make)(Builder *, Ref));
// Emits a call_tir. The kernel is written in the caller's own symbols; the last
// `n_outputs` parameters are outputs and the others stand for `operands`.
Ref call_kernel(Builder *b, const char *name, Ref kernel, int n_outputs, Ref operands);

#endif
