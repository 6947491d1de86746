"""Where extraction and entries' code run: the user's choices, resolved on this machine."""

from functools import cached_property
from pathlib import Path

from harness.console import count, say
from harness.errors import EntryUnavailable
from harness.execution import local
from harness.execution.backend import Backend
from harness.execution.containers import inside
from harness.execution.containers.choice import ENGINES, already_built, open_engine
from harness.execution.containers.engine import Engine, entry_image, shared_image
from harness.execution.containers.recipe import Image, Recipe
from harness.execution.hardware import Capacity
from harness.execution.local import LocalBackend
from harness.execution.placement import Placement
from harness.execution.slurm.backend import OnSlurm
from harness.execution.store import Store


class Venue:
    """Making one is quick, and reports a missing engine. Images are found or built on first use."""

    def __init__(self, placement: Placement, store: Store, capacity: Capacity) -> None:
        placement.check(store.root)
        self.placement, self.store, self.capacity = placement, store, capacity
        self._chosen = open_engine(placement.backend) if placement.backend in ENGINES else None
        self._images: dict[Path, Image | EntryUnavailable] = {}

    @cached_property
    def has_gpu(self) -> bool:
        if self.placement.slurm:
            return self.placement.gpus > 0
        if not self.capacity.gpus:
            return False
        if not self._containers:
            problem = local.gpu_problem()
        elif problem := self._containers[0].gpu_problem(self._containers[1]):
            problem += ", or use --backend local"
        if problem:
            say(f"{problem}. Until then, networks train on the processor.", "bold yellow")
        return not problem

    def describe(self) -> str:
        placement, where, advice = self.placement, "Local processes", ""
        if self._containers:
            engine, image = self._containers
            where = f"{engine.name} containers (image {image.id.rpartition(':')[2][:12]})"
        elif placement.backend == "auto":
            engine_name = "apptainer" if placement.slurm else "docker"
            advice = f" No container image was found; --backend {engine_name} builds one and isolates each job."
        if placement.slurm:
            where = where if self._containers else "Plain processes"
            return f"{where} on Slurm: {count(placement.cpus, 'thread')} a job.{advice}"
        if placement.memory and not self._containers:
            advice += " --memory limits only containers and Slurm jobs."
        room = self.capacity
        return f"{where}: {count(room.jobs, 'job')} at a time, {count(room.threads, 'thread')} each.{advice}"

    def image(self, entry: Path | None = None) -> Image | None:
        """None for local processes. Raises EntryUnavailable where the entry's layer cannot be built."""
        if not self._containers:
            return None
        engine, shared = self._containers
        if not entry:
            return shared
        if entry not in self._images:  # Its variants share a failure too.
            try:
                self._images[entry] = entry_image(engine, Recipe.shared(), shared, entry)
            except EntryUnavailable as error:
                self._images[entry] = error
        if isinstance(found := self._images[entry], EntryUnavailable):
            raise found
        return found

    def backend(self, entry: Path | None = None) -> Backend:
        backend: Backend = LocalBackend()
        if self._containers and (image := self.image(entry)):
            backend = self._containers[0].backend(image, self._code, self.placement.memory)
        return OnSlurm(backend, self.placement) if self.placement.slurm else backend

    @cached_property
    def _containers(self) -> tuple[Engine, Image] | None:
        if self._chosen:
            return self._chosen, shared_image(self._chosen, Recipe.shared())
        return already_built(Recipe.shared(), slurm=self.placement.slurm) if self.placement.backend == "auto" else None

    @cached_property
    def _code(self) -> Path:
        return inside.keep_code(self.store)
