// Running the C compiler, without a shell.
#ifndef RELAXC_DRIVER_TOOLCHAIN_H
#define RELAXC_DRIVER_TOOLCHAIN_H

#include "driver/driver.h"
#include "os/process.h"

// What generated code counts on, whoever compiles it.
#define REQUIRED_FLAGS "-fno-math-errno -fwrapv -fno-strict-aliasing"
#define KERNEL_FLAGS "-O2 -ffp-contract=fast"

typedef struct {
  const char *command, *flags;  // each is words, separated by spaces
  const Target *target;
  bool is_zig;           // whose clang serves every platform, and spells some flags its own way
  const char *variable;  // a NAME=value for its environment, or NULL
} Compiler;

bool is_foreign(Ctx *c, const Target *target);  // whether its code cannot run in this process
// What the user names, or else the first of the usual ones that is installed.
Compiler target_compiler(Ctx *c, const Options *options, const Target *target);
Compiler host_compiler(Ctx *c, const Options *options, const Target *target);
bool is_installed(Ctx *c, const char *command);
// zig keeps the C libraries that it builds in the user's cache. This gives it a place in `folder`
// if there is none.
Compiler with_spare_cache(Ctx *c, Compiler compiler, const char *folder);
const char *isa_flags(Ctx *c, Compiler compiler, const Isa *isa);
// The instruction set or, if the compiler is too old for that, its stand-in. Writes in `folder`.
const Isa *known_isa(Ctx *c, Compiler compiler, const Isa *isa, const char *folder);
// Whether its objects surely link with those of the compiler that built relaxc.
bool is_system_compiler(Compiler compiler);
// Text that changes when the compiler is replaced.
const char *compiler_identity(Ctx *c, Compiler compiler);

// A running program. It is waited for when the innermost protect() ends, at the latest.
typedef struct {
  OsProcess process;  // 0 once it has ended
  const char *program, *output, *log;
} Job;
typedef VEC(const char *) Words;
void push_words(Ctx *c, Words *words, const char *text);  // splits at spaces outside quotes
// The job is to make the file `output`; what it says goes to the file `log`.
// `mend` says what to do if the program is missing.
Job *start_job(Ctx *c, Words *command, const char *output, const char *log, const char *mend);
const char *finish_job(Ctx *c, Job *job);  // gives the output, or fails with what the job said

// Writes `code` to `stem`.c and starts compiling it to `stem`.o.
Job *start_compiling(Ctx *c, Compiler compiler, const char *flags, const char *stem,
                     const char *code);
// Each takes the paths of objects; the linker takes assembly files too.
void link_shared(Ctx *c, Compiler compiler, const Words *inputs, const char *output,
                 const char *log);
void link_static(Ctx *c, Compiler compiler, const Words *inputs, const char *output,
                 const char *log);

#endif
