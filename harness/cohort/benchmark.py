"""The schema of a benchmark file."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomlkit
from pydantic import BeforeValidator, Discriminator, Field, FiniteFloat, Tag, field_validator, model_validator

from harness.cohort.spreadsheet.rows import normalised_text
from harness.config import ImageName, Strict
from harness.contract.manifest import ENTRY_NAME, Budget

EVERY_COLUMN = "*"
"""The key under `missing` whose codes count as empty in all columns."""
DEFAULT_REPEATS = 5
MAX_REPEATS = 100
MAX_SEED = 2**31 - 1
MAX_NAME_LENGTH = 80
MAX_ROW_NAME_LENGTH = 60
MAX_DIGITS_OF_A_COUNT = 9


def is_count(text: str) -> bool:
    """Whether the text is a whole number counted from 1, as that of a phase or an echo is."""
    return text.isdecimal() and len(text) <= MAX_DIGITS_OF_A_COUNT and int(text) > 0


def as_toml(value: str | list[str]) -> str:
    """The value as it is typed into a benchmark file. Line breaks are escaped, so it is safe in a comment too."""
    return tomlkit.item(value).as_string()


def _as_texts(value: Any) -> list[Any]:
    """Turns a single value into a list of one, and TOML's `true` and `false` into texts."""
    values = value if isinstance(value, list) else [value]
    return [str(item) if isinstance(item, bool) else item for item in values]


def _as_weights(value: Any) -> Any:
    """Turns a bare column title into that column with a weight of 1."""
    return {value: 1} if isinstance(value, str) else value


def _as_list_of_tables(value: Any) -> Any:
    """Turns a single `[survival]` table into a list of one, as `[[survival]]` gives."""
    return [value] if isinstance(value, dict) else value


Texts = Annotated[list[str], BeforeValidator(_as_texts)]
MissingCodes = Annotated[
    Annotated[Texts, Tag("list")] | Annotated[dict[str, Texts], Tag("table")],
    Discriminator(lambda value: "table" if isinstance(value, dict) else "list"),
]
"""The texts that count as an empty cell: one list for all columns, or a list for each title or pattern of titles."""
WeightedSum = Annotated[dict[str, FiniteFloat], BeforeValidator(_as_weights), Field(min_length=1)]
"""By column, its weight in a score."""


class Label(Strict):
    """The label's column, and what its values mean."""

    column: str
    positive: Texts = []
    """Default: 1, yes and true."""
    negative: Texts = []
    """Default: 0, no and false."""
    exclude: Texts = []
    """The values whose patients are left out."""


class ValueOrColumn(Strict):
    """One value for all rows, written as it is, or `{ column = "…" }` for one in each row."""

    value: str | None = Field(None, min_length=1)
    column: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_value(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"value": value}

    @model_validator(mode="after")
    def _check_that_one_is_given(self) -> Self:
        if (self.value is None) == (self.column is None):
            raise ValueError('give a value, or { column = "…" }')
        return self


class ImageColumns(Strict):
    """The columns with the files of one image, and which volume is meant where a file or folder holds several."""

    image: str
    mask: str | None = None
    """A mask of its own, in place of the benchmark's shared one."""
    second_mask: str | None = None
    series: ValueOrColumn | None = None
    phase: ValueOrColumn | None = None
    echo: ValueOrColumn | None = None
    segment: ValueOrColumn | None = None
    """Which structure in its own mask is the lesion. Default: the benchmark's `segment`."""

    @field_validator("phase", "echo")
    @classmethod
    def _check_count(cls, choice: ValueOrColumn | None) -> ValueOrColumn | None:
        if choice and choice.value and not is_count(choice.value):
            raise ValueError("it is a number, counted from 1")
        return choice

    @model_validator(mode="before")
    @classmethod
    def _from_column_name(cls, value: Any) -> Any:
        return {"image": value} if isinstance(value, str) else value


class Endpoint(Strict):
    """The two columns of one kind of survival, such as the time to recurrence and whether it came."""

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
    """A benchmark file: where a cohort's table is, what its columns are for, and how methods are evaluated on it."""

    format: Literal[1] = 1
    name: str
    table: str
    sheet: str | None = None
    encoding: str | None = None
    patient: str
    lesion: str | None = None
    site: str | None = None
    mask: str | None = None
    """The column of the shared mask. Every image without a mask of its own uses it."""
    masks: Literal["all", "partial"] = "all"
    """With "partial", a lesion without a mask stays in the cohort."""
    second_mask: str | None = None
    perturb_masks: bool = False
    """Whether second masks are made by perturbing the first, where there is no second reader."""
    harmonise: Literal["combat"] | None = None
    segment: ValueOrColumn | None = None
    """Which structure is the lesion, where a mask holds several."""
    reference: str | None = None
    """The name of the image that the shared mask was drawn on."""
    clinical: Texts = []
    categories: Texts = []
    """The clinical columns that are categories even if they hold numbers."""
    features: Texts = []
    """Titles, or patterns of titles such as `original_*`."""
    size: str | None = None
    probabilities: Texts = []
    """The names of the scores that are probabilities."""
    accept: Texts = []
    """The doubts that the file's author has found harmless."""
    missing: MissingCodes = []
    exclude_patients: Texts = []
    outcome: str = "MVI"
    folds: int = Field(5, ge=2, le=100)
    fold_column: str | None = None
    """The column that gives each patient's fold, in place of random folds."""
    repeats: int | None = Field(None, ge=1, le=MAX_REPEATS)
    seed: int = Field(0, ge=0, le=MAX_SEED)
    target_sensitivity: float | None = Field(None, gt=0, le=1)
    budget: Budget = "paper"
    external_sites: Texts = []
    synthetic: bool = False
    true_risk: str | None = None
    """In a synthetic cohort, the column of the probability from which each label was drawn."""
    label: Label | None = None
    images: dict[ImageName, ImageColumns] = {}
    scores: dict[str, WeightedSum] = {}
    clinical_sets: dict[str, Annotated[Texts, Field(min_length=1)]] = {}
    survival: Annotated[list[Endpoint], BeforeValidator(_as_list_of_tables)] = []

    @field_validator("name")
    @classmethod
    def _check_folder_name(cls, name: str) -> str:
        has_safe_characters = all(character.isalnum() or character in " ._-" for character in name)
        if not (name[:1].isalnum() and has_safe_characters and len(name) <= MAX_NAME_LENGTH):
            raise ValueError(
                f"it names the run's folder: use up to {MAX_NAME_LENGTH} letters, digits, spaces and . _ -"
            )
        return name

    @model_validator(mode="after")
    def _check_that_keys_agree(self) -> Self:
        conflicts = [
            *_mask_conflicts(self),
            *_second_mask_conflicts(self),
            *_cohort_conflicts(self),
            *_name_conflicts(self),
        ]
        if conflicts:
            raise ValueError("; ".join(conflicts))
        return self

    def table_path(self, folder: Path) -> Path:
        """The table's path, given the folder of the benchmark file."""
        return folder / Path(self.table.replace("\\", "/")).expanduser()

    def repeats_of(self, *, costly: bool = False) -> int:
        """How often the cross-validation is repeated. For a `costly` entry it runs once, unless `repeats` is set."""
        if self.fold_column:
            return 1
        if self.repeats:
            return self.repeats
        return 1 if costly else DEFAULT_REPEATS

    @property
    def clinical_columns(self) -> list[str]:
        """The columns of `clinical`, and then those that only a clinical set has."""
        listed = set(map(normalised_text, self.clinical))
        in_sets = {normalised_text(name): name for names in self.clinical_sets.values() for name in names}
        only_in_sets = [name for normalised, name in in_sets.items() if normalised not in listed]
        return [*self.clinical, *only_in_sets]

    def clinical_columns_of(self, clinical_set: str | None) -> list[str]:
        """The sorted columns of a clinical set or, given None, of `clinical`, spelt as in `clinical_columns`."""
        names = self.clinical_sets[clinical_set] if clinical_set else self.clinical
        wanted = set(map(normalised_text, names))
        return sorted({name for name in self.clinical_columns if normalised_text(name) in wanted})

    @property
    def score_columns(self) -> list[str]:
        """Each column that is part of a score, once."""
        return list(dict.fromkeys(column for weights in self.scores.values() for column in weights))

    @property
    def survival_columns(self) -> list[str]:
        return [column for endpoint in self.survival for column in (endpoint.time, endpoint.event)]

    @property
    def missing_codes(self) -> dict[str, list[str]]:
        """The texts that count as an empty cell, by title or pattern of titles."""
        return self.missing if isinstance(self.missing, dict) else {EVERY_COLUMN: self.missing}

    @property
    def image_names(self) -> list[str]:
        """The reference image first, then the others in alphabetical order."""
        reference = self.shared_mask_image or self.reference
        return sorted(self.images, key=lambda name: (name != reference, name))

    @property
    def images_without_own_mask(self) -> list[str]:
        return [name for name, columns in self.images.items() if not columns.mask]

    @property
    def shared_mask_image(self) -> str | None:
        """The image that the shared mask was drawn on. None if there is no shared mask."""
        if not self.mask:
            return None
        return self.reference or self.images_without_own_mask[0]

    @property
    def registered_images(self) -> list[str]:
        """The images that are aligned to the image of the shared mask. One with its own mask stays where it is."""
        if self.shared_mask_image is None:
            return []
        return sorted(name for name in self.images_without_own_mask if name != self.shared_mask_image)

    @property
    def mask_columns(self) -> list[str]:
        """The column of the shared mask, and those of the images' own masks."""
        own_masks = [columns.mask for columns in self.images.values()]
        return [column for column in (self.mask, *own_masks) if column]

    @property
    def has_masks(self) -> bool:
        """Whether every lesion has its masks."""
        return bool(self.mask_columns) and self.masks == "all"

    def second_mask_of(self, image: str) -> str | None:
        """The column of the second reader's mask that goes with this image's first mask."""
        columns = self.images[image]
        return columns.second_mask if columns.mask else self.second_mask

    @property
    def second_mask_columns(self) -> list[str]:
        """The column of the second mask, once for each image that has one."""
        return [column for column in map(self.second_mask_of, self.images) if column]

    def without_second_masks(self) -> Self:
        images = {name: columns.model_copy(update={"second_mask": None}) for name, columns in self.images.items()}
        return self.model_copy(update={"images": images, "second_mask": None, "perturb_masks": False})

    @property
    def choice_columns(self) -> list[str]:
        """The columns that say, for each row, which series, phase, echo or segment of a file is meant."""
        choices = [self.segment]
        for columns in self.images.values():
            choices += [columns.series, columns.phase, columns.echo, columns.segment]
        return [choice.column for choice in choices if choice and choice.column]

    @property
    def file_columns(self) -> list[str]:
        """The columns that hold the paths of masks and images."""
        image_columns = [columns.image for columns in self.images.values()]
        return [*self.mask_columns, *self.second_mask_columns, *image_columns]


def _mask_conflicts(benchmark: Benchmark) -> Iterator[str]:
    """The contradictions among `mask`, `masks`, `reference` and the images' own masks."""
    sharing = benchmark.images_without_own_mask
    if benchmark.mask and not sharing:
        yield "`mask` needs an image in [images] that has no mask of its own"
    if benchmark.mask and len(sharing) > 1 and not benchmark.reference:
        yield f"`reference` must name the image the mask was drawn on: {', '.join(sharing)}"
    possible_references = sharing if benchmark.mask else list(benchmark.images)
    if benchmark.reference and benchmark.reference not in possible_references:
        yield f"`reference` is {benchmark.reference!r}, which is not an image that uses `mask`"
    if not benchmark.mask and 0 < len(sharing) < len(benchmark.images):
        yield f"no mask for {', '.join(sharing)}: give each its own, or set `mask`"
    if benchmark.masks == "partial" and not benchmark.mask_columns:
        yield '`masks = "partial"` needs a column of masks'


def _second_mask_conflicts(benchmark: Benchmark) -> Iterator[str]:
    """The contradictions among `second_mask`, `perturb_masks` and the first masks."""
    second_columns = benchmark.second_mask_columns
    names_second_masks = second_columns or benchmark.second_mask
    if (names_second_masks or benchmark.perturb_masks) and not benchmark.has_masks:
        yield "`second_mask` and `perturb_masks` need a first mask of every lesion"
    elif names_second_masks and len(second_columns) < len(benchmark.images):
        yield "set `second_mask` beside each `mask`: above [label], or beside an image's own"
    if second_columns and benchmark.perturb_masks:
        yield "`perturb_masks` is for a cohort without `second_mask`; remove one of them"
    if set(map(normalised_text, second_columns)) & set(map(normalised_text, benchmark.mask_columns)):
        yield "`second_mask` names the column of the first mask"


def _cohort_conflicts(benchmark: Benchmark) -> Iterator[str]:
    """Messages for keys that lack the site or the synthetic cohort that they need, and for endpoints of equal name."""
    if benchmark.harmonise and not benchmark.site:
        yield "`harmonise` needs a `site` column"
    if len({endpoint.title for endpoint in benchmark.survival}) < len(benchmark.survival):
        yield "two endpoints of [[survival]] have the same name; give each its own `name`"
    if benchmark.external_sites and not benchmark.site:
        yield "`external_sites` needs a `site` column"
    if benchmark.true_risk and not benchmark.synthetic:
        yield "`true_risk` is for synthetic cohorts only"


def _name_conflicts(benchmark: Benchmark) -> Iterator[str]:
    """Names that refer to nothing or cannot name a row, and a `segment` that stands in the wrong place."""
    for name in benchmark.categories:
        if name not in benchmark.clinical_columns:
            yield f"`categories`: {name!r} is not in `clinical`"
    for name in benchmark.probabilities:
        if name not in benchmark.scores:
            yield f"`probabilities`: {name!r} is not in [scores]"
    for name in (*benchmark.scores, *benchmark.clinical_sets):
        if len(name) > MAX_ROW_NAME_LENGTH or not re.fullmatch(ENTRY_NAME, name):
            allowed = f"up to {MAX_ROW_NAME_LENGTH} letters, digits, spaces and . _ -"
            yield f"{name!r} names a row of the leaderboard: use {allowed}"
    for name in benchmark.images_without_own_mask:
        if benchmark.images[name].segment:
            yield f"images.{name}: `segment` is for an image's own `mask`; that of the shared mask goes above [label]"
