"""Submits groups as arrays, or finds them in the queue, and waits for their tasks to appear in the store."""

import tempfile
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import cast

from harness.console import count, say
from harness.errors import InputError
from harness.execution import untrusted
from harness.execution.group import Failure, Group
from harness.execution.interrupts import uninterrupted
from harness.execution.progress import Bars
from harness.execution.slurm import cluster
from harness.execution.slurm.backend import OnSlurm
from harness.execution.slurm.node import NodeJob
from harness.execution.slurm.ticket import Ticket
from harness.execution.store import Store
from harness.files import write_text

POLL_S = 0.5
MAX_ASK_EVERY_S = 30
# NFS may show a node's files up to a minute after the job has ended.
FILES_DELAY_S = 75


class SlurmRound:
    def __init__(self, store: Store, groups: Sequence[Group]) -> None:
        self.store, self.groups = store, groups
        self.open = [ticket for group in groups for ticket in Ticket.of(store, group)]
        self.failures: dict[Group, Failure] = {}
        self.silent_since: dict[Ticket, float] = {}
        self.done: Counter[str] = Counter()
        self.bars = Bars(Counter(ticket.group.title for ticket in self.open for _ in ticket.job.tasks))

    def run(self) -> dict[Group, Failure]:
        if not self.open:
            return {}
        self._pick_up(cluster.states())
        try:
            for group in self.groups:
                self._submit(group)
            with self.bars:
                self._wait()
        except KeyboardInterrupt:  # After any other end the jobs go on, for the next run to pick up.
            say("Cancelling the Slurm jobs.")
            self._cancel(self.open)
            raise
        return self.failures

    def _pick_up(self, states: Mapping[str, cluster.State]) -> None:
        for ticket in self.open:
            if ticket.id not in states or not states[ticket.id].alive or states[ticket.id].name == "COMPLETING":
                ticket.discard()
        if found := sum(bool(ticket.id) for ticket in self.open):
            say(f"Picked up {count(found, 'Slurm job')} from an earlier run.")

    def _submit(self, group: Group) -> None:
        tickets = [ticket for ticket in self.open if ticket.group is group and not ticket.id]
        if not tickets:
            return
        placement = cast(OnSlurm, group.backend).placement
        jobs = [
            NodeJob(self.store, t.job.tasks, group.backend, placement.cpus, group.time_limit_s, group.gpu, t.failure)
            for t in tickets
        ]
        array = Path(tempfile.mkdtemp(dir=self.store.area("slurm"), prefix="array-"))
        try:
            with uninterrupted():
                for ticket, job_id in zip(tickets, cluster.submit(jobs, placement, array), strict=True):
                    ticket.issue(job_id, array)
        except cluster.Refused as error:
            untrusted.remove(array)
            self._fail(tickets[0], f"Slurm refused its jobs: {error}")
        else:
            say(f"{group.title}: {count(len(tickets), 'job')} submitted to Slurm as {tickets[0].id.split('_')[0]}.")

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
        for ticket in [ticket for ticket in self.open if ticket.done]:
            self.open.remove(ticket)
            ticket.discard()
            title = ticket.group.title
            self.done[title] += len(ticket.job.tasks)
            self.bars.update(title, self.done[title])
            if self.done[title] == self.bars.totals[title]:
                self.bars.finish(title, failed=False)
        for title in {ticket.group.title for ticket in self.open}:
            if under_way := sum(ticket.job.progress() for ticket in self.open if ticket.group.title == title):
                self.bars.update(title, self.done[title] + under_way)

    def _look_for_failures(self) -> None:
        try:
            states = cluster.states()
        except InputError as error:  # The jobs outlive a restart of the controller.
            say(f"{error}. Still waiting.", "yellow")
            return
        for ticket in list(self.open):
            if ticket in self.open and not ticket.done and (reason := self._reason(ticket, states.get(ticket.id))):
                self._fail(ticket, reason)

    def _reason(self, ticket: Ticket, state: cluster.State | None) -> str | None:
        if state and (state.cause or state.alive):
            return state.cause
        if reason := untrusted.read_json(ticket.failure):
            return str(reason)
        waited = time.monotonic() - self.silent_since.setdefault(ticket, time.monotonic())
        if (state and state.name == "FAILED") or waited > FILES_DELAY_S:
            return "its Slurm job ended without a result; the nodes need this Python and the cache at the same paths"
        return None

    def _fail(self, ticket: Ticket, reason: str) -> None:
        job, group = ticket.job, ticket.group
        own_log = cluster.own_log(ticket.array, ticket.id)
        printed = own_log.read_text(errors="replace") if own_log.is_file() else ""
        self._cancel([other for other in self.open if other.group is group])
        earlier = job.log.read_text(errors="replace") if job.log.is_file() else ""
        write_text(job.log, job.redact(earlier + printed))
        undone = next((task for task in job.tasks if not task.done), job.tasks[0])
        self.failures[group] = Failure(job.redact(reason), undone, job.log)
        self.bars.finish(group.title, failed=True)

    def _cancel(self, tickets: Sequence[Ticket]) -> None:
        with uninterrupted():
            cluster.cancel({ticket.id for ticket in tickets if ticket.id})
            for ticket in tickets:
                ticket.discard()
        self.open = [ticket for ticket in self.open if ticket not in tickets]
