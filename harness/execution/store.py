"""The cache of finished tasks: one folder a task, which appears whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.files import digest, read_json, write_text

RESULT = "result.json"


@dataclass(frozen=True)
class Input:
    path: Path
    identity: str
    """Stands for the content in a task's key."""
    outside_store: bool = False


@dataclass(frozen=True, eq=False)
class Task:
    step: str
    spec: Mapping[str, Any]
    inputs: Mapping[str, Input] = field(repr=False)
    key: str
    folder: Path

    @property
    def done(self) -> bool:
        return self.folder.exists()

    def result(self) -> dict[str, Any]:
        return read_json(self.folder / RESULT)

    def take_problem(self) -> str | None:
        """The fault the task found in its input. It is not kept: a full disk or a lost drive may pass."""
        problem = self.result().get("problem")
        if problem:
            shutil.rmtree(self.folder, ignore_errors=True)
        return problem

    def output(self, name: str) -> Input:
        return Input(self.folder / name, f"{self.key}/{name}")


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_text(self.root / ".gitignore", "*\n")
        except OSError as error:
            raise InputError(f"cannot write the cache {root}: {error.strerror}; set MVI_ZOO_CACHE") from None

    @classmethod
    def beside(cls, run_folder: Path) -> "Store":
        moved = os.environ.get("MVI_ZOO_CACHE")
        return cls(Path(moved).expanduser() / "mvi-zoo" if moved else run_folder.resolve().parent / ".mvi-zoo-cache")

    def area(self, name: str) -> Path:
        (self.root / name).mkdir(mode=0o700, exist_ok=True)
        return self.root / name

    def task(self, step: str, code: str, spec: Mapping[str, Any], inputs: Mapping[str, Input]) -> Task:
        """`code` stands for the code and libraries that the step runs."""
        key = digest(step, code, spec, {name: item.identity for name, item in inputs.items()})
        return Task(step, spec, inputs, key, self.root / step / key)

    def keep(self, area: str, identity: str, files: Mapping[str, Path]) -> Input:
        """A folder in the store with a copy of `files`, so that a later edit cannot reach a running job."""
        folder = self.root / area / identity
        if not folder.exists():
            with self.publishing(folder) as draft:
                for name, source in files.items():
                    (draft / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(source, draft / name)
        return Input(folder, identity)

    @contextmanager
    def publishing(self, folder: Path) -> Iterator[Path]:
        """Yields a draft that then becomes `folder` in one step, unless another run got there first."""
        draft = Path(tempfile.mkdtemp(dir=self.area(folder.parent.name), prefix=".draft-"))
        try:
            yield draft
            try:
                draft.rename(folder)
            except OSError:
                if not folder.exists():
                    raise
        finally:
            shutil.rmtree(draft, ignore_errors=True)
