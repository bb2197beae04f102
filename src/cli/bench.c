// `bench`: latency, memory, and where the time goes.
#include "cli.h"
#include "os/process.h"
#include "os/runtime/system.h"

enum { BUDGET_NS = 1000000000, FEWEST_RUNS = 5, MOST_RUNS = 100000, MOST_EVENTS = 200000 };

typedef struct {
  int kernel;
  int64_t calls, time;
  double flops;
} Tally;

typedef struct {
  int kernel;
  int64_t start, end;
} Event;

typedef struct {
  const rx_model *model;
  int function, threads;
  const rx_value *inputs;
  int64_t runs, first, median, least, peak_bytes;
  // From a second set of runs, since watching kernels costs time.
  Tally *tallies;
  Event *events;  // of the last run
  int64_t n_events, watched_runs, kernel_time;
  double peak_gflops;
} Bench;

static int64_t timed_call(const Bench *b) {
  const int64_t begin = rt_now();
  call_model(b->function, b->inputs);
  return rt_now() - begin;
}

static int rising(const void *a, const void *b) {
  return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

static int slowest_first(const void *a, const void *b) {
  const Tally *x = a, *y = b;
  return x->time != y->time ? rising(&y->time, &x->time) : x->kernel - y->kernel;
}

static void measure(Bench *b, int64_t asked) {
  int64_t *times = take(asked ? asked : MOST_RUNS, sizeof *times), spent = 0;
  b->first = timed_call(b);
  for (int64_t warm = b->first; !asked && warm < BUDGET_NS / 10;) warm += timed_call(b);
  while (asked ? b->runs < asked
               : b->runs < MOST_RUNS && (b->runs < FEWEST_RUNS || spent < BUDGET_NS))
    spent += times[b->runs++] = timed_call(b);
  b->peak_bytes = os_peak_memory();
  qsort(times, b->runs, sizeof *times, rising);
  b->median = times[b->runs / 2];
  b->least = times[0];
}

static void on_kernel(void *user, int32_t kernel, int64_t begin, int64_t end, double flops) {
  Bench *b = user;
  if (kernel < 0 || kernel >= b->model->n_kernels) return;
  Tally *tally = &b->tallies[kernel];
  *tally = (Tally){kernel, tally->calls + 1, tally->time + end - begin, tally->flops + flops};
  b->kernel_time += end - begin;
  if (b->n_events < MOST_EVENTS) b->events[b->n_events++] = (Event){kernel, begin, end};
}

static void watch_kernels(Bench *b, rx_options options) {
  b->tallies = take(b->model->n_kernels, sizeof(Tally));
  b->events = take(MOST_EVENTS, sizeof(Event));
  options.on_kernel = on_kernel;
  options.kernel_user = b;
  create_instance(b->model, &options);
  timed_call(b);
  memset(b->tallies, 0, b->model->n_kernels * sizeof(Tally));
  for (b->kernel_time = 0; b->watched_runs < b->runs; b->watched_runs++) {
    b->n_events = 0;
    timed_call(b);
  }
  qsort(b->tallies, b->model->n_kernels, sizeof(Tally), slowest_first);
}

// In the Trace Event format, which Perfetto and Chrome read.
static void write_trace(const Bench *b, const char *path) {
  char *trace = NULL;
  size_t size = 0;
  FILE *out = open_memstream(&trace, &size);
  if (!out) die_of("out of memory");
  fputs("{\"displayTimeUnit\": \"ms\", \"traceEvents\": [", out);
  for (const Event *event = b->events; event < b->events + b->n_events; event++) {
    const rx_kernel *kernel = &b->model->kernels[event->kernel];
    fprintf(
        out,
        "%s\n{\"name\": %s, \"ph\": \"X\", \"pid\": 1, \"tid\": 1, \"ts\": %.3f, \"dur\": %.3f, "
        "\"args\": {\"source\": %s}}",
        event > b->events ? "," : "", json(kernel->name),
        (double)(event->start - b->events->start) / 1e3, (double)(event->end - event->start) / 1e3,
        json(kernel->source));
  }
  fputs("]}\n", out);
  fclose(out);
  const char *whole = text("%s", trace);
  free(trace);
  write_whole(path, whole);
}

static const char *duration(int64_t time) {
  return time < 100000 ? text("%.2f us", (double)time / 1e3) : text("%.3f ms", (double)time / 1e6);
}

static void print_kernel(const Bench *b, const Tally *tally, bool as_json) {
  const rx_kernel *kernel = &b->model->kernels[tally->kernel];
  const double runs = (double)b->watched_runs, time = (double)(tally->time ? tally->time : 1);
  const double gflops = tally->flops / time,
               of_peak = b->peak_gflops > 0 ? gflops / b->peak_gflops : 0;
  const double share = time / (double)(b->kernel_time ? b->kernel_time : 1);
  if (as_json)
    printf(
        "%s\n  {\"name\": %s, \"source\": %s, \"calls\": %g, \"ms\": %g, \"share\": %g, "
        "\"gflops\": %g, \"of_peak\": %g}",
        tally > b->tallies ? "," : "", json(kernel->name), json(kernel->source),
        (double)tally->calls / runs, time / runs / 1e6, share, gflops, of_peak);
  else
    printf("%9.3f %5.1f%% %5g %8.1f %4.0f%%  %.48s  %.70s\n", time / runs / 1e6, 100 * share,
           (double)tally->calls / runs, gflops, 100 * of_peak, printable(kernel->name),
           printable(kernel->source));
}

static void report(const Bench *b, bool profile, bool as_json) {
  const char *name = b->model->functions[b->function].name;
  if (as_json)
    printf(
        "{\"version\": 1, \"function\": %s, \"target\": %s, \"threads\": %d, \"runs\": %lld, "
        "\"median_ms\": %g, \"min_ms\": %g, \"first_ms\": %g, \"peak_memory_bytes\": %lld",
        json(name), json(b->model->target), b->threads, (long long)b->runs, (double)b->median / 1e6,
        (double)b->least / 1e6, (double)b->first / 1e6, (long long)b->peak_bytes);
  else
    printf(
        "%s: median %s, minimum %s, first call %s (%lld runs, %d thread%s, %s)\n"
        "peak memory %s, weights %s\n",
        printable(name), duration(b->median), duration(b->least), duration(b->first),
        (long long)b->runs, b->threads, b->threads == 1 ? "" : "s", b->model->target,
        size_text(b->peak_bytes), size_text((int64_t)b->model->weight_bytes));
  if (profile)
    printf(as_json ? ", \"peak_gflops\": %g, \"kernels\": ["
                   : "measured peak %.1f GFLOP/s\n\n       ms  share calls  GFLOP/s  peak  kernel "
                     "and source\n",
           b->peak_gflops);
  for (int i = 0; profile && i < b->model->n_kernels; i++)
    if (b->tallies[i].calls) print_kernel(b, &b->tallies[i], as_json);
  if (as_json) puts(profile ? "]}" : "}");
}

// Decided here and not by the runtime, so that the report can state it.
static int choose_threads(int asked) {
  const char *setting = getenv("RELAXC_THREADS");
  if (!asked && setting) asked = (int)strtol(setting, NULL, 10);
  return asked > 0 ? asked : rt_usable_cores();
}

int bench_command(const Arguments *a) {
  const int64_t runs = count_flag(a, FLAG_RUNS, "runs");
  rx_options options = instance_options(a);
  options.threads = choose_threads(options.threads);
  options.print = NULL;
  Bench b = {.model = open_model(a), .threads = options.threads};
  b.function = choose_function(a, b.model);
  b.inputs = gather_inputs(a, &b.model->functions[b.function], 1);
  os_reset_peak_memory();  // so that compiling does not count
  create_instance(b.model, &options);
  measure(&b, runs);
  if (a->flag[FLAG_PROFILE] || a->flag[FLAG_TRACE]) watch_kernels(&b, options);
  rx_destroy(held.instance);  // its threads would take from the peak
  held.instance = NULL;
  if (a->flag[FLAG_PROFILE]) b.peak_gflops = measure_peak_gflops(b.threads);
  if (a->flag[FLAG_TRACE]) write_trace(&b, a->flag[FLAG_TRACE]);
  report(&b, a->flag[FLAG_PROFILE], a->flag[FLAG_JSON]);
  return 0;
}
