"""The schema of `entry.toml`."""

from collections.abc import Collection, Iterator, Mapping
from itertools import product
from math import prod
from string import Template
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from harness.config import ImageName, Strict, did_you_mean

ENTRY_NAME = r"^\w[\w. -]*$"
Budget = Literal["paper", "quick"]
RunSize = Literal["paper", "quick", "verify"]
"""A budget, or `verify`, which shrinks `quick` further and is used only by the `verify` command."""
Need = Literal["images", "mask", "training_mask", "mask_slices", "clinical", "radiomics", "size"]
"""An input that an entry can ask for. `size` is the benchmark's `size` column or, if there is none, the mask."""
RadiomicsEngine = Literal["mvi-zoo", "pyradiomics"]
Region = Literal["tumour", "zot", "zot_mm", "rim"]
"""Where radiomics are measured. `zot` is the zone of transition, on both sides of the tumour's border."""
COSTS = ("time_limit_minutes", "cpu_seconds_per_lesion", "gpu_memory_gb")
"""The keys that say what an entry costs. They change no result."""
MOST_CANDIDATES = 200
"""The most combinations that `[search]` may have."""


class Regions(Strict):
    """The part of `[radiomics]` that a budget or a variant may change."""

    regions: list[Region] = Field(default=["tumour"], min_length=1)


class Radiomics(Regions):
    """The `[radiomics]` table: which features to extract, and from which regions."""

    params: str | dict[Literal["ct", "mr", "pet"], str] | None = None
    """A PyRadiomics parameter file, or one for each modality. Without it, the 107 original features are taken."""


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

    def settings_changed(self) -> dict[str, Any]:
        """The keys of this table that replace one of the `[settings]`."""
        return self.model_extra or {}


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
    """A few sentences for the manuscript. `$name` is replaced by the value of the setting `name`."""
    method_with: dict[Need, str] = {}
    """Further sentences, each for an optional input."""
    final_model: bool = False
    """If true, a run also fits the entry on all development patients, and reports the `final_model` that it records."""
    needs: list[Need]
    optional: list[Need] = []
    """Inputs that the entry takes where the cohort has them."""
    images: list[ImageName] = []
    """The images that the paper used. An empty list means all of the cohort's images."""
    training_mask_margin_mm: float = Field(0, ge=0)
    """The masks that the entry learns from, and is scored against, are grown by this much."""
    weights_version: int | None = None
    """A promise that saved weights of this version keep their meaning when the code is edited."""
    gpu: bool = False
    """Give each job a GPU where there is one. Such an entry has one repeat, unless more are asked for."""
    gpu_memory_gb: float = Field(4, gt=0)
    """The GPU memory that one job needs. A GPU runs as many jobs at once as fit into its free memory."""
    time_limit_minutes: float = Field(240, gt=0)
    """The time that one job may take."""
    cpu_seconds_per_lesion: float = Field(0, ge=0)
    """The time that one fit takes on one core, per training lesion. A run's duration is estimated from it."""
    radiomics: Radiomics = Radiomics()
    pretrained: dict[str, Pretrained] = {}
    prepare_settings: list[str] | None = None
    """The only settings that `prepare` gets, so that variants share their samples. Default: all."""
    settings: dict[str, Any] = {}
    search: dict[str, list[Any]] = {}
    """The values to try for some settings. Each fold chooses among all their combinations, on its training patients."""
    search_folds: int = Field(5, ge=2, le=20)
    """The number of inner folds, of patients, in which that choice is made."""
    budget: dict[RunSize, Override] = {}
    variants: dict[str, Variant] = {}

    @model_validator(mode="after")
    def _check_keys_agree(self) -> Self:
        faults = [
            *self._faults_of_prepare_settings(),
            *self._faults_of_search(),
            *self._faults_of_variant_names(),
            *self._faults_of_needs(),
            *self._faults_of_overrides(),
        ]
        if faults:
            raise ValueError("; ".join(faults))
        return self

    def _faults_of_prepare_settings(self) -> Iterator[str]:
        for key in self.prepare_settings or ():
            if key not in self.settings:
                yield f"prepare_settings: {key!r} is not in [settings]"

    def _faults_of_search(self) -> Iterator[str]:
        for key, values in self.search.items():
            if key not in self.settings:
                yield f"[search] has {key!r}, which is not in [settings]{did_you_mean(key, self.settings)}"
                continue
            takes_a_list = isinstance(self.settings[key], list)
            if not values or any(isinstance(value, list) != takes_a_list for value in values):
                yield f"[search]: {key} needs a list of values that are each like {self.settings[key]!r}"
        combinations = prod(len(values) for values in self.search.values())
        if combinations > MOST_CANDIDATES:
            yield f"[search] has {combinations} combinations, and the limit is {MOST_CANDIDATES}"

    def _faults_of_variant_names(self) -> Iterator[str]:
        for name in self.variants:
            if not name.replace("_", "").replace("-", "").isalnum():
                yield f"the variant name {name!r} may hold only letters, digits, _ and -"

    def _faults_of_needs(self) -> Iterator[str]:
        """Variants can be combined, so the inputs of all budgets and variants are judged together."""
        inputs = {*self.needs, *self.optional}
        for override in self._overrides_by_table().values():
            inputs.update(override.needs or ())
            inputs.update(override.optional or ())
        if "mask_slices" in inputs and "training_mask" not in inputs:
            yield "mask_slices is for an entry that has training_mask; others can ask for mask"
        if "training_mask" in inputs and inputs & {"mask", "radiomics", "size"}:
            yield "training_mask rules out mask, radiomics and size, which reveal the held-out masks"

    def _faults_of_overrides(self) -> Iterator[str]:
        for table, override in self._overrides_by_table().items():
            for key in override.settings_changed():
                if key not in self.settings:
                    yield f"[{table}] changes {key!r}, which is not in [settings]{did_you_mean(key, self.settings)}"

    def _overrides_by_table(self) -> dict[str, Override]:
        """Every budget and variant, by the name of its table in `entry.toml`."""
        overrides = {f"budget.{size}": override for size, override in self.budget.items()}
        for name, variant in self.variants.items():
            overrides[f"variants.{name}"] = variant
            for size, override in variant.budget.items():
                overrides[f"variants.{name}.budget.{size}"] = override
        return overrides

    def method_text(self, given: Collection[Need]) -> str | None:
        """The method in words, as it ran with these inputs. None where the entry has no such text."""
        sentences = [self.method, *(text for need, text in self.method_with.items() if need in given)]
        paragraph = " ".join(sentence for sentence in sentences if sentence)
        searched_values = {key: " or ".join(str(value) for value in values) for key, values in self.search.items()}
        return Template(paragraph).safe_substitute(self.settings | searched_values) or None

    def candidates(self) -> list[dict[str, Any]]:
        """Each combination of the values in `[search]`. Without that table, there is one, which changes nothing."""
        return [dict(zip(self.search, values, strict=True)) for values in product(*self.search.values())]

    @property
    def fits_per_split(self) -> int:
        """How often `fit` runs for one split: for each candidate in each inner fold, and once more to be scored."""
        search_fits = len(self.candidates()) * self.search_folds if self.search else 0
        return search_fits + 1

    def with_settings(self, changes: Mapping[str, Any]) -> Self:
        """A copy with these settings. A setting that is given a value is no longer searched."""
        search = {key: values for key, values in self.search.items() if key not in changes}
        return self.model_copy(update={"settings": self.settings | dict(changes), "search": search})

    def effective(self) -> dict[str, Any]:
        """The values that can change a result."""
        return self.model_dump(mode="json", exclude={"title", "citation", "method", "method_with", *COSTS})

    def resolve(self, budget: RunSize, variant: str | None = None) -> Self:
        """The manifest as it runs: with the budget's changes, then each variant's, and then that variant's budget's.

        The variant `a+b` is two variants, of which the later wins.
        """
        sizes: list[RunSize] = ["quick", "verify"] if budget == "verify" else [budget]
        overrides = [self.budget[size] for size in sizes if size in self.budget]
        variant_names = variant.split("+") if variant else []
        for name in variant_names:
            chosen_variant = self.variants[name]
            overrides.append(chosen_variant)
            overrides += [chosen_variant.budget[size] for size in sizes if size in chosen_variant.budget]

        resolved = self.model_copy(update={"budget": {}, "variants": {}})
        for override in overrides:
            resolved = resolved._with_override(override)
        return resolved

    def _with_override(self, override: Override) -> Self:
        changes = override.model_dump(include={"needs", "optional", "images", *COSTS}, exclude_none=True)
        changes["radiomics"] = self.radiomics.model_copy(update=dict(override.radiomics or {}))
        all_pretrained = self.pretrained | override.pretrained
        changes["pretrained"] = {name: item for name, item in all_pretrained.items() if item is not False}
        return self.model_copy(update=changes).with_settings(override.settings_changed())
