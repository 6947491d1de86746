"""A row's definition is a digest of the code, settings and columns that make it.

A stored row is stale when today's definition differs from the one that it was stored with.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from harness.contract.manifest import Manifest, RunSize
from harness.entries import Entry, select_entries
from harness.errors import InputError
from harness.execution.dependencies import sources_under
from harness.files import digest, file_digest
from harness.names import LESION_COUNT_ROW, RowName
from harness.pipeline.planning.recipe import CannotRun, choose_inputs
from harness.pipeline.preparing.staging import StagedCohort
from harness.results.records import EntryRecord
from harness.results.schema import LeaderboardRow

SHARED_CODE_PATHS = (
    "zoo/common/",
    "harness/contract/",
    "harness/imaging/",
    "harness/steps/",
    "harness/pipeline/planning/cases.py",
    "harness/pipeline/planning/plan.py",
    "harness/pipeline/planning/recipe.py",
    "harness/pipeline/planning/extraction.py",
)
"""The code that all entries share and that can change a prediction. An edit to it makes every row stale."""


class Definitions:
    """Computes the definitions that the rows of one cohort have now, with the present code and settings.

    `chosen` are the entries that the command runs. The entries of other stored rows are searched for from
    `working_folder`.
    """

    def __init__(self, staged: StagedCohort, chosen: Sequence[Entry], *, working_folder: Path = Path()) -> None:
        shared_sources = sources_under(staged.workspace.sources, *SHARED_CODE_PATHS)
        self._shared_code = digest([file_digest(text) for text in shared_sources.values()])
        self._staged = staged
        self._entries = {entry.source.name: entry for entry in chosen}
        self._working_folder = working_folder

    def row(self, entry: Entry, budget: RunSize) -> LeaderboardRow:
        """Gives the entry's row with its definition, and without results."""
        manifest = entry.manifest(budget)
        cohort_values = self._cohort_values(manifest, entry.clinical_set)
        return LeaderboardRow(
            name=entry.name,
            title=manifest.title,
            budget=budget,
            definition=digest(entry.code_digest, self._shared_code, manifest.effective(), cohort_values),
            shared_code=self._shared_code,
        )

    def is_stale(self, record: EntryRecord) -> bool:
        """Whether a stored row was made from other code, settings or columns than it would be made from today."""
        row = record.row
        row_name = RowName.parse(row.name)
        benchmark = self._staged.cohort.benchmark
        if row.status == "ok" and not row.fitted:
            # Every run makes the scores again, so one is stale only when the benchmark file has dropped it.
            return row_name != LESION_COUNT_ROW and row_name.base not in benchmark.scores

        entry = None if row_name.is_score else self._find_entry(row_name.base, record.folder)
        if entry is None:  # Without the entry's own code, only the shared code can be compared.
            return row.stale or row.shared_code != self._shared_code
        try:
            todays_row = self.row(entry.with_suffix(row_name.suffix, benchmark.clinical_sets), row.budget)
        except InputError:  # The variant or the clinical set is gone.
            return True
        return row.definition != todays_row.definition

    def _cohort_values(self, manifest: Manifest, clinical_set: str | None) -> list[object]:
        """Gives those of the entry's inputs that the cohort's fingerprint does not cover.

        They are its choice of clinical columns, the sizes and, for radiomics, the sites and the second masks.
        """
        cohort = self._staged.cohort
        try:
            inputs = choose_inputs(manifest, cohort.benchmark, clinical_set)
        except CannotRun:
            return []
        sizes = [lesion.comparator_values[inputs.size] for lesion in cohort.lesions] if inputs.size else None
        values: list[object] = [inputs.clinical, sizes]
        if "radiomics" in inputs.given:
            if cohort.benchmark.harmonise:
                values += [lesion.site for lesion in cohort.lesions]
            values += [task.result.dice for task in self._staged.second_masks.values()]
        return values

    def _find_entry(self, name: str, folder: str | None) -> Entry | None:
        """Looks for an entry by its name, and then in the folder from which it was run. Gives None if it is gone."""
        for source in (name, folder or name):
            if name not in self._entries:
                with suppress(InputError):
                    self._entries[name] = select_entries([source], working_folder=self._working_folder)[0]
        return self._entries.get(name)
