"""What every stage of a command shares: the store, the scheduler and the backend for entries' code."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.execution.backend import Backend
from harness.execution.code import Code, step_code
from harness.execution.local import LocalBackend
from harness.execution.scheduler import Group, Scheduler
from harness.execution.store import Input, Task
from harness.files import digest


@dataclass(frozen=True)
class Workbench:
    scheduler: Scheduler
    backend: Backend = field(default_factory=LocalBackend)
    _codes: dict[tuple[str, tuple[Path, ...]], Code] = field(default_factory=dict)

    def code(self, step: str, entry_sources: tuple[Path, ...] = ()) -> Code:
        if (step, entry_sources) not in self._codes:
            self._codes[step, entry_sources] = step_code(step, entry_sources)
        return self._codes[step, entry_sources]

    def task(
        self,
        step: str,
        spec: Mapping[str, Any],
        inputs: Mapping[str, Input],
        entry_sources: tuple[Path, ...] = (),
    ) -> Task:
        code = self.code(step, entry_sources)
        return self.scheduler.store.task(step, digest(code.source, code.libraries), spec, inputs)

    def run_here(self, title: str, tasks: Iterable[Task]) -> None:
        """For the harness's own steps, without which nothing can go on."""
        for failure in self.scheduler.run([Group(title, list(tasks), LocalBackend())]).values():
            source = failure.task.inputs.get("source")
            raise InputError(f"{source.path if source else title}: {failure.reason} (log: {failure.log})")
