// Vectors of 4, 8 and 16 floats for generated kernels: rt_exp_x8 and so on. The functions are
// accurate to a few units in the last place and pass NaN through. This avoids <immintrin.h>, which
// takes longer to compile than most models.
#ifndef RELAXC_RUNTIME_VECTOR_H
#define RELAXC_RUNTIME_VECTOR_H

#include "runtime/kernel.h"

#pragma GCC diagnostic ignored "-Wpsabi"
#define RT_INLINE static inline __attribute__((always_inline, unused))

// Picks lanes of two vectors; `I` is a vector of integers of their shape.
#ifdef __clang__
#define RT_SHUFFLE(I, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define RT_SHUFFLE(I, a, b, ...) __builtin_shuffle(a, b, (I){__VA_ARGS__})
#endif

// Words as doubles. At -O0, gcc 12 fails on sixteen of them unless they come from a register.
#define RT_DOUBLES(Doubles, words)          \
  ({                                        \
    register __auto_type held = (words);    \
    __builtin_convertvector(held, Doubles); \
  })

#define RT_VECTOR_TYPES(n)                                                          \
  typedef float rt_f32x##n __attribute__((vector_size(4 * (n))));                   \
  typedef int32_t rt_i32x##n __attribute__((vector_size(4 * (n))));                 \
  typedef uint32_t rt_u32x##n __attribute__((vector_size(4 * (n))));                \
  RT_INLINE rt_f32x##n rt_all_x##n(float x) { return x - (rt_f32x##n){0}; }         \
  RT_INLINE rt_f32x##n rt_blend_x##n(rt_i32x##n mask, rt_f32x##n a, rt_f32x##n b) { \
    return (rt_f32x##n)((mask & (rt_i32x##n)a) | (~mask & (rt_i32x##n)b));          \
  }
RT_VECTOR_TYPES(4)
RT_VECTOR_TYPES(8)
RT_VECTOR_TYPES(16)

// ---- What each instruction set does its own way. ----

#define RT_PORTABLE_ARITHMETIC(n)                                         \
  RT_INLINE rt_f32x##n rt_at_least_x##n(rt_f32x##n x, rt_f32x##n limit) { \
    return rt_blend_x##n(limit > x, limit, x);                            \
  }                                                                       \
  RT_INLINE rt_f32x##n rt_at_most_x##n(rt_f32x##n x, rt_f32x##n limit) {  \
    return rt_blend_x##n(limit < x, limit, x);                            \
  }                                                                       \
  RT_INLINE bool rt_any_x##n(rt_i32x##n mask) {                           \
    int32_t any = 0;                                                      \
    for (int i = 0; i < (n); i++) any |= mask[i];                         \
    return any;                                                           \
  }                                                                       \
  RT_INLINE rt_f32x##n rt_sqrt_x##n(rt_f32x##n x) {                       \
    for (int i = 0; i < (n); i++) x[i] = sqrtf(x[i]);                     \
    return x;                                                             \
  }

#define RT_PORTABLE_MEMORY(n)                                                    \
  RT_INLINE rt_f32x##n rt_load_masked_x##n(const void *from, rt_i32x##n mask) {  \
    rt_f32x##n x = {0};                                                          \
    for (int i = 0; i < (n); i++)                                                \
      if (mask[i]) x[i] = ((const float *)from)[i];                              \
    return x;                                                                    \
  }                                                                              \
  RT_INLINE void rt_store_masked_x##n(void *to, rt_f32x##n x, rt_i32x##n mask) { \
    for (int i = 0; i < (n); i++)                                                \
      if (mask[i]) ((float *)to)[i] = x[i];                                      \
  }                                                                              \
  RT_INLINE void rt_store_halves_x##n(uint16_t *to, rt_f32x##n x) {              \
    for (int i = 0; i < (n); i++) to[i] = (uint16_t)rt_narrow(RX_FLOAT, x[i]);   \
  }                                                                              \
  RT_INLINE rt_f32x##n rt_load_halves_x##n(const uint16_t *from) {               \
    rt_f32x##n x = {0};                                                          \
    for (int i = 0; i < (n); i++) x[i] = rt_widen(RX_FLOAT, from[i]);            \
    return x;                                                                    \
  }

// gcc and clang name these builtins differently, but agree on the instructions.
#define RT_X86(n)                                                             \
  RT_INLINE rt_f32x##n rt_at_least_x##n(rt_f32x##n x, rt_f32x##n limit) {     \
    __asm__("vmaxps %1, %2, %0" : "=v"(x) : "v"(x), "v"(limit));              \
    return x;                                                                 \
  }                                                                           \
  RT_INLINE rt_f32x##n rt_at_most_x##n(rt_f32x##n x, rt_f32x##n limit) {      \
    __asm__("vminps %1, %2, %0" : "=v"(x) : "v"(x), "v"(limit));              \
    return x;                                                                 \
  }                                                                           \
  RT_INLINE rt_f32x##n rt_sqrt_x##n(rt_f32x##n x) {                           \
    __asm__("vsqrtps %1, %0" : "=v"(x) : "v"(x));                             \
    return x;                                                                 \
  }                                                                           \
  RT_INLINE void rt_store_halves_x##n(uint16_t *to, rt_f32x##n x) {           \
    __asm__("vcvtps2ph $0, %1, %0" : "=m"(*(uint16_t(*)[n])to) : "v"(x));     \
  }                                                                           \
  RT_INLINE rt_f32x##n rt_load_halves_x##n(const uint16_t *from) {            \
    rt_f32x##n x;                                                             \
    __asm__("vcvtph2ps %1, %0" : "=v"(x) : "m"(*(const uint16_t(*)[n])from)); \
    return x;                                                                 \
  }

#if defined(__aarch64__)
#define RT_NEON_EXTREME(name, instruction)                                      \
  RT_INLINE rt_f32x4 rt_##name##_x4(rt_f32x4 x, rt_f32x4 limit) {               \
    __asm__(instruction " %0.4s, %1.4s, %2.4s" : "=w"(x) : "w"(x), "w"(limit)); \
    return x;                                                                   \
  }
RT_NEON_EXTREME(at_least, "fmax")
RT_NEON_EXTREME(at_most, "fmin")
RT_INLINE bool rt_any_x4(rt_i32x4 mask) { return mask[0] | mask[1] | mask[2] | mask[3]; }
RT_INLINE rt_f32x4 rt_sqrt_x4(rt_f32x4 x) {
  __asm__("fsqrt %0.4s, %1.4s" : "=w"(x) : "w"(x));
  return x;
}
#else
RT_PORTABLE_ARITHMETIC(4)
#endif
RT_PORTABLE_MEMORY(4)

#if defined(__AVX2__) && defined(__F16C__)
RT_X86(8)
RT_INLINE bool rt_any_x8(rt_i32x8 mask) { return __builtin_ia32_movmskps256((rt_f32x8)mask); }
RT_INLINE rt_f32x8 rt_load_masked_x8(const void *from, rt_i32x8 mask) {
  return __builtin_ia32_maskloadps256((const rt_f32x8 *)from, mask);
}
RT_INLINE void rt_store_masked_x8(void *to, rt_f32x8 x, rt_i32x8 mask) {
  __builtin_ia32_maskstoreps256((rt_f32x8 *)to, mask, x);
}
#else
RT_PORTABLE_ARITHMETIC(8)
RT_PORTABLE_MEMORY(8)
#endif

#if defined(__AVX512F__) && defined(__AVX512DQ__)
RT_X86(16)
RT_INLINE bool rt_any_x16(rt_i32x16 mask) { return __builtin_ia32_cvtd2mask512(mask); }
RT_INLINE rt_f32x16 rt_load_masked_x16(const void *from, rt_i32x16 mask) {
  return __builtin_ia32_loadups512_mask((const float *)from, (rt_f32x16){0},
                                        __builtin_ia32_cvtd2mask512(mask));
}
RT_INLINE void rt_store_masked_x16(void *to, rt_f32x16 x, rt_i32x16 mask) {
  __builtin_ia32_storeups512_mask((float *)to, x, __builtin_ia32_cvtd2mask512(mask));
}
#else
RT_PORTABLE_ARITHMETIC(16)
RT_PORTABLE_MEMORY(16)
#endif

// ---- What is the same everywhere. ----

#define RT_VECTOR_MATH(n, V, I)                                                                  \
  RT_INLINE V rt_add_x##n(V a, V b) { return a + b; }                                            \
  RT_INLINE V rt_mul_x##n(V a, V b) { return a * b; }                                            \
  RT_INLINE V rt_max_x##n(V a, V b) { return rt_blend_x##n(b != b, b, rt_at_least_x##n(a, b)); } \
  RT_INLINE V rt_min_x##n(V a, V b) { return rt_blend_x##n(b != b, b, rt_at_most_x##n(a, b)); }  \
  RT_INLINE V rt_fabs_x##n(V x) { return (V)((I)x & INT32_MAX); }                                \
  RT_INLINE V rt_rsqrt_x##n(V x) { return 1.0F / rt_sqrt_x##n(x); }                              \
  RT_INLINE V rt_clamp_x##n(V x, float low, float high) {                                        \
    return rt_at_most_x##n(rt_at_least_x##n(x, rt_all_x##n(low)), rt_all_x##n(high));            \
  }                                                                                              \
  /* Toward zero, within limits that a float holds exactly. NaN gives 0. */                      \
  RT_INLINE I rt_to_int_x##n(V x, float low, float high) {                                       \
    return __builtin_convertvector((V)((I)rt_clamp_x##n(x, low, high) & (x == x)), I);           \
  }                                                                                              \
  RT_INLINE I rt_to_words_x##n(V x) {                                                            \
    return rt_to_int_x##n(x, -0x1p31F, 0x1p31F - 128) | ((x >= 0x1p31F) & 127);                  \
  }                                                                                              \
  RT_INLINE V rt_as_halves_x##n(V x) {                                                           \
    uint16_t halves[n];                                                                          \
    rt_store_halves_x##n(halves, x);                                                             \
    return rt_load_halves_x##n(halves);                                                          \
  }                                                                                              \
  /* A float64 holds the quotient of two words closely enough to be cut to the exact one. */     \
  RT_INLINE I rt_div_words_x##n(I a, I b) {                                                      \
    typedef double wide __attribute__((vector_size(8 * (n))));                                   \
    const I plain = (b != 0) & (b != -1);                                                        \
    const wide by = RT_DOUBLES(wide, (b & plain) | (~plain & 1));                                \
    const I whole = __builtin_convertvector(RT_DOUBLES(wide, a) / by, I);                        \
    return (whole & plain) | (-a & (b == -1));                                                   \
  }                                                                                              \
  /* Adding 2^23 leaves no room for a fraction. */                                               \
  RT_INLINE V rt_round_x##n(V x) {                                                               \
    const V size = rt_fabs_x##n(x), whole = size + 0x1p23F - 0x1p23F;                            \
    return rt_blend_x##n(size < 0x1p23F, (V)((I)whole | ((I)x & INT32_MIN)), x);                 \
  }                                                                                              \
  /* 2^(k - 1) * 2 e^r, with k the nearest integer to x / ln 2. It goes no lower than 3e-38. */  \
  RT_INLINE V rt_floored_exp_x##n(V x) {                                                         \
    const V y = rt_clamp_x##n(x, -86.5F, 89.0F), shifted = y * 1.44269504F + (0x1.8p23F + 126);  \
    const V k = shifted - (0x1.8p23F + 126), r = y - k * 0.693359375F + k * 2.12194440e-4F;      \
    const V p =                                                                                  \
        (((0.0165806059F * r + 0.0837959871F) * r + 0.333352745F) * r + 0.999982953F) * r +      \
        1.9999994F;                                                                              \
    return (p * r + 2) * (V)((rt_u32x##n)shifted << 23);                                         \
  }                                                                                              \
  RT_INLINE V rt_exp_x##n(V x) { return (V)((I)rt_floored_exp_x##n(x) & ~(x < -86.5F)); }        \
  RT_INLINE V rt_sigmoid_x##n(V x) { return 1.0F / (1.0F + rt_floored_exp_x##n(-x)); }           \
  /* Rational functions, fitted for the least relative error up to where the result rounds to 1. \
   */                                                                                            \
  RT_INLINE V rt_erf_x##n(V x) {                                                                 \
    const V y = rt_clamp_x##n(x, -3.92F, 3.92F), s = y * y;                                      \
    const V p =                                                                                  \
        ((((2.05008582e-06F * s + 0.000284883428F) * s + 0.00376563985F) * s + 0.0527487945F) *  \
             s +                                                                                 \
         0.190406974F) *                                                                         \
            s +                                                                                  \
        1.12837915F;                                                                             \
    const V q =                                                                                  \
        ((((3.80917367e-05F * s + 0.00116254141F) * s + 0.0149692623F) * s + 0.114109325F) * s + \
         0.502076528F) *                                                                         \
            s +                                                                                  \
        1.0F;                                                                                    \
    return rt_clamp_x##n(y * p / q, -1, 1);                                                      \
  }                                                                                              \
  RT_INLINE V rt_tanh_x##n(V x) {                                                                \
    const V y = rt_clamp_x##n(x, -9, 9), s = y * y;                                              \
    const V p =                                                                                  \
        (((1.33546894e-08F * s + 2.06091049e-05F) * s + 0.0034955896F) * s + 0.133810269F) * s + \
        0.999999979F;                                                                            \
    const V q =                                                                                  \
        (((7.77657044e-07F * s + 0.000328563715F) * s + 0.0258769879F) * s + 0.467143425F) * s + \
        1.0F;                                                                                    \
    return rt_clamp_x##n(y * p / q, -1, 1);                                                      \
  }
RT_VECTOR_MATH(4, rt_f32x4, rt_i32x4)
RT_VECTOR_MATH(8, rt_f32x8, rt_i32x8)
RT_VECTOR_MATH(16, rt_f32x16, rt_i32x16)

// Across the lanes, by halves.
#define RT_FOLD(name, n, half)                                                    \
  RT_INLINE float rt_reduce_##name##_x##n(rt_f32x##n x) {                         \
    const union {                                                                 \
      rt_f32x##n whole;                                                           \
      rt_f32x##half part[2];                                                      \
    } u = {x};                                                                    \
    return rt_reduce_##name##_x##half(rt_##name##_x##half(u.part[0], u.part[1])); \
  }
#define RT_REDUCTION(name)                                           \
  RT_INLINE float rt_reduce_##name##_x4(rt_f32x4 x) {                \
    x = rt_##name##_x4(x, (rt_f32x4){x[2], x[3], x[0], x[1]});       \
    return rt_##name##_x4(x, (rt_f32x4){x[1], x[0], x[3], x[2]})[0]; \
  }                                                                  \
  RT_FOLD(name, 8, 4)                                                \
  RT_FOLD(name, 16, 8)
RT_REDUCTION(add)
RT_REDUCTION(mul)
RT_REDUCTION(min)
RT_REDUCTION(max)

#endif
