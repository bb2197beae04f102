// Control flow, sequences and optionals.
#include "import/onnx/import.h"

static Ref helper_graph(Use *u) {
  return import_subgraph(u->im, given(u, "body"), given_list(u, "inputs"));
}

static Ref import_if(Use *u) {
  Ref cond = evaluate_definition(u, "reshape(cond, [])", 0, NULL);
  Ref known = known_elements(u->im, cond);
  if (dtype_of(cond) != BOOL) fail(u->c, "the condition must be boolean");
  if (!known || !is_literal(known->kid[0]))
    return emit_branch(u->im, known ? known->kid[0] : cond, given(u, "then_branch"),
                       given(u, "else_branch"));
  Ref taken = given(u, known->kid[0]->i ? "then_branch" : "else_branch");
  return import_subgraph(u->im, taken, empty_list(u->c));
}

// ---- Sequences. ----

static Ref given_sequence(const Use *u) {
  Ref sequence = given(u, "sequence");
  if (!contents_of(u->im, sequence).sequence)
    fail(u->c, "expected a sequence, not %s", show(u->c, type_of(u->c, sequence)));
  return sequence;
}

static Ref given_position(Use *u) {
  return evaluate_definition(u, "None if position == None else integer(position)", 0, NULL);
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

static Ref import_construct(Use *u) {
  EACH (x, given_list(u, "tensors"))
    if (!is_tensor_value(x)) fail(u->c, "a sequence can only hold tensors");
  return as_sequence(u->c, given(u, "tensors"));
}

static Ref helper_items(Use *u) {
  Ref sequence = given_sequence(u);
  return sequence->kind == K_TUPLE ? list_slice(u->c, sequence, 0, sequence->n) : NONE;
}

static Ref helper_length(Use *u) {
  Ref sequence = given_sequence(u);
  if (sequence->kind == K_TUPLE) return i64(u->c, sequence->n);
  return dims_of(emit_shaped(u->im->b, OP(u->im->b, "relaxc.sequence_length", sequence)))->kid[0];
}

static Ref import_at(Use *u) {
  Ref sequence = given_sequence(u), position = given_position(u);
  const int at = fixed_position(u->c, sequence, position, 0);
  if (at >= 0) return sequence->kid[at];
  return unwrapped(u, OP(u->im->b, "relaxc.sequence_at", sequence, position), sequence);
}

static Ref import_insert(Use *u) {
  Ctx *c = u->c;
  Ref sequence = given_sequence(u), x = given(u, "x"), position = given_position(u);
  if (!is_tensor_value(x)) fail(c, "a sequence can only hold tensors");
  const int at = fixed_position(c, sequence, position, 1);
  if (at >= 0) return as_sequence(c, list_insert(c, sequence, at, x));
  return with_contents(u->im, OP(u->im->b, "relaxc.sequence_insert", sequence, x, position),
                       joined_contents(c, contents_of(u->im, sequence), contents_of(u->im, x)));
}

static Ref import_erase(Use *u) {
  Ref sequence = given_sequence(u), position = given_position(u);
  const int at = fixed_position(u->c, sequence, position, 0);
  if (at >= 0) return as_sequence(u->c, list_drop(u->c, sequence, at));
  return with_contents(u->im, OP(u->im->b, "relaxc.sequence_erase", sequence, position),
                       contents_of(u->im, sequence));
}

static Ref helper_joined(Use *u) {
  Ctx *c = u->c;
  Ref sequence = given_sequence(u), type = known_tensors(u, sequence);
  if (rank_of(type) < 0) fail(c, "the rank of the tensors in the sequence is not known");
  const bool new_axis = given_int(u, "new_axis") != 0;
  const int rank = rank_of(type) + new_axis;
  Ref axis = checked_axis(u->im, i64(c, given_int(u, "axis")), rank);
  Ref joined = OP(u->im->b, "relaxc.sequence_concat", sequence, axis, boolean(c, new_axis),
                  shape_value(c, list_repeat(c, i64(c, 0), rank)), dtype_node(c, dtype_of(type)));
  return emit_shaped(u->im->b, joined);
}

// ---- Optionals. ----

static bool is_uncertain(Ref value) { return value->kind == K_VAR && !is_tensor(value); }

static Ref import_has_element(Use *u) {
  Ref x = given(u, "x");
  if (is_uncertain(x)) return OP(u->im->b, "relaxc.has_value", x);
  return scalar_constant(u->c, BOOL, x != NONE);
}

static Ref import_get_element(Use *u) {
  Ref x = given(u, "x");
  return is_uncertain(x) && !contents_of(u->im, x).sequence ? unwrapped(u, x, x) : x;
}

static const OnnxOp rows[] = {
    {"graph", 0, "body, *inputs", .import = helper_graph},
    {"If", 1, "cond; then_branch, else_branch", .import = import_if},
    // Without an initial condition, ONNX Runtime still obeys the body's.
    {"Loop", 1, "M=None, cond=None, *initial; body",
     "steps_while(graph(body, tensor(t), *state), t=M and integer(M),"
     "            state=[cond or tensor(True, bool)] + initial)[1:]"},
    // The oldest form has a batch axis in front of everything.
    {"Scan", 8, "lengths=None, *inputs; body, num_scan_inputs, directions=None",
     "check(not lengths, 'sequence_lens is not supported');"
     "steps(Scan(*each(part(x, 0, t), x=inputs), body=body, num_scan_inputs=num_scan_inputs,"
     "           scan_input_directions=directions), t=inputs[0].shape[0], state=[])"},
    {"Scan", 9,
     "*inputs; body, num_scan_inputs, scan_input_axes=None, scan_input_directions=None, "
     "scan_output_axes=None, scan_output_directions=None",
     "check(0 < num_scan_inputs and num_scan_inputs <= len(inputs), "
     "    'num_scan_inputs is out of range');"
     "n = len(inputs) - num_scan_inputs; scanned = inputs[n:];"
     "axes = scan_input_axes or [0] * num_scan_inputs; count = scanned[0].shape[axes[0]];"
     "each(check(x.shape[a] == count, 'the scanned inputs differ in length'), x=scanned, a=axes);"
     "backward = scan_input_directions or [0] * num_scan_inputs;"
     "results = steps(graph(body, *(state + each(part(x, a, count - 1 - t if b else t),"
     "                                           x=scanned, a=axes, b=backward))),"
     "                t=count, state=inputs[:n]);"
     "plain_order = [0] * (len(results) - n);"
     "results[:n] + each(moved(flip(y, 0) if b else y, 0, a), y=results[n:], "
     "    a=scan_output_axes or plain_order, b=scan_output_directions or plain_order)"},

    {"items", 0, "sequence", .import = helper_items},  // None unless their number is known
    {"length", 0, "sequence", .import = helper_length},
    {"joined", 0, "sequence, axis, new_axis", .import = helper_joined},
    {"SequenceConstruct", 11, "*tensors", .import = import_construct},
    {"SequenceEmpty", 11, "; dtype=1", "SequenceConstruct()"},
    {"SequenceLength", 11, "sequence", "tensor(length(sequence))"},
    {"SequenceAt", 11, "sequence, position", .import = import_at},
    {"SequenceInsert", 11, "sequence, x, position=None", .import = import_insert},
    {"SequenceErase", 11, "sequence, position=None", .import = import_erase},
    {"ConcatFromSequence", 11, "sequence; axis, new_axis=0",
     "xs = items(sequence);"
     "joined(sequence, axis, new_axis) if xs == None else "
     "Concat(*each(Unsqueeze(x, [axis]) if new_axis else x, x=xs), axis=axis)"},
    {"SplitToSequence", 11, "X, split=None; axis=0, keepdims=1",
     "extent = X.shape[axis];"
     "split_by_list(named(split)) if split and split.ndim else "
     "split_evenly(named([integer(split)])[0] if split else 1)"},
    {"split_by_list", 0, "sizes",
     "SequenceConstruct(*each(cut(X, axis, total(sizes[:i]), sizes[i]), i=range(len(sizes))))"},
    {"split_evenly", 0, "size",
     "check(size > 0, 'split must be positive'); count = ceiling(extent, size);"
     "SequenceConstruct(*each(piece(t), t=range(count))) if fixed(count) and count <= 256 else "
     "steps([SequenceInsert(state[0], piece(t))], t=count, state=[SequenceConstruct()])[0]"},
    {"piece", 0, "t",
     "cut(X, axis, t * size, 1 if surely(size == 1) else least(size, extent - t * size)) "
     "    if split or keepdims else part(X, axis, t)"},
    {"SequenceMap", 17, "*inputs; body",
     "steps(each(SequenceInsert(s, y), s=state,"
     "           y=graph(body, *each(x if is_tensor(x) else SequenceAt(x, t), x=inputs))),"
     "      t=length(inputs[0]), state=[SequenceConstruct()] * outputs)"},

    {"Optional", 15, "x=None; type=None", "x"},
    {"OptionalHasElement", 15, "x=None", .import = import_has_element},
    {"OptionalGetElement", 15, "x", .import = import_get_element},
};
ONNX_FAMILY(control, rows);
