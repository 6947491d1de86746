"""What the `cache` command measures."""

from pathlib import Path

from harness.commands.cache import cache
from harness.execution.store import Store


def test_a_file_counts_once_and_one_that_has_just_gone_not_at_all(monkeypatch):
    item = Path("weights", "item")
    item.mkdir(parents=True)
    (item / "first").write_bytes(b"12345")
    (item / "second").hardlink_to(item / "first")
    monkeypatch.setattr(Store, "items", lambda store: [item, Path("weights", "moved")])
    (usage,) = cache()
    assert usage.bytes_by_kind == {"weights": 5}
