"""A bundle joined with its entry's code, and held against a new cohort."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from harness.bundles.bundle import CONFIG, Bundle, load_bundle
from harness.bundles.code import bundled_entry, what_to_read
from harness.bundles.config import Config
from harness.cohort.benchmark import Benchmark, as_toml
from harness.cohort.model import Cohort, FeatureRow
from harness.cohort.spreadsheet.rows import normalised_text
from harness.entries import MANIFEST, Entry, entry_sources, select_entries
from harness.errors import InputError
from harness.wording import count, some_of

GAPS_ARE_NO_CHANCE_FROM = 10
"""Among fewer patients, all may happen to lack one laboratory value."""


def open_bundle(source: str) -> Bundle:
    """From a bundle's folder, a hub address, or an entry that ships weights (`zoo/NAME` or `NAME`)."""
    if source.startswith("hf://"):
        from harness.bundles.hub import Address, pull  # slow to import

        return pull(Address.parse(source))
    folder = Path(source)
    if not folder.exists():
        folder = next((s.folder for s in entry_sources() if folder in (Path(s.name), Path("zoo", s.name))), folder)
    if not (folder / MANIFEST).exists():
        return load_bundle(folder)
    if not (folder / "weights" / CONFIG).exists():
        raise InputError(
            f"{folder.name} ships no weights; build them with "
            f"`python -m harness train {folder.name} --out DIR`, and give DIR here"
        )
    return load_bundle(folder / "weights")


def _local_entry(config: Config, folder: Path | None) -> Entry:
    if folder is None and config.entry not in [source.name for source in entry_sources()]:
        install = f"install its package ({config.package}), " if config.package else ""
        raise InputError(
            f"these weights are for the entry {config.entry!r}, which `list` does not show, and they bring no code; "
            f"{install}name the entry's folder with --entry, or ask for a bundle made with `train --with-code`"
        )
    (local,) = select_entries([f"{folder or config.entry}" + (f":{config.variant}" if config.variant else "")])
    promised = config.weights_version is not None and config.weights_version == local.published.weights_version
    if not (promised and local.source.name == config.entry) and local.code_digest != config.entry_code:
        raise InputError(
            f"{local.folder} is not the code that trained these weights, and might misread them; "
            "train again, or restore that version (see `weights_version` in docs/entries.md)"
        )
    return local


@dataclass(frozen=True)
class SavedModel:
    bundle: Bundle
    entry: Entry
    runs_bundled_code: bool = False

    @classmethod
    def open(cls, source: str, entry: Path | None = None, *, trust_code: bool = False) -> Self:
        """The code is an entry that the user has installed or named. Only `trust_code` takes the bundle's own."""
        bundle = open_bundle(source)
        config = bundle.config
        if trust_code and config.code and not entry:
            return cls(bundle, bundled_entry(bundle.folder, config).with_suffix(config.variant or "", ()), True)
        try:
            return cls(bundle, _local_entry(config, entry))
        except InputError:
            if config.code and not entry:
                raise InputError(what_to_read(bundle.folder, config)) from None
            raise

    @property
    def config(self) -> Config:
        return self.bundle.config

    def images(self, benchmark: Benchmark) -> list[str]:
        """Those that it uses. A mask's size is the same on any image."""
        inputs = self.config.inputs
        is_there = set(inputs.images) <= set(benchmark.images)
        return inputs.images if inputs.sees_pixels or is_there else benchmark.image_names[:1]

    def fit_benchmark(self, benchmark: Benchmark, *, allow_synthetic: bool) -> Benchmark:
        """Checks that it offers the model's inputs, and has clinical columns read as they were in training."""
        if problems := list(self._benchmark_problems(benchmark, allow_synthetic)):
            raise InputError(problems)
        inputs = self.config.inputs
        columns = {"clinical": list(inputs.clinical), "categories": list(inputs.categories), "clinical_sets": {}}
        features = benchmark.features if inputs.features else []
        return benchmark.model_copy(update={**columns, "features": features, "size": inputs.size})

    def narrowed(self, benchmark: Benchmark) -> Benchmark:
        """Without the files the model does not use, whose absence should cost no patient a prediction."""
        used = set(self.images(benchmark))
        images = {name: benchmark.images[name] for name in sorted(used)}
        if "training_mask" in self.config.inputs.given and not self.config.inputs.needs_mask:
            images = {name: columns.model_copy(update={"mask": None}) for name, columns in images.items()}
        elif (reference := benchmark.drawn_on) and not all(columns.mask for columns in images.values()):
            return benchmark.model_copy(update={"images": {n: benchmark.images[n] for n in sorted({*used, reference})}})
        masks = benchmark.masks if any(columns.mask for columns in images.values()) else "all"
        return benchmark.model_copy(update={"images": images, "mask": None, "masks": masks, "reference": None})

    def fit_cohort(self, cohort: Cohort) -> tuple[Cohort, list[str]]:
        """With the features, names and order of the training; and the problems of the table's values."""
        inputs = self.config.inputs
        if not cohort.lesions:
            return cohort, []
        titles = {normalised_text(title): title for title in cohort.lesions[0].features}
        if absent := [name for name in inputs.features if normalised_text(name) not in titles]:
            raise InputError(f"{cohort.table}: {count(len(absent), 'feature column')} missing, such as {absent[0]!r}")
        positions = {name: position for position, name in enumerate(inputs.features)}
        sources = [cohort.lesions[0].features.positions[titles[normalised_text(name)]] for name in positions]
        lesions = [replace(own, features=FeatureRow(positions, own.features.array[sources])) for own in cohort.lesions]
        used = set(map(normalised_text, inputs.informative_columns))
        doubts = [doubt for doubt in cohort.doubts if not doubt.column or normalised_text(doubt.column) in used]
        cohort = replace(cohort, lesions=lesions, doubts=doubts)
        return cohort, [*self._value_problems(cohort), *self._empty_columns(cohort)]

    def gaps(self, cohort: Cohort) -> dict[str, set[str]]:
        """By column, the patients for whom the model has no value that it can use."""
        inputs = self.config.inputs
        gaps: dict[str, set[str]] = {}
        for column in inputs.informative_columns:
            known = inputs.categories.get(column)
            for lesion in cohort.lesions:
                if lesion.lacks(column) or (known is not None and lesion.value(column) not in known):
                    gaps.setdefault(column, set()).add(lesion.patient)
        return gaps

    def _empty_columns(self, cohort: Cohort) -> Iterator[str]:
        columns = self.config.inputs.informative_columns
        empty = [name for name in columns if all(lesion.lacks(name) for lesion in cohort.lesions)]
        if empty and len(cohort.patients) >= GAPS_ARE_NO_CHANCE_FROM:
            yield (
                f"{cohort.table}: no patient has a value in {some_of(empty)}, which the model was trained on; "
                "fill that in, or train a model without it"
            )

    def _benchmark_problems(self, benchmark: Benchmark, allow_synthetic: bool) -> Iterator[str]:
        name, inputs = self.config.name, self.config.inputs
        if self.config.training.synthetic and not (benchmark.synthetic or allow_synthetic):
            yield (
                f"these weights of {name} were trained on synthetic data and mean nothing for real patients; "
                "train on a real cohort, or add --allow-synthetic to try the software"
            )
        if inputs.sees_pixels and (absent := [image for image in inputs.images if image not in benchmark.images]):
            yield (
                f"{name} was trained on {', '.join(absent)}, which the benchmark lacks "
                f"(it has {', '.join(benchmark.images) or 'no images'}); another modality or phase cannot stand in"
            )
        if inputs.needs_mask and not benchmark.has_masks:
            yield f"{name} needs a mask of each lesion"
        if inputs.harmonised and not benchmark.site:
            yield f"{name} harmonises the features of each site, so the benchmark file must name the `site` column"
        if inputs.size and normalised_text(inputs.size) != normalised_text(benchmark.size or ""):
            yield f"{name} needs `size = {as_toml(inputs.size)}` in the benchmark file, in the unit of its training"
        listed = set(map(normalised_text, benchmark.clinical_columns))
        if absent := [column for column in inputs.clinical if normalised_text(column) not in listed]:
            yield f"{name} needs these in the benchmark's `clinical`: {', '.join(absent)}"
        if inputs.features and not benchmark.features:
            yield f"{name} was trained on feature columns, such as {inputs.features[0]!r}; list them in `features`"

    def _value_problems(self, cohort: Cohort) -> Iterator[str]:
        inputs = self.config.inputs
        for column, known in inputs.categories.items():
            filled = [lesion for lesion in cohort.lesions if lesion.clinical[column] is not None]
            new = [lesion for lesion in filled if lesion.clinical[column] not in known]
            # A rare category is to be expected. Many are another coding, such as F for female.
            rare = inputs.rare_share.get(column, 0)
            if len(new) > (0.1 + rare) * len(filled) + 2 * (rare > 0) and column not in inputs.empty:
                yield (
                    f"{cohort.where(new[0])}, column {column!r}: the model does not know {new[0].clinical[column]!r} "
                    f"({count(len(new), 'row')} in all); use one of {', '.join(known)}, or leave the cell empty"
                )
