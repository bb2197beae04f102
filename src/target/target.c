#include "target/target.h"

#include <stdlib.h>

#include "runtime/cpu.h"

#define V2_FEATURES "sse4_1 sse4_2 ssse3 popcnt"
#define V3_FEATURES V2_FEATURES " avx avx2 fma f16c bmi1 bmi2 abm movbe"
#define V4_FEATURES V3_FEATURES " avx512f avx512bw avx512cd avx512dq avx512vl"
// Feature by feature, since the levels have names only from gcc 11 and clang 12 on.
#define V2_FLAGS "-march=x86-64 -msse4.2 -mpopcnt"
#define V3_FLAGS V2_FLAGS " -mavx2 -mfma -mf16c -mbmi -mbmi2 -mlzcnt -mmovbe"
#define WIDE " -mprefer-vector-width=512"
#define V4_FLAGS V3_FLAGS " -mavx512f -mavx512bw -mavx512cd -mavx512dq -mavx512vl" WIDE

// The best first within an architecture, since "native" is the first that this processor can run.
static const Isa isas[] = {
    {"x86-64-v4-vnni", "x86_64", V4_FLAGS " -mavx512vnni", V4_FEATURES " avx512_vnni", 16, 32,
     1 << 20, "-mcpu=x86_64_v4+avx512vnni" WIDE, NULL, true},
    {"x86-64-v4", "x86_64", V4_FLAGS, V4_FEATURES, 16, 32, 1 << 20, "-mcpu=x86_64_v4" WIDE, NULL,
     false},
    {"x86-64-v3-vnni", "x86_64", V3_FLAGS " -mavxvnni", V3_FEATURES " avx_vnni", 8, 16, 1 << 20,
     "-mcpu=x86_64_v3+avxvnni", "x86-64-v3", true},
    {"x86-64-v3", "x86_64", V3_FLAGS, V3_FEATURES, 8, 16, 512 << 10, "-mcpu=x86_64_v3", NULL,
     false},
    {"x86-64-v2", "x86_64", V2_FLAGS, V2_FEATURES, 4, 16, 256 << 10, "-mcpu=x86_64_v2", NULL,
     false},
    {"x86-64", "x86_64", "-march=x86-64", "", 4, 16, 256 << 10, "-mcpu=x86_64", NULL, false},
    {"aarch64-i8mm", "aarch64", "-march=armv8.2-a+dotprod+i8mm", "asimd asimddp i8mm", 4, 32,
     1 << 20, "-mcpu=baseline+v8_2a+dotprod+i8mm", "aarch64-dotprod", true},
    {"aarch64-dotprod", "aarch64", "-march=armv8.2-a+dotprod", "asimd asimddp", 4, 32, 512 << 10,
     "-mcpu=baseline+v8_2a+dotprod", NULL, true},
    {"aarch64", "aarch64", "-march=armv8-a", "asimd", 4, 32, 512 << 10, "", NULL, false},
    {"wasm32", "wasm32", "-msimd128", "", 4, 16, 256 << 10, "-msimd128", NULL, false},
    {"generic", "", "", "", 4, 16, 256 << 10, "", NULL, false},
};
static const char *const devices[] = {"opencl", "cuda"};

static bool runs_here(const Isa *isa) {
  return !*isa->architecture ||
         (same(isa->architecture, RT_ARCHITECTURE) && !rt_missing_feature(isa->features));
}

const Isa *runnable_isa(int rank) {
  for (const Isa *isa = isas; isa < isas + COUNT(isas); isa++)
    if (runs_here(isa) && rank-- == 0) return isa;
  return NULL;
}

const Isa *isa_above(const Isa *isa) {
  return isa > isas && same(isa[-1].architecture, isa->architecture) ? isa - 1 : NULL;
}

static Platform *new_platform(Ctx *c, const char *name, const OsSystem *system) {
  Platform *platform = NEW(c, Platform, 1);
  *platform = (Platform){name, true, system, system->triple, false};
  return platform;
}

static Target *new_target(Ctx *c, const char *name, const Isa *isa, const char *device) {
  Platform *platform = new_platform(c, os_this_system()->name, os_this_system());
  if (same(isa->architecture, "wasm32")) platform->name = "wasi", platform->has_system = false;
  Target *target = NEW(c, Target, 1);
  *target = (Target){name, isa, platform, device, false};
  return target;
}

// Of "linux-musl" or "linux-glibc2.28"; NULL for any other name.
static const char *libc_triple(Ctx *c, const char *name) {
  static const char glibc[] = "linux-glibc2.";
  if (same(name, "linux-musl")) return OS_MUSL_TRIPLE;
  if (!starts_with(name, glibc)) return NULL;
  const char *minor = name + strlen(glibc);
  if (strlen(minor) != 2 || strspn(minor, "0123456789") != 2) return NULL;
  if (strtol(minor, NULL, 10) < OS_OLDEST_GLIBC)
    fail(c, "--platform %s: the oldest glibc that models run on is 2.%d", name, OS_OLDEST_GLIBC);
  return format(c, OS_GLIBC_TRIPLE "2.%s", minor);
}

const Target *on_platform(Ctx *c, const Target *target, const char *name) {
  if (!name) return target;
  if (!target->platform->has_system)
    fail(c, "--target %s has no choice of --platform", target->name);
  const char *libc = libc_triple(c, name);
  Spelling spelling = {.word = name};
  Text known = {0};
  for (const OsSystem *system = os_systems; system->name; system++) {
    consider_spelling(&spelling, system->name);
    put(c, &known, "%s, ", system->name);
    if (!same(system->name, libc ? "linux" : name)) continue;
    Platform *platform = new_platform(c, name, system);
    if (libc) platform->triple = libc, platform->names_libc = true;
    Target *moved = NEW(c, Target, 1);
    *moved = *target;
    moved->platform = platform;
    return moved;
  }
  fail(c,
       "unknown platform '%s' (there are %slinux-musl, and linux-glibc2.28 or another version)%s",
       name, text_of(&known), suggestion(c, &spelling));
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
    if (!isa_above(isa) || isa_above(isa + 1)) continue;  // all but the lowest of several
    const char *all = format(c, "%s-all", isa->name);
    consider_spelling(&spelling, all);
    put(c, &known, ", %s", all);
    if (!same(all, name)) continue;
    Target *target = new_target(c, all, isa, NULL);
    target->has_levels = true;
    return target;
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
