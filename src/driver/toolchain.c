#include "driver/toolchain.h"

#include <errno.h>

#include "base/file.h"
#include "os/runtime/system.h"

// By default zig adds debugging information, checks and frame pointers.
#define ZIG_FLAGS "-g0 -fno-sanitize=undefined -fno-stack-protector -fomit-frame-pointer"
// These are for the parts of the C library that it builds, once for each choice of flags.
#define ZIG_LINK_FLAGS "-O2 -g0 -s"
#define ZIG_CACHE "ZIG_GLOBAL_CACHE_DIR"
enum { QUOTED_LOG_BYTES = 2500 };

// ---- Choosing a compiler. ----

static const char *architecture_of(Ctx *c, const Target *target) {
  return (*target->isa->architecture ? target : find_target(c, "native"))->isa->architecture;
}

bool is_foreign(Ctx *c, const Target *target) {
  const Target *host = find_target(c, "native");
  return !same(architecture_of(c, target), host->isa->architecture) ||
         target->platform->system != host->platform->system ||
         same(target->platform->triple, OS_MUSL_TRIPLE) !=
             same(host->platform->triple, OS_MUSL_TRIPLE);
}

static Words words_of(Ctx *c, const char *text) {
  Words words = {0};
  push_words(c, &words, text);
  return words;
}

bool is_installed(Ctx *c, const char *command) {
  const Words words = words_of(c, command);
  char path[OS_PATH_BYTES];
  return words.n && os_find_program(words.at[0], path);
}

// The words that start zig, as in "python -m ziglang cc"; none if this is another compiler.
static Words zig_words(Ctx *c, const char *command) {
  Words words = words_of(c, command);
  while (words.n && !word_in("zig python-zig ziglang", base_name(words.at[words.n - 1]))) words.n--;
  return words;
}

// The ziglang package lies beside our Python package, and its script beside our command.
static const char *find_zig(Ctx *c) {
  static const char *const names[] = {"../ziglang/zig", "./python-zig", "zig", "python-zig"};
  for (int i = 0; i < COUNT(names); i++) {
    char beside[RT_PATH_BYTES], path[OS_PATH_BYTES];
    const char *name = *names[i] == '.' ? rt_path_beside(names[i], names[i], beside) : names[i];
    if (*name == '.' || !os_find_program(name, path)) continue;
    const char quote = strchr(name, '"') ? '\'' : '"';
    return format(c, "%c%s%c cc", quote, name, quote);
  }
  return NULL;
}

static bool needs_zig(const Target *target) {
  return target->platform->system != os_this_system() || target->platform->names_libc;
}

static const char *usual_command(Ctx *c, const Target *target) {
  const char *own = is_foreign(c, target)
                        ? format(c, "%s" OS_CROSS_COMPILER_SUFFIX, target->isa->architecture)
                        : "cc";
  if (needs_zig(target)) own = "zig cc";
  const char *const choices[] = {own, "gcc", "clang"};
  for (int i = 0; i < (same(own, "cc") ? COUNT(choices) : 1); i++)
    if (!needs_zig(target) && is_installed(c, choices[i])) return choices[i];
  const char *zig = find_zig(c);
  return zig ? zig : own;
}

static Compiler new_compiler(Ctx *c, const char *command, const char *flags, const Target *target) {
  if (!command) command = usual_command(c, target);
  return (Compiler){command, flags ? flags : "", target, zig_words(c, command).n > 0, NULL};
}

Compiler target_compiler(Ctx *c, const Options *options, const Target *target) {
  const char *command = options->value[OPTION_CC], *ambient = environment("CC");
  // $CC is this system's compiler, and can serve another only if it is zig.
  if (!command && ambient && (!needs_zig(target) || zig_words(c, ambient).n)) command = ambient;
  const Compiler compiler = new_compiler(c, command, options->value[OPTION_CFLAGS], target);
  if (!compiler.is_zig && target->platform->names_libc)
    fail(c, "only zig can choose a C library: drop either --cc or --platform %s",
         target->platform->name);
  return compiler;
}

Compiler host_compiler(Ctx *c, const Options *options, const Target *target) {
  const char *command = environment("CC_FOR_BUILD");
  if (!command && !is_foreign(c, target) && !target->platform->names_libc)
    command = target_compiler(c, options, target).command;
  return new_compiler(c, command, "", find_target(c, "native"));
}

Compiler with_spare_cache(Ctx *c, Compiler compiler, const char *folder) {
  char root[OS_PATH_BYTES];
  if (compiler.is_zig && !environment(ZIG_CACHE) &&
      !(os_cache_root(root) && os_make_folders(root) && os_can_write(root)))
    compiler.variable = format(c, ZIG_CACHE "=%s/zig", folder);
  return compiler;
}

// By the file that its command leads to, as cc does to gcc-12. On macOS, gcc is clang.
static bool is_gcc(Ctx *c, Compiler compiler) {
  const Words words = words_of(c, compiler.command);
  char path[OS_PATH_BYTES];
  const char *file = words.n && os_find_program(words.at[0], path) ? resolved_path(c, path) : NULL;
  return file && strstr(base_name(file), "gcc") && same(os_this_system()->name, "linux");
}

const char *isa_flags(Ctx *c, Compiler compiler, const Isa *isa) {
  if (compiler.is_zig) return isa->zig_flags;
  if (!word_in(isa->features, "avx2") || !is_gcc(c, compiler)) return isa->flags;
  // Before version 11 it moves such vectors in halves, which costs a fifth of the speed.
  return format(c, "%s -mno-avx256-split-unaligned-load -mno-avx256-split-unaligned-store",
                isa->flags);
}

bool is_system_compiler(Compiler compiler) {
  const char *command = compiler.command;
  return !*compiler.flags &&
         (same(command, "cc") || same(command, "gcc") || same(command, "clang"));
}

void push_words(Ctx *c, Words *words, const char *text) {
  while (*(text += strspn(text, " \t\n"))) {
    Text word = {0};
    for (char quote = 0; *text && (quote || !strchr(" \t\n", *text)); text++) {
      if (quote ? *text == quote : *text == '"' || *text == '\'')
        quote = (char)(quote ? 0 : *text);
      else
        put_bytes(c, &word, text, 1);
    }
    PUSH(c, words, text_of(&word));
  }
}

static const char *triple_of(Ctx *c, const Target *target) {
  return format(c, "%s-%s", architecture_of(c, target), target->platform->triple);
}

static const char *program_stamp(Ctx *c, const char *name) {
  char path[OS_PATH_BYTES];
  return os_find_program(name, path) ? file_stamp(c, path) : NULL;
}

const char *compiler_identity(Ctx *c, Compiler compiler) {
  const Words words = words_of(c, compiler.command);
  Text text = {0};
  put(c, &text, "%s\n%s", compiler.command, compiler.flags);
  if (compiler.is_zig) put(c, &text, "\n%s", triple_of(c, compiler.target));
  // Every word, because the first may be a launcher such as ccache.
  for (int i = 0; i < words.n; i++) {
    const char *stamp = words.at[i][0] == '-' ? NULL : program_stamp(c, words.at[i]);
    put(c, &text, "\n%s", stamp ? stamp : "");
  }
  return text_of(&text);
}

// ---- Running one. ----

static OsExit wait_for(Job *job) {
  const OsExit end = job->process ? os_wait(job->process) : (OsExit){0};
  job->process = 0;
  return end;
}

static void abandon(void *job) { wait_for(job); }

static const char *how_to_install(Ctx *c, Compiler compiler) {
  static const char zig[] = "pip install ziglang";
  if (compiler.is_zig) return format(c, "This build needs zig's C compiler: %s", zig);
  const char *package = "gcc";
  if (ends_with(compiler.command, OS_CROSS_COMPILER_SUFFIX)) {
    package = format(c, "gcc-%.*s", (int)strlen(compiler.command) - 4, compiler.command);
    for (char *at = strchr(package, '_'); at; at = strchr(at, '_')) *at = '-';
  }
  return format(c,
                "Building needs a C compiler. Install one (%s, or on Debian or Ubuntu: apt install "
                "%s), or name it with $CC or --cc.",
                zig, package);
}

static Job *start_with(Ctx *c, const char *variable, Words *command, const char *output,
                       const char *log, const char *mend) {
  PUSH(c, command, NULL);
  Job *job = alloc_kept(c, 1, sizeof *job);
  *job = (Job){0, command->at[0], output, log};
  defer(c, abandon, job);
  job->process = os_start(command->at, variable, NULL, log);
  if (!job->process) fail(c, "cannot run '%s': %s\n%s", job->program, strerror(errno), mend);
  return job;
}

Job *start_job(Ctx *c, Words *command, const char *output, const char *log, const char *mend) {
  return start_with(c, NULL, command, output, log, mend);
}

const char *finish_job(Ctx *c, Job *job) {
  const OsExit end = wait_for(job);
  // A host that ignores SIGCHLD gets no status; the output file then tells.
  if (!end.status && !end.signal && os_exists(job->output)) return job->output;
  const Mapping log = map_file_briefly(c, job->log);
  const char *how = end.signal   ? format(c, "was killed by signal %d", end.signal)
                    : end.status ? format(c, "failed with status %d", end.status)
                                 : "wrote nothing";
  fail(c, "'%s' %s%s%.*s", job->program, how, log.size ? ":\n" : "",
       (int)MIN(log.size, QUOTED_LOG_BYTES), log.data);
}

// So that a path is never taken for an option or a response file.
static const char *as_operand(Ctx *c, const char *path) {
  return os_is_absolute(path) ? path : format(c, "./%s", path);
}

static Job *start_compiler(Ctx *c, Compiler compiler, const char *flags, const Words *extra,
                           const Words *inputs, const char *libraries, const char *output,
                           const char *log) {
  Words command = words_of(c, compiler.command);
  if (!command.n) fail(c, "the C compiler's command is empty");
  if (compiler.is_zig && !strstr(compiler.command, " -target "))
    push_words(c, &command, format(c, "-target %s", triple_of(c, compiler.target)));
  push_words(c, &command, flags);
  for (int i = 0; i < extra->n; i++) PUSH(c, &command, extra->at[i]);
  push_words(c, &command, compiler.flags);
  for (int i = 0; i < inputs->n; i++) PUSH(c, &command, as_operand(c, inputs->at[i]));
  push_words(c, &command, libraries);
  PUSH(c, &command, "-o");
  PUSH(c, &command, as_operand(c, output));
  return start_with(c, compiler.variable, &command, output, log, how_to_install(c, compiler));
}

Job *start_compiling(Ctx *c, Compiler compiler, const char *flags, const char *stem,
                     const char *code) {
  const char *source = format(c, "%s.c", stem);
  write_text(c, source, code);
  const char *all = format(c, "-c -pipe -w " OS_OBJECT_FLAGS " " REQUIRED_FLAGS " %s %s",
                           compiler.is_zig ? ZIG_FLAGS : "", flags);
  // Unless it is asked for a list of headers, zig keeps each object, weights and all, for ever.
  const char *listing[] = {"-MD", "-MF", as_operand(c, format(c, "%s.d", stem))};
  const Words extra = {listing, compiler.is_zig ? COUNT(listing) : 0, 0};
  return start_compiler(c, compiler, all, &extra, &(Words){&source, 1, 1}, "",
                        format(c, "%s.o", stem), format(c, "%s.log", stem));
}

const Isa *known_isa(Ctx *c, Compiler compiler, const Isa *isa, const char *folder) {
  if (!isa->stand_in || compiler.is_zig) return isa;
  const char *stem = format(c, "%s/probe", folder);
  const OsExit end = wait_for(start_compiling(c, compiler, isa->flags, stem, ""));
  return end.status ? find_target(c, isa->stand_in)->isa : isa;
}

static void tell_linker(Ctx *c, Words *command, const char *flag, const char *value) {
  push_words(c, command, format(c, "-Xlinker %s -Xlinker", flag));
  PUSH(c, command, value);
}

void link_shared(Ctx *c, Compiler compiler, const Words *inputs, const char *output,
                 const char *log) {
  const OsSystem *system = compiler.target->platform->system;
  Words extra = {0};
  if (compiler.is_zig) push_words(c, &extra, ZIG_LINK_FLAGS);
  if (system->name_flag)
    tell_linker(c, &extra, system->name_flag, format(c, OS_SEARCH_PREFIX "%s", base_name(output)));
  if (system->import_flag)
    tell_linker(c, &extra, system->import_flag,
                with_extension(c, output, OS_WINDOWS_STATIC_EXTENSION));
  finish_job(c, start_compiler(c, compiler, system->shared_flags, &extra, inputs,
                               system->shared_libraries, output, log));
}

void link_static(Ctx *c, Compiler compiler, const Words *inputs, const char *output,
                 const char *log) {
  const char *archiver = compiler.is_zig ? NULL : environment("AR");
  Words command = zig_words(c, compiler.command);
  push_words(c, &command, archiver ? archiver : OS_ARCHIVER);
  push_words(c, &command, compiler.target->platform->system->archiver_flags);
  PUSH(c, &command, as_operand(c, output));
  for (int i = 0; i < inputs->n; i++) PUSH(c, &command, as_operand(c, inputs->at[i]));
  const char *mend = "A static library needs an archiver: install binutils, or name one with $AR.";
  finish_job(c, start_job(c, &command, output, log, mend));
}
