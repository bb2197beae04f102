#include "passes/common/functions.h"
#include "passes/common/outline.h"
#include "passes/offload/offload.h"
#include "passes/patterns/pattern.h"

typedef struct {
  Ref name;
  const Pattern *pattern;
  bool is_judged;  // then only the matches in `approved` count
  Map approved;    // a root's variable -> [the same, its match, the composite's attributes]
} Named;

typedef struct {
  VEC(Named) patterns;  // in order of priority
  bool bind_constants, annotate_codegen;
  Map written;
  Refs names;   // of each group in the SEQ at hand: its pattern's, and then its back end's
  Refs attrs;   // of each group's composite
  Map made;     // the set of the composite functions made here
  Map regions;  // a composite -> [the last function that wraps it, that one's region]
} Fuser;

static Ref install_composite(Mod *m, int group, const char *callees, Ref func, void *arg) {
  Fuser *s = arg;
  Ctx *c = m->c;
  func = with_kid(c, func, FUNC_ATTRS, s->attrs.at[group]);
  func = with_attr(c, with_attr(c, func, "Composite", s->names.at[group]), "Primitive",
                   boolean(c, true));
  Ref callee = mod_share(m, format(c, "fused%s", callees), func);
  return map_put(c, &s->made, callee, callee);
}

static Ref install_region(Mod *m, int group, const char *callees, Ref func, void *arg) {
  Fuser *s = arg;
  Ctx *c = m->c;
  Ref composite = bound_value(bindings_of(func)->kid[0])->kid[CALL_CALLEE];
  Ref earlier = map_get(&s->regions, composite);
  if (earlier && equal(c, earlier->kid[0], func, &(Difference){0})) return earlier->kid[1];
  Ref region = add_codegen_function(m, callees, func, s->names.at[group]);
  map_put(c, &s->regions, composite, LIST(c, func, region));
  return region;
}

static Ref wrap_composites(Mod *m, Ref seq, Fuser *s) {
  int *group = NEW(m->c, int, seq->kid[SEQ_BINDINGS]->n);
  s->names.n = 0;
  EACH (binding, seq->kid[SEQ_BINDINGS]) {
    Ref value = bound_value(binding);
    const bool made = value->kind == K_CALL && map_get(&s->made, value->kid[CALL_CALLEE]);
    group[binding_at] = made ? s->names.n : -1;
    if (made) PUSH(m->c, &s->names, backend_of_call(m, value));
  }
  return outline_with(m, seq, group, &(Outliner){install_region, s, true, true});
}

typedef struct {
  const Named *named;
  const Flow *flow;
  Ref root;
} Candidate;

static bool is_closed(const Matcher *s, const Candidate *k) {
  for (int i = 0; i < s->opened.n; i++) {
    const Positions *users = &k->flow->users[definer_of(k->flow, s->opened.at[i])];
    for (int u = 0; s->opened.at[i] != k->root && u < users->n; u++)
      if (users->at[u] == k->flow->n ||
          refs_find(&s->opened, bound_var(k->flow->binding[users->at[u]])) < 0)
        return false;
  }
  return true;
}

// Of a text pattern's match, only the root may be used outside it. Another's composite may have
// several results, as in TVM.
static bool may_fuse(const Matcher *s) {
  const Candidate *k = s->arg;
  if (!s->opened.n) return false;
  if (s->pattern->is_text) return is_closed(s, k);
  Ref approval = map_get(&k->named->approved, k->root);
  return !k->named->is_judged || (approval && approval->kid[1] == describe_match(s));
}

// Backwards, so that the longest of a pattern's alternatives gets its chance first.
static void group_matches(Mod *m, Fuser *s, Candidate k, const int *stretch, int *group) {
  Ctx *c = m->c;
  const Flow *flow = k.flow;
  Matcher matcher = {.m = m, .pattern = k.named->pattern, .accepts = may_fuse, .arg = &k};
  for (int at = flow->n - 1; at >= 0; at--) {
    if (at == flow->n - 1 || stretch[at] != stretch[at + 1]) {
      matcher.values = (Map){0};
      for (int i = at; i >= 0 && stretch[i] == stretch[at]; i--)
        if (group[i] < 0) offer_binding(&matcher, flow->binding[i]);
    }
    k.root = bound_var(flow->binding[at]);
    c->pos = flow->binding[at]->pos;
    if (!match_part(&matcher, matcher.pattern->parts.n - 1, k.root) ||
        !is_movable(m, &s->written, flow->binding[at]))
      continue;
    for (int i = 0; i < matcher.opened.n; i++) {
      int *its = &group[definer_of(flow, matcher.opened.at[i])];
      if (*its < 0) map_remove(&matcher.values, matcher.opened.at[i]);
      *its = s->names.n;
    }
    Ref approval = map_get(&k.named->approved, k.root);
    PUSH(c, &s->names, k.named->name);
    PUSH(c, &s->attrs, approval ? approval->kid[2] : empty_dict(c));
  }
}

// A match may become a function if it lies in one stretch.
static Ref fuse_seq(Mod *m, Ref seq, void *arg) {
  Fuser *s = arg;
  Ctx *c = m->c;
  const Flow flow = flow_of(c, seq, NULL);
  const int *stretch = stretches_of(m, &s->written, seq);
  int *group = NEW(c, int, flow.n);
  for (int at = 0; at < flow.n; at++) group[at] = -1;
  s->names.n = s->attrs.n = 0;
  for (int p = 0; p < s->patterns.n; p++)
    group_matches(m, s, (Candidate){&s->patterns.at[p], &flow, NULL}, stretch, group);
  seq = outline_with(m, seq, group, &(Outliner){install_composite, s, !s->bind_constants, true});
  return s->annotate_codegen ? wrap_composites(m, seq, s) : seq;
}

static void add_pattern(Ctx *c, Fuser *s, const char *name, const char *text) {
  const Pattern *pattern = parse_pattern(c, format(c, "<pattern %s>", name), text);
  PUSH(c, &s->patterns, ((Named){.name = str(c, name), .pattern = pattern}));
}

// `approvals` is None, or the matches that the caller has found and judged before the pass.
static void add_table(Ctx *c, Fuser *s, Ref name, Ref table, Ref approvals) {
  Named named = {name, read_pattern_table(c, table), approvals != NONE, {0}};
  EACH (row, approvals) {
    if (row->kind != K_LIST || row->n != 3 || row->kid[2]->kind != K_DICT)
      fail(c, "an approved match is [variable, match, attributes], not %s", show(c, row));
    map_put(c, &named.approved, row->kid[0], row);
  }
  PUSH(c, &s->patterns, named);
}

static void add_patterns(Ctx *c, Fuser *s, Ref given) {
  if (given->kind == K_STR) {
    const rx_backend *backend = require_backend(c, str_of(given));
    for (int i = 0; i < backend->n_patterns; i++)
      add_pattern(c, s, format(c, "%s.%s", backend->name, backend->patterns[i].name),
                  backend->patterns[i].text);
  } else if (given->kind == K_LIST && given->n == 2 && given->kid[0]->kind == K_STR &&
             given->kid[1]->kind == K_STR) {
    add_pattern(c, s, str_of(given->kid[0]), str_of(given->kid[1]));
  } else if (given->kind == K_LIST && given->n == 3 && given->kid[0]->kind == K_STR &&
             given->kid[1]->kind == K_LIST) {
    add_table(c, s, given->kid[0], given->kid[1], given->kid[2]);
  } else {
    fail(c,
         "a pattern is a pair such as (\"npu.relu\", \"nn.relu(x)\") or a back end's name, not %s",
         show(c, given));
  }
}

static Ref run(Ctx *c, Ref module, Ref args) {
  Mod *m = mod_open(c, module);
  Fuser s = {.bind_constants = pass_arg(c, args, "bind_constants")->i,
             .annotate_codegen = pass_arg(c, args, "annotate_codegen")->i};
  Ref patterns = pass_arg(c, args, "patterns");
  EACH (given, patterns->kind == K_LIST ? patterns : LIST(c, patterns)) add_patterns(c, &s, given);
  s.written = find_written(m);
  Ref entries = name_list(c, pass_arg(c, args, "entry_functions"), "entry_functions");
  EACH (name, entries->n ? entries : relax_function_names(m))
    if (!is_region(named_function(m, name)))
      mod_set(m, name, map_seqs(m, mod_get(m, name), fuse_seq, &s));
  // Regions hold their own copies of the composites.
  EACH (name, s.annotate_codegen ? relax_function_names(m) : NONE)
    if (map_get(&s.made, global(c, str_of(name)))) mod_set(m, name, NULL);
  return mod_close(m);
}

const Pass fuse_ops_by_pattern_pass = {
    "FuseOpsByPattern",
    "patterns: attr, bind_constants: bool = True, annotate_codegen: bool = False, "
    "entry_functions: attr = None",
    "Makes a composite function of each match of a pattern", run};
