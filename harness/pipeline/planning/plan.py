"""The tasks of one entry on one cohort. This is where a job is kept from what it must not see."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from harness.cohort.model import Lesion
from harness.cohort.splits import Split, inner_folds
from harness.cohort.spreadsheet.rows import normalised_text
from harness.contract import modality
from harness.entries.requirements import require_installed
from harness.execution.code import Code
from harness.execution.step import File, Values
from harness.execution.store import Task
from harness.files import digest, json_text
from harness.pipeline.planning import pretrained
from harness.pipeline.planning.extraction import ExtractionPlan
from harness.pipeline.planning.recipe import Recipe
from harness.pipeline.preparing.staging import StagedCohort
from harness.steps.align import MASK, RegisteredImage
from harness.steps.extract import FEATURES, extract
from harness.steps.fit import Fitted, Predicted, fit, predict
from harness.steps.inputs import FeatureFiles
from harness.steps.method import Method
from harness.steps.prepare import SAMPLE, CaseFiles, Prepared, TableValues, prepare
from harness.steps.segmentation import Lesions, join_masks
from harness.steps.split_data import Candidate, SplitData


@dataclass(frozen=True)
class Unit:
    """What one sample stands for: a lesion or, for an entry that segments, a scan with all its lesions."""

    lesions: Sequence[Lesion]
    content: str
    """A digest of the data the entry is given, free of ids, labels and file formats."""
    samples: Sequence[Task[CaseFiles, Prepared]]
    """One, unless the entry searches settings that its `prepare` gets."""
    targets: Mapping[str, Task[Lesions, Values]]
    """For an entry that segments: its mask on each image, unless a lesion has none."""

    @cached_property
    def file(self) -> File:
        return self.samples[0].file(SAMPLE)

    @property
    def patient(self) -> str:
        return self.lesions[0].patient

    @property
    def site(self) -> str:
        return self.lesions[0].site

    @property
    def name(self) -> str:
        return " ".join(lesion.name for lesion in self.lesions)

    @cached_property
    def label(self) -> int:
        return int(any(lesion.label for lesion in self.lesions))


@dataclass(frozen=True)
class SplitJob:
    """The task that predicts a split's test patients, after a fit or from frozen weights."""

    split: Split
    task: Task[Any, Any]
    held_out: Sequence[Unit]

    @property
    def result(self) -> Predicted:
        return self.task.result

    @property
    def chosen(self) -> dict[str, Any]:
        """The settings that its search chose."""
        choice = self.result.choice if isinstance(self.result, Fitted) else None
        return self.task.given.candidates[choice.index].settings if choice else {}

    @property
    def as_fitted(self) -> SplitData:
        choice = self.task.result.choice
        return self.task.given.choosing(choice.index if choice else None)


def _feature_names(staged: StagedCohort) -> File:
    name, names = "features.json", json_text(list(staged.cohort.lesions[0].features))
    kept = staged.workspace.store.keep("columns", {name: names})
    return File(path=kept.path / name, identity=kept.identity)


def whole_case(staged: StagedCohort, lesion: Lesion) -> CaseFiles:
    """All that the cohort has of a lesion, apart from its label."""
    size, names = staged.cohort.benchmark.size, staged.cohort.benchmark.image_names
    unplaced = {name: RegisteredImage(image=staged.image(lesion, name).file) for name in names}
    return CaseFiles(
        method=None,
        images={name: staged.placed(lesion, name) for name in names} if lesion.masks else unplaced,
        masks={name: staged.outline(lesion, name) for name in names if lesion.masks},
        clinical=dict(lesion.clinical),
        size=lesion.compared[size] if size else None,
        size_column=size or "size",
        features=TableValues.of(_feature_names(staged), lesion.features.array),
        extracted={},
    )


class Plan:
    """Raises EntryUnavailable where there can be none. With `weights`, nothing is fitted."""

    def __init__(self, recipe: Recipe, staged: StagedCohort, weights: File | None = None) -> None:
        self.recipe, self.manifest, self.inputs, self.weights = recipe, recipe.manifest, recipe.inputs, weights
        self.staged, self.workspace = staged, staged.workspace
        if not self.workspace.is_contained:
            require_installed(recipe.entry)
        self.extractions = [
            ExtractionPlan(staged, name, region, recipe.radiomics_params[modality(name)], recipe.spacing_mm)
            for name in (self.inputs.images if recipe.radiomics_params else ())
            for region in self.manifest.radiomics.regions
        ]
        self.uses_gpu = self.manifest.gpu and self.workspace.has_gpu
        self.code = self.workspace.store.keep("entries", recipe.entry.files)
        files = {
            name: self.workspace.store.keep_file("pretrained", pretrained.download(item))
            for name, item in self.manifest.pretrained.items()
            if item.only_with in (None, *self.inputs.given) and not (weights and item.fit_only)
        }
        self.preparing_code = self.code if recipe.entry.may_prepare else None
        self.method = Method(folder=self.code, settings=self.manifest.settings, seed=recipe.seed, pretrained=files)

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
        kept = (name for name in self.method.pretrained if not self.manifest.pretrained[name].fit_only)
        return {f"pretrained/{name}": self.method.pretrained[name].identity for name in kept}

    def step_codes(self) -> list[Code]:
        codes = [self.workspace.code(prepare, self.preparing_code), self.workspace.code(fit, self.code)]
        return codes + ([self.workspace.code(extract)] if self.extractions else [])

    def code_digest(self) -> str:
        sources = [code.source for code in self.step_codes()]
        return digest(self.code.identity, self.manifest.effective(), self.pretrained_checksums(), sources)

    def job(self, split: Split) -> SplitJob:
        if not self.weights:
            return SplitJob(split, self.workspace.task(fit, self.split_data(split), self.code), self.held_out(split))
        given = self.split_data(split).frozen(self.weights)
        return SplitJob(split, self.workspace.task(predict, given, self.code), self.held_out(split))

    def split_data(self, split: Split) -> SplitData:
        patients = [own for own in self._training_order if own[0].patient in split.train]
        train = [unit for own in patients for unit in own]
        test, sites = self.held_out(split), self.recipe.harmonised
        segmented = self.inputs.images if "training_mask" in self.inputs.given else ()
        return SplitData(
            method=self.method.model_copy(update={"gpu": self.uses_gpu}),
            train=[unit.file for unit in train],
            labels=[unit.label for unit in train],
            patients=[number for number, own in enumerate(patients) for _ in own],
            masks=[(name, [u.targets[name].file(MASK) if u.targets else None for u in train]) for name in segmented],
            test=[unit.file for unit in test],
            repeat=split.repeat,
            features=self._features,
            clinical=list(self.inputs.clinical),
            readings={e.prefix: [e.readings(unit.lesions[0]) for unit in train] for e in self.extractions if e.second},
            # A digest, since a site's name is nothing for a job or a bundle.
            sites=[unit.site and digest(unit.site) for unit in train if sites],
            test_sites=[digest(unit.site) for unit in test if sites],
            **self._search(patients, train, test),
        )

    def _search(self, patients: Sequence[Sequence[Unit]], train: list[Unit], test: list[Unit]) -> dict[str, Any]:
        if not self.manifest.search:
            return {}
        folds = inner_folds([max(unit.label for unit in own) for own in patients], self.manifest.search_folds)
        candidates = []
        for settings in self.manifest.candidates():
            index = self._preparations.index(self._preparation(settings))
            sides = {"train": train, "test": test} if index else {}
            samples = {side: [unit.samples[index].file(SAMPLE) for unit in units] for side, units in sides.items()}
            candidates.append(Candidate(settings=settings, samples=samples))
        return {
            "candidates": candidates,
            "inner_folds": [k for k, own in zip(folds, patients, strict=True) for _ in own],
        }

    @cached_property
    def _preparations(self) -> list[Method | None]:
        found = [self._preparation(settings) for settings in self.manifest.candidates()]
        return [own for index, own in enumerate(found) if found.index(own) == index]

    def _preparation(self, searched: Mapping[str, Any]) -> Method | None:
        """The entry as `prepare` gets it."""
        settings, few = {**self.method.settings, **searched}, self.manifest.prepare_settings
        kept = settings if few is None else {name: settings[name] for name in few}
        return self.method.model_copy(update={"settings": kept}) if self.preparing_code else None

    def held_out(self, split: Split) -> list[Unit]:
        return [unit for unit in self._testing_order if unit.patient in split.test]

    @cached_property
    def _feature_names(self) -> File:
        return _feature_names(self.staged)

    @cached_property
    def _plain_features(self) -> list[str]:
        return list(map(normalised_text, self.staged.cohort.lesions[0].features))

    @cached_property
    def _features(self) -> FeatureFiles:
        columns = list(self.staged.cohort.lesions[0].features) if self.inputs.precomputed else []
        return FeatureFiles(columns=columns, prefixes=[extraction.prefix for extraction in self.extractions])

    @cached_property
    def _training_order(self) -> list[list[Unit]]:
        """Each patient's units. Ids and row order often encode the label, so the patients are shuffled by content."""
        by_patient: dict[str, list[Unit]] = {}
        for unit in sorted(self.units, key=lambda unit: (unit.content, unit.label)):
            by_patient.setdefault(unit.patient, []).append(unit)
        shuffled = {patient: digest(self.recipe.seed, [u.content for u in own]) for patient, own in by_patient.items()}
        return sorted(by_patient.values(), key=lambda own: (shuffled[own[0].patient], [u.label for u in own]))

    @cached_property
    def _testing_order(self) -> list[Unit]:
        """By content too. Many rows of coded values are equal, and a hash keeps even those out of the ids' order."""
        return sorted(self.units, key=lambda unit: (unit.content, digest(self.recipe.seed, unit.patient, unit.name)))

    def placed(self, lesion: Lesion, name: str) -> RegisteredImage:
        """Registration follows the mask, so an entry that segments goes without, as all do where masks are partial."""
        if self.staged.cohort.benchmark.has_masks and "training_mask" not in self.inputs.given:
            return self.staged.placed(lesion, name)
        return RegisteredImage(image=self.staged.image(lesion, name).file)

    def _unit(self, lesions: Sequence[Lesion]) -> Unit:
        lesion, given, names, staged = lesions[0], self.inputs.given, self.inputs.images, self.staged
        size = self.inputs.size or "size"
        targets = {}
        if "training_mask" in given and all(own.masks for own in lesions):
            margin = self.manifest.training_mask_margin_mm
            joined = {
                name: Lesions(outlines=[staged.outline(own, name) for own in lesions], margin_mm=margin)
                for name in names
            }
            targets = {name: self.workspace.task(join_masks, own) for name, own in joined.items()}
        case = CaseFiles(
            method=None,
            images={name: self.placed(lesion, name) for name in names if "images" in given},
            masks={name: staged.outline(lesion, name) for name in names if "mask" in given},
            clinical={name: lesion.clinical[name] for name in self.inputs.clinical},
            size=lesion.compared[self.inputs.size] if self.inputs.size else None,
            size_column=next(
                (own for own in self.inputs.clinical if normalised_text(own) == normalised_text(size)), size
            ),
            features=TableValues.of(self._feature_names, lesion.features.array) if self.inputs.precomputed else None,
            extracted={e.prefix: e.tasks[lesion].file(FEATURES) for e in self.extractions},
            trimmed_by=targets[names[0]].file(MASK) if "mask_slices" in given else None,
        )
        content = [staged.image(lesion, name).content for name in names]
        if lesion.masks and "training_mask" not in given:
            content += [staged.mask(lesion, name).content for name in names]
        features = zip(self._plain_features, map(repr, lesion.features.array.tolist()), strict=True)
        clinical = ((normalised_text(name), repr(value)) for name, value in case.clinical.items())
        values = sorted([*clinical, *(features if case.features else ())])
        content += [repr(case.size)] if self.inputs.size else []
        cases = (case.model_copy(update={"method": method}) for method in self._preparations)
        samples = [self.workspace.task(prepare, own, self.preparing_code) for own in cases]
        return Unit(lesions, digest(content, values), samples, targets)
