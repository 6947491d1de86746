"""Reaching the Docker Engine, and saying in words why that failed."""

import docker
from docker.errors import APIError, DockerException
from requests.exceptions import Timeout
from urllib3.exceptions import HTTPError

TIMEOUT_S = 120
ENGINE_ERRORS = (DockerException, OSError, HTTPError)
"""Beside its own errors, the SDK raises those of `requests`, which are OSErrors, and of `urllib3`."""


def connect(timeout_s: float = TIMEOUT_S) -> docker.APIClient:
    return docker.from_env(timeout=timeout_s).api


def explain_engine_error(error: BaseException) -> str:
    """Why a call to the engine failed, and what to do. The SDK's own message only quotes nested exceptions."""
    if isinstance(error, APIError):
        return f"Docker reports: {error.explanation}"
    causes = [error]
    while cause := causes[-1].__cause__ or causes[-1].__context__:
        causes.append(cause)
    if any(isinstance(cause, PermissionError) for cause in causes):
        return "no permission on the Docker Engine's socket; join the `docker` group and log in again"
    if any(isinstance(cause, Timeout | TimeoutError) for cause in causes):
        return "the Docker Engine does not answer; restart it"
    return "the Docker Engine is not running; install or start it, or set DOCKER_HOST to its socket"
