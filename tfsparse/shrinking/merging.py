"""Finds the linear runs of a model, and replaces each by one layer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfsparse.shrinking.blocks import BlockSteps, ancestors, blocks_in, shared_name
from tfsparse.shrinking.expanding import original_name
from tfsparse.shrinking.graph import Graph, Step, Value, copy_of, with_weights
from tfsparse.shrinking.linear import Array, Linear, bias_of, kernels_of, through
from tfsparse.shrinking.roles import Role, own_activation, role_of

MERGED = "_merged"
"""Ends the name of a layer that was made from several convolutions."""

_FIRST = {Role.FILTER, Role.NORM, Role.PAD, Role.POOL}
_LAST = {Role.FILTER, Role.NORM, Role.POOL, Role.ADD, Role.SCALE, Role.CROP}


@dataclass(frozen=True)
class _Run:
    steps: list[Step]
    results: dict[Value, Linear]

    @property
    def linear(self) -> Linear:
        return self.results[self.steps[-1].outputs[0]]

    def having(self, *roles: Role) -> list[Step]:
        return [step for step in self.steps if role_of(step) in roles]

    @property
    def fingerprint(self) -> tuple[Any, ...]:
        """The same for runs of the same layers that compute the same."""
        layers = (step.layer for step in self.having(Role.FILTER))
        return (*layers, self.linear.kernel.tobytes(), self.linear.bias.tobytes(), repr(self.linear.axes))

    @property
    def only_scales(self) -> bool:
        """Whether it is one filter, whose channels the other steps scale and shift."""
        others = self.having(Role.NORM, Role.SCALE, Role.IDENTITY)
        return role_of(self.steps[0]) is Role.FILTER and others == self.steps[1:]


def merge(model: Any, *, keep_norms: bool = False) -> Any:
    """A copy of `model` with each linear run folded into one layer, and the same results at inference.

    With `keep_norms`, a run ends at its last convolution, so the batch norm and the skip after that stay.
    Such a model trains on more easily and, once exported, has the same convolutions.
    """
    graph = Graph(model)
    made: dict[Any, list[Any]] = {}

    def fold(run: _Run) -> list[Step]:
        key = run.fingerprint
        if key not in made:  # Layers that the model calls twice stay shared.
            made[key] = _layers(graph, run)
        return graph.replace(run.steps, made[key])

    of_blocks: set[Step] = set()
    for block in blocks_in(graph):
        run = _whole(graph, block, keep_norms)
        of_blocks.update(block.steps, fold(run) if run else [])
    for step in list(graph.steps):
        if step in graph.steps and role_of(step) in _FIRST:
            runs = _runs(graph, step, graph.steps[graph.steps.index(step) :], keep_norms)
            if run := next((run for run in runs if _is_worthwhile(run, of_blocks)), None):
                fold(run)
    return graph.build()


def _whole(graph: Graph, block: BlockSteps, keep_norms: bool) -> _Run | None:
    """The block as one run, if it is linear. It is then merged whatever that costs."""
    if block.reason or block.activations or block.activated_filters or len(block.filters) == 1:
        return None
    runs = _runs(graph, block.steps[0], block.steps, keep_norms)
    return next((run for run in runs if block.filters[-1] in run.steps), None)


def _runs(graph: Graph, first: Step, among: Sequence[Step], keep_norms: bool) -> Iterator[_Run]:
    """The runs from `first` that one layer can replace exactly, longest first."""
    source = first.inputs[0]
    results = {source: Linear.identity(source.shape)}
    activated: set[Value] = set()
    reached = []
    for step in among:
        if not step.inputs or not all(x in results and x not in activated for x in step.inputs):
            continue
        if linear := through(step, [results[value] for value in step.inputs]):
            results[step.outputs[0]] = linear
            reached.append(step)
            if own_activation(step):
                activated.add(step.outputs[0])
    for last in reversed(reached):
        run = _Run(ancestors(last, reached), results)
        filters = run.having(Role.FILTER)
        if keep_norms and (len(filters) < 2 or last is not filters[-1]):
            continue
        if run.steps[0] is not first or len(run.steps) < 2 or not filters or role_of(last) not in _LAST:
            continue
        if run.linear.is_exact and _padding(run.linear) and not graph.leak(run.steps):
            yield run


def _is_worthwhile(run: _Run, of_blocks: set[Step]) -> bool:
    """Runs that are kept apart on purpose, as blocks and bottlenecks are, merge only if that saves work."""
    if run.only_scales:
        return True
    if role_of(run.steps[0]) is Role.PAD and len(run.having(Role.FILTER, Role.POOL, Role.ADD)) == 1:
        return False  # Its convolution will start a run of its own.
    apart = 0
    for step in run.having(Role.FILTER, Role.POOL, Role.ADD):
        result = run.results[step.outputs[0]]
        if role_of(step) is Role.FILTER:
            apart += result.pixels * sum(int(np.count_nonzero(kernel)) for kernel in kernels_of(step))
        else:
            apart += result.pixels * len(result.bias) * int(np.prod(getattr(step.layer, "pool_size", 1)))
    if run.linear.pixels * np.count_nonzero(run.linear.kernel) <= apart:
        return True
    values = [run.steps[0].inputs[0], *(step.outputs[0] for step in run.having(Role.FILTER, Role.POOL))]
    first, *inner, last = (run.results[value].pixels * len(run.results[value].bias) for value in values)
    has_bottleneck = any(size < first and size <= last for size in inner)
    is_thin = any(_is_thin(step) for step in run.having(Role.FILTER))
    return not (has_bottleneck or is_thin or of_blocks.intersection(run.steps))


def _is_thin(step: Step) -> bool:
    """Whether a filter is grouped or pruned, which merging would undo."""
    kernel = kernels_of(step)[0]
    is_grouped = step.kind not in ("Conv2D", "Dense") or kernel.shape[-2] != step.inputs[0].shape[-1]
    return bool(is_grouped or np.mean(kernel == 0) > 0.25)


def _padding(linear: Linear) -> Any:
    """ "valid", "same", the zeros to put before a VALID convolution, or None if none of them will do."""
    zeros = tuple(axis.explicit_padding() for axis in linear.axes)
    if zeros == ((0, 0), (0, 0)):
        return "valid"
    if all(axis.is_same() for axis in linear.axes):
        return "same"
    return None if None in zeros else zeros


def _layers(graph: Graph, run: _Run) -> list[Any]:
    """What replaces the run."""
    filters, shape = run.having(Role.FILTER), run.steps[0].inputs[0].shape
    name = filters[0].name if len(filters) == 1 else original_name(filters) or shared_name(filters) + MERGED
    if run.steps[-1].outputs[0] in graph.outputs:
        name = run.steps[-1].name  # Losses and metrics go by it.
    if run.only_scales:
        return [_scaled_filter(run, name)]

    layers, linear, kernel = graph.keras.layers, run.linear, run.linear.kernel
    policy = filters[-1].layer.dtype_policy
    chain = [copy_of(step.layer, name=step.name) for step in run.having(Role.GLOBAL_POOL)[:1]]
    has_bias = bool(linear.bias.any()) or any(step.layer.use_bias for step in filters)
    settings = {"name": name, "dtype": policy, "activation": own_activation(run.steps[-1])}
    settings |= {"use_bias": has_bias, "trainable": any(step.layer.trainable for step in filters)}
    if len(run.steps[-1].outputs[0].shape) != 4:
        layer, kernel = layers.Dense(len(linear.bias), **settings), kernel[0, 0]
    else:
        padding = _padding(linear)
        if not isinstance(padding, str):
            chain.append(layers.ZeroPadding2D(padding, name=f"{name}_pad", dtype=policy))
        strides = tuple(axis.stride for axis in linear.axes)
        rate = _dilation(kernel) if strides == (1, 1) else 1
        kernel = kernel[::rate, ::rate]
        settings |= {"kernel_size": kernel.shape[:2], "strides": strides, "dilation_rate": rate}
        settings["padding"] = "same" if padding == "same" else "valid"
        if kernel.ndim == 3:
            layer, kernel = layers.DepthwiseConv2D(**settings), kernel[..., None]
        else:
            layer = layers.Conv2D(len(linear.bias), **settings)
    for earlier in chain:
        shape = earlier.compute_output_shape(shape)
    return [*chain, with_weights(layer, shape, [kernel, linear.bias][: 1 + has_bias])]


def _scaled_filter(run: _Run, name: str) -> Any:
    """The run's own filter, which thus keeps its groups, its zeros and its other settings."""
    step, *others = run.steps
    tail: Any = Linear.identity(step.outputs[0].shape)
    for other in others:
        tail = through(other, [tail])
    scale = tail.kernel[0, 0]
    *weights, kernel = kernels_of(step)
    weights += [kernel * (scale.reshape(kernel.shape[2:]) if step.kind == "DepthwiseConv2D" else scale)]
    weights += [bias_of(step) * scale + tail.bias]
    return with_weights(copy_of(step.layer, name=name, use_bias=True), step.inputs[0].shape, weights)


def _dilation(kernel: Array) -> int:
    """The largest rate that steps over nothing but zeros."""
    rows, columns = np.nonzero(kernel.reshape(*kernel.shape[:2], -1).any(axis=-1))
    return max(int(np.gcd.reduce([*rows, *columns, kernel.shape[0] - 1, kernel.shape[1] - 1])), 1)
