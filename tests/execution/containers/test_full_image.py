import pytest

from tests.execution.containers.runs import predictions, run
from tests.helpers import image_cohort, image_rows

pytestmark = pytest.mark.full_image


def test_a_radiomics_entry_and_a_network_match_local_runs(full_image):
    entries = ["radiomics_logistic", "multibranch_3dcnn"]
    benchmark = image_cohort("data", image_rows("data", 16))
    local = run(entries, benchmark, "local", "--backend", "local")
    contained = run(entries, benchmark, "contained", "--backend", "docker")

    for name in entries:
        assert contained[name]["backend"] == "docker"
        assert contained[name]["versions"] | {"python": ""} == local[name]["versions"] | {"python": ""}
    assert len(set(predictions("local").values())) > 16
    assert predictions("contained") == pytest.approx(predictions("local"), abs=1e-6)
