// One library for all levels of an architecture; see runtime/levels.h. Its parts are a model for
// each level, which is what that level's own build would be, and a model that prepares the level's
// weights. The library's weights are the constants that any of them reads, each once.
#include "driver/build.h"

// Without contraction, as at build time, so that the weights are those of the level's own build.
#define PREPARER_FLAGS "-O2 -ffp-contract=off"
enum { ALIGNMENT = 64 };

typedef struct {
  Build *whole;
  Map offsets;  // among the stored weights, plus 1: by constant, and by the digest of its bytes
} Store;

static int64_t aligned(int64_t size) { return (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT; }

static long long stored_offset(Store *store, Ref constant) {
  Ctx *c = store->whole->c;
  Program *program = &store->whole->program;
  if (map_int(&store->offsets, constant)) return map_int(&store->offsets, constant) - 1;
  Digest digest = {{0}};
  digest_bytes(&digest, constant->bytes->data, constant->bytes->size);
  const Ref key = str(c, digest_hex(c, digest));
  if (!map_int(&store->offsets, key)) {
    const Weight weight = {program->weight_bytes, (int64_t)constant->bytes->size, constant, NULL,
                           0};
    PUSH(c, &program->weights, weight);
    program->weight_bytes += aligned(weight.size);
    map_put_int(c, &store->offsets, key, weight.offset + 1);
  }
  map_put_int(c, &store->offsets, constant, map_int(&store->offsets, key));
  return map_int(&store->offsets, key) - 1;
}

const char *part_name(const Build *b, int index) {
  return format(b->c, "%s_part%d", b->descriptor.model.name, index);
}

// ---- Recipes, as C. Each table ends in a row of zeros, since C has no empty arrays. ----

static void put_placed(Ctx *c, Text *out, long long offset, Ref type) {
  const DType dtype = dtype_of(type);
  put(c, out, "    {%lld, {%d, %d, 1}, %d, (const int64_t[]){", offset, dtype_code(dtype),
      dtype_bits(dtype), dims_of(type)->n);
  EACH (dim, dims_of(type)) put(c, out, "%lld, ", (long long)dim->i);
  put(c, out, "0}},\n");
}

// A result that no kernel reads gets room at the end of the image, whose size is *bytes.
static long long result_offset(const Build *part, const Preparer *preparer, int field,
                               int64_t *bytes) {
  for (int i = 0; i < part->program.weights.n; i++) {
    const Weight *weight = &part->program.weights.at[i];
    if (!weight->constant && weight->function == preparer->name && weight->field == field)
      return weight->offset;
  }
  const int64_t offset = *bytes;
  *bytes += aligned(byte_size(part->c, preparer->result->kid[field])->i);
  return offset;
}

// `preparer` is the symbol of the model that runs `p`, or NULL.
static void add_recipe(Store *store, Build *part, const Preparation *p, const char *preparer) {
  Ctx *c = part->c;
  int64_t bytes = part->program.weight_bytes;
  Text out = {0};
  if (preparer) put(c, &out, "extern const rx_model %s RT_HIDDEN;\n", preparer);
  put(c, &out, "static const rt_step descriptor_steps[] = {\n");
  for (int i = 0; i < p->preparers.n; i++) {
    const Preparer *step = &p->preparers.at[i];
    put(c, &out, "  {%d, %d, (const rt_placed[]){\n", step->constants->n, step->result->n);
    EACH (value, step->constants)
      put_placed(c, &out, stored_offset(store, value), value->kid[CONST_TYPE]);
    EACH (type, step->result) put_placed(c, &out, result_offset(part, step, type_at, &bytes), type);
    put(c, &out, "    {0}}},\n");
  }
  put(c, &out, "  {0}};\nstatic const rt_copy descriptor_copies[] = {\n");
  int copies = 0;
  for (int i = 0; i < part->program.weights.n; i++) {
    const Weight *weight = &part->program.weights.at[i];
    if (!weight->constant) continue;
    put(c, &out, "  {%lld, %lld, %zu},\n", stored_offset(store, weight->constant),
        (long long)weight->offset, weight->constant->bytes->size);
    copies++;
  }
  put(c, &out,
      "  {0}};\nstatic rt_recipe descriptor_recipe = {.bytes = %lld, .n_copies = %d,\n"
      "  .copies = descriptor_copies, .preparer = %s%s, .steps = descriptor_steps};\n",
      (long long)bytes, copies, preparer ? "&" : "", preparer ? preparer : "0");
  part->program.host = format(c, "%s%s", part->program.host, text_of(&out));
  part->descriptor.more_members = ".recipe = &descriptor_recipe";
}

// ---- Parts. ----

static Build *new_part(const Build *b, const Isa *isa) {
  Ctx *c = b->c;
  Options *options = NEW(c, Options, 1);
  *options = *b->options;
  options->value[OPTION_TARGET] = isa->name;
  Build *part = NEW(c, Build, 1);
  *part = (Build){.c = c,
                  .options = options,
                  .target = target_of(c, options),
                  .work = b->work,
                  .descriptor = b->descriptor};
  part->descriptor.model.target = isa->name;
  part->descriptor.cpu_features = isa->features;
  part->descriptor.is_hidden = true;
  return part;
}

static const char *add_part(Build *b, Build *part) {
  PUSH(b->c, &b->parts, part);
  return part_name(b, b->parts.n - 1);
}

// Gives its symbol.
static const char *add_level(Store *store, Build *level) {
  Build *b = store->whole;
  const Preparation p = plan_preparation(level);
  const char *symbol = NULL;
  if (p.preparers.n) {
    Build *preparer = new_part(b, level->target->isa);
    preparer->program = emit_program(b->c, p.module, level->target);
    b->c->pos = 0;
    preparer->kernel_flags = PREPARER_FLAGS;
    preparer->descriptor.model = describe_module(b->c, p.module);
    preparer->descriptor.model.name = b->descriptor.model.name;
    preparer->descriptor.model.target = level->target->name;
    add_recipe(store, preparer, &(Preparation){0}, NULL);
    symbol = add_part(b, preparer);
  }
  add_recipe(store, level, &p, symbol);
  return add_part(b, level);
}

void lower_levels(Build *b, Ref module) {
  Ctx *c = b->c;
  Store store = {.whole = b};
  const char *declarations = "", *levels = "0";
  for (const Isa *isa = b->target->isa; isa; isa = isa_above(isa)) {
    if (known_isa(c, compiler_of(b), isa, b->work) != isa) {
      warn(c, "the C compiler is too old for %s, which is left out", isa->name);
      continue;
    }
    Build *level = new_part(b, isa);
    lower_module(level, module);
    if (level->program.devices.n)
      fail(c, "--target %s is for models that run on the processor alone", b->target->name);
    b->lowered = level->lowered;
    if (isa->adds_only_dots && !*level->program.helpers) continue;  // it has no dot to speed up
    const char *symbol = add_level(&store, level);
    declarations = format(c, "%sextern const rx_model %s RT_HIDDEN;\n", declarations, symbol);
    levels = format(c, "&%s, %s", symbol, levels);
  }
  const rx_model *model = &b->descriptor.model;
  for (int i = 0; i < model->n_functions; i++)
    PUSH(c, &b->program.entries, ((Emitted){.name = model->functions[i].name, .symbol = "0"}));
  b->program.prototypes = b->program.helpers = "";
  b->program.host =
      format(c,
             "%sstatic const rx_model *const descriptor_levels[] = {%s};\n#ifdef RT_SHARED\n"
             "RT_EXPORT extern const rx_model " DESCRIPTOR_SYMBOL
             ";\n"
             "RT_EXPORT const rx_model *" LEVEL_SYMBOL
             "(void) { return rt_choose_level(&" DESCRIPTOR_SYMBOL "); }\n#endif\n",
             declarations, levels);
  b->descriptor.more_members = ".levels = descriptor_levels";
}
