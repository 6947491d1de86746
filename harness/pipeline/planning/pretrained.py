"""Pretrained weights are downloaded before any job starts, so that jobs can run offline."""

from pathlib import Path

from harness.contract.manifest import Pretrained
from harness.errors import EntryUnavailable
from harness.events import inform


def download(weights: Pretrained) -> Path:
    """Gives the file's path in the Hugging Face cache, and downloads it first if it is not there."""
    import huggingface_hub as hub  # slow to import, and most entries need none of it

    cached_path = hub.try_to_load_from_cache(weights.repo, weights.file, revision=weights.revision)
    if isinstance(cached_path, str):
        return Path(cached_path)
    inform(f"Downloading pretrained weights: {weights.repo}")
    try:
        return Path(hub.hf_hub_download(weights.repo, weights.file, revision=weights.revision))
    except Exception as error:  # The client raises its own errors, its HTTP library's and the system's.
        command = f"hf download {weights.repo} {weights.file}"
        if weights.revision:
            command += f" --revision {weights.revision}"
        raise EntryUnavailable(
            f"its pretrained weights could not be downloaded from the Hugging Face hub ({type(error).__name__}). "
            f"Check the connection, or run `{command}` elsewhere and copy the cache (HF_HOME) here"
        ) from None
