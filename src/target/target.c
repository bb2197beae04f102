#include "target/target.h"

#define V2_FEATURES "sse4_1 sse4_2 ssse3 popcnt"
#define V3_FEATURES V2_FEATURES " avx avx2 fma f16c bmi1 bmi2"
#define V4_FEATURES V3_FEATURES " avx512f avx512bw avx512cd avx512dq avx512vl"

const Target targets[] = {
    {"x86-64-v4-vnni", "x86_64", "-march=x86-64-v4 -mavx512vnni -mprefer-vector-width=512",
     V4_FEATURES " avx512_vnni", 16, 32, 32 << 10, 1 << 20, NULL},
    {"x86-64-v4", "x86_64", "-march=x86-64-v4 -mprefer-vector-width=512", V4_FEATURES, 16, 32,
     32 << 10, 1 << 20, NULL},
    {"x86-64-v3", "x86_64", "-march=x86-64-v3", V3_FEATURES, 8, 16, 32 << 10, 512 << 10, NULL},
    {"x86-64-v2", "x86_64", "-march=x86-64-v2", V2_FEATURES, 4, 16, 32 << 10, 256 << 10, NULL},
    {"x86-64", "x86_64", "-march=x86-64", "", 4, 16, 32 << 10, 256 << 10, NULL},
    {"aarch64", "aarch64", "-march=armv8-a", "asimd", 4, 32, 64 << 10, 512 << 10, NULL},
    {"wasm32", "wasm32", "-msimd128", "", 4, 16, 32 << 10, 256 << 10, NULL},
    {"generic", "", "", "", 4, 16, 32 << 10, 256 << 10, NULL},
    {"opencl", "", "", "", 4, 16, 32 << 10, 256 << 10, "opencl:0"},
    {"cuda", "", "", "", 4, 16, 32 << 10, 256 << 10, "cuda:0"},
    {0},
};

static const char *native_name(void) {
#if defined(__x86_64__)
#define HAS __builtin_cpu_supports
  if (!HAS("sse4.2") || !HAS("popcnt")) return "x86-64";
  if (!HAS("avx2") || !HAS("fma") || !HAS("bmi2")) return "x86-64-v2";
  const bool wide = HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl");
  return !wide ? "x86-64-v3" : HAS("avx512vnni") ? "x86-64-v4-vnni" : "x86-64-v4";
#elif defined(__aarch64__)
  return "aarch64";
#else
  return "generic";
#endif
}

const Target *find_target(Ctx *c, const char *name) {
  if (word_in("native llvm", name)) name = native_name();
  Spelling spelling = {.word = name};
  consider_spelling(&spelling, "native");
  Text known = {0};
  for (const Target *target = targets; target->name; target++) {
    if (same(target->name, name)) return target;
    consider_spelling(&spelling, target->name);
    put(c, &known, ", %s", target->name);
  }
  fail(c, "unknown target '%s' (there are native%s)%s", name, text_of(&known),
       suggestion(c, &spelling));
}
