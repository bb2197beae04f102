// Progress, timings and warnings, on their way to the user's log.
#include "driver/driver.h"
#include "os/runtime/system.h"

static void pass_on_warning(void *user, const char *message) {
  const Log *log = user;
  if (log->write) log->write(log->user, RX_LOG_WARNING, message);
}

void attach_log(Ctx *c, Log *log) {
  c->on_warning = pass_on_warning;
  c->warning_user = log;
}

void say(Ctx *c, rx_log_kind kind, const char *fmt, ...) {
  const Log *log = c->warning_user;
  if (!log || !log->write) return;
  Text text = {0};
  va_list args;
  va_start(args, fmt);
  put_va(c, &text, fmt, args);
  va_end(args);
  log->write(log->user, kind, text_of(&text));
}

double seconds_now(void) { return (double)rt_now() * 1e-9; }

double report_time(Ctx *c, const Options *options, const char *step, double start) {
  const double now = seconds_now();
  if (options->value[OPTION_TIME_PASSES])
    say(c, RX_LOG_REPORT, "%9.1f ms  %s", (now - start) * 1e3, step);
  return now;
}
