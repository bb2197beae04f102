// ChannelsLast: convolutions, pools and resizes work with channels innermost.
//
// Each such operator is wrapped in transposes. A transpose then sinks through every operator that
// can work in either order, until it meets its inverse and both disappear.
#include "passes/constants.h"
#include "passes/pass.h"

// The operators whose `param` names the axes that they treat specially.
static const struct {
  const char *name, *params[2];
} by_axis[] = {
    {"concat", {"axis"}},
    {"sum", {"axis"}},
    {"mean", {"axis"}},
    {"max", {"axis"}},
    {"min", {"axis"}},
    {"variance", {"axis"}},
    {"nn.softmax", {"axis"}},
    {"nn.log_softmax", {"axis"}},
    {"nn.prelu", {"axis"}},
    {"strided_slice", {"axes"}},
    {"nn.instance_norm", {"channel_axis", "axes"}},
    {"nn.group_norm", {"channel_axis", "axes"}},
};

static Ref counting(Ctx *c, int n) {
  Refs axes = {0};
  for (int i = 0; i < n; i++) PUSH(c, &axes, i64(c, i));
  return list_of(c, &axes);
}

static Ref inverse(Ctx *c, Ref order) {
  Refs axes = {0};
  for (int i = 0; i < order->n; i++) PUSH(c, &axes, i64(c, list_find(order, i64(c, i))));
  return list_of(c, &axes);
}

// The axes of a permute_dims, all non-negative; NULL for anything else.
static Ref order_of(Ctx *c, Ref value) {
  const int rank = is_call(value, "permute_dims") ? rank_of(operand(value, 0)) : -1;
  if (rank < 0) return NULL;
  Ref given = operand(value, 1);
  Refs axes = {0};
  for (int i = 0; i < rank; i++)
    PUSH(c, &axes, i64(c, given == NONE ? rank - 1 - i : (given->kid[i]->i + rank) % rank));
  return list_of(c, &axes);
}

// An atom or a call, yet to be bound.
static Ref transposed(Builder *b, Ref x, Ref order) {
  Ctx *c = b->c;
  Ref source = value_of(b, x), first = order_of(c, source);
  if (first) {
    x = operand(source, 0);
    order = list_pick(c, first, order);
  }
  return order == counting(c, order->n) ? x : CALL_OP(c, "permute_dims", x, order);
}

static Ref emit_transposed(Builder *b, Ref x, Ref order) {
  return emit_atom(b, transposed(b, x, order));
}

static Ref with_operand(Ctx *c, Ref call, int at, Ref value) {
  return with_kid(c, call, CALL_ARGS, with_kid(c, call->kid[CALL_ARGS], at, value));
}

// The order that takes layout `from` to `to`; NULL unless one is a permutation of the other.
static Ref reordering(Ctx *c, const char *from, const char *to) {
  Refs axes = {0};
  for (const char *letter = to; *letter && strchr(from, *letter); letter++)
    PUSH(c, &axes, i64(c, strchr(from, *letter) - from));
  return (size_t)axes.n == strlen(from) && strlen(from) == strlen(to) ? list_of(c, &axes) : NULL;
}

static bool has_param(Ctx *c, Ref call, const char *name) {
  return find_param(signature_of(c, op_of(call)), name) >= 0;
}

// With few channels, a row of a window is the only long run to sum over, and it is one run only if
// the padding is really there.
static Ref pad_narrow_input(Builder *b, Ref conv) {
  enum { NARROW = 16 };
  Ctx *c = b->c;
  Ref x = operand(conv, 0), padding = call_arg(c, conv, "padding"), zero = i64(c, 0);
  const int rank = padding->n / 2;
  if (last_of(dims_of(x))->kind != K_INT || last_of(dims_of(x))->i >= NARROW ||
      !is_int(call_arg(c, conv, "groups"), 1) || has_param(c, conv, "output_padding") ||
      padding == list_repeat(c, zero, 2 * rank))
    return conv;
  Ref widths = LIST(c, zero, zero);
  for (int i = 0; i < rank; i++) {
    if (padding->kid[i]->i < 0 || padding->kid[rank + i]->i < 0) return conv;
    widths = list_join(c, widths, LIST(c, padding->kid[i], padding->kid[rank + i]));
  }
  Ref padded = OP(b, "nn.pad", x, list_join(c, widths, LIST(c, zero, zero)));
  return with_arg(c, with_operand(c, conv, 0, padded), "padding", zero);
}

static Ref convert_layout(Builder *b, Ref call, const char *param) {
  Ctx *c = b->c;
  const char *layout = str_of(call_arg(c, call, param));
  const int rank = (int)strlen(layout);
  if (rank < 3 || rank > 5 || !dims_of(operand(call, 0)) ||
      starts_with(op_of(call)->name, "grad.") || starts_with(op_of(call)->name, "vision."))
    return call;
  const char *space = &"DHW"[5 - rank], *wanted = format(c, "N%sC", space);
  Ref stated = has_param(c, call, "out_layout") ? call_arg(c, call, "out_layout") : NONE;
  Ref order = reordering(c, layout, wanted),
      back = reordering(c, wanted, stated == NONE ? layout : str_of(stated));
  if (!order || !back || is_call(call, "image.grid_sample")) return call;
  Ref converted = with_arg(c, with_operand(c, call, 0, emit_transposed(b, operand(call, 0), order)),
                           param, str(c, wanted));
  if (stated != NONE) converted = with_arg(c, converted, "out_layout", str(c, wanted));
  if (has_param(c, call, "kernel_layout")) {
    const char *taps = format(c, "%sIO", space);
    Ref weight = emit_transposed(b, operand(call, 1),
                                 reordering(c, str_of(call_arg(c, call, "kernel_layout")), taps));
    converted = pad_narrow_input(
        b, with_arg(c, with_operand(c, converted, 1, weight), "kernel_layout", str(c, taps)));
  }
  return back == counting(c, rank) ? converted : transposed(b, emit(b, converted, NULL), back);
}

static Ref sink_elementwise(Builder *b, Ref call) {
  Ctx *c = b->c;
  Ref type = infer(b->mod, call), order = NULL;
  EACH (x, call->kid[CALL_ARGS]) {
    if (is_tensor(x) && !dims_of(x)) return call;
    if (!order && is_tensor(x) && dims_of(x) == dims_of(type)) order = order_of(c, value_of(b, x));
  }
  if (!order || !is_tensor(type)) return call;
  EACH (x, call->kid[CALL_ARGS]) {
    if (!is_tensor(x) || !rank_of(x)) continue;
    Ref full = x;
    if (rank_of(x) < order->n)
      full = OP(b, "reshape", x,
                list_join(c, list_repeat(c, i64(c, 1), order->n - rank_of(x)), dims_of(x)));
    call = with_operand(c, call, x_at, emit_transposed(b, full, inverse(c, order)));
  }
  return transposed(b, emit(b, call, NULL), order);
}

// NULL unless all the axes are constants.
static Ref moved_axes(Ctx *c, Ref axes, Ref order) {
  if (axes->kind == K_INT) return order->kid[(axes->i + order->n) % order->n];
  Refs moved = {0};
  EACH (axis, axes) {
    if (axis->kind != K_INT) return NULL;
    PUSH(c, &moved, moved_axes(c, axis, order));
  }
  return axes->kind == K_LIST || axes->kind == K_TUPLE ? list_of(c, &moved) : NULL;
}

// What is left of `order` when some axes of its source are gone.
static Ref order_without(Ctx *c, Ref order, Ref gone) {
  Refs left = {0};
  EACH (axis, order) {
    int64_t below = 0;
    EACH (other, gone) below += other->i < axis->i;
    if (list_find(gone, axis) < 0) PUSH(c, &left, i64(c, axis->i - below));
  }
  return list_of(c, &left);
}

static Ref sink_by_axis(Builder *b, Ref call, const char *const *params) {
  Ctx *c = b->c;
  Ref data = operand(call, 0), inputs = data->kind == K_TUPLE ? data : LIST(c, data), order = NULL,
      moved = call, axes = NULL;
  EACH (x, inputs)
    if (!order) order = order_of(c, value_of(b, x));
  if (!order) return call;
  for (int i = 0; params && i < 2 && params[i]; i++) {
    if (!(axes = moved_axes(c, call_arg(c, call, params[i]), order))) return call;
    moved = with_arg(c, moved, params[i], axes);
  }
  if (!params) {  // a pad, with two widths for each axis
    Refs widths = {0};
    EACH (axis, inverse(c, order))
      push_all(c, &widths, list_slice(c, operand(call, 1), 2 * (int)axis->i, 2 * (int)axis->i + 2));
    moved = with_operand(c, moved, 1, list_of(c, &widths));
  }
  Refs sources = {0};
  EACH (x, inputs) PUSH(c, &sources, emit_transposed(b, x, inverse(c, order)));
  Ref result =
      emit(b,
           with_operand(c, moved, 0,
                        data->kind == K_TUPLE ? tuple(c, sources.n, sources.at) : sources.at[0]),
           NULL);
  return transposed(b, result,
                    axes && rank_of(result) < order->n ? order_without(c, order, axes) : order);
}

static Ref convert(Builder *b, Ref binding, Ref value, void *written) {
  Ctx *c = b->c;
  if (!op_of(value) || !is_movable(b->mod, written, binding)) return value;
  // Looking through a transpose reads its source later than the program did.
  EACH (x, used_vars(c, value))
    if (is_call(value_of(b, x), "permute_dims") && map_get(written, operand(value_of(b, x), 0)))
      return value;
  if (order_of(c, value)) return transposed(b, operand(value, 0), order_of(c, value));
  if (has_param(c, value, "data_layout")) return convert_layout(b, value, "data_layout");
  if (has_param(c, value, "layout") && call_arg(c, value, "layout")->kind == K_STR)
    return convert_layout(b, value, "layout");
  if (is_call(value, "nn.pad") && operand(value, 1)->n == 2 * rank_of(operand(value, 0)))
    return sink_by_axis(b, value, NULL);
  for (int i = 0; i < COUNT(by_axis); i++)
    if (is_call(value, by_axis[i].name)) return sink_by_axis(b, value, by_axis[i].params);
  return has_op_flag(value, ELEMENTWISE) ? sink_elementwise(b, value) : value;
}

static Ref convert_function(Mod *m, Ref name, Ref func, void *written) {
  (void)name;
  if (attr(func, "Codegen") || attr(func, "Composite")) return func;
  Ref converted = rewrite_function(m, func, convert, written);
  return converted == func ? func : drop_dead_bindings(m, converted);
}

static Ref run(Ctx *c, Ref module, Ref args) {
  (void)args;
  Map written = find_written(mod_open(c, module));
  return map_functions(c, module, convert_function, &written);
}

const Pass channels_last_pass = {
    "ChannelsLast", "", "Puts channels innermost and cancels the transposes that this takes", run};
