"""The `tfsparse` command. It only parses and prints; each command imports what it needs when it runs."""

import shlex
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import tfsparse
from tfsparse.errors import TfsparseError
from tfsparse.terminal import file_size, print_json, print_table, progress_bars, quiet_libraries, say

if TYPE_CHECKING:
    from tfsparse.android import PhoneBenchmark
    from tfsparse.benchmark import Benchmark, Timing

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)

Model = Annotated[Path, Argument(help="A .tflite file.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Threads = Annotated[int, Option(min=1, help="How many threads to run on.")]
Labels = Annotated[Path | None, Option(help="A text file with one class name per line.")]
InputRange = Annotated[
    tuple[float, float] | None, Option(metavar="LOW HIGH", help="The input values for black and white.")
]
Shape = Annotated[str | None, Option(metavar="N,H,W,C", help="The input's shape, in place of the model's.")]


def main() -> None:
    try:
        app(prog_name="tfsparse")
    except TfsparseError as error:
        say(f"error: {' '.join(str(error).splitlines())}", error=True)
        sys.exit(1)


@app.callback()
def options(
    context: typer.Context,
    verbose: Annotated[bool, Option("--verbose", help="Show the logs of TensorFlow and LiteRT.")] = False,
) -> None:
    """Prune convnets, export them as sparse .tflite files and run them fast."""
    if not verbose:
        context.with_resource(quiet_libraries())


@app.command()
def quickstart(
    out: Annotated[Path, Option(help="The folder for the model and sample images.")] = Path("quickstart"),
    epochs: Annotated[int, Option(min=1, help="How many epochs to train for.")] = 8,
    images: Annotated[int, Option(min=1, help="How many training images to use.")] = 10_000,
    json: Json = False,
) -> None:
    """Prune, export and time a small MobileNet."""
    from tfsparse.quickstart import quickstart

    with progress_bars() as progress:
        result = quickstart(out, epochs=epochs, images=images, progress=progress)
    if json:
        return print_json(result)
    rows = [
        ("Accuracy", f"{result.accuracy:.1%} on {result.test_images:,} held-out Fashion-MNIST images"),
        ("Sparsity", f"{result.sparsity:.1%} in the 1x1 convolutions"),
        ("File size", f"{file_size(result.size_bytes)} (dense: {file_size(result.dense_size_bytes)})"),
        ("Check", f"the delegate matches stock LiteRT within {result.max_difference:.1e}"),
        *_timings(result.benchmark),
    ]
    print_table(("", ""), rows)
    say(f"Next: {shlex.join(['tfsparse', 'run', str(result.model), str(result.samples[-1])])}")


@app.command()
def export(
    model: Annotated[Path, Argument(help="A .keras, .h5 or .tflite file, or a SavedModel folder.")],
    output: Annotated[Path, Argument(help="The .tflite file to write.")],
    fp16: Annotated[bool, Option("--fp16", help="Store filters as float16.")] = False,
    dense: Annotated[bool, Option("--dense", help="Write no sparse tensors.")] = False,
    labels: Labels = None,
    input_range: InputRange = None,
    shape: Shape = None,
    trust: Annotated[bool, Option("--trust", help="Let a Keras file run its code, such as Lambdas.")] = False,
    json: Json = False,
) -> None:
    """Write a checked .tflite file with sparse filters."""
    report = tfsparse.export(
        model,
        output,
        fp16=fp16,
        sparse=not dense,
        labels=_labels(labels),
        input_range=input_range,
        input_shape=_shape(shape),
        trust=trust,
    )
    if json:
        return print_json(report)
    rows = [
        (
            _short(layer.name),
            _dimensions(layer.shape),
            f"{layer.sparsity:.1%}",
            layer.block_size or "dense",
            layer.index_type,
            file_size(layer.size_bytes),
        )
        for layer in report.layers
    ]
    print_table(("Layer", "Filter", ">Sparsity", ">Block", "Indices", ">Size"), rows)
    say(
        f"Wrote {report.path}: {file_size(report.size_bytes)}, {report.sparsity:.1%} sparse, "
        f"outputs within {report.max_error:.1e} of the source's"
    )


@app.command()
def run(
    model: Model,
    images: Annotated[list[Path], Argument(help="Image files.")],
    top: Annotated[int, Option(min=1, help="How many classes to print for each image.")] = 3,
    labels: Labels = None,
    input_range: InputRange = None,
    threads: Threads = 1,
    json: Json = False,
) -> None:
    """Print the top classes of each image.

    Labels and input range default to those given at export; failing that, to class numbers and -1 1.
    """
    from tfsparse.classify import Classifier

    classify = Classifier(model, labels=_labels(labels), input_range=input_range, num_threads=threads)
    results = [(image, classify(image, top)) for image in images]
    if json:
        return print_json([{"image": image, "classes": classes} for image, classes in results])
    rows = [
        (None if rank else image, prediction.index, prediction.label, f"{prediction.score:.3f}")
        for image, classes in results
        for rank, prediction in enumerate(classes)
    ]
    print_table(("Image", ">Class", "Label", ">Score"), rows)


@app.command()
def bench(
    model: Model,
    threads: Threads = 1,
    isa: Annotated[str | None, Option(help="Force avx512, avx2, neon or portable kernels.")] = None,
    seconds: Annotated[float, Option(help="How long to measure for.")] = 2.0,
    shape: Shape = None,
    android: Annotated[bool, Option("--android", help="Run on a phone, over adb.")] = False,
    serial: Annotated[str | None, Option(help="Which phone, as `adb devices` lists it.")] = None,
    core: Annotated[str | None, Option(metavar="big|little", help="Which of the phone's cores.")] = None,
    benchmark_model: Annotated[
        Path | None, Option(help="TFLite's benchmark_model for Android, to time XNNPACK too.")
    ] = None,
    json: Json = False,
) -> None:
    """Time the delegate and stock LiteRT in turns, or the engine on a phone."""
    if android:
        from tfsparse.android import bench as bench_on_phone

        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # So that it cleans up.
        on_phone = bench_on_phone(
            model,
            serial=serial,
            core=core or "big",
            num_threads=threads,
            isa=isa,
            seconds=seconds,
            shape=_shape(shape),
            benchmark_model=benchmark_model,
            notify=lambda line: say(line, error=True),
        )
        return print_json(on_phone) if json else _print_phone(on_phone)
    if serial or core or benchmark_model:
        raise typer.BadParameter("--serial, --core and --benchmark-model need --android")
    from tfsparse.benchmark import bench

    result = bench(model, num_threads=threads, isa=isa, seconds=seconds, shape=_shape(shape))
    if json:
        return print_json(result)
    rows = [
        ("Input", _dimensions(result.shape)),
        ("Delegated", f"{result.delegated} of {result.operators} operators"),
        ("Difference", f"{result.max_difference:.1e} of the largest output"),
        *_timings(result),
    ]
    print_table(("", ""), rows)


@app.command()
def inspect(model: Model, shape: Shape = None, json: Json = False) -> None:
    """Print each layer's sparsity, kernel and time."""
    layers = tfsparse.inspect(model, shape=_shape(shape))
    if json:
        return print_json(layers)
    rows = [
        (
            layer.index,
            layer.op,
            _short(layer.name),
            _dimensions(layer.shape),
            None if layer.sparsity is None else f"{layer.sparsity:.1%}",
            layer.block_size,
            None if layer.ms is None else f"{layer.ms:.3f}",
            layer.kernel if layer.delegated else f"stock: {layer.reason}",
        )
        for layer in layers
    ]
    print_table((">#", "Operator", "Layer", "Shape", ">Sparsity", ">Block", ">ms", "Kernel"), rows)


def _print_phone(result: "PhoneBenchmark") -> None:
    layers = [(row.index, row.op, _short(row.name), f"{row.ms:.3f}", row.kernel) for row in result.layers]
    print_table((">#", "Operator", "Layer", ">ms", "Kernel"), layers)
    device = result.device
    facts = [device.name, device.soc, f"Android {device.android}", device.serial]
    rows = [
        ("Device", ", ".join(filter(None, facts))),
        ("Cores", f"{', '.join(map(str, result.cores))} ({result.core}, {result.isa})"),
        ("Input", _dimensions(result.shape)),
        (
            "Difference",
            f"{result.max_difference:.1e} of the largest output, from stock LiteRT on this computer",
        ),
        ("tfsparse", _spread(result.tfsparse)),
    ]
    if tool := result.benchmark_model:
        rows.append(("XNNPACK", f"{tool.xnnpack_ms:.3f} ms (mean, in benchmark_model)"))
        ours = f"{tool.delegate_ms:.3f} ms (mean, in benchmark_model)" if tool.delegate_ms else None
        rows.append(("Delegate", ours or "not run: set ANDROID_NDK_HOME to build it for benchmark_model"))
    say("")
    print_table(("", ""), rows)


def _spread(timing: "Timing") -> str:
    return f"{timing.median_ms:.3f} ms (quartiles {timing.q1_ms:.3f} to {timing.q3_ms:.3f})"


def _timings(result: "Benchmark") -> list[tuple[str, str]]:
    rows = [("Stock LiteRT", _spread(result.litert)), ("tfsparse", _spread(result.tfsparse))]
    threads = f"{result.num_threads} thread{'s' * (result.num_threads > 1)}"
    return [*rows, ("Speed-up", f"{result.speedup:.2f}x ({result.cpu}, {result.isa}, {threads})")]


def _labels(path: Path | None) -> list[str] | None:
    from tfsparse.classify import read_labels

    return None if path is None else read_labels(path)


def _shape(text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(size) for size in text.split(",")]
    except ValueError:
        raise TfsparseError(f"--shape must be like 1,224,224,3, got {text!r}") from None


def _dimensions(shape: tuple[int | None, ...]) -> str:
    return "x".join("?" if size is None else str(size) for size in shape)


def _short(name: str) -> str:
    """The converter names a tensor "model/layer/op;..." after all that it fused. This is the first layer."""
    scopes = name.partition(";")[0].split("/")
    return "/".join(scopes[1:-1]) or "/".join(scopes)
