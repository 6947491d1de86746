"""Two ways to do the same work, timed in turns, so that a change in the machine's speed meets both."""

import statistics
import time


def compare(title, ours, peer, peer_rounds, rounds=7):
    """Prints the medians of their CPU time, and returns both answers. Only `ours` is warmed up here."""
    answers, seconds = {ours: ours()}, {ours: [], peer: []}
    for turn in range(rounds):
        for work in (ours, peer) if turn < peer_rounds else (ours,):
            started = time.process_time()
            answers[work] = work()
            seconds[work].append(time.process_time() - started)
    here, there = (statistics.median(seconds[work]) for work in (ours, peer))
    print(f"\n{title}: {there:.3f} s there, {here:.3f} s here, ratio {there / here:.1f}")
    return answers[ours], answers[peer]
