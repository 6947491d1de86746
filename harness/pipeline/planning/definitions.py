"""What today's code, settings and columns would make a row from, to tell the rows that were made from others."""

from collections.abc import Sequence
from contextlib import suppress

from harness.contract.manifest import RunSize
from harness.entries import Entry, select_entries
from harness.errors import InputError
from harness.execution.code import within
from harness.files import digest, file_digest
from harness.pipeline.planning.recipe import CannotRun, choose_inputs
from harness.pipeline.preparing.staging import StagedCohort
from harness.results.records import EntryRecord
from harness.results.schema import LESION_COUNT, SCORE, LeaderboardRow

SHAPES_PREDICTIONS = (
    "contract/",
    "imaging/",
    "steps/",
    "pipeline/planning/plan.py",
    "pipeline/planning/recipe.py",
    "pipeline/planning/extraction.py",
)


class Definitions:
    def __init__(self, staged: StagedCohort, chosen: Sequence[Entry]) -> None:
        shared = within(staged.workspace.sources, "zoo/common/", *(f"harness/{part}" for part in SHAPES_PREDICTIONS))
        self.shared_code, self.cohort = digest([file_digest(text) for text in shared.values()]), staged.cohort
        sites = [lesion.site for lesion in staged.cohort.lesions] if staged.cohort.benchmark.harmonise else []
        self.robustness = [*sites, *(task.result.dice for task in staged.second_masks.values())]
        self.entries = {entry.source.name: entry for entry in chosen}

    def row(self, entry: Entry, budget: RunSize) -> LeaderboardRow:
        manifest, columns = entry.manifest(budget), list[object]()
        with suppress(CannotRun):  # The cohort's fingerprint has neither the sizes nor who gets which column.
            inputs = choose_inputs(manifest, self.cohort.benchmark, entry.clinical_set)
            columns = [
                inputs.clinical,
                inputs.size and [lesion.compared[inputs.size] for lesion in self.cohort.lesions],
            ]
            columns += self.robustness if "radiomics" in inputs.given else []
        definition, title = digest(entry.code_digest, self.shared_code, manifest.effective(), columns), manifest.title
        return LeaderboardRow(
            name=entry.name, title=title, budget=budget, definition=definition, shared_code=self.shared_code
        )

    def is_stale(self, record: EntryRecord) -> bool:
        row, (name, _, suffix), benchmark = record.row, record.row.name.partition(":"), self.cohort.benchmark
        if row.status == "ok" and not row.fitted:  # Every run makes the file's scores again.
            return row.name != LESION_COUNT and row.name.removeprefix(SCORE) not in benchmark.scores
        for source in (name, record.folder or name):
            with suppress(InputError):
                self.entries[name] = self.entries.get(name) or select_entries([source])[0]
        if not (entry := self.entries.get(name)):  # Its own code is out of sight.
            return row.stale or row.shared_code != self.shared_code
        try:
            return row.definition != self.row(entry.with_suffix(suffix, benchmark.clinical_sets), row.budget).definition
        except InputError:  # The variant or the set is gone.
            return True
