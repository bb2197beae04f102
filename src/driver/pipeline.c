// The default build, as a list of registered passes.
#include "driver/driver.h"
#include "formats/safetensors.h"
#include "script/script.h"
#include "target/target.h"

typedef struct {
  const char *spelling;  // `<option>` stands for that option's value: a string, or a flag's bool
  const char *when;      // an option without which the step is left out
  const char *is;        // ... and, if set, the value that it must have
  const char *unless;    // an option that leaves it out
} Step;

static const Step steps[] = {
    {.spelling = "ExposeKernels"},
    // Devices and back ends, then one flat function where that is possible.
    {.spelling = "RealizeVDevice"},
    {.spelling = "FuseOpsByPattern(<offload>, bind_constants=False)", .when = "offload"},
    {.spelling = "MergeCompositeFunctions", .when = "offload"},
    {.spelling = "RunCodegen"},
    {.spelling = "LambdaLift"},
    {.spelling = "InlinePrivateFunctions"},
    {.spelling = "CanonicalizeBindings"},
    {.spelling = "DeadCodeElimination"},
    {.spelling = "CheckIndices"},
    // Rewrites that span operators.
    {.spelling = "FoldBatchnormToConv2D"},
    {.spelling = "DecomposeOpsForInference(keep_training=True)"},
    {.spelling = "ExpandOps"},
    {.spelling = "CanonicalizeBindings"},
    {.spelling = "EliminateCommonSubexpr"},
    {.spelling = "QuantizeWeights(<quantize>, print_drift=<print-drift>)", .when = "quantize"},
    {.spelling = "EliminateCommonSubexpr", .when = "quantize"},
    {.spelling = "TieLookups(<target>)"},
    {.spelling = "FormQuantizedProducts(<target>)"},
    {.spelling = "CombineParallelMatmul(weights_only=True)"},
    {.spelling = "ChannelsLast"},
    {.spelling = "NarrowProducts(<target>, print_drift=<print-drift>)",
     .when = "precision",
     .is = "fast"},
    {.spelling = "Winograd(<target>)", .unless = "no-winograd"},
    {.spelling = "CanonicalizeBindings"},
    {.spelling = "DeadCodeElimination"},
    {.spelling = "FoldConstant(max_elements=4096)"},
    {.spelling = "HoistConstants"},
    {.spelling = "GroupAttention"},
    // From operators to fused, scheduled kernels.
    {.spelling = "LegalizeForGpu(<target>)"},
    {.spelling = "LegalizeOps"},
    {.spelling = "FuseTIR"},
    {.spelling = "CanonicalizeBindings"},
    {.spelling = "DeadCodeElimination"},
    {.spelling = "FuseOps"},
    {.spelling = "FuseTIR"},
    {.spelling = "RewriteDataflowReshape(to_views=True)"},
    {.spelling = "ScheduleKernels(<target>, <weight-dtype>, run_once=False)"},
    // The packing of weights joins the work that runs at build time, and is fused with it.
    {.spelling = "FoldConstant(max_elements=16384)"},
    {.spelling = "HoistConstants"},
    {.spelling = "FuseOps"},
    {.spelling = "FuseTIR"},
    {.spelling = "RewriteDataflowReshape(to_views=True)"},
    {.spelling = "ScheduleKernels(<target>)"},
    // Memory.
    {.spelling = "DeadCodeElimination"},
    {.spelling = "ToNonDataflow"},
    {.spelling = "InsertCopies"},
    {.spelling = "CallTIRRewrite(for_build=True)"},
    {.spelling = "StaticPlanBlockMemory"},
    {0},
};

static const char *option_value(Ctx *c, const Options *options, const char *name) {
  const int option = find_option(name);
  if (option < 0) fail(c, "internal error: the pipeline names an unknown option '%s'", name);
  const char *value = options->value[option];
  return option == OPTION_TARGET ? find_target(c, value)->name : value;
}

static const char *filled_in(Ctx *c, const Options *options, const char *spelling) {
  Text text = {0};
  for (const char *open = strchr(spelling, '<'); open; open = strchr(spelling, '<')) {
    const int length = (int)strcspn(open + 1, ">");
    const char *name = format(c, "%.*s", length, open + 1), *value = option_value(c, options, name);
    put_bytes(c, &text, spelling, open - spelling);
    if (!rx_option_at(find_option(name)).arguments)
      put(c, &text, "%s", value ? "True" : "False");
    else
      put(c, &text, "%s", value ? json_string(c, value) : "None");
    spelling = open + length + 2;
  }
  return format(c, "%s%s", text_of(&text), spelling);
}

Ref pipeline_spellings(Ctx *c, const Options *options) {
  Refs spellings = {0};
  for (const Step *step = steps; step->spelling; step++) {
    if (step->when && !option_value(c, options, step->when)) continue;
    if (step->is && !same(option_value(c, options, step->when), step->is)) continue;
    if (step->unless && option_value(c, options, step->unless)) continue;
    PUSH(c, &spellings, str(c, filled_in(c, options, step->spelling)));
  }
  return list_of(c, &spellings);
}

Ref run_pipeline(Ctx *c, Ref module, const Options *options) {
  EACH (spelling, pipeline_spellings(c, options))
    module = apply_spelling(c, module, str_of(spelling), NULL, options);
  return module;
}

static void verify_module(Ctx *c, void *module) { verify(c, module); }

static Ref by_name(Ctx *c, const Pass *pass, Ref args) {
  const Param *params = parse_signature(c, pass->signature)->params;
  Ref named = empty_dict(c);
  EACH (value, args) named = dict_set(c, named, params[value_at].name, value);
  return named;
}

static Ref run_added_pass(Ctx *c, Ref module, const AddedPass *added) {
  *c->message = '\0';
  module = (Ref)added->run(added->user, (const rx_node *)module);
  if (!module && *c->message) fail_again(c);
  if (!module || module->kind != K_MODULE) fail(c, "the pass %s gave no module", added->pass.name);
  module = normalize_module(c, module);
  verify(c, module);
  return module;
}

Ref run_pass(Ctx *c, Ref module, const Pass *pass, Ref args, const Options *options) {
  const Arena mark = c->scratch;
  const double start = seconds_now();
  say(c, RX_LOG_PROGRESS, "%s", pass->name);
  c->pos = 0;
  module = pass->run ? pass->run(c, module, by_name(c, pass, args))
                     : run_added_pass(c, module, (const AddedPass *)pass);
  c->pos = 0;
  report_time(c, options, pass->name, start);
  if (options->value[OPTION_PRINT_AFTER_ALL])
    say(c, RX_LOG_REPORT, "# After %s\n%s", pass->name, print_script(c, module));
  if (environment("RELAXC_VERIFY_PASSES") && !protect(c, verify_module, (void *)module)) {
    if (c->out_of_memory) fail_again(c);
    fail(c, "internal error: %s left the module ill-formed:\n%s", pass->name, c->message);
  }
  scratch_release(c, mark);
  return module;
}
