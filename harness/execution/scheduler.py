"""Runs several workflows side by side, each as far as the free cores allow."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Protocol

from harness.errors import Cancelled
from harness.events import stop_if_cancelled
from harness.execution.group import Group, GroupStatus, Workflow

SHORTEST_WAIT_S = 0.002
LONGEST_WAIT_S = 0.03
WAIT_AS_SHARE_OF_QUIET_TIME = 1 / 30
"""The wait between two polls is this share of the time since a job last ended.

So the end of a short job is noticed at once, and a long job causes few polls.
"""


class JobQueue(Protocol):
    """A place where jobs run: this machine, or a Slurm cluster."""

    def add(self, group: Group) -> GroupStatus:
        """Plans the jobs for the tasks that the store lacks. The queue keeps the status up to date."""

    def start_jobs(self, awaited: Sequence[GroupStatus]) -> None:
        """Starts as many jobs as there is room for. `awaited` are this queue's groups, the most urgent first."""

    def poll(self) -> bool:
        """Deals with the jobs that have ended, and says whether there were any."""

    def stop(self, *, is_cancelled: bool) -> None:
        """Is called when the scheduler ends early: because the user has cancelled, or because of an error."""


@dataclass(frozen=True)
class _WaitingWorkflow:
    """A workflow, and the groups of the stage that it waits for."""

    workflow: Workflow
    stage: list[GroupStatus]


class Scheduler:
    """Gives each workflow's next stage to the queues as soon as its last stage has ended.

    No workflow waits for another, except for free cores. If there are too few, the earlier workflow goes first.
    A group that several workflows ask for runs once, and they share its failure.
    """

    def __init__(self, local_queue: JobQueue, slurm_queue: JobQueue | None) -> None:
        self._local_queue = local_queue
        self._slurm_queue = slurm_queue
        self._queues = [local_queue, slurm_queue] if slurm_queue else [local_queue]
        self._statuses: dict[Group, GroupStatus] = {}
        self._last_job_ended_at = time.monotonic()

    def run(self, workflows: Sequence[Workflow], while_jobs_run: Callable[[], object] | None = None) -> None:
        """Returns when all workflows have ended. `while_jobs_run` is called many times a second until then."""
        stop_if_cancelled()
        with self._stopping_jobs_on_any_exception():
            waiting = self._advance([self._start(workflow) for workflow in workflows])
            while waiting:
                stop_if_cancelled()
                self._start_jobs(waiting)
                if while_jobs_run:
                    while_jobs_run()
                self._wait_and_poll()
                waiting = self._advance(waiting)

    def _start(self, workflow: Workflow) -> _WaitingWorkflow:
        first_stage = next(workflow, ())
        return _WaitingWorkflow(workflow, [self._status_of(group) for group in first_stage])

    def _advance(self, waiting: Sequence[_WaitingWorkflow]) -> list[_WaitingWorkflow]:
        """Takes each workflow past the stages that have ended. Returns those that are not finished, in their order."""
        advanced = [self._past_ended_stages(waiting_workflow) for waiting_workflow in waiting]
        return [waiting_workflow for waiting_workflow in advanced if waiting_workflow]

    def _past_ended_stages(self, waiting: _WaitingWorkflow) -> _WaitingWorkflow | None:
        """Moves the workflow on to its first stage that has not ended. Returns None if it has no stage left."""
        while all(status.has_ended for status in waiting.stage):
            failures = {status.group: status.failure for status in waiting.stage if status.failure}
            try:
                next_stage = waiting.workflow.send(failures)
            except StopIteration:
                return None
            waiting = _WaitingWorkflow(waiting.workflow, [self._status_of(group) for group in next_stage])
        return waiting

    def _status_of(self, group: Group) -> GroupStatus:
        """Returns the group's status.

        The group is first added to its queue, unless a workflow has asked for it before.
        """
        if group not in self._statuses:
            self._statuses[group] = self._queue_of(group).add(group)
        return self._statuses[group]

    def _queue_of(self, group: Group) -> JobQueue:
        if group.on_slurm and self._slurm_queue:
            return self._slurm_queue
        return self._local_queue

    def _start_jobs(self, waiting: Sequence[_WaitingWorkflow]) -> None:
        awaited = dict.fromkeys(status for waiting_workflow in waiting for status in waiting_workflow.stage)
        for queue in self._queues:
            queue.start_jobs([status for status in awaited if self._queue_of(status.group) is queue])

    def _wait_and_poll(self) -> None:
        quiet_s = time.monotonic() - self._last_job_ended_at
        wait_s = quiet_s * WAIT_AS_SHARE_OF_QUIET_TIME
        time.sleep(min(max(wait_s, SHORTEST_WAIT_S), LONGEST_WAIT_S))
        for queue in self._queues:
            if queue.poll():
                self._last_job_ended_at = time.monotonic()

    @contextmanager
    def _stopping_jobs_on_any_exception(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            is_cancelled = isinstance(error, KeyboardInterrupt | Cancelled)
            # The stack stops every queue, even if stopping one of them fails. It begins with the last one added.
            with ExitStack() as stack:
                for queue in reversed(self._queues):
                    stack.callback(queue.stop, is_cancelled=is_cancelled)
            raise
