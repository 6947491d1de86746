"""Small cohorts and entries, written as a user would write them."""

import csv
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest
import SimpleITK as sitk

from harness.bundles.saved_model import SavedModel
from harness.commands.evaluate import evaluate as evaluate_command
from harness.commands.request import ScoringRequest
from harness.commands.train import train as train_command
from harness.errors import InputError
from harness.execution.options import RunOptions
from harness.pipeline.preparing.benchmark_file import BenchmarkFile

LOCAL = RunOptions("local", 1)
COMMAND = [sys.executable, "-m", "harness"]

# Imports nothing slow, and depends on every training label.
MEAN_DIFFERENCE = """
import numpy as np

def fit(train, context):
    x = np.array([list(sample.values()) for sample in train.samples])
    return {"direction": x[train.labels == 1].mean(0) - x[train.labels == 0].mean(0), "centre": x.mean(0)}

def predictor(weights, context):
    return lambda s: 1 / (1 + np.exp(-(np.array(list(s.values())) - weights["centre"]) @ weights["direction"] / 10))
"""


def cli(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)


def read_benchmark(path):
    return BenchmarkFile.open(path).benchmark


def train(entry, benchmark, out):
    return train_command(str(entry), BenchmarkFile.open(benchmark), Path(out), LOCAL)


def request(benchmark, bundle="bundle", entry=None, **options):
    return ScoringRequest(SavedModel.open(bundle, entry), BenchmarkFile.open(benchmark), LOCAL, **options)


def evaluate(scoring_request, out, **options):
    return evaluate_command([scoring_request], Path(out), **options)


@contextmanager
def refused(kind, match=None, **place):
    """As `pytest.raises(InputError)`, with a problem of this kind at this place, such as `row=3, column="age"`."""
    with pytest.raises(InputError, match=match) as raised:
        yield raised
    of_that_kind = [problem for problem in raised.value.details if problem.kind == kind]
    places = [{field: getattr(problem, field) for field in place} for problem in of_that_kind]
    assert place in places, raised.value.details


def heed_ctrl_c():
    """For `preexec_fn`: a test runner in the background hands down an ignored SIGINT."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def read_rows(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows):
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def write_entry(folder, code=MEAN_DIFFERENCE, manifest='needs = ["clinical"]'):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "entry.toml").write_text(f'title = "A test entry"\n{dedent(manifest)}\n')
    (folder / "method.py").write_text(dedent(code))
    return folder


def write_benchmark(folder, rows, keys="", tables="", repeats=1):
    """`keys` are top-level lines; `tables` continue [label]. With `repeats=None`, the default holds."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    write_rows(folder / "cohort.csv", rows)
    keys = dedent(keys)
    if repeats:
        keys += f"\nrepeats = {repeats}"
    top = f'name = "test"\ntable = "cohort.csv"\npatient = "id"\n{keys}\n'
    (folder / "benchmark.toml").write_text(f'{top}[label]\ncolumn = "mvi"\n{dedent(tables)}\n', encoding="utf-8")
    return folder / "benchmark.toml"


def clinical_rows(patients=24, seed=0):
    rng = np.random.default_rng(seed)
    return [
        {
            "id": f"case-{i:03d}",
            "mvi": i % 2,
            "age": round(rng.normal(60, 3), 2),
            "afp": round(rng.normal(9 + i % 2), 2),
        }
        for i in range(patients)
    ]


def clinical_cohort(folder, rows=None, keys="folds = 2"):
    return write_benchmark(folder, rows or clinical_rows(), f'clinical = ["age", "afp"]\n{keys}')


def volume(voxels, spacing=(1.5, 1.5, 3.0), origin=(-20.0, 10.0, 5.0)):
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing(spacing)
    image.SetOrigin(origin)
    return image


def lesion(seed, radius_mm=8.0, shape=(14, 28, 28)):
    """A noisy CT with a bright ball, and the ball's mask."""
    z, y, x = np.indices(shape) - np.reshape(shape, (3, 1, 1, 1)) / 2
    ball = np.sqrt((3 * z) ** 2 + (1.5 * y) ** 2 + (1.5 * x) ** 2) <= radius_mm
    voxels = np.random.default_rng(seed).normal(50, 20, shape) + 60 * ball
    return volume(voxels.astype(np.int16)), volume(ball.astype(np.uint8))


def image_rows(folder, patients=8, seed=0):
    """Positive lesions are the larger ones."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    rows = clinical_rows(patients, seed)
    for i, row in enumerate(rows):
        for column, image in zip(("ct", "mask"), lesion([seed, i], 6 + 4 * row["mvi"] + i / patients), strict=True):
            row[column] = f"{row['id']}_{column}.nii.gz"
            sitk.WriteImage(image, folder / row[column])
    return rows


def image_cohort(folder, rows=None, keys=""):
    keys = f'mask = "mask"\nfolds = 2\nbudget = "quick"\nclinical = ["age", "afp"]\n{keys}'
    return write_benchmark(folder, rows or image_rows(folder), keys, '[images]\nct_arterial = "ct"')
