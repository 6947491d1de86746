"""A bundle joined with its entry's code, and the benchmark and cohort made to suit it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from harness.bundles.bundle import CONFIG, Bundle, load_bundle
from harness.bundles.code import bundled_entry, untrusted_code_problem
from harness.bundles.config import BundleConfig
from harness.bundles.suitability import benchmark_problems, feature_positions, value_problems
from harness.cohort.benchmark import Benchmark
from harness.cohort.model import Cohort, FeatureRow
from harness.cohort.spreadsheet.rows import normalised_text
from harness.entries import MANIFEST, Entry, entry_sources, select_entries
from harness.errors import InputError
from harness.names import RowName
from harness.problems import Problem

NO_SHIPPED_WEIGHTS = "no shipped weights"
ENTRY_NOT_FOUND = "entry not found"
OTHER_CODE = "other code"


def open_bundle(source: str, working_folder: Path = Path()) -> Bundle:
    """Opens a bundle's folder, a hub address, or the weights that an entry ships (`zoo/NAME` or `NAME`)."""
    if source.startswith("hf://"):
        from harness.bundles.hub import HubAddress, pull  # slow to import

        return pull(HubAddress.parse(source))
    folder = _folder_of(source, working_folder)
    is_entry = (folder / MANIFEST).exists()
    if not is_entry:
        return load_bundle(folder)
    if not (folder / "weights" / CONFIG).exists():
        message = (
            f"{folder.name} ships no weights; build them with "
            f"`mvi-zoo train {folder.name} --out DIR`, and give DIR here"
        )
        raise InputError(Problem(NO_SHIPPED_WEIGHTS, message, file=folder))
    return load_bundle(folder / "weights")


def _folder_of(source: str, working_folder: Path) -> Path:
    """The folder that `source` means: an existing path, or else the folder of the entry with that name."""
    folder = working_folder / source
    if not folder.exists():
        for entry in entry_sources(working_folder):
            if Path(source) in (Path(entry.name), Path("zoo", entry.name)):
                return entry.folder
    return folder


def _local_entry(config: BundleConfig, entry_folder: Path | None, working_folder: Path) -> Entry:
    """The user's own copy of a bundle's entry. Raises `InputError` if there is none that can read these weights."""
    available_entries = [source.name for source in entry_sources(working_folder)]
    if entry_folder is None and config.entry not in available_entries:
        install = f"install its package ({config.package}), " if config.package else ""
        message = (
            f"these weights are for the entry {config.entry!r}, which `list` does not show, and they bring no code; "
            f"{install}name the entry's folder with --entry, or ask for a bundle made with `train --with-code`"
        )
        raise InputError(Problem(ENTRY_NOT_FOUND, message))

    row = RowName(str(entry_folder or config.entry), config.variant or "")
    (entry,) = select_entries([str(row)], working_folder=working_folder)
    promises_to_read_them = (
        config.weights_version is not None
        and config.weights_version == entry.base_manifest.weights_version
        and config.entry == entry.source.name
    )
    if not promises_to_read_them and entry.code_digest != config.entry_code:
        message = (
            f"{entry.folder} is not the code that trained these weights, and might misread them; "
            "train again, or restore that version (see `weights_version` in docs/methods.md)"
        )
        raise InputError(Problem(OTHER_CODE, message, file=entry.folder))
    return entry


@dataclass(frozen=True)
class SavedModel:
    """Trained weights, with the entry whose code can predict with them."""

    bundle: Bundle
    entry: Entry
    runs_bundled_code: bool = False

    @classmethod
    def open(
        cls, source: str, entry: Path | None = None, *, trust_code: bool = False, working_folder: Path = Path()
    ) -> Self:
        """Opens the bundle at `source`, and finds its code.

        The code is an entry which the user has installed, or the folder `entry`. The code inside the bundle is used
        only with `trust_code`.
        """
        bundle = open_bundle(source, working_folder)
        config = bundle.config
        could_use_bundled_code = bool(config.code) and entry is None
        if could_use_bundled_code and trust_code:
            row = bundled_entry(bundle.folder, config).with_suffix(config.variant or "", clinical_sets=())
            return cls(bundle, row, runs_bundled_code=True)
        try:
            return cls(bundle, _local_entry(config, entry, working_folder))
        except InputError:
            if could_use_bundled_code:
                raise InputError(untrusted_code_problem(bundle.folder, config)) from None
            raise

    @property
    def config(self) -> BundleConfig:
        return self.bundle.config

    def images(self, benchmark: Benchmark) -> list[str]:
        """The benchmark's images that the model uses."""
        inputs = self.config.inputs
        has_training_images = set(inputs.images) <= set(benchmark.images)
        if inputs.sees_pixels or has_training_images:
            return inputs.images
        return benchmark.image_names[:1]  # The model only measures the mask, whose size is the same on any image.

    def adapt_benchmark(self, benchmark: Benchmark, *, allow_synthetic: bool) -> Benchmark:
        """The benchmark, set to read its columns as in training. Raises `InputError` if it lacks a model's input."""
        if problems := list(benchmark_problems(self.config, benchmark, allow_synthetic=allow_synthetic)):
            raise InputError(problems)
        inputs = self.config.inputs
        return benchmark.model_copy(
            update={
                "clinical": list(inputs.clinical),
                "categories": list(inputs.categories),
                "clinical_sets": {},
                "features": benchmark.features if inputs.features else [],
                "size": inputs.size,
            }
        )

    def without_unused_files(self, benchmark: Benchmark) -> Benchmark:
        """The benchmark without the files that the model does not use, so that no patient is left out for them."""
        inputs = self.config.inputs
        used_images = set(self.images(benchmark))
        images = {name: benchmark.images[name] for name in sorted(used_images)}
        finds_lesion_itself = "training_mask" in inputs.given and not inputs.needs_mask
        if finds_lesion_itself:
            images = {name: columns.model_copy(update={"mask": None}) for name, columns in images.items()}
        elif benchmark.shared_mask_image and not all(columns.mask for columns in images.values()):
            # The shared mask can reach the other images only through the one on which it was drawn.
            with_reference = {
                name: benchmark.images[name] for name in sorted({*used_images, benchmark.shared_mask_image})
            }
            return benchmark.model_copy(update={"images": with_reference})
        has_masks = any(columns.mask for columns in images.values())
        masks = benchmark.masks if has_masks else "all"  # "partial" is refused without a mask column.
        return benchmark.model_copy(update={"images": images, "mask": None, "masks": masks, "reference": None})

    def adapt_cohort(self, cohort: Cohort) -> tuple[Cohort, list[Problem]]:
        """The cohort with the features of the training, in their order, and the problems of its table's values.

        Doubts about columns that the model does not use are dropped.
        """
        if not cohort.lesions:
            return cohort, []
        inputs = self.config.inputs
        position_in_table = feature_positions(inputs, cohort)
        position_in_model = {name: position for position, name in enumerate(position_in_table)}
        table_positions = list(position_in_table.values())
        lesions = [
            replace(lesion, features=FeatureRow(position_in_model, lesion.features.array[table_positions]))
            for lesion in cohort.lesions
        ]
        used_columns = {normalised_text(column) for column in inputs.informative_columns}
        doubts = [doubt for doubt in cohort.doubts if not doubt.column or normalised_text(doubt.column) in used_columns]
        cohort = replace(cohort, lesions=lesions, doubts=doubts)
        return cohort, list(value_problems(inputs, cohort))

    def patients_without_values(self, cohort: Cohort) -> dict[str, set[str]]:
        """By column, the patients whose cell is empty or holds a category that the model never met."""
        inputs = self.config.inputs
        gaps: dict[str, set[str]] = {}
        for column in inputs.informative_columns:
            categories = inputs.categories.get(column)
            for lesion in cohort.lesions:
                is_new_category = categories is not None and lesion.value(column) not in categories
                if lesion.lacks(column) or is_new_category:
                    gaps.setdefault(column, set()).add(lesion.patient)
        return gaps
