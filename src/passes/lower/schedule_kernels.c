// ScheduleKernels: each call of a kernel becomes a call of one that is tiled, vectorised and
// threaded for the target, or for the device that its tensors are on. The packing of weights
// becomes calls of its own, for HoistConstants.
#include "analysis/constants.h"
#include "passes/device/devices.h"
#include "passes/pass.h"
#include "schedule/schedule.h"

typedef struct {
  ScheduleOptions options;
  bool run_once;  // whether functions that run at build time are scheduled too
  bool at_build_time;
  Map done;        // (kernel's name, which operands are weights, their count, device) -> Variant
  Map packed;      // a weight of the function -> a Packing that lookups could read it from
  Refs looked_up;  // the weights that were looked up before any such packing was known
} Scheduling;

typedef struct {
  Scheduled scheduled;
  Ref name;
} Variant;

// Whether the kernel reads `param` at places that other data gives.
static bool looks_up(Ctx *c, Ref kernel, Ref param) {
  EACH (access, find_all(c, kernel, K_LOAD))
    if (access->kid[LOAD_BUFFER] == param && access->kid[LOAD_INDICES]->flags & HAS_LOAD)
      return true;
  return false;
}

static const Variant *variant_for(Builder *b, Scheduling *s, Ref call) {
  Ctx *c = b->c;
  Ref name = operand(call, 0), kernel = mod_get(b->mod, name);
  Refs weights = {0}, borrowed = {0};
  s->options.packed_elsewhere = (Map){0};
  EACH (given, operand(call, 1)) {
    Ref param = kernel->kid[KERNEL_PARAMS]->kid[given_at];
    if (s->at_build_time || !is_call(call, "call_tir") || param->kind != K_BUFFER ||
        !is_static(dims_of(param)) || !is_weight(b, given))
      continue;
    PUSH(c, &weights, param);
    if (!looks_up(c, kernel, param)) continue;
    const Packing *packing = map_get(&s->packed, value_of(b, given));
    if (!packing) {
      PUSH(c, &s->looked_up, value_of(b, given));
      continue;
    }
    map_put(c, &s->options.packed_elsewhere, param, packing);
    PUSH(c, &borrowed, LIST(c, param, packing->output));
  }
  s->options.weights = list_of(c, &weights);
  s->options.n_operands = operand(call, 1)->n;
  Ref key = LIST(c, name, s->options.weights, list_of(c, &borrowed), i64(c, s->options.n_operands),
                 str(c, s->options.device ? s->options.device : HOST));
  if (map_get(&s->done, key)) return map_get(&s->done, key);
  Variant *variant = NEW(c, Variant, 1);
  variant->scheduled = schedule_kernel(b->mod, kernel, &s->options);
  variant->name = mod_add(b->mod, format(c, "%s_", name_of(name)), variant->scheduled.kernel);
  return map_put(c, &s->done, key, variant);
}

static Ref schedule_call(Builder *b, Ref binding, Ref value, void *scheduling) {
  Ctx *c = b->c;
  Scheduling *s = scheduling;
  if (!is_call(value, "call_tir") && !is_call(value, "call_tir_inplace")) return value;
  Ref kernel = mod_get(b->mod, operand(value, 0));
  if (is_finished(kernel) && (attr(kernel, DEVICE) || !grid_loops(c, kernel)->n)) return value;
  s->options.device = s->at_build_time ? NULL
                                       : device_for(c, LIST(c, bound_var(binding), value),
                                                    s->options.target->device);
  const Variant *variant = variant_for(b, s, value);
  const Scheduled *made = &variant->scheduled;
  Ref given = operand(value, 1);
  Refs operands = {0};
  for (int i = 0; i < made->packings.n; i++) {
    const Packing *p = &made->packings.at[i];
    Refs inputs = {0};
    EACH (input, p->inputs) PUSH(c, &inputs, given->kid[list_find(made->old_params, input)]);
    if (p->element && !map_get(&s->packed, value_of(b, inputs.at[0])))
      map_put(c, &s->packed, value_of(b, inputs.at[0]), p);
    Ref params = list_append(c, p->inputs, p->output);
    PUSH(c, &operands,
         emit(b,
              call_kernel(b, "pack", new_kernel(c, params, NULL, p->body), 1, list_of(c, &inputs)),
              "packed"));
  }
  EACH (old, given)
    if (list_find(made->kernel->kid[KERNEL_PARAMS], made->old_params->kid[old_at]) >= 0)
      PUSH(c, &operands, old);
  return with_arg(c, with_arg(c, value, "func", variant->name), "args", list_of(c, &operands));
}

static Ref schedule_function(Mod *m, Ref name, Ref func, void *scheduling) {
  Scheduling *s = scheduling;
  (void)name;
  s->at_build_time = has_flag(func, RUN_ONCE);
  if (s->at_build_time && !s->run_once) return func;
  s->packed = (Map){0};
  s->looked_up = (Refs){0};
  Ref scheduled = rewrite_function(m, func, schedule_call, s);
  // A lookup may come before the product that packs its table. Only its kernel is scheduled anew.
  for (int i = 0; i < s->looked_up.n; i++)
    if (map_get(&s->packed, s->looked_up.at[i])) return rewrite_function(m, func, schedule_call, s);
  return scheduled;
}

static Ref run(Ctx *c, Ref module, Ref args) {
  Scheduling s = {.options = {.target = find_target(c, str_of(pass_arg(c, args, "target"))),
                              .weight_dtype = pass_arg(c, args, "weight_dtype")->dtype,
                              .tiles = &(Map){0}},
                  .run_once = pass_arg(c, args, "run_once")->i};
  if (s.options.weight_dtype == F32) s.options.weight_dtype = VOID;
  if (s.options.weight_dtype && s.options.weight_dtype != F16 && s.options.weight_dtype != BF16)
    fail(c, "weights can be stored as float16 or bfloat16, not %s",
         dtype_name(c, s.options.weight_dtype));
  return drop_orphans(c, module, map_functions(c, module, schedule_function, &s));
}

const Pass schedule_kernels_pass = {
    "ScheduleKernels", "target: str = 'native', weight_dtype: dtype = None, run_once: bool = True",
    "Tiles, vectorises and threads kernels, and splits off the packing of weights", run};
