// Scheduling one kernel: inline, pack, then give each nest or band its loops.
#include "schedule/gpu/gpu.h"

static void schedule_nest(Scheduler *s, Refs *out, const Nest *n, bool parallel) {
  if (n->pos) s->c->pos = n->pos;
  if (n->statement)
    schedule_as_written(s, out, n->statement);
  else if (list_find(list_slice(s->c, n->extents, 0, n->n_spatial), i64(s->c, 0)) < 0)
    (product_of(s, n) ? schedule_product : schedule_loops)(s, out, *n, parallel);
}

static Ref count_flops(Scheduler *s) {
  Ctx *c = s->c;
  Ref total = i64(c, 0);
  for (int i = 0; i < s->k.nests.n; i++) {
    const Nest *n = &s->k.nests.at[i];
    if (n->statement || (!n->combiner && n->value->kind == K_LOAD)) continue;
    total = simplify_dim(
        c, add(c, total, mul(c, product(c, n->extents), i64(c, 1 + is_sum_of_products(n)))));
  }
  return total;
}

// Schedules take symbols to be sizes, unless they are marked as values, which may be negative.
static Ref mark_values(Ctx *c, Ref kernel) {
  Ref params = kernel->kid[KERNEL_PARAMS];
  Map marked = {0};
  EACH (param, params) {
    bool is_size = param->kind != K_SYM || (param->i & 1);
    EACH (other, params) is_size |= other->kind == K_BUFFER && mentions(c, other, param);
    if (!is_size) map_put(c, &marked, param, new_var(c, name_of(param), type_of(c, param)));
  }
  return marked.n ? substitute(c, kernel, &marked) : kernel;
}

typedef struct {
  Ref symbols;  // the kernel's
  Map names;
  Refs lets;
} Invariants;

static bool is_invariant(Ctx *c, const Invariants *v, Ref e) {
  EACH (var, used_vars(c, e))
    if (list_find(v->symbols, var) < 0) return false;
  EACH (call, find_all(c, e, K_INTRIN))
    if (intrinsic_info[call->i].class != MATH) return false;
  return true;
}

// Exporters work out paddings in floats. Each becomes a value that is computed once.
static Ref name_invariants(Ctx *c, Ref e, void *invariants) {
  Invariants *v = invariants;
  if (!(e->flags & HAS_VAR) || has_trait(e, VARIABLE)) return e;
  if (map_get(&v->names, e)) return map_get(&v->names, e);
  const bool rounds = e->kind == K_CAST && e->dtype == I64 && is_float(e->kid[CAST_VALUE]->dtype);
  if (!rounds || !is_invariant(c, v, e))
    return map_put(c, &v->names, e, map_kids(c, e, name_invariants, v));
  Ref name = new_var(c, "rounded", type_of(c, e));
  PUSH(c, &v->lets, let(c, name, e));
  return map_put(c, &v->names, e, name);
}

static void emit_view(const Scheduler *s, Refs *out, Ref buffer) {
  Ref view = map_get(&s->views, buffer);
  if (view) PUSH(s->c, out, NODE(s->c, K_VIEW, 0, address(s->c, buffer, NONE), view));
}

void emit_with_temps(Scheduler *s, Refs *out, Ref code) {
  Ctx *c = s->c;
  Ref used = used_vars(c, code);
  for (int i = 0; i < s->k.temps.n; i++) {
    Ref temp = s->k.temps.at[i];
    if (map_get(&s->views, temp) || list_find(used, temp) >= 0)
      PUSH(c, out, allocate(c, ALLOC_PLAIN, temp));
    emit_view(s, out, temp);
  }
  push_all(c, out, code);
}

void schedule_nests(Scheduler *s, Refs *out, Banding banding, bool parallel) {
  Ctx *c = s->c;
  Ref code = empty_list(c);
  bool *taken = NEW(c, bool, s->k.nests.n);
  for (int i = s->k.nests.n - 1; i >= 0; i--) {
    Refs part = {0};
    bool done = taken[i];
    for (Banding kind = banding; !done && kind > NO_BANDS; kind--)
      done = schedule_band(s, &part, i, taken, kind, parallel);
    if (!done) schedule_nest(s, &part, &s->k.nests.at[i], parallel);
    code = list_join(c, list_of(c, &part), code);
  }
  emit_with_temps(s, out, code);
}

// A buffer with the dimension `h - 2` shows that `h` is at least 2.
static void learn_least_sizes(Scheduler *s) {
  enum { MOST_TRIED = 1024 };
  Ctx *c = s->c;
  EACH (dim, s->k.sizes) {
    Ref symbols = used_vars(c, dim), symbol = symbols->n == 1 ? symbols->kid[0] : NULL;
    if (!symbol || symbol->dtype != I64) continue;
    int64_t least = bounds_of(c, &s->facts, symbol).lo;
    for (; least >= 0 && least < MOST_TRIED; least++) {
      Ref value = simplify_dim(c, substitute_one(c, dim, symbol, i64(c, least)));
      if (value->kind != K_INT || value->i >= 0) break;
    }
    if (least > 0) assume_bounds(c, &s->facts, symbol, i64(c, least), NULL);
  }
}

static Ref schedule_body(Scheduler *s) {
  Ctx *c = s->c;
  learn_least_sizes(s);
  inline_nests(s);
  Ref flops = count_flops(s);
  Invariants invariants = {find_all(c, s->k.params, K_SYM), .lets = s->k.checks};
  for (Nest *n = s->k.nests.at; n < s->k.nests.at + s->k.nests.n; n++)
    if (!n->statement) set_nest_parts(n, name_invariants(c, nest_parts(c, n), &invariants));
  Refs body = invariants.lets, code = {0};
  if (s->device) {
    schedule_launches(s, &code);
  } else {
    pack_operands(s);
    schedule_nests(s, &code, ALL_BANDS, true);
  }
  for (int i = 0; i < s->result.packings.n; i++)
    emit_view(s, &body, s->result.packings.at[i].output);
  EACH (param, s->k.params) emit_view(s, &body, param);
  push_all(c, &body, list_of(c, &code));
  return body.n ? LIST(c, NODE(c, K_ATTR, 0, int_of(c, I32, 0), str(c, FLOPS), flops,
                               list_of(c, &body)))
                : empty_list(c);
}

Scheduled schedule_kernel(Mod *m, Ref kernel, const ScheduleOptions *options) {
  Ctx *c = m->c;
  kernel = mark_values(c, kernel);
  if (!options->device || !fits_gpu(c, kernel)) kernel = serialize_threads(c, kernel);
  Scheduler s = {.c = c,
                 .mod = m,
                 .device = options->device && fits_gpu(c, kernel) ? options->device : NULL,
                 .options = options,
                 .target = options->target,
                 .k = read_nests(c, kernel),
                 .facts.sizes = true};
  Ref body = kernel->kid[KERNEL_BODY];
  if (!s.k.opaque && !grid_loops(c, body)->n)
    body = schedule_body(&s);
  else if (s.device)
    body = launch_as_written(&s, body);
  if (s.device) kernel = with_attr(c, kernel, DEVICE, str(c, s.device));
  Refs params = {0};
  for (int i = 0; i < s.result.packings.n; i++) PUSH(c, &params, s.result.packings.at[i].output);
  EACH (param, s.k.params)
    if (list_find(options->weights, param) < 0 || mentions(c, body, param)) PUSH(c, &params, param);
  kernel = with_attr(c, with_attr(c, kernel, "global_symbol", NULL), SCHEDULED, boolean(c, true));
  s.result.kernel = with_kids(c, kernel, (Ref[]){list_of(c, &params), attrs_of(kernel), body});
  s.result.old_params = s.k.params;
  return s.result;
}
