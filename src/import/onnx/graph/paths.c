// Forks and joins the paths through a graph.
#include "import/onnx/graph/paths.h"

// Beyond MAX_OPEN_PATHS, paths are joined though ranks differ, and a node that uses such a value
// forks again. So the code grows with the graph, and not with the product of all its choices.
enum { MAX_OPEN_PATHS = 12 };

Names *copy_names(Ctx *c, const Names *names) {
  Names *copy = NEW(c, Names, 1);
  *copy = *names;
  copy->values = map_copy(c, &names->values);
  return copy;
}

void enter_path(Importer *im, Path *path) {
  im->path->known = im->known;
  im->path->wide = im->wide;
  im->path = path;
  im->b = path->b;
  im->known = path->known;
  im->wide = path->wide;
}

// ---- Forking. ----

// Puts the answer into `known`, which gives it in place of the condition from then on.
static void note_answer(Ctx *c, Map *known, Ref cond, bool answer) {
  map_put(c, known, is_number(cond) ? cond : LIST(c, cond), LIST(c, boolean(c, answer)));
  if (is_number(cond))
    map_put(c, known, simplify_dim(c, negate(c, cond)), LIST(c, boolean(c, !answer)));
}

bool decide(Importer *im, Ref cond) {
  Ctx *c = im->c;
  Path *path = im->path;
  if (!is_number(cond)) {
    Ref answer = map_get(&im->known, LIST(c, cond));
    Ref elements = answer ? answer : known_elements(im, cond);
    if (elements) cond = elements->kid[0];
  }
  if (is_number(cond)) {
    cond = simplify_dim(c, with_names(im, simplify_dim(c, cond)));
    // An answer is noted under this form of its question, which earlier answers have shortened.
    Ref answer = map_get(&im->known, cond);
    if (answer) cond = answer->kid[0];
  }
  const Verdict verdict = is_number(cond) ? dims_hold(c, cond) : MAYBE;
  if (verdict != MAYBE) return verdict == YES;
  if (im->b != path->b)
    fail(c,
         "it must be known before the model runs whether %s; fix the sizes with --shape or --dim",
         show(c, cond));
  path->cond = cond;
  fail(c, "the path forks");  // which attempt_on_path() catches
}

Ref with_known_rank(Importer *im, Ref value) {
  Ctx *c = im->c;
  if (!is_tensor_value(value) || dims_of(value)) return value;
  const uint64_t ranks = possible_ranks(contents_of(im, value));
  Ref cast_key = LIST(c, value, str(c, "cast")), rank_key = LIST(c, value, str(c, "rank"));
  if (map_get(&im->known, cast_key)) return map_get(&im->known, cast_key);
  Ref actual = map_get(&im->known, rank_key);
  if (!actual) actual = map_put(c, &im->known, rank_key, OP(im->b, "inspect.tensor_ndim", value));
  for (int rank = 0; rank <= MAX_OPEN_RANK; rank++) {
    if (!(ranks >> rank & 1)) continue;
    if (ranks >> rank > 1 && !decide(im, arith(c, K_EQ, actual, int_of(c, I32, rank)))) continue;
    const Common common = {true, list_repeat(c, NONE, rank), contents_of(im, value)};
    return map_put(c, &im->known, cast_key, cast_to_common(im, value, common));
  }
  fail(c, "an input whose rank depends on the call has over %d dimensions", MAX_OPEN_RANK);
}

static Path *new_arm(Importer *im, const Path *path, bool answer) {
  Ctx *c = im->c;
  Path *arm = NEW(c, Path, 1);
  *arm = (Path){.b = NEW(c, Builder, 1),
                .names = copy_names(c, path->names),
                .known = map_copy(c, &im->known),
                .wide = map_copy(c, &im->wide),
                .is_arm = true};
  // Both arms are open at once, so each needs a scope of its own.
  *arm->b = begin_function(path->b->mod, NULL);
  arm->b->dataflow = true;
  arm->b->scope->values = map_copy(c, &path->b->scope->values);
  arm->b->scope->symbols = map_copy(c, &path->b->scope->symbols);
  note_answer(c, &arm->known, path->cond, answer);
  return arm;
}

typedef struct {
  Importer *im;
  Ref (*run)(Importer *, void *);
  void *arg;
  Ref result;
} Attempt;

static void run_attempt(Ctx *c, void *attempt) {
  (void)c;
  Attempt *a = attempt;
  a->result = a->run(a->im, a->arg);
}

// What a node has emitted before it asks stays in front of the fork, where the condition needs it.
Ref attempt_on_path(Importer *im, Path *path, Ref (*run)(Importer *, void *), void *arg) {
  Ctx *c = im->c;
  enter_path(im, path);
  const int depth = im->depth, n_demands = im->demands.n;
  Attempt attempt = {im, run, arg, NULL};
  const bool ok = protect(c, run_attempt, &attempt);
  im->demands.n = n_demands;
  if (ok) return attempt.result;
  if (c->out_of_memory || im->over_limit || !(path->cond || path->is_arm)) fail_again(c);
  im->depth = depth;
  im->path = path;
  im->b = path->b;
  if (path->cond) {
    for (int i = 0; i < 2; i++) path->arms[i] = new_arm(im, path, i == 0);
  } else {
    path->fault = format(c, "%.*s", (int)strcspn(c->cause, "\n"), c->cause);
    path->fault_pos = c->pos;
  }
  return NULL;
}

// ---- Joining. ----

// Makes `path` go on as one of its arms, after a check that the other is not taken.
static void continue_with_arm(Importer *im, Path *path, int taken) {
  Ctx *c = im->c;
  Path *arm = path->arms[taken];
  const Path *other = path->arms[!taken];
  Builder *b = path->b;
  const Pos pos = c->pos;
  c->pos = other->fault_pos;
  Ref cond = path->cond;
  if (taken == 1) cond = is_number(cond) ? negate(c, cond) : OP(b, "logical_not", cond);
  OP(b, "relaxc.require", cond, str(c, other->fault));
  c->pos = pos;
  push_all(c, &b->bindings, list_of(c, &arm->b->bindings));
  push_all(c, &b->new_symbols, list_of(c, &arm->b->new_symbols));
  *b->scope = *arm->b->scope;
  enter_path(im, arm);
  arm->is_arm = path->is_arm;
  arm->b = im->b = b;
  *path = *arm;
  im->path = path;
}

// What one arm has for a name.
typedef struct {
  Ref value, elements;
} Outcome;

static Outcome outcome_of(Importer *im, Path *arm, Ref name) {
  Ref value = map_get(&arm->names->values, name);
  enter_path(im, arm);
  return (Outcome){value, value && is_tensor_value(value) ? known_elements(im, value) : NULL};
}

// The length of a known vector counts too, as it is likely to become a rank.
static bool arms_agree(Importer *im, Path *path, const Refs *live) {
  for (int i = live->n - 1; i >= 0; i--) {
    const Outcome a = outcome_of(im, path->arms[0], live->at[i]);
    const Outcome b = outcome_of(im, path->arms[1], live->at[i]);
    if (!is_tensor_value(a.value) || !is_tensor_value(b.value)) continue;
    if (rank_of(a.value) != rank_of(b.value)) return false;
    if (a.elements && b.elements && a.elements->n != b.elements->n) return false;
  }
  return true;
}

// A value that is the same on both arms, made in front of them; NULL if it is not.
static Ref shared_outcome(Importer *im, Path *path, Outcome a, Outcome b) {
  if (a.value == b.value) return a.value;
  if (!a.elements || a.elements != b.elements ||
      type_of(im->c, a.value) != type_of(im->c, b.value) ||
      !is_in_scope(im->c, &path->b->scope->symbols, a.elements))
    return NULL;
  enter_path(im, path);
  return tensor_of(im, dtype_of(a.value), dims_of(a.value), a.elements);
}

static void emit_branch(Importer *im, Path *path, const Refs *live) {
  Ctx *c = im->c;
  const Map *symbols = &path->b->scope->symbols;
  Refs names = {0}, values[2] = {0};
  for (int i = 0; i < live->n; i++) {
    Ref name = live->at[i];
    const Outcome a = outcome_of(im, path->arms[0], name), b = outcome_of(im, path->arms[1], name);
    if (!a.value) continue;  // an output that comes from an enclosing graph
    Ref shared = shared_outcome(im, path, a, b);
    if (shared) {
      map_put(c, &path->names->values, name, shared);
      continue;
    }
    PUSH(c, &names, name);
    PUSH(c, &values[0], a.value);
    PUSH(c, &values[1], b.value);
  }
  Ref arms[2];
  for (int i = 0; i < 2; i++) {
    enter_path(im, path->arms[i]);
    arms[i] = end_seq(im->b, relax_values(im, list_of(c, &values[i])));
  }
  enter_path(im, path);
  Ref result = emit(im->b, NODE(c, K_BRANCH, 0, path->cond, arms[0], arms[1]), NULL);
  path->cond = NULL;
  for (int i = 0; i < names.n; i++) {
    const Common common = joined_commons(c, common_of(im, values[0].at[i], symbols),
                                         common_of(im, values[1].at[i], symbols));
    Ref joined = cast_to_common(im, emit_item(im->b, result, i), common);
    map_put(c, &path->names->values, names.at[i], joined);
    Ref keys = map_get(&im->edge.zipped, values[0].at[i]);
    if (keys && keys == map_get(&im->edge.zipped, values[1].at[i]))
      map_put(c, &im->edge.zipped, joined, keys);
  }
}

static int count_paths(const Path *path) {
  return path->cond ? count_paths(path->arms[0]) + count_paths(path->arms[1]) : !path->fault;
}

static void join(Importer *im, Path *path, const Refs *live, bool forced) {
  if (!path->cond) return;
  Path **arms = path->arms;
  for (int i = 0; i < 2; i++) join(im, arms[i], live, forced);
  if (arms[0]->fault && arms[1]->fault) {
    path->cond = NULL;
    path->fault = arms[0]->fault;
    path->fault_pos = arms[0]->fault_pos;
  } else if (arms[0]->fault || arms[1]->fault) {
    continue_with_arm(im, path, arms[0]->fault != NULL);
  } else if (!arms[0]->cond && !arms[1]->cond && (forced || arms_agree(im, path, live))) {
    emit_branch(im, path, live);
  }
}

void join_paths(Importer *im, Path *path, const Refs *live) {
  join(im, path, live, false);
  if (count_paths(path) > MAX_OPEN_PATHS) join_all_paths(im, path, live);
}

void join_all_paths(Importer *im, Path *path, const Refs *live) { join(im, path, live, true); }
