// A libFuzzer harness: any text is refused with a message, or else prints and reads back equal.
// docs/tvmscript.md says how to run it.
#include <stdio.h>
#include <stdlib.h>

#include "ops/ops.h"
#include "script/script.h"

typedef struct {
  const char *text;
  size_t size;
  Ref module;
} Trial;

static void read_input(Ctx *c, void *arg) {
  Trial *trial = arg;
  ir_init(c, all_ops);
  trial->module = read_script(c, new_source(c, "input", trial->text, trial->size), NULL);
}

static void read_back(Ctx *c, void *arg) {
  const Trial *trial = arg;
  const char *text = print_script(c, trial->module);
  Ref again = read_script(c, new_source(c, "printed", text, strlen(text)), NULL);
  Difference where;
  if (!equal(c, trial->module, again, &where))
    fail(c, "%s reads back as %s", show(c, where.a), show(c, where.b));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  Ctx *c = ctx_new();
  Trial trial = {(const char *)data, size, NULL};
  const bool sound = protect(c, read_input, &trial) ? protect(c, read_back, &trial)
                                                    : !starts_with(c->cause, "internal error");
  if (!sound) {
    fprintf(stderr, "%s\n", c->message);
    abort();
  }
  ctx_free(c);
  return 0;
}
