"""What trains no network imports no torch, in the command or in its jobs."""

from pathlib import Path

import pytest

from tests.helpers import cli, image_cohort

WITHOUT_NETWORKS = "tumour_size clinical_logistic radiomics_logistic lasso_logistic combined_logistic bagged_ann"
WITHOUT_NETWORKS += " zot_svc lasso_spectral_rf habitat_radiomics"


@pytest.mark.thorough
def test_the_commands_work_where_importing_torch_would_fail(tmp_path, monkeypatch):
    Path("blocked").mkdir()
    Path("blocked/torch.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'w')\nraise SystemExit(9)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "blocked"), prepend=":")
    cohort = f"--benchmark {image_cohort(tmp_path).name}"
    for line in (
        "list",
        "init cohort.csv --out draft.toml",
        f"check {cohort}",
        f"features {cohort} --out features.csv",
        f"run {WITHOUT_NETWORKS} {cohort} --report",
        f"train combined_logistic {cohort} --out model",
        "predict model cohort.csv",
        "calculator model --out calculator.html",
        "cache",
    ):
        done = cli(*line.split())
        assert done.returncode == 0 and not Path("imported").exists(), line + done.stdout + done.stderr
