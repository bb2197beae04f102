// The context that every compiler function works in: memory, errors and source positions.
#ifndef RELAXC_BASE_BASE_H
#define RELAXC_BASE_BASE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define PRINTF(at) __attribute__((format(printf, at, at + 1)))

typedef struct Ctx Ctx;

// ---- Memory. Each allocator hands out zeroed memory, and fails when there is none. ----

typedef struct Chunk Chunk;
typedef struct {
  Chunk *chunk;
  size_t used;
} Arena;

// Scratch memory lives until the running pass or API call ends.
void *alloc(Ctx *c, size_t count, size_t size);
// Kept memory lives as long as the context.
void *alloc_kept(Ctx *c, size_t count, size_t size);
#define NEW(c, type, count) ((type *)alloc(c, count, sizeof(type)))
// Frees the scratch memory taken since `mark` was copied from c->scratch.
void scratch_release(Ctx *c, Arena mark);
bool scratch_is_at(const Ctx *c, Arena mark);

// Collected memory (heap.c) lives while something that is in use points into it: a node, or a
// source position. It holds the data of constants, and the text of sources.
void *alloc_collected(Ctx *c, size_t count, size_t size);
char *copy_collected(Ctx *c, const void *bytes, size_t size);  // with a NUL after the bytes
// Makes collected memory of what the caller has got elsewhere.
void adopt_memory(Ctx *c, const void *data, size_t size, void (*release)(const void *, size_t));
// Makes the collected memory that holds `address`, if any does, last as long as the context.
void pin_memory(Ctx *c, const void *address);
// Has `to` hold it as well, with no copy. False if `address` is in no collected memory of `from`.
bool share_memory(Ctx *to, Ctx *from, const void *address);
// A collection marks what is in use, and then sweeps. Neither can fail.
void mark_memory(Ctx *c, const void *address);
bool is_memory_marked(Ctx *c, const void *address);
void sweep_memory(Ctx *c);

// A growing array in scratch memory. Zero is the empty one.
#define VEC(type) \
  struct {        \
    type *at;     \
    int n, cap;   \
  }
void *vec_grow(Ctx *c, void *at, int *cap, size_t size, bool kept);
#define PUSH_IN(c, vec, value, kept)                                         \
  do {                                                                       \
    __typeof__(*(vec)->at) pushed_ = (value);                                \
    if ((vec)->n == (vec)->cap)                                              \
      (vec)->at = vec_grow(c, (vec)->at, &(vec)->cap, sizeof pushed_, kept); \
    (vec)->at[(vec)->n++] = pushed_;                                         \
  } while (0)
#define PUSH(c, vec, value) PUSH_IN(c, vec, value, false)

// A hash map between non-NULL pointers. Zero is the empty one. It cannot be iterated, so that
// addresses never decide an order.
typedef struct {
  struct MapEntry *entries;
  size_t n, cap;
  bool kept;
} Map;
const void *map_get(const Map *map, const void *key);
const void *map_put(Ctx *c, Map *map, const void *key, const void *value);  // returns `value`
// The same map with integer values; a missing key reads as 0.
int64_t map_int(const Map *map, const void *key);
void map_put_int(Ctx *c, Map *map, const void *key, int64_t value);
Map map_copy(Ctx *c, const Map *map);
int64_t *map_int_place(Map *map, const void *key);  // of a key that is there
void map_remove(Map *map, const void *key);         // likewise
void map_clear(Map *map);

// Tables with open addressing. A large one grows by half, so that its memory follows its contents
// closely, and is copied in order, because a slot rises with its hash.
static inline bool is_crowded(size_t n, size_t cap) { return 3 * n >= 2 * cap; }
static inline size_t next_capacity(size_t cap) {
  return cap < 2048 ? MAX(4 * cap, 8) : cap + cap / 2;
}
static inline size_t home_slot(uint64_t hash, size_t cap) { return (hash >> 32) * cap >> 32; }
static inline size_t next_slot(size_t at, size_t cap) { return at + 1 == cap ? 0 : at + 1; }

uint64_t hash_mix(uint64_t hash, uint64_t word);
uint64_t hash_bytes(uint64_t hash, const void *data, size_t size);

// ---- Text, in scratch memory and always NUL-terminated. Zero is the empty one. ----

typedef struct {
  char *at;
  size_t n, cap;
} Text;
void put(Ctx *c, Text *text, const char *fmt, ...) PRINTF(3);
void put_va(Ctx *c, Text *text, const char *fmt, va_list args);
void put_bytes(Ctx *c, Text *text, const void *bytes, size_t size);
void put_utf8(Ctx *c, Text *text, uint32_t point);
bool is_surrogate_pair(uint32_t high, uint32_t low);  // two units of UTF-16 that are one code point
uint32_t join_surrogates(uint32_t high, uint32_t low);
const char *text_of(const Text *text);
const char *format(Ctx *c, const char *fmt, ...) PRINTF(2);
char *copy_kept(Ctx *c, const void *bytes, size_t size);  // with a NUL after the bytes
char *kept_text(Ctx *c, const char *text);                // a copy

static inline bool same(const char *a, const char *b) { return strcmp(a, b) == 0; }
bool starts_with(const char *text, const char *prefix);
bool ends_with(const char *text, const char *suffix);
bool word_in(const char *words, const char *word);  // `words` are separated by spaces

// Finds the likeliest intended word: start from {.word = ...}, offer each candidate, then append
// suggestion() to the message. It is "; did you mean 'x'?" or "".
typedef struct {
  const char *word, *best;
  int distance;
} Spelling;
void consider_spelling(Spelling *spelling, const char *candidate);
const char *suggestion(Ctx *c, const Spelling *spelling);

// ---- Source positions. ----

typedef struct {
  const char *path;
  const char *text;  // NULL for a binary file
  size_t size;
} Source;
typedef struct {
  const Source *source;
  size_t offset;
  const char *label;  // names the place in a binary file, such as "node 'conv1' (Conv)"
  bool marked;
} Place;
typedef uint32_t Pos;  // 0 is "nowhere"

// Copies the path and the text (which may be NULL).
const Source *new_source(Ctx *c, const char *path, const char *text, size_t size);
Pos pos_at(Ctx *c, const Source *source, size_t offset);
Pos pos_named(Ctx *c, const Source *source, const char *label);
Pos copy_pos(Ctx *to, Ctx *from, Pos pos);
void mark_pos(Ctx *c, Pos pos);
void sweep_places(Ctx *c);  // before sweep_memory()
// "file:line:col", or "file: label".
const char *describe_pos(Ctx *c, Pos pos);
// Whether c->pos is a node or an input of a model file. Its user has seen no script, so a message
// about it leaves out the script's spellings.
bool is_at_named_place(const Ctx *c);

// ---- Errors jump to the nearest protect(). ----

// Reports at c->pos, which whoever walks a module keeps current.
_Noreturn void fail(Ctx *c, const char *fmt, ...) PRINTF(2);
_Noreturn void fail_at(Ctx *c, Pos pos, const char *fmt, ...) PRINTF(3);
_Noreturn void fail_again(Ctx *c);  // passes on the error that protect() has just caught
void warn(Ctx *c, const char *fmt, ...) PRINTF(2);
// Returns false, with c->message set, if `body` failed. Runs the cleanups that `body` deferred.
bool protect(Ctx *c, void (*body)(Ctx *, void *), void *arg);
// Calls `run` when the innermost protect() ends, or at once if it cannot be recorded.
void defer(Ctx *c, void (*run)(void *), void *arg);

typedef struct Cleanup Cleanup;
struct Ctx {
  Arena scratch, kept;
  Chunk *spare;  // the last one released, so that work at a chunk's end does not churn the heap
  jmp_buf *trap;
  Cleanup *deferred;
  struct {
    struct Holding *at;
    size_t n, cap, sorted;    // the first `sorted` are in the order of their addresses
    size_t bytes, new_bytes;  // in all, and taken since the last sweep
  } heap;
  VEC(Place) places;
  Pos free_place;  // the first of those that were swept; its offset is the next
  Pos pos;
  VEC(const char *) inputs;              // path, stamp, ... of each file that map_file() has read
  struct Group *group;                   // the outputs that wait for end_group()
  struct Tables *tables;                 // the IR's: interned nodes, operators and caches
  const struct Backend *backends;        // those that the user has registered, the latest first
  const struct AddedPass *added_passes;  // likewise
  void (*on_warning)(void *user, const char *message);
  void *warning_user;
  void *owner;              // the public context, which only api/ looks into
  int64_t fail_allocation;  // for tests: when positive, the allocation that counts it to 0 fails
  bool out_of_memory;       // set by the last error; code that catches errors must pass these on
  bool wrong_type, next_is_wrong_type;  // whether the last error, or the next, is by WRONG_TYPE
  char cause[4096];                     // the last error without its place
  char message[8192];                   // ... and with it
};

// Marks a failure as that of a value of the wrong kind or element type:
// WRONG_TYPE(c, fail(c, ...)).
#define WRONG_TYPE(c, failure) ((c)->next_is_wrong_type = true, failure)

Ctx *ctx_new(void);  // NULL when out of memory
void ctx_free(Ctx *c);

#endif
