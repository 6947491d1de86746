from harness.files import ROOT
from scripts.publish import leaderboard, moved_rows


def test_the_published_leaderboard_is_made_from_the_stored_results():
    """Up to the phantom, whose section `make leaderboard` replaces with the user's own run."""
    start_of_phantom = "<!-- start of phantom"
    written, _, _ = leaderboard().partition(start_of_phantom)
    published, _, _ = (ROOT / "leaderboard.md").read_text(encoding="utf-8").partition(start_of_phantom)
    assert written == published


def test_every_row_that_moved_is_listed_with_the_largest_fall_first():
    before = {("lung", "same"): 0.7001, ("lung", "better"): 0.6, ("lung", "worse"): 0.887, ("liver", "broken"): 0.7}
    after = {("lung", "same"): 0.7002, ("lung", "better"): 0.61, ("lung", "worse"): 0.814, ("liver", "broken"): None}
    assert list(moved_rows(before, after | {("liver", "new"): 0.5})) == [
        ["liver", "broken", "0.700", "none"],
        ["lung", "worse", "0.887", "0.814"],
        ["lung", "better", "0.600", "0.610"],
        ["liver", "new", "none", "0.500"],
    ]
