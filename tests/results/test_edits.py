"""A file that the user has edited, or that never came from us, is never overwritten or deleted."""

import re
import shutil
import stat
from pathlib import Path

import pytest

from harness.commands import explain
from harness.report import files as report_files
from harness.report.document import page
from harness.report.shared_leaderboard import replace_section
from harness.results.folder import RunFolder, StoredRun
from harness.results.output import OutputClaim
from harness.results.tracked_files import DIGEST_LIST, TrackedFiles
from tests.report import folders

PEOPLE = folders.patients()[:24]
RELEASES = Path(__file__).parents[1] / "released"
ENTRY_FILES = {"log.txt": "log", "explanations.csv": "why", "fold-0/weights.safetensors": "weights"}


def kept(folder):
    """The files under earlier/, without the name of their dated folder."""
    paths = [path for path in Path(folder).glob("earlier/*/**/*") if path.is_file()]
    return {Path(*path.relative_to(folder).parts[2:]).as_posix(): path.read_bytes() for path in paths}


def add_again(folder, entry_files):
    """As a rerun of all the folder's entries with the same predictions does."""
    run = StoredRun.read(folder)
    entries = [(entry, entry_files) for entry in run.entries.values()]
    return RunFolder(folder).add(run.cohort, entries, lambda _: False, Path())


@pytest.fixture
def run():
    folders.write_run(Path("run"), PEOPLE, [folders.entry("a", PEOPLE, 2)])
    return add_again(Path("run"), ENTRY_FILES)


@pytest.fixture
def quick_page(monkeypatch):
    def run_page(run, exports, formats=()):
        (exports / "table.csv").write_text("a table")
        return f"a page of {sorted(run.entries)}"

    monkeypatch.setattr(page, "run_page", run_page)


def test_every_edited_file_of_a_run_is_kept_and_no_other(run):
    names = ["predictions.csv", "patients.csv", "folds.csv", "results.json", "cohort.json", "entries/a/entry.json"]
    names += [f"entries/a/{name}" for name in ENTRY_FILES]
    for name in names:
        with (run.path / name).open("a") as file:
            file.write("  \n")
    edited = {name: (run.path / name).read_bytes() for name in names}
    for new_weights in ("second", "third"):
        add_again(run.path, {"fold-0/weights.safetensors": new_weights})
        assert kept(run.path) == edited
    assert len(list(run.path.glob("earlier/*"))) == 1
    assert not (run.path / "entries/a/log.txt").exists()
    assert (run.path / "entries/a/fold-0/weights.safetensors").read_text() == "third"


@pytest.mark.usefixtures("quick_page")
@pytest.mark.parametrize("draws_again", [True, False])
def test_an_edited_report_is_kept_when_it_is_outdated(run, draws_again):
    folders.drawn(run)
    for name in ("report.html", "report_files/table.csv", "report_files/mine.txt"):
        (run.path / name).write_text("mine")
    folders.drawn(run)
    assert kept(run.path) == {}
    longer = folders.write_run(run.path, PEOPLE, [folders.entry("b", PEOPLE, 1)])
    report_files.refresh_run_report(longer, {}, draws_again, Path("log.txt"))
    assert kept(run.path) == {"report.html": b"mine", "report_files/table.csv": b"mine"}
    assert (run.path / "report_files/mine.txt").read_text() == "mine"
    assert (run.path / "report.html").exists() == draws_again


@pytest.mark.usefixtures("quick_page")
@pytest.mark.parametrize("line", ["old.svg", f"old.svg {'0' * 64}"], ids=["0.1.0", "0.2.0"])
def test_a_releases_report_makes_way_whole(run, line):
    released = {"report.html": b"page", "report_files/old.svg": b"figure"}
    released["report_files/.drawn-from"] = f"stamp\n{line}".encode()
    (run.path / "report_files").mkdir()
    for name, content in released.items():
        (run.path / name).write_bytes(content)
    folders.drawn(run)
    assert kept(run.path) == released
    assert {path.name for path in (run.path / "report_files").iterdir()} == {".drawn-from", "table.csv"}


@pytest.mark.parametrize("release", ["7f3a067", "acf9ad9"])
def test_a_releases_folder_loses_nothing_and_is_set_aside_only_once(release):
    folder = Path(shutil.copytree(RELEASES / release / "run-table", "run"))
    (folder / "patients.csv").write_text("mine")
    before = {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("[!.]*.*")}
    add_again(folder, {})
    add_again(folder, {})
    assert len(list(folder.glob("earlier/*"))) == 1
    moved = kept(folder)
    assert moved["patients.csv"] == b"mine"
    assert {name: moved.get(name) or (folder / name).read_bytes() for name in before} == before


@pytest.mark.parametrize("damage", ["", "[1]", "null"])
def test_a_damaged_list_loses_nothing(damage):
    files = TrackedFiles(Path())
    files.update({"a.txt": "first"})
    Path(DIGEST_LIST).write_text(damage)
    files.update({"a.txt": "second"})
    assert (kept("."), Path("a.txt").read_text()) == ({"a.txt": b"first"}, "second")


def test_a_link_or_a_folder_in_a_files_place_moves_too():
    Path("target.txt").write_text("mine")
    Path("link.txt").symlink_to(Path("target.txt").absolute())
    Path("folder.txt").mkdir()
    Path("folder.txt/notes").write_text("notes")
    TrackedFiles(Path()).update({"link.txt": "ours"}, remove=["folder.txt"])
    assert kept(".") == {"link.txt": b"mine", "folder.txt/notes": b"notes"}
    assert Path("target.txt").read_text() == "mine"


def test_a_contact_sheet_is_replaced_unless_it_was_edited():
    def write(text):
        OutputClaim.for_file(Path("sheet.html"), re.compile("sheet"), ()).write(
            {"sheet.html": f"sheet\n{text}"}, keep_earlier=False
        )

    write("first")
    write("second")
    assert kept(".") == {}
    Path("sheet.html").write_text("sheet\nmy remark")
    write("third")
    assert kept(".") == {"sheet.html": b"sheet\nmy remark"}


def test_a_releases_explanations_are_earlier_output_and_the_predictions_beside_them_are_not():
    Path("why").mkdir()
    released = {"0001_a.png": b"picture", "explanations.csv": b"table"}
    released[explain.RELEASED_LIST] = "\n".join(released).encode()
    for name, content in released.items():
        Path("why", name).write_bytes(content)
    TrackedFiles(Path("why")).update({"p.csv": "predictions"})
    for _ in range(2):
        explain.claim(Path("why"), Path("why/p.csv")).write({explain.TABLE: "new table"})
    assert kept("why") == released
    assert Path("why/p.csv").read_text() == "predictions"


def put_on_board(run):
    replace_section(Path("leaderboard.md"), run.results, Path("lock"))
    return Path("leaderboard.md").read_bytes()


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-32", "gbk", "cp1252"])
def test_a_leaderboard_in_another_encoding_is_left_alone(run, encoding, messages):
    text = "# Notes\r\n" if encoding == "utf-16-le" else "# Notes, 37 °C\r\n"
    Path("leaderboard.md").write_bytes(mine := text.encode(encoding))
    assert put_on_board(run) == mine
    assert "left as it is" in " ".join(messages)


@pytest.mark.parametrize(
    "mine",
    [b"\xef\xbb\xbfa\r\nb\r\n", b"a\rb\r", b"a\r\nb\nc", b"<!-- end of made-up -->", b"<!-- start of made-up -->a"],
)
def test_the_text_around_a_section_keeps_its_bytes(run, mine):
    Path("leaderboard.md").write_bytes(mine)
    Path("leaderboard.md").chmod(0o600)
    Path("leaderboard.md").write_bytes(put_on_board(run) + mine)
    board = put_on_board(folders.write_run(run.path, PEOPLE, [folders.entry("second", PEOPLE, 1)]))
    assert (board.startswith(mine), board.endswith(mine)) == (True, True)
    assert (board.count(b"## made-up"), b"| second |" in board) == (1, True)
    assert (kept("."), stat.S_IMODE(Path("leaderboard.md").stat().st_mode)) == ({}, 0o600)


def test_an_edit_inside_a_section_is_kept_in_a_copy(run):
    board = put_on_board(run)
    Path("leaderboard.md").write_bytes(edited := board.replace(b"| a |", b"| a (our method) |"))
    assert (put_on_board(run), put_on_board(run)) == (board, board)
    assert kept(".") == {"leaderboard.md": edited}
    assert len(list(Path().glob("earlier/*"))) == 1
