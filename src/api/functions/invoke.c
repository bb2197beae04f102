// Finds a function on nodes, checks its arguments and calls it.
#include "api/functions/functions.h"

#define AS_TABLE(family) family##_functions,
static const NodeFunction *const tables[] = {NODE_FUNCTION_FAMILIES(AS_TABLE)};

static const NodeFunction *function_at(int index) {
  for (int i = 0; i < COUNT(tables); i++)
    for (const NodeFunction *row = tables[i]; row->name; row++)
      if (!index--) return row;
  return NULL;
}

rx_entry rx_function_at(int32_t index) {
  const NodeFunction *row = function_at(index);
  return row ? (rx_entry){row->name, row->parameters, row->summary} : (rx_entry){0};
}

static const NodeFunction *find_function(Ctx *c, const char *name) {
  for (int i = 0; i < COUNT(tables); i++)
    for (const NodeFunction *row = tables[i]; row->name; row++)
      if (*row->name == *name && same(row->name, name)) return row;
  fail(c, "there is no function on nodes named '%s'", name);
}

static void invoke(Ctx *c, void *arg) {
  Request *r = arg;
  const Ref *given = each_given(c, r);
  const NodeFunction *row = find_function(c, r->text);
  int count = 0;
  while (row->rules[count]) count++;
  if (MAX(r->count, 0) != count)
    WRONG_TYPE(c, fail(c, "%s(%s) is given %d arguments", row->name, row->parameters, r->count));
  for (int i = 0; i < count; i++)
    if (misfit(given[i], row->rules[i]))
      WRONG_TYPE(c, fail(c, "argument %d of %s(%s) cannot be %s", i, row->name, row->parameters,
                         show(c, given[i])));
  r->result = retain_node(c, row->run(c, given));
}

const rx_node *rx_invoke(rx_context *context, const char *function, const rx_node *const *arguments,
                         int32_t count) {
  return ask(context, invoke, (Request){.text = function, .nodes = arguments, .count = count});
}
