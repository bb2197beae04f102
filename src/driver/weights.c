// The weights image: the constants that kernels read, and what the RUN_ONCE functions make of the
// others. Those read the model file where it is mapped and write straight into the image.
#include "runtime/weights.h"

#include <errno.h>

#include "driver/build.h"
#include "interp/interp.h"

enum {
  SMALLEST_PASSED = 1024,       // a smaller constant stays in the function
  MOST_INTERPRETED = 128 << 10  // below this, the interpreter is done before a compiler would be
};

static void write_image(Ctx *c, Output *out, const Program *program, const uint64_t *identity) {
  if (!os_reserve(out->file, RT_WEIGHTS_HEADER_BYTES + program->weight_bytes))
    fail(c, "cannot write '%s': %s", out->path, strerror(errno));
  rt_weights_header header = {.version = RT_WEIGHTS_VERSION, .size = program->weight_bytes};
  memcpy(header.magic, RT_WEIGHTS_MAGIC, sizeof header.magic);
  memcpy(header.identity, identity, sizeof header.identity);
  write_output(c, out, &header, sizeof header);
  for (int i = 0; i < program->weights.n; i++) {
    const Weight *weight = &program->weights.at[i];
    if (!weight->constant) continue;
    os_seek(out->file, RT_WEIGHTS_HEADER_BYTES + weight->offset);
    write_output(c, out, weight->constant->bytes->data, weight->constant->bytes->size);
  }
}

static Ref replace_constant(Ctx *c, Ref e, void *replacements) {
  (void)c;
  const Ref param = e->kind == K_CONST ? map_get(replacements, e) : NULL;
  return param ? param : e;
}

// Makes a RUN_ONCE function public, with its large constants as parameters.
static Preparer make_preparer(Mod *m, Ref name, Ref func) {
  Ctx *c = m->c;
  Refs constants = {0}, params = {0};
  Map replacements = {0};
  // The runtime copies a constant before writing to it, but would write through an argument.
  bool mutates = false;
  EACH (call, find_all(c, func, K_CALL)) mutates |= has_op_flag(call, MUTATES);
  EACH (value, find_all(c, func, K_CONST)) {
    if (mutates || value->bytes->size < SMALLEST_PASSED) continue;
    PUSH(c, &constants, value);
    PUSH(c, &params, new_var(c, "constant", value->kid[CONST_TYPE]));
    map_put(c, &replacements, value, params.at[params.n - 1]);
  }
  func = with_kid(c, rewrite(c, func, replace_constant, &replacements), FUNC_PARAMS,
                  list_of(c, &params));
  mod_set(m, name, with_attr(c, with_attr(c, func, RUN_ONCE, NULL), "global_symbol", name));
  return (Preparer){name, list_of(c, &constants), func->kid[FUNC_RESULT]};
}

Preparation plan_preparation(Build *b) {
  Ctx *c = b->c;
  Preparation p = {0};
  Map needed = {0};
  for (int i = 0; i < b->program.weights.n; i++) {
    const Weight *weight = &b->program.weights.at[i];
    if (weight->constant) continue;
    map_put_int(c, &needed, weight->function, 1);
    p.bytes += weight->size;
  }
  if (!needed.n) return p;
  Mod *m = mod_open(c, b->lowered);
  const Ref funcs = b->lowered->kid[MODULE_FUNCS];
  for (int i = 0; i < funcs->n; i += 2) {
    const Ref name = funcs->kid[i], func = funcs->kid[i + 1];
    if (map_int(&needed, name)) {
      PUSH(c, &p.preparers, make_preparer(m, name, func));
      EACH (value, find_all(c, func, K_CONST)) p.bytes += (int64_t)value->bytes->size;
    } else if (func->kind != K_EXTERN) {
      mod_set(m, name, with_attr(c, func, "global_symbol", NULL));
    }
  }
  mod_prune(m);
  p.module = mod_close(m);
  return p;
}

typedef struct {
  Build *b;
  Preparation plan;
  const rx_model *compiled;  // NULL if the plan is interpreted
  const Mapping *image;
} Preparing;

// Neither what has been read nor what has been written needs to stay in memory.
static void after_kernel(void *preparing, int32_t kernel, int64_t start, int64_t end,
                         double flops) {
  const Preparing *p = preparing;
  (void)kernel, (void)start, (void)end, (void)flops;
  forget_mapped_pages(p->b->c);
  os_forget_pages(p->image->data, p->image->size);
}

static const rx_model *compile_preparation(Build *b, Ref module) {
  Ctx *c = b->c;
  const Program program = emit_program(c, module, find_target(c, "native"));
  c->pos = 0;
  Descriptor descriptor = {.model = describe_module(c, module), .weights_file = "prepare.weights"};
  descriptor.model.name = "prepare";
  Output *image = begin_output(c, format(c, "%s/%s", b->work, descriptor.weights_file));
  write_image(c, image, &program, descriptor.identity);
  commit_output(c, image);
  return build_for_host(b, &program, descriptor, "");
}

static rx_value tensor_at(Ctx *c, Ref type, const void *data) {
  const Ref dims = dims_of(type);
  if (!is_tensor(type) || !is_static(dims))
    fail(c, "internal error: a prepared weight has the type %s", show(c, type));
  int64_t *shape = NEW(c, int64_t, dims->n);
  EACH (dim, dims) shape[dim_at] = dim->i;
  const DType dtype = dtype_of(type);
  return rx_tensor_value((void *)data, dtype_code(dtype), dtype_bits(dtype), dims->n, shape);
}

static rx_value destinations(Build *b, const Preparer *preparer, const char *weights) {
  Ctx *c = b->c;
  const char **places = NEW(c, const char *, preparer->result->n);
  for (int i = 0; i < b->program.weights.n; i++) {
    const Weight *weight = &b->program.weights.at[i];
    if (!weight->constant && weight->function == preparer->name)
      places[weight->field] = weights + weight->offset;
  }
  rx_value *fields = NEW(c, rx_value, preparer->result->n);
  EACH (type, preparer->result) {
    const void *place = places[type_at];
    fields[type_at] = tensor_at(c, type, place ? place : alloc(c, byte_size(c, type)->i, 1));
  }
  return (rx_value){.kind = RX_VALUE_TUPLE, .as.tuple = {fields, preparer->result->n}};
}

static const Mapping *map_image(Build *b, const Output *out) {
  Ctx *c = b->c;
  Mapping *image = alloc_kept(c, 1, sizeof *image);
  image->size = RT_WEIGHTS_HEADER_BYTES + b->program.weight_bytes;
  image->data = os_map_for_writing(out->file, image->size);
  if (!image->data) fail(c, "cannot map '%s': %s", out->path, strerror(errno));
  defer(c, unmap, image);
  return image;
}

static void run_preparers(Ctx *c, void *preparing) {
  const Preparing *p = preparing;
  const rx_options options = {
      .size = sizeof options, .on_kernel = after_kernel, .kernel_user = preparing};
  rx_instance *instance = p->compiled ? instantiate(c, p->compiled, &options) : NULL;
  const char *weights = p->image->data + RT_WEIGHTS_HEADER_BYTES;
  for (int i = 0; i < p->plan.preparers.n; i++) {
    const Preparer *preparer = &p->plan.preparers.at[i];
    const int n = preparer->constants->n;
    rx_value *inputs = NEW(c, rx_value, n), output = destinations(p->b, preparer, weights);
    EACH (value, preparer->constants)
      inputs[value_at] = tensor_at(c, value->kid[CONST_TYPE], value->bytes->data);
    if (!instance)
      interpret(c, p->plan.module, str_of(preparer->name), NULL, NULL, inputs, n, &output);
    else if (rx_call(instance, i, inputs, n, &output) != RX_OK)
      fail(c, "cannot prepare the weights: %s", rx_error(instance));
  }
}

void write_weights(Build *b, Output *out) {
  Ctx *c = b->c;
  Preparing p = {.b = b, .plan = plan_preparation(b)};
  write_image(c, out, &b->program, b->descriptor.identity);
  if (!p.plan.preparers.n) return;
  say(c, RX_LOG_PROGRESS, "preparing weights");
  if (p.plan.bytes > MOST_INTERPRETED) p.compiled = compile_preparation(b, p.plan.module);
  p.image = map_image(b, out);
  // This frees the instance's workspace now, and not at the end of the build.
  if (!protect(c, run_preparers, &p)) fail_again(c);
}
