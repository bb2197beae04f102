"""Recurrent layers: one product for the inputs of all steps, then a loop over the steps."""


def pick_activations(names, alphas, betas):
    """Each function that has parameters takes the next of `alphas` and of `betas`."""
    with_beta = ["Affine", "ScaledTanh", "HardSigmoid"]
    with_alpha = with_beta + ["LeakyRelu", "ThresholdedRelu", "Elu"]
    picked = []
    for name in names:
        option_index(name, *with_alpha, "Sigmoid", "Tanh", "Relu", "Softsign", "Softplus")
        alpha, beta = None, None
        if alphas and name in with_alpha:
            alpha, alphas = alphas[0], alphas[1:]
        if betas and name in with_beta:
            beta, betas = betas[0], betas[1:]
        picked = picked + [record(name=name, alpha=alpha, beta=beta)]
    return picked


def activate(f, x, clip=None):
    if clip is not None:
        x = clamp(x, -clip, clip)
    if f.name == "Affine":
        return add_given(multiply_given(x, f.alpha), f.beta)
    if f.name == "ScaledTanh":
        return multiply_given(R.tanh(multiply_given(x, f.beta)), f.alpha)
    return activation_by_name(f.name, x, f.alpha, f.beta)


def run_layer(cell, X, W, recurrence, B, lengths, initial, hidden_size, direction, layout):
    """Runs `cell(way, project, x, *state)`, which gives the next state, in one or both directions.

    `way` numbers the direction, and `x` is the step's input times W. `project(h, first, count)` is
    `h` times the recurrent weights of `count` gates; `project(h, first, count, x)` adds it to `x`.
    """
    option_index(direction, "forward", "reverse", "bidirectional")
    ways = count_ways(direction)
    hidden = recurrence.shape[2]
    assert W.shape[0] == ways and recurrence.shape[0] == ways, (
        "the weights do not match the direction"
    )
    assert hidden_size is None or hidden_size == hidden, "the weights do not match hidden_size"
    sequence = move_axis(X, layout, 0)
    count, batch, _ = sequence.shape
    gate_rows = recurrence.shape[1]

    def run_one_way(way, backward):
        inputs = sequence @ matrix_transpose(index_axis(W, 0, way))
        if B:
            inputs = inputs + slice_axis(index_axis(B, 0, way), 0, 0, gate_rows)

        # Called inside the loop, where the weights are still constants that can be packed.
        def project(h, first, gates, x=None):
            weights = slice_axis(index_axis(recurrence, 0, way), 0, first * hidden, gates * hidden)
            y = add_given(x, h @ matrix_transpose(weights))
            if B:
                y = y + slice_axis(
                    index_axis(B, 0, way), 0, gate_rows + first * hidden, gates * hidden
                )
            return y

        def step(iteration, state):
            t = count - 1 - iteration if backward else iteration
            next = cell(way, project, index_axis(inputs, 0, t), *state)
            if not lengths:
                return next + next[:1]
            # Beyond a sequence's length its state stands still and its output is zero.
            live = vector_on_axis(lengths, 0, 2) > t
            kept = [R.where(live, new, old) for new, old in zip(next, state)]
            return kept + [R.where(live, next[0], 0)]

        start = [
            R.broadcast_to(index_axis(s, layout, way) if s else as_tensor(0, X), [batch, hidden])
            for s in initial
        ]
        results = run_loop(step, count, start)
        last = results[:-1]
        if lengths:
            last = [R.where(vector_on_axis(lengths, 0, 2) > 0, s, 0) for s in last]
        return last + [R.flip(results[-1], 0) if backward else results[-1]]

    runs = [run_one_way(way, direction == "reverse" or way == 1) for way in range(ways)]

    def stack_ways(which, axis):
        return Concat(*[Unsqueeze(run[which], [axis]) for run in runs], axis=axis)

    y = stack_ways(len(initial), 1)
    return [move_axis(y, 2, 0) if layout else y] + [
        stack_ways(i, layout) for i in range(len(initial))
    ]


def count_ways(direction):
    return 2 if direction == "bidirectional" else 1


@operator(1)
def RNN(
    X,
    W,
    recurrence,
    B=None,
    lengths=None,
    h0=None,
    *,
    hidden_size=None,
    direction="forward",
    activations=None,
    activation_alpha=[],
    activation_beta=[],
    clip=None,
    layout=0,
    output_sequence=0,
):
    names = activations or ["Tanh"] * count_ways(direction)
    functions = pick_activations(names, activation_alpha, activation_beta)

    def cell(way, project, x, h):
        return [activate(functions[way], project(h, 0, 1, x), clip)]

    return run_layer(cell, X, W, recurrence, B, lengths, [h0], hidden_size, direction, layout)


@operator(1)
def GRU(
    X,
    W,
    recurrence,
    B=None,
    lengths=None,
    h0=None,
    *,
    linear_before_reset=0,
    hidden_size=None,
    direction="forward",
    activations=None,
    activation_alpha=[],
    activation_beta=[],
    clip=None,
    layout=0,
    output_sequence=0,
):
    names = activations or ["Sigmoid", "Tanh"] * count_ways(direction)
    functions = pick_activations(names, activation_alpha, activation_beta)

    def cell(way, project, x, h):
        f, g = functions[2 * way : 2 * way + 2]
        gates = 3 if linear_before_reset else 2
        xs = split_equally(x, 1, 3)
        hs = split_equally(project(h, 0, gates), 1, gates)
        update = activate(f, xs[0] + hs[0], clip)
        reset = activate(f, xs[1] + hs[1], clip)
        old = reset * hs[2] if linear_before_reset else project(reset * h, 2, 1)
        return [(1 - update) * activate(g, xs[2] + old, clip) + update * h]

    return run_layer(cell, X, W, recurrence, B, lengths, [h0], hidden_size, direction, layout)


@operator(1)
def LSTM(
    X,
    W,
    recurrence,
    B=None,
    lengths=None,
    h0=None,
    c0=None,
    P=None,
    *,
    input_forget=0,
    hidden_size=None,
    direction="forward",
    activations=None,
    activation_alpha=[],
    activation_beta=[],
    clip=None,
    layout=0,
    output_sequence=0,
):
    names = activations or ["Sigmoid", "Tanh", "Tanh"] * count_ways(direction)
    functions = pick_activations(names, activation_alpha, activation_beta)

    def cell(way, project, x, h, c):
        on_gates, on_input, on_output = functions[3 * way : 3 * way + 3]
        i, o, f, g = split_equally(project(h, 0, 4, x), 1, 4)
        peep_i, peep_o, peep_f = split_equally(index_axis(P, 0, way), 0, 3) if P else [None] * 3

        def gate(total, peephole):
            return activate(on_gates, total + peephole * c if P else total, clip)

        i = gate(i, peep_i)
        f = 1 - i if input_forget else gate(f, peep_f)
        c = f * c + i * activate(on_input, g, clip)
        return [gate(o, peep_o) * activate(on_output, c), c]

    return run_layer(cell, X, W, recurrence, B, lengths, [h0, c0], hidden_size, direction, layout)


@operator(27)
def LinearAttention(
    query,
    key,
    value,
    past=None,
    decay=None,
    beta=None,
    *,
    q_num_heads,
    kv_num_heads,
    v_num_heads=0,
    scale=0.0,
    update_rule="gated_delta",
    chunk_size=64,
):
    rule = option_index(update_rule, "linear", "gated", "delta", "gated_delta")
    assert (1 if decay else 0) + (2 if beta else 0) == rule, (
        "decay and beta do not match update_rule"
    )
    heads = v_num_heads or kv_num_heads
    batch, count, _ = query.shape
    q = repeat_heads(split_heads(to_float32(query), q_num_heads), max(heads, q_num_heads))
    k = repeat_heads(split_heads(to_float32(key), kv_num_heads), heads)
    v = split_heads(to_float32(value), heads)
    size = k.shape[3]
    gates = decay and R.exp(split_heads(to_float32(decay), heads))
    rates = beta and split_heads(to_float32(beta), beta.shape[2])

    def step(t, state):
        memory = state[0]
        k_now = slice_axis(k, 2, t, 1)
        update = slice_axis(v, 2, t, 1)
        if gates:
            memory = memory * matrix_transpose(slice_axis(gates, 2, t, 1))
        if rates:
            update = slice_axis(rates, 2, t, 1) * (update - k_now @ memory)
        memory = memory + matrix_transpose(k_now) * update
        q_now = R.reshape(index_axis(q, 2, t), [batch, heads, q.shape[1] // heads, size])
        return [memory, q_now @ memory] + [memory] * (output_count - 2)

    start = to_float32(past) or R.zeros([batch, heads, size, v.shape[3]], float32)
    results = run_loop(step, count, [start])
    y = R.reshape(move_axis(results[1], 0, 1), [batch, count, q.shape[1] * v.shape[3]])
    y = as_tensor(y * (scale or 1 / sqrt(size)), query)
    last = as_tensor(results[0], past or query)
    return [y, last] + [as_tensor(move_axis(s, 0, 1), past or query) for s in results[2:]]


@operator(27)
def CausalConvWithState(X, W, B=None, past=None, *, activation="none", dilation=1):
    batch, channels, count = X.shape
    reach = (W.shape[2] - 1) * dilation
    x = Concat(past or R.zeros([batch, channels, reach], X.dtype), X, axis=2)
    y = X
    if not provably(count == 0):
        y = Conv(widen(x), widen(W), widen(B), group=channels, dilations=[dilation])
    if option_index(activation, "none", "silu", "swish"):
        y = R.nn.silu(y)
    return [as_tensor(y, X), slice_axis(x, 2, count, reach)]
