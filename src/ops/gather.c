// Operators that read or write at indices which come from data.
#include "ops/gradient/gradient.h"
#include "ops/parallel.h"

static Ref lower_take(Call *k) {
  enum { FAST, RAISE, WRAP, CLIP, NAN_OUTSIDE };
  Ctx *c = k->c;
  Ref x = input(k, 0), indices = input(k, 1);
  const int mode = ARG_ENUM(k, "mode", [FAST] = "fast", [RAISE] = "raise", [WRAP] = "wrap",
                            [CLIP] = "clip", [NAN_OUTSIDE] = "nan");
  if (!has_arg(k, "axis")) require_rank(k, x, 1, "without an axis, the operand");
  if (has_trait(indices, SCALAR)) indices = fill_stage(k, "index", empty_list(c), indices);
  if (indices->kind != K_BUFFER || !is_integer(indices->dtype))
    WRONG_TYPE(k->c, refuse(k, "indices must be integers"));
  const int axis = has_arg(k, "axis") ? arg_axis(k, "axis") : 0, after = axis + rank_of(indices);
  Ref dims = dims_of(x), extent = dims->kid[axis];
  Stage s = stage(k, "take",
                  list_join(c, list_join(c, list_slice(c, dims, 0, axis), dims_of(indices)),
                            list_slice(c, dims, axis + 1, dims->n)));
  Ref index = cast(c, I64, load(c, indices, list_slice(c, s.at, axis, after)));
  Ref chosen = mode == NAN_OUTSIDE ? index
               : mode == WRAP      ? data_index(&s, floormod(c, index, extent), extent)
               : mode == CLIP
                   ? data_index(&s, EXPR(c, "max(min($0, $1 - 1), 0)", index, extent), extent)
                   : data_index(&s, index, extent);
  // Every row takes the same columns, which are checked once.
  if (axis > 0 && axis == dims->n - 1 && after > axis && mode != NAN_OUTSIDE) {
    Ref point = list_slice(c, s.at, axis, after);
    Stage columns = stage(k, "columns", dims_of(indices));
    chosen = load(c, yield(&columns, substitute_all(c, chosen, point, columns.at)), point);
  }
  Ref rest = list_join(c, list_slice(c, s.at, 0, axis), list_slice(c, s.at, after, s.at->n));
  Ref value = load(c, x, list_insert(c, rest, axis, chosen));
  if (mode == NAN_OUTSIDE) {
    if (!is_float(dtype_of(x))) refuse(k, "the mode 'nan' needs floating-point data");
    value = if_then_else(c, EXPR(c, "0 <= $0 and $0 < $1", index, extent), value,
                         number(c, dtype_of(x), NAN));
  }
  return yield(&s, value);
}

// The point `at` of `indices`, with its coordinate along `axis` replaced by the index found there.
static Ref element_point(const Stage *s, Ref x, Ref indices, Ref at, int axis) {
  Call *k = s->k;
  require_rank(k, indices, rank_of(x), "indices");
  EACH (dim, dims_of(indices))
    if (dim_at != axis)
      require(k, EXPR(k->c, "$0 <= $1", dim, dims_of(x)->kid[dim_at]),
              "indices is larger than the data in dimension %d", dim_at);
  return with_kid(k->c, at, axis, data_index(s, load(k->c, indices, at), dim_at(x, axis)));
}

static Ref lower_gather_elements(Call *k) {
  Ref x = input(k, 0), indices = input(k, 1);
  Stage s = stage(k, "gather", dims_of(indices));
  return yield(&s, load(k->c, x, element_point(&s, x, indices, s.at, arg_axis(k, "axis"))));
}

// How many coordinates each row of `indices` holds.
static int index_depth(const Call *k, Ref indices, int most) {
  if (rank_of(indices) < 1) refuse(k, "indices must have at least one dimension");
  Ref depth = last_of(dims_of(indices));
  if (depth->kind != K_INT || depth->i > most)
    refuse(k, "the last dimension of indices must be a constant of at most %d, not %s", most,
           show(k->c, depth));
  return (int)depth->i;
}

// The coordinates in the row `at` of `indices`, each checked against its extent.
static Ref index_row(const Stage *s, Ref indices, Ref at, Ref extents) {
  Ctx *c = s->k->c;
  Refs row = {0};
  EACH (extent, extents) {
    Ref index = load(c, indices, list_append(c, at, i64(c, extent_at)));
    PUSH(c, &row, data_index(s, index, extent));
  }
  return list_of(c, &row);
}

static Ref lower_gather_nd(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0), indices = input(k, 1), dims = dims_of(x);
  const int lead = rank_of(indices) - 1;
  if (arg_int(k, "batch_dims") < 0 || arg_int(k, "batch_dims") > MIN(lead, dims->n))
    refuse(k, "batch_dims must be less than the rank of indices, and not negative");
  const int batch = (int)arg_int(k, "batch_dims"),
            end = batch + index_depth(k, indices, dims->n - batch);
  require_shape(k, list_slice(c, dims_of(indices), 0, batch), list_slice(c, dims, 0, batch),
                "the batch of indices");
  Stage s =
      stage(k, "gather",
            list_join(c, list_drop(c, dims_of(indices), lead), list_slice(c, dims, end, dims->n)));
  Ref row = index_row(&s, indices, list_slice(c, s.at, 0, lead), list_slice(c, dims, batch, end));
  Ref at = list_join(c, list_slice(c, s.at, 0, batch), row);
  return yield(&s, load(c, x, list_join(c, at, list_slice(c, s.at, lead, s.at->n))));
}

static Ref infer_gather_nd(Call *k) {
  Ref dims = dims_of(input(k, 1));
  if (dims && (!dims->n || last_of(dims)->kind == K_INT)) return NULL;
  return tensor_type_ranked(k->c, dtype_of(input(k, 0)), -1);
}

// NumPy's `x[i, j, ...]`: gives the broadcast shape of the index tensors.
static Ref advanced_shape(Call *k, Ref x, Ref indices) {
  if (indices->n < 1 || indices->n > rank_of(x))
    refuse(k, "expected from 1 to %d index tensors, not %d", rank_of(x), indices->n);
  Ref shape = empty_list(k->c);
  EACH (index, indices) {
    if (!is_integer(dtype_of(index))) WRONG_TYPE(k->c, refuse(k, "indices must be integers"));
    shape = broadcast_shapes(k, shape, dims_of(index));
  }
  return shape;
}

static Ref advanced_point(const Stage *s, Ref x, Ref indices, Ref shape, Ref at) {
  Ctx *c = s->k->c;
  Refs point = {0};
  EACH (index, indices) {
    Ref value = load(c, index, broadcast_indices(c, dims_of(index), shape, at));
    PUSH(c, &point, data_index(s, value, dim_at(x, index_at)));
  }
  return list_of(c, &point);
}

static Ref lower_index_tensor(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0), indices = input(k, 1), shape = advanced_shape(k, x, indices);
  Stage s =
      stage(k, "index", list_join(c, shape, list_slice(c, dims_of(x), indices->n, rank_of(x))));
  Ref point = advanced_point(&s, x, indices, shape, list_slice(c, s.at, 0, shape->n));
  return yield(&s, load(c, x, list_join(c, point, list_slice(c, s.at, shape->n, s.at->n))));
}

// What data_index() needs to know of a scatter: the points that its own loops visit.
#define VISITING(points) (&(Stage){.k = k, .shape = (points)})

// A scatter visits in order the updates that may meet, so the last one wins on every target.
static void scatter(Stage *s, Code *code, Ref place, Ref update, Kind combiner) {
  require_same_dtype(s->k, input(s->k, 0), input(s->k, 2));
  if (combiner != K_NONE)
    update = arith(code->c, combiner_for(combiner, place->dtype), place, update);
  code_set(code, place, update);
  yield_code(s, code);
}

// The same for a GPU. Each point of `each` updates the slice of `result` that starts with `row`.
static Ref scatter_at_once(Stage each, Ref row, Ref result, Kind combiner) {
  Call *k = each.k;
  Ctx *c = k->c;
  Ref dims = dims_of(result), updates = input(k, 2);
  require_same_dtype(k, result, updates);
  const Stage inner = stage(k, "slice", list_slice(c, dims, row->n, dims->n));
  Ref at = broadcast_indices(c, dims_of(updates), list_join(c, each.shape, inner.shape),
                             list_join(c, each.at, inner.at));
  scatter_sorted(
      k, (Scatter){each, inner, ravel(c, list_slice(c, dims, 0, row->n), row),
                   load(c, result, list_join(c, row, inner.at)), load(c, updates, at), combiner});
  return result;
}

static Kind scatter_combiner(const Call *k) {
  static const Kind kinds[] = {K_NONE, K_ADD, K_MUL, K_MIN, K_MAX, K_ADD};
  return kinds[arg_choice(k, "reduction", "update|add|mul|min|max|mean")];
}

static Ref lower_scatter_elements(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0), indices = input(k, 1), updates = input(k, 2);
  const int axis = arg_axis(k, "axis");
  const bool mean = same(arg_str(k, "reduction"), "mean");
  require_rank(k, indices, rank_of(x), "indices");
  require_shape(k, dims_of(updates), dims_of(indices), "updates");
  Ref result = copy_stage(k, x);
  if (k->mod->for_gpu && !mean) {
    const Stage each = stage(k, "updates", dims_of(indices));
    return scatter_at_once(each, element_point(&each, x, indices, each.at, axis), result,
                           scatter_combiner(k));
  }
  Ref counts = mean ? fill_stage(k, "counts", dims_of(x), number(c, dtype_of(x), 1)) : NULL;
  Stage s = stage(k, "scatter", list_drop(c, dims_of(indices), axis));
  Code code = {.c = c};
  Ref at = list_insert(c, s.at, axis, code_for(&code, dim_at(indices, axis)));
  Ref point = element_point(VISITING(dims_of(indices)), x, indices, at, axis);
  if (mean) code_increment(&code, load(c, counts, point));
  scatter(&s, &code, load(c, result, point), load(c, updates, at), scatter_combiner(k));
  if (!mean) return result;
  s = stage(k, "mean", dims_of(x));
  return yield(&s, arith(c, K_DIV, load(c, result, s.at), load(c, counts, s.at)));
}

static Ref lower_scatter_nd(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0), indices = input(k, 1), updates = input(k, 2), dims = dims_of(x);
  const int depth = dims->n + rank_of(indices) - 1 - rank_of(updates);
  if (rank_of(indices) < 1 || depth < 0 || depth > dims->n)
    refuse(k, "the ranks of data, indices and updates do not agree");
  require_equal(k, last_of(dims_of(indices)), i64(c, depth),
                "the last dimension of indices and the number that updates leaves for it");
  arg_choice(k, "reduction", "update|add|mul|min|max");
  Ref lead = list_drop(c, dims_of(indices), rank_of(indices) - 1);
  Ref rest = list_slice(c, dims, depth, dims->n);
  require_shape(k, dims_of(updates), list_join(c, lead, rest), "updates");
  Ref result = copy_stage(k, x);
  if (k->mod->for_gpu) {
    const Stage each = stage(k, "updates", lead);
    return scatter_at_once(each, index_row(&each, indices, each.at, list_slice(c, dims, 0, depth)),
                           result, scatter_combiner(k));
  }
  Stage s = stage(k, "scatter", empty_list(c));
  Code code = {.c = c};
  Ref at = code_grid(&code, lead),
      row = index_row(VISITING(lead), indices, at, list_slice(c, dims, 0, depth));
  EACH (index, row) row = with_kid(c, row, index_at, code_let(&code, "index", index));
  Ref inner = code_grid(&code, rest);
  scatter(&s, &code, load(c, result, list_join(c, row, inner)),
          load(c, updates, list_join(c, at, inner)), scatter_combiner(k));
  return result;
}

static Ref lower_index_put(Call *k) {
  Ctx *c = k->c;
  Ref x = input(k, 0), indices = input(k, 1), values = input(k, 2);
  Ref shape = advanced_shape(k, x, indices);
  Ref full = list_join(c, shape, list_slice(c, dims_of(x), indices->n, rank_of(x)));
  require_shape(k, broadcast_shapes(k, full, dims_of(values)), full, "values");
  Ref result = copy_stage(k, x);
  const Kind combiner = arg_int(k, "accumulate") ? K_ADD : K_NONE;
  if (k->mod->for_gpu) {
    const Stage each = stage(k, "updates", shape);
    return scatter_at_once(each, advanced_point(&each, x, indices, shape, each.at), result,
                           combiner);
  }
  Stage s = stage(k, "index_put", empty_list(c));
  Code code = {.c = c};
  Ref at = code_grid(&code, full);
  Ref point = advanced_point(VISITING(full), x, indices, shape, list_slice(c, at, 0, shape->n));
  scatter(&s, &code, load(c, result, list_join(c, point, list_slice(c, at, shape->n, at->n))),
          load(c, values, broadcast_indices(c, dims_of(values), full, at)), combiner);
  return result;
}

static Ref lower_take_backward(Call *k) {
  Ctx *c = k->c;
  Ref grad = input(k, 0), x = input(k, 1), indices = input(k, 2);
  const bool flat = !has_arg(k, "axis");
  Ref dims = flat ? LIST(c, product(c, dims_of(x))) : dims_of(x);
  const int axis = flat ? 0 : wrap_axis(k, arg_int(k, "axis"), dims->n);
  Ref before = list_slice(c, dims, 0, axis), after = list_slice(c, dims, axis + 1, dims->n);
  require_same_dtype(k, grad, x);
  require_shape(k, dims_of(grad), list_join(c, list_join(c, before, dims_of(indices)), after),
                "output_grad");
  Ref result = fill_stage(k, "grad", dims, number(c, dtype_of(x), 0));
  Stage s = stage(k, "take_backward", list_drop(c, dims, axis));
  Code code = {.c = c};
  Ref at = code_grid(&code, dims_of(indices));
  Ref index = data_index(VISITING(dims_of(grad)), load(c, indices, at), dims->kid[axis]);
  Ref place = load(c, result, list_insert(c, s.at, axis, index));
  at = list_join(c, list_join(c, list_slice(c, s.at, 0, axis), at),
                 list_slice(c, s.at, axis, s.at->n));
  code_set(&code, place, add(c, place, load(c, grad, at)));
  yield_code(&s, &code);
  return flat ? reshape_stage(k, result, dims_of(x)) : result;
}

// TVM prints a mode that its gradient neither takes nor uses.
static void complete_take_backward(Call *k) { set_arg(k, "mode", NONE); }

static Ref infer_take_backward(Call *k) {
  return ranks_known(k) ? NULL : type_of(k->c, input(k, 1));
}

static const Op rows[] = {
    {"take", "x: tensor, indices: value, axis: axis = None, mode: str = 'fast'",
     .lower = lower_take, .flags = MOVES, .gradient = take_gradient},
    {"gather_elements", "data: tensor, indices: integer, axis: axis = 0",
     .lower = lower_gather_elements, .flags = MOVES, .order = INDEXED,
     .gradient = gather_elements_gradient},
    {"gather_nd", "data: tensor, indices: integer, batch_dims: int = 0", .lower = lower_gather_nd,
     .infer = infer_gather_nd, .flags = MOVES, .gradient = picked_gradient},
    {"index_tensor", "data: tensor, indices: tensors", .lower = lower_index_tensor, .flags = MOVES,
     .gradient = picked_gradient},
    {"scatter_elements",
     "data: tensor, indices: integer, updates: tensor, axis: axis = 0, reduction: str = 'update'",
     .lower = lower_scatter_elements, .infer = checked_type_of_first, .order = INDEXED,
     .gradient = scatter_elements_gradient},
    {"scatter_nd", "data: tensor, indices: integer, updates: tensor, reduction: str = 'update'",
     .lower = lower_scatter_nd, .infer = checked_type_of_first, .gradient = scatter_nd_gradient},
    {"index_put", "data: tensor, indices: tensors, values: tensor, accumulate: bool = False",
     .lower = lower_index_put, .infer = checked_type_of_first, .gradient = index_put_gradient},
    {"grad.take_backward",
     "output_grad: numeric, x: numeric, indices: integer, axis: int = None, mode: value = None",
     .lower = lower_take_backward, .infer = infer_take_backward,
     .complete = complete_take_backward},
};
const OpTable gather_ops = {rows, COUNT(rows)};
