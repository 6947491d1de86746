"""Lung crops whose offset hides among the values of soft tissue, and cohorts that lost all their geometry."""

import numpy as np
import pytest

from harness.imaging.inspection.hounsfield import hounsfield_problem
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.pipeline.preparing.doubts.images import NO_GEOMETRY, NOT_HOUNSFIELD
from harness.pipeline.preparing.validation import load_checked_cohort
from tests.cohort.support import raised_problems, sole_message
from tests.imaging.scans import CT, GRID, MASK, cohort, in_process, saved
from tests.pipeline.support import kinds_and_rows


def crops(around, inside, number=5):
    images = (np.random.default_rng(seed).normal(np.where(MASK, inside, around), 30) for seed in range(number))
    return [(saved(image.astype(np.int16), GRID), saved(MASK, GRID)) for image in images]


def checked_cohort(pairs, accept=""):
    path = cohort(*pairs)
    path.write_text(f"accept = [{accept}]\n{path.read_text()}")
    return load_checked_cohort(BenchmarkFile.open(path), in_process(), "predict").cohort


def test_the_values_alone_show_an_offset_around_a_ground_glass_nodule():
    lung = np.random.default_rng(0).normal(np.where(MASK, -550, -850), 40)
    assert hounsfield_problem(lung) is None
    assert "offset" in hounsfield_problem(lung + 1024)


@pytest.mark.parametrize(("lung", "nodule", "offset", "number"), [(-950, -700, 1024, 1), (-900, -770, 1000, 5)])
def test_a_faint_nodule_shows_the_offset_by_its_mask(lung, nodule, offset, number):
    problems = raised_problems(checked_cohort, crops(lung + offset, nodule + offset, number))
    assert kinds_and_rows(problems) == [(NOT_HOUNSFIELD.name, row) for row in range(2, 2 + number)]


def test_a_calcified_nodule_and_one_bright_tumour_pass():
    assert not any(doubt.kind.stops for doubt in checked_cohort(crops(-850, 500, 1)).doubts)
    assert not any(doubt.kind.stops for doubt in checked_cohort([*crops(70, 130, 4), *crops(70, 230, 1)]).doubts)


@pytest.mark.parametrize(
    "affine", [np.eye(4), np.eye(4)[[1, 0, 2, 3]], np.eye(4) + np.outer([1, 1, 1, 0], [0, 0, 0, 1])]
)
def test_a_cohort_without_geometry_stops_until_it_is_accepted(affine):
    pairs = [(saved(CT + number, affine), saved(MASK, affine)) for number in range(2)]
    message = sole_message(NO_GEOMETRY.name, checked_cohort, pairs)
    assert "2 of 2 ct images" in message
    assert 'add "no geometry" to `accept`' in message
    assert [(doubt.kind.name, doubt.accepted) for doubt in checked_cohort(pairs, '"no geometry"').doubts] == [
        ("no geometry", True)
    ]
