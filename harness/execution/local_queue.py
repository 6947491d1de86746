"""Runs jobs on this machine, as many at a time as its cores, memory and GPUs allow."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from fractions import Fraction

from harness.errors import CODE_NOT_KEPT
from harness.events import warn
from harness.execution.backend import JobExit, JobProcess
from harness.execution.gpu_pool import GpuPool
from harness.execution.gpus import Gpu
from harness.execution.group import Failure, Group, GroupStatus
from harness.execution.hardware import Capacity
from harness.execution.interrupts import uninterrupted
from harness.execution.job import Job, Resources
from harness.execution.progress import ProgressCounter
from harness.execution.step import USUAL_MEMORY_GB
from harness.execution.store import Store

WHOLE_GPU_GB = float("inf")
"""What a job reserves on a GPU that it must not share."""


@dataclass(eq=False)
class _QueuedGroup:
    """A group, with its jobs that have not started and what each of them gets."""

    status: GroupStatus
    waiting_jobs: list[Job]
    jobs_at_a_time: int
    """How many jobs of this size fill the machine."""
    threads: int
    needs_gpu_alone: bool = False

    @property
    def group(self) -> Group:
        return self.status.group

    @property
    def share_of_machine(self) -> Fraction:
        return Fraction(1, self.jobs_at_a_time)


@dataclass(frozen=True)
class _StartedJob:
    """A job's process or container, and the group that the job belongs to."""

    process: JobProcess
    queued: _QueuedGroup


class LocalQueue:
    """The scheduler's `JobQueue` for local processes and containers."""

    def __init__(self, store: Store, capacity: Capacity, progress: ProgressCounter) -> None:
        self._store = store
        self._capacity = capacity
        self._progress = progress
        self._gpus = GpuPool(capacity.gpus)
        self._queued: dict[GroupStatus, _QueuedGroup] = {}
        self._started: dict[Job, _StartedJob] = {}
        self._has_warned_of_compiling = False

    def add(self, group: Group) -> GroupStatus:
        memory_gb = max((task.step.needs.memory_gb for task in group.tasks), default=USUAL_MEMORY_GB)
        jobs_at_a_time, threads = self._capacity.jobs_and_threads(memory_gb)
        jobs = [Job(self._store, batch) for batch in group.batches(jobs_at_a_time)]
        status = GroupStatus(group, unfinished_jobs=len(jobs))
        self._queued[status] = _QueuedGroup(status, jobs, jobs_at_a_time, threads)
        self._progress.add_expected(group.title, sum(len(job.tasks) for job in jobs))
        return status

    def start_jobs(self, awaited: Sequence[GroupStatus]) -> None:
        groups = [self._queued[status] for status in awaited]
        self._start_jobs_on_idle_gpus(groups)
        for queued in groups:
            for job in list(queued.waiting_jobs):
                if not self._has_room_for(queued):
                    return
                self._try_to_start(job, queued)

    def poll(self) -> bool:
        self._progress.set_under_way(
            (started.queued.group.title, job.progress()) for job, started in self._started.items()
        )
        has_any_ended = False
        for job, started in list(self._started.items()):
            if job not in self._started:  # The failure of another job of its group has stopped it.
                continue
            if job_exit := started.process.poll():
                self._finish(job, started.queued, job_exit)
                has_any_ended = True
        return has_any_ended

    def stop(self, *, is_cancelled: bool) -> None:
        """Stops every job, even if stopping one of them fails. No local job outlives its command."""
        with ExitStack() as stack:
            for job in self._started:
                stack.callback(self._stop_and_collect, job)

    def _start_jobs_on_idle_gpus(self, groups: Sequence[_QueuedGroup]) -> None:
        """Starts one job on each idle GPU, even ahead of more urgent jobs.

        A group is skipped if one of its jobs for each GPU would fill the machine, and leave no room for the urgent
        ones.
        """
        for queued in groups:
            if not queued.group.gpu_memory_gb or queued.jobs_at_a_time <= len(self._capacity.gpus):
                continue
            for job in list(queued.waiting_jobs):
                has_idle_gpu = self._gpus.with_room(queued.group.gpu_memory_gb, alone=True) is not None
                if not (has_idle_gpu and self._has_room_for(queued)):
                    break
                self._try_to_start(job, queued)

    def _has_room_for(self, queued: _QueuedGroup) -> bool:
        share_in_use = sum(started.queued.share_of_machine for started in self._started.values())
        return share_in_use + queued.share_of_machine <= 1

    def _try_to_start(self, job: Job, queued: _QueuedGroup) -> None:
        """The job goes on waiting if no GPU has room for it, or while another run is doing the same job."""
        gpu = None
        if queued.group.gpu_memory_gb:
            gpu = self._gpus.with_room(queued.group.gpu_memory_gb, alone=queued.needs_gpu_alone)
            if gpu is None:
                return
        if not job.claim():
            return
        queued.waiting_jobs.remove(job)
        try:
            if job.first_undone_task:
                self._start(job, queued, gpu)
            else:  # Another run or group has done it meanwhile.
                self._count_as_finished(job, queued)
        finally:
            # The lock is released after Ctrl-C too. Otherwise the next run in this process would wait for ever.
            if job not in self._started:
                job.release()

    def _start(self, job: Job, queued: _QueuedGroup, gpu: Gpu | None) -> None:
        group = queued.group
        if gpu:
            self._gpus.take(gpu, job, WHOLE_GPU_GB if queued.needs_gpu_alone else group.gpu_memory_gb)
        job.write_inputs(self_contained=group.backend.image_id is not None)
        resources = Resources(queued.threads, group.time_limit_s, gpu.id if gpu else None)
        with uninterrupted():
            self._started[job] = _StartedJob(group.backend.start(job, resources), queued)

    def _finish(self, job: Job, queued: _QueuedGroup, job_exit: JobExit) -> None:
        workers_reason = self._stop_and_collect(job)
        self._warn_if_compiled_code_was_not_kept(job)
        undone_task = job.first_undone_task
        if undone_task is None:
            self._count_as_finished(job, queued)
        elif self._gpus.has_shared(job) and not job_exit.cause:
            # A lack of GPU memory shows as many different errors, so the job is tried again after any error.
            self._retry_with_gpu_alone(job, queued)
        else:
            reason = job.redact(job_exit.cause or workers_reason)
            self._fail(queued, Failure(reason, undone_task, job.log))

    def _count_as_finished(self, job: Job, queued: _QueuedGroup) -> None:
        queued.status.unfinished_jobs -= 1
        self._progress.add_finished(queued.group.title, len(job.tasks))

    def _retry_with_gpu_alone(self, job: Job, queued: _QueuedGroup) -> None:
        if not queued.needs_gpu_alone:
            warn(f"{queued.group.title}: a job failed while it shared its GPU. Each now gets a GPU alone.")
        queued.needs_gpu_alone = True
        queued.waiting_jobs.insert(0, job)

    def _fail(self, queued: _QueuedGroup, failure: Failure) -> None:
        """Ends the whole group, since its other tasks are of no use now."""
        queued.status.failure = failure
        queued.waiting_jobs.clear()
        for job, started in list(self._started.items()):
            if started.queued is queued:
                self._stop_and_collect(job)
        self._progress.mark_failed(queued.group.title)

    def _stop_and_collect(self, job: Job) -> str:
        """Stops the job, and stores the tasks that it has finished. Returns the reason why any is missing."""
        with uninterrupted():
            started = self._started.pop(job)
            started.process.stop()
            self._gpus.release(job)
            backend = started.queued.group.backend
            reason = job.collect(backend=backend.name, image=backend.image_id)
            job.release()
        return reason

    def _warn_if_compiled_code_was_not_kept(self, job: Job) -> None:
        """Repeats the job's own warning, since nobody reads the log of a job that succeeds."""
        compiles_code = bool(job.tasks[0].step.needs.compiled)
        if self._has_warned_of_compiling or not compiles_code or not job.log.exists():
            return
        if CODE_NOT_KEPT.encode() in job.log.read_bytes():
            warn(CODE_NOT_KEPT)
            self._has_warned_of_compiling = True
