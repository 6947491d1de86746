"""The schema of `results.json`: every figure of a run or an evaluation, and nothing about any one patient."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from harness.doubts import DoubtCount

BASELINE = "tumour_size"
ALPHA = 0.05


class Record(BaseModel):
    """A field with a default is one that an earlier release did not store."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Auc(Record):
    auc: float
    ci_low: float
    ci_high: float

    def __str__(self) -> str:
        return f"{self.auc:.3f} ({self.ci_low:.2f}–{self.ci_high:.2f})"


class Performance(Auc):
    """An entry's AUC, with its metrics at a probability of 0.5."""

    name: str
    accuracy: float
    sensitivity: float
    specificity: float
    ppv: float | None
    npv: float | None
    f1: float
    balanced_accuracy: float
    brier: float


class Difference(Record):
    """The AUC of `first` minus that of `second`."""

    first: str
    second: str
    difference: float
    ci_low: float
    ci_high: float
    p: float
    p_holm: float

    def reversed(self) -> "Difference":
        names = {"first": self.second, "second": self.first}
        signs = {"difference": -self.difference, "ci_low": -self.ci_high, "ci_high": -self.ci_low}
        return self.model_copy(update=names | signs)


class Row(Record):
    """What every entry's row has."""

    name: str
    title: str
    budget: Literal["paper", "quick", "verify"]
    definition: str
    """A digest of its own code, the shared code and its settings."""
    shared_code: str = ""
    stale: bool = False


class Unscored(Row):
    status: Literal["failed", "skipped"]
    reason: str
    auc: None = None
    ci_low: None = None
    ci_high: None = None
    backend: None = None


class Finished(Row):
    """How an entry ran, and at what cost."""

    status: Literal["ok"] = "ok"
    reason: None = None
    citation: str | None
    inputs: str = ""
    images: list[str]
    adapted: str | None
    reduced: bool
    flags: dict[str, int]
    counts: dict[str, list[int | float | None]]
    """The numbers that it recorded in each fold."""
    segmentation: dict[str, float | None] | None
    refined_lesions: int
    registration: dict[str, int | float] | None
    prepare_seconds_per_patient: float
    train_seconds_per_fold: float
    predict_seconds_per_patient: float
    job_seconds: list[float]
    resumed: bool
    peak_memory_mb: float
    backend: str
    device: str
    processor: str
    threads: str
    image: str | None
    settings: dict[str, Any]
    pretrained: dict[str, str]
    code: str
    versions: dict[str, str]


class Scored(Performance, Finished):
    """With the statistics of its cross-validation."""

    se: float
    fold_aucs: list[float]
    pooled_delong: Auc
    nadeau_bengio: Auc | None
    rank: int
    tied_with_best: bool
    versus_size: Difference | None
    p_chance: float
    p_chance_holm: float
    above_chance: bool


class Heading(Record):
    """What is said of a cohort wherever its numbers stand."""

    benchmark: str
    outcome: str
    synthetic: bool
    exclusions: dict[str, int]
    doubts: list[DoubtCount] = []


class External(Record):
    """Frozen models on patients that they never saw."""

    patients: int
    positives: int
    entries: list[Performance]


class Results(Heading):
    format: Literal[1] = 1
    mvi_zoo: str
    seed: int
    accepted: list[str]
    patients: int
    positives: int
    lesions: int
    folds: int
    true_risk: Auc | None
    entries: list[Annotated[Scored | Unscored, Field(discriminator="status")]]
    comparisons: list[Difference]
    external: External | None

    @property
    def scored(self) -> list[Scored]:
        """Best first."""
        return [row for row in self.entries if isinstance(row, Scored)]


class Evaluated(Performance):
    status: Literal["ok"] = "ok"
    backend: str
    trained_on: dict[str, Any]
    weights_sha256: str
    notes: list[str]
    flags: dict[str, int]
    segmentation: dict[str, float | None] | None


class Evaluation(Heading):
    """What `evaluate` writes."""

    format: Literal[1] = 1
    kind: Literal["external validation"]
    patients: int
    positives: int
    entries: tuple[Evaluated]
