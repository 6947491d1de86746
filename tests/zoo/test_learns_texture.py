"""Each deep entry, through the harness, finds a texture that size cannot reveal."""

import pytest

import harness
from tests.zoo.texture import write_texture_cohort

pytestmark = pytest.mark.slow

DEEP = ["dual_stream_mil", "slice_resnet", "multibranch_3dcnn", "mvi_mind", "peritumoral_fusion"]


@pytest.fixture(scope="module")
def benchmark_file(tmp_path_factory):
    return write_texture_cohort(tmp_path_factory.mktemp("texture"))


def auc(name, benchmark_file, out):
    results = harness.run([name], benchmark=benchmark_file, out=out)
    (entry,) = (entry for entry in results["entries"] if entry["name"] == name)
    assert entry["status"] == "ok", entry.get("reason")
    return entry["auc"]


@pytest.mark.parametrize("name", DEEP)
def test_the_entry_learns_the_texture(name, benchmark_file, tmp_path):
    assert auc(name, benchmark_file, tmp_path / "run") >= 0.9


def test_size_says_nothing(benchmark_file, tmp_path):
    assert auc("tumour_size", benchmark_file, tmp_path / "run") == 0.5
