"""Why a saved model cannot score a benchmark: it lacks one of the model's inputs, or codes one in another way."""

from collections.abc import Iterator

from harness.bundles.config import BundleConfig, ModelInputs
from harness.cohort.benchmark import Benchmark, as_toml
from harness.cohort.model import Cohort
from harness.cohort.spreadsheet.rows import normalised_text
from harness.errors import InputError
from harness.problems import CORRECT_TABLE, Action, Problem, Remedy
from harness.wording import count, some_of

SYNTHETIC_WEIGHTS = "synthetic weights"
MODEL_INPUT_LACKING = "model input lacking"
EMPTY_MODEL_COLUMN = "empty model column"
UNKNOWN_CATEGORY = "unknown category"

PATIENTS_TO_JUDGE_AN_EMPTY_COLUMN = 10
"""An empty column is a problem only with at least this many patients. Fewer may all lack a value by chance."""
EXPECTED_SHARE_OF_NEW_CATEGORIES = 0.1
"""This share of rows may hold a category that training never met. More suggest another coding, such as F for female."""
EXTRA_ROWS_WITH_RARE_CATEGORIES = 2
"""Where training had rare categories too, even a very small table may hold this many rows with a new one."""


def benchmark_problems(config: BundleConfig, benchmark: Benchmark, *, allow_synthetic: bool) -> Iterator[Problem]:
    """The problems that the benchmark file alone shows."""
    if config.training.synthetic and not (benchmark.synthetic or allow_synthetic):
        yield Problem(
            SYNTHETIC_WEIGHTS,
            f"these weights of {config.name} were trained on synthetic data and mean nothing for real patients; "
            "train on a real cohort, or add --allow-synthetic to try the software",
        )
    for key, message in _lacking_inputs(config, benchmark):
        yield Problem(MODEL_INPUT_LACKING, f"{config.name} {message}", remedies=(Remedy(Action.SET_KEY, key),))


def _lacking_inputs(config: BundleConfig, benchmark: Benchmark) -> Iterator[tuple[str, str]]:
    """Each key of the benchmark file that lacks something, with a message to print after the model's name."""
    inputs = config.inputs
    absent_images = [image for image in inputs.images if image not in benchmark.images]
    if inputs.sees_pixels and absent_images:
        present_images = ", ".join(benchmark.images) or "no images"
        yield (
            "images",
            f"was trained on {', '.join(absent_images)}, which the benchmark lacks (it has {present_images}); "
            "another modality or phase cannot stand in",
        )
    if inputs.needs_mask and not benchmark.has_masks:
        yield "mask", "needs a mask of each lesion"
    if inputs.harmonised and not benchmark.site:
        yield "site", "harmonises the features of each site, so the benchmark file must name the `site` column"
    if inputs.size and normalised_text(inputs.size) != normalised_text(benchmark.size or ""):
        yield "size", f"needs `size = {as_toml(inputs.size)}` in the benchmark file, in the unit of its training"
    listed_columns = {normalised_text(column) for column in benchmark.clinical_columns}
    absent_columns = [column for column in inputs.clinical if normalised_text(column) not in listed_columns]
    if absent_columns:
        yield "clinical", f"needs these in the benchmark's `clinical`: {', '.join(absent_columns)}"
    if inputs.features and not benchmark.features:
        yield "features", f"was trained on feature columns, such as {inputs.features[0]!r}; list them in `features`"


def feature_positions(inputs: ModelInputs, cohort: Cohort) -> dict[str, int]:
    """Where each of the model's features stands among the cohort's. Raises `InputError` if one is not there."""
    position_by_title = {
        normalised_text(title): position for title, position in cohort.lesions[0].features.positions.items()
    }
    absent = [name for name in inputs.features if normalised_text(name) not in position_by_title]
    if absent:
        message = f"{cohort.table}: {count(len(absent), 'feature column')} missing, such as {absent[0]!r}"
        problem = Problem(MODEL_INPUT_LACKING, message, file=cohort.table, column=absent[0], remedies=(CORRECT_TABLE,))
        raise InputError(problem)
    return {name: position_by_title[normalised_text(name)] for name in inputs.features}


def value_problems(inputs: ModelInputs, cohort: Cohort) -> Iterator[Problem]:
    """The problems of the table's cells."""
    for column in inputs.categories:
        if column not in inputs.empty:
            yield from _unknown_category_problems(column, inputs, cohort)
    yield from _empty_columns(inputs, cohort)


def _unknown_category_problems(column: str, inputs: ModelInputs, cohort: Cohort) -> Iterator[Problem]:
    """Gives a problem if more rows hold an unknown category than the rare ones would explain."""
    categories = inputs.categories[column]
    filled = [lesion for lesion in cohort.lesions if lesion.clinical[column] is not None]
    with_new_category = [lesion for lesion in filled if lesion.clinical[column] not in categories]
    rare_share = inputs.rare_share.get(column, 0)
    expected_rows = (EXPECTED_SHARE_OF_NEW_CATEGORIES + rare_share) * len(filled)
    if rare_share:
        expected_rows += EXTRA_ROWS_WITH_RARE_CATEGORIES
    if len(with_new_category) > expected_rows:
        first = with_new_category[0]
        yield Problem(
            UNKNOWN_CATEGORY,
            f"{cohort.where(first)}, column {column!r}: the model does not know {first.clinical[column]!r} "
            f"({count(len(with_new_category), 'row')} in all); use one of {', '.join(categories)}, "
            "or leave the cell empty",
            file=cohort.table,
            patient=first.patient,
            row=first.row,
            column=column,
            remedies=(CORRECT_TABLE,),
        )


def _empty_columns(inputs: ModelInputs, cohort: Cohort) -> Iterator[Problem]:
    if len(cohort.patients) < PATIENTS_TO_JUDGE_AN_EMPTY_COLUMN:
        return
    empty = [column for column in inputs.informative_columns if all(lesion.lacks(column) for lesion in cohort.lesions)]
    if empty:
        yield Problem(
            EMPTY_MODEL_COLUMN,
            f"{cohort.table}: no patient has a value in {some_of(empty)}, which the model was trained on; "
            "fill that in, or train a model without it",
            file=cohort.table,
            column=empty[0],
            remedies=(CORRECT_TABLE,),
        )
