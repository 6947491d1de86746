"""A weight bundle on disk: `weights.safetensors`, `config.json`, a model card and, if asked for, the entry's code."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from harness.bundles.config import FORMAT, Config
from harness.entries import row_name
from harness.errors import InputError
from harness.files import FileContent, digest, file_digest, json_text, read_json
from harness.results.output import Output

WEIGHTS, CONFIG, CARD = FILES = ("weights.safetensors", "config.json", "README.md")
OWN_CHECKSUM = "config_checksum"


@dataclass(frozen=True)
class Bundle:
    folder: Path
    config: Config

    @property
    def weights(self) -> Path:
        return self.folder / WEIGHTS

    @property
    def code(self) -> dict[str, Path]:
        return {name: self.folder / name for name in self.config.code}


def load_bundle(folder: Path) -> Bundle:
    config = read_config(folder / CONFIG)
    for name in (WEIGHTS, *config.code):
        if not (folder / name).is_file():
            raise InputError(f"{folder}: the bundle has no {name}")
        if file_digest(folder / name) != config.checksums.get(name):
            raise InputError(f"{folder / name}: damaged, for its checksum is not the one in {CONFIG}; fetch it again")
    return Bundle(folder, config)


def claim_bundle(folder: Path, entry: str, benchmark: str, inputs: Collection[Path] = ()) -> Output:
    """A bundle may follow only an earlier one of the same entry and benchmark."""

    def is_own() -> bool:
        earlier = read_json(folder / CONFIG)
        name = row_name(earlier["entry"], earlier["variant"], earlier.get("clinical_set"), earlier.get("changes", {}))
        return (name, earlier["training"]["benchmark"]) == (entry, benchmark)

    earlier_code = []
    with suppress(InputError):
        earlier_code = read_config(folder / CONFIG).code
    return Output(folder, (*FILES, *earlier_code), is_own, inputs)


def write_bundle(output: Output, config: Config, weights: Path, code: Mapping[str, FileContent]) -> Bundle:
    from harness.bundles.card import model_card  # It brings the statistics, which `predict` does without.

    described: dict[str, FileContent] = {CONFIG: config_text(config), CARD: model_card(config), **code}
    output.write({WEIGHTS: weights, **described}, public=[*described, *[WEIGHTS] * (not config.holds_patient_rows)])
    return Bundle(output.folder, config)


def config_text(config: Config) -> str:
    """With its own checksum: a changed setting would change predictions as surely as changed weights."""
    is_earlier_format = config.format < FORMAT  # It must not gain keys, which its own release would refuse.
    values = config.model_dump(mode="json", exclude_unset=is_earlier_format)
    return json_text(values | {OWN_CHECKSUM: digest(values)})


def read_config(path: Path) -> Config:
    try:
        values: Any = read_json(path)
    except OSError:
        raise InputError(f"{path.parent}: not a weight bundle, for it has no {CONFIG}") from None
    except ValueError as error:
        raise InputError(f"{path}: damaged ({error})") from None
    if not isinstance(values, dict) or not isinstance(values.get("format"), int):
        raise InputError(f"{path}: not the configuration of an mvi-zoo bundle")
    if values["format"] > FORMAT:
        raise InputError(f"{path}: format {values['format']} is newer than this mvi-zoo reads ({FORMAT}); upgrade")
    if values.pop(OWN_CHECKSUM, None) != digest(values):
        raise InputError(f"{path}: damaged or edited, for its checksum does not match; fetch or train it again")
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{path}: {'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()) from None
