"""Says in words why a transfer with the hub failed, and never shows a password or a token from its address."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

from huggingface_hub import constants, errors

from harness.bundles.bundle import CONFIG, WEIGHTS
from harness.errors import InputError
from harness.problems import Problem

TRANSFER_FAILED = "transfer failed"

URL = re.compile(
    r"""
    (?P<scheme>https?://)
    (?:[^/?\#\s]*@)?                            # a user and a password
    (?P<host>(?:[\w.-]+|\[[\w:]+\])(?::\d+)?)   # with its port
    (?:[/?\#][^@\s]*)?                          # a path or a query, which may hold a token
    """,
    re.IGNORECASE | re.VERBOSE,
)
"""Matches a URL. Only its groups `scheme` and `host` are ever shown."""
ADVICE_BY_STATUS: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "it does not accept your login, so log in again with `hf auth login`",
    HTTPStatus.FORBIDDEN: "your account or token has no permission for this, so check it with `hf auth whoami`",
    HTTPStatus.TOO_MANY_REQUESTS: "it has had too many requests, so try again later",
}


def hub_host() -> str:
    """The hub's address as it may be shown.

    Call this before the hub's client is used. The client's own error for a malformed HF_ENDPOINT quotes a part of the
    address, which may hold a password.
    """
    if match := URL.fullmatch(constants.ENDPOINT):
        return match["scheme"] + match["host"]
    raise InputError(
        "HF_ENDPOINT must be an address such as https://HOST; in a password, write / as %2F, ? as %3F and # as %23"
    )


@contextmanager
def explaining_failures(address: str, way_out: str = "") -> Iterator[None]:
    """Turns any failure of the hub's client into an `InputError` about this address.

    `way_out` is advice that is added to the end of the message.
    """
    for handler in logging.getLogger("huggingface_hub").handlers:
        handler.addFilter(_remove_secrets_from_log)  # The client logs the whole URL when it tries again.
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # The client raises its own errors, its HTTP library's and the system's.
        message = f"{address}: {_without_secrets(_cause_of(error))}{way_out}"
        raise InputError(Problem(TRANSFER_FAILED, message)) from None


def _without_secrets(text: str) -> str:
    in_one_line = " ".join(text.split())
    return URL.sub(r"\g<scheme>\g<host>", in_one_line)


def _remove_secrets_from_log(record: logging.LogRecord) -> bool:
    """A filter for `logging`, which changes each record and lets it pass."""
    record.msg = _without_secrets(record.getMessage())
    record.args = None
    return True


def _cause_of(error: BaseException) -> str:
    host = hub_host()
    match error:
        case errors.LocalEntryNotFoundError() if error.__cause__:
            return _cause_of(error.__cause__)
        case errors.OfflineModeIsEnabled():
            return "offline mode (HF_HUB_OFFLINE) is on, so the hub cannot be used"
        case errors.GatedRepoError():  # A kind of RepositoryNotFoundError, so it comes first.
            return (
                f"the repository is gated, and you do not have access; ask for it on its page at {host} "
                "and log in with `hf auth login`"
            )
        case errors.HfHubHTTPError():
            return f"{host} answered with error {error.response.status_code}; {_advice_on(error)}"
    return f"the transfer with {host} failed, so check the connection. The cause is {type(error).__name__}: {error}"


def _advice_on(error: errors.HfHubHTTPError) -> str:
    match error:
        case errors.RevisionNotFoundError():
            return "there is no such revision"
        case errors.RepositoryNotFoundError():
            return "there is no such repository, or it is private and you must log in with `hf auth login`"
        case errors.RemoteEntryNotFoundError():
            return f"the repository is not a weight bundle, for it lacks {WEIGHTS} or {CONFIG}"

    status = error.response.status_code
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        advice = "it is out of order, so try again later"
    else:
        advice = ADVICE_BY_STATUS.get(status, "check the address and HF_ENDPOINT")
    if error.server_message:
        advice += f". It says: {error.server_message}"
    return advice
