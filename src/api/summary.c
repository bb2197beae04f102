// Counting what a module holds, for `relaxc info`.
#include "api/api.h"

typedef struct {
  const rx_module *module;
  rx_summary *summary;
} Survey;

static void summarize(Ctx *c, void *arg) {
  const Survey *r = arg;
  const Ref module = verified_root(c, r->module);
  rx_summary summary = {0};
  EACH (function, module->kid[MODULE_FUNCS]) {
    summary.n_functions += function->kind == K_FUNC;
    summary.n_kernels += function->kind == K_KERNEL;
  }
  EACH (value, find_all(c, module, K_CONST)) {
    summary.n_constants++;
    summary.constant_bytes += (int64_t)value->bytes->size;
  }
  VEC(rx_operator_use) uses = {0};
  EACH (binding, find_all(c, module, K_BIND)) {
    const Op *op = op_of(bound_value(binding));
    if (!op) continue;
    int at = 0;
    while (at < uses.n && uses.at[at].name != op->name) at++;
    if (at == uses.n) PUSH_IN(c, &uses, ((rx_operator_use){op->name, 0}), true);
    const rx_operator_use use = {op->name, uses.at[at].calls + 1};
    for (; at > 0 && uses.at[at - 1].calls < use.calls; at--) uses.at[at] = uses.at[at - 1];
    uses.at[at] = use;
  }
  summary.n_operators = uses.n;
  summary.operators = uses.at;
  *r->summary = summary;
}

rx_status rx_summarize(rx_context *context, const rx_module *module, rx_summary *summary) {
  return api_call(context, summarize, &(Survey){module, summary}) ? RX_OK : RX_ERROR;
}
