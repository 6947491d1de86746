"""A bundle's Hugging Face model card."""

from harness.bundles.config import CONSTANT, Config
from harness.report.leaderboard import NOTHING
from harness.report.markdown import escape, table

SYNTHETIC = (
    "**Synthetic weights.** They were trained on simulated patients, to show and test the software, and say "
    "nothing about real ones. No clinical image weights are distributed with mvi-zoo."
)
PATIENT_ROWS = "**These weights hold one row of values for each training lesion.** Treat them as patient data."
HOW_CALLED = (
    "The share of each fold that was called positive was chosen on the other folds, and the threshold above is set "
    "to call the same share of new patients positive."
)
HOW_CALLED_UNTIL_FORMAT_2 = "Each fold's threshold was chosen on the other folds."
WITH_CODE = "The entry's source is in `entry-code/`. It runs only if you add `--trust-code`, so read it first."


def model_card(config: Config) -> str:
    training, inputs = config.training, config.inputs
    tags = ["mvi-zoo", "medical-imaging", *(["synthetic"] if training.synthetic else [])]
    facts = {
        "Entry": config.name,
        "Settings": f"{config.budget} budget",
        "Chosen by inner cross-validation": ", ".join(f"{k} = {config.settings.get(k)}" for k in config.searched),
        "Package": config.package,
        "Outcome": training.outcome,
        "Trained on": f"{training.benchmark}: {training.patients} patients, {training.positives} positive",
        "Images": ", ".join(inputs.images) if inputs.sees_pixels else "",
        "Needs a mask": "yes" if inputs.needs_mask else "no",
        "Clinical columns": ", ".join(sorted(inputs.clinical)),
        "Feature columns": str(len(inputs.features) or ""),
        "Size column": inputs.size,
        "Threshold": config.threshold and f"{config.threshold.value:.3g}: {config.threshold.rule}",
        "Adapted": inputs.adaptation,
        "Made by": config.made_by,
    }
    parts = [
        f"---\nlibrary_name: mvi-zoo\ntags: [{', '.join(tags)}]\n---",
        f"# {escape(config.title)}{' (synthetic)' if training.synthetic else ''}",
        *([SYNTHETIC] if training.synthetic else []),
        *([PATIENT_ROWS] if config.holds_patient_rows else []),
        *([f"**Note:** {CONSTANT}."] if config.constant else []),
        "For research only, not for clinical decisions. The entry's own card describes the method.",
        table(["", ""], ((name, value) for name, value in facts.items() if value)),
        "## Cross-validated results",
        _results(config),
        *(escape(counted.sentence()) for counted in training.doubts),
        "## Use",
        "```\npython -m harness predict THIS_FOLDER --benchmark new-patients.toml --out predictions.csv\n```",
        *([WITH_CODE] if config.code else []),
        "Clinical values must be in the units of the training cohort. "
        "`config.json` lists the inputs, settings and library versions.",
    ]
    return "\n\n".join(parts) + "\n"


def _results(config: Config) -> str:
    found = config.cross_validation
    if config.inputs.rare_share:
        return "None: these weights were fitted without the rare categories, so a run's figures are not theirs."
    if found is None:
        return "None: no run of this entry on this cohort was at hand."
    cells = [str(found), *(NOTHING if own is None else f"{own:.2f}" for own in (found.sensitivity, found.specificity))]
    cohort = "synthetic training cohort" if config.training.synthetic else "training cohort"
    repeated = f", repeated {found.repeats} times" if found.repeats > 1 else ""
    sentences = [f"From {found.folds} patient folds of the {cohort}{repeated}."]
    if config.threshold and found.sensitivity is not None:
        sentences.append(HOW_CALLED if config.format > 2 else HOW_CALLED_UNTIL_FORMAT_2)
    sentences.append("These weights were then fitted on the whole cohort.")
    return " ".join(sentences) + "\n\n" + table(["AUC (95% CI)", "Sensitivity", "Specificity"], [cells])
