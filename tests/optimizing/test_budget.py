"""The parts that keep the promise: the measures, the split, the steering and the final check."""

import math
from pathlib import Path

import numpy as np
import pytest

from tfsparse import TfsparseError
from tfsparse.optimizing.examples import Example, Examples
from tfsparse.optimizing.measures import Accuracy, Estimate, IoU, OutputMatch, OwnMetric, Scores
from tfsparse.optimizing.results import Budget, Candidate
from tfsparse.optimizing.splitting import split
from tfsparse.optimizing.steering import Outcome, next_step
from tfsparse.optimizing.verdict import decide

LOGITS = Scores("logits", -1, 5)


def loss(measure, student, original, labels=None):
    labels = [None] * len(original) if labels is None else labels
    rows = (
        [measure.row([x[None]], [y[None]], label) for x, y, label in zip(own, original, labels, strict=True)]
        for own in (student, original)
    )
    return measure.loss(*rows)


def test_the_estimate_without_labels_is_the_loss_with_them_if_the_original_is_calibrated():
    random = np.random.default_rng(0)
    original = 4 * random.normal(size=(6000, 5))
    labels = (original + random.gumbel(size=original.shape)).argmax(1)  # Drawn from its softmax.
    student = original + 2 * random.normal(size=original.shape)
    true = loss(Accuracy(LOGITS, True), student, original, labels)
    right = [np.equal(own.argmax(1), labels) * 100.0 for own in (original, student)]
    assert true.value == pytest.approx(np.mean(right[0] - right[1]))
    assert true.error == pytest.approx(np.std(right[0] - right[1]) / math.sqrt(6000), rel=0.15)
    estimated = loss(Accuracy(LOGITS, False), student, original)
    assert abs(estimated.value - true.value) < 2 * true.error
    assert estimated.value < 0.6 * 100 * np.mean(student.argmax(1) != original.argmax(1))


def test_an_original_that_is_never_sure_does_not_hide_a_loss():
    random = np.random.default_rng(0)
    original, student = 0.05 * random.normal(size=(2, 500, 5))
    assert loss(Accuracy(LOGITS, False), student, original).value < 2
    assert (
        loss(Accuracy(LOGITS.sharpened([[x[None]] for x in original]), False), student, original).value > 55
    )


def test_iou_with_masks_and_estimated_without():
    random = np.random.default_rng(0)
    original = 4 * random.normal(size=(40, 16, 16, 1)) - 2
    masks = original + random.logistic(size=original.shape) > 0
    student = original + 2 * random.normal(size=original.shape)
    before, after = (np.sum((x > 0) & masks) / np.sum((x > 0) | masks) for x in (original, student))
    scores = Scores("logits", -1, 2)
    assert loss(IoU(scores, True), student, original, masks).value == pytest.approx(100 * (before - after))
    assert loss(IoU(scores, False), student, original).value == pytest.approx(
        100 * (before - after), rel=0.15
    )


def test_large_boxes_do_not_hide_wrong_scores():
    original = np.random.default_rng(0).normal(size=(200, 10, 6)) * [100, 100, 100, 100, 1, 1]
    student = original + np.array([0, 0, 0, 0, 0.5, 0.5])
    seen = [[x[None]] for x in original]
    assert loss(OutputMatch(seen, [(0, [])]), student, original).value < 0.01
    assert loss(OutputMatch(seen, [(-1, [4])]), student, original).value == pytest.approx(25, rel=0.05)


def test_a_metric_gets_the_labels_or_else_the_originals_outputs():
    measure, original = OwnMetric(lambda got, want: -np.abs(got - want).mean()), np.zeros((8, 2))
    assert loss(measure, original + 3, original).value == 3
    assert loss(measure, original + 3, original, np.ones((8, 2))).value == 1


def examples(numbers):
    return [Example([], b"%d" % number) for number in numbers]


@pytest.mark.parametrize("validation", [0, 50, 150, 900])
def test_no_example_or_copy_of_it_is_in_two_parts(validation):
    given = Examples(examples([*range(1000), *range(300)]), examples(range(990, 1000 + validation)))
    parts = split(given, Accuracy(LOGITS, False), 1)
    training, choosing, checking = ({x.digest for x in own} for own in vars(parts).values())
    assert len(training | choosing | checking) == sum(map(len, vars(parts).values())) == 1000 + validation
    assert min(len(choosing), len(checking)) >= 100
    assert not training & {x.digest for x in examples(range(1000, 1000 + validation))}


def test_too_few_examples_are_refused_with_a_budget_that_they_could_tell():
    given = Examples(examples(range(200)))
    with pytest.raises(TfsparseError, match=r"too few .* at least 400, or raise --max-loss to 2$"):
        split(given, Accuracy(LOGITS, False), 1)
    assert len(split(given, Accuracy(LOGITS, False), 2).checking) == 50


def searched(loss_at, max_loss=None, max_ms=None):
    rounds = [Outcome(0, 1, 0, 1)]
    for left in range(6, 0, -1):
        if step := next_step(rounds, left, max_loss, max_ms):
            share = rounds[step.parent].share * step.share
            rounds.append(Outcome(step.parent, share, loss_at(share), share))
    return rounds


@pytest.mark.parametrize("limit", [0.25, 0.5, 0.8])
def test_steering_closes_in_on_the_budget(limit):
    rounds = searched(lambda share: ((1 / share - 1) / (1 / limit - 1)) ** 2.5, max_loss=1)
    assert limit <= min(x.share for x in rounds if x.loss <= 1) < 1.2 * limit


def test_steering_gives_up_on_a_hopeless_model():
    assert len(searched(lambda share: 50, max_loss=1)) < 6


def test_steering_for_a_time_reaches_it_and_then_only_trains():
    *_, before, last = searched(lambda share: 1 / share, max_ms=0.3)
    assert 0.27 < before.ms == last.ms <= 0.3


class Fixed:
    """A clock and a judge that read a file's time and its loss from its content."""

    def times(self, files, in_stock):
        return {name: float(content.split()[0]) for name, content in files.items()}, {}

    def loss(self, content):
        return Estimate(float(content.split()[1]), 0.1)


@pytest.mark.parametrize(
    ("checked", "max_ms", "chosen"),
    [((0, 0), None, "fast"), ((0, 2), None, "slow"), ((2, 2), None, None), ((0, 0), 6, "slow")],
)
def test_only_a_faster_candidate_that_passes_both_parts_is_chosen(checked, max_ms, chosen, monkeypatch):
    monkeypatch.setattr("tfsparse.optimizing.verdict.read_model", lambda path: path.name)
    rows = [
        ("original", 10, 0, 0),
        ("level", 9.9, 0, 0),
        ("slow", 5, 0.2, checked[0]),
        ("fast", 3, 0.9, checked[1]),
        ("lossy", 1, 3, 0),
    ]
    candidates = [
        Candidate(name, Path(f"{ms} {last}"), 0, first, 0, 0, 0, "") for name, ms, first, last in rows
    ]
    _, found = decide(candidates, Budget(1, max_ms, 1, None), Fixed(), Fixed())
    assert (found and found.name) == chosen
