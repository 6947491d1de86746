import pytest

from benchmarks.speed.scans import abdomen
from harness.entries import select_entries
from harness.imaging.radiomics import extract_exactly, make_extractor

ALL_1688 = select_entries(["lasso_spectral_rf"])[0].radiomics_params["ct"]
found = {}


@pytest.mark.parametrize("who", ["ours", "pyradiomics"])
@pytest.mark.parametrize("lesion_mm", [20, 60])
@pytest.mark.parametrize("grid", ["native", "1 mm"])
def test_1688_features(benchmark, grid, lesion_mm, who):
    benchmark.group = f"1,688 features, {grid} grid, {lesion_mm} mm"
    setting = {"resampledPixelSpacing": [1, 1, 1]} if grid == "1 mm" else {}
    extractor, scan = make_extractor({**ALL_1688, "setting": setting}), abdomen(lesion_mm)
    if who == "ours":
        features = benchmark.pedantic(extract_exactly, (extractor, *scan), rounds=11)
    else:
        features = benchmark.pedantic(extractor.execute, scan, rounds=1 if grid == "native" else 7)
    values = {name: float(value) for name, value in features.items()}
    assert len(values) == 1688
    assert values == pytest.approx(found.setdefault(benchmark.group, values), rel=1e-6)
