"""The fault test's checkers, on histories made up to be right or wrong."""

import itertools
import random

import pytest

from faults.freshness import Circumstances, check_fresh
from faults.history import DELETE, ERROR, INCREMENT, LOST, OK, READ, REFUSED, WRITE, Operation
from faults.linearizable import check_linearizable


def history(*steps):
    """A step is a kind, a value and perhaps other fields. By default step i runs from i to i + 0.5."""
    return [Operation(kind, value, **{"start": i, "end": i + 0.5, **dict(*more)})
            for i, (kind, value, *more) in enumerate(steps)]


FAILED = {"outcome": ERROR}
LONG = {"end": 99}


def pipelined(position):
    return {"start": 1, "end": 2 + position, "batch": 1, "position": position}


@pytest.mark.parametrize("steps, is_right", [
    ([(READ, None), (WRITE, "a"), (READ, "a"), (DELETE, None), (READ, None)], True),
    ([(WRITE, "a"), (WRITE, "b"), (READ, "a")], False),
    ([(WRITE, "a"), (READ, None)], False),
    ([(WRITE, "a"), (DELETE, None), (READ, "a")], False),
    ([(READ, "a"), (WRITE, "a", FAILED)], False),
    ([(WRITE, "a"), (WRITE, "b", LONG), (READ, "a"), (READ, "b")], True),
    ([(WRITE, "a"), (WRITE, "b", LONG), (READ, "b"), (READ, "a")], False),
    ([(WRITE, "a", FAILED), (WRITE, "b"), (READ, "b"), (READ, "a")], True),
    ([(WRITE, "a", FAILED), (READ, "a"), (WRITE, "b"), (READ, "a")], False),
    ([(WRITE, "a", {"outcome": REFUSED}), (READ, "a")], False),
    ([(DELETE, None, FAILED), (WRITE, "a"), (READ, None)], True),
    ([(DELETE, None, FAILED), (WRITE, "a"), (READ, None), (WRITE, "b"), (READ, None)], False),
    ([(WRITE, "a"), (WRITE, "b", pipelined(1)), (READ, "a", pipelined(2))], False),
    ([(INCREMENT, 1), (INCREMENT, None, FAILED), (INCREMENT, 2), (READ, 3)], True),
    ([(INCREMENT, 1), (INCREMENT, 1)], False),
    ([(INCREMENT, 1), (INCREMENT, 3)], False),
    ([(INCREMENT, None, FAILED), (INCREMENT, 3)], False),
    ([(INCREMENT, None, FAILED), (INCREMENT, 1), (READ, None)], False),
])
def test_a_stores_histories(steps, is_right):
    assert (not check_linearizable(history(*steps))) == is_right


def fits_some_order(operations):
    certain = [each for each in operations if each.outcome == OK]
    doubtful = [each for each in operations if each.outcome != OK and each.kind != READ]
    choices = (some for size in range(len(doubtful) + 1) for some in itertools.combinations(doubtful, size))
    for order in (order for some in choices for order in itertools.permutations([*certain, *some])):
        values = itertools.accumulate([None, *order],
                                      lambda held, each: held if each.kind == READ else each.value)
        if all(each.kind != READ or each.value == value for each, value in zip(order, values)) and not any(
                later.outcome == OK and later.end < each.start
                for each, later in itertools.combinations(order, 2)):
            return True
    return False


def test_the_search_agrees_with_trying_every_order():
    chance, verdicts = random.Random(1), []
    for _ in range(600):
        operations = []
        for number in range(5):
            kind, start = chance.choice([READ, READ, WRITE, WRITE, DELETE]), chance.uniform(0, 5)
            written = [each.value for each in operations if each.kind == WRITE]
            value = {READ: chance.choice([None, *written]), WRITE: f"v{number}", DELETE: None}[kind]
            operations.append(Operation(kind, value, start, start + chance.uniform(0, 2),
                                        chance.choice([OK, OK, OK, ERROR])))
        verdicts.append(fits_some_order(operations))
        assert (not check_linearizable(operations)) == verdicts[-1], "\n".join(map(str, operations))
    assert 100 < sum(verdicts) < 500


OTHER = {"proxy": 1}
DISAGREEING = {"interval": 1, "disagreements": [(0, 50)]}


def old_value_at(time):
    return [(WRITE, "a"), (WRITE, "b", OTHER), (READ, "a", {"start": time, "end": time + 0.5})]


@pytest.mark.parametrize("steps, circumstances, is_right", [
    ([(WRITE, "a"), (READ, None), (READ, "a")], {}, True),
    ([(WRITE, "a"), (WRITE, "b"), (READ, "a")], DISAGREEING, False),
    ([(WRITE, "a"), (WRITE, "b"), (READ, "a")], {**DISAGREEING, "moves": [(0, 50)]}, True),
    ([(WRITE, "a"), (WRITE, "b"), (READ, "a")], {"interval": 1, "moves": [(0, 50)]}, False),
    ([(WRITE, "a"), (DELETE, None), (READ, "a")], {}, False),
    ([(WRITE, "a"), (WRITE, "b", FAILED), (READ, "a")], {}, True),
    ([(WRITE, "a"), (WRITE, "b", LONG), (READ, "a")], {}, True),
    ([(WRITE, "a", FAILED), (WRITE, "b"), (READ, "a")], {}, False),
    ([(WRITE, "a", FAILED), (WRITE, "b"), (READ, "a")], {"kills": [(0, 0.7)]}, True),
    ([(WRITE, "a", {"outcome": LOST}), (WRITE, "b"), (READ, "a")], {}, True),
    ([(WRITE, "a"), (WRITE, "b", pipelined(1)), (READ, "a", pipelined(2))], {}, False),
    ([(READ, "a"), (WRITE, "a")], {}, False),
    ([(READ, "unheard of")], {}, False),
    (old_value_at(2), {"interval": 1}, False),
    (old_value_at(2), {"interval": 1, "disagreements": [(20, 50)]}, False),
    (old_value_at(4), DISAGREEING, True),
    (old_value_at(5), DISAGREEING, False),
    (old_value_at(9), {**DISAGREEING, "double_outages": [(2, 3)]}, True),
    (old_value_at(10), {**DISAGREEING, "double_outages": [(2, 3)]}, False),
    (old_value_at(1.54), {"keeps_copies": True}, True),
    (old_value_at(1.6), {"keeps_copies": True}, False),
    ([(INCREMENT, 1), (INCREMENT, 1), (READ, 1)], {}, True),
    ([(INCREMENT, 1), (INCREMENT, 3)], {}, False),
])
def test_a_caches_histories(steps, circumstances, is_right):
    assert (not check_fresh(history(*steps), Circumstances(**circumstances))[0]) == is_right
