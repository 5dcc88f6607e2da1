"""Assigning to any part of a decision would change nothing in the run, so it raises."""

import copy
import dataclasses
import pickle

import pytest

import offramp
from support import ROOT


def decisions(engine):
    seen = []

    def choose(decision):
        seen.append(decision)
        return decision.places[len(seen) % len(decision.places)]

    overrides = {"slots": 1, "request_vehicles.count": 2, "service_vehicles.count": 20}
    offramp.simulate(ROOT / "examples/pipeline.yaml", choose, overrides=overrides, engine=engine)
    return seen[:12]


def objects_in(value):
    if dataclasses.is_dataclass(value):
        yield value
        for field in dataclasses.fields(value):
            if field.compare:  # Another only answers `expect`.
                yield from objects_in(getattr(value, field.name))
    elif isinstance(value, tuple):
        for item in value:
            yield from objects_in(item)
    else:
        assert isinstance(value, str | float | int | None)


@pytest.mark.parametrize("engine", ["model", "protocol"])
def test_nothing_in_a_decision_can_be_changed(engine):
    objects = set(objects_in(tuple(decisions(engine))))
    assert {type(one).__name__ for one in objects} == {"Decision", "Place", "Input", "Subtask", "Task", "Vehicle"}
    assert {one.kind for one in objects if isinstance(one, offramp.Place)} == {"local", "mec", "cloud", "sv"}
    for one in objects:
        for name in (*(field.name for field in dataclasses.fields(one)), "random", "my_note"):
            with pytest.raises(AttributeError, match=f"cannot assign to `{name}`"):
                setattr(one, name, 0)
        with pytest.raises(AttributeError):
            delattr(one, dataclasses.fields(one)[0].name)


def test_a_policy_that_assigns_is_told_where():
    def slower(decision):
        decision.places[0].cpu_hz /= 2
        return "local"

    with pytest.raises(offramp.InputError, match=r"`cpu_hz`: a Place is read-only.*line \d+"):
        offramp.simulate({"slots": 1}, slower)


def test_a_decision_can_still_be_copied_and_a_changed_copy_made():
    decision = decisions("model")[0]
    assert pickle.loads(pickle.dumps(decision)) == copy.deepcopy(decision) == decision
    changed = dataclasses.replace(decision.places[0], cpu_hz=1.0)
    assert dataclasses.asdict(changed) == dataclasses.asdict(decision.places[0]) | {"cpu_hz": 1.0}
