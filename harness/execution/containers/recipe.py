"""What goes into an image, and where its parts come from."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from harness.errors import InputError
from harness.files import ROOT, digest, file_digest

# In an installed wheel, the folder containers/ is called mvi_zoo_containers, so that it clashes with no other package.
BUILD_FILES_FOLDER = ROOT / "mvi_zoo_containers" if (ROOT / "mvi_zoo_containers").is_dir() else ROOT / "containers"
# The slim image would not do: PyRadiomics needs a C compiler, and an Apptainer build has no right to install one.
DEFAULT_BASE = "python:3.11.13-bookworm"
SHARED_ENVIRONMENT = "/opt/shared"
"""The image's Python environment for all entries."""
ENTRY_ENVIRONMENT = "/opt/entry"
"""The environment that one entry's layer adds."""
TAG_CHARACTERS = 12


@dataclass(frozen=True)
class Image:
    """A built image: the shared one or, with a `parent`, an entry's layer on top of that."""

    tag: str
    id: str
    """It identifies one build: two builds of the same recipe have different ids."""
    versions: Mapping[str, str]
    """The version of each library that this image adds to its parent."""
    parent: "Image | None" = None

    @property
    def python(self) -> str:
        return f"{ENTRY_ENVIRONMENT if self.parent else SHARED_ENVIRONMENT}/bin/python"

    def libraries(self, imported: Mapping[str, str]) -> dict[str, str]:
        """The image's version of each library in `imported`, and of every library that an entry's layer adds."""
        shared_image = self.parent or self
        shared_versions = {canonicalize_name(name): version for name, version in shared_image.versions.items()}
        # A library's name has several spellings, and must be listed under only one.
        name_and_version = {}
        for name in imported:
            library = canonicalize_name(name)
            if library in shared_versions:
                name_and_version[library] = (name, shared_versions[library])
        if self.parent:
            for name, version in self.versions.items():
                name_and_version[canonicalize_name(name)] = (name, version)
        return dict(sorted(name_and_version.values()))


@dataclass(frozen=True)
class ImageRecipe:
    """What to build an image from. With a `parent`, it is for an entry's layer on top of that image."""

    requirements: Path
    base: str = DEFAULT_BASE
    wheels: Path | None = None
    parent: Image | None = None
    cuda_12: bool = False

    @classmethod
    def shared(cls, base: str | None = None, wheels: Path | None = None) -> "ImageRecipe":
        """The recipe of the image that all entries use. Environment variables supply what is not given."""
        requirements = _path_in_environment("MVI_ZOO_REQUIREMENTS") or BUILD_FILES_FOLDER / "requirements.txt"
        wheels = wheels or _path_in_environment("MVI_ZOO_WHEELS")
        if not requirements.is_file():
            raise InputError(f"{requirements}: no such requirements file (MVI_ZOO_REQUIREMENTS)")
        if wheels and not any(wheels.glob("*.whl")):
            raise InputError(f"{wheels}: not a folder of wheels; see docs/containers.md")
        base = base or os.environ.get("MVI_ZOO_BASE") or DEFAULT_BASE
        return cls(requirements, base, wheels.absolute() if wheels else None)

    def layer(self, requirements: Path, parent: Image) -> "ImageRecipe":
        """The recipe that installs an entry's `requirements` on top of the `parent` image."""
        return ImageRecipe(requirements, parent.id, self.wheels, parent)

    @property
    def target(self) -> str:
        """Where the image has the Python environment that this recipe makes."""
        return ENTRY_ENVIRONMENT if self.parent else SHARED_ENVIRONMENT

    @property
    def files(self) -> dict[str, Path]:
        """The files that the build gets, by their names there."""
        requirements = BUILD_FILES_FOLDER / "requirements-cuda12.txt" if self.cuda_12 else self.requirements
        return {
            "Dockerfile": BUILD_FILES_FOLDER / "Dockerfile",
            "install.py": BUILD_FILES_FOLDER / "install.py",
            "requirements.txt": requirements,
        }

    @property
    def tag(self) -> str:
        """The image's name. It ignores the base, the wheels and CUDA, so that a plain `run` finds any such build."""
        files = replace(self, cuda_12=False).files.values()
        parent_id = self.parent.id if self.parent else None
        content_tag = digest([file_digest(path) for path in files], parent_id)[:TAG_CHARACTERS]
        return f"{self.parent.tag}-{content_tag}" if self.parent else content_tag


def _path_in_environment(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value).expanduser() if value else None
