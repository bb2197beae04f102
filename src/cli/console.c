// Messages, progress, text and the way out.
#include <errno.h>
#include <signal.h>
#include <stdarg.h>

#include "cli.h"
#include "os/process.h"

Held held;

typedef struct Block {
  struct Block *next;
  max_align_t bytes[];
} Block;

static Block *blocks;
static bool on_terminal, in_colour, progress_shown;
static volatile sig_atomic_t interruption;  // the signal that is being held back

void start(void) {
  const char *no_colour = getenv("NO_COLOR");
  on_terminal = os_is_terminal(stderr);
  in_colour = on_terminal && !(no_colour && *no_colour);
}

static void hold_back(int signal) { interruption = signal; }

void defer_interrupts(bool defer) {
  os_catch_interrupts(defer ? hold_back : NULL);
  if (interruption) finish(BAD_INPUT);
}

static void end_progress(void) {
  if (progress_shown) fputs("\r\033[K", stderr);
  progress_shown = false;
}

_Noreturn void finish(int status) {
  end_progress();
  if (fflush(stdout) != 0 || ferror(stdout)) {
    fprintf(stderr, "relaxc: error: cannot write the output: %s\n", strerror(errno));
    status = BAD_INPUT;
  }
  rx_release(&held.result);
  rx_destroy(held.instance);
  rx_library_close(held.library);
  rx_context_free(held.context);
  while (blocks) {
    Block *block = blocks;
    blocks = block->next;
    free(block);
  }
  if (interruption) raise(interruption);
  exit(status);
}

// `level` is "error: " or its like, which the message may already hold after its place.
static void print_message(const char *message, const char *level, const char *colour) {
  end_progress();
  const char *at = strstr(message, level);
  const bool placed = at && at > message;
  fprintf(
      stderr, "%s%.*s%s%s%s", in_colour ? "\033[1m" : "", placed ? (int)(at - message) : INT16_MAX,
      placed ? message : "relaxc: ", in_colour ? colour : "", level, in_colour ? "\033[0m" : "");
  // A model's names must not drive the terminal.
  for (at = at ? at + strlen(level) : message; *at; at++)
    fputc((unsigned char)*at < ' ' && *at != '\n' && *at != '\t' ? '?' : *at, stderr);
  fputc('\n', stderr);
}

static const char *text_va(const char *fmt, va_list args) {
  va_list again;
  va_copy(again, args);
  const size_t size = (size_t)vsnprintf(NULL, 0, fmt, again) + 1;
  va_end(again);
  char *result = take(size, 1);
  vsnprintf(result, size, fmt, args);
  return result;
}

#define FORMAT(message, fmt)                      \
  va_list args;                                   \
  va_start(args, fmt);                            \
  const char *const message = text_va(fmt, args); \
  va_end(args)

const char *text(const char *fmt, ...) {
  FORMAT(result, fmt);
  return result;
}

_Noreturn void die(int status, const char *fmt, ...) {
  FORMAT(message, fmt);
  print_message(text("error: %s", message), "error: ", "\033[31m");
  finish(status);
}

_Noreturn void die_of(const char *message) {
  print_message(message, "error: ", "\033[31m");
  finish(BAD_INPUT);
}

void note(const char *fmt, ...) {
  FORMAT(message, fmt);
  print_message(text("note: %s", message), "note: ", "\033[36m");
}

static void show_log(void *user, rx_log_kind kind, const char *message) {
  (void)user;
  if (interruption) finish(BAD_INPUT);  // freeing the context removes the build's files
  if (kind == RX_LOG_WARNING) print_message(message, "warning: ", "\033[35m");
  end_progress();
  if (kind == RX_LOG_REPORT) fprintf(stderr, "%s\n", message);
  if (kind != RX_LOG_PROGRESS || !on_terminal) return;
  fprintf(stderr, "%.70s...", printable(message));
  progress_shown = true;
}

rx_context *new_context(void) {
  rx_context *context = rx_context_new();
  if (!context) die_of("out of memory");
  rx_context_set_log(context, show_log, NULL);
  return context;
}

void check(rx_status status) {
  end_progress();
  if (status != RX_OK) die_of(rx_context_error(held.context));
}

const void *checked(const void *result) {
  check(result ? RX_OK : RX_ERROR);
  return result;
}

void *take(size_t count, size_t size) {
  size_t bytes = 0;
  const bool huge = __builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2;
  Block *block = huge ? NULL : calloc(1, sizeof(Block) + bytes);
  if (!block) die_of("out of memory");
  block->next = blocks;
  blocks = block;
  return block->bytes;
}

const char *printable(const char *name) {
  char *copy = (char *)text("%s", name);
  for (char *at = copy; *at; at++)
    if ((unsigned char)*at < ' ' || *at == 127) *at = '?';
  return copy;
}

const char *json(const char *string) {
  char *quoted = take(strlen(string) + 1, sizeof "\\u0000"), *at = quoted;
  *at++ = '"';
  for (; *string; string++) {
    const bool plain = (unsigned char)*string >= ' ' && *string != '"' && *string != '\\';
    at += snprintf(at, sizeof "\\u0000", plain ? "%c" : "\\u%04x", *string);
  }
  *at = '"';
  return quoted;
}

const char *size_text(int64_t bytes) {
  if (bytes < 1000) return text("%lld bytes", (long long)bytes);
  const bool small = bytes < 1000000;
  return text("%.1f %s", (double)bytes / (small ? 1e3 : 1e6), small ? "kB" : "MB");
}

bool has_suffix(const char *string, const char *suffix) {
  return strlen(string) >= strlen(suffix) && same(string + strlen(string) - strlen(suffix), suffix);
}

int64_t count_flag(const Arguments *a, Flag flag, const char *name) {
  if (!a->flag[flag]) return 0;
  char *end = NULL;
  const long long count = strtoll(a->flag[flag], &end, 10);
  if (*end || count < 1 || count > INT32_MAX)
    die(BAD_USAGE, "--%s takes a positive number, not '%s'", name, a->flag[flag]);
  return count;
}

void write_whole(const char *path, const char *contents) {
  FILE *file = fopen(path, "w");
  const bool written = file && fputs(contents, file) >= 0;
  if (!file || fclose(file) != 0 || !written)
    die(BAD_INPUT, "cannot write '%s': %s", path, strerror(errno));
}
