#include "target/target.h"

#include "runtime/cpu.h"

#define V2_FEATURES "sse4_1 sse4_2 ssse3 popcnt"
#define V3_FEATURES V2_FEATURES " avx avx2 fma f16c bmi1 bmi2"
#define V4_FEATURES V3_FEATURES " avx512f avx512bw avx512cd avx512dq avx512vl"

// The best first within an architecture, since "native" is the first that this processor can run.
static const Isa isas[] = {
    {"x86-64-v4-vnni", "x86_64", "-march=x86-64-v4 -mavx512vnni -mprefer-vector-width=512",
     V4_FEATURES " avx512_vnni", 16, 32, 1 << 20},
    {"x86-64-v4", "x86_64", "-march=x86-64-v4 -mprefer-vector-width=512", V4_FEATURES, 16, 32,
     1 << 20},
    {"x86-64-v3-vnni", "x86_64", "-march=x86-64-v3 -mavxvnni", V3_FEATURES " avx_vnni", 8, 16,
     1 << 20},
    {"x86-64-v3", "x86_64", "-march=x86-64-v3", V3_FEATURES, 8, 16, 512 << 10},
    {"x86-64-v2", "x86_64", "-march=x86-64-v2", V2_FEATURES, 4, 16, 256 << 10},
    {"x86-64", "x86_64", "-march=x86-64", "", 4, 16, 256 << 10},
    {"aarch64-i8mm", "aarch64", "-march=armv8.2-a+dotprod+i8mm", "asimd asimddp i8mm", 4, 32,
     1 << 20},
    {"aarch64-dotprod", "aarch64", "-march=armv8.2-a+dotprod", "asimd asimddp", 4, 32, 512 << 10},
    {"aarch64", "aarch64", "-march=armv8-a", "asimd", 4, 32, 512 << 10},
    {"wasm32", "wasm32", "-msimd128", "", 4, 16, 256 << 10},
    {"generic", "", "", "", 4, 16, 256 << 10},
};
static const Platform posix = {"posix", true}, wasi = {"wasi", false};
static const char *const devices[] = {"opencl", "cuda"};

static bool runs_here(const Isa *isa) {
  return !*isa->architecture ||
         (same(isa->architecture, RT_ARCHITECTURE) && !rt_missing_feature(isa->features));
}

static const Target *new_target(Ctx *c, const char *name, const Isa *isa, const char *device) {
  Target *target = NEW(c, Target, 1);
  *target = (Target){name, isa, same(isa->architecture, "wasm32") ? &wasi : &posix, device};
  return target;
}

const Target *find_target(Ctx *c, const char *name) {
  Spelling spelling = {.word = name};
  consider_spelling(&spelling, "native");
  Text known = {0};
  for (const Isa *isa = isas; isa < isas + COUNT(isas); isa++) {
    if (word_in("native llvm", name) ? runs_here(isa) : same(isa->name, name))
      return new_target(c, isa->name, isa, NULL);
    consider_spelling(&spelling, isa->name);
    put(c, &known, ", %s", isa->name);
  }
  for (int i = 0; i < COUNT(devices); i++) {
    if (same(devices[i], name))
      return new_target(c, devices[i], find_target(c, "generic")->isa, format(c, "%s:0", name));
    consider_spelling(&spelling, devices[i]);
    put(c, &known, ", %s", devices[i]);
  }
  fail(c, "unknown target '%s' (there are native%s)%s", name, text_of(&known),
       suggestion(c, &spelling));
}
