"""Jobs inside the coordinator's own process, where a debugger can stop in them. No limit applies."""

from harness.execution.backend import Exit
from harness.execution.job import Job, Resources
from harness.execution.worker import run_tasks


class _Deferred:
    """Runs when first polled, since Ctrl-C is held back while a job starts."""

    def __init__(self, job: Job, resources: Resources) -> None:
        self.job, self.resources = job, resources

    def poll(self) -> Exit:
        run_tasks(self.job.inputs, self.job.outputs, self.resources.threads)
        return Exit()

    def stop(self) -> None:
        """Nothing outlives `poll`."""


class InProcessBackend:
    name = "in-process"
    image_id = None

    def start(self, job: Job, resources: Resources) -> _Deferred:
        return _Deferred(job, resources)
