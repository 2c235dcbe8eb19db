"""A run's candidates as one HTML page that loads nothing else and runs no script."""

import math
from html import escape
from importlib import resources
from string import Template

import numpy as np

from tfsparse._base.files import write_atomically
from tfsparse._base.text import file_size, plus_or_minus
from tfsparse.optimizing.results import Candidate, Optimization

_WIDTH, _HEIGHT = 560, 380
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, _WIDTH - 30, 28, _HEIGHT - 48
_TICKS = 5


def write_page(result: Optimization) -> None:
    page = Template(resources.files(__package__).joinpath("page.html").read_text("utf-8")).substitute(
        verdict=escape(result.verdict),
        width=_WIDTH,
        height=_HEIGHT,
        plot="\n".join(_plot(result)),
        measure=escape(result.measure),
        choosing=f"{result.choosing_examples:,}",
        device=escape(result.device),
        rows="\n".join(_row(own, own is result.chosen) for own in result.candidates),
    )
    write_atomically(result.page, page.encode())


def _plot(result: Optimization) -> list[str]:
    """Time is on a logarithmic axis, since the original may take ten times as long as the result."""
    references = {"original": result.original, "dense int8": result.dense_int8}
    points = [
        (x.litert_ms or x.ms, x, "reference", name)
        for name, x in references.items()
        if x and (name == "original" or x is not result.original)
    ]
    for own in result.candidates:
        if own is result.chosen:
            points.append((own.ms, own, "chosen", "chosen"))
        elif own.litert_ms or own not in references.values():
            points.append((own.ms, own, "candidate", ""))
    floor = result.original.score - (result.max_loss or 0)
    scores = [floor, *(x.score + sign * x.loss_error for _, x, _, _ in points for sign in (-1, 1))]
    times = [ms for ms, *_ in points] + ([result.max_ms] if result.max_ms else [])
    margin = 0.08 * np.ptp(scores) or 1
    low, high = min(scores) - margin, max(scores) + margin
    fastest, slowest = min(times) / 1.2, max(times) * 1.2

    def x_of(ms: float) -> float:
        return round(float(np.interp(math.log(ms), np.log([fastest, slowest]), (_LEFT, _RIGHT))), 1)

    def y_of(score: float) -> float:
        return round(float(np.interp(score, (low, high), (_BOTTOM, _TOP))), 1)

    marks = [
        _text((_LEFT + _RIGHT) / 2, _HEIGHT - 6, "Milliseconds"),
        _text(4, 14, result.measure.capitalize(), "start"),
    ]
    for ms in np.geomspace(fastest, slowest, _TICKS):
        marks += [
            _line(x_of(ms), _TOP, x_of(ms), _BOTTOM, "grid"),
            _text(x_of(ms), _BOTTOM + 20, f"{ms:.3g}"),
        ]
    for score in np.linspace(low, high, _TICKS):
        marks += [
            _line(_LEFT, y_of(score), _RIGHT, y_of(score), "grid"),
            _text(_LEFT - 8, y_of(score) + 5, f"{score:.4g}", "end"),
        ]
    if result.max_loss is not None:
        marks.append(_line(_LEFT, y_of(floor), _RIGHT, y_of(floor), "budget"))
    if result.max_ms:
        marks.append(_line(x_of(result.max_ms), _TOP, x_of(result.max_ms), _BOTTOM, "budget"))
    for ms, own, kind, label in points:
        x, top, bottom = x_of(ms), y_of(own.score + own.loss_error), y_of(own.score - own.loss_error)
        label_y = bottom + 20 if label == "dense int8" else top - 10  # It may lie next to the original.
        marks.append(
            f'<g class="{kind}"><title>{escape(own.name)}: {ms:.3f} ms</title>{_line(x, top, x, bottom, "")}'
            f'<circle cx="{x}" cy="{y_of(own.score)}" r="5" fill="currentColor"/>'
            f"{_text(x, label_y, label)}</g>"
        )
    return marks


def _line(x1: float, y1: float, x2: float, y2: float, kind: str) -> str:
    return f'<line class="{kind}" x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}"/>'


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="currentColor">{escape(text)}</text>'


def _row(own: Candidate, is_chosen: bool) -> str:
    cells = (
        f"{escape(own.name)}<small>{escape(own.summary)}</small>",
        f"{own.ms:.3f}",
        f"{own.litert_ms:.3f}" if own.litert_ms else "",
        file_size(own.size_bytes),
        plus_or_minus(own.loss, own.loss_error),
        plus_or_minus(own.checked_loss, own.checked_loss_error),
    )
    return f'<tr class="{"chosen" * is_chosen}">{"".join(f"<td>{cell}</td>" for cell in cells)}</tr>'
