"""Submits groups to Slurm as job arrays, or finds them in its queue, and waits for their tasks to be in the store."""

import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.errors import InputError
from harness.events import inform, stop_if_cancelled, warn
from harness.execution import untrusted
from harness.execution.group import Failure, Group, GroupStatus
from harness.execution.interrupts import uninterrupted
from harness.execution.options import RunOptions
from harness.execution.progress import ProgressCounter
from harness.execution.slurm import cluster
from harness.execution.slurm.cluster import SlurmState
from harness.execution.slurm.node import NodeJob
from harness.execution.slurm.submission import Submission
from harness.execution.store import Store
from harness.files import write_file
from harness.wording import count

CHECK_STORE_EVERY_S = 0.5
LONGEST_PAUSE_BETWEEN_QUERIES_S = 30
PAUSE_AS_SHARE_OF_TIME_WAITED = 0.1
"""The pause between two queries is this share of the time since the last submission.

Slurm is thus asked less and less often, since the whole cluster shares its controller.
"""
FILES_DELAY_S = 75
"""How long to wait for the result of a job that has ended. NFS may show a node's files up to a minute late."""
STALE_REASON_S = 600
"""How long a limit must hold a job back, while none of the user's jobs runs, before the job counts as failed.

The reason that Slurm gives for a waiting job can be out of date until Slurm next considers that job.
"""
NO_RESULT = "its Slurm job ended without a result; the nodes need this Python and the cache at the same paths"


class SlurmQueue:
    """The scheduler's `JobQueue` for a Slurm cluster. `code` is the copy of the project that a node runs."""

    def __init__(self, store: Store, options: RunOptions, code: Path, progress: ProgressCounter) -> None:
        self._store = store
        self._options = options
        self._code = code
        self._progress = progress
        self._unfinished: list[Submission] = []
        self._new: list[Submission] = []
        """Those of the unfinished jobs that this run has not yet submitted or picked up."""
        self._seen_ended_at: dict[Submission, float] = {}
        self._limits_warned_of: set[str] = set()
        self._last_submission_at = time.monotonic()
        self._user_had_running_job_at = time.monotonic()
        self._next_store_check_at = 0.0
        self._next_query_at = 0.0

    def add(self, group: Group) -> GroupStatus:
        batches = group.batches()
        status = GroupStatus(group, unfinished_jobs=len(batches))
        submissions = [Submission(self._store, status, batch) for batch in batches]
        self._unfinished += submissions
        self._new += submissions
        self._progress.add_expected(group.title, sum(len(submission.job.tasks) for submission in submissions))
        return status

    def start_jobs(self, awaited: Sequence[GroupStatus]) -> None:
        """Submits every new job at once. Slurm decides when each of them starts."""
        if not self._new:
            return
        self._pick_up_earlier_jobs(cluster.states())
        for status in awaited:
            unsubmitted = [new for new in self._new if new.status is status and not new.job_id]
            if unsubmitted:
                stop_if_cancelled()
                self._submit(status.group, unsubmitted)
        self._new = []
        self._last_submission_at = time.monotonic()
        self._user_had_running_job_at = time.monotonic()
        self._next_query_at = 0.0

    def poll(self) -> bool:
        now = time.monotonic()
        if not self._unfinished or now < self._next_store_check_at:
            return False
        unfinished_before = len(self._unfinished)
        if now >= self._next_query_at:
            pause_s = (now - self._last_submission_at) * PAUSE_AS_SHARE_OF_TIME_WAITED
            self._next_query_at = now + min(pause_s, LONGEST_PAUSE_BETWEEN_QUERIES_S)
            self._ask_slurm_for_failures()
        self._count_finished_jobs()
        self._next_store_check_at = time.monotonic() + CHECK_STORE_EVERY_S
        return len(self._unfinished) < unfinished_before

    def stop(self, *, is_cancelled: bool) -> None:
        """Cancels the Slurm jobs if the user has cancelled.

        After an error they go on, and the next run picks them up.
        """
        if is_cancelled and self._unfinished:
            inform("Cancelling the Slurm jobs.")
            self._cancel(self._unfinished)

    def _pick_up_earlier_jobs(self, states: Mapping[str, SlurmState]) -> None:
        """Keeps the job of an earlier run where it is still waiting or running, and forgets it otherwise."""
        picked_up = 0
        for submission in self._new:
            state = states.get(submission.job_id)
            if state and state.is_alive and state.name != "COMPLETING":
                picked_up += 1
            else:
                submission.discard()
        if picked_up:
            inform(f"Picked up {count(picked_up, 'Slurm job')} from an earlier run.")

    def _submit(self, group: Group, submissions: Sequence[Submission]) -> None:
        """Submits jobs of one group as one array."""
        node_jobs = [self._node_job(group, submission) for submission in submissions]
        array_folder = Path(tempfile.mkdtemp(dir=self._store.area("slurm"), prefix="array-"))
        try:
            with uninterrupted():
                job_ids = cluster.submit(node_jobs, self._options, self._code, array_folder)
                for submission, job_id in zip(submissions, job_ids, strict=True):
                    submission.record(job_id, array_folder)
        except cluster.SubmissionRefused as error:
            untrusted.remove(array_folder)
            self._fail(submissions[0], f"Slurm refused its jobs: {error}")
            return
        array_id = job_ids[0].partition("_")[0]
        inform(f"{group.title}: {count(len(submissions), 'job')} submitted to Slurm as {array_id}.")

    def _node_job(self, group: Group, submission: Submission) -> NodeJob:
        return NodeJob(
            store=self._store,
            tasks=submission.job.tasks,
            backend=group.backend,
            threads=self._options.cpus,
            time_limit_s=group.time_limit_s,
            uses_gpu=bool(group.gpu_memory_gb),
            failure_file=submission.failure_file,
        )

    def _count_finished_jobs(self) -> None:
        """Counts the jobs whose tasks are all in the store as finished, and reports the progress of the others."""
        finished = [submission for submission in self._unfinished if not submission.job.first_undone_task]
        for submission in finished:
            self._unfinished.remove(submission)
            submission.discard()
            submission.status.unfinished_jobs -= 1
            self._progress.add_finished(submission.title, len(submission.job.tasks))
        tasks_done = [(submission.title, submission.job.progress()) for submission in self._unfinished]
        self._progress.set_under_way((title, done) for title, done in tasks_done if done)

    def _ask_slurm_for_failures(self) -> None:
        """Fails the group of each job that can no longer succeed, and warns once of each limit that holds jobs back."""
        try:
            states = cluster.states()
            limits = self._limits_holding_jobs_back(states)
            if not limits or cluster.user_has_running_jobs():
                self._user_had_running_job_at = time.monotonic()
        except InputError as error:  # The jobs outlive a restart of the controller.
            warn(f"{error}. Still waiting.")
            return
        for submission in list(self._unfinished):
            if submission.status.failure or not submission.job.first_undone_task:
                continue
            if reason := self._reason_for_failure(submission, states.get(submission.job_id)):
                self._fail(submission, reason)
        for limit in sorted(self._limits_holding_jobs_back(states) - self._limits_warned_of):
            warn(f"Slurm holds jobs back because of the limit {limit}. If they never start, ask for less.")
            self._limits_warned_of.add(limit)

    def _limits_holding_jobs_back(self, states: Mapping[str, SlurmState]) -> set[str]:
        our_states = [states.get(submission.job_id) for submission in self._unfinished]
        return {state.limit for state in our_states if state and state.limit}

    def _reason_for_failure(self, submission: Submission, state: SlurmState | None) -> str | None:
        """Why the job has failed, or None while it may still succeed.

        `state` is None if Slurm has forgotten the job.
        """
        if state and self._alone_exceeds_users_limit(state):
            return cluster.ASKS_FOR_TOO_MUCH.format(state.limit)
        if state and state.cause_of_failure:
            return state.cause_of_failure
        if state and state.is_alive:
            return None
        if nodes_reason := untrusted.read_json(submission.failure_file):
            return str(nodes_reason)
        if state and state.name == "FAILED":
            return NO_RESULT
        ended_at = self._seen_ended_at.setdefault(submission, time.monotonic())
        if time.monotonic() - ended_at > FILES_DELAY_S:
            return NO_RESULT
        return None

    def _alone_exceeds_users_limit(self, state: SlurmState) -> bool:
        """Whether a limit for each user holds the job back, although none of the user's jobs has run for a while."""
        is_held_by_users_limit = state.limit is not None and "PerUser" in state.limit
        return is_held_by_users_limit and time.monotonic() - self._user_had_running_job_at > STALE_REASON_S

    def _fail(self, submission: Submission, reason: str) -> None:
        """Cancels the job's whole group, and adds what Slurm printed to the job's log."""
        job = submission.job
        slurm_output = _text_if_present(cluster.output_file(submission.array_folder, submission.job_id))
        self._cancel([other for other in self._unfinished if other.status is submission.status])
        write_file(job.log, job.redact(_text_if_present(job.log) + slurm_output))
        submission.status.failure = Failure(job.redact(reason), job.first_undone_task or job.tasks[0], job.log)
        self._progress.mark_failed(submission.title)

    def _cancel(self, submissions: Sequence[Submission]) -> None:
        with uninterrupted():
            cluster.cancel({submission.job_id for submission in submissions if submission.job_id})
            for submission in submissions:
                submission.discard()
        self._unfinished = [submission for submission in self._unfinished if submission not in submissions]


def _text_if_present(log: Path) -> str:
    return log.read_text(errors="replace") if log.is_file() else ""
