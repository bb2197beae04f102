// Einstein summation and the outer product.
#include <ctype.h>
#include <math.h>

#include "ops/gradient/gradient.h"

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
      labels = list_append(c, labels, i64(c, **text));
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

typedef struct {
  Ref buffer, labels;
} Factor;

typedef struct {
  Call *k;
  VEC(Factor) factors;
  Map extents;  // label -> a list of its one extent
  Ref output;
} Einsum;

static Ref shape_for(const Einsum *e, Ref labels) {
  Refs shape = {0};
  EACH (label, labels) push_all(e->k->c, &shape, map_get(&e->extents, label));
  return list_of(e->k->c, &shape);
}

// Multiplies `n` factors, and sums over the labels that are not `kept`.
static Factor contract(const Einsum *e, const Factor *factors, int n, Ref kept) {
  Ctx *c = e->k->c;
  Stage s = stage(e->k, "einsum", shape_for(e, kept));
  Map indices = {0};
  EACH (label, kept) map_put(c, &indices, label, LIST(c, s.at->kid[label_at]));
  Ref value = NULL;
  const DType dtype = dtype_of(factors->buffer);
  for (const Factor *f = factors; f < factors + n; f++) {
    Refs at = {0};
    EACH (label, f->labels) {
      Ref extent = map_get(&e->extents, label), index = map_get(&indices, label);
      if (!index) index = map_put(c, &indices, label, reduce_axes(&s, extent));
      push_all(c, &at, broadcast_indices(c, LIST(c, dim_at(f->buffer, label_at)), extent, index));
    }
    Ref factor = load(c, f->buffer, list_of(c, &at));
    value = value ? arith(c, combiner_for(K_MUL, dtype), value, factor) : factor;
  }
  return (Factor){reduce(&s, combiner_for(K_ADD, dtype), value), kept};
}

// The labels of two factors, or of one given twice, that the result or another factor has too.
static Ref labels_needed(const Einsum *e, int first, int second) {
  Ctx *c = e->k->c;
  Refs needed = {0};
  EACH (label, list_join(c, e->factors.at[first].labels, e->factors.at[second].labels)) {
    bool elsewhere = list_find(e->output, label) >= 0;
    for (int i = 0; i < e->factors.n; i++)
      elsewhere |= i != first && i != second && list_find(e->factors.at[i].labels, label) >= 0;
    if (elsewhere && refs_find(&needed, label) < 0) PUSH(c, &needed, label);
  }
  return list_of(c, &needed);
}

static void contract_smallest_pair(Einsum *e) {
  Ctx *c = e->k->c;
  int first = 0, second = 1;
  double least = INFINITY;
  for (int i = 0; i < e->factors.n; i++)
    for (int j = i + 1; j < e->factors.n; j++) {
      double size = 1;
      EACH (dim, shape_for(e, labels_needed(e, i, j))) size *= (double)estimate(c, dim);
      if (size < least) least = size, first = i, second = j;
    }
  const Factor pair[] = {e->factors.at[first], e->factors.at[second]};
  e->factors.at[first] = contract(e, pair, 2, labels_needed(e, first, second));
  e->factors.at[second] = e->factors.at[--e->factors.n];
}

// Each sum is taken as soon as no other factor has its label, which is right since products
// distribute over sums. So a chain of matrices costs what its matmuls do.
static Ref contract_all(Einsum *e) {
  for (int i = 0; i < e->factors.n && e->factors.n > 1; i++) {
    Ref needed = labels_needed(e, i, i);
    if (needed != e->factors.at[i].labels)
      e->factors.at[i] = contract(e, &e->factors.at[i], 1, needed);
  }
  while (e->factors.n > 2) contract_smallest_pair(e);
  return contract(e, e->factors.at, e->factors.n, e->output).buffer;
}

static Einsum read_subscripts(Call *k, Ref operands) {
  Ctx *c = k->c;
  Ref used = empty_list(c);
  if (!operands->n) refuse(k, "expected at least one operand");
  const char *text = arg_str(k, "subscripts");
  Einsum e = {.k = k};
  int n_ellipsis = 0;
  EACH (x, operands) {
    require_same_dtype(k, operands->kid[0], x);
    if (x_at && *text++ != ',') refuse(k, "there are more operands than subscripts");
    Ref labels = read_labels(k, &text, rank_of(x), 0);
    PUSH(c, &e.factors, ((Factor){x, labels}));
    used = list_join(c, used, labels);
    EACH (label, labels) {
      Ref extent = LIST(c, dim_at(x, label_at)), earlier = map_get(&e.extents, label);
      map_put(c, &e.extents, label, earlier ? broadcast_shapes(k, earlier, extent) : extent);
      n_ellipsis = MAX(n_ellipsis, (int)-label->i);
    }
  }
  if (*text == ',') refuse(k, "there are more subscripts than operands");
  const bool arrow = *text;
  text += arrow ? 2 : 0;
  e.output = arrow ? read_labels(k, &text, -1, n_ellipsis) : implicit_output(c, used, n_ellipsis);
  if (*text) refuse(k, "cannot read the subscripts '%s'", arg_str(k, "subscripts"));
  EACH (label, e.output)
    if (!map_get(&e.extents, label) || list_find(e.output, label) != label_at)
      refuse(k, "the result's subscript %c is repeated, or belongs to no operand", (char)label->i);
  return e;
}

static Ref lower_einsum(Call *k) {
  Einsum e = read_subscripts(k, input(k, 0));
  return contract_all(&e);
}

// The labels as letters. Each is named by its place in `seen`, which it joins if it is new.
static const char *spell_labels(const Call *k, Refs *seen, Ref labels) {
  static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  Text text = {0};
  EACH (label, labels) {
    if (refs_find(seen, label) < 0) PUSH(k->c, seen, label);
    if (seen->n >= (int)sizeof letters) refuse(k, "its gradient needs too many subscripts");
    put_bytes(k->c, &text, &letters[refs_find(seen, label)], 1);
  }
  return text_of(&text);
}

static bool spans(const Einsum *e, const Factor *f, Ref label) {
  EACH (own, f->labels)
    if (own == label && dim_at(f->buffer, own_at) == shape_for(e, LIST(e->k->c, label))->kid[0])
      return true;
  return false;
}

// The same sum, in which the adjoint and the factor at `at` change places. A label that the factor
// repeats brings in an identity matrix, and one that only it spans a vector of ones.
static Ref emit_factor_gradient(const Einsum *e, int at, Ref adjoint) {
  Call *k = e->k;
  Ctx *c = k->c;
  Einsum back = {.k = k};
  PUSH(c, &back.factors, ((Factor){adjoint, e->output}));
  for (int i = 0; i < e->factors.n; i++)
    if (i != at) PUSH(c, &back.factors, e->factors.at[i]);
  Ref x = e->factors.at[at].buffer, labels = e->factors.at[at].labels;
  Ref dtype = dtype_node(c, dtype_of(x));
  back.output = labels;
  EACH (label, labels) {
    Ref extent = shape_for(e, LIST(c, label));
    bool is_spanned = false;
    for (int i = 0; i < back.factors.n; i++) is_spanned |= spans(e, &back.factors.at[i], label);
    if (list_find(labels, label) < label_at) {
      Ref twin = i64(c, 'z' + 1 + label_at);
      Ref identity = OP(k->b, "eye", extent->kid[0], extent->kid[0], i64(c, 0), dtype);
      back.output = with_kid(c, back.output, label_at, twin);
      PUSH(c, &back.factors, ((Factor){identity, LIST(c, label, twin)}));
    } else if (!is_spanned) {
      Ref ones = OP(k->b, "ones", shape_value(c, extent), dtype);
      PUSH(c, &back.factors, ((Factor){ones, LIST(c, label)}));
    }
  }
  Refs operands = {0}, seen = {0};
  Text text = {0};
  for (int i = 0; i < back.factors.n; i++) {
    PUSH(c, &operands, back.factors.at[i].buffer);
    put(c, &text, "%s%s", i ? "," : "", spell_labels(k, &seen, back.factors.at[i].labels));
  }
  put(c, &text, "->%s", spell_labels(k, &seen, back.output));
  Ref share = OP(k->b, "einsum", tuple(c, operands.n, operands.at), str(c, text_of(&text)));
  if (shapes_equal(c, dims_of(share), dims_of(x)) == YES) return share;
  return OP(k->b, "collapse_sum_to", share, shape_like(c, x));
}

static GRADIENT_RULE(einsum) {
  Ctx *c = k->c;
  Refs operands = {0}, shares = {0};
  EACH (field, type_of(c, input(k, 0))) PUSH(c, &operands, emit_item(k->b, input(k, 0), field_at));
  const Einsum e = read_subscripts(k, list_of(c, &operands));
  for (int i = 0; i < operands.n; i++) PUSH(c, &shares, emit_factor_gradient(&e, i, back->adjoint));
  return tuple(c, shares.n, shares.at);
}

static Ref infer_einsum(Call *k) {
  if (ranks_known(k)) return NULL;
  return tensor_type_ranked(k->c, type_of_first(k)->kid[0]->dtype, -1);
}

static Ref expand_outer(Call *k) {
  return OP(k->b, "multiply", OP(k->b, "expand_dims", input(k, 0), i64(k->c, 1)), input(k, 1));
}

static const Op rows[] = {
    {"einsum", "operands: tensors, subscripts: str", .lower = lower_einsum, .infer = infer_einsum,
     .gradient = einsum_gradient},
    {"outer", "x1: tensor[1], x2: tensor[1]", .expand = expand_outer},
};
const OpTable einsum_ops = {rows, COUNT(rows)};
