"""Shows a command's events in a terminal. They go to standard error, which leaves standard output to the results."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console

from harness import events
from harness.cli.progress import ProgressBars, ProgressLines
from harness.wording import some_of

SILENCE_S = 3
"""A longer silence makes people wonder whether the command has hung."""
SILENCE_CHECKED_EVERY_S = 0.25
TITLES_IN_A_DOTTED_LINE = 3
OUTPUT_LINE_CHARACTERS = 100
STYLES = {events.Level.INFO: None, events.Level.WARNING: "yellow", events.Level.ERROR: "red"}


@contextmanager
def showing_events(*, redraw: bool = True) -> Iterator[None]:
    """Shows every event that is emitted inside the `with` block.

    Without `redraw`, progress comes as plain lines even on a terminal, so that it does not overwrite a debugger's
    prompt.
    """
    console = Console(stderr=True, highlight=False, force_interactive=None if redraw else False)
    display = TerminalDisplay(console)
    with display.running(), events.listening(display.show):
        yield


class TerminalDisplay:
    """Prints messages and progress. When slow work has been silent for a while, it names the work and adds dots."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._progress = ProgressBars(console) if console.is_interactive else ProgressLines(self._print_line)
        self._lock = threading.RLock()
        self._activities: list[str] = []
        self._last_output_at = time.monotonic()
        self._is_in_dotted_line = False

    @contextmanager
    def running(self) -> Iterator[None]:
        ended = threading.Event()
        threading.Thread(target=self._watch_for_silence, args=(ended,), daemon=True).start()
        try:
            yield
        finally:
            with self._lock:
                ended.set()
                self._progress.end()
                self._end_dotted_line()

    def show(self, event: events.Event) -> None:
        with self._lock:
            match event:
                case events.Message(text, level):
                    self._print_line(text, STYLES[level])
                case events.ActivityStarted(name):
                    self._start_activity(name)
                case events.ActivityEnded():
                    self._activities.pop()
                    self._end_dotted_line()
                case events.ActivityOutput(line):
                    self._show_latest_output(line)
                case events.Progress():
                    self._show_progress(event)
                case events.ProgressEnded():
                    self._progress.end()
                    self._end_dotted_line()
                case _:
                    self._print_line(str(event))

    def _start_activity(self, name: str) -> None:
        self._end_dotted_line()
        if not self._activities:
            self._last_output_at = time.monotonic()
        self._activities.append(name)

    def _show_progress(self, event: events.Progress) -> None:
        if not self._progress.titles:
            self._end_dotted_line()
        self._progress.show(event)

    def _show_latest_output(self, line: str) -> None:
        """Prints a line of a tool's output, but only after a pause, since a build writes thousands of lines."""
        if self._console.is_interactive and self._is_silent_for(SILENCE_S / 2):
            self._print_line(line[:OUTPUT_LINE_CHARACTERS], "dim")

    def _print_line(self, text: str, style: str | None = None) -> None:
        self._end_dotted_line()
        self._console.print(text, style=style, markup=False, emoji=False, soft_wrap=True)
        self._last_output_at = time.monotonic()

    def _end_dotted_line(self) -> None:
        if self._is_in_dotted_line:
            self._console.print()
            self._is_in_dotted_line = False
            self._last_output_at = time.monotonic()

    def _is_silent_for(self, seconds: float) -> bool:
        return time.monotonic() - self._last_output_at >= seconds

    def _watch_for_silence(self, ended: threading.Event) -> None:
        while not ended.wait(SILENCE_CHECKED_EVERY_S):
            with self._lock:
                work = self._work_to_name()
                if work and not ended.is_set() and self._is_silent_for(SILENCE_S):
                    self._add_dot(work)

    def _work_to_name(self) -> str | None:
        """None while nothing is going on, and while bars already show that something is."""
        if self._progress.titles and self._console.is_interactive:
            return None
        if self._progress.titles:
            return some_of(self._progress.titles, TITLES_IN_A_DOTTED_LINE)
        return self._activities[-1] if self._activities else None

    def _add_dot(self, work: str) -> None:
        text = "." if self._is_in_dotted_line else f"{work} ."
        self._console.print(text, end="", markup=False, soft_wrap=True)
        self._is_in_dotted_line = True
        self._last_output_at = time.monotonic()
