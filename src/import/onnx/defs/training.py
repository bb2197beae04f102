"""The steps of optimizers. Each takes a rate, a count of steps, and groups of tensors."""


def update_each(step, tensors, n_groups):
    """Calls `step` on one tensor of each group, and groups its results in the same way."""
    assert tensors and len(tensors) % n_groups == 0, "each weight needs a gradient and its state"
    n = len(tensors) // n_groups
    results = [step(*[tensors[group * n + i] for group in range(n_groups)]) for i in range(n)]
    return [x for group in zip(*results) for x in group]


@operator(1, "ai.onnx.preview.training")
def Momentum(rate, T, *tensors, alpha, beta, mode, norm_coefficient):
    nesterov = option_index(mode, "standard", "nesterov")

    def step(x, g, v):
        g = g + x * norm_coefficient
        v = v * alpha + R.where(T > 0, g * beta, g)
        return [x - as_tensor(rate, x) * (g + v * alpha if nesterov else v), v]

    return update_each(step, tensors, 3)


@operator(1, "ai.onnx.preview.training")
def Adagrad(rate, T, *tensors, decay_factor=0.0, epsilon=1e-6, norm_coefficient=0.0):
    def step(x, g, h):
        decayed = as_tensor(rate, x) / (1 + as_tensor(T, x) * decay_factor)
        g = g + x * norm_coefficient
        h = h + g * g
        return [x - decayed * g / (R.sqrt(h) + epsilon), h]

    return update_each(step, tensors, 3)


@operator(1, "ai.onnx.preview.training")
def Adam(
    rate,
    T,
    *tensors,
    alpha=0.9,
    beta=0.999,
    epsilon=1e-6,
    norm_coefficient=0.0,
    norm_coefficient_post=0.0,
):
    def step(x, g, v, h):
        t = as_tensor(T, x)
        correction = R.where(T > 0, R.sqrt(1 - beta**t) / (1 - alpha**t), 1)
        g = g + x * norm_coefficient
        v = v * alpha + g * (1 - alpha)
        h = h * beta + g * g * (1 - beta)
        x = x - as_tensor(rate, x) * correction * v / (R.sqrt(h) + epsilon)
        return [x * (1 - norm_coefficient_post), v, h]

    return update_each(step, tensors, 4)
