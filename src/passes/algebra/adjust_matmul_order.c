// Chooses between (a @ b) @ c and a @ (b @ c). A low-rank update x @ (A @ B) thus never forms its
// large matrix.
#include "passes/algebra/rule.h"
#include "passes/graph/reorder.h"

typedef struct {
  Ref factors[3];
  bool transposed[3];
  bool left_first;  // as it stands
} Chain;

static Ref swapped_order(Ctx *c, int rank) {
  return list_insert(c, all_axes(c, rank - 1), rank - 2, i64(c, rank - 1));
}

// Reads the product on one side of `outer`, which may be transposed: (p @ q)^T is q^T @ p^T.
static bool read_chain(const Site *s, Ref outer, int side, Chain *chain) {
  Ctx *c = s->b->c;
  Ref permute = sole_producer(s, operand(outer, side), "permute_dims");
  Ref inner = sole_producer(s, permute ? operand(permute, 0) : operand(outer, side), "matmul");
  if (!inner || !keeps_dtype(c, inner) || !dims_of(operand(outer, !side))) return false;
  if (permute && (MIN(rank_of(operand(inner, 0)), rank_of(operand(inner, 1))) < 2 ||
                  permute_order(c, permute) != swapped_order(c, rank_of(operand(permute, 0)))))
    return false;
  *chain = (Chain){.left_first = side == LEFT};
  chain->factors[side == LEFT ? 2 : 0] = operand(outer, !side);
  for (int i = 0; i < 2; i++) {
    chain->factors[side + i] = operand(inner, permute ? !i : i);
    chain->transposed[side + i] = permute != NULL;
  }
  // A vector's product with a batch of matrices is a matrix, and would be multiplied as one.
  const bool has_vector = MIN(rank_of(chain->factors[0]), rank_of(chain->factors[2])) == 1;
  return rank_of(chain->factors[1]) == 2 || (rank_of(chain->factors[1]) > 2 && !has_vector);
}

static Ref emit_factor(Builder *b, const Chain *chain, int at) {
  Ref factor = chain->factors[at];
  if (!chain->transposed[at]) return factor;
  const int rank = rank_of(factor);
  return OP(b, "permute_dims", factor, rank == 2 ? NONE : swapped_order(b->c, rank));
}

// Gives the second product, unbound.
static Ref emit_chain(Builder *b, const Chain *chain, bool left_first) {
  Ref left = emit_factor(b, chain, 0), middle = emit_factor(b, chain, 1);
  if (left_first) left = OP(b, "matmul", left, middle);
  Ref right = emit_factor(b, chain, 2);
  if (!left_first) right = OP(b, "matmul", middle, right);
  return CALL_OP(b->c, "matmul", left, right);
}

// The multiplications of both products; NULL if their sizes are not known.
static Ref cost_of(const Site *s, const Chain *chain, bool left_first) {
  Ctx *c = s->b->c;
  Builder trial = begin_function(s->b->mod, NULL);
  emit(&trial, emit_chain(&trial, chain, left_first), NULL);
  Ref cost = i64(c, 0);
  EACH (binding, list_of(c, &trial.bindings)) {
    Ref dims = dims_of(bound_var(binding)), value = bound_value(binding);
    if (!dims) return NULL;
    if (is_call(value, "matmul"))
      cost = add(c, cost, mul(c, product(c, dims), last_of(dims_of(operand(value, 0)))));
  }
  return cost;
}

static Ref stated_bound(Ref func, const char *key, Ref symbol) {
  Ref bounds = attr(func, key);
  Ref bound = bounds && bounds->kind == K_DICT ? dict_get(bounds, name_of(symbol)) : NULL;
  return bound && bound->kind == K_INT ? bound : NULL;
}

// Empty tensors cost nothing either way, so sizes are taken to be at least 1.
static bool is_cheaper(const Site *s, Ref cost, Ref other) {
  Ctx *c = s->b->c;
  Facts facts = {0};
  EACH (symbol, used_vars(c, LIST(c, cost, other))) {
    Ref lower = stated_bound(s->func, "tir_var_lower_bound", symbol);
    assume_bounds(c, &facts, symbol, lower && lower->i > 1 ? lower : i64(c, 1),
                  stated_bound(s->func, "tir_var_upper_bound", symbol));
  }
  return prove(c, &facts, EXPR(c, "cost < other", cost, other));
}

// Two neighbours that are known ahead go together at any cost, since their product is made once.
static bool should_regroup(const Site *s, const Chain *chain) {
  Ref present = cost_of(s, chain, chain->left_first), other = cost_of(s, chain, !chain->left_first);
  if (!present || !other) return false;
  bool ahead[3];
  for (int i = 0; i < 3; i++) ahead[i] = is_known_ahead(&s->stages, chain->factors[i]);
  if (ahead[1] && ahead[0] != ahead[2]) return ahead[0] != chain->left_first;
  return is_cheaper(s, other, present);
}

// Right, up to rounding, if all five tensors have one dtype and nothing else needs the inner
// product.
static Ref regroup(Site *s, Ref outer) {
  Chain chain;
  if (!keeps_dtype(s->b->c, outer)) return NULL;
  for (int side = LEFT; side <= RIGHT; side++)
    if (read_chain(s, outer, side, &chain) && should_regroup(s, &chain))
      return emit_chain(s->b, &chain, !chain.left_first);
  return NULL;
}

static Ref run(Ctx *c, Ref module, Ref args) {
  (void)args;
  return apply_rule(c, module, "matmul", regroup);
}

const Pass adjust_matmul_order_pass = {
    "AdjustMatmulOrder", "", "Regroups a product of three matrices where that costs less", run};
