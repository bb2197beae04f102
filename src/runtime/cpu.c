// Checks that the processor has what a model was compiled for. That only helps if the runtime
// itself is compiled for the baseline.
#include "runtime/instance.h"

#if defined(__x86_64__)
#include <cpuid.h>

static bool rt_has_feature(const char *name, size_t length) {
  enum { EBX = 1, ECX = 2, YMM = 0x06, ZMM = 0xE6 };
  // `saved` are the registers that the system must preserve for the feature to be usable.
  static const struct {
    const char *name;
    uint8_t leaf, word, bit, saved;
  } features[] = {
      {"ssse3", 1, ECX, 9, 0},       {"sse4_1", 1, ECX, 19, 0},
      {"sse4_2", 1, ECX, 20, 0},     {"popcnt", 1, ECX, 23, 0},
      {"avx", 1, ECX, 28, YMM},      {"fma", 1, ECX, 12, YMM},
      {"f16c", 1, ECX, 29, YMM},     {"bmi1", 7, EBX, 3, 0},
      {"bmi2", 7, EBX, 8, 0},        {"avx2", 7, EBX, 5, YMM},
      {"avx512f", 7, EBX, 16, ZMM},  {"avx512dq", 7, EBX, 17, ZMM},
      {"avx512cd", 7, EBX, 28, ZMM}, {"avx512bw", 7, EBX, 30, ZMM},
      {"avx512vl", 7, EBX, 31, ZMM}, {"avx512_vnni", 7, ECX, 11, ZMM},
  };
  for (size_t i = 0; i < sizeof features / sizeof *features; i++) {
    if (strncmp(features[i].name, name, length) != 0 || features[i].name[length]) continue;
    unsigned words[4], saved = 0, high = 0;
    __cpuid(0, words[0], words[1], words[2], words[3]);
    if (words[0] < features[i].leaf) return false;
    __cpuid(1, words[0], words[1], words[2], words[3]);
    if (words[ECX] & bit_OSXSAVE) __asm__ volatile("xgetbv" : "=a"(saved), "=d"(high) : "c"(0));
    if (features[i].leaf == 7) __cpuid_count(7, 0, words[0], words[1], words[2], words[3]);
    return words[features[i].word] >> features[i].bit & 1 &&
           (saved & features[i].saved) == features[i].saved;
  }
  return false;
}

#elif defined(__aarch64__) && defined(__linux__) && !defined(RT_NO_OS)

static bool rt_has_feature(const char *name, size_t length) {
  static const char *const bits[] = {
      [1] = "asimd", [10] = "asimdhp", [20] = "asimddp", [22] = "sve"};
  for (size_t i = 0; i < sizeof bits / sizeof *bits; i++)
    if (bits[i] && strncmp(bits[i], name, length) == 0 && !bits[i][length])
      return rt_hardware_capabilities() >> i & 1;
  return false;
}

#else

static bool rt_has_feature(const char *name, size_t length) { return name && length; }

#endif

RT_API int rt_check_cpu(rt_thread *t, const char *features) {
  for (const char *name = features; name && *name; name += strspn(name, " ")) {
    const size_t length = strcspn(name, " ");
    if (length && !rt_has_feature(name, length))
      return rt_fail(t, "this CPU lacks %.*s, which the model needs: build it for a lower --target",
                     (int)length, name);
    name += length;
  }
  return 0;
}
