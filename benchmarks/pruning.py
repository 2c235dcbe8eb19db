"""What the Pruning callback adds to a training step: `python -m benchmarks.pruning`."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.table import Row, markdown
from tfsparse import Pruning
from tfsparse.architectures import ARCHITECTURES
from tfsparse.benchmark import cpu_name
from tfsparse.frameworks import keras, tf
from tfsparse.pruning import PolynomialDecay

CASES = (("mobilenet_v1", 0.25, 32, 32), ("mobilenet_v1", 1.0, 224, 8), ("mobilenet_v2", 1.0, 128, 32))
"""Architecture, width, image size and batch."""
TURNS, SECONDS_PER_TURN = 5, 1.0
FREQUENCY = 100
"""tfmot's default number of steps between two updates of the masks."""


def step_times(model: Any, data: Any, callbacks: list[Any], seconds: float) -> list[float]:
    """From the end of one step to the end of the next, after the first two, which trace."""
    marks: list[float] = []

    def mark(*_: object) -> None:
        marks.append(time.perf_counter())
        model.stop_training = len(marks) > 4 and marks[-1] - marks[1] > seconds

    clock = keras.callbacks.LambdaCallback(on_train_batch_end=mark)
    model.fit(data, steps_per_epoch=10**6, callbacks=[*callbacks, clock], shuffle=False, verbose=0)
    return list(np.diff(marks[1:]))


def rows() -> Iterator[Row]:
    for name, width, size, batch in CASES:
        model = ARCHITECTURES[name]((size, size, 3), 10, width)
        model.compile("adam", "sparse_categorical_crossentropy")
        images = np.random.default_rng(0).uniform(-1, 1, (batch, size, size, 3)).astype(np.float32)
        data = tf.data.Dataset.from_tensors((images, np.arange(batch) % 10)).repeat()
        times: dict[int | None, list[float]] = {None: [], 10**6: [], 1: []}
        for _ in range(TURNS):
            for frequency, samples in times.items():
                schedule = PolynomialDecay(0.5, 0.5, 0, 10**7, frequency=frequency or 1)
                callbacks = [Pruning(schedule=schedule)] if frequency else []
                samples += step_times(model, data, callbacks, SECONDS_PER_TURN)
        plain, masked, updated = (1e3 * float(np.median(samples)) for samples in times.values())
        yield {
            "Model": f"{name} at {width:g}, {size}px, batch {batch}",
            "Step, ms": plain,
            "With masks": masked,
            "With an update": updated,
            "Added": f"{(masked + (updated - masked) / FREQUENCY) / plain - 1:+.1%}",
        }


if __name__ == "__main__":
    print(f"{cpu_name()}\n\n{markdown(list(rows()))}")
