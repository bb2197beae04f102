// Resizing and sampling images.
#include "ops/image.h"

#include "ops/gradient/gradient.h"
#include "ops/layout.h"

// Keys's cubic kernel, at a distance from 0 to 2.
static Ref cubic_weight(Ctx *c, Ref distance, bool near, double alpha) {
  Ref a = number(c, distance->dtype, alpha);
  return near ? EXPR(c, "(($1 + 2) * $0 - ($1 + 3)) * $0 * $0 + 1", distance, a)
              : EXPR(c, "((($0 - 5) * $0 + 8) * $0 - 4) * $1", distance, a);
}

Taps interpolation_taps(Ctx *c, Ref position, int n, double alpha) {
  Ref below = INTRIN(c, I_FLOOR, position), part = sub(c, position, below);
  // Kept well within int64, so that no position can overflow the index arithmetic.
  Ref first = EXPR(c, "int64(max(min($0, 1e15), -1e15))", below);
  Taps taps = {.n = n};
  for (int i = 0; i < n; i++) {
    const int offset = i - (n / 2 - 1);
    Ref step = number(c, part->dtype, offset);
    Ref distance = offset > 0 ? sub(c, step, part) : sub(c, part, step);
    taps.index[i] = add(c, first, i64(c, offset));
    taps.weight[i] = n == 4 ? cubic_weight(c, distance, i == 1 || i == 2, alpha)
                     : i    ? part
                            : EXPR(c, "1 - $0", part);
  }
  return taps;
}

Ref interpolate(Ctx *c, Ref x, Ref point, Ref axes, const Taps *taps, DType real) {
  if (!axes->n) return cast(c, real, load(c, x, point));
  Ref total = NULL;
  for (int i = 0; i < taps->n; i++) {
    Ref at = with_kid(c, point, (int)axes->kid[0]->i, taps->index[i]);
    Ref term = interpolate(c, x, at, list_drop(c, axes, 0), taps + 1, real);
    if (taps->weight[i]) term = mul(c, term, taps->weight[i]);
    if (taps->inside[i]) term = if_then_else(c, taps->inside[i], term, number(c, real, 0));
    total = total ? add(c, total, term) : term;
  }
  return total;
}

Ref clamp_index(Ctx *c, Ref index, Ref extent) {
  return EXPR(c, "max(min($0, $1 - 1), 0)", index, extent);
}

static Ref index_inside(Ctx *c, Ref index, Ref extent) {
  return EXPR(c, "0 <= $0 and $0 < $1", index, extent);
}

enum { HALF_PIXEL, ALIGN_CORNERS, ASYMMETRIC, PYTORCH_HALF_PIXEL, TF_HALF_PIXEL, CROP };
enum { ROUND, PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL };

static int resize_mode(const Call *k) {
  return ARG_ENUM(k, "coordinate_transformation_mode", [HALF_PIXEL] = "half_pixel",
                  [ALIGN_CORNERS] = "align_corners", [ASYMMETRIC] = "asymmetric",
                  [PYTORCH_HALF_PIXEL] = "pytorch_half_pixel",
                  [TF_HALF_PIXEL] = "tf_half_pixel_for_nn", [CROP] = "tf_crop_and_resize");
}

// Where output `at` of `size` lies among `extent` inputs. It is one quotient of whole numbers, so a
// position that is exactly between two inputs comes out so.
static Ref source_position(const Call *k, int axis, Ref at, Ref size, Ref extent, DType real) {
  Ctx *c = k->c;
  const int mode = resize_mode(k);
  Ref o = cast(c, real, at), out = cast(c, real, size), in = cast(c, real, extent);
  Ref half = EXPR(c, "((2 * $0 + 1) * $2 - $1) / (2 * $1)", o, out, in);
  if (mode == HALF_PIXEL) return half;
  if (mode == PYTORCH_HALF_PIXEL) return EXPR(c, "select($0 > 1, $1, cast(0, $1))", size, half);
  if (mode == ALIGN_CORNERS) return EXPR(c, "$0 * ($2 - 1) / max($1 - 1, 1)", o, out, in);
  if (mode == ASYMMETRIC) return EXPR(c, "$0 * $2 / $1", o, out, in);
  if (mode == TF_HALF_PIXEL) return EXPR(c, "(2 * $0 + 1) * $2 / (2 * $1)", o, out, in);
  Ref roi = arg(k, "roi");
  Ref low = number(c, real, number_of(roi->kid[axis])), inputs = in;
  Ref high = number(c, real, number_of(roi->kid[roi->n / 2 + axis]));
  return EXPR(
      c, "select(out > 1, low + (high - low) * o / (out - 1), (low + high) / 2) * (inputs - 1)", o,
      out, inputs, low, high);
}

static Ref nearest_index(const Call *k, Ref position, Ref at, Ref size, Ref extent) {
  Ctx *c = k->c;
  const int mode = resize_mode(k);
  const int rounding =
      !*arg_str(k, "rounding_method")
          ? (mode == ALIGN_CORNERS ? ROUND : FLOOR)
          : ARG_ENUM(k, "rounding_method", [ROUND] = "round", [PREFER_FLOOR] = "round_prefer_floor",
                     [PREFER_CEIL] = "round_prefer_ceil", [FLOOR] = "floor", [CEIL] = "ceil");
  Ref factor = is_int(extent, 0) ? NULL : divide_exactly(c, size, extent);
  const bool repeats = mode == HALF_PIXEL || mode == PYTORCH_HALF_PIXEL
                           ? rounding != FLOOR && rounding != CEIL
                           : rounding == FLOOR && (mode == ASYMMETRIC || mode == TF_HALF_PIXEL);
  if (factor && repeats && !is_int(factor, 0)) return floordiv(c, at, factor);
  static const char *const rounded[] = {[ROUND] = "round($0)",
                                        [PREFER_FLOOR] = "ceil($0 - 0.5)",
                                        [PREFER_CEIL] = "floor($0 + 0.5)",
                                        [FLOOR] = "floor($0)",
                                        [CEIL] = "ceil($0)"};
  return clamp_index(c, cast(c, I64, EXPR(c, rounded[rounding], position)), extent);
}

static Taps resize_taps(const Call *k, int n, Ref position, Ref extent) {
  Ctx *c = k->c;
  Taps taps = interpolation_taps(c, position, n, arg_float(k, "cubic_alpha"));
  Ref zero = number(c, position->dtype, 0), total = zero;
  const bool exclude = n == 4 && arg_int(k, "cubic_exclude");
  for (int i = 0; i < n && exclude; i++) {
    taps.weight[i] = choose(c, index_inside(c, taps.index[i], extent), taps.weight[i], zero);
    total = add(c, total, taps.weight[i]);
  }
  for (int i = 0; i < n; i++) {
    if (exclude) taps.weight[i] = arith(c, K_DIV, taps.weight[i], total);
    taps.index[i] = clamp_index(c, taps.index[i], extent);
  }
  return taps;
}

// Puts taps that depend only on the variables `at` in tables of that shape, so that they are worked
// out once for all the other axes.
static Taps tabled_taps(Call *k, Taps taps, Ref at, Ref shape) {
  Ctx *c = k->c;
  for (int i = 0; i < 2 * taps.n; i++) {
    Ref *entry = i < taps.n ? &taps.index[i] : &taps.weight[i - taps.n];
    if (!*entry) continue;
    Stage s = stage(k, i < taps.n ? "index" : "weight", shape);
    *entry = load(c, yield(&s, substitute_all(c, *entry, at, s.at)), at);
  }
  return taps;
}

// One number stands for a square, or a cube.
static void complete_size(Call *k) {
  Ref size = arg(k, "size");
  if (size->kind != K_SHAPE || rank_of(size) != 1) return;
  const int n = has_arg(k, "roi") ? arg(k, "roi")->n / 2 : 2;
  set_arg(k, "size", shape_value(k->c, list_repeat(k->c, dim_at(size, 0), n)));
}

static void complete_resize(Call *k) {
  Ref roi = arg(k, "roi");
  EACH (edge, roi) roi = with_kid(k->c, roi, edge_at, f64(k->c, (float)edge->f));
  set_arg(k, "roi", roi);
  complete_size(k);
}

static Ref resize(Call *k, int n_spatial) {
  Ctx *c = k->c;
  Ref x = input(k, 0), axes = layout_axes(k, "layout", rank_of(x), spatial_letters(n_spatial));
  Ref sizes = as_sizes(k, dims_of(input(k, 1)));

  if (sizes->n != n_spatial) refuse(k, "the size must have %d dimensions", n_spatial);

  const int n_taps = 1 << arg_choice(k, "method", "nearest_neighbor|linear|cubic");
  const DType out = arg_dtype(k, "out_dtype", dtype_of(x)), real = real_dtype(x);
  // Interpolation takes a stage for each axis, from the last, which leaves the others as long runs.
  for (int last = n_spatial, first = 0; last > 0; last = first) {
    first = n_taps > 1 ? last - 1 : 0;
    Ref own = list_slice(c, axes, first, last), inside = boolean(c, true);
    Stage s = stage(k, "resize", with_items(c, dims_of(x), own, list_slice(c, sizes, first, last)));
    Taps taps[3] = {{0}};
    EACH (axis, axes) {
      Ref at = s.at->kid[axis->i], size = sizes->kid[axis_at],
          extent = dim_at(input(k, 0), (int)axis->i);
      Ref position = source_position(k, axis_at, at, size, extent, real);
      if (resize_mode(k) == CROP && !first)
        inside = both(c, inside, EXPR(c, "0 <= $0 and $0 <= cast($1 - 1, $0)", position, extent));
      if (axis_at < first || axis_at >= last) continue;
      require(k, EXPR(c, "$0 > 0 or $1 == 0", extent, size), "cannot resize an empty image");
      const Taps own_taps =
          n_taps > 1 ? resize_taps(k, n_taps, position, extent)
                     : (Taps){1, .index = {nearest_index(k, position, at, size, extent)}};
      taps[axis_at - first] = tabled_taps(k, own_taps, LIST(c, at), LIST(c, size));
    }
    Ref value = interpolate(c, x, s.at, own, taps, n_taps > 1 ? real : dtype_of(x));
    x = yield(&s, first ? value
                        : choose(c, inside, cast(c, out, value),
                                 number(c, out, arg_float(k, "extrapolation_value"))));
  }
  return x;
}

static Ref lower_resize2d(Call *k) { return resize(k, 2); }
static Ref lower_resize3d(Call *k) { return resize(k, 3); }

enum { ZEROS, BORDER, REFLECTION };

// Brings a position (or an index, as a float) into the image, as the padding mode says.
static Ref fold_position(const Call *k, Ref position, Ref extent) {
  Ctx *c = k->c;
  const int padding = ARG_ENUM(
      k, "padding_mode", [ZEROS] = "zeros", [BORDER] = "border", [REFLECTION] = "reflection");
  if (padding == ZEROS) return position;
  Ref last = cast(c, position->dtype, EXPR(c, "$0 - 1", extent));
  if (padding == REFLECTION) {
    Ref margin = number(c, position->dtype, arg_int(k, "align_corners") ? 0 : 0.5);
    Ref span = EXPR(c, "max($0 + 2 * $1, 1)", last, margin);
    position = EXPR(c, "$1 - abs(($0 + $2) % (2 * $1) - $1) - $2", position, span, margin);
  }
  return EXPR(c, "max(min($0, $1), 0)", position, last);
}

// Where the grid's point `at` samples one axis. The indices need not lie in the image.
static Taps grid_taps(Call *k, Ref at, int coordinate, Ref extent, int n_taps) {
  Ctx *c = k->c;
  const DType real = real_dtype(input(k, 0));
  Ref unit = cast(c, real, load(c, input(k, 1), list_insert(c, at, 1, i64(c, coordinate))));
  Ref in = cast(c, real, extent);
  Ref position = arg_int(k, "align_corners") ? EXPR(c, "($0 + 1) / 2 * ($1 - 1)", unit, in)
                                             : EXPR(c, "(($0 + 1) * $1 - 1) / 2", unit, in);
  if (n_taps < 4) position = fold_position(k, position, extent);
  if (n_taps == 1) return (Taps){1, .index = {EXPR(c, "int64(round($0))", position)}};
  Taps taps = interpolation_taps(c, position, n_taps, -0.75);
  for (int i = 0; n_taps == 4 && i < n_taps; i++)
    taps.index[i] = cast(c, I64, fold_position(k, cast(c, real, taps.index[i]), extent));
  return taps;
}

static Ref lower_grid_sample(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0), grid = input(k, 1);
  const int n_spatial = rank_of(x) - 2;
  if (n_spatial != 2 && n_spatial != 3) refuse(k, "the data must have 4 or 5 dimensions");
  require_rank(k, grid, rank_of(x), "the grid");
  Ref axes = layout_axes(k, "layout", rank_of(x), spatial_letters(n_spatial));
  Ref batch = layout_axes(k, "layout", rank_of(x), "N"), points = list_drop(c, dims_of(grid), 1);
  require_equal(k, dim_at(grid, 0), dim_at(x, (int)batch->kid[0]->i), "the batch of the grid");
  require_equal(k, dim_at(grid, 1), i64(c, n_spatial), "the second dimension of the grid");
  const int n_taps = 1 << arg_choice(k, "method", "nearest|bilinear|bicubic");
  Stage result = stage(k, "grid_sample", with_items(c, dims_of(x), axes, list_drop(c, points, 0)));
  Ref point = list_pick(c, result.at, list_join(c, batch, axes));
  Taps taps[3] = {{0}};
  EACH (axis, axes) {
    Ref extent = dim_at(x, (int)axis->i);
    const Taps located = grid_taps(k, point, n_spatial - 1 - axis_at, extent, n_taps);
    Taps *t = &taps[axis_at];
    *t = tabled_taps(k, located, point, points);
    for (int i = 0; i < n_taps; i++) t->inside[i] = index_inside(c, t->index[i], extent);
  }
  return yield(&result,
               cast(c, dtype_of(x), interpolate(c, x, result.at, axes, taps, real_dtype(x))));
}

static Ref infer_grid_sample(Call *k) {
  if (ranks_known(k)) return NULL;
  return tensor_type_ranked(k->c, dtype_of(input(k, 0)), strchr(arg_str(k, "layout"), 'D') ? 5 : 4);
}

static Ref lower_affine_grid(Call *k) {
  Ctx *c = k->c;
  Ref theta = input(k, 0), sizes = as_sizes(k, dims_of(input(k, 1)));

  const int n = sizes->n;
  if (n != 2 && n != 3) refuse(k, "the size must have 2 or 3 dimensions");
  require_shape(k, dims_of(theta), LIST(c, dim_at(theta, 0), i64(c, n), i64(c, n + 1)),
                "the matrix");
  Stage s = stage(k, "affine_grid", list_join(c, LIST(c, dim_at(theta, 0), i64(c, n)), sizes));
  Ref value = load(c, theta, LIST(c, s.at->kid[0], s.at->kid[1], i64(c, n)));
  EACH (size, sizes) {
    Ref at = cast(c, value->dtype, s.at->kid[2 + size_at]), count = cast(c, value->dtype, size);
    Ref unit = arg_int(k, "align_corners") ? EXPR(c, "2 * $0 / max($1 - 1, 1) - 1", at, count)
                                           : EXPR(c, "(2 * $0 + 1) / $1 - 1", at, count);
    Ref factor = load(c, theta, LIST(c, s.at->kid[0], s.at->kid[1], i64(c, n - 1 - size_at)));
    value = add(c, value, mul(c, factor, unit));
  }
  return yield(&s, value);
}

#define RESIZE(corners, layout, rounding)                                                       \
  "data: tensor[layout], size: shape, roi: floats[" #corners "] = 0.0, layout: str = '" #layout \
  "', "                                                                                         \
  "method: str = 'linear', coordinate_transformation_mode: str = 'half_pixel', "                \
  "rounding_method: str = '" rounding                                                           \
  "', cubic_alpha: float = -0.75, cubic_exclude: int = 0, "                                     \
  "extrapolation_value: float = 0.0, out_dtype: dtype = None"

static const Op rows[] = {
    {"image.resize2d", RESIZE(4, NCHW, "round"), .lower = lower_resize2d,
     .expand = expand_split_layouts, .expands = splits_matter, .complete = complete_resize,
     .flags = MOVES, .order = BY_LAYOUT, .gradient = resize_gradient},
    {"image.resize3d", RESIZE(6, NCDHW, ""), .lower = lower_resize3d,
     .expand = expand_split_layouts, .expands = splits_matter, .complete = complete_resize,
     .flags = MOVES, .order = BY_LAYOUT, .gradient = resize_gradient},
    {"image.grid_sample",
     "data: numeric, grid: floating, method: str = 'bilinear', layout: str = 'NCHW', "
     "padding_mode: str = 'zeros', align_corners: bool = False",
     .lower = lower_grid_sample, .infer = infer_grid_sample, .flags = MOVES, .order = BY_LAYOUT},
    {"image.affine_grid", "data: floating[3], size: shape, align_corners: bool = True",
     .lower = lower_affine_grid, .complete = complete_size},
};
const OpTable image_ops = {rows, COUNT(rows)};
