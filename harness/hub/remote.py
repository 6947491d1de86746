"""Pushing bundles to the Hugging Face hub and pulling them from it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import huggingface_hub as hub
from huggingface_hub import errors

from harness.console import say
from harness.errors import InputError
from harness.hub.bundle import CARD, CONFIG, FILES, WEIGHTS, Bundle, config_text, load_bundle
from harness.hub.card import model_card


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
    """Into the hub's standard cache. Nothing but a bundle's three files is fetched."""
    with _explained(address):
        folder = hub.snapshot_download(address.repo, revision=address.revision, allow_patterns=list(FILES))
    return load_bundle(Path(folder))


def push(bundle: Bundle, address: Address, *, public: bool = False, allow_patient_rows: bool = False) -> Address:
    """Returns the address of the new commit."""
    config = bundle.config
    if config.holds_patient_rows and not allow_patient_rows:
        raise InputError(
            f"the weights of {config.name} hold a row of values for each training lesion, so they were not "
            "uploaded; if you may share patient-level data, add --allow-patient-rows"
        )
    if config.cases.rows_are_guessable and not allow_patient_rows:
        config = config.model_copy(update={"cases": config.cases.model_copy(update={"rows": None})})
        say("With so few clinical columns, the training rows' fingerprints could be guessed: they stay here.")
    # The card is made afresh, so that no note added to the local one leaves the machine unseen.
    contents: dict[str, bytes | Path] = {
        WEIGHTS: bundle.weights,
        CONFIG: config_text(config).encode(),
        CARD: model_card(config).encode(),
    }
    api = hub.HfApi()
    with _explained(address):
        api.create_repo(address.repo, private=not public, exist_ok=True)
        # The hub ignores `private` for a repository that exists.
        if not public and not api.model_info(address.repo).private:
            raise InputError(f"{address} is public, so nothing was uploaded; to publish the weights, add --public")
        if address.revision:
            api.create_branch(address.repo, branch=address.revision, exist_ok=True)
        commit = api.create_commit(
            address.repo,
            [hub.CommitOperationAdd(name, content) for name, content in contents.items()],
            commit_message=f"Add the weights of {config.name}",
            revision=address.revision,
        )
    return Address(address.repo, commit.oid)


@contextmanager
def _explained(address: Address) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except errors.RevisionNotFoundError:
        raise InputError(f"{address}: no such revision") from None
    except errors.RepositoryNotFoundError:
        raise InputError(f"{address}: no such repository, or a private one; log in with `hf auth login`") from None
    except errors.LocalEntryNotFoundError:
        raise InputError(f"{address}: not in the local cache, and the hub is offline or out of reach") from None
    except Exception as error:  # The client raises its own errors, its HTTP library's and the system's.
        raise InputError(
            f"{address}: {' '.join(str(error).split())}; check the connection and `hf auth whoami`"
        ) from None
