"""Cutting a body out, changing it and putting it back. Every result is run in stock LiteRT."""

import keras
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from optimizing import networks
from optimizing.conftest import exported
from shared_data import shared_data
from tfsparse import TfsparseError
from tfsparse._runtime.images import read_image
from tfsparse._runtime.inputs import as_input
from tfsparse._tflite.flatbuffer import ModelFile
from tfsparse._tflite.metadata import Metadata
from tfsparse._tflite.normalization import Normalization
from tfsparse.conversion.quantization import quantize
from tfsparse.optimizing.body import Body, set_layer
from tfsparse.optimizing.channels import Units, remove_channels
from tfsparse.optimizing.cutting import Cut
from tfsparse.optimizing.merging import find_blocks, merged
from tfsparse.optimizing.models import Engine, Model
from tfsparse.optimizing.network import TRAINABLE, check_against_stock, forward
from tfsparse.optimizing.planning import Format, Plan, Planner
from tfsparse.optimizing.prices import DENSE, prices_of
from tfsparse.optimizing.refitting import carry_out
from tfsparse.optimizing.survey import survey

IMAGES = (networks.pictures(48)[0][:, None] / 127.5 - 1).astype("f")


def opened(model, tmp_path):
    content = exported(model, tmp_path / "model.tflite").read_bytes()
    cut = Cut(content, TRAINABLE)
    return content, cut, Body(cut.body().serialize(), [IMAGES[0].shape])


def outputs(content):
    engine = Engine(content, stock=True)
    return np.array([np.concatenate([x.ravel() for x in engine([image])]) for image in IMAGES[:6]])


def error(content, reference):
    got, want = outputs(content), outputs(reference)
    return np.linalg.norm(got - want) / np.linalg.norm(want - want.mean(0))


def surveyed(body, blocks):
    return survey(body, blocks, dict.fromkeys(body.outputs, 1.0), ([x] for x in np.split(IMAGES, 6)))


def interface(content):
    """All that an application sees of a file."""
    interpreter, file = Interpreter(model_content=content), ModelFile(content)
    tensors = [
        (x["name"], x["dtype"], x["shape"].tolist(), x["shape_signature"].tolist(), x["quantization"])
        for x in interpreter.get_input_details() + interpreter.get_output_details()
    ]
    entries = {entry.name: file.data(entry) for entry in file.model.metadata}
    return (
        tensors,
        interpreter.get_signature_list(),
        entries,
        [(x.filename, data) for x, data in file.attachments],
    )


@pytest.mark.parametrize("make", [networks.unet, networks.detector])
def test_removing_channels_is_the_same_as_not_reading_them(make, tmp_path):
    _, _, body = opened(make(), tmp_path)
    units = Units(body, {})
    alive = np.random.default_rng(0).random(units.count) < 0.7
    alive[0] = True
    kept = {index: alive[own] for index, own in units.of.items()}
    assert sum(not kept[key].all() for key in body.layers) >= 2
    unread, narrowed = body.editable(), body.editable()
    for key, layer in body.layers.items():
        if layer.is_full:
            set_layer(unread, layer, layer.weights * kept[layer.source], layer.bias)
            set_layer(
                narrowed, layer, layer.weights[kept[key]][..., kept[layer.source]], layer.bias[kept[key]]
            )
    remove_channels(body, narrowed, kept)
    assert error(unread.serialize(), body.content) > 0.05
    assert error(narrowed.serialize(), unread.serialize()) < 1e-4


def test_the_rows_of_a_block_go_together(tmp_path):
    _, _, body = opened(networks.detector(), tmp_path)
    key = list(body.layers)[1]
    assert len(set(Units(body, {}).of[key])) == 96
    assert (Units(body, {key: 4}).of[key].reshape(-1, 4) == Units(body, {key: 4}).of[key][::4, None]).all()


def test_a_block_without_activations_merges_into_nearly_the_same_function(tmp_path):
    model = networks.lively(keras.Model(*networks.features(activation=None)))
    for layer in model.layers:  # An expansion's bias is absent from the padding, so no convolution has it.
        if isinstance(layer, keras.layers.Conv2D) and layer.filters >= 96:
            layer.bias.assign(np.zeros(layer.filters))
    _, _, body = opened(model, tmp_path)
    blocks = find_blocks(body)
    assert [block.pad is not None for block in blocks.values()] == [True, False]
    fits = surveyed(body, blocks).fits
    result = merged(body, blocks, {key: (fit.matrix, fit.bias) for key, fit in fits.items()})
    assert len(result.layers) == len(body.layers) - 4
    assert error(result.content, body.content) < 0.1


def test_a_block_with_squeeze_excite_is_found(tmp_path):
    _, _, body = opened(networks.detector(), tmp_path)
    assert [len(block.inner & body.layers.keys()) for block in find_blocks(body).values()] == [2, 4]


def test_refitting_beats_pruning_by_magnitude(tmp_path):
    _, cut, body = opened(networks.classifier(), tmp_path)
    formats = {key: Format(1, body.layers[key].weights.size // 2, 0, 0) for key in cut.prunable}
    kept = {index: np.ones(len(own), bool) for index, own in Units(body, {}).of.items()}
    refitted, _ = carry_out(Plan(kept, formats, [], 0), body, {}, surveyed(body, {}), int8=True)
    plain = body.editable()
    for key in cut.prunable:
        layer = body.layers[key]
        set_layer(
            plain, layer, layer.weights * (abs(layer.weights) > np.median(abs(layer.weights))), layer.bias
        )
        counts = np.count_nonzero(refitted.layers[key].matrix, axis=1)
        assert (counts % 4 == 0).all()
        assert counts.sum() == pytest.approx(layer.weights.size / 2, rel=0.15)
    assert error(refitted.content, body.content) < error(plain.serialize(), body.content) / 3


@pytest.mark.parametrize("target", ["neon_in_order", "neondot"])
def test_a_plan_saves_what_it_says_in_the_engines_own_model(target, tmp_path):
    _, cut, body = opened(networks.classifier(), tmp_path)
    blocks, prices = find_blocks(body), prices_of(body, cut.prunable, False, target)
    seen = surveyed(body, blocks)
    planner = Planner(body, blocks, {}, prices, seen)
    plan, share = planner.plan(0.5)
    assert 0.4 < share <= 0.5
    assert all(own.block == DENSE for key, own in plan.formats.items() if key not in cut.prunable)
    smaller, _ = carry_out(plan, body, blocks, seen, int8=False)

    def predicted(own):
        options = {"take": "all", "profile": 1, "isa": "portable", "costs": target}
        engine = Engine(own.content, options=options)
        engine([IMAGES[0]])
        return sum(step["predicted_seconds"] for step in engine.interpreter.delegate.report()["steps"])

    assert predicted(smaller) / predicted(body) == pytest.approx(share, abs=0.15)


def test_the_tail_is_left_as_it_is(tmp_path):
    content, cut, body = opened(networks.detector(), tmp_path)
    result = cut.spliced(body.editable())
    assert interface(result) == interface(content)
    assert np.array_equal(outputs(result), outputs(content))


def test_an_operator_in_the_way_is_named(tmp_path):
    image, x = networks.features()
    x = keras.layers.Conv2D(32, 1, activation="relu")(keras.ops.floor(10 * x))
    with pytest.raises(TfsparseError, match=r"its FLOOR at .* cannot be trained through"):
        opened(networks.lively(keras.Model(image, keras.layers.Conv2D(1, 1)(x))), tmp_path)


def test_a_custom_operator_in_the_way_is_named():
    with pytest.raises(TfsparseError, match="custom operator MaxPoolingWithArgmax2D"):
        Cut(shared_data("models/hair_custom_ops_f32.tflite").read_bytes(), TRAINABLE)


def test_a_quantized_body_keeps_the_clipping_that_its_ranges_imply():
    file = ModelFile(shared_data("models/mobilenet_v2_uint8.tflite").read_bytes())
    for operator in file.model.subgraphs[0].operators:  # Some converters leave a ReLU6 only as a range.
        if hasattr(operator.builtinOptions, "fusedActivationFunction"):
            operator.builtinOptions.fusedActivationFunction = 0
    content = file.serialize()
    cut, photo = Cut(content, TRAINABLE), read_image(shared_data("photos/calibration/0002.jpg"))
    image = (np.asarray(photo, "f")[None] - 128) / 128
    body = Body(cut.body().serialize(), [image.shape])
    (want,) = Engine(cut.original().serialize(), stock=True)([image])
    got = (forward(body, [image[None]], clips=clips)[0][body.outputs[0]][0] for clips in (True, False))
    clipped, unclipped = (np.linalg.norm(own - want) / np.linalg.norm(want) for own in got)
    assert clipped < 0.2 < unclipped


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "models/flowers_uint8",
        "models/wake_words_int8",
        "models/mobilenet_v2_int8",
        "models/from_pytorch_f32",
        "mediapipe/selfie_segmentation",
        "mediapipe/face_detection_full_range_sparse",
    ],
)
def test_a_public_model_comes_back_in_int8_with_its_interface(name):
    content = shared_data(f"{name}.tflite").read_bytes()
    model, cut = Model(content, Metadata()), Cut(content, TRAINABLE)
    (details,), photos = model.inputs.values(), sorted(shared_data("photos/calibration").iterdir())[:7]
    scaling = model.metadata.normalization or (None if cut.is_quantized else Normalization.of_range(0, 1))
    photos.append(shared_data("mediapipe/astronaut.png"))
    examples = [model.real([np.array(as_input(read_image(x), details, scaling))]) for x in photos]
    body = Body(cut.body().serialize(), [examples[0][0].shape])
    check_against_stock(body, examples[:2])
    result = cut.spliced(quantize(body.editable(), {None: [{"0": x} for (x,) in examples]}, keep_ranges=True))
    assert interface(result) == interface(content)
    before, after = ([Engine(own, stock=True)(x) for x in examples[-4:]] for own in (content, result))
    for want, got in zip(zip(*before, strict=True), zip(*after, strict=True), strict=True):
        assert np.linalg.norm(np.subtract(got, want)) < 0.3 * np.linalg.norm(want)
