"""The schema of a bundle's `config.json`. It is data only."""

from typing import Annotated, Any, Final, Literal

from pydantic import Field, StringConstraints

from harness.config import ImageName, Strict
from harness.contract.manifest import ENTRY_NAME, Budget, Need, Region
from harness.doubts import DoubtCount
from harness.entries import row_name
from harness.results.schema import Auc
from harness.version import cited

FORMAT: Final = 3
"""The version of `config.json` that this release writes. Formats 1 and 2 have fewer keys."""

EntryName = Annotated[str, StringConstraints(pattern=ENTRY_NAME)]
"""An entry's name. It is never a path, so that a bundle cannot choose which code runs."""

CODE_FOLDER = "entry-code/"
"""The bundle's folder for the entry's source. The hyphen keeps an `import` statement from loading it."""
SOURCE_FILE = rf"^{CODE_FOLDER}(\w[\w.-]*/)*(\w[\w.-]*\.(py|toml|yaml|yml|md)|requirements\.txt|LICENSE)$"
"""The pattern for the names that source files may have in a bundle."""

CONSTANT_MODEL_NOTE = "the model gives every patient the same probability, so it has no threshold and gives no class"

Bounds = tuple[float, float]
"""The lowest and the highest value."""


class ColumnRange(Strict):
    """Where a column's numbers lay in the training cohort, so that a new cohort in other units is noticed."""

    possible: Bounds
    """A range that reaches well beyond the column's lowest and highest value."""
    usual: Bounds
    """A range that reaches well beyond the column's quartiles."""


class ModelInputs(Strict):
    """What the model takes, and how its training cohort was read."""

    given: list[Need]
    """The kinds of input that the entry got, such as `clinical` or `mask`."""
    images: list[ImageName]
    adaptation: str | None
    """In words, how its inputs differed from those of the entry's paper."""
    numbers: list[str]
    """The clinical columns that held numbers."""
    categories: dict[str, list[str]]
    """Clinical columns, with the values that enough training patients shared."""
    rare_share: dict[str, float] = {}
    """By column, the share of training patients whose category was too rare to be kept."""
    features: list[str]
    """The table's own feature columns."""
    size: str | None = None
    """The column of sizes."""
    empty: list[str] = Field(default_factory=list)
    """The columns in which no training patient had a value."""
    constant: list[str] = []
    """The columns in which all filled cells had the same value."""
    units: dict[str, str] = {}
    """By column, the unit that its cells named, if they named one."""
    column_ranges: dict[str, ColumnRange] = {}
    scan_ranges: dict[str, dict[str, Bounds]] = {}
    """By image, the range of each measure such as the pixel size."""
    regions: list[Region]
    radiomics_params: dict[str, dict[str, Any]]
    spacing_mm: float = Field(gt=0)
    mask_margin_mm: float = Field(ge=0)
    harmonised: bool = False
    typical: dict[str, dict[str, Any]] | None = None
    """For explanations: the main inputs, with the values of a typical training lesion."""
    titles: dict[str, Any] = {}
    """The keys of the training's benchmark file that say how to read a table of new patients."""

    @property
    def sees_pixels(self) -> bool:
        return "images" in self.given or bool(self.radiomics_params)

    @property
    def needs_mask(self) -> bool:
        return "mask" in self.given or "mask_slices" in self.given or bool(self.radiomics_params)

    @property
    def columns(self) -> list[str]:
        """Every column that the model takes. Stored fingerprints of rows depend on this order."""
        columns = [*self.numbers, *self.categories, *self.features]
        if self.size:
            columns.append(self.size)
        return list(dict.fromkeys(columns))

    @property
    def clinical(self) -> dict[str, list[str] | None]:
        """Each clinical column with its categories, or with None where it held numbers."""
        return {**dict.fromkeys(self.numbers), **self.categories}

    @property
    def informative_columns(self) -> list[str]:
        """The columns that a model can have learned from, since they varied in training."""
        without_information = {*self.empty, *self.constant}
        return [column for column in self.columns if column not in without_information]


class Training(Strict):
    """The cohort that the model was trained on."""

    benchmark: str
    outcome: str
    synthetic: bool
    patients: int
    positives: int
    lesions: int
    doubts: list[DoubtCount] = []


class GridAxis(Strict):
    """A column of measurements, cut into cells of equal width."""

    column: str
    unit: float
    """The finest last digit among the column's training values, such as 0.01 for 3.25."""
    step: float = Field(gt=0)
    """The width of a cell."""
    bits: float = Field(ge=0)
    """Two patients share a cell of this axis with a chance of one in `2**bits`."""


class RoundedRows(Strict):
    """Short hashes of the training rows' cells; see `row_grid.py`."""

    axes: list[GridAxis] = Field(min_length=1)
    hash_bits: int = Field(ge=0, le=32)
    hashes: list[int] = Field(min_length=1)
    """In ascending order."""


class Fingerprints(Strict):
    """One-way fingerprints, by which `evaluate` recognises what the model was trained on."""

    scans: list[str]
    rows: list[str] | None
    """Hashes of the training rows, for a model that sees no image. None where they were withheld from an upload."""
    rows_are_guessable: bool
    """Whether a row has so few possible values that trying them all would reveal it."""
    rounded_rows: RoundedRows | None = None
    """Recognises rows after rounding. For each row that it covers, `rows` has only the beginning of the hash."""


class MadeUpAnswers(Strict):
    """Invented lesions, and the probabilities that the model gave them when it was trained."""

    lesions: int = Field(ge=1, le=10)
    columns: dict[str, list[float | str | None]]
    """Each lesion's value in the columns of the table."""
    radiomics: dict[str, list[float | None]]
    """Each lesion's invented value of the features that would be measured on a real lesion's scans."""
    probabilities: list[float] = []


class CrossValidation(Auc):
    """The figures of a run of the same entry on the training cohort, which the card quotes."""

    folds: int
    repeats: int = 1
    sensitivity: float | None
    specificity: float | None
    """None where the run chose its thresholds by another rule than the bundle."""


class Threshold(Strict):
    """A probability at or above `value` counts as positive. `rule` says in words how it was chosen."""

    value: float = Field(ge=0, le=1)
    rule: str


class BundleConfig(Strict):
    """All that a bundle says about its weights."""

    format: Literal[1, 2, 3]
    entry: EntryName
    variant: Annotated[str, StringConstraints(pattern=r"^[\w+-]+$")] | None
    clinical_set: EntryName | None = None
    changes: dict[str, Any] = {}
    """The settings that were given with `--set`. They are used only in the model's name."""
    searched: list[str] = []
    """The settings that the entry's `[search]` chose."""
    package: str | None = None
    """The package that the entry was installed from."""
    code: list[Annotated[str, StringConstraints(pattern=SOURCE_FILE)]] = []
    """The files of the entry's source, if the bundle has them."""
    title: str
    weights_version: int | None
    """Any code of the entry that states the same version promises to read these weights."""
    entry_code: str
    """The digest of the code that trained them. Without a `weights_version`, only that code may read them."""
    budget: Budget
    seed: int
    settings: dict[str, Any]
    inputs: ModelInputs
    training: Training
    cross_validation: CrossValidation | None
    threshold: Threshold | None = None
    constant: bool = False
    """The model gives every patient the same probability."""
    holds_patient_rows: bool
    versions: dict[str, str]
    commit: str | None = None
    """The commit of the mvi-zoo that trained it, where that was known."""
    checksums: dict[str, str]
    """SHA-256, by file name."""
    cases: Fingerprints
    made_up: MadeUpAnswers | None = None

    @property
    def made_by(self) -> str:
        return cited(self.versions.get("mvi-zoo", "of an unknown version"), self.commit)

    @property
    def name(self) -> str:
        return row_name(self.entry, self.variant, self.clinical_set, self.changes)
