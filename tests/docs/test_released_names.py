"""A program that follows the docs or notebooks of a release keeps working, so their import paths stay."""

from importlib import import_module

import pytest

# By module, the names that releases up to 0.3.0 show. Add to this at each release.
RELEASED = {
    "tfsparse": (
        "CompiledModel Interpreter Pruning TfsparseError delegate_path export gating inspect kernels "
        "linearize load_delegate merge shrink train"
    ),
    "tfsparse.android": "bench",
    "tfsparse.architectures": (
        "ARCHITECTURES cache_aware_v2 efficientnet_b0 efficientnet_b1 efficientnet_lite mobilenet_v1 "
        "mobilenet_v2"
    ),
    "tfsparse.architectures.counting": "count",
    "tfsparse.benchmark": "bench cpu_name time_in_turns",
    "tfsparse.classify": "Classifier",
    "tfsparse.conversion": "QuantizationError",
    "tfsparse.datasets": "from_arrays open_data",
    "tfsparse.fashion_mnist": "LABELS load",
    "tfsparse.frameworks": "keras",
    "tfsparse.gating": "calibrate curve store stored with_gate",
    "tfsparse.inspection": "examine write_page",
    "tfsparse.kernels": "Add Conv2D Dense DepthwiseConv2D GlobalAveragePool isas peak_gflops",
    "tfsparse.magnitude": "magnitude_mask",
    "tfsparse.pretrained": "pretrained",
    "tfsparse.pruning": "ConstantSparsity PolynomialDecay",
    "tfsparse.pruning.block_search": "search_blocks",
    "tfsparse.pruning.plan": "plan",
    "tfsparse.quickstart": "quickstart",
    "tfsparse.shrinking": (
        "chosen_blocks expand find_blocks measure_costs measure_savings read_savings refit search_model "
        "with_searched_weights"
    ),
    "tfsparse.training.recipe_files": "recipe_names",
}


@pytest.mark.parametrize("path", RELEASED)
def test_the_names_resolve(path):
    module = import_module(path)
    assert [name for name in RELEASED[path].split() if not hasattr(module, name)] == []
