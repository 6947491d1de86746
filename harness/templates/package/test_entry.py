from pathlib import Path

import harness


def test_the_entry_passes_every_check():
    checks = harness.verify(Path(__file__).parent / "PACKAGE_NAME")
    assert [check for check in checks if not check.passed] == []
