"""Runs the tasks that the store lacks, a few jobs at a time."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from harness.execution.backend import Exit, Running
from harness.execution.group import MAX_TASKS_A_JOB, NO_RESULT, Failure, Group
from harness.execution.hardware import Capacity
from harness.execution.interrupts import uninterrupted
from harness.execution.job import Job, Resources
from harness.execution.progress import Bars
from harness.execution.slurm.backend import OnSlurm
from harness.execution.store import Store, Task

POLL_S = 0.03


@dataclass(frozen=True)
class _Active:
    running: Running
    resources: Resources
    started: float


@dataclass(frozen=True)
class Scheduler:
    store: Store
    capacity: Capacity

    def run(self, groups: Sequence[Group]) -> dict[Group, Failure]:
        queued = [group for group in groups if isinstance(group.backend, OnSlurm)]
        failures = _Round(self, [group for group in groups if group not in queued]).run()
        if queued:
            from harness.execution.slurm.round import SlurmRound  # submitit is slow to import.

            failures |= SlurmRound(self.store, queued).run()
        return failures


class _Round:
    def __init__(self, scheduler: Scheduler, groups: Sequence[Group]) -> None:
        self.capacity = scheduler.capacity
        self.groups = {Job(scheduler.store, tasks): group for group in groups for tasks in self._batches(group)}
        self.waiting = list(self.groups)
        self.active: dict[Job, _Active] = {}
        self.failures: dict[Group, Failure] = {}
        self.done: Counter[str] = Counter()
        totals: Counter[str] = Counter()
        for job, group in self.groups.items():
            totals[group.title] += len(job.tasks)
        self.bars = Bars(totals)

    def run(self) -> dict[Group, Failure]:
        if not self.waiting:
            return {}
        with self.bars, ExitStack() as cleanup:
            # After Ctrl-C, every job is stopped even if stopping one of them fails.
            for job in self.groups:
                cleanup.callback(self._end, job)
            while self.waiting or self.active:
                self._start_what_fits()
                time.sleep(POLL_S)
                self._poll()
        return self.failures

    def _batches(self, group: Group) -> list[list[Task]]:
        missing = list({task.key: task for task in group.tasks if not task.done}.values())
        size = 1 if group.job_a_task else min(math.ceil(len(missing) / self.capacity.jobs), MAX_TASKS_A_JOB)
        return [missing[start : start + size] for start in range(0, len(missing), max(size, 1))]

    def _start_what_fits(self) -> None:
        for job in list(self.waiting):
            if len(self.active) >= self.capacity.jobs:
                return
            group = self.groups[job]
            taken = {active.resources.gpu for active in self.active.values()}
            gpu = next((gpu for gpu in self.capacity.gpus if gpu not in taken), None) if group.gpu else None
            if (group.gpu and self.capacity.gpus and gpu is None) or not job.claim():
                continue
            self.waiting.remove(job)
            if all(task.done for task in job.tasks):  # by another run, meanwhile
                job.release()
                self._count(job)
                continue
            resources = Resources(self.capacity.threads, group.time_limit_s, gpu)
            job.lay_out(self_contained=group.backend.image_id is not None)
            started = time.monotonic()
            with uninterrupted():
                self.active[job] = _Active(group.backend.start(job, resources), resources, started)

    def _poll(self) -> None:
        under_way: dict[str, float] = {}
        for job in self.active:
            title = self.groups[job].title
            under_way[title] = under_way.get(title, self.done[title]) + job.progress()
        for title, done in under_way.items():
            self.bars.update(title, done)
        for job in list(self.active):
            if job in self.active and (ended := self.active[job].running.poll()):
                self._finish(job, ended)

    def _finish(self, job: Job, ended: Exit) -> None:
        reason = job.redact(ended.cause or job.error() or NO_RESULT)
        self._end(job)
        group = self.groups[job]
        if unfinished := next((task for task in job.tasks if not task.done), None):
            self.failures[group] = Failure(reason, unfinished, job.log)
            self.waiting = [other for other in self.waiting if self.groups[other] is not group]
            for other in [other for other in self.active if self.groups[other] is group]:
                self._end(other)
            self.bars.finish(group.title, failed=True)
        else:
            self._count(job)

    def _count(self, job: Job) -> None:
        title = self.groups[job].title
        self.done[title] += len(job.tasks)
        if self.done[title] == self.bars.totals[title]:
            self.bars.finish(title, failed=False)

    def _end(self, job: Job) -> None:
        if job not in self.active:
            return
        with uninterrupted():
            active, backend = self.active.pop(job), self.groups[job].backend
            active.running.stop()
            seconds = time.monotonic() - active.started
            job.collect({"backend": backend.name, "image": backend.image_id, "job_seconds": seconds})
            job.release()
