// Loops, as private functions that call themselves last.
#include "import/onnx/import.h"

// ---- Nested scopes. What the importer learns inside one does not hold outside it. ----

typedef struct {
  Builder b, *outer;
  Map known, wide;
} Nested;

static void enter(Importer *im, Nested *nested, Ref params) {
  *nested = (Nested){begin_nested(im->b, params), im->b, map_copy(im->c, &im->known),
                     map_copy(im->c, &im->wide)};
  nested->b.dataflow = true;
  im->b = &nested->b;
}

static Ref leave(Importer *im, Nested *nested, Ref result) {
  im->b = nested->outer;
  im->known = nested->known;
  im->wide = nested->wide;
  return end_seq(&nested->b, result);
}

// ---- Loops. ----

typedef struct {
  Importer *im;
  const OnnxLoop *loop;
  Map symbols;       // those outside the loop
  Common *commons;   // of each part of the state
  bool may_stop;     // whether the condition is ever other than true
  Ref index, state;  // the function's parameters
  Ref results;       // the body's
  Nested body;
} Looping;

static bool is_true(Importer *im, Ref tensor) {
  Ref elements = is_tensor_value(tensor) ? known_elements(im, tensor) : NULL;
  return elements && elements->n == 1 && is_int(elements->kid[0], 1);
}

// Imports the body for the state's present types. Returns false, with the types widened, if the
// body's results do not fit them; otherwise the body's scope stays open.
static bool try_body(Looping *l) {
  Importer *im = l->im;
  Ctx *c = im->c;
  Refs params = {0};
  for (int i = 0; i < l->loop->state->n; i++) {
    Ref param = new_var(c, "state", exact_type(c, l->commons[i]));
    PUSH(c, &params, l->commons[i].dims ? param : with_contents(im, param, l->commons[i].contents));
  }
  Ref state = l->state = list_of(c, &params);
  enter(im, &l->body, list_insert(c, state, 0, l->index));
  if (l->loop->conditional && !l->may_stop) state = with_kid(c, state, 0, l->loop->state->kid[0]);
  l->results = l->loop->body(l->loop->arg, LIST(c, l->index, state));
  if (l->results->n < state->n)
    fail(c, "the body carries %d values, but gives only %d", state->n, l->results->n);
  bool settled = !l->loop->conditional || l->may_stop || is_true(im, l->results->kid[0]);
  l->may_stop |= !settled;
  for (int i = 0; i < state->n; i++) {
    const Common was = l->commons[i];
    const Common is = l->commons[i] =
        joined_commons(c, was, common_of(im, l->results->kid[i], &l->symbols));
    settled &= is.tensor == was.tensor && is.dims == was.dims &&
               possible_ranks(is.contents) == possible_ranks(was.contents) &&
               (is.tensor || is.contents.tensors == was.contents.tensors);
  }
  if (!settled) leave(im, &l->body, NONE);
  return settled;
}

// The symbols, then the variables, that `e` takes from outside the loop.
static Ref captures_of(const Looping *l, Ref e, Ref own) {
  Ctx *c = l->im->c;
  Refs captures = {0};
  EACH (var, used_vars(c, e))
    if (map_get(&l->symbols, var)) PUSH(c, &captures, var);
  EACH (var, free_vars(c, e))
    if (var->kind == K_VAR && list_find(own, var) < 0) PUSH(c, &captures, var);
  return list_of(c, &captures);
}

static Ref emit_condition(const Looping *l, Builder *b) {
  Ctx *c = b->c;
  Ref count = l->loop->count;
  Ref more = count == NONE ? boolean(c, true) : arith(c, K_LT, l->index, count);
  if (!l->may_stop) return more;
  Ref scalar = shape_value(c, empty_list(c)), wanted = OP(b, "reshape", l->state->kid[0], scalar);
  if (count == NONE) return wanted;
  Ref allowed = OP(b, "relaxc.tensor_of", TUPLE(c, more), scalar, dtype_node(c, BOOL));
  return OP(b, "logical_and", wanted, allowed);
}

// Closes the body and adds the function. It takes the captured values, the iteration, the state and
// one sequence for each tensor to stack, and gives the last two. Gives the call that starts it.
static Ref finish_loop(Looping *l) {
  Importer *im = l->im;
  Ctx *c = im->c;
  Mod *m = im->b->mod;
  const int n = l->state->n;
  Refs carried = {0}, next = {0}, first = {0}, types = {0};
  push_all(c, &carried, l->state);
  push_all(c, &next, relax_values(im, list_slice(c, l->results, 0, n)));
  for (int i = 0; i < l->results->n; i++) {
    PUSH(c, &types, i < n ? loose_type(c, l->commons[i]) : any_type(c));
    if (i < n) continue;
    Ref stack = new_var(c, "stack", any_type(c));
    PUSH(c, &carried, stack);
    PUSH(c, &next, OP(im->b, "relaxc.sequence_insert", stack, l->results->kid[i]));
  }
  Ref own = list_insert(c, list_of(c, &carried), 0, l->index);
  Ref onward = list_insert(c, list_of(c, &next), 0, add(c, l->index, i64(c, 1)));
  Ref captures =
      captures_of(l, LIST(c, list_of(c, &im->b->bindings), own, onward, l->loop->count), own);
  Ref params = list_join(c, captures, own), type = tuple_type(c, types.n, types.at);
  Ref name = mod_add(m, "loop", NONE), rest = new_var(c, "rest", type);
  const bool pure = is_pure(m, NODE(c, K_SEQ, 0, list_of(c, &im->b->bindings), rest));
  emit_as(im->b, rest, call(c, name, list_join(c, captures, onward)), PLAIN);
  Ref again = leave(im, &l->body, rest);
  Ref done = NODE(c, K_SEQ, 0, empty_list(c), tuple(c, carried.n, carried.at));

  Builder b = begin_function(m, params);
  Ref cond = emit_condition(l, &b), result = new_var(c, "result", type);
  emit_as(&b, result, NODE(c, K_BRANCH, 0, cond, again, done), PLAIN);
  Ref function = NODE(c, K_FUNC, pure, params, empty_dict(c), end_seq(&b, result), type);
  mod_set(m, name, function);
  mod_set(m, name, drop_dead_bindings(m, function));

  push_all(c, &first, captures);
  PUSH(c, &first, i64(c, 0));
  push_all(c, &first, relax_values(im, l->loop->state));
  for (int i = n; i < l->results->n; i++) PUSH(c, &first, tuple(c, 0, NULL));
  return call(c, name, list_of(c, &first));
}

// The steps of one call must agree on the rank, but another call may give another.
static Ref emit_stacked_of_any_rank(Importer *im, Ref sequence, Ref element) {
  Ctx *c = im->c;
  Contents contents = contents_of(im, element);
  contents.ranks = (possible_ranks(contents) | 1) << 1;  // no steps give an empty vector
  Ref stacked = OP(im->b, "relaxc.sequence_concat", sequence, i64(c, 0), boolean(c, true),
                   shape_value(c, INTS(c, 0)), dtype_node(c, dtype_of(element)), boolean(c, true));
  return with_contents(im, stacked, contents);
}

static Ref emit_stacked(const Looping *l, Ref sequence, Ref element) {
  Importer *im = l->im;
  Ctx *c = im->c;
  if (is_tensor_value(element) && !dims_of(element))
    return emit_stacked_of_any_rank(im, sequence, element);
  Common common = common_of(im, shaped_tensor(im, element, "a scan output"), &l->symbols);
  Ref none = list_insert(c, common.dims, 0, NONE), count = l->loop->count;
  EACH (dim, none)
    if (dim == NONE) none = with_kid(c, none, dim_at, i64(c, 0));
  const bool counted = !l->may_stop && count != NONE;
  common.dims =
      list_insert(c, common.dims, 0, counted ? simplify_dim(c, max_of(c, count, i64(c, 0))) : NONE);
  Ref stacked = OP(im->b, "relaxc.sequence_concat", sequence, i64(c, 0), boolean(c, true),
                   shape_value(c, none), dtype_node(c, dtype_of(element)));
  return cast_to_common(im, stacked, common);
}

Ref emit_loop(Importer *im, const OnnxLoop *loop) {
  Ctx *c = im->c;
  const int n = loop->state->n;
  Looping l = {.im = im, .loop = loop, .commons = NEW(c, Common, n)};
  l.symbols = map_copy(c, &im->b->scope->symbols);
  l.may_stop = loop->conditional && !is_true(im, loop->state->kid[0]);
  l.index = new_sym(c, "step", I64);
  EACH (value, loop->state) l.commons[value_at] = common_of(im, value, &l.symbols);
  // Each failure widens a type, which can happen only so often.
  while (!try_body(&l)) {
  }
  if (loop->count == NONE && !l.may_stop) fail(c, "the loop never ends");
  Ref start = finish_loop(&l);
  Ref last = emit(im->b, start, NULL);
  Refs results = {0};
  EACH (value, l.results) {
    Ref field = emit_item(im->b, last, value_at);
    PUSH(c, &results,
         value_at < n ? cast_to_common(im, field, l.commons[value_at])
                      : emit_stacked(&l, field, value));
  }
  return list_of(c, &results);
}
