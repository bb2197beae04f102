// Scheduling one kernel: inline, pack, then give each nest or band its loops.
#include "schedule/cpu/cpu.h"
#include "schedule/gpu/gpu.h"

static Ref count_flops(Scheduler *s) {
  Ctx *c = s->c;
  Ref total = i64(c, 0);
  for (int i = 0; i < s->k.nests.n; i++) {
    const Nest *n = &s->k.nests.at[i];
    if (n->attention) total = add(c, total, attention_flops(c, n));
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
    bool is_size = param->kind != K_SYM || !param->is_size;
    EACH (other, params) is_size |= other->kind == K_BUFFER && mentions(c, other, param);
    if (!is_size) map_put(c, &marked, param, new_var(c, name_of(param), type_of(c, param)));
  }
  return marked.n ? substitute(c, kernel, &marked) : kernel;
}

static Ref by_reciprocal(Ctx *c, Ref e) {
  if (e->kind != K_DIV || e->dtype != F32 || e->kid[RIGHT]->kind != K_FLOAT) return e;
  Ref reciprocal = EXPR(c, "1 / $0", e->kid[RIGHT]);
  return reciprocal->kind == K_FLOAT && isnormal((float)reciprocal->f)
             ? mul(c, e->kid[LEFT], reciprocal)
             : e;
}

// A product by the reciprocal may miss the quotient's last bit. That is no worse than what erf()
// and tanh() may miss themselves, and they do not magnify it, so their arguments, as in GELU's
// erf(x / sqrt(2)), are the only place for it.
static Ref avoid_division(Ctx *c, Ref e, void *unused) {
  (void)unused;
  const bool absorbs = e->kind == K_INTRIN && (e->i == I_ERF || e->i == I_TANH);
  return absorbs ? with_kid(c, e, 0, by_reciprocal(c, e->kid[0])) : e;
}

// Exporters work out paddings in floats.
static bool is_rounded_size(Ref e) {
  return e->kind == K_CAST && e->dtype == I64 && is_float(e->kid[CAST_VALUE]->dtype);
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
  if (!s->device) find_attention(s);
  inline_nests(s);
  s->overwritable = find_overwritable(s);
  Ref flops = count_flops(s);
  Refs body = s->k.checks, code = {0};
  for (Nest *n = s->k.nests.at; n < s->k.nests.at + s->k.nests.n; n++)
    if (!n->statement) {
      set_nest_parts(n, rewrite(c, nest_parts(c, n), avoid_division, NULL));
      set_nest_parts(n, rewrite(c, nest_parts(c, n), without_padding_marks, NULL));
      hoist_invariants(s, &body, n, is_rounded_size);
    }
  if (s->device) {
    schedule_launches(s, &code);
  } else {
    pack_operands(s);
    schedule_nests(s, &code,
                   (Allowed){.bands = true, .bands_with_products = true, .threads = true});
  }
  for (int i = 0; i < s->result.packings.n; i++)
    emit_view(s, &body, s->result.packings.at[i].output);
  EACH (param, s->k.params) emit_view(s, &body, param);
  push_all(c, &body, list_of(c, &code));
  return body.n ? LIST(c, NODE(c, K_ATTR, 0, int_of(c, I32, 0), str(c, FLOPS), flops,
                               list_of(c, &body)))
                : empty_list(c);
}

static Ref without_threads(Ctx *c, Ref e, void *unused) {
  (void)unused;
  return e->kind == K_FOR && e->i == PARALLEL ? with_i(c, e, SERIAL) : e;
}

// Schedules are right if the buffers are distinct memory. Where a caller may have given one tensor
// twice, and the kernel writes it, the kernel looks, and if need be runs as it was written.
static Ref unless_operands_overlap(Scheduler *s, Ref kernel, Ref scheduled) {
  Ctx *c = s->c;
  Ref overlap = operands_overlap(c, kernel, s->options->n_operands);
  if (is_int(overlap, 0) || !scheduled->n) return scheduled;
  Ref plain =
      clone_bound(c, rewrite(c, kernel->kid[KERNEL_BODY], without_threads, NULL), &(Map){0});
  if (s->device) plain = LIST(c, on_one_thread(s, plain));
  Ref counted = scheduled->kid[0];
  return LIST(c, with_kid(c, counted, ATTR_BODY,
                          LIST(c, NODE(c, K_IF, 0, overlap, plain, counted->kid[ATTR_BODY]))));
}

Scheduled schedule_kernel(Mod *m, Ref kernel, const ScheduleOptions *options) {
  Ctx *c = m->c;
  kernel = mark_values(c, kernel);
  const bool by_hand = has_flag(kernel, BY_HAND);
  if (by_hand) kernel = require_terms(c, place_temporaries(c, kernel));
  if (!options->device || !fits_gpu(c, kernel)) kernel = serialize_threads(c, kernel);
  Scheduler s = {.c = c,
                 .mod = m,
                 .device = options->device && fits_gpu(c, kernel) ? options->device : NULL,
                 .options = options,
                 .isa = options->target->isa,
                 .k = read_nests(c, kernel),
                 .facts.sizes = true};
  Ref body = kernel->kid[KERNEL_BODY];
  if (!s.k.opaque && grid_loops(c, body)->n) s.k.opaque = "it binds loops to threads itself";
  if (s.k.opaque) {
    begin_note(&s, &(Nest){.obstacle = s.k.opaque}, "as written");
    if (s.device) body = launch_as_written(&s, body);
    if (by_hand && !s.device) body = vectorize_marked_loops(&s, body);
  } else {
    body = unless_operands_overlap(&s, kernel, schedule_body(&s));
  }
  kernel = with_attr(c, with_attr(c, kernel, BY_HAND, NULL), SCHEDULE_NOTES, list_of(c, &s.notes));
  if (s.device) kernel = with_attr(c, kernel, DEVICE, str(c, s.device));
  Refs params = {0};
  for (int i = 0; i < s.result.packings.n; i++) PUSH(c, &params, s.result.packings.at[i].output);
  EACH (param, s.k.params)
    if (list_find(options->weights, param) < 0 || mentions(c, body, param)) PUSH(c, &params, param);
  kernel = with_attr(c, with_attr(c, kernel, "global_symbol", NULL), SCHEDULED, boolean(c, true));
  if (s.overwritable)
    kernel = with_attr(c, kernel, MAY_OVERWRITE, i64(c, refs_find(&params, s.overwritable)));
  s.result.kernel = with_kids(c, kernel, (Ref[]){list_of(c, &params), attrs_of(kernel), body});
  s.result.old_params = s.k.params;
  return s.result;
}
