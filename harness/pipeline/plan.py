"""The tasks of one entry on one cohort. This is where a job is kept from what it must not see."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from harness.cohort.model import Lesion
from harness.cohort.table import plain
from harness.contract import modality
from harness.execution.code import Code
from harness.execution.store import Input, Task
from harness.files import digest
from harness.pipeline import pretrained
from harness.pipeline.extraction import Extractions
from harness.pipeline.recipe import Recipe
from harness.report.results import EXTERNAL


@dataclass(frozen=True)
class Unit:
    """What one sample stands for: a lesion or, for an entry that segments, a scan with all its lesions."""

    lesions: Sequence[Lesion]
    content: str
    """A digest of the data the entry is given, free of ids, labels and file formats."""
    sample: Task
    target: Task | None

    @property
    def patient(self) -> str:
        return self.lesions[0].patient

    @property
    def label(self) -> int:
        return int(any(lesion.label for lesion in self.lesions))


@dataclass(frozen=True)
class Fold:
    """One job: a fit, predictions for the units held out of it, or both."""

    name: str
    task: Task
    held_out: Sequence[Unit]


class Plan:
    """Raises EntryUnavailable where there can be none."""

    def __init__(self, recipe: Recipe, extractions: Extractions, *, trains: bool = True) -> None:
        self.recipe = recipe
        self.entry, self.budget, self.manifest, self.inputs = (
            recipe.entry,
            recipe.budget,
            recipe.manifest,
            recipe.inputs,
        )
        self.staged, self.bench = extractions.staged, extractions.staged.bench
        self.extractions = [
            extractions.plan(name, region, recipe.radiomics_params[modality(name)], recipe.spacing_mm)
            for name in (self.inputs.images if recipe.radiomics_params else ())
            for region in self.manifest.radiomics.regions
        ]
        self.uses_gpu = self.manifest.gpu and self.bench.has_gpu
        code = self.bench.store.keep("entries", self.entry.code_digest, self.entry.files)
        self.files = {"entry": code} | {
            f"pretrained/{name}": pretrained.fetch(item, self.bench.store)
            for name, item in self.manifest.pretrained.items()
            if item.only_with in (None, *self.inputs.given) and (trains or not item.fit_only)
        }
        self.code = code.path
        self.backend = self.bench.backend(self.code)

    @cached_property
    def alignments(self) -> dict[tuple[Lesion, str], Task]:
        names = self.inputs.images if self.staged.cohort.benchmark.has_masks else ()
        return {(lesion, n): self.staged.alignment(lesion, n) for lesion in self.staged.cohort.lesions for n in names}

    @cached_property
    def units(self) -> list[Unit]:
        lesions = self.staged.cohort.lesions
        if "training_mask" not in self.inputs.given:
            return [self._unit([lesion]) for lesion in lesions]
        scans: dict[tuple[str, ...], list[Lesion]] = {}
        for lesion in lesions:
            scans.setdefault(tuple(self.staged.image(lesion, n).content for n in self.inputs.images), []).append(lesion)
        return [self._unit(scan) for scan in scans.values()]

    def pretrained_checksums(self) -> dict[str, str]:
        """Of the files that predictions still depend on once the weights are saved."""
        names = (f"pretrained/{name}" for name, item in self.manifest.pretrained.items() if not item.fit_only)
        return {name: self.files[name].identity for name in names if name in self.files}

    def step_codes(self) -> list[Code]:
        steps = [self.bench.code(step, self.code) for step in ("prepare", "fold")]
        return steps + ([self.bench.code("extract")] if self.extractions else [])

    def code_digest(self) -> str:
        sources = [step.source for step in self.step_codes()]
        return digest(self.entry.code_digest, self.manifest.effective(), self.pretrained_checksums(), sources)

    def folds(self, fold_of: Mapping[str, int]) -> list[Fold]:
        """Patients without a fold are external: one more model, trained on all the folds, scores them."""
        folds = [
            self.fit(f"fold-{k}", {p for p in fold_of if fold_of[p] != k}, {p for p in fold_of if fold_of[p] == k})
            for k in sorted(set(fold_of.values()))
        ]
        external = self.staged.cohort.patients.keys() - fold_of.keys()
        return [*folds, self.fit(EXTERNAL, fold_of, external)] if external else folds

    def fit(self, name: str, training: Container[str], held_out: Container[str] = (), repeat: int = 0) -> Fold:
        """Another `repeat` does the same work again, where it would be taken from the store."""
        patients = _shuffled_by_content([unit for unit in self.units if unit.patient in training], self.recipe.seed)
        train = [unit for own in patients for unit in own]
        spec = {
            "labels": [unit.label for unit in train],
            "patients": [number for number, own in enumerate(patients) for _ in own],
            "repeat": repeat,
        }
        files = {f"train/{i}": unit.sample.output("sample.safetensors") for i, unit in enumerate(train)}
        files |= {f"masks/{i}": unit.target.output("mask.npz") for i, unit in enumerate(train) if unit.target}
        return self._fold(name, spec, files, held_out)

    def predict(self, weights: Input, patients: Container[str]) -> Fold:
        return self._fold("frozen", {}, {"weights": weights}, patients)

    def _fold(self, name: str, spec: Mapping[str, Any], files: dict[str, Input], held_out: Container[str]) -> Fold:
        test = sorted((unit for unit in self.units if unit.patient in held_out), key=lambda unit: unit.content)
        files |= {f"test/{i}": unit.sample.output("sample.safetensors") for i, unit in enumerate(test)}
        return Fold(name, self._entry_task("fold", spec, files), test)

    def _unit(self, lesions: Sequence[Lesion]) -> Unit:
        lesion, given, names = lesions[0], self.inputs.given, self.inputs.images
        segments = "training_mask" in given
        spec: dict[str, Any] = {
            "images": names if "images" in given else [],
            "masks": names if "mask" in given else [],
            "clinical": lesion.clinical if "clinical" in given else {},
            "features": lesion.features if self.inputs.precomputed else {},
            "extracted": [extraction.prefix for extraction in self.extractions],
        }
        files = {f"image/{n}": self.staged.image(lesion, n).file for n in spec["images"]}
        files |= {f"mask/{n}": self.alignments[lesion, n].output("mask.npz") for n in spec["masks"]}
        files |= {f"features/{e.prefix}": e.tasks[lesion].output("features.json") for e in self.extractions}
        content = [self.staged.image(lesion, n).content for n in names]
        if lesion.masks and not segments:  # Registration follows the mask, so a segmenting entry goes without.
            files |= {f"grid/{n}": self.alignments[lesion, n].output("grid.json") for n in names}
            content += [self.staged.mask(lesion, n).content for n in names]
        values = sorted((plain(name), repr(value)) for name, value in {**spec["clinical"], **spec["features"]}.items())
        sample = self._entry_task("prepare", spec, files)
        return Unit(
            lesions, digest(content, values), sample, self._target(lesions) if segments and lesion.masks else None
        )

    def _target(self, lesions: Sequence[Lesion]) -> Task:
        name = self.inputs.images[0]
        aligned = [self.alignments[lesion, name] for lesion in lesions]
        files = {f"masks/{i}": task.output("mask.npz") for i, task in enumerate(aligned)}
        spec = {"margin_mm": self.manifest.training_mask_margin_mm}
        return self.bench.task("target", spec, {"grid": aligned[0].output("grid.json"), **files})

    def _entry_task(self, step: str, spec: Mapping[str, Any], files: Mapping[str, Input]) -> Task:
        settings, few = self.manifest.settings, self.manifest.prepare_settings
        if step == "prepare" and few is not None:
            settings = {name: settings[name] for name in few}
        context = {"settings": settings, "seed": self.recipe.seed, "gpu": self.uses_gpu and step == "fold"}
        return self.bench.task(step, {**context, **spec}, {**self.files, **files}, self.code)


def _shuffled_by_content(units: Sequence[Unit], seed: int) -> list[list[Unit]]:
    """Each patient's units. Ids and row order often encode the label, so they decide nothing here."""
    patients: dict[str, list[Unit]] = {}
    for unit in sorted(units, key=lambda unit: (unit.content, unit.label)):
        patients.setdefault(unit.patient, []).append(unit)
    return sorted(patients.values(), key=lambda own: (digest(seed, [u.content for u in own]), [u.label for u in own]))
