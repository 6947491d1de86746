"""A rerun does what changed, and only that."""

import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest
import SimpleITK as sitk

import harness
from harness.execution.code import ROOT, step_code
from tests.helpers import MEAN_DIFFERENCE, clinical_cohort, clinical_rows, image_cohort, lesion, write_entry


def finished(step):
    return len(list(Path(".mvi-zoo-cache", step).glob("[!.]*")))


def test_only_what_changed_is_trained_again():
    entries, benchmark = [write_entry("a"), write_entry("b", MEAN_DIFFERENCE + "# b")], clinical_cohort(".")

    def fits():
        before = finished("fold")
        results = harness.run(entries, benchmark=benchmark, out="run")
        return finished("fold") - before, results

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


def test_shared_code_counts_for_the_entries_that_reach_it(tmp_path, monkeypatch):
    for package in ("harness", "zoo"):
        shutil.copytree(ROOT / package, tmp_path / package)
    monkeypatch.setattr("harness.execution.code.ROOT", tmp_path)

    def codes():
        return [step_code("fold", [tmp_path / "zoo" / name / "method.py"]) for name in ("tumour_size", "slice_resnet")]

    before = codes()
    with Path("zoo/common/checkpoint.py").open("a") as file:  # reached only through another module
        file.write("# edited\n")
    after = codes()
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
    write_entry("a"), clinical_cohort(".")
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_code_outside_the_entry_is_refused_until_it_is_linked_in(tmp_path):
    Path("lab").mkdir()
    Path("lab/shared_model.py").write_text(MEAN_DIFFERENCE)
    entry = write_entry(
        "wrapper", f"import sys; sys.path.append({str(tmp_path / 'lab')!r})\nfrom shared_model import *"
    )
    (row,) = harness.run(entry, benchmark=clinical_cohort("."), out="run")["entries"]
    assert "'shared_model' is neither installed nor in the entry's folder" in row["reason"]
    Path("wrapper/shared_model.py").symlink_to(tmp_path / "lab/shared_model.py")
    (before,) = harness.run(entry, benchmark="benchmark.toml", out="run")["entries"]
    Path("lab/shared_model.py").write_text(MEAN_DIFFERENCE.replace("exp(-", "exp(+"))
    (after,) = harness.run(entry, benchmark="benchmark.toml", out="run")["entries"]
    assert after["auc"] == pytest.approx(1 - before["auc"]) != 0.5


def test_a_library_counts_under_the_name_it_is_installed_as():
    Path("method.py").write_text("import PIL.Image")
    assert "pillow" in step_code("fold", [Path("method.py")]).libraries


def test_variants_share_samples_that_their_settings_cannot_reach():
    manifest = 'needs = ["clinical"]\nprepare_settings = ["a"]\n[settings]\na = 1\nb = 1\n[variants]\nother = { b = 2 }'
    code = (
        f"{MEAN_DIFFERENCE}\ndef prepare(case, context):\n assert context.settings == dict(a=1)\n return case.clinical"
    )
    harness.run(write_entry("a", code, manifest), variants=True, benchmark=clinical_cohort("."), out="run")
    assert (finished("prepare"), finished("fold")) == (24, 4)
