"""Submits groups as arrays, or finds them in the queue, and waits for their tasks to appear in the store."""

import tempfile
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.events import inform, warn
from harness.execution import untrusted
from harness.execution.group import Failure, Group
from harness.execution.interrupts import uninterrupted
from harness.execution.job import Job
from harness.execution.options import RunOptions
from harness.execution.progress import ProgressCounter
from harness.execution.slurm import cluster
from harness.execution.slurm.node import NodeJob
from harness.execution.store import Store, Task
from harness.files import digest, json_text, write_file
from harness.wording import count

POLL_S = 0.5
MAX_ASK_EVERY_S = 30
# NFS may show a node's files up to a minute after the job has ended.
FILES_DELAY_S = 75
# A reason can be out of date until Slurm next looks at the job.
STALE_REASON_S = 600


class Submission:
    """A job's record in the store, by which a later run finds it in the queue."""

    def __init__(self, store: Store, group: Group, share: Sequence[Task[Any, Any]]) -> None:
        self.group = group
        self.job = Job(store, share)
        self._path = store.area("slurm") / f"{digest([task.key for task in share])}.json"
        self.failure = self._path.with_suffix(".failure")
        record: list[str] = untrusted.read_json(self._path) or ["", ""]
        self.id, self._array = record

    @property
    def array(self) -> Path:
        """submitit's folder for this job's array."""
        return self._path.parent / self._array

    def issue(self, job_id: str, array: Path) -> None:
        self.id, self._array = job_id, array.name
        write_file(self._path, json_text([self.id, self._array]))

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)
        self.failure.unlink(missing_ok=True)
        if self.id:
            for path in self.array.glob(f"{self.id}_*"):  # The submission holds training labels.
                path.unlink(missing_ok=True)
        self.id = ""


class SlurmRound:
    def __init__(self, store: Store, groups: Sequence[Group], options: RunOptions, code: Path) -> None:
        """`code` is the copy of the project that a node runs."""
        self.store, self.groups, self.options, self.code = store, groups, options, code
        self.open = [Submission(store, group, batch) for group in groups for batch in group.batches()]
        self.failures: dict[Group, Failure] = {}
        self.silent_since: dict[Submission, float] = {}
        self.limits_said: set[str] = set()
        self.last_own_job = time.monotonic()
        self.progress = ProgressCounter(
            Counter(submission.group.title for submission in self.open for _ in submission.job.tasks)
        )

    def run(self) -> dict[Group, Failure]:
        if not self.open:
            return {}
        self._pick_up(cluster.states())
        try:
            for group in self.groups:
                self._submit(group)
            with self.progress.reporting():
                self._wait()
        except KeyboardInterrupt:  # After any other end the jobs go on, for the next run to pick up.
            inform("Cancelling the Slurm jobs.")
            self._cancel(self.open)
            raise
        return self.failures

    def _pick_up(self, states: Mapping[str, cluster.State]) -> None:
        for submission in self.open:
            state = states.get(submission.id)
            if not (state and state.alive) or state.name == "COMPLETING":
                submission.discard()
        if found := sum(bool(submission.id) for submission in self.open):
            inform(f"Picked up {count(found, 'Slurm job')} from an earlier run.")

    def _submit(self, group: Group) -> None:
        new = [submission for submission in self.open if submission.group is group and not submission.id]
        if not new:
            return
        threads, limit_s, gpu = self.options.cpus, group.time_limit_s, bool(group.gpu_memory_gb)
        jobs = [NodeJob(self.store, s.job.tasks, group.backend, threads, limit_s, gpu, s.failure) for s in new]
        array = Path(tempfile.mkdtemp(dir=self.store.area("slurm"), prefix="array-"))
        try:
            with uninterrupted():
                ids = cluster.submit(jobs, self.options, self.code, array)
                for submission, job_id in zip(new, ids, strict=True):
                    submission.issue(job_id, array)
        except cluster.Refused as error:
            untrusted.remove(array)
            self._fail(new[0], f"Slurm refused its jobs: {error}")
        else:
            inform(f"{group.title}: {count(len(new), 'job')} submitted to Slurm as {new[0].id.split('_')[0]}.")

    def _wait(self) -> None:
        started = next_question = time.monotonic()
        while self.open:
            time.sleep(POLL_S)
            if (now := time.monotonic()) > next_question:
                # Less and less often: the controller is shared by the whole cluster.
                next_question = now + min((now - started) / 10, MAX_ASK_EVERY_S)
                self._look_for_failures()
            self._count()

    def _count(self) -> None:
        for submission in [submission for submission in self.open if not submission.job.undone]:
            self.open.remove(submission)
            submission.discard()
            self.progress.add_finished(submission.group.title, len(submission.job.tasks))
        self.progress.set_under_way((own.group.title, done) for own in self.open if (done := own.job.progress()))

    def _look_for_failures(self) -> None:
        try:
            states = cluster.states()
            limits = {limit for own in self.open if own.id in states and (limit := states[own.id].limit)}
            if not limits or cluster.user_has_running_jobs():
                self.last_own_job = time.monotonic()
        except InputError as error:  # The jobs outlive a restart of the controller.
            warn(f"{error}. Still waiting.")
            return
        for submission in list(self.open):
            if submission in self.open and submission.job.undone and (reason := self._reason(submission, states)):
                self._fail(submission, reason)
        for limit in sorted(limits - self.limits_said) if self.open else ():
            warn(f"Slurm holds jobs back because of the limit {limit}. If they never start, ask for less.")
        self.limits_said |= limits

    def _reason(self, submission: Submission, states: Mapping[str, cluster.State]) -> str | None:
        state = states.get(submission.id)
        if state and "PerUser" in (state.limit or "") and time.monotonic() - self.last_own_job > STALE_REASON_S:
            return cluster.TOO_MUCH.format(state.limit)  # No other job of this user counts against that limit.
        if state and (state.cause or state.alive):
            return state.cause
        if reason := untrusted.read_json(submission.failure):
            return str(reason)
        waited = time.monotonic() - self.silent_since.setdefault(submission, time.monotonic())
        if (state and state.name == "FAILED") or waited > FILES_DELAY_S:
            return "its Slurm job ended without a result; the nodes need this Python and the cache at the same paths"
        return None

    def _fail(self, submission: Submission, reason: str) -> None:
        job, group = submission.job, submission.group
        own_log = cluster.own_log(submission.array, submission.id)
        printed = own_log.read_text(errors="replace") if own_log.is_file() else ""
        self._cancel([other for other in self.open if other.group is group])
        earlier = job.log.read_text(errors="replace") if job.log.is_file() else ""
        write_file(job.log, job.redact(earlier + printed))
        self.failures[group] = Failure(job.redact(reason), job.undone or job.tasks[0], job.log)
        self.progress.mark_failed(group.title)

    def _cancel(self, submissions: Sequence[Submission]) -> None:
        with uninterrupted():
            cluster.cancel({submission.id for submission in submissions if submission.id})
            for submission in submissions:
                submission.discard()
        self.open = [submission for submission in self.open if submission not in submissions]
