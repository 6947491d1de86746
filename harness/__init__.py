"""The benchmark harness. `harness.run` does what `python -m harness run` does."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.commands.run import run

__all__ = ["run"]


def __getattr__(name: str) -> Any:
    # Every job imports this package, and none needs the coordinator.
    if name == "run":
        from harness.commands.run import run

        return run
    raise AttributeError(f"module 'harness' has no attribute {name!r}")
