"""What the jobs that run an entry's code must hand back. That code could have written anything."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from harness.execution.store import Task


class _Measured(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)

    seconds: float = Field(ge=0)
    peak_memory_mb: float = Field(ge=0)
    modules: list[str]


class _Prediction(BaseModel):
    model_config = ConfigDict(strict=True)

    probability: float = Field(ge=0, le=1)
    has_mask: bool
    explanation: dict[str, Any]
    flags: list[str]


class _Predicted(_Measured):
    predictions: list[_Prediction]
    predict_seconds: float = Field(ge=0)
    device: str
    processor: str
    threads: int


class _Fitted(_Predicted):
    fit_seconds: float = Field(ge=0)
    resumed: bool
    records: dict[str, Any]
    holds_patient_rows: bool


def is_well_formed(task: Task) -> bool:
    """Of a finished `prepare` or `fold` task."""
    try:
        if task.step == "prepare":
            _Measured.model_validate(task.result())
            return (task.folder / "sample.safetensors").is_file()
        fits = "weights" not in task.inputs
        predictions = (_Fitted if fits else _Predicted).model_validate(task.result()).predictions
    except ValidationError:
        return False
    files = [f"mask-{i}.npz" for i, p in enumerate(predictions) if p.has_mask] + ["weights.safetensors"] * fits
    asked = sum(name.startswith("test/") for name in task.inputs)
    return len(predictions) == asked and all((task.folder / name).is_file() for name in files)
