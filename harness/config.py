"""Reading TOML files strictly, so that a mistyped key is never ignored."""

import difflib
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError

from harness.errors import InputError

ImageName = Annotated[str, StringConstraints(pattern=r"^(ct|mr|pet)(_[a-z0-9_]+)?$")]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


StrictModel = TypeVar("StrictModel", bound=Strict)


def load_toml(path: Path, model: type[StrictModel]) -> StrictModel:
    try:
        return validated(tomllib.loads(path.read_text(encoding="utf-8-sig")), model, path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: a TOML file must be saved as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        hint = " (write a Windows path with / or in 'single quotes')" if "\\" in str(error) else ""
        raise InputError(f"{path}: not valid TOML: {error}{hint}") from None


def validated(values: dict[str, Any], model: type[StrictModel], source: Path | str) -> StrictModel:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{source}: {problem}" for problem in _problems(error, model)) from None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    by_folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f" (did you mean {by_folded[close[0]]!r}?)" if close else ""


def _problems(error: ValidationError, model: type[Strict]) -> Iterator[str]:
    schema: dict[str, Any] = model.model_json_schema()
    keys = [key for table in (schema, *schema.get("$defs", {}).values()) for key in table.get("properties", ())]
    for found in error.errors():
        where = ".".join(str(part) for part in found["loc"] if part != "[key]")
        if found["type"] == "extra_forbidden":
            key = str(found["loc"][-1])
            hint = " (it belongs in another table; top-level keys go above the first [table])"
            yield f"unknown key {where!r}{hint if key in keys else did_you_mean(key, keys)}"
        elif found["type"] == "missing":
            yield f"the key {where!r} is required"
        elif found["type"] == "string_pattern_mismatch" and "images" in found["loc"]:
            yield f"{where}: an image's name is lower case and starts with ct, mr or pet, as in ct_arterial"
        else:
            message = found["msg"].removeprefix("Value error, ")
            yield f"{where}: {message}" if where else message
