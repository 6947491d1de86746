"""Shortcuts for the cohort tests."""

from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from harness.cohort.load import load_cohort
from harness.errors import InputError
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.pipeline.preparing.validation import load_checked_cohort
from tests.helpers import LOCAL, read_benchmark

voxels = sitk.GetArrayFromImage


def load(benchmark):
    return load_cohort(read_benchmark(benchmark), Path(benchmark).parent)


def load_checked(benchmark, purpose="cross-validate"):
    file = BenchmarkFile.open(benchmark)
    return load_checked_cohort(file, file.workspace(LOCAL), purpose)


def refusal(function, *arguments, **options):
    with pytest.raises(InputError) as raised:
        function(*arguments, **options)
    return str(raised.value)


def raised_problems(function, *arguments, **options):
    """The problems with which the function refuses its input."""
    with pytest.raises(InputError) as raised:
        function(*arguments, **options)
    return raised.value.details


def sole_message(kind, function, *arguments, **options):
    """The message of the one problem that the function raises, which must be of this kind."""
    (problem,) = raised_problems(function, *arguments, **options)
    assert problem.kind == kind
    return problem.message


def raised_kinds(function, *arguments, **options):
    return [problem.kind for problem in raised_problems(function, *arguments, **options)]


def assert_same(image, expected, mm=1e-4):
    np.testing.assert_array_equal(voxels(image), voxels(expected))
    for part in (sitk.Image.GetOrigin, sitk.Image.GetSpacing, sitk.Image.GetDirection):
        np.testing.assert_allclose(part(image), part(expected), rtol=0, atol=mm)


def oblique(image):
    turned = sitk.Image(image)
    turned.SetDirection(sitk.Euler3DTransform((0, 0, 0), 0.2, -0.15, 0.3).GetMatrix())
    return turned


def written(image, name):
    sitk.WriteImage(image, name)
    return Path(name)
