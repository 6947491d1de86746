"""The benchmark harness. Its functions for scripts and notebooks are described in docs/python.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.api.cohort import check, load_cohort
    from harness.api.model import load_model
    from harness.api.results import load_results, run
    from harness.commands.verify import verify

__all__ = ["check", "load_cohort", "load_model", "load_results", "run", "verify"]

_MODULE_OF_FUNCTION = {
    "check": "harness.api.cohort",
    "load_cohort": "harness.api.cohort",
    "load_model": "harness.api.model",
    "load_results": "harness.api.results",
    "run": "harness.api.results",
    "verify": "harness.commands.verify",
}


def __getattr__(name: str) -> Any:
    """Imports a function when it is first used. Every job imports this package, and none needs these functions."""
    if name not in _MODULE_OF_FUNCTION:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    module = import_module(_MODULE_OF_FUNCTION[name])
    return getattr(module, name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
