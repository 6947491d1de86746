"""The commands that make, use and share weight bundles."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from harness.cli import options
from harness.errors import InputError
from harness.execution.options import RunOptions
from harness.wording import count

if TYPE_CHECKING:
    from harness.bundles.config import BundleConfig
    from harness.cohort.model import Cohort

BUNDLE_HELP = "A bundle's folder, zoo/ENTRY, or hf://ORG/REPO[@REV]."
BundleArgument = Annotated[str, Argument(metavar="BUNDLE", help=BUNDLE_HELP)]
EntryFolderOption = Annotated[Path | None, Option(metavar="DIR", help="The entry's code, if it is not in a zoo.")]
AllowSyntheticOption = Annotated[bool, Option("--allow-synthetic", help="Let synthetic weights score real patients.")]
TrustCodeOption = Annotated[
    bool, Option("--trust-code", help="Run the code that came in the bundle, in a container where there is one.")
]
AcceptOption = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="This column or image may lie far from the training values. May be repeated."),
]


def train(
    entry: options.EntryArgument,
    out: Annotated[Path, Option(metavar="DIR", help="The bundle's folder.")],
    benchmark: options.BenchmarkOption = "phantom",
    data: options.DataOption = None,
    budget: options.BudgetOption = None,
    run: options.RunFolderOption = None,
    threshold: Annotated[
        float | None, Option(min=0, max=1, metavar="P", help="Default: chosen by cross-validation, as in a run.")
    ] = None,
    set_options: options.SetOption = None,
    with_code: Annotated[bool, Option("--with-code", help="Put the entry's source in the bundle.")] = False,
    backend: options.BackendOption = "auto",
    jobs: options.JobsOption = None,
    time_limit: options.TimeLimitOption = None,
) -> None:
    """Fit an entry on a whole cohort and write a weight bundle. Its card quotes the run on that cohort."""
    from harness.commands.train import train

    run_options = RunOptions(backend, jobs, time_limit=time_limit)
    file = options.open_benchmark(benchmark, data)
    bundle = train(entry, file, out, run_options, budget, run, threshold, sets=set_options or (), with_code=with_code)
    config = bundle.config
    patients = "synthetic patients" if config.training.synthetic else "patients"
    print(f"{out}: {config.name}, trained on {config.training.patients} {patients}")
    for key in config.searched:
        print(f"Chosen by inner cross-validation: {key} = {config.settings[key]}")
    if config.code:
        print(f"With the code: {', '.join(config.code)}")
    if config.threshold:
        print(f"Threshold: {config.threshold.value:.3g} ({config.threshold.rule})")


def predict(
    bundle: BundleArgument,
    table: Annotated[
        Path | None, Argument(metavar="[TABLE]", help="New patients, with the columns titled as in training.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The .csv or .xlsx file to write. Default: beside TABLE.")
    ] = None,
    benchmark: Annotated[str | None, Option(metavar="FILE|NAME", help="In place of TABLE. Default: phantom.")] = None,
    data: options.DataOption = None,
    entry: EntryFolderOption = None,
    allow_synthetic: AllowSyntheticOption = False,
    accept: AcceptOption = None,
    trust_code: TrustCodeOption = False,
    explain: Annotated[
        Path | None, Option(metavar="DIR", help="Also write each patient's pictures and explanations here.")
    ] = None,
    backend: options.BackendOption = "auto",
    jobs: options.JobsOption = None,
) -> None:
    """Score new patients with trained weights. Needs no labels."""
    from harness.bundles.saved_model import SavedModel
    from harness.commands.predict import predict
    from harness.commands.request import ScoringRequest
    from harness.pipeline.preparing.new_table import benchmark_for

    if table and (benchmark or data):
        raise InputError("give either a table or --benchmark, and not both")
    out = out or _predictions_beside(table)
    model = SavedModel.open(bundle, entry, trust_code=trust_code)
    file = benchmark_for(table, model.config) if table else options.open_benchmark(benchmark or "phantom", data)
    request = ScoringRequest(model, file, RunOptions(backend, jobs), allow_synthetic, accept or ())
    predictions = predict(request, out, explain)
    _print_what_was_predicted(predictions.cohort, model.config, out, explain)


def _predictions_beside(table: Path | None) -> Path:
    """The default for --out. A workbook gets a workbook, and any other table a CSV file."""
    if table is None:
        raise InputError("name the file to write with --out")
    ending = ".xlsx" if table.suffix.lower() == ".xlsx" else ".csv"
    return table.with_name(f"{table.stem}-predictions{ending}")


def _print_what_was_predicted(cohort: "Cohort", config: "BundleConfig", out: Path, explanations: Path | None) -> None:
    from harness.commands.request import SYNTHETIC_NOTE

    print(f"{out}: {count(len(cohort.patients), 'patient')}, probability of: {config.training.outcome}")
    if config.threshold:
        print(f"The class is 1 from a probability of {config.threshold.value:.3g} ({config.threshold.rule})")
    if explanations:
        print(f"{explanations}: explanations; they are patient data, so keep them private")
    for reason, patients in cohort.exclusions.items():
        print(f"Left out: {count(patients, 'patient')} {reason}; their rows have no probability")
    if config.training.synthetic:
        print(f"Note: {SYNTHETIC_NOTE}")


def evaluate(
    bundles: Annotated[list[str], Argument(metavar="BUNDLE...", help=f"{BUNDLE_HELP} Several are compared.")],
    benchmark: options.BenchmarkOption,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the results.")],
    data: options.DataOption = None,
    entry: EntryFolderOption = None,
    allow_synthetic: AllowSyntheticOption = False,
    accept: AcceptOption = None,
    trust_code: TrustCodeOption = False,
    allow_equal_rows: Annotated[
        bool, Option("--allow-equal-rows", help="Rows with a training patient's values are other people.")
    ] = False,
    backend: options.BackendOption = "auto",
    jobs: options.JobsOption = None,
    report: options.ReportOption = None,
) -> None:
    """Validate trained weights on an external cohort."""
    from harness.bundles.saved_model import SavedModel
    from harness.cli.tables import show_evaluation
    from harness.commands.evaluate import evaluate
    from harness.commands.request import ScoringRequest

    models = [SavedModel.open(bundle, entry, trust_code=trust_code) for bundle in bundles]
    file = options.open_benchmark(benchmark, data)
    requests = [
        ScoringRequest(model, file, RunOptions(backend, jobs), allow_synthetic, accept or ()) for model in models
    ]
    show_evaluation(evaluate(requests, out, allow_equal_rows=allow_equal_rows, report=report))
    print(f"The results are in {out}")


def calculator(bundle: BundleArgument, out: Annotated[Path, Option(metavar="HTML", help="The page to write.")]) -> None:
    """Write a linear model as one page that calculates offline."""
    from harness.commands.calculator import write_calculator

    page = write_calculator(bundle, out)
    print(f"{page}: open it in a browser. It is for research only.")


def push(
    bundle: BundleArgument,
    repo: Annotated[str, Argument(metavar="REPO", help="ORG/REPO, or ORG/REPO@BRANCH.")],
    public: Annotated[bool, Option("--public", help="Anyone may download the weights.")] = False,
    allow_patient_rows: Annotated[
        bool, Option("--allow-patient-rows", help="Upload weights that hold patient-level values.")
    ] = False,
) -> None:
    """Upload a bundle to a private repository on the Hugging Face hub."""
    from harness.bundles import hub
    from harness.bundles.saved_model import open_bundle

    address = hub.HubAddress.parse(repo)
    print(hub.push(open_bundle(bundle), address, public=public, allow_patient_rows=allow_patient_rows))


def pull(
    address: Annotated[str, Argument(metavar="hf://ORG/REPO[@REV]")],
    out: Annotated[Path | None, Option(metavar="DIR", help="Also copy the bundle here.")] = None,
) -> None:
    """Download and check a bundle, and print its folder."""
    from harness.bundles import hub

    print(hub.pull_to(hub.HubAddress.parse(address), out).folder)
