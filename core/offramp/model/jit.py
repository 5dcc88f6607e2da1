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
from offramp.model import uncompiled
from offramp.model.hooks import ask_hook

Function = TypeVar("Function", bound=Callable[..., Any])

# `_nrt`, `_cache`, `_compiler`, `call_conv`, the passes and the libraries are Numba's own. pyproject.toml bounds its
# version, and tests/test_jit.py tries each.
_OPTIONS: Any = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_unregistered: list[tuple[Callable[..., Any], str]] = []
_only_for: list[tuple[Callable[..., Any], type, object]] = []
_on_demand: list[tuple[Callable[..., Any], object]] = []


def rule(function: Function) -> Function:
    """Leave the function as it is, and let kernels call it."""
    _unregistered.append((function, "inlined"))
    return function


def rule_apart(function: Function) -> Function:
    """Mark a rule that is large or seldom reached. A copy of it in each caller would only prolong the compiling."""
    _unregistered.append((function, "apart"))
    return function


def rule_on_demand(example: object) -> Callable[[Function], Function]:
    """Mark a large rule that is compiled and cached by itself, and whose result has the type of that example.

    That happens when a kernel first comes to call it. So all kernels share it, another core can compile it meanwhile,
    and a scenario that does without it never waits for it.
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


def _always(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *_, **__: function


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
    compiled.compile(signature.args)
    result = compiled.overloads[signature.args]
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


@functools.cache
def _compiled_on_demand(function: Any) -> Any:
    # `_compile` renames what it is given, and kernels find the original by its name.
    copy = types.FunctionType(function.__code__, function.__globals__)
    return _compile(copy, no_cpython_wrapper=True)


def compile_for(a_rule: Callable[..., Any], *arguments: object) -> None:
    """Compile a `rule_on_demand` for arguments like these, ahead of any kernel that calls it."""
    compiled = _compiled_on_demand(a_rule)
    if not _numba().config.DISABLE_JIT:
        compiled.compile(tuple(map(_numba().typeof, arguments)))


def rule_returning_rows(function: Function) -> Function:
    """Mark a rule whose result is a bundle, or a tuple with a table's row in it. Those cannot be returned."""
    _unregistered.append((function, "pasted"))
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
    """Compile the function, and the rules it calls, at its first call; keep the result on disk.

    Until then, the calls of a small `uncompiled.Job` run it as Python.
    """
    return _kernel(function, has_fixed_types=False)


def kernel_of_fixed_types(function: Function) -> Function:
    """Compile a kernel whose calls all have the types of the first. Numba's look at many tables' types is slow."""
    return _kernel(function, has_fixed_types=True)


def _kernel(function: Function, *, has_fixed_types: bool) -> Function:
    entry: Any = None

    @functools.wraps(function)
    def call(*arguments: object) -> Any:
        nonlocal entry
        if entry:
            return entry(*arguments)
        compiled = _dispatcher(function)
        if compiled is function or (uncompiled.is_allowed() and not _was_compiled(function)):
            return uncompiled.run(function, *arguments)
        result = compiled(*arguments)
        entry = compiled.get_overload(compiled.signatures[0]) if has_fixed_types else compiled
        return result

    return cast(Function, call)


def is_compiled(a_kernel: Any) -> bool:
    """Return whether a kernel's first call would find it compiled, or needs no compiler."""
    compiled = _dispatcher(a_kernel.__wrapped__)
    return compiled is a_kernel.__wrapped__ or bool(compiled.signatures) or _was_compiled(a_kernel.__wrapped__)


@functools.cache
def _was_compiled(function: Callable[..., Any]) -> bool:
    """Return whether the cache on disk had the kernel when this was first asked."""
    return bool(getattr(_dispatcher(function)._cache, "is_filled", False))


@functools.cache
def _dispatcher(function: Callable[..., Any]) -> Any:
    """Return Numba's form of the function, or under NUMBA_DISABLE_JIT the function itself."""
    return _compile(function)


def _compile(function: Callable[..., Any], **own_options: bool) -> Any:
    """Register the rules that have been marked so far, and return Numba's form of a function, with its cache."""
    numba = _numba()
    from offramp.model import lowering  # noqa: PLC0415
    from offramp.model.compiler import KernelCompiler, register_rule  # noqa: PLC0415
    from offramp.model.kernel_cache import KernelCache, showing_progress  # noqa: PLC0415

    while _unregistered:
        plain, placing = _unregistered.pop()
        register_rule(plain, _always(plain), placing, _OPTIONS)
    while _only_for:
        plain, kind, example = _only_for.pop()
        register_rule(plain, _version_for(plain, kind, example), "inlined", _OPTIONS)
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
        compiled._compiler.compile = showing_progress()(compiled._compiler.compile)
    # After an edit, this process may hold other code than the digest stands for.
    if not numba.config.DISABLE_JIT and sources.edited_files().isdisjoint(files):
        with contextlib.suppress(RuntimeError):  # No cache folder is writable.
            compiled._cache = KernelCache(function)  # type: ignore[no-untyped-call]
            compiled.compile = compiled._cache.taking_turns()(compiled.compile)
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
    """Return whether a kernel may be compiled from the file of that name."""
    if not name.endswith(".py"):
        return False
    return name.startswith(str(Path(__file__).parent)) or b"offramp.model.jit" in Path(name).read_bytes()
