"""Random networks with shared values and skips, whose loss is differentiated.

A step keeps the shape (N, C, H, W), so any value may meet any other. Operators with a kink take only
inputs, where rounding cannot move a value across it.
"""

import random

import numpy as np

POOL = "3, padding=1"
# Each is an expression in the values x and y, and the shapes of the weights w and b that it brings.
STEPS = [
    ("R.tanh({x}) * {y}", ""),
    ("R.sigmoid({x} - {y})", ""),
    ("R.nn.gelu({x}) + {x}", ""),
    ("R.nn.silu({x} * {w} + {b})", "C,1,1 W"),
    ("{x} / (R.square({y}) + R.exp({w}))", "H,1"),
    ("R.nn.relu({input}) * {x}", ""),
    ("R.where({input} > {w}, {x}, {y})", "W"),
    (f"R.nn.max_pool2d({{input}}, {POOL}) * {{x}}", ""),
    (f"R.nn.avg_pool2d({{x}}, {POOL})", ""),
    ("R.nn.conv2d({x}, {w}, padding=1) + {b}", "C,C,3,3 C,1,1"),
    ("R.nn.conv2d({x}, {w})", "C,C,1,1"),
    ("R.nn.conv2d({x}, {w}, padding=2, dilation=2, groups={C})", "C,1,3,3"),
    ("R.nn.conv2d_transpose({x}, {w}, padding=1)", "C,C,3,3"),
    ("R.image.resize2d(R.nn.conv2d({x}, {w}, strides=2, padding=1), ({H}, {W}))", "C,C,3,3"),
    ("R.matmul({x}, {w}) + {b}", "W,W W"),
    ("R.matmul({w}, {x})", "H,H"),
    ("R.matmul(R.nn.softmax(R.matmul({x}, R.permute_dims({y}, [0, 1, 3, 2]))), {x})", ""),
    ("R.einsum(({x}, {w}), 'nchw,dc->ndhw')", "C,C"),
    ("R.nn.attention({x}, {y}, {x})", ""),
    ("R.nn.log_softmax({x}, axis={axis})", ""),
    ("R.nn.layer_norm({x}, {w}, {b}, axes=[-1], epsilon=0.25)", "W W"),
    ("R.nn.rms_norm({x}, {w}, epsilon=0.25)", "W"),
    ("R.nn.group_norm({x}, {w}, {b}, 1, 1, [2, 3], epsilon=0.25)", "C C"),
    ("R.nn.batch_norm({x}, {w}, {b}, {b}, {w}, axis=1, epsilon=0.25)[0]", "C C"),
    ("{x} - R.mean({y}, axis={axis}, keepdims=True)", ""),
    ("{x} * R.variance({y}, axis=[0, 2], keepdims=True)", ""),
    ("R.tanh(R.cumsum({x}, axis={axis}))", ""),
    ("R.flip({x}, {axis}) + {y}", ""),
    ("R.reshape(R.permute_dims({x}, [0, 3, 1, 2]), R.shape_of({y}))", ""),
    ("R.strided_slice(R.concat(({x}, {y}), axis=3), [3], [1], [{W} * 2], [2])", ""),
    ("R.strided_slice(R.nn.pad({x}, [0, 0, 0, 0, 2, 0, 0, 0]), [2], [0], [{H}])", ""),
    ("R.take({x}, R.const({picks}, 'int64'), axis=1)", ""),
]


class Network:
    def __init__(self, seed):
        chance = random.Random(seed)
        self.name, pick = f"d{seed}", chance.choice
        sizes = {"C": pick([1, 3, 8, 17]), "H": pick([1, 2, 5, 8]), "W": pick([1, 3, 7, 16])}
        self.shapes = {"x": (pick([1, 2, 3]), *sizes.values())}
        self.symbolic, self.lines, values = chance.random() < 0.5, [], ["x"]
        for step in range(pick([1, 2, 3, 4, 6])):
            expression, weights = pick(STEPS)
            for name, shape in zip("wb", weights.split(), strict=False):
                self.shapes[f"{name}{step}"] = tuple(
                    sizes.get(n) or int(n) for n in shape.split(",")
                )
            names = {"x": pick([values[-1], *values[-2:]]), "y": pick(values), "input": "x"}
            names |= {"w": f"w{step}", "b": f"b{step}", "axis": pick([0, 1, 2, -1])}
            picks = chance.choices(range(sizes["C"]), k=sizes["C"])
            self.lines.append(f"v{step} = " + expression.format(**names, **sizes, picks=picks))
            values.append(f"v{step}")
        self.lines.append(f"loss = R.sum(R.sin({values[-1]}) * {pick(values)})")
        self.data = np.random.default_rng(seed)

    def text(self, dtype="float32"):
        shapes = {**self.shapes, **({"x": ("n", *self.shapes["x"][1:])} if self.symbolic else {})}
        params = ", ".join(
            f'{name}: R.Tensor({shape}, "{dtype}")' for name, shape in shapes.items()
        )
        block = "".join(f"            {line}\n" for line in [*self.lines, "R.output(loss)"])
        return (
            f"    @R.function\n    def {self.name}({params}):\n"
            f"        with R.dataflow():\n{block}        return loss\n"
        )

    def calls(self):
        inputs = []
        for name, shape in self.shapes.items():
            terms = 1 if name == "x" else np.prod(shape[1:])
            inputs.append(np.float32(self.data.uniform(-1, 1, shape) / np.sqrt(terms)))
        yield f"{self.name}_adjoint", inputs

    def check_slopes(self, loss, inputs, gradients):
        """Compares float64 gradients with a finite difference in a random direction."""
        directions, step = [self.data.standard_normal(x.shape) for x in inputs], 1e-8
        ahead, behind = (
            loss(*(x + h * way for x, way in zip(inputs, directions, strict=True)))
            for h in (step, -step)
        )
        terms = np.concatenate(
            [(a * b).ravel() for a, b in zip(gradients, directions, strict=True)]
        )
        error = abs(terms.sum() - (ahead - behind) / (2 * step))
        assert error <= 1e-4 * (np.linalg.norm(terms) + abs(ahead) + 1), (
            f"a slope is off by {error}"
        )
