"""The Methods section, written from the records of what ran. The HTML page and the manuscript both use it.

The sentences are in `templates/methods.jinja`.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from harness.names import RowName
from harness.privacy import without_paths
from harness.report.document.blocks import Block, TableBlock
from harness.report.document.odds_ratios import uses_firth
from harness.report.document.sections import final_models, summary
from harness.report.document.templating import Prose
from harness.report.leaderboard import how_often, threshold_rule
from harness.results.folder import StoredRun
from harness.results.schema import Evaluation, ScoredRow
from harness.stats.chance import COIN_TOSS
from harness.stats.thresholds import has_tiny_folds
from harness.version import cited

PROSE = Prose("methods.jinja")
MODELS_HEADING = "Models"
CODE_DIGEST_LETTERS = 12
"""The table of settings shows only the beginning of the digest of an entry's code."""


def blocks(run: StoredRun) -> Iterator[Block]:
    for paragraphs in paragraphs_by_heading(run).values():
        yield from paragraphs
    if run.rows:
        yield _settings_table(run.rows)
        yield software_text(run)
        yield _versions_table(run.rows)


def evaluation_blocks(results: Evaluation) -> Iterator[Block]:
    """Gives the methods of an external validation of saved models."""
    yield PROSE.text(
        "evaluation",
        results=results,
        release=cited(results.mvi_zoo, results.commit),
        models=results.models,
        how_often=how_often(results.looks),
    )
    rows = [[row.name, row.trained_on["benchmark"], row.threshold, row.weights_sha256] for row in results.models]
    yield TableBlock("models", "The models.", ["Entry", "Trained on", "Threshold", "SHA-256 of the weights"], rows)


def paragraphs_by_heading(run: StoredRun) -> dict[str, list[str]]:
    """Gives the text of the methods. A heading with nothing under it is left out."""
    by_heading = {
        "Design": [_design(run)],
        "Images and features": [*_images(run), *_radiomics(run)],
        "Stability and harmonisation of features": _stability(run),
        MODELS_HEADING: _models(run),
    }
    if run.rows:
        by_heading["Statistical analysis"] = [_statistics(run), *_further_statistics(run)]
    return {heading: paragraphs for heading, paragraphs in by_heading.items() if paragraphs}


def software_text(run: StoredRun) -> str:
    libraries = [f"{library} {version}" for library, version in _entries_by_library(run.rows)]
    return PROSE.text("software", libraries=sorted(libraries, key=str.lower))


def _design(run: StoredRun) -> str:
    results = run.results
    sites = {patient.site for patient in run.cohort.select_patients(external=False)}
    repeats = max((row.repeats for row in run.rows), default=1)
    return PROSE.text(
        "design",
        results=results,
        release=cited(results.mvi_zoo, results.commit),
        has_pinned_folds=run.cohort.pinned_folds,
        has_several_sites=len(sites) > 1,
        repeats=repeats,
        rows_with_fewer_repeats=[row for row in run.rows if row.repeats < repeats],
        # If an entry was tried in several versions, its held-out AUC guided the choice, which is tuning outside folds.
        is_tuned_in_folds=all(row.tried == 1 for row in run.rows),
        # Only a stale row, whose code or settings have changed, could come out differently if it were run again.
        stale_models=[row for row in run.rows if row.stale and row.fitted],
    )


def _images(run: StoredRun) -> list[str]:
    return PROSE.paragraphs(
        "images",
        registration=next((row.registration for row in run.rows if row.registration), None),
        entries_with_table_features=[row.name for row in run.rows if "radiomics" in row.given and not row.radiomics],
    )


def _radiomics(run: StoredRun) -> list[str]:
    """Says how features were extracted. Entries with the same engine, or the same settings, share a paragraph."""
    entries_by_engine: dict[str | None, list[str]] = {}
    entries_by_extraction: dict[tuple[str, str], list[str]] = {}
    for row in run.rows:
        for modality, settings in row.radiomics.items():
            entries_by_extraction.setdefault((modality, _extraction_text(settings)), []).append(row.name)
            engine_users = entries_by_engine.setdefault(settings.get("engine"), [])
            if row.name not in engine_users:
                engine_users.append(row.name)
    return PROSE.paragraphs(
        "radiomics", entries_by_engine=entries_by_engine, entries_by_extraction=entries_by_extraction
    )


def _extraction_text(settings: Mapping[str, Any]) -> str:
    image_types = [
        f"{name} ({_names_and_values(options)})" if options else name for name, options in settings["filters"].items()
    ]
    further_settings = _names_and_values(settings["other"])
    return PROSE.text("extraction", settings=settings, image_types=image_types, further_settings=further_settings)


def _names_and_values(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} {value}" for name, value in settings.items())


def _stability(run: StoredRun) -> list[str]:
    rows_dropping_unstable = [row for row in run.rows if "features_unstable" in row.counts]
    return PROSE.paragraphs(
        "stability",
        second_masks=run.cohort.second_masks,
        patients_with_second_mask=sum(patient.dice is not None for patient in run.cohort.patients),
        entries_dropping_unstable=[row.name for row in rows_dropping_unstable],
        least_iccs=sorted({str(row.settings.get("least_icc")) for row in rows_dropping_unstable}),
        harmonised_entries=[row.name for row in run.rows if row.harmonised],
    )


def _models(run: StoredRun) -> list[str]:
    """Gives a paragraph for each row, and says how the rows were chosen."""
    paragraphs = [PROSE.text("model", row=row, procedure=_procedure_text(row)) for row in run.rows]
    paragraphs += summary.hidden_rows_note(run)
    versions_by_entry = {
        RowName.parse(run.stored_name(row.name)).family: row.tried for row in run.rows if row.tried > 1
    }
    paragraphs += PROSE.paragraphs(
        "choice_among_rows",
        versions_by_entry=[(run.titles.get(entry, entry), versions) for entry, versions in versions_by_entry.items()],
        best_rows_of_sweeps=[row for row in run.rows if row.best_of],
    )
    return paragraphs


def _procedure_text(row: ScoredRow) -> str:
    """Gives the entry's own description of its method, and says which settings were searched."""
    sentences = []
    if row.method:
        sentences.append(row.method)
    if row.search:
        sentences.append(PROSE.text("search", inner_folds=row.search.folds, values_by_setting=row.search.values))
    return without_paths(" ".join(sentences))


def _statistics(run: StoredRun) -> str:
    models = [row for row in run.rows if row.fitted]
    chance = max(row.chance for row in run.rows)
    sentences = PROSE.paragraphs(
        "aucs",
        has_scores=len(models) < len(run.rows),
        raised_chance=chance if chance > COIN_TOSS else None,
        pairs=run.pair_count,
    )
    sentences += PROSE.paragraphs(
        "thresholds",
        rule=threshold_rule(run.results.target_sensitivity),
        uses_percentiles=bool(models) and not has_tiny_folds(run.cohort.folds),
        has_guesses=any(row.constant_folds and row.confusion for row in models),
        has_model_for_new_patients=any(
            row.threshold is not None and run.entries[row.name].training_scores for row in models
        ),
    )
    if external := run.results.external:
        sentences += PROSE.paragraphs("external_statistics", how_often=how_often(external.looks))
    failed_entries = [row.name for row in run.results.entries if row.status == "failed"]
    sentences += PROSE.paragraphs("failures", failed_entries=failed_entries)
    return " ".join(sentences)


def _further_statistics(run: StoredRun) -> list[str]:
    models = final_models.final_models(run)
    return PROSE.paragraphs(
        "further_statistics",
        final_models=list(models),
        per_lesion_note=final_models.per_lesion_note(run),
        uses_firth=any(uses_firth(model) for model in models.values()),
        has_several_lesions=run.results.lesions > run.results.patients,
        has_importance=any(run.entries[row.name].importance for row in run.rows),
        has_survival=bool(run.cohort.endpoints),
    )


def _settings_table(rows: Sequence[ScoredRow]) -> TableBlock:
    cells = []
    for row in rows:
        settings = [f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in row.settings.items()]
        cells.append(
            [
                row.name,
                row.budget,
                _list_cell(row.images),
                _list_cell(settings),
                _list_cell(row.pretrained.values()),
                f"{row.processor} ({row.device}, {row.backend})" if row.fitted else None,
                row.code[:CODE_DIGEST_LETTERS] or None,
            ]
        )
    header = ["Entry", "Budget", "Images", "Settings", "Pretrained", "Ran on", "Code"]
    return TableBlock("settings", "Each entry's settings.", header, cells, folded=True)


def _list_cell(texts: Iterable[str]) -> str | None:
    return without_paths(", ".join(texts)) or None


def _versions_table(rows: Sequence[ScoredRow]) -> TableBlock:
    entries_by_library = sorted(_entries_by_library(rows).items())
    cells = [[library, version, ", ".join(entries)] for (library, version), entries in entries_by_library]
    return TableBlock("versions", "Library versions.", ["Library", "Version", "Entries"], cells, folded=True)


def _entries_by_library(rows: Sequence[ScoredRow]) -> dict[tuple[str, str], list[str]]:
    """Gives the entries that used each library, by the library's name and version."""
    entries: dict[tuple[str, str], list[str]] = {}
    for row in rows:
        for library, version in row.versions.items():
            entries.setdefault((library, version), []).append(row.name)
    return entries
