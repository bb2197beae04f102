"""How reading, each pass and printing grow from 10,000 to 100,000 bindings, on a small stack."""

import os
import resource
import sys
import threading
import time
import traceback

import numpy as np
from onnx import TensorProto, helper

import relaxc
from search.programs import PASSES, PIPELINE

STACK_BYTES = 512 << 10
MOST_GROWTH = 15
TURNS = 5  # of each size, alternately; the median counts
# Below these, a ratio says more about the machine than about the code.
LEAST_SECONDS, LEAST_KIB = 0.03, 4096
TENSOR = 'R.Tensor(("n", 4), "float32")'


def script(lines, last, dataflow=True, others=""):
    if dataflow:
        lines = ["with R.dataflow():", *("    " + line for line in [*lines, f"R.output({last})"])]
    return (
        f"@I.ir_module\nclass Module:\n{others}    @R.function\n"
        f'    def main(v0: {TENSOR}, flag: R.Tensor((), "bool"), w: R.Tensor((4, 4), "float32")):\n'
        + "".join(f"        {line}\n" for line in ['R.func_attr({"num_input": 2})', *lines])
        + f"        return {last}\n"
    )


def chain(count):
    forms = ["R.nn.relu(v{0})", "R.add(v{0}, v0)", "R.matmul(v{0}, w)", "v{0}"]
    forms += ['R.multiply(v{0}, R.const(0.5, "float32"))']
    return script([f"v{i + 1} = {forms[i % 5].format(i)}" for i in range(count)], f"v{count}")


def fan(count):
    """Half of the values are live at once."""
    half = count // 2
    lines = [f"v{i + 1} = R.tanh(v{i})" for i in range(half)]
    lines += [f"v{half + i + 1} = R.add(v{half + i}, v{half - i})" for i in range(half)]
    return script(lines, f"v{2 * half}")


def control(count):
    """Calls, tuples, branches and many small dataflow blocks."""
    helper = (
        f"    @R.function(private=True)\n    def f(x: {TENSOR}):\n        return (x, R.abs(x))\n"
    )
    unit = """t{0} = Module.f(v{0})
a{0} = t{0}[1]
with R.dataflow():
    b{0} = R.negative(a{0})
    R.output(b{0})
if flag:
    v{1} = R.add(a{0}, b{0})
else:
    v{1} = b{0}"""
    lines = [line for i in range(count // 6) for line in unit.format(i, i + 1).splitlines()]
    return script(lines, f"v{count // 6}", False, helper)


def onnx(count):
    """In reverse order, so that the reader has to sort it."""
    nodes = [helper.make_node("Add", [f"v{i}", "v0"], [f"v{i + 1}"]) for i in range(count)]
    ports = [helper.make_tensor_value_info(f"v{i}", TensorProto.FLOAT, ["n"]) for i in (0, count)]
    graph = helper.make_graph(nodes[::-1], "long", ports[:1], ports[1:])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]).SerializeToString()


SHAPES = {"chain": chain, "fan": fan, "control": control, "onnx": onnx}


def on_small_stack(work):
    results = []
    threading.stack_size(STACK_BYTES)
    thread = threading.Thread(target=lambda: results.append(work()))
    thread.start()
    threading.stack_size(0)
    thread.join()
    return results[0]


def cost(work, limit=120):
    """Gives the CPU seconds and the further KiB that `work` takes, in a process of its own."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            resource.setrlimit(resource.RLIMIT_CPU, (limit, limit))
            before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
            on_small_stack(work)
            grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
            os.write(writer, f"{time.process_time() - start} {grown}".encode())
        except Exception:
            traceback.print_exc()
        os._exit(0)
    os.close(writer)
    with open(reader) as pipe:
        figures = [float(word) for word in pipe.read().split()]
    os.waitpid(child, 0)
    return figures or [float("inf")] * 2


def steps(source):
    """Each step that is measured: every pass on the module as read, and as a build leaves it."""
    yield "reading", lambda: relaxc.parse(source)
    module = relaxc.parse(source)
    module.verify()
    yield "printing", module.script
    for spelling in PASSES:
        if spelling not in PIPELINE:
            yield spelling[:30], lambda s=spelling: module.apply(s)
    for at, spelling in enumerate(PIPELINE):
        yield f"{spelling[:30]} (step {at})", lambda s=spelling, m=module: m.apply(s)
        module = module.apply(spelling)


def main(names):
    failed = False
    for name in names or SHAPES:
        worst = [(0, "")] * 2
        for (step, small), (_, large) in zip(
            *(steps(SHAPES[name](n)) for n in (10_000, 100_000)), strict=True
        ):
            turns = [(cost(small), cost(large)) for _ in range(TURNS)]
            before, after = np.median(turns, axis=0)
            growth = [
                after[0] / max(before[0], LEAST_SECONDS),
                after[1] / max(before[1], LEAST_KIB),
            ]
            worst = [max(old, (new, step)) for old, new in zip(worst, growth, strict=True)]
            if not max(growth) <= MOST_GROWTH:
                failed = True
                print(
                    f"{name}, {step}: {before[0]:.2f} s to {after[0]:.2f} s, {before[1]} KiB to {after[1]} KiB",
                    flush=True,
                )
        print(
            f"{name}: time grows at most {worst[0][0]:.1f}x ({worst[0][1]}), memory {worst[1][0]:.1f}x ({worst[1][1]})",
            flush=True,
        )
    return failed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
