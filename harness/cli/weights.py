"""The commands that make, use and share weight bundles."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from harness.cli import options

Bundle = Annotated[str, Argument(metavar="BUNDLE", help="A bundle's folder, zoo/ENTRY, or hf://ORG/REPO[@REV].")]
EntryFolder = Annotated[Path | None, Option(metavar="DIR", help="The entry's code, if it is not in a zoo.")]
AllowSynthetic = Annotated[bool, Option("--allow-synthetic", help="Let synthetic weights score real patients.")]
Accept = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="This column or image may lie far from the training values. May be repeated."),
]


def train(
    entry: Annotated[str, Argument(metavar="ENTRY", help="A name or folder; ENTRY:VARIANT too.")],
    out: Annotated[Path, Option(metavar="DIR", help="The bundle's folder.")],
    benchmark: options.Benchmark = "phantom",
    data: options.Data = None,
    budget: options.Budget = None,
    run: Annotated[
        Path | None, Option(metavar="DIR", help="The run whose results go on the card. Default: runs/<benchmark>.")
    ] = None,
    backend: options.Backend = "auto",
    jobs: options.Jobs = None,
    time_limit: options.TimeLimit = None,
) -> None:
    """Fit an entry on a whole cohort and write a weight bundle."""
    from harness.execution.placement import Placement
    from harness.pipeline.train import train

    placement = Placement(backend, jobs)
    config = train(entry, benchmark, out, placement, data=data, budget=budget, run=run, time_limit=time_limit).config
    kind = "synthetic patients" if config.training.synthetic else "patients"
    print(f"{out}: {config.name}, trained on {config.training.patients} {kind}")


def predict(
    bundle: Bundle,
    out: Annotated[Path, Option(metavar="CSV", help="The table to write.")],
    benchmark: options.Benchmark = "phantom",
    data: options.Data = None,
    entry: EntryFolder = None,
    allow_synthetic: AllowSynthetic = False,
    accept: Accept = None,
    explain: Annotated[
        Path | None, Option(metavar="DIR", help="Also write each patient's pictures and explanations here.")
    ] = None,
    backend: options.Backend = "auto",
    jobs: options.Jobs = None,
) -> None:
    """Score new patients with trained weights. Needs no labels."""
    from harness.console import count
    from harness.execution.placement import Placement
    from harness.pipeline import apply
    from harness.pipeline.frozen import FrozenModel

    model = FrozenModel.open(bundle, entry)
    request = apply.Request(model, benchmark, Placement(backend, jobs), data, allow_synthetic, accept or ())
    cohort = apply.predict(request, out, explain).cohort
    print(f"{out}: {count(len(cohort.patients), 'patient')}, probability of: {model.config.training.outcome}")
    if explain:
        print(f"{explain}: explanations; they are patient data, so keep them private")
    for reason, number in cohort.exclusions.items():
        print(f"Left out: {count(number, 'patient')} {reason}")
    if model.config.training.synthetic:
        print(f"Note: {apply.SYNTHETIC_NOTE}")


def evaluate(
    bundle: Bundle,
    benchmark: options.Benchmark,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the results.")],
    data: options.Data = None,
    entry: EntryFolder = None,
    allow_synthetic: AllowSynthetic = False,
    accept: Accept = None,
    allow_equal_rows: Annotated[
        bool, Option("--allow-equal-rows", help="Rows with a training patient's values are other people.")
    ] = False,
    backend: options.Backend = "auto",
    jobs: options.Jobs = None,
) -> None:
    """Validate trained weights on an external cohort."""
    from harness.execution.placement import Placement
    from harness.pipeline import apply
    from harness.pipeline.frozen import FrozenModel
    from harness.report.terminal import show_evaluation

    model = FrozenModel.open(bundle, entry)
    request = apply.Request(model, benchmark, Placement(backend, jobs), data, allow_synthetic, accept or ())
    show_evaluation(apply.evaluate(request, out, allow_equal_rows=allow_equal_rows))


def push(
    bundle: Bundle,
    repo: Annotated[str, Argument(metavar="REPO", help="ORG/REPO, or ORG/REPO@BRANCH.")],
    public: Annotated[bool, Option("--public", help="Anyone may download the weights.")] = False,
    allow_patient_rows: Annotated[
        bool, Option("--allow-patient-rows", help="Upload weights that hold patient-level values.")
    ] = False,
) -> None:
    """Upload a bundle to a private repository on the Hugging Face hub."""
    from harness.hub import remote
    from harness.pipeline.frozen import open_bundle

    address = remote.Address.parse(repo)
    print(remote.push(open_bundle(bundle), address, public=public, allow_patient_rows=allow_patient_rows))


def pull(
    address: Annotated[str, Argument(metavar="hf://ORG/REPO[@REV]")],
    out: Annotated[Path | None, Option(metavar="DIR", help="Also copy the bundle here.")] = None,
) -> None:
    """Download and check a bundle, and print its folder."""
    from harness.console import say
    from harness.hub import remote
    from harness.hub.bundle import check_target, write_bundle

    bundle = remote.pull(remote.Address.parse(address))
    training = bundle.config.training
    if out:
        check_target(out, bundle.config.name, training.benchmark)
        bundle = write_bundle(out, bundle.config, bundle.weights)
    say(f"{bundle.config.name}, trained on {training.benchmark}{' (synthetic data)' * training.synthetic}")
    print(bundle.folder)
