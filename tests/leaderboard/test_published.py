from harness.files import ROOT
from scripts.publish import leaderboard


def test_the_published_leaderboard_is_made_from_the_stored_results():
    """Up to the phantom, whose section `make leaderboard` replaces with the user's own run."""
    ours, published = leaderboard(), (ROOT / "leaderboard.md").read_text(encoding="utf-8")
    assert ours.partition("<!-- start of phantom")[0] == published.partition("<!-- start of phantom")[0]
