import numpy as np
import pytest

from harness.execution.processes.local import InProcessBackend
from harness.execution.workspace import Workspace
from tests.helpers import write_benchmark


@pytest.fixture
def in_process(monkeypatch):
    """Spares each job the import of scikit-learn."""
    monkeypatch.setattr(Workspace, "_backend", lambda self, step, entry: InProcessBackend())


@pytest.fixture(scope="session")
def feature_rows():
    def rows(patients=30, features=12, signal=1.5, lesions=1):
        """A third are positive, and only the first feature tells. A patient's lesions are near twins."""
        rng = np.random.default_rng(0)
        table = []
        for patient in range(patients):
            label = int(patient % 3 == 0)
            centre = rng.normal(size=features)
            centre[0] += signal * label
            for lesion in range(lesions):
                values = {f"f_{column}": value for column, value in enumerate(centre + rng.normal(0, 0.01, features))}
                table.append({"id": f"case-{patient:03d}", "lesion": lesion, "mvi": label, **values})
        return table

    return rows


@pytest.fixture(scope="session")
def feature_cohort():
    def write(folder, rows, keys="folds = 2"):
        return write_benchmark(folder, rows, f'lesion = "lesion"\nfeatures = ["f_*"]\nbudget = "quick"\n{keys}')

    return write
