// Computing several nests together, a few rows at a time.
//
// Where a nest reads another's result only at its own position along some axes, a task can take
// both through one slice of those axes. The buffer between them shrinks to that slice and stays in
// the cache. Softmax, norms, attention and Winograd's convolution are all bands.
//
//   for task in slices, on threads:
//     scores = a buffer for this slice
//     for row in slice, column: scores[row - start, column] = ...     (each by its own schedule)
//     for row in slice, column: result[row, column] = ... scores[row - start, column] ...
//
// A product whose result is read through a window, as by a depthwise convolution, computes all the
// rows that the slice's windows reach. Neighbouring tasks then both compute a few.
#include "schedule/cpu/product/product.h"

enum { MOST_ROWS = 48, LEAST_ROWS = 12, MOST_VECTORS = 4, SHORT_ROWS = 2048 };

enum { ROWS_PER_REPEAT = 4 };  // a slice has at least so many for each that is computed twice

// Position i of a shared axis reads a producer's from i * step + low to i * step + high.
typedef struct {
  int64_t step, low, high;  // all 0 for a producer that is read at i alone
} Reach;

// One shared axis: its variable in each nest of the band.
typedef struct {
  Ref *var;
  Ref extent;
  int64_t size;  // of a slice, at most
  bool in_vectors;
  Reach reach;  // of the band's windows
} Shared;

typedef struct {
  Scheduler *s;
  int last;
  bool *member;
  VEC(Shared) axes;
  bool has_products;
  int windowed;  // the first member, if it is read through windows; or -1
} Band;

// The producer's variable for a shared axis. NONE if the band's reads do not follow that axis, and
// NULL if they follow it with an overlap.
static Ref follow(const Band *b, const Shared *axis, const Nest *producer) {
  Ctx *c = b->s->c;
  Ref found = NULL;
  for (int i = 0; i <= b->last; i++)
    EACH (access, b->member[i] ? nest_loads(c, &b->s->k.nests.at[i], producer->buffer) : NONE) {
      Ref indices = access->kid[LOAD_INDICES], var = axis->var[i];
      const int dim = list_find(indices, var);
      if (mentions(c, dim < 0 ? indices : list_drop(c, indices, dim), var)) {
        // Channels read by group are no overlap, just an axis that cannot be shared.
        if (!b->s->k.nests.at[i].product || mentions(c, panels_of(&b->s->k.nests.at[i]), var))
          return NONE;
        return NULL;
      }
      Ref own = dim < 0 ? NONE : producer->at->kid[dim];
      const int position = list_find(producer->vars, own);
      if (position < 0 || dims_equal(c, producer->extents->kid[position], axis->extent) != YES ||
          mentions(c, list_drop(c, producer->at, dim), own) || (found && found != own))
        return NONE;
      found = own;
    }
  return found ? found : NONE;
}

// Like follow(), for a producer that is read through windows. NULL unless the kernel has just one
// access to its buffer, with one index that follows the axis within fixed distances.
static Ref follow_window(const Band *b, Shared *axis, int at) {
  Ctx *c = b->s->c;
  const Nest *nests = b->s->k.nests.at, *producer = &nests[at];
  Ref found = NULL;
  for (int i = at + 1; i < b->s->k.nests.n; i++)
    EACH (access, nest_loads(c, &nests[i], producer->buffer)) {
      if (found || !b->member[i] || !nests[i].combiner || nests[i].product) return NULL;
      Facts facts = nest_facts(c, &nests[i]);
      Ref var = axis->var[i];
      EACH (index, access->kid[LOAD_INDICES]) {
        if (!mentions(c, index, var)) continue;
        Ref step = stride_of(c, index, var), own = producer->at->kid[index_at];
        const Interval near =
            bounds_of(c, &facts, simplify(c, &facts, substitute_one(c, index, var, i64(c, 0))));
        if (found || !step || step->kind != K_INT || step->i < 1 || step->i > MOST_ROWS ||
            near.lo >= near.hi || near.lo < -MOST_ROWS || near.hi > MOST_ROWS ||
            list_find(producer->vars, own) < 0 ||
            mentions(c, list_drop(c, producer->at, index_at), own))
          return NULL;
        axis->reach = (Reach){step->i, near.lo, near.hi};
        found = own;
      }
    }
  return found;
}

static bool is_sliceable(Scheduler *s, const Nest *n, Ref var) {
  return !(n->product && n->product->column == var) && !is_switch(s->c, n, var);
}

// Whether the nest alone writes its buffer, which is the kernel's own and no product's panels.
static bool writes_own_temp(const Band *b, int at) {
  Scheduler *s = b->s;
  Ref buffer = s->k.nests.at[at].buffer;
  for (int i = 0; i < s->k.nests.n; i++) {
    const Nest *other = &s->k.nests.at[i];
    const bool packs = other->product && mentions(s->c, panels_of(other), buffer);
    if (i != at && (other->buffer == buffer || packs)) return false;
  }
  return is_plain_temp(s, buffer);
}

// A buffer that only the band reads shrinks to a slice.
static bool shrinks(const Band *b, int at) {
  const NestList *nests = &b->s->k.nests;
  for (int i = at + 1; i < nests->n; i++)
    if (!b->member[i] && reads_buffer(b->s->c, &nests->at[i], nests->at[at].buffer)) return false;
  return at < b->last;
}

static bool may_slice(const Band *b, const Shared *axis, int at) {
  const Nest *nests = b->s->k.nests.at;
  for (int i = at + 1; i <= b->last; i++)
    if (b->member[i] &&
        !may_interleave(b->s->c, &nests[at], axis->var[at], &nests[i], axis->var[i]))
      return false;
  return true;
}

// Whether a member's panels differ along an axis, as for attention's heads. Without that axis each
// slice would read them all, which costs more than a cheap nest saves by joining.
static bool parts_panels(const Band *b, const Shared *axis) {
  for (int i = 0; i <= b->last; i++) {
    const Nest *n = &b->s->k.nests.at[i];
    if (b->member[i] && n->product && mentions(b->s->c, panels_of(n), axis->var[i])) return true;
  }
  return false;
}

// Right if the nest may move down past the others in its way, and be interleaved with each member.
// One that is read through windows runs twice for some points, so what it reads must not change.
static void try_to_join(Band *b, int at) {
  Scheduler *s = b->s;
  const Nest *n = &s->k.nests.at[at];
  if (n->statement || b->windowed >= 0 || !writes_own_temp(b, at)) return;
  for (int i = at + 1; i < b->last; i++)
    if (!b->member[i] && !may_swap(s->c, n, &s->k.nests.at[i])) return;
  __typeof__(b->axes) kept = {0};
  const bool may_repeat =
      n->product && is_unchanged_by(s->c, nest_parts(s->c, n), n + 1, s->k.nests.at + b->last + 1);
  bool windowed = false;
  for (int i = 0; i < b->axes.n && !windowed; i++) {
    Shared axis = b->axes.at[i];
    Ref var = may_repeat ? follow_window(b, &axis, at) : NULL;
    windowed = var && is_sliceable(s, n, var);
    if (!windowed) axis = b->axes.at[i], var = follow(b, &axis, n);
    if (!var) return;
    axis.var[at] = var;
    if (windowed || (var != NONE && is_sliceable(s, n, var) && may_slice(b, &axis, at)))
      PUSH(s->c, &kept, axis);
    else if (!n->product && parts_panels(b, &axis))
      return;
  }
  if (!kept.n) return;
  if (windowed) b->windowed = at;
  b->axes = kept;
  b->member[at] = true;
}

static void slice_by_vectors(const Scheduler *s, Shared *axis) {
  axis->in_vectors = true;
  axis->size = (int64_t)MOST_VECTORS * s->isa->lanes;
  for (int64_t size = axis->size; size >= 2L * s->isa->lanes && axis->extent->kind == K_INT;
       size -= s->isa->lanes)
    if (axis->extent->i % size == 0) {
      axis->size = size;
      return;
    }
}

// The rows of the windowed member that a slice of so many needs.
static int64_t rows_reached(const Reach *r, int64_t size) {
  return (size - 1) * r->step + r->high - r->low + 1;
}

// Slices are as long as the cache allows, but not so short that much is computed twice.
static bool slice_windows(Band *b) {
  Ctx *c = b->s->c;
  const Nest *n = &b->s->k.nests.at[b->windowed];
  Shared *axis = &b->axes.at[b->axes.n - 1];
  double row = (double)estimate(c, byte_size(c, n->buffer));
  for (int i = 0; i < b->axes.n; i++)
    row /= (double)MAX(estimate(c, extent_of(n, b->axes.at[i].var[b->windowed])), 1);
  const Reach *r = &axis->reach;
  const int64_t repeated = rows_reached(r, 1) - r->step;
  const double cache = (double)b->s->isa->l2_bytes;
  axis->size = MAX((ROWS_PER_REPEAT * repeated + r->step - 1) / r->step, 1);
  while (axis->size < MOST_ROWS && row * (double)rows_reached(r, axis->size + 1) <= cache / 3)
    axis->size++;
  b->has_products = true;
  return row * (double)rows_reached(r, axis->size) <= cache;
}

// Chooses the slices. Gives false if the nests do better one after the other.
static bool choose_slices(Band *b) {
  Scheduler *s = b->s;
  Ctx *c = s->c;
  double between = 0, weights = 0, slices = 1;
  Shared *rows = NULL;
  if (b->windowed >= 0) return slice_windows(b);
  for (int i = 0; i <= b->last; i++) {
    const Nest *n = &s->k.nests.at[i];
    if (!b->member[i]) continue;
    b->has_products |= n->product != NULL;
    // Only the buffers on either side of a product are whole slices; bands within hold the others.
    for (int j = i; j <= b->last && i < b->last; j++)
      if (b->member[j] && s->k.nests.at[j].product &&
          (j == i || mentions(c, s->k.nests.at[j].term, n->buffer)))
        between += (double)estimate(c, byte_size(c, n->buffer));
    const int contiguous = contiguous_axis(c, n);
    bool common = n->product;
    for (Shared *axis = b->axes.at; axis < b->axes.at + b->axes.n; axis++) {
      // An axis that every point of the nest runs along in memory is sliced by vectors.
      const bool runs = contiguous >= 0 && n->vars->kid[contiguous] == axis->var[i];
      if (runs && i == b->last) slice_by_vectors(s, axis);
      const bool batch = n->product && mentions(c, panels_of(n), axis->var[i]);
      if (n->product && !batch) rows = axis;
      common &= !batch;
    }
    if (common)
      weights += (double)estimate(c, byte_size(c, find_all(c, panels_of(n), K_BUFFER)->kid[0]));
  }
  for (int i = 0; i < b->axes.n; i++) slices *= (double)estimate(c, b->axes.at[i].extent);
  if (rows)
    rows->size = (int64_t)fmax(
        fmin(s->isa->l2_bytes / 3.0 / (between / fmax(slices, 1)), MOST_ROWS), LEAST_ROWS);
  // A short row's steps wait on each other, so a few rows go through each step together.
  Shared *innermost = &b->axes.at[b->axes.n - 1];
  const double row =
      (double)estimate(c, product(c, s->k.nests.at[b->last].extents)) / fmax(slices, 1);
  if (!b->has_products && !innermost->in_vectors)
    innermost->size = (int64_t)fmax(fmin(SHORT_ROWS / fmax(row, 1), 8), 1);
  // Every slice reads all the weights, which is too much if they outweigh what it saves.
  // A layer at the end saves little, and its rows may turn out few, so it must be small.
  const Product *final = s->k.nests.at[b->last].product;
  if (final && final->ahead && weights > s->isa->l2_bytes / 4.0) return false;
  return weights <= between;
}

typedef struct {
  Map buffers;  // a buffer between two nests -> its slice
  Map starts;   // ... and where that starts
} Slices;

static Ref sliced_indices(Ctx *c, const Slices *sl, Ref buffer, Ref indices) {
  Ref starts = map_get(&sl->starts, buffer);
  EACH (start, starts)
    indices =
        with_kid(c, indices, start_at, simplify(c, NULL, sub(c, indices->kid[start_at], start)));
  return indices;
}

static Ref read_slice(Ctx *c, Ref e, void *slices) {
  const Slices *sl = slices;
  Ref slice = e->kind == K_LOAD ? map_get(&sl->buffers, e->kid[LOAD_BUFFER]) : NULL;
  return slice ? load(c, slice, sliced_indices(c, sl, e->kid[LOAD_BUFFER], e->kid[LOAD_INDICES]))
               : e;
}

// Narrows a nest to the task's slice, given as lists of starts and lengths.
static Nest narrow_nest(const Band *b, Refs *temps, Slices *sl, int at, Ref starts, Ref lengths) {
  Ctx *c = b->s->c;
  Nest n = b->s->k.nests.at[at];
  Ref dims = dims_of(n.buffer), origin = list_repeat(c, i64(c, 0), dims->n);
  Map moved = {0};
  for (int i = 0; i < b->axes.n; i++) {
    const Shared *axis = &b->axes.at[i];
    Ref var = axis->var[at];
    const int position = list_find(n.vars, var), dim = list_find(n.at, var);
    if (shrinks(b, at)) {
      const bool reaches = at == b->windowed && axis->reach.step;
      Ref most = i64(c, reaches ? rows_reached(&axis->reach, axis->size) : axis->size);
      dims = with_kid(c, dims, dim, lengths->kid[i]->kind == K_INT ? lengths->kid[i] : most);
      origin = with_kid(c, origin, dim, starts->kid[i]);
    }
    const bool single = is_int(lengths->kid[i], 1);
    map_put(c, &moved, var, single ? starts->kid[i] : add(c, starts->kid[i], var));
    n.extents = single ? list_drop(c, n.extents, position)
                       : with_kid(c, n.extents, position, lengths->kid[i]);
    if (single) n.vars = list_drop(c, n.vars, position);
    n.n_spatial -= single;
  }
  set_nest_parts(&n, rewrite(c, substitute(c, nest_parts(c, &n), &moved), read_slice, sl));
  if (!shrinks(b, at)) return n;
  Ref slice = new_buffer(c, name_of(n.buffer), n.buffer->dtype, dims, "local");
  PUSH(c, temps, slice);
  map_put(c, &sl->buffers, n.buffer, slice);
  map_put(c, &sl->starts, n.buffer, origin);

  n.at = sliced_indices(c, sl, n.buffer, n.at);
  n.buffer = slice;
  return n;
}

// Turns a slice into that of the windowed member, which differs along the last shared axis.
static void reach_out(const Band *b, Refs *out, Ref *starts, Ref *lengths) {
  Scheduler *s = b->s;
  Ctx *c = s->c;
  const int last = b->axes.n - 1;
  const Shared *axis = &b->axes.at[last];
  Ref first = last_of(*starts), count = last_of(*lengths), step = i64(c, axis->reach.step),
      low = i64(c, axis->reach.low), high = i64(c, axis->reach.high);
  Ref extent = extent_of(&s->k.nests.at[b->windowed], axis->var[b->windowed]);
  Ref start = emit_let(s, out, "start", EXPR(c, "max(first * step + low, 0)", first, step, low));
  Ref length =
      emit_let(s, out, "length",
               EXPR(c, "max(min((first + count - 1) * step + high + 1, extent) - start, 0)", first,
                    count, step, high, extent, start));
  if (length->kind == K_SYM && length != extent)
    assume_bounds(c, &s->facts, length, i64(c, 0), i64(c, rows_reached(&axis->reach, axis->size)));
  *starts = with_kid(c, *starts, last, start);
  *lengths = with_kid(c, *lengths, last, length);
}

static void emit_band(const Band *b, Refs *out, bool parallel) {
  Scheduler *s = b->s;
  Ctx *c = s->c;
  Refs counts = {0}, starts = {0}, lengths = {0}, body = {0};
  for (int i = 0; i < b->axes.n; i++) {
    const Shared *axis = &b->axes.at[i];
    Ref count = simplify(c, &s->facts, ceildiv(c, axis->extent, i64(c, axis->size)));
    // An even number of slices keeps two threads, or any even number, busy to the end.
    const bool elastic = axis->size > 1 && !axis->in_vectors;
    if (elastic && b->axes.n == 1 && b->has_products && count->kind == K_INT && count->i > 1)
      count = i64(c, count->i + count->i % 2);
    PUSH(c, &counts, count);
  }
  Ref tasks = product(c, list_of(c, &counts)), task = new_counter(s, "task", tasks);
  EACH (index, emit_coordinates(s, &body, list_of(c, &counts), task)) {
    const Shared *axis = &b->axes.at[index_at];
    Ref start = part_start(s, axis->extent, counts.at[index_at], index);
    Ref end = part_start(s, axis->extent, counts.at[index_at], add(c, index, i64(c, 1)));
    if (axis->in_vectors) {
      Ref size = i64(c, axis->size);
      start = mul(c, index, size);
      end = divide_exactly(c, axis->extent, size) ? add(c, start, size)
                                                  : min_of(c, add(c, start, size), axis->extent);
    }
    PUSH(c, &starts, axis->size == 1 ? index : emit_let(s, &body, "start", start));
    Ref length = axis->size == 1 ? i64(c, 1) : emit_let(s, &body, "length", sub(c, end, start));
    if (length->kind == K_SYM && length != axis->extent)
      assume_bounds(c, &s->facts, length, i64(c, 0), i64(c, axis->size));
    PUSH(c, &lengths, length);
  }
  Slices slices = {0};
  Nests inner = {0};
  Ref work = i64(c, 0);
  for (int i = 0; i <= b->last; i++) {
    if (!b->member[i]) continue;
    work = add(c, work, product(c, s->k.nests.at[i].extents));
    Ref own_starts = list_of(c, &starts), own_lengths = list_of(c, &lengths);
    if (i == b->windowed) reach_out(b, &body, &own_starts, &own_lengths);
    PUSH(c, &inner.nests, narrow_nest(b, &inner.temps, &slices, i, own_starts, own_lengths));
  }
  // Between the products of a band, the other nests may make narrower bands.
  const Nests outer = s->k;
  s->k = inner;
  schedule_nests(s, &body, (Allowed){.bands = b->has_products});
  s->k = outer;
  Ref worth = is_worth_threads(s, parallel, work, PARALLEL_WORK), inside = list_of(c, &s->notes);
  s->notes = (Refs){0};
  begin_note(s, NULL, "band");
  s->notes.at[0] = dict_set(c, s->notes.at[0], "nests", inside);
  note_threads(s, worth);
  emit_tasks(s, out, worth, task, tasks, &body);
}

bool schedule_band(Scheduler *s, Refs *out, int last, bool *taken, bool with_products,
                   bool parallel) {
  Ctx *c = s->c;
  const Nest *n = &s->k.nests.at[last];
  if (!with_products && n->product) return false;
  // A mere conversion runs best as one flat loop, and slices would hold a pixel each.
  if (!n->statement && n->value->kind == K_CAST && n->value->kid[CAST_VALUE]->kind == K_LOAD &&
      is_integer(n->value->dtype))
    return false;
  Band b = {.s = s, .last = last, .member = NEW(c, bool, s->k.nests.n), .windowed = -1};
  for (int i = 0; !n->statement && i < n->n_spatial; i++) {
    const Shared axis = {NEW(c, Ref, last + 1), n->extents->kid[i], 1, false, {0}};
    axis.var[last] = n->vars->kid[i];
    if (is_sliceable(s, n, axis.var[last])) PUSH(c, &b.axes, axis);
  }
  b.member[last] = true;
  int joined = 0;
  for (int i = last - 1; i >= 0 && b.axes.n; i--) {
    if (!taken[i] && (with_products || !s->k.nests.at[i].product)) try_to_join(&b, i);
    joined += b.member[i];
  }
  if (!joined || !choose_slices(&b)) return false;
  emit_band(&b, out, parallel);
  for (int i = 0; i <= last; i++) taken[i] |= b.member[i];
  return true;
}
