"""The cache of finished tasks: one folder for each. A folder appears only when complete, and is checked before use."""

import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Generic

from pydantic import Field

from harness.errors import InputError
from harness.execution import untrusted
from harness.execution.step import File, Step, StepInput, StepOutput, Values
from harness.files import PRIVATE_FOLDER_MODE, FileContent, digest, file_digest, read_json, write_file

CACHE_FOLDER_NAME = ".mvi-zoo-cache"
RESULT = "result.json"
"""The file in which a job leaves a task's receipt."""
CONTENTS = ".contents.json"
"""The file that lists a folder's files and, for a task, also holds its receipt.

One file holds both, since clusters limit the number of files.
"""
DRAFT_PREFIX = ".draft-"
ITEM_NAME = re.compile(r"[0-9a-f]{32}(\.\w+)?|(\.draft|array)-\w{8}|report\.txt")
"""The names of all that is kept in an area: a digest, a draft, a Slurm array's folder, or the report's log."""
AREAS = ("work", "locks", "logs", "slurm", "code", "compiled", "entries", "pretrained")
"""The store's folders, besides the one that each step has for its tasks."""


class Receipt(Values):
    """What the worker and the backend note about a finished task."""

    output: dict[str, Any] = {}
    problem: str | None = None
    """What a step that checks its input found wrong with it. There is then no output."""
    seconds: float = Field(ge=0, allow_inf_nan=False)
    peak_memory_mb: float = Field(ge=0, allow_inf_nan=False)
    modules: list[str]
    """The modules outside the standard library that the job had loaded when the task ended."""
    backend: str = ""
    image: str | None = None
    slurm_job: str | None = None
    job_seconds: float = 0
    log: str = ""
    """The name of the job's file in the area `logs`."""


@dataclass(eq=False)
class Task(Generic[StepInput, StepOutput]):
    """A step with one input, and the folder that holds its result once it is done."""

    step: Step[StepInput, StepOutput]
    step_input: StepInput = field(repr=False)
    key: str
    """A digest of all that the result depends on."""
    folder: Path
    _contents: dict[str, Any] | None = None

    @property
    def done(self) -> bool:
        """Whether the store has the whole result. Once it has, the folder is not checked again."""
        if self._contents is None:
            self._contents = verified_contents(self.folder)
        return self._contents is not None

    @cached_property
    def receipt(self) -> Receipt:
        """The task's receipt. It can be read only when the task is done."""
        contents = self._contents or read_json(self.folder / CONTENTS)
        return Receipt(**contents["receipt"])

    @cached_property
    def result(self) -> StepOutput:
        return self.step.output_type(**self.receipt.output)

    @property
    def users_files(self) -> list[File]:
        """The files of its input that are the user's own, such as a scan."""
        return [value for _name, value in self.step_input if isinstance(value, File) and value.outside_store]

    def pop_problem(self) -> str | None:
        """Returns the fault that the task found in its input, if any.

        The store then forgets the task, so that the next run tries again: a full disk or a lost drive may be temporary.
        """
        if self.receipt.problem:
            untrusted.remove(self.folder)
        return self.receipt.problem

    def file(self, name: str) -> File:
        """A file that the task writes, for use as another task's input. It need not exist yet."""
        return File(path=self.folder / name, identity=f"{self.key}/{name}")


AnyTask = Task[Any, Any]


@dataclass(frozen=True)
class Store:
    """The cache's folder. Its subfolders are called areas."""

    root: Path

    @classmethod
    def beside(cls, run_folder: Path) -> "Store":
        """The store next to a run's folder, unless MVI_ZOO_CACHE names another place."""
        if chosen_place := os.environ.get("MVI_ZOO_CACHE"):
            return cls(Path(chosen_place).expanduser().absolute() / "mvi-zoo")
        return cls(run_folder.resolve().parent / CACHE_FOLDER_NAME)

    def create(self) -> None:
        try:
            self.root.mkdir(mode=PRIVATE_FOLDER_MODE, parents=True, exist_ok=True)
            if not (self.root / ".gitignore").exists():
                write_file(self.root / ".gitignore", "*\n")
        except OSError as error:
            raise InputError(f"cannot write the cache {self.root}: {error.strerror}; set MVI_ZOO_CACHE") from None

    def area(self, name: str) -> Path:
        """Returns one of the store's subfolders, and makes it if need be."""
        folder = self.root / name
        folder.mkdir(mode=PRIVATE_FOLDER_MODE, exist_ok=True)
        return folder

    def items(self) -> Sequence[Path]:
        """Lists all that the store has kept.

        A path must be a draft or lie in one of the store's areas. A fitting name is not enough, since the user may keep
        other things here.
        """
        candidates = [path for path in self.root.glob("*/*") if ITEM_NAME.fullmatch(path.name)]
        # A task that has lost its list of files still holds patient data, so a step's whole area counts.
        step_areas = {path.parent.name for path in candidates if _is_task_folder(path)}
        areas = step_areas | set(AREAS)
        return sorted(path for path in candidates if path.parent.name in areas or path.name.startswith(DRAFT_PREFIX))

    def task(self, step: Step[StepInput, StepOutput], step_input: StepInput, code: str) -> Task[StepInput, StepOutput]:
        """Makes a task, which may or may not be done. `code` is a digest of the code and libraries that it runs."""
        input_with_file_identities = step_input.model_dump(context=lambda file: file.identity)
        key = digest(step.address, code, input_with_file_identities)
        return Task(step, step_input, key, self.root / step.function.__name__ / key)

    def keep(self, area: str, files: Mapping[str, FileContent]) -> File:
        """Copies `files` into a folder of the store, so that a later edit cannot reach a job. Returns that folder."""
        folder = self.root / area / digest({name: file_digest(content) for name, content in files.items()})
        if not verified_contents(folder):
            with self.publishing(folder) as draft:
                for name, content in files.items():
                    (draft / name).parent.mkdir(parents=True, exist_ok=True)
                    write_file(draft / name, content, private=False)
        return File(path=folder, identity=folder.name)

    def keep_file(self, area: str, path: Path) -> File:
        """Copies one file into the store. The identity of the copy is its SHA-256."""
        folder = self.keep(area, {path.name: path}).path
        _size, _changed_at, sha256 = read_json(folder / CONTENTS)["files"][path.name]
        return File(path=folder / path.name, identity=sha256)

    @contextmanager
    def publishing(self, folder: Path, receipt: Receipt | None = None) -> Iterator[Path]:
        """Yields a draft folder, and renames it to `folder` after the block, unless another run has made that first."""
        draft = Path(tempfile.mkdtemp(dir=self.area(folder.parent.name), prefix=DRAFT_PREFIX))
        try:
            yield draft
            _write_contents(draft, receipt)
            is_damaged = folder.exists() and not verified_contents(folder)
            if is_damaged:
                untrusted.remove(folder)
            draft.rename(folder)
        except OSError:
            if not verified_contents(folder):
                raise
        finally:
            untrusted.remove(draft)


def _is_task_folder(path: Path) -> bool:
    return (path / CONTENTS).exists() or (path / RESULT).exists()


def _write_contents(folder: Path, receipt: Receipt | None) -> None:
    """Lists each file with its size, time of change and SHA-256. A digest of the whole list guards the list itself."""
    files = {}
    for path in folder.rglob("*"):
        name = path.relative_to(folder).as_posix()
        if path.is_file() and name != CONTENTS:
            files[name] = [*size_and_mtime(path), file_digest(path)]
    contents = {"files": files, "receipt": receipt.model_dump() if receipt else None}
    write_file(folder / CONTENTS, json.dumps(contents | {"digest": digest(contents)}))


def verified_contents(folder: Path) -> dict[str, Any] | None:
    """Reads a folder's `CONTENTS`, or returns None unless that list and every file in it are intact.

    Clusters purge old files, and a full disk cuts them short.
    """
    with suppress(OSError, ValueError, LookupError, AttributeError, TypeError):
        contents = read_json(folder / CONTENTS)
        listed_digest = contents.pop("digest")
        if listed_digest != digest(contents):
            return None
        for name, (size, changed_at, sha256) in contents["files"].items():
            path = folder / name
            was_touched = size_and_mtime(path) != (size, changed_at)
            if was_touched and file_digest(path) != sha256:
                return None
        return contents
    return None


def size_and_mtime(path: Path) -> tuple[int, int]:
    """A file's size and time of change, which show cheaply whether it has been touched."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns
