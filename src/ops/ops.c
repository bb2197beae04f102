#include "ops/ops.h"

#define LIST_FAMILY(family) &family##_ops,
const OpTable *const all_ops[] = {OP_FAMILIES(LIST_FAMILY) NULL};
