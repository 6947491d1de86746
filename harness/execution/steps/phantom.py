"""Renders one synthetic patient."""

from typing import Any

from harness.cohort.phantom.patients import draw
from harness.cohort.phantom.render import write_scans
from harness.execution.steps import Work


def run(work: Work) -> dict[str, Any]:
    write_scans(draw(work.spec["seed"], work.spec["index"]), work.out)
    return {}
