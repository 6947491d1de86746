"""Apptainer's images, as folders in the user's cache. Building one needs no privileges.

An image is the base's file system (`root/`) and a Python environment that is mounted into it.
An entry's layer is one more environment.
"""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT, Popen, run

from harness.errors import InputError
from harness.execution.containers import inside
from harness.execution.containers.apptainer_backend import ApptainerBackend, container_command, host_environment
from harness.execution.containers.engine import BuildFailed
from harness.execution.containers.inside import Bind
from harness.execution.containers.recipe import ENTRY_ENVIRONMENT, SHARED_ENVIRONMENT, Image, ImageRecipe
from harness.execution.untrusted import remove
from harness.files import read_json

MOUNT_POINTS = (
    SHARED_ENVIRONMENT,
    ENTRY_ENVIRONMENT,
    inside.CODE,
    inside.COMPILED,
    inside.INPUTS,
    inside.OUTPUTS,
    "/build",
)


class ApptainerEngine:
    """Finds and builds images for Apptainer. `engine.Engine` describes its methods."""

    name = "Apptainer"

    def __init__(self) -> None:
        if not shutil.which("apptainer"):
            raise InputError("Apptainer is not installed: no `apptainer` on PATH (on a cluster, load its module)")

    def describe(self) -> str:
        version = run(["apptainer", "version"], capture_output=True, text=True, check=False)
        return f"Apptainer {version.stdout.strip()}"

    def storage(self) -> Path:
        cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        return Path(cache, "mvi-zoo", "apptainer").absolute()

    def find(self, recipe: ImageRecipe) -> Image | None:
        folder = self.storage() / recipe.tag
        if not folder.is_dir():
            return None
        versions = read_json(folder / "environment" / "versions.json")
        return Image(recipe.tag, (folder / "id").read_text(), versions, recipe.parent)

    def build(self, recipe: ImageRecipe) -> Iterator[str]:
        self.storage().mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=self.storage(), prefix=".draft-"))  # Renamed when it is complete.
        try:
            if recipe.parent:
                root = self.storage() / recipe.parent.tag / "root"
            else:
                root = draft / "root"
                yield from _unpack_base(recipe.base, root)
            yield from self._install(recipe, root, draft)
            (draft / "id").write_text(f"apptainer:{uuid.uuid4().hex}")
            remove(self.storage() / recipe.tag)
            draft.rename(self.storage() / recipe.tag)
        finally:
            remove(draft)

    def gpu_problem(self, image: Image) -> None:
        """Always returns None, since Apptainer's `--nv` needs only the driver to reach a GPU."""

    def backend(self, image: Image, code: inside.CodeFolders, memory_gb: float | None) -> ApptainerBackend:
        root = self.storage() / (image.parent or image).tag / "root"
        return ApptainerBackend(image, root, self._environments(image), code, memory_gb)

    def _install(self, recipe: ImageRecipe, root: Path, draft: Path) -> Iterator[str]:
        """Runs the recipe's install.py in a container, to make `draft/environment`. Yields its output."""
        build_files = draft / "build"
        scratch = draft / "scratch"
        environment = draft / "environment"
        for folder in (build_files, scratch, environment):
            folder.mkdir()
        for name, path in recipe.files.items():
            shutil.copyfile(path, build_files / name)

        binds = [
            Bind(build_files, "/build"),
            Bind(scratch, "/tmp", writable=True),
            Bind(environment, recipe.target, writable=True),
        ]
        options = ["--cwd", "/tmp"]
        if recipe.parent:
            binds += self._environments(recipe.parent)
        if recipe.wheels:
            (build_files / "wheels").mkdir()
            binds.append(Bind(recipe.wheels, "/build/wheels"))
            options += ["--net", "--network", "none"]
        install = ["python3", "/build/install.py", recipe.target]
        yield from _output_of(container_command(root, binds, options, install))
        remove(build_files)
        remove(scratch)

    def _environments(self, image: Image) -> list[Bind]:
        """The shared Python environment and, for an entry's layer, that entry's too."""
        layers = (
            {SHARED_ENVIRONMENT: image.parent, ENTRY_ENVIRONMENT: image}
            if image.parent
            else {SHARED_ENVIRONMENT: image}
        )
        return [Bind(self.storage() / layer.tag / "environment", target) for target, layer in layers.items()]


def _unpack_base(base: str, root: Path) -> Iterator[str]:
    """Makes the folder `root` from the base image. Yields Apptainer's output."""
    yield from _output_of(["apptainer", "build", "--sandbox", "--fix-perms", str(root), _address_of(base)])
    for mount_point in MOUNT_POINTS:
        (root / mount_point.lstrip("/")).mkdir(parents=True, exist_ok=True)


def _address_of(base: str) -> str:
    """Names a base image as `apptainer build` wants it. A bare name is looked up in a registry, as Docker does."""
    if Path(base).exists():
        return str(Path(base).absolute())
    is_address = "://" in base or base.startswith(("docker-archive:", "docker-daemon:"))
    return base if is_address else f"docker://{base}"


def _output_of(command: Sequence[str]) -> Iterator[str]:
    """Runs a command and yields its lines as they come. Raises `BuildFailed` if it fails."""
    with Popen(command, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT, env=host_environment(), errors="replace") as process:
        try:
            yield from process.stdout or ()
        except BaseException:
            process.kill()
            raise
    if process.returncode:
        raise BuildFailed(f"apptainer ended with status {process.returncode}")
