"""Runs the checks of `mvi-zoo verify` on this package's entry."""

from pathlib import Path

import harness


def test_the_entry_passes_every_check():
    checks = harness.verify(Path(__file__).parent / "PACKAGE_NAME")
    failed_checks = [check for check in checks if not check.passed]
    assert failed_checks == []
