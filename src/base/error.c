// Located messages, and the jump that carries an error to the API boundary.
#include <stdio.h>
#include <stdlib.h>

#include "base/base.h"
#include "base/cleanup.h"

enum { QUOTE_BYTES = 160 };  // how much of a long line is shown on each side of the caret

struct Cleanup {
  Cleanup *next;
  void (*run)(void *);
  void *arg;
};

static bool continues_character(char byte) { return (byte & 0xC0) == 0x80; }
static bool ends_line(char byte) { return byte == '\n' || byte == '\r'; }

static void write_place(char *out, size_t room, const Place *place) {
  const char *text = place->source->text;
  if (place->label || !text) {
    const char *label = place->label ? place->label : "";
    snprintf(out, room, "%s%s%s", place->source->path, *label ? ": " : "", label);
    return;
  }
  size_t line = 1, column = 1;
  for (size_t i = 0; i < place->offset; i++) {
    if (text[i] == '\r' && text[i + 1] == '\n') continue;
    line += ends_line(text[i]);
    column = ends_line(text[i]) ? 1 : column + !continues_character(text[i]);
  }
  snprintf(out, room, "%s:%zu:%zu", place->source->path, line, column);
}

// Writes the source line and a caret under the place; `out` holds 4 * QUOTE_BYTES.
static void write_quote(char *out, const Place *place) {
  const char *text = place->source->text;
  size_t first = place->offset, last = first;
  while (first > 0 && !ends_line(text[first - 1]) && place->offset - first < QUOTE_BYTES) first--;
  while (last < place->source->size && !ends_line(text[last]) && last - place->offset < QUOTE_BYTES)
    last++;
  while (first < place->offset && continues_character(text[first])) first++;
  while (last > place->offset && continues_character(text[last])) last--;
  *out++ = '\n';
  for (size_t i = first; i < last; i++)
    *out++ = (char)((unsigned char)text[i] < ' ' && text[i] != '\t' ? '?' : text[i]);
  *out++ = '\n';
  for (size_t i = first; i < place->offset; i++)
    if (!continues_character(text[i])) *out++ = text[i] == '\t' ? '\t' : ' ';
  *out++ = '^';
  *out = '\0';
}

// Allocates nothing, because running out of memory is reported through here too.
static void write_message(const Ctx *c, char *out, Pos pos, const char *level, const char *cause) {
  char where[1024] = "", quote[4 * QUOTE_BYTES] = "";
  if (pos > 0 && pos <= (Pos)c->places.n) {
    const Place *place = &c->places.at[pos - 1];
    write_place(where, sizeof where, place);
    if (!place->label && place->source->text) write_quote(quote, place);
  }
  snprintf(out, sizeof c->message, "%s%s%s: %s%s", where, *where ? ": " : "", level, cause, quote);
}

const char *describe_pos(Ctx *c, Pos pos) {
  char where[1024] = "an unknown place";
  if (pos > 0) write_place(where, sizeof where, &c->places.at[pos - 1]);
  return format(c, "%s", where);
}

bool is_at_named_place(const Ctx *c) {
  return c->pos > 0 && c->pos <= (Pos)c->places.n && c->places.at[c->pos - 1].label;
}

void set_error(Ctx *c, Pos pos, const char *cause) {
  c->wrong_type = c->next_is_wrong_type;
  c->next_is_wrong_type = false;
  c->out_of_memory = false;
  write_message(c, c->message, pos, "error", cause);
  snprintf(c->cause, sizeof c->cause, "%s", cause);
}

_Noreturn void fail_again(Ctx *c) { longjmp(*c->trap, 1); }

// A copy, since the arguments may quote c->cause.
#define FORMAT_CAUSE(cause, fmt)              \
  char cause[sizeof c->cause];                \
  va_list args;                               \
  va_start(args, fmt);                        \
  vsnprintf(cause, sizeof(cause), fmt, args); \
  va_end(args)

_Noreturn void fail(Ctx *c, const char *fmt, ...) {
  FORMAT_CAUSE(cause, fmt);
  set_error(c, c->pos, cause);
  fail_again(c);
}

_Noreturn void fail_at(Ctx *c, Pos pos, const char *fmt, ...) {
  FORMAT_CAUSE(cause, fmt);
  set_error(c, pos, cause);
  fail_again(c);
}

void warn(Ctx *c, const char *fmt, ...) {
  if (!c->on_warning) return;
  FORMAT_CAUSE(cause, fmt);
  char message[sizeof c->message];
  write_message(c, message, c->pos, "warning", cause);
  c->on_warning(c->warning_user, message);
}

void run_cleanups(Cleanup **list, const Cleanup *until) {
  while (*list != until) {
    Cleanup *cleanup = *list;
    *list = cleanup->next;
    cleanup->run(cleanup->arg);
    free(cleanup);
  }
}

void defer(Ctx *c, void (*run)(void *), void *arg) {
  Cleanup *cleanup = malloc(sizeof *cleanup);
  if (!cleanup) {
    run(arg);
    out_of_memory(c);
  }
  *cleanup = (Cleanup){c->deferred, run, arg};
  c->deferred = cleanup;
}

bool protect(Ctx *c, void (*body)(Ctx *, void *), void *arg) {
  jmp_buf here, *const outer = c->trap;
  const Cleanup *const mark = c->deferred;
  const Pos pos = c->pos;
  volatile bool ok = false;
  c->trap = &here;
  if (setjmp(here) == 0) {
    body(c, arg);
    ok = true;
  }
  c->trap = outer;
  c->pos = pos;
  run_cleanups(&c->deferred, mark);
  return ok;
}
