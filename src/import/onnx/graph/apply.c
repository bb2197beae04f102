// Emits calls to Relax operators for the importer, keeping every shape symbolic and simple.
#include "import/onnx/import.h"

bool is_tensor_value(Ref value) {
  return (value->kind == K_VAR || value->kind == K_CONST) && is_tensor(value);
}

Ref shaped_tensor(Importer *im, Ref value, const char *what) {
  if (!is_tensor_value(value))
    fail(im->c, "'%s' must be a tensor, not %s", what, show(im->c, value));
  if (!dims_of(value))
    fail(im->c, "the rank of '%s' is not known before the model runs; fix it with --shape", what);
  return value;
}

// Operators check the sizes of their operands themselves, so only conditions on integers that were
// read from data are kept for run time.
void demand(Importer *im, Ref cond, const char *message) {
  Ctx *c = im->c;
  const Verdict verdict = dims_hold(c, cond);
  if (verdict == NO) fail(c, "%s", message);
  if (verdict == MAYBE && depends_on_data(im, cond))
    PUSH(c, &im->demands, LIST(c, cond, str(c, message)));
}

Ref with_demands(Importer *im, Ref value, int first) {
  for (int i = first; i < im->demands.n && is_tensor_value(value); i++) {
    Ref cond = im->demands.at[i]->kid[0], message = im->demands.at[i]->kid[1];
    if (is_in_scope(im->c, &im->b->scope->symbols, cond))
      value = OP(im->b, "relaxc.checked", value, cond, message);
  }
  return value;
}

bool is_in_scope(Ctx *c, const Map *symbols, Ref e) {
  EACH (var, used_vars(c, e))
    if (!map_get(symbols, var)) return false;
  return true;
}

Ref checked_axis(Importer *im, Ref axis, int rank) {
  Ctx *c = im->c;
  if (axis->kind != K_INT) {
    demand(im, EXPR(c, "-$1 <= $0 and $0 < $1", axis, i64(c, rank)), "an axis is out of range");
    return simplify_dim(c, EXPR(c, "$0 % $1", axis, i64(c, MAX(rank, 1))));
  }
  if (axis->i < -rank || axis->i >= rank)
    fail(c, "axis %lld is out of range for %d dimensions", (long long)axis->i, rank);
  return i64(c, axis->i < 0 ? axis->i + rank : axis->i);
}

// ---- Broadcasting. ----

// Slices clamp their bounds: a table's first `seq` rows number min(seq, 512).
static Ref unclamp(Ctx *c, Ref e, void *unused) {
  (void)c, (void)unused;
  if (e->kind != K_MIN && e->kind != K_MAX) return e;
  for (int side = LEFT; side <= RIGHT; side++) {
    Ref bound = e->kid[side];
    if (bound->kind == K_INT && (e->kind == K_MIN ? bound->i > 1 : bound->i == 0))
      return e->kid[!side];
  }
  return e;
}

// If two dimensions differ only in such clamps, they broadcast only when the clamps do nothing, and
// are then equal. Gives the simpler one, or NULL.
static Ref presumed_dim(Ctx *c, Ref a, Ref b) {
  if (a == b || is_literal(a) || is_literal(b)) return NULL;
  if (dims_equal(c, rewrite(c, a, unclamp, NULL), rewrite(c, b, unclamp, NULL)) != YES) return NULL;
  return b->height < a->height ? b : a;
}

Ref broadcast_dim(Ctx *c, Ref a, Ref b) {
  if (is_int(a, 1) || is_int(b, 1) || a == b) return is_int(a, 1) ? b : a;
  if (is_literal(a) || is_literal(b)) return is_literal(b) ? b : a;
  Ref presumed = presumed_dim(c, a, b);
  return presumed ? presumed : simplify_dim(c, EXPR(c, "select($0 == 1, $1, $0)", a, b));
}

static bool is_sum(Ref dim) {
  return dim->kind == K_ADD && dim->kid[LEFT]->kind == K_SYM &&
         !(dim->kid[RIGHT]->kind == K_INT && dim->kid[RIGHT]->i < 0);
}

// Whether the last dimension of `x` is `dim`, and comes from a product by elementwise steps.
static bool counts_columns(Importer *im, Ref x, Ref dim, int steps) {
  if (!is_tensor_value(x) || rank_of(x) < 1 || !dims_of(x) || last_of(dims_of(x)) != dim)
    return false;
  Ref call = value_of(im->b, x);
  if (is_call(call, "matmul") || is_call(call, "einsum")) return true;
  if (!steps || !op_of(call)) return false;
  if (!op_of(call)->scalar && !has_op_flag(call, ELEMENTWISE | MOVES)) return false;
  EACH (from, call->kid[CALL_ARGS])
    if (counts_columns(im, from, dim, steps - 1)) return true;
  return false;
}

// Attention's scores have a column for each key: a cache's length plus a step's. Were they
// stretched to a mask, they would no longer fit the values. So such a dimension is taken not to be
// the one that is stretched, and the model checks that as it runs.
static bool counts_keys(Importer *im, Ref operands, Ref dim) {
  enum { MAX_STEPS = 12 };
  EACH (x, operands)
    if (is_sum(dim) && counts_columns(im, x, dim, MAX_STEPS)) return true;
  return false;
}

// What two dimensions of the operands broadcast to.
static Ref shared_dim(Importer *im, Ref operands, Ref a, Ref b) {
  Ctx *c = im->c;
  if (is_int(a, 1) || is_int(b, 1) || a == b) return is_int(a, 1) ? b : a;
  const bool plain = is_literal(a) || is_literal(b) || presumed_dim(c, a, b);
  if (!plain && is_sum(a) != is_sum(b) && counts_keys(im, operands, is_sum(a) ? a : b))
    return is_sum(a) ? a : b;
  return name_dims(im, LIST(c, broadcast_dim(c, a, b)))->kid[0];
}

static Ref dim_from_back(Ctx *c, Ref tensor, int back) {
  const bool has = is_tensor_value(tensor) && dims_of(tensor) && back <= rank_of(tensor);
  return has ? dims_of(tensor)->kid[rank_of(tensor) - back] : i64(c, 1);
}

// Brings the operands to the very same expression wherever their dimensions meet, so that the
// result keeps its shape. The last `skipped` dimensions are left alone.
static Ref aligned_operands(Importer *im, Ref args, int skipped) {
  Ctx *c = im->c;
  Refs shared = {0}, aligned = {0};
  int rank = 0;
  EACH (x, args) rank = MAX(rank, is_tensor_value(x) ? rank_of(x) : 0);
  for (int back = rank; back > skipped; back--) {
    Ref dim = i64(c, 1);
    EACH (x, args) dim = shared_dim(im, args, dim, dim_from_back(c, x, back));
    PUSH(c, &shared, dim);
  }
  EACH (x, args) {
    Ref dims = is_tensor_value(x) && dims_of(x) ? dims_of(x) : empty_list(c);
    Ref presumed = dims, stretched = dims;
    for (int i = 0; i < dims->n - skipped; i++) {
      Ref dim = dims->kid[i], wanted = shared.at[rank - dims->n + i];
      if (is_literal(dim) || dim == wanted) continue;
      if (presumed_dim(c, dim, wanted)) presumed = with_kid(c, presumed, i, wanted);
      stretched = with_kid(c, stretched, i, wanted);
    }
    Ref value = x;
    if (presumed != dims)
      value = emit(im->b, match_cast(c, x, tensor_type(c, dtype_of(x), presumed)), NULL);
    if (stretched != presumed) value = OP(im->b, "broadcast_to", value, shape_value(c, stretched));
    PUSH(c, &aligned, value);
  }
  return list_of(c, &aligned);
}

// ---- Calls. ----

// The type that numbers among the operands take: the last tensor's, preferring any to bool.
static DType operand_dtype(Ref args) {
  DType dtype = VOID;
  EACH (value, args)
    if (is_tensor_value(value) && (!dtype || dtype_of(value) != BOOL)) dtype = dtype_of(value);
  return dtype;
}

static Ref convert_argument(Importer *im, const Param *param, Ref value, DType dtype) {
  Ctx *c = im->c;
  if (param->kind == P_TENSOR && is_number(value))
    return tensor_of(im, dtype ? dtype : value->dtype, empty_list(c), LIST(c, value));
  if (param->kind == P_BOOL && value->kind == K_INT) return boolean(c, value->i != 0);
  if (value->kind != K_LIST || !is_operand(param)) return value;
  if (param->kind != P_SHAPE) return tuple(c, value->n, value->kid);
  if (value->n > MAX_RANK) fail(c, "a tensor would have more than %d dimensions", MAX_RANK);
  EACH (dim, value)
    if (!is_number(dim) || dim->dtype != I64 || dims_hold(c, EXPR(c, "$0 < 0", dim)) == YES)
      fail(c, "%s is not a valid shape", show(c, value));
  return shape_value(c, name_dims(im, value));
}

static Ref make_call(Importer *im, const char *name, Ref args, Ref keywords) {
  Ctx *c = im->c;
  const Op *op = find_op(c, name);
  if (!op) fail(c, "there is no operator '%s'", name);
  if (op->scalar || op->flags & ELEMENTWISE) args = aligned_operands(im, args, 0);
  if (same(name, "matmul")) args = aligned_operands(im, args, 2);
  const Signature *signature = signature_of(c, op);
  const DType dtype = operand_dtype(args);
  Refs converted = {0};
  EACH (value, args) {
    const Param *param = &signature->params[MIN(value_at, signature->n - 1)];
    PUSH(c, &converted, convert_argument(im, param, value, dtype));
  }
  for (int i = 0; i < keywords->n; i += 2) {
    Ref value = keywords->kid[i + 1];
    for (int j = 0; j < signature->n; j++)
      if (same(signature->params[j].name, str_of(keywords->kid[i])))
        value = convert_argument(im, &signature->params[j], value, dtype);
    PUSH(c, &converted, KW(c, str_of(keywords->kid[i]), value));
  }
  return call_op(c, name, converted.n, converted.at);
}

static bool changes_nothing(Ctx *c, Ref call) {
  if (!call->kid[CALL_ARGS]->n || !is_tensor_value(operand(call, 0))) return false;
  Ref x = operand(call, 0);
  if (is_call(call, "astype")) return operand(call, 1) == dtype_node(c, dtype_of(x));
  if (is_call(call, "reshape") || is_call(call, "broadcast_to"))
    return dims_of(x) && operand(call, 1) == shape_value(c, dims_of(x));
  if (!is_call(call, "permute_dims") || operand(call, 1) == NONE) return false;
  EACH (axis, operand(call, 1))
    if (axis->i != axis_at) return false;
  return operand(call, 1)->n == rank_of(x);
}

// Relax's reshape would take a dimension of 0 to mean "as before".
static Ref emptied(Importer *im, Ref x, Ref dims) {
  Ctx *c = im->c;
  demand(im, EXPR(c, "$0 == 0", product(c, dims_of(x))),
         format(c, "cannot reshape %s to %s", show(c, dims_of(x)), show(c, dims)));
  Ref zero = scalar_constant(c, dtype_of(x), 0);
  return apply_op(im, "full", LIST(c, dims, zero), empty_dict(c));
}

static Ref with_shape(Builder *b, Ref value) {
  return is_tensor_value(value) && rank_of(value) >= 0 ? emit_shaped(b, value) : value;
}

Ref apply_op(Importer *im, const char *name, Ref args, Ref keywords) {
  Ctx *c = im->c;
  if (same(name, "reshape") && list_find(args->kid[1], i64(c, 0)) >= 0)
    return emptied(im, shaped_tensor(im, args->kid[0], "data"), args->kid[1]);
  Ref call = make_call(im, name, args, keywords);
  if (changes_nothing(c, call)) return operand(call, 0);

  Ref folded = fold_call(im, call);
  if (!folded) folded = apply_widened(im, call, args, keywords);
  if (folded) return folded;
  Ref result = emit(im->b, call, NULL), type = type_of(c, result);
  if (same(name, "astype")) return note_unrounded(im, with_shape(im->b, result), operand(call, 0));
  if (type->kind != K_TUPLE_TYPE) return with_shape(im->b, result);
  Refs fields = {0};
  for (int i = 0; i < type->n; i++)
    PUSH(c, &fields, with_shape(im->b, emit_item(im->b, result, i)));
  return list_of(c, &fields);
}
