"""One model's speed under several C compilers and targets, as CPU time on one thread.

    python bench/compilers.py model.onnx --shape input=1,3,224,224 \\
        cc=gcc "cc=python -m ziglang cc" target=x86-64-all

Each build is one option of relaxc.build. Their calls are interleaved, and each is compared with the
first by the median of their ratios.
"""

import argparse
import statistics
import time
from typing import Any

import numpy as np

import relaxc


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("builds", nargs="+", metavar="OPTION=VALUE")
    parser.add_argument("--shape", action="append", default=[], metavar="INPUT=1,3,..")
    parser.add_argument("--rounds", type=int, default=100)
    args = parser.parse_intermixed_args()
    shapes = dict(text.rsplit("=", 1) for text in args.shape)

    functions, loads = [], []
    for build in args.builds:
        options: dict[str, Any] = {"shape": shapes, "threads": 1, **dict([build.split("=", 1)])}
        relaxc.build(args.model, **options)
        start = time.process_time()
        functions.append(relaxc.build(args.model, **options)["main"])
        loads.append(time.process_time() - start)
    inputs = [np.ones(np.array(port.shape, int), port.dtype) for port in functions[0].inputs]

    times: list[list[float]] = [[] for _ in functions]
    for _ in range(args.rounds):
        for function, taken in zip(functions, times, strict=True):
            function(*inputs)  # so that the caches hold this build's weights
            start = time.process_time()
            function(*inputs)
            taken.append(time.process_time() - start)
    print(f"{'ms':>8} {'ratio':>6} {'load ms':>8}  build")
    for build, taken, load in zip(args.builds, times, loads, strict=True):
        ratio = statistics.median(own / first for own, first in zip(taken, times[0], strict=True))
        print(f"{statistics.median(taken) * 1e3:8.2f} {ratio:6.3f} {load * 1e3:8.1f}  {build}")


if __name__ == "__main__":
    main()
