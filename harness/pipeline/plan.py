"""The tasks of one entry on one cohort. This is where a job is kept from what it must not see."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from harness.cohort.model import Lesion
from harness.cohort.table import plain
from harness.contract import modality
from harness.contract.manifest import Budget
from harness.entries import Entry
from harness.execution.store import Input, Task
from harness.files import digest, file_digest
from harness.pipeline import pretrained
from harness.pipeline.extraction import SPACING_MM, Extraction, Extractions
from harness.pipeline.inputs import CannotRun, choose_inputs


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
    task: Task
    held_out: Sequence[Unit]


class Plan:
    """Raises CannotRun or EntryUnavailable where there can be none."""

    def __init__(self, entry: Entry, budget: Budget, extractions: Extractions) -> None:
        self.entry, self.budget = entry, budget
        self.staged, self.bench = extractions.staged, extractions.staged.bench
        self.benchmark = self.staged.cohort.benchmark
        self.manifest = entry.manifest(budget)
        self.inputs = choose_inputs(self.manifest, self.benchmark)
        self.extractions = self._plan_extractions(extractions)
        self.uses_gpu = self.manifest.gpu and self.bench.has_gpu
        store = self.bench.store
        code = store.keep("entries", digest({n: file_digest(p) for n, p in entry.files.items()}), entry.files)
        self.files = {"entry": code} | {
            f"pretrained/{name}": pretrained.fetch(item, store)
            for name, item in self.manifest.pretrained.items()
            if item.only_with in (None, *self.inputs.given)
        }
        self.code = code.path
        self.backend = self.bench.backend(self.code)

    @cached_property
    def alignments(self) -> dict[tuple[Lesion, str], Task]:
        names = self.inputs.images if self.benchmark.has_masks else ()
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

    def folds(self, fold_of: Mapping[str, int]) -> list[Fold]:
        return [
            self._fold(
                train=[unit for unit in self.units if fold_of[unit.patient] != fold],
                test=[unit for unit in self.units if fold_of[unit.patient] == fold],
            )
            for fold in sorted(set(fold_of.values()))
        ]

    def _fold(self, train: Sequence[Unit], test: Sequence[Unit]) -> Fold:
        patients = _shuffled_by_content(train, self.benchmark.seed)
        train = [unit for own in patients for unit in own]
        test = sorted(test, key=lambda unit: unit.content)
        spec = {
            "labels": [unit.label for unit in train],
            "patients": [number for number, own in enumerate(patients) for _ in own],
        }
        files = {f"train/{i}": unit.sample.output("sample.safetensors") for i, unit in enumerate(train)}
        files |= {f"masks/{i}": unit.target.output("mask.npz") for i, unit in enumerate(train) if unit.target}
        files |= {f"test/{i}": unit.sample.output("sample.safetensors") for i, unit in enumerate(test)}
        return Fold(self._entry_task("fold", spec, files), test)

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
        return Unit(lesions, digest(content, values), sample, self._target(lesions) if segments else None)

    def _target(self, lesions: Sequence[Lesion]) -> Task:
        name = self.inputs.images[0]
        aligned = [self.alignments[lesion, name] for lesion in lesions]
        files = {f"masks/{i}": task.output("mask.npz") for i, task in enumerate(aligned)}
        spec = {"margin_mm": self.manifest.training_mask_margin_mm}
        return self.bench.task("target", spec, {"grid": aligned[0].output("grid.json"), **files})

    def _entry_task(self, step: str, spec: Mapping[str, Any], files: Mapping[str, Input]) -> Task:
        context = {"settings": self.manifest.settings, "seed": self.benchmark.seed, "gpu": self.uses_gpu}
        return self.bench.task(step, {**context, **spec}, {**self.files, **files}, self.code)

    def _plan_extractions(self, extractions: Extractions) -> list[Extraction]:
        if "radiomics" not in self.inputs.given or self.inputs.precomputed:
            return []
        params = self.entry.radiomics_params
        if unknown := {modality(name) for name in self.inputs.images} - set(params):
            raise CannotRun(f"it has no radiomics parameters for {', '.join(sorted(unknown))}")
        return [
            extractions.plan(name, region, params[modality(name)], SPACING_MM[self.budget])
            for name in self.inputs.images
            for region in self.manifest.radiomics.regions
        ]


def _shuffled_by_content(units: Sequence[Unit], seed: int) -> list[list[Unit]]:
    """Each patient's units. Ids and row order often encode the label, so they decide nothing here."""
    patients: dict[str, list[Unit]] = {}
    for unit in sorted(units, key=lambda unit: (unit.content, unit.label)):
        patients.setdefault(unit.patient, []).append(unit)
    return sorted(patients.values(), key=lambda own: (digest(seed, [u.content for u in own]), [u.label for u in own]))
