"""Reading TOML files strictly, so that a mistyped key is never ignored."""

import difflib
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError

from harness.errors import InputError
from harness.problems import Action, Problem, Remedy

UNREADABLE_TOML = "unreadable TOML file"
WRONG_KEY = "wrong key"

ImageName = Annotated[str, StringConstraints(pattern=r"^(ct|mr|pet)(_[a-z0-9_]+)?$")]


class Strict(BaseModel):
    """A schema that refuses unknown keys, and whose values cannot be changed."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


StrictModel = TypeVar("StrictModel", bound=Strict)


def load_toml(path: Path, model: type[StrictModel]) -> StrictModel:
    """Reads a TOML file into its schema. Raises `InputError` with all that is wrong in it."""

    def unreadable(cause: str | None) -> InputError:
        return InputError(Problem(UNREADABLE_TOML, f"{path}: {cause}", file=path))

    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise unreadable(error.strerror) from None
    except UnicodeDecodeError:
        raise unreadable("a TOML file must be saved as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        hint = " (write a Windows path with / or in 'single quotes')" if "\\" in str(error) else ""
        raise unreadable(f"not valid TOML: {error}{hint}") from None
    return validated(values, model, path)


def validated(values: dict[str, Any], model: type[StrictModel], source: Path | str) -> StrictModel:
    """Checks values against a schema. `source` is their file, or words for where they came from."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        file = source if isinstance(source, Path) else None
        problems = []
        for fault in error.errors():
            key = ".".join(str(part) for part in fault["loc"] if part != "[key]")
            message = f"{source}: {_describe_fault(fault, key, model)}"
            problems.append(Problem(WRONG_KEY, message, file=file, remedies=(Remedy(Action.SET_KEY, key or None),)))
        raise InputError(problems) from None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """The end of a message, such as " (did you mean 'folds'?)". It is empty where no choice is close to the word."""
    choice_by_lower_case = {choice.casefold(): choice for choice in choices}
    close_matches = difflib.get_close_matches(word.casefold(), choice_by_lower_case, n=1)
    if not close_matches:
        return ""
    return f" (did you mean {choice_by_lower_case[close_matches[0]]!r}?)"


def _describe_fault(fault: Mapping[str, Any], key: str, model: type[Strict]) -> str:
    """One of pydantic's errors, in words for somebody who edits a TOML file. `key` is dotted, as in `label.column`."""
    if fault["type"] == "extra_forbidden":
        name_in_table = str(fault["loc"][-1])
        allowed_names = _keys_of_all_tables(model)
        if name_in_table in allowed_names:
            return f"unknown key {key!r} (it belongs in another table; top-level keys go above the first [table])"
        return f"unknown key {key!r}{did_you_mean(name_in_table, allowed_names)}"
    if fault["type"] == "missing":
        return f"the key {key!r} is required"
    if fault["type"] == "string_pattern_mismatch" and "images" in fault["loc"]:
        return f"{key}: an image's name is lower case and starts with ct, mr or pet, as in ct_arterial"
    message = fault["msg"].removeprefix("Value error, ")
    return f"{key}: {message}" if key else message


def _keys_of_all_tables(model: type[Strict]) -> list[str]:
    schema = model.model_json_schema()
    tables = [schema, *schema.get("$defs", {}).values()]
    return [key for table in tables for key in table.get("properties", ())]
