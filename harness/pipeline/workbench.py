"""What every stage of a command shares: the store, the scheduler, and the backend for entries' code."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.execution.backend import Backend
from harness.execution.code import Code, step_code
from harness.execution.containers.recipe import Image
from harness.execution.group import Group
from harness.execution.hardware import capacity
from harness.execution.local import LocalBackend
from harness.execution.placement import Placement
from harness.execution.scheduler import Scheduler
from harness.execution.store import Input, Store, Task
from harness.execution.venue import Venue
from harness.files import digest


@dataclass(frozen=True)
class Workbench:
    """Where a method takes an `entry`, that is the store's copy of its folder."""

    scheduler: Scheduler
    venue: Venue
    _codes: dict[tuple[str, Path | None], Code] = field(default_factory=dict)

    @classmethod
    def open(cls, run_folder: Path, placement: Placement) -> "Workbench":
        store, room = Store.beside(run_folder), capacity(placement.jobs)
        return cls(Scheduler(store, room), Venue(placement, store, room))

    @property
    def store(self) -> Store:
        return self.scheduler.store

    @property
    def has_gpu(self) -> bool:
        return self.venue.has_gpu

    def describe(self) -> str:
        """Builds the image if need be, so the input should be checked first."""
        return self.venue.describe()

    def backend(self, entry: Path | None = None) -> Backend:
        """For extraction and for an entry's code."""
        return self.venue.backend(entry)

    def code(self, step: str, entry: Path | None = None) -> Code:
        if (step, entry) not in self._codes:
            code = step_code(step, sorted(entry.rglob("*.py")) if entry else ())
            image = self._image(step, entry)
            self._codes[step, entry] = replace(code, libraries=image.libraries(code.libraries)) if image else code
        return self._codes[step, entry]

    def task(self, step: str, spec: Mapping[str, Any], inputs: Mapping[str, Input], entry: Path | None = None) -> Task:
        code, image = self.code(step, entry), self._image(step, entry)
        return self.store.task(step, digest(code.source, image.id if image else code.libraries), spec, inputs)

    def run_here(self, title: str, tasks: Iterable[Task]) -> None:
        """For the harness's own steps, without which nothing can go on."""
        for failure in self.scheduler.run([Group(title, list(tasks), LocalBackend())]).values():
            source = failure.task.inputs.get("source")
            raise InputError(f"{source.path if source else title}: {failure.reason} (log: {failure.log})")

    def _image(self, step: str, entry: Path | None) -> Image | None:
        """The harness's other steps run on this machine, whatever the backend."""
        return self.venue.image(entry) if entry or step == "extract" else None
