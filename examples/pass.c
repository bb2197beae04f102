// A pass in C: x / c becomes x * (1 / c), and the module is printed.
//
//   cc -Iinclude examples/pass.c build/librelaxc.a -lm -o pass && ./pass model.py
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "relaxc/relaxc.h"

static int is(const rx_node *node, const char *kind) { return !strcmp(rx_node_kind(node), kind); }

// The new call is nested. It is normalized when the pass returns.
static const rx_node *rewrite_call(rx_context *context, const rx_node *call) {
  const rx_node *callee = rx_node_child(call, 0), *args = rx_node_child(call, 1);
  if (!is(callee, "OP") || strcmp(rx_node_bytes(callee, NULL), "divide") != 0) return call;
  const rx_node *operands[] = {rx_node_child(args, 0), rx_node_child(args, 1)};
  if (!is(operands[1], "CONST") || !strstr(rx_node_dtype(context, operands[1]), "float"))
    return call;
  return rx_eval(context, "R.multiply($0, R.divide(R.const(1, $1.dtype), $1))", operands, 2);
}

// Makes a node anew if one of its children has changed. A failure gives NULL, all the way up.
static const rx_node *rewrite(void *context, const rx_node *node) {
  if (is(node, "CALL")) return rewrite_call(context, node);
  const int32_t count = rx_node_count(node);
  const rx_node **children = calloc((size_t)count + 1, sizeof(void *));
  if (!children) return NULL;
  int changed = 0;
  for (int32_t i = 0; i < count; i++) {
    children[i] = rewrite(context, rx_node_child(node, i));
    changed |= children[i] != rx_node_child(node, i);
  }
  if (changed) node = rx_make(context, rx_node_kind(node), rx_node_int(node), children, count);
  free((void *)children);
  return node;
}

int main(int argc, char **argv) {
  if (argc != 2) return fputs("usage: pass MODEL\n", stderr), 2;
  rx_context *context = rx_context_new();
  rx_register_pass(context, "MultiplyByReciprocal", rewrite, context);
  const rx_module *module = rx_load(context, argv[1], NULL);
  module = rx_apply(context, module, "[MultiplyByReciprocal, ConvertToDataflow, FoldConstant]",
                    NULL, 0, NULL);
  const char *text = rx_print(context, module);
  fputs(text ? text : rx_context_error(context), text ? stdout : stderr);
  rx_context_free(context);
  return !text;
}
