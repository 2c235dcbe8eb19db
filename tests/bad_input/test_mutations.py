"""Seeded damage to a good file. MUTATIONS=5000 in the environment makes a longer search of it."""

import os
import random
from pathlib import Path

import pytest
from ai_edge_litert.tools import flatbuffer_utils

from bad_input.models import COMMANDS, command

COUNT = int(os.environ.get("MUTATIONS", 20))


def mutated(content, seed):
    """Most changed bytes break an offset. A changed field gets as far as the kernels."""
    choose = random.Random(seed)
    if choose.random() < 0.25:
        content = bytearray(content)
        content[choose.randrange(len(content))] = choose.randrange(256)
        return content
    model = flatbuffer_utils.read_model_from_bytearray(content)
    owner, key = choose.choice(list(numbers_in([model.subgraphs, model.operatorCodes])))
    old = owner[key] if isinstance(owner, list) else getattr(owner, key)
    new = choose.choice([old - 1, old + 1, 0, -1, choose.randrange(40), 4096, 2**31 - 1, -(2**31)])
    owner.__setitem__(key, new) if isinstance(owner, list) else setattr(owner, key, new)
    try:
        return flatbuffer_utils.convert_object_to_bytearray(model)
    except (TypeError, OverflowError):  # The field is too narrow for that.
        return mutated(content, f"{seed} again")


def numbers_in(tree):
    """Each integer, as its list and position or its table and field."""
    if isinstance(tree, list):
        parts = list(enumerate(tree))[:5] if tree and type(tree[0]) is int else enumerate(tree)
    else:
        parts = [(name, getattr(tree, name)) for name in dir(tree) if name[0].islower()]
    for key, part in parts:
        if type(part) is int:
            yield tree, key
        elif isinstance(part, list) or type(part).__name__.endswith("T"):
            yield from numbers_in(part)


@pytest.mark.parametrize("name", COMMANDS)
def test_no_damage_ends_in_a_traceback_or_a_signal(cli, name):
    good, statuses, wrong = Path("good.tflite").read_bytes(), set(), {}
    for number in range(COUNT):
        Path("bad.tflite").write_bytes(mutated(good, f"{name} {number}"))
        result = cli(*command(name, "bad.tflite"))
        statuses.add(result.status)
        lines = [line for line in result.stderr.splitlines() if not line.startswith("warning: ")]
        if (result.status, [line[:19] for line in lines]) not in [(0, []), (1, ["error: bad.tflite: "])]:
            wrong[number] = result.status, result.stderr
    assert not wrong
    assert statuses == {0, 1}
