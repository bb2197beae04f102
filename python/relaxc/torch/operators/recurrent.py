"""Recurrent layers, as loops: PyTorch's own decompositions would unroll them."""

from typing import Any

from ..table import D, Out, R, Row, permute, require, reshape, rows, shape


def stack_of_layers(op: Row, gates: list[int], activation: str | None = None, **fixed: Any) -> Row:
    """`gates` are the places of ONNX's gates among PyTorch's."""

    def reordered(weight: Any) -> Any:
        parts = D.split_equally(weight, 0, len(gates))
        return D.Concat(*(parts[at] for at in gates), axis=0)

    def translate(out: Out, x: Any, state: Any, weights: list[Any], *rest: Any) -> Any:
        has_bias, layers, dropout, train, bidirectional, batch_first = rest
        require(not (train and dropout), "its dropout is random")
        ways, each = 1 + bidirectional, 4 if has_bias else 2
        require(len(weights) == layers * ways * each, "it has projections")
        options = {**fixed, "direction": "bidirectional" if bidirectional else "forward"}
        options["activations"] = activation and [activation] * ways
        swap = [1, 0, 2] if batch_first else [0, 1, 2]
        x, lasts = permute(x, swap), []
        for layer in range(layers):
            own = [reordered(w) for w in weights[layer * ways * each :][: ways * each]]
            w, recurrence, *biases = (R.stack(tuple(own[at::each])) for at in range(each))
            bias = D.Concat(*biases, axis=1) if biases else None
            starts = state if isinstance(state, list) else [state]
            starts = [D.slice_axis(start, 0, layer * ways, ways) for start in starts]
            y, *last = op(x, w, recurrence, bias, None, *starts, **options)
            count, _, batch, hidden = shape(y)
            x = reshape(permute(y, [0, 2, 1, 3]), [count, batch, ways * hidden])
            lasts.append(last)
        return [permute(x, swap), *(D.Concat(*last, axis=0) for last in zip(*lasts, strict=True))]

    return translate


rows(
    {
        "lstm.input": stack_of_layers(D.LSTM, [0, 3, 1, 2]),
        "gru.input": stack_of_layers(D.GRU, [1, 0, 2], linear_before_reset=1),
        "rnn_tanh.input": stack_of_layers(D.RNN, [0], "Tanh"),
        "rnn_relu.input": stack_of_layers(D.RNN, [0], "Relu"),
    }
)
