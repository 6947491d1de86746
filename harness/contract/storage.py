"""Samples, weights and masks on disk, without pickle."""

import json
import math
import zlib
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

FORMAT = 1
HEADER_KEY = "mvi-zoo"
"""Under this key, the metadata of a safetensors file holds our JSON."""
PACKED_NAMES = "mvi-zoo.names"
"""A sample of plain numbers has its names, compressed, in the array of this name."""
NUMERIC_KINDS = "biuf"
"""NumPy's letters for booleans, signed and unsigned integers, and floats."""


def save_values(values: Mapping[str, Any], path: Path) -> None:
    """Writes one safetensors file, with the arrays as tensors and all other values as JSON in its header."""
    if not isinstance(values, Mapping) or not all(isinstance(name, str) for name in values):
        raise TypeError(f"expected a mapping from names to arrays or JSON values, not {type(values).__name__}")
    # safetensors writes an array's memory as it lies, which scrambles any that is not C-contiguous.
    arrays = {name: np.asarray(value, order="C") for name, value in values.items() if isinstance(value, np.ndarray)}
    for name, array in arrays.items():
        if array.dtype.kind not in NUMERIC_KINDS:
            raise TypeError(f"{name!r} is an array of {array.dtype}; pass text as a list")
    json_values = {name: value for name, value in values.items() if name not in arrays}
    header = {"format": FORMAT, "order": list(values), "values": json_values}
    save_file(arrays, path, metadata={HEADER_KEY: json.dumps(header, default=plain_json)})


def load_values(path: Path) -> dict[str, Any]:
    """Reads a file that `save_values` wrote, with the names in the same order."""
    with safe_open(path, "np") as file:
        header = json.loads(file.metadata()[HEADER_KEY])
        if header["format"] > FORMAT:
            raise ValueError(f"{path.name} was written by a newer mvi-zoo; upgrade to read it")
        json_values = header["values"]
        return {name: json_values[name] if name in json_values else file.get_tensor(name) for name in header["order"]}


def save_sample(sample: Mapping[str, Any], path: Path) -> None:
    """Like `save_values`, but a sample of only floats is packed into one array, which is quick for thousands of them.

    Such files are only used in the cache.
    """
    has_only_floats = isinstance(sample, Mapping) and set(map(type, sample.values())) == {float}
    if has_only_floats:
        names = np.frombuffer(_packed_names(tuple(sample)), np.uint8)
        sample = {PACKED_NAMES: names, "numbers": np.fromiter(sample.values(), float, len(sample))}
    save_values(sample, path)


def load_sample(path: Path) -> dict[str, Any]:
    """Reads a file that `save_sample` wrote."""
    stored = load_values(path)
    if PACKED_NAMES not in stored:
        return stored
    names = _unpacked_names(stored[PACKED_NAMES].tobytes())
    return dict(zip(names, stored["numbers"].tolist(), strict=True))


@lru_cache(maxsize=16)
def _packed_names(names: tuple[str, ...]) -> bytes:
    """The names as compressed JSON. It is cached, since all the samples of a cohort have the same names."""
    if not all(isinstance(name, str) for name in names):
        raise TypeError("a sample's names must be text")
    return zlib.compress(json.dumps(names).encode())


@lru_cache(maxsize=16)
def _unpacked_names(packed: bytes) -> list[str]:
    return json.loads(zlib.decompress(packed))


def plain_json(value: Any) -> Any:
    """The `default` for `json.dumps`. It converts only NumPy scalars, since they are read back as equal values."""
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"a {type(value).__name__} cannot be saved: give top-level NumPy arrays or JSON values")


def save_mask(mask: np.ndarray, path: Path) -> None:
    """Writes a boolean array with one bit for each voxel."""
    np.savez_compressed(path, bits=np.packbits(mask), shape=mask.shape)


def load_mask(path: Path) -> np.ndarray:
    """Reads the boolean array that `save_mask` wrote."""
    with np.load(path, allow_pickle=False) as stored:
        shape = stored["shape"].tolist()
        return np.unpackbits(stored["bits"], count=math.prod(shape)).reshape(shape).view(bool)
