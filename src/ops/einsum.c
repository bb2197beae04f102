// Einstein summation and the outer product.
#include <ctype.h>

#include "ops/axes.h"

// A label is a letter, or -1, -2, ... for the axes of an ellipsis from its right end.
static Ref read_labels(const Call *k, const char **text, int rank, int n_ellipsis) {
  Ctx *c = k->c;
  Ref labels = empty_list(c);
  int dots = -1;
  for (; **text && **text != ',' && !starts_with(*text, "->"); ++*text) {
    if (dots < 0 && starts_with(*text, "...")) {
      dots = labels->n;
      *text += 2;
    } else if (isalpha((unsigned char)**text) && labels->n < MAX_RANK) {
      labels = list_insert(c, labels, labels->n, i64(c, **text));
    } else if (**text != ' ') {
      refuse(k, "cannot read the subscripts '%s'", arg_str(k, "subscripts"));
    }
  }
  const int spare = rank < 0 ? n_ellipsis : rank - labels->n;
  if (rank >= 0 && (spare < 0 || (spare > 0 && dots < 0)))
    refuse(k, "%d subscripts do not suit an operand of %d dimensions", labels->n, rank);
  for (int i = 1; i <= spare && dots >= 0; i++) labels = list_insert(c, labels, dots, i64(c, -i));
  return labels;
}

// Without an arrow: the ellipsis, then the letters that occur once, in alphabetical order.
static Ref implicit_output(Ctx *c, Ref used, int n_ellipsis) {
  Refs labels = {0};
  for (int label = -n_ellipsis; label <= 'z'; label++) {
    int count = 0;
    EACH (other, used) count += other->i == label;
    if (label < 0 || count == 1) PUSH(c, &labels, i64(c, label));
  }
  return list_of(c, &labels);
}

static Ref lower_einsum(Call *k) {
  Ctx *c = k->c;
  Ref operands = input(k, 0), used = empty_list(c);
  if (!operands->n) refuse(k, "expected at least one operand");
  const char *text = arg_str(k, "subscripts");
  Refs terms = {0};
  Map extents = {0}, indices = {0};
  int n_ellipsis = 0;
  EACH (x, operands) {
    require_same_dtype(k, operands->kid[0], x);
    if (x_at && *text++ != ',') refuse(k, "there are more operands than subscripts");
    PUSH(c, &terms, read_labels(k, &text, rank_of(x), 0));
    used = list_join(c, used, terms.at[x_at]);
    EACH (label, terms.at[x_at]) {
      Ref extent = LIST(c, dim_at(x, label_at)), earlier = map_get(&extents, label);
      map_put(c, &extents, label, earlier ? broadcast_shapes(k, earlier, extent) : extent);
      n_ellipsis = MAX(n_ellipsis, (int)-label->i);
    }
  }
  if (*text == ',') refuse(k, "there are more subscripts than operands");
  const bool arrow = *text;
  text += arrow ? 2 : 0;
  Ref output = arrow ? read_labels(k, &text, -1, n_ellipsis) : implicit_output(c, used, n_ellipsis);
  if (*text) refuse(k, "cannot read the subscripts '%s'", arg_str(k, "subscripts"));
  Refs shape = {0};
  EACH (label, output) {
    if (!map_get(&extents, label) || list_find(output, label) != label_at)
      refuse(k, "the result's subscript %c is repeated, or belongs to no operand", (char)label->i);
    push_all(c, &shape, map_get(&extents, label));
  }
  Stage s = stage(k, "einsum", list_of(c, &shape));
  EACH (label, output) map_put(c, &indices, label, LIST(c, s.at->kid[label_at]));
  Ref value = NULL;
  const DType dtype = dtype_of(operands->kid[0]);
  EACH (x, operands) {
    Refs at = {0};
    EACH (label, terms.at[x_at]) {
      Ref extent = map_get(&extents, label), index = map_get(&indices, label);
      if (!index) index = map_put(c, &indices, label, reduce_axes(&s, extent));
      push_all(c, &at, broadcast_indices(c, LIST(c, dim_at(x, label_at)), extent, index));
    }
    Ref factor = load(c, x, list_of(c, &at));
    value = value ? arith(c, combiner_for(K_MUL, dtype), value, factor) : factor;
  }
  return reduce(&s, combiner_for(K_ADD, dtype), value);
}

static Ref infer_einsum(Call *k) {
  if (ranks_known(k)) return NULL;
  return tensor_type_ranked(k->c, type_of_first(k)->kid[0]->dtype, -1);
}

static Ref expand_outer(Call *k) {
  return OP(k->b, "multiply", OP(k->b, "expand_dims", input(k, 0), i64(k->c, 1)), input(k, 1));
}

static const Op rows[] = {
    {"einsum", "operands: tensors, subscripts: str", .lower = lower_einsum, .infer = infer_einsum},
    {"outer", "x1: tensor[1], x2: tensor[1]", .expand = expand_outer},
};
const OpTable einsum_ops = {rows, COUNT(rows)};
