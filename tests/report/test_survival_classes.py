"""The survival section, where a model gives no class."""

from pathlib import Path

import harness
from harness.report.document.sections import survival
from harness.results.folder import StoredRun
from tests.helpers import clinical_rows, write_benchmark, write_entry

CONSTANT = "def fit(train, context): return {}\ndef predictor(weights, context): return lambda sample: 0.4"


def test_a_constant_model_divides_no_patients_and_the_report_says_so():
    rows = [row | {"months": 30 - i, "dead": int(i % 3 > 0)} for i, row in enumerate(clinical_rows())]
    benchmark = write_benchmark(
        ".", rows, 'clinical = ["afp"]\nfolds = 2', '[survival]\ntime = "months"\nevent = "dead"'
    )
    harness.run([write_entry("flat", CONSTANT), write_entry("good")], benchmark=benchmark, out="run")
    run = StoredRun.read(Path("run"))
    assert [(group.name, len(group.times)) for group in survival.groupings(run)["dead"]] == [
        ("label", 24),
        ("good", 24),
    ]
    assert any("flat does not divide the patients" in block for block in survival.blocks(run) if isinstance(block, str))
