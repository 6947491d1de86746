"""The `pull` command."""

from pathlib import Path

from harness.bundles import hub
from harness.bundles.bundle import Bundle, claim_bundle, write_bundle
from harness.console import say
from harness.results.output import check_writable


def pull(address: str, out: Path | None = None) -> Bundle:
    if out:
        check_writable(out)
    bundle = hub.pull(hub.Address.parse(address))
    config, training = bundle.config, bundle.config.training
    say(f"{config.name}, trained on {training.benchmark}{' (synthetic data)' * training.synthetic}")
    return write_bundle(claim_bundle(out, config.name, training.benchmark), config, bundle.weights) if out else bundle
