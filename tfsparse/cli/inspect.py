"""`tfsparse inspect`."""

import tfsparse
from tfsparse.cli.options import Json, Model, Shape, parse_shape
from tfsparse.terminal import dimensions, layer_name, print_json, print_table


def inspect(model: Model, shape: Shape = None, json: Json = False) -> None:
    """Print each layer's sparsity, kernel and time."""
    layers = tfsparse.inspect(model, shape=parse_shape(shape))
    if json:
        return print_json(layers)
    rows = [
        (
            layer.index,
            layer.op,
            layer_name(layer.name),
            dimensions(layer.shape),
            None if layer.sparsity is None else f"{layer.sparsity:.1%}",
            layer.block_size,
            None if layer.ms is None else f"{layer.ms:.3f}",
            layer.kernel if layer.delegated else f"stock: {layer.reason}",
        )
        for layer in layers
    ]
    print_table((">#", "Operator", "Layer", "Shape", ">Sparsity", ">Block", ">ms", "Kernel"), rows)
