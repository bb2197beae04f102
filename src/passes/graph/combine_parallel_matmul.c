// Matrix products that share their left operand become one, whose result is split. Their biases and
// their activation are applied before the split if all of them have such.
#include "analysis/constants.h"
#include "passes/clean/eliminate_common_subexpr.h"
#include "passes/clean/tidy.h"
#include "passes/common/functions.h"

typedef struct {
  int matmul, add, activation;  // positions; -1 if absent
  Ref bias;
} Branch;
// A split is at fixed places, so only the last may have a symbolic width.
typedef struct {
  Branch *at;
  int n, cap;
  int first;  // the position of the earliest matmul
} Branches;

typedef struct {
  Mod *m;
  bool weights_only;
  Map written, stages;
  Flow flow;
  const int *stretch;
  int *last_matmul;   // of each binding: the latest matmul that it depends on, plus 1
  Ref *replacements;  // of each binding: a list of bindings, or NULL
} Combiner;

static Ref value_at(const Combiner *s, int at) { return bound_value(s->flow.binding[at]); }

static int sole_user(const Combiner *s, int at) {
  const Positions *users = &s->flow.users[at];
  const bool found = users->n == 1 && users->at[0] < s->flow.n;
  return found && s->stretch[users->at[0]] == s->stretch[at] ? users->at[0] : -1;
}

static bool has_fixed_width(Ref tensor) { return last_of(dims_of(tensor))->kind == K_INT; }

// Whether a weight can be had before the matmul at `first`.
static bool is_ready(const Combiner *s, Ref weight, int first) {
  if (!dims_of(weight) || !rank_of(weight)) return false;
  if (s->weights_only && (!has_fixed_width(weight) || !is_known_ahead(&s->stages, weight)))
    return false;
  const int from = definer_of(&s->flow, weight);
  return from < 0 || s->last_matmul[from] <= first;
}

// What must agree for tensors to be joined along their last axis.
static Ref join_key(Ctx *c, Ref tensor) {
  return LIST(c, dtype_node(c, dtype_of(tensor)),
              list_drop(c, dims_of(tensor), rank_of(tensor) - 1));
}

static bool is_product(Ref value) {
  return is_call(value, "matmul") || is_call(value, "relaxc.block_matmul");
}

// Whether an argument of a product has an item for each column: weights, scales or zero points.
static bool has_columns(Ref product, int at) { return at > 0 && is_tensor(operand(product, at)); }

static bool are_weights_ready(const Combiner *s, Ref product, int first) {
  EACH (given, product->kid[CALL_ARGS])
    if (has_columns(product, given_at) && !is_ready(s, given, first)) return false;
  return true;
}

// What must agree for products to be joined, beside the dtype of their results.
static Ref product_key(Ctx *c, Ref product) {
  Ref key = product->kid[CALL_ARGS];
  EACH (given, key)
    if (has_columns(product, given_at)) key = with_kid(c, key, given_at, join_key(c, given));
  return is_call(product, "matmul") ? list_slice(c, key, 0, 2) : key;
}

static int find_activation(const Combiner *s, int at) {
  static const char *const activations[] = {"nn.relu", "nn.gelu", "nn.gelu_tanh", "nn.silu"};
  const int user = sole_user(s, at);
  for (int i = 0; user >= 0 && i < COUNT(activations); i++)
    if (is_call(value_at(s, user), activations[i])) return user;
  return -1;
}

static bool find_biases(const Combiner *s, Branches *branches) {
  Ctx *c = s->m->c;
  for (int i = 0; i < branches->n; i++) {
    Branch *branch = &branches->at[i];
    Ref product = bound_var(s->flow.binding[branch->matmul]);
    branch->add = sole_user(s, branch->matmul);
    if (branch->add < 0 || !is_call(value_at(s, branch->add), "add")) return false;
    Ref sum = value_at(s, branch->add);
    branch->bias = operand(sum, operand(sum, 0) == product);
    if (!is_ready(s, branch->bias, branches->first) ||
        last_of(dims_of(branch->bias)) != last_of(dims_of(product)) ||
        join_key(c, branch->bias) != join_key(c, branches->at[0].bias))
      return false;
  }
  return true;
}

static bool find_activations(const Combiner *s, Branches *branches, bool biased) {
  for (int i = 0; i < branches->n; i++) {
    Branch *branch = &branches->at[i];
    branch->activation = find_activation(s, biased ? branch->add : branch->matmul);
    if (branch->activation < 0 ||
        op_of(value_at(s, branch->activation)) != op_of(value_at(s, branches->at[0].activation)))
      return false;
  }
  return true;
}

static Ref join_last_axes(Builder *b, const Refs *parts) {
  return OP(b, "concat", tuple(b->c, parts->n, parts->at), i64(b->c, rank_of(parts->at[0]) - 1));
}

// Right if the products have one left operand, one stretch and one result dtype, and their weights
// one dtype and the same dimensions but for the last; and if no weight or bias needs one of
// the products. A bias or an activation joins only as the sole user of what it follows, and a bias
// must span the last axis, since one that is broadcast along it could not be concatenated.
static void combine(Combiner *s, Branches *branches) {
  Ctx *c = s->m->c;
  const bool biased = find_biases(s, branches), activated = find_activations(s, branches, biased);
  Refs biases = {0}, cuts = {0};
  int64_t width = 0;
  for (int i = 0; i < branches->n; i++) {
    if (i) PUSH(c, &cuts, i64(c, width));
    Ref weight = operand(value_at(s, branches->at[i].matmul), 1);
    PUSH(c, &biases, branches->at[i].bias);
    if (has_fixed_width(weight) &&
        __builtin_add_overflow(width, last_of(dims_of(weight))->i, &width))
      return;
  }
  Ref first = s->flow.binding[branches->first];
  c->pos = first->pos;
  Builder b = begin_function(s->m, empty_list(c));
  b.dataflow = first->i != PLAIN;
  Ref joined = bound_value(first), args = joined->kid[CALL_ARGS];
  for (int at = 0; at < args->n; at++) {
    if (!has_columns(joined, at)) continue;
    Refs parts = {0};
    for (int i = 0; i < branches->n; i++)
      PUSH(c, &parts, operand(value_at(s, branches->at[i].matmul), at));
    args = with_kid(c, args, at, join_last_axes(&b, &parts));
  }
  joined = with_kid(c, joined, CALL_ARGS, args);
  if (!s->weights_only && is_call(joined, "matmul"))
    joined = with_arg(c, joined, "out_dtype", dtype_node(c, dtype_of(bound_var(first))));
  Ref result = emit(&b, joined, NULL);
  if (biased) result = OP(&b, "add", result, join_last_axes(&b, &biases));
  if (activated) result = OP(&b, op_of(value_at(s, branches->at[0].activation))->name, result);
  result = OP(&b, "split", result, list_of(c, &cuts), i64(c, rank_of(result) - 1));
  for (int i = 0; i < branches->n; i++) {
    const Branch *branch = &branches->at[i];
    const int last = activated ? branch->activation : biased ? branch->add : branch->matmul;
    s->replacements[branch->matmul] = empty_list(c);
    if (biased) s->replacements[branch->add] = empty_list(c);
    Ref taken = LIST(c, with_kid(c, s->flow.binding[last], BIND_VALUE, item(c, result, i)));
    s->replacements[last] =
        branch->matmul != branches->first ? taken : list_join(c, list_of(c, &b.bindings), taken);
  }
}

static void add_branch(const Combiner *s, Branches *branches, int at) {
  Branch last = {.matmul = at};
  Branch *before = branches->n ? &branches->at[branches->n - 1] : NULL;
  if (before && !has_fixed_width(operand(value_at(s, before->matmul), 1))) {
    if (!has_fixed_width(operand(value_at(s, at), 1))) return;
    last = *before;
    before->matmul = at;
  }
  PUSH(s->m->c, branches, last);
}

static Ref combine_seq(Mod *m, Ref seq, void *arg) {
  Combiner *s = arg;
  Ctx *c = m->c;
  s->flow = flow_of(c, seq, NULL);
  s->stretch = stretches_of(m, &s->written, seq);
  s->last_matmul = NEW(c, int, s->flow.n);
  s->replacements = NEW(c, Ref, s->flow.n);
  Map by_key = {0};
  VEC(Branches *) groups = {0};
  for (int at = 0; at < s->flow.n; at++) {
    for (int i = 0; i < s->flow.needs[at].n; i++)
      s->last_matmul[at] = MAX(s->last_matmul[at], s->last_matmul[s->flow.needs[at].at[i]]);
    Ref value = value_at(s, at), var = bound_var(s->flow.binding[at]);
    if (!is_product(value)) continue;
    s->last_matmul[at] = at + 1;
    Ref weight = operand(value, 1);
    if (s->flow.binding[at]->i == PLAIN && !s->weights_only) continue;
    if (rank_of(weight) < 2 || !are_weights_ready(s, value, at) || !dims_of(var) || !dtype_of(var))
      continue;
    Ref key = LIST(c, product_key(c, value), dtype_node(c, dtype_of(var)), i64(c, s->stretch[at]));
    Branches *branches = (Branches *)map_get(&by_key, key);
    if (!branches || !are_weights_ready(s, value, branches->first)) {
      branches = NEW(c, Branches, 1);
      branches->first = at;
      map_put(c, &by_key, key, branches);
      PUSH(c, &groups, branches);
    }
    add_branch(s, branches, at);
  }
  if (groups.n == 0) return seq;
  for (int i = 0; i < groups.n; i++)
    if (groups.at[i]->n > 1) combine(s, groups.at[i]);
  Refs bindings = {0};
  for (int at = 0; at < s->flow.n; at++) {
    if (s->replacements[at])
      push_all(c, &bindings, s->replacements[at]);
    else
      PUSH(c, &bindings, s->flow.binding[at]);
  }
  return with_kid(c, seq, SEQ_BINDINGS, definitions_first(c, list_of(c, &bindings)));
}

static bool has_parallel_matmuls(Ctx *c, Ref func) {
  Map seen = {0};
  EACH (binding, find_all(c, func, K_BIND)) {
    if (!is_product(bound_value(binding))) continue;
    if (map_get(&seen, operand(bound_value(binding), 0))) return true;
    map_put(c, &seen, operand(bound_value(binding), 0), binding);
  }
  return false;
}

// As in TVM, a function with parallel products is also rid of aliases, repeats and dead code.
static void combine_tidily(Combiner *s, Ref name) {
  Mod *m = s->m;
  for (Ref before = NULL; !before || !equal(m->c, before, mod_get(m, name), NULL);) {
    before = mod_get(m, name);
    mod_set(m, name, map_seqs(m, before, combine_seq, s));
    tidy_functions(m, LIST(m->c, name));
    s->written = find_written(m);
    mod_set(m, name, merge_repeats(m, &s->written, mod_get(m, name), false));
  }
}

static Ref run(Ctx *c, Ref module, Ref args) {
  if (pass_arg(c, args, "check") != NONE) fail(c, "a check function is not supported");
  Mod *m = mod_open(c, module);
  Combiner s = {
      .m = m, .weights_only = pass_arg(c, args, "weights_only")->i, .written = find_written(m)};
  EACH (name, relax_function_names(m)) {
    Ref func = mod_get(m, name);
    if (!has_parallel_matmuls(c, func)) continue;
    if (s.weights_only) {
      s.stages = find_stages(m, &s.written, func);
      mod_set(m, name, map_seqs(m, func, combine_seq, &s));
    } else {
      combine_tidily(&s, name);
    }
  }
  return mod_close(m);
}

const Pass combine_parallel_matmul_pass = {
    "CombineParallelMatmul", "check: attr = None, weights_only: bool = False",
    "Merges matrix products that share their left operand", run};
