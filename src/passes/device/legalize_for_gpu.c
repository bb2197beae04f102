// LegalizeForGpu: gives the scans, sorts and scatters that run on a GPU their kernels, in the forms
// of ops/parallel.h. LegalizeOps does all the rest.
#include "analysis/flow.h"
#include "passes/device/devices.h"
#include "passes/pass.h"
#include "target/target.h"

static Ref legalize(Builder *b, Ref binding, Ref value, void *target) {
  Ctx *c = b->c;
  if (!op_of(value) ||
      !word_in("cumsum cumprod sort argsort topk relaxc.first_positions relaxc.true_positions "
               "scatter_elements "
               "scatter_nd index_put",
               op_of(value)->name) ||
      !device_for(c, LIST(c, bound_var(binding), value), ((const Target *)target)->device))
    return value;
  EACH (var, used_vars(c, value))
    if (is_tensor(var) && (rank_of(var) < 0 || !dtype_of(var))) return value;
  b->mod->for_gpu = true;
  value = emit_definition(b, value);
  b->mod->for_gpu = false;
  return value;
}

static Ref legalize_function(Mod *m, Ref name, Ref func, void *target) {
  (void)name;
  return has_flag(func, RUN_ONCE) ? func : rewrite_function(m, func, legalize, target);
}

static Ref run(Ctx *c, Ref module, Ref args) {
  const Target *target = find_target(c, str_of(pass_arg(c, args, "target")));
  if (!target->device && !find_all(c, module, K_VDEVICE)->n) return module;
  return map_functions(c, module, legalize_function, (void *)target);
}

const Pass legalize_for_gpu_pass = {"LegalizeForGpu", "target: str = 'native'",
                                    "Turns a GPU's scans, sorts and scatters into parallel kernels",
                                    run};
