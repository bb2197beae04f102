// Reductions and scans.
#include "ops/gradient/gradient.h"
#include "ops/parallel.h"

static Stage over_axes(Call *k, const char *name, Ref axes, Ref *source) {
  return reduction_stage(k, name, dims_of(input(k, 0)), axes, arg_int(k, "keepdims"), source);
}

static Ref combine(Call *k, Kind combiner, Ref axes, DType dtype) {
  Ref at = NULL;
  Stage s = over_axes(k, k->op->name, axes, &at);
  return reduce(&s, combiner_for(combiner, dtype), cast(k->c, dtype, load(k->c, input(k, 0), at)));
}

static Ref plain(Call *k, Kind combiner) {
  return combine(k, combiner, arg_axes(k, "axis"), dtype_of(input(k, 0)));
}

static Ref lower_sum(Call *k) { return plain(k, K_ADD); }
static Ref lower_prod(Call *k) { return plain(k, K_MUL); }
static Ref lower_min(Call *k) { return plain(k, K_MIN); }
static Ref lower_max(Call *k) { return plain(k, K_MAX); }

// An earlier reduction's result, at the point that this stage computes.
static Ref load_partial(const Stage *s, Ref partial) { return load(s->k->c, partial, s->at); }

static Ref average(Call *k, Ref total, bool root) {
  Ctx *c = k->c;
  Ref x = input(k, 0), count = product(c, list_pick(c, dims_of(x), arg_axes(k, "axis")));
  Stage s = stage(k, "divide", dims_of(total));
  Ref mean = arith(c, K_DIV, load_partial(&s, total), cast(c, dtype_of(total), count));
  return yield(&s, cast(c, dtype_of(x), root ? INTRIN(c, I_SQRT, mean) : mean));
}

// Integers are summed in 64 bits.
static DType sum_dtype(DType t) { return is_float(t) ? t : is_signed(t) ? I64 : U64; }

static Ref lower_mean(Call *k) {
  return average(k, combine(k, K_ADD, arg_axes(k, "axis"), sum_dtype(dtype_of(input(k, 0)))),
                 false);
}

static Ref spread(Call *k, bool root) {
  Ctx *c = k->c;
  Ref mean = lower_mean(k), at = NULL;
  Stage s = over_axes(k, "squares", arg_axes(k, "axis"), &at);
  const DType real = is_float(dtype_of(mean)) ? dtype_of(mean) : F64;
  Ref away = sub(c, cast(c, real, load(c, input(k, 0), at)), cast(c, real, load_partial(&s, mean)));
  return average(k, reduce(&s, K_ADD, mul(c, away, away)), root);
}

static Ref lower_variance(Call *k) { return spread(k, false); }
static Ref lower_std(Call *k) { return spread(k, true); }

// The first position of the extreme value; a NaN counts as the extreme.
static Ref position_of(Call *k, Kind combiner) {
  Ctx *c = k->c;
  Ref x = input(k, 0), at = NULL;
  Ref axes = has_arg(k, "axis") ? INTS(c, arg_axis(k, "axis")) : all_axes(c, rank_of(x));
  Ref extents = list_pick(c, dims_of(x), axes), count = product(c, extents);
  require(k, EXPR(c, "$0 > 0", count), "the axis must not be empty");
  Ref best = combine(k, combiner, axes, dtype_of(x));
  Stage s = over_axes(k, "position", axes, &at);
  Ref value = load(c, x, at), found = arith(c, K_EQ, value, load_partial(&s, best));
  if (is_float(value->dtype)) found = either(c, found, INTRIN(c, I_ISNAN, value));
  // Twice as many words fit in a vector.
  const DType narrow = count->kind == K_INT && count->i <= INT32_MAX ? I32 : I64;
  Ref position = cast(c, narrow, ravel(c, extents, list_pick(c, at, axes)));
  Ref first = reduce(&s, K_MIN, choose(c, found, position, cast(c, narrow, count)));
  s = stage(k, "widened", dims_of(first));
  return yield(&s, cast(c, I64, load_partial(&s, first)));
}

static Ref lower_argmax(Call *k) { return position_of(k, K_MAX); }
static Ref lower_argmin(Call *k) { return position_of(k, K_MIN); }

static Ref scan(Call *k, Kind combiner) {
  Ctx *c = k->c;
  Ref x = input(k, 0);
  const DType out = arg_dtype(k, "dtype", dtype_of(x)), work = is_narrow_float(out) ? F32 : out;
  if (!has_arg(k, "axis")) x = flat_stage(k, x);
  const int axis = has_arg(k, "axis") ? arg_axis(k, "axis") : 0;
  const bool exclusive = has_arg(k, "exclusive") && arg_int(k, "exclusive");
  combiner = combiner_for(combiner, work);
  Ref result = temporary(k, k->op->name, out, dims_of(x));
  if (k->mod->for_gpu) return scan_in_parts(k, x, result, axis, combiner, work, exclusive), result;
  // Lines that lie side by side advance together, each with a total of its own.
  Ref dims = dims_of(x), start = identity_of(c, combiner, work);
  const bool together = axis < dims->n - 1 && !is_int(last_of(dims), 1);
  Ref totals = together ? fill_stage(k, "totals", list_drop(c, dims, axis), start) : NULL;
  Stage s = stage(k, k->op->name, list_drop(c, list_slice(c, dims, 0, dims->n - together), axis));
  Code code = {.c = c};
  Ref total = together ? NULL : code_variable(&code, "total", start);
  Ref step = code_for(&code, dims->kid[axis]);
  for (int turn = 0; turn < 2; turn++) {
    Ref line = together ? list_append(c, s.at, code_for(&code, last_of(dims))) : s.at;
    Ref at = list_insert(c, line, axis, step);
    if (together) total = load(c, totals, line);
    if (turn == exclusive)
      code_set(&code, total, arith(c, combiner, total, cast(c, work, load(c, x, at))));
    else
      code_set(&code, load(c, result, at), total);
    if (together) code_end(&code);
  }
  yield_code(&s, &code);
  return result;
}

static Ref lower_cumsum(Call *k) { return scan(k, K_ADD); }
static Ref lower_cumprod(Call *k) { return scan(k, K_MUL); }

#define OVER_AXES ", axis: axes = None, keepdims: bool = False"
#define OVER_AXIS "x: tensor, axis: axis = None, keepdims: bool = False"
#define ALONG_AXIS \
  "data: tensor, axis: axis = None, dtype: dtype = None, exclusive: bool | None = False"

static const Op rows[] = {
    {"sum", "x: tensor" OVER_AXES, .lower = lower_sum, .order = DROPS_AXES,
     .gradient = sum_gradient},
    {"prod", "x: tensor" OVER_AXES, .lower = lower_prod, .order = DROPS_AXES,
     .gradient = prod_gradient},
    {"min", "x: tensor" OVER_AXES, .lower = lower_min, .order = DROPS_AXES,
     .gradient = extreme_gradient},
    {"max", "x: tensor" OVER_AXES, .lower = lower_max, .order = DROPS_AXES,
     .gradient = extreme_gradient},
    {"mean", "x: numeric" OVER_AXES, .lower = lower_mean, .order = DROPS_AXES,
     .gradient = mean_gradient},
    {"variance", "x: numeric" OVER_AXES, .lower = lower_variance, .order = DROPS_AXES,
     .gradient = variance_gradient},
    {"std", "x: numeric" OVER_AXES, .lower = lower_std, .order = DROPS_AXES,
     .gradient = std_gradient},
    {"argmax", OVER_AXIS, .lower = lower_argmax},
    {"argmin", OVER_AXIS, .lower = lower_argmin},
    {"cumsum", ALONG_AXIS, .lower = lower_cumsum, .flags = MOVES, .gradient = cumsum_gradient},
    {"cumprod", ALONG_AXIS, .lower = lower_cumprod, .flags = MOVES},
};
const OpTable reduction_ops = {rows, COUNT(rows)};
