"""What every stage of a command shares: the store, the scheduler, and the backend for entries' code."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.console import count
from harness.errors import InputError
from harness.execution.backend import Backend
from harness.execution.code import Code, step_code
from harness.execution.hardware import capacity
from harness.execution.local import LocalBackend
from harness.execution.placement import Placement
from harness.execution.scheduler import Group, Scheduler
from harness.execution.store import Input, Store, Task
from harness.files import digest


@dataclass(frozen=True)
class Workbench:
    """Where a method takes an `entry`, that is the store's copy of its folder."""

    scheduler: Scheduler
    _codes: dict[tuple[str, Path | None], Code] = field(default_factory=dict)

    @classmethod
    def open(cls, run_folder: Path, placement: Placement) -> "Workbench":
        return cls(Scheduler(Store.beside(run_folder), capacity(placement.jobs)))

    @property
    def store(self) -> Store:
        return self.scheduler.store

    @property
    def has_gpu(self) -> bool:
        return bool(self.scheduler.capacity.gpus)

    def describe(self) -> str:
        room = self.scheduler.capacity
        return f"Local processes: {count(room.jobs, 'job')} at a time, {count(room.threads, 'thread')} each."

    def backend(self, entry: Path | None = None) -> Backend:
        """For extraction and for an entry's code."""
        return LocalBackend()

    def code(self, step: str, entry: Path | None = None) -> Code:
        if (step, entry) not in self._codes:
            self._codes[step, entry] = step_code(step, sorted(entry.rglob("*.py")) if entry else ())
        return self._codes[step, entry]

    def task(self, step: str, spec: Mapping[str, Any], inputs: Mapping[str, Input], entry: Path | None = None) -> Task:
        code = self.code(step, entry)
        return self.store.task(step, digest(code.source, code.libraries), spec, inputs)

    def run_here(self, title: str, tasks: Iterable[Task]) -> None:
        """For the harness's own steps, without which nothing can go on."""
        for failure in self.scheduler.run([Group(title, list(tasks), LocalBackend())]).values():
            source = failure.task.inputs.get("source")
            raise InputError(f"{source.path if source else title}: {failure.reason} (log: {failure.log})")
