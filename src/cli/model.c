// From the command line to a module, a model and a call.
#include "cli.h"
#include "os/file.h"
#include "os/object.h"

const rx_module *load_module(const Arguments *a) {
  const rx_module *module = checked(rx_load(held.context, a->operands[0], a->options));
  for (const char **pass = a->passes; *pass; pass++)
    module = checked(rx_apply(held.context, module, *pass, NULL, 0, a->options));
  return module;
}

bool is_built(const char *path) {
  OsFileInfo info;
  char magic[OS_MAGIC_BYTES] = {0};
  FILE *file = os_info(path, &info) && info.is_regular ? fopen(path, "rb") : NULL;
  if (!file) return false;
  const size_t size = fread(magic, 1, sizeof magic, file);
  fclose(file);
  return os_is_native_code(magic, size);
}

const rx_model *open_model(const Arguments *a) {
  if (a->flag[FLAG_INTERPRET]) return checked(rx_interpret(held.context, load_module(a)));
  const rx_module *module = *a->passes ? load_module(a) : NULL;
  defer_interrupts(true);
  held.library = module ? rx_build(held.context, module, a->options)
                        : rx_build_file(held.context, a->operands[0], a->options);
  defer_interrupts(false);
  checked(held.library);
  // The module, and the file that it maps, are not needed any more.
  rx_context_free(held.context);
  held.context = NULL;
  held.context = new_context();
  return rx_library_model(held.library);
}

int choose_function(const Arguments *a, const rx_model *model) {
  const char *wanted = a->flag[FLAG_FUNC], *names = "";
  for (int i = 0; i < model->n_functions; i++) {
    if (same(model->functions[i].name, wanted ? wanted : "main")) return i;
    names = text("%s%s%s", names, i ? ", " : "", model->functions[i].name);
  }
  if (!model->n_functions) die(BAD_INPUT, "'%s' has no public Relax function", a->operands[0]);
  if (wanted) die(BAD_INPUT, "there is no public function '%s'; there are: %s", wanted, names);
  if (model->n_functions > 1) die(BAD_USAGE, "choose a function with --func: %s", names);
  return 0;
}

static void print_line(void *user, const char *line) { fprintf(user, "%s\n", line); }

static uint64_t seed_flag(const Arguments *a) {
  const char *given = a->flag[FLAG_SEED];
  if (!given) return 0;
  if (!*given || given[strspn(given, "0123456789")] || strlen(given) > 19)
    die(BAD_USAGE, "--seed takes a whole number of at most 19 digits, not '%s'", given);
  return strtoull(given, NULL, 10);
}

rx_options instance_options(const Arguments *a) {
  return (rx_options){.size = sizeof(rx_options),
                      .threads = (int32_t)count_flag(a, FLAG_THREADS, "threads"),
                      .seeded = a->flag[FLAG_SEED] != NULL,
                      .seed = seed_flag(a),
                      .print = print_line,
                      .print_user = stdout};
}

void create_instance(const rx_model *model, const rx_options *options) {
  char error[1024];
  rx_destroy(held.instance);
  held.instance = rx_create(model, options, error, sizeof error);
  if (!held.instance) die_of(error);
}

rx_status try_call(int function, const rx_value *inputs) {
  rx_release(&held.result);
  const int n_inputs = rx_model_of(held.instance)->functions[function].n_inputs;
  return rx_call(held.instance, function, inputs, n_inputs, &held.result);
}

static bool is_from_onnx(const rx_model *model) {
  for (const char *const *pair = model->metadata; pair && *pair; pair += 2)
    if (same(*pair, "producer_name")) return true;
  return false;
}

void call_model(int function, const rx_value *inputs) {
  if (try_call(function, inputs) == RX_OK) return;
  const char *message = rx_error(held.instance), *misfit = strstr(message, "dimension ");
  char name[64] = "", sign = 0;
  if (misfit && is_from_onnx(rx_model_of(held.instance)) &&
      sscanf(misfit, "dimension %*s of %*s must be %63s %c", name, &sign) == 2 && sign == '=')
    die(BAD_INPUT, "%s; if its uses may differ, build with --dim '%s=?'", message, name);
  die_of(message);
}
