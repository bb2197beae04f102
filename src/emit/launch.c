// The parts of kernels that run on a device, and the calls that start them.
#include <stdlib.h>

#include "base/file.h"
#include "emit/kernel.h"
#include "runtime/numeric.h"

int device_number(Emitter *e, Ref name) {
  Ctx *c = e->c;
  const char *text = name && name->kind == K_STR ? str_of(name) : "";
  const char *kind = starts_with(text, "cuda:")     ? "cuda"
                     : starts_with(text, "opencl:") ? "opencl"
                                                    : NULL;
  if (!kind) return -1;
  for (int i = 0; i < e->program.devices.n; i++)
    if (same(e->program.devices.at[i]->name, text)) return i;
  DeviceCode *device = NEW(c, DeviceCode, 1);
  *device = (DeviceCode){text, kind, .id = (int)strtol(strchr(text, ':') + 1, NULL, 10)};
  if (device->id < 0) fail(c, "there is no device '%s'", text);
  PUSH(c, &e->program.devices, device);
  return e->program.devices.n - 1;
}

int message_number(Writer *w, const char *text) {
  Ctx *c = w->c;
  Texts *messages = &w->launch->device->messages;
  text = c->pos ? format(c, "%s: %s", portable_pos(c, c->pos), text) : text;
  if (!messages->n || !same(messages->at[messages->n - 1], text)) PUSH(c, messages, text);
  return messages->n;
}

const char *dialect_defines(Ctx *c) {
  Text text = {0};
#define DEFINE(name, code, ...) put(c, &text, "#define " #code " %d\n", code);
  RT_NARROW_FLOATS(DEFINE)
  put(c, &text, "#ifdef __OPENCL_VERSION__  // whose functions are overloaded\n");
  for (const IntrinsicInfo *info = intrinsic_info; info < intrinsic_info + N_INTRINSICS; info++)
    if (info->class == MATH && !starts_with(info->libm, "rt_"))
      put(c, &text, "#define %sf %s\n", info->libm, info->libm);
  return format(c, "%s#endif", text.at);
}

// ---- On the device. ----

static const char *grid_index(Ctx *c, int axis) {
  return format(c, axis < THREAD_X ? "RT_BLOCK(%d)" : "RT_THREAD(%d)", axis % THREAD_X);
}

static void write_barrier(Writer *w) {
  if (!w->launch->synced) line(w, "RT_BARRIER();");
  w->launch->synced = w->launch->has_barriers = true;
}

static void write_bound_loop(KernelWriter *k, Ref s) {
  Writer *w = &k->w;
  Ctx *c = w->c;
  Launch *l = w->launch;
  const int axis = grid_axis(s), bound = l->bound;
  Ref var = s->kid[FOR_VAR], first = s->kid[FOR_MIN], extent = s->kid[FOR_EXTENT];
  if (cast(c, I64, extent) == l->sizes[axis])
    line(w, "{");
  else
    line(w, "if (%s < %s) {", grid_index(c, axis), c_expr(w, extent));
  declare(w, var, format(c, "%s + %s", c_expr(w, first), grid_index(c, axis)));
  if (is_int(first, 0)) assume_range(c, &w->facts, var, extent);
  l->bound |= 1 << axis;
  write_statements(k, s->kid[FOR_BODY]);
  l->bound = bound;
  line(w, "}");
}

// Where a loop over some axis is not open, the first thread along that stores for all.
static void write_store_once(KernelWriter *k, Ref s) {
  Ctx *c = k->w.c;
  const Launch *l = k->w.launch;
  const char *space = map_get(&l->spaces, s->kid[STORE_BUFFER]);
  for (int axis = !space ? 0 : *space ? THREAD_X : GRID_AXES; axis < GRID_AXES; axis++)
    if (!(l->bound >> axis & 1) && !is_int(l->sizes[axis], 1))
      line(&k->w, "if (!%s)", grid_index(c, axis));
  write_statement(k, s);
}

// The threads meet before and after a loop over them, unless nothing precedes or follows it.
void write_on_device(KernelWriter *k, Ref body) {
  Ctx *c = k->w.c;
  Launch *l = k->w.launch;
  const bool last = l->last;
  EACH (s, body) {
    if (s->pos) c->pos = s->pos;
    const bool repeats = (s->kind == K_FOR && grid_axis(s) < 0) || s->kind == K_WHILE;
    l->last = last && s_at == body->n - 1 && !repeats;
    if (grid_axis(s) >= THREAD_X) {
      const bool followed = !l->last;
      if (!l->synced) write_barrier(&k->w);
      l->last = true;
      write_bound_loop(k, s);
      if (followed) write_barrier(&k->w);
    } else if (grid_axis(s) >= 0) {
      write_bound_loop(k, s);
    } else if (s->kind == K_EVAL && has_barrier(c, s)) {
      write_barrier(&k->w);
    } else {
      const bool synced = l->synced;
      l->synced &= !repeats && !(s->kind == K_IF && (s->kid[IF_COND]->flags & HAS_LOAD));
      (s->kind == K_STORE ? write_store_once : write_statement)(k, s);
      l->synced = synced && !(s->flags & HAS_LOAD) && !find_all(c, s, K_STORE)->n;
    }
  }
  l->last = last;
}

// ---- On the host. ----

void write_launch(KernelWriter *k, Ref s) {
  Ctx *c = k->w.c;
  Launch launch = {k->w.emitter->program.devices.at[k->device], .synced = true, .last = true};
  EACH (bound, grid_loops(c, s)) {
    Ref *size = &launch.sizes[grid_axis(bound)], extent = cast(c, I64, bound->kid[FOR_EXTENT]);
    *size = *size && *size != extent ? max_of(c, *size, extent) : extent;
  }
  Text sizes = {0}, params = {0}, words = {0};
  for (int axis = 0; axis < GRID_AXES; axis++) {
    if (!launch.sizes[axis]) launch.sizes[axis] = i64(c, 1);
    put(c, &sizes, "%s, ", c_expr(&k->w, launch.sizes[axis]));
  }
  KernelWriter part = {.w = {c, k->w.emitter, .indent = 1, .launch = &launch}, .in_parallel = true};
  int n_words = 1, n_addresses = 0;
  for (int buffers = 1; buffers >= 0; buffers--) {
    n_addresses = n_words;
    EACH (var, free_vars(c, s)) {
      if (!map_get(&k->w.names, var) || (var->kind == K_BUFFER) != buffers) continue;
      if (map_get(&k->w.facts.lower, var)) assume_bounds(c, &part.w.facts, var, i64(c, 0), NULL);
      // A float32 travels as its bits, since the device may have no doubles.
      const bool real = var->dtype == F64 && !buffers,
                 bits = is_float(var->dtype) && !real && !buffers;
      put(c, &params,
          buffers ? ", RT_BUFFER(p%d)"
          : real  ? ", double p%d"
                  : ", int64_t p%d",
          n_words);
      put(c, &words,
          buffers ? ", {.address = %s}"
          : real  ? ", {.real = %s}"
          : bits  ? ", {.integer = RT_REINTERPRET(float, int32_t, %s)}"
                  : ", {.integer = %s}",
          c_expr(&k->w, var));
      declare(&part.w, var,
              format(c,
                     buffers ? "RT_ADDRESS(p%d)"
                     : bits  ? "RT_REINTERPRET(int32_t, float, (int32_t)p%d)"
                             : "p%d",
                     n_words++));
    }
  }
  write_on_device(&part, LIST(c, s));

  Ref threads = product(c, list(c, GRID_AXES - THREAD_X, launch.sizes + THREAD_X));
  const int most_threads =
      threads->kind == K_INT ? (int)MAX(MIN(threads->i, LARGEST_BLOCK), 1) : LARGEST_BLOCK;
  DeviceCode *device = launch.device;
  const char *symbol = format(c, "%s_part%d", k->symbol, (*k->n_helpers)++);
  // After an error, what a kernel was promised of its data may not hold. Threads that meet must not
  // leave, though, and those use only checked indices.
  const bool leaves = !launch.has_barriers && device->messages.n;
  put(c, &device->source,
      "\nRT_KERNEL RT_BLOCKS_UP_TO(%d) void %s(RT_BUFFER(p0)%s) {\n%s"
      "  RT_UNUSED RT_GLOBAL rt_status *const t = (RT_GLOBAL rt_status *)RT_ADDRESS(p0);\n%s%s}\n",
      most_threads, symbol, text_of(&params), text_of(&launch.shared),
      leaves ? "  if (t->failed) return;\n" : "", text_of(&part.w.out));
  line(&k->w, "if (rt_launch(t, %d, &(rt_grid){{%s}, %d, %d, %d}, (rt_word[]){{0}%s})) return 1;",
       k->device, sizes.at, device->entries.n, n_addresses, n_words, text_of(&words));
  PUSH(c, &device->entries, symbol);
}
