"""`tfsparse optimize`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import tfsparse
from tfsparse._base.text import file_size, plus_or_minus
from tfsparse.cli import options, training
from tfsparse.cli.options import blame_crashes, parse_labels, parse_numbers
from tfsparse.cli.terminal import print_json, print_table, progress_bars, say

NOTHING_FITS = 3
"""The exit status when no model is written. An error has 1, and a wrong command line 2."""


def optimize(
    model: Annotated[
        Path, Argument(help="A .tflite, .keras or .h5 file, or a SavedModel folder.", callback=blame_crashes)
    ],
    data: options.Images,
    out: Annotated[Path | None, Option(help="The run's folder. By default, runs/MODEL-optimized.")] = None,
    max_loss: Annotated[
        float | None, Option(help="The points of accuracy that may be lost. By default 1, without --max-ms.")
    ] = None,
    max_ms: Annotated[float | None, Option(help="Find the most accurate model within this time.")] = None,
    minutes: Annotated[float, Option(help="About how long to search.")] = 30,
    target: Annotated[
        str | None,
        Option(
            metavar="TABLE",
            help="Plan for an Arm core: neondot, neondot_in_order, neon or neon_in_order.",
        ),
    ] = None,
    task: options.Task = None,
    labels: options.Labels = None,
    input_range: options.InputRange = None,
    mean: options.Mean = None,
    std: options.Std = None,
    skip_unreadable: training.SkipUnreadable = False,
    checkpoint_seconds: training.Checkpoints = 60.0,
    trust: training.Trust = False,
    json: options.Json = False,
) -> None:
    """Find the fastest version of a model within an accuracy budget, or resume doing so."""
    with progress_bars() as progress:
        result = tfsparse.optimize(
            model,
            data,
            out,
            max_loss=max_loss,
            max_ms=max_ms,
            minutes=minutes,
            target=target,
            task=task,
            labels=parse_labels(labels),
            input_range=input_range,
            mean=parse_numbers(mean, "--mean"),
            std=parse_numbers(std, "--std"),
            skip_unreadable=skip_unreadable,
            checkpoint_seconds=checkpoint_seconds,
            trust=trust,
            progress=progress,
        )
    if json:
        print_json(result)
    else:
        rows = [
            (
                x.name,
                f"{x.ms:.3f}",
                x.litert_ms and f"{x.litert_ms:.3f}",
                file_size(x.size_bytes),
                plus_or_minus(x.loss, x.loss_error),
                plus_or_minus(x.checked_loss, x.checked_loss_error),
                "chosen" if x is result.chosen else None,
            )
            for x in result.candidates
        ]
        print_table(("Candidate", ">ms", ">Stock ms", ">Size", ">Points lost", ">Final check", ""), rows)
        say("")
        say(f"{result.verdict} Times: {result.device}, 1 thread.")
        say(f"Wrote {f'{result.model} and ' if result.model else ''}{result.page}")
    if not result.model:
        raise Exit(NOTHING_FITS)
