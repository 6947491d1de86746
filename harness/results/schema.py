"""The schema of `results.json`: every number of a run or an evaluation, and nothing about any one patient."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from harness.doubts import DoubtCount
from harness.stats.chance import COIN_TOSS

BASELINE = "tumour_size"
"""The entry with which every other row is compared."""
RESULTS_FORMAT = 2


class Record(BaseModel):
    """The base of all that is stored as JSON. A field that an earlier release did not store needs a default."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Auc(Record):
    """An AUC with its 95% interval."""

    auc: float
    ci_low: float
    ci_high: float

    def __str__(self) -> str:
        return f"{self.auc:.3f} ({self.ci_low:.2f}–{self.ci_high:.2f})"


class Rates(Record):
    """The metrics that need a threshold. Each is None where there is no threshold, or its denominator is 0."""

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
    """The threshold of the entry's model for new patients or, if the run made none, a typical one of the folds' models.
    A constant model has none."""
    intervals: dict[str, tuple[float, float]]
    """The 95% interval of each rate, by the rate's name."""
    confusion: dict[str, float] | None
    """The numbers of true and false positive and negative patients: `tp`, `fp`, `fn` and `tn`."""
    at_half: Rates | None
    """The rates at a probability of 0.5. This and the metrics below are None for a score that is no probability."""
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
    """After Holm's correction over all pairs of rows."""
    repeats: int
    """How many repeats both rows have."""
    note: str | None = None
    """Where the difference is not simply one printed AUC minus the other, this says why."""

    def reversed(self) -> "Difference":
        """The same comparison, as `second` minus `first`."""
        names = {"first": self.second, "second": self.first}
        signs = {"difference": -self.difference, "ci_low": -self.ci_high, "ci_high": -self.ci_low}
        return self.model_copy(update=names | signs)


class LeaderboardRow(Record):
    """The fields that every row of the leaderboard has, whether its entry finished or not."""

    name: str
    title: str
    budget: Literal["paper", "quick", "verify"]
    definition: str
    """A digest of the entry's code, the shared code and the entry's settings."""
    shared_code: str = ""
    """A digest of the shared code alone."""
    stale: bool = False
    """Whether the code or the settings have changed since the row was made."""


class UnscoredRow(LeaderboardRow):
    """The row of an entry that failed or was skipped."""

    status: Literal["failed", "skipped"]
    reason: str
    auc: None = None
    ci_low: None = None
    ci_high: None = None
    backend: None = None


class ChosenSettings(Record):
    """The settings that a search chose in one split."""

    settings: dict[str, Any]
    inner_auc: float
    """Their AUC in the inner folds. It is the best of several, and so no estimate of performance."""


class Search(Record):
    """How an entry's `[search]` went."""

    values: dict[str, list[Any]]
    """By setting, the values that were tried."""
    folds: int
    """The number of inner folds."""
    chosen: dict[str, ChosenSettings]
    """By split, in the first repeat."""


class Sweep(Record):
    """Describes the choice of the best among an entry's rows. An entry has a row for each variant and setting."""

    rows: int
    optimism: float
    """How much choosing the best row is likely to have added to its AUC."""


class FinishedRow(LeaderboardRow):
    """How an entry ran, and at what cost. A row of the benchmark's [scores] did not run, and keeps the defaults."""

    status: Literal["ok"] = "ok"
    reason: None = None
    fitted: bool = True
    """False for a row of the benchmark's [scores]."""
    is_probability: bool = True
    citation: str | None = None
    method: str | None = None
    inputs: str = ""
    """What the entry was given, in words."""
    given: list[str] = []
    """The kinds of input, as `needs` names them."""
    radiomics: dict[str, dict[str, Any]] = {}
    """By modality, how its features were extracted."""
    harmonised: bool = False
    images: list[str] = []
    adapted: str | None = None
    """How its inputs differ from the published ones, if they do."""
    reduced: bool = False
    """Whether it ran with quick settings in place of the published ones."""
    flags: dict[str, int] = {}
    """For each remark that the entry made on its predictions, the number of patients who got that remark."""
    counts: dict[str, list[int | float | None]] = {}
    """The numbers that it recorded in each fold of the first repeat."""
    segmentation: dict[str, float | None] | None = None
    refined_lesions: int = 0
    """How many lesions were so small that they were measured on a finer grid."""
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
    """The container image in which it ran, if any."""
    settings: dict[str, Any] = {}
    """The entry's settings, without those that `search` chose."""
    search: Search | None = None
    pretrained: dict[str, str] = {}
    """By name, the repository of each set of pretrained weights."""
    code: str = ""
    """A digest of the entry's code."""
    made_with: str | None = None
    """The version and commit of mvi-zoo that fitted it."""
    versions: dict[str, str] = {}
    """By library, the version that its code used."""


class ScoredRow(Performance, FinishedRow):
    """The row of a finished entry or of a score, with the statistics of its cross-validation."""

    constant_folds: int = 0
    """In how many folds, over all repeats, it gave every patient the same score."""
    constant_model: bool = False
    """Whether its model for new patients gives all of them the same probability."""
    se: float
    repeats: int
    repeat_aucs: list[float]
    fold_aucs: list[float]
    """The folds of the first repeat, then those of the second, and so on."""
    pooled_delong: Auc
    nadeau_bengio: Auc | None
    """This and `pooled_delong` are intervals that reviewers know. Both are too narrow."""
    rank: int
    rank_low: int
    rank_high: int
    """The row's true rank could be anywhere from `rank_low` to `rank_high`."""
    tied_with_best: bool
    versus_size: Difference | None
    """Its AUC minus that of the baseline, tumour size."""
    p_chance: float
    p_chance_holm: float
    """The p-value against chance, after Holm's correction over all versions and settings that have been tried."""
    above_chance: bool
    tried: int = 1
    """How many versions and settings of its entry have been scored on these patients, the earlier ones included."""
    best_of: Sweep | None = None
    """What the row gained by being chosen. It is None unless this is the best row of an entry that has several."""


class CohortHeading(Record):
    """What is shown about a cohort wherever its results are."""

    benchmark: str
    outcome: str
    synthetic: bool
    exclusions: dict[str, int]
    """How many patients were left out, by the reason."""
    doubts: list[DoubtCount] = []


class Validation(Record):
    """The results of finished models on patients that they never saw. The entries are not ranked."""

    patients: int
    positives: int
    entries: list[Performance]
    comparisons: list[Difference]


class SiteResults(Validation):
    """The validation at one external site. It has no entries if all the site's patients are of one class."""

    site: str


class EvaluationCounts(Record):
    """How often the same patients have been used for validation. Each use makes the validation less independent."""

    looks: int = 0
    """How many commands have shown new results on these patients."""
    models_scored: int = 0


class ExternalValidation(EvaluationCounts, Validation):
    """The validation on all external patients together, and at each of their sites."""

    sites: list[SiteResults]


class Results(CohortHeading):
    """What `run` writes."""

    format: int = RESULTS_FORMAT
    mvi_zoo: str
    commit: str | None = None
    seed: int
    accepted: list[str]
    """What the benchmark file declares to be known before surgery, although it does not look so."""
    patients: int
    positives: int
    lesions: int
    folds: int
    target_sensitivity: float | None
    true_risk: Auc | None
    """The AUC of each patient's true risk, which only a simulated cohort has."""
    entries: list[Annotated[ScoredRow | UnscoredRow, Field(discriminator="status")]]
    comparisons: list[Difference]
    external: ExternalValidation | None

    @property
    def smaller_class_size(self) -> int:
        """The number of positive or of negative patients, whichever is lower."""
        return min(self.positives, self.patients - self.positives)

    @property
    def scored_rows(self) -> list[ScoredRow]:
        """The rows that have an AUC, best first."""
        return [row for row in self.entries if isinstance(row, ScoredRow)]


class EvaluatedModel(Performance):
    """A bundle's row in the results of `evaluate`."""

    status: Literal["ok"] = "ok"
    backend: str
    trained_on: dict[str, Any]
    weights_sha256: str
    notes: list[str]
    flags: dict[str, int]
    segmentation: dict[str, float | None] | None


class Evaluation(ExternalValidation, CohortHeading):
    """What `evaluate` writes."""

    format: int = RESULTS_FORMAT
    kind: Literal["external validation"] = "external validation"
    mvi_zoo: str
    commit: str | None = None
    entries: list[EvaluatedModel | Performance]
    """The bundles, and then the benchmark's scores."""

    @property
    def models(self) -> list[EvaluatedModel]:
        """The bundles' rows, without the scores."""
        return [row for row in self.entries if isinstance(row, EvaluatedModel)]
