// Decoding and selecting an object detector's boxes.
#include "ops/heap.h"
#include "ops/sort.h"

typedef struct {
  Ref low[2], high[2];
} Box;

// Four numbers from `first` on in a row of `data`: two opposite corners.
static Box load_box(Ctx *c, Ref data, Ref batch, Ref row, int64_t first) {
  Box box;
  for (int i = 0; i < 2; i++) {
    Ref a = load(c, data, LIST(c, batch, row, i64(c, first + i)));
    Ref b = load(c, data, LIST(c, batch, row, i64(c, first + i + 2)));
    box.low[i] = min_of(c, a, b);
    box.high[i] = max_of(c, a, b);
  }
  return box;
}

static Ref box_area(Code *code, Box box) {
  Ref sides[2];
  for (int i = 0; i < 2; i++)
    sides[i] = code_let(code, "side", sub(code->c, box.high[i], box.low[i]));
  for (int i = 0; i < 2; i++)
    sides[i] = code_let(code, "side", EXPR(code->c, "select($0 < 0, cast(0, $0), $0)", sides[i]));
  return code_let(code, "area", mul(code->c, sides[0], sides[1]));
}

static Box named_box(Code *code, Box box) {
  for (int i = 0; i < 2; i++) {
    box.low[i] = code_let(code, "low", box.low[i]);
    box.high[i] = code_let(code, "high", box.high[i]);
  }
  return box;
}

// Intersection over union, of named boxes. It is 0 if either holds NaN, since the union then does.
// Each step is a choice between named values, which the C compiler can make for many boxes at once.
static Ref overlap(Code *code, Box a, Box b) {
  Ctx *c = code->c;
  Box common;
  for (int i = 0; i < 2; i++) {
    common.low[i] = EXPR(c, "select($0 > $1, $0, $1)", a.low[i], b.low[i]);
    common.high[i] = EXPR(c, "select($0 < $1, $0, $1)", a.high[i], b.high[i]);
  }
  Ref shared = box_area(code, named_box(code, common)), first = box_area(code, a),
      second = box_area(code, b);
  Ref whole = code_let(code, "whole", EXPR(c, "first + second - shared", first, second, shared));
  Ref ratio = code_let(code, "ratio", arith(c, K_DIV, shared, whole));
  return code_let(code, "overlap", EXPR(c, "select($1 > 0, $0, cast(0, $0))", ratio, whole));
}

// The argument `name`, which says where `width` numbers are in each row of the data.
static Ref column(Call *k, const char *name, int width) {
  require(k,
          EXPR(k->c, "0 <= $0 and $0 <= $1 - $2", arg(k, name), dim_at(input(k, 0), 2),
               i64(k->c, width)),
          "%s is outside the rows of the data", name);
  return arg(k, name);
}

// The rows of the data that `chosen` names, and rows of -1 where it holds -1. `scores`, if given,
// replaces their scores.
static Ref chosen_rows(Call *k, Ref chosen, Ref scores) {
  Ctx *c = k->c;
  Stage s = stage(k, "rows", dims_of(input(k, 0)));
  const Ref *at = s.at->kid;
  Ref row = EXPR(c, "int64($0[$1, $2])", chosen, at[0], at[1]);
  Ref value = load(c, input(k, 0), with_kid(c, s.at, 1, row));
  if (scores)
    value = choose(c, arith(c, K_EQ, at[2], arg(k, "score_index")),
                   load(c, scores, LIST(c, at[0], row)), value);
  return yield(&s, EXPR(c, "$0 if $1 >= 0 else cast(-1, $0)", value, row));
}

static Ref lower_get_valid_counts(Call *k) {
  Ctx *c = k->c;
  Ref data = input(k, 0), boxes = list_drop(c, dims_of(data), 2);
  Ref counts = fill_stage(k, "counts", list_drop(c, boxes, 1), int_of(c, I32, 0));
  Ref chosen = fill_stage(k, "chosen", boxes, int_of(c, I32, -1));
  Stage s = stage(k, "valid", dims_of(counts));
  Code code = {.c = c};
  Ref batch = s.at->kid[0], count = load(c, counts, s.at), j = code_for(&code, boxes->kid[1]);
  Ref score_column = column(k, "score_index", 1),
      threshold = number(c, dtype_of(data), arg_float(k, "score_threshold"));
  code_if(&code, EXPR(c, "data[batch, j, score_column] > threshold", data, batch, j, score_column,
                      threshold));
  if (arg_int(k, "id_index") >= 0)
    code_if(&code, EXPR(c, "$0 >= 0", load(c, data, LIST(c, batch, j, column(k, "id_index", 1)))));
  code_set(&code, EXPR(c, "$0[$1, int64($2)]", chosen, batch, count), j);
  code_increment(&code, count);
  yield_code(&s, &code);
  return TUPLE(c, counts, chosen_rows(k, chosen, NULL), chosen);
}

// Opens a loop over the first `n` boxes in `order`, and gives the box.
static Ref for_ranked_box(Code *code, Ref order, Ref batch, Ref n, Ref *rank) {
  *rank = code_for(code, n);
  return code_let(code, "box", EXPR(code->c, "$0[$1, $2]", order, batch, *rank));
}

// Takes the best box left, again and again, and lowers the scores of those that it overlaps.
static Ref lower_non_max_suppression(Call *k) {
  Ctx *c = k->c;
  Ref data = input(k, 0), valid = input(k, 1), boxes = list_drop(c, dims_of(data), 2), rank = NULL;
  require_shape(k, dims_of(valid), list_drop(c, boxes, 1), "valid_count");
  require_shape(k, dims_of(input(k, 2)), boxes, "indices");
  const DType real = dtype_of(data);
  const double sigma = arg_float(k, "soft_nms_sigma");
  const bool soft = sigma > 0,
             packed = soft || arg_int(k, "return_indices") || arg_int(k, "invalid_to_bottom");
  const int64_t corners = column(k, "coord_start", 4)->i, most = arg_int(k, "max_output_size");
  Ref gone = lowest(c, real), least = number(c, real, soft ? arg_float(k, "score_threshold") : 0);

  Stage s = stage(k, "scores", boxes);
  Ref given = load(c, data, list_insert(c, s.at, 2, column(k, "score_index", 1)));
  Ref box = s.at->kid[1], image = s.at->kid[0];
  Ref scores = yield(&s, EXPR(c, "select(box < int64(valid[image]), given, gone)", box, valid,
                              image, given, gone));
  Ref n = arg_int(k, "top_k") > 0 ? min_of(c, boxes->kid[1], arg(k, "top_k")) : boxes->kid[1];
  Ref order = sorted_positions(k, scores, 1, true, n), left = copy_stage(k, scores);
  Ref final = copy_stage(k, scores), chosen = fill_stage(k, "chosen", boxes, i64(c, -1));
  Ref counts = fill_stage(k, "counts", with_kid(c, boxes, 1, i64(c, 1)), int_of(c, I32, 0));

  s = stage(k, "suppress", dims_of(valid));
  Code code = {.c = c};
  Ref batch = s.at->kid[0], count = EXPR(c, "$0[$1, 0]", counts, batch);
  Ref best = code_variable(&code, "best", i64(c, 0));
  code_while(&code, EXPR(c, "$0 >= 0 and int64($1) < $2", best, count,
                         most > 0 || (soft && !most) ? i64(c, most) : n));
  Ref top = code_variable(&code, "top", least);
  code_set(&code, best, i64(c, -1));
  Ref score = EXPR(c, "$0[$1, $2]", left, batch, for_ranked_box(&code, order, batch, n, &rank));
  code_if(&code, arith(c, K_GT, score, top));
  code_set(&code, top, score);
  code_set(&code, best, rank);
  code_end(&code);
  code_end(&code);

  code_if(&code, EXPR(c, "$0 >= 0", best));
  Ref winner = code_let(&code, "winner", EXPR(c, "$0[$1, $2]", order, batch, best));
  code_set(&code, load(c, chosen, LIST(c, batch, packed ? cast(c, I64, count) : best)), winner);
  code_set(&code, EXPR(c, "$0[$1, $2]", final, batch, winner), top);
  code_set(&code, EXPR(c, "$0[$1, $2]", left, batch, winner), gone);
  code_increment(&code, count);
  Ref rival = for_ranked_box(&code, order, batch, n, &rank);
  score = EXPR(c, "$0[$1, $2]", left, batch, rival);
  code_if(&code, arith(c, K_GT, score, least));
  if (arg_int(k, "id_index") >= 0 && !arg_int(k, "force_suppress")) {
    Ref id = column(k, "id_index", 1);
    code_if(&code, EXPR(c, "data[batch, winner, id] == data[batch, rival, id]", data, batch, winner,
                        rival, id));
  }
  const Box kept = named_box(&code, load_box(c, data, batch, winner, corners));
  Ref iou = overlap(&code, kept, named_box(&code, load_box(c, data, batch, rival, corners)));
  Ref decayed =
      soft ? EXPR(c, "$0 * exp($1 * ($2 * $2))", score, number(c, real, -0.5 / sigma), iou) : score;
  Ref limit = number(c, real, arg_float(k, "iou_threshold"));
  code_set(&code, score, EXPR(c, "select(iou >= limit, gone, decayed)", iou, limit, gone, decayed));
  yield_code(&s, &code);

  if (!arg_int(k, "return_indices")) return chosen_rows(k, chosen, final);
  s = stage(k, "indices", boxes);
  Ref indices = yield(&s, EXPR(c, "int32($0[$1, $2]) if $2 >= 0 else int32(-1)", input(k, 2),
                               s.at->kid[0], load(c, chosen, s.at)));
  return soft ? TUPLE(c, chosen_rows(k, chosen, final), indices, counts)
              : TUPLE(c, indices, counts);
}

static Ref load_only_element(Call *k, int position, DType dtype) {
  Ctx *c = k->c;
  Ref x = input(k, position);
  require(k, EXPR(c, "$0 == 1", product(c, dims_of(x))), "%s must be a single number",
          k->signature->params[position].name);
  return cast(c, dtype, load(c, x, list_repeat(c, i64(c, 0), rank_of(x))));
}

enum { BOXES_AT_ONCE = 8 };

// The box at `slot` in a buffer that holds each of the four coordinates in a row of its own.
static Box box_in_rows(Ctx *c, Ref rows, Ref point, Ref slot) {
  Box box;
  for (int i = 0; i < 4; i++)
    (i < 2 ? box.low : box.high)[i % 2] =
        load(c, rows, list_join(c, point, LIST(c, i64(c, i), slot)));
  return box;
}

// Whether `box` overlaps none of the first `count` in `rows` by more than `limit`.
static Ref is_clear_of(Code *code, Box box, Ref rows, Ref point, Ref count, Ref limit) {
  Ctx *c = code->c;
  Ref hits = code_variable(code, "hits", int_of(c, I32, 0));
  Ref done = code_variable(code, "done", i64(c, 0)), step = i64(c, BOXES_AT_ONCE);
  code_while(code, EXPR(c, "$0 < $1 and $2 == 0", done, count, hits));
  Ref slot = add(c, done, code_for(code, step));
  Ref iou = overlap(code, box, named_box(code, box_in_rows(c, rows, point, slot)));
  code_set(code, hits, EXPR(c, "$0 + int32($1 > $2)", hits, iou, limit));
  code_end(code);
  code_set(code, done, add(c, done, step));
  code_end(code);
  return EXPR(c, "$0 == 0", hits);
}

// ONNX's NonMaxSuppression within each class, of at most `room` boxes. Gives their number, and
// lists them in `*order`. The boxes that pass the score threshold come off a heap, so those that
// are never reached are not sorted.
static Ref keep_per_class(Call *k, Ref room, Ref *order) {
  Ctx *c = k->c;
  Ref boxes = input(k, 0), scores = input(k, 1), classes = list_drop(c, dims_of(scores), 2);
  Ref counts = fill_stage(k, "kept", classes, i64(c, 0));
  Ref rows =
      temporary(k, "corners", dtype_of(boxes),
                list_join(c, classes, LIST(c, i64(c, 4), add(c, room, i64(c, BOXES_AT_ONCE)))));
  *order = temporary(k, "chosen", I64, list_insert(c, classes, 2, room));
  Heap heap = {scores, .axis = 2, .descending = true, .first_on_top = true};
  Stage s = heap_stage(k, "suppress", &heap, dims_of(scores));
  Code code = {.c = c};
  Ref most = code_let(&code, "most", min_of(c, load_only_element(k, 2, I64), room));
  Ref limit = code_let(&code, "limit", load_only_element(k, 3, dtype_of(boxes)));
  Ref least = code_let(&code, "least", load_only_element(k, 4, dtype_of(scores)));
  Ref size = code_variable(&code, "size", i64(c, 0)), j = code_for(&code, dim_at(scores, 2));
  code_if(&code, arith(c, K_GT, key_at(c, &heap, j), least));
  put_item(&code, &heap, size, item_at(&code, &heap, j));
  code_increment(&code, size);
  code_end(&code);
  code_end(&code);
  make_heap(&code, &heap, code_let(&code, "candidates", size));

  Ref count = load(c, counts, s.at);
  code_while(&code, EXPR(c, "size > 0 and count < most", size, count, most));
  Ref best = pop_top(&code, &heap, size).position, kept = code_let(&code, "kept", count);
  code_set(&code, size, sub(c, size, i64(c, 1)));
  const Box box = named_box(&code, load_box(c, boxes, s.at->kid[0], best, 0));
  code_if(&code, is_clear_of(&code, box, rows, s.at, kept, limit));
  code_set(&code, load(c, *order, list_insert(c, s.at, 2, kept)), best);
  code_increment(&code, count);
  // Copies of the last box fill up its group.
  const Box place =
      box_in_rows(c, rows, s.at, add(c, kept, code_for(&code, i64(c, BOXES_AT_ONCE))));
  for (int i = 0; i < 2; i++) {
    code_set(&code, place.low[i], box.low[i]);
    code_set(&code, place.high[i], box.high[i]);
  }
  yield_code(&s, &code);
  return counts;
}

// The results have room for every box, or for `room` in each class; the rows beyond their count
// are 0.
static Ref lower_all_class_nms(Call *k) {
  Ctx *c = k->c;
  Ref scores = input(k, 1), zero = i64(c, 0), order = NULL;
  const Ref *dims = dims_of(scores)->kid;
  const bool per_batch =
      has_arg(k, "output_format") && arg_choice(k, "output_format", "onnx|tensorflow");
  require_shape(k, dims_of(input(k, 0)), LIST(c, dims[0], dims[2], i64(c, 4)), "boxes");
  Ref each = has_arg(k, "room") ? as_sizes(k, LIST(c, arg(k, "room")))->kid[0] : dims[2];
  Ref kept = keep_per_class(k, each, &order);
  Ref room =
      per_batch ? LIST(c, dims[0], mul(c, dims[1], each)) : LIST(c, product(c, dims_of(order)));
  Ref indices = fill_stage(k, "indices", list_append(c, room, i64(c, per_batch ? 2 : 3)), zero);
  Ref values = per_batch ? fill_stage(k, "scores", room, number(c, dtype_of(scores), 0)) : NULL;
  Ref counts = fill_stage(k, "counts", LIST(c, per_batch ? dims[0] : i64(c, 1)), zero);
  Stage s = stage(k, "collect", empty_list(c));
  Code code = {.c = c};
  Ref at = code_grid(&code, dims_of(kept));
  Ref n = code_let(&code, "n", load(c, kept, at)), j = code_for(&code, n);
  Ref point = list_insert(c, at, 2, load(c, order, list_insert(c, at, 2, j)));
  Ref count = load(c, counts, LIST(c, per_batch ? at->kid[0] : zero));
  Ref row = per_batch ? LIST(c, at->kid[0], count) : LIST(c, count);
  EACH (index, list_slice(c, point, per_batch, 3))
    code_set(&code, load(c, indices, list_append(c, row, i64(c, index_at))), index);
  if (values) code_set(&code, load(c, values, row), load(c, scores, point));
  code_increment(&code, count);
  yield_code(&s, &code);
  return values ? TUPLE(c, indices, values, counts) : TUPLE(c, indices, counts);
}

// Anchors are (left, top, right, bottom), offsets (x, y, width, height), and the result is (top,
// left, bottom, right).
static Ref lower_decode_boxes(Call *k) {
  Ctx *c = k->c;
  Ref offsets = input(k, 0), anchors = input(k, 1), n = dim_at(anchors, 1), factors[4];
  require_same_dtype(k, offsets, anchors);
  require_shape(k, dims_of(anchors), LIST(c, i64(c, 1), n, i64(c, 4)), "anchor");
  require_equal(k, dim_at(offsets, 1), mul(c, n, i64(c, 4)), "the length of loc_pred");
  EACH (v, arg(k, "variances")) factors[v_at] = number(c, dtype_of(offsets), number_of(v));
  Stage s = stage(k, "boxes", LIST(c, dim_at(offsets, 0), n, i64(c, 4)));
  const Ref *at = s.at->kid;
  Ref axis = EXPR(c, "1 - $0 % 2", at[2]), first = EXPR(c, "$0 * 4 + $1", at[1], axis);
  Ref low = EXPR(c, "$0[0, $1, $2]", anchors, at[1], axis),
      high = EXPR(c, "$0[0, $1, $2 + 2]", anchors, at[1], axis);
  Ref batch = at[0], shift_scale = EXPR(c, "select($0 == 0, $1, $2)", axis, factors[0], factors[1]);
  Ref size_scale = EXPR(c, "select($0 == 0, $1, $2)", axis, factors[2], factors[3]);
  Ref shift = EXPR(c, "offsets[batch, first] * shift_scale", offsets, batch, first, shift_scale);
  Ref half = EXPR(c, "0.5 * exp(offsets[batch, first + 2] * size_scale)", offsets, batch, first,
                  size_scale);
  Ref corner = at[2];
  Ref edge =
      EXPR(c, "(low + high) * 0.5 + (high - low) * (shift + select(corner < 2, -half, half))", low,
           high, shift, half, corner);
  return yield(&s, arg_int(k, "clip") ? EXPR(c, "min(max($0, 0), 1)", edge) : edge);
}

static Ref expand_multibox(Call *k) {
  Ctx *c = k->c;
  Builder *b = k->b;
  Ref scores = input(k, 0), zero = scalar_constant(c, dtype_of(scores), 0);
  require_same_dtype(k, scores, input(k, 1));
  require_equal(k, dim_at(input(k, 1), 0), dim_at(scores, 0), "the batch of loc_pred");
  require_equal(k, dim_at(input(k, 2), 1), dim_at(scores, 2), "the number of anchors");
  Ref boxes =
      OP(b, "relaxc.decode_boxes", input(k, 1), input(k, 2), arg(k, "clip"), arg(k, "variances"));
  if (arg_int(k, "apply_softmax")) scores = OP(b, "nn.softmax", scores, i64(c, 1));
  Ref low = OP(b, "less", scores, scalar_constant(c, dtype_of(scores), arg_float(k, "threshold")));
  if (!arg_int(k, "keep_background")) {
    Ref first = OP(b, "eye", dim_at(scores, 1), i64(c, 1), i64(c, 0), dtype_node(c, BOOL));
    low = OP(b, "logical_or", low, first);
  }
  return TUPLE(c, boxes, OP(b, "where", low, zero, scores));
}

static const Op rows[] = {
    {"vision.get_valid_counts",
     "data: floating[3], score_threshold: float = 0.0, id_index: int = 0, score_index: int = 1",
     .lower = lower_get_valid_counts},
    {"vision.non_max_suppression",
     "data: floating[3], valid_count: integer[1], indices: integer[2], max_output_size: int = -1, "
     "iou_threshold: float = 0.5, force_suppress: bool = False, top_k: int = -1, "
     "coord_start: int = 2, score_index: int = 1, id_index: int = 0, return_indices: bool = True, "
     "invalid_to_bottom: bool = False, soft_nms_sigma: float = 0.0, score_threshold: float = 0.0",
     .lower = lower_non_max_suppression},
    {"vision.all_class_non_max_suppression",
     "boxes: floating[3], scores: floating[3], max_output_boxes_per_class: integer, "
     "iou_threshold: floating, score_threshold: floating, output_format: str = 'onnx'",
     .lower = lower_all_class_nms},
    {"relaxc.suppress_boxes",
     "boxes: floating[3], scores: floating[3], max_output_boxes_per_class: integer, "
     "iou_threshold: floating, score_threshold: floating, room: prim",
     .lower = lower_all_class_nms},
    {"vision.multibox_transform_loc",
     "cls_pred: floating[3], loc_pred: floating[2], anchor: floating[3], clip: bool = False, "
     "threshold: float = 0.0, variances: floats[4] = 1.0, keep_background: bool = True, "
     "apply_softmax: bool = True",
     .expand = expand_multibox},
    {"relaxc.decode_boxes",
     "loc_pred: floating[2], anchor: floating[3], clip: bool, variances: floats[4]",
     .lower = lower_decode_boxes},
};
const OpTable detection_ops = {rows, COUNT(rows)};
