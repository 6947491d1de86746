"""A doubt stops every command alike or, once accepted, is counted wherever the numbers appear."""

import json
from pathlib import Path

import numpy as np
import pytest

import harness
from harness.cohort.checks.acceptance import mark_accepted, problem_from_doubt
from harness.doubts import Doubt, DoubtKind
from harness.pipeline.preparing.doubts.outlines import NOT_REGISTERED
from harness.problems import Action, Remedy, exclude_patient
from tests.cohort.support import load_checked, raised_problems, voxels, written
from tests.helpers import (
    cli,
    clinical_rows,
    image_cohort,
    image_rows,
    lesion,
    read_rows,
    volume,
    write_benchmark,
    write_entry,
)

SPECK = DoubtKind("speck", "", stops=True)
LATE = DoubtKind("postoperative", "", stops=True, about_timing=True)


@pytest.mark.parametrize(
    ("item", "accepted"),
    [
        ("speck: P[1]", ["P[1]"]),
        ("SPECK:p[1] ", ["P[1]"]),
        ("speck: *", ["P[1]", "P2", "afp"]),
        ("P2", []),
        ("afp", []),
        ("ratio: a/b", ["Ratio: a/b"]),
        ("*", ["Ratio: a/b"]),
    ],
)
def test_an_item_accepts_only_its_own_kind_and_subject(item, accepted):
    doubts = [Doubt(SPECK, "", "P[1]"), Doubt(SPECK, "", "P2"), Doubt(SPECK, "", column="afp")]
    doubts.append(Doubt(LATE, "", column="Ratio: a/b"))
    settled = [doubt for doubt in mark_accepted(doubts, [item]) if not doubt.stops]
    assert [doubt.patient or doubt.column for doubt in settled] == accepted


@pytest.mark.parametrize("doubt", [Doubt(SPECK, "", 'a "b"'), Doubt(LATE, "", column="术后"), Doubt(SPECK, "")])
def test_the_line_that_a_message_offers_settles_it(doubt):
    problem = problem_from_doubt(doubt)
    item, _ = json.JSONDecoder().raw_decode(problem.message.partition(", add ")[2])
    assert Remedy(Action.ADD_TO_KEY, "accept", item) in problem.remedies
    assert mark_accepted([doubt], [item])[0].accepted


@pytest.mark.thorough
def test_a_wrong_number_stops_every_command_and_follows_it_once_accepted():
    write_entry("zoo/mean", manifest='needs = ["clinical", "mask"]')
    for folder, seed in (("old", 0), ("new", 1)):
        rows = image_rows(folder, seed=seed)
        image, mask = lesion([seed, 99])
        written(volume(np.where(voxels(mask), np.int16(70), voxels(image))), f"{folder}/{rows[2]['ct']}")
        written(mask, f"{folder}/{rows[2]['mask']}")
        image_cohort(folder, rows)
    old, new = (["--benchmark", f"{folder}/benchmark.toml", "--jobs", 1] for folder in ("old", "new"))
    commands = [
        ["run", "mean", *old, "--out", "run"],
        ["train", "mean", *old, "--out", "bundle"],
        ["features", *old, "--out", "features.csv"],
        ["predict", "bundle", *new, "--out", "predictions.csv"],
        ["evaluate", "bundle", *new, "--out", "evaluation"],
    ]
    for command in commands:
        benchmark = Path(command[command.index("--benchmark") + 1])
        plain = benchmark.read_text()
        done = cli(*command)
        assert (done.returncode, Path(command[-1]).exists()) == (2, False)
        assert "row 4" in done.stderr and 'add "blank lesion: case-002" to `accept`' in done.stderr
        benchmark.write_text(f'accept = ["blank lesion: case-002"]\n{plain}')
        assert cli(*command).returncode == 0
        benchmark.write_text(plain)

    for path in ("run/leaderboard.md", "bundle/README.md", "evaluation/evaluation.md"):
        assert "Accepted: the image is blank inside the mask (1 patient)." in Path(path).read_text()
    for path in ("run/results.json", "evaluation/results.json"):
        (counted,) = json.loads(Path(path).read_text())["doubts"]
        assert (counted["kind"], counted["accepted"], counted["patients"]) == ("blank lesion", True, 1)
    for path in ("run/leaderboard.md", "run/results.json", "evaluation/results.json", "bundle/config.json"):
        assert "case-" not in Path(path).read_text()
    notes = [row["note"].split("; ") for row in read_rows("predictions.csv")]
    assert all(note[0].startswith("in training, accepted: the image is blank") for note in notes)
    assert [len(note) for note in notes] == [1, 1, 2, 1, 1, 1, 1, 1]


def test_a_failed_registration_stops_until_it_is_accepted_or_excluded():
    rows = [row | {"portal": row["ct"]} for row in image_rows(".", patients=10)]
    noise = np.random.default_rng(0).normal(50, 20, (14, 28, 28)).astype(np.int16)
    rows[3]["portal"] = written(volume(noise), "noise.nii")

    def cohort(keys=""):
        benchmark = image_cohort(".", rows, f'reference = "ct_arterial"\n{keys}')
        benchmark.write_text(benchmark.read_text() + 'ct_portal = "portal"\n')
        return benchmark

    (problem,) = raised_problems(load_checked, cohort())
    assert (problem.kind, problem.patient, problem.row) == (NOT_REGISTERED.name, "case-003", 5)
    assert "noise.nii" in problem.message
    assert exclude_patient("case-003") in problem.remedies
    accepted = load_checked(cohort('accept = ["registration: case-003"]')).cohort.doubts
    assert [(doubt.kind.name, doubt.patient) for doubt in accepted if doubt.accepted] == [("registration", "case-003")]
    assert len(load_checked(cohort('exclude_patients = ["case-003"]')).cohort.patients) == 9


def test_a_site_that_predicts_the_label_stands_at_the_top_of_every_result():
    rows = [row | {"site": "AB"[row["mvi"] ^ (i % 11 == 0)]} for i, row in enumerate(clinical_rows(44))]
    benchmark = write_benchmark(".", rows, 'folds = 2\nsite = "site"\nclinical = ["age"]')
    (counted,) = harness.run(write_entry("a"), benchmark=benchmark, out="run", report=True)["doubts"]
    summary = "the site alone predicts the label (AUC 0.91)"
    assert (counted["summary"].startswith(summary), counted["accepted"]) == (True, False)
    assert summary in Path("run/leaderboard.md").read_text()
    assert summary in Path("run/report.html").read_text().partition("<nav>")[0]
