// Gradients of the operators that move, repeat or pick elements.
#include "ops/gradient/gradient.h"

GRADIENT_RULE(nothing) { return NULL; }

// Broadcasts and conversions too, which emit_gradient() undoes.
GRADIENT_RULE(identity) { return back->at == 0 ? back->adjoint : NULL; }

GRADIENT_RULE(fill) { return back->at == 1 ? back->adjoint : NULL; }

// For a linear operator that is its own transpose, such as a mask or a flip.
GRADIENT_RULE(same_call) {
  return emit(k->b, rebind_call(k->c, k->op, with_kid(k->c, k->args, 0, back->adjoint)), NULL);
}

GRADIENT_RULE(reshape) { return OP(k->b, "reshape", back->adjoint, shape_like(k->c, input(k, 0))); }

GRADIENT_RULE(permute_dims) {
  if (!has_arg(k, "axes")) return same_call_gradient(k, back);
  Ref places = all_axes(k->c, rank_of(back->result));
  return OP(k->b, "permute_dims", back->adjoint,
            with_items(k->c, places, arg_axes(k, "axes"), places));
}

GRADIENT_RULE(collapse_sum) {
  if (back->at != 0) return NULL;
  return OP(k->b, "broadcast_to", back->adjoint, shape_like(k->c, input(k, 0)));
}

GRADIENT_RULE(concat) {
  Ctx *c = k->c;
  if (!has_arg(k, "axis")) refuse(k, "its gradient needs an axis");
  const int axis = arg_axis(k, "axis");
  Ref types = type_of(c, input(k, 0)), end = i64(c, 0);
  Refs cuts = {0}, parts = {0};
  EACH (type, types) PUSH(c, &cuts, end = simplify_dim(c, add(c, end, dim_at(type, axis))));
  if (types->n > 1 && is_static(list_of(c, &cuts)))
    return OP(k->b, "split", back->adjoint, list(c, cuts.n - 1, cuts.at), arg(k, "axis"));
  EACH (type, types) {
    Ref offset = type_at ? simplify_dim(c, sub(c, i64(c, 0), cuts.at[type_at - 1])) : i64(c, 0);
    Ref offsets = with_kid(c, list_repeat(c, i64(c, 0), rank_of(type)), axis, offset);
    PUSH(c, &parts, emit_placed(k->b, back->adjoint, offsets, dims_of(type)));
  }
  return tuple(c, parts.n, parts.at);
}

GRADIENT_RULE(split) {
  Ctx *c = k->c;
  if (is_tensor(back->adjoint)) return back->adjoint;
  Ref cuts = arg(k, "indices_or_sections");
  for (int i = 1; i < cuts->n; i++)
    if (dims_hold(c, arith(c, K_LE, cuts->kid[i - 1], cuts->kid[i])) != YES)
      refuse(k, "its gradient needs indices in rising order");
  Ref whole = OP(k->b, "concat", back->adjoint, arg(k, "axis"));
  return emit_placed(k->b, whole, list_repeat(c, i64(c, 0), rank_of(whole)), dims_of(input(k, 0)));
}

// Adds each slice of `g` along `axis` to the one that `indices` names, in zeros `extent` long.
static Ref emit_scattered(Builder *b, Ref g, Ref indices, int axis, Ref extent) {
  Ctx *c = b->c;
  Ref like = OP(b, "zeros", shape_value(c, with_kid(c, dims_of(g), axis, extent)),
                dtype_node(c, dtype_of(g)));
  return OP(b, "grad.take_backward", g, like, indices, i64(c, axis));
}

// The same slice of an axis's positions says where each element came from.
GRADIENT_RULE(strided_slice) {
  Ctx *c = k->c;
  Ref x = input(k, 0), g = back->adjoint;
  if (arg(k, "axes")->kind == K_VAR) refuse(k, "its gradient needs constant axes");
  EACH (given, arg(k, "axes")) {
    const int axis = wrap_axis(k, given->i, rank_of(x));
    Ref all = OP(k->b, "relaxc.positions", dim_at(x, axis));
    Ref step = has_arg(k, "strides") ? LIST(c, arg(k, "strides")->kid[given_at]) : NONE;
    Ref taken = OP(k->b, "strided_slice", all, INTS(c, 0), LIST(c, arg(k, "begin")->kid[given_at]),
                   LIST(c, arg(k, "end")->kid[given_at]), step, arg(k, "assume_inbound"));
    g = emit_scattered(k->b, g, taken, axis, dim_at(x, axis));
  }
  return g;
}

GRADIENT_RULE(pad) {
  Ctx *c = k->c;
  Ref x = input(k, 0), g = back->adjoint, widths = arg(k, "pad_width");
  Refs offsets = {0};
  EACH (extent, dims_of(x)) {
    Ref pair = list_slice(c, widths, 2 * extent_at, 2 * extent_at + 2);
    PUSH(c, &offsets, i64(c, -pair->kid[0]->i));
    if (same(arg_str(k, "pad_mode"), "constant") || pair == INTS(c, 0, 0)) continue;
    Ref taken = OP(k->b, "nn.pad", OP(k->b, "relaxc.positions", extent), pair, arg(k, "pad_mode"));
    g = emit_scattered(k->b, g, taken, extent_at, extent);
    offsets.at[extent_at] = i64(c, 0);
  }
  return emit_placed(k->b, g, list_of(c, &offsets), dims_of(x));
}

GRADIENT_RULE(place) {
  Ctx *c = k->c;
  if (back->at != 0) return NONE;
  Refs offsets = {0};
  EACH (offset, arg(k, "offsets")) PUSH(c, &offsets, simplify_dim(c, sub(c, i64(c, 0), offset)));
  return emit_placed(k->b, back->adjoint, list_of(c, &offsets), dims_of(input(k, 0)));
}

// A tensor shaped like `x` that counts its elements from 0.
static Ref emit_numbered(Builder *b, Ref x) {
  Ref count = simplify_dim(b->c, product(b->c, dims_of(x)));
  return OP(b, "reshape", OP(b, "relaxc.positions", count), shape_like(b->c, x));
}

// For an operator that only picks elements: the same call on their numbers says which it picks.
GRADIENT_RULE(picked) {
  Ref x = input(k, 0), args = with_kid(k->c, k->args, 0, emit_numbered(k->b, x));
  Ref sources = emit(k->b, rebind_call(k->c, k->op, args), NULL);
  return OP(k->b, "grad.take_backward", back->adjoint, x, sources);
}

// For an operator that writes the operand at `updates_at` over the first. The same call on zeros
// and the updates' numbers, from 1, says which update is left where several meet.
static Ref emit_through_overwrite(Call *k, const Backward *back, int updates_at) {
  Ctx *c = k->c;
  Builder *b = k->b;
  Ref updates = input(k, updates_at), g = back->adjoint;
  Ref none = OP(b, "zeros", shape_like(c, g), dtype_node(c, I64));
  Ref numbers = OP(b, "add", emit_numbered(b, updates), scalar_constant(c, I64, 1));
  Ref args = with_items(c, k->args, INTS(c, 0, updates_at), LIST(c, none, numbers));
  Ref sources = emit(b, rebind_call(c, k->op, args), NULL);
  if (back->at == 0)
    return OP(b, "where", OP(b, "equal", sources, none), g, scalar_constant(c, dtype_of(g), 0));
  Ref count = simplify_dim(c, product(c, dims_of(updates)));
  Ref slots = OP(b, "zeros", shape_value(c, LIST(c, simplify_dim(c, add(c, count, i64(c, 1))))),
                 dtype_node(c, dtype_of(g)));
  Ref sums = OP(b, "grad.take_backward", g, slots, sources, i64(c, 0));
  return OP(b, "reshape", emit_placed(b, sums, INTS(c, -1), LIST(c, count)),
            shape_like(c, updates));
}

GRADIENT_RULE(overwrite) { return emit_through_overwrite(k, back, 1); }

static bool scatter_adds(const Call *k) {
  const char *reduction = arg_str(k, "reduction");
  if (!same(reduction, "add") && !same(reduction, "update"))
    refuse(k, "only the reductions \"update\" and \"add\" have a gradient rule");
  return same(reduction, "add");
}

GRADIENT_RULE(scatter_elements) {
  if (!scatter_adds(k)) return emit_through_overwrite(k, back, 2);
  if (back->at == 0) return back->adjoint;
  return OP(k->b, "gather_elements", back->adjoint, input(k, 1), arg(k, "axis"));
}

GRADIENT_RULE(scatter_nd) {
  if (!scatter_adds(k)) return emit_through_overwrite(k, back, 2);
  return back->at == 0 ? back->adjoint : OP(k->b, "gather_nd", back->adjoint, input(k, 1));
}

GRADIENT_RULE(index_put) {
  if (!arg_int(k, "accumulate")) return emit_through_overwrite(k, back, 2);
  return back->at == 0 ? back->adjoint : OP(k->b, "index_tensor", back->adjoint, input(k, 1));
}

GRADIENT_RULE(take) {
  Ref indices = input(k, 1);
  if (same(arg_str(k, "mode"), "nan")) refuse(k, "the mode \"nan\" has no gradient rule");
  if (!same(arg_str(k, "mode"), "fast")) return picked_gradient(k, back);
  if (!is_tensor(indices)) indices = emit_scalar(k->b, I64, indices);
  return OP(k->b, "grad.take_backward", back->adjoint, input(k, 0), indices, arg(k, "axis"));
}

GRADIENT_RULE(gather_elements) {
  return OP(k->b, "scatter_elements", OP(k->b, "zeros_like", input(k, 0)), input(k, 1),
            back->adjoint, arg(k, "axis"), str(k->c, "add"));
}

// Sums the adjoint over `axes` of the shape `dims`, which keeps the copies of an element apart.
static Ref emit_sum_of_copies(Call *k, const Backward *back, Ref dims, Ref axes) {
  Ref apart = OP(k->b, "reshape", back->adjoint, shape_value(k->c, dims));
  return OP(k->b, "reshape", OP(k->b, "sum", apart, axes), shape_like(k->c, input(k, 0)));
}

GRADIENT_RULE(repeat) {
  Ref dims = dims_of(input(k, 0));
  const int place = has_arg(k, "axis") ? arg_axis(k, "axis") + 1 : dims->n;
  return emit_sum_of_copies(k, back, list_insert(k->c, dims, place, arg(k, "repeats")),
                            INTS(k->c, place));
}

GRADIENT_RULE(tile) {
  Ctx *c = k->c;
  Ref dims = dims_of(input(k, 0)), repeats = arg(k, "repeats");
  Refs apart = {0}, axes = {0};
  for (int from_end = rank_of(back->result); from_end > 0; from_end--) {
    if (from_end <= repeats->n) {
      PUSH(c, &axes, i64(c, apart.n));
      PUSH(c, &apart, repeats->kid[repeats->n - from_end]);
    }
    if (from_end <= dims->n) PUSH(c, &apart, dims->kid[dims->n - from_end]);
  }
  return emit_sum_of_copies(k, back, list_of(c, &apart), list_of(c, &axes));
}
