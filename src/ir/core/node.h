// The one node shape that Relax, TensorIR, types and attributes are all made of.
#ifndef RELAXC_IR_CORE_NODE_H
#define RELAXC_IR_CORE_NODE_H

#include "base/base.h"
#include "ir/core/dtype.h"

// Columns: kind; traits; mask of the slots that define variables; mask of the slots that equality
// ignores; slots. A VARIADIC kind has any number of children and no named slots.
// clang-format off
#define SLOT(s) (1 << (s))
#define KINDS(X)                                                                                   \
  /* Plain data: attributes, and parts of other nodes. */                                          \
  X(NONE, 0, 0, 0, )                                                                               \
  X(LIST, VARIADIC, 0, 0, )                                                                        \
  X(DICT, VARIADIC, 0, 0, )  /* key, value, ...; keys are strings, in sorted order */              \
  X(STR, 0, 0, 0, )          /* bytes; also Relax's string value */                                \
  X(DTYPE, 0, 0, 0, )        /* dtype; also Relax's dtype value */                                 \
  X(OP, 0, 0, 0, )           /* op */                                                              \
  X(VDEVICE, 0, 0, 0, VDEVICE_TARGET, VDEVICE_SCOPE) /* i: device id; the target is a dict */      \
  X(INDEX_MAP, 0, SLOT(INDEX_MAP_VARS), 0, INDEX_MAP_VARS, INDEX_MAP_INDICES)                      \
  /* Relax types. A tensor's shape is a list, a variable of shape type, or none. */                \
  X(ANY_TYPE, TYPE, 0, 0, )                                                                        \
  X(PRIM_TYPE, TYPE, 0, 0, )                                                                       \
  X(SHAPE_TYPE, TYPE, 0, 0, SHAPE_TYPE_DIMS)                  /* i: rank, or -1 */                 \
  X(TENSOR_TYPE, TYPE, 0, 0, TENSOR_SHAPE, TENSOR_VDEVICE)    /* i: rank, or -1 */                 \
  X(TUPLE_TYPE, TYPE | VARIADIC, 0, 0, )                      /* i: as in TUPLE */                 \
  X(FUNC_TYPE, TYPE, 0, 0, FUNC_TYPE_PARAMS, FUNC_TYPE_RESULT) /* i: pure; params may be none */   \
  /* Variables; i is a serial number. A SYM is a scalar, in Relax and in TensorIR alike. */        \
  X(VAR, VARIABLE, 0, SLOT(VAR_NAME), VAR_NAME, VAR_TYPE)                                          \
  X(SYM, VARIABLE | SCALAR, 0, SLOT(SYM_NAME), SYM_NAME)                                           \
  X(BUFFER, VARIABLE, 0, SLOT(BUFFER_NAME),                                                        \
    BUFFER_NAME, BUFFER_SHAPE, BUFFER_STRIDES, BUFFER_OFFSET, BUFFER_SCOPE)                        \
  /* Scalar and vector expressions. DIV and MOD round integers toward zero. */                     \
  X(INT, SCALAR, 0, 0, )                                                                           \
  X(FLOAT, SCALAR, 0, 0, )                                                                         \
  X(ADD, BINARY, 0, 0, ) X(SUB, BINARY, 0, 0, ) X(MUL, BINARY, 0, 0, ) X(DIV, BINARY, 0, 0, )      \
  X(MOD, BINARY, 0, 0, ) X(FLOORDIV, BINARY, 0, 0, ) X(FLOORMOD, BINARY, 0, 0, )                   \
  X(MIN, BINARY, 0, 0, ) X(MAX, BINARY, 0, 0, ) /* NaN wins */                                     \
  X(EQ, COMPARE, 0, 0, ) X(NE, COMPARE, 0, 0, ) X(LT, COMPARE, 0, 0, ) X(LE, COMPARE, 0, 0, )      \
  X(GT, COMPARE, 0, 0, ) X(GE, COMPARE, 0, 0, ) X(AND, BINARY, 0, 0, ) X(OR, BINARY, 0, 0, )       \
  X(NOT, SCALAR, 0, 0, NOT_VALUE)                                                                  \
  X(CAST, SCALAR, 0, 0, CAST_VALUE)                                                                \
  X(SELECT, SCALAR, 0, 0, SELECT_IF, SELECT_THEN, SELECT_ELSE) /* i: 1 if only one arm may run */  \
  X(RAMP, SCALAR, 0, 0, RAMP_BASE, RAMP_STRIDE)                                                    \
  X(BROADCAST, SCALAR, 0, 0, BROADCAST_VALUE)                                                      \
  X(SHUFFLE, SCALAR, 0, 0, SHUFFLE_VECTORS, SHUFFLE_LANES)                                         \
  X(LOAD, SCALAR, 0, 0, LOAD_BUFFER, LOAD_INDICES, LOAD_MASK)  /* lanes masked off read 0 */       \
  X(ADDRESS, SCALAR, 0, 0, ADDRESS_BUFFER, ADDRESS_INDICES)    /* no indices: `A.data` */          \
  X(INTRIN, SCALAR | VARIADIC, 0, 0, )                         /* i: an Intrinsic */               \
  /* TensorIR statements. A body is a list; what a statement defines lasts to the list's end. */   \
  X(STORE, STATEMENT, 0, 0, STORE_BUFFER, STORE_INDICES, STORE_MASK, STORE_VALUE)                  \
  X(LET, STATEMENT, SLOT(LET_VAR), 0, LET_VALUE, LET_VAR)                                          \
  X(ALLOC, STATEMENT, SLOT(ALLOC_BUFFER), 0, ALLOC_BUFFER, ALLOC_ATTRS) /* i: an AllocKind */      \
  X(VIEW, STATEMENT, SLOT(VIEW_BUFFER), 0, VIEW_SOURCE, VIEW_BUFFER) /* of a handle or region */   \
  X(FOR, STATEMENT, SLOT(FOR_VAR), 0, /* i: a LoopKind; runs while var < min + extent */           \
    FOR_MIN, FOR_EXTENT, FOR_STEP, FOR_VAR, FOR_THREAD, FOR_ATTRS, FOR_BODY)                       \
  X(WHILE, STATEMENT, 0, 0, WHILE_COND, WHILE_BODY)                                                \
  X(IF, STATEMENT, 0, 0, IF_COND, IF_THEN, IF_ELSE)                                                \
  X(BLOCK, STATEMENT, 0, SLOT(BLOCK_NAME) | SLOT(BLOCK_READS) | SLOT(BLOCK_WRITES),                \
    BLOCK_NAME, BLOCK_ITERS, BLOCK_WHERE, BLOCK_READS, BLOCK_WRITES, BLOCK_ATTRS, BLOCK_INIT,      \
    BLOCK_BODY) /* where, reads, writes and init may be none */                                    \
  X(ITER, 0, SLOT(ITER_VAR), 0, ITER_VALUE, ITER_MIN, ITER_EXTENT, ITER_VAR) /* i: an IterKind */  \
  X(REGION, 0, 0, 0, REGION_BUFFER, REGION_MINS, REGION_EXTENTS)                                   \
  X(EVAL, STATEMENT, 0, 0, EVAL_VALUE)                                                             \
  X(ASSERT, STATEMENT, 0, 0, ASSERT_COND, ASSERT_MESSAGE)                                          \
  X(ATTR, STATEMENT, 0, 0, ATTR_SUBJECT, ATTR_KEY, ATTR_VALUE, ATTR_BODY)                          \
  X(RETURN, STATEMENT, 0, 0, RETURN_VALUE)                                                         \
  X(BREAK, STATEMENT, 0, 0, )                                                                      \
  X(CONTINUE, STATEMENT, 0, 0, )                                                                   \
  X(KERNEL, PLACED, SLOT(KERNEL_PARAMS), 0, /* a PrimFunc; dtype is its result's */                \
    KERNEL_PARAMS, KERNEL_ATTRS, KERNEL_BODY)                                                      \
  /* Relax expressions; scalar expressions are among them. Operands are atoms: see is_atom. */     \
  X(CONST, 0, 0, 0, CONST_TYPE) /* bytes: the elements, row-major and maybe unaligned */           \
  X(GLOBAL, 0, 0, 0, GLOBAL_NAME)                                                                  \
  X(EXTERN, 0, 0, 0, EXTERN_NAME)                                                                  \
  X(TUPLE, VARIADIC, 0, 0, ) /* i: the number of fields, nested ones included; node() sets it */   \
  X(SHAPE, 0, 0, 0, SHAPE_DIMS)                                                                    \
  X(ITEM, 0, 0, 0, ITEM_TUPLE) /* i: the field */                                                  \
  X(CALL, 0, 0, 0, CALL_CALLEE, CALL_ARGS) /* of an operator: one argument per parameter */        \
  X(MATCH_CAST, 0, 0, 0, MATCH_VALUE, MATCH_TYPE)                                                  \
  X(BRANCH, 0, 0, 0, BRANCH_COND, BRANCH_THEN, BRANCH_ELSE) /* the arms are SEQs */                \
  X(BIND, PLACED, SLOT(BIND_VAR), 0, BIND_VALUE, BIND_VAR)  /* i: a BindKind */                    \
  X(SEQ, 0, 0, 0, SEQ_BINDINGS, SEQ_RESULT)                                                        \
  X(FUNC, PLACED, SLOT(FUNC_PARAMS), 0, /* i: pure */                                              \
    FUNC_PARAMS, FUNC_ATTRS, FUNC_BODY, FUNC_RESULT)                                               \
  X(MODULE, 0, 0, 0, MODULE_ATTRS, MODULE_INFOS, MODULE_FUNCS) /* three dicts */

#define AS_KIND(kind, ...) K_##kind,
typedef enum { KINDS(AS_KIND) N_KINDS } Kind;
#define AS_SLOTS(kind, traits, defines, ignored, ...) enum { kind##_BEFORE_SLOTS = -1, __VA_ARGS__ };
KINDS(AS_SLOTS)
// clang-format on

enum {
  VARIADIC = 1,
  TYPE = 2,
  VARIABLE = 4,
  SCALAR = 8,
  PLACED = 16,  // carries a source position, and so is never shared by interning
  STATEMENT = PLACED | 32,
  BINARY = SCALAR | 64,  // two children, LEFT and RIGHT
  COMPARE = BINARY | 128,
};
enum { LEFT, RIGHT };

typedef enum { SERIAL, PARALLEL, VECTORIZED, UNROLLED, THREAD_BOUND } LoopKind;
typedef enum { SPATIAL, REDUCE, SCAN, OPAQUE_ITER } IterKind;
// How an allocation was written: as a statement, as a block's own buffer, or as a mutable scalar
// (a local buffer of one element). All mean the same.
typedef enum { ALLOC_PLAIN, ALLOC_OF_BLOCK, ALLOC_SCALAR } AllocKind;
// A dataflow block is a longest run of bindings that are not PLAIN.
typedef enum { PLAIN, DATAFLOW_LOCAL, DATAFLOW_OUTPUT } BindKind;

typedef struct {
  const char *name, *slots;
  int traits, defines, ignored;
} KindInfo;
extern const KindInfo kind_info[N_KINDS];

typedef struct {
  const char *data;
  size_t size;
} Bytes;

// What holds for a node or for something below it.
enum { HAS_VAR = 1, HAS_LOAD = 2, HAS_PLACE = 4, HAS_GLOBAL = 8 };
enum { MAX_HEIGHT = 400, MAX_RANK = 32, MAX_ELEMENTS_LOG2 = 48, MAX_FIELDS = 1 << 18 };

// Nodes without HAS_PLACE are interned: equal ones of one context are the same pointer.
typedef const struct Node *Ref;
typedef struct Node {
  uint8_t kind, flags;
  uint16_t height;
  int32_t n;
  DType dtype;
  Pos pos;
  union {
    int64_t i;
    double f;
    const Bytes *bytes;
    const struct Op *op;
  };
  Ref kid[];  // never NULL: an absent child is NONE
} Node;
typedef VEC(Ref) Refs;

extern const Node none_node;
#define NONE (&none_node)

static inline bool has_trait(Ref e, int trait) {
  return (kind_info[e->kind].traits & trait) == trait;
}

// `EACH (x, list)` runs its statement with x set to each child in turn; x##_at is its position.
#define EACH(x, parent)                                        \
  for (Ref x##_of = (parent), x = NULL; x##_of; x##_of = NULL) \
    for (int x##_at = 0; x##_at < x##_of->n && (x = x##_of->kid[x##_at]); x##_at++)

// Spreads `a, b, c` into a count and an array.
#define REFS(...) (int)(sizeof((Ref[]){__VA_ARGS__}) / sizeof(Ref)), ((Ref[]){__VA_ARGS__})

// ---- Making nodes. A placed node takes c->pos. ----

Ref node(Ctx *c, Kind kind, DType dtype, int64_t i, int n, const Ref *kids);
#define NODE(c, kind, i, ...) node(c, kind, VOID, i, REFS(__VA_ARGS__))
// Copies of `e`, at its position, with one thing changed.
Ref with_kids(Ctx *c, Ref e, const Ref *kids);
Ref with_kid(Ctx *c, Ref e, int slot, Ref kid);
Ref with_i(Ctx *c, Ref e, int64_t i);

Ref str(Ctx *c, const char *text);
Ref str_sized(Ctx *c, const char *text, size_t size);
static inline const char *str_of(Ref e) { return e->bytes->data; }
Ref dtype_node(Ctx *c, DType dtype);

Ref list(Ctx *c, int n, const Ref *items);
#define LIST(c, ...) list(c, REFS(__VA_ARGS__))
Ref empty_list(Ctx *c);
Ref list_of(Ctx *c, const Refs *items);
Ref int_list(Ctx *c, int n, const int64_t *values);
#define INTS(c, ...) \
  int_list(c, (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), (int64_t[]){__VA_ARGS__})
// These take the children of any node and give a list.
Ref list_slice(Ctx *c, Ref items, int from, int to);
Ref list_join(Ctx *c, Ref a, Ref b);
Ref list_insert(Ctx *c, Ref items, int at, Ref item);
Ref list_drop(Ctx *c, Ref items, int at);
Ref list_repeat(Ctx *c, Ref item, int n);
Ref list_pick(Ctx *c, Ref items, Ref positions);  // items[p] for each integer p
int list_find(Ref items, Ref item);               // -1 if absent
static inline Ref last_of(Ref items) { return items->kid[items->n - 1]; }
void push_all(Ctx *c, Refs *to, Ref items);
int refs_find(const Refs *items, Ref item);  // -1 if absent

Ref empty_dict(Ctx *c);
Ref dict_of(Ctx *c, const Refs *pairs);                      // key, value, ...; a later key wins
Ref dict_get(Ref dict, const char *key);                     // NULL if absent
Ref dict_set(Ctx *c, Ref dict, const char *key, Ref value);  // a NULL value removes the key

// Variables. Each call makes a new one, so give it a statement of its own.
Ref new_sym(Ctx *c, const char *name, DType dtype);
Ref new_var(Ctx *c, const char *name, Ref type);  // a SYM if the type is scalar
Ref new_buffer(Ctx *c, const char *name, DType dtype, Ref shape, const char *scope);
Ref fresh_copy(Ctx *c, Ref variable);
static inline const char *name_of(Ref variable) { return str_of(variable->kid[0]); }

// ---- Walking and rewriting (walk.c). All visit a shared node once. ----

Ref map_kids(Ctx *c, Ref e, Ref (*fn)(Ctx *, Ref, void *), void *arg);
// Rebuilds `e` from the leaves up, handing `fn` each node after its children were rewritten.
Ref rewrite(Ctx *c, Ref e, Ref (*fn)(Ctx *, Ref, void *), void *arg);
// Replaces variables and globals. `replacements` is also the memo, so fill it before the first use.
Ref substitute(Ctx *c, Ref e, Map *replacements);
// Remembers nothing in the map, which may therefore change between calls.
Ref substitute_afresh(Ctx *c, Ref e, const Map *replacements);
Ref substitute_one(Ctx *c, Ref e, Ref from, Ref to);
Ref substitute_all(Ctx *c, Ref e, Ref from_list, Ref to_list);
// Visits parents first; `fn` returns whether to go on into the children.
void walk(Ctx *c, Ref e, bool (*fn)(Ctx *, Ref, void *), void *arg);
// Each gives a list without repeats, in order of first appearance.
Ref find_all(Ctx *c, Ref e, Kind kind);
Ref used_vars(Ctx *c, Ref e);  // every variable mentioned, those in types included
// ... less those that `e` binds. A shape symbol that only a type introduces counts as free.
Ref free_vars(Ctx *c, Ref e);
bool mentions(Ctx *c, Ref e, Ref part);
// A copy in which the variables that `e` binds are new. `replacements` is as in substitute().
Ref clone_bound(Ctx *c, Ref e, Map *replacements);

// ---- Comparing (equal.c). ----

typedef struct {
  Ref a, b;          // the smallest parts that differ
  Pos a_pos, b_pos;  // the innermost places around them
  const char *function;
} Difference;
// Equality up to the naming of variables. The two may belong to different contexts.
bool equal(Ctx *c, Ref a, Ref b, Difference *difference);
// Equal nodes hash alike, in any context and any run. Large constants count by their ends only.
uint64_t structural_hash(Ctx *c, Ref e);
// A total order that does not depend on addresses.
int compare(Ref a, Ref b);

// A short form of a type or an expression, for messages (show.c).
const char *show(Ctx *c, Ref e);

#endif
