"""One entry on one split: fit, save the weights, load them back, and predict each held-out sample."""

import json
import numbers
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from pydantic import Field

from harness.contract import HOLDS_PATIENT_ROWS, Context, Prediction, Predictor, Sample, TrainingSet, Weights
from harness.contract.storage import load_sample, load_values, plain_json, save_mask, save_values
from harness.execution.hardware import processor_name
from harness.execution.step import File, Needs, Values, Work
from harness.steps.inputs import COMBAT, UNKNOWN_SITE, Harmoniser
from harness.steps.method import gpu_used, refuse_outside_code
from harness.steps.search import SearchResult, choose
from harness.steps.split_data import SavedModelData, SplitData
from harness.steps.typical import Typical, typical_inputs

WEIGHTS, PREDICTED_MASK = "weights.safetensors", "mask-{}.npz"


class Answer(Values):
    probability: float = Field(ge=0, le=1)
    has_mask: bool
    explanation: dict[str, Any]
    flags: list[str]


class Predicted(Values):
    """An answer for each held-out sample. It also writes their `PREDICTED_MASK`s, by position."""

    answers: list[Answer]
    predict_seconds: float = Field(ge=0, allow_inf_nan=False)
    device: str
    processor: str
    gpu_memory_mb: float | None = Field(ge=0, allow_inf_nan=False)
    threads: int

    def is_complete(self, given: SplitData | SavedModelData, folder: Path) -> bool:
        files = [PREDICTED_MASK.format(i) for i, answer in enumerate(self.answers) if answer.has_mask]
        files += [WEIGHTS] * isinstance(given, SplitData)
        return len(self.answers) == len(given.test) and all((folder / name).is_file() for name in files)


class Fitted(Predicted):
    """It also writes `WEIGHTS`."""

    fit_seconds: float = Field(ge=0, allow_inf_nan=False)
    resumed: bool
    records: dict[str, Any]
    holds_patient_rows: bool
    typical: Typical
    """Only of a final fit."""
    choice: SearchResult | None = None

    def is_complete(self, given: SplitData | SavedModelData, folder: Path) -> bool:
        indices = range(len(given.candidates)) if isinstance(given, SplitData) else ()
        return super().is_complete(given, folder) and (self.choice.index in indices if self.choice else not indices)


# A job of its own, since two folds together hold each other's held-out labels.
@Needs(isolation=True, gpu=True, labels=True, tasks_a_job=1)
def fit(given: SplitData, work: Work) -> Fitted:
    module = given.method.load()
    for name in ("fit", "predictor"):
        if not hasattr(module, name):
            raise AttributeError(f"method.py defines no `{name}`")
    work.checkpoint_dir.mkdir(exist_ok=True)
    resumed = any(work.checkpoint_dir.iterdir())
    started = time.perf_counter()
    choice, work = choose(given, work, _trial) if given.candidates else (None, work)
    given = given.choosing(choice.index if choice else None)
    train, context, weights = _fit_and_save(given, work)
    fit_seconds = time.perf_counter() - started
    selected = context.records.get("selected_features")
    return Fitted(
        **dict(predict.function(given.frozen(File(path=work.out / WEIGHTS)), work)),
        fit_seconds=fit_seconds,
        resumed=resumed,
        records=_json_values(context.records),
        holds_patient_rows=_holds_patient_rows(weights, len(given.train)),
        typical=typical_inputs(train.samples, train.labels, given.clinical, selected) if context.is_final else {},
        choice=choice,
    )


def _fit_and_save(given: SplitData, work: Work) -> tuple[TrainingSet, Context, Weights]:
    context = replace(given.method.context(work, work.checkpoint_dir), is_final=not given.test)
    train, harmonising = given.harmonised()
    weights = given.method.load().fit(train, context)
    save_values({**weights, **harmonising} if harmonising else weights, work.out / WEIGHTS)
    return train, context, weights


def _trial(given: SplitData, work: Work) -> list[float]:
    """An inner fold is fitted, saved and predicted just as an outer one is."""
    with TemporaryDirectory(dir=work.out) as scratch:
        work = replace(work, out=Path(scratch))
        _fit_and_save(given, work)
        answers = predict.function(given.frozen(File(path=work.out / WEIGHTS)), work).answers
    return [answer.probability for answer in answers]


@Needs(isolation=True, gpu=True, tasks_a_job=1)
def predict(given: SavedModelData, work: Work) -> Predicted:
    """With a fresh context, so that nothing but the saved weights passes from `fit` to the predictor."""
    given.method.load()  # First, so that the context seeds the libraries that it imports.
    context = given.method.context(work)
    predictor, held_out = open_model(given, context)
    answers, started = [], time.perf_counter()
    for index, (sample, flags) in enumerate(held_out):
        prediction = said if isinstance(said := predictor(sample), Prediction) else Prediction(said)
        answers.append(_answer(replace(prediction, flags=[*prediction.flags, *flags]), work.out, index))
    seconds = time.perf_counter() - started
    refuse_outside_code(given.method.folder.path)
    processor, held = gpu_used() if given.method.gpu else (processor_name(), None)
    hardware: dict[str, Any] = {
        "device": context.device,
        "processor": processor,
        "gpu_memory_mb": held,
        "threads": work.threads,
    }
    return Predicted(answers=answers, predict_seconds=seconds, **hardware)


def open_model(given: SavedModelData, context: Context) -> tuple[Predictor, Iterator[tuple[Sample, list[str]]]]:
    """The predictor, and each held-out sample as it gets it, with the harness's own flags."""
    weights = load_values(given.weights.path)
    harmoniser, samples = Harmoniser.load(weights), (load_sample(file.path) for file in given.test)
    predictor = given.method.load().predictor({k: v for k, v in weights.items() if not k.startswith(COMBAT)}, context)
    if not harmoniser:
        return predictor, ((sample, []) for sample in samples)
    pairs, known = zip(samples, given.test_sites, strict=True), harmoniser.combat.sites
    return predictor, ((harmoniser(sample, site), [UNKNOWN_SITE] * (site not in known)) for sample, site in pairs)


def _holds_patient_rows(weights: Weights, lesions: int) -> bool:
    """As the entry declares; failing that, a matrix with a row for each lesion is taken for patient data."""
    shapes = (v.shape for name, v in weights.items() if isinstance(v, np.ndarray) and not name.endswith("weight"))
    return bool(weights.get(HOLDS_PATIENT_ROWS, any(len(shape) == 2 and shape[0] == lesions for shape in shapes)))


def _answer(prediction: Prediction, out: Path, index: int) -> Answer:
    value, mask = prediction.probability, prediction.mask
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and 0 <= value <= 1):
        shown = value if is_number else f"a {type(value).__name__}"
        raise ValueError(f"the predictor returned {shown}, not a probability from 0 to 1")
    if mask is not None:
        save_mask(np.asarray(mask, dtype=bool), out / PREDICTED_MASK.format(index))
    explanation, flags = _json_values(dict(prediction.explanation)), list(map(str, prediction.flags))
    return Answer(probability=float(value), has_mask=mask is not None, explanation=explanation, flags=flags)


def _json_values(values: dict[str, Any]) -> dict[str, Any]:
    text = json.dumps(values, default=lambda v: v.tolist() if isinstance(v, np.ndarray) else plain_json(v))
    return json.loads(text, parse_constant=lambda _: None)
