"""The options and the output that `train` and `shrink` share."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from tfsparse._base.files import blame
from tfsparse._base.text import file_size, percent
from tfsparse.cli.terminal import print_json, print_table, say

if TYPE_CHECKING:
    from tfsparse.training.results import Training

_MOST_CLASSES = 12

Data = Annotated[
    str, Option(help="Class folders, a folder of ImageNet TFRecords, or tfds:NAME for TensorFlow Datasets.")
]
Out = Annotated[
    Path | None, Option(help="The run's folder. By default, runs/ and the first argument's name.")
]
Epochs = Annotated[float | None, Option(help="The length of all stages together.")]
Batch = Annotated[int | None, Option(help="Over all devices. Steps and learning rate follow it.")]
Size = Annotated[int | None, Option(help="The height and width of the model's input.")]
Sparsity = Annotated[float | None, Option(help="The share of the weights to prune.")]
BlockSize = Annotated[int | None, Option(help="Prune in blocks of 1, 2 or 4 channels.")]
Distill = Annotated[float | None, Option(help="The dense teacher's share of the loss, from 0 to 1.")]
Settings = Annotated[
    list[str] | None,
    Option(
        "--set", metavar="TABLE.KEY=VALUE", help="Change the recipe, with a line of TOML. May be repeated."
    ),
]
Int8 = Annotated[bool, Option("--int8", help="End in a full-integer file, fine-tuned for it if need be.")]
SkipUnreadable = Annotated[bool, Option("--skip-unreadable", help="Go on without the unreadable images.")]
Checkpoints = Annotated[float, Option(min=0, help="The time between checkpoints.")]
Trust = Annotated[bool, Option("--trust", help="Let a Keras file run its code, such as Lambdas.")]


def parse_settings(lines: list[str] | None) -> dict[str, Any]:
    from tfsparse.training.recipe_files import combine, parse_toml

    settings: dict[str, Any] = {}
    for line in lines or ():
        with blame(f"--set {line}"):
            settings = combine(settings, parse_toml(line))
    return settings


def print_training(result: "Training", json: bool) -> None:
    if json:
        return print_json(result)
    baselines = {"float, stock LiteRT": result.litert, "int8, stock LiteRT": result.litert_int8}
    first = result.stages[0].name
    files = {f"{first} {name}": x for name, x in baselines.items() if x} | {x.name: x for x in result.stages}
    rows = [
        (
            name,
            percent(x.accuracy),
            percent(x.sparsity),
            file_size(x.size_bytes),
            f"{x.ms:.3f}",
            f"{x.speedup:.2f}x",
            x.speedup_over_int8 and f"{x.speedup_over_int8:.2f}x",
        )
        for name, x in files.items()
    ]
    note = " (may be inflated)" if result.inflated else ""
    print_table(("Model", f">Accuracy{note}", ">Sparsity", ">Size", ">ms", ">Over float", ">Over int8"), rows)
    say("")
    print_recalls(result.labels, result.validation_counts, {x.name: x.recalls for x in result.stages}, note)
    say("")
    (low, high), images = result.input_range, result.validation_images
    say(f"On {images:,} validation images scaled to [{low:.3g}, {high:.3g}] ({result.cpu}, 1 thread).")
    if result.inflated:
        say(result.inflated)
    say(f"Next: {shlex.join(['tfsparse', 'run', str(result.model), 'IMAGE'])}")


def print_recalls(
    labels: Sequence[str], counts: Sequence[int], models: Mapping[str, Sequence[float | None]], note: str = ""
) -> None:
    """Of many classes, it shows those that the last model gets wrong most often."""
    numbers, last = list(range(len(labels))), list(models.values())[-1]
    heading = f"Recall{note} of"
    if len(numbers) > _MOST_CLASSES:
        present = (n for n in numbers if last[n] is not None)
        numbers = sorted(present, key=lambda n: last[n] or 0)[:_MOST_CLASSES]
        heading += f" the worst of {len(labels):,} classes"
    rows = [(labels[n], counts[n], *(percent(recalls[n]) for recalls in models.values())) for n in numbers]
    print_table((heading, ">Images", *(f">{name}" for name in models)), rows)
