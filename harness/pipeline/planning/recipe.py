"""How an entry treats a cohort, which may lack what its paper had. A bundle stores it, to treat new patients alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from harness.bundles.saved_model import SavedModel
from harness.cohort.benchmark import Benchmark
from harness.contract import modality
from harness.contract.manifest import Manifest, Need, Radiomics, RunSize
from harness.entries import Entry
from harness.pipeline.planning.extraction import SPACING_MM

OTHER_MODALITY = {"ct_plain": "mr_t1", **{f"ct_{p}": f"mr_{p}" for p in ("arterial", "portal", "delayed")}}
OTHER_MODALITY |= {mr: ct for ct, mr in OTHER_MODALITY.items()}


class CannotRun(Exception):
    """The entry is skipped, for the reason given."""


@dataclass(frozen=True)
class Inputs:
    given: frozenset[Need]
    images: Sequence[str]
    """The cohort's names, in the entry's order."""
    precomputed: bool
    """Radiomics come from the table's columns."""
    adaptation: str | None
    clinical: Sequence[str]
    size: str | None
    """The column that stands in for a mask's volume."""

    def describe(self, regions: Sequence[str]) -> str:
        """What the entry was given, for a methods paragraph."""
        images = ", ".join(self.images)
        radiomics = f"radiomics of the {' and '.join(regions)} on {images}"
        words: dict[Need, str] = {
            "images": f"the images {images}",
            "mask": "the lesion's mask",
            "training_mask": "the training patients' masks",
            "mask_slices": "the range of slices that each patient's mask covers",
            "radiomics": "the table's feature columns" if self.precomputed else radiomics,
            "clinical": "the clinical columns",
            "size": f"the size in the column {self.size}",
        }
        given = [text for need, text in words.items() if need in self.given]
        return " and ".join(given) + " alone" * (len(given) == 1)


def choose_inputs(manifest: Manifest, benchmark: Benchmark, clinical_set: str | None = None) -> Inputs:
    has_masks, clinical = benchmark.has_masks, benchmark.clinical_of(clinical_set)
    no_masks = "masks for only some patients" if benchmark.mask_columns else "no masks"
    lacks: dict[Need, str] = {
        "images": "" if benchmark.images else "no images",
        "mask": "" if has_masks else no_masks,
        "mask_slices": "" if has_masks else no_masks,
        "training_mask": "" if benchmark.mask_columns else no_masks,
        "clinical": "" if clinical else "no clinical columns",
        "size": "" if has_masks or benchmark.size else f"{no_masks} and no `size` column",
        "radiomics": "" if has_masks or benchmark.features else f"{no_masks} and no feature columns",
    }
    if lacking := [lacks[need] for need in manifest.needs if lacks[need]]:
        raise CannotRun(f"the cohort has {' and '.join(dict.fromkeys(lacking))}")
    given = frozenset(need for need in (*manifest.needs, *manifest.optional) if not lacks[need])
    if "mask" in manifest.optional and "mask" not in given and "images" not in manifest.needs:
        given -= {"images"}  # It could not find the lesion in them.
    if manifest.optional and not given:
        raise CannotRun("the cohort has none of its inputs")
    absent = [need for need in manifest.optional if need not in given]
    if "size" in given and not benchmark.size:
        given = given - {"size"} | {"mask"}
    precomputed, size = "radiomics" in given and not has_masks, benchmark.size if "size" in given else None
    images: Sequence[str] = []
    adaptations = ["the table's own features"] * precomputed + ["the table's own size"] * bool(size)
    if "images" in given or ("radiomics" in given and not precomputed):
        images, adaptation = choose_images(manifest.images, benchmark.image_names)
        adaptations += [adaptation] if adaptation else []
    elif given & {"mask", "training_mask"}:
        images = [name for name in manifest.images if name in benchmark.images] or benchmark.image_names[:1]
    if absent:
        adaptations.append(f"without {', '.join(absent)}")
    return Inputs(given, images, precomputed, ", ".join(adaptations) or None, clinical * ("clinical" in given), size)


def choose_images(published: Sequence[str], available: Sequence[str]) -> tuple[Sequence[str], str | None]:
    """The images to use, and what to say where they are not the published ones."""
    if not published:
        return available, None
    stand_ins = (
        {name: name for name in published if name in available}
        or {name: OTHER_MODALITY[name] for name in published if OTHER_MODALITY.get(name) in available}
        or dict(zip(published, sorted(available), strict=False))
    )
    changes = [f"{used} for {name}" for name, used in stand_ins.items() if used != name]
    if absent := [name for name in published if name not in stand_ins]:
        changes.append(f"without {', '.join(absent)}")
    return list(dict.fromkeys(stand_ins.values())), ", ".join(changes) or None


@dataclass(frozen=True)
class Recipe:
    entry: Entry
    budget: RunSize
    manifest: Manifest
    inputs: Inputs
    radiomics_params: Mapping[str, dict[str, Any]]
    """By modality; empty where nothing is extracted."""
    spacing_mm: float
    seed: int
    harmonised: bool

    @classmethod
    def of(cls, entry: Entry, budget: RunSize, benchmark: Benchmark) -> Self:
        """Raises CannotRun."""
        manifest = entry.manifest(budget)
        inputs = choose_inputs(manifest, benchmark, entry.clinical_set)
        extracts = "radiomics" in inputs.given and not inputs.precomputed
        modalities = sorted({modality(name) for name in inputs.images}) if extracts else []
        if unknown := [kind for kind in modalities if kind not in entry.radiomics_params]:
            raise CannotRun(f"it has no radiomics parameters for {', '.join(unknown)}")
        params = {kind: entry.radiomics_params[kind] for kind in modalities}
        harmonised = bool(benchmark.harmonise) and "radiomics" in inputs.given
        return cls(entry, budget, manifest, inputs, params, SPACING_MM[budget], benchmark.seed, harmonised)

    @classmethod
    def frozen(cls, model: SavedModel, benchmark: Benchmark) -> Self:
        """As it was in training, whatever the entry's manifest says now."""
        config, stored = model.config, model.config.inputs
        manifest = model.entry.manifest(config.budget)
        as_trained = {
            "settings": manifest.settings | config.settings,
            "search": {},
            "radiomics": Radiomics(regions=stored.regions),
            "training_mask_margin_mm": stored.mask_margin_mm,
        }
        given, images, columns = frozenset(stored.given), model.images(benchmark), sorted(stored.clinical)
        inputs = Inputs(given, images, bool(stored.features), stored.adaptation, columns, stored.size)
        manifest, params = manifest.model_copy(update=as_trained), stored.radiomics_params
        return cls(
            model.entry, config.budget, manifest, inputs, params, stored.spacing_mm, config.seed, stored.harmonised
        )
