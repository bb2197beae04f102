// What the scheduler says of its choices. The notes become an attribute of the scheduled kernel.
#include "schedule/common/scheduler.h"

void begin_note(Scheduler *s, const Nest *n, const char *schedule) {
  PUSH(s->c, &s->notes, empty_dict(s->c));
  add_note(s, "schedule", "%s", schedule);
  if (n && n->name) add_note(s, "nest", "%s", n->name);
  if (n && n->obstacle) add_note(s, "why", "%s", n->obstacle);
}

void add_note(Scheduler *s, const char *key, const char *fmt, ...) {
  Text text = {0};
  va_list args;
  va_start(args, fmt);
  put_va(s->c, &text, fmt, args);
  va_end(args);
  Ref *last = &s->notes.at[s->notes.n - 1];
  *last = dict_set(s->c, *last, key, str(s->c, text_of(&text)));
}

void note_threads(Scheduler *s, Ref worth) {
  if (!is_int(worth, 0)) add_note(s, "threads", is_int(worth, 1) ? "yes" : "if large enough");
}
