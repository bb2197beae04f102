// Gradients of matrix products, convolutions, pools and resizes. Those of products are products
// again, and so get the same schedules.
#include "ops/gradient/gradient.h"

// The axes below `rank`, with those at `first` and after it in each other's place.
static Ref swapped_axes(Ctx *c, int rank, int first) {
  return with_items(c, all_axes(c, rank), INTS(c, first, first + 1), INTS(c, first + 1, first));
}

static Ref emit_transposed(Builder *b, Ref x) {
  return OP(b, "permute_dims", x, swapped_axes(b->c, rank_of(x), rank_of(x) - 2));
}

static Ref emit_rows(Builder *b, Ref x) {
  Ctx *c = b->c;
  Ref rows = product(c, list_drop(c, dims_of(x), rank_of(x) - 1));
  return OP(b, "reshape", x, shape_value(c, LIST(c, simplify_dim(c, rows), last_of(dims_of(x)))));
}

GRADIENT_RULE(matmul) {
  Ctx *c = k->c;
  Builder *b = k->b;
  Ref g = back->adjoint, other = emit_converted(b, input(k, 1 - back->at), dtype_of(g));
  const bool row = rank_of(input(k, 0)) == 1, column = rank_of(input(k, 1)) == 1;
  if (column) g = OP(b, "expand_dims", g, i64(c, -1));
  if (row) g = OP(b, "expand_dims", g, i64(c, -2));
  if (rank_of(other) == 1) other = OP(b, "expand_dims", other, i64(c, back->at == 0));
  if (back->at == 0) return OP(b, "matmul", g, emit_transposed(b, other));
  // A matrix that a whole batch shares gets one long sum, and not a product for each sample.
  if (rank_of(input(k, 1)) <= 2 && rank_of(other) > 2)
    other = emit_rows(b, other), g = emit_rows(b, g);
  Ref share = OP(b, "matmul", emit_transposed(b, other), g);
  return column ? OP(b, "squeeze", share, i64(c, -1)) : share;
}

// The layout with each of the two letters `from` replaced by its fellow in `to`.
static Ref relettered(Ctx *c, Ref layout, const char *from, const char *to) {
  Text text = {0};
  for (const char *letter = str_of(layout); *letter; letter++) {
    const char *found = strchr(from, *letter);
    put(c, &text, "%c", found ? to[found - from] : *letter);
  }
  return str(c, text_of(&text));
}

static int spatial_rank(const Call *k) { return rank_of(input(k, 0)) - 2; }

// The axes that a layout argument gives to `leading`, and then to the spatial letters.
static Ref axes_in(const Call *k, const char *layout, const char *leading) {
  const int n = spatial_rank(k);
  return layout_axes(k, layout, n + 2, format(k->c, "%s%s", leading, spatial_letters(n)));
}

static Ref emit_cropped(Builder *b, Ref x, Ref like) {
  return emit_placed(b, x, list_repeat(b->c, i64(b->c, 0), rank_of(x)), dims_of(like));
}

// The gradient of the weights by which windows of `image` make `sums`. It is a convolution in which
// `sums` is the kernel, batch and channels change roles, and so do strides and dilation. `letters`
// are the kernel layout's for the channels of `sums` and of `image`.
static Ref emit_weight_gradient(Call *k, Ref image, const char *image_layout, Ref sums,
                                const char *sums_layout, const char *letters) {
  Ctx *c = k->c;
  Builder *b = k->b;
  const int n = spatial_rank(k);
  Ref groups = arg(k, "groups"), layout = relettered(c, arg(k, image_layout), "NC", "CN");
  if (groups->i > 1) {  // [N, groups * C, ...] becomes [groups * N, C, ...]
    image = OP(b, "permute_dims", image, axes_in(k, image_layout, "NC"));
    Ref dims = dims_of(image), batch = dims->kid[0];
    dims = with_kid(c, dims, 1, simplify_dim(c, floordiv(c, dims->kid[1], groups)));
    image = OP(b, "reshape", image, shape_value(c, list_insert(c, dims, 1, groups)));
    image = OP(b, "permute_dims", image, swapped_axes(c, n + 3, 0));
    image = OP(b, "reshape", image, shape_value(c, with_kid(c, dims, 0, mul(c, batch, groups))));
    layout = str(c, format(c, "CN%s", spatial_letters(n)));
  }
  Ref share = OP(b, format(c, "nn.conv%dd", n), image, sums, arg(k, "dilation"), arg(k, "padding"),
                 arg(k, "strides"), groups, layout, relettered(c, arg(k, sums_layout), "NC", "IO"),
                 relettered(c, arg(k, "kernel_layout"), letters, "CN"));
  return emit_cropped(b, share, input(k, 1));
}

GRADIENT_RULE(conv) {
  Ctx *c = k->c;
  Ref g = back->adjoint, other = emit_converted(k->b, input(k, 1 - back->at), dtype_of(g));
  if (back->at == 1) return emit_weight_gradient(k, other, "data_layout", g, "out_layout", "OI");
  const int n = spatial_rank(k);
  Ref x = input(k, 0), padding = arg(k, "padding"), offsets = list_repeat(c, i64(c, 0), n + 2);
  Ref kept = padding, extra = list_repeat(c, i64(c, 0), n);
  for (int i = 0; i < n; i++) {
    const int axis = (int)axes_in(k, "data_layout", "NC")->kid[2 + i]->i;
    Ref taps = dim_at(other, (int)axes_in(k, "kernel_layout", "OI")->kid[2 + i]->i);
    Ref padded = add(c, dim_at(x, axis), add(c, padding->kid[i], padding->kid[n + i]));
    Ref stride = arg(k, "strides")->kid[i], dilation = arg(k, "dilation")->kid[i];
    Ref unread = simplify_dim(c, EXPR(c, "(padded - (taps - 1) * dilation - 1) % stride", padded,
                                      taps, dilation, stride));
    if (unread->kind == K_INT) {
      extra = with_kid(c, extra, i, unread);
    } else {  // the padding is cut off afterwards, where the size may be symbolic
      kept = with_items(c, kept, INTS(c, i, n + i), INTS(c, 0, 0));
      offsets = with_kid(c, offsets, axis, i64(c, -padding->kid[i]->i));
    }
  }
  Ref share = OP(k->b, format(c, "nn.conv%dd_transpose", n), g, other, arg(k, "strides"), kept,
                 extra, arg(k, "dilation"), arg(k, "groups"), arg(k, "out_layout"),
                 relettered(c, arg(k, "kernel_layout"), "OI", "IO"), arg(k, "data_layout"));
  return emit_placed(k->b, share, offsets, dims_of(x));
}

GRADIENT_RULE(conv_transpose) {
  Ctx *c = k->c;
  Ref g = back->adjoint, other = emit_converted(k->b, input(k, 1 - back->at), dtype_of(g));
  if (back->at == 1) return emit_weight_gradient(k, g, "out_layout", other, "data_layout", "IO");
  Ref share = OP(k->b, format(c, "nn.conv%dd", spatial_rank(k)), g, other, arg(k, "strides"),
                 arg(k, "padding"), arg(k, "dilation"), arg(k, "groups"), arg(k, "out_layout"),
                 relettered(c, arg(k, "kernel_layout"), "OI", "IO"), arg(k, "data_layout"));
  return emit_cropped(k->b, share, input(k, 0));
}

GRADIENT_RULE(pool) {
  Ref args = list_insert(k->c, k->args, 0, back->adjoint);
  const char *folder = spatial_rank(k) == 2 ? "grad" : "relaxc";  // TVM has only the former
  return emit_op(k->b, format(k->c, "%s%s_backward", folder, strchr(k->op->name, '.')), args->n,
                 args->kid);
}

// For an operator that resizes each spatial axis linearly and apart from the others. The same call
// on the rows of an identity matrix gives the matrix by which it multiplies `axis`. The adjoint `g`
// is multiplied by its transpose.
static Ref emit_through_axis(Call *k, Ref g, int axis) {
  Ctx *c = k->c;
  Builder *b = k->b;
  Ref axes = axes_in(k, "layout", "NC"), extent = dim_at(input(k, 0), axis), size = dim_at(g, axis);
  Ref ones = list_repeat(c, i64(c, 1), axes->n), batch = axes->kid[0];
  Ref rows = OP(b, "eye", extent, extent, i64(c, 0), dtype_node(c, dtype_of(g)));
  Ref dims = with_items(c, ones, INTS(c, batch->i, axis), LIST(c, extent, extent));
  Ref sizes = list_pick(c, with_kid(c, ones, axis, size), list_slice(c, axes, 2, axes->n));
  Call along = *k;
  along.args = with_items(c, k->args, INTS(c, 0, 1),
                          LIST(c, OP(b, "reshape", rows, shape_value(c, dims)),
                               has_arg(k, "size") ? shape_value(c, sizes) : sizes));
  if (has_arg(k, "extrapolation_value")) set_arg(&along, "extrapolation_value", f64(c, 0));
  Ref matrix = emit(b, rebind_call(c, k->op, along.args), NULL);
  const bool batch_leads = batch->i < axis;
  matrix = OP(b, "reshape", matrix,
              shape_value(c, batch_leads ? LIST(c, extent, size) : LIST(c, size, extent)));
  const char *const letters = "abcde";
  const char *subscripts = format(c, "%.*s,%s->%.*sz%.*s", axes->n, letters,
                                  format(c, batch_leads ? "z%c" : "%cz", letters[axis]), axis,
                                  letters, axes->n - axis - 1, letters + axis + 1);
  return OP(b, "einsum", TUPLE(c, g, matrix), str(c, subscripts));
}

GRADIENT_RULE(resize) {
  Ref g = back->adjoint, axes = axes_in(k, "layout", "NC");
  EACH (axis, list_slice(k->c, axes, 2, axes->n)) g = emit_through_axis(k, g, (int)axis->i);
  return g;
}

GRADIENT_RULE(adaptive_pool) {
  Ctx *c = k->c;
  Ref x = input(k, 0), g = back->adjoint, axes = axes_in(k, "layout", "NC"), count = i64(c, 1);
  if (arg(k, "layout") != arg(k, "out_layout")) refuse(k, "its gradient needs a single layout");
  EACH (axis, list_slice(c, axes, 2, axes->n)) {
    Ref windows = dim_at(g, (int)axis->i), extent = dim_at(x, (int)axis->i);
    Ref size = simplify_dim(c, floordiv(c, extent, windows));
    if (!is_int(windows, 1) &&
        (size->kind != K_INT || dims_equal(c, mul(c, size, windows), extent) != YES)) {
      g = emit_through_axis(k, g, (int)axis->i);
      continue;
    }
    count = simplify_dim(c, mul(c, count, size));
    if (!is_int(windows, 1)) g = OP(k->b, "repeat", g, size, axis);
  }
  g = OP(k->b, "divide", g, emit_scalar(k->b, dtype_of(g), count));
  return OP(k->b, "broadcast_to", g, shape_like(c, x));
}
