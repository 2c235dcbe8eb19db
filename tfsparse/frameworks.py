"""The training half's one door to TensorFlow, and what differs between Keras 3 and tf_keras."""

import os
import sys
from collections.abc import Sequence
from typing import Any
from unittest import mock

from tfsparse.errors import TfsparseError
from tfsparse.extras import require
from tfsparse.logs import quiet_logs

__all__ = ["copy_of", "h5py", "import_tfmot", "input_specs", "keras", "require", "tf", "tf_variable"]

_is_first_import = "tensorflow" not in sys.modules
with quiet_logs():
    tf, h5py, keras = map(require, ("tensorflow", "h5py", "keras"))
    if _is_first_import:  # The search for a GPU is noisy too.
        tf.config.list_physical_devices()


def import_tfmot() -> Any:
    """Imports tfmot without its side effect, which is to turn `tf.keras` into Keras 2."""
    _ = tf.keras.layers  # `tf.keras` settles on a version at its first use.
    with mock.patch.dict(os.environ):
        return require("tensorflow_model_optimization")


def tf_variable(weight: Any) -> Any:
    """The tf.Variable behind a weight of either Keras."""
    return weight.value if isinstance(weight, keras.Variable) else weight


def copy_of(model: Any) -> Any:
    """A Keras 3 model with layers and weights of its own. Its Lambdas are in memory already, so are safe."""
    with keras.src.saving.serialization_lib.SafeModeScope(False):
        copy = keras.models.clone_model(model)
    copy.set_weights(model.get_weights())
    return copy


def input_specs(model: Any, shape: Sequence[int | None] | None = None) -> Any:
    """What to call `model` with, as tf.TensorSpecs in the structure that it expects."""
    if inputs := getattr(model, "inputs", None):
        if shape is not None and len(inputs) > 1:
            raise TfsparseError("input_shape is only for models with one input")
        if shape is None and type(model).__name__ == "Sequential" and inputs[0].shape[0] != 1:
            shape = (None, *inputs[0].shape[1:])  # Without an Input, a Sequential keeps its first batch size.
        # A Keras 3 Sequential has `inputs`, but no `input` until it has been called symbolically.
        return tf.nest.map_structure(
            lambda tensor: tf.TensorSpec(shape or tensor.shape, tensor.dtype, tensor.name.split(":")[0]),
            getattr(model, "input", inputs[0]),
        )
    if shape is not None:
        return tf.TensorSpec(shape, tf.float32)
    # A subclassed model remembers only its first call.
    if hasattr(model, "save_spec") and model.built and (call := model.save_spec()):
        return call[0][0]
    if shapes := getattr(model, "_build_shapes_dict", None):
        return keras.tree.map_shape_structure(
            lambda seen: tf.TensorSpec((None, *seen[1:]), tf.float32), next(iter(shapes.values()))
        )
    raise TfsparseError("the model's input shape is unknown: call the model on a batch first")
