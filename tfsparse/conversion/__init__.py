"""Exports a model as a standard .tflite file with sparse filters."""

import os
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from tfsparse._base.errors import QuantizationError, TfsparseError
from tfsparse._base.files import blame, require_replaceable, write_atomically
from tfsparse._base.logs import quiet_logs
from tfsparse._tflite import rewrite
from tfsparse._tflite.flatbuffer import IDENTIFIER, ModelFile
from tfsparse._tflite.gates import needs_its_gates
from tfsparse._tflite.metadata import Metadata
from tfsparse._tflite.model_files import read_model
from tfsparse._tflite.normalization import Normalization, PerChannel
from tfsparse.conversion import check
from tfsparse.conversion.quantization import is_quantized, quantize
from tfsparse.conversion.report import ExportedLayer, ExportReport, describe, overall_sparsity, work_saved
from tfsparse.conversion.samples import LEAST_SAMPLES, Feeds, normalization_of, probes, read_samples
from tfsparse.conversion.stock import Runner, StockRunner

__all__ = ["ExportReport", "ExportedLayer", "QuantizationError", "export", "overall_sparsity"]

_KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")
_LEAST_WORK_SAVED = 0.3  # The sparse kernels draw level with dense ones at about this share of zeros.


def export(
    model: Any,
    path: str | os.PathLike[str],
    *,
    int8: bool = False,
    samples: Any = None,
    fp16: bool = False,
    sparse: bool = True,
    labels: Iterable[str] | None = None,
    input_range: tuple[float, float] | None = None,
    mean: PerChannel | None = None,
    std: PerChannel | None = None,
    input_shape: Sequence[int | None] | None = None,
    tolerance: float | None = None,
    trust: bool = False,
) -> ExportReport:
    """Writes `model` to `path` once stock LiteRT has reproduced its outputs from the new file.

    Args:
        model: A Keras 3 or tf_keras model, or the path of a .keras, .h5 or .tflite file or a SavedModel.
        path: The file to write. It is replaced atomically, or not at all.
        int8: Quantize weights and activations to int8, with ranges from `samples`. Inputs and outputs keep
            their types. A quantization-aware model is int8 without this, with the scales that it learned.
        samples: Real inputs, to calibrate and check on: a folder of images, an array, or an iterable of
            samples or batches, such as a tf.data.Dataset. Arrays hold values as the model takes them.
        fp16: Store float32 filters as float16.
        sparse: With False, store every filter densely, for tools that cannot read sparse tensors.
        labels: Class names in the order of the scores, stored as TFLite Metadata.
        input_range: The input values for black and white, stored as TFLite Metadata.
        mean: With `std`, for a model that takes (value - mean) / std, in all channels or in each. The value
            is from 0 to 255, or in `input_range` if that is given.
        std: See `mean`.
        input_shape: The input's shape, batch included, in place of a Keras model's own.
        tolerance: The largest `ExportReport.relative_error` to accept. By default it is 0.3 for int8, and
            0.03 for fp16.
        trust: Load a model even if it holds code, such as a Lambda layer. That code will run.

    Raises:
        QuantizationError: The int8 model is over the tolerance. Nothing is written.
    """
    path = Path(path)
    given = Metadata(labels, Normalization.stated(input_range, mean, std))  # type: ignore[arg-type]
    _check_target(path)
    if int8 and fp16:
        raise TfsparseError("choose int8 or fp16, not both")
    if tolerance is not None and not tolerance > 0:
        raise TfsparseError(f"tolerance must be above 0, got {tolerance}")
    if isinstance(model, str | os.PathLike):
        model = Path(model)
    with blame(model if isinstance(model, Path) else "export"), quiet_logs():
        file, source, learned_scales = _open_dense(model, input_shape, trust)
        feeds = _prepare(file, given, samples)
        calibrates = int8 and not is_quantized(file)
        if calibrates:
            if needs_its_gates(file):
                raise TfsparseError(
                    "it was trained with the gate, which int8 lacks. To do without the gate, export it as "
                    "float32, call gating.store(path, None), and measure its accuracy again"
                )
            file = quantize(file, _enough(feeds, samples))
        if fp16:
            rewrite.to_fp16(file)
        filters = list(rewrite.filters(file))
        listed = [found for found in filters if file.opcode(found.operator) in rewrite.SPARSE_OPS]
        layers = [describe(file, x, rewrite.to_sparse(file, x) if sparse else None) for x in listed]
        content = file.serialize()

        check.check_weights(content, [found.weights for found in filters])
        differences = check.compare(content, source, feeds)
        if calibrates or learned_scales:
            check.require_int8(differences, tolerance or check.INT8_TOLERANCE, samples is not None)
        elif fp16:
            check.require_float16(differences, tolerance or check.FLOAT16_TOLERANCE, samples is not None)
        else:
            check.require_float32(differences)
        check.warn_if_constant(differences)
    write_atomically(path, content)
    if sparse and listed and (saved := work_saved(listed)) < _LEAST_WORK_SAVED:
        warnings.warn(
            f"{path} is dense, so sparsity will not make it faster: only {saved:.0%} of its "
            "multiply-adds are by zero. Was it pruned, and not trained again afterwards?",
            stacklevel=2,
        )
    return ExportReport(
        path=path,
        size_bytes=len(content),
        sparsity=overall_sparsity(layers),
        max_error=max((output.largest for output in differences), default=0.0),
        layers=tuple(layers),
        relative_error=check.worst_error(differences),
        agreement=differences[0].agreement if differences and samples is not None else None,
        samples=0 if samples is None else len(next(iter(feeds.values()))),
    )


def needs_converting(model: Any) -> bool:
    """Whether it is a model of Keras or TensorFlow, or its path, and not the path of a .tflite file."""
    if isinstance(model, Path):
        model.stat()  # A missing file is reported before TensorFlow takes its time to load.
    return not isinstance(model, Path) or model.is_dir() or model.suffix in _KERAS_SUFFIXES


def _check_target(path: Path) -> None:
    """A slip in the arguments must not cost the user a Keras model, or a file of labels."""
    with blame(path):
        if path.suffix in _KERAS_SUFFIXES or path.is_dir():
            raise TfsparseError("the output must be a .tflite file")
        require_replaceable(path)
        if path.suffix != ".tflite" and path.exists():
            with path.open("rb") as stream:
                start = stream.read(8)
            if start and start[4:] != IDENTIFIER:
                raise TfsparseError("it exists and is not a .tflite file, so it is not replaced")


def _open_dense(
    model: Any, input_shape: Sequence[int | None] | None, trust: bool
) -> tuple[ModelFile, Runner, bool]:
    """The model as a file without sparse tensors, and a way to run the original.

    The last item says whether the original only imitates the int8 arithmetic that the file has.
    """
    if needs_converting(model):
        from tfsparse.conversion.from_tensorflow import convert

        file, source = convert(model, input_shape, trust)
        return file, source, any(found.weights.dtype.kind == "i" for found in rewrite.filters(file))
    content = read_model(model)
    file = ModelFile(content)
    if input_shape is not None:
        raise TfsparseError("input_shape is only for Keras models")
    rewrite.check_rewritable(file)
    rewrite.to_dense(file)
    if any(found.must_be_dense for found in rewrite.filters(file)):
        content = file.serialize()  # If such a filter was sparse, stock LiteRT cannot run the original.
    return file, StockRunner(content), False


def _prepare(file: ModelFile, given: Metadata, samples: Any) -> Feeds:
    """Stores the labels and the normalization in the file, and returns the inputs to check it on."""
    runner, normalization = StockRunner(file.serialize()), given.over(file).normalization
    if samples is None:
        feeds = probes(runner, normalization)
    else:
        feeds = read_samples(samples, runner, normalization)
        if not isinstance(samples, str | os.PathLike):
            normalization = normalization_of(feeds, normalization)
    Metadata(given.labels, normalization).write(file)
    return feeds


def _enough(feeds: Feeds, samples: Any) -> Feeds:
    """Ranges from a few samples would clip other inputs, and a check on the same few would not show it."""
    if samples is None:
        raise TfsparseError("int8 needs real inputs to measure ranges on: pass --samples DIR, or samples=")
    if (count := len(next(iter(feeds.values())))) < LEAST_SAMPLES:
        raise TfsparseError(f"int8 needs at least {LEAST_SAMPLES} samples, better 100, but there are {count}")
    return feeds
