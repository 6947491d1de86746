"""The schema of a benchmark file."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomlkit
from pydantic import BeforeValidator, Discriminator, Field, FiniteFloat, Tag, field_validator, model_validator

from harness.cohort.spreadsheet.rows import normalised_text
from harness.config import ImageName, Strict
from harness.contract.manifest import ENTRY_NAME, Budget


def is_count(text: str) -> bool:
    return text.isdecimal() and len(text) < 10 and int(text) > 0


def as_toml(value: str | list[str]) -> str:
    """As it is typed into a benchmark file. Line breaks are escaped, so it is safe in a comment too."""
    return tomlkit.item(value).as_string()


def _as_texts(value: Any) -> list[Any]:
    values = value if isinstance(value, list) else [value]
    return [str(item) if isinstance(item, bool) else item for item in values]


Texts = Annotated[list[str], BeforeValidator(_as_texts)]
Missing = Annotated[
    Annotated[Texts, Tag("list")] | Annotated[dict[str, Texts], Tag("table")],
    Discriminator(lambda value: "table" if isinstance(value, dict) else "list"),
]
WeightedSum = Annotated[
    dict[str, FiniteFloat], BeforeValidator(lambda own: {own: 1} if isinstance(own, str) else own), Field(min_length=1)
]
EVERY_COLUMN = "*"
USUAL_REPEATS, MOST_REPEATS, MOST_SEED = 5, 100, 2**31 - 1


class Label(Strict):
    column: str
    positive: Texts = []
    negative: Texts = []
    exclude: Texts = []


class ValueOrColumn(Strict):
    """One value for all rows, written as it is, or `{ column = "…" }` for one in each row."""

    value: str | None = Field(None, min_length=1)
    column: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_value(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"value": value}

    @model_validator(mode="after")
    def _one_of_both(self) -> Self:
        if (self.value is None) == (self.column is None):
            raise ValueError('give a value, or { column = "…" }')
        return self


class ImageColumns(Strict):
    image: str
    mask: str | None = None
    second_mask: str | None = None
    series: ValueOrColumn | None = None
    phase: ValueOrColumn | None = None
    echo: ValueOrColumn | None = None
    segment: ValueOrColumn | None = None
    """Of its own mask; the benchmark's by default."""

    @field_validator("phase", "echo")
    @classmethod
    def _counts(cls, choice: ValueOrColumn | None) -> ValueOrColumn | None:
        if choice and choice.value and not is_count(choice.value):
            raise ValueError("it is a number, counted from 1")
        return choice

    @model_validator(mode="before")
    @classmethod
    def _from_column_name(cls, value: Any) -> Any:
        return {"image": value} if isinstance(value, str) else value


class Endpoint(Strict):
    time: str
    event: str
    name: str | None = None
    unit: str | None = None
    positive: Texts = []
    """The values of `event` that mean that it happened. Default: 1, yes and the like."""

    @property
    def title(self) -> str:
        return self.name or self.event


class Benchmark(Strict):
    format: Literal[1] = 1
    name: str
    table: str
    sheet: str | None = None
    encoding: str | None = None
    patient: str
    lesion: str | None = None
    site: str | None = None
    mask: str | None = None
    masks: Literal["all", "partial"] = "all"
    second_mask: str | None = None
    perturb_masks: bool = False
    harmonise: Literal["combat"] | None = None
    segment: ValueOrColumn | None = None
    reference: str | None = None
    clinical: Texts = []
    categories: Texts = []
    features: Texts = []
    size: str | None = None
    probabilities: Texts = []
    accept: Texts = []
    missing: Missing = []
    exclude_patients: Texts = []
    outcome: str = "MVI"
    folds: int = Field(5, ge=2, le=100)
    fold_column: str | None = None
    repeats: int | None = Field(None, ge=1, le=MOST_REPEATS)
    seed: int = Field(0, ge=0, le=MOST_SEED)
    target_sensitivity: float | None = Field(None, gt=0, le=1)
    budget: Budget = "paper"
    external_sites: Texts = []
    synthetic: bool = False
    true_risk: str | None = None
    label: Label | None = None
    images: dict[ImageName, ImageColumns] = {}
    scores: dict[str, WeightedSum] = {}
    clinical_sets: dict[str, Annotated[Texts, Field(min_length=1)]] = {}
    survival: Annotated[list[Endpoint], BeforeValidator(lambda own: [own] if isinstance(own, dict) else own)] = []

    @field_validator("name")
    @classmethod
    def _names_a_folder(cls, name: str) -> str:
        if not (name[:1].isalnum() and len(name) <= 80 and all(c.isalnum() or c in " ._-" for c in name)):
            raise ValueError("it names the run's folder: use up to 80 letters, digits, spaces and . _ -")
        return name

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        sharing = [name for name, columns in self.images.items() if not columns.mask]
        problems = []
        if self.mask and not sharing:
            problems.append("`mask` needs an image in [images] that has no mask of its own")
        if self.mask and len(sharing) > 1 and not self.reference:
            problems.append(f"`reference` must name the image the mask was drawn on: {', '.join(sharing)}")
        if self.reference and self.reference not in (sharing if self.mask else self.images):
            problems.append(f"`reference` is {self.reference!r}, which is not an image that uses `mask`")
        if not self.mask and 0 < len(sharing) < len(self.images):
            problems.append(f"no mask for {', '.join(sharing)}: give each its own, or set `mask`")
        if self.masks == "partial" and not self.mask_columns:
            problems.append('`masks = "partial"` needs a column of masks')
        seconds = [own for name in self.images if (own := self.second_mask_of(name))]
        if (seconds or self.second_mask or self.perturb_masks) and not self.has_masks:
            problems.append("`second_mask` and `perturb_masks` need a first mask of every lesion")
        elif (seconds or self.second_mask) and len(seconds) < len(self.images):
            problems.append("set `second_mask` beside each `mask`: above [label], or beside an image's own")
        if seconds and self.perturb_masks:
            problems.append("`perturb_masks` is for a cohort without `second_mask`; remove one of them")
        if set(map(normalised_text, seconds)) & set(map(normalised_text, self.mask_columns)):
            problems.append("`second_mask` names the column of the first mask")
        if self.harmonise and not self.site:
            problems.append("`harmonise` needs a `site` column")
        if len({own.title for own in self.survival}) < len(self.survival):
            problems.append("two endpoints of [[survival]] have the same name; give each its own `name`")
        if self.external_sites and not self.site:
            problems.append("`external_sites` needs a `site` column")
        if self.true_risk and not self.synthetic:
            problems.append("`true_risk` is for synthetic cohorts only")
        unlisted = (name for name in self.categories if name not in self.clinical_columns)
        problems += [f"`categories`: {name!r} is not in `clinical`" for name in unlisted]
        problems += [f"`probabilities`: {n!r} is not in [scores]" for n in self.probabilities if n not in self.scores]
        problems += [
            f"{name!r} names a row of the leaderboard: use up to 60 letters, digits, spaces and . _ -"
            for name in (*self.scores, *self.clinical_sets)
            if len(name) > 60 or not re.fullmatch(ENTRY_NAME, name)
        ]
        problems += [
            f"images.{name}: `segment` is for an image's own `mask`; that of the shared mask goes above [label]"
            for name in sharing
            if self.images[name].segment
        ]
        if problems:
            raise ValueError("; ".join(problems))
        return self

    def repeats_of(self, *, costly: bool = False) -> int:
        """How often the patients are dealt into folds. A `costly` entry repeats only where that is asked for."""
        return 1 if self.fold_column else self.repeats or (1 if costly else USUAL_REPEATS)

    @property
    def clinical_columns(self) -> list[str]:
        """Those of `clinical`, and those that only a clinical set has."""
        others = {normalised_text(name): name for names in self.clinical_sets.values() for name in names}
        return [
            *self.clinical,
            *(name for key, name in others.items() if key not in map(normalised_text, self.clinical)),
        ]

    def clinical_of(self, clinical_set: str | None) -> list[str]:
        wanted = set(map(normalised_text, self.clinical_sets[clinical_set] if clinical_set else self.clinical))
        return sorted({name for name in self.clinical_columns if normalised_text(name) in wanted})

    @property
    def score_columns(self) -> list[str]:
        return list(dict.fromkeys(column for weights in self.scores.values() for column in weights))

    @property
    def missing_codes(self) -> dict[str, list[str]]:
        """By title or pattern of titles."""
        return self.missing if isinstance(self.missing, dict) else {EVERY_COLUMN: self.missing}

    def second_mask_of(self, image: str) -> str | None:
        return self.images[image].second_mask if self.images[image].mask else self.second_mask

    @property
    def survival_columns(self) -> list[str]:
        return [column for own in self.survival for column in (own.time, own.event)]

    def without_second_masks(self) -> Self:
        images = {name: own.model_copy(update={"second_mask": None}) for name, own in self.images.items()}
        return self.model_copy(update={"images": images, "second_mask": None, "perturb_masks": False})

    def table_path(self, folder: Path) -> Path:
        return folder / Path(self.table.replace("\\", "/")).expanduser()

    @property
    def drawn_on(self) -> str | None:
        """The image that the shared mask belongs to."""
        if not self.mask:
            return None
        return self.reference or next(name for name, columns in self.images.items() if not columns.mask)

    @property
    def registered(self) -> list[str]:
        """The images that are aligned to it. One with its own mask stays where it is."""
        return sorted(name for name, own in self.images.items() if self.drawn_on not in (None, name) and not own.mask)

    @property
    def image_names(self) -> list[str]:
        """The reference first, then alphabetical."""
        return sorted(self.images, key=lambda name: (name != (self.drawn_on or self.reference), name))

    @property
    def mask_columns(self) -> list[str]:
        return [column for column in (self.mask, *(columns.mask for columns in self.images.values())) if column]

    @property
    def has_masks(self) -> bool:
        """For every lesion."""
        return bool(self.mask_columns) and self.masks == "all"

    @property
    def choice_columns(self) -> list[str]:
        own = (choice for c in self.images.values() for choice in (c.series, c.phase, c.echo, c.segment))
        return [choice.column for choice in (self.segment, *own) if choice and choice.column]

    @property
    def file_columns(self) -> list[str]:
        seconds = filter(None, map(self.second_mask_of, self.images))
        return [*self.mask_columns, *seconds, *(columns.image for columns in self.images.values())]
