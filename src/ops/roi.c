// Pooling regions of interest. Each row of `rois` is (image, left, top, right, bottom).
// The channels are the innermost loop, so that each sample is located once for all of them.
#include "ops/code.h"
#include "ops/image.h"

typedef struct {
  Stage stage;
  Code code;
  Ref result, axes;
  Ref channel, channels;  // a stand-in for that loop's variable, and its extent
  Ref total;              // the result's element
  Ref point;              // of the data, but for the spatial axes
  Ref start[2], end[2];   // of the region, in pixels
} Region;

static Region open_region(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0), rois = input(k, 1), sizes = small_arg(k, "pooled_size");
  require_equal(k, dim_at(rois, 1), i64(c, 5), "the length of a row of rois");
  if (sizes->kid[0]->i < 1 || sizes->kid[1]->i < 1) refuse(k, "pooled_size must be positive");
  Region r = {.code = {.c = c}, .axes = layout_axes(k, "layout", 4, "HW")};
  const int batch = (int)layout_axes(k, "layout", 4, "N")->kid[0]->i;
  Ref shape = with_items(c, with_kid(c, dims_of(x), batch, dim_at(rois, 0)), r.axes, sizes);
  r.result = temporary(k, "pooled", dtype_of(x), shape);
  const int channel = (int)layout_axes(k, "layout", 4, "C")->kid[0]->i;
  r.stage = stage(k, "roi", with_kid(c, shape, channel, i64(c, 1)));
  r.channel = new_sym(c, "channel", I64);
  r.channels = shape->kid[channel];
  r.total = load(c, r.result, with_kid(c, r.stage.at, channel, r.channel));
  Ref row = r.stage.at->kid[batch], scale = number(c, dtype_of(x), arg_float(k, "spatial_scale"));
  Ref image = data_index(&r.stage, EXPR(c, "int64($0[$1, 0])", rois, row), dim_at(x, batch));
  r.point = with_kid(c, r.total->kid[LOAD_INDICES], batch, code_let(&r.code, "image", image));
  for (int i = 0; i < 2; i++) {
    Ref start_column = i64(c, 2 - i);
    r.start[i] =
        EXPR(c, "cast(rois[row, start_column], scale) * scale", rois, row, start_column, scale);
    Ref end_column = i64(c, 4 - i);
    r.end[i] = EXPR(c, "cast(rois[row, end_column], scale) * scale", rois, row, end_column, scale);
  }
  return r;
}

static void set_each_channel(Region *r, Ref value) {
  Ctx *c = r->code.c;
  Ref sides =
      substitute_one(c, LIST(c, r->total, value), r->channel, code_for(&r->code, r->channels));
  code_set(&r->code, sides->kid[0], sides->kid[1]);
  code_end(&r->code);
}

// Opens the loops over the samples of one bin; a bin without any is 0.
static Ref open_samples(Region *r, Kind combiner, Ref extents) {
  Ctx *c = r->code.c;
  const DType dtype = dtype_of(r->result);
  Ref empty = EXPR(c, "$0 <= 0 or $1 <= 0", extents->kid[0], extents->kid[1]);
  set_each_channel(r, choose(c, empty, number(c, dtype, 0), identity_of(c, combiner, dtype)));
  return code_grid(&r->code, extents);
}

static Ref close_samples(Region *r, Kind combiner, Ref value) {
  set_each_channel(r, arith(r->code.c, combiner, r->total, value));
  yield_code(&r->stage, &r->code);
  return r->result;
}

// ONNX's maximum is over the four weighted pixels around each sample, not over their sum.
static Ref greatest_term(Ctx *c, Ref x, const Region *r, const Taps *taps) {
  Ref greatest = lowest(c, dtype_of(x));
  for (int corner = 0; corner < 4; corner++) {
    const int i = corner / 2, j = corner % 2;
    Ref at = with_items(c, r->point, r->axes, LIST(c, taps[0].index[i], taps[1].index[j]));
    Ref row_weight = taps[0].weight[i], column_weight = taps[1].weight[j], value = load(c, x, at);
    greatest = EXPR(c, "max(greatest, row_weight * column_weight * value)", greatest, row_weight,
                    column_weight, value);
  }
  return greatest;
}

static Ref lower_roi_align(Call *k) {
  enum { MAX_SAMPLES = 1 << 14 };  // along a bin: more means a wild box, and a run without end
  Ctx *c = k->c;
  Ref x = input(k, 0), bins[2], counts[2], inside = boolean(c, true);
  enum { AVERAGE, GREATEST, GREATEST_TERM };
  const int mode =
      ARG_ENUM(k, "mode", [AVERAGE] = "avg", [GREATEST] = "max", [GREATEST_TERM] = "max_term");
  const Kind combiner = mode == AVERAGE ? K_ADD : K_MAX;
  if (arg_int(k, "sample_ratio") >= MAX_SAMPLES)
    refuse(k, "sample_ratio must be below %d", MAX_SAMPLES);
  Region r = open_region(k);
  for (int i = 0; i < 2; i++) {
    Ref length = sub(c, r.end[i], r.start[i]);
    if (!arg_int(k, "aligned")) length = EXPR(c, "max($0, 1)", length);
    bins[i] = code_let(&r.code, "bin",
                       EXPR(c, "$0 / cast($1, $0)", length, arg(k, "pooled_size")->kid[i]));
    counts[i] = arg_int(k, "sample_ratio") > 0
                    ? arg(k, "sample_ratio")
                    : code_let(&r.code, "samples",
                               EXPR(c, "checked_index(max(int64(ceil($0)), 0), $1)", bins[i],
                                    i64(c, MAX_SAMPLES)));
  }
  Ref samples = open_samples(&r, combiner, list(c, 2, counts));
  Taps taps[2];
  EACH (axis, r.axes) {
    Ref extent = dim_at(x, (int)axis->i);
    require(k, EXPR(c, "$0 > 0", extent), "the image must not be empty");
    Ref start = r.start[axis_at], bin = bins[axis_at], cell = r.point->kid[axis->i],
        sample = samples->kid[axis_at], count = counts[axis_at];
    Ref position = EXPR(
        c, "start + bin * (cast(cell, start) + (cast(sample, start) + 0.5) / cast(count, start))",
        start, bin, cell, sample, count);
    position = code_let(&r.code, "position", position);
    inside = both(c, inside, EXPR(c, "$0 >= -1 and $0 <= cast($1, $0)", position, extent));
    position = EXPR(c, "max(min($0, cast($1 - 1, $0)), 0)", position, extent);
    taps[axis_at] = interpolation_taps(c, position, 2, 0);
    for (int i = 0; i < 2; i++) {
      taps[axis_at].index[i] =
          code_let(&r.code, "index", clamp_index(c, taps[axis_at].index[i], extent));
      taps[axis_at].weight[i] = code_let(&r.code, "weight", taps[axis_at].weight[i]);
    }
  }
  Ref value = mode == GREATEST_TERM ? greatest_term(c, x, &r, taps)
                                    : interpolate(c, x, r.point, r.axes, taps, dtype_of(x));
  // A sample outside the image is 0.
  inside = code_let(&r.code, "inside", inside);
  if (combiner == K_ADD) {
    value = mul(
        c, value,
        code_let(&r.code, "share", EXPR(c, "1 / cast($1 * $2, $0)", value, counts[0], counts[1])));
  } else {
    code_if(&r.code, negate(c, inside));
    set_each_channel(&r, EXPR(c, "max($0, 0)", r.total));
    code_end(&r.code);
  }
  code_if(&r.code, inside);
  return close_samples(&r, combiner, value);
}

static Ref lower_roi_pool(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0), firsts[2], lengths[2];
  Region r = open_region(k);
  EACH (axis, r.axes) {
    Ref extent = dim_at(x, (int)axis->i), size = arg(k, "pooled_size")->kid[axis_at],
        at = r.point->kid[axis->i];
    Ref start = EXPR(c, "int64(int32(floor($0 + 0.5)))", r.start[axis_at]);
    Ref span = EXPR(c, "max(int64(int32(floor($0 + 0.5))) - $1 + 1, 1)", r.end[axis_at], start);
    Ref end = add(c, start, ceildiv(c, EXPR(c, "($0 + 1) * $1", at, span), size));
    firsts[axis_at] = code_let(&r.code, "first",
                               EXPR(c, "max(start + at * span // size, 0)", start, at, span, size));
    lengths[axis_at] = code_let(&r.code, "length",
                                EXPR(c, "max(min($0, $1) - $2, 0)", end, extent, firsts[axis_at]));
  }
  Ref steps = open_samples(&r, K_MAX, list(c, 2, lengths));
  Ref pixel = LIST(c, add(c, firsts[0], steps->kid[0]), add(c, firsts[1], steps->kid[1]));
  return close_samples(&r, K_MAX, load(c, x, with_items(c, r.point, r.axes, pixel)));
}

#define REGIONS "data: floating[4], rois: floating[2], pooled_size: ints[2], spatial_scale: float, "

static const Op rows[] = {
    {"vision.roi_align",
     REGIONS
     "sample_ratio: int = -1, aligned: bool = False, layout: str = 'NCHW', mode: str = 'avg'",
     .lower = lower_roi_align, .order = BY_LAYOUT},
    {"vision.roi_pool", REGIONS "layout: str = 'NCHW'", .lower = lower_roi_pool,
     .order = BY_LAYOUT},
};
const OpTable roi_ops = {rows, COUNT(rows)};
