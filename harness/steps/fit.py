"""One entry on one split: fit, save the weights, load them back, and predict each held-out sample."""

import json
import numbers
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from harness.contract import HOLDS_PATIENT_ROWS, Context, Prediction, Predictor, Sample, TrainingSet, Weights
from harness.contract.storage import load_sample, load_values, plain_json, save_mask, save_values
from harness.execution.hardware import processor_name
from harness.execution.step import File, StepContext, StepRequirements, Values
from harness.steps.harmoniser import COMBAT_PREFIX, UNKNOWN_SITE, Harmoniser
from harness.steps.method import gpu_name, peak_gpu_memory_mb, refuse_outside_code
from harness.steps.search import SearchResult, search_settings
from harness.steps.split_data import SavedModelData, SplitData
from harness.steps.typical import Typical, typical_inputs

WEIGHTS = "weights.safetensors"
PREDICTED_MASK = "mask-{}.npz"
"""The braces take the position of the held-out sample."""

_AXES_OF_A_MATRIX = 2


class Answer(Values):
    """What the predictor said of one held-out sample."""

    probability: float = Field(ge=0, le=1)
    has_mask: bool
    explanation: dict[str, Any]
    flags: list[str]


class Predicted(Values):
    """An answer for each held-out sample. The step also writes a `PREDICTED_MASK` for each answer that has one."""

    answers: list[Answer]
    predict_seconds: float = Field(ge=0, allow_inf_nan=False)
    device: str
    processor: str
    """The name of the GPU if one was used, and else of the processor."""
    gpu_memory_mb: float | None = Field(ge=0, allow_inf_nan=False)
    threads: int

    def is_complete(self, step_input: SplitData | SavedModelData, folder: Path) -> bool:
        """Whether each held-out sample has an answer, and the folder has their masks and a fit's weights."""
        files = [PREDICTED_MASK.format(index) for index, answer in enumerate(self.answers) if answer.has_mask]
        if isinstance(step_input, SplitData):
            files.append(WEIGHTS)
        return len(self.answers) == len(step_input.test) and all((folder / name).is_file() for name in files)


class Fitted(Predicted):
    """The answers of a model that was just fitted, with notes on the fit. The step also writes `WEIGHTS`."""

    fit_seconds: float = Field(ge=0, allow_inf_nan=False)
    resumed: bool
    """Whether the fit resumed from the checkpoint of an interrupted job."""
    records: dict[str, Any]
    """What the entry kept with `context.record`."""
    holds_patient_rows: bool
    typical: Typical
    """Each input's typical value, for explanations. Empty unless this is the final fit, on all development patients."""
    choice: SearchResult | None = None

    def is_complete(self, step_input: SplitData | SavedModelData, folder: Path) -> bool:
        """Whether the predictions are complete and, if settings were searched, one of the candidates was chosen."""
        candidate_count = len(step_input.candidates) if isinstance(step_input, SplitData) else 0
        is_choice_valid = self.choice.index in range(candidate_count) if self.choice else candidate_count == 0
        return is_choice_valid and super().is_complete(step_input, folder)


class HeldOutSample(NamedTuple):
    """A sample as the predictor gets it, with the harness's own flags about it."""

    sample: Sample
    flags: list[str]


class _FinishedFit(NamedTuple):
    """What the entry's `fit` was given, and what it returned."""

    train: TrainingSet
    context: Context
    weights: Weights


# Each fit is a job of its own, since one fold's training labels include the held-out labels of another fold.
@StepRequirements(isolation=True, gpu=True, labels=True, tasks_per_job=1)
def fit(split: SplitData, step_context: StepContext) -> Fitted:
    """Searches the entry's settings if it asks for that, fits it, and predicts from the saved weights."""
    module = split.method.load()
    for name in ("fit", "predictor"):
        if not hasattr(module, name):
            raise AttributeError(f"method.py defines no `{name}`")
    step_context.checkpoint_dir.mkdir(exist_ok=True)
    resumed = any(step_context.checkpoint_dir.iterdir())

    started = time.perf_counter()
    choice = None
    if split.candidates:
        choice, step_context = search_settings(split, step_context, _fit_inner_fold)
        split = split.with_candidate(choice.index)
    train, context, weights = _fit_and_save(split, step_context)
    fit_seconds = time.perf_counter() - started

    selected = context.records.get("selected_features")
    predicted = _predict_from_saved_weights(split, step_context)
    return Fitted(
        **dict(predicted),
        fit_seconds=fit_seconds,
        resumed=resumed,
        records=_json_values(context.records),
        holds_patient_rows=_holds_patient_rows(weights, sample_count=len(split.train)),
        typical=typical_inputs(train.samples, train.labels, split.clinical, selected) if context.is_final else {},
        choice=choice,
    )


def _fit_and_save(split: SplitData, step_context: StepContext) -> _FinishedFit:
    """Calls the entry's `fit`, and writes its weights, with those of ComBat if that is used."""
    context = replace(split.method.context(step_context, step_context.checkpoint_dir), is_final=not split.test)
    train, combat_weights = split.harmonised_training_set()
    weights = split.method.load().fit(train, context)
    save_values({**weights, **combat_weights} if combat_weights else weights, step_context.out / WEIGHTS)
    return _FinishedFit(train, context, weights)


def _predict_from_saved_weights(split: SplitData, step_context: StepContext) -> Predicted:
    return predict.function(split.with_weights(File(path=step_context.out / WEIGHTS)), step_context)


def _fit_inner_fold(split: SplitData, step_context: StepContext) -> list[float]:
    """Fits, saves and predicts an inner fold just as an outer one, and gives the held-out probabilities."""
    with TemporaryDirectory(dir=step_context.out) as scratch:
        scratch_step_context = replace(step_context, out=Path(scratch))
        _fit_and_save(split, scratch_step_context)
        predicted = _predict_from_saved_weights(split, scratch_step_context)
    return [answer.probability for answer in predicted.answers]


@StepRequirements(isolation=True, gpu=True, tasks_per_job=1)
def predict(model: SavedModelData, step_context: StepContext) -> Predicted:
    """Predicts each sample with a fresh context, so that only the saved weights pass from `fit` to the predictor."""
    model.method.load()  # First, so that the context seeds the libraries that the entry imports.
    context = model.method.context(step_context)
    predictor, held_out = open_model(model, context)

    started = time.perf_counter()
    answers = []
    for index, (sample, harness_flags) in enumerate(held_out):
        prediction = as_prediction(predictor(sample))
        prediction = replace(prediction, flags=[*prediction.flags, *harness_flags])
        answers.append(_checked_answer(prediction, mask_path=step_context.out / PREDICTED_MASK.format(index)))
    seconds = time.perf_counter() - started

    refuse_outside_code(model.method.folder.path)
    return Predicted(
        answers=answers,
        predict_seconds=seconds,
        device=context.device,
        processor=gpu_name() if model.method.gpu else processor_name(),
        gpu_memory_mb=peak_gpu_memory_mb() if model.method.gpu else None,
        threads=step_context.threads,
    )


def open_model(model: SavedModelData, context: Context) -> tuple[Predictor, Iterator[HeldOutSample]]:
    """Builds the entry's predictor from the saved weights, and gives it with the samples to predict."""
    weights = load_values(model.weights.path)
    harmoniser = Harmoniser.from_weights(weights)
    entry_weights = {name: value for name, value in weights.items() if not name.startswith(COMBAT_PREFIX)}
    predictor = model.method.load().predictor(entry_weights, context)
    return predictor, _held_out_samples(model, harmoniser)


def _held_out_samples(model: SavedModelData, harmoniser: Harmoniser | None) -> Iterator[HeldOutSample]:
    """Reads the samples one at a time, and harmonises them if the training samples were."""
    if harmoniser is None:
        for file in model.test:
            yield HeldOutSample(load_sample(file.path), flags=[])
        return
    for file, site in zip(model.test, model.test_sites, strict=True):
        flags = [] if site in harmoniser.combat.sites else [UNKNOWN_SITE]
        yield HeldOutSample(harmoniser.apply(load_sample(file.path), site), flags)


def as_prediction(returned: float | Prediction) -> Prediction:
    """Gives what a predictor returned as a `Prediction`, also where that was a bare probability."""
    return returned if isinstance(returned, Prediction) else Prediction(returned)


def _checked_answer(prediction: Prediction, mask_path: Path) -> Answer:
    """Checks a prediction's probability, saves its mask if it has one, and turns the rest into JSON values."""
    probability = prediction.probability
    is_number = isinstance(probability, numbers.Real) and not isinstance(probability, bool)
    if not (is_number and 0 <= probability <= 1):
        shown = probability if is_number else f"a {type(probability).__name__}"
        raise ValueError(f"the predictor returned {shown}, not a probability from 0 to 1")
    if prediction.mask is not None:
        save_mask(np.asarray(prediction.mask, dtype=bool), mask_path)
    return Answer(
        probability=float(probability),
        has_mask=prediction.mask is not None,
        explanation=_json_values(dict(prediction.explanation)),
        flags=[str(flag) for flag in prediction.flags],
    )


def _holds_patient_rows(weights: Weights, sample_count: int) -> bool:
    """Whether the weights keep single patients' values.

    An entry can declare that. If it does not, a matrix with a row for each training sample is taken for such values,
    unless it is named like a network's layer.
    """
    if HOLDS_PATIENT_ROWS in weights:
        return bool(weights[HOLDS_PATIENT_ROWS])
    for name, value in weights.items():
        is_matrix = isinstance(value, np.ndarray) and value.ndim == _AXES_OF_A_MATRIX
        if is_matrix and len(value) == sample_count and not name.endswith("weight"):
            return True
    return False


def _json_values(values: dict[str, Any]) -> dict[str, Any]:
    """Turns NumPy's values into plain ones, and NaN and infinity into None."""

    def to_plain(value: Any) -> Any:
        return value.tolist() if isinstance(value, np.ndarray) else plain_json(value)

    return json.loads(json.dumps(values, default=to_plain), parse_constant=lambda _: None)
