// ChannelsLast: convolutions, pools and resizes work with channels innermost.
//
// Each such operator is wrapped in transposes. A transpose then sinks through every operator that
// can work in either order, until it meets its inverse and both disappear.
#include "analysis/constants.h"
#include "passes/clean/dead_code_elimination.h"
#include "passes/graph/reorder.h"
#include "passes/pass.h"

typedef struct {
  Map written;
  Map settled;  // the set of tensors whose order is worth keeping: convolutions' and what follows
} Layouts;

// An atom or a call, yet to be bound.
static Ref transposed(Builder *b, Ref x, Ref order) {
  Ctx *c = b->c;
  Ref source = value_of(b, x), first = permute_order(c, source);
  if (first) {
    x = operand(source, 0);
    order = list_pick(c, first, order);
  }
  return order == all_axes(c, order->n) ? x : CALL_OP(c, "permute_dims", x, order);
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
    if (!is_tensor(x) || !permute_order(b->c, source) || (dims && dims_of(x) != dims)) continue;
    if (map_get(&l->settled, operand(source, 0))) return source;
    if (!chosen) chosen = source;
  }
  EACH (x, chosen ? inputs : NONE)
    if (x->kind == K_VAR && rank_of(x) > 1 &&
        permute_order(b->c, value_of(b, x)) != permute_order(b->c, chosen))
      return NULL;
  return chosen;
}

// With few channels, a row of a window is the only long run to sum over, and it is one run only if
// the padding is really there. Padding first is the same only if no width is negative, and not for
// a transposed convolution, whose padding crops.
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

// Padding with a zero point stays directly before its convolution, whose schedule looks for it.
static Ref emit_transposed_input(Builder *b, const Layouts *l, Ref x, Ref order) {
  Ctx *c = b->c;
  Ref pad = value_of(b, x);
  if (!is_call(pad, "nn.pad") || !is_integer(dtype_of(x)) || map_get(&l->written, operand(pad, 0)))
    return emit_transposed(b, x, order);
  pad = with_moved_axes(c, pad, inverse_order(c, order));
  return emit(b, with_operand(c, pad, 0, emit_transposed(b, operand(pad, 0), order)), NULL);
}

// Reducing each pixel to a few channels costs less than transposing the input for it.
static bool is_thin_projection(Builder *b, Ref call) {
  Ctx *c = b->c;
  Ref taps = has_param(c, call, "kernel_layout") ? dims_of(operand(call, 1)) : NULL;
  if (!is_static(taps) || permute_order(c, value_of(b, operand(call, 0))) ||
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

// A sampler gains vectors of channels. That does not pay if they are few, or if most of the image
// would be transposed only to go unread.
static bool is_sparse_sampling(Builder *b, Ref call, const char *layout) {
  enum { VECTOR = 8, PIXELS_PER_SAMPLE = 16 };
  Ctx *c = b->c;
  if (!is_call(call, "image.grid_sample") || !starts_with(layout, "NC")) return false;
  Ref image = dims_of(operand(call, 0)), samples = dims_of(infer(b->mod, call));
  if (permute_order(c, value_of(b, operand(call, 0)))) return false;
  return !samples || estimate(c, image->kid[1]) < VECTOR ||
         estimate(c, product(c, image)) > PIXELS_PER_SAMPLE * estimate(c, product(c, samples));
}

// Right because such an operator finds its axes by their letters, and takes its other attributes in
// the order D, H, W whatever the layout. Split layouts such as NCHW4c are no permutation, and stay.
static Ref convert_layout(Builder *b, Layouts *l, Ref call, const char *param) {
  Ctx *c = b->c;
  const char *layout = str_of(call_arg(c, call, param));
  const int rank = (int)strlen(layout);
  if (rank < 3 || rank > 5 || !dims_of(operand(call, 0))) return call;
  const char *space = &"DHW"[5 - rank], *wanted = format(c, "N%sC", space);
  Ref stated = has_param(c, call, "out_layout") ? call_arg(c, call, "out_layout") : NONE;
  Ref order = order_between(c, layout, wanted),
      back = order_between(c, wanted, stated == NONE ? layout : str_of(stated));
  if (!order || !back || is_expandable(b->mod, call)) return call;
  if (is_thin_projection(b, call) || is_final_resize(call, layout) ||
      is_sparse_sampling(b, call, layout))
    return call;
  Ref converted =
      with_arg(c, with_operand(c, call, 0, emit_transposed_input(b, l, operand(call, 0), order)),
               param, str(c, wanted));
  if (stated != NONE) converted = with_arg(c, converted, "out_layout", str(c, wanted));
  if (has_param(c, call, "kernel_layout")) {
    const char *taps = format(c, "%sIO", space);
    Ref weight = emit_transposed(
        b, operand(call, 1), order_between(c, str_of(call_arg(c, call, "kernel_layout")), taps));
    converted = pad_narrow_input(
        b, with_arg(c, with_operand(c, converted, 1, weight), "kernel_layout", str(c, taps)));
  }
  return back == all_axes(c, rank) ? converted : restored(b, l, converted, true, back);
}

// PyTorch exports a group norm as an instance norm of [batch, groups, rest], between reshapes that
// no transpose can pass. It is one if the shape is the same before and after, and each group holds
// whole channels. Gives the call as it is otherwise.
static Ref as_group_norm(Builder *b, Layouts *l, Ref reshape) {
  Ctx *c = b->c;
  Ref norm = value_of(b, operand(reshape, 0));
  if (!is_call(norm, "nn.instance_norm")) return reshape;
  Ref grouping = value_of(b, operand(norm, 0)), rows = dims_of(operand(norm, 0));
  if (!is_call(grouping, "reshape") || !rows || rows->n < 3) return reshape;
  Ref x = operand(grouping, 0), dims = dims_of(x), after = dims_of(infer(b->mod, reshape));
  if (l->written.n || !dims || !after || dims->n < 3 || shapes_equal(c, dims, after) != YES ||
      dims_equal(c, dims->kid[0], rows->kid[0]) != YES ||
      !is_int(call_arg(c, norm, "channel_axis"), 1) ||
      call_arg(c, norm, "axes") != list_slice(c, all_axes(c, rows->n), 2, rows->n))
    return reshape;
  Ref groups = rows->kid[1], channels = dims->kid[1];
  if (groups->kind != K_INT || channels->kind != K_INT || groups->i < 1 || channels->i < 1 ||
      channels->i % groups->i)
    return reshape;
  Ref size = i64(c, channels->i / groups->i), gamma = OP(b, "repeat", operand(norm, 1), size);
  Ref beta = OP(b, "repeat", operand(norm, 2), size);
  return CALL_OP(c, "nn.group_norm", x, gamma, beta, groups, i64(c, 1),
                 list_slice(c, all_axes(c, dims->n), 2, dims->n), call_arg(c, norm, "epsilon"),
                 call_arg(c, norm, "center"), call_arg(c, norm, "scale"));
}

// A reshape that joins neighbours which are neighbours in the transpose's source too, and in the
// same order. The shapes must be provably those of such a join.
static Ref sink_reshape(Builder *b, Layouts *l, Ref call) {
  Ctx *c = b->c;
  Ref source = value_of(b, operand(call, 0)), order = permute_order(c, source);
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
    return restored(b, l, CALL_OP(c, "reshape", x, list_pick(c, to, inverse_order(c, left))),
                    map_get(&l->settled, x), left);
  }
  return call;
}

// Right if all shapes are known: broadcasting commutes with a transpose once the ranks are equal.
static Ref sink_elementwise(Builder *b, Layouts *l, Ref call) {
  Ctx *c = b->c;
  Ref type = infer(b->mod, call);
  EACH (x, call->kid[CALL_ARGS])
    if (is_tensor(x) && !dims_of(x)) return call;
  Ref source = dims_of(type) ? sinking_transpose(b, l, call->kid[CALL_ARGS], dims_of(type)) : NULL;
  if (!source) return call;
  Ref order = permute_order(c, source);
  EACH (x, call->kid[CALL_ARGS]) {
    if (!is_tensor(x) || !rank_of(x)) continue;
    Ref full = x;
    if (rank_of(x) < order->n)
      full = OP(b, "reshape", x,
                list_join(c, list_repeat(c, i64(c, 1), order->n - rank_of(x)), dims_of(x)));
    call = with_operand(c, call, x_at, emit_transposed(b, full, inverse_order(c, order)));
  }
  return restored(b, l, call, map_get(&l->settled, operand(source, 0)), order);
}

// Right for any operator whose row says how its attributes follow the order.
static Ref sink_by_axis(Builder *b, Layouts *l, Ref call) {
  Ctx *c = b->c;
  Ref data = operand(call, 0), inputs = data->kind == K_TUPLE ? data : LIST(c, data);
  Ref source = sinking_transpose(b, l, inputs, NULL);
  Ref order = source ? permute_order(c, source) : NULL,
      moved = source ? with_moved_axes(c, call, order) : NULL;
  if (!moved) return call;
  Refs sources = {0};
  EACH (x, inputs) PUSH(c, &sources, emit_transposed(b, x, inverse_order(c, order)));
  moved = with_operand(c, moved, 0,
                       data->kind == K_TUPLE ? tuple(c, sources.n, sources.at) : sources.at[0]);
  return restored(b, l, moved, map_get(&l->settled, operand(source, 0)),
                  order_of_result(c, moved, order));
}

// Transposes stop at operators with several tensors to order or with a tuple for a result, and at
// these, which keep the order that the program gave them.
static bool sinks_by_axis(Ctx *c, Ref call) {
  const Op *op = op_of(call);
  // Scales by blocks have all the axes of the data, and would have to follow it.
  if (word_in("quantize dequantize", op->name)) return call_arg(c, call, "block_size") == NONE;
  return (op->order == BY_AXES || op->order == DROPS_AXES || op->order == PER_AXIS) &&
         !op->expand && !word_in("nn.layer_norm nn.rms_norm prod std flip repeat tile", op->name);
}

// Each rewrite reads the source of a transpose later than the program did, or gives that source in
// place of a copy. So none of those tensors, and no result, may be written to.
static Ref convert(Builder *b, Ref binding, Ref value, void *layouts) {
  Ctx *c = b->c;
  Layouts *l = layouts;
  Map *written = &l->written;
  // A variable is made anew when its type becomes more precise.
  EACH (x, written->n ? find_all(c, bound_value(binding), K_VAR) : NONE)
    if (map_get(written, x)) map_put(c, written, renamed(b, x), NONE);
  if (!op_of(value) || !is_movable(b->mod, written, binding)) return value;

  EACH (x, used_vars(c, value))
    if (is_call(value_of(b, x), "permute_dims") && map_get(written, operand(value_of(b, x), 0)))
      return value;
  if (permute_order(c, value)) return transposed(b, operand(value, 0), permute_order(c, value));
  if (op_of(value)->order == BY_LAYOUT)
    return convert_layout(b, l, value, has_param(c, value, "layout") ? "layout" : "data_layout");
  if (is_call(value, "reshape")) value = as_group_norm(b, l, value);
  if (sinks_by_axis(c, value)) return sink_by_axis(b, l, value);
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
