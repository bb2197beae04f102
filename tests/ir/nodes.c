// Makes nodes that break the table of kinds, and prints what each is refused with.
#include <stdio.h>

#include "ir/op/op.h"

// clang-format off
#define CASES(X)                                                                   \
  X(well_formed, NODE(c, K_WHILE, 0, one, LIST(c, NODE(c, K_EVAL, 0, one))))       \
  X(too_few, NODE(c, K_ADD, 0, one))                                               \
  X(missing, NODE(c, K_ADD, 0, one, NULL))                                         \
  X(absent, NODE(c, K_ADD, 0, one, NONE))                                          \
  X(statement_as_value, NODE(c, K_NOT, 0, NODE(c, K_EVAL, 0, one)))                \
  X(value_in_body, NODE(c, K_WHILE, 0, one, LIST(c, one)))                         \
  X(statement_as_body, NODE(c, K_WHILE, 0, one, NODE(c, K_EVAL, 0, one)))          \
  X(number_as_variable, NODE(c, K_LET, 0, one, one))                               \
  X(number_as_key, NODE(c, K_DICT, 0, one, one))                                   \
  X(key_alone, NODE(c, K_DICT, 0, str(c, "key")))
// clang-format on

#define AS_FUNCTION(name, making)       \
  static void name(Ctx *c, void *one) { \
    (void)one;                          \
    making;                             \
  }
CASES(AS_FUNCTION)

static void start(Ctx *c, void *one) {
  static const OpTable *const no_operators[] = {NULL};
  ir_init(c, no_operators);
  *(Ref *)one = node(c, K_INT, I64, 1, 0, NULL);
}

int main(void) {
  Ctx *c = ctx_new();
  Ref one = NULL;
  if (!c || !protect(c, start, &one)) return 1;
#define AS_REPORT(name, making) \
  printf(#name " %s\n", protect(c, name, (void *)one) ? "accepted" : c->message);
  CASES(AS_REPORT)
  ctx_free(c);
}
