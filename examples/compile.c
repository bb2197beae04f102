// Compiles a model from C: cc compile.c $(pkg-config --cflags --libs relaxc) -o compile
#include <relaxc/relaxc.h>
#include <stdio.h>

int main(int argc, char **argv) {
  if (argc != 3) return puts("usage: compile MODEL LIBRARY"), 2;
  const char *const options[] = {"target=native", NULL};
  rx_context *context = rx_context_new();
  // A failed step gives NULL, which the next step passes on with the first message.
  const rx_module *module = rx_load(context, argv[1], options);
  module = rx_apply(context, module, "FoldConstant", NULL, 0, options);
  const rx_status status = rx_export(context, module, argv[2], options);
  if (status != RX_OK) puts(rx_context_error(context));
  rx_context_free(context);
  return status != RX_OK;
}
