"""Two ways to do the same work, timed in turns, so that a change in the machine's speed affects both."""

import statistics
import time
from collections.abc import Callable
from typing import TypeVar

Returned = TypeVar("Returned")


def time_in_turns(
    title: str, ours: Callable[[], Returned], peer: Callable[[], Returned], *, peer_rounds: int, rounds: int = 7
) -> tuple[Returned, Returned]:
    """Prints the medians of their CPU time, and returns our answer and the peer's. Only `ours` is warmed up here."""
    ours()
    our_seconds = []
    peer_seconds = []
    for turn in range(rounds):
        our_answer, seconds = _timed(ours)
        our_seconds.append(seconds)
        if turn < peer_rounds:
            peer_answer, seconds = _timed(peer)
            peer_seconds.append(seconds)
    our_median = statistics.median(our_seconds)
    peer_median = statistics.median(peer_seconds)
    print(f"\n{title}: {peer_median:.3f} s there, {our_median:.3f} s here, ratio {peer_median / our_median:.1f}")
    return our_answer, peer_answer


def _timed(work: Callable[[], Returned]) -> tuple[Returned, float]:
    started = time.process_time()
    answer = work()
    return answer, time.process_time() - started
