// The commands and their options: parsing, help and the manual page.
#include <getopt.h>
#include <limits.h>

#include "cli.h"

typedef struct {
  const char *name, *operands;
  int fewest, most;
  int (*run)(const Arguments *);
  const char *options;  // of the compiler's, those that its help shows; NULL for all
  const char *summary, *example;
} Command;

#define READING "shape dim module data-dir"
#define COMPILING \
  READING " target no-winograd precision weight-dtype quantize offload cc cflags no-cache"
static const Command commands[] = {
    {"build", "FILE -o OUTPUT", 1, 1, build_command, NULL,
     "Compile a model into a library and its header",
     "relaxc build model.onnx -o model.so --dim batch=1"},
    {"run", "FILE [[NAME=]INPUT.npy]...", 1, INT_MAX, run_command, COMPILING " print-drift",
     "Run a model and print its outputs; -o writes them to a folder or a .safetensors file",
     "relaxc run model.onnx x.npy -o outputs"},
    {"opt", "FILE", 0, 1, opt_command, READING " target print-after-all time-passes",
     "Apply passes and print TVMScript",
     "relaxc opt model.py -p 'BindSymbolicVars({\"n\": 16})' -p FoldConstant"},
    {"check", "FILE...", 1, INT_MAX, check_command, READING, "Read and verify",
     "relaxc check model.py"},
    {"diff", "FILE FILE", 2, 2, diff_command, READING,
     "Compare two modules up to variable names; exit 1 if they differ",
     "relaxc diff before.py after.py"},
    {"verify", "FILE [[NAME=]INPUT.npy]...", 1, INT_MAX, verify_command, COMPILING,
     "Compare the build with the interpreter or, if it is told to round, with the float32 build",
     "relaxc verify model.onnx --dim batch=2"},
    {"bench", "FILE [[NAME=]INPUT.npy]...", 1, INT_MAX, bench_command, COMPILING,
     "Measure latency and memory, on made-up inputs if none are given",
     "relaxc bench model.onnx --shape x=1,3,224,224 --threads 1 --profile"},
    {"info", "FILE", 1, 1, info_command, READING, "Show signatures, sizes and operators",
     "relaxc info model.onnx --json"},
    {"graph", "FILE", 1, 1, graph_command, READING " target",
     "Draw the dataflow: as DOT, or through Graphviz as the .svg, .png or .pdf that -o names",
     "relaxc graph model.onnx --fused -o model.svg"},
    {"cache", "[clear]", 0, 1, cache_command, "", "Show the cache of built models, or clear it",
     "relaxc cache clear"},
};

#define AS_ROW(id, name, letter, value, commands, summary) \
  {{name, value, summary}, letter, commands},
static const struct {
  rx_entry entry;
  char letter;
  const char *commands;
} flags[] = {FLAGS(AS_ROW)};

static const char purpose[] = "compile ONNX and TVMScript models into small native libraries";
static const char about_files[] =
    "FILE is ONNX or TVMScript; run, bench and info also take a built library.";
static const char *const variables[][2] = {
    {"CC, CC_FOR_BUILD, AR",
     "The C compiler; that for this machine in a cross build; the archiver"},
    {"RELAXC_CFLAGS", "More flags for the C compiler"},
    {"RELAXC_THREADS", "Threads to run on"},
    {"RELAXC_CACHE_DIR, RELAXC_CACHE_MB", "The cache's folder and its size limit"},
    {"RELAXC_VERIFY_PASSES", "If set, the module is verified after every pass"},
    {"NO_COLOR", "If set, messages have no colour"},
};

// The command's own options come first, then the compiler's.
static rx_entry option_at(int index) {
  return index < N_FLAGS ? flags[index].entry : rx_option_at(index - N_FLAGS);
}

static bool lists(const char *words, const char *word) {
  return strstr(text(" %s ", words), text(" %s ", word));
}

static bool has_flag(const Command *command, int flag) {
  return !*flags[flag].commands || lists(flags[flag].commands, command->name);
}

static bool shows_option(const Command *command, int index) {
  if (index < N_FLAGS) return has_flag(command, index);
  return !command->options || lists(command->options, option_at(index).name);
}

static const char *option_usage(int index) {
  const rx_entry entry = option_at(index);
  const char *letter =
      index < N_FLAGS && flags[index].letter ? text("-%c, ", flags[index].letter) : "";
  return text("%s--%s%s%s", letter, entry.name, entry.arguments ? " " : "",
              entry.arguments ? entry.arguments : "");
}

static void print_overview(FILE *out) {
  fprintf(out, "relaxc: %s\n\nUsage: relaxc COMMAND [OPTION]... [FILE]...\n\n", purpose);
  for (int i = 0; i < COUNT(commands); i++)
    fprintf(out, "  %-7s %.*s\n", commands[i].name, (int)strcspn(commands[i].summary, ";:"),
            commands[i].summary);
  fprintf(out,
          "\n%s\n\nExamples:\n  %s\n  %s\n\nSee also: relaxc COMMAND --help, relaxc --version\n",
          about_files, commands[0].example, commands[1].example);
}

static void print_help(const Command *command) {
  printf("Usage: relaxc %s %s [OPTION]...\n\n%s.\n\n", command->name, command->operands,
         command->summary);
  for (int i = 0; option_at(i).name; i++)
    if (shows_option(command, i)) printf("  %-24s %s\n", option_usage(i), option_at(i).summary);
  printf("\nExample:\n  %s\n", command->example);
}

static void print_roff(const char *macro, const char *line) {
  fputs(macro, stdout);
  for (; *line; line++)
    fputs(*line == '-'    ? "\\-"
          : *line == '\'' ? "\\(aq"
          : *line == '"'  ? "\\(dq"
                          : text("%c", *line),
          stdout);
  putchar('\n');
}

static void print_manual(void) {
  printf(".TH RELAXC 1 \"\" \"relaxc %s\"\n.SH NAME\nrelaxc \\- %s\n", rx_version(), purpose);
  printf(".SH SYNOPSIS\n.B relaxc\nCOMMAND [OPTION]... [FILE]...\n.PP\n%s\n", about_files);
  puts(".SH COMMANDS");
  for (int i = 0; i < COUNT(commands); i++) {
    print_roff(".TP\n.B ", text("%s %s", commands[i].name, commands[i].operands));
    print_roff("", text("%s.", commands[i].summary));
  }
  puts(".SH OPTIONS");
  for (int i = 0; option_at(i).name; i++) {
    print_roff(".TP\n.B ", option_usage(i));
    const bool limited = i < N_FLAGS && *flags[i].commands;
    print_roff("", limited ? text("%s [%s]", option_at(i).summary, flags[i].commands)
                           : option_at(i).summary);
  }
  puts(".SH ENVIRONMENT");
  for (int i = 0; i < COUNT(variables); i++)
    printf(".TP\n.B %s\n%s.\n", variables[i][0], variables[i][1]);
  puts(".SH EXIT STATUS\n0 for success, 1 for bad input, 2 for bad usage.\n.SH EXAMPLES\n.nf");
  for (int i = 0; i < COUNT(commands); i++) print_roff("", commands[i].example);
  puts(".fi");
}

static void append(const char **list, const char *item) {
  while (*list) list++;
  *list = item;
}

enum { FIRST_CODE = 256 };  // getopt's code for option 0

static struct option *getopt_table(void) {
  int count = 0;
  while (option_at(count).name) count++;
  struct option *table = take(count + 1, sizeof *table);
  for (int i = 0; i < count; i++)
    table[i] =
        (struct option){option_at(i).name, option_at(i).arguments != NULL, NULL, FIRST_CODE + i};
  return table;
}

static Arguments parse_arguments(const Command *command, int argc, char **argv) {
  Arguments a = {0};
  const char ***all_lists[] = {&a.operands, &a.passes, &a.options, &a.all_options};
  for (int i = 0; i < COUNT(all_lists); i++) *all_lists[i] = take(argc + 1, sizeof(char *));
  const struct option *table = getopt_table();
  const char *hint = text("see 'relaxc %s --help'", command->name);
  for (int code = 0; (code = getopt_long(argc, argv, "-:o:p:h", table, NULL)) != -1;) {
    if (code == ':') die(BAD_USAGE, "%s needs a value; %s", argv[optind - 1], hint);
    if (code == '?') {
      const bool letter = optopt > 0 && optopt < FIRST_CODE;
      die(BAD_USAGE, "unknown option '%s'; %s", letter ? text("-%c", optopt) : argv[optind - 1],
          hint);
    }
    int index = code - FIRST_CODE;
    for (int i = 0; i < N_FLAGS; i++) index = code == flags[i].letter ? i : index;
    if (index < 0) {
      append(a.operands, optarg);
    } else if (index >= N_FLAGS) {
      const char *name = option_at(index).name;
      append(a.all_options, option_at(index).arguments ? text("%s=%s", name, optarg) : name);
    } else if (has_flag(command, index)) {
      a.flag[index] = option_at(index).arguments ? optarg : "";
      if (index == FLAG_PASS) append(a.passes, optarg);
    } else {
      die(BAD_USAGE, "'%s' does not take --%s; %s", command->name, option_at(index).name, hint);
    }
  }
  while (optind < argc) append(a.operands, argv[optind++]);
  for (const char **option = a.all_options; *option; option++) {
    const bool sizes = strncmp(*option, "shape=", 6) == 0 || strncmp(*option, "dim=", 4) == 0;
    if (!sizes || !a.flag[FLAG_DYNAMIC]) append(a.options, *option);
  }
  return a;
}

static int run(const Command *command, int argc, char **argv) {
  const Arguments a = parse_arguments(command, argc, argv);
  if (a.flag[FLAG_HELP]) {
    print_help(command);
    return 0;
  }
  int count = 0;
  while (a.operands[count]) count++;
  if (count < command->fewest || count > command->most)
    die(BAD_USAGE, "usage: relaxc %s %s [OPTION]...", command->name, command->operands);
  held.context = new_context();
  if (!rx_check_options(held.context, a.all_options)) return command->run(&a);
  die(BAD_USAGE, "%s", rx_context_error(held.context) + strlen("error: "));
}

static int dispatch(int argc, char **argv) {
  const char *word = argc > 1 ? argv[1] : "";
  const bool help = same(word, "help") || same(word, "--help") || same(word, "-h");
  for (int i = 0; i < COUNT(commands); i++) {
    if (same(word, commands[i].name)) return run(&commands[i], argc - 1, argv + 1);
    if (!help || argc < 3 || !same(argv[2], commands[i].name)) continue;
    print_help(&commands[i]);
    return 0;
  }
  if (same(word, "--version"))
    printf("relaxc %s\n", rx_version());
  else if (same(word, "--manual"))
    print_manual();
  else if (help || argc < 2)
    print_overview(help ? stdout : stderr);
  else
    die(BAD_USAGE, "unknown command '%s'; see 'relaxc --help'", printable(word));
  return argc < 2 ? BAD_USAGE : 0;
}

int main(int argc, char **argv) {
  start();
  finish(dispatch(argc, argv));
}
