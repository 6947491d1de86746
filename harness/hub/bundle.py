"""A weight bundle on disk: `weights.safetensors`, `config.json` and a model card."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from harness.errors import InputError
from harness.files import digest, file_digest, read_json, write_text
from harness.hub.card import model_card
from harness.hub.config import FORMAT, Config

WEIGHTS, CONFIG, CARD = FILES = ("weights.safetensors", "config.json", "README.md")
OWN_CHECKSUM = "config_checksum"


@dataclass(frozen=True)
class Bundle:
    folder: Path
    config: Config

    @property
    def weights(self) -> Path:
        return self.folder / WEIGHTS


def load_bundle(folder: Path) -> Bundle:
    config = _read_config(folder / CONFIG)
    if not (folder / WEIGHTS).is_file():
        raise InputError(f"{folder}: the bundle has no {WEIGHTS}")
    if file_digest(folder / WEIGHTS) != config.checksums.get(WEIGHTS):
        raise InputError(f"{folder / WEIGHTS}: damaged, for its checksum is not the one in {CONFIG}; fetch it again")
    return Bundle(folder, config)


def check_target(folder: Path, entry: str, benchmark: str) -> None:
    """A bundle replaces only an earlier one of the same entry and cohort."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: --out must be a folder")
    if taken := [name for name in FILES if (folder / name).exists()]:
        try:
            earlier = _read_config(folder / CONFIG)
            if (earlier.name, earlier.training.benchmark) == (entry, benchmark):
                return
        except InputError:
            pass
        raise InputError(f"{folder} already holds another {', '.join(taken)}; choose another --out")


def write_bundle(folder: Path, config: Config, weights: Path) -> Bundle:
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f".{WEIGHTS}"
    shutil.copyfile(weights, draft)
    draft.chmod(0o600 if config.holds_patient_rows else 0o644)
    draft.replace(folder / WEIGHTS)
    write_text(folder / CONFIG, config_text(config), private=False)
    write_text(folder / CARD, model_card(config), private=False)
    return Bundle(folder, config)


def config_text(config: Config) -> str:
    """With its own checksum: a changed setting would change predictions as surely as changed weights."""
    values = config.model_dump(mode="json")
    return json.dumps(values | {OWN_CHECKSUM: digest(values)}, indent=1, ensure_ascii=False) + "\n"


def _read_config(path: Path) -> Config:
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
