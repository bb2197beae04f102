// The arithmetic that C leaves undefined or lacks. The compiler, the interpreter and generated code
// all include this, so they agree. After dialect.h it is also OpenCL C and CUDA C++.
#ifndef RELAXC_RUNTIME_NUMERIC_H
#define RELAXC_RUNTIME_NUMERIC_H

#ifndef RT_DEVICE
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "relaxc/model.h"
#endif

#ifndef RT_REINTERPRET
// clang-format off
#define RT_REINTERPRET(From, To, value) ((union { From from; To to; }){value}).to
// clang-format on
#endif

// Division by zero gives 0, and so does the remainder. The lowest value over -1 wraps.
static inline int64_t rt_div(int64_t a, int64_t b) {
  return b == 0 ? 0 : b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b;
}
static inline int64_t rt_mod(int64_t a, int64_t b) { return b == 0 || b == -1 ? 0 : a % b; }
static inline int64_t rt_floordiv(int64_t a, int64_t b) {
  const int64_t rest = rt_mod(a, b);
  return rt_div(a, b) - (rest != 0 && (rest < 0) != (b < 0));
}
static inline int64_t rt_floormod(int64_t a, int64_t b) {
  const int64_t rest = rt_mod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
static inline uint64_t rt_udiv(uint64_t a, uint64_t b) { return b ? a / b : 0; }
static inline uint64_t rt_umod(uint64_t a, uint64_t b) { return b ? a % b : 0; }

static inline int64_t rt_imin(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t rt_imax(int64_t a, int64_t b) { return a > b ? a : b; }
static inline uint64_t rt_umin(uint64_t a, uint64_t b) { return a < b ? a : b; }
static inline uint64_t rt_umax(uint64_t a, uint64_t b) { return a > b ? a : b; }

// A shift by a negative amount, or by the width or more, shifts everything out.
static inline uint64_t rt_shift_left(uint64_t a, uint64_t by) { return by < 64 ? a << by : 0; }
static inline int64_t rt_shift_right(int64_t a, uint64_t by) { return a >> (by < 64 ? by : 63); }
static inline uint64_t rt_ushift_right(uint64_t a, uint64_t by) { return by < 64 ? a >> by : 0; }
static inline uint64_t rt_low_bits(uint64_t a, int bits) {
  return a & ~rt_shift_left(~(uint64_t)0, bits);
}
static inline int rt_popcount(uint64_t a, int bits) {
  return __builtin_popcountll(rt_low_bits(a, bits));
}
static inline int rt_clz(uint64_t a, int bits) {
  return rt_low_bits(a, bits) ? __builtin_clzll(rt_low_bits(a, bits)) - (64 - bits) : bits;
}

// Wraps. A negative power is rounded toward zero.
static inline int64_t rt_integer_pow(int64_t base, int64_t power) {
  if (power < 0) return base == 1 ? 1 : base == -1 ? 1 - 2 * (power & 1) : 0;
  uint64_t result = 1;
  for (uint64_t square = (uint64_t)base; power; power >>= 1, square *= square)
    if (power & 1) result *= square;
  return (int64_t)result;
}

// The widest float, and two things done to its exponent. Some OpenCL devices have no doubles.
#ifdef RT_NO_DOUBLES
typedef float rt_real;
#define rt_scaled(x, power) ldexp((float)(x), power)
#define rt_exponent ilogb
#else
typedef double rt_real;
static inline double rt_scaled(double x, int power) {
  return x * RT_REINTERPRET(uint64_t, double, (uint64_t)(power + 1023) << 52);
}
static inline int rt_exponent(double x) {
  return (int)(RT_REINTERPRET(double, uint64_t, x) >> 52 & 2047) - 1023;
}
#endif

// Floats become integers by rounding toward zero and saturating; NaN gives 0.
static inline int64_t rt_to_int(rt_real x, int bits) {
  const uint64_t limit = (uint64_t)1 << (bits - 1);
  if (x >= (rt_real)limit) return (int64_t)(limit - 1);
  return x > -(rt_real)limit ? (int64_t)x : x == x ? (int64_t)(0 - limit) : 0;
}
static inline uint64_t rt_to_uint(rt_real x, int bits) {
  if (x >= 2 * (rt_real)((uint64_t)1 << (bits - 1))) return rt_low_bits(~(uint64_t)0, bits);
  return x > 0 ? (uint64_t)x : 0;
}

#define RT_FLOAT_FUNCTIONS(T, f)                                                       \
  static inline T rt_min##f(T a, T b) { return a < b || a != a ? a : b; }              \
  static inline T rt_max##f(T a, T b) { return a > b || a != a ? a : b; }              \
  static inline T rt_rsqrt##f(T x) { return 1 / sqrt##f(x); }                          \
  static inline T rt_exp10##f(T x) { return pow##f((T)10, x); }                        \
  static inline T rt_sigmoid##f(T x) { return 1 / (1 + exp##f(-x)); }                  \
  static inline T rt_real_floordiv##f(T a, T b) { return floor##f(a / b); }            \
  static inline T rt_real_floormod##f(T a, T b) {                                      \
    const T rest = fmod##f(a, b);                                                      \
    return rest == 0 ? copysign##f((T)0, b) : (rest < 0) != (b < 0) ? rest + b : rest; \
  }
RT_FLOAT_FUNCTIONS(float, f)
#ifndef RT_NO_DOUBLES
RT_FLOAT_FUNCTIONS(double, )
#endif

// ---- Element types. ----

// Columns: the name, which is also NumPy's; DLPack's code and bits; ONNX's code and name; and the
// name in safetensors files, if they can hold it.
#define RT_ELEMENT_TYPES(X)                       \
  X("bool", RX_BOOL, 8, 9, "bool", "BOOL")        \
  X("int2", RX_INT, 2, 26, "int2", "")            \
  X("int4", RX_INT, 4, 22, "int4", "")            \
  X("int8", RX_INT, 8, 3, "int8", "I8")           \
  X("int16", RX_INT, 16, 5, "int16", "I16")       \
  X("int32", RX_INT, 32, 6, "int32", "I32")       \
  X("int64", RX_INT, 64, 7, "int64", "I64")       \
  X("uint2", RX_UINT, 2, 25, "uint2", "")         \
  X("uint4", RX_UINT, 4, 21, "uint4", "")         \
  X("uint8", RX_UINT, 8, 2, "uint8", "U8")        \
  X("uint16", RX_UINT, 16, 4, "uint16", "U16")    \
  X("uint32", RX_UINT, 32, 12, "uint32", "U32")   \
  X("uint64", RX_UINT, 64, 13, "uint64", "U64")   \
  X("float32", RX_FLOAT, 32, 1, "float", "F32")   \
  X("float64", RX_FLOAT, 64, 11, "double", "F64") \
  RT_NARROW_FLOATS(X)

// Floats of fewer than 32 bits have the same columns, and then an rt_float_format. The last holds
// powers of two, with no sign and no zero.
// clang-format off
#define RT_NARROW_FLOATS(X) \
  X("float16", RX_FLOAT, 16, 10, "float16", "F16", \
    5, 10, 15, RT_IEEE) \
  X("bfloat16", RX_BFLOAT, 16, 16, "bfloat16", "BF16", \
    8, 7, 127, RT_IEEE) \
  X("float4_e2m1fn", RX_FLOAT4_E2M1FN, 4, 23, "float4e2m1", "", \
    2, 1, 1, RT_ALL_FINITE) \
  X("float8_e4m3fn", RX_FLOAT8_E4M3FN, 8, 17, "float8e4m3fn", "F8_E4M3", \
    4, 3, 7, RT_TOP_IS_NAN) \
  X("float8_e4m3fnuz", RX_FLOAT8_E4M3FNUZ, 8, 18, "float8e4m3fnuz", "F8_E4M3FNUZ", \
    4, 3, 8, RT_MINUS_ZERO_IS_NAN) \
  X("float8_e5m2", RX_FLOAT8_E5M2, 8, 19, "float8e5m2", "F8_E5M2", \
    5, 2, 15, RT_IEEE) \
  X("float8_e5m2fnuz", RX_FLOAT8_E5M2FNUZ, 8, 20, "float8e5m2fnuz", "F8_E5M2FNUZ", \
    5, 2, 16, RT_MINUS_ZERO_IS_NAN) \
  X("float8_e8m0fnu", RX_FLOAT8_E8M0FNU, 8, 24, "float8e8m0", "F8_E8M0", \
    8, 0, 127, RT_TOP_IS_NAN)
// clang-format on

// The macros that OpenCL sees name every column, as it has no variadic ones.
static inline bool rt_is_float(int code) {
#define RT_OR_IS(name, own, bits, onnx, onnx_name, safetensors, exponent, fraction, bias, \
                 specials)                                                                \
  || code == (own)
  return false RT_NARROW_FLOATS(RT_OR_IS);
}

// How a format spends the patterns that IEEE 754 keeps for infinity and NaN.
typedef enum { RT_IEEE, RT_TOP_IS_NAN, RT_MINUS_ZERO_IS_NAN, RT_ALL_FINITE } rt_specials;
typedef struct {
  int exponent, fraction, bias;
  rt_specials specials;
} rt_float_format;

// A switch and not a table, so that a kernel's constant code leaves only constants.
static inline rt_float_format rt_narrow_format(int code) {
#define RT_AS_CASE(name, own, bits, onnx, onnx_name, safetensors, exponent, fraction, bias, \
                   specials)                                                                \
  case own: {                                                                               \
    const rt_float_format format = {exponent, fraction, bias, specials};                    \
    return format;                                                                          \
  }
  switch (code) {
    default:
      RT_NARROW_FLOATS(RT_AS_CASE)
  }
}

static inline float rt_widen(int code, uint32_t bits) {
  const rt_float_format f = rt_narrow_format(code);
  const uint32_t sign = 1U << (f.exponent + f.fraction), rest = bits & (sign - 1);
  const uint32_t one = 1U << f.fraction, exponent = rest >> f.fraction, fraction = rest & (one - 1);
  if (f.specials == RT_TOP_IS_NAN && rest == sign - 1) return NAN;
  if (f.specials == RT_MINUS_ZERO_IS_NAN && bits == sign) return NAN;
  rt_real size = exponent || !f.fraction
                     ? rt_scaled(one + fraction, (int)exponent - f.bias - f.fraction)
                     : rt_scaled(fraction, 1 - f.bias - f.fraction);
  if (f.specials == RT_IEEE && rest >= sign - one) size = fraction ? NAN : INFINITY;
  return (float)(bits & sign ? -size : size);
}

// Rounds to nearest, ties to even. What is too large becomes infinity, or NaN in a format without
// it, or the largest value in a format with neither.
static inline uint32_t rt_narrow(int code, rt_real x) {
  const rt_float_format f = rt_narrow_format(code);
  const uint32_t top = 1U << (f.exponent + f.fraction), one = 1U << f.fraction;
  const uint32_t sign = signbit(x) ? top : 0;
  const uint32_t overflow = f.specials == RT_IEEE                ? top - one
                            : f.specials == RT_MINUS_ZERO_IS_NAN ? top
                                                                 : top - 1;
  if (!f.fraction && !(x > 0)) return overflow;
  if (x != x) return f.specials == RT_IEEE ? overflow | one / 2 : overflow;
  const int lowest = (f.fraction ? 1 : 0) - f.bias, own = rt_exponent(x);
  if (own > 128) return sign | overflow;
  const int power = own > lowest ? own : lowest;
  const int64_t steps = (int64_t)nearbyint(rt_scaled(fabs(x), f.fraction - power));
  const int64_t rest = (int64_t)(power + f.bias - 1) * one + steps;
  if (rest <= 0) return f.specials == RT_MINUS_ZERO_IS_NAN ? 0 : sign;
  return sign | (rest < overflow ? (uint32_t)rest : overflow);
}

#endif
