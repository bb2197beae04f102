#include "passes/graph/reorder.h"

Ref permute_order(Ctx *c, Ref value) {
  const int rank = is_call(value, "permute_dims") ? rank_of(operand(value, 0)) : -1;
  if (rank < 0) return NULL;
  Ref given = operand(value, 1);
  Refs axes = {0};
  for (int i = 0; i < rank; i++)
    PUSH(c, &axes, i64(c, given == NONE ? rank - 1 - i : (given->kid[i]->i + rank) % rank));
  return list_of(c, &axes);
}

Ref inverse_order(Ctx *c, Ref order) {
  Refs axes = {0};
  for (int i = 0; i < order->n; i++) PUSH(c, &axes, i64(c, list_find(order, i64(c, i))));
  return list_of(c, &axes);
}

Ref order_between(Ctx *c, const char *from, const char *to) {
  Refs axes = {0};
  for (const char *letter = to; *letter && strchr(from, *letter) && !strchr(letter + 1, *letter);
       letter++)
    PUSH(c, &axes, i64(c, strchr(from, *letter) - from));
  return (size_t)axes.n == strlen(from) && strlen(from) == strlen(to) ? list_of(c, &axes) : NULL;
}

bool has_param(Ctx *c, Ref call, const char *name) {
  return find_param(signature_of(c, op_of(call)), name) >= 0;
}

Ref order_without(Ctx *c, Ref order, Ref gone) {
  Refs left = {0};
  EACH (axis, order) {
    int64_t below = 0;
    EACH (other, gone) below += other->i < axis->i;
    if (list_find(gone, axis) < 0) PUSH(c, &left, i64(c, axis->i - below));
  }
  return list_of(c, &left);
}

// NULL unless all the axes are constants, and in range.
static Ref moved_axes(Ctx *c, Ref axes, Ref order) {
  if (axes->kind == K_INT)
    return axes->i < -order->n || axes->i >= order->n ? NULL
                                                      : order->kid[(axes->i + order->n) % order->n];
  if (axes->kind != K_LIST && axes->kind != K_TUPLE) return NULL;
  Refs moved = {0};
  EACH (axis, axes) {
    PUSH(c, &moved, moved_axes(c, axis, order));
    if (!moved.at[axis_at]) return NULL;
  }
  return list_of(c, &moved);
}

// NULL unless the items, `each` for an axis, are all spelled out.
static Ref moved_items(Ctx *c, Ref items, int each, Ref order) {
  if (items->kind == K_SHAPE) {
    Ref dims = moved_items(c, dims_of(items), each, order);
    return dims ? shape_value(c, dims) : NULL;
  }
  if (!has_trait(items, VARIADIC) || items->n != each * order->n) return NULL;
  Refs moved = {0};
  EACH (axis, inverse_order(c, order))
    push_all(c, &moved, list_slice(c, items, each * (int)axis->i, each * ((int)axis->i + 1)));
  return with_kids(c, items, moved.at);
}

Ref with_moved_axes(Ctx *c, Ref call, Ref order) {
  static const struct {
    const char *name;
    int each;  // items for an axis; 0 if it names axes
  } params[] = {{"axis", 0},    {"axes", 0},  {"channel_axis", 0}, {"pad_width", 2},
                {"offsets", 1}, {"shape", 1}, {"repeats", 1}};
  for (int i = 0; i < COUNT(params); i++) {
    const int each = params[i].each;
    if ((each > 0) != (op_of(call)->order == PER_AXIS) || !has_param(c, call, params[i].name))
      continue;
    Ref given = call_arg(c, call, params[i].name);
    Ref moved = each ? moved_items(c, given, each, order) : moved_axes(c, given, order);
    if (!moved) return NULL;
    call = with_arg(c, call, params[i].name, moved);
  }
  return call;
}

Ref order_of_result(Ctx *c, Ref moved, Ref order) {
  const bool drops = op_of(moved)->order == DROPS_AXES &&
                     !(has_param(c, moved, "keepdims") && call_arg(c, moved, "keepdims")->i);
  return drops ? order_without(c, order, call_arg(c, moved, "axis")) : order;
}
