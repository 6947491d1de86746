"""Which GPU a job gets, and how jobs share one."""

from collections.abc import Hashable, Sequence

from harness.execution.gpus import Gpu


class GpuPool:
    """A job waits for a card that has room, rather than start on one that other programs have filled."""

    def __init__(self, gpus: Sequence[Gpu]) -> None:
        self._held: dict[Gpu, dict[Hashable, float]] = {gpu: {} for gpu in gpus}
        self._have_shared: set[Hashable] = set()

    def with_room(self, memory_gb: float, *, alone: bool = False) -> Gpu | None:
        """The least busy one, and of those the one with the most free memory. None means that the job must wait."""
        available = [gpu for gpu in self._large_enough(memory_gb) if self._can_take(gpu, memory_gb, alone)]
        return min(available, key=lambda gpu: (len(self._held[gpu]), -self._room_gb(gpu)), default=None)

    def take(self, gpu: Gpu, job: Hashable, memory_gb: float) -> None:
        self._have_shared.discard(job)
        self._held[gpu][job] = memory_gb
        if len(self._held[gpu]) > 1:
            self._have_shared.update(self._held[gpu])

    def release(self, job: Hashable) -> None:
        for held in self._held.values():
            held.pop(job, None)

    def has_shared(self, job: Hashable) -> bool:
        return job in self._have_shared

    def _large_enough(self, memory_gb: float) -> list[Gpu]:
        """A job's need is only an estimate. So if no card meets it, the one with the most free memory is tried."""
        most_free_gb = max((gpu.free_gb or 0 for gpu in self._held), default=0)
        return [gpu for gpu in self._held if gpu.free_gb is None or gpu.free_gb >= min(memory_gb, most_free_gb)]

    def _can_take(self, gpu: Gpu, memory_gb: float, alone: bool) -> bool:
        if not self._held[gpu]:
            return True
        return gpu.is_shareable and not alone and memory_gb <= self._room_gb(gpu)

    def _room_gb(self, gpu: Gpu) -> float:
        return (gpu.free_gb or 0) - sum(self._held[gpu].values())
