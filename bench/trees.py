"""Ensembles of decision trees beside ONNX Runtime, at one row and at many.

python bench/trees.py [--trees 500] [--rows 1 10000] [--threads 1 2] [--models xgboost ...]
"""

from __future__ import annotations

import argparse
import itertools
import statistics
import time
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trees", type=int, default=500)
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 10000])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    print("model          threads   rows  ONNX Runtime ms   relaxc ms  speed-up  first load s")
    for name in args.models:
        data = MODELS[name](args.trees, *samples(4000, 0)).SerializeToString()
        for threads in args.threads:
            start = time.perf_counter()
            sessions = {"ours": open_session(relaxc, data, threads)}
            load = time.perf_counter() - start
            sessions["theirs"] = open_session(onnxruntime, data, threads)
            for rows in args.rows:
                batches = [samples(rows, 1 + i)[0] for i in range(max(1, FEEDS // rows))]
                runs = {key: runner(session, batches) for key, session in sessions.items()}
                got, wanted = (np.asarray(run()[-1]) for run in runs.values())  # type: ignore[index]
                if error_between([got], [wanted]) > TOLERANCE:
                    raise SystemExit(f"{name}: the results differ")
                times = interleave(runs, threads, args.rounds)
                theirs, ours = (1000 * statistics.median(times[key]) for key in ("theirs", "ours"))
                speed = ratio(times["theirs"], times["ours"])
                print(
                    f"{name:14} {threads:7} {rows:6} {theirs:16.4f} {ours:11.4f} {speed:8.2f}x "
                    f"{load:13.1f}"
                )


if __name__ == "__main__":
    main()
