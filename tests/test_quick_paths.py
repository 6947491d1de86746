"""The quick ways to read, store and check data give what the plain ones do."""

import math

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy.stats import fisher_exact

from harness.cohort.checks import label_leaks
from harness.cohort.columns.cells import ColumnReader
from harness.cohort.columns.column import Column
from harness.cohort.spreadsheet import numbers
from harness.cohort.spreadsheet.rows import SheetRow
from harness.cohort.spreadsheet.table import Spreadsheet
from harness.contract.storage import load_sample, save_sample
from harness.imaging.cached_volumes import grid_of, load_volume, save_volume
from harness.imaging.geometry import mask_on_grid
from tests.helpers import volume
from zoo.common.linear import best_penalty
from zoo.common.splits import patient_splits
from zoo.common.tabular import column_names, matrix, table

TYPES = st.sampled_from(["u1", "i1", "i2", "u2", "i4", "i8", "f4", "f8"])
CELLS = st.sampled_from(["", "NA", "nan", "1.250", "0.125", "900", "3.5", "1e999", "-", ".", "1_0", "1.234e5", "inf"])
CELLS |= st.text("0123456789.-e", max_size=7) | st.floats().map(repr)


@settings(max_examples=600)
@given(st.lists(CELLS, min_size=1, max_size=6), st.sampled_from([",", ";", "\t"]))
def test_a_plain_column_has_the_values_of_its_cells_read_one_by_one(cells, separator):
    if (quick := numbers.plain_column(cells)) is not None:
        rows = [SheetRow(number, [cell]) for number, cell in enumerate(cells)]
        column = Column(Spreadsheet("t.csv", ["x"], [""], rows, separator), rows, 0, "x", ["-98765.4321"])
        reader = ColumnReader([column], [], {})
        np.testing.assert_array_equal(quick, reader.numbers(column))
        assert not reader.problems


@given(st.lists(st.integers(0, 12) | st.just(math.nan), min_size=14, max_size=14), st.integers(0, 12))
def test_the_quick_look_clears_no_column_that_tells_the_label(values, shift):
    positive = np.arange(14) < 6
    values = np.array(values, float) + shift * positive
    is_strong = label_leaks.associate(values.tolist(), positive.astype(int).tolist()).auc >= label_leaks.STRONG_AUC
    assert label_leaks._may_be_strong(values, positive) or not is_strong


@given(st.lists(st.integers(0, 30), min_size=40, max_size=40), st.integers(1, 39))
def test_the_chance_of_a_clean_cut_is_fishers(values, positives):
    found = label_leaks.associate([float(value < 15) for value in values], [1] * positives + [0] * (40 - positives))
    if len(found.ranked) == 2 and found.auc > 0.5:
        assert found.chance() == pytest.approx(min(1, 2 * fisher_exact(found.ranked, alternative="greater").pvalue))


@given(st.lists(st.fixed_dictionaries({"b": st.floats(), "A": st.floats()}, optional={"c=1": st.just(1)}), min_size=1))
def test_samples_come_back_as_they_were_and_make_the_same_table(tmp_path_factory, samples):
    save_sample(samples[0], path := tmp_path_factory.getbasetemp() / "sample")
    assert repr(load_sample(path)) == repr(samples[0])
    names, values = table(samples)
    assert names == column_names(samples)
    np.testing.assert_array_equal(values, matrix(samples, names))


@given(arrays.arrays(TYPES, arrays.array_shapes(min_dims=3, max_dims=3)))
def test_a_cached_volume_loses_nothing(tmp_path_factory, voxels):
    save_volume(image := volume(voxels, (0.1, 1 / 3, 7)), path := tmp_path_factory.getbasetemp() / "scan.volume")
    whole = load_volume(path)
    part = load_volume(path, slices=slice(1, 2))
    assert (sitk.GetArrayFromImage(whole).tobytes(), grid_of(whole)) == (voxels.tobytes(), grid_of(image))
    assert sitk.GetArrayFromImage(part)[1:2].tobytes() == voxels[1:2].tobytes()


@given(st.sampled_from([0.7, 1.25, 0.8]), st.integers(-3000, 3000), st.integers(4, 40), st.integers(3, 9))
def test_a_mask_is_moved_as_itk_moves_it_also_halfway_between_slices(step, height, first, slices):
    voxels = np.zeros((50, 4, 4), np.uint8)
    voxels[first : first + slices, 1:3, 1:3] = 1
    mask = volume(voxels, (1, 1, step), (0, 0, height / 10))
    grid = volume(voxels[::2], (1, 1, 2 * step), (0, 0, height / 10 + step / 2))
    expected = sitk.Resample(mask, grid, sitk.Transform(), sitk.sitkNearestNeighbor)
    assert sitk.Hash(mask_on_grid(mask, grid)) == sitk.Hash(expected)


def test_a_large_wide_table_gets_the_penalty_that_all_its_columns_would(monkeypatch):
    labels = np.arange(60) % 2
    x = np.random.default_rng(0).normal(size=(60, 200)) + labels[:, None] * (np.arange(200) < 10)
    given = x, labels, patient_splits(labels, np.arange(60), 3, 0), [0.001, 0.01, 0.1]
    expected = best_penalty(*given)
    monkeypatch.setattr("zoo.common.linear.SLOW_FROM_ROWS", 0)
    assert best_penalty(*given) == expected
