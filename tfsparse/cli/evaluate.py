"""`tfsparse evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import tfsparse
from tfsparse._base.text import file_size, percent, plus_or_minus
from tfsparse.cli import options, training
from tfsparse.cli.options import parse_labels, parse_numbers
from tfsparse.cli.terminal import print_json, print_table, progress_bars, say


def evaluate(
    models: Annotated[
        list[Path], Argument(help=".tflite or Keras files. The others are compared with the first.")
    ],
    data: options.Images,
    task: options.Task = None,
    labels: options.Labels = None,
    input_range: options.InputRange = None,
    mean: options.Mean = None,
    std: options.Std = None,
    skip_unreadable: training.SkipUnreadable = False,
    trust: training.Trust = False,
    json: options.Json = False,
) -> None:
    """Compare the accuracy, time and size of models."""
    with progress_bars() as progress:
        result = tfsparse.evaluate(
            models,
            data,
            task=task,
            labels=parse_labels(labels),
            input_range=input_range,
            mean=parse_numbers(mean, "--mean"),
            std=parse_numbers(std, "--std"),
            skip_unreadable=skip_unreadable,
            trust=trust,
            progress=progress,
        )
    if json:
        return print_json(result)
    rows = [
        (
            f"{number}. {x.model}",
            plus_or_minus(x.score, x.score_error),
            plus_or_minus(x.loss, x.loss_error) if number > 1 else None,
            percent(x.agreement) if number > 1 else None,
            f"{x.ms:.3f}",
            f"{x.litert_ms:.3f}",
            file_size(x.size_bytes),
        )
        for number, x in enumerate(result.models, 1)
    ]
    score = f">{result.measure[0].upper()}{result.measure[1:]}"
    print_table(("Model", score, ">Points lost", ">Agreement", ">ms", ">Stock ms", ">Size"), rows)
    if result.labels:
        say("")
        recalls = {str(number): x.recalls for number, x in enumerate(result.models, 1)}
        training.print_recalls(result.labels, result.counts, recalls)
    say("")
    say(f"On {result.examples:,} examples, ± one standard error ({result.cpu}, 1 thread).")
