"""Simplifying arithmetic on sizes must not change its value. Python gives the expected one."""

import random

import numpy as np

import relaxc

SIZES = [(0, 0), (1, 1), (1, 700), (7, 3), (64, 64), (225, 127), (1023, 1025)]
NUMBERS = [1, 2, 3, 4, 7, 8, 16, 31, 32, 63, 64, 96, 255, 256, 512, 4096]
FORMS = """{a} + {b}; {a} + {b}; {a} - {b}; {a} + {n}; {a} - {n}; {a} * {n}; {a} // {n}; {a} % {n};
    ({a} + {n} - 1) // {n}; (h + {n} - 1) // {n} * ((w + {n} - 1) // {n}) + {a}; min({a}, {b});
    max({a}, {b}); {a} // {n} * {n} + {a} % {n}; {a} if {a} < {b} else {n}""".split(";")


def expression(chance, depth):
    if not depth:
        return chance.choice(["h", "w", "h * w"])
    a, b = (f"({expression(chance, chance.choice([depth - 1, depth // 2]))})" for _ in "ab")
    return chance.choice(FORMS).strip().format(a=a, b=b, n=chance.choice(NUMBERS))


def values_after_scheduling(texts):
    stores = "".join(f"        out[{at}] = {text}\n" for at, text in enumerate(texts))
    module = relaxc.parse(f"""
h, w = T.int64(), T.int64()
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def f(x: T.Buffer((h, w), "int8"), out: T.Buffer(({len(texts)},), "int64")):
{stores.replace("min(", "T.min(").replace("max(", "T.max(")}
    @R.function
    def main(x: R.Tensor((h, w), "int8")):
        return R.call_tir(Module.f, (x,), R.Tensor(({len(texts)},), "int64"))
""")
    main = relaxc.interpret(module.apply("ScheduleKernels"))["main"]
    return {size: main(np.zeros(size, "int8")).tolist() for size in SIZES}


def test_random_expressions_keep_their_values(full):
    for seed in range(2000 if full else 40):
        chance = random.Random(seed)
        texts = [expression(chance, chance.randint(2, 7)) for _ in range(25)]
        for (h, w), values in values_after_scheduling(texts).items():
            for text, value in zip(texts, values, strict=True):
                assert value == eval(text, {"h": h, "w": w}), (seed, h, w, text)
