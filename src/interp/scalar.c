// Scalar and vector expressions, as trees of small functions.
#include "interp/machine.h"

// ---- Arithmetic on words. ----

static inline Word wrapped(DType dtype, uint64_t x) {
  const int spare = 64 - dtype_bits(dtype);
  if (is_bool(dtype)) return (Word){.u = x != 0};
  if (dtype_code(dtype) == RX_INT) return (Word){.i = (int64_t)(x << spare) >> spare};
  return (Word){.u = x << spare >> spare};
}

static inline Word rounded(DType dtype, double x) {
  if (dtype == F32) return (Word){.f = (float)x};
  if (dtype == F64) return (Word){.f = x};
  return (Word){.f = rt_widen(dtype_code(dtype), rt_narrow(dtype_code(dtype), x))};
}

Word cast_word(DType to, DType from, Word x) {
  if (is_float(to) && is_float(from)) return rounded(to, x.f);
  if (to == F32) return (Word){.f = is_signed(from) ? (float)x.i : (float)x.u};
  if (is_float(to)) return rounded(to, is_signed(from) ? (double)x.i : (double)x.u);
  if (!is_float(from)) return wrapped(to, x.u);
  if (is_bool(to)) return (Word){.u = x.f != 0};
  if (is_signed(to)) return (Word){.i = rt_to_int(x.f, dtype_bits(to))};
  return (Word){.u = rt_to_uint(x.f, dtype_bits(to))};
}

// A float32 NaN changes size by hand, because the processor would alter its bits.
static inline Word read_word(const char *at, DType dtype) {
  union {
    Word word;
    float single;
  } x = {{0}};
  const int bytes = dtype_bytes(dtype);
  if (bytes == 4)
    memcpy(&x, at, 4);
  else
    memcpy(&x, at, bytes);
  if (dtype == F32 && x.single == x.single) return (Word){.f = x.single};
  if (dtype == F32)
    return (Word){.u = x.word.u >> 31 << 63 | 0x7FFULL << 52 | x.word.u << 41 >> 12};
  if (is_narrow_float(dtype)) return (Word){.f = rt_widen(dtype_code(dtype), x.word.u)};
  return dtype == F64 ? x.word : wrapped(dtype, x.word.u);
}

void write_word(char *at, DType dtype, Word x) {
  if (dtype == F32 && x.f == x.f) {
    const float single = (float)x.f;
    memcpy(at, &single, sizeof single);
    return;
  }
  if (dtype == F32) x.u = x.u >> 63 << 31 | 0xFFU << 23 | x.u << 12 >> 41;
  if (is_narrow_float(dtype)) x.u = rt_narrow(dtype_code(dtype), x.f);
  memcpy(at, &x, dtype_bytes(dtype));
}

static inline Word combine_integers(Kind kind, DType dtype, Word a, Word b) {
  const bool sign = dtype_code(dtype) == RX_INT;
  switch (kind) {
    case K_ADD:
      return wrapped(dtype, a.u + b.u);
    case K_SUB:
      return wrapped(dtype, a.u - b.u);
    case K_MUL:
      return wrapped(dtype, a.u * b.u);
    case K_DIV:
      return wrapped(dtype, sign ? (uint64_t)rt_div(a.i, b.i) : rt_udiv(a.u, b.u));
    case K_MOD:
      return wrapped(dtype, sign ? (uint64_t)rt_mod(a.i, b.i) : rt_umod(a.u, b.u));
    case K_FLOORDIV:
      return wrapped(dtype, sign ? (uint64_t)rt_floordiv(a.i, b.i) : rt_udiv(a.u, b.u));
    case K_FLOORMOD:
      return wrapped(dtype, sign ? (uint64_t)rt_floormod(a.i, b.i) : rt_umod(a.u, b.u));
    default:
      return (sign ? a.i < b.i : a.u < b.u) == (kind == K_MIN) ? a : b;
  }
}

// For the basic operations, rounding a double gives what float32 arithmetic would.
static inline Word combine_floats(Kind kind, DType dtype, double a, double b) {
  const bool wide = dtype == F64;
  switch (kind) {
    case K_ADD:
      return rounded(dtype, a + b);
    case K_SUB:
      return rounded(dtype, a - b);
    case K_MUL:
      return rounded(dtype, a * b);
    case K_DIV:
      return rounded(dtype, a / b);
    case K_MOD:
      return rounded(dtype, fmod(a, b));
    case K_FLOORDIV:
      return rounded(dtype, wide ? rt_real_floordiv(a, b) : rt_real_floordivf((float)a, (float)b));
    case K_FLOORMOD:
      return rounded(dtype, wide ? rt_real_floormod(a, b) : rt_real_floormodf((float)a, (float)b));
    default:
      return (Word){.f = kind == K_MIN ? rt_min(a, b) : rt_max(a, b)};
  }
}

// ---- One function per kind of node. ----

#define RUN(name) static Word name(const Expr *e, Frame *f, int lane)
#define KID(at) run_expr(e->kid[at], f, lane)

RUN(run_literal) {
  (void)f, (void)lane;
  return (Word){.i = e->node->i};
}

RUN(run_symbol) {
  (void)lane;
  return f->words[e->slot];
}

RUN(run_vector_symbol) { return f->words[e->slot + lane]; }

RUN(run_integers) {
  const Word a = KID(LEFT);
  return combine_integers(e->node->kind, e->dtype, a, KID(RIGHT));
}

RUN(run_floats) {
  const Word a = KID(LEFT);
  return combine_floats(e->node->kind, e->dtype, a.f, KID(RIGHT).f);
}

RUN(run_comparison) {
  const Word a = KID(LEFT), b = KID(RIGHT);
  const DType dtype = e->kid[LEFT]->dtype;
  const bool real = is_float(dtype), sign = is_signed(dtype);
  const bool less = real ? a.f < b.f : sign ? a.i < b.i : a.u < b.u;
  const bool more = real ? a.f > b.f : sign ? a.i > b.i : a.u > b.u;
  const bool level = real ? a.f == b.f : a.u == b.u;
  const bool answers[] = {[K_EQ] = level,         [K_NE] = !level, [K_LT] = less,
                          [K_LE] = less || level, [K_GT] = more,   [K_GE] = more || level};
  return (Word){.u = answers[e->node->kind]};
}

RUN(run_and) { return (Word){.u = KID(LEFT).u && KID(RIGHT).u}; }
RUN(run_or) { return (Word){.u = KID(LEFT).u || KID(RIGHT).u}; }
RUN(run_not) { return (Word){.u = !KID(0).u}; }
RUN(run_cast) { return cast_word(e->dtype, e->kid[0]->dtype, KID(0)); }
RUN(run_first) { return KID(0); }
RUN(run_ramp) { return wrapped(e->dtype, KID(RAMP_BASE).u + KID(RAMP_STRIDE).u * lane); }
RUN(run_isnan) { return (Word){.u = is_float(e->kid[0]->dtype) && isnan(KID(0).f)}; }

RUN(run_select) {
  const bool cond = KID(SELECT_IF).u;
  if (!e->node->i) KID(cond ? SELECT_ELSE : SELECT_THEN);  // which must be safe to evaluate too
  return KID(cond ? SELECT_THEN : SELECT_ELSE);
}

RUN(run_shuffle) {
  int64_t from = evaluate_scalar(f, e->node->kid[SHUFFLE_LANES]->kid[lane]).i;
  for (int i = 0; i < e->n && from >= 0; from -= dtype_lanes(e->kid[i++]->node->dtype))
    if (from < dtype_lanes(e->kid[i]->node->dtype)) return run_expr(e->kid[i], f, (int)from);
  fail(f->m->c, "a shuffle asks for a lane that there is not");
}

// The children of a load are its indices, and then its mask if it has one.
char *element_address(const Expr *e, Frame *f, int lane) {
  Ref named = e->node->kid[LOAD_BUFFER];
  const Buffer *buffer = buffer_at(f, e->slot);
  uint64_t at = buffer->offset;
  for (int i = 0, rank = e->node->kid[LOAD_INDICES]->n; i < rank; i++) {
    const Word index = KID(i);
    if (index.u >= (uint64_t)buffer->axes[i].size)
      fail(f->m->c, "index %lld is out of range for dimension %d of '%s', whose size is %lld",
           (long long)index.i, i, name_of(named), (long long)buffer->axes[i].size);
    at += index.u * buffer->axes[i].stride;
  }
  const uint64_t bytes = dtype_bytes(e->dtype), size = buffer->region.size;
  at = buffer->start + at * dtype_bytes(named->dtype);
  if (dtype_lanes(named->dtype) > 1) at += lane * bytes;
  if (at >= size || bytes > size - at)
    fail(f->m->c, "'%s' reaches outside the memory that it is a view of", name_of(named));
  return buffer->region.data + at;
}

RUN(run_load) { return read_word(element_address(e, f, lane), e->dtype); }
RUN(run_masked_load) { return KID(e->n - 1).u ? run_load(e, f, lane) : (Word){0}; }

RUN(run_address) {
  const Buffer *buffer = buffer_at(f, e->slot);
  uint64_t at = e->node->kid[ADDRESS_INDICES] == NONE ? 0 : buffer->offset;
  for (int i = 0; i < e->n; i++) at += KID(i).u * buffer->axes[i].stride;
  return (Word){.u = buffer->handle + at * dtype_bytes(e->node->kid[ADDRESS_BUFFER]->dtype)};
}

typedef void (*AnyFunction)(void);
#define MATH_ROW(id, name) [I_##id] = {(AnyFunction)(name), (AnyFunction)name##f},
#define BITS_ROW(id, name)
#define SPECIAL_ROW(id, name)
#define EFFECT_ROW(id, name)
#define AS_LIBM(id, name, arity, class, libm, ...) class##_ROW(id, libm)
static const struct { AnyFunction wide, single; } libm[N_INTRINSICS] = {INTRINSICS(AS_LIBM)};

// The slot names the function.
RUN(run_math) {
  const double a = KID(0).f, b = e->n > 1 ? KID(1).f : 0;
  const AnyFunction wide = libm[e->slot].wide, single = libm[e->slot].single;
  if (e->dtype == F64)
    return (Word){.f = e->n > 1 ? ((double (*)(double, double))wide)(a, b)
                                : ((double (*)(double))wide)(a)};
  return rounded(e->dtype, e->n > 1 ? ((float (*)(float, float))single)((float)a, (float)b)
                                    : ((float (*)(float))single)((float)a));
}

RUN(run_bits) {
  const Word a = KID(0), b = e->n > 1 ? KID(1) : a;
  const DType dtype = e->dtype;
  switch (e->node->i) {
    case I_BIT_AND:
      return (Word){.u = a.u & b.u};
    case I_BIT_OR:
      return (Word){.u = a.u | b.u};
    case I_BIT_XOR:
      return (Word){.u = a.u ^ b.u};
    case I_BIT_NOT:
      return wrapped(dtype, is_bool(dtype) ? !a.u : ~a.u);
    case I_SHIFT_LEFT:
      return wrapped(dtype, rt_shift_left(a.u, b.u));
    case I_SHIFT_RIGHT:
      return is_signed(dtype) ? (Word){.i = rt_shift_right(a.i, b.u)}
                              : (Word){.u = rt_ushift_right(a.u, b.u)};
    case I_POPCOUNT:
      return wrapped(dtype, rt_popcount(a.u, dtype_bits(e->kid[0]->dtype)));
    case I_CLZ:
      return wrapped(dtype, rt_clz(a.u, dtype_bits(e->kid[0]->dtype)));
    default:
      return wrapped(dtype, rt_integer_pow(a.i, b.i));
  }
}

RUN(run_reinterpret) {
  const Expr *source = e->kid[0];
  const int from = dtype_bytes(source->dtype), to = dtype_bytes(e->dtype), start = lane * to;
  char bytes[2 * sizeof(Word)] = {0};
  for (int at = 0; at < to; at += from)
    write_word(bytes + at, source->dtype, run_expr(source, f, (start + at) / from));
  return read_word(bytes + start % from, e->dtype);
}

RUN(run_checked) {
  const Word index = KID(0), size = KID(1);
  rt_checked_index(f->m->t, index.i, size.i);
  check_runtime(f->m, f->m->t->failed);
  return index;
}

RUN(run_dot) {
  const int group = dtype_lanes(e->kid[1]->node->dtype) / dtype_lanes(e->node->dtype);
  int64_t sum = 0;
  for (int at = lane * group; at < (lane + 1) * group; at++)
    sum += run_expr(e->kid[1], f, at).i * run_expr(e->kid[2], f, at).i;
  if (e->dtype == I16) sum = MAX(MIN(sum, INT16_MAX), INT16_MIN);
  return wrapped(e->dtype, KID(0).u + (uint64_t)sum);
}

RUN(run_distance) {
  const Word from = KID(0), to = KID(1);
  return (Word){.u = real_address(f->m, to.i) - real_address(f->m, from.i)};
}

RUN(run_threads) { return (Word){.i = rt_thread_count(f->m->t, KID(0).i)}; }

RUN(run_reduction) {
  const Kind kind = intrinsic_info[e->node->i].folds;
  lane = 0;
  Word total = KID(0);
  while (++lane < dtype_lanes(e->kid[0]->node->dtype))
    total = is_float(e->dtype) ? combine_floats(kind, e->dtype, total.f, KID(0).f)
                               : combine_integers(kind, e->dtype, total, KID(0));
  return total;
}

// ---- Building the trees. ----

typedef Word (*Run)(const Expr *, Frame *, int);

// The intrinsic that an external call amounts to, if it names one of libm's functions; else -1.
static int libm_call(Ctx *c, Ref e) {
  if (e->kind != K_INTRIN || (e->i != I_CALL_EXTERN && e->i != I_CALL_PURE_EXTERN)) return -1;
  if (!e->n || e->kid[0]->kind != K_STR || !is_float(e->dtype)) return -1;
  for (int i = 1; i < e->n; i++)
    if (!is_float(e->kid[i]->dtype)) return -1;
  for (int id = 0; id < N_INTRINSICS; id++) {
    const IntrinsicInfo *info = &intrinsic_info[id];
    if (info->class != MATH || info->arity != e->n - 1) continue;
    if (same(name_of(e), info->libm) || same(name_of(e), format(c, "%sf", info->libm))) return id;
  }
  return -1;
}

static Run intrinsic_runner(Intrinsic id) {
  static const Run by_class[] = {
      [MATH] = run_math, [BITS] = run_bits, [SPECIAL] = run_reduction, [EFFECT] = run_effect};
  static const Run special[N_INTRINSICS] = {
      [I_ISNAN] = run_isnan,     [I_REINTERPRET] = run_reinterpret, [I_LIKELY] = run_first,
      [I_PADDING] = run_first,   [I_DISTANCE] = run_distance,       [I_DOT] = run_dot,
      [I_CHECKED] = run_checked, [I_THREADS] = run_threads};
  return special[id] ? special[id] : by_class[intrinsic_info[id].class];
}

static Run runner_for(Ctx *c, Ref e) {
  static const Run by_kind[N_KINDS] = {
      [K_INT] = run_literal,     [K_FLOAT] = run_literal,   [K_AND] = run_and,
      [K_OR] = run_or,           [K_NOT] = run_not,         [K_CAST] = run_cast,
      [K_SELECT] = run_select,   [K_RAMP] = run_ramp,       [K_BROADCAST] = run_first,
      [K_SHUFFLE] = run_shuffle, [K_ADDRESS] = run_address,
  };
  if (by_kind[e->kind]) return by_kind[e->kind];
  if (e->kind == K_SYM) return dtype_lanes(e->dtype) > 1 ? run_vector_symbol : run_symbol;
  if (e->kind == K_LOAD) return e->kid[LOAD_MASK] == NONE ? run_load : run_masked_load;
  if (e->kind == K_INTRIN) return intrinsic_runner(e->i);
  if (has_trait(e, COMPARE)) return run_comparison;
  if (has_trait(e, BINARY)) return is_float(e->dtype) ? run_floats : run_integers;
  fail(c, "expected a scalar, not %s", show(c, e));
}

static Ref operands_of(Ctx *c, Ref e) {
  if (e->kind == K_SYM) return NONE;
  if (e->kind == K_SHUFFLE) return e->kid[SHUFFLE_VECTORS];
  if (e->kind == K_ADDRESS) return e->kid[ADDRESS_INDICES];
  if (e->kind != K_LOAD) return e;
  Ref indices = e->kid[LOAD_INDICES], mask = e->kid[LOAD_MASK];
  return mask == NONE ? indices : list_append(c, indices, mask);
}

const Expr *compile_expr(Routine *r, Ref e) {
  const Expr *known = map_get(&r->expressions, e);
  if (known) return known;
  Ctx *c = r->m->c;
  const int math = libm_call(c, e);
  const Run run = math >= 0 ? run_math : runner_for(c, e);
  Ref operands = math >= 0 ? list_drop(c, e, 0) : run == run_effect ? NONE : operands_of(c, e);
  Expr *made = alloc(c, 1, sizeof(Expr) + operands->n * sizeof(Expr *));
  *made = (Expr){run, e, element_of(e->dtype), math >= 0 ? math : (int)e->i, operands->n};
  if (e->kind == K_SYM || e->kind == K_LOAD || e->kind == K_ADDRESS)
    made->slot = slot_of(r, e->kind == K_SYM ? e : e->kid[0]);
  EACH (operand, operands) made->kid[operand_at] = compile_expr(r, operand);
  return map_put(c, &r->expressions, e, made);
}

Word evaluate_scalar(Frame *f, Ref e) {
  return e->kind == K_INT ? (Word){.i = e->i} : run_expr(compile_expr(f->routine, e), f, 0);
}

rx_value scalar_value(DType dtype, Word x) {
  return is_float(dtype) ? (rx_value){RX_VALUE_FLOAT, NULL, {.real = x.f}}
                         : (rx_value){RX_VALUE_INT, NULL, {.integer = x.i}};
}

Word word_from(Machine *m, DType dtype, const rx_value *value, const char *what) {
  const int kind = is_float(dtype) ? RX_VALUE_FLOAT : RX_VALUE_INT;
  check_runtime(m, rt_expect(m->t, value, kind, (rx_dtype){0}, -1, what));
  return value->kind == RX_VALUE_FLOAT ? cast_word(dtype, F64, (Word){.f = value->as.real})
                                       : cast_word(dtype, I64, (Word){.i = value->as.integer});
}
