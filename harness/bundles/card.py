"""A bundle's Hugging Face model card."""

from collections.abc import Iterator

from harness.bundles.config import CONSTANT_MODEL_NOTE, BundleConfig, CrossValidation
from harness.report.markdown import escape, table
from harness.results.metrics import NOTHING

SYNTHETIC = (
    "**Synthetic weights.** They were trained on simulated patients, to show and test the software, and say "
    "nothing about real ones. No clinical image weights are distributed with mvi-zoo."
)
PATIENT_ROWS = "**These weights hold one row of values for each training lesion.** Treat them as patient data."
RESEARCH_ONLY = "For research only, not for clinical decisions. The entry's own card describes the method."
THRESHOLD_BY_SHARE = (
    "The share of each fold that was called positive was chosen on the other folds, and the threshold above is set "
    "to call the same share of new patients positive."
)
THRESHOLD_BY_FOLD = "Each fold's threshold was chosen on the other folds."
FIRST_FORMAT_WITH_THRESHOLD_BY_SHARE = 3
HOW_TO_PREDICT = "```\nmvi-zoo predict THIS_FOLDER --benchmark new-patients.toml --out predictions.csv\n```"
WITH_CODE = "The entry's source is in `entry-code/`. It runs only if you add `--trust-code`, so read it first."
UNITS = (
    "Clinical values must be in the units of the training cohort. "
    "`config.json` lists the inputs, settings and library versions."
)


def model_card(config: BundleConfig) -> str:
    """The bundle's README.md, as Markdown with the hub's header."""
    return "\n\n".join(_paragraphs(config)) + "\n"


def _paragraphs(config: BundleConfig) -> Iterator[str]:
    yield _hub_header(config)
    if config.training.synthetic:
        yield f"# {escape(config.title)} (synthetic)"
        yield SYNTHETIC
    else:
        yield f"# {escape(config.title)}"
    if config.holds_patient_rows:
        yield PATIENT_ROWS
    if config.constant:
        yield f"**Note:** {CONSTANT_MODEL_NOTE}."
    yield RESEARCH_ONLY
    yield _description_table(config)

    yield "## Cross-validated results"
    yield from _results(config)
    for doubts_of_a_kind in config.training.doubts:
        yield escape(doubts_of_a_kind.sentence())

    yield "## Use"
    yield HOW_TO_PREDICT
    if config.code:
        yield WITH_CODE
    yield UNITS


def _hub_header(config: BundleConfig) -> str:
    tags = ["mvi-zoo", "medical-imaging"]
    if config.training.synthetic:
        tags.append("synthetic")
    return f"---\nlibrary_name: mvi-zoo\ntags: [{', '.join(tags)}]\n---"


def _description_table(config: BundleConfig) -> str:
    """What the model is and what it takes. A row that would be empty is left out."""
    training = config.training
    inputs = config.inputs
    threshold = config.threshold
    searched_settings = [f"{key} = {config.settings.get(key)}" for key in config.searched]
    rows = {
        "Entry": config.name,
        "Settings": f"{config.budget} budget",
        "Chosen by inner cross-validation": ", ".join(searched_settings),
        "Package": config.package,
        "Outcome": training.outcome,
        "Trained on": f"{training.benchmark}: {training.patients} patients, {training.positives} positive",
        "Images": ", ".join(inputs.images) if inputs.sees_pixels else None,
        "Needs a mask": "yes" if inputs.needs_mask else "no",
        "Clinical columns": ", ".join(sorted(inputs.clinical)),
        "Feature columns": str(len(inputs.features)) if inputs.features else None,
        "Size column": inputs.size,
        "Threshold": f"{threshold.value:.3g}: {threshold.rule}" if threshold else None,
        "Adapted": inputs.adaptation,
        "Made by": config.made_by,
    }
    return table(["", ""], [(title, text) for title, text in rows.items() if text])


def _results(config: BundleConfig) -> Iterator[str]:
    """The paragraphs under "Cross-validated results", or the reason why there are no results."""
    figures = config.cross_validation
    if config.inputs.rare_share:
        yield "None: these weights were fitted without the rare categories, so a run's figures are not theirs."
    elif figures is None:
        yield "None: no run of this entry on this cohort was at hand."
    else:
        yield _how_measured(config, figures)
        cells = [str(figures), _rate(figures.sensitivity), _rate(figures.specificity)]
        yield table(["AUC (95% CI)", "Sensitivity", "Specificity"], [cells])


def _how_measured(config: BundleConfig, figures: CrossValidation) -> str:
    cohort = "synthetic training cohort" if config.training.synthetic else "training cohort"
    repeated = f", repeated {figures.repeats} times" if figures.repeats > 1 else ""
    sentences = [f"From {figures.folds} patient folds of the {cohort}{repeated}."]
    if config.threshold and figures.sensitivity is not None:
        is_by_share = config.format >= FIRST_FORMAT_WITH_THRESHOLD_BY_SHARE
        sentences.append(THRESHOLD_BY_SHARE if is_by_share else THRESHOLD_BY_FOLD)
    sentences.append("These weights were then fitted on the whole cohort.")
    return " ".join(sentences)


def _rate(value: float | None) -> str:
    return NOTHING if value is None else f"{value:.2f}"
