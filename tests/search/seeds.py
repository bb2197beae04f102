"""Valid inputs for each parser, taken from the other tests, for mutation to start from."""

import io
import json
from pathlib import Path

import numpy as np
import operator_cases
import pass_corpus
import test_onnx_graphs
import test_onnx_operators
from onnx_support import parse_model

import relaxc
from search import programs

ARRAYS = [
    np.arange(6).reshape(2, 3).astype(dtype)
    for dtype in ["?", "i1", "<i4", ">i8", "u2", "f2", ">f4", "f8"]
] + [np.float32(1), np.zeros((0, 2), "i2"), np.asfortranarray(np.ones((2, 1, 3), "f4"))]


def script():
    for path in sorted((Path(__file__).parent.parent / "cases").rglob("*.py")):
        yield path.read_bytes()
    for at, case in enumerate(operator_cases.CASES):
        text = operator_cases.module([case], case.forms[at % len(case.forms)])
        yield text.encode()
        if at % 16 == 0:
            yield relaxc.parse(text).apply("LegalizeOps").script().encode()
    for seed in range(4):
        yield pass_corpus.random_program(seed, effects=True).encode()
        yield pass_corpus.random_network(seed).encode()


def onnx():
    for at, case in enumerate(test_onnx_operators.CASES):
        yield test_onnx_operators.build(case, constant=at % 2)[0].SerializeToString()
    for text in Path(test_onnx_graphs.__file__).read_text().split('"""'):
        if text.lstrip().startswith("g (") and "{{" not in text:
            yield parse_model(text).SerializeToString()


def npy():
    for at, array in enumerate(ARRAYS):
        file = io.BytesIO()
        np.lib.format.write_array(file, np.asarray(array), (1 + at % 3, 0))
        yield file.getvalue()


def npz():
    for save in np.savez, np.savez_compressed:
        for at in range(0, len(ARRAYS), 3):
            file = io.BytesIO()
            save(file, *ARRAYS[at : at + 2], named=ARRAYS[0])
            yield file.getvalue()


def arguments():
    options = ["dim=n=3", "shape=x=2,4", "target=x86-64-v3\nplatform=linux-glibc2.17", "emit=c"]
    passes = [*programs.PASSES, "Gradient('main', ['w'])", "BindSymbolicVars({'n': 2 * 8})"]
    for at, spelling in enumerate(passes):
        yield f"{spelling}\n{options[at % len(options)]}".encode()


def safetensors():
    for dtype, width in [("F32", 4), ("BF16", 2), ("I64", 8), ("BOOL", 1), ("F8_E4M3", 1)]:
        entries = {
            "__metadata__": {"format": "np"},
            'a\n"é😀': {"dtype": dtype, "shape": [2, 3], "data_offsets": [width, 7 * width]},
            "b": {"dtype": dtype, "shape": [], "data_offsets": [0, width]},
        }
        header = json.dumps(entries).encode()
        yield len(header).to_bytes(8, "little") + header + bytes(range(7 * width))


SEEDS = {make.__name__: make for make in (script, onnx, npy, npz, safetensors, arguments)}
