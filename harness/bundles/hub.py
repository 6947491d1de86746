"""Pushing bundles to the Hugging Face hub and pulling them from it."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import huggingface_hub
from huggingface_hub import constants, errors

from harness.bundles.bundle import (
    CARD,
    CONFIG,
    WEIGHTS,
    Bundle,
    claim_bundle,
    config_text,
    load_bundle,
    read_config,
    write_bundle,
)
from harness.bundles.card import model_card
from harness.bundles.config import BundleConfig, Fingerprints
from harness.bundles.hub_errors import TRANSFER_FAILED, explaining_failures, hub_host
from harness.bundles.titles import LAST_FORMAT_WITH_EVERY_CODE, with_stock_codes_only
from harness.errors import InputError
from harness.events import inform
from harness.files import write_file
from harness.problems import Problem
from harness.results.output import check_writable

PATIENT_DATA_IN_BUNDLE = "patient data in bundle"
OTHER_AUDIENCE = "other audience"

COMMIT = re.compile(r"[0-9a-f]{40}")
ADDRESS = re.compile(r"(?:hf://)?(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>\S+))?")


@dataclass(frozen=True)
class HubAddress:
    """A repository on the hub, as in `hf://ORG/REPO@REVISION`."""

    repo: str
    revision: str | None = None
    """A branch, a tag or a commit. None means the main branch."""

    @classmethod
    def parse(cls, text: str) -> Self:
        if match := ADDRESS.fullmatch(text):
            return cls(match["repo"], match["revision"])
        raise InputError(f"{text}: a hub address is hf://ORG/REPO, or hf://ORG/REPO@REVISION")

    def of_snapshot(self, snapshot: Path) -> "HubAddress":
        """The address of the very commit in a folder of the hub's cache, which names each folder after its commit."""
        return HubAddress(self.repo, snapshot.name)

    def __str__(self) -> str:
        if self.revision:
            return f"hf://{self.repo}@{self.revision}"
        return f"hf://{self.repo}"


def pull(address: HubAddress) -> Bundle:
    """Downloads a bundle into the hub's standard cache. Nothing but its own files is fetched, and none is run."""
    host = hub_host()
    revision = address.revision or "main"
    with explaining_failures(str(address)):
        cached = _cached_snapshot(address.repo, revision)
    if cached and (constants.HF_HUB_OFFLINE or COMMIT.fullmatch(revision)):
        inform(f"Using {address.of_snapshot(cached)} from the local cache, without asking the hub.")
        return load_bundle(cached)
    if constants.HF_HUB_OFFLINE:
        message = f"{address}: it is not in the local cache, and offline mode (HF_HUB_OFFLINE) is on"
        raise InputError(Problem(TRANSFER_FAILED, message))

    way_out = ""
    if cached:
        way_out = f". The cached copy may be out of date; to use it, ask for {address.of_snapshot(cached)}"
    with explaining_failures(str(address), way_out):
        snapshot = _download(address.repo, revision)
    inform(f"Using {address.of_snapshot(snapshot)} from {host}.")
    return load_bundle(snapshot)


def pull_to(address: HubAddress, out: Path | None) -> Bundle:
    """Downloads a bundle and says what it is. With `out`, it is also copied into that folder."""
    if out:
        check_writable(out)
    bundle = pull(address)
    config = bundle.config
    synthetic_mark = " (synthetic data)" if config.training.synthetic else ""
    inform(f"{config.name}, trained on {config.training.benchmark}{synthetic_mark}")
    if config.code:
        inform("It brings the code of its entry, which runs only with --trust-code.")
    if not out:
        return bundle
    output = claim_bundle(out, config.name, config.training.benchmark)
    return write_bundle(output, config, bundle.weights, bundle.code)


def _cached_snapshot(repo: str, revision: str) -> Path | None:
    """The folder of this revision in the local cache, if all the bundle's files are there."""
    cached_config = huggingface_hub.try_to_load_from_cache(repo, CONFIG, revision=revision)
    if not isinstance(cached_config, str):
        return None
    snapshot = Path(cached_config).parent
    needed_files = [WEIGHTS]
    with suppress(InputError):  # A damaged copy is reported when it is opened.
        needed_files += read_config(snapshot / CONFIG).code
    is_complete = all((snapshot / name).is_file() for name in needed_files)
    return snapshot if is_complete else None


def _download(repo: str, revision: str) -> Path:
    """Fetches a bundle's files into the local cache, and returns their folder."""
    # Given a branch or a tag, the hub's client returns an older cached copy after any failure. So each download asks
    # for the exact commit.
    commit = _commit_of(repo, revision)
    huggingface_hub.hf_hub_download(repo, WEIGHTS, revision=commit)
    snapshot = Path(huggingface_hub.hf_hub_download(repo, CONFIG, revision=commit)).parent
    for name in read_config(snapshot / CONFIG).code:
        huggingface_hub.hf_hub_download(repo, name, revision=commit)
    with suppress(errors.RemoteEntryNotFoundError):  # A bundle works without its card.
        huggingface_hub.hf_hub_download(repo, CARD, revision=commit)
    if commit != revision:
        _remember_commit(snapshot, revision, commit)
    return snapshot


def _commit_of(repo: str, revision: str) -> str:
    """Asks the hub which commit a revision names. Raises `ValueError` if the answer cannot be that commit."""
    commit = huggingface_hub.model_info(repo, revision=revision, timeout=constants.HF_HUB_ETAG_TIMEOUT).sha or ""
    is_another_commit = COMMIT.fullmatch(revision) and commit != revision
    if is_another_commit or not COMMIT.fullmatch(commit):
        raise ValueError(f"the answer does not name the commit of {revision}")
    return commit


def _remember_commit(snapshot: Path, branch_or_tag: str, commit: str) -> None:
    """Writes the file by which the client finds a branch's or a tag's commit in offline mode."""
    reference = snapshot.parents[1] / "refs" / branch_or_tag
    with suppress(OSError):  # A shared cache may be read-only.
        reference.parent.mkdir(parents=True, exist_ok=True)
        write_file(reference, commit, private=False)


def push(bundle: Bundle, address: HubAddress, *, public: bool = False, allow_patient_rows: bool = False) -> HubAddress:
    """Uploads a bundle, without what could identify a patient, and returns the address of the new commit."""
    config = bundle.config
    if not allow_patient_rows:
        _refuse_patient_data(config)
        config = _without_guessable_fingerprints(config)
    config = _without_private_missing_codes(config)
    files = {
        WEIGHTS: bundle.weights.read_bytes(),
        CONFIG: config_text(config).encode(),
        # It is written afresh, so that no note which was added to the local card leaves the machine unseen.
        CARD: model_card(config).encode(),
    }
    files |= {name: path.read_bytes() for name, path in bundle.code.items()}

    with_code = f", with {', '.join(config.code)}" if config.code else ""
    inform(f"The upload goes to {address.repo} on {hub_host()}{with_code}.")
    api = huggingface_hub.HfApi()
    with explaining_failures(str(address)):
        api.create_repo(address.repo, private=not public, exist_ok=True)
        _check_audience(address.repo, api.model_info(address.repo), public=public)
        if address.revision:
            api.create_branch(address.repo, branch=address.revision, exist_ok=True)
        commit = api.create_commit(
            address.repo,
            [huggingface_hub.CommitOperationAdd(name, content) for name, content in files.items()],
            commit_message=f"Add the weights of {config.name}",
            revision=address.revision,
        )
    return HubAddress(address.repo, commit.oid)


def _refuse_patient_data(config: BundleConfig) -> None:
    if config.holds_patient_rows:
        message = (
            f"the weights of {config.name} hold a row of values for each training lesion, so they were not "
            "uploaded; if you may share patient-level data, add --allow-patient-rows"
        )
        raise InputError(Problem(PATIENT_DATA_IN_BUNDLE, message))
    # A bundle without the key `rare_share` is from a release that kept rare categories, which may identify a patient.
    may_hold_rare_text = config.inputs.categories and "rare_share" not in config.inputs.model_fields_set
    if may_hold_rare_text and not config.training.synthetic:
        message = "this bundle is of a release that kept rare text; train it again, or add --allow-patient-rows"
        raise InputError(Problem(PATIENT_DATA_IN_BUNDLE, message))


def _without_guessable_fingerprints(config: BundleConfig) -> BundleConfig:
    """Removes the hashes of the training rows if trying all possible values would reveal the rows."""
    if not config.cases.rows_are_guessable:
        return config
    inform("With so few clinical columns, the training rows' fingerprints could be guessed: they stay here.")
    scans_only = Fingerprints(scans=config.cases.scans, rows=None, rows_are_guessable=True)
    return config.model_copy(update={"cases": scans_only})


def _without_private_missing_codes(config: BundleConfig) -> BundleConfig:
    """Removes the texts under `missing` that may be one patient's. Only bundles of earlier formats have such texts."""
    titles = with_stock_codes_only(config.inputs.titles)
    if config.format > LAST_FORMAT_WITH_EVERY_CODE or titles == config.inputs.titles:
        return config
    inform("Some texts under `missing` may come from one patient's cell: they stay here.")
    inputs = config.inputs.model_copy(update={"titles": titles})
    return config.model_copy(update={"inputs": inputs})


def _check_audience(repo: str, info: "huggingface_hub.ModelInfo", *, public: bool) -> None:
    """Raises `InputError` if the repository is private although `public` was asked for, or the other way round.

    `create_repo` does not change the visibility of a repository that already exists.
    """
    if info.private and public:
        message = (
            f"{repo} is private, so nothing was uploaded. Making it public would also publish its other files, "
            "branches and earlier versions. If all of them may be shared, make it public under Settings on its "
            f"page at {hub_host()}, and push again; otherwise push to a new repository, or leave out --public"
        )
        raise InputError(Problem(OTHER_AUDIENCE, message))
    if info.private:
        return
    audience = f"{repo} is {_how_public(info)}."
    if not public:
        message = f"{audience} Nothing was uploaded; to publish the weights there, add --public"
        raise InputError(Problem(OTHER_AUDIENCE, message))
    inform(audience)


def _how_public(info: "huggingface_hub.ModelInfo") -> str:
    if not info.gated:
        return "public"
    allowed = "the people whom its owner approves" if info.gated == "manual" else "anyone who accepts its conditions"
    return f"public and gated: anyone can read its model card, and {allowed} can download the weights"
