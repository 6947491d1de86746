"""Runs the tasks that the store lacks, a few jobs at a time."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack

from harness.errors import CODE_NOT_KEPT
from harness.events import warn
from harness.execution.backend import Exit, Running
from harness.execution.gpu_pool import GpuPool
from harness.execution.group import Failure, Group
from harness.execution.hardware import Capacity
from harness.execution.interrupts import uninterrupted
from harness.execution.job import Job, Resources
from harness.execution.progress import ProgressCounter
from harness.execution.store import Store

SHORTEST_WAIT_S, LONGEST_WAIT_S = 0.002, 0.03


class Scheduler:
    def __init__(self, store: Store, capacity: Capacity, groups: Sequence[Group]) -> None:
        self.gpus, self.gpu_needs = GpuPool(capacity.gpus), {group: group.gpu_memory_gb for group in groups}
        memory_gb = max((task.step.needs.memory_gb for group in groups for task in group.tasks), default=1)
        self.at_a_time, self.threads = capacity.share(memory_gb)
        self.groups = {Job(store, tasks): group for group in groups for tasks in group.batches(self.at_a_time)}
        self.waiting = list(self.groups)
        self.active: dict[Job, Running] = {}
        self.failures: dict[Group, Failure] = {}
        self.last_end = time.monotonic()
        self.has_warned_of_compiling = False
        self.progress = ProgressCounter(Counter(group.title for job, group in self.groups.items() for _ in job.tasks))

    def run(self) -> dict[Group, Failure]:
        if not self.waiting:
            return {}
        with self.progress.reporting(), ExitStack() as cleanup:
            # After Ctrl-C, every job is stopped even if stopping one of them fails.
            for job in self.groups:
                cleanup.callback(self._end, job)
            while self.waiting or self.active:
                self._start_what_fits()
                # Short jobs are noticed at once, and long ones cost little polling.
                time.sleep(min(max((time.monotonic() - self.last_end) / 30, SHORTEST_WAIT_S), LONGEST_WAIT_S))
                self._poll()
        return self.failures

    def _start_what_fits(self) -> None:
        for job in list(self.waiting):
            if len(self.active) >= self.at_a_time:
                return
            group = self.groups[job]
            alone = math.isinf(self.gpu_needs[group])
            gpu = self.gpus.with_room(group.gpu_memory_gb, alone=alone) if group.gpu_memory_gb else None
            if (group.gpu_memory_gb and not gpu) or not job.claim():
                continue
            self.waiting.remove(job)
            if not job.undone:  # done by another run, meanwhile
                job.release()
                self.progress.add_finished(group.title, len(job.tasks))
                continue
            if gpu:
                self.gpus.take(gpu, job, self.gpu_needs[group])
            job.lay_out(self_contained=group.backend.image_id is not None)
            with uninterrupted():
                resources = Resources(self.threads, group.time_limit_s, gpu.id if gpu else None)
                self.active[job] = group.backend.start(job, resources)

    def _poll(self) -> None:
        self.progress.set_under_way((self.groups[job].title, job.progress()) for job in self.active)
        for job in list(self.active):
            if job in self.active and (ended := self.active[job].poll()):
                self._finish(job, ended)

    def _finish(self, job: Job, ended: Exit) -> None:
        group, reason, self.last_end = self.groups[job], self._end(job), time.monotonic()
        self._warn_of_compiling(job)
        if job.undone and not ended.cause and self.gpus.has_shared(job):
            # A lack of GPU memory shows as many different errors, so any error earns a second try.
            if math.isfinite(self.gpu_needs[group]):
                warn(f"{group.title}: a job failed while it shared its GPU. Each now gets a GPU alone.")
            self.gpu_needs[group] = math.inf
            self.waiting.insert(0, job)
        elif undone := job.undone:
            self.failures[group] = Failure(job.redact(ended.cause or reason), undone, job.log)
            self.waiting = [other for other in self.waiting if self.groups[other] is not group]
            for other in [other for other in self.active if self.groups[other] is group]:
                self._end(other)
            self.progress.mark_failed(group.title)
        else:
            self.progress.add_finished(group.title, len(job.tasks))

    def _warn_of_compiling(self, job: Job) -> None:
        """Nobody reads the log of a job that succeeds."""
        if self.has_warned_of_compiling or not job.tasks[0].step.needs.compiled or not job.log.exists():
            return
        if CODE_NOT_KEPT.encode() in job.log.read_bytes():
            warn(CODE_NOT_KEPT)
            self.has_warned_of_compiling = True

    def _end(self, job: Job) -> str:
        if job not in self.active:
            return ""
        with uninterrupted():
            self.active.pop(job).stop()
            self.gpus.release(job)
            reason = job.collect(backend=self.groups[job].backend.name, image=self.groups[job].backend.image_id)
            job.release()
        return reason
