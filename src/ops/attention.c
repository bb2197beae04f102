// Attention, as matrix products around a softmax.
#include "ops/code.h"

// Which of the sequences that begin at `starts` holds `position`: gives a buffer over positions.
static Ref sequence_numbers(Call *k, Ref starts, Ref length) {
  Ctx *c = k->c;
  require(k, EXPR(c, "$0 >= 2", dim_at(starts, 0)), "seqstart must hold at least two positions");
  Stage s = stage(k, "sequence", LIST(c, length));
  Ref j = reduce_axis(&s, EXPR(c, "$0 - 2", dim_at(starts, 0)));
  return reduce(&s, K_ADD, EXPR(c, "int64(int64($0[$1 + 1]) <= $2)", starts, j, s.at->kid[0]));
}

// 0 where a query may see a key, and minus infinity elsewhere.
static Ref lower_attention_mask(Call *k) {
  Ctx *c = k->c;
  Ref shape = dims_of(input(k, 0)), sequences[2] = {0}, at[2], length[2], seen = boolean(c, true);
  require_rank(k, input(k, 0), 2, "the shape");
  const bool packed = has_arg(k, "seqstart_q") && has_arg(k, "seqstart_k");
  for (int i = 0; i < 2 && packed; i++)
    sequences[i] = sequence_numbers(k, input(k, i + 1), shape->kid[i]);
  Stage s = stage(k, "mask", shape);
  for (int i = 0; i < 2; i++) {
    at[i] = s.at->kid[i];
    length[i] = shape->kid[i];
    if (!packed) continue;
    sequences[i] = load(c, sequences[i], LIST(c, at[i]));
    at[i] = EXPR(c, "$0 - int64($1[$2])", at[i], input(k, i + 1), sequences[i]);
    length[i] = EXPR(c, "int64($0[$1 + 1]) - int64($0[$1])", input(k, i + 1), sequences[i]);
  }
  if (packed) seen = arith(c, K_EQ, sequences[0], sequences[1]);
  Ref newest = at[0];
  if (has_arg(k, "causal_mask")) {
    if (arg_choice(k, "causal_mask", "TopLeft|BottomRight"))
      newest = EXPR(c, "$0 + max($1 - $2, $2 - $1)", newest, length[0], length[1]);
    seen = both(c, seen, arith(c, K_LE, at[1], newest));
  }
  if (has_arg(k, "window_size"))
    seen = both(c, seen, EXPR(c, "$0 - $1 < $2", newest, at[1], arg(k, "window_size")));
  const DType dtype = arg_dtype(k, "dtype", F32);
  return yield(&s, choose(c, seen, number(c, dtype, 0), lowest(c, dtype)));
}

// Operands are (batch, sequence, head, feature). Heads of the query may share one of key and value.
static Ref expand_attention(Call *k) {
  Ctx *c = k->c;
  Builder *b = k->b;
  Ref q = input(k, 0), key = input(k, 1), v = input(k, 2), heads = dim_at(q, 2);
  require_same_dtype(k, q, key);
  require_same_dtype(k, q, v);
  q = emit_widened(b, q);
  key = emit_widened(b, key);
  v = emit_widened(b, v);
  const DType dtype = dtype_of(q);
  require_shape(k, dims_of(key),
                with_items(c, dims_of(key), INTS(c, 0, 3), LIST(c, dim_at(q, 0), dim_at(q, 3))),
                "the key");
  require_shape(k, dims_of(v), with_kid(c, dims_of(key), 3, dim_at(v, 3)), "the value");
  Ref lengths = LIST(c, dim_at(q, 1), dim_at(key, 1));
  Ref sharing = is_int(dim_at(key, 2), 0) ? NULL : divide_exactly(c, heads, dim_at(key, 2));
  if (!sharing || sharing->kind != K_INT) {
    require_equal(k, dim_at(key, 2), heads, "the number of heads");
  } else if (sharing->i > 1) {
    key = OP(b, "repeat", key, sharing, i64(c, 2));
    v = OP(b, "repeat", v, sharing, i64(c, 2));
  }
  Ref depth = dim_at(q, 3), scale = NULL;
  if (has_arg(k, "scale") || depth->kind == K_INT) {
    scale = scalar_constant(
        c, dtype, has_arg(k, "scale") ? arg_float(k, "scale") : 1 / sqrt((double)depth->i));
  } else {
    scale = OP(b, "shape_to_tensor", shape_value(c, LIST(c, depth)));
    scale = OP(b, "rsqrt", OP(b, "astype", scale, dtype_node(c, dtype)));
  }
  q = OP(b, "permute_dims", q, INTS(c, 0, 2, 1, 3));
  key = OP(b, "permute_dims", key, INTS(c, 0, 2, 3, 1));
  v = OP(b, "permute_dims", v, INTS(c, 0, 2, 1, 3));
  Ref scores = OP(b, "multiply", OP(b, "matmul", q, key), scale);
  if (has_arg(k, "bias")) {
    Ref bias = emit_widened(b, arg(k, "bias")), shape = dims_of(scores);
    EACH (dim, dims_of(bias))
      require(k, EXPR(c, "$0 == 1 or $0 == $1", dim, shape->kid[dim_at]),
              "cannot broadcast the bias %s to %s", show(c, dims_of(bias)), show(c, shape));
    if (shapes_equal(c, dims_of(bias), shape) == MAYBE)
      bias = OP(b, "broadcast_to", bias, shape_value(c, shape));
    scores = OP(b, "add", scores, bias);
  }
  const bool packed = has_arg(k, "seqstart_q");
  if (packed || has_arg(k, "causal_mask") || has_arg(k, "window_size")) {
    Ref starts = packed ? arg(k, "seqstart_q") : NONE;
    Ref mask = OP(b, "relaxc.attention_mask", shape_value(c, lengths), starts,
                  packed ? arg(k, "seqstart_k") : NONE, dtype_node(c, dtype), arg(k, "causal_mask"),
                  arg(k, "window_size"));
    scores = OP(b, "add", scores, mask);
  }
  Ref mixed = OP(b, "matmul", OP(b, "nn.softmax", scores), v);
  mixed = emit_converted(b, mixed, dtype_of(input(k, 0)));
  return OP(b, "permute_dims", mixed, INTS(c, 0, 2, 1, 3));
}

// A cache of `capacity` positions, as [batch, head, position, feature]. Each sequence has `starts`
// positions from `past`, then its new rows, and then zeros.
static Ref lower_append_to_cache(Call *k) {
  Ctx *c = k->c;
  Ref rows = input(k, 0), starts = input(k, 1), past = arg(k, "past");
  Ref capacity = cast(c, I64, arg(k, "capacity")), zero = number(c, rows->dtype, 0);
  require_equal(k, dim_at(starts, 0), dim_at(rows, 0), "the number of sequences");
  Stage s = stage(k, "keep", with_kid(c, dims_of(rows), 2, capacity));
  Ref kept = zero;
  if (past != NONE) {
    require_same_dtype(k, rows, past);
    require_shape(k, dims_of(past), with_kid(c, dims_of(rows), 2, dim_at(past, 2)), "past");
    Ref end = EXPR(c, "min(int64($0[$1]), $2)", starts, s.at->kid[0], dim_at(past, 2));
    kept = if_then_else(c, arith(c, K_LT, s.at->kid[2], end), load(c, past, s.at),
                        INTRIN(c, I_PADDING, zero));
  }
  Ref cache = yield(&s, kept);
  s = stage(k, "append", list_drop(c, dims_of(rows), 3));
  Code code = {.c = c};
  Ref position = code_let(&code, "position",
                          EXPR(c, "int64($0[$1]) + $2", starts, s.at->kid[0], s.at->kid[2]));
  code_if(&code, EXPR(c, "0 <= position and position < capacity", position, capacity));
  Ref at = list_insert(c, s.at, 3, code_for(&code, dim_at(rows, 3)));
  code_set(&code, load(c, cache, with_kid(c, at, 2, position)), load(c, rows, at));
  yield_code(&s, &code);
  return cache;
}

static void complete_attention(Call *k) {
  k->op = find_op(k->c, has_arg(k, "bias") ? "nn.attention_bias" : "nn.attention");
}

// TVM prints both seqstarts before both lengths, although its function takes them in turn.
static void complete_var_len(Call *k) {
  Ref longest = arg(k, "max_seqlen_q"), starts = arg(k, "seqstart_k");
  if (starts != NONE && rank_of(starts) != 1 && rank_of(longest) == 1) {
    set_arg(k, "max_seqlen_q", starts);
    set_arg(k, "seqstart_k", longest);
  }
  if (starts == NONE) set_arg(k, "seqstart_k", arg(k, "seqstart_q"));
  if (!has_arg(k, "max_seqlen_k")) set_arg(k, "max_seqlen_k", arg(k, "max_seqlen_q"));
}

#define MASK "causal_mask: str = None, window_size: int = None"
#define ATTENTION                                                                        \
  "query: floating[4], key: floating[4], value: floating[4], bias: floating[4] = None, " \
  "scale: float = None, " MASK

static const Op rows[] = {
    {"nn.attention", ATTENTION, .expand = expand_attention, .complete = complete_attention},
    {"nn.attention_bias", ATTENTION, .expand = expand_attention, .complete = complete_attention},
    {"nn.attention_var_len",
     "queries: floating[4], keys: floating[4], values: floating[4], seqstart_q: integer[1], "
     "max_seqlen_q: value, seqstart_k: integer[1] = None, max_seqlen_k: value = None, "
     "scale: float = None, " MASK,
     .expand = expand_attention, .complete = complete_var_len},
    {"relaxc.append_to_cache",
     "rows: tensor[4], starts: integer[1], capacity: prim, past: tensor[4] = None",
     .lower = lower_append_to_cache, .flags = MOVES},
    {"relaxc.attention_mask",
     "shape: shape, seqstart_q: integer[1] | None, seqstart_k: integer[1] | None, dtype: "
     "dtype, " MASK,
     .lower = lower_attention_mask},
};
const OpTable attention_ops = {rows, COUNT(rows)};
