"""`optimize`: from what the user gives to a model, its examples and a budget."""

import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from tfsparse._base.files import UNNAMED, blame
from tfsparse._base.logs import quiet_logs
from tfsparse._base.progress import Progress, print_to_stderr, unreported
from tfsparse._runtime.delegate import load_delegate
from tfsparse._tflite.metadata import Metadata
from tfsparse._tflite.normalization import Normalization, PerChannel
from tfsparse.optimizing.examples import open_examples
from tfsparse.optimizing.measures import Metric
from tfsparse.optimizing.models import open_model
from tfsparse.optimizing.results import Budget, Optimization
from tfsparse.optimizing.splitting import split, vetted
from tfsparse.optimizing.tasks import measure_for, require_task


def optimize(
    model: Any,
    data: Any,
    out: str | os.PathLike[str] | None = None,
    *,
    max_loss: float | None = None,
    max_ms: float | None = None,
    minutes: float = 30,
    target: str | None = None,
    task: str | None = None,
    metric: Metric | None = None,
    labels: Iterable[str] | None = None,
    input_range: tuple[float, float] | None = None,
    mean: PerChannel | None = None,
    std: PerChannel | None = None,
    skip_unreadable: bool = False,
    strategy: Any = None,
    checkpoint_seconds: float = 60.0,
    trust: bool = False,
    progress: Progress = unreported,
    announce: Callable[[str], None] = print_to_stderr,
) -> Optimization:
    """Writes the fastest version of `model` that keeps the budget, as `out`/model.tflite.

    If nothing faster keeps it, no model is written, and the result's `model` is None. The same call resumes a
    run that was stopped.

    Args:
        model: The path of a .tflite file, or anything else that `tfsparse.export` takes.
        data: A folder of images, with or without class folders; arrays, alone or as (inputs, labels); or an
            iterable of either examples or batches, such as a tf.data.Dataset.
        out: The run's folder. By default, runs/ and the model's name.
        max_loss: The points that may be lost. By default 1, unless there is a `max_ms`.
        max_ms: The time that a run may take. The most accurate model within it is chosen.
        minutes: About how long to search.
        target: The name of a cost table, such as "neondot", to plan for in place of this machine.
        task: "classify", "segment" or "other", if the model's outputs are not what they seem to be.
        metric: Your own score, `metric(outputs, labels)`, where higher is better. `max_loss` is in its units.
        labels: The names of the classes, in the order of the scores, if the model does not have them.
        input_range, mean, std: How pixels become inputs, if the model does not say. See `tfsparse.export`.
        skip_unreadable, strategy, checkpoint_seconds, trust, progress, announce: As for `tfsparse.train`.
    """
    started, is_path = time.monotonic(), isinstance(model, str | os.PathLike)
    budget = Budget(1.0 if max_loss is None and max_ms is None else max_loss, max_ms, minutes, target)
    given = Metadata(labels, Normalization.stated(input_range, mean, std))  # type: ignore[arg-type]
    folder = Path(out or Path("runs", f"{Path(model).stem if is_path else 'model'}-optimized"))
    require_task(task)
    if target:
        with blame("target"):
            load_delegate(costs=target)
    if is_path:
        with blame(model):
            Path(model).stat()  # A missing file is reported before TensorFlow takes its time to load.

    from tfsparse.optimizing.batches import Batches
    from tfsparse.optimizing.cutting import Cut
    from tfsparse.optimizing.network import TRAINABLE
    from tfsparse.optimizing.pipeline import run_search, teacher_of
    from tfsparse.training.devices import Devices
    from tfsparse.training.workspace import Workspace

    name = model if is_path else UNNAMED
    with quiet_logs():
        devices = Devices(strategy)  # Workers must meet before TensorFlow does anything else.
    with blame(name), quiet_logs():
        original = open_model(model, given, trust)
        cut = Cut(original.content, TRAINABLE)
    examples = open_examples(data, original, skip_unreadable, progress, to_train=True)
    with blame(name), quiet_logs():
        measure, examples = measure_for(original, examples, task, metric, announce)
    split(examples, measure, budget.max_loss)  # Too few examples are the first thing to report.
    with blame(name), quiet_logs():
        measure, examples = vetted(original, measure, examples, announce)
        parts = split(examples, measure, budget.max_loss)
        teacher = teacher_of(original, cut, measure, Batches(parts.training, original, cut.inputs))
    announce(
        f"The loss is in points of {measure.name}. Examples: {len(parts.training):,} for training, "
        f"{len(parts.choosing):,} for choosing and {len(parts.checking):,} for the final check."
    )
    run = Workspace(folder, devices, checkpoint_seconds, progress, announce)
    return run_search(run, original, cut, teacher, measure, parts, budget, started)
