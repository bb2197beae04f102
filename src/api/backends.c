// Registering back ends.
#include "api/api.h"
#include "passes/offload/offload.h"
#include "script/script.h"

static void register_backend(Ctx *c, void *backend) { add_backend(c, backend, print_script); }

rx_status rx_register_backend(rx_context *context, const rx_backend *backend) {
  return api_call(context, register_backend, (void *)backend) ? RX_OK : RX_ERROR;
}
