"""offramp: a testbed for offloading dependent subtasks in vehicular edge computing."""

from typing import TYPE_CHECKING, Any

from offramp.errors import InputError, RunError

if TYPE_CHECKING:
    from offramp.simulation import simulate

__all__ = ["InputError", "RunError", "simulate"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that a service's start loads only what it needs.
    if name == "simulate":
        from offramp.simulation import simulate

        return simulate
    raise AttributeError(f"module 'offramp' has no attribute {name!r}")
