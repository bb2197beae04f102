// Scalar and vector expressions, and the TensorIR statements made of them.
#ifndef RELAXC_IR_TIR_SCALAR_H
#define RELAXC_IR_TIR_SCALAR_H

#include "ir/core/node.h"

// MATH takes floats and BITS integers, and both give their operands' type.
typedef enum { MATH, BITS, SPECIAL, EFFECT } IntrinsicClass;
enum {
  NOT_IN_TVM = 1,  // so it prints as a call of an external function
  ROUNDS = 2,      // to a whole number, so an integer comes back as it is
  BITWISE = 4,     // one of C's operators, on vectors too
  BY_NAME = 8,     // its first operand is the name of what it calls
};

// Columns: id; name after `T.`; operand count (-1: any); class; libm's function; then other fields.
// clang-format off
#define INTRINSICS(X)                                                                              \
  X(EXP, "exp", 1, MATH, exp, ) X(EXP2, "exp2", 1, MATH, exp2, )                                   \
  X(EXPM1, "expm1", 1, MATH, expm1, .flags = NOT_IN_TVM) X(EXP10, "exp10", 1, MATH, rt_exp10, )    \
  X(LOG, "log", 1, MATH, log, ) X(LOG2, "log2", 1, MATH, log2, )                                   \
  X(LOG10, "log10", 1, MATH, log10, ) X(LOG1P, "log1p", 1, MATH, log1p, )                          \
  X(SQRT, "sqrt", 1, MATH, sqrt, ) X(RSQRT, "rsqrt", 1, MATH, rt_rsqrt, )                          \
  X(ERF, "erf", 1, MATH, erf, )                                                                    \
  X(SIGMOID, "sigmoid", 1, MATH, rt_sigmoid, )                                                     \
  X(SIN, "sin", 1, MATH, sin, ) X(COS, "cos", 1, MATH, cos, ) X(TAN, "tan", 1, MATH, tan, )        \
  X(ASIN, "asin", 1, MATH, asin, ) X(ACOS, "acos", 1, MATH, acos, )                                \
  X(ATAN, "atan", 1, MATH, atan, ) X(SINH, "sinh", 1, MATH, sinh, )                                \
  X(COSH, "cosh", 1, MATH, cosh, ) X(TANH, "tanh", 1, MATH, tanh, )                                \
  X(ASINH, "asinh", 1, MATH, asinh, ) X(ACOSH, "acosh", 1, MATH, acosh, )                          \
  X(ATANH, "atanh", 1, MATH, atanh, ) X(FABS, "fabs", 1, MATH, fabs, )                             \
  X(FLOOR, "floor", 1, MATH, floor, .flags = ROUNDS)                                               \
  X(CEIL, "ceil", 1, MATH, ceil, .flags = ROUNDS)                                                  \
  X(TRUNC, "trunc", 1, MATH, trunc, .flags = ROUNDS)                                               \
  X(ROUND, "round", 1, MATH, nearbyint, .flags = ROUNDS) /* ties to even */                        \
  X(NEARBYINT, "nearbyint", 1, MATH, nearbyint, .flags = ROUNDS)                                   \
  X(ATAN2, "atan2", 2, MATH, atan2, ) X(POW, "pow", 2, MATH, pow, )                                \
  X(FMOD, "fmod", 2, MATH, fmod, ) X(HYPOT, "hypot", 2, MATH, hypot, )                             \
  X(COPYSIGN, "copysign", 2, MATH, copysign, ) X(NEXTAFTER, "nextafter", 2, MATH, nextafter, )     \
  X(BIT_AND, "bitwise_and", 2, BITS, , .flags = BITWISE)                                           \
  X(BIT_OR, "bitwise_or", 2, BITS, , .flags = BITWISE)                                             \
  X(BIT_XOR, "bitwise_xor", 2, BITS, , .flags = BITWISE)                                           \
  X(BIT_NOT, "bitwise_not", 1, BITS, , .flags = BITWISE)                                           \
  X(SHIFT_LEFT, "shift_left", 2, BITS, , ) X(SHIFT_RIGHT, "shift_right", 2, BITS, , )              \
  X(POPCOUNT, "popcount", 1, BITS, , ) X(CLZ, "clz", 1, BITS, , )                                  \
  X(IPOW, "integer_pow", 2, BITS, , .flags = NOT_IN_TVM)                                           \
  /* (total, a, b): each lane of `total` plus the products of its share of the lanes of the */     \
  /* others. Their sum saturates if `total` has 16 bits; all else wraps. */                        \
  X(DOT, "dot", 3, SPECIAL, , .flags = NOT_IN_TVM)                                                 \
  X(ISNAN, "isnan", 1, SPECIAL, , )                                                                \
  X(REINTERPRET, "reinterpret", 1, SPECIAL, , )                                                    \
  X(LIKELY, "likely", 1, SPECIAL, , )                                                              \
  /* Its operand. But an element that is only padding may stay as it was in a donated tensor. */   \
  X(PADDING, "padding", 1, SPECIAL, , .flags = NOT_IN_TVM)                                         \
  /* (i, n): i, or an error unless 0 <= i < n */                                                   \
  X(CHECKED, "checked_index", 2, SPECIAL, , .flags = NOT_IN_TVM)                                   \
  /* (a, b): the bytes from one handle's address to the other's, as int64 */                       \
  X(DISTANCE, "address_distance", 2, SPECIAL, , .flags = NOT_IN_TVM)                               \
  /* (most): the instance's threads, or `most` if that is less; at least 1 */                      \
  X(THREADS, "thread_count", 1, SPECIAL, , .flags = NOT_IN_TVM)                                    \
  X(REDUCE_ADD, "reduce_add", 1, SPECIAL, , .flags = NOT_IN_TVM, .folds = K_ADD)                   \
  X(REDUCE_MUL, "reduce_mul", 1, SPECIAL, , .flags = NOT_IN_TVM, .folds = K_MUL)                   \
  X(REDUCE_MIN, "reduce_min", 1, SPECIAL, , .flags = NOT_IN_TVM, .folds = K_MIN)                   \
  X(REDUCE_MAX, "reduce_max", 1, SPECIAL, , .flags = NOT_IN_TVM, .folds = K_MAX)                   \
  /* Into the second-level cache, and into the first. The address need not be valid. */            \
  X(PREFETCH, "prefetch_address", 1, EFFECT, , .flags = NOT_IN_TVM)                                \
  X(PREFETCH_NEAR, "prefetch_near", 1, EFFECT, , .flags = NOT_IN_TVM)                              \
  X(CALL, "call_kernel", -1, EFFECT, , ) /* (global, scalars and handles...) */                    \
  X(CALL_EXTERN, "call_extern", -1, EFFECT, , .flags = BY_NAME)                                    \
  X(CALL_PURE_EXTERN, "call_pure_extern", -1, EFFECT, , .flags = BY_NAME)                          \
  X(CALL_PACKED, "call_packed", -1, EFFECT, , .flags = BY_NAME)                                    \
  X(SYNC, "tvm_storage_sync", 1, EFFECT, , )

#define AS_INTRINSIC(id, ...) I_##id,
typedef enum { INTRINSICS(AS_INTRINSIC) N_INTRINSICS } Intrinsic;
// clang-format on

typedef struct {
  const char *name;
  int arity;
  IntrinsicClass class;
  const char *libm;
  int flags;
  Kind folds;  // what it combines the lanes of a vector with; K_NONE for the others
} IntrinsicInfo;
extern const IntrinsicInfo intrinsic_info[N_INTRINSICS];
int find_intrinsic(const char *name);  // -1 if there is none

// How a binary kind is written: as an operator ("//") or, where it has none, a function ("min").
const char *binary_spelling(Kind kind);
Kind find_binary(const char *spelling);  // K_NONE if there is none

// ---- Literals. ----

Ref int_of(Ctx *c, DType dtype, int64_t value);   // wraps to the type
Ref float_of(Ctx *c, DType dtype, double value);  // rounds to the type
Ref i64(Ctx *c, int64_t value);
Ref f64(Ctx *c, double value);
Ref boolean(Ctx *c, bool value);
Ref number(Ctx *c, DType dtype, double value);  // of any type, vectors included
Ref lowest(Ctx *c, DType dtype);                // minus infinity, for floats that have it
Ref highest(Ctx *c, DType dtype);
static inline bool is_int(Ref e, int64_t value) { return e->kind == K_INT && e->i == value; }
static inline bool is_literal(Ref e) { return e->kind == K_INT || e->kind == K_FLOAT; }
double number_of(Ref literal);

// ---- Exact constructors: they check types and build just what is asked. ----

Ref binary(Ctx *c, Kind kind, Ref a, Ref b);
Ref select_of(Ctx *c, bool lazy, Ref cond, Ref then, Ref otherwise);
Ref ramp(Ctx *c, Ref base, Ref stride, int lanes);
Ref broadcast(Ctx *c, Ref value, int lanes);  // one lane gives `value`
// The type is the operands' unless the intrinsic says otherwise; see intrinsic_as.
Ref intrinsic(Ctx *c, Intrinsic id, int n, const Ref *args);
#define INTRIN(c, id, ...) intrinsic(c, id, REFS(__VA_ARGS__))
Ref intrinsic_as(Ctx *c, Intrinsic id, DType dtype, int n, const Ref *args);
Ref load(Ctx *c, Ref buffer, Ref indices);
Ref load_masked(Ctx *c, Ref buffer, Ref indices, Ref mask);
Ref address(Ctx *c, Ref buffer, Ref indices);
// Fails unless the constructor of this node would take its children, and give its type.
void check_scalar_type(Ctx *c, Ref e);

// ---- Convenient constructors: they promote operands and fold what is obvious. ----

Ref cast(Ctx *c, DType dtype, Ref value);
void promote(Ctx *c, Ref *a, Ref *b);  // to one type, by TVM's rules
Ref arith(Ctx *c, Kind kind, Ref a, Ref b);
Ref add(Ctx *c, Ref a, Ref b);
Ref sub(Ctx *c, Ref a, Ref b);
Ref mul(Ctx *c, Ref a, Ref b);
Ref floordiv(Ctx *c, Ref a, Ref b);
Ref floormod(Ctx *c, Ref a, Ref b);
Ref ceildiv(Ctx *c, Ref a, Ref b);
Ref min_of(Ctx *c, Ref a, Ref b);
Ref max_of(Ctx *c, Ref a, Ref b);
Ref both(Ctx *c, Ref a, Ref b);
Ref either(Ctx *c, Ref a, Ref b);
Ref negate(Ctx *c, Ref cond);
Ref choose(Ctx *c, Ref cond, Ref then, Ref otherwise);        // both arms may be evaluated
Ref if_then_else(Ctx *c, Ref cond, Ref then, Ref otherwise);  // only the chosen one is
Ref product(Ctx *c, Ref factors);                             // of a list; 1 if it is empty
// Row-major position of `indices` within `shape`, and back.
Ref ravel(Ctx *c, Ref shape, Ref indices);
Ref unravel(Ctx *c, Ref shape, Ref position);
// The position of an element from the start of its buffer's data, strides and offset included.
Ref flat_index(Ctx *c, Ref buffer, Ref indices);

// An expression written in Python (formula.c). An argument goes by the last word of its C spelling,
// as in EXPR(c, "min(step * size, extent - size)", step, size, p->extent); up to three may go by
// position, from `$0` on. `a[i, j]` loads from a buffer, and a bare number takes the type of what
// it meets. It knows the operators, `a if c else b` (lazy), select, min, max, abs, truncdiv,
// truncmod, isinf, the intrinsics, `float32(x)` and its kin, `cast(x, like)`, `lowest(like)`,
// `highest(like)`, inf and nan. `text` must be a literal.
#define EXPR(c, text, ...) spelled_formula(c, text, #__VA_ARGS__, REFS(__VA_ARGS__))
Ref spelled_formula(Ctx *c, const char *text, const char *spelling, int n, const Ref *args);
Ref formula(Ctx *c, const char *text, const char *const *names, int n, const Ref *args);

// ---- Statements. ----

Ref store(Ctx *c, Ref buffer, Ref indices, Ref value);
Ref loop(Ctx *c, LoopKind kind, Ref var, Ref extent, Ref body);  // from 0, in steps of 1
Ref when(Ctx *c, Ref cond, Ref body);
Ref let(Ctx *c, Ref var, Ref value);
Ref allocate(Ctx *c, AllocKind kind, Ref buffer);
Ref assertion(Ctx *c, Ref cond, const char *message);
Ref new_kernel(Ctx *c, Ref params, Ref attrs, Ref body);

#endif
