"""One entry on one fold: fit, save the weights, load them back, and predict each held-out sample.

Given `weights`, it only predicts.
"""

import json
import numbers
import time
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from harness.contract import HOLDS_PATIENT_ROWS, Context, Prediction, TrainingSet, Weights
from harness.contract.lazy import LazySequence
from harness.contract.storage import load_mask, load_values, plain_json, save_mask, save_values
from harness.execution.hardware import processor_name
from harness.execution.steps import Work
from harness.execution.steps.method import gpu_name, load_method, make_context, refuse_outside_code


def run(work: Work) -> dict[str, Any]:
    method = load_method(work.files["entry"])
    for name in ("fit", "predictor"):
        if not hasattr(method, name):
            raise AttributeError(f"method.py defines no `{name}`")
    weights, fitted = (load_values(work.files["weights"]), {}) if "weights" in work.files else _fit(method, work)
    # A fresh context, so that nothing but the saved weights passes from `fit` to the predictor.
    context = make_context(work)
    predicted = _predict(method, weights, context, work.series("test"), work.out)
    refuse_outside_code(work.files["entry"])
    return {
        **fitted,
        **predicted,
        "device": context.device,
        "processor": gpu_name() if context.device == "cuda" else processor_name(),
        "threads": work.threads,
    }


def _fit(method: ModuleType, work: Work) -> tuple[Weights, dict[str, Any]]:
    work.checkpoint_dir.mkdir(exist_ok=True)
    resumed = any(work.checkpoint_dir.iterdir())
    context = make_context(work, work.checkpoint_dir)
    train = TrainingSet(
        samples=LazySequence(work.series("train"), load_values),
        labels=np.array(work.spec["labels"]),
        patients=np.array(work.spec["patients"]),
        masks=LazySequence(work.series("masks"), load_mask),
    )
    started = time.perf_counter()
    weights = method.fit(train, context)
    fit_seconds = time.perf_counter() - started
    weights = _through_disk(weights, work.out / "weights.safetensors")
    return weights, {
        "fit_seconds": fit_seconds,
        "resumed": resumed,
        "records": _json_values(context.records),
        "holds_patient_rows": _holds_patient_rows(weights, len(train.samples)),
    }


def _holds_patient_rows(weights: Weights, lesions: int) -> bool:
    """As the entry declares; failing that, a matrix with a row for each lesion is taken for patient data."""
    shapes = (v.shape for name, v in weights.items() if isinstance(v, np.ndarray) and not name.endswith("weight"))
    return bool(weights.get(HOLDS_PATIENT_ROWS, any(len(shape) == 2 and shape[0] == lesions for shape in shapes)))


def _through_disk(weights: Weights, path: Path) -> Weights:
    save_values(weights, path)
    loaded = load_values(path)
    for name, value in weights.items():
        if isinstance(value, np.ndarray) and not np.array_equal(value, loaded[name], equal_nan=True):
            raise ValueError(f"the weights {name!r} changed when saved and loaded")
    return loaded


def _predict(
    method: ModuleType, weights: Weights, context: Context, samples: Sequence[Path], out: Path
) -> dict[str, Any]:
    predict = method.predictor(weights, context)
    predictions, seconds = [], 0.0
    for index, path in enumerate(samples):
        started = time.perf_counter()
        answer = predict(load_values(path))
        seconds += time.perf_counter() - started
        prediction = answer if isinstance(answer, Prediction) else Prediction(answer)
        if prediction.mask is not None:
            save_mask(np.asarray(prediction.mask, dtype=bool), out / f"mask-{index}.npz")
        predictions.append(
            {
                "probability": _probability(prediction.probability),
                "has_mask": prediction.mask is not None,
                "explanation": _json_values(dict(prediction.explanation)),
                "flags": [str(flag) for flag in prediction.flags],
            }
        )
    return {"predictions": predictions, "predict_seconds": seconds}


def _probability(value: Any) -> float:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and 0 <= value <= 1):
        shown = value if is_number else f"a {type(value).__name__}"
        raise ValueError(f"the predictor returned {shown}, not a probability from 0 to 1")
    return float(value)


def _json_values(values: dict[str, Any]) -> dict[str, Any]:
    text = json.dumps(values, default=lambda v: v.tolist() if isinstance(v, np.ndarray) else plain_json(v))
    return json.loads(text, parse_constant=lambda _: None)
