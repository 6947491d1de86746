"""Shortcuts for the tests of problems and doubts."""


def kinds_and_rows(problems):
    return [(problem.kind, problem.row) for problem in problems]
