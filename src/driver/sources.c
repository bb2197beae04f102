#include "driver/sources.h"

#include <ctype.h>

// Starting the compiler costs about as much as this much kernel text.
enum { SMALLEST_SHARE_BYTES = 6000 };

const char *embedded_text(Ctx *c, const char *name) {
  for (const EmbeddedFile *file = embedded_files; file->name; file++)
    if (same(file->name, name)) return file->text;
  fail(c, "internal error: the runtime's file '%s' is not embedded", name);
}

void add_text(CFile *file, const char *text) {
  if (!file->text.n)
    put(file->c, &file->text, "#ifndef _GNU_SOURCE\n#define _GNU_SOURCE\n#endif\n");
  put(file->c, &file->text, "%s\n", text);
}

// Once, with the files that it includes in place of their #include lines.
static void add_embedded(CFile *file, const char *name) {
  static const char directive[] = "\n#include \"";
  Ctx *c = file->c;
  const char *text = embedded_text(c, name);
  if (map_get(&file->included, text)) return;
  map_put(c, &file->included, text, text);
  for (const char *at = strstr(text, directive); at; at = strstr(text, directive)) {
    add_text(file, format(c, "%.*s", (int)(at - text), text));
    at += strlen(directive);
    add_embedded(file, format(c, "%.*s", (int)strcspn(at, "\""), at));
    text = at + strcspn(at, "\n");
  }
  add_text(file, text);
}

void add_runtime(CFile *file) {
  for (const EmbeddedFile *source = embedded_files; source->name; source++)
    if (ends_with(source->name, ".c")) add_embedded(file, source->name);
}

static void add_prototypes(CFile *file, const Program *program) {
  add_embedded(file, "runtime/kernel.h");
  if (!map_get(&file->included, program)) add_text(file, program->prototypes);
  map_put(file->c, &file->included, program, program);
}

void add_kernels(CFile *file, const Program *program, const int *share, int which) {
  add_prototypes(file, program);
  add_embedded(file, "runtime/integers.h");
  add_embedded(file, "runtime/functions.h");
  add_text(file, program->helpers);
  for (int i = 0; i < program->kernels.n; i++)
    if (!share || share[i] == which) add_text(file, program->kernels.at[i].code);
}

void add_device(CFile *file, const DeviceCode *device) {
  // The arithmetic includes the model's API for the host alone.
  map_put(file->c, &file->included, embedded_text(file->c, "relaxc/model.h"), file);
  add_text(file, dialect_defines(file->c));
  add_embedded(file, "runtime/dialect.h");
  add_text(file, text_of(&device->source));
}

void add_host(CFile *file, const Program *program, const Descriptor *descriptor) {
  add_embedded(file, "runtime/runtime.h");
  add_prototypes(file, program);
  add_text(file, program->host);
  add_text(file, emit_descriptor(file->c, program, descriptor));
}

int deal_kernels(Ctx *c, const Program *program, int most, int *share) {
  const int n = program->kernels.n;
  size_t *sizes = NEW(c, size_t, n), total = 0;
  for (int i = 0; i < n; i++) total += sizes[i] = strlen(program->kernels.at[i].code) + 1;
  const int count = (int)MIN((size_t)MIN(most, n), total / SMALLEST_SHARE_BYTES + 1);
  size_t *loads = NEW(c, size_t, count);
  // The largest that is left goes to the lightest share.
  for (int dealt = 0; dealt < n; dealt++) {
    int largest = 0, lightest = 0;
    for (int i = 1; i < n; i++) largest = sizes[i] > sizes[largest] ? i : largest;
    for (int i = 1; i < count; i++) lightest = loads[i] < loads[lightest] ? i : lightest;
    share[largest] = lightest;
    loads[lightest] += sizes[largest];
    sizes[largest] = 0;
  }
  return count;
}

static bool is_word_byte(char byte) { return isalnum((unsigned char)byte) || byte == '_'; }

const char *prefix_runtime(Ctx *c, const char *prefix) {
  Text lines = {0};
  Map seen = {0};
  for (const EmbeddedFile *source = embedded_files; source->name; source++) {
    if (!ends_with(source->name, ".c")) continue;
    for (const char *at = strstr(source->text, "rt_"); at; at = strstr(at + 1, "rt_")) {
      size_t length = 0;
      while (is_word_byte(at[length])) length++;
      const Ref name = str_sized(c, at, length);
      if (is_word_byte(at[-1]) || map_get(&seen, name)) continue;
      map_put(c, &seen, name, name);
      put(c, &lines, "#define %s %s_%s\n", str_of(name), prefix, str_of(name));
    }
  }
  return text_of(&lines);
}

const char *prefix_kernels(Ctx *c, const Program *program, const char *prefix) {
  Text lines = {0};
  for (int i = 0; i < program->kernels.n; i++) {
    const char *symbol = program->kernels.at[i].symbol;
    put(c, &lines, "#define %s %s_%s\n", symbol, prefix, symbol);
  }
  return text_of(&lines);
}
