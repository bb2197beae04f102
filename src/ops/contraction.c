// Matrix products and convolutions.
#include "ops/axes.h"
#include "ops/gradient/gradient.h"
#include "ops/layout.h"

// Narrow floats arrive as float32, which is also what they accumulate in.
static DType sum_type(const Call *k, Ref a, Ref b) {
  const DType wanted = arg_dtype(k, "out_dtype", VOID);
  if (!wanted) require_same_dtype(k, a, b);
  return is_narrow_float(wanted) ? F32 : wanted ? wanted : a->dtype;
}

static Ref sum_products(Stage *s, DType dtype, Ref a, Ref b) {
  Ctx *c = s->k->c;
  return reduce(s, K_ADD, binary(c, K_MUL, cast(c, dtype, a), cast(c, dtype, b)));
}

static Ref lower_matmul(Call *k) {
  Ctx *c = k->c;
  Ref a = input(k, 0), b = input(k, 1), da = dims_of(a), db = dims_of(b);
  if (!da->n || !db->n) refuse(k, "the operands must have at least one dimension");
  require_equal(k, last_of(da), db->kid[MAX(db->n - 2, 0)], "the lengths that are summed over");
  Ref batch_a = list_slice(c, da, 0, da->n - 2), batch_b = list_slice(c, db, 0, db->n - 2);
  Ref batch = broadcast_shapes(k, batch_a, batch_b), shape = batch;
  if (da->n > 1) shape = list_append(c, shape, da->kid[da->n - 2]);
  if (db->n > 1) shape = list_append(c, shape, last_of(db));

  Stage s = stage(k, "matmul", shape);
  Ref r = reduce_axis(&s, last_of(da));
  Ref at_a = da->n > 1 ? LIST(c, s.at->kid[batch->n], r) : LIST(c, r);
  Ref at_b = db->n > 1 ? LIST(c, r, last_of(s.at)) : LIST(c, r);
  at_a = list_join(c, broadcast_indices(c, batch_a, batch, s.at), at_a);
  at_b = list_join(c, broadcast_indices(c, batch_b, batch, s.at), at_b);
  return sum_products(&s, sum_type(k, a, b), load(c, a, at_a), load(c, b, at_b));
}

// ---- Convolutions work in the order batch (or outputs), space..., channels (or inputs). ----

typedef struct {
  Call *k;
  int rank;  // of space
  Ref x, w;
  Ref x_order, w_order, out_order;  // for each working axis, its place in the layout
  Ref x_dims, w_dims, strides, padding, dilation, groups;
} Conv;

static Ref layout_order(const Call *k, const char *name, const char *ends, int rank) {
  const char *layout = arg_str(k, name);
  const char *letters = format(k->c, "%c%s%c", ends[0], &"DHW"[3 - rank], ends[1]);
  Refs order = {0};
  for (const char *letter = letters; *letter; letter++) {
    const char *at = strchr(layout, *letter);
    if (!at || strlen(layout) != strlen(letters))
      refuse(k, "'%s' must be an ordering of %s, not \"%s\"", name, letters, layout);
    PUSH(k->c, &order, i64(k->c, at - layout));
  }
  return list_of(k->c, &order);
}

// From working order to a layout's.
static Ref laid_out(Ctx *c, Ref items, Ref order) {
  Ref *placed = NEW(c, Ref, order->n);
  EACH (place, order) placed[place->i] = items->kid[place_at];
  return list(c, order->n, placed);
}

static void read_steps(Conv *v) {
  Ctx *c = v->k->c;
  v->strides = arg(v->k, "strides");
  v->padding = arg(v->k, "padding");
  v->dilation = arg(v->k, "dilation");
  EACH (step, list_join(c, list_join(c, v->strides, v->dilation), LIST(c, v->groups)))
    if (step->i < 1 || step->i > INT32_MAX)
      refuse(v->k, "strides, dilation and groups must be positive");
}

// As in TVM, bad steps are refused as soon as the call is made.
static void complete_conv(Call *k) {
  read_steps(&(Conv){.k = k, .groups = arg(k, "groups")});
  complete_out_layout(k);
}

static Conv open_conv(Call *k) {
  Ctx *c = k->c;
  Conv v = {.k = k, .x = input(k, 0), .w = input(k, 1), .rank = arg(k, "strides")->n};
  v.x_order = layout_order(k, "data_layout", "NC", v.rank);
  v.w_order = layout_order(k, "kernel_layout", "OI", v.rank);
  v.out_order = has_arg(k, "out_layout") ? layout_order(k, "out_layout", "NC", v.rank) : v.x_order;
  v.x_dims = list_pick(c, dims_of(v.x), v.x_order);
  v.w_dims = list_pick(c, dims_of(v.w), v.w_order);
  v.groups = arg(k, "groups");
  read_steps(&v);
  return v;
}

// The distance from the first tap of a window to the last, along a spatial axis.
static Ref reach(const Conv *v, int axis) {
  return EXPR(v->k->c, "($0 - 1) * $1", v->w_dims->kid[axis + 1], v->dilation->kid[axis]);
}

static Ref both_pads(const Conv *v, int axis) {
  return add(v->k->c, v->padding->kid[axis], v->padding->kid[v->rank + axis]);
}

static Ref per_group(const Conv *v, Ref channels) {
  require(v->k, EXPR(v->k->c, "$0 % $1 == 0", channels, v->groups),
          "%s channels cannot be split into %d groups", show(v->k->c, channels), (int)v->groups->i);
  return simplify_dim(v->k->c, floordiv(v->k->c, channels, v->groups));
}

// The input at a point that may lie in the padding.
static Ref padded_input(const Conv *v, const Stage *s, Ref at) {
  Ctx *c = v->k->c;
  Facts facts = {.sizes = true};
  EACH (var, s->at) assume_range(c, &facts, var, s->shape->kid[var_at]);
  for (int i = 0; i < s->reduce_vars.n; i++)
    assume_range(c, &facts, s->reduce_vars.at[i], s->reduce_extents.at[i]);
  Ref inside = boolean(c, true);
  for (int i = 1; i <= v->rank; i++)
    inside = EXPR(c, "$0 and 0 <= $1 and $1 < $2", inside, at->kid[i], v->x_dims->kid[i]);
  return if_then_else(c, simplify(c, &facts, inside), load(c, v->x, laid_out(c, at, v->x_order)),
                      number(c, v->x->dtype, 0));
}

static Ref framed(Ctx *c, Ref first, const Refs *middle, Ref last) {
  return list_join(c, list_insert(c, list_of(c, middle), 0, first), LIST(c, last));
}

// How many windows fit along each spatial axis.
static Refs window_counts(const Conv *v) {
  Ctx *c = v->k->c;
  Refs counts = {0};
  for (int i = 0; i < v->rank; i++) {
    Ref room = EXPR(c, "$0 + $1 - $2 - 1", v->x_dims->kid[i + 1], both_pads(v, i), reach(v, i));
    require(v->k, EXPR(c, "$0 >= 0", room), "the window is larger than the padded data");
    PUSH(c, &counts, EXPR(c, "$0 // $1 + 1", room, v->strides->kid[i]));
  }
  return counts;
}

static Ref place_of_tap(const Conv *v, int axis, Ref place, Ref tap) {
  Ref stride = v->strides->kid[axis], dilation = v->dilation->kid[axis],
      before = v->padding->kid[axis];
  return EXPR(v->k->c, "place * stride + tap * dilation - before", place, stride, tap, dilation,
              before);
}

static Ref lower_conv(Call *k) {
  Ctx *c = k->c;
  const Conv v = open_conv(k);
  Ref outputs = v.w_dims->kid[0], inputs = last_of(v.w_dims);
  require_equal(k, last_of(v.x_dims), mul(c, inputs, v.groups),
                "the channels of the data and those that the weight takes");
  Refs space = window_counts(&v), places = {0}, taps = {0};
  Stage s =
      stage(k, "conv", laid_out(c, framed(c, v.x_dims->kid[0], &space, outputs), v.out_order));
  Ref at = list_pick(c, s.at, v.out_order);
  for (int i = 0; i < v.rank; i++) {
    PUSH(c, &taps, reduce_axis(&s, v.w_dims->kid[i + 1]));
    PUSH(c, &places, place_of_tap(&v, i, at->kid[i + 1], taps.at[i]));
  }
  Ref r = reduce_axis(&s, inputs), channel = r;
  Ref output = last_of(at), group_size = per_group(&v, outputs);
  if (v.groups->i > 1)
    channel = EXPR(c, "output // group_size * inputs + r", output, group_size, inputs, r);
  return sum_products(&s, sum_type(k, v.x, v.w),
                      padded_input(&v, &s, framed(c, at->kid[0], &places, channel)),
                      load(c, v.w, laid_out(c, framed(c, last_of(at), &taps, r), v.w_order)));
}

// What a convolution multiplies by its weights: from [batch, space..., channels] to
// [batch, space..., taps..., channels].
static Ref lower_windows(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0), window = as_sizes(k, small_arg(k, "window"));
  Conv v = {k,
            window->n,
            x,
            .x_order = all_axes(c, rank_of(x)),
            .x_dims = dims_of(x),
            .w_dims = list_insert(c, window, 0, NONE),
            .groups = i64(c, 1)};
  read_steps(&v);
  if (rank_of(x) != v.rank + 2 || v.strides->n != v.rank || v.dilation->n != v.rank ||
      v.padding->n != 2 * v.rank)
    refuse(k, "each spatial axis needs one window size, stride and dilation, and two paddings");
  Refs middle = window_counts(&v), places = {0};
  push_all(c, &middle, window);
  Stage s = stage(k, "windows", framed(c, v.x_dims->kid[0], &middle, last_of(v.x_dims)));
  for (int i = 0; i < v.rank; i++)
    PUSH(c, &places, place_of_tap(&v, i, s.at->kid[1 + i], s.at->kid[1 + v.rank + i]));
  return yield(&s, padded_input(&v, &s, framed(c, s.at->kid[0], &places, last_of(s.at))));
}

// Along one axis, the outputs phase, phase + stride, ... are an ordinary convolution with the taps
// first, first + step, ... So no product with an inserted zero is computed.
typedef struct {
  int64_t phase, first, step;
} Phase;

static Phase find_phase(const Conv *v, int axis, int64_t phase) {
  const int64_t stride = v->strides->kid[axis]->i, dilation = v->dilation->kid[axis]->i;
  Phase p = {phase, 0, 1};
  while (p.step * dilation % stride) p.step++;
  while (p.first < p.step && (phase + v->padding->kid[axis]->i - p.first * dilation) % stride)
    p.first++;
  return p;
}

static void lower_phase(const Conv *v, Ref out, const Phase *phases) {
  Ctx *c = v->k->c;
  Ref dims = list_pick(c, dims_of(out), v->out_order), outputs = v->w_dims->kid[0];
  Refs space = {0}, targets = {0}, places = {0}, taps = {0};
  for (int i = 0; i < v->rank; i++)
    PUSH(c, &space,
         ceildiv(c, sub(c, dims->kid[i + 1], i64(c, phases[i].phase)), v->strides->kid[i]));
  Stage s = stage(v->k, "conv_transpose",
                  laid_out(c, framed(c, dims->kid[0], &space, last_of(dims)), v->out_order));
  Ref at = list_pick(c, s.at, v->out_order);
  bool has_taps = true;
  for (int i = 0; i < v->rank; i++) {
    Ref first = i64(c, phases[i].first), step = i64(c, phases[i].step), stride = v->strides->kid[i];
    Ref count = simplify_dim(
        c, max_of(c, ceildiv(c, sub(c, v->w_dims->kid[i + 1], first), step), i64(c, 0)));
    has_taps &= phases[i].first < phases[i].step && !is_int(count, 0);
    PUSH(c, &targets, EXPR(c, "$0 * $1 + $2", at->kid[i + 1], stride, i64(c, phases[i].phase)));
    Ref tap = reduce_axis(&s, count);
    PUSH(c, &taps, EXPR(c, "$0 * $1 + $2", tap, step, first));
    Ref target = targets.at[i], before = v->padding->kid[i], offset = taps.at[i],
        dilation = v->dilation->kid[i];
    PUSH(c, &places,
         simplify_dim(c, EXPR(c, "(target + before - offset * dilation) // stride", target, before,
                              offset, dilation, stride)));
  }
  s.target = out;
  s.target_at = laid_out(c, framed(c, at->kid[0], &targets, last_of(at)), v->out_order);
  if (!has_taps) {
    s.reduce_vars.n = s.reduce_extents.n = 0;
    yield(&s, number(c, out->dtype, 0));
    return;
  }
  Ref inputs = per_group(v, last_of(v->w_dims)), channel = reduce_axis(&s, inputs),
      output = last_of(at);
  if (v->groups->i > 1) {
    channel = EXPR(c, "output // outputs * inputs + channel", output, outputs, inputs, channel);
    output = floormod(c, output, outputs);
  }
  sum_products(&s, out->dtype, padded_input(v, &s, framed(c, at->kid[0], &places, channel)),
               load(c, v->w, laid_out(c, framed(c, output, &taps, channel), v->w_order)));
}

static Ref lower_conv_transpose(Call *k) {
  enum { MAX_PHASES = 4096 };
  Ctx *c = k->c;
  const Conv v = open_conv(k);
  require_equal(k, last_of(v.x_dims), last_of(v.w_dims),
                "the channels of the data and those that the weight takes");
  Refs space = {0};
  int64_t n_phases = 1;
  for (int i = 0; i < v.rank; i++) {
    Ref extra = arg(k, "output_padding")->kid[i], stride = v.strides->kid[i];
    if (extra->i < 0 || extra->i >= MAX(stride->i, v.dilation->kid[i]->i))
      refuse(k, "output_padding must be smaller than the stride or the dilation");
    Ref extent = v.x_dims->kid[i + 1], padding = both_pads(&v, i), span = reach(&v, i);
    PUSH(c, &space,
         EXPR(c, "(extent - 1) * stride - padding + span + extra + 1", extent, stride, padding,
              span, extra));
    if ((n_phases *= stride->i) > MAX_PHASES)
      refuse(k, "the strides multiply to more than %d", MAX_PHASES);
  }
  Ref dims = framed(c, v.x_dims->kid[0], &space, mul(c, v.w_dims->kid[0], v.groups));
  Ref out = temporary(k, "conv_transpose", sum_type(k, v.x, v.w), laid_out(c, dims, v.out_order));
  for (int64_t n = 0; n < n_phases; n++) {
    Phase phases[3];
    EACH (phase, unravel(c, v.strides, i64(c, n)))
      phases[phase_at] = find_phase(&v, phase_at, phase->i);
    lower_phase(&v, out, phases);
  }
  return out;
}

#define CONV_SIGNATURE(space, pads, extra, data, kernel)                              \
  "data: numeric[data_layout], weight: numeric[kernel_layout], strides: ints[" #space \
  "] = 1, "                                                                           \
  "padding: padding[" #pads "] = 0, " extra "dilation: ints[" #space                  \
  "] = 1, groups: int = 1, "                                                          \
  "data_layout: str = '" data "', kernel_layout: str = '" kernel                      \
  "', out_layout: str = None, "                                                       \
  "out_dtype: dtype = None"
#define IN_ANY_LAYOUT                                                                    \
  .expand = expand_split_layouts, .expands = splits_any_axis, .complete = complete_conv, \
  .order = BY_LAYOUT
#define CONVS(space, pads, letters)                                                         \
  {"nn.conv" #space "d", CONV_SIGNATURE(space, pads, "", "NC" letters, "OI" letters),       \
   .lower = lower_conv, .gradient = conv_gradient, IN_ANY_LAYOUT},                          \
  {                                                                                         \
    "nn.conv" #space "d_transpose",                                                         \
        CONV_SIGNATURE(space, pads, "output_padding: ints[" #space "] = 0, ", "NC" letters, \
                       "IO" letters),                                                       \
        .lower = lower_conv_transpose, .gradient = conv_transpose_gradient, IN_ANY_LAYOUT   \
  }

static const Op rows[] = {
    {"matmul", "x1: numeric, x2: numeric, out_dtype: dtype = None", .lower = lower_matmul,
     .gradient = matmul_gradient},
    {"relaxc.windows", "data: numeric, window: ints, strides: ints, padding: ints, dilation: ints",
     .lower = lower_windows, .flags = MOVES},
    CONVS(1, 2, "W"),
    CONVS(2, 4, "HW"),
    CONVS(3, 6, "DHW"),
};
const OpTable contraction_ops = {rows, COUNT(rows)};
