"""Where one command's work is done: its cache, its copy of the code, and the user's choice of backend."""

import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from harness.errors import EntryUnavailable, InputError
from harness.events import warn
from harness.execution.backend import Backend
from harness.execution.containers.choice import ENGINES, already_built, open_engine
from harness.execution.containers.engine import Engine, entry_image, shared_image
from harness.execution.containers.inside import JOB_CODE, CodeFolders
from harness.execution.containers.recipe import Image, ImageRecipe
from harness.execution.dependencies import (
    Sources,
    StepDependencies,
    opening_imports,
    read_sources,
    sources_under,
    step_code,
)
from harness.execution.gpus import why_unfit
from harness.execution.group import Failure, Group, Workflow
from harness.execution.hardware import Capacity
from harness.execution.local_queue import LocalQueue
from harness.execution.options import RunOptions
from harness.execution.processes import forking, local
from harness.execution.progress import ProgressCounter
from harness.execution.scheduler import JobQueue, Scheduler
from harness.execution.step import File, Step, StepInput, StepOutput
from harness.execution.store import AnyTask, Store, Task
from harness.files import digest
from harness.problems import Problem
from harness.wording import count

DEFAULT_TIME_LIMIT_MINUTES = 240
SHOWN_CHARACTERS_OF_IMAGE_ID = 12
FAILED_JOB = "failed job"


class _ContainerSetup(NamedTuple):
    """The engine that runs the containers, and the image that all entries share."""

    engine: Engine
    shared_image: Image


class Workspace:
    """Makes a command's tasks, and runs them.

    Making a workspace is quick, and reports a missing container engine. Images are found or built on first use.
    Where a method takes an `entry`, that is the store's copy of the entry's folder, whose code the step loads.
    """

    def __init__(self, store: Store, options: RunOptions) -> None:
        options.check(store.root)
        store.create()
        self.store = store
        self.options = options
        self.capacity = Capacity(options.jobs)
        self.sources = read_sources()
        self._requested_engine = open_engine(options.backend) if options.backend in ENGINES else None
        self._entry_images: dict[File, Image | EntryUnavailable] = {}
        self._dependencies: dict[tuple[str, File | None], StepDependencies] = {}
        self._tasks: dict[str, AnyTask] = {}
        self._fork_servers = forking.ForkServers()
        weakref.finalize(self, self._fork_servers.close)

    def close(self) -> None:
        """Ends the idle fork servers now, and frees their memory. Otherwise they end when the workspace is dropped."""
        self._fork_servers.close()

    def task(
        self, step: Step[StepInput, StepOutput], step_input: StepInput, entry: File | None = None
    ) -> Task[StepInput, StepOutput]:
        """Makes the task of a step with this input. Equal tasks are one object."""
        code = self.code(step, entry)
        image = self._image(step, entry)
        environment = image.id if image else code.libraries
        task = self.store.task(step, step_input, digest(code.source, environment))
        return self._tasks.setdefault(task.key, task)

    def code(self, step: Step[Any, Any], entry: File | None = None) -> StepDependencies:
        """The code that a step depends on, with the library versions of the place where it will run."""
        if (step.address, entry) not in self._dependencies:
            code = step_code(self.sources, step.function.__module__, _python_files(entry))
            if image := self._image(step, entry):
                code = replace(code, libraries=image.libraries(code.libraries))
            self._dependencies[step.address, entry] = code
        return self._dependencies[step.address, entry]

    def group(
        self,
        title: str,
        tasks: Iterable[AnyTask],
        entry: File | None = None,
        time_limit_minutes: float = DEFAULT_TIME_LIMIT_MINUTES,
        gpu_memory_gb: float = 0,
    ) -> Group:
        """Gathers tasks whose steps have the same needs, and chooses where they run."""
        tasks = tuple(tasks)
        if not tasks:
            no_backend = local.InProcessBackend()
            return Group(title, (), no_backend, time_limit_s=0, tasks_per_job=None, gpu_memory_gb=0, on_slurm=False)
        step = tasks[0].step
        if entry and self.options.time_limit:
            time_limit_minutes = self.options.time_limit
        return Group(
            title,
            tasks,
            self._backend(step, entry),
            time_limit_s=60 * time_limit_minutes,
            tasks_per_job=step.needs.tasks_per_job,
            gpu_memory_gb=gpu_memory_gb if step.needs.gpu else 0,
            on_slurm=self.options.slurm and step.needs.isolation,
        )

    def run_workflows(self, workflows: Sequence[Workflow], while_jobs_run: Callable[[], object] | None = None) -> None:
        """Runs workflows side by side until all have ended. With too few cores, the earlier ones go first.

        `while_jobs_run` is called many times a second. No new job starts until it returns.
        """
        progress = ProgressCounter()
        scheduler = Scheduler(LocalQueue(self.store, self.capacity, progress), self._slurm_queue(progress))
        with progress.reporting():
            scheduler.run(workflows, while_jobs_run)

    def run(self, groups: Sequence[Group]) -> dict[Group, Failure]:
        """Runs the tasks that the store lacks. Returns the groups that failed."""
        failures: dict[Group, Failure] = {}

        def single_stage() -> Workflow:
            failures.update((yield groups))

        self.run_workflows([single_stage()])
        return failures

    def require(self, title: str, tasks: Iterable[AnyTask]) -> None:
        """Runs tasks without which the command cannot go on. Raises InputError if one fails."""
        self.run_workflows([self.required_stage(title, tasks)])

    def required_stage(self, title: str, tasks: Iterable[AnyTask]) -> Workflow:
        """Does what `require` does, as a part of a workflow."""
        group = self.group(title, tasks)
        failures = yield [group]
        if failure := failures.get(group):
            users_file = next((file.path for file in failure.task.users_files), None)
            message = f"{users_file or title}: {failure.reason} (log: {failure.log})"
            raise InputError(Problem(FAILED_JOB, message, file=users_file))

    @property
    def is_contained(self) -> bool:
        """Whether the entries' jobs run in containers."""
        return self._containers is not None

    @cached_property
    def has_gpu(self) -> bool:
        """Whether jobs can use a GPU. It warns where there is one that they cannot use."""
        if self.options.slurm:
            return self.options.gpus > 0
        if not (self.capacity.gpus or self.capacity.driver_failure):
            return False
        if problem := self._gpu_problem():
            warn(f"{problem}. Until then, networks train on the processor.")
            return False
        return True

    def describe(self) -> str:
        """Says where the jobs will run. This builds the image if need be, so the input should be checked first."""
        options = self.options
        if options.slurm:
            place = self._containers_in_words() or "Plain processes"
            sentences = [f"{place} on Slurm: {count(options.cpus, 'thread')} a job."]
        else:
            place = self._containers_in_words() or "Local processes"
            jobs, threads = self.capacity.jobs_and_threads()
            sentences = [f"{place}: {count(jobs, 'job')} at a time, {count(threads, 'thread')} each."]
        if options.backend == "auto" and not self._containers:
            engine_name = "apptainer" if options.slurm else "docker"
            sentences.append(f"No container image was found; --backend {engine_name} builds one and isolates each job.")
        if options.memory and not (self._containers or options.slurm):
            sentences.append("--memory limits only containers and Slurm jobs.")
        return " ".join(sentences)

    def _containers_in_words(self) -> str | None:
        if not self._containers:
            return None
        engine, image = self._containers
        image_hash = image.id.rpartition(":")[2]
        return f"{engine.name} containers (image {image_hash[:SHOWN_CHARACTERS_OF_IMAGE_ID]})"

    def _gpu_problem(self) -> str | None:
        """Why jobs cannot use this machine's GPU. Raises EntryUnavailable where it is too old for the image."""
        if self.capacity.driver_failure:
            return self.capacity.driver_failure
        if not self._containers:
            return local.gpu_problem()
        engine, image = self._containers
        if mismatch := why_unfit(self.capacity.gpus, image.versions):
            raise EntryUnavailable(f"{mismatch}. To train on the processor, set CUDA_VISIBLE_DEVICES=-1")
        if problem := engine.gpu_problem(image):
            return f"{problem}, or use --backend local"
        return None

    def _slurm_queue(self, progress: ProgressCounter) -> JobQueue | None:
        if not self.options.slurm:
            return None
        from harness.execution.slurm.queue import SlurmQueue  # submitit is slow to import.

        return SlurmQueue(self.store, self.options, self._all_code, progress)

    def _image(self, step: Step[Any, Any], entry: File | None) -> Image | None:
        """The image that a step runs in, or None for a local process.

        Raises EntryUnavailable where the entry's own layer cannot be built.
        """
        if not (step.needs.isolation and self._containers):
            return None
        engine, base_image = self._containers
        if not entry:
            return base_image
        if entry not in self._entry_images:
            try:
                self._entry_images[entry] = entry_image(engine, ImageRecipe.shared(), base_image, entry.path)
            except EntryUnavailable as error:
                self._entry_images[entry] = error  # So that each of its variants does not try again.
        image_or_error = self._entry_images[entry]
        if isinstance(image_or_error, EntryUnavailable):
            raise image_or_error
        return image_or_error

    def _backend(self, step: Step[Any, Any], entry: File | None) -> Backend:
        if self.options.in_process:
            return local.InProcessBackend()
        image = self._image(step, entry)
        if image and self._containers:
            # Later jobs run the compiled code in that folder, so a job that runs an entry's code must not get the
            # folder.
            may_keep_compiled_code = step.needs.compiled and not entry
            compiled = self.store.area("compiled") if may_keep_compiled_code else None
            return self._containers.engine.backend(image, CodeFolders(self._job_code, compiled), self.options.memory)
        if self.options.slurm or not forking.IS_SAFE:
            return local.LocalBackend(self._all_code)
        return self._forking_backend(step, entry)

    def _forking_backend(self, step: Step[Any, Any], entry: File | None) -> Backend:
        """Jobs with the same libraries share a fork server, which imports those libraries only once."""
        libraries = list(step.needs.compiled)
        if step.needs.loads:
            libraries.append("SimpleITK")
        libraries += opening_imports(_python_files(entry))
        modules = (step.function.__module__, *step.needs.loads)
        return forking.ForkingBackend(self._all_code, tuple(libraries), modules, self._fork_servers)

    @cached_property
    def _containers(self) -> _ContainerSetup | None:
        """The engine and its shared image, or None if jobs run as plain processes.

        The backend `auto` uses only an image that is already built.
        """
        if engine := self._requested_engine:
            return _ContainerSetup(engine, shared_image(engine, ImageRecipe.shared()))
        if self.options.backend != "auto":
            return None
        engine_and_image = already_built(ImageRecipe.shared(), slurm=self.options.slurm)
        return _ContainerSetup(*engine_and_image) if engine_and_image else None

    @cached_property
    def _all_code(self) -> Path:
        """The store's copy of the project's code, which plain processes run."""
        # An empty file called `__pycache__` keeps Python from adding bytecode, which the store could not check.
        no_bytecode = {str(Path(name).with_name("__pycache__")): b"" for name in self.sources}
        return self.store.keep("code", {**self.sources, **no_bytecode}).path

    @cached_property
    def _job_code(self) -> Path:
        """The store's copy of the part of the code that a container may see."""
        return self.store.keep("code", sources_under(self.sources, *JOB_CODE)).path


def _python_files(entry: File | None) -> Sources:
    if not entry:
        return {}
    return {str(path.relative_to(entry.path)): path.read_bytes() for path in entry.path.rglob("*.py")}
