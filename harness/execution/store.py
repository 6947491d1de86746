"""The cache of finished tasks: one folder a task, which appears whole and is checked whenever it is used."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Generic

from pydantic import Field

from harness.errors import InputError
from harness.execution import untrusted
from harness.execution.step import File, In, Out, Step, Values
from harness.files import Content, digest, file_digest, json_text, read_json, write_file

NAME = ".mvi-zoo-cache"
RESULT, CONTENTS = "result.json", ".contents.json"
ITEM_NAME = r"[0-9a-f]{32}(\.\w+)?|(\.draft|array)-\w{8}"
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
class Task(Generic[In, Out]):
    step: Step[In, Out]
    given: In = field(repr=False)
    key: str
    folder: Path
    _was_whole: bool = False

    @property
    def done(self) -> bool:
        self._was_whole = self._was_whole or is_whole(self.folder)
        return self._was_whole

    @cached_property
    def receipt(self) -> Receipt:
        return Receipt(**read_json(self.folder / RESULT))

    @cached_property
    def result(self) -> Out:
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
        named = (path for path in self.root.glob("*/*") if re.fullmatch(ITEM_NAME, path.name))
        return sorted(p for p in named if p.parent.name in AREAS or (p / CONTENTS).exists() or (p / RESULT).exists())

    def task(self, step: Step[In, Out], given: In, code: str) -> Task[In, Out]:
        """`code` stands for the code and libraries that the step runs."""
        key = digest(step.address, code, given.model_dump(context=lambda file: file.identity))
        return Task(step, given, key, self.root / step.function.__name__ / key)

    def keep(self, area: str, files: Mapping[str, Content]) -> File:
        """A folder in the store with a copy of `files`, so that a later edit cannot reach a job."""
        folder = self.root / area / digest({name: file_digest(content) for name, content in files.items()})
        if not is_whole(folder):
            with self.publishing(folder) as draft:
                for name, content in files.items():
                    (draft / name).parent.mkdir(parents=True, exist_ok=True)
                    write_file(draft / name, content, private=False)
        return File(path=folder, identity=folder.name)

    def keep_file(self, area: str, path: Path) -> File:
        """Its identity is the SHA-256 of the copy."""
        copy = self.keep(area, {path.name: path}).path / path.name
        return File(path=copy, identity=read_json(copy.with_name(CONTENTS))[path.name][-1])

    @contextmanager
    def publishing(self, folder: Path) -> Iterator[Path]:
        """Yields a draft that then becomes `folder` in one step, unless another run got there first."""
        draft = Path(tempfile.mkdtemp(dir=self.area(folder.parent.name), prefix=".draft-"))
        try:
            yield draft
            files = {path.relative_to(draft).as_posix(): path for path in draft.rglob("*") if path.is_file()}
            listed = {name: [*stamp(path), file_digest(path)] for name, path in files.items() if name != CONTENTS}
            write_file(draft / CONTENTS, json_text(listed))
            if folder.exists() and not is_whole(folder):
                untrusted.remove(folder)
            draft.rename(folder)
        except OSError:
            if not is_whole(folder):
                raise
        finally:
            untrusted.remove(draft)


def is_whole(folder: Path) -> bool:
    """Clusters purge old files, and a full disk cuts them short. Only a file that has been touched is read again."""
    try:
        listed = ((folder / name, was, sha) for name, (*was, sha) in read_json(folder / CONTENTS).items())
        return all(list(stamp(path)) == was or file_digest(path) == sha for path, was, sha in listed)
    except (OSError, ValueError):
        return False


def stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
