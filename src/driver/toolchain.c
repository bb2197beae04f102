#include "driver/toolchain.h"

#include <errno.h>

#include "base/file.h"
#include "os/object.h"

enum { QUOTED_LOG_BYTES = 2500 };

bool is_foreign(Ctx *c, const Target *target) {
  return *target->isa->architecture &&
         !same(target->isa->architecture, find_target(c, "native")->isa->architecture);
}

Compiler target_compiler(Ctx *c, const Options *options, const Target *target) {
  const char *command = options->value[OPTION_CC], *flags = options->value[OPTION_CFLAGS];
  if (!command) command = environment("CC");
  if (!command)
    command = is_foreign(c, target)
                  ? format(c, "%s" OS_CROSS_COMPILER_SUFFIX, target->isa->architecture)
                  : "cc";
  return (Compiler){command, flags ? flags : ""};
}

Compiler host_compiler(Ctx *c, const Options *options, const Target *target) {
  const char *command = environment("CC_FOR_BUILD");
  if (!command)
    command = is_foreign(c, target) ? "cc" : target_compiler(c, options, target).command;
  return (Compiler){command, ""};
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

static const char *program_stamp(Ctx *c, const char *name) {
  char path[OS_PATH_BYTES];
  return os_find_program(name, path) ? file_stamp(c, path) : NULL;
}

const char *compiler_identity(Ctx *c, Compiler compiler) {
  Words words = {0};
  push_words(c, &words, compiler.command);
  Text text = {0};
  put(c, &text, "%s\n%s", compiler.command, compiler.flags);
  // Every word, because the first may be a launcher such as ccache.
  for (int i = 0; i < words.n; i++) {
    const char *stamp = words.at[i][0] == '-' ? NULL : program_stamp(c, words.at[i]);
    put(c, &text, "\n%s", stamp ? stamp : "");
  }
  return text_of(&text);
}

static OsExit wait_for(Job *job) {
  const OsExit end = job->process ? os_wait(job->process) : (OsExit){0};
  job->process = 0;
  return end;
}

static void abandon(void *job) { wait_for(job); }

static const char *package_of(Ctx *c, const char *program) {
  if (!ends_with(program, OS_CROSS_COMPILER_SUFFIX)) return "gcc";
  char *package = (char *)format(c, "gcc-%.*s", (int)strlen(program) - 4, program);
  for (char *at = strchr(package, '_'); at; at = strchr(at, '_')) *at = '-';
  return package;
}

Job *start_job(Ctx *c, Words *command, const char *output, const char *log, const char *mend) {
  PUSH(c, command, NULL);
  Job *job = alloc_kept(c, 1, sizeof *job);
  *job = (Job){0, command->at[0], output, log};
  defer(c, abandon, job);
  job->process = os_start(command->at, NULL, log);
  if (job->process) return job;
  const int error = errno;
  if (!mend)
    mend =
        format(c,
               "Building needs a C compiler, gcc or clang. Install one (on Debian or Ubuntu: apt "
               "install %s), or name it with $CC or --cc.",
               package_of(c, job->program));
  fail(c, "cannot run '%s': %s\n%s", job->program, strerror(error), mend);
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

static Job *start_compiler(Ctx *c, Compiler compiler, const char *flags, const Words *inputs,
                           const char *libraries, const char *output, const char *log) {
  Words command = {0};
  push_words(c, &command, compiler.command);
  if (!command.n) fail(c, "the C compiler's command is empty");
  push_words(c, &command, flags);
  push_words(c, &command, compiler.flags);
  for (int i = 0; i < inputs->n; i++) PUSH(c, &command, as_operand(c, inputs->at[i]));
  push_words(c, &command, libraries);
  PUSH(c, &command, "-o");
  PUSH(c, &command, as_operand(c, output));
  return start_job(c, &command, output, log, NULL);
}

Job *start_compiling(Ctx *c, Compiler compiler, const char *flags, const char *stem,
                     const char *code) {
  const char *source = format(c, "%s.c", stem);
  write_text(c, source, code);
  const char *all = format(c, "-c -pipe -w " OS_OBJECT_FLAGS " " REQUIRED_FLAGS " %s", flags);
  return start_compiler(c, compiler, all, &(Words){&source, 1, 1}, "", format(c, "%s.o", stem),
                        format(c, "%s.log", stem));
}

void link_shared(Ctx *c, Compiler compiler, const Words *inputs, const char *output,
                 const char *log) {
  finish_job(
      c, start_compiler(c, compiler, OS_SHARED_FLAGS, inputs, OS_SHARED_LIBRARIES, output, log));
}

void link_static(Ctx *c, const Words *inputs, const char *output, const char *log) {
  Words command = {0};
  push_words(
      c, &command,
      format(c, "%s " OS_ARCHIVER_FLAGS, environment("AR") ? environment("AR") : OS_ARCHIVER));
  PUSH(c, &command, as_operand(c, output));
  for (int i = 0; i < inputs->n; i++) PUSH(c, &command, as_operand(c, inputs->at[i]));
  finish_job(c, start_job(c, &command, output, log, NULL));
}
