"""The commands that make, use and share weight bundles."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from harness.cli import options
from harness.errors import InputError
from harness.execution.options import RunOptions

BUNDLE = "A bundle's folder, zoo/ENTRY, or hf://ORG/REPO[@REV]."
Bundle = Annotated[str, Argument(metavar="BUNDLE", help=BUNDLE)]
EntryFolder = Annotated[Path | None, Option(metavar="DIR", help="The entry's code, if it is not in a zoo.")]
AllowSynthetic = Annotated[bool, Option("--allow-synthetic", help="Let synthetic weights score real patients.")]
TrustCode = Annotated[
    bool, Option("--trust-code", help="Run the code that came in the bundle, in a container where there is one.")
]
Accept = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="This column or image may lie far from the training values. May be repeated."),
]


def train(
    entry: options.Entry,
    out: Annotated[Path, Option(metavar="DIR", help="The bundle's folder.")],
    benchmark: options.Benchmark = "phantom",
    data: options.Data = None,
    budget: options.Budget = None,
    run: options.Run = None,
    threshold: Annotated[
        float | None, Option(min=0, max=1, metavar="P", help="Default: chosen by cross-validation, as in a run.")
    ] = None,
    set: options.Set = None,
    with_code: Annotated[bool, Option("--with-code", help="Put the entry's source in the bundle.")] = False,
    backend: options.Backend = "auto",
    jobs: options.Jobs = None,
    time_limit: options.TimeLimit = None,
) -> None:
    """Fit an entry on a whole cohort and write a weight bundle. Its card quotes the run on that cohort."""
    from harness.commands.train import train

    where = RunOptions(backend, jobs, time_limit=time_limit)
    file = options.opened(benchmark, data)
    config = train(entry, file, out, where, budget, run, threshold, sets=set or (), with_code=with_code).config
    kind = "synthetic patients" if config.training.synthetic else "patients"
    print(f"{out}: {config.name}, trained on {config.training.patients} {kind}")
    for key in config.searched:
        print(f"Chosen by inner cross-validation: {key} = {config.settings[key]}")
    if config.code:
        print(f"With the code: {', '.join(config.code)}")
    if config.threshold:
        print(f"Threshold: {config.threshold.value:.3g} ({config.threshold.rule})")


def predict(
    bundle: Bundle,
    table: Annotated[
        Path | None, Argument(metavar="[TABLE]", help="New patients, with the columns titled as in training.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The .csv or .xlsx file to write. Default: beside TABLE.")
    ] = None,
    benchmark: Annotated[str | None, Option(metavar="FILE|NAME", help="In place of TABLE. Default: phantom.")] = None,
    data: options.Data = None,
    entry: EntryFolder = None,
    allow_synthetic: AllowSynthetic = False,
    accept: Accept = None,
    trust_code: TrustCode = False,
    explain: Annotated[
        Path | None, Option(metavar="DIR", help="Also write each patient's pictures and explanations here.")
    ] = None,
    backend: options.Backend = "auto",
    jobs: options.Jobs = None,
) -> None:
    """Score new patients with trained weights. Needs no labels."""
    from harness.bundles.saved_model import SavedModel
    from harness.commands.predict import SYNTHETIC_NOTE, Request, predict
    from harness.pipeline.preparing.new_table import benchmark_for
    from harness.wording import count

    if table and (benchmark or data):
        raise InputError("give either a table or --benchmark, and not both")
    if table and not out:
        out = table.with_name(f"{table.stem}-predictions{'.xlsx' if table.suffix.lower() == '.xlsx' else '.csv'}")
    if not out:
        raise InputError("name the file to write with --out")
    model = SavedModel.open(bundle, entry, trust_code=trust_code)
    file = benchmark_for(table, model.config) if table else options.opened(benchmark or "phantom", data)
    cohort = predict(Request(model, file, RunOptions(backend, jobs), allow_synthetic, accept or ()), out, explain)
    print(f"{out}: {count(len(cohort.patients), 'patient')}, probability of: {model.config.training.outcome}")
    if threshold := model.config.threshold:
        print(f"The class is 1 from a probability of {threshold.value:.3g} ({threshold.rule})")
    if explain:
        print(f"{explain}: explanations; they are patient data, so keep them private")
    for reason, number in cohort.exclusions.items():
        print(f"Left out: {count(number, 'patient')} {reason}; their rows have no probability")
    if model.config.training.synthetic:
        print(f"Note: {SYNTHETIC_NOTE}")


def evaluate(
    bundles: Annotated[list[str], Argument(metavar="BUNDLE...", help=f"{BUNDLE} Several are compared.")],
    benchmark: options.Benchmark,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the results.")],
    data: options.Data = None,
    entry: EntryFolder = None,
    allow_synthetic: AllowSynthetic = False,
    accept: Accept = None,
    trust_code: TrustCode = False,
    allow_equal_rows: Annotated[
        bool, Option("--allow-equal-rows", help="Rows with a training patient's values are other people.")
    ] = False,
    backend: options.Backend = "auto",
    jobs: options.Jobs = None,
    report: options.Report = None,
) -> None:
    """Validate trained weights on an external cohort."""
    from harness.bundles.saved_model import SavedModel
    from harness.cli.tables import show_evaluation
    from harness.commands.evaluate import evaluate
    from harness.commands.predict import Request

    models = [SavedModel.open(bundle, entry, trust_code=trust_code) for bundle in bundles]
    file = options.opened(benchmark, data)
    requests = [Request(model, file, RunOptions(backend, jobs), allow_synthetic, accept or ()) for model in models]
    show_evaluation(evaluate(requests, out, allow_equal_rows=allow_equal_rows, report=report))
    print(f"The results are in {out}")


def calculator(bundle: Bundle, out: Annotated[Path, Option(metavar="HTML", help="The page to write.")]) -> None:
    """Write a linear model as one page that calculates offline."""
    from harness.commands.calculator import write_calculator

    write_calculator(bundle, out)
    print(f"{out}: open it in a browser. It is for research only.")


def push(
    bundle: Bundle,
    repo: Annotated[str, Argument(metavar="REPO", help="ORG/REPO, or ORG/REPO@BRANCH.")],
    public: Annotated[bool, Option("--public", help="Anyone may download the weights.")] = False,
    allow_patient_rows: Annotated[
        bool, Option("--allow-patient-rows", help="Upload weights that hold patient-level values.")
    ] = False,
) -> None:
    """Upload a bundle to a private repository on the Hugging Face hub."""
    from harness.bundles import hub
    from harness.bundles.saved_model import open_bundle

    address = hub.Address.parse(repo)
    print(hub.push(open_bundle(bundle), address, public=public, allow_patient_rows=allow_patient_rows))


def pull(
    address: Annotated[str, Argument(metavar="hf://ORG/REPO[@REV]")],
    out: Annotated[Path | None, Option(metavar="DIR", help="Also copy the bundle here.")] = None,
) -> None:
    """Download and check a bundle, and print its folder."""
    from harness.bundles import hub

    print(hub.pull_to(hub.Address.parse(address), out).folder)
