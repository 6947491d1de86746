"""How a step is declared. The coordinator imports a step's module, so slow libraries are imported in its function."""

import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar, get_type_hints

from pydantic import BaseModel, ConfigDict, SerializationInfo, ValidationInfo, field_validator, model_serializer

USUAL_MEMORY_GB = 4.0
"""What a job is taken to need, unless its step says otherwise."""


class Values(BaseModel):
    """A step's input or output: JSON values and, in an input, `File`s."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    def is_complete(self, step_input: Any, folder: Path) -> bool:
        """For an output: whether it answers the step's input, and the step left its files in the folder."""
        return True


class File(Values):
    """A file or folder that a step reads. A job is given these, and can see nothing else."""

    path: Path
    identity: str = ""
    """A text that identifies the file's content. A task's key is made from it, and not from the path."""
    outside_store: bool = False
    """Whether it is one of the user's own files, which a job reads where it lies."""
    stamps: tuple[tuple[Path, tuple[int, ...]], ...] = ()
    """Each of the user's files that it consists of, with the size and modification time from before it was hashed."""

    @model_serializer
    def _serialise_with_context(self, info: SerializationInfo[Callable[["File"], Any]]) -> Any:
        """Serialises the file by calling the function that the caller of `model_dump` gave as its `context`."""
        return info.context(self)

    @field_validator("path")
    @classmethod
    def _resolve_in_context(cls, path: Path, info: ValidationInfo[Path | None]) -> Path:
        """Inside a job, the context is the job's folder of inputs, and the path is relative to that."""
        return info.context / path if info.context else path


@dataclass(frozen=True)
class StepContext:
    """What a running step has besides its input."""

    out: Path
    """The folder for the files that it writes."""
    checkpoint_dir: Path
    """A folder that is kept if the job is interrupted, so that the step can resume."""
    threads: int
    progress: Callable[[float], None]
    """Takes the share of the task that is done, from 0 to 1."""
    ends_the_job: bool = True
    """Whether this is the last task of its job."""


StepInput = TypeVar("StepInput", bound=Values)
StepOutput = TypeVar("StepOutput", bound=Values)


@dataclass(frozen=True)
class StepRequirements:
    """What a step needs. As a decorator, it makes a `Step` of a function `(step_input, context) -> output`."""

    isolation: bool = False
    """It runs where the user asked entries to run: in a container, or on Slurm. Other steps run on this machine."""
    gpu: bool = False
    """It can use a GPU, for an entry that asks for one."""
    memory_gb: float = USUAL_MEMORY_GB
    """Unless the user says otherwise, only as many jobs run at a time as the memory holds."""
    labels: bool = False
    """Its input has a field `labels`. A step that does not say so cannot have one."""
    tasks_per_job: int | None = None
    """A fixed number of tasks for each job, for a step whose code could carry state from one task to the next.

    With None, the tasks are shared among the cores.
    """
    checks_input: bool = False
    """An `InputError` that it raises is stored as its result, so that all problems of a cohort are listed at once."""
    loads: tuple[str, ...] = ()
    """The slow imaging modules that its function imports. One fork server loads them for all such steps."""
    compiled: tuple[str, ...] = ()
    """Modules that compile code when first imported. A fork server loads them, and a container can keep the code."""

    def __call__(self, function: Callable[[StepInput, StepContext], StepOutput]) -> "Step[StepInput, StepOutput]":
        type_hints = get_type_hints(function)
        first_parameter = next(iter(inspect.signature(function).parameters))
        input_type = type_hints[first_parameter]
        is_given_labels = "labels" in input_type.model_fields
        if is_given_labels != self.labels:
            raise TypeError(f"the step {function.__name__} must declare whether it is given labels")
        return Step(function, self, input_type, type_hints["return"])


@dataclass(frozen=True)
class Step(Generic[StepInput, StepOutput]):
    """A function that a job can run, with its needs and the types of its input and output."""

    function: Callable[[StepInput, StepContext], StepOutput]
    needs: StepRequirements
    input_type: type[StepInput]
    output_type: type[StepOutput]

    @property
    def address(self) -> str:
        """The text by which another process imports it, such as `harness.steps.fit:fit`."""
        return f"{self.function.__module__}:{self.function.__name__}"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles only the address. A Slurm node gets its tasks as a pickle."""
        return pkgutil.resolve_name, (self.address,)
