"""File paths as they are typed into a table, often on another computer."""

import unicodedata
from pathlib import Path, PureWindowsPath


def locate(cell: str, folder: Path) -> Path:
    """The path that a cell means in a table that lies in `folder`. It need not exist."""
    text = cell.strip('"').replace("\\", "/")
    windows = PureWindowsPath(text)
    if not windows.drive:
        return _as_spelt_on_disk(folder / (Path.home() / text[2:] if text.startswith("~/") else text))
    # The study's folder was copied from a Windows drive, or the drive is mounted as WSL does it.
    parts, anchor = windows.parts[1:], _spelling(folder.resolve().name)
    candidates = [folder.joinpath(*parts[i + 1 :]) for i, part in enumerate(parts) if _spelling(part) == anchor]
    candidates.append(Path("/mnt", windows.drive[0].lower(), *parts))
    return next((path for path in map(_as_spelt_on_disk, candidates) if exists(path)), Path(text))


def is_from_windows(path: Path) -> bool:
    return bool(PureWindowsPath(path).drive)


def exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # a cell too long to be a path, or a folder that may not be entered
        return False


def _as_spelt_on_disk(path: Path) -> Path:
    """Windows ignores case, and macOS stores accents its own way."""
    if exists(path) or path.parent == path:
        return path
    parent = _as_spelt_on_disk(path.parent)
    try:
        found = [entry for entry in parent.iterdir() if _spelling(entry.name) == _spelling(path.name)]
    except (OSError, ValueError):
        return path
    return found[0] if len(found) == 1 else parent / path.name


def _spelling(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
