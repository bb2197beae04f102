"""Control flow, sequences and optionals. The builtins are in ../language/builtins_control.c."""


@builtin
def run_graph(body, *inputs):
    """The list of the outputs of a graph attribute."""


@builtin
def run_loop(step, count, state, conditional=False):
    """A loop in the model, of at most `count` steps.

    `step(iteration, state)` gives the next state, followed by any tensors to stack. The result is
    the last state, followed by the stacks. If `conditional`, state[0] says whether to go on.
    """


@builtin
def count_outputs(graph):
    """The number of the outputs of a graph attribute."""


@builtin
def holds(cond):
    """Whether a tensor of one boolean is true. If that depends on the call, both are imported."""


@operator(1)
def If(cond, *, then_branch, else_branch):
    """An operator that gives a graph stands for that graph."""
    assert cond.dtype == bool, "the condition must be boolean"
    assert prod(cond.shape) == 1, "the condition must have one element"
    assert count_outputs(then_branch) == count_outputs(else_branch), (
        "the branches have different numbers of outputs"
    )
    return then_branch if holds(cond) else else_branch


@operator(1)
def Loop(M=None, cond=None, *initial, body):
    """Without an initial condition, ONNX Runtime still obeys the body's."""

    def step(t, state):
        return run_graph(body, as_tensor(t), *state)

    count = M and integer(M)
    return run_loop(step, count, [cond or as_tensor(True, bool)] + initial, conditional=True)[1:]


@operator(8)
def Scan(lengths=None, *inputs, body, num_scan_inputs, directions=None):
    """This form has a batch axis in front of everything."""
    assert not lengths, "sequence_lens is not supported"

    def scan_one(t, state):
        return Scan(
            *[index_axis(x, 0, t) for x in inputs],
            body=body,
            num_scan_inputs=num_scan_inputs,
            scan_input_directions=directions,
        )

    return run_loop(scan_one, inputs[0].shape[0], [])


@operator(9)
def Scan(
    *inputs,
    body,
    num_scan_inputs,
    scan_input_axes=None,
    scan_input_directions=None,
    scan_output_axes=None,
    scan_output_directions=None,
):
    assert 0 < num_scan_inputs <= len(inputs), "num_scan_inputs is out of range"
    n_states = len(inputs) - num_scan_inputs
    zeros = [0] * num_scan_inputs
    axes = scan_input_axes or zeros
    scanned = zip(inputs[n_states:], axes, scan_input_directions or zeros)
    count = inputs[n_states].shape[axes[0]]
    for x, axis, _ in scanned:
        assert x.shape[axis] == count, "the scanned inputs differ in length"

    def step(t, state):
        slices = [index_axis(x, axis, count - 1 - t if back else t) for x, axis, back in scanned]
        return run_graph(body, *state, *slices)

    results = run_loop(step, count, inputs[:n_states])
    zeros = [0] * (len(results) - n_states)
    stacks = zip(results[n_states:], scan_output_axes or zeros, scan_output_directions or zeros)
    return results[:n_states] + [
        move_axis(R.flip(y, 0) if back else y, 0, axis) for y, axis, back in stacks
    ]


# ---- Sequences.


@builtin
def known_items(sequence):
    """The list of its tensors, or None unless their number is known."""


@builtin
def sequence_length(sequence):
    """The number of its tensors, which may be symbolic."""


@builtin
def concat_at_run_time(sequence, axis, new_axis):
    """ConcatFromSequence, for any number of tensors."""


@operator(11)
@builtin
def SequenceConstruct(*tensors):
    """A literal tuple, which the operators below keep as one while positions are known."""


@operator(11)
def SequenceEmpty(*, dtype=1):
    return SequenceConstruct()


@operator(11)
def SequenceLength(sequence):
    return as_tensor(sequence_length(sequence))


@operator(11)
@builtin
def SequenceAt(sequence, position): ...


@operator(11)
@builtin
def SequenceInsert(sequence, x, position=None): ...


@operator(11)
@builtin
def SequenceErase(sequence, position=None): ...


@operator(11)
def ConcatFromSequence(sequence, *, axis, new_axis=0):
    items = known_items(sequence)
    if items is None:
        return concat_at_run_time(sequence, axis, new_axis)
    return Concat(*[Unsqueeze(x, [axis]) if new_axis else x for x in items], axis=axis)


def split_in_loop(x, axis, sizes):
    """The sequence of the parts of `x`, for a vector of sizes of any length."""
    sizes = as_tensor(sizes)
    ends = R.cumsum(sizes, 0)
    R.relaxc.require(
        (R.sum(R.abs(sizes)) == x.shape[axis]) & (R.sum(sizes) == x.shape[axis]),
        "the sizes do not add up to the length of the axis",
    )

    def append_part(t, state):
        size, end = integer(index_axis(sizes, 0, t)), integer(index_axis(ends, 0, t))
        return [SequenceInsert(state[0], slice_axis(x, axis, end - size, size))]

    return run_loop(append_part, sizes.shape[0], [SequenceConstruct()])[0]


@operator(11)
def SplitToSequence(X, split=None, *, axis=0, keepdims=1):
    extent = X.shape[axis]
    if split and not is_static(split.shape):
        return split_in_loop(X, axis, split)
    if split and split.ndim:
        return SequenceConstruct(*split_by_sizes(X, axis, as_dims(split)))
    size = as_dim(integer(split)) if split else 1
    assert size > 0, "split must be positive"
    count = ceildiv(extent, size)

    def piece(t):
        if not split and not keepdims:
            return index_axis(X, axis, t)
        return slice_axis(
            X, axis, t * size, 1 if provably(size == 1) else min(size, extent - t * size)
        )

    def append_piece(t, state):
        return [SequenceInsert(state[0], piece(t))]

    if is_static(count) and count <= 256:
        return SequenceConstruct(*[piece(t) for t in range(count)])
    return run_loop(append_piece, count, [SequenceConstruct()])[0]


@operator(17)
def SequenceMap(*inputs, body):
    def step(t, sequences):
        results = run_graph(body, *[x if is_tensor(x) else SequenceAt(x, t) for x in inputs])
        return [SequenceInsert(sequence, y) for sequence, y in zip(sequences, results)]

    return run_loop(step, sequence_length(inputs[0]), [SequenceConstruct()] * output_count)


# ---- Optionals. An empty one is None, and a full one is its value.


@operator(15)
def Optional(x=None, *, type=None):
    return x


@operator(15)
@builtin
def OptionalHasElement(x=None): ...


@operator(15)
@builtin
def OptionalGetElement(x): ...
