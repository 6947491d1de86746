"""The `calculator` command: a bundle's formula as one offline page."""

import re
from pathlib import Path

from pydantic import ValidationError

from harness.bundles.bundle import FILES
from harness.bundles.saved_model import open_bundle
from harness.contract.storage import load_values
from harness.errors import InputError
from harness.formula import Formula
from harness.report.calculator import FIRST_LINE, Trained, calculator_page
from harness.results.output import Output


def write_calculator(source: str, out: Path) -> None:
    bundle = open_bundle(source)
    output = Output.file(out, re.compile(re.escape(FIRST_LINE)), [bundle.folder / name for name in FILES])
    config, training = bundle.config, bundle.config.training
    try:
        formula = Formula.model_validate(load_values(bundle.weights).get("formula"))
    except ValidationError:
        raise InputError(f"{config.name} has no formula; lasso_logistic and combined_logistic have one") from None
    if not formula.terms:
        raise InputError(
            f"{config.name} kept no input and gives every patient the same probability, so it has no calculator"
        )
    if config.inputs.harmonised:
        raise InputError(
            f"{config.name} harmonises each site's features first, which a calculator cannot; use `predict`"
        )
    trained = Trained(config.name, training.outcome, training.patients, training.synthetic)
    page = calculator_page(formula, trained, config.threshold.value if config.threshold else None)
    output.write({out.name: page}, public=[out.name])
