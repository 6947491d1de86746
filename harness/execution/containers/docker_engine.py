"""Docker's images: finding and building them."""

import io
import json
import tarfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from docker.errors import APIError, ImageNotFound

from harness.errors import InputError
from harness.execution.containers.docker_backend import DockerBackend
from harness.execution.containers.docker_client import ENGINE_ERRORS, TIMEOUT_S, connect, explain_engine_error
from harness.execution.containers.docker_host import DockerHost
from harness.execution.containers.engine import BuildFailed
from harness.execution.containers.inside import CodeFolders
from harness.execution.containers.recipe import Image, ImageRecipe
from harness.execution.interrupts import uninterrupted

REPOSITORY = "mvi-zoo"
CHUNK_BYTES = 1 << 20


class DockerEngine:
    """Finds and builds images for Docker. `engine.Engine` describes its methods."""

    name = "Docker"

    def __init__(self, timeout_s: float) -> None:
        with _engine_errors_explained():
            self.api = connect(timeout_s)
            self.version = self.api.version()["Version"]

    def describe(self) -> str:
        return f"Docker Engine {self.version}"

    def storage(self) -> Path:
        with _engine_errors_explained():
            return Path(self.api.info()["DockerRootDir"])

    def find(self, recipe: ImageRecipe) -> Image | None:
        with _engine_errors_explained():
            try:
                image_id = self.api.inspect_image(f"{REPOSITORY}:{recipe.tag}")["Id"]
            except ImageNotFound:
                return None
            return Image(recipe.tag, image_id, self._library_versions(image_id, recipe.target), recipe.parent)

    def _library_versions(self, image_id: str, environment: str) -> dict[str, str]:
        """Reads the `versions.json` that the build wrote into a Python environment of the image.

        Docker reads files only from a container, so a temporary one is made.
        """
        with self._temporary_container(image_id) as container:
            chunks, _ = self.api.get_archive(container, f"{environment}/versions.json")
            archive_bytes = b"".join(chunks)
        with tarfile.open(fileobj=io.BytesIO(archive_bytes)) as archive:
            file = archive.extractfile("versions.json")
            return json.load(file) if file else {}

    def build(self, recipe: ImageRecipe) -> Iterator[str]:
        build_id = uuid.uuid4().hex  # It labels the Dockerfile's first stage, so that only this build's is removed.
        wheel_paths = sorted(recipe.wheels.glob("*.whl")) if recipe.wheels else []
        wheels = {f"wheels/{path.name}": path for path in wheel_paths}
        self.api.timeout = None  # The engine does not answer for a long time while it receives or deletes gigabytes.
        try:
            for event in self.api.build(
                fileobj=_tar_stream(recipe.files | wheels),
                custom_context=True,
                tag=f"{REPOSITORY}:{recipe.tag}",
                buildargs={"BASE": recipe.base, "TARGET": recipe.target, "BUILD": build_id},
                network_mode="none" if recipe.wheels else None,
                nocache=True,
                rm=True,
                forcerm=True,
                decode=True,
            ):
                if "error" in event:
                    raise BuildFailed(event["error"].strip())
                yield event.get("stream") or event.get("status") or ""
        except ENGINE_ERRORS as error:
            raise BuildFailed(explain_engine_error(error)) from None
        finally:
            with suppress(*ENGINE_ERRORS):  # The first stage is removed, since it is larger than the image.
                self.api.prune_images({"dangling": True, "label": f"mvi-zoo.build={build_id}"})

    def gpu_problem(self, image: Image) -> str | None:
        with _engine_errors_explained():
            host = DockerHost(self.api.info())
            try:
                with self._temporary_container(image.id, **host.gpu_options()) as container:
                    self.api.start(container)
            except APIError as error:
                return f"Docker cannot reach the GPU ({explain_engine_error(error)}); {host.gpu_advice()}"
        return None

    def backend(self, image: Image, code: CodeFolders, memory_gb: float | None) -> DockerBackend:
        return DockerBackend(image, code, memory_gb)

    @contextmanager
    def _temporary_container(self, image_id: str, **host_options: Any) -> Iterator[str]:
        """The id of a container that does nothing, and is removed after the block."""
        self.api.timeout = TIMEOUT_S  # The engine has answered by now; a busy one may take its time.
        config = self.api.create_host_config(network_mode="none", cap_drop=["ALL"], **host_options)
        with uninterrupted():
            container = self.api.create_container(image_id, entrypoint=["true"], host_config=config)["Id"]
            try:
                yield container
            finally:
                self.api.remove_container(container, force=True, v=True)


@contextmanager
def _engine_errors_explained() -> Iterator[None]:
    try:
        yield
    except ENGINE_ERRORS as error:
        raise InputError(explain_engine_error(error)) from None


def _tar_stream(files: Mapping[str, Path]) -> Iterator[bytes]:
    """A tar archive of these files, piece by piece. The SDK would first copy all wheels into a temporary file."""
    for name, path in files.items():
        header = tarfile.TarInfo(name)
        header.size = path.stat().st_size
        yield header.tobuf()
        with path.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                yield chunk
        if padding := -header.size % tarfile.BLOCKSIZE:
            yield bytes(padding)
    yield bytes(2 * tarfile.BLOCKSIZE)  # Two empty blocks end an archive.
