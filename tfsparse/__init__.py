"""Prune Keras convnets, export them as sparse .tflite files and run them fast.

Names load on first use, so importing the package imports neither TensorFlow nor LiteRT.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfsparse import gating, kernels
    from tfsparse._base.compiled import delegate_path
    from tfsparse._base.errors import TfsparseError
    from tfsparse._runtime.compiled_model import CompiledModel
    from tfsparse._runtime.delegate import load_delegate
    from tfsparse._runtime.interpreter import Interpreter
    from tfsparse.conversion import export
    from tfsparse.inspection import inspect
    from tfsparse.optimizing import evaluate, optimize
    from tfsparse.pruning import Pruning
    from tfsparse.shrinking import linearize, merge
    from tfsparse.training.api import shrink, train

__all__ = [
    "CompiledModel",
    "Interpreter",
    "Pruning",
    "TfsparseError",
    "delegate_path",
    "evaluate",
    "export",
    "gating",
    "inspect",
    "kernels",
    "linearize",
    "load_delegate",
    "merge",
    "optimize",
    "shrink",
    "train",
]

_MODULE_OF = {
    "CompiledModel": "_runtime.compiled_model",
    "Interpreter": "_runtime.interpreter",
    "Pruning": "pruning",
    "TfsparseError": "_base.errors",
    "delegate_path": "_base.compiled",
    "evaluate": "optimizing",
    "export": "conversion",
    "inspect": "inspection",
    "linearize": "shrinking",
    "load_delegate": "_runtime.delegate",
    "merge": "shrinking",
    "optimize": "optimizing",
    "shrink": "training.api",
    "train": "training.api",
}


def __getattr__(name: str) -> Any:
    if name in ("gating", "kernels"):
        return import_module(f"tfsparse.{name}")
    if name in _MODULE_OF:
        return getattr(import_module(f"tfsparse.{_MODULE_OF[name]}"), name)
    raise AttributeError(f"module 'tfsparse' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
