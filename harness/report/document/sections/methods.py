"""The methods, from what really ran. The page and the manuscript share these words."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from harness.privacy import without_paths
from harness.report.document.blocks import Block, TableBlock
from harness.report.document.sections.final_models import final_models, per_lesion, uses_firth
from harness.report.document.sections.summary import left_out
from harness.report.leaderboard import how_often, threshold_rule
from harness.results.folder import StoredRun
from harness.results.schema import Evaluation, Search, entry_of
from harness.stats.chance import COIN_TOSS
from harness.stats.thresholds import has_tiny_folds
from harness.version import cited
from harness.wording import count

ENGINES = {
    "mvi-zoo": "by mvi-zoo's own implementation of PyRadiomics' definitions, which is tested against PyRadiomics 3.1",
    "pyradiomics": "by PyRadiomics (the distribution pyradiomics-bhklab)",
    None: "by mvi-zoo with the definitions and values of PyRadiomics",  # An earlier run, which used parts of both.
}


def sections(run: StoredRun) -> dict[str, list[str]]:
    """The paragraphs under each heading."""
    found = {
        "Design": [" ".join(_design(run))],
        "Images and features": [*_images(run), *_radiomics(run)],
        "Stability and harmonisation of features": list(_robustness(run)),
        "Models": list(_models(run)),
        "Statistical analysis": [" ".join(_statistics(run)), *_further_statistics(run)] if run.rows else [],
    }
    return {heading: paragraphs for heading, paragraphs in found.items() if paragraphs}


def software(run: StoredRun) -> str:
    libraries = sorted(
        {f"{name} {version}" for row in run.rows for name, version in row.versions.items()}, key=str.lower
    )
    return f"Libraries that the entries' code used: {', '.join(libraries)}."


def blocks(run: StoredRun) -> Iterator[Block]:
    yield from (paragraph for paragraphs in sections(run).values() for paragraph in paragraphs)
    if not run.rows:
        return
    header = ["Entry", "Budget", "Images", "Settings", "Pretrained", "Ran on", "Code"]
    rows = []
    for row in run.rows:
        settings = (f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in row.settings.items())
        lists = (without_paths(", ".join(own)) or None for own in (row.images, settings, row.pretrained.values()))
        ran_on = f"{row.processor} ({row.device}, {row.backend})" if row.fitted else None
        rows.append([row.name, row.budget, *lists, ran_on, row.code[:12] or None])
    yield TableBlock("settings", "Each entry's settings.", header, rows, folded=True)
    users: dict[tuple[str, str], list[str]] = {}
    for row in run.rows:
        for library in row.versions.items():
            users.setdefault(library, []).append(row.name)
    yield software(run)
    versions = [[*library, ", ".join(names)] for library, names in sorted(users.items())]
    yield TableBlock("versions", "Library versions.", ["Library", "Version", "Entries"], versions, folded=True)


def evaluation_blocks(results: Evaluation) -> Iterator[Block]:
    models = (f"{row.name}, trained on {count(row.trained_on['patients'], 'other patient')}" for row in results.models)
    yield (
        f"The outcome was “{results.outcome}”. With {cited(results.mvi_zoo, results.commit)}, "
        f"{count(results.patients, 'synthetic patient' if results.synthetic else 'patient')} ({results.positives} "
        f"positive) were scored by models whose weights and thresholds were fixed beforehand: {'; '.join(models)}. "
        f"A patient with several lesions was scored by the highest probability. {_external(results.looks)}"
    )
    rows = [[row.name, row.trained_on["benchmark"], row.threshold, row.weights_sha256] for row in results.models]
    yield TableBlock("models", "The models.", ["Entry", "Trained on", "Threshold", "SHA-256 of the weights"], rows)


def _external(looks: int) -> str:
    return (
        "External AUCs have the ordinary DeLong interval and paired test (DeLong et al. 1988), and rates have Wilson's "
        f"interval. Results on the external patients were looked at {how_often(looks)}."
    )


def _design(run: StoredRun) -> Iterator[str]:
    results = run.results
    kind = "synthetic patient" if results.synthetic else "patient"
    yield (
        f"The outcome was “{results.outcome}”. With {cited(results.mvi_zoo, results.commit)}, "
        f"{count(results.patients, kind)} ({results.positives} positive) were split by patient into "
        f"{results.folds} folds,"
    )
    pinned = run.cohort.pinned_folds
    strata = "label and site" if len({patient.site for patient in run.cohort.group(external=False)}) > 1 else "label"
    yield "as the cohort's table specified." if pinned else f"stratified by {strata} (seed {results.seed})."
    if (repeats := max((row.repeats for row in run.rows), default=1)) > 1:
        fewer = ", ".join(f"{row.name} had {row.repeats}" for row in run.rows if row.repeats < repeats)
        yield f"This was done {repeats} times with different folds{f' ({fewer})' * bool(fewer)}."
    tuned = " and tuned" * all(row.tried == 1 for row in run.rows)  # Else it was also chosen by its held-out AUC.
    if excluded := results.exclusions:
        yield f"Excluded beforehand: {', '.join(f'{number} ({reason})' for reason, number in excluded.items())}."
    yield f"Every entry had the same folds, and was fitted{tuned} on each fold's training patients alone."
    if results.lesions > results.patients:
        yield (
            f"The patients had {results.lesions} lesions; a patient was positive if any lesion was, and was scored "
            "by the highest probability."
        )
    if earlier := _fitted_earlier(run):
        yield f"These entries had been fitted with earlier code or settings: {'; '.join(earlier)}."
    if results.external:
        yield (
            f"A further {count(results.external.patients, 'patient')} from external sites took no part in this, "
            "and were scored by a model trained on all the others."
        )


def _fitted_earlier(run: StoredRun) -> list[str]:
    """A row that is not stale would come out the same today."""
    return [f"{row.name}, with {row.made_with or 'an earlier release'}" for row in run.rows if row.stale and row.fitted]


def _images(run: StoredRun) -> Iterator[str]:
    if moved := next((row.registration for row in run.rows if row.registration), None):
        yield (
            "Images without a mask of their own were rigidly registered to the image on which the mask was drawn, by "
            "the directions of their edges: first over the liver, and then over the lesion and 25 mm around it. The "
            f"median shift was {moved['median_shift_mm']:.1f} mm."
        )
    if on_table := [row.name for row in run.rows if "radiomics" in row.given and not row.radiomics]:
        yield f"The features of {', '.join(on_table)} had been extracted beforehand, and came from the cohort's table."


def _radiomics(run: StoredRun) -> Iterator[str]:
    users: dict[tuple[str, str], list[str]] = {}
    by_engine: dict[str | None, dict[str, None]] = {}
    for row in run.rows:
        for modality, settings in row.radiomics.items():
            users.setdefault((modality, _extraction(settings)), []).append(row.name)
            by_engine.setdefault(settings.get("engine"), {})[row.name] = None
    for engine, named in by_engine.items():
        whose = f" of {', '.join(named)}" * (len(by_engine) > 1)
        yield f"Radiomics features{whose} were computed {ENGINES[engine]}."
    if users:
        yield "Settings that are not named here were PyRadiomics' defaults."
    yield from (f"For {', '.join(names)}, on {modality.upper()}: {text}" for (modality, text), names in users.items())


def _extraction(own: Mapping[str, Any]) -> str:
    spacing = " × ".join(f"{step:g}" for step in own["spacing_mm"] or ())
    parts = [f"images were resampled to {spacing} mm ({own['interpolator']})" if spacing else "images kept their grid"]
    if own["z_score_mm"]:
        parts.append(f"intensities were z-scored over the lesion plus {own['z_score_mm']:g} mm, times {own['scale']:g}")
    parts.append(
        f"there were {own['bin_count']} bins" if own["bin_count"] else f"the bin width was {own['bin_width']:g}"
    )
    filters = (name + f" ({_listed(more)})" * bool(more) for name, more in own["filters"].items())
    parts += [f"the image types were {', '.join(filters)}", f"the feature classes were {', '.join(own['classes'])}"]
    parts += [f"further settings were {_listed(own['other'])}"] * bool(own["other"])
    return f"{'; '.join(parts)}. This gave {count(own['features'], 'feature')} for each image and region."


def _listed(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} {value}" for name, value in settings.items())


def _robustness(run: StoredRun) -> Iterator[str]:
    if kind := run.cohort.second_masks:
        patients = count(sum(patient.dice is not None for patient in run.cohort.patients), "patient")
        perturbed = (
            f"There was no second reader. The masks of {patients} were perturbed: the border was moved by up to 1 mm "
            "as a whole, and in smooth random waves with a standard deviation of 1 mm (or one voxel, if larger)."
        )
        text = f"A second reader outlined {patients}." if kind == "second reader" else perturbed
        text += (
            " Agreement was measured by the Dice coefficient and, for each feature, by ICC(2,1) (Shrout and Fleiss "
            "1979)."
        )
        if users := [row.name for row in run.rows if "features_unstable" in row.counts]:
            least = sorted({f"{row.settings.get('least_icc')}" for row in run.rows if row.name in users})
            text += (
                f" In {', '.join(users)}, features with an ICC under {' or '.join(least)} among a fold's training "
                "patients were dropped."
            )
        yield text
    if users := [row.name for row in run.rows if row.harmonised]:
        yield (
            f"For {', '.join(users)}, site effects were removed from the features by ComBat (Johnson et al. 2007), "
            "with parametric priors and no covariate. It was fitted on each fold's training patients, and applied to "
            "the others without their labels. Features of a site with fewer than five training patients, such as an "
            "external one, were left as they were. So were features with tied values: those for which, among one "
            "site's training patients, at least five (and 2%) had one value, or half had the same value as another."
        )


def _models(run: StoredRun) -> Iterator[str]:
    for row in run.rows:
        details = [row.citation, row.inputs and f"on {row.inputs}", "with reduced settings" * row.reduced]
        details.append(row.adapted and f"adapted: {row.adapted}")
        words = " ".join(filter(None, [row.method, _search(row.search) if row.search else None]))
        yield f"{row.name}: {row.title} ({'; '.join(filter(None, details))}). {without_paths(words)}".strip()
    if run.scored > len(run.rows):
        yield left_out(run)
    if tried := {entry_of(run.own_name(row.name)): row.tried for row in run.rows if row.tried > 1}:
        listed = ", ".join(f"{number} of {run.titles.get(entry, entry)}" for entry, number in tried.items())
        yield (
            f"Several versions or settings were scored on these patients: {listed}. The test against chance was "
            "corrected for all of them."
        )
    for row in run.rows:
        if row.best_of:
            yield (
                f"Choosing {row.name} as the best of {row.best_of.rows} rows is likely to have added "
                f"{row.best_of.optimism:.3f} to its AUC, by a parametric bootstrap of that choice."
            )


def _search(search: Search) -> str:
    tried = "; ".join(f"{key}: {', '.join(map(str, values))}" for key, values in search.values.items())
    return (
        f"Within each training set, the settings with the highest AUC in {search.folds} inner folds of patients were "
        f"chosen, among all combinations of these values ({tried})."
    )


def _further_statistics(run: StoredRun) -> Iterator[str]:
    if models := final_models(run):
        clustered = ", or were clustered by patient where that made them wider" * (
            run.results.lesions > run.results.patients
        )
        firth = " or, where the inputs separated the classes, with Firth's (marked *)" * any(
            map(uses_firth, models.values())
        )
        yield (
            f"For a final model, {' and '.join(models)} {'were' if len(models) > 1 else 'was'} also fitted "
            f"on all development patients{per_lesion(run)}. Odds ratios are from logistic regression without a "
            f"penalty{firth}, and their intervals are Wald's{clustered}. A univariable one left out empty values. "
            "These fits gave no figure of performance."
        )
    if any(run.entries[row.name].importance for row in run.rows):
        yield (
            "The importance of an input was the mean change of the held-out probabilities when that input was replaced "
            "by its median, or its commonest category, among the training patients."
        )
    if run.cohort.endpoints:
        yield (
            "Survival was compared between the true classes, and between the classes predicted for held-out patients "
            "in the first repeat, by Kaplan–Meier curves, the log-rank test, unadjusted Cox regression (Efron's rule "
            "for ties) and Harrell's C-index. Patients without a time or an event were left out of this analysis."
        )


def _statistics(run: StoredRun) -> Iterator[str]:
    yield (
        "The AUC is the mean of the fold AUCs. Its 95% interval is taken on the logit scale. Its variance is that of "
        "DeLong et al. (1988), averaged over the repeats. Because folds share training data, the variance between "
        "repeats is added for a fitted entry, and so is that of the patients' mean placements: all of it near chance, "
        "and less for a stable model far above chance. This is mvi-zoo's own calibration by simulation, not a "
        "published method. Where a fold has too few patients of a class, or the scores have no variance, it is a "
        "score interval on Hanley and McNeil's variance."
    )
    if not all(row.fitted for row in run.rows):
        yield "A score that was not fitted has its ordinary AUC over all patients, with DeLong's variance."
    if (chance := max(row.chance for row in run.rows)) > COIN_TOSS:
        yield (
            f"Rows that score each lesion were tested against {chance:.3f}, the AUC that the highest of random scores "
            "has with these patients' numbers of lesions, and other rows against 0.5."
        )
    if pairs := run.pairs:
        yield (
            "Entries were compared by the same variance rule on within-fold AUC differences. Ties and possible ranks "
            "come from Hsu's multiple comparisons with the best, and p-values have Holm's correction over "
            f"{count(pairs, 'pair')}."
        )
    yield from _thresholds(run)
    yield (
        "Rates, calibration and net benefit (Vickers and Elkin 2006) pool the folds of a repeat, and are averaged over "
        "the repeats."
    )
    if external := run.results.external:
        yield _external(external.looks)
    if failed := [row.name for row in run.results.entries if row.status == "failed"]:
        yield f"These entries failed, and have no result: {', '.join(failed)}."


def _thresholds(run: StoredRun) -> Iterator[str]:
    yield (
        "Each fold's threshold was chosen on the held-out predictions of the other folds, as "
        f"{threshold_rule(run.results.target_sensitivity)}."
    )
    models = [row for row in run.rows if row.fitted]
    if models and not has_tiny_folds(run.cohort.folds):
        yield "For a fitted model, it was a percentile of the fold's predictions."
    if any(row.constant_folds and row.confusion for row in models):
        yield (
            "Where a fold's model gave every patient the same probability, its patients counted as guesses, which "
            "were positive as often as the other patients' classes."
        )
    if any(row.threshold is not None and run.entries[row.name].training_scores for row in models):
        yield (
            "The threshold of a model for new patients was set to call the same share of patients positive. It was "
            "carried over from the folds, in units of the spread of each model's log odds on its training patients."
        )
