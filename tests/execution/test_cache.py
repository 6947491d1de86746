"""A rerun does what changed, and only that."""

import json
import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest
import SimpleITK as sitk

import harness
from harness.entries import select_entries
from harness.errors import InputError
from harness.execution.dependencies import read_sources, step_code
from harness.execution.job import Job
from harness.execution.workspace import FAILED_JOB
from harness.files import ROOT
from tests.helpers import (
    MEAN_DIFFERENCE,
    cli,
    clinical_cohort,
    clinical_rows,
    image_cohort,
    lesion,
    read_rows,
    train,
    write_entry,
)


def finished(step):
    return len(list(Path(".mvi-zoo-cache", step).glob("[!.]*")))


def test_only_what_changed_is_trained_again():
    entries = [write_entry("a"), write_entry("b", MEAN_DIFFERENCE + "# b")]
    benchmark = clinical_cohort(".")

    def fits():
        before = finished("fit")
        results = harness.run(entries, benchmark=benchmark, out="run")
        return finished("fit") - before, results

    first = fits()
    assert first[0] == 4
    assert fits() == (0, first[1])  # The measured times are kept too.
    Path("a/README.md").write_text("A card.")
    assert fits()[0] == 0
    Path("a/table.txt").write_text("A file the method may read.")
    assert fits()[0] == 2
    write_entry("b", MEAN_DIFFERENCE + "# b", 'needs = ["clinical"]\n[settings]\nk = 1')
    assert fits()[0] == 2
    rows = clinical_rows()
    rows[3]["afp"] += 1
    clinical_cohort(".", rows)
    assert fits()[0] == 4


def test_radiomics_are_shared_between_entries_and_follow_a_files_content(tmp_path):
    entries = [
        write_entry(name, f"{MEAN_DIFFERENCE}# {name}".replace("/ 10", "/ 1e18"), 'needs = ["radiomics"]')
        for name in "ab"
    ]
    benchmark = image_cohort(tmp_path)
    results = harness.run(entries, benchmark=benchmark, out="run")
    assert [row["status"] for row in results["entries"]] == ["ok", "ok"]
    assert finished("extract") == 8
    sitk.WriteImage(lesion(99)[0], "case-000_ct.nii.gz")
    harness.run(entries[0], benchmark=benchmark, out="run")
    assert finished("extract") == 9
    assert stat.S_IMODE(Path(".mvi-zoo-cache").stat().st_mode) == 0o700


def test_the_cache_can_be_moved(monkeypatch):
    monkeypatch.setenv("MVI_ZOO_CACHE", "moved")
    harness.run(write_entry("a"), benchmark=clinical_cohort("."), out="run")
    assert not Path(".mvi-zoo-cache").exists()
    assert len(list(Path("moved").rglob("weights.safetensors"))) == 2


def test_shared_code_counts_for_the_entries_that_reach_it():
    def codes(sources):
        return [
            step_code(sources, "harness.steps.fit", e.files) for e in select_entries(["tumour_size", "slice_resnet"])
        ]

    sources = read_sources()
    before = codes(sources)
    edited = "zoo/common/checkpoint.py"  # reached only through another module
    after = codes(sources | {edited: sources[edited] + b"# edited\n"})
    assert (before[0] == after[0], before[1] == after[1]) == (True, False)
    assert ("scikit-learn" in before[0].libraries, "torch" in before[0].libraries, "torch" in before[1].libraries) == (
        True,
        False,
        True,
    )


def test_the_coordinator_imports_neither_torch_nor_entries():
    code = (
        "import sys, harness; harness.run('a', benchmark='benchmark.toml', out='run');"
        "print(sorted({'torch', 'zoo', 'sklearn', 'radiomics'} & set(sys.modules)))"
    )
    write_entry("a")
    clinical_cohort(".")
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_code_outside_the_entry_is_refused_until_it_is_linked_in(tmp_path):
    Path("lab").mkdir()
    Path("lab/shared_model.py").write_text(MEAN_DIFFERENCE)
    entry = write_entry(
        "wrapper", f"import sys; sys.path.append({str(tmp_path / 'lab')!r})\nfrom shared_model import *"
    )
    (row,) = harness.run(entry, benchmark=clinical_cohort("."), out="run")["entries"]
    assert row["reason"].startswith("ImportError")
    log = Path("run/entries/wrapper/log.txt").read_text()
    assert "'shared_model' is neither installed nor in the entry's folder" in log
    Path("wrapper/shared_model.py").symlink_to(tmp_path / "lab/shared_model.py")
    (before,) = harness.run(entry, benchmark="benchmark.toml", out="run")["entries"]
    Path("lab/shared_model.py").write_text(MEAN_DIFFERENCE.replace("exp(-", "exp(+"))
    (after,) = harness.run(entry, benchmark="benchmark.toml", out="run")["entries"]
    assert after["auc"] == pytest.approx(1 - before["auc"]) != 0.5


def test_a_library_counts_under_the_name_it_is_installed_as():
    assert "pillow" in step_code({}, "harness.steps.fit", {"method.py": b"import PIL.Image"}).libraries


def test_variants_share_samples_that_their_settings_cannot_reach():
    manifest = 'needs = ["clinical"]\nprepare_settings = ["a"]\n[settings]\na = 1\nb = 1\n[variants]\nother = { b = 2 }'
    code = (
        f"{MEAN_DIFFERENCE}\ndef prepare(case, context):\n assert context.settings == dict(a=1)\n return case.clinical"
    )
    harness.run(write_entry("a", code, manifest), variants=True, benchmark=clinical_cohort("."), out="run")
    assert (finished("prepare"), finished("fit")) == (24, 4)


@pytest.mark.parametrize(
    "damage",
    [Path.unlink, lambda path: path.write_bytes(b""), lambda path: path.write_bytes(path.read_bytes()[::-1])],
    ids=["deleted", "emptied", "changed"],
)
@pytest.mark.thorough
def test_a_damaged_result_is_made_again(damage):
    code = f"{MEAN_DIFFERENCE}\ndef prepare(case, context):\n return {{'mean': np.mean(case.images['ct_arterial'])}}"
    entry = write_entry("a", code, 'needs = ["images"]')
    benchmark = image_cohort(".")
    expected = train(entry, benchmark, "first").weights.read_bytes()
    assert not list(Path("runs/.mvi-zoo-cache").rglob("*.pyc"))  # Nothing would check those.
    for number, pattern in enumerate(["fit/*/weights.safetensors", "*/*/.contents.json", "*/*/**/[!.]*.*"]):
        found = [path for path in Path("runs/.mvi-zoo-cache").glob(pattern) if path.is_file()]
        assert found
        for path in found:
            damage(path)
        assert train(entry, benchmark, f"bundle-{number}").weights.read_bytes() == expected


def test_a_job_runs_the_code_that_its_key_was_made_from(tmp_path):
    """Someone edits shared code, and the entry's own, while the run is under way."""
    for package in ("harness", "zoo/common", "containers"):
        shutil.copytree(ROOT / package, Path("project", package), ignore=shutil.ignore_patterns("__pycache__"))
    Path("project/zoo/__init__.py").touch()
    shared_module = tmp_path / "project/zoo/common/answer.py"
    entry_module = tmp_path / "a/helper.py"
    code = f"""
    def prepare(case, context):
        for path in {[str(shared_module), str(entry_module)]!r}:
            open(path, "w").write("P = 0.5")
        return {{}}
    def fit(train, context):
        from zoo.common import answer
        from . import helper
        return {{"p": answer.P + helper.P}}
    def predictor(weights, context):
        return lambda sample: weights["p"]
    """
    write_entry("a", code)
    shared_module.write_text("P = 0.125")
    entry_module.write_text("P = 0.125")
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "project")}
    for expected in ("0.25", "1.0"):
        assert cli("run", "a", "--benchmark", clinical_cohort("."), "--out", "run", env=environment).returncode == 0
        assert {row["probability"] for row in read_rows("run/predictions.csv")} == {expected}


def test_a_scan_that_is_saved_while_it_is_read_is_not_cached_as_the_old_one(monkeypatch):
    entry = write_entry("a", manifest='needs = ["mask"]')
    benchmark = image_cohort(".")
    write_inputs = Job.write_inputs

    def overwrite_first(job, **how):
        sitk.WriteImage(lesion(99)[0], "case-000_ct.nii.gz")
        write_inputs(job, **how)

    monkeypatch.setattr(Job, "write_inputs", overwrite_first)
    with pytest.raises(InputError, match="it changed while it was being read") as raised:
        harness.run(entry, benchmark=benchmark, out="run", jobs=1)
    (problem,) = raised.value.details
    assert (problem.kind, problem.file.name) == (FAILED_JOB, "case-000_ct.nii.gz")
    assert finished("read_image") == 7


def test_the_cache_command_shows_sizes_and_clears_only_its_own(monkeypatch):
    monkeypatch.setenv("MVI_ZOO_CACHE", "moved")
    results = harness.run(write_entry("a"), benchmark=clinical_cohort("."))
    mine = [Path("moved/mvi-zoo", name) for name in (f"data/{'a' * 32}/ct.dcm", "scripts/array-job.sh")]
    for path in mine:
        path.parent.mkdir(parents=True)
        path.write_text("mine")
    size = sum(path.stat().st_size for path in Path("moved/mvi-zoo/fit").glob("*/*"))
    assert ["fit", f"{size / 1000:.1f}", "kB"] in map(str.split, cli("cache").stdout.splitlines())
    assert cli("cache", "--clear").returncode == 0
    assert sorted(path for path in Path("moved").rglob("[!.]*.*") if path.parent.name != "trials") == mine
    assert json.loads(Path("runs/test/results.json").read_text()) == results
