"""The schema of `entry.toml`."""

from collections.abc import Collection, Mapping
from itertools import product
from math import prod
from string import Template
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from harness.config import ImageName, Strict, did_you_mean

ENTRY_NAME = r"^\w[\w. -]*$"
Budget = Literal["paper", "quick"]
RunSize = Literal["paper", "quick", "verify"]
"""`verify` shrinks `quick` further, for the conformance checks alone."""
Need = Literal["images", "mask", "training_mask", "mask_slices", "clinical", "radiomics", "size"]
"""`size` is the benchmark's column of that key or, without one, the mask."""
RadiomicsEngine = Literal["mvi-zoo", "pyradiomics"]
Region = Literal["tumour", "zot", "zot_mm", "rim"]
COSTS = ("time_limit_minutes", "cpu_seconds_per_lesion", "gpu_memory_gb")
MOST_CANDIDATES = 200


class Regions(Strict):
    """The part of `[radiomics]` that a budget or a variant may change."""

    regions: list[Region] = Field(default=["tumour"], min_length=1)


class Radiomics(Regions):
    """The `[radiomics]` table: which features to extract, and from which regions."""

    params: str | dict[Literal["ct", "mr", "pet"], str] | None = None
    """A PyRadiomics parameter file, or one a modality. Without it: the 107 original features."""


class Pretrained(Strict):
    """One file on the Hugging Face hub."""

    repo: str
    file: str = "model.safetensors"
    revision: str | None = None
    only_with: Need | None = None
    """An optional input without which the file is of no use, and is not fetched."""
    fit_only: bool = False
    """Only `fit` reads it, so predicting from saved weights needs no download."""


class Override(Strict):
    """Changes to a manifest. Every key not named here replaces one of its `[settings]`."""

    model_config = ConfigDict(extra="allow")

    needs: list[Need] | None = None
    optional: list[Need] | None = None
    images: list[ImageName] | None = None
    radiomics: Regions | None = None
    pretrained: dict[str, Pretrained | Literal[False]] = {}
    """`false` drops the item of that name."""
    time_limit_minutes: float | None = Field(None, gt=0)
    cpu_seconds_per_lesion: float | None = Field(None, ge=0)
    gpu_memory_gb: float | None = Field(None, gt=0)


class Variant(Override):
    """A `[variants.NAME]` table: another version of the entry, which runs as `entry:NAME`."""

    budget: dict[RunSize, Override] = {}


class Manifest(Strict):
    """A whole `entry.toml`: what the entry needs, and its settings."""

    format: Literal[1] = 1
    title: str
    citation: str | None = None
    """For the methods paragraph of a report."""
    method: str | None = None
    """A few sentences for the manuscript. `$name` stands for the value of that setting."""
    method_with: dict[Need, str] = {}
    """Further sentences, each for an optional input."""
    final_model: bool = False
    """A run also fits it on all development patients, and reports the `final_model` that it records."""
    needs: list[Need]
    optional: list[Need] = []
    """Inputs that the entry takes where the cohort has them."""
    images: list[ImageName] = []
    """As published. Empty means all of the cohort's."""
    training_mask_margin_mm: float = Field(0, ge=0)
    """The masks to learn, and to be scored on, are grown by this much."""
    weights_version: int | None = None
    """A promise that saved weights of this version keep their meaning when the code is edited."""
    gpu: bool = False
    """Give each job a GPU where there is one. Such an entry has one repeat, unless more are asked for."""
    gpu_memory_gb: float = Field(4, gt=0)
    """What one job needs of a GPU. As many jobs share one as its free memory holds."""
    time_limit_minutes: float = Field(240, gt=0)
    """For one job."""
    cpu_seconds_per_lesion: float = Field(0, ge=0)
    """One fit on one core, for each training lesion: the basis of a run's time estimate."""
    radiomics: Radiomics = Radiomics()
    pretrained: dict[str, Pretrained] = {}
    prepare_settings: list[str] | None = None
    """The only settings that `prepare` gets, so that variants share their samples. Default: all."""
    settings: dict[str, Any] = {}
    search: dict[str, list[Any]] = {}
    """The values to try for some settings. Each fold chooses among all their combinations, on its training patients."""
    search_folds: int = Field(5, ge=2, le=20)
    """The inner folds of patients in which it does so."""
    budget: dict[RunSize, Override] = {}
    variants: dict[str, Variant] = {}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        unknown = [key for key in self.prepare_settings or () if key not in self.settings]
        problems = [f"prepare_settings: {key!r} is not in [settings]" for key in unknown]
        for key, values in self.search.items():
            if key not in self.settings:
                problems.append(f"[search] has {key!r}, which is not in [settings]{did_you_mean(key, self.settings)}")
            elif not values or any(isinstance(own, list) != isinstance(self.settings[key], list) for own in values):
                problems.append(f"[search]: {key} needs a list of values that are each like {self.settings[key]!r}")
        if (number := prod(map(len, self.search.values()))) > MOST_CANDIDATES:
            problems.append(f"[search] has {number} combinations, and the limit is {MOST_CANDIDATES}")
        overrides = {f"budget.{name}": override for name, override in self.budget.items()}
        for name, variant in self.variants.items():
            if not name.replace("_", "").replace("-", "").isalnum():
                problems.append(f"the variant name {name!r} may hold only letters, digits, _ and -")
            overrides[f"variants.{name}"] = variant
            overrides |= {f"variants.{name}.budget.{key}": nested for key, nested in variant.budget.items()}
        wanted = {*self.needs, *self.optional}
        wanted.update(*((*(own.needs or ()), *(own.optional or ())) for own in overrides.values()))
        if "mask_slices" in wanted and "training_mask" not in wanted:
            problems.append("mask_slices is for an entry that has training_mask; others can ask for mask")
        if "training_mask" in wanted and wanted & {"mask", "radiomics", "size"}:
            problems.append("training_mask rules out mask, radiomics and size, which reveal the held-out masks")
        problems += [
            f"[{where}] changes {key!r}, which is not in [settings]{did_you_mean(key, self.settings)}"
            for where, override in overrides.items()
            for key in override.model_extra or ()
            if key not in self.settings
        ]
        if problems:
            raise ValueError("; ".join(problems))
        return self

    def described(self, given: Collection[Need]) -> str | None:
        """The method in words, as it ran with these inputs."""
        sentences = [self.method, *(text for need, text in self.method_with.items() if need in given)]
        tried = {key: " or ".join(map(str, values)) for key, values in self.search.items()}
        return Template(" ".join(filter(None, sentences))).safe_substitute(self.settings | tried) or None

    def candidates(self) -> list[dict[str, Any]]:
        """Each combination of the values in `[search]`. Without that table, there is one, which changes nothing."""
        return [dict(zip(self.search, values, strict=True)) for values in product(*self.search.values())]

    @property
    def fits_a_split(self) -> int:
        """Those of the search, and the one that is scored."""
        return 1 + len(self.candidates()) * self.search_folds * bool(self.search)

    def with_settings(self, changes: Mapping[str, Any]) -> Self:
        """A setting that is given a value is no longer searched."""
        search = {key: values for key, values in self.search.items() if key not in changes}
        return self.model_copy(update={"settings": self.settings | dict(changes), "search": search})

    def effective(self) -> dict[str, Any]:
        """The values that can change a result."""
        return self.model_dump(mode="json", exclude={"title", "citation", "method", "method_with", *COSTS})

    def resolve(self, budget: RunSize, variant: str | None = None) -> Self:
        """As it runs: the budget's changes, then each variant's and its budget's. `a+b` is two variants."""
        scales: list[RunSize] = ["quick", "verify"] if budget == "verify" else [budget]
        layers = [self.budget.get(scale) for scale in scales]
        for own in (self.variants[name] for name in (variant.split("+") if variant else ())):
            layers += [own, *(own.budget.get(scale) for scale in scales)]
        resolved = self.model_copy(update={"budget": {}, "variants": {}})
        for layer in filter(None, layers):
            replaced = layer.model_dump(include={"needs", "optional", "images", *COSTS}, exclude_none=True)
            replaced["radiomics"] = resolved.radiomics.model_copy(update=dict(layer.radiomics or {}))
            pretrained = {name: item for name, item in (resolved.pretrained | layer.pretrained).items() if item}
            resolved = resolved.model_copy(update={**replaced, "pretrained": pretrained})
            resolved = resolved.with_settings(layer.model_extra or {})
        return resolved
