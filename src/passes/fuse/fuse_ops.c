// FuseOps: grouping kernel calls into Primitive functions.
//
// Each contraction or reduction first takes what follows it. Then, from the end backward, each
// remaining cheap kernel joins the group that holds all its users. A large depthwise layer also
// joins the products on either side of it, so that they can go through its rows together.
#include "analysis/access.h"
#include "analysis/contraction.h"
#include "passes/fuse/fusion.h"
#include "passes/pass.h"

enum { FEW_TERMS = 64, LARGE_BYTES = 1 << 20 };

typedef struct {
  OpPattern pattern;
  bool reshapes;    // a flat copy
  bool joins;       // copies each input into its own part of the output
  bool keeps_rows;  // reads its last axis in order
  int n_products;
  bool is_depthwise;  // one sum of products, over a window within each channel
  int64_t terms;      // of its last sum of products
} KernelInfo;

typedef struct {
  Map written, infos;
} Fuser;

static const KernelInfo *describe_kernel(Ctx *c, Fuser *f, Ref kernel) {
  if (map_get(&f->infos, kernel)) return map_get(&f->infos, kernel);
  KernelInfo *info = NEW(c, KernelInfo, 1);
  const Arena mark = c->scratch;
  const Nests k = read_nests(c, kernel);
  Ref stated = attr(kernel, "op_pattern");
  *info = (KernelInfo){.pattern = pattern_of(c, &k),
                       .reshapes = is_flat_copy(c, &k),
                       .joins = k.nests.n > 1,
                       .keeps_rows = true};
  if (stated && is_int(stated, PATTERN_OPAQUE)) info->pattern = PATTERN_OPAQUE;
  for (int i = 0; i < k.nests.n && info->pattern != PATTERN_OPAQUE; i++) {
    const Nest *n = &k.nests.at[i];
    const bool copies = n->value->kind == K_LOAD;
    Ref stride =
        copies && n->vars->n ? stride_of(c, load_position(c, n->value), last_of(n->vars)) : NULL;
    info->joins &= copies && n->buffer == k.nests.at[0].buffer;
    info->keeps_rows &= stride && is_int(stride, 1);
    if (!is_sum_of_products(n)) continue;
    const int channel = contiguous_axis(c, n);
    int runs = 0;
    EACH (access, channel < 0 ? NONE : find_all(c, n->term, K_LOAD))
      runs += has_unit_stride(c, load_position(c, access), n->vars->kid[channel]);
    info->is_depthwise = !info->n_products++ && runs == 2 && n->vars->n > n->n_spatial + 1;
    info->terms = estimate(c, product(c, reduction_extents(c, n)));
  }
  scratch_release(c, mark);
  return map_put(c, &f->infos, kernel, info);
}

// NULL for a binding that is not fused.
static const KernelInfo *info_at(const Grouping *g, Fuser *f, int at) {
  if (at == g->flow.n) return NULL;
  Ref value = bound_value(g->flow.binding[at]);
  if (!is_call(value, "call_tir") || !is_tensor(bound_var(g->flow.binding[at]))) return NULL;
  const KernelInfo *info = describe_kernel(g->mod->c, f, mod_get(g->mod, operand(value, 0)));
  return info->pattern == PATTERN_OPAQUE ? NULL : info;
}

static Ref count_of(Ctx *c, Ref tensor) {
  return is_tensor(tensor) && dims_of(tensor) ? simplify_dim(c, product(c, dims_of(tensor))) : NONE;
}

// Whether a binding converts bytes to a wider type.
static bool widens_bytes(Ctx *c, Ref binding) {
  Ref result = bound_var(binding), inputs = operand(bound_value(binding), 1);
  return inputs->kind == K_TUPLE && inputs->n && is_tensor(inputs->kid[0]) &&
         is_integer(dtype_of(inputs->kid[0])) && dtype_bytes(dtype_of(inputs->kid[0])) == 1 &&
         dtype_bytes(dtype_of(result)) > 1 && count_of(c, inputs->kid[0]) == count_of(c, result);
}

static Admission admit_follower(const Grouping *g, int seed, int at, void *fuser) {
  Ctx *c = g->mod->c;
  const KernelInfo *anchor = info_at(g, fuser, seed), *next = info_at(g, fuser, at);
  if (!next) return REFUSED;
  Ref count = count_of(c, bound_var(g->flow.binding[at]));
  const bool same_size = count == count_of(c, bound_var(g->flow.binding[seed]));
  if (next->reshapes) return PASSED_THROUGH;  // at the end it is free as a view
  // A chain of products works head by head, so it can put the heads in any order for nothing.
  if (next->pattern == PATTERN_INJECTIVE)
    return same_size && next->keeps_rows && anchor->n_products > 1 ? MAY_END : REFUSED;
  // Bytes are the cheaper thing to write: their reader widens them.
  if (same_size && next->pattern <= PATTERN_BROADCAST && widens_bytes(c, g->flow.binding[at]))
    return PASSED_THROUGH;
  if (anchor->pattern == PATTERN_CONTRACTION)
    return same_size && next->pattern <= PATTERN_BROADCAST ? MAY_END : REFUSED;
  // A reduction also takes what spreads it back over its input, and further reductions: a norm.
  bool fits_input = same_size;
  EACH (input, operand(bound_value(g->flow.binding[seed]), 1))
    fits_input |= count == count_of(c, input);
  return fits_input && next->pattern <= PATTERN_REDUCTION ? MAY_END : REFUSED;
}

// The group that holds all users of a binding; -1 if there is no such one.
static int users_group(const Grouping *g, int at) {
  const Positions *users = &g->flow.users[at];
  for (int u = 0; u < users->n; u++)
    if (g->group[users->at[u]] < 0 || g->group[users->at[u]] != g->group[users->at[0]]) return -1;
  return users->n && g->stretch[users->at[0]] == g->stretch[at] ? g->group[users->at[0]] : -1;
}

// A tensor's size with 1 for each symbol, since a batch is often a single item.
static double least_bytes(Ctx *c, Ref tensor) {
  Ref count = count_of(c, tensor), symbols = used_vars(c, count);
  if (count == NONE) return 0;
  EACH (symbol, symbols) count = substitute_one(c, count, symbol, number(c, symbol->dtype, 1));
  return (double)estimate(c, simplify_dim(c, count)) * dtype_bytes(dtype_of(tensor));
}

// Whether the group from `seed` to `last` should join its one reader, so that they go through the
// rows together. Of the two, one must be a depthwise layer and the other a plain product, and more
// than a cache holds must pass between them. The writer must have few terms, because its work is
// repeated at the edges of slices.
static bool streams_into(const Grouping *g, Fuser *f, int seed, int last) {
  const Positions *users = &g->flow.users[last];
  const KernelInfo *writer = info_at(g, f, seed),
                   *reader = users->n == 1 ? info_at(g, f, users->at[0]) : NULL;
  return reader && writer->n_products == 1 && reader->n_products == 1 &&
         writer->is_depthwise != reader->is_depthwise && writer->terms <= FEW_TERMS &&
         least_bytes(g->mod->c, bound_var(g->flow.binding[last])) > LARGE_BYTES;
}

// Any group within one stretch is right, if just its last binding is used outside. The patterns
// only decide what pays; whether loops may be interleaved is for the schedules to find out.
static Ref fuse_seq(Mod *m, Ref seq, void *fuser) {
  Fuser *f = fuser;
  Grouping g = begin_grouping(m, &f->written, seq);
  const int n = g.flow.n;
  int *size = NEW(m->c, int, n), *merged = NEW(m->c, int, n);
  bool *streams = NEW(m->c, bool, n);
  for (int i = 0; i < n; i++) {
    const KernelInfo *info = info_at(&g, f, i);
    if (info && g.group[i] < 0 && info->pattern >= PATTERN_REDUCTION) {
      const int last = grow_group(&g, i, admit_follower, f);
      streams[last] = streams_into(&g, f, i, last);
    }
    if (g.group[i] >= 0) size[g.group[i]]++;
  }
  for (int i = n - 1; i >= 0; i--) {
    const KernelInfo *info = info_at(&g, f, i);
    if (!info) continue;
    if (g.group[i] >= 0 && g.group[i] != i) {
      g.group[i] = merged[g.group[i]];
      continue;
    }
    int home = users_group(&g, i);
    // Anything can write straight into its part of a concatenation.
    const bool into_join =
        home >= 0 && g.flow.users[i].n == 1 && info_at(&g, f, g.flow.users[i].at[0])->joins;
    const bool cheap = g.group[i] < 0 && !info->joins;
    if (home < 0 || !(cheap || into_join || streams[i]) || size[home] + size[i] >= MAX_GROUP)
      home = i;
    size[home] += g.group[i] < 0 ? 1 : home != i ? size[i] : 0;
    g.group[i] = merged[i] = home;
  }
  return outline_primitives(&g, seq);
}

static Ref fuse_function(Mod *m, Ref name, Ref func, void *fuser) {
  (void)name;
  if (is_region(func)) return func;
  return map_seqs(m, func, fuse_seq, fuser);
}

static Ref run(Ctx *c, Ref module, Ref args) {
  if (is_int(pass_arg(c, args, "fuse_opt_level"), 0)) return module;
  return map_functions(c, module, fuse_function,
                       &(Fuser){.written = find_written(mod_open(c, module))});
}

const Pass fuse_ops_pass = {"FuseOps", "fuse_opt_level: int = -1",
                            "Groups kernel calls into Primitive functions", run};
