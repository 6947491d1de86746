"""The cache of finished tasks: one folder a task, which appears whole and is checked whenever it is used."""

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
from harness.files import FileContent, digest, file_digest, read_json, write_file

NAME = ".mvi-zoo-cache"
RESULT = "result.json"
"""What a job says of a task."""
CONTENTS = ".contents.json"
"""The list of a folder's files and, for a task, its receipt. They share a file, since clusters count files."""
ITEM_NAME = r"[0-9a-f]{32}(\.\w+)?|(\.draft|array)-\w{8}|report\.txt"
AREAS = ("work", "locks", "logs", "slurm", "code", "compiled", "entries", "pretrained")


class Receipt(Values):
    """What the worker and the backend note about a finished task."""

    output: dict[str, Any] = {}
    problem: str | None = None
    seconds: float = Field(ge=0, allow_inf_nan=False)
    peak_memory_mb: float = Field(ge=0, allow_inf_nan=False)
    modules: list[str]
    """Those outside the standard library that the job had loaded by then."""
    backend: str = ""
    image: str | None = None
    slurm_job: str | None = None
    job_seconds: float = 0
    log: str = ""


@dataclass(eq=False)
class Task(Generic[StepInput, StepOutput]):
    step: Step[StepInput, StepOutput]
    given: StepInput = field(repr=False)
    key: str
    folder: Path
    _contents: dict[str, Any] | None = None

    @property
    def done(self) -> bool:
        self._contents = self._contents or whole_contents(self.folder)
        return self._contents is not None

    @cached_property
    def receipt(self) -> Receipt:
        return Receipt(**(self._contents or read_json(self.folder / CONTENTS))["receipt"])

    @cached_property
    def result(self) -> StepOutput:
        return self.step.output_type(**self.receipt.output)

    @property
    def users_files(self) -> list[File]:
        return [file for _, file in self.given if isinstance(file, File) and file.outside_store]

    def take_problem(self) -> str | None:
        """The fault that the task found in its input. The store forgets it: a full disk or a lost drive may pass."""
        if self.receipt.problem:
            untrusted.remove(self.folder)
        return self.receipt.problem

    def file(self, name: str) -> File:
        """One that it writes, as another task's input. It need not exist yet."""
        return File(path=self.folder / name, identity=f"{self.key}/{name}")


@dataclass(frozen=True)
class Store:
    root: Path

    @classmethod
    def beside(cls, run_folder: Path) -> "Store":
        moved = os.environ.get("MVI_ZOO_CACHE")
        return cls(Path(moved).expanduser().absolute() / "mvi-zoo" if moved else run_folder.resolve().parent / NAME)

    def create(self) -> None:
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not (self.root / ".gitignore").exists():
                write_file(self.root / ".gitignore", "*\n")
        except OSError as error:
            raise InputError(f"cannot write the cache {self.root}: {error.strerror}; set MVI_ZOO_CACHE") from None

    def area(self, name: str) -> Path:
        (self.root / name).mkdir(mode=0o700, exist_ok=True)
        return self.root / name

    def items(self) -> Sequence[Path]:
        """All that it has kept. It takes more than a name to know one, in case the user keeps other things here."""
        named = [path for path in self.root.glob("*/*") if re.fullmatch(ITEM_NAME, path.name)]
        # A task that has lost its list of files still holds patient data, so a step's whole area counts.
        areas = {path.parent.name for path in named if (path / CONTENTS).exists() or (path / RESULT).exists()}
        areas.update(AREAS)
        return sorted(path for path in named if path.parent.name in areas or path.name.startswith(".draft-"))

    def task(self, step: Step[StepInput, StepOutput], given: StepInput, code: str) -> Task[StepInput, StepOutput]:
        """`code` stands for the code and libraries that the step runs."""
        key = digest(step.address, code, given.model_dump(context=lambda file: file.identity))
        return Task(step, given, key, self.root / step.function.__name__ / key)

    def keep(self, area: str, files: Mapping[str, FileContent]) -> File:
        """A folder in the store with a copy of `files`, so that a later edit cannot reach a job."""
        folder = self.root / area / digest({name: file_digest(content) for name, content in files.items()})
        if not whole_contents(folder):
            with self.publishing(folder) as draft:
                for name, content in files.items():
                    (draft / name).parent.mkdir(parents=True, exist_ok=True)
                    write_file(draft / name, content, private=False)
        return File(path=folder, identity=folder.name)

    def keep_file(self, area: str, path: Path) -> File:
        """Its identity is the SHA-256 of the copy."""
        copy = self.keep(area, {path.name: path}).path / path.name
        return File(path=copy, identity=read_json(copy.with_name(CONTENTS))["files"][path.name][-1])

    @contextmanager
    def publishing(self, folder: Path, receipt: Receipt | None = None) -> Iterator[Path]:
        """Yields a draft that then becomes `folder` in one step, unless another run got there first."""
        draft = Path(tempfile.mkdtemp(dir=self.area(folder.parent.name), prefix=".draft-"))
        try:
            yield draft
            files = {path.relative_to(draft).as_posix(): path for path in draft.rglob("*") if path.is_file()}
            listed = {name: [*stamp(path), file_digest(path)] for name, path in files.items() if name != CONTENTS}
            contents = {"files": listed, "receipt": receipt and receipt.model_dump()}
            write_file(draft / CONTENTS, json.dumps(contents | {"digest": digest(contents)}))
            if folder.exists() and not whole_contents(folder):
                untrusted.remove(folder)
            draft.rename(folder)
        except OSError:
            if not whole_contents(folder):
                raise
        finally:
            untrusted.remove(draft)


def whole_contents(folder: Path) -> dict[str, Any] | None:
    """None unless all is there: clusters purge old files, and a full disk cuts them short."""
    with suppress(OSError, ValueError, LookupError, AttributeError, TypeError):
        contents = read_json(folder / CONTENTS)
        listed = ((folder / name, was, sha) for name, (*was, sha) in contents["files"].items())
        is_intact = contents.pop("digest") == digest(contents)
        # Only a file that has been touched is read again.
        if is_intact and all(list(stamp(path)) == was or file_digest(path) == sha for path, was, sha in listed):
            return contents
    return None


def stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
