"""Everything that decides how an entry treats a cohort. A weight bundle stores it, to treat new patients alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from harness.bundles.frozen import FrozenModel
from harness.cohort.benchmark import Benchmark
from harness.contract import modality
from harness.contract.manifest import Manifest, Radiomics, Scale
from harness.entries import Entry
from harness.pipeline.extraction import SPACING_MM
from harness.pipeline.inputs import CannotRun, Inputs, choose_inputs


@dataclass(frozen=True)
class Recipe:
    entry: Entry
    budget: Scale
    manifest: Manifest
    inputs: Inputs
    radiomics_params: Mapping[str, dict[str, Any]]
    """By modality; empty where nothing is extracted."""
    spacing_mm: float
    seed: int

    @classmethod
    def of(cls, entry: Entry, budget: Scale, benchmark: Benchmark) -> Self:
        """Raises CannotRun."""
        manifest = entry.manifest(budget)
        inputs = choose_inputs(manifest, benchmark)
        extracts = "radiomics" in inputs.given and not inputs.precomputed
        modalities = sorted({modality(name) for name in inputs.images}) if extracts else []
        if unknown := [kind for kind in modalities if kind not in entry.radiomics_params]:
            raise CannotRun(f"it has no radiomics parameters for {', '.join(unknown)}")
        params = {kind: entry.radiomics_params[kind] for kind in modalities}
        return cls(entry, budget, manifest, inputs, params, SPACING_MM[budget], benchmark.seed)

    @classmethod
    def frozen(cls, model: FrozenModel, benchmark: Benchmark) -> Self:
        """As it was in training, whatever the entry's manifest says now."""
        config, stored = model.config, model.config.inputs
        manifest = model.entry.manifest(config.budget)
        as_trained = {
            "settings": manifest.settings | config.settings,
            "radiomics": Radiomics(regions=stored.regions),
            "training_mask_margin_mm": stored.mask_margin_mm,
        }
        inputs = Inputs(frozenset(stored.given), model.images(benchmark), bool(stored.features), stored.adaptation)
        manifest, params = manifest.model_copy(update=as_trained), stored.radiomics_params
        return cls(model.entry, config.budget, manifest, inputs, params, stored.spacing_mm, config.seed)
