"""The `calculator` command: a bundle's formula as one offline page."""

import re
from pathlib import Path

from pydantic import ValidationError

from harness.bundles.bundle import FILES, Bundle
from harness.bundles.saved_model import open_bundle
from harness.contract.storage import load_values
from harness.errors import InputError
from harness.formula import Formula
from harness.problems import Problem
from harness.report.calculator import FIRST_LINE, ModelDescription, calculator_page
from harness.results.output import OutputClaim

NO_CALCULATOR = "no calculator"


def write_calculator(source: str, out: Path, *, working_folder: Path = Path()) -> Path:
    """Writes the page for the bundle at `source`, and returns its path."""
    bundle = open_bundle(source, working_folder)
    out = working_folder / out
    bundle_files = [bundle.folder / name for name in FILES]
    output = OutputClaim.for_file(out, re.compile(re.escape(FIRST_LINE)), bundle_files)

    config = bundle.config
    training = ModelDescription(
        config.name, config.training.outcome, config.training.patients, config.training.synthetic
    )
    threshold = config.threshold.value if config.threshold else None
    page = calculator_page(_usable_formula(bundle), training, threshold)
    output.write({out.name: page}, public=[out.name])
    return out


def _usable_formula(bundle: Bundle) -> Formula:
    """The bundle's formula. Raises `InputError` where a page could not give the model's answers with it."""

    def refusal(reason: str) -> InputError:
        return InputError(Problem(NO_CALCULATOR, f"{bundle.config.name} {reason}", file=bundle.folder))

    try:
        formula = Formula.model_validate(load_values(bundle.weights).get("formula"))
    except ValidationError:
        raise refusal("has no formula; lasso_logistic and combined_logistic have one") from None
    if not formula.terms:
        raise refusal("kept no input and gives every patient the same probability, so it has no calculator")
    if bundle.config.inputs.harmonised:
        raise refusal("harmonises each site's features first, which a calculator cannot; use `predict`")
    return formula
