// Options, which the command line, C and Python all spell the same way.
#include <errno.h>
#include <stdlib.h>

#include "driver/driver.h"

#define AS_ROW(id, name, value, fallback, changes_output, summary) \
  {{name, value, summary}, fallback, changes_output},
static const struct {
  rx_entry entry;
  const char *fallback;
  bool changes_output;
} rows[] = {OPTIONS(AS_ROW)};

rx_entry rx_option_at(int32_t index) {
  return index >= 0 && index < N_OPTIONS ? rows[index].entry : (rx_entry){0};
}

int find_option(const char *name) {
  for (int i = 0; i < N_OPTIONS; i++)
    if (same(rows[i].entry.name, name)) return i;
  return -1;
}

const char *environment(const char *name) {
  const char *value = getenv(name);
  return value && *value ? value : NULL;
}

// Adds "name=1,2,3" to a dict, with NONE for a size of "?". The name may itself hold an equals
// sign.
static Ref with_sizes(Ctx *c, Ref dict, Option option, const char *text) {
  const char *equals = strrchr(text, '=');
  const char *at = equals ? equals + 1 : "";
  Refs sizes = {0};
  while ((*at >= '0' && *at <= '9') || *at == '?') {
    char *end = NULL;
    errno = 0;
    const int64_t size = *at == '?' ? 0 : strtoll(at, &end, 10);
    if (errno) break;
    PUSH(c, &sizes, end ? i64(c, size) : NONE);
    at = end ? end : at + 1;
    at += *at == ',' || *at == 'x';
  }
  const rx_entry *entry = &rows[option].entry;
  if (!equals || *at || (option == OPTION_DIM && sizes.n != 1))
    fail(c, "--%s takes %s, not '%s'", entry->name, entry->arguments, text);
  const char *name = format(c, "%.*s", (int)(equals - text), text);
  return dict_set(c, dict, name, option == OPTION_DIM ? sizes.at[0] : list_of(c, &sizes));
}

static Option option_named(Ctx *c, const char *name) {
  const int found = find_option(name);
  if (found >= 0) return (Option)found;
  Spelling spelling = {.word = name};
  for (int i = 0; i < N_OPTIONS; i++) consider_spelling(&spelling, rows[i].entry.name);
  fail(c, "unknown option '%s'%s", name, suggestion(c, &spelling));
}

bool option_is(const Options *options, Option option, const char *value) {
  return options->value[option] && same(options->value[option], value);
}

static void check_choice(Ctx *c, const rx_entry *entry, const char *value) {
  if (!entry->arguments || !strchr(entry->arguments, '|')) return;
  if (strchr(value, '|') || !strstr(format(c, "|%s|", entry->arguments), format(c, "|%s|", value)))
    fail(c, "--%s takes %s, not '%s'", entry->name, entry->arguments, value);
}

const Target *target_of(Ctx *c, const Options *options) {
  const Target *target = find_target(c, options->value[OPTION_TARGET]);
  return on_platform(c, target, options->value[OPTION_PLATFORM]);
}

Options parse_options(Ctx *c, const char *const *words) {
  Options options = {.shapes = empty_dict(c), .dims = empty_dict(c)};
  for (int i = 0; i < N_OPTIONS; i++) options.value[i] = rows[i].fallback;
  options.value[OPTION_CFLAGS] = environment("RELAXC_CFLAGS");
  for (; words && *words; words++) {
    const char *equals = strchr(*words, '=');
    const Option option = option_named(c, format(c, "%.*s", (int)strcspn(*words, "="), *words));
    const rx_entry *entry = &rows[option].entry;
    if (!equals != !entry->arguments)
      fail(c, "the option '%s' %s", entry->name, equals ? "takes no value" : "needs a value");
    const char *value = options.value[option] = equals ? equals + 1 : "";
    check_choice(c, entry, value);
    if (option == OPTION_TARGET) find_target(c, value);
    if (option == OPTION_SHAPE) options.shapes = with_sizes(c, options.shapes, option, value);
    if (option == OPTION_DIM) options.dims = with_sizes(c, options.dims, option, value);
  }
  // Winograd's transforms pay in a CPU's cache, and would be round trips to a GPU's memory.
  if (target_of(c, &options)->device) options.value[OPTION_NO_WINOGRAD] = "";
  return options;
}

const char *output_options(Ctx *c, const Options *options) {
  Text text = {0};
  put(c, &text, "%llx %llx", (unsigned long long)structural_hash(c, options->shapes),
      (unsigned long long)structural_hash(c, options->dims));
  for (int i = 0; i < N_OPTIONS; i++)
    if (rows[i].changes_output && options->value[i])
      put(c, &text, "\n%s=%s", rows[i].entry.name, options->value[i]);
  return text_of(&text);
}
