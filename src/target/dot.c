#include "target/dot.h"

// `class` is the registers' constraint. A sum is added in C: in assembly, it would make gcc spill.
// So would reordering the additions, which the empty statement after each one prevents.
#define ACCUMULATES(instruction, class) \
  0, "__asm__(\"" instruction "\" : \"+" class "\"(total) : \"" class "\"(a), \"" class "\"(b));"
#define SUMS(instruction, written, read)                                                    \
  1, "__typeof__(total) sum; __asm__(\"" instruction "\" : \"=" written "\"(sum) : \"" read \
     "\"(a), \"" read "\"(b)); total += sum; __asm__(\"\" : \"+" read "\"(total));"
#define X86 " %2, %1, %0"
#define NEON " %0.4s, %1.16b, %2.16b"

// clang-format off
const Dot dots[] = {
  {U8, I8, I32, 4, 16, "x86_64", "avx512_vnni", "__AVX512VNNI__", ACCUMULATES("vpdpbusd" X86, "v")},
  {U8, I8, I32, 4, 8, "x86_64", "avx_vnni", "__AVXVNNI__", ACCUMULATES("%{vex%} vpdpbusd" X86, "x")},
  {I8, I8, I32, 4, 4, "aarch64", "asimddp", "__ARM_FEATURE_DOTPROD", ACCUMULATES("sdot" NEON, "w")},
  {U8, I8, I32, 4, 4, "aarch64", "i8mm", "__ARM_FEATURE_MATMUL_INT8", ACCUMULATES("usdot" NEON, "w")},
  {U8, I8, I16, 2, 32, "x86_64", "avx512bw", "__AVX512BW__", SUMS("vpmaddubsw" X86, "v", "v")},
  {U8, I8, I16, 2, 16, "x86_64", "avx2", "__AVX2__", SUMS("vpmaddubsw" X86, "x", "x")},
  {I16, I16, I32, 2, 16, "x86_64", "avx512_vnni", "__AVX512VNNI__", ACCUMULATES("vpdpwssd" X86, "v")},
  {I16, I16, I32, 2, 8, "x86_64", "avx_vnni", "__AVXVNNI__", ACCUMULATES("%{vex%} vpdpwssd" X86, "x")},
  {I16, I16, I32, 2, 16, "x86_64", "avx512bw", "__AVX512BW__", SUMS("vpmaddwd" X86, "v", "v")},
  {I16, I16, I32, 2, 8, "x86_64", "avx2", "__AVX2__", SUMS("vpmaddwd" X86, "x", "x")},
  {I16, I16, I32, 2, 4, "x86_64", "", "__SSE2__", SUMS("movdqa %1, %0; pmaddwd %2, %0", "&x", "x")},
  {0},
};
// clang-format on

bool offers_dot(const Isa *isa, const Dot *dot) {
  return same(dot->architecture, isa->architecture) &&
         dot->lanes * dtype_bits(dot->total) == isa->lanes * dtype_bits(F32) &&
         (!*dot->feature || word_in(isa->features, dot->feature));
}

bool has_dot(const Isa *isa, DType a, DType b) {
  for (const Dot *dot = dots; dot->spelling; dot++)
    if (dot->a == a && dot->b == b && dot->total == I32 && offers_dot(isa, dot)) return true;
  return false;
}
