"""The schema of `results.json`: every figure of a run or an evaluation, and nothing about any one patient."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from harness.doubts import DoubtCount
from harness.stats.chance import COIN_TOSS

BASELINE = "tumour_size"
RESULTS_FORMAT = 2
SCORE = "score:"
"""Begins the name of a row that is not fitted."""
LESION_COUNT = f"{SCORE}number_of_lesions"
"""The row that is added wherever patients differ in their number of lesions."""


def entry_of(row: str) -> str:
    """The entry of which a row is a variant or a setting. Each score stands for itself."""
    return row if row.startswith(SCORE) else row.partition(":")[0]


class Record(BaseModel):
    """A field that an earlier release did not store needs a default."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Auc(Record):
    auc: float
    ci_low: float
    ci_high: float

    def __str__(self) -> str:
        return f"{self.auc:.3f} ({self.ci_low:.2f}–{self.ci_high:.2f})"


class Rates(Record):
    """None where there is no threshold, or nothing under the ratio."""

    accuracy: float | None = None
    sensitivity: float | None = None
    specificity: float | None = None
    ppv: float | None = None
    npv: float | None = None
    f1: float | None = None
    balanced_accuracy: float | None = None


class Performance(Rates, Auc):
    """An entry's AUC, with its rates at thresholds that were chosen on other patients."""

    name: str
    chance: float = COIN_TOSS
    """The AUC that noise would have. It is higher where positive patients have more lesions."""
    threshold: float | None
    """That of its model for new patients or, if the run made none, typical of the folds' models. None if constant."""
    intervals: dict[str, tuple[float, float]]
    """Of the rates."""
    confusion: dict[str, float] | None
    at_half: Rates | None
    """At a probability of 0.5. This and `brier` are None for a score that is no probability."""
    brier: float | None


class Difference(Record):
    """The AUC of `first` minus that of `second`."""

    first: str
    second: str
    difference: float
    ci_low: float
    ci_high: float
    se: float
    p: float
    p_holm: float
    repeats: int
    """Those that both have."""
    note: str | None = None
    """Why it is not the one row's AUC minus the other's, where it is not."""

    def reversed(self) -> "Difference":
        names = {"first": self.second, "second": self.first}
        signs = {"difference": -self.difference, "ci_low": -self.ci_high, "ci_high": -self.ci_low}
        return self.model_copy(update=names | signs)


class LeaderboardRow(Record):
    """What every entry's row has."""

    name: str
    title: str
    budget: Literal["paper", "quick", "verify"]
    definition: str
    """A digest of its own code, the shared code and its settings."""
    shared_code: str = ""
    stale: bool = False


class UnscoredRow(LeaderboardRow):
    status: Literal["failed", "skipped"]
    reason: str
    auc: None = None
    ci_low: None = None
    ci_high: None = None
    backend: None = None


class Chosen(Record):
    settings: dict[str, Any]
    inner_auc: float
    """The best of several, and so no estimate of performance."""


class Search(Record):
    """How an entry's `[search]` went."""

    values: dict[str, list[Any]]
    folds: int
    chosen: dict[str, Chosen]
    """By split, in the first repeat."""


class Sweep(Record):
    """For the best of an entry's rows."""

    rows: int
    optimism: float
    """What choosing it is likely to have added to its AUC."""


class Finished(LeaderboardRow):
    """How an entry ran, and at what cost. A score did not run, and keeps the defaults."""

    status: Literal["ok"] = "ok"
    reason: None = None
    fitted: bool = True
    """False for a row of the benchmark's [scores]."""
    is_probability: bool = True
    citation: str | None = None
    method: str | None = None
    inputs: str = ""
    given: list[str] = []
    """The kinds of input, as `needs` names them."""
    radiomics: dict[str, dict[str, Any]] = {}
    """By modality, how its features were extracted."""
    harmonised: bool = False
    images: list[str] = []
    adapted: str | None = None
    reduced: bool = False
    flags: dict[str, int] = {}
    counts: dict[str, list[int | float | None]] = {}
    """The numbers that it recorded in each fold of the first repeat."""
    segmentation: dict[str, float | None] | None = None
    refined_lesions: int = 0
    registration: dict[str, int | float] | None = None
    prepare_seconds_per_patient: float = 0
    train_seconds_per_fold: float = 0
    predict_seconds_per_patient: float = 0
    job_seconds: list[float] = []
    resumed: bool = False
    peak_memory_mb: float = 0
    gpu_memory_mb: float | None = None
    backend: str = ""
    device: str = ""
    processor: str = ""
    threads: str = ""
    image: str | None = None
    settings: dict[str, Any] = {}
    """Without those that were searched."""
    search: Search | None = None
    pretrained: dict[str, str] = {}
    code: str = ""
    made_with: str | None = None
    """The version and commit of mvi-zoo that fitted it."""
    versions: dict[str, str] = {}


class ScoredRow(Performance, Finished):
    """With the statistics of its cross-validation."""

    constant_folds: int = 0
    """Of all its repeats, those in which it gave every patient the same score."""
    constant_model: bool = False
    """Whether its model for new patients gives all of them the same probability."""
    se: float
    repeats: int
    repeat_aucs: list[float]
    fold_aucs: list[float]
    """Of one repeat after another."""
    pooled_delong: Auc
    nadeau_bengio: Auc | None
    rank: int
    rank_low: int
    rank_high: int
    tied_with_best: bool
    versus_size: Difference | None
    p_chance: float
    p_chance_holm: float
    above_chance: bool
    tried: int = 1
    """The versions and settings of its entry that have been scored on these patients, the earlier ones included."""
    best_of: Sweep | None = None


class Heading(Record):
    """What is said of a cohort wherever its numbers stand."""

    benchmark: str
    outcome: str
    synthetic: bool
    exclusions: dict[str, int]
    doubts: list[DoubtCount] = []


class Validation(Record):
    """Frozen models on patients that they never saw. The entries are not ranked."""

    patients: int
    positives: int
    entries: list[Performance]
    comparisons: list[Difference]


class SiteResults(Validation):
    """Without entries where it lacks a class."""

    site: str


class EvaluationCounts(Record):
    """How often some patients have served for validation. Each look makes them a little less external."""

    looks: int = 0
    models_scored: int = 0


class External(EvaluationCounts, Validation):
    sites: list[SiteResults]


class Results(Heading):
    format: int = RESULTS_FORMAT
    mvi_zoo: str
    commit: str | None = None
    seed: int
    accepted: list[str]
    patients: int
    positives: int
    lesions: int
    folds: int
    target_sensitivity: float | None
    true_risk: Auc | None
    entries: list[Annotated[ScoredRow | UnscoredRow, Field(discriminator="status")]]
    comparisons: list[Difference]
    external: External | None

    @property
    def scored(self) -> list[ScoredRow]:
        """Best first."""
        return [row for row in self.entries if isinstance(row, ScoredRow)]


class Evaluated(Performance):
    status: Literal["ok"] = "ok"
    backend: str
    trained_on: dict[str, Any]
    weights_sha256: str
    notes: list[str]
    flags: dict[str, int]
    segmentation: dict[str, float | None] | None


class Evaluation(External, Heading):
    """What `evaluate` writes."""

    format: int = RESULTS_FORMAT
    kind: Literal["external validation"] = "external validation"
    mvi_zoo: str
    commit: str | None = None
    entries: list[Evaluated | Performance]
    """The bundles, and then the benchmark's scores."""

    @property
    def models(self) -> list[Evaluated]:
        return [row for row in self.entries if isinstance(row, Evaluated)]
