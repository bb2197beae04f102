// Lowering a module, compiling its C in parallel, and linking.
#include "driver/build.h"

#include <ctype.h>

#include "driver/library.h"
#include "os/runtime/system.h"
#include "passes/functions/expose_kernels.h"

#define RUNTIME_FLAGS "-O2 " OS_PRUNABLE_FLAGS
#define HOST_FLAGS "-O1"
// Without contraction, so that prepared weights do not depend on the machine that prepared them.
#define QUICK_FLAGS "-Og -ffp-contract=off"

// Linking takes about a second per 100 MB; a C compiler reads a string far more slowly.
enum { MOST_LINKED_WEIGHTS = 256 << 20, MOST_WEIGHTS_AS_C = 8 << 20 };
enum { ROOM_FOR_CODE = 64 << 20 };  // more than a build's sources and objects take

Subject subject_of(Ctx *c, Ref module, const char *name, const Options *options) {
  const double start = seconds_now();
  const Subject subject = {module, digest_module(c, module), name};
  report_time(c, options, "hashing", start);
  return subject;
}

Digest build_identity(Ctx *c, const Subject *subject, const Options *options) {
  Digest identity = subject->digest.contents;
  digest_text(&identity, relaxc_identity);
  digest_text(&identity, target_of(c, options)->name);
  EACH (spelling, pipeline_spellings(c, options)) digest_text(&identity, str_of(spelling));
  return identity;
}

// If the compiler has no place for its own cache, it gets one in a folder of the build.
static Compiler with_build_cache(const Build *b, Compiler compiler) {
  return with_spare_cache(b->c, compiler, b->cache ? b->cache : b->work);
}

Compiler compiler_of(const Build *b) {
  return with_build_cache(b, target_compiler(b->c, b->options, b->target));
}

// Resolves "native" to the best instruction set that both the processor and the compiler know.
static const Options *with_known_isa(const Build *b, const Options *options) {
  Ctx *c = b->c;
  const Target *target = target_of(c, options);
  if (!target->isa->stand_in || same(target->name, options->value[OPTION_TARGET]) ||
      option_is(options, OPTION_EMIT, "c"))
    return options;
  Options *lowered = NEW(c, Options, 1);
  *lowered = *options;
  lowered->value[OPTION_TARGET] =
      known_isa(c, target_compiler(c, options, target), target->isa, b->work)->name;
  return lowered;
}

void lower_module(Build *b, Ref module) {
  Ctx *c = b->c;
  b->lowered = run_pipeline(c, module, b->options);
  const double start = seconds_now();
  b->program = emit_program(c, b->lowered, b->target);
  b->kernel_flags = KERNEL_FLAGS;
  c->pos = 0;
  report_time(c, b->options, "emitting C", start);
}

static void begin_build(Build *b, const Subject *subject) {
  Ctx *c = b->c;
  const Ref module = subject->module;
  b->work = temporary_folder(c, b->cache);
  const Options *options = b->options = with_known_isa(b, b->options);
  b->target = target_of(c, options);
  Descriptor *d = &b->descriptor;
  d->model = describe_module(c, expose_kernels(c, module));
  d->model.name =
      c_identifier(c, options->value[OPTION_NAME] ? options->value[OPTION_NAME] : subject->name);
  if (!isalpha((unsigned char)*d->model.name)) d->model.name = format(c, "m%s", d->model.name);
  d->model.target = b->target->name;
  d->cpu_features = b->target->isa->features;
  const Digest identity = build_identity(c, subject, options);
  memcpy(d->identity, identity.word, sizeof d->identity);
  (b->target->has_levels ? lower_levels : lower_module)(b, module);
  compile_for_devices(b);
}

typedef struct {
  Build build;
  const Subject *subject;
  void (*finish)(Build *, void *);
  void *arg;
} Attempt;

static void attempt_build(Ctx *c, void *arg) {
  Attempt *attempt = arg;
  (void)c;
  begin_build(&attempt->build, attempt->subject);
  attempt->finish(&attempt->build, attempt->arg);
}

// Whether the disk is full is found by trying to reserve room. The error does not tell: on a full
// disk, a compiler cannot even write its log.
void run_build(Ctx *c, const Subject *subject, const Options *options,
               void (*finish)(Build *, void *), void *arg) {
  const char *cache = cache_folder(c, options);
  Attempt attempt = {{.c = c, .options = options, .cache = cache}, subject, finish, arg};
  if (protect(c, attempt_build, &attempt)) return;
  const Build *b = &attempt.build;
  const bool was_writing = !b->work || b->lowered;
  const int64_t room = 2 * b->program.weight_bytes + ROOM_FOR_CODE;  // an image, and its object
  if (!cache || c->out_of_memory || !was_writing || !cache_lacks_room(c, cache, room))
    fail_again(c);
  attempt.build = (Build){.c = c, .options = options};
  if (!protect(c, attempt_build, &attempt)) fail_again(c);
}

// The runtime is built without the target's flags, because it is what checks the CPU.
static RuntimeObject *start_runtime(Build *b, Compiler compiler, const char *prefix) {
  Ctx *c = b->c;
  RuntimeObject *runtime = NEW(c, RuntimeObject, 1);
  digest_text(&runtime->key, relaxc_identity);
  digest_text(&runtime->key, compiler_identity(c, compiler));
  digest_text(&runtime->key, prefix);
  for (int i = 0; i < b->runtimes.n; i++)
    if (memcmp(&b->runtimes.at[i]->key, &runtime->key, sizeof(Digest)) == 0)
      return b->runtimes.at[i];
  PUSH(c, &b->runtimes, runtime);

  const Bytes prebuilt = prebuilt_runtime();
  if (prebuilt.size && !*prefix && is_system_compiler(compiler)) {
    runtime->path = format(c, "%s/runtime%d.o", b->work, b->runtimes.n);
    write_file(c, runtime->path, prebuilt.data, prebuilt.size);
    return runtime;
  }
  const Entry *entry = cache_find(c, b->cache, runtime->key);
  if (entry) {
    runtime->path = format(c, "%s/runtime.o", entry->path);
    return runtime;
  }
  CFile file = {.c = c};
  add_text(&file, prefix);
  add_runtime(&file);
  runtime->draft = temporary_folder(c, b->cache);
  runtime->job = start_compiling(c, compiler, RUNTIME_FLAGS,
                                 format(c, "%s/runtime", runtime->draft), text_of(&file.text));
  return runtime;
}

static const char *finish_runtime(Build *b, RuntimeObject *runtime) {
  if (runtime->path) return runtime->path;
  finish_job(b->c, runtime->job);
  const Entry *entry = cache_store(b->c, b->cache, runtime->key, runtime->draft);
  return runtime->path = format(b->c, "%s/runtime.o", entry ? entry->path : runtime->draft);
}

const rx_model *build_for_host(Build *b, const Program *program, Descriptor descriptor,
                               const char *defines) {
  Ctx *c = b->c;
  const Target *host = find_target(c, "native");
  const Compiler compiler = with_build_cache(b, host_compiler(c, b->options, b->target));
  descriptor.model.target = host->name;
  descriptor.cpu_features = "";
  CFile file = {.c = c};
  add_text(&file, format(c, "%s#define RT_SHARED", defines));
  add_kernels(&file, program, NULL, 0);
  add_host(&file, program, &descriptor);

  const char *stem = format(c, "%s/%s", b->work, descriptor.model.name);
  const char *library = format(c, "%s" OS_SHARED_EXTENSION, stem),
             *flags = format(c, QUICK_FLAGS " %s",
                             isa_flags(c, compiler, known_isa(c, compiler, host->isa, b->work)));
  Job *job = start_compiling(c, compiler, flags, stem, text_of(&file.text));
  RuntimeObject *runtime = start_runtime(b, compiler, defines);
  Words objects = {0};
  PUSH(c, &objects, finish_job(c, job));
  PUSH(c, &objects, finish_runtime(b, runtime));
  link_shared(c, compiler, &objects, library, format(c, "%s-link.log", stem));
  return open_model_briefly(c, library);
}

static void destroy_instance(void *instance) { rx_destroy(instance); }

rx_instance *instantiate(Ctx *c, const rx_model *model, const rx_options *options) {
  char error[512];
  rx_instance *instance = rx_create(model, options, error, sizeof error);
  if (!instance) fail(c, "%s", error);
  defer(c, destroy_instance, instance);
  return instance;
}

typedef VEC(Job *) Jobs;

// Starts compiling a model: its host code as one file, and its kernels as at most `most` more. The
// files' names start with `name`.
static void start_model(const Build *b, Compiler compiler, const char *preamble, const char *name,
                        int most, Jobs *jobs) {
  Ctx *c = b->c;
  Program program = b->program;
  if (b->descriptor.weights)
    program.host =
        format(c, "extern const char %s[] RT_HIDDEN;\n%s", b->descriptor.weights, program.host);
  int *share = NEW(c, int, program.kernels.n);
  const int shares = deal_kernels(c, &program, most, share);
  for (int i = 0; i <= shares; i++) {
    CFile file = {.c = c};
    add_text(&file, preamble);
    if (i < shares)
      add_kernels(&file, &program, share, i);
    else
      add_host(&file, &program, &b->descriptor);
    const char *flags =
        i < shares ? format(c, "%s %s", b->kernel_flags, isa_flags(c, compiler, b->target->isa))
                   : HOST_FLAGS;
    const char *stem = format(c, "%s/%s%s%d", b->work, name, i < shares ? "kernels" : "host", i);
    PUSH(c, jobs, start_compiling(c, compiler, flags, stem, text_of(&file.text)));
  }
}

// Starts compiling b->parts. Each reads the whole library's weights, and prefixes its symbols.
static void start_parts(const Build *b, Compiler compiler, const char *preamble, Jobs *jobs) {
  Ctx *c = b->c;
  for (int i = 0; i < b->parts.n; i++) {
    Build *part = b->parts.at[i];
    part->descriptor.weights = b->descriptor.weights;
    part->descriptor.weights_file = b->descriptor.weights_file;
    part->program.weight_bytes = b->program.weight_bytes;
    const char *name = part_name(b, i);
    const char *all =
        format(c, "%s%s#define " MODEL_SYMBOL_PREFIX "%s %s\n", preamble,
               prefix_kernels(c, &part->program, name), b->descriptor.model.name, name);
    start_model(part, compiler, all, format(c, "part%d-", i), 2 * rt_usable_cpus() / b->parts.n + 1,
                jobs);
  }
}

const char *embedding(Ctx *c, const OsSystem *system, const char *symbol, const char *path) {
  Text escaped = {0};
  for (const unsigned char *at = (const unsigned char *)path; *at; at++)
    put(c, &escaped, isalnum(*at) || *at == '/' ? "%c" : "\\%03o", *at);
  const char *assembly = format(c, system->embedding, symbol, escaped.at);
  return format(c, "__asm__(%s);\n", c_string(c, assembly));
}

static void link_library(Build *b, Compiler compiler, const Words *objects, bool is_static,
                         Output *out) {
  Ctx *c = b->c;
  const char *log = format(c, "%s/link.log", b->work);
  const OsSystem *system = b->target->platform->system;
  if (!is_static && !system->name_flag && !system->import_flag && out->draft) {
    link_shared(c, compiler, objects, out->draft, log);
    return;
  }
  const char *linked = format(c, "%s/%s", temporary_folder(c, b->work), base_name(out->path));
  (is_static ? link_static : link_shared)(c, compiler, objects, linked, log);
  const Mapping contents = map_file_briefly(c, linked);
  write_output(c, out, contents.data, contents.size);
  if (is_static || !system->import_flag || !out->draft) return;
  b->descriptor.import_attribute = system->import_attribute;
  copy_file(c, with_extension(c, linked, OS_WINDOWS_STATIC_EXTENSION),
            with_extension(c, out->path, OS_WINDOWS_STATIC_EXTENSION));
}

// Stops a compiler that would make code for some other system.
static const char *system_check(Ctx *c, const Options *options, const OsSystem *system) {
  if (!options->value[OPTION_PLATFORM]) return "";
  return format(c, "#ifndef %s\n#error this compiler does not build for %s\n#endif\n",
                system->macro, system->name);
}

void write_library(Build *b, const char *path, bool is_static, const char *weights) {
  Ctx *c = b->c;
  Descriptor *d = &b->descriptor;
  const Compiler compiler = compiler_of(b);
  const OsSystem *system = b->target->platform->system;
  Output *library = begin_output(c, path), *image = NULL;
  double time = seconds_now();
  say(c, RX_LOG_PROGRESS, "compiling %d kernels", b->program.kernels.n);

  // Static libraries share one namespace with each other, hidden symbols included.
  const char *runtime_prefix = is_static ? prefix_runtime(c, d->model.name) : "";
  const char *preamble = format(c, "%s%s", system_check(c, b->options, system), runtime_prefix);
  const char *own =
      is_static ? prefix_kernels(c, &b->program, d->model.name) : "#define RT_SHARED\n";
  if (b->program.weight_bytes) {
    image = begin_output(c, weights ? weights : format(c, "%s/weights", b->work));
    d->weights_file = weights ? base_name(weights) : NULL;
    d->weights = weights ? NULL : format(c, "%s_linked_weights", d->model.name);
  }
  RuntimeObject *runtime = start_runtime(b, compiler, runtime_prefix);
  Jobs jobs = {0};
  start_model(b, compiler, format(c, "%s%s", preamble, own), "", rt_usable_cpus(), &jobs);
  start_parts(b, compiler, preamble, &jobs);

  if (image) write_weights(b, image);
  if (image && d->weights)
    PUSH(c, &jobs,
         start_compiling(c, compiler, "", format(c, "%s/embedded", b->work),
                         embedding(c, system, d->weights, image->draft)));
  time = report_time(c, b->options, "preparing weights (while the C compiler runs)", time);
  Words objects = {0};
  for (int i = 0; i < jobs.n; i++) PUSH(c, &objects, finish_job(c, jobs.at[i]));
  PUSH(c, &objects, finish_runtime(b, runtime));
  time = report_time(c, b->options, "waiting for the C compiler", time);

  say(c, RX_LOG_PROGRESS, "linking");
  link_library(b, compiler, &objects, is_static, library);
  if (image && weights) commit_output(c, image);
  commit_output(c, library);
  report_time(c, b->options, "linking", time);
}

bool has_system(const Build *b) {
  return !b->options->value[OPTION_NO_HEAP] && b->target->platform->has_system;
}

static bool weights_go_inside(const Build *b, int64_t most) {
  if (!b->options->value[OPTION_WEIGHTS]) return b->program.weight_bytes <= most || !has_system(b);
  return option_is(b->options, OPTION_WEIGHTS, "inside");
}

static void export_folder(Build *b, void *path) {
  begin_group(b->c, path);
  write_c_folder(b, path, weights_go_inside(b, MOST_WEIGHTS_AS_C));
  end_group(b->c);
}

static bool is_static_library(const Options *options, const char *path) {
  if (options->value[OPTION_EMIT]) return option_is(options, OPTION_EMIT, "static");
  return ends_with(path, OS_STATIC_EXTENSION) || ends_with(path, OS_WINDOWS_STATIC_EXTENSION);
}

static void export_library(Build *b, void *path) {
  Ctx *c = b->c;
  begin_group(c, folder_of(c, path));
  write_library(
      b, path, is_static_library(b->options, path),
      weights_go_inside(b, MOST_LINKED_WEIGHTS) ? NULL : with_extension(c, path, ".weights"));
  if (!os_exists(path) || file_stamp(c, path))  // a device has nothing beside it
    write_text(c, with_extension(c, path, ".h"),
               emit_header(c, &b->descriptor, embedded_text(c, "relaxc/model.h")));
  end_group(c);
}

// A name does not choose the system, though whoever writes "m.dll" may think so.
static void warn_of_foreign_name(Ctx *c, const char *path, const OsSystem *system) {
  static const struct {
    const char *extension, *systems;
  } names[] = {{".dll", "windows"}, {".dylib", "macos"}, {OS_SHARED_EXTENSION, "linux macos"}};
  for (int i = 0; i < COUNT(names); i++)
    if (ends_with(path, names[i].extension) && !word_in(names[i].systems, system->name))
      warn(c, "'%s' is built for %s, despite its name; --platform chooses the system", path,
           system->name);
}

void export_module(Ctx *c, Ref module, const char *path, const Options *options) {
  if (option_is(options, OPTION_EMIT, "c")) {
    if (target_of(c, options)->has_levels)
      fail(c, "--emit c writes code for one level: name one in place of --target %s",
           options->value[OPTION_TARGET]);
    const Subject subject = subject_of(c, module, "model", options);
    run_build(c, &subject, options, export_folder, (void *)path);
    return;
  }
  if (options->value[OPTION_NO_HEAP]) fail(c, "--no-heap goes with --emit c");
  if (option_is(options, OPTION_TARGET, "wasm32")) fail(c, "--target wasm32 goes with --emit c");
  const OsSystem *system = target_of(c, options)->platform->system;
  warn_of_foreign_name(c, path, system);
  if (same(with_extension(c, path, ".h"), path) ||
      same(with_extension(c, path, ".weights"), path) ||
      (system->import_flag && ends_with(path, OS_WINDOWS_STATIC_EXTENSION) &&
       !is_static_library(options, path)))
    fail(c,
         "'%s' is the name of a file that goes beside the library; use " OS_SHARED_EXTENSION
         " or " OS_STATIC_EXTENSION,
         path);
  const Subject subject = subject_of(c, module, with_extension(c, base_name(path), ""), options);
  run_build(c, &subject, options, export_library, (void *)path);
}
