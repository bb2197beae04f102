"""Ensembles of decision trees beside ONNX Runtime, at one row and at many.

python bench/trees.py [--trees 500] [--rows 1 10000] [--threads 1 2] [--models xgboost ...]
"""

from __future__ import annotations

import argparse
import itertools
import statistics
from collections.abc import Callable
from typing import Any

import lightgbm
import numpy as np
import onnxmltools
import onnxruntime
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.ensemble import RandomForestClassifier
from tables import Table
from timing import TOLERANCE, Run, error_between, interleave, ratio

import relaxc

FEATURES = 30
INPUTS = [("x", FloatTensorType([None, FEATURES]))]
FEEDS = 256  # single rows take turns, so that the processor cannot learn one row's branches


def samples(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((count, FEATURES), np.float32)
    return x, np.sin(2 * x).sum(1) + x[:, 0] * x[:, 1] + rng.standard_normal(count)


def from_xgboost(trees: int, x: np.ndarray, y: np.ndarray) -> Any:
    model = xgboost.XGBRegressor(n_estimators=trees, max_depth=6, learning_rate=0.05, n_jobs=1)
    return onnxmltools.convert_xgboost(model.fit(x, y), initial_types=INPUTS)


def from_lightgbm(trees: int, x: np.ndarray, y: np.ndarray) -> Any:
    model = lightgbm.LGBMClassifier(n_estimators=trees // 5, n_jobs=1, verbose=-1)
    model.fit(x, np.digitize(y, [-3, -1, 1, 3]))
    return onnxmltools.convert_lightgbm(model, initial_types=INPUTS, zipmap=False)


def from_random_forest(trees: int, x: np.ndarray, y: np.ndarray) -> Any:
    model = RandomForestClassifier(trees, max_samples=0.25, random_state=0).fit(x, y > 0)
    return skl2onnx.to_onnx(model, x[:1], options={"zipmap": False})


MODELS: dict[str, Callable[[int, np.ndarray, np.ndarray], Any]] = {
    "xgboost": from_xgboost,
    "lightgbm": from_lightgbm,
    "random_forest": from_random_forest,
}


def open_session(engine: Any, data: bytes, threads: int) -> Any:
    options = engine.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return engine.InferenceSession(data, options)


def runner(session: Any, batches: list[np.ndarray]) -> Run:
    feeds = itertools.cycle([{session.get_inputs()[0].name: x} for x in batches])
    return lambda: session.run(None, next(feeds))


def measure(data: bytes, rows: int, threads: int, rounds: int) -> tuple[float, float]:
    """Our seconds, and the ratio."""
    batches = [samples(rows, 1 + i)[0] for i in range(max(1, FEEDS // rows))]
    engines = {"ours": relaxc, "theirs": onnxruntime}
    runs = {
        key: runner(open_session(each, data, threads), batches) for key, each in engines.items()
    }
    got, wanted = (np.asarray(run()[-1]) for run in runs.values())  # type: ignore[index]
    if error_between([got], [wanted]) > TOLERANCE:
        raise SystemExit("the results differ")
    times = interleave(runs, threads, rounds)
    return statistics.median(times["ours"]), ratio(times["theirs"], times["ours"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trees", type=int, default=500)
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 10000])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    table = Table()
    for name in args.models:
        data = MODELS[name](args.trees, *samples(4000, 0)).SerializeToString()
        for rows in args.rows:
            results = [measure(data, rows, threads, args.rounds) for threads in args.threads]
            milliseconds = " / ".join(f"{seconds * 1e3:.3g}" for seconds, _ in results)
            ratios = " / ".join(f"{speed:.3g}" for _, speed in results)
            table.add({"Trees from": name, "Rows": rows, "ms": milliseconds, "relaxc": ratios})


if __name__ == "__main__":
    main()
