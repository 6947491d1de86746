"""Shortcuts for the tests of problems and doubts."""

import pytest

from harness.errors import InputError


def problems_of(function, *arguments, **options):
    """The problems with which the function refuses its input."""
    with pytest.raises(InputError) as raised:
        function(*arguments, **options)
    return raised.value.details


def kinds_and_rows(problems):
    return [(problem.kind, problem.row) for problem in problems]
