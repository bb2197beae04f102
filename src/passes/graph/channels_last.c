// ChannelsLast: convolutions, pools and resizes work with channels innermost.
//
// Each such operator is wrapped in transposes. A transpose then sinks through every operator that
// can work in either order, until it meets its inverse and both disappear.
#include "analysis/constants.h"
#include "passes/clean/dead_code_elimination.h"
#include "passes/pass.h"

// An operator that works in any order, if these parameters follow it.
typedef struct {
  const char *name;
  const char *axes[2];      // those that name axes
  const char *per_axis[2];  // those that hold `each` items for each axis
  int each;
} ByAxis;

static const ByAxis by_axis[] = {
    {"nn.pad", .per_axis = {"pad_width"}, 2},
    {"relaxc.place", .per_axis = {"offsets", "shape"}, 1},
    {"concat", .axes = {"axis"}},
    {"sum", .axes = {"axis"}},
    {"mean", .axes = {"axis"}},
    {"max", .axes = {"axis"}},
    {"min", .axes = {"axis"}},
    {"variance", .axes = {"axis"}},
    {"nn.softmax", .axes = {"axis"}},
    {"nn.log_softmax", .axes = {"axis"}},
    {"nn.prelu", .axes = {"axis"}},
    {"strided_slice", .axes = {"axes"}},
    {"nn.instance_norm", .axes = {"channel_axis", "axes"}},
    {"nn.group_norm", .axes = {"channel_axis", "axes"}},
};

typedef struct {
  Map written;
  Map settled;  // the set of tensors whose order is worth keeping: convolutions' and what follows
} Layouts;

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

// Binds `call`, whose order is worth keeping if `settled`, and gives it in the program's order.
static Ref restored(Builder *b, Layouts *l, Ref call, bool settled, Ref order) {
  Ref result = emit(b, call, NULL);
  if (settled) map_put(b->c, &l->settled, result, result);
  return transposed(b, result, order);
}

// The transpose to sink through an operator with these inputs, or NULL. One that the program wrote
// sinks only if no other input of that rank has to be transposed for it.
static Ref sinking_transpose(Builder *b, const Layouts *l, Ref inputs, Ref dims) {
  Ref chosen = NULL;
  EACH (x, inputs) {
    Ref source = value_of(b, x);
    if (!is_tensor(x) || !order_of(b->c, source) || (dims && dims_of(x) != dims)) continue;
    if (map_get(&l->settled, operand(source, 0))) return source;
    if (!chosen) chosen = source;
  }
  EACH (x, chosen ? inputs : NONE)
    if (x->kind == K_VAR && rank_of(x) > 1 &&
        order_of(b->c, value_of(b, x)) != order_of(b->c, chosen))
      return NULL;
  return chosen;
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

// Reducing each pixel to a few channels costs less than transposing the input for it.
static bool is_thin_projection(Builder *b, Ref call) {
  Ctx *c = b->c;
  Ref taps = has_param(c, call, "kernel_layout") ? dims_of(operand(call, 1)) : NULL;
  if (!is_static(taps) || order_of(c, value_of(b, operand(call, 0))) ||
      !starts_with(str_of(call_arg(c, call, "kernel_layout")), "OI"))
    return false;
  return taps->kid[0]->i <= 4 && element_count(c, list_slice(c, taps, 2, taps->n)) == 1;
}

// Channels that do not fill vectors are classes or colours, on their way out. Those are cheaper to
// transpose before they are enlarged.
static bool is_final_resize(Ref call, const char *layout) {
  enum { VECTOR = 8 };
  if (!starts_with(op_of(call)->name, "image.resize") || !starts_with(layout, "NC")) return false;
  Ref channels = dims_of(operand(call, 0))->kid[1];
  return channels->kind == K_INT && channels->i % VECTOR;
}

static Ref convert_layout(Builder *b, Layouts *l, Ref call, const char *param) {
  Ctx *c = b->c;
  const char *layout = str_of(call_arg(c, call, param));
  const int rank = (int)strlen(layout);
  if (rank < 3 || rank > 5 || !dims_of(operand(call, 0)) || starts_with(op_of(call)->name, "grad."))
    return call;
  const char *space = &"DHW"[5 - rank], *wanted = format(c, "N%sC", space);
  Ref stated = has_param(c, call, "out_layout") ? call_arg(c, call, "out_layout") : NONE;
  Ref order = reordering(c, layout, wanted),
      back = reordering(c, wanted, stated == NONE ? layout : str_of(stated));
  if (!order || !back || is_thin_projection(b, call) || is_final_resize(call, layout) ||
      is_call(call, "image.grid_sample"))
    return call;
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
  return back == counting(c, rank) ? converted : restored(b, l, converted, true, back);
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

// A reshape that joins neighbours which are neighbours in the transpose's source too.
static Ref sink_reshape(Builder *b, Layouts *l, Ref call) {
  Ctx *c = b->c;
  Ref source = value_of(b, operand(call, 0)), order = order_of(c, source);
  Ref from = dims_of(operand(call, 0)), to = dims_of(infer(b->mod, call));
  if (!order || !from || !to || to->n >= from->n) return call;
  const int joined = from->n - to->n;
  for (int first = 0; first < to->n; first++) {
    Ref rest = list_slice(c, order, first + 1, first + joined + 1);
    Ref size = product(c, list_slice(c, from, first, first + joined + 1));
    Ref dims = list_join(c, list_insert(c, list_slice(c, from, 0, first), first, size),
                         list_slice(c, from, first + joined + 1, from->n));
    bool adjacent = true;
    EACH (axis, rest) adjacent &= axis->i == order->kid[first]->i + 1 + axis_at;
    if (!adjacent || shapes_equal(c, dims, to) != YES) continue;
    Ref left = order_without(c, order, rest), x = operand(source, 0);
    return restored(b, l, CALL_OP(c, "reshape", x, list_pick(c, to, inverse(c, left))),
                    map_get(&l->settled, x), left);
  }
  return call;
}

static Ref sink_elementwise(Builder *b, Layouts *l, Ref call) {
  Ctx *c = b->c;
  Ref type = infer(b->mod, call);
  EACH (x, call->kid[CALL_ARGS])
    if (is_tensor(x) && !dims_of(x)) return call;
  Ref source = dims_of(type) ? sinking_transpose(b, l, call->kid[CALL_ARGS], dims_of(type)) : NULL;
  if (!source) return call;
  Ref order = order_of(c, source);
  EACH (x, call->kid[CALL_ARGS]) {
    if (!is_tensor(x) || !rank_of(x)) continue;
    Ref full = x;
    if (rank_of(x) < order->n)
      full = OP(b, "reshape", x,
                list_join(c, list_repeat(c, i64(c, 1), order->n - rank_of(x)), dims_of(x)));
    call = with_operand(c, call, x_at, emit_transposed(b, full, inverse(c, order)));
  }
  return restored(b, l, call, map_get(&l->settled, operand(source, 0)), order);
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

// NULL unless the items are all spelled out.
static Ref moved_items(Ctx *c, Ref items, int each, Ref order) {
  if (items->kind == K_SHAPE) {
    Ref dims = moved_items(c, dims_of(items), each, order);
    return dims ? shape_value(c, dims) : NULL;
  }
  if (!has_trait(items, VARIADIC) || items->n != each * order->n) return NULL;
  Refs moved = {0};
  EACH (axis, inverse(c, order))
    push_all(c, &moved, list_slice(c, items, each * (int)axis->i, each * ((int)axis->i + 1)));
  return with_kids(c, items, moved.at);
}

static Ref sink_by_axis(Builder *b, Layouts *l, Ref call, const ByAxis *row) {
  Ctx *c = b->c;
  Ref data = operand(call, 0), inputs = data->kind == K_TUPLE ? data : LIST(c, data), moved = call,
      axes = NULL;
  Ref source = sinking_transpose(b, l, inputs, NULL);
  if (!source) return call;
  Ref order = order_of(c, source);
  for (int i = 0; i < 2 && row->axes[i]; i++) {
    if (!(axes = moved_axes(c, call_arg(c, call, row->axes[i]), order))) return call;
    moved = with_arg(c, moved, row->axes[i], axes);
  }
  for (int i = 0; i < 2 && row->per_axis[i]; i++) {
    Ref items = moved_items(c, call_arg(c, call, row->per_axis[i]), row->each, order);
    if (!items) return call;
    moved = with_arg(c, moved, row->per_axis[i], items);
  }
  Refs sources = {0};
  EACH (x, inputs) PUSH(c, &sources, emit_transposed(b, x, inverse(c, order)));
  moved = with_operand(c, moved, 0,
                       data->kind == K_TUPLE ? tuple(c, sources.n, sources.at) : sources.at[0]);
  if (axes && rank_of(infer(b->mod, moved)) < order->n) order = order_without(c, order, axes);
  return restored(b, l, moved, map_get(&l->settled, operand(source, 0)), order);
}

static Ref convert(Builder *b, Ref binding, Ref value, void *layouts) {
  Ctx *c = b->c;
  Layouts *l = layouts;
  const Map *written = &l->written;
  if (!op_of(value) || !is_movable(b->mod, written, binding)) return value;
  // Looking through a transpose reads its source later than the program did.
  EACH (x, used_vars(c, value))
    if (is_call(value_of(b, x), "permute_dims") && map_get(written, operand(value_of(b, x), 0)))
      return value;
  if (order_of(c, value)) return transposed(b, operand(value, 0), order_of(c, value));
  if (has_param(c, value, "data_layout")) return convert_layout(b, l, value, "data_layout");
  if (has_param(c, value, "layout") && call_arg(c, value, "layout")->kind == K_STR)
    return convert_layout(b, l, value, "layout");
  for (int i = 0; i < COUNT(by_axis); i++)
    if (is_call(value, by_axis[i].name)) return sink_by_axis(b, l, value, &by_axis[i]);
  if (is_call(value, "reshape")) return sink_reshape(b, l, value);
  return has_op_flag(value, ELEMENTWISE) ? sink_elementwise(b, l, value) : value;
}

static Ref convert_function(Mod *m, Ref name, Ref func, void *layouts) {
  (void)name;
  if (is_offloaded(func)) return func;
  Ref converted = rewrite_function(m, func, convert, layouts);
  return converted == func ? func : remove_unused(m, &((Layouts *)layouts)->written, converted);
}

static Ref run(Ctx *c, Ref module, Ref args) {
  (void)args;
  Layouts layouts = {.written = find_written(mod_open(c, module))};
  return map_functions(c, module, convert_function, &layouts);
}

const Pass channels_last_pass = {
    "ChannelsLast", "", "Puts channels innermost and cancels the transposes that this takes", run};
