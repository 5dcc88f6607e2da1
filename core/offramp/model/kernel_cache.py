"""Numba's cache on disk, as kernels use it. tests/test_jit.py and test_compose.py try what it takes from Numba."""

import contextlib
import functools
import sys
from pathlib import Path
from typing import Any

from numba.core import caching


class _Filled(caching.UserProvidedCacheLocator):
    """NUMBA_CACHE_DIR, if it has the kernel. Numba's own passes over a read-only folder, such as an image's."""

    def ensure_cache_path(self) -> None:
        pass

    @classmethod
    def from_function(cls, py_func: Any, py_file: str) -> Any:
        found = super().from_function(py_func, py_file)  # type: ignore[no-untyped-call]
        return found if found and any(Path(found.get_cache_path()).glob(f"*.{py_func.__qualname__}-*.nbi")) else None


class _Places(caching.CompileResultCacheImpl):
    _locator_classes = (_Filled, *caching.CacheImpl._locator_classes)  # type: ignore[assignment]


@functools.cache
def _say_why_it_waits() -> None:
    print("offramp is compiling a part of its model. That takes up to a minute, once for each part.", file=sys.stderr)


class KernelCache(caching.FunctionCache):
    _impl_class = _Places

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba would first set up its whole compiler and allocator: 45 MB that kernels never use."""
        if (found := self._load_overload(sig, target_context)) is None:  # type: ignore[no-untyped-call]
            _say_why_it_waits()
        return found

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # The folder is read-only or full, and the kernel runs all the same.
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]
