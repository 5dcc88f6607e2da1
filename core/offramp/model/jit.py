"""Compiles rules with Numba, while a process that only calls them as Python never imports it.

Compiled code may not allocate: it works on tables that the caller made. That spares it Numba's
reference counting, which would otherwise cost more than the rules themselves.
"""

import contextlib
import ctypes
import functools
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from offramp import sources
from offramp.garbage import collector_paused
from offramp.model.hooks import ask_hook

Function = TypeVar("Function", bound=Callable[..., Any])

# `_nrt`, `_cache`, `call_conv` and the passes are Numba's own. pyproject.toml bounds its version, and
# tests/test_jit.py tries each.
_OPTIONS: Any = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_unregistered: list[tuple[Callable[..., Any], dict[str, Any]]] = []
_only_for: list[tuple[Callable[..., Any], type, object]] = []
_on_demand: list[tuple[Callable[..., Any], object]] = []


def rule(function: Function) -> Function:
    """Leave the function as it is, and let kernels call it."""
    _unregistered.append((function, {"forceinline": True}))
    return function


def rule_apart(function: Function) -> Function:
    """Mark a large rule that is called in many places. A copy of it at each would only prolong the compiling."""
    _unregistered.append((function, {}))
    return function


def rule_on_demand(example: object) -> Callable[[Function], Function]:
    """Mark a large rule that few scenarios need, and whose result has the type of that example.

    It is compiled and cached by itself, when a kernel first comes to call it. So all kernels share it, and a scenario
    that does without it never waits for it.
    """

    def mark(function: Function) -> Function:
        _on_demand.append((function, example))
        return function

    return mark


def rule_only_for(kind: type, example: object) -> Callable[[Function], Function]:
    """Mark a rule that is only ever called with a named tuple of that class, and whose result is like that example.

    Its callers may be compiled for other classes too. They then lack its code, and the call is an error.
    """

    def mark(function: Function) -> Function:
        _only_for.append((function, kind, example))
        return function

    return mark


def _version_for(function: Callable[..., Any], kind: type, example: object) -> Callable[..., Any]:
    """Return what gives Numba the version of a `rule_only_for` that suits its arguments' types."""

    def absent(*_: object) -> object:
        if np.isfinite(0.0):  # Numba must not see that this always holds, or it would miss the result's type.
            raise TypeError("a rule is called with a class that it is not compiled for")
        return example

    def version(*arguments: object) -> Callable[..., Any]:
        return function if any(getattr(one, "instance_class", None) is kind for one in arguments) else absent

    return version


def _address_of(function: Callable[..., Any], signature: Any) -> int:
    """Compile or load a rule that is wanted on demand, and return where its machine code is."""
    compiled = _compiled_on_demand(function)
    compiled.compile(signature)
    result = compiled.overloads[signature.args]
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


@functools.cache
def _compiled_on_demand(function: Any) -> Any:
    # `_compile` renames what it is given, and kernels find the original by its name.
    copy = types.FunctionType(function.__code__, function.__globals__)
    return _compile(copy, no_cpython_wrapper=True)


def rule_returning_rows(function: Function) -> Function:
    """Mark a rule whose result is a tuple with a table's row in it, which Numba can inline but not return."""
    _unregistered.append((function, {"forceinline": True, "inline": "always"}))
    return function


def heed_signals() -> None:
    """Run Python's signal handlers from compiled code, so that Ctrl-C ends a long kernel."""


def call_back(at: int) -> None:
    """Call the Python function of that `id`, which the caller keeps alive. What it raises leaves the kernel."""
    ctypes.cast(int(at), ctypes.py_object).value()


def ask_rule(address: int, facts: tuple[Any, ...], default: Any) -> Any:
    """Return the answer of the `Hook` at that address, or with none the default. What it raises leaves the kernel."""
    return ask_hook(address, facts, default) if address else default


def prefetch(table: object, first: int, count: int) -> None:
    """Have the CPU begin to load so many rows into its cache, in compiled code. They need not exist."""


def as_compiled() -> contextlib.AbstractContextManager[object]:
    """Return the context in which ordinary Python calls a rule that draws: keys wrap around with no warning."""
    return np.errstate(over="ignore")


def kernel(function: Function) -> Function:
    """Compile the function, and the rules it calls, at its first call; keep the result on disk."""
    compiled = functools.cache(lambda: _compile(function))
    return cast(Function, functools.wraps(function)(lambda *arguments: compiled()(*arguments)))


def kernel_of_fixed_types(function: Function) -> Function:
    """Compile a kernel whose calls all have the types of the first. Numba's look at many tables' types is slow."""
    entry: Any = None

    def call(*arguments: object) -> Any:
        nonlocal entry
        if entry:
            return entry(*arguments)
        compiled = _compile(function)
        result = compiled(*arguments)
        entry = function if compiled is function else compiled.get_overload(compiled.signatures[0])
        return result

    return cast(Function, functools.wraps(function)(call))


def _compile(function: Callable[..., Any], **own_options: bool) -> Any:
    numba = _numba()
    from offramp.model import lowering  # noqa: PLC0415
    from offramp.model.compiler import KernelCompiler, RuleCompiler  # noqa: PLC0415

    while _unregistered:
        plain, inlining = _unregistered.pop()
        numba.extending.register_jitable(**inlining, **_OPTIONS, pipeline_class=RuleCompiler)(plain)
    while _only_for:
        plain, kind, example = _only_for.pop()
        options = _OPTIONS | {"forceinline": True, "pipeline_class": RuleCompiler}
        numba.extending.overload(plain, jit_options=options, strict=False)(_version_for(plain, kind, example))
    while _on_demand:
        plain, example = _on_demand.pop()
        lowering.register(plain, numba.typeof(example), functools.partial(lowering.call_on_demand, _address_of, plain))
    # Numba names a cache file after the function, and checks only that function's own source file.
    files, digest = _compiled_sources(function.__module__.partition(".")[0])
    function.__qualname__ += "_" + digest
    compiled = numba.njit(**_OPTIONS, **own_options, pipeline_class=KernelCompiler)(function)
    if not numba.config.DISABLE_JIT:
        # The search for cycles would take a tenth of the time.
        compiled.compile = collector_paused()(compiled.compile)
    # After an edit, this process may hold other code than the digest stands for.
    if not numba.config.DISABLE_JIT and sources.edited_files().isdisjoint(files):
        from offramp.model.kernel_cache import KernelCache  # noqa: PLC0415

        with contextlib.suppress(RuntimeError):  # No cache folder is writable.
            compiled._cache = KernelCache(function)  # type: ignore[no-untyped-call]
    return compiled


@functools.cache
def _numba() -> Any:
    """Import Numba, and give it compiled forms of the functions above that reach outside a kernel."""
    import numba.extending  # noqa: PLC0415

    from offramp.model import lowering  # noqa: PLC0415

    lowering.register(heed_signals, numba.types.none, lowering.heed_signals)
    lowering.register(call_back, numba.types.none, lowering.call_back)
    lowering.register(ask_rule, numba.types.float64, lowering.ask_rule)
    lowering.register(prefetch, numba.types.none, lowering.prefetch)
    return numba


@functools.cache
def _compiled_sources(package: str) -> tuple[list[str], str]:
    """Return the source files that the package's kernels may be compiled from, and their digest."""
    files = list(filter(_is_compiled, sources.source_files(sorted({"offramp", package}))))
    return files, sources.digest_of(files)[:12]


def _is_compiled(name: str) -> bool:
    if not name.endswith(".py"):
        return False
    return name.startswith(str(Path(__file__).parent)) or b"offramp.model.jit" in Path(name).read_bytes()
