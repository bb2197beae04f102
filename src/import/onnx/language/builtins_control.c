// The builtins of ../defs/control.py: control flow, sequences and optionals.
#include "import/onnx/language/language.h"

static Ref builtin_run_graph(Use *u) {
  return import_subgraph(u->im, given(u, "body"), given_list(u, "inputs"));
}

static Ref builtin_holds(Use *u) { return boolean(u->c, decide(u->im, given_tensor(u, "cond"))); }

static Ref builtin_count_outputs(Use *u) {
  return i64(u->c, subgraph_of(u->im, given(u, "graph"))->outputs.n);
}

static Ref call_step(void *use, Ref values) {
  return call_function_value(use, given(use, "step"), values);
}

static Ref builtin_run_loop(Use *u) {
  const OnnxLoop loop = {given(u, "count"), given_list(u, "state"),
                         given_int(u, "conditional") != 0, call_step, u};
  return emit_loop(u->im, &loop);
}

// ---- Sequences. ----

static Ref given_sequence(const Use *u) {
  Ref sequence = given(u, "sequence");
  if (!contents_of(u->im, sequence).sequence)
    fail(u->c, "expected a sequence, not %s", show(u->c, type_of(u->c, sequence)));
  return sequence;
}

static Ref given_position(Use *u) {
  Ref position = given(u, "position");
  if (position == NONE) return NONE;
  Ref values = integers_of(u->im, position);
  if (values->n != 1) fail(u->c, "expected a single integer");
  return values->kid[0];
}

// Where `position` is in a sequence, if both are known; else -1. `room` counts places past the end.
static int fixed_position(Ctx *c, Ref sequence, Ref position, int room) {
  if (sequence->kind != K_TUPLE || (position != NONE && position->kind != K_INT)) return -1;
  const int64_t at = position == NONE  ? sequence->n - 1 + room
                     : position->i < 0 ? position->i + sequence->n
                                       : position->i;
  if (at < 0 || at >= sequence->n + room)
    fail(c, "the position is out of range for a sequence of %d tensors", sequence->n);
  return (int)at;
}

static Ref as_sequence(Ctx *c, Ref items) { return tuple(c, items->n, items->kid); }

static Ref known_tensors(const Use *u, Ref holder) {
  Ref type = contents_of(u->im, holder).tensors;
  if (!type || !is_tensor(type) || !dtype_of(type))
    fail(u->c, "the type of the tensors in the sequence or optional is not known");
  return type;
}

static Ref unwrapped(Use *u, Ref value, Ref holder) {
  Ref tensor = emit(u->im->b, match_cast(u->c, value, known_tensors(u, holder)), NULL);
  return emit_shaped(u->im->b, tensor);
}

static Ref import_sequence_construct(Use *u) {
  EACH (x, given_list(u, "tensors"))
    if (!is_tensor_value(x)) fail(u->c, "a sequence can only hold tensors");
  return as_sequence(u->c, given(u, "tensors"));
}

static Ref builtin_known_items(Use *u) {
  Ref sequence = given_sequence(u);
  return sequence->kind == K_TUPLE ? list_slice(u->c, sequence, 0, sequence->n) : NONE;
}

static Ref builtin_sequence_length(Use *u) {
  Ref sequence = given_sequence(u);
  if (sequence->kind == K_TUPLE) return i64(u->c, sequence->n);
  return dims_of(emit_shaped(u->im->b, OP(u->im->b, "relaxc.sequence_length", sequence)))->kid[0];
}

static Ref import_sequence_at(Use *u) {
  Ref sequence = given_sequence(u), position = given_position(u);
  const int at = fixed_position(u->c, sequence, position, 0);
  if (at >= 0) return sequence->kid[at];
  return unwrapped(u, OP(u->im->b, "relaxc.sequence_at", sequence, position), sequence);
}

static Ref import_sequence_insert(Use *u) {
  Ctx *c = u->c;
  Ref sequence = given_sequence(u), x = given(u, "x"), position = given_position(u);
  if (!is_tensor_value(x)) fail(c, "a sequence can only hold tensors");
  const int at = fixed_position(c, sequence, position, 1);
  if (at >= 0) return as_sequence(c, list_insert(c, sequence, at, x));
  return with_contents(u->im, OP(u->im->b, "relaxc.sequence_insert", sequence, x, position),
                       joined_contents(c, contents_of(u->im, sequence), contents_of(u->im, x)));
}

static Ref import_sequence_erase(Use *u) {
  Ref sequence = given_sequence(u), position = given_position(u);
  const int at = fixed_position(u->c, sequence, position, 0);
  if (at >= 0) return as_sequence(u->c, list_drop(u->c, sequence, at));
  return with_contents(u->im, OP(u->im->b, "relaxc.sequence_erase", sequence, position),
                       contents_of(u->im, sequence));
}

// The path forks on its rank and the node is then imported again, so the item is remembered.
static Ref first_item_with_rank(Use *u, Ref sequence) {
  Ctx *c = u->c;
  Importer *im = u->im;
  Ref key = LIST(c, sequence, str(c, "first")), item = map_get(&im->known, key);
  if (!item) {
    item = unwrapped(u, OP(im->b, "relaxc.sequence_at", sequence, i64(c, 0)), sequence);
    map_put(c, &im->known, key, item);
  }
  return with_known_rank(im, item);
}

static Ref builtin_concat_at_run_time(Use *u) {
  Ctx *c = u->c;
  Ref sequence = given_sequence(u), type = known_tensors(u, sequence);
  if (rank_of(type) < 0) type = type_of(c, first_item_with_rank(u, sequence));
  const bool new_axis = given_int(u, "new_axis") != 0;
  const int rank = rank_of(type) + new_axis;
  Ref axis = checked_axis(u->im, i64(c, given_int(u, "axis")), rank);
  Ref joined = OP(u->im->b, "relaxc.sequence_concat", sequence, axis, boolean(c, new_axis),
                  shape_value(c, list_repeat(c, i64(c, 0), rank)), dtype_node(c, dtype_of(type)));
  return emit_shaped(u->im->b, joined);
}

// ---- Optionals. ----

static bool is_uncertain(Ref value) { return value->kind == K_VAR && !is_tensor(value); }

static Ref import_optional_has_element(Use *u) {
  Ref x = given(u, "x");
  if (is_uncertain(x)) return OP(u->im->b, "relaxc.has_value", x);
  return scalar_constant(u->c, BOOL, x != NONE);
}

static Ref import_optional_get_element(Use *u) {
  Ref x = given(u, "x");
  return is_uncertain(x) && !contents_of(u->im, x).sequence ? unwrapped(u, x, x) : x;
}

const Builtin onnx_control_builtins[] = {
    {"run_graph", builtin_run_graph},
    {"holds", builtin_holds},
    {"count_outputs", builtin_count_outputs},
    {"run_loop", builtin_run_loop},
    {"SequenceConstruct", import_sequence_construct},
    {"known_items", builtin_known_items},
    {"sequence_length", builtin_sequence_length},
    {"SequenceAt", import_sequence_at},
    {"SequenceInsert", import_sequence_insert},
    {"SequenceErase", import_sequence_erase},
    {"concat_at_run_time", builtin_concat_at_run_time},
    {"OptionalHasElement", import_optional_has_element},
    {"OptionalGetElement", import_optional_get_element},
    {NULL, NULL},
};
