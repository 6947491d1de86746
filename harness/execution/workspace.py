"""Where one command's work is done: its cache, its copy of the code, and the user's choice of backend."""

import weakref
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from harness.errors import EntryUnavailable, InputError
from harness.events import warn
from harness.execution import forking, local
from harness.execution.backend import Backend
from harness.execution.code import Code, Sources, opening_imports, read_sources, step_code, within
from harness.execution.containers.choice import ENGINES, already_built, open_engine
from harness.execution.containers.engine import Engine, entry_image, shared_image
from harness.execution.containers.inside import JOB_CODE, CodeFolders
from harness.execution.containers.recipe import Image, ImageRecipe
from harness.execution.gpus import why_unfit
from harness.execution.group import Failure, Group
from harness.execution.hardware import Capacity
from harness.execution.options import RunOptions
from harness.execution.scheduler import Scheduler
from harness.execution.step import File, Step, StepInput, StepOutput
from harness.execution.store import Store, Task
from harness.files import digest
from harness.wording import count

DEFAULT_TIME_LIMIT_MINUTES = 240


class Workspace:
    """Making one is quick, and reports a missing engine. Images are found or built on first use.

    Where a method takes an `entry`, that is the store's copy of a folder of outside code, which the step loads.
    """

    def __init__(self, store: Store, options: RunOptions) -> None:
        options.check(store.root)
        store.create()
        self.store, self.options, self.capacity = store, options, Capacity(options.jobs)
        self.sources = read_sources()
        self._chosen = open_engine(options.backend) if options.backend in ENGINES else None
        self._images: dict[File, Image | EntryUnavailable] = {}
        self._codes: dict[tuple[str, File | None], Code] = {}
        self._tasks: dict[str, Task[Any, Any]] = {}
        self._servers = forking.ForkServers()
        weakref.finalize(self, self._servers.close)

    def task(
        self, step: Step[StepInput, StepOutput], given: StepInput, entry: File | None = None
    ) -> Task[StepInput, StepOutput]:
        code, image = self.code(step, entry), self._image(step, entry)
        task = self.store.task(step, given, digest(code.source, image.id if image else code.libraries))
        return self._tasks.setdefault(task.key, task)

    def code(self, step: Step[Any, Any], entry: File | None = None) -> Code:
        if (step.address, entry) not in self._codes:
            code, image = step_code(self.sources, step.function.__module__, _scripts(entry)), self._image(step, entry)
            libraries = image.libraries(code.libraries) if image else code.libraries
            self._codes[step.address, entry] = replace(code, libraries=libraries)
        return self._codes[step.address, entry]

    def group(
        self,
        title: str,
        tasks: Iterable[Task[Any, Any]],
        entry: File | None = None,
        time_limit_minutes: float = DEFAULT_TIME_LIMIT_MINUTES,
        gpu_memory_gb: float = 0,
    ) -> Group:
        """The tasks' steps have the same needs."""
        if not (tasks := tuple(tasks)):
            return Group(title, (), local.InProcessBackend(), 0, None, gpu_memory_gb=0, on_slurm=False)
        needs, backend = tasks[0].step.needs, self._backend(tasks[0].step, entry)
        limit_s = 60 * ((entry and self.options.time_limit) or time_limit_minutes)
        on_slurm = self.options.slurm and needs.isolation
        return Group(title, tasks, backend, limit_s, needs.tasks_a_job, gpu_memory_gb * needs.gpu, on_slurm)

    def run(self, groups: Sequence[Group]) -> dict[Group, Failure]:
        groups = list(dict.fromkeys(groups))
        failures = Scheduler(self.store, self.capacity, [group for group in groups if not group.on_slurm]).run()
        if queued := [group for group in groups if group.on_slurm]:
            from harness.execution.slurm.round import SlurmRound  # submitit is slow to import.

            failures |= SlurmRound(self.store, queued, self.options, self._all_code).run()
        return failures

    def require(self, title: str, tasks: Iterable[Task[Any, Any]]) -> None:
        """Runs tasks without which the command cannot go on."""
        for failure in self.run([self.group(title, tasks)]).values():
            subject = next((file.path for file in failure.task.users_files), title)
            raise InputError(f"{subject}: {failure.reason} (log: {failure.log})")

    @property
    def is_contained(self) -> bool:
        return self._containers is not None

    @cached_property
    def has_gpu(self) -> bool:
        """Raises EntryUnavailable where the GPU is too old for the image."""
        if self.options.slurm:
            return self.options.gpus > 0
        if self.capacity.driver_failure:
            problem: str | None = self.capacity.driver_failure
        elif not self.capacity.gpus:
            return False
        elif not self._containers:
            problem = local.gpu_problem()
        elif unfit := why_unfit(self.capacity.gpus, self._containers[1].versions):
            raise EntryUnavailable(f"{unfit}. To train on the processor, set CUDA_VISIBLE_DEVICES=-1")
        elif problem := self._containers[0].gpu_problem(self._containers[1]):
            problem += ", or use --backend local"
        if problem:
            warn(f"{problem}. Until then, networks train on the processor.")
        return not problem

    def describe(self) -> str:
        """Builds the image if need be, so the input should be checked first."""
        options, where, advice = self.options, "Local processes", ""
        if self._containers:
            engine, image = self._containers
            where = f"{engine.name} containers (image {image.id.rpartition(':')[2][:12]})"
        elif options.backend == "auto":
            engine_name = "apptainer" if options.slurm else "docker"
            advice = f" No container image was found; --backend {engine_name} builds one and isolates each job."
        if options.slurm:
            where = where if self._containers else "Plain processes"
            return f"{where} on Slurm: {count(options.cpus, 'thread')} a job.{advice}"
        if options.memory and not self._containers:
            advice += " --memory limits only containers and Slurm jobs."
        jobs, threads = self.capacity.share()
        return f"{where}: {count(jobs, 'job')} at a time, {count(threads, 'thread')} each.{advice}"

    def _image(self, step: Step[Any, Any], entry: File | None) -> Image | None:
        """None for local processes. Raises EntryUnavailable where the entry's layer cannot be built."""
        if not (step.needs.isolation and self._containers):
            return None
        engine, shared = self._containers
        if not entry:
            return shared
        if entry not in self._images:  # Its variants share a failure too.
            try:
                self._images[entry] = entry_image(engine, ImageRecipe.shared(), shared, entry.path)
            except EntryUnavailable as error:
                self._images[entry] = error
        if isinstance(found := self._images[entry], EntryUnavailable):
            raise found
        return found

    def _backend(self, step: Step[Any, Any], entry: File | None) -> Backend:
        if self.options.in_process:
            return local.InProcessBackend()
        if (image := self._image(step, entry)) and self._containers:
            # Later jobs run what is kept there, so no entry's code may reach it.
            compiled = self.store.area("compiled") if step.needs.compiled and not entry else None
            return self._containers[0].backend(image, CodeFolders(self._job_code, compiled), self.options.memory)
        if self.options.slurm or not forking.IS_SAFE:
            return local.LocalBackend(self._all_code)
        libraries = (*step.needs.compiled, *["SimpleITK"] * bool(step.needs.loads), *opening_imports(_scripts(entry)))
        return forking.ForkingBackend(
            self._all_code, libraries, (step.function.__module__, *step.needs.loads), self._servers
        )

    @cached_property
    def _containers(self) -> tuple[Engine, Image] | None:
        if self._chosen:
            return self._chosen, shared_image(self._chosen, ImageRecipe.shared())
        return already_built(ImageRecipe.shared(), slurm=self.options.slurm) if self.options.backend == "auto" else None

    @cached_property
    def _all_code(self) -> Path:
        # A file of this name keeps Python from adding bytecode, which the store could not check.
        no_bytecode = {str(Path(name).with_name("__pycache__")): b"" for name in self.sources}
        return self.store.keep("code", {**self.sources, **no_bytecode}).path

    @cached_property
    def _job_code(self) -> Path:
        return self.store.keep("code", within(self.sources, *JOB_CODE)).path


def _scripts(entry: File | None) -> Sources:
    return {str(path.relative_to(entry.path)): path.read_bytes() for path in entry.path.rglob("*.py")} if entry else {}
