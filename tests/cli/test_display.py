"""How a command's events look in a terminal, and in a log file."""

import io
import time

from rich.console import Console

from harness.cli import display, progress
from harness.events import ActivityStarted, JobState, Message, Progress, ProgressEnded


def opened(*, is_terminal):
    screen = io.StringIO()
    console = Console(file=screen, force_terminal=is_terminal, force_interactive=is_terminal)
    return display.TerminalDisplay(console), screen


def test_slow_work_names_itself_and_adds_dots(monkeypatch):
    monkeypatch.setattr(display, "SILENCE_S", 0)
    shown, screen = opened(is_terminal=False)
    with shown.running():
        shown.show(ActivityStarted("Outer"))
        shown.show(ActivityStarted("Reading"))
        give_up_at = time.monotonic() + 30
        while "Reading .." not in screen.getvalue() and time.monotonic() < give_up_at:
            time.sleep(0.05)
        shown.show(Message("next"))
    assert "Reading .." in screen.getvalue()
    assert "next" in screen.getvalue().splitlines()


def test_no_dots_are_added_beside_a_bar(monkeypatch):
    monkeypatch.setattr(display, "SILENCE_S", 0)
    shown, screen = opened(is_terminal=True)
    with shown.running():
        shown.show(Progress("net", 1, 4, JobState.RUNNING))
        shown.show(ActivityStarted("Training"))
        time.sleep(3 * display.SILENCE_CHECKED_EVERY_S)
        shown.show(Progress("net", 1, 4, JobState.FAILED))
        assert "Training" not in screen.getvalue()
        shown.show(ProgressEnded())
    assert "net (failed)" in screen.getvalue()


def test_the_time_left_comes_from_the_pace_of_the_first_steps(monkeypatch):
    lines = []
    log = progress.ProgressLines(lines.append)
    for seconds, done in [(0, 0), (100, 0.001), (110, 0.011), (120, 0.021)]:
        monkeypatch.setattr(progress.time, "monotonic", lambda now=seconds: now)
        log.show(Progress("net", done, 5, JobState.RUNNING))
    assert lines == ["net: 0%, about 83 min left"]
