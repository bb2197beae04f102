// The commands that take a module and run nothing.
#include <errno.h>

#include "cli.h"
#include "os/process.h"

int build_command(const Arguments *a) {
  if (!a->flag[FLAG_OUTPUT] && !a->flag[FLAG_EXPLAIN])
    die(BAD_USAGE, "say where to write the library: -o model.so");
  if (a->flag[FLAG_JSON] && !a->flag[FLAG_EXPLAIN]) die(BAD_USAGE, "--json goes with --explain");
  const rx_module *module = load_module(a);
  if (a->flag[FLAG_EXPLAIN])
    puts(checked(
        rx_explain(held.context, module, a->flag[FLAG_JSON] ? RX_JSON : RX_TEXT, a->options)));
  if (!a->flag[FLAG_OUTPUT]) return 0;
  defer_interrupts(true);
  const rx_status status = rx_export(held.context, module, a->flag[FLAG_OUTPUT], a->options);
  defer_interrupts(false);
  check(status);
  return 0;
}

static char *pipeline(const Arguments *a) {
  return (char *)text("%s", (const char *)checked(rx_pipeline(held.context, a->options)));
}

// Applies the passes of a build, up to the first whose spelling starts with `last`, if that is set.
static const rx_module *lowered(const Arguments *a, const rx_module *module, const char *last) {
  for (const char *pass = strtok(pipeline(a), "\n"); pass; pass = strtok(NULL, "\n")) {
    module = checked(rx_apply(held.context, module, pass, NULL, 0, a->options));
    if (last && same(text("%.*s", (int)strcspn(pass, "("), pass), last)) break;
  }
  return module;
}

static void list_entries(rx_entry (*at)(int32_t)) {
  for (int i = 0; at(i).name; i++)
    printf("%s(%s)\n    %s\n", at(i).name, at(i).arguments, at(i).summary);
}

static void list_passes(const Arguments *a) {
  list_entries(rx_pass_at);
  puts("\nA build applies:");
  for (const char *pass = strtok(pipeline(a), "\n"); pass; pass = strtok(NULL, "\n"))
    printf("    %s\n", pass);
}

int opt_command(const Arguments *a) {
  if (a->flag[FLAG_LIST_OPERATORS]) {
    list_entries(rx_operator_at);
    return 0;
  }
  if (a->flag[FLAG_LIST_PASSES]) {
    list_passes(a);
    return 0;
  }
  if (!a->operands[0]) die(BAD_USAGE, "usage: relaxc opt FILE [OPTION]...");
  const rx_module *module = load_module(a);
  if (a->flag[FLAG_LOWER]) module = lowered(a, module, NULL);
  if (a->flag[FLAG_OUTPUT])
    check(rx_save(held.context, module, a->flag[FLAG_OUTPUT]));
  else
    fputs(checked(rx_print(held.context, module)), stdout);
  return 0;
}

int check_command(const Arguments *a) {
  for (const char **path = a->operands; *path; path++)
    check(rx_verify(held.context, rx_load(held.context, *path, a->options)));
  return 0;
}

int diff_command(const Arguments *a) {
  const rx_module *first = load_module(a);
  const rx_module *second = checked(rx_load(held.context, a->operands[1], a->options));
  const char *difference = checked(rx_diff(held.context, first, second));
  if (*difference) puts(difference);
  return *difference ? BAD_INPUT : 0;
}

// ---- graph ----

static void render(const char *dot, const char *path) {
  const char *extension = strrchr(path, '.');
  if (!extension || strchr(extension, '/'))
    die(BAD_USAGE, "'%s' needs an extension that names a format, such as .svg or .dot", path);
  const char *command[] = {"dot", text("-T%s", extension + 1), text("-o%s", path), NULL};
  FILE *input = tmpfile();
  if (!input || fputs(dot, input) < 0 || fseek(input, 0, SEEK_SET) != 0)
    die(BAD_INPUT, "cannot write a temporary file: %s", strerror(errno));
  const OsProcess process = os_start(command, NULL, input, NULL);
  const int error = errno;
  fclose(input);
  if (!process)
    die(BAD_INPUT,
        "cannot run 'dot': %s; install Graphviz (apt install graphviz), or write a .dot file",
        strerror(error));
  const OsExit end = os_wait(process);
  if (end.status || end.signal) die(BAD_INPUT, "Graphviz could not write '%s'", path);
}

int graph_command(const Arguments *a) {
  const rx_module *module = load_module(a);
  if (a->flag[FLAG_FUSED]) module = lowered(a, module, "FuseOps");
  const char *dot = checked(rx_graph(held.context, module)), *path = a->flag[FLAG_OUTPUT];
  if (!path)
    fputs(dot, stdout);
  else if (has_suffix(path, ".dot") || has_suffix(path, ".gv"))
    write_whole(path, dot);
  else
    render(dot, path);
  return 0;
}

// ---- info ----

static void print_port(const char *role, const rx_port *port, int indent) {
  if (port->kind != RX_VALUE_TUPLE || indent > 2 || same(role, "input "))
    printf("%*s%s %s: %s\n", indent, "", role, printable(port->name),
           printable(port_type_text(port)));
  const bool flat = port->kind == RX_VALUE_TUPLE && indent == 2 && same(role, "output");
  for (int i = 0; port->fields && i < port->count; i++)
    print_port(flat ? role : "field", &port->fields[i], flat ? indent : indent + 2);
}

static void print_ports_json(const rx_port *ports, int count) {
  putchar('[');
  for (const rx_port *port = ports; port && port < ports + count; port++) {
    const char *type = port_type_text(port);
    printf("%s{\"name\": %s, \"type\": %s", port > ports ? ", " : "", json(port->name), json(type));
    if (port->dtype.bits) printf(", \"dtype\": \"%.*s\"", (int)strcspn(type, " "), type);
    if ((port->kind == RX_VALUE_TENSOR || port->kind == RX_VALUE_SHAPE) && port->count >= 0) {
      printf(", \"shape\": [");
      for (int i = 0; i < port->count; i++) {
        const char *name = port->dim_names[i] ? json(port->dim_names[i]) : "null";
        printf("%s%s", i ? ", " : "",
               port->dims[i] < 0 ? name : text("%lld", (long long)port->dims[i]));
      }
      putchar(']');
    }
    if (port->kind == RX_VALUE_TUPLE) {
      printf(", \"fields\": ");
      print_ports_json(port->fields, port->count);
    }
    putchar('}');
  }
  putchar(']');
}

// `target` is NULL for a module that is not built.
static void print_info_json(const rx_model *model, const rx_summary *summary, const char *target) {
  printf(
      "{\"version\": 1, \"target\": %s, \"kernels\": %lld, \"weight_bytes\": %lld,\n "
      "\"functions\": [",
      target ? json(target) : "null", (long long)summary->n_kernels,
      (long long)summary->constant_bytes);
  for (int i = 0; i < model->n_functions; i++) {
    const rx_function *function = &model->functions[i];
    const bool several = function->output->kind == RX_VALUE_TUPLE;
    printf("%s\n  {\"name\": %s, \"inputs\": ", i ? "," : "", json(function->name));
    print_ports_json(function->inputs, function->n_inputs);
    printf(", \"outputs\": ");
    print_ports_json(several ? function->output->fields : function->output,
                     several ? function->output->count : 1);
    putchar('}');
  }
  printf("],\n \"operators\": {");
  for (int i = 0; i < summary->n_operators; i++)
    printf("%s%s: %lld", i ? ", " : "", json(summary->operators[i].name),
           (long long)summary->operators[i].calls);
  printf("},\n \"metadata\": {");
  for (const char *const *pair = model->metadata; *pair; pair += 2)
    printf("%s%s: %s", pair > model->metadata ? ", " : "", json(pair[0]), json(pair[1]));
  puts("}}");
}

static void print_info(const rx_model *model, const rx_summary *summary, const char *target) {
  for (int i = 0; i < model->n_functions; i++) {
    const rx_function *function = &model->functions[i];
    printf("function %s\n", printable(function->name));
    for (int input = 0; input < function->n_inputs; input++)
      print_port("input ", &function->inputs[input], 2);
    print_port("output", function->output, 2);
  }
  if (target) printf("target: %s\n", target);
  if (summary->n_kernels) printf("kernels: %lld\n", (long long)summary->n_kernels);
  printf("weights: %s\n", size_text(summary->constant_bytes));
  for (const char *const *pair = model->metadata; *pair; pair += 2)
    if (*pair[1]) printf("%s: %.200s\n", printable(pair[0]), printable(pair[1]));
  if (summary->n_operators) puts("operators:");
  for (int i = 0; i < summary->n_operators; i++)
    printf("%7lld %s\n", (long long)summary->operators[i].calls, summary->operators[i].name);
}

int info_command(const Arguments *a) {
  const bool built = is_built(a->operands[0]);
  const rx_module *module = built ? NULL : load_module(a);
  const rx_model *model = built ? open_model(a) : checked(rx_interpret(held.context, module));
  rx_summary summary = {.n_kernels = model->n_kernels,
                        .constant_bytes = (int64_t)model->weight_bytes};
  if (!built) check(rx_summarize(held.context, module, &summary));
  (a->flag[FLAG_JSON] ? print_info_json : print_info)(model, &summary,
                                                      built ? model->target : NULL);
  return 0;
}

int cache_command(const Arguments *a) {
  if (a->operands[0] && !same(a->operands[0], "clear"))
    die(BAD_USAGE, "usage: relaxc cache [clear]");
  if (a->operands[0]) check(rx_cache_clear(held.context));
  rx_cache_usage usage;
  check(rx_cache_inspect(held.context, &usage));
  if (a->flag[FLAG_JSON])
    printf(
        "{\"version\": 1, \"path\": %s, \"entries\": %lld, \"bytes\": %lld, \"limit_bytes\": "
        "%lld}\n",
        json(usage.path), (long long)usage.entries, (long long)usage.bytes,
        (long long)usage.limit_bytes);
  else
    printf("%s: %lld entries, %s of at most %s\n", usage.path, (long long)usage.entries,
           size_text(usage.bytes), size_text(usage.limit_bytes));
  return 0;
}
