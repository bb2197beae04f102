// What a build makes of each kernel, for `relaxc build --explain`. The report is made as a dict,
// from the notes that schedules leave on kernels, and then written in either format.
#include "api/api.h"
#include "emit/emit.h"
#include "formats/safetensors.h"
#include "passes/fuse/fusion.h"
#include "schedule/schedule.h"

// Kernels by name -> the list of the places of their calls.
static Map find_calls(Ctx *c, Ref module) {
  Map calls = {0};
  EACH (function, module->kid[MODULE_FUNCS])
    EACH (binding, function->kind == K_FUNC && !has_flag(function, RUN_ONCE)
                       ? find_all(c, function, K_BIND)
                       : NONE) {
      Ref value = bound_value(binding),
          callee = value->kind == K_CALL ? value->kid[CALL_CALLEE] : NONE;
      if (callee->kind != K_GLOBAL) continue;
      Refs *places = (Refs *)map_get(&calls, callee->kid[GLOBAL_NAME]);
      if (!places) places = (Refs *)map_put(c, &calls, callee->kid[GLOBAL_NAME], NEW(c, Refs, 1));
      PUSH(c, places, str(c, describe_pos(c, binding->pos)));
    }
  return calls;
}

static Ref describe_kernel(Ctx *c, const char *name, Ref kernel, const Refs *places) {
  Ref notes = attr(kernel, SCHEDULE_NOTES), entry = empty_dict(c);
  Ref unscheduled =
      dict_set(c, dict_set(c, entry, "schedule", str(c, "as written")), "why",
               str(c, has_flag(kernel, SCHEDULED) ? "it is marked " SCHEDULED
                                                  : "it is called directly; use R.call_tir"));
  entry = dict_set(c, entry, "name", str(c, name));
  entry = dict_set(c, entry, "calls", i64(c, places->n));
  entry = dict_set(c, entry, "place", places->at[0]);
  entry = dict_set(c, entry, "operators", operators_of(c, name, kernel));
  return dict_set(c, entry, "steps", notes && notes->kind == K_LIST ? notes : LIST(c, unscheduled));
}

static Ref make_report(Ctx *c, Ref module, const Options *options) {
  const Target *target = find_target(c, options->value[OPTION_TARGET]);
  Ref lowered = run_pipeline(c, module, options), report = empty_dict(c);
  const Program program = emit_program(c, lowered, target);
  const Map calls = find_calls(c, lowered);
  Refs kernels = {0};
  for (int i = 0; i < program.kernels.n; i++) {
    const char *name = program.kernels.at[i].name;
    const Refs *places = map_get(&calls, str(c, name));  // tiles are called by kernels alone
    if (places)
      PUSH(c, &kernels,
           describe_kernel(c, name, dict_get(lowered->kid[MODULE_FUNCS], name), places));
  }
  report = dict_set(c, report, "version", i64(c, 1));
  report = dict_set(c, report, "target", str(c, target->name));
  report = dict_set(c, report, "weight_bytes", i64(c, program.weight_bytes));
  return dict_set(c, report, "kernels", list_of(c, &kernels));
}

static void put_json(Ctx *c, Text *out, Ref e) {
  if (e->kind != K_DICT && e->kind != K_LIST) {
    put(c, out, "%s",
        e->kind == K_INT ? show(c, e) : json_string(c, e->kind == K_STR ? str_of(e) : show(c, e)));
    return;
  }
  put(c, out, e->kind == K_DICT ? "{" : "[");
  EACH (part, e) {
    if (part_at) put(c, out, e->kind == K_DICT && part_at % 2 ? ": " : ", ");
    put_json(c, out, part);
  }
  put(c, out, e->kind == K_DICT ? "}" : "]");
}

// Names come from models, and must not reach a terminal as commands.
static void put_plain(Ctx *c, Text *out, Ref e) {
  for (const char *at = !e ? "" : e->kind == K_STR ? str_of(e) : show(c, e); *at; at++)
    put(c, out, "%c", (unsigned char)*at < ' ' || *at == 127 ? '?' : *at);
}

static void put_steps(Ctx *c, Text *out, Ref steps, int indent) {
  EACH (step, steps) {
    if (step->kind != K_DICT) continue;
    put(c, out, "%*s", indent, "");
    put_plain(c, out, dict_get(step, "nest"));
    put(c, out, "%s", dict_get(step, "nest") ? ": " : "");
    put_plain(c, out, dict_get(step, "schedule"));
    for (int i = 0; i < step->n; i += 2) {
      if (word_in("nest nests schedule why", str_of(step->kid[i]))) continue;
      put(c, out, "; %s ", str_of(step->kid[i]));
      put_plain(c, out, step->kid[i + 1]);
    }
    if (dict_get(step, "why")) put(c, out, "\n%*sno faster schedule: ", indent + 2, "");
    put_plain(c, out, dict_get(step, "why"));
    put(c, out, "\n");
    if (dict_get(step, "nests")) put_steps(c, out, dict_get(step, "nests"), indent + 2);
  }
}

static void put_report(Ctx *c, Text *out, Ref report) {
  Ref kernels = dict_get(report, "kernels");
  EACH (kernel, kernels) {
    put_plain(c, out, dict_get(kernel, "name"));
    put(c, out, " (");
    EACH (name, dict_get(kernel, "operators")) {
      put(c, out, "%s", name_at ? ", " : "");
      put_plain(c, out, name);
    }
    const long long calls = dict_get(kernel, "calls")->i;
    put(c, out, "), %lld call%s at ", calls, calls > 1 ? "s, the first" : "");
    put_plain(c, out, dict_get(kernel, "place"));
    put(c, out, "\n");
    put_steps(c, out, dict_get(kernel, "steps"), 2);
  }
  put(c, out, "%d kernel%s and %lld bytes of weights, for %s", kernels->n,
      kernels->n == 1 ? "" : "s", (long long)dict_get(report, "weight_bytes")->i,
      str_of(dict_get(report, "target")));
}

static void explain(Ctx *c, void *arg) {
  Request *r = arg;
  const Ref module = verified_root(c, r->module);
  const Options options = parse_options(c, r->options);
  Text text = {0};
  (r->count == RX_JSON ? put_json : put_report)(c, &text, make_report(c, module, &options));
  r->result = returned_text(c, text_of(&text));
}

const char *rx_explain(rx_context *context, const rx_module *module, rx_format format,
                       const char *const *options) {
  return ask(context, explain, (Request){.module = module, .count = format, .options = options});
}
