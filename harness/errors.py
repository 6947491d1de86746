"""A user's mistake: reported as a list of problems, without a traceback."""

from collections.abc import Iterable


class InputError(Exception):
    def __init__(self, problems: str | Iterable[str]) -> None:
        self.problems = [problems] if isinstance(problems, str) else list(dict.fromkeys(problems))
        super().__init__("\n".join(self.problems))
