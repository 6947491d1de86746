"""A weight bundle on disk: `weights.safetensors`, `config.json`, a model card and, if asked for, the entry's code."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from harness.bundles.config import FORMAT, BundleConfig
from harness.entries import row_name
from harness.errors import InputError
from harness.files import FileContent, digest, file_digest, json_text, read_json
from harness.problems import REPLACE_FILE, Problem
from harness.results.output import OutputClaim

NOT_A_BUNDLE = "not a bundle"
DAMAGED_BUNDLE = "damaged bundle"
NEWER_BUNDLE = "bundle of a newer release"

WEIGHTS = "weights.safetensors"
CONFIG = "config.json"
CARD = "README.md"
FILES = (WEIGHTS, CONFIG, CARD)
OWN_CHECKSUM = "config_checksum"
"""The key under which `config.json` holds the checksum of all its other keys."""


@dataclass(frozen=True)
class Bundle:
    """A bundle's folder, with its `config.json` read."""

    folder: Path
    config: BundleConfig

    @property
    def weights(self) -> Path:
        return self.folder / WEIGHTS

    @property
    def code(self) -> dict[str, Path]:
        """The files of the entry's source, by their names in the bundle. Most bundles have none."""
        return {name: self.folder / name for name in self.config.code}


def load_bundle(folder: Path) -> Bundle:
    """Opens a bundle, and checks each of its files against its checksum."""
    config = read_config(folder / CONFIG)
    for name in (WEIGHTS, *config.code):
        file = folder / name
        if not file.is_file():
            raise InputError(_damaged(file, f"{folder}: the bundle has no {name}"))
        if file_digest(file) != config.checksums.get(name):
            message = f"{file}: damaged, for its checksum is not the one in {CONFIG}; fetch it again"
            raise InputError(_damaged(file, message))
    return Bundle(folder, config)


def claim_bundle(folder: Path, entry: str, benchmark: str, inputs: Collection[Path] = ()) -> OutputClaim:
    """Checks that a bundle may be written to `folder`. It may replace only a bundle of the same entry and benchmark."""

    def holds_same_model() -> bool:
        earlier = read_json(folder / CONFIG)
        name = row_name(earlier["entry"], earlier["variant"], earlier.get("clinical_set"), earlier.get("changes", {}))
        return name == entry and earlier["training"]["benchmark"] == benchmark

    try:
        earlier_code = read_config(folder / CONFIG).code
    except InputError:
        earlier_code = []
    return OutputClaim(folder, (*FILES, *earlier_code), holds_same_model, inputs)


def write_bundle(output: OutputClaim, config: BundleConfig, weights: Path, code: Mapping[str, FileContent]) -> Bundle:
    """Writes a bundle's files. Weights that hold patients' rows can be read only by their owner."""
    from harness.bundles.card import model_card  # It imports the statistics, which `predict` does not need.

    texts: dict[str, FileContent] = {CONFIG: config_text(config), CARD: model_card(config), **code}
    public_files = list(texts)
    if not config.holds_patient_rows:
        public_files.append(WEIGHTS)
    output.write({WEIGHTS: weights, **texts}, public=public_files)
    return Bundle(output.folder, config)


def config_text(config: BundleConfig) -> str:
    """The text of `config.json`. It includes its own checksum, since an edited setting would change predictions."""
    # A bundle of an earlier format must not gain keys, since the release that wrote it would refuse them.
    is_earlier_format = config.format < FORMAT
    values = config.model_dump(mode="json", exclude_unset=is_earlier_format)
    return json_text(values | {OWN_CHECKSUM: digest(values)})


def read_config(path: Path) -> BundleConfig:
    """Reads a `config.json` of this or an earlier format. Raises `InputError` if it was edited."""
    values = _read_values(path)
    if values["format"] > FORMAT:
        message = f"{path}: format {values['format']} is newer than this mvi-zoo reads ({FORMAT}); upgrade"
        raise InputError(Problem(NEWER_BUNDLE, message, file=path))
    stored_checksum = values.pop(OWN_CHECKSUM, None)
    if stored_checksum != digest(values):
        message = f"{path}: damaged or edited, for its checksum does not match; fetch or train it again"
        raise InputError(_damaged(path, message))
    try:
        return BundleConfig.model_validate(values)
    except ValidationError as error:
        problems = []
        for fault in error.errors():
            key = ".".join(str(part) for part in fault["loc"])
            problems.append(_damaged(path, f"{path}: {key}: {fault['msg']}"))
        raise InputError(problems) from None


def _read_values(path: Path) -> dict[str, Any]:
    """The file's JSON, which at least states a `format`."""
    try:
        values = read_json(path)
    except OSError:
        message = f"{path.parent}: not a weight bundle, for it has no {CONFIG}"
        raise InputError(Problem(NOT_A_BUNDLE, message, file=path.parent)) from None
    except ValueError as error:
        raise InputError(_damaged(path, f"{path}: damaged ({error})")) from None
    if not isinstance(values, dict) or not isinstance(values.get("format"), int):
        raise InputError(Problem(NOT_A_BUNDLE, f"{path}: not the configuration of an mvi-zoo bundle", file=path))
    return values


def _damaged(file: Path, message: str) -> Problem:
    return Problem(DAMAGED_BUNDLE, message, file=file, remedies=(REPLACE_FILE,))
