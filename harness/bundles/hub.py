"""Pushing bundles to the Hugging Face hub and pulling them from it."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import huggingface_hub as hub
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
from harness.bundles.config import Fingerprints
from harness.bundles.titles import LAST_FORMAT_WITH_EVERY_CODE, with_stock_codes_only
from harness.errors import InputError
from harness.events import inform
from harness.files import write_file
from harness.results.output import check_writable

COMMIT = re.compile(r"[0-9a-f]{40}")
# Only the two groups, scheme and host, are ever shown: any other part may hold a password or a token.
URL = re.compile(r"(https?://)(?:[^/?#\s]*@)?((?:[\w.-]+|\[[\w:]+\])(?::\d+)?)(?:[/?#][^@\s]*)?", re.IGNORECASE)
ADVICE = {
    401: "it does not accept your login, so log in again with `hf auth login`",
    403: "your account or token has no permission for this, so check it with `hf auth whoami`",
    429: "it has had too many requests, so try again later",
}


@dataclass(frozen=True)
class Address:
    repo: str
    revision: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        if match := re.fullmatch(r"(?:hf://)?(\w[\w.-]*/\w[\w.-]*)(?:@(\S+))?", text):
            return cls(*match.groups())
        raise InputError(f"{text}: a hub address is hf://ORG/REPO, or hf://ORG/REPO@REVISION")

    def __str__(self) -> str:
        return f"hf://{self.repo}" + (f"@{self.revision}" if self.revision else "")


def pull(address: Address) -> Bundle:
    """Into the hub's standard cache. Nothing but a bundle's own files is fetched, and none is run."""
    host, revision = _host(), address.revision or "main"
    with _explained(address):
        folder = _cached(address.repo, revision)
    if folder and (constants.HF_HUB_OFFLINE or COMMIT.fullmatch(revision)):
        source = "the local cache, without asking the hub"
    elif constants.HF_HUB_OFFLINE:
        raise InputError(f"{address}: it is not in the local cache, and offline mode (HF_HUB_OFFLINE) is on")
    else:
        source = host
        way_out = f". The cached copy may be out of date; to use it, ask for {_at(address, folder)}" if folder else ""
        with _explained(address, way_out):
            folder = _download(address.repo, revision)
    inform(f"Using {_at(address, folder)} from {source}.")
    return load_bundle(folder)


def pull_to(address: Address, out: Path | None) -> Bundle:
    if out:
        check_writable(out)
    bundle = pull(address)
    config, training = bundle.config, bundle.config.training
    inform(f"{config.name}, trained on {training.benchmark}{' (synthetic data)' * training.synthetic}")
    if config.code:
        inform("It brings the code of its entry, which runs only with --trust-code.")
    if not out:
        return bundle
    return write_bundle(claim_bundle(out, config.name, training.benchmark), config, bundle.weights, bundle.code)


def _at(address: Address, snapshot: Path) -> Address:
    """The cache names each folder after its commit."""
    return Address(address.repo, snapshot.name)


def _cached(repo: str, revision: str) -> Path | None:
    config = hub.try_to_load_from_cache(repo, CONFIG, revision=revision)
    if not isinstance(config, str):
        return None
    with suppress(InputError):  # A damaged copy is reported once it has been asked for.
        if not all((Path(config).parent / name).is_file() for name in read_config(Path(config)).code):
            return None
    return Path(config).parent if Path(config).with_name(WEIGHTS).is_file() else None


def _download(repo: str, revision: str) -> Path:
    # Given a branch or a tag, the client's downloads answer any failure with an older copy. So they get a commit.
    found = hub.model_info(repo, revision=revision, timeout=constants.HF_HUB_ETAG_TIMEOUT).sha or ""
    if not COMMIT.fullmatch(found) or (COMMIT.fullmatch(revision) and found != revision):
        raise ValueError(f"the answer does not name the commit of {revision}")
    hub.hf_hub_download(repo, WEIGHTS, revision=found)
    folder = Path(hub.hf_hub_download(repo, CONFIG, revision=found)).parent
    for name in read_config(folder / CONFIG).code:
        hub.hf_hub_download(repo, name, revision=found)
    with suppress(errors.RemoteEntryNotFoundError):  # A bundle works without its card.
        hub.hf_hub_download(repo, CARD, revision=found)
    if found != revision:
        ref = folder.parents[1] / "refs" / revision  # Offline mode finds the commit by this file.
        with suppress(OSError):  # A shared cache may be read-only.
            ref.parent.mkdir(parents=True, exist_ok=True)
            write_file(ref, found, private=False)
    return folder


def push(bundle: Bundle, address: Address, *, public: bool = False, allow_patient_rows: bool = False) -> Address:
    """Returns the address of the new commit."""
    config = bundle.config
    if config.holds_patient_rows and not allow_patient_rows:
        raise InputError(
            f"the weights of {config.name} hold a row of values for each training lesion, so they were not "
            "uploaded; if you may share patient-level data, add --allow-patient-rows"
        )
    may_hold_rare_text = config.inputs.categories and "rare_share" not in config.inputs.model_fields_set
    if may_hold_rare_text and not config.training.synthetic and not allow_patient_rows:
        raise InputError("this bundle is of a release that kept rare text; train it again, or add --allow-patient-rows")
    if config.cases.rows_are_guessable and not allow_patient_rows:
        scans_only = Fingerprints(scans=config.cases.scans, rows=None, rows_are_guessable=True)
        config = config.model_copy(update={"cases": scans_only})
        inform("With so few clinical columns, the training rows' fingerprints could be guessed: they stay here.")
    titles = with_stock_codes_only(config.inputs.titles)
    if config.format <= LAST_FORMAT_WITH_EVERY_CODE and titles != config.inputs.titles:
        config = config.model_copy(update={"inputs": config.inputs.model_copy(update={"titles": titles})})
        inform("Some texts under `missing` may come from one patient's cell: they stay here.")
    card = model_card(config)  # Afresh, so that no note added to the local one leaves the machine unseen.
    contents = {WEIGHTS: bundle.weights.read_bytes(), CONFIG: config_text(config).encode(), CARD: card.encode()}
    contents |= {name: path.read_bytes() for name, path in bundle.code.items()}
    with_code = f", with {', '.join(config.code)}" * bool(config.code)
    inform(f"The upload goes to {address.repo} on {_host()}{with_code}.")
    api = hub.HfApi()
    with _explained(address):
        api.create_repo(address.repo, private=not public, exist_ok=True)
        _check_audience(address.repo, api.model_info(address.repo), public)
        if address.revision:
            api.create_branch(address.repo, branch=address.revision, exist_ok=True)
        commit = api.create_commit(
            address.repo,
            [hub.CommitOperationAdd(name, content) for name, content in contents.items()],
            commit_message=f"Add the weights of {config.name}",
            revision=address.revision,
        )
    return Address(address.repo, commit.oid)


def _check_audience(repo: str, info: "hub.ModelInfo", public: bool) -> None:
    """The hub ignores `private` for a repository that exists."""
    if info.private:
        if public:
            raise InputError(
                f"{repo} is private, so nothing was uploaded. Making it public would also publish its other files, "
                "branches and earlier versions. If all of them may be shared, make it public under Settings on its "
                f"page at {_host()}, and push again; otherwise push to a new repository, or leave out --public"
            )
        return
    state = "public"
    if info.gated:
        who = "the people whom its owner approves" if info.gated == "manual" else "anyone who accepts its conditions"
        state = f"public and gated: anyone can read its model card, and {who} can download the weights"
    if not public:
        raise InputError(f"{repo} is {state}. Nothing was uploaded; to publish the weights there, add --public")
    inform(f"{repo} is {state}.")


def _host() -> str:
    """Call it before the client loads, which fails on a malformed endpoint and quotes a part of it."""
    if match := URL.fullmatch(constants.ENDPOINT):
        return match[1] + match[2]
    raise InputError(
        "HF_ENDPOINT must be an address such as https://HOST; in a password, write / as %2F, ? as %3F and # as %23"
    )


def _without_secrets(text: str) -> str:
    return URL.sub(r"\1\2", " ".join(text.split()))


def _clean_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = _without_secrets(record.getMessage()), None
    return True


@contextmanager
def _explained(address: Address, way_out: str = "") -> Iterator[None]:
    for handler in logging.getLogger("huggingface_hub").handlers:
        handler.addFilter(_clean_record)  # The client logs the whole URL when it tries again.
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # The client raises its own errors, its HTTP library's and the system's.
        raise InputError(f"{address}: {_without_secrets(_cause(error))}{way_out}") from None


def _cause(error: BaseException) -> str:
    host = _host()
    match error:
        case errors.LocalEntryNotFoundError() if error.__cause__:
            return _cause(error.__cause__)
        case errors.OfflineModeIsEnabled():
            return "offline mode (HF_HUB_OFFLINE) is on, so the hub cannot be used"
        case errors.GatedRepoError():  # A kind of RepositoryNotFoundError, so it comes first.
            return (
                f"the repository is gated, and you do not have access; ask for it on its page at {host} "
                "and log in with `hf auth login`"
            )
        case errors.HfHubHTTPError():
            return f"{host} answered with error {error.response.status_code}; {_advice(error)}"
    return f"the transfer with {host} failed, so check the connection. The cause is {type(error).__name__}: {error}"


def _advice(error: errors.HfHubHTTPError) -> str:
    match error:
        case errors.RevisionNotFoundError():
            return "there is no such revision"
        case errors.RepositoryNotFoundError():
            return "there is no such repository, or it is private and you must log in with `hf auth login`"
        case errors.RemoteEntryNotFoundError():
            return f"the repository is not a weight bundle, for it lacks {WEIGHTS} or {CONFIG}"
    status = error.response.status_code
    usual = "it is out of order, so try again later" if status >= 500 else "check the address and HF_ENDPOINT"
    return ADVICE.get(status, usual) + (f". It says: {error.server_message}" if error.server_message else "")
