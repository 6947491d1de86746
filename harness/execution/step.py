"""How a step is declared. The coordinator imports a step's module, so slow libraries are imported in its function."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar, get_type_hints

from pydantic import BaseModel, ConfigDict, SerializationInfo, ValidationInfo, field_validator, model_serializer

USUAL_MEMORY_GB = 4.0


class Values(BaseModel):
    """A step's input or output: JSON values and, in an input, `File`s."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    def is_complete(self, given: Any, folder: Path) -> bool:
        """For an output: whether it answers the input, and the step left its files in the folder."""
        return True


class File(Values):
    """A file or folder that a step reads. A job is given these, and can see nothing else."""

    path: Path
    identity: str = ""
    """Stands for the content in a task's key."""
    outside_store: bool = False
    stamps: tuple[tuple[Path, tuple[int, ...]], ...] = ()
    """Of the user's files behind it, from before they were hashed. A job reads them where they are."""

    @model_serializer
    def _as_the_context_names_it(self, info: SerializationInfo[Callable[["File"], Any]]) -> Any:
        return info.context(self)

    @field_validator("path")
    @classmethod
    def _under_the_jobs_inputs(cls, path: Path, info: ValidationInfo[Path | None]) -> Path:
        return info.context / path if info.context else path


@dataclass(frozen=True)
class Work:
    """What a running step has besides its input."""

    out: Path
    checkpoint_dir: Path
    threads: int
    progress: Callable[[float], None]
    ends_the_job: bool = True


StepInput = TypeVar("StepInput", bound=Values)
StepOutput = TypeVar("StepOutput", bound=Values)


@dataclass(frozen=True)
class Needs:
    """Decorates a function `(given: StepInput, work: Work) -> Out`, which makes it a step."""

    isolation: bool = False
    """It runs where the user asked entries to run: in a container, or on Slurm. Other steps run on this machine."""
    gpu: bool = False
    """It can use one, for an entry that asks for it."""
    memory_gb: float = USUAL_MEMORY_GB
    """Unless the user says otherwise, only so many jobs run at a time as the memory holds."""
    labels: bool = False
    """Its input has a field `labels`. A step that does not say so cannot have one."""
    tasks_a_job: int | None = None
    """Fixed where code could carry something from task to task. Otherwise the tasks are shared among the cores."""
    checks_input: bool = False
    """An `InputError` that it raises is its answer, so that all of a cohort's problems can be listed at once."""
    loads: tuple[str, ...] = ()
    """The slow imaging modules that its function imports. One fork server loads them for all such steps."""
    compiled: tuple[str, ...] = ()
    """Modules that compile code when first imported. A fork server loads them, and a container can keep the code."""

    def __call__(self, function: Callable[[StepInput, Work], StepOutput]) -> "Step[StepInput, StepOutput]":
        hints = get_type_hints(function)
        if ("labels" in hints["given"].model_fields) != self.labels:
            raise TypeError(f"the step {function.__name__} must declare whether it is given labels")
        return Step(function, self, hints["given"], hints["return"])


@dataclass(frozen=True)
class Step(Generic[StepInput, StepOutput]):
    function: Callable[[StepInput, Work], StepOutput]
    needs: Needs
    input_type: type[StepInput]
    output_type: type[StepOutput]

    @property
    def address(self) -> str:
        return f"{self.function.__module__}:{self.function.__name__}"

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (self.address,)  # A Slurm node gets its tasks as a pickle.
