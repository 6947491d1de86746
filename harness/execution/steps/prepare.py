"""Turns one case into the entry's sample. No label is within reach."""

import time
from typing import Any

from harness.contract import Case
from harness.contract.lazy import LazyMapping
from harness.contract.storage import save_values
from harness.execution.steps import Work
from harness.execution.steps.method import load_method, make_context, refuse_outside_code
from harness.files import read_json
from harness.imaging.staged import load_float_image, load_lesion


def run(work: Work) -> dict[str, Any]:
    method = load_method(work.files["entry"])
    started = time.perf_counter()
    case = _case(work)
    if hasattr(method, "prepare"):
        sample = method.prepare(case, make_context(work))
    else:
        sample = {**case.features, **case.clinical_numbers()}
    refuse_outside_code(work.files["entry"])
    save_values(sample, work.out / "sample.safetensors")
    return {"seconds": time.perf_counter() - started}


def _case(work: Work) -> Case:
    spec, files = work.spec, work.files
    features = dict(spec["features"])
    for prefix in spec["extracted"]:
        features |= {f"{prefix}_{name}": value for name, value in read_json(files[f"features/{prefix}"]).items()}
    return Case(
        images=LazyMapping(spec["images"], lambda n: load_float_image(files[f"image/{n}"], files.get(f"grid/{n}"))),
        masks=LazyMapping(spec["masks"], lambda n: load_lesion(files[f"mask/{n}"], files[f"grid/{n}"])),
        clinical=spec["clinical"],
        features=features,
    )
