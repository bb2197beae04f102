"""Compiles a model once and maps it over a Ray Data set. Needs `pip install 'ray[data]'`.

The session reaches the workers as a pickle of its library, so they need no C compiler.
"""

from pathlib import Path
from typing import Any

import numpy as np
import ray

import relaxc

HERE = Path(__file__).parent


class Classifier:
    def __init__(self, session: relaxc.InferenceSession) -> None:
        self.session = session

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        return {"digit": self.session.run(["digit"], {"pixels": batch["data"]})[0]}


def main() -> None:
    options = relaxc.SessionOptions()
    options.intra_op_num_threads = 1  # Ray supplies the parallelism
    session = relaxc.InferenceSession(HERE / "digits.onnx", options)

    noise = np.random.default_rng(0).normal(0, 0.01, (10_000, 64)).astype("float32")
    images = np.load(HERE / "seven.npy") + noise
    digits = ray.data.from_numpy(np.array_split(images, 8)).map_batches(
        Classifier,
        fn_constructor_args=(session,),
        compute=ray.data.ActorPoolStrategy(size=2),
        batch_size=500,
    )
    sevens = sum(int((batch["digit"] == 7).sum()) for batch in digits.iter_batches())
    print(f"{sevens} of {len(images)} noisy images are sevens")


if __name__ == "__main__":
    main()
