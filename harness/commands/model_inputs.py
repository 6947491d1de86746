"""For `train`: describes a model's inputs, so that its bundle can read and check new patients in the same way."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from harness.bundles.config import ModelInputs
from harness.bundles.titles import titles_of
from harness.cohort.checks.identifiers import IF_MEASURED, identifying_columns
from harness.cohort.model import Lesion
from harness.errors import InputError
from harness.events import warn
from harness.pipeline.planning.recipe import Recipe
from harness.pipeline.preparing.doubts.training_ranges import column_ranges, scan_ranges
from harness.pipeline.preparing.staging import StagedCohort
from harness.privacy import LEAST_PATIENTS, shared_texts
from harness.problems import Action, Problem, Remedy
from harness.wording import some_of

IDENTIFIER_AS_INPUT = "identifier as input"

SMALLEST_SHARE = 0.01
"""Shares are stored with two decimals, and one that rounded to 0 would read as "none"."""


def describe_inputs(recipe: Recipe, staged: StagedCohort, lesions: Sequence[Lesion]) -> ModelInputs:
    """What the entry takes from these training lesions. Raises `InputError` if that includes an identifier."""
    inputs = recipe.inputs
    clinical = list(dict.fromkeys(inputs.clinical))
    features = list(lesions[0].features) if inputs.precomputed else []
    size = [inputs.size] if inputs.size else []
    used_columns = [*clinical, *features, *size]
    _refuse_identifiers(lesions, used_columns, clinical, features)

    values = {column: _filled_values(lesions, column) for column in used_columns}
    # A column of numbers holds floats, with NaN where a cell is empty.
    text_columns = [column for column in clinical if not isinstance(lesions[0].clinical[column], float)]
    categories = {column: sorted(shared_texts(values[column])) for column in text_columns}
    distinct_numbers = {column: len(set(values[column])) for column in values if column not in categories}
    varying_columns = [column for column, distinct in distinct_numbers.items() if distinct > 1]

    described = ModelInputs(
        given=sorted(inputs.given),
        images=list(inputs.images),
        adaptation=inputs.adaptation,
        numbers=[column for column in clinical if column not in categories],
        categories=categories,
        rare_share=_rare_shares(values, categories),
        features=features,
        size=inputs.size,
        empty=[column for column in values if not values[column]],
        constant=[column for column, distinct in distinct_numbers.items() if distinct == 1],
        units={column: unit for column, unit in staged.cohort.units.items() if column in distinct_numbers},
        column_ranges=column_ranges(lesions, varying_columns),
        regions=recipe.manifest.radiomics.regions,
        radiomics_params=dict(recipe.radiomics_params),
        spacing_mm=recipe.spacing_mm,
        mask_margin_mm=recipe.manifest.training_mask_margin_mm,
        harmonised=recipe.harmonised,
        titles=titles_of(staged.cohort, used_columns, with_images=bool(inputs.images)),
    )
    images_seen = inputs.images if described.sees_pixels else ()
    return described.model_copy(update={"scan_ranges": scan_ranges(staged, lesions, images_seen)})


def without_rare_categories(staged: StagedCohort, inputs: ModelInputs) -> StagedCohort:
    """The cohort with its rare categories emptied.

    Saved weights contain the names of the categories in the training data. So the entry must never see a category
    that is rare enough to identify a patient.
    """
    if inputs.rare_share:
        columns = some_of(list(inputs.rare_share))
        warn(f"Categories that fewer than {LEAST_PATIENTS} patients share are trained as empty, in {columns}.")
    lesions = []
    for lesion in staged.cohort.lesions:
        clinical = dict(lesion.clinical)
        for column, common_categories in inputs.categories.items():
            if clinical[column] not in common_categories:
                clinical[column] = None
        lesions.append(replace(lesion, clinical=clinical))
    return replace(staged, cohort=replace(staged.cohort, lesions=lesions))


def _refuse_identifiers(
    lesions: Sequence[Lesion], used_columns: Sequence[str], clinical: Sequence[str], features: Sequence[str]
) -> None:
    """Raises `InputError` for columns of identifiers, since a stored median or quantile is often one patient's id."""
    problems = []
    for column in identifying_columns(lesions, list(dict.fromkeys(used_columns))):
        if column in clinical:
            key = "clinical"
        elif column in features:
            key = "features"
        else:
            key = "size"
        message = (
            f"the column {column!r} has values that patients do not share, as names or hospital numbers do; "
            f"weights must hold no identifier, so take it out of `{key}`. {IF_MEASURED}"
        )
        remedy = Remedy(Action.REMOVE_FROM_KEY, key, column)
        problems.append(Problem(IDENTIFIER_AS_INPUT, message, column=column, remedies=(remedy,)))
    if problems:
        raise InputError(problems)


def _filled_values(lesions: Sequence[Lesion], column: str) -> list[float | str | None]:
    """A column's filled cells. A value that several lesions of one patient share is listed once."""
    patient_values = {(lesion.patient, lesion.value(column)) for lesion in lesions if not lesion.lacks(column)}
    return [value for _patient, value in patient_values]


def _rare_shares(
    values: Mapping[str, Sequence[float | str | None]], categories: Mapping[str, Sequence[str]]
) -> dict[str, float]:
    """For each column that has values outside its common `categories`, their share of its filled cells."""
    shares = {}
    for column, common_categories in categories.items():
        rare_values = [value for value in values[column] if value not in common_categories]
        if rare_values:
            shares[column] = max(round(len(rare_values) / len(values[column]), 2), SMALLEST_SHARE)
    return shares
