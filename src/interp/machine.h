// What the interpreter's files share.
#ifndef RELAXC_INTERP_MACHINE_H
#define RELAXC_INTERP_MACHINE_H

#include "interp/interp.h"
#include "runtime/instance.h"

// One lane of a scalar. An integer is extended from its type, and a float is rounded to it.
typedef union {
  int64_t i;
  uint64_t u;
  double f;
} Word;

// Memory that a kernel can reach. A handle is a region's number and an offset into it, so that no
// arithmetic on handles leads anywhere unchecked.
typedef struct {
  char *data;
  int64_t size;
  bool read_only;
} Region;
enum { OFFSET_BITS = 44 };

typedef struct {
  Ctx *c;
  const Mod *original;
  Mod mod;  // that, and the kernels that operators have been lowered to
  rt_thread *t;
  int64_t steps_left;
  bool raised;  // whether the context, and not the instance, has the error
  Map routines, sites, definitions, placeholders;
  // Three stacks, which unwind_stacks() unwinds.
  VEC(rx_value) held;
  VEC(Region) regions;
  VEC(bool *) defined;
} Machine;

typedef struct {
  int held, regions, defined;
} Mark;
static inline Mark mark_stacks(const Machine *m) {
  return (Mark){m->held.n, m->regions.n, m->defined.n};
}
void unwind_stacks(Machine *m, Mark mark);
// Empty values, and zeroed bytes, that last until the scope ends or an error occurs.
rx_value *hold_values(Machine *m, int64_t count);
void *hold_bytes(Machine *m, int64_t size);
// Turns the failure of a runtime function into an error.
void check_runtime(Machine *m, int status);
static inline void take_step(Machine *m) {
  if (--m->steps_left < 0) fail(m->c, "the computation takes too long");
}

// A function or kernel, with a slot for each of its variables.
typedef struct Routine {
  rt_code code;
  Machine *m;
  Ref node;
  Ref captured;    // of a local function: what follows its parameters...
  Ref self;        // ... and the variable by which it may call itself
  bool generated;  // part of an operator's definition, whose errors belong to the operator's call
  Map slots, expressions;
  int n_values, n_words;
  bool *bound;  // by word: whether a statement defines the symbol there, as opposed to a shape
  const struct Statement *body;
} Routine;
Routine *routine_for(Machine *m, Ref function, bool generated);
Routine *global_routine(Machine *m, Ref global);
static inline int slot_of(const Routine *r, Ref var) { return (int)map_int(&r->slots, var); }

typedef struct {
  Machine *m;
  Routine *routine;
  rx_value *values;  // Relax variables
  Word *words;       // symbols, a word per lane, and buffers
  bool *defined;     // by word
  Word result;
  bool only_initialises;  // within a reduction loop that has no iterations
} Frame;
Frame open_frame(Routine *routine);

typedef struct {
  Region region;
  int64_t handle;  // `A.data`
  int64_t start;   // the offset of that within the region
  int64_t offset;  // in elements from there
  struct {
    int64_t size, stride;
  } axes[];
} Buffer;
uint64_t real_address(Machine *m, int64_t handle);
static inline Buffer *buffer_at(const Frame *f, int slot) { return (Buffer *)&f->words[slot]; }

// ---- Scalars (scalar.c). A vector is evaluated one lane at a time. ----

typedef struct Expr Expr;
struct Expr {
  Word (*run)(const Expr *e, Frame *f, int lane);
  Ref node;
  DType dtype;  // of one lane
  int slot, n;
  const Expr *kid[];
};
const Expr *compile_expr(Routine *r, Ref e);
static inline Word run_expr(const Expr *e, Frame *f, int lane) { return e->run(e, f, lane); }
Word evaluate_scalar(Frame *f, Ref e);
Word cast_word(DType to, DType from, Word x);
void write_word(char *at, DType dtype, Word x);
// Where one lane of a load or a store is, after checking that it is within bounds.
char *element_address(const Expr *access, Frame *f, int lane);
rx_value scalar_value(DType dtype, Word x);
Word word_from(Machine *m, DType dtype, const rx_value *value, const char *what);
static inline rx_dtype runtime_dtype(DType t) {
  return (rx_dtype){dtype_code(t), dtype_bits(t), dtype_lanes(t)};
}
static inline DType ir_dtype(rx_dtype t) { return with_lanes(DTYPE(t.code, t.bits), t.lanes); }

// ---- Matching values to types (match.c). Symbols are defined first, and then checked. ----

void define_dim(Frame *f, Ref dim, int64_t size);
void check_dim(Frame *f, Ref dim, int64_t size, int axis, const char *what);
void define_from_value(Frame *f, Ref type, const rx_value *value, const char *what);
void check_against_type(Frame *f, Ref type, const rx_value *value, const char *what);
void match_value(Frame *f, Ref type, const rx_value *value, const char *what);  // both

// ---- Running (kernel.c, function.c, operator.c). `out` must be empty and held. ----

void run_kernel(Routine *kernel, const rx_value *args, rx_value *out);
Word run_effect(const Expr *e, Frame *f, int lane);
// `args` is a tuple.
void run_routine(Routine *routine, const rx_value *args, rx_value *out);
void evaluate_atom(Frame *f, Ref e, rx_value *out);
void run_operator(Frame *f, Ref call, rx_value *out);

#endif
