"""Which GPU a job gets, and how jobs share one."""

from collections.abc import Hashable, Sequence

from harness.execution.gpus import Gpu


class GpuPool:
    """The memory that jobs have reserved on each GPU.

    A job waits for a card that has room, rather than start on one that other programs have filled.
    """

    def __init__(self, gpus: Sequence[Gpu]) -> None:
        self._reserved_gb: dict[Gpu, dict[Hashable, float]] = {gpu: {} for gpu in gpus}
        self._jobs_that_shared: set[Hashable] = set()

    def with_room(self, memory_gb: float, *, alone: bool = False) -> Gpu | None:
        """Chooses the GPU with the fewest jobs and, of those, the most free memory. None means that the job waits."""
        available = [gpu for gpu in self._large_enough(memory_gb) if self._can_take(gpu, memory_gb, alone)]
        return min(available, key=lambda gpu: (len(self._reserved_gb[gpu]), -self._room_gb(gpu)), default=None)

    def take(self, gpu: Gpu, job: Hashable, memory_gb: float) -> None:
        """Reserves memory for a job, until it is released."""
        self._jobs_that_shared.discard(job)
        jobs_on_gpu = self._reserved_gb[gpu]
        jobs_on_gpu[job] = memory_gb
        if len(jobs_on_gpu) > 1:
            self._jobs_that_shared.update(jobs_on_gpu)

    def release(self, job: Hashable) -> None:
        for jobs_on_gpu in self._reserved_gb.values():
            jobs_on_gpu.pop(job, None)

    def has_shared(self, job: Hashable) -> bool:
        """Whether another job was on its GPU at any time since it last took one."""
        return job in self._jobs_that_shared

    def _large_enough(self, memory_gb: float) -> list[Gpu]:
        """The GPUs that had `memory_gb` free when the command began, or whose free memory is unknown.

        A job's need is only an estimate. So if no card has that much, the one with the most free memory counts as
        enough.
        """
        most_free_gb = max((gpu.free_gb or 0 for gpu in self._reserved_gb), default=0)
        needed_gb = min(memory_gb, most_free_gb)
        return [gpu for gpu in self._reserved_gb if gpu.free_gb is None or gpu.free_gb >= needed_gb]

    def _can_take(self, gpu: Gpu, memory_gb: float, alone: bool) -> bool:
        is_idle = not self._reserved_gb[gpu]
        if is_idle:
            return True
        return gpu.is_shareable and not alone and memory_gb <= self._room_gb(gpu)

    def _room_gb(self, gpu: Gpu) -> float:
        return (gpu.free_gb or 0) - sum(self._reserved_gb[gpu].values())
