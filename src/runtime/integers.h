// Vectors of small integers for generated kernels, and their conversion from floats.
#ifndef RELAXC_RUNTIME_INTEGERS_H
#define RELAXC_RUNTIME_INTEGERS_H

#include "runtime/vector.h"

// Rounds to the nearest integer within limits that are integers below 2^22. NaN gives `low`.
#define RT_PORTABLE_NEAREST(n)                                                          \
  RT_INLINE rt_i32x##n rt_nearest_x##n(rt_f32x##n x, rt_f32x##n low, rt_f32x##n high) { \
    const rt_f32x##n within = rt_at_most_x##n(rt_blend_x##n(x > low, x, low), high);    \
    return (rt_i32x##n)(within + 0x1.8p23F) - 0x4B400000;                               \
  }
#define RT_X86_NEAREST(n)                                                               \
  RT_INLINE rt_i32x##n rt_nearest_x##n(rt_f32x##n x, rt_f32x##n low, rt_f32x##n high) { \
    rt_i32x##n whole;                                                                   \
    __asm__("vcvtps2dq %1, %0"                                                          \
            : "=v"(whole)                                                               \
            : "v"(rt_at_most_x##n(rt_at_least_x##n(low, x), high)));                    \
    return whole;                                                                       \
  }

// Between words and narrower integers: rt_uint8_from_words_x8, rt_words_from_int16_x16 and so on.
// Words that are narrowed must fit. gcc would convert lane by lane, or through halves.
#define RT_PORTABLE_WIDTH(type, n, ...)                                                  \
  typedef type##_t rt_##type##x##n __attribute__((vector_size(n * sizeof(type##_t))));   \
  RT_INLINE rt_##type##x##n rt_##type##_from_words_x##n(rt_i32x##n x) {                  \
    typedef int16_t shorts __attribute__((vector_size(2 * (n))));                        \
    return __builtin_convertvector(__builtin_convertvector(x, shorts), rt_##type##x##n); \
  }                                                                                      \
  RT_INLINE rt_i32x##n rt_words_from_##type##_x##n(rt_##type##x##n x) {                  \
    return __builtin_convertvector(x, rt_i32x##n);                                       \
  }
#define RT_X86_WIDTH(type, n, widen, narrow)                                           \
  typedef type##_t rt_##type##x##n __attribute__((vector_size(n * sizeof(type##_t)))); \
  RT_INLINE rt_##type##x##n rt_##type##_from_words_x##n(rt_i32x##n x) {                \
    rt_##type##x##n y;                                                                 \
    rt_i32x##n spare;                                                                  \
    __asm__(narrow : "=v"(y), "=&v"(spare) : "v"(x));                                  \
    return y;                                                                          \
  }                                                                                    \
  RT_INLINE rt_i32x##n rt_words_from_##type##_x##n(rt_##type##x##n x) {                \
    rt_i32x##n y;                                                                      \
    __asm__(widen " %1, %0" : "=v"(y) : "vm"(x));                                      \
    return y;                                                                          \
  }
#define RT_WIDTHS(WIDTH, n, to_uint8, to_int8, to_uint16, to_int16) \
  WIDTH(uint8, n, "vpmovzxbd", to_uint8)                            \
  WIDTH(int8, n, "vpmovsxbd", to_int8)                              \
  WIDTH(uint16, n, "vpmovzxwd", to_uint16)                          \
  WIDTH(int16, n, "vpmovsxwd", to_int16)
#define RT_PACKED(how) "vextracti128 $1, %2, %x1\n vpack" how "dw %x1, %x2, %x0\n"

// rt_load_masked and rt_store_masked for bytes, and the widening of twice as many to 16 bits.
#define RT_PORTABLE_MASKED_BYTES(n)                                                      \
  RT_INLINE rt_uint8x##n rt_load_masked_bytes_x##n(const void *from, rt_i32x##n mask) {  \
    rt_uint8x##n x = {0};                                                                \
    for (int i = 0; i < (n); i++)                                                        \
      if (mask[i]) x[i] = ((const uint8_t *)from)[i];                                    \
    return x;                                                                            \
  }                                                                                      \
  RT_INLINE void rt_store_masked_bytes_x##n(void *to, rt_uint8x##n x, rt_i32x##n mask) { \
    for (int i = 0; i < (n); i++)                                                        \
      if (mask[i]) ((uint8_t *)to)[i] = x[i];                                            \
  }
#define RT_PORTABLE_SHORTS(Shorts, instruction, x) __builtin_convertvector(x, Shorts)
#define RT_X86_SHORTS(Shorts, instruction, x)                \
  ({                                                         \
    Shorts shorts;                                           \
    __asm__(instruction " %1, %0" : "=v"(shorts) : "vm"(x)); \
    shorts;                                                  \
  })

// clang converts whole vectors by itself, and cannot give assembly a vector of 8 bytes.
#ifdef __clang__
#undef RT_X86_WIDTH
#undef RT_X86_SHORTS
#define RT_X86_WIDTH RT_PORTABLE_WIDTH
#define RT_X86_SHORTS RT_PORTABLE_SHORTS
#endif

RT_PORTABLE_NEAREST(4)
RT_WIDTHS(RT_PORTABLE_WIDTH, 4, , , , )
RT_PORTABLE_MASKED_BYTES(4)
#if defined(__AVX2__) && defined(__F16C__) && !defined(__AVX512F__)
RT_X86_NEAREST(8)
RT_WIDTHS(RT_X86_WIDTH, 8, RT_PACKED("ss") "vpackuswb %x0, %x0, %x0",
          RT_PACKED("ss") "vpacksswb %x0, %x0, %x0", RT_PACKED("us"), RT_PACKED("ss"))
#define RT_SHORTS_x16 RT_X86_SHORTS
#else
RT_PORTABLE_NEAREST(8)
RT_WIDTHS(RT_PORTABLE_WIDTH, 8, , , , )
#define RT_SHORTS_x16 RT_PORTABLE_SHORTS
#endif
RT_PORTABLE_MASKED_BYTES(8)
#if defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__)
RT_X86_NEAREST(16)
RT_WIDTHS(RT_X86_WIDTH, 16, "vpmovdb %2, %0", "vpmovdb %2, %0", "vpmovdw %2, %0", "vpmovdw %2, %0")
typedef char rt_charx16 __attribute__((vector_size(16)));
RT_INLINE rt_uint8x16 rt_load_masked_bytes_x16(const void *from, rt_i32x16 mask) {
  return (rt_uint8x16)__builtin_ia32_loaddquqi128_mask(from, (rt_charx16){0},
                                                       __builtin_ia32_cvtd2mask512(mask));
}
RT_INLINE void rt_store_masked_bytes_x16(void *to, rt_uint8x16 x, rt_i32x16 mask) {
  __builtin_ia32_storedquqi128_mask(to, (rt_charx16)x, __builtin_ia32_cvtd2mask512(mask));
}
#define RT_SHORTS_x32 RT_X86_SHORTS
#else
RT_PORTABLE_NEAREST(16)
RT_WIDTHS(RT_PORTABLE_WIDTH, 16, , , , )
RT_PORTABLE_MASKED_BYTES(16)
#define RT_SHORTS_x32 RT_PORTABLE_SHORTS
#endif

#endif
