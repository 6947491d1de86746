"""Decides which inputs an entry gets from a cohort, which may lack some of those that the entry's paper used.

These decisions are the recipe. A bundle stores them, so that new patients are treated like the training patients.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from harness.bundles.saved_model import SavedModel
from harness.cohort.benchmark import Benchmark
from harness.contract import modality
from harness.contract.manifest import Manifest, Need, Radiomics, RunSize
from harness.entries import Entry
from harness.pipeline.planning.extraction import SPACING_MM

_MR_FOR_CT = {
    "ct_plain": "mr_t1",
    "ct_arterial": "mr_arterial",
    "ct_portal": "mr_portal",
    "ct_delayed": "mr_delayed",
}
OTHER_MODALITY = _MR_FOR_CT | {mr: ct for ct, mr in _MR_FOR_CT.items()}
"""For a CT phase, the MR sequence that can stand in for it, and the other way round."""


class CannotRun(Exception):
    """The entry is skipped, for the reason given."""


@dataclass(frozen=True)
class Inputs:
    """What an entry gets of one cohort."""

    given: frozenset[Need]
    """The kinds of input: all that the entry needs, and those optional ones that the cohort has."""
    images: Sequence[str]
    """The cohort's names of the images to use, in the order that the entry expects."""
    precomputed: bool
    """Whether radiomics come from the table's columns, and not from the images."""
    adaptation: str | None
    """How these inputs differ from the published ones, in words."""
    clinical: Sequence[str]
    """The titles of the clinical columns."""
    size: str | None
    """The title of the table's column that gives the lesion's size, in place of a mask's volume."""

    def describe(self, regions: Sequence[str]) -> str:
        """Says what the entry was given, for a methods paragraph."""
        images = ", ".join(self.images)
        extracted = f"radiomics of the {' and '.join(regions)} on {images}"
        phrase_by_need: dict[Need, str] = {
            "images": f"the images {images}",
            "mask": "the lesion's mask",
            "training_mask": "the training patients' masks",
            "mask_slices": "the range of slices that each patient's mask covers",
            "radiomics": "the table's feature columns" if self.precomputed else extracted,
            "clinical": "the clinical columns",
            "size": f"the size in the column {self.size}",
        }
        phrases = [phrase for need, phrase in phrase_by_need.items() if need in self.given]
        if len(phrases) == 1:
            return f"{phrases[0]} alone"
        return " and ".join(phrases)


def choose_inputs(manifest: Manifest, benchmark: Benchmark, clinical_set: str | None = None) -> Inputs:
    """Decides what an entry gets of a cohort. Raises `CannotRun` if the cohort lacks something that it needs."""
    clinical_columns = benchmark.clinical_columns_of(clinical_set)
    given = _needs_that_are_met(manifest, _unmet_needs(benchmark, clinical_columns))
    omitted = [need for need in manifest.optional if need not in given]
    if "size" in given and not benchmark.size:
        given = (given - {"size"}) | {"mask"}  # The entry measures the size itself.

    is_precomputed = "radiomics" in given and not benchmark.has_masks
    size_column = benchmark.size if "size" in given else None
    images, image_adaptation = _images_for(given, manifest, benchmark)

    adaptations = []
    if is_precomputed:
        adaptations.append("the table's own features")
    if size_column:
        adaptations.append("the table's own size")
    if image_adaptation:
        adaptations.append(image_adaptation)
    if omitted:
        adaptations.append(f"without {', '.join(omitted)}")
    return Inputs(
        given=given,
        images=images,
        precomputed=is_precomputed,
        adaptation=", ".join(adaptations) or None,
        clinical=clinical_columns if "clinical" in given else [],
        size=size_column,
    )


def _unmet_needs(benchmark: Benchmark, clinical_columns: Sequence[str]) -> dict[Need, str]:
    """Gives the kinds of input that the cohort cannot provide, each with the words that follow "the cohort has"."""
    no_masks = "masks for only some patients" if benchmark.mask_columns else "no masks"
    unmet: dict[Need, str] = {}
    if not benchmark.images:
        unmet["images"] = "no images"
    if not clinical_columns:
        unmet["clinical"] = "no clinical columns"
    if not benchmark.mask_columns:
        unmet["training_mask"] = no_masks
    if not benchmark.has_masks:
        unmet["mask"] = no_masks
        unmet["mask_slices"] = no_masks
        if not benchmark.size:
            unmet["size"] = f"{no_masks} and no `size` column"
        if not benchmark.features:
            unmet["radiomics"] = f"{no_masks} and no feature columns"
    return unmet


def _needs_that_are_met(manifest: Manifest, unmet: Mapping[Need, str]) -> frozenset[Need]:
    """Gives the entry's required inputs and its usable optional ones, or raises `CannotRun`."""
    if reasons := [unmet[need] for need in manifest.needs if need in unmet]:
        raise CannotRun(f"the cohort has {' and '.join(dict.fromkeys(reasons))}")
    met = frozenset(need for need in (*manifest.needs, *manifest.optional) if need not in unmet)
    lacks_optional_mask = "mask" in manifest.optional and "mask" not in met
    if lacks_optional_mask and "images" not in manifest.needs:
        met -= {"images"}  # Without a mask, the entry could not find the lesion in the images.
    if manifest.optional and not met:
        raise CannotRun("the cohort has none of its inputs")
    return met


def _images_for(given: frozenset[Need], manifest: Manifest, benchmark: Benchmark) -> tuple[Sequence[str], str | None]:
    """Gives the images that these inputs come from, and how they differ from the published ones."""
    extracts_radiomics = "radiomics" in given and benchmark.has_masks
    if "images" in given or extracts_radiomics:
        return choose_images(manifest.images, benchmark.image_names)
    if given & {"mask", "training_mask"}:
        # The entry sees no voxel of an image, but each mask lies on the grid of one.
        published_images = [name for name in manifest.images if name in benchmark.images]
        return published_images or benchmark.image_names[:1], None
    return [], None


def choose_images(published: Sequence[str], available: Sequence[str]) -> tuple[Sequence[str], str | None]:
    """Gives the images to use, and what to say where they are not the published ones.

    The published images that the cohort has are used. If it has none, their counterparts in the other modality are
    used, such as `mr_portal` for `ct_portal`. Failing that, the cohort's first images in alphabetical order are used.
    """
    if not published:
        return available, None
    used_for = {name: name for name in published if name in available}
    if not used_for:
        used_for = {name: OTHER_MODALITY[name] for name in published if OTHER_MODALITY.get(name) in available}
    if not used_for:
        used_for = dict(zip(published, sorted(available), strict=False))

    changes = [f"{used} for {name}" for name, used in used_for.items() if used != name]
    if omitted := [name for name in published if name not in used_for]:
        changes.append(f"without {', '.join(omitted)}")
    images = list(dict.fromkeys(used_for.values()))
    return images, ", ".join(changes) or None


@dataclass(frozen=True)
class Recipe:
    """All that has been decided about how one entry runs on one cohort."""

    entry: Entry
    budget: RunSize
    manifest: Manifest
    inputs: Inputs
    radiomics_params: Mapping[str, dict[str, Any]]
    """The extraction parameters for each modality. It is empty if no radiomics are extracted."""
    spacing_mm: float
    """The voxel size for radiomics."""
    seed: int
    harmonised: bool
    """Whether ComBat removes the sites' differences from its radiomics."""

    @classmethod
    def for_training(cls, entry: Entry, budget: RunSize, benchmark: Benchmark) -> Self:
        """Makes the recipe for training the entry on the benchmark's cohort, or raises `CannotRun`."""
        manifest = entry.manifest(budget)
        inputs = choose_inputs(manifest, benchmark, entry.clinical_set)
        has_radiomics = "radiomics" in inputs.given
        measured_images = inputs.images if has_radiomics and not inputs.precomputed else []
        modalities = sorted({modality(name) for name in measured_images})
        if unsupported := [name for name in modalities if name not in entry.radiomics_params]:
            raise CannotRun(f"it has no radiomics parameters for {', '.join(unsupported)}")
        return cls(
            entry=entry,
            budget=budget,
            manifest=manifest,
            inputs=inputs,
            radiomics_params={name: entry.radiomics_params[name] for name in modalities},
            spacing_mm=SPACING_MM[budget],
            seed=benchmark.seed,
            harmonised=has_radiomics and bool(benchmark.harmonise),
        )

    @classmethod
    def for_saved_model(cls, model: SavedModel, benchmark: Benchmark) -> Self:
        """Makes the recipe of a saved model as it was in training, whatever the entry's manifest says now."""
        config = model.config
        trained_inputs = config.inputs
        manifest = model.entry.manifest(config.budget)
        as_trained = {
            "settings": manifest.settings | config.settings,
            "search": {},
            "radiomics": Radiomics(regions=trained_inputs.regions),
            "training_mask_margin_mm": trained_inputs.mask_margin_mm,
        }
        inputs = Inputs(
            given=frozenset(trained_inputs.given),
            images=model.images(benchmark),
            precomputed=bool(trained_inputs.features),
            adaptation=trained_inputs.adaptation,
            clinical=sorted(trained_inputs.clinical),
            size=trained_inputs.size,
        )
        return cls(
            entry=model.entry,
            budget=config.budget,
            manifest=manifest.model_copy(update=as_trained),
            inputs=inputs,
            radiomics_params=trained_inputs.radiomics_params,
            spacing_mm=trained_inputs.spacing_mm,
            seed=config.seed,
            harmonised=trained_inputs.harmonised,
        )
