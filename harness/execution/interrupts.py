"""Delays Ctrl-C during work that must not be left half done, such as starting a process."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

STOPPING_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Holds back Ctrl-C and SIGTERM until the block has ended."""
    if threading.current_thread() is not threading.main_thread():  # Only the main thread gets signals.
        yield
        return
    held_back: list[int] = []

    def hold_back(signal_number: int, _frame: object) -> None:
        held_back.append(signal_number)

    usual_handlers = {number: signal.signal(number, hold_back) for number in STOPPING_SIGNALS}
    try:
        yield
    finally:
        for number, handler in usual_handlers.items():
            signal.signal(number, handler)
        if held_back:
            signal.raise_signal(held_back[0])
