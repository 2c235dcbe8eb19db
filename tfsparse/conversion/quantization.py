"""Post-training quantization of a float .tflite file to int8.

We measure the range of every activation in stock LiteRT, and TensorFlow's quantizer does the rest. It gives
each output channel of a filter a symmetric scale, with a zero point of 0, so a pruned weight stays zero.
There are two ways to choose the ranges, and the one with the smaller error on the samples is kept.
"""

from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import OpResolverType
from numpy.typing import NDArray

from tfsparse._base.errors import TfsparseError
from tfsparse._base.files import first_line
from tfsparse._base.logs import quiet_logs
from tfsparse._tflite import rewrite
from tfsparse._tflite.flatbuffer import ModelFile, name_of
from tfsparse._tflite.metadata import Metadata, write_entry
from tfsparse._tflite.naming import name_filters
from tfsparse.conversion.check import compare, worst_error
from tfsparse.conversion.samples import Feeds, probes, read_samples
from tfsparse.conversion.stock import StockRunner

# Metadata that is true only of the float file. The gate's entries, "tfsparse.*", are among them.
_FLOAT_ONLY = (b"min_runtime_version", b"keep_stablehlo_constant", b"reduced_precision_support", b"tfsparse.")


def to_int8(content: bytes, samples: Any = None) -> bytes:
    """A .tflite file as dense int8, without any check of its outputs. It needs TensorFlow.

    `samples` are as for `tfsparse.export`. Without them the ranges come from random inputs, which is good
    for measuring time but not for accuracy.
    """
    file = ModelFile(content)
    rewrite.check_rewritable(file)
    rewrite.to_dense(file)
    runner, normalization = StockRunner(file.serialize()), Metadata.read(file).normalization
    if samples is None:
        return quantize(file, probes(runner, normalization)).serialize()
    return quantize(file, read_samples(samples, runner, normalization)).serialize()


def is_quantized(file: ModelFile) -> bool:
    """Whether all of its convolutions and fully connected layers compute in integers, and it has some."""
    kinds = [
        graph.tensors[operator.outputs[0]].type
        for graph in file.model.subgraphs
        for operator in graph.operators
        if file.opcode(operator) in rewrite.FILTER_OPS
    ]
    return bool(kinds) and schema.TensorType.FLOAT32 not in kinds


@quiet_logs()
def quantize(file: ModelFile, feeds: Feeds, keep_ranges: bool = False) -> ModelFile:
    """The int8 form of a file that has no sparse tensors, with its metadata. It may change `file`.

    With `keep_ranges`, a tensor that states its `min` and `max` keeps them.
    """
    if is_quantized(file):
        return file
    # Of custom operators, the calibration can run only TFLite's own. XNNPACK has a few more.
    customs = [code.customCode for code in file.model.operatorCodes if code.customCode]
    if custom := next((name for name in customs if not name.startswith(b"TFLite_")), None):
        raise TfsparseError(f"its custom operator {custom.decode(errors='replace')} cannot be quantized")
    from tfsparse._keras.quantizer import quantize_calibrated

    entries = [(e.name, file.data(e)) for e in file.model.metadata if not e.name.startswith(_FLOAT_ONLY)]
    attachments, file.attachments, file.model.metadata = file.attachments, [], []
    rewrite.to_float32(file)
    source, extremes = StockRunner(file.serialize()), _measure(file, feeds)
    if keep_ranges:
        extremes = [(tensor, seen) for tensor, seen in extremes if not stated_range(tensor)]
    candidates = []
    for choose_range in (_widest, _typical) if extremes else (_widest,):
        for tensor, seen in extremes:
            low, high = choose_range(tensor, seen)
            tensor.quantization = schema.QuantizationParametersT(min=[low], max=[high])
        try:
            candidates.append(quantize_calibrated(file.serialize()))
        except Exception as error:  # The quantizer's errors share no narrower base class.
            raise TfsparseError(f"TensorFlow cannot quantize the model: {first_line(error)}") from error

    result = ModelFile(min(candidates, key=lambda content: worst_error(compare(content, source, feeds))))
    name_filters(result, [(x.layer_name, x.weights) for x in rewrite.filters(file) if x.layer_name])
    result.attachments = attachments
    for name, data in entries:
        write_entry(result, name, data)
    return result


def stated_range(tensor: Any) -> tuple[float, float] | None:
    steps = tensor.quantization
    return None if steps is None or steps.min is None else (float(steps.min[0]), float(steps.max[0]))


def _measure(file: ModelFile, feeds: Feeds) -> list[tuple[Any, NDArray[np.float64]]]:
    """Every float activation, with a row of its lowest and highest value for each run. The two span 0."""
    runner = StockRunner(
        file.serialize(),
        experimental_preserve_all_tensors=True,
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    numbers = {entry.signatureKey.decode(): entry.subgraphIndex for entry in file.model.signatureDefs or []}
    extremes: list[tuple[Any, NDArray[np.float64]]] = []
    for key, runs in feeds.items():
        number = numbers.get(key, 0)
        graph = file.model.subgraphs[number]
        floats = _uncalibrated(file, graph)
        seen = np.zeros((len(floats), len(runs), 2))
        for run, inputs in enumerate(runs):
            runner(key, inputs)
            for row, index in enumerate(floats):
                try:
                    values = runner.interpreter.get_tensor(index, number)
                except ValueError:  # It has no data, which happens around a recurrent layer's loop.
                    continue
                seen[row, run] = values.min(initial=0), values.max(initial=0)
                if not np.isfinite(seen[row, run]).all():
                    name = name_of(graph.tensors[index])
                    raise TfsparseError(f"its tensor {name!r} is not finite on the samples")
        extremes += zip((graph.tensors[index] for index in floats), seen, strict=True)
    return extremes


def _uncalibrated(file: ModelFile, graph: Any) -> list[int]:
    """The float activations, but for those at the border of a part that is int8 already.

    Those have their scales. Given a second range, the quantizer would scale the next bias by the wrong one.
    """
    computed, bordering = list(graph.inputs), set()
    for operator in graph.operators:
        computed += operator.outputs
        if file.opcode(operator) in (rewrite.Op.QUANTIZE, rewrite.Op.DEQUANTIZE):
            bordering |= {*operator.inputs, *operator.outputs}
    return [i for i in computed if graph.tensors[i].type == schema.TensorType.FLOAT32 and i not in bordering]


def _widest(tensor: Any, seen: NDArray[np.float64]) -> tuple[float, float]:
    """Clips nothing that the samples gave."""
    return float(seen[:, 0].min()), float(seen[:, 1].max())


def _typical(tensor: Any, seen: NDArray[np.float64]) -> tuple[float, float]:
    """The mean of the runs' extremes. It clips rare peaks, which gives all other values finer steps.

    That suits unbounded activations, such as swish. Pooled features and scores keep their widest range,
    because their peaks are the answer.
    """
    sizes = tensor.shapeSignature or tensor.shape or []
    if len(sizes) < 3 or set(sizes[1:-1]) == {1}:
        return _widest(tensor, seen)
    return float(seen[:, 0].mean()), float(seen[:, 1].mean())
