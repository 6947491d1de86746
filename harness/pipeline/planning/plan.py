"""Plans the tasks of one entry on one cohort.

This module decides what a job may see: it gets no patient id, and no label of a held-out patient.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from harness.cohort.model import Lesion
from harness.cohort.splits import Split, inner_folds
from harness.contract import modality
from harness.entries.requirements import require_installed
from harness.execution.dependencies import StepDependencies
from harness.execution.step import File, Values
from harness.execution.store import Task
from harness.files import digest
from harness.pipeline.planning import pretrained
from harness.pipeline.planning.cases import DEFAULT_SIZE_COLUMN, CaseBuilder, keep_feature_names
from harness.pipeline.planning.extraction import ExtractionPlan
from harness.pipeline.planning.recipe import Recipe
from harness.pipeline.preparing.staging import StagedCohort
from harness.steps.align import MASK, RegisteredImage
from harness.steps.extract import extract
from harness.steps.fit import Fitted, Predicted, fit, predict
from harness.steps.method import Method
from harness.steps.prepare import SAMPLE, CaseFiles, Prepared, TableValues, prepare
from harness.steps.radiomics_names import RadiomicsNames
from harness.steps.segmentation import MasksToJoin, join_masks
from harness.steps.split_data import Candidate, SplitData
from harness.steps.stability import FeatureFilePair


@dataclass(frozen=True)
class SampleUnit:
    """What one sample is made from: a lesion or, for an entry that segments, a scan with all its lesions."""

    lesions: Sequence[Lesion]
    content: str
    """A digest of the data that the entry is given, free of ids, labels and file formats."""
    samples: Sequence[Task[CaseFiles, Prepared]]
    """The tasks that prepare the unit. There is one, unless the entry searches over settings that `prepare` reads."""
    targets: Mapping[str, Task[MasksToJoin, Values]]
    """For an entry that segments, the mask to learn on each image. Empty if one of the lesions has no mask."""

    @cached_property
    def file(self) -> File:
        """The file of its first sample."""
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

    def target_file(self, image_name: str) -> File | None:
        """Gives the mask to learn on this image, or None if the unit has no targets."""
        return self.targets[image_name].file(MASK) if self.targets else None


@dataclass(frozen=True)
class SplitJob:
    """The task that predicts a split's test patients, after a fit or from saved weights."""

    split: Split
    task: Task[Any, Any]
    held_out: Sequence[SampleUnit]
    """The units of the test patients, in the order of the task's answers."""

    @property
    def result(self) -> Predicted:
        return self.task.result

    @property
    def chosen_settings(self) -> dict[str, Any]:
        """The settings that the job's search chose. Empty if nothing was searched."""
        if not isinstance(self.result, Fitted) or self.result.choice is None:
            return {}
        return self.task.step_input.candidates[self.result.choice.index].settings

    @property
    def fitted_data(self) -> SplitData:
        """The input of the job's final fit, with the settings and samples that the search chose, if there was one."""
        choice = self.task.result.choice
        return self.task.step_input.with_candidate(choice.index if choice else None)


def whole_case(staged: StagedCohort, lesion: Lesion) -> CaseFiles:
    """Gives all that the cohort has of a lesion, apart from its label."""
    benchmark = staged.cohort.benchmark
    if lesion.masks:
        images = {name: staged.aligned_image(lesion, name) for name in benchmark.image_names}
        masks = {name: staged.aligned_mask(lesion, name) for name in benchmark.image_names}
    else:
        images = {name: RegisteredImage(image=staged.image(lesion, name).file) for name in benchmark.image_names}
        masks = {}
    return CaseFiles(
        method=None,
        images=images,
        masks=masks,
        clinical=dict(lesion.clinical),
        size=lesion.comparator_values[benchmark.size] if benchmark.size else None,
        size_column=benchmark.size or DEFAULT_SIZE_COLUMN,
        features=TableValues.pack(keep_feature_names(staged), lesion.features.array),
        extracted={},
    )


class Plan:
    """Makes the tasks of one entry on one cohort, without running them. With `weights`, nothing is fitted.

    It raises `EntryUnavailable` where a library or a pretrained file that the entry needs cannot be had.
    """

    code: File
    """The cache's copy of the entry's folder."""
    preparing_code: File | None
    """The same as `code`, or None if the entry has no `prepare`. Entries without one share their samples."""

    def __init__(self, recipe: Recipe, staged: StagedCohort, weights: File | None = None) -> None:
        self.recipe = recipe
        self.manifest = recipe.manifest
        self.inputs = recipe.inputs
        self.weights = weights
        self.staged = staged
        self.workspace = staged.workspace
        if not self.workspace.is_contained:
            require_installed(recipe.entry)

        self.extractions = self._plan_extractions()
        self.uses_gpu = self.manifest.gpu and self.workspace.has_gpu
        self.code = self.workspace.store.keep("entries", recipe.entry.files)
        self.preparing_code = self.code if recipe.entry.may_prepare else None
        self.method = Method(
            folder=self.code, settings=self.manifest.settings, seed=recipe.seed, pretrained=self._fetch_pretrained()
        )
        self._cases = CaseBuilder(staged, self.inputs, self.extractions)
        self._entry_segments = "training_mask" in self.inputs.given

    @cached_property
    def units(self) -> list[SampleUnit]:
        """The cohort's units: one for each lesion or, if the entry segments, one for each scan."""
        lesions = self.staged.cohort.lesions
        if not self._entry_segments:
            return [self._unit([lesion]) for lesion in lesions]
        lesions_by_scan: dict[tuple[str, ...], list[Lesion]] = {}
        for lesion in lesions:
            image_contents = tuple(self.staged.image(lesion, name).content for name in self.inputs.images)
            lesions_by_scan.setdefault(image_contents, []).append(lesion)
        return [self._unit(scan_lesions) for scan_lesions in lesions_by_scan.values()]

    def job(self, split: Split) -> SplitJob:
        """Gives the job that fits on the split's training patients, or takes the saved weights, and then predicts."""
        split_data = self.split_data(split)
        task: Task[Any, Any]
        if self.weights:
            task = self.workspace.task(predict, split_data.with_weights(self.weights), self.code)
        else:
            task = self.workspace.task(fit, split_data, self.code)
        return SplitJob(split, task, self.held_out(split))

    def split_data(self, split: Split) -> SplitData:
        """Gives all that a split's job may see. It has no id, and no label or mask of a held-out patient."""
        training_patients = [units for units in self._shuffled_patients if units[0].patient in split.train]
        train = [unit for units in training_patients for unit in units]
        patient_numbers = [number for number, units in enumerate(training_patients) for _ in units]
        test = self.held_out(split)

        sites = []
        test_sites = []
        if self.recipe.harmonised:  # Sites are hashed, since their names must reach neither a job nor a bundle.
            sites = [digest(unit.site) if unit.site else "" for unit in train]
            test_sites = [digest(unit.site) for unit in test]

        candidates = []
        search_folds = []
        if self.manifest.search:
            patient_labels = [max(unit.label for unit in units) for units in training_patients]
            patient_folds = inner_folds(patient_labels, self.manifest.search_folds)
            search_folds = [patient_folds[number] for number in patient_numbers]
            candidates = [self._candidate(settings, train, test) for settings in self.manifest.candidates()]

        return SplitData(
            method=self.method.model_copy(update={"gpu": self.uses_gpu}),
            train=[unit.file for unit in train],
            labels=[unit.label for unit in train],
            patients=patient_numbers,
            masks=self._training_masks(train),
            test=[unit.file for unit in test],
            repeat=split.repeat,
            features=self._radiomics_names,
            clinical=list(self.inputs.clinical),
            features_of_both_masks=self._features_of_both_masks(train),
            sites=sites,
            test_sites=test_sites,
            candidates=candidates,
            inner_folds=search_folds,
        )

    def held_out(self, split: Split) -> list[SampleUnit]:
        """Gives the units of the split's test patients, in the order in which they are predicted."""
        return [unit for unit in self._testing_order if unit.patient in split.test]

    def entry_image(self, lesion: Lesion, name: str) -> RegisteredImage:
        """Gives one of the lesion's images as the entry gets it."""
        return self._cases.image(lesion, name)

    def pretrained_checksums(self) -> dict[str, str]:
        """Gives the SHA-256 of each pretrained file that predictions still depend on once the weights are saved."""
        return {
            f"pretrained/{name}": file.identity
            for name, file in self.method.pretrained.items()
            if not self.manifest.pretrained[name].fit_only
        }

    def step_dependencies(self) -> list[StepDependencies]:
        """Gives the source and the libraries of each step that the entry goes through."""
        codes = [self.workspace.code(prepare, self.preparing_code), self.workspace.code(fit, self.code)]
        if self.extractions:
            codes.append(self.workspace.code(extract))
        return codes

    def code_digest(self) -> str:
        """Gives a digest of the entry's files, its settings, its pretrained files and the source of its steps."""
        sources = [code.source for code in self.step_dependencies()]
        return digest(self.code.identity, self.manifest.effective(), self.pretrained_checksums(), sources)

    def _plan_extractions(self) -> list[ExtractionPlan]:
        params = self.recipe.radiomics_params
        if not params:
            return []
        return [
            ExtractionPlan(self.staged, name, region, params[modality(name)], self.recipe.spacing_mm)
            for name in self.inputs.images
            for region in self.manifest.radiomics.regions
        ]

    def _fetch_pretrained(self) -> dict[str, File]:
        """Copies into the cache the pretrained files that this plan's jobs will read."""
        files = {}
        for name, item in self.manifest.pretrained.items():
            has_its_input = item.only_with is None or item.only_with in self.inputs.given
            is_only_for_a_skipped_fit = self.weights is not None and item.fit_only
            if has_its_input and not is_only_for_a_skipped_fit:
                files[name] = self.workspace.store.keep_file("pretrained", pretrained.download(item))
        return files

    def _unit(self, lesions: Sequence[Lesion]) -> SampleUnit:
        """Plans the samples of one lesion, or of one scan. A scan's sample is made from its first lesion's data."""
        targets = self._target_masks(lesions)
        trimmed_by = targets[self.inputs.images[0]].file(MASK) if "mask_slices" in self.inputs.given else None
        case = self._cases.case(lesions[0], trimmed_by)
        samples = [
            self.workspace.task(prepare, case.model_copy(update={"method": method}), self.preparing_code)
            for method in self._preparing_methods
        ]
        return SampleUnit(lesions, self._cases.content_digest(lesions[0], case), samples, targets)

    def _target_masks(self, lesions: Sequence[Lesion]) -> dict[str, Task[MasksToJoin, Values]]:
        """For an entry that segments, plans to join the masks of a scan's lesions on each of its images."""
        if not (self._entry_segments and all(lesion.masks for lesion in lesions)):
            return {}
        targets = {}
        for name in self.inputs.images:
            outlines = [self.staged.aligned_mask(lesion, name) for lesion in lesions]
            to_join = MasksToJoin(outlines=outlines, margin_mm=self.manifest.training_mask_margin_mm)
            targets[name] = self.workspace.task(join_masks, to_join)
        return targets

    def _training_masks(self, train: Sequence[SampleUnit]) -> list[tuple[str, list[File | None]]]:
        """For an entry that segments, gives each image's name with the mask of each training unit on it."""
        if not self._entry_segments:
            return []
        return [(name, [unit.target_file(name) for unit in train]) for name in self.inputs.images]

    def _features_of_both_masks(self, train: Sequence[SampleUnit]) -> dict[str, list[FeatureFilePair | None]]:
        """Gives, for each extraction with second masks, each training unit's features from both masks."""
        return {
            extraction.prefix: [extraction.files_of_both_masks(unit.lesions[0]) for unit in train]
            for extraction in self.extractions
            if extraction.second_mask_tasks
        }

    def _candidate(
        self, settings: dict[str, Any], train: Sequence[SampleUnit], test: Sequence[SampleUnit]
    ) -> Candidate:
        """Gives one combination of searched settings.

        If these settings need other samples than each unit's first one, the candidate also holds those samples.
        """
        sample_index = self._preparing_methods.index(self._preparing_method(settings))
        if sample_index == 0:
            return Candidate(settings=settings)
        samples = {
            "train": [unit.samples[sample_index].file(SAMPLE) for unit in train],
            "test": [unit.samples[sample_index].file(SAMPLE) for unit in test],
        }
        return Candidate(settings=settings, samples=samples)

    @cached_property
    def _preparing_methods(self) -> list[Method | None]:
        """One `Method` for each distinct set of settings that `prepare` gets. A unit has one sample for each."""
        methods = []
        for settings in self.manifest.candidates():
            method = self._preparing_method(settings)
            if method not in methods:
                methods.append(method)
        return methods

    def _preparing_method(self, searched_settings: Mapping[str, Any]) -> Method | None:
        """Gives the entry's `Method` with only the settings that `prepare` gets, or None if it has no `prepare`."""
        if not self.preparing_code:
            return None
        settings = {**self.method.settings, **searched_settings}
        if self.manifest.prepare_settings is not None:
            settings = {name: settings[name] for name in self.manifest.prepare_settings}
        return self.method.model_copy(update={"settings": settings})

    @cached_property
    def _radiomics_names(self) -> RadiomicsNames:
        columns = list(self.staged.cohort.lesions[0].features) if self.inputs.precomputed else []
        return RadiomicsNames(columns=columns, prefixes=[extraction.prefix for extraction in self.extractions])

    @cached_property
    def _shuffled_patients(self) -> list[list[SampleUnit]]:
        """A list of units for each patient, with the patients sorted by a hash of their data and the seed.

        Ids and the order of rows often reveal the label, so they must not decide the order.
        """
        units_by_patient: dict[str, list[SampleUnit]] = {}
        for unit in sorted(self.units, key=lambda unit: (unit.content, unit.label)):
            units_by_patient.setdefault(unit.patient, []).append(unit)

        def shuffling_key(units: list[SampleUnit]) -> tuple[str, list[int]]:
            contents = [unit.content for unit in units]
            return digest(self.recipe.seed, contents), [unit.label for unit in units]

        return sorted(units_by_patient.values(), key=shuffling_key)

    @cached_property
    def _testing_order(self) -> list[SampleUnit]:
        """All units, sorted by the digest of their data. A hash breaks ties, so that the order reveals no ids."""
        return sorted(self.units, key=lambda unit: (unit.content, digest(self.recipe.seed, unit.patient, unit.name)))
