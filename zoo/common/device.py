"""Helps a network to make good use of the device that its job was given, be it a GPU or the processor."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

CPU_CACHE_BYTES = 2**30  # The bytes that a `Resident` keeps where there is no GPU.
SHARE_OF_FREE_GPU_MEMORY = 1 / 8
"""How much of a GPU's free memory a `Resident` may fill. It is small because other jobs may share the GPU."""


class Resident:
    """A cache of training items on the device. Items that find no room there are read again each time.

    >>> items = Resident(read=lambda index: torch.full((2,), index), device="cpu")
    >>> items.batch([3, 1]).tolist()
    [[3.0, 3.0], [1.0, 1.0]]
    """

    def __init__(self, read: Callable[[int], Tensor], device: str) -> None:
        self._read = read
        self._device = device
        self._cached: dict[int, Tensor] = {}
        self._free_bytes = _cache_bytes(device)

    def batch(self, indices: Iterable[int]) -> Tensor:
        """Stacks the items with these indices, in single precision."""
        return torch.stack([self._item(int(index)).float() for index in indices])

    def _item(self, index: int) -> Tensor:
        if index in self._cached:
            return self._cached[index]
        item = send(self._read(index), self._device)
        if item.nbytes <= self._free_bytes:
            self._cached[index] = item
            self._free_bytes -= item.nbytes
        return item


def _cache_bytes(device: str) -> float:
    if device != "cuda":
        return CPU_CACHE_BYTES
    free_bytes, _ = torch.cuda.mem_get_info()
    return free_bytes * SHARE_OF_FREE_GPU_MEMORY


def send(values: Tensor, device: torch.device | str) -> Tensor:
    """Moves a tensor to the device, without waiting for the work that is queued there."""
    return values.to(device, non_blocking=True)


def half_precision(device: str) -> torch.dtype | None:
    """Returns the 16-bit type in which this device is faster, or None if it has no such type."""
    if device == "cuda":
        # GPUs before Ampere only emulate bfloat16.
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    has_native_bfloat16 = torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return torch.bfloat16 if has_native_bfloat16 else None


def computing_in(precision: torch.dtype | None, device: str) -> torch.autocast:
    """Returns a context manager in which a forward pass runs in `precision`. None means single precision."""
    return torch.autocast(device, precision, enabled=precision is not None)
