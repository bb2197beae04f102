// Pooling, in any layout and with any number of spatial axes.
#include "ops/code.h"
#include "ops/gradient/gradient.h"
#include "ops/layout.h"

// The spatial axes of the data, and the order in which the result has the data's axes.
typedef struct {
  Ref axes, order;
} PoolLayout;

static PoolLayout pool_layout(Call *k, int n_spatial) {
  const int rank = rank_of(arg(k, "data"));
  PoolLayout layout = {layout_axes(k, "layout", rank, spatial_letters(n_spatial)),
                       all_axes(k->c, rank)};
  if (!has_arg(k, "out_layout") || !*arg_str(k, "out_layout")) return layout;
  layout_axes(k, "out_layout", rank, "");
  Text letters = {0};
  for (const char *p = arg_str(k, "out_layout"); *p; p++)
    if (*p < '0' || *p > '9') put_bytes(k->c, &letters, p, 1);
  layout.order = layout_axes(k, "layout", rank, text_of(&letters));
  return layout;
}

// A stage over the result. `*point` is its point, with the axes in the data's order.
static Stage pool_stage(Call *k, const char *name, PoolLayout layout, Ref sizes, Ref *point) {
  Ctx *c = k->c;
  Ref shape = with_items(c, dims_of(arg(k, "data")), layout.axes, sizes);
  Stage s = stage(k, name, list_pick(c, shape, layout.order));
  *point = with_items(c, s.at, layout.order, s.at);
  return s;
}

// The windows along one axis.
typedef struct {
  Ref extent, size, stride, dilation, before, after;
  bool overhangs;  // the last window may pass the end of the padding
} Windows;

static Windows windows_along(const Call *k, PoolLayout layout, int i) {
  Ref padding = small_arg(k, "padding");
  const Windows w = {dim_at(arg(k, "data"), (int)layout.axes->kid[i]->i),
                     small_arg(k, "pool_size")->kid[i],
                     small_arg(k, "strides")->kid[i],
                     small_arg(k, "dilation")->kid[i],
                     padding->kid[i],
                     padding->kid[layout.axes->n + i],
                     arg_int(k, "ceil_mode")};
  if (w.size->i < 1 || w.stride->i < 1 || w.dilation->i < 1)
    refuse(k, "pool_size, strides and dilation must be positive");
  if (w.before->i < 0 || w.after->i < 0) refuse(k, "the padding must not be negative");
  return w;
}

static Ref pooled_sizes(Call *k, PoolLayout layout) {
  Ctx *c = k->c;
  Refs sizes = {0};
  for (int i = 0; i < layout.axes->n; i++) {
    const Windows w = windows_along(k, layout, i);
    Ref room = EXPR(c, "extent + (before + after - dilation * (size - 1) - 1)", w.extent, w.before,
                    w.after, w.dilation, w.size);
    Ref last = w.overhangs ? ceildiv(c, room, w.stride) : floordiv(c, room, w.stride);
    // Rounding up adds no window that would start in the padding at the end.
    if (w.overhangs && w.stride->i + w.after->i > w.dilation->i * (w.size->i - 1) + 1)
      last = EXPR(c, "select(last * stride >= extent + before, last - 1, last)", last, w.stride,
                  w.extent, w.before);
    PUSH(c, &sizes, add(c, last, i64(c, 1)));
  }
  return as_sizes(k, list_of(c, &sizes));
}

// The point of the data that `taps` select in the window of `point`, and whether it exists. Axes
// whose tap is NONE stay as they are.
static Ref window_point(const Call *k, PoolLayout layout, Ref point, Ref taps, Ref *inside) {
  Ctx *c = k->c;
  *inside = boolean(c, true);
  EACH (axis, layout.axes) {
    const Windows w = windows_along(k, layout, axis_at);
    Ref window = point->kid[axis->i], tap = taps->kid[axis_at];
    if (tap == NONE) continue;
    Ref at = EXPR(c, "window * stride + tap * dilation - before", window, w.stride, tap, w.dilation,
                  w.before);
    if (w.before->i) *inside = both(c, *inside, EXPR(c, "$0 >= 0", at));
    if (w.after->i || w.overhangs) *inside = both(c, *inside, EXPR(c, "$0 < $1", at, w.extent));
    point = with_kid(c, point, (int)axis->i, at);
  }
  return point;
}

// How many elements the window of `point` averages.
static Ref window_count(const Call *k, PoolLayout layout, Ref point) {
  Ctx *c = k->c;
  const bool padded = arg_int(k, "count_include_pad");
  Ref count = i64(c, 1);
  EACH (axis, layout.axes) {
    const Windows w = windows_along(k, layout, axis_at);
    Ref start = EXPR(c, "$0 * $1 - $2", point->kid[axis->i], w.stride, w.before), taps = w.size;
    if (w.overhangs || (!padded && w.after->i)) {
      Ref end = padded ? add(c, w.extent, w.after) : w.extent;
      taps = min_of(c, taps, ceildiv(c, sub(c, end, start), w.dilation));
    }
    if (!padded && w.before->i)
      taps = sub(c, taps, ceildiv(c, EXPR(c, "max(-$0, 0)", start), w.dilation));
    count = mul(c, count, max_of(c, taps, i64(c, 1)));
  }
  return count;
}

static DType total_dtype(Ref x) { return is_float(dtype_of(x)) ? dtype_of(x) : I64; }

static Ref quotient(Ctx *c, DType dtype, Ref total, Ref count) {
  return cast(c, dtype, arith(c, K_DIV, total, cast(c, total->dtype, count)));
}

// Whether pooling one axis after the other, as windows that overlap much allow, halves the work.
static bool pools_by_axis(const Call *k, PoolLayout layout) {
  double whole = 1, in_turn = 0;  // terms for each result
  for (int i = 0; i < layout.axes->n; i++) {
    const Windows w = windows_along(k, layout, i);
    whole *= (double)w.size->i;
    in_turn = in_turn * (double)w.stride->i + (double)w.size->i;
  }
  return 2 * in_turn <= whole && layout.order == all_axes(k->c, layout.order->n);
}

static Ref pool(Call *k, Kind combiner, PoolLayout layout, Ref sizes, DType dtype) {
  Ctx *c = k->c;
  const int n = layout.axes->n, step = pools_by_axis(k, layout) ? 1 : n;
  Ref x = arg(k, "data");
  for (int first = 0; first < n; first += step) {
    Ref point = NULL, inside = NULL, taps = list_repeat(c, NONE, n);
    Ref extents = list_pick(c, dims_of(x), layout.axes);
    for (int i = first; i < first + step; i++) extents = with_kid(c, extents, i, sizes->kid[i]);
    Stage s = pool_stage(k, "pool", layout, extents, &point);
    for (int i = first; i < first + step; i++)
      taps = with_kid(c, taps, i, reduce_axis(&s, arg(k, "pool_size")->kid[i]));
    Ref value = cast(c, dtype, load(c, x, window_point(k, layout, point, taps, &inside)));
    x = reduce(&s, combiner, if_then_else(c, inside, value, identity_of(c, combiner, dtype)));
  }
  return x;
}

static Ref lower_max_pool(Call *k) {
  const PoolLayout layout = pool_layout(k, arg(k, "pool_size")->n);
  return pool(k, K_MAX, layout, pooled_sizes(k, layout), dtype_of(input(k, 0)));
}

static Ref lower_avg_pool(Call *k) {
  const PoolLayout layout = pool_layout(k, arg(k, "pool_size")->n);
  Ref x = input(k, 0), sizes = pooled_sizes(k, layout), point = NULL;
  Ref total = pool(k, K_ADD, layout, sizes, total_dtype(x));
  Stage s = pool_stage(k, "average", layout, sizes, &point);
  return yield(
      &s, quotient(k->c, dtype_of(x), load(k->c, total, s.at), window_count(k, layout, point)));
}

// The part of `extent` that output `at` of `size` averages: gives its length.
static Ref adaptive_window(Ctx *c, Ref extent, Ref size, Ref at, Ref *start) {
  Ref even = divide_exactly(c, extent, size);
  *start = even ? mul(c, at, even) : EXPR(c, "$0 * $1 // $2", at, extent, size);
  return even ? even : sub(c, ceildiv(c, EXPR(c, "($0 + 1) * $1", at, extent), size), *start);
}

static Ref adaptive_pool(Call *k, int n_spatial) {
  Ctx *c = k->c;
  const PoolLayout layout = pool_layout(k, n_spatial);
  Ref x = input(k, 0), extents = list_pick(c, dims_of(x), layout.axes), point = NULL, start = NULL;
  Ref sizes = has_arg(k, "output_size") ? small_arg(k, "output_size") : extents;
  EACH (size, sizes)
    if (has_arg(k, "output_size") && size->kind == K_INT && size->i < 1)
      refuse(k, "output_size must be positive");
  Stage s = pool_stage(k, "pool", layout, sizes, &point);
  Ref inside = boolean(c, true), count = i64(c, 1);
  EACH (axis, layout.axes) {
    Ref extent = extents->kid[axis_at], size = sizes->kid[axis_at];
    Ref length = adaptive_window(c, extent, size, point->kid[axis->i], &start);
    const bool even = divide_exactly(c, extent, size);
    Ref tap = reduce_axis(&s, even ? length : add(c, ceildiv(c, extent, size), i64(c, 1)));
    if (!even) inside = both(c, inside, EXPR(c, "$0 < $1", tap, length));
    point = with_kid(c, point, (int)axis->i, add(c, start, tap));
  }
  Ref value = cast(c, total_dtype(x), load(c, x, point));
  Ref total = reduce(&s, K_ADD, if_then_else(c, inside, value, number(c, value->dtype, 0)));
  s = pool_stage(k, "average", layout, sizes, &point);
  EACH (at, list_pick(c, point, layout.axes))
    count = mul(c, count, adaptive_window(c, extents->kid[at_at], sizes->kid[at_at], at, &start));
  return yield(&s, quotient(c, dtype_of(x), load(c, total, s.at), count));
}

// Without an output_size nothing changes, so a shape that is held in a variable still applies.
static Ref infer_adaptive(Call *k) {
  Ref type = type_of_first(k);
  const bool keeps = !has_arg(k, "output_size") && arg(k, "out_layout") == arg(k, "layout");
  return keeps && !dims_of(type) && type->kid[TENSOR_SHAPE] != NONE ? type : NULL;
}

static Ref lower_adaptive_1d(Call *k) { return adaptive_pool(k, 1); }
static Ref lower_adaptive_2d(Call *k) { return adaptive_pool(k, 2); }
static Ref lower_adaptive_3d(Call *k) { return adaptive_pool(k, 3); }

// For each window, the number of the first tap that holds its greatest element. It is the count of
// taps if none does, as when there is a NaN.
static Ref first_peaks(Call *k, PoolLayout layout, Ref sizes) {
  Ctx *c = k->c;
  Ref x = arg(k, "data"), window = arg(k, "pool_size"), point = NULL, inside = NULL;
  Ref peaks = pool(k, K_MAX, layout, sizes, dtype_of(x)), none = cast(c, I32, product(c, window));
  Stage s = pool_stage(k, "first_peak", layout, sizes, &point);
  Ref taps = reduce_axes(&s, window), tap = cast(c, I32, ravel(c, window, taps));
  Ref value = load(c, x, window_point(k, layout, point, taps, &inside));
  Ref found = choose(c, arith(c, K_EQ, value, load(c, peaks, s.at)), tap, none);
  return reduce(&s, K_MIN, if_then_else(c, inside, found, none));
}

// Each window hands its gradient to its first greatest element, or shares it out evenly.
static Ref pool_backward(Call *k, Kind combiner) {
  Ctx *c = k->c;
  const PoolLayout layout = pool_layout(k, arg(k, "pool_size")->n);
  Ref grad = input(k, 0), x = input(k, 1), sizes = pooled_sizes(k, layout), inside = NULL;
  require_same_dtype(k, grad, x);
  require_shape(k, dims_of(grad),
                list_pick(c, with_items(c, dims_of(x), layout.axes, sizes), layout.order),
                "output_grad");
  Ref peaks = combiner == K_MAX ? first_peaks(k, layout, sizes) : NULL;
  Ref result = fill_stage(k, "grad", dims_of(x), number(c, dtype_of(x), 0));
  Ref others = axes_except(c, rank_of(x), layout.axes);
  Stage s = stage(k, "pool_backward", list_pick(c, dims_of(x), others));
  Code code = {.c = c};
  Ref point =
      with_items(c, with_items(c, dims_of(x), others, s.at), layout.axes, code_grid(&code, sizes));
  Ref window = list_pick(c, point, layout.order), share = load(c, grad, window);
  Ref size = arg(k, "pool_size");
  if (peaks) {
    Ref tap = code_let(&code, "tap", cast(c, I64, load(c, peaks, window)));
    point = window_point(k, layout, point, unravel(c, size, tap), &inside);
    inside = arith(c, K_LT, tap, product(c, size));
  } else {
    share =
        code_let(&code, "share", quotient(c, share->dtype, share, window_count(k, layout, point)));
    point = window_point(k, layout, point, code_grid(&code, size), &inside);
  }
  code_if(&code, inside);
  code_set(&code, load(c, result, point), add(c, load(c, result, point), share));
  yield_code(&s, &code);
  return result;
}

static Ref lower_max_pool_backward(Call *k) { return pool_backward(k, K_MAX); }
static Ref lower_avg_pool_backward(Call *k) { return pool_backward(k, K_ADD); }

#define POOL(n, twice, count_pad, layout)                                 \
  "data: numeric[layout], pool_size: ints[" #n "] = 1, strides: ints[" #n \
  "] = 1, padding: padding[" #twice "] = 0, dilation: ints[" #n           \
  "] = 1, ceil_mode: bool = False, "                                      \
  "count_include_pad: bool = " #count_pad ", layout: str = '" #layout "', out_layout: str = None"
#define ADAPTIVE(n, layout)                                                          \
  "data: numeric[layout], output_size: ints[" #n "] = None, layout: str = '" #layout \
  "', out_layout: str = None"
#define BACKWARD(n, twice, layout, how)                                                         \
  "output_grad: numeric, " POOL(n, twice, False, layout), .lower = lower_##how##_pool_backward, \
                                                          .complete = complete_out_layout
#define IN_ANY_LAYOUT                                                                        \
  .expand = expand_split_layouts, .expands = splits_matter, .complete = complete_out_layout, \
  .order = BY_LAYOUT

static const Op rows[] = {
    {"nn.max_pool1d", POOL(1, 2, False, NCW), .lower = lower_max_pool, IN_ANY_LAYOUT,
     .gradient = pool_gradient},
    {"nn.max_pool2d", POOL(2, 4, False, NCHW), .lower = lower_max_pool, IN_ANY_LAYOUT,
     .gradient = pool_gradient},
    {"nn.max_pool3d", POOL(3, 6, False, NCDHW), .lower = lower_max_pool, IN_ANY_LAYOUT,
     .gradient = pool_gradient},
    {"nn.avg_pool1d", POOL(1, 2, True, NCW), .lower = lower_avg_pool, IN_ANY_LAYOUT,
     .gradient = pool_gradient},
    {"nn.avg_pool2d", POOL(2, 4, False, NCHW), .lower = lower_avg_pool, IN_ANY_LAYOUT,
     .gradient = pool_gradient},
    {"nn.avg_pool3d", POOL(3, 6, True, NCDHW), .lower = lower_avg_pool, IN_ANY_LAYOUT,
     .gradient = pool_gradient},
    {"nn.adaptive_avg_pool1d", ADAPTIVE(1, NCW), .lower = lower_adaptive_1d,
     .infer = infer_adaptive, IN_ANY_LAYOUT, .gradient = adaptive_pool_gradient},
    {"nn.adaptive_avg_pool2d", ADAPTIVE(2, NCHW), .lower = lower_adaptive_2d,
     .infer = infer_adaptive, IN_ANY_LAYOUT, .gradient = adaptive_pool_gradient},
    {"nn.adaptive_avg_pool3d", ADAPTIVE(3, NCDHW), .lower = lower_adaptive_3d,
     .infer = infer_adaptive, IN_ANY_LAYOUT, .gradient = adaptive_pool_gradient},
    {"relaxc.max_pool1d_backward", BACKWARD(1, 2, NCW, max)},
    {"grad.max_pool2d_backward", BACKWARD(2, 4, NCHW, max)},
    {"relaxc.max_pool3d_backward", BACKWARD(3, 6, NCDHW, max)},
    {"relaxc.avg_pool1d_backward", BACKWARD(1, 2, NCW, avg)},
    {"grad.avg_pool2d_backward", BACKWARD(2, 4, NCHW, avg)},
    {"relaxc.avg_pool3d_backward", BACKWARD(3, 6, NCDHW, avg)},
};
const OpTable pool_ops = {rows, COUNT(rows)};
