"""Compiles rules with Numba, while a process that only calls them as Python never imports it.

Compiled code may not allocate: it works on tables that the caller made. That spares it Numba's
reference counting, which would otherwise cost more than the rules themselves.
"""

import contextlib
import ctypes
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from offramp import sources

Function = TypeVar("Function", bound=Callable[..., Any])

# `_nrt`, `_cache` and `call_conv` are Numba's own. pyproject.toml bounds its version, and tests/test_jit.py tries each.
_OPTIONS: Any = {"_nrt": False, "error_model": "numpy"}
_CACHE_LINE_BYTES = 64
_unregistered: list[tuple[Callable[..., Any], str]] = []


def rule(function: Function) -> Function:
    """Leave the function as it is, and let kernels call it."""
    _unregistered.append((function, "never"))
    return function


def rule_returning_rows(function: Function) -> Function:
    """A rule whose result is a tuple with a table's row in it, which Numba can inline but not return."""
    _unregistered.append((function, "always"))
    return function


def heed_signals() -> None:
    """In compiled code, run Python's signal handlers, so that Ctrl-C ends a long kernel. Python needs no telling."""


def call_back(at: int) -> int:
    """Call the Python function of that `id`, which the caller keeps alive. What it raises leaves the kernel."""
    return int(ctypes.cast(int(at), ctypes.py_object).value())


def prefetch(rows: object) -> None:
    """In compiled code, have the CPU begin to load those rows into its cache. It changes no result."""


def as_compiled() -> contextlib.AbstractContextManager[object]:
    """For ordinary Python that calls a rule which draws: single keys wrap around too, with no warning."""
    return np.errstate(over="ignore")


def kernel(function: Function) -> Function:
    """Compile the function, and the rules it calls, at its first call; keep the result on disk."""
    compiled = functools.cache(lambda: compile_kernel(function))
    return cast(Function, functools.wraps(function)(lambda *arguments: compiled()(*arguments)))


def compile_kernel(function: Callable[..., Any]) -> Any:
    numba = _numba()
    while _unregistered:
        plain, inline = _unregistered.pop()
        numba.extending.register_jitable(inline=inline, forceinline=True, no_cfunc_wrapper=True, **_OPTIONS)(plain)
    # Numba names a cache file after the function, and checks only that function's own source file.
    files, digest = _compiled_sources(function.__module__.partition(".")[0])
    function.__qualname__ += "_" + digest
    compiled = numba.njit(**_OPTIONS)(function)
    # After an edit, this process may hold other code than the digest stands for.
    if not numba.config.DISABLE_JIT and sources.edited_files().isdisjoint(files):
        from offramp.model.kernel_cache import KernelCache  # noqa: PLC0415

        with contextlib.suppress(RuntimeError):  # No cache folder is writable.
            compiled._cache = KernelCache(function)  # type: ignore[no-untyped-call]
    return compiled


@functools.cache
def _numba() -> Any:
    import numba.extending  # noqa: PLC0415

    check = numba.types.ExternalFunction("PyErr_CheckSignals", numba.types.int32())
    reraise: Any = numba.extending.intrinsic(lambda _: (numba.types.void(), _return_with_exception))
    numba.extending.overload(heed_signals, _OPTIONS, strict=False)(lambda: lambda: reraise() if check() else None)
    call: Any = numba.extending.intrinsic(lambda _, address: (numba.types.int64(address), _call_python))
    numba.extending.overload(call_back, _OPTIONS, strict=False)(lambda at: lambda at: call(at))
    hint: Any = numba.extending.intrinsic(lambda _, address: (numba.types.void(address), _prefetch_line))

    def prefetch_lines(rows: Any) -> None:
        for offset in range(0, rows.size * rows.itemsize, _CACHE_LINE_BYTES):
            hint(np.int64(rows.ctypes.data) + offset)

    numba.extending.overload(prefetch, _OPTIONS, strict=False)(lambda rows: prefetch_lines)
    return numba


def _prefetch_line(_context: object, builder: Any, _signature: object, arguments: Any) -> None:
    """LLVM's flags are for a read, into every level of the cache, of data."""
    ir = _numba().core.cgutils.ir
    values = [builder.inttoptr(arguments[0], ir.IntType(8).as_pointer()), *map(ir.IntType(32), (0, 3, 1))]
    signature = ir.FunctionType(ir.VoidType(), [value.type for value in values])
    builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=signature), values)


def _call_python(context: Any, builder: Any, _signature: object, arguments: Any) -> Any:
    python = context.get_python_api(builder)
    answer = python.call_function_objargs(builder.inttoptr(arguments[0], python.pyobj), ())
    with builder.if_then(builder.icmp_unsigned("==", answer, python.get_null_object()), likely=False):
        context.call_conv.return_exc(builder)
    number = python.long_as_longlong(answer)
    python.decref(answer)
    return number


def _return_with_exception(context: Any, builder: Any, *_: object) -> None:
    context.call_conv.return_exc(builder)
    builder.position_at_end(builder.append_basic_block())


@functools.cache
def _compiled_sources(package: str) -> tuple[list[str], str]:
    """Return the source files that the package's kernels may be compiled from, and their digest."""
    files = list(filter(_is_compiled, sources.source_files(sorted({"offramp", package}))))
    return files, sources.digest_of(files)[:12]


def _is_compiled(name: str) -> bool:
    if not name.endswith(".py"):
        return False
    return name.startswith(str(Path(__file__).parent)) or b"offramp.model.jit" in Path(name).read_bytes()
