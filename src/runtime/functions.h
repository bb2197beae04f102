// The elementary functions of vector.h's vectors, beyond those that every model needs. Each is
// within 1e-6 of the exact value, relatively. The polynomials are fitted for the least relative
// error.
#ifndef RELAXC_RUNTIME_FUNCTIONS_H
#define RELAXC_RUNTIME_FUNCTIONS_H

#include "runtime/vector.h"

#define RT_VECTOR_FUNCTIONS(n, V, I)                                                              \
  /* `size` must not be negative. */                                                              \
  RT_INLINE V rt_signed_as_x##n(V size, V x) { return (V)((I)size | ((I)x & INT32_MIN)); }        \
  RT_INLINE V rt_floor_x##n(V x) {                                                                \
    const V near = rt_round_x##n(x);                                                              \
    return rt_blend_x##n(near > x, near - 1, near);                                               \
  }                                                                                               \
  RT_INLINE V rt_ceil_x##n(V x) { return -rt_floor_x##n(-x); }                                    \
  RT_INLINE V rt_trunc_x##n(V x) { return rt_signed_as_x##n(rt_floor_x##n(rt_fabs_x##n(x)), x); } \
  /* e ln 2 + 2 atanh((m - 1) / (m + 1)), where x is 2^e m and m is within a factor sqrt(2) of 1. \
   */                                                                                             \
  RT_INLINE V rt_log_x##n(V x) {                                                                  \
    const I tiny = x < 0x1p-126F;                                                                 \
    const I bits = (I)rt_blend_x##n(tiny, x * 0x1p23F, x) - 0x3F3504F3;                           \
    const V e = __builtin_convertvector((bits >> 23) - (tiny & 23), V);                           \
    const V m = (V)((bits & 0x7FFFFF) + 0x3F3504F3), r = (m - 1) / (m + 1), s = r * r;            \
    const V p = ((0.298761534F * s + 0.399773498F) * s + 0.666667784F) * s + 2;                   \
    const V y = rt_blend_x##n(x < INFINITY, e * 0.693147181F + r * p, x);                         \
    return rt_blend_x##n(x == 0, rt_all_x##n(-INFINITY),                                          \
                         rt_blend_x##n(x < 0, rt_all_x##n(NAN), y));                              \
  }                                                                                               \
  /* What rounding 1 + x loses is added back. */                                                  \
  RT_INLINE V rt_log1p_x##n(V x) {                                                                \
    const V u = 1 + x, lost = (x - (u - 1)) / u;                                                  \
    return rt_blend_x##n(u == 1, x, rt_log_x##n(u) + (V)((I)lost & (lost == lost)));              \
  }                                                                                               \
  /* Taylor's series, where the subtraction would cancel. */                                      \
  RT_INLINE V rt_expm1_x##n(V x) {                                                                \
    const V high = ((x * (1.0F / 40320) + 1.0F / 5040) * x + 1.0F / 720) * x + 1.0F / 120;        \
    const V p = (((high * x + 1.0F / 24) * x + 1.0F / 6) * x + 0.5F) * x + 1;                     \
    return rt_blend_x##n(rt_fabs_x##n(x) < 0.7F, x * p, rt_floored_exp_x##n(x) - 1);              \
  }                                                                                               \
  /* sin(x + turn * pi). Whole half turns come off in float64, which is exact enough below 2^17.  \
   */                                                                                             \
  RT_INLINE V rt_turned_sin_x##n(V x, float turn) {                                               \
    typedef double wide __attribute__((vector_size(8 * (n))));                                    \
    const V shifted = (x * 0.318309886F + turn) + 0x1.8p23F;                                      \
    const wide k = __builtin_convertvector(shifted - 0x1.8p23F - turn, wide);                     \
    const V r = __builtin_convertvector(                                                          \
        __builtin_convertvector(x, wide) - k * 0x1.921FB544p1 - k * 0x1.0B4611A626331p-33, V);    \
    const V s = r * r;                                                                            \
    const V p = ((2.60375799e-06F * s - 0.00019808689F) * s + 0.00833305364F) * s - 0.16666659F;  \
    return (V)((rt_u32x##n)(r * (p * s + 1)) ^ ((rt_u32x##n)shifted << 31));                      \
  }                                                                                               \
  RT_WAVE(n, V, sin, 0)                                                                           \
  RT_WAVE(n, V, cos, 0.5F)                                                                        \
  RT_INLINE V rt_tan_x##n(V x) { return rt_sin_x##n(x) / rt_cos_x##n(x); }                        \
  RT_INLINE V rt_atan_x##n(V x) {                                                                 \
    const V size = rt_fabs_x##n(x), r = rt_blend_x##n(size > 1, 1 / size, size), s = r * r;       \
    const V high =                                                                                \
        ((-0.00469388607F * s + 0.0242828716F) * s - 0.0595820641F) * s + 0.0992619002F;          \
    const V y = r + r * s * (((high * s - 0.14026652F) * s + 0.199718392F) * s - 0.333322601F);   \
    return rt_signed_as_x##n(rt_blend_x##n(size > 1, 1.57079633F - y, y), x);                     \
  }                                                                                               \
  /* asin(size) up to a half, and beyond that acos(size), which is 2 asin(sqrt((1 - size) / 2)).  \
   */                                                                                             \
  RT_INLINE V rt_small_arc_x##n(V size) {                                                         \
    const V s = rt_blend_x##n(size > 0.5F, 0.5F - 0.5F * size, size * size);                      \
    const V r = rt_blend_x##n(size > 0.5F, 2 * rt_sqrt_x##n(s), size);                            \
    return r +                                                                                    \
           r * s * (((0.049894298F * s + 0.0400610491F) * s + 0.0754020643F) * s + 0.166655893F); \
  }                                                                                               \
  RT_INLINE V rt_asin_x##n(V x) {                                                                 \
    const V size = rt_fabs_x##n(x), arc = rt_small_arc_x##n(size);                                \
    return rt_signed_as_x##n(rt_blend_x##n(size > 0.5F, 1.57079633F - arc, arc), x);              \
  }                                                                                               \
  RT_INLINE V rt_acos_x##n(V x) {                                                                 \
    const V size = rt_fabs_x##n(x), arc = rt_small_arc_x##n(size);                                \
    const V y = rt_blend_x##n(size > 0.5F, arc, 1.57079633F - arc);                               \
    return rt_blend_x##n(x < 0, 3.14159265F - y, y);                                              \
  }

// The C library takes the lanes with large angles.
#define RT_WAVE(n, V, name, turn)                                                        \
  __attribute__((noinline, unused)) static void rt_far_##name##_x##n(const V *x, V *y) { \
    for (int i = 0; i < (n); i++)                                                        \
      if (fabsf((*x)[i]) > 0x1p17F) (*y)[i] = name##f((*x)[i]);                          \
  }                                                                                      \
  RT_INLINE V rt_##name##_x##n(V x) {                                                    \
    V y = rt_turned_sin_x##n(x, turn);                                                   \
    if (rt_any_x##n(rt_fabs_x##n(x) > 0x1p17F)) rt_far_##name##_x##n(&x, &y);            \
    return y;                                                                            \
  }

RT_VECTOR_FUNCTIONS(4, rt_f32x4, rt_i32x4)
RT_VECTOR_FUNCTIONS(8, rt_f32x8, rt_i32x8)
RT_VECTOR_FUNCTIONS(16, rt_f32x16, rt_i32x16)

#endif
