// Every kind of node, and what each of its children may be.
#ifndef RELAXC_IR_CORE_KINDS_H
#define RELAXC_IR_CORE_KINDS_H

#include <stdint.h>

// Traits. Code asks for these, and never for a kind's place in the table.
enum {
  VARIADIC = 1 << 0,    // any number of children, all like its one slot
  PLAIN_DATA = 1 << 1,  // attributes, and parts of other nodes
  TYPE = 1 << 2,
  VARIABLE = 1 << 3,
  SCALAR = 1 << 4,
  RELAX = 1 << 5,      // a Relax expression that is no scalar
  ATOM = 1 << 6,       // may be an operand, if its parts may
  PLACED = 1 << 7,     // carries a source position, and so is never shared by interning
  STATEMENT = 1 << 8,  // of TensorIR
  BINARY = 1 << 9,     // a scalar of two children, LEFT and RIGHT
  COMPARE = 1 << 10,   // ... that gives a bool
  ORDERS = 1 << 11,    // ... by which of them is the smaller
  POLYNOMIAL = 1 << 12,
  DIVIDES = 1 << 13,
  ASSOCIATIVE = 1 << 14,
};

// What a slot takes: a node of one of some traits or of one kind, a list of such nodes, or NONE.
typedef uint64_t SlotRule;
#define A(kind) ((SlotRule)(K_##kind + 1) << 16)
#define ANY_NODE ((SlotRule)1 << 24)
#define LIST_OF(rule) ((SlotRule)(rule) << 32)
#define OR_NONE ((SlotRule)1 << 25)
#define DEFINES ((SlotRule)1 << 26)  // the variables that it holds
#define IGNORED ((SlotRule)1 << 27)  // by equality and hashing
#define VALUE (RELAX | SCALAR)
#define BODY LIST_OF(STATEMENT)

// Columns: kind; traits; then S(slot, rule) for each child.
// clang-format off
#define OPERATION(X, S, kind, traits) \
  X(kind, SCALAR | BINARY | (traits), S(kind##_LEFT, SCALAR) S(kind##_RIGHT, SCALAR))
#define STEP(X, kind, ...) X(kind, PLACED | STATEMENT, __VA_ARGS__)
#define KINDS(X, S)                                                                                \
  X(NONE, PLAIN_DATA | ATOM, )                                                                           \
  X(LIST, PLAIN_DATA | ATOM | VARIADIC, S(LIST_ITEMS, ANY_NODE))                                         \
  /* key, value, ...; keys are strings, in sorted order */                                         \
  X(DICT, PLAIN_DATA | ATOM | VARIADIC, S(DICT_PAIRS, ANY_NODE))                                         \
  X(STR, PLAIN_DATA | RELAX | ATOM, )   /* bytes */                                                      \
  X(DTYPE, PLAIN_DATA | RELAX | ATOM, ) /* dtype */                                                      \
  X(OP, RELAX | ATOM, )           /* op */                                                         \
  X(VDEVICE, PLAIN_DATA | ATOM, S(VDEVICE_TARGET, A(DICT)) S(VDEVICE_SCOPE, A(STR))) /* i: device id */  \
  X(INDEX_MAP, PLAIN_DATA | ATOM,                                                                        \
    S(INDEX_MAP_VARS, LIST_OF(A(SYM)) | DEFINES) S(INDEX_MAP_INDICES, LIST_OF(SCALAR)))            \
  /* Relax types. Where they have a rank, i is that, or -1. */                                     \
  X(ANY_TYPE, TYPE, )                                                                              \
  X(PRIM_TYPE, TYPE, )                                                                             \
  X(SHAPE_TYPE, TYPE, S(SHAPE_TYPE_DIMS, LIST_OF(SCALAR) | OR_NONE))                               \
  X(TENSOR_TYPE, TYPE,                                                                             \
    S(TENSOR_SHAPE, LIST_OF(SCALAR) | A(VAR) | OR_NONE) S(TENSOR_VDEVICE, A(VDEVICE) | OR_NONE))   \
  X(TUPLE_TYPE, TYPE | VARIADIC, S(TUPLE_TYPE_FIELDS, TYPE)) /* i: as in TUPLE */                  \
  X(FUNC_TYPE, TYPE, /* i: pure */                                                                 \
    S(FUNC_TYPE_PARAMS, LIST_OF(TYPE | VARIABLE) | OR_NONE) S(FUNC_TYPE_RESULT, TYPE))             \
  /* Variables; i is a serial number. A SYM is a scalar, in Relax and in TensorIR alike. */        \
  X(VAR, VARIABLE | RELAX | ATOM, S(VAR_NAME, A(STR) | IGNORED) S(VAR_TYPE, TYPE))                 \
  X(SYM, VARIABLE | SCALAR, S(SYM_NAME, A(STR) | IGNORED))                                         \
  X(BUFFER, VARIABLE,                                                                              \
    S(BUFFER_NAME, A(STR) | IGNORED) S(BUFFER_SHAPE, LIST_OF(SCALAR))                              \
    S(BUFFER_STRIDES, LIST_OF(SCALAR) | OR_NONE) S(BUFFER_OFFSET, SCALAR | OR_NONE)                \
    S(BUFFER_SCOPE, A(STR)))                                                                       \
  /* Scalar and vector expressions. DIV and MOD round integers toward zero. */                     \
  X(INT, SCALAR, )                                                                                 \
  X(FLOAT, SCALAR, )                                                                               \
  OPERATION(X, S, ADD, POLYNOMIAL | ASSOCIATIVE) OPERATION(X, S, SUB, POLYNOMIAL)                  \
  OPERATION(X, S, MUL, POLYNOMIAL | ASSOCIATIVE) OPERATION(X, S, DIV, DIVIDES)                     \
  OPERATION(X, S, MOD, DIVIDES) OPERATION(X, S, FLOORDIV, DIVIDES)                                 \
  OPERATION(X, S, FLOORMOD, DIVIDES)                                                               \
  OPERATION(X, S, MIN, ASSOCIATIVE) OPERATION(X, S, MAX, ASSOCIATIVE) /* NaN wins */               \
  OPERATION(X, S, EQ, COMPARE) OPERATION(X, S, NE, COMPARE)                                        \
  OPERATION(X, S, LT, COMPARE | ORDERS) OPERATION(X, S, LE, COMPARE | ORDERS)                      \
  OPERATION(X, S, GT, COMPARE | ORDERS) OPERATION(X, S, GE, COMPARE | ORDERS)                      \
  OPERATION(X, S, AND, ASSOCIATIVE) OPERATION(X, S, OR, ASSOCIATIVE)                               \
  X(NOT, SCALAR, S(NOT_VALUE, SCALAR))                                                             \
  X(CAST, SCALAR, S(CAST_VALUE, SCALAR))                                                           \
  X(SELECT, SCALAR, /* i: 1 if only one arm may run */                                             \
    S(SELECT_IF, SCALAR) S(SELECT_THEN, SCALAR) S(SELECT_ELSE, SCALAR))                            \
  X(RAMP, SCALAR, S(RAMP_BASE, SCALAR) S(RAMP_STRIDE, SCALAR))                                     \
  X(BROADCAST, SCALAR, S(BROADCAST_VALUE, SCALAR))                                                 \
  X(SHUFFLE, SCALAR, S(SHUFFLE_VECTORS, LIST_OF(SCALAR)) S(SHUFFLE_LANES, LIST_OF(SCALAR)))        \
  X(LOAD, SCALAR, /* lanes masked off read 0 */                                                    \
    S(LOAD_BUFFER, A(BUFFER)) S(LOAD_INDICES, LIST_OF(SCALAR)) S(LOAD_MASK, SCALAR | OR_NONE))     \
  X(ADDRESS, SCALAR, /* no indices: `A.data` */                                                    \
    S(ADDRESS_BUFFER, A(BUFFER)) S(ADDRESS_INDICES, LIST_OF(SCALAR) | OR_NONE))                    \
  X(INTRIN, SCALAR | VARIADIC, S(INTRIN_ARGS, VALUE | VARIABLE)) /* i: an Intrinsic */             \
  /* TensorIR statements. What one defines lasts to the end of the body that holds it. */          \
  STEP(X, STORE,                                                                                   \
    S(STORE_BUFFER, A(BUFFER)) S(STORE_INDICES, LIST_OF(SCALAR)) S(STORE_MASK, SCALAR | OR_NONE)   \
    S(STORE_VALUE, SCALAR))                                                                        \
  STEP(X, LET, S(LET_VALUE, SCALAR) S(LET_VAR, A(SYM) | DEFINES))                                  \
  STEP(X, ALLOC, /* i: an AllocKind */                                                             \
    S(ALLOC_BUFFER, A(BUFFER) | DEFINES) S(ALLOC_ATTRS, A(DICT)))                                  \
  STEP(X, VIEW, S(VIEW_SOURCE, SCALAR | A(REGION)) S(VIEW_BUFFER, A(BUFFER) | DEFINES))            \
  STEP(X, FOR, /* i: a LoopKind; runs while var < min + extent */                                  \
    S(FOR_MIN, SCALAR) S(FOR_EXTENT, SCALAR) S(FOR_STEP, SCALAR | OR_NONE)                         \
    S(FOR_VAR, A(SYM) | DEFINES) S(FOR_THREAD, A(STR) | OR_NONE) S(FOR_ATTRS, A(DICT))             \
    S(FOR_BODY, BODY))                                                                             \
  STEP(X, WHILE, S(WHILE_COND, SCALAR) S(WHILE_BODY, BODY))                                        \
  STEP(X, IF, S(IF_COND, SCALAR) S(IF_THEN, BODY) S(IF_ELSE, BODY))                                \
  STEP(X, BLOCK,                                                                                   \
    S(BLOCK_NAME, A(STR) | IGNORED) S(BLOCK_ITERS, LIST_OF(A(ITER)))                               \
    S(BLOCK_WHERE, SCALAR | OR_NONE) S(BLOCK_READS, LIST_OF(A(REGION)) | OR_NONE | IGNORED)        \
    S(BLOCK_WRITES, LIST_OF(A(REGION)) | OR_NONE | IGNORED) S(BLOCK_ATTRS, A(DICT))                \
    S(BLOCK_INIT, BODY | OR_NONE) S(BLOCK_BODY, BODY))                                             \
  X(ITER, 0, /* i: an IterKind */                                                                  \
    S(ITER_VALUE, SCALAR) S(ITER_MIN, SCALAR) S(ITER_EXTENT, SCALAR)                               \
    S(ITER_VAR, A(SYM) | DEFINES))                                                                 \
  X(REGION, 0,                                                                                     \
    S(REGION_BUFFER, A(BUFFER)) S(REGION_MINS, LIST_OF(SCALAR))                                    \
    S(REGION_EXTENTS, LIST_OF(SCALAR)))                                                            \
  STEP(X, EVAL, S(EVAL_VALUE, SCALAR))                                                             \
  STEP(X, ASSERT, S(ASSERT_COND, SCALAR) S(ASSERT_MESSAGE, ANY_NODE))                              \
  STEP(X, ATTR,                                                                                    \
    S(ATTR_SUBJECT, ANY_NODE) S(ATTR_KEY, A(STR)) S(ATTR_VALUE, ANY_NODE) S(ATTR_BODY, BODY))      \
  STEP(X, RETURN, S(RETURN_VALUE, SCALAR | OR_NONE))                                               \
  STEP(X, BREAK, )                                                                                 \
  STEP(X, CONTINUE, )                                                                              \
  X(KERNEL, PLACED, /* a PrimFunc; dtype is its result's */                                        \
    S(KERNEL_PARAMS, LIST_OF(VARIABLE) | DEFINES) S(KERNEL_ATTRS, A(DICT)) S(KERNEL_BODY, BODY))   \
  /* Relax expressions; scalar expressions are among them. Operands are atoms: see is_atom. */     \
  /* bytes: the elements, row-major and maybe unaligned */                                         \
  X(CONST, RELAX | ATOM, S(CONST_TYPE, A(TENSOR_TYPE)))                                            \
  X(GLOBAL, RELAX | ATOM, S(GLOBAL_NAME, A(STR)))                                                  \
  X(EXTERN, RELAX | ATOM, S(EXTERN_NAME, A(STR)))                                                  \
  /* i: the number of fields, nested ones included; node() sets it */                              \
  X(TUPLE, RELAX | ATOM | VARIADIC, S(TUPLE_FIELDS, ANY_NODE))                                     \
  X(SHAPE, RELAX | ATOM, S(SHAPE_DIMS, LIST_OF(SCALAR)))                                           \
  X(ITEM, RELAX, S(ITEM_TUPLE, VALUE)) /* i: the field */                                          \
  /* An operator takes one argument for each of its parameters. */                                 \
  X(CALL, RELAX, S(CALL_CALLEE, VALUE) S(CALL_ARGS, LIST_OF(ANY_NODE)))                            \
  X(MATCH_CAST, RELAX, S(MATCH_VALUE, VALUE) S(MATCH_TYPE, TYPE))                                  \
  X(BRANCH, RELAX, S(BRANCH_COND, VALUE) S(BRANCH_THEN, A(SEQ)) S(BRANCH_ELSE, A(SEQ)))            \
  X(BIND, PLACED, S(BIND_VALUE, VALUE) S(BIND_VAR, VARIABLE | DEFINES)) /* i: a BindKind */        \
  X(SEQ, RELAX, S(SEQ_BINDINGS, LIST_OF(A(BIND))) S(SEQ_RESULT, VALUE | OR_NONE))                  \
  X(FUNC, PLACED | RELAX, /* i: pure */                                                            \
    S(FUNC_PARAMS, LIST_OF(VARIABLE) | DEFINES) S(FUNC_ATTRS, A(DICT)) S(FUNC_BODY, A(SEQ))        \
    S(FUNC_RESULT, TYPE))                                                                          \
  X(MODULE, 0, S(MODULE_ATTRS, A(DICT)) S(MODULE_INFOS, A(DICT)) S(MODULE_FUNCS, A(DICT)))

#define AS_KIND(kind, ...) K_##kind,
#define AS_NOTHING(...)
typedef enum { KINDS(AS_KIND, AS_NOTHING) N_KINDS } Kind;
#define AS_SLOTS(kind, traits, ...) enum { __VA_ARGS__ kind##_SLOTS };
#define AS_SLOT(slot, rule) slot,
KINDS(AS_SLOTS, AS_SLOT)
// clang-format on

enum { LEFT, RIGHT };

typedef enum { SERIAL, PARALLEL, VECTORIZED, UNROLLED, THREAD_BOUND } LoopKind;
typedef enum { SPATIAL, REDUCE, SCAN, OPAQUE_ITER } IterKind;
// How an allocation was written: as a statement, as a block's own buffer, or as a mutable scalar
// (a local buffer of one element). All mean the same.
typedef enum { ALLOC_PLAIN, ALLOC_OF_BLOCK, ALLOC_SCALAR } AllocKind;
// A dataflow block is a longest run of bindings that are not PLAIN.
typedef enum { PLAIN, DATAFLOW_LOCAL, DATAFLOW_OUTPUT } BindKind;

enum { MOST_SLOTS = 8 };
typedef struct {
  const char *name;
  SlotRule rule;
} SlotInfo;
typedef struct {
  const char *name;
  int traits, n_slots;
  SlotInfo slots[MOST_SLOTS + 1];
} KindInfo;
extern const KindInfo kind_info[N_KINDS];

#endif
