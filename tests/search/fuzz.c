// The libFuzzer harness for the parser that $PARSER names. Any input is refused with a message, or
// else it is written out and reads back equal. Some of the modules also go through a build's
// passes.
#include <stdio.h>
#include <stdlib.h>

#include "api/api.h"
#include "base/file.h"
#include "emit/emit.h"
#include "formats/npy.h"
#include "formats/npz.h"
#include "formats/safetensors.h"
#include "import/onnx/onnx.h"
#include "script/script.h"

// The passes cost far more than reading does.
enum { INPUTS_PER_BUILD = 8 };

typedef struct {
  Bytes input;
  Ref module;
  Arrays arrays;
} Trial;

static void read_as_script(Ctx *c, void *arg) {
  Trial *t = arg;
  t->module = read_script(c, new_source(c, "input", t->input.data, t->input.size), NULL);
}

static void read_as_onnx(Ctx *c, void *arg) {
  Trial *t = arg;
  looks_like_onnx(t->input);
  t->module = read_onnx(c, t->input, &(OnnxOptions){.path = "input"});
}

static Arrays read_one_npy(Ctx *c, const char *path) {
  Arrays arrays = {0};
  PUSH_IN(c, &arrays, read_npy(c, path), true);
  return arrays;
}

static void read_as_npy(Ctx *c, void *arg) {
  Trial *t = arg;
  write_file(c, "input", t->input.data, t->input.size);
  t->arrays = read_one_npy(c, "input");
}

static void read_as_safetensors(Ctx *c, void *arg) {
  Trial *t = arg;
  write_file(c, "input", t->input.data, t->input.size);
  t->arrays = read_safetensors(c, "input");
}

static void read_as_npz(Ctx *c, void *arg) {
  Trial *t = arg;
  t->arrays = read_npz(c, "input", (Mapping){t->input.data, t->input.size});
}

// The first line spells a pass, with any patterns that it takes, and each further one is an option.
static void read_as_arguments(Ctx *c, void *arg) {
  static const char script[] =
      "@R.function\n"
      "def main(x: R.Tensor(('n', 4), 'float32'), w: R.Tensor((4, 4), 'float32')):\n"
      "    with R.dataflow():\n"
      "        y = R.sum(R.nn.relu(R.matmul(x, w) + x))\n"
      "        R.output(y)\n"
      "    return y\n";
  Trial *t = arg;
  Texts lines = {0};
  for (char *rest = copy_kept(c, t->input.data, t->input.size); rest;)
    PUSH(c, &lines, strsep(&rest, "\n"));
  PUSH(c, &lines, NULL);
  const Options options = parse_options(c, lines.at + 1);
  target_of(c, &options);
  Ref module = read_module(c, "input", (Bytes){script, sizeof script - 1}, NULL, &options);
  t->module = apply_spelling(c, module, lines.at[0], NULL, &options);
}

static void print_and_compare(Ctx *c, void *arg) {
  const Trial *t = arg;
  const char *text = print_script(c, t->module);
  Ref again = read_script(c, new_source(c, "printed", text, strlen(text)), NULL);
  Difference where;
  if (!equal(c, t->module, again, &where))
    fail(c, "%s reads back as %s", show(c, where.a), show(c, where.b));
}

static bool same_array(const Array *a, const Array *b) {
  return (!a->name || same(a->name, b->name)) && a->dtype.code == b->dtype.code &&
         a->dtype.bits == b->dtype.bits && a->ndim == b->ndim && a->size == b->size &&
         (!a->ndim || memcmp(a->shape, b->shape, a->ndim * sizeof *a->shape) == 0) &&
         memcmp(a->data, b->data, a->size) == 0;
}

static void compare_arrays(Ctx *c, Arrays a, Arrays b) {
  if (a.n != b.n) fail(c, "%d tensors read back as %d", a.n, b.n);
  for (int i = 0; i < a.n; i++)
    if (!same_array(&a.at[i], &b.at[i])) fail(c, "tensor %d reads back differently", i);
}

static void rewrite_npy(Ctx *c, void *arg) {
  const Trial *t = arg;
  write_npy(c, "again", t->arrays.at);
  compare_arrays(c, t->arrays, read_one_npy(c, "again"));
}

static void rewrite_each_as_npy(Ctx *c, void *arg) {
  const Trial *t = arg;
  for (int i = 0; i < t->arrays.n; i++) {
    Trial one = {0};
    PUSH(c, &one.arrays, t->arrays.at[i]);
    one.arrays.at->name = NULL;
    rewrite_npy(c, &one);
  }
}

static void rewrite_safetensors(Ctx *c, void *arg) {
  const Trial *t = arg;
  write_safetensors(c, "again", t->arrays.n, t->arrays.at);
  compare_arrays(c, t->arrays, read_safetensors(c, "again"));
}

static void lower(Ctx *c, void *arg) {
  const Trial *t = arg;
  const Options options = parse_options(c, NULL);
  verify(c, t->module);
  emit_program(c, run_pipeline(c, t->module, &options), find_target(c, "native"));
}

static const struct Parser {
  const char *name;
  void (*read)(Ctx *, void *), (*read_back)(Ctx *, void *);
} parsers[] = {{"script", read_as_script, print_and_compare},
               {"onnx", read_as_onnx, print_and_compare},
               {"npy", read_as_npy, rewrite_npy},
               {"npz", read_as_npz, rewrite_each_as_npy},
               {"arguments", read_as_arguments, print_and_compare},
               {"safetensors", read_as_safetensors, rewrite_safetensors}};

static const struct Parser *chosen_parser(void) {
  const char *name = environment("PARSER");
  for (int i = 0; name && i < COUNT(parsers); i++)
    if (same(parsers[i].name, name)) return &parsers[i];
  fprintf(stderr, "set PARSER to script, onnx, npy, npz, arguments or safetensors\n");
  abort();
}

// A message may quote the input, into which the fuzzer soon learns to put these very words.
static bool is_refusal(const Ctx *c, const Trial *t) {
  return !strstr(c->cause, "internal error") || memmem(t->input.data, t->input.size, "intern", 6);
}

static bool is_sound(Ctx *c, Trial *t) {
  const struct Parser *parser = chosen_parser();
  if (!protect(c, parser->read, t)) return is_refusal(c, t);
  if (!protect(c, parser->read_back, t)) return c->out_of_memory;
  return !t->module || t->input.size % INPUTS_PER_BUILD || protect(c, lower, t) || is_refusal(c, t);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  rx_context *context = rx_context_new();
  if (!is_sound(context->c, &(Trial){.input = {(const char *)data, size}})) {
    fprintf(stderr, "unsound: %s\n", context->c->message);
    abort();
  }
  rx_context_free(context);
  return 0;
}
