"""The CPU time of a batch of training images, beside that of a training step of MobileNetV2 on it.

Run as `python -m benchmarks.input_pipeline DATA`.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial

from benchmarks.table import markdown
from tfsparse.architectures import mobilenet_v2
from tfsparse.benchmark import cpu_name
from tfsparse.datasets import AUGMENTATIONS, open_data

BATCH = 32


def cpu_ms(call: Callable[[], object], calls: int) -> float:
    """Summed over threads, so that work in the background counts."""
    for _ in range(2):
        call()
    start = time.process_time()
    for _ in range(calls):
        call()
    return 1e3 * (time.process_time() - start) / calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--size", type=int, default=128)
    options = parser.parse_args()
    data = open_data(options.data, options.size)
    model = mobilenet_v2(data.input_shape, len(data.labels))
    model.compile("adam", "sparse_categorical_crossentropy")
    step = cpu_ms(partial(model.train_on_batch, *next(iter(data.train(BATCH)))), 10)
    times = {
        name: cpu_ms(partial(next, iter(data.train(BATCH, augmentation=name))), 60) for name in AUGMENTATIONS
    }
    print(f"A step of {BATCH} images takes {step:.0f} ms of CPU time on {cpu_name()}.\n")
    print(
        markdown([{"Augmentation": x, "ms": ms, "% of a step": 100 * ms / step} for x, ms in times.items()])
    )


if __name__ == "__main__":
    main()
