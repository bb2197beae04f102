"""Asking what a build would do, for a fixed target and without a C compiler."""

import numpy as np

import relaxc

TARGET = "x86-64-v3"


def graph(body, **inputs):
    """A module of one function. `body` is statements, parted by "; ", and then the result.

    An input is a shape, a shape and then a dtype, or an array, which becomes a constant.
    """
    weights = {name: w for name, w in inputs.items() if isinstance(w, np.ndarray)}
    params = []
    for name, given in inputs.items():
        spelt = (*given.shape, given.dtype.name) if name in weights else given
        typed = str(spelt[-1]).startswith(("float", "int", "uint", "bool"))
        shape, dtype = (spelt[:-1], spelt[-1]) if typed else (spelt, "float32")
        params.append(f'{name}: R.Tensor({shape!r}, "{dtype}")')
    *statements, result = body.split("; ")
    lines = [*statements, f"result = {result}", "R.output(result)"]
    module = relaxc.parse(
        f"@R.function\ndef main({', '.join(params)}):\n    with R.dataflow():\n"
        + "".join(f"        {line}\n" for line in lines)
        + "    return result\n"
    )
    return relaxc.transform.BindParams("main", weights)(module) if weights else module


def weight(*shape, dtype="float32"):
    """Values that differ from those of any other call, so that no two weights are merged."""
    return next(_STREAMS).uniform(1, 100, shape).astype(dtype)


_STREAMS = map(np.random.default_rng, range(1 << 30))


def explain(module, **options):
    return module.explain(**{"target": TARGET, **options})


def lower(module):
    return relaxc.transform.pipeline(target=TARGET)(module)


def operators(module, **options):
    """Those of each kernel, once for each of its calls."""
    kernels = explain(module, **options)["kernels"]
    return [kernel["operators"] for kernel in kernels for _ in range(kernel["calls"])]


def steps(module, **options):
    """The outermost steps of all kernels, but for the packing of panels."""
    kernels = explain(module, **options)["kernels"]
    return [s for kernel in kernels for s in kernel["steps"] if s.get("nest") != "packed"]


def leaves(found):
    """Steps, with each band replaced by what it holds."""
    inner = [leaves(step["nests"]) if "nests" in step else [step] for step in found]
    return [step for group in inner for step in group if step.get("nest") != "packed"]


def schedules(found):
    return [step["schedule"] for step in found]


def only_step(module, **options):
    (step,) = steps(module, **options)
    return step
