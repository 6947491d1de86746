"""Runs the planned entries of one or more cohorts side by side, and stores each row as it finishes."""

from collections.abc import Sequence

from harness.errors import Cancelled, InputError
from harness.events import report_failure
from harness.execution.group import Workflow
from harness.execution.workspace import Workspace
from harness.pipeline.running import importance, thresholds
from harness.pipeline.running.entry_run import EntryRun
from harness.pipeline.running.forecast import announce_forecast
from harness.pipeline.running.run_writer import RunWriter


def run_rows(writers: Sequence[RunWriter], workspace: Workspace, *, with_importance: bool) -> None:
    """Runs every entry of the writers' cohorts, the cheap ones first.

    If the command is stopped, the rows that had finished are stored before the exception goes on.
    """
    writer_by_run = {run: writer for writer in writers for run in writer.cohort_run.rows_by_run}
    announce_forecast(list(writer_by_run), workspace)
    cheapest_first = sorted(writer_by_run, key=EntryRun.cost_rank)
    workflows = [_row_workflow(run, writer_by_run[run], with_importance=with_importance) for run in cheapest_first]

    def store_finished_rows() -> None:
        for writer in writers:
            writer.store_if_due()

    try:
        workspace.run_workflows(workflows, while_jobs_run=store_finished_rows)
        for writer in writers:
            writer.store_now()
    except (Cancelled, KeyboardInterrupt, InputError):
        for writer in writers:
            writer.keep_finished_rows()
        raise


def _row_workflow(run: EntryRun, writer: RunWriter, *, with_importance: bool) -> Workflow:
    """All the work for one row of a leaderboard."""
    yield from run.workflow()
    if run.failure:  # The whole reason is shown here, since the results will give only the kind of failure.
        report_failure(f"{run.name} failed on {run.plan.staged.cohort.benchmark.name}: {run.failure}")
    else:
        yield from thresholds.workflow(run)
        if with_importance:
            yield from importance.workflow(run)
    writer.add(run)
