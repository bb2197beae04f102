// The one node shape that Relax, TensorIR, types and attributes are all made of.
#ifndef RELAXC_IR_CORE_NODE_H
#define RELAXC_IR_CORE_NODE_H

#include "base/base.h"
#include "ir/core/dtype.h"
#include "ir/core/kinds.h"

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
  uint8_t kind;
  uint8_t flags : 4;
  bool is_size : 1;  // of a SYM: an int64 that stands for a size, and so is never negative
  bool marked : 1;   // during a collection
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

static inline bool has_bytes(Ref e) { return e->kind == K_STR || e->kind == K_CONST; }
// Whether a child's slot has DEFINES or IGNORED.
static inline bool slot_has(Ref e, int slot, SlotRule mark) {
  return !has_trait(e, VARIADIC) && (kind_info[e->kind].slots[slot].rule & mark);
}

// `EACH (x, list)` runs its statement with x set to each child in turn; x##_at is its position.
#define EACH(x, parent)                                        \
  for (Ref x##_of = (parent), x = NULL; x##_of; x##_of = NULL) \
    for (int x##_at = 0; x##_at < x##_of->n && (x = x##_of->kid[x##_at]); x##_at++)

// Spreads `a, b, c` into a count and an array.
#define REFS(...) (int)(sizeof((Ref[]){__VA_ARGS__}) / sizeof(Ref)), ((Ref[]){__VA_ARGS__})

// ---- Making nodes, whose children must suit kinds.h. A placed node takes c->pos. ----

Ref node(Ctx *c, Kind kind, DType dtype, int64_t i, int n, const Ref *kids);
#define NODE(c, kind, i, ...) node(c, kind, VOID, i, REFS(__VA_ARGS__))
Ref misfit(Ref e, SlotRule rule);  // the first part of `e` that breaks the rule; else NULL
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
Ref axis_range(Ctx *c, int first, int end);  // the integers in [first, end)
Ref all_axes(Ctx *c, int rank);              // those in [0, rank)
// These take the children of any node and give a list.
Ref list_slice(Ctx *c, Ref items, int from, int to);
Ref list_join(Ctx *c, Ref a, Ref b);
Ref list_insert(Ctx *c, Ref items, int at, Ref item);
Ref list_append(Ctx *c, Ref items, Ref item);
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
Ref new_sym(Ctx *c, const char *name, DType dtype);  // a size
Ref new_var(Ctx *c, const char *name, Ref type);     // a SYM of any sign if the type is scalar
Ref new_buffer(Ctx *c, const char *name, DType dtype, Ref shape, const char *scope);
Ref fresh_copy(Ctx *c, Ref variable);
static inline const char *name_of(Ref variable) { return str_of(variable->kid[0]); }

// ---- The life of nodes (collect.c). ----

// A node lasts until a collection, which frees all that no retained node reaches. None may run
// while the compiler is at work: only between the calls of its API.
Ref retain_node(Ctx *c, Ref e);
void release_node(Ctx *c, Ref e);
void collect_nodes(Ctx *c);
// Whether a collection may free enough to be worth its time. `dropped`: something large was
// released.
bool is_collection_due(const Ctx *c, bool dropped);
// A copy in another context, with variables of its own. The data of constants is shared.
Ref copy_node(Ctx *to, Ctx *from, Ref e);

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
// The end of a message: the function's name, if there is one, and then a line for each side.
const char *describe_difference(Ctx *c, const Difference *difference);

#endif
