"""File paths as they are typed into a table, often on another computer."""

import unicodedata
from pathlib import Path, PureWindowsPath


def locate(cell: str, folder: Path) -> Path:
    """The path that a cell means in a table that lies in `folder`. It need not exist."""
    text = cell.strip('"').replace("\\", "/")
    windows_path = PureWindowsPath(text)
    if windows_path.drive:
        return _find_windows_path(windows_path, folder) or Path(text)
    if text.startswith("~/"):
        return _as_spelt_on_disk(folder / Path.home() / text.removeprefix("~/"))
    return _as_spelt_on_disk(folder / text)


def is_from_windows(path: Path) -> bool:
    return bool(PureWindowsPath(path).drive)


def exists(path: Path) -> bool:
    """Like `Path.exists`, but False for a cell too long to be a path, or in a folder that may not be entered."""
    try:
        return path.exists()
    except OSError:
        return False


def _find_windows_path(path: PureWindowsPath, folder: Path) -> Path | None:
    """Where a path with a drive letter leads on this computer, if anywhere.

    The table's folder may have been copied from that drive, or the drive may be mounted as WSL does it.
    """
    parts = path.parts[1:]
    folder_name = _comparable(folder.resolve().name)
    candidates = [
        folder.joinpath(*parts[depth + 1 :]) for depth, part in enumerate(parts) if _comparable(part) == folder_name
    ]
    drive_letter = path.drive[0].lower()
    candidates.append(Path("/mnt", drive_letter, *parts))
    for candidate in map(_as_spelt_on_disk, candidates):
        if exists(candidate):
            return candidate
    return None


def _as_spelt_on_disk(path: Path) -> Path:
    """Corrects the case and the accents of a path: Windows ignores case, and macOS stores accents its own way."""
    if exists(path) or path.parent == path:
        return path
    parent = _as_spelt_on_disk(path.parent)
    try:
        matches = [entry for entry in parent.iterdir() if _comparable(entry.name) == _comparable(path.name)]
    except (OSError, ValueError):
        return path
    return matches[0] if len(matches) == 1 else parent / path.name


def _comparable(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
