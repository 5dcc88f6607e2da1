"""What offramp takes from Numba beyond its public interface. Run these before raising the bound on its version."""

import copy
import os
import shutil
import signal
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest
from numba.core.errors import TypingError

from offramp.model.bundles import Shelf, bundle
from offramp.model.jit import call_back, heed_signals, kernel, rule, rule_apart, rule_only_for, rule_returning_rows
from offramp.model.ordering import Entry
from offramp.model.tables import table_of
from support import ROOT

TOY = "from offramp.model.jit import kernel\nfrom toy.rules import answer\n@kernel\ndef ask():\n    return answer()\n"


@pytest.fixture
def in_own_package(monkeypatch, tmp_path):
    def compiled(function):
        function.__module__ = "offramp.model.jit"
        return kernel(function)

    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    return compiled


def test_compiled_code_counts_no_references_and_so_cannot_allocate(in_own_package):
    with pytest.raises((TypingError, RuntimeError), match="NRT"):
        in_own_package(lambda: np.zeros(3).sum())()


def test_only_a_tables_rows_are_not_counted_from_the_end(in_own_package):
    table = table_of(Entry, [Entry(0.0, index) for index in range(5)])
    assert in_own_package(lambda rows, at: rows[at].index)(table[2:], -1) == 1
    assert in_own_package(lambda values, at: values[at])(np.arange(5), -1) == 4


def test_a_signal_handlers_exception_leaves_compiled_code(in_own_package):
    def spin(turns):
        for _ in range(turns):
            heed_signals()

    compiled = in_own_package(spin)
    compiled(1)
    before = signal.signal(signal.SIGVTALRM, lambda *_: 1 / 0)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
    try:
        with pytest.raises(ZeroDivisionError):
            compiled(10**12)
    finally:
        signal.signal(signal.SIGVTALRM, before)


def test_compiled_code_calls_python_back_keeps_no_answer_and_lets_an_exception_out(in_own_package):
    answer = 10**6
    calls = []
    compiled = in_own_package(lambda at: call_back(at))

    def answers():
        calls.append(1)
        return answer

    def fails():
        return 1 / 0

    references = sys.getrefcount(answer)
    compiled(id(answers))
    call_back(id(answers))
    assert len(calls) == 2
    assert sys.getrefcount(answer) == references
    with pytest.raises(ZeroDivisionError):
        compiled(id(fails))


def test_the_cache_is_read_without_the_compiler_and_hides_no_edit_to_another_file(tmp_path):
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/__init__.py").write_text(TOY)
    script = "import sys, toy; print('numba' in sys.modules, toy.ask(), 'numba.np.arraymath' in sys.modules)"
    answers = []
    for value in (1, 1, 22):
        (tmp_path / "toy/rules.py").write_text(
            f"from offramp.model.jit import rule\n@rule\ndef answer(): return {value}"
        )
        ran = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, text=True, capture_output=True, check=True)
        answers.append((ran.stdout, "is compiling" in ran.stderr))
    assert answers == [("False 1 True\n", True), ("False 1 False\n", False), ("False 22 True\n", True)]


EDITS_AFTER_IMPORT = """
import pathlib, sys
from offramp.episodes.toy import ask
rule = pathlib.Path("offramp/model/toy.py")
rule.write_text(rule.read_text().replace("return 1", "return 22")) if sys.argv[1:] else None
print(ask())
"""


def test_a_rule_that_is_edited_after_its_import_is_not_cached_as_the_new_source(tmp_path):
    shutil.copytree(ROOT / "core/offramp", tmp_path / "offramp", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "offramp/model/toy.py").write_text("from offramp.model.jit import rule\n@rule\ndef answer(): return 1")
    (tmp_path / "offramp/episodes/toy.py").write_text(TOY.replace("toy.rules", "offramp.model.toy"))
    answers = [
        subprocess.check_output([sys.executable, "-c", EDITS_AFTER_IMPORT, *edits], cwd=tmp_path, text=True)
        for edits in (["edit"], [])
    ]
    assert answers == ["1\n", "22\n"]


def test_a_rule_on_demand_is_compiled_at_its_first_call_and_cached_by_itself(tmp_path):
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/__init__.py").write_text(
        "from offramp.model.jit import kernel, rule_on_demand\n"
        "@rule_on_demand(0.0)\n"
        "def half(number):\n"
        "    if number > 9:\n"
        "        raise ValueError('too large')\n"
        "    return number / 2\n"
        "@kernel\n"
        "def ask(number):\n"
        "    return half(number) if number else 0.0\n"
    )

    def asked(number):
        command = [sys.executable, "-c", f"import toy; print(toy.ask({number}))"]
        variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        result = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        return result.stdout.strip() or result.stderr.splitlines()[-1], "is compiling" in result.stderr

    assert asked(0) == ("0.0", True)
    assert asked(3) == ("1.5", True)
    assert asked(5) == ("2.5", False)
    assert asked(10) == ("ValueError: too large", False)


class Pair(NamedTuple):
    first: int
    second: float


class MarkedPair(Pair):
    __slots__ = ()


@rule_only_for(MarkedPair, (0.0, False))
def _sum_of(pair, more):
    return pair.first + pair.second + more, True


@kernel
def _sum_if(pair, is_marked):
    if is_marked:
        return _sum_of(MarkedPair(*pair), 1)
    total, is_there = _sum_of(pair, 1)
    return total, is_there


def test_a_rule_only_for_a_class_is_absent_for_any_other():
    assert _sum_if(Pair(1, 0.5), True) == (2.5, True)
    with pytest.raises(TypeError, match="not compiled for"):
        _sum_if(Pair(1, 0.5), False)


@bundle
class Drawer(NamedTuple):
    is_open: np.ndarray
    values: np.ndarray


@bundle
class Cupboard(NamedTuple):
    drawers: np.ndarray
    are_open: np.ndarray
    top: Drawer


def _cupboard(*rows):
    return Cupboard(np.array(rows), np.array([True, False, True]), Drawer(np.array([True]), np.zeros(1)))


@rule_apart
def _first_of(drawer):
    return drawer.values[0] * drawer.is_open[0]


@rule_returning_rows
def _drawer_at(cupboard, at):
    return Drawer(values=cupboard.drawers[at], is_open=cupboard.are_open[at:])


@rule
def _dangling_drawer(cupboard):
    return Drawer(cupboard.are_open, cupboard.drawers[0])


def test_a_bundle_that_is_made_anew_in_a_loop_has_each_turns_tables(in_own_package):
    def add_up(cupboard):
        for at in range(len(cupboard.drawers)):
            drawer = _drawer_at(cupboard, at)
            cupboard.top.values[0] += _first_of(drawer) + 100 * drawer.values[1]
        return _first_of(cupboard.top)

    assert in_own_package(add_up)(_cupboard([1.0, 1], [2, 0], [4, 3])) == 405


def test_one_call_works_on_shelved_bundles_of_any_size_and_a_copy_has_its_own_tables(in_own_package):
    def count_up(cupboards, count):
        for at in range(count):
            cupboards[at].top.values[0] += cupboards[at].drawers.sum()

    kernel = in_own_package(count_up)
    cupboards = Shelf([_cupboard([1.0]), _cupboard([1.0])])
    cupboards[1] = _cupboard([1.0, 2], [3, 4])
    kernel(cupboards, 2)
    copied = copy.deepcopy(cupboards)
    kernel(copied, 2)
    assert [cupboards[at].top.values[0] for at in range(2)] == [1, 10]
    assert [copied[at].top.values[0] for at in range(2)] == [2, 20]


def test_a_rule_may_not_return_a_bundle_from_its_own_stack(in_own_package):
    with pytest.raises(TypingError, match="must be a `rule_returning_rows`"):
        in_own_package(lambda cupboard: _dangling_drawer(cupboard).is_open)(_cupboard([1.0]))
