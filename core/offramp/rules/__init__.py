"""The user's own rules: functions that take the place of built-in ones, at the `points` where the model asks.

`load_rules` finds them in a file, a module or a dictionary. They then travel with a `ResolvedScenario`, and a `World`
puts the addresses of their hooks into its constants. A hook calls its function as Python, by `asking`, unless
`compiling` has made machine code of it.
"""

import difflib
import functools
import inspect
import json
import os
import uuid
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from offramp.errors import InputError
from offramp.files import write_json
from offramp.model.hooks import Hook
from offramp.rules.asking import Rule, checked
from offramp.rules.points import LINKS_OWN_FIELDS, POINTS, reads_only, tuple_class
from offramp.user_code import UserCode, names_used, run_file, sources_from_text

Function = TypeVar("Function", bound=Rule)

KEPT_RULES_FILE = "kept-rules.json"
# How like a rule's name another must be to be refused as a misspelling of it, and to get a hint.
_LIKENESS = 0.8
_HINT_LIKENESS = 0.6
_NAMES = f"{', '.join(list(POINTS)[:-1])} and {list(POINTS)[-1]}"

_in_this_process = weakref.WeakValueDictionary[str, "Rules"]()
_last_unpickled: list["Rules"] = []
"""Keeps a worker's copy alive from one job to the next."""


def compiled(function: Function) -> Function:
    """Mark a rule, or a function that it calls, to be compiled by Numba. It can still be called as Python."""
    if not inspect.isfunction(function):
        raise InputError(f"`@offramp.compiled` is for a Python function, not {function!r:.80}")
    vars(function)["offramp_compiled"] = True
    return function


class Rules:
    """Functions by the names of their rules. Those of a file have its `code`, and the others are *bare*."""

    def __init__(self, functions: Mapping[str, Rule], name: str, code: UserCode | None = None) -> None:
        self.functions = dict(functions)
        self.name = name
        self.code = code
        self.is_bare = code is None
        self._identity = uuid.uuid4().hex
        self.fingerprint = code.digest() if code else f"{name}@{self._identity}"
        self._hooks: dict[tuple[tuple[str, ...], bool], dict[str, Hook]] = {}
        _in_this_process[self._identity] = self

    def addresses(self, attribute_names: Sequence[str], *, compiles: bool) -> dict[str, Any]:
        """Return the fields of `Constants` that have the model ask these rules. They hold while this object lives.

        Unless it `compiles`, every rule runs as Python, and is ready at once.
        """
        key = tuple(attribute_names), compiles
        if key not in self._hooks:
            attributes = tuple_class("Attributes", tuple(attribute_names))
            self._hooks[key] = {name: self._hook(name, attributes, compiles) for name in self.functions}
        fields: dict[str, Any] = {POINTS[name].constant: hook.address for name, hook in self._hooks[key].items()}
        link_rule = self.functions.get("link_rate_bps")
        if hasattr(link_rule, "offramp_compiled"):  # A plain one could reach its argument by `eval` too.
            fields["link_rate_ignores_subtask"] = reads_only(link_rule, LINKS_OWN_FIELDS)
        return fields

    def _hook(self, name: str, attributes: Any, compiles: bool) -> Hook:
        point = POINTS[name]
        function = self.functions[name]
        address = 0
        if compiles and hasattr(function, "offramp_compiled"):
            from offramp.rules.compiling import compile_rule  # noqa: PLC0415

            address = compile_rule(point, function, attributes)
        call = function
        if self.code and self.code.imports_later:
            call = functools.partial(_call_inside, self.code, function)
        return Hook(checked(point, function, call), point.argument, attributes, address)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle a file's rules as its sources, and bare ones as their functions."""
        made_from = (self.code.file, self.code.sources) if self.code else self.functions
        return _unpickled, (self._identity, self.name, self.fingerprint, made_from)

    def __deepcopy__(self, memo: object) -> "Rules":
        return self


RulesSource = str | os.PathLike[str] | ModuleType | Mapping[str, Rule] | Rules | None


def load_rules(source: RulesSource) -> Rules | None:
    """Return the rules in a Python file, a module or a dictionary, or None for None."""
    if source is None or isinstance(source, Rules):
        return source
    if isinstance(source, str | os.PathLike):
        if Path(source).name == KEPT_RULES_FILE:
            return _kept_rules(Path(source))
        if Path(source).suffix.lower() != ".py":
            raise InputError(f"rules {source}: give a Python file, whose name ends in .py")
        return _rules_of_file(Path(source).expanduser(), os.fspath(source))
    if isinstance(source, ModuleType):
        return Rules(_rules_in(source, f"the module `{source.__name__}`"), source.__name__)
    if not isinstance(source, Mapping):
        raise InputError(f"`rules` is a file, a module or a dictionary such as {{'run_s': f}}, not {source!r:.80}")
    for name in source:
        if name not in POINTS:
            raise InputError(f"`rules` has `{name}`, which is no rule{_hint(str(name))}; they are {_NAMES}")
    return Rules(_checked_functions(source, "`rules`"), "+".join(source)) if source else None


def _rules_of_file(path: Path, name: str, sources: Mapping[Path, bytes] | None = None) -> Rules:
    """Run a file, and return its rules. `sources` stand in for the files on disk."""
    code, module = run_file(path, "rules", sources)
    return Rules(_rules_in(module, f"rules {path}"), name, code)


def _kept_rules(path: Path) -> Rules:
    """Return the rules that `keep_rules` saved."""
    try:
        kept = json.loads(path.read_bytes())
        file = Path(kept["file"])
        name = kept["name"]
        sources = sources_from_text(kept["sources"])
    except OSError as error:
        raise InputError(f"rules {path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise InputError(f"{path} is no longer as offramp wrote it") from None
    return _rules_of_file(file, name, sources)


def keep_rules(rules: Rules, folder: Path) -> Path:
    """Save a copy of a file's rules, which an edit cannot reach, and return the path to give to `--rules`."""
    assert rules.code, "a live run's rules come from a file"
    kept = {"name": rules.name, "file": str(rules.code.file), "sources": rules.code.sources_as_text}
    write_json(folder / KEPT_RULES_FILE, kept)
    return folder / KEPT_RULES_FILE


def fingerprint_of(rules: Rules | None) -> str:
    """Return a text that is equal only for rules that are alike. Without rules it is empty."""
    return rules.fingerprint if rules else ""


def facts_of_rules(rules: Rules | None) -> dict[str, Any]:
    """Return the keys by which a summary and a run folder record the rules. Without rules there are none."""
    if rules is None:
        return {}
    return {"rules": rules.name, "own_rules": list(rules.functions), "rules_fingerprint": rules.fingerprint}


def _rules_in(module: ModuleType, where: str) -> dict[str, Rule]:
    """Return a module's rules. Raise InputError if it has none, or a function seems meant for one."""
    members = vars(module)
    functions = {name: one for name, one in members.items() if inspect.isfunction(one) and one.__globals__ is members}
    used = {name for function in functions.values() for name in names_used(function.__code__)}
    for name in sorted(functions.keys() - POINTS.keys() - used):
        meant = _meant(name, _LIKENESS)
        if meant and meant not in members and not name.startswith("_"):
            raise InputError(
                f"{where} has `{name}`, which is no rule and is never called; did you mean `{meant}`? "
                "If not, begin its name with _"
            )
    found = {name: members[name] for name in POINTS if name in members}
    if not found:
        raise InputError(f"{where} has no rule; the rules are functions called {_NAMES}")
    return _checked_functions(found, where)


def _checked_functions(functions: Mapping[str, Any], where: str) -> dict[str, Rule]:
    for name, function in functions.items():
        if not callable(function) or isinstance(function, type):
            raise InputError(f"{where}: `{name}` must be a function of one {POINTS[name].noun}, not {function!r:.80}")
    return {name: functions[name] for name in POINTS if name in functions}


def _meant(name: str, likeness: float) -> str | None:
    """Return the rule that a name is like, if any. That includes a rule's name with another unit, or with none."""
    name = name.lower()
    stems = {rule.removesuffix("_bps").removesuffix("_j"): rule for rule in POINTS} | {rule: rule for rule in POINTS}
    close = difflib.get_close_matches(name, stems, n=1, cutoff=likeness)
    return stems[close[0]] if close else None


def _hint(name: str) -> str:
    meant = _meant(name, _HINT_LIKENESS)
    return f" (did you mean `{meant}`?)" if meant else ""


def _call_inside(code: UserCode, function: Rule, argument: Any) -> Any:
    with code:
        return function(argument)


def _unpickled(identity: str, name: str, fingerprint: str, made_from: Any) -> Rules:
    """Return this process's copy of those rules, so that a worker loads and compiles them once."""
    rules = _in_this_process.get(identity)
    if rules is None:
        if isinstance(made_from, tuple):
            file, sources = made_from
            rules = _rules_of_file(file, name, sources)
            if rules.fingerprint != fingerprint:
                raise InputError(f"a file that the rules {name} read has changed since they were first loaded")
        else:
            rules = Rules(made_from, name)
            rules.fingerprint = fingerprint
        rules._identity = identity
        _in_this_process[identity] = rules
        _last_unpickled[:] = [rules]
    return rules
