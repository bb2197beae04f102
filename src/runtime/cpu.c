// Checks that the processor has what a model was compiled for. That only helps if the runtime
// itself is compiled for the baseline.
#include "runtime/cpu.h"

#include "runtime/instance.h"

RT_UNUSED static bool rt_is_word(const char *word, const char *text, size_t length) {
  return strncmp(word, text, length) == 0 && !word[length];
}

#if defined(__x86_64__)
#include <cpuid.h>

static bool rt_has_feature(const char *name, size_t length) {
  enum { EAX = 0, EBX = 1, ECX = 2, YMM = 0x06, ZMM = 0xE6 };
  // `saved` are the registers that the system must preserve for the feature to be usable.
  static const struct {
    const char *name;
    unsigned leaf, subleaf, word, bit, saved;
  } features[] = {
      {"ssse3", 1, 0, ECX, 9, 0},        {"sse4_1", 1, 0, ECX, 19, 0},
      {"sse4_2", 1, 0, ECX, 20, 0},      {"popcnt", 1, 0, ECX, 23, 0},
      {"avx", 1, 0, ECX, 28, YMM},       {"fma", 1, 0, ECX, 12, YMM},
      {"f16c", 1, 0, ECX, 29, YMM},      {"bmi1", 7, 0, EBX, 3, 0},
      {"bmi2", 7, 0, EBX, 8, 0},         {"avx2", 7, 0, EBX, 5, YMM},
      {"avx512f", 7, 0, EBX, 16, ZMM},   {"avx512dq", 7, 0, EBX, 17, ZMM},
      {"avx512cd", 7, 0, EBX, 28, ZMM},  {"avx512bw", 7, 0, EBX, 30, ZMM},
      {"avx512vl", 7, 0, EBX, 31, ZMM},  {"avx512_vnni", 7, 0, ECX, 11, ZMM},
      {"avx_vnni", 7, 1, EAX, 4, YMM},   {"movbe", 1, 0, ECX, 22, 0},
      {"abm", 0x80000001, 0, ECX, 5, 0},
  };
  for (size_t i = 0; i < sizeof features / sizeof *features; i++) {
    if (!rt_is_word(features[i].name, name, length)) continue;
    unsigned w[4] = {0}, saved = 0, high = 0;
    __get_cpuid(1, &w[0], &w[1], &w[2], &w[3]);
    if (w[ECX] & bit_OSXSAVE) __asm__ volatile("xgetbv" : "=a"(saved), "=d"(high) : "c"(0));
    return __get_cpuid_count(features[i].leaf, features[i].subleaf, &w[0], &w[1], &w[2], &w[3]) &&
           w[features[i].word] >> features[i].bit & 1 &&
           (saved & features[i].saved) == features[i].saved;
  }
  return false;
}

#elif defined(__aarch64__) && !defined(RT_NO_OS)

static bool rt_has_feature(const char *name, size_t length) {
  static const struct {
    const char *name;
    int bit;
  } features[] = {{"asimd", RT_ASIMD}, {"asimddp", RT_DOTPROD}, {"i8mm", RT_I8MM}};
  for (size_t i = 0; i < sizeof features / sizeof *features; i++)
    if (rt_is_word(features[i].name, name, length))
      return rt_hardware_capabilities() >> features[i].bit & 1;
  return false;
}

#else

static bool rt_has_feature(const char *name, size_t length) { return name && length; }

#endif

RT_API const char *rt_missing_feature(const char *features) {
  for (const char *name = features; name && *name; name += strspn(name, " ")) {
    const size_t length = strcspn(name, " ");
    if (length && !rt_has_feature(name, length)) return name;
    name += length;
  }
  return NULL;
}

RT_API int rt_check_cpu(rt_thread *t, const char *features) {
  const char *name = rt_missing_feature(features);
  if (!name) return 0;
  return rt_fail(t, "this CPU lacks %.*s, which the model needs: build it for a lower --target",
                 (int)strcspn(name, " "), name);
}
