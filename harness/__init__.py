"""The benchmark harness. Its functions for scripts and notebooks are described in docs/python.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.api.cohort import load_cohort
    from harness.api.model import load_model
    from harness.api.results import load_results, run
    from harness.commands.verify import verify

__all__ = ["load_cohort", "load_model", "load_results", "run", "verify"]

_MODULES = {"load_cohort": "api.cohort", "load_model": "api.model", "load_results": "api.results"}
_MODULES |= {"run": "api.results", "verify": "commands.verify"}


def __getattr__(name: str) -> Any:
    # Every job imports this package, and none needs the coordinator.
    if name not in _MODULES:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    return getattr(import_module(f"harness.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
